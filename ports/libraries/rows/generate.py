"""Compile the row function, and call the kernel where the region called `apply`."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ports.analysis.source import Project, SourceFile, first_line, last_line
from ports.facts import Call, Region, RegionFacts, Value
from ports.kernels.generate import generate as compile_region
from ports.libraries.rewrite import INDENT, RegionText, root_name, stored_names
from ports.libraries.rows.function import Column, RowFunction
from ports.port import Declined, Port

ASSUMED_ROWS = 100_000  # where the frame was not captured; the kernel takes any number
LOOP = """
def {name}({parameters}):
    for row_number in range(len(row_values)):
        row_values[row_number] = {function}({items})
"""
RUNTIME_IMPORT = (
    "from ports.runtime.frame_rows import columns_restored, derived_column, number_column, row_results"
)


@dataclass(frozen=True)
class Application:
    """One `frame.apply(function, axis=1)` or `series.apply(function)`."""

    call: ast.Call
    frame: ast.expr
    of_series: bool
    source: SourceFile
    function: ast.FunctionDef
    outer: dict[str, Value]  # the other names that the function uses


def generate(project: Project, facts: RegionFacts, target: str) -> Port | None:
    """None if the region has nothing to do with pandas."""
    scope = facts.calls[0].scope
    if not any(value.kind in ("frame", "series") for value in scope.values()):
        return None
    text = RegionText(project, facts)
    found = max(_applications(project, text), key=lambda a: len(ast.dump(a.function)), default=None)
    if found is None:
        raise text.declined(None, "in pandas code, only a row-wise `apply` becomes a kernel: port the function that calls it")
    row = RowFunction(found.source, found.function, found.outer, _captured(text, found.frame), found.of_series)
    if not row.columns or row.result_types not in ({"bool"}, {"int"}, {"float"}, {"int", "float"}):
        raise row.declined(found.function, "it does not make one number, or one fixed string, from its columns")
    kernel = _compile(project, facts, target, found, row)
    return _around(kernel, text, found, row)


def _applications(project: Project, text: RegionText) -> Iterator[Application]:
    for node in text.nodes:
        match node:
            case ast.Call(func=ast.Attribute(frame, attr="apply" | "map"), args=[function]):
                options = {keyword.arg: ast.unparse(keyword.value) for keyword in node.keywords}
                if options in ({}, {"axis": "1"}, {"axis": "'columns'"}) and (
                    resolved := _resolve(project, text, function)
                ):
                    yield Application(node, frame, not options, *resolved)


def _resolve(
    project: Project, text: RegionText, function: ast.expr
) -> tuple[SourceFile, ast.FunctionDef, dict[str, Value]] | None:
    if isinstance(function, ast.Lambda):
        used = {node.id for node in ast.walk(function.body) if isinstance(node, ast.Name)}
        if used & stored_names(text.statements):
            raise text.declined(function, "the lambda uses a local variable, whose type was not captured")
        result = ast.copy_location(ast.Return(function.body), function.body)
        node = ast.copy_location(ast.FunctionDef("row_function", function.args, [result], []), function)
        used -= {argument.arg for argument in function.args.args}
        return text.source, node, {name: text.scope[name] for name in sorted(used & text.scope.keys())}
    value = text.scope.get(ast.unparse(function))
    if not (value and value.file and value.line) or value.wrapped:
        return None
    holder = project[value.file].function_at(value.line)
    if holder and isinstance(holder[1], ast.FunctionDef) and len(holder[1].args.args) == 1:
        return project[value.file], holder[1], value.items
    return None


def _captured(text: RegionText, frame: ast.expr) -> Value | None:
    """The frame's facts, if the region does not change it first."""
    match frame:
        case ast.Name(id=name) if name not in stored_names(text.statements):
            changed = (root_name(node) == name and node.lineno < frame.lineno for node in text.changes_to_inputs())
            return None if any(changed) else text.scope.get(name)
        case ast.Subscript(value=owner, slice=ast.Constant(value=label)):
            whole = _captured(text, owner)
            return whole.items.get(repr(label)) if whole else None
    return None


def _compile(
    project: Project, facts: RegionFacts, target: str, found: Application, row: RowFunction
) -> Port:
    """Hand the compiler the user's file with the function rewritten and a loop added at its end."""
    columns, function, path = list(row.columns.values()), found.function, found.source.path
    names = [column.name for column in columns]
    scalar_name, loop_name = f"{function.name}_of_numbers", f"{function.name}_of_columns"
    text, scalar_line = _with_scalar_function(found, row, f"def {scalar_name}({', '.join(names)}):")
    items = ", ".join(f"{_python_type(column)}({column.name}[row_number])" for column in columns)
    parameters = (*names, "row_values")
    text += LOOP.format(name=loop_name, parameters=", ".join(parameters), function=scalar_name, items=items)
    end = text.count("\n")
    rows = next((v.shape[0] for v in facts.calls[0].scope.values() if v.kind == "frame" and v.shape), ASSUMED_ROWS)
    scope = {column.name: _array(_stored_dtype(column), rows) for column in columns}
    scope["row_values"] = _array(_result_dtype(row), rows)
    scope[scalar_name] = Value(
        "function", "builtins.function", reference=scalar_name, file=path, line=scalar_line, items=found.outer
    )
    region = Region(path, loop_name, end - 2, end, "function", parameters)
    edited = Project(lambda file: text if file == path else getattr(project.get(file), "text", None))
    offset = scalar_line - function.lineno

    def user_line(file: str, line: int) -> int:
        if file != path or line < scalar_line:
            return line
        return min(line - offset, last_line(function)) if line < region.first_line else function.lineno

    try:
        port = compile_region(edited, replace(facts, region=region, calls=(Call(scope),)), target)
    except Declined as declined:
        file, line, reason = declined.refusal.file, declined.refusal.line, declined.refusal.reason
        raise Declined(file, user_line(file, line), reason) from declined
    return replace(port, notes=tuple(replace(n, line=user_line(n.file, n.line)) for n in port.notes))
