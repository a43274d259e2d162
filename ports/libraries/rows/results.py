"""What a row function returns, as numbers that a kernel can store, and how pandas gets it back."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from ports.advise.survey.steps import called_name
from ports.facts import Value
from ports.libraries.rows.function import RowProgram
from ports.libraries.rows.number_types import NumberTypes
from ports.libraries.rows.reads import DTYPES, is_text
from ports.source.project import SourceFile

STORABLE = ({"bool"}, {"int"}, {"float"}, {"int", "float"})

Body = list[ast.stmt]


@dataclass(frozen=True)
class Result:
    """One array that the kernel fills."""

    name: str
    dtype: str
    categories: list[str | None]  # if it holds positions in this list
    may_be_ints: bool

    @property
    def as_series(self) -> str:
        options = f", categories={self.categories!r}" if self.categories else ""
        options += ", may_be_ints=True" if self.may_be_ints else ""
        return f"row_results(all_rows, {self.name}{options})"


@dataclass(frozen=True)
class Results:
    each: list[Result]
    gathered: str  # the expression that gives what `apply` would


def code_results(program: RowProgram, source: SourceFile) -> Results | None:
    """Rewrites the returns to numbers. None if they cannot be."""
    own = ast.Return(program.result)
    body, outer = _producer(program, [own], program.application.outer)
    returns = [node for one in body for node in ast.walk(one) if isinstance(node, ast.Return)]
    splits = [_parts(node.value or ast.Constant(None), program) for node in returns]
    if len({labels for labels, _ in splits}) != 1:
        return None
    labels, rows = splits[0][0], [parts for _, parts in splits]
    columns = [(values, _code(values, body)) for values in zip(*rows, strict=True)]
    for node, parts in zip(returns, rows, strict=True):
        node.value = ast.Tuple(parts, ast.Load()) if labels else parts[0]
    program.result = own.value
    types = NumberTypes(source, body, outer, program)
    found = [_result(program, types.of_any(values), categories) for values, categories in columns]
    each = [result for result in found if result]
    if len(each) < len(found):
        return None
    if not labels:
        return Results(each, each[0].as_series)
    series = ", ".join(f"{label!r}: {r.as_series}" for label, r in zip(labels, each, strict=True))
    return Results(each, f"expanded_results({{{series}}})")


def _producer(
    program: RowProgram, body: Body, outer: dict[str, Value]
) -> tuple[Body, dict[str, Value]]:
    """Past the functions that only hand the row on."""
    match body:
        case [ast.Return(value=ast.Call() as call)] if helper := program.helper_called(call):
            return _producer(program, helper.node.body, helper.facts.items)
    return body, outer


def _result(program: RowProgram, types: set[str], categories: list[str | None]) -> Result | None:
    if types not in STORABLE:
        return None
    dtype = DTYPES["float" if "float" in types else min(types)]
    return Result(program.fresh("results"), dtype, categories, len(types) > 1)


def _parts(value: ast.expr, program: RowProgram) -> tuple[tuple[object, ...], list[ast.expr]]:
    """The labels of the columns that it fills, if they are several, and the value for each."""
    expands = program.application.expands
    match value:
        case ast.Call(args=[contents], keywords=[]) if called_name(value) == "Series":
            value, expands = contents, True
    match value:
        case ast.Tuple(elts=items) | ast.List(elts=items) if expands:
            return tuple(range(len(items))), items
        case ast.Dict(keys=keys, values=items) if expands and all(map(is_text, keys)):
            return tuple(ast.literal_eval(key) for key in keys if key), items
    return (), [value]


def _code(values: Iterable[ast.expr], body: Body) -> list[str | None]:
    """Fixed strings become their positions in a list. Among numbers, None is NaN to pandas."""
    choices = [choice for value in values for choice in _choices(value, body)]
    constants = [choice for choice in choices if isinstance(choice, ast.Constant)]
    texts = [constant for constant in constants if is_text(constant) or constant.value is None]
    if len(texts) == len(choices) and any(map(is_text, texts)):
        categories = list(dict.fromkeys(ast.literal_eval(text) for text in texts))
        for text in dict.fromkeys(texts):
            text.value = categories.index(text.value)
        return categories
    for constant in constants:
        if constant.value is None:
            constant.value = float("nan")
    return []


def _choices(value: ast.expr, body: Body) -> list[ast.expr]:
    """What an expression may come to, through `if` and through names that are only returned."""
    if isinstance(value, ast.IfExp):
        return [*_choices(value.body, body), *_choices(value.orelse, body)]
    if isinstance(value, ast.Name) and (assigned := _assigned_only(value.id, body)):
        return [choice for one in assigned for choice in _choices(one, [])]
    return [value]


def _assigned_only(name: str, body: Body) -> list[ast.expr]:
    """Its values, if nothing else is done with the name than to set it and return it."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    assigned = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and [*map(ast.unparse, node.targets)] == [name]
    ]
    returned = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    parts = [p for value in returned for p in (value, *_items_of(value)) if ast.unparse(p) == name]
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    return assigned if len(uses) == len(assigned) + len(parts) else []


def _items_of(value: ast.expr) -> list[ast.expr]:
    value = value.args[0] if isinstance(value, ast.Call) and value.args else value
    return list(getattr(value, "elts", None) or getattr(value, "values", []))
