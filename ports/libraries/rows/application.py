"""Find where a region applies one of the user's functions to every row, window or group."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ports.facts import Value
from ports.libraries.rewrite import RegionText
from ports.source.liveness import names_bound, names_read

ALONG_ROWS = ("1", "'columns'")
PART_MAKERS = ("rolling", "expanding", "groupby")
TABLE_MAKERS = ("{", "dict(", "set(", ".groupby(", ".value_counts(")
# The capture holds no values that the region itself makes. The port checks these guesses.
LOCAL_NUMBER = Value("scalar", "builtins.float")
LOCAL_TABLE = Value("mapping", "builtins.dict")


@dataclass(frozen=True)
class Application:
    """One `frame.apply(function, axis=1)` or `series.apply(function)`, or one to `parts`."""

    call: ast.Call
    frame: ast.expr
    captured: Value | None  # the facts of the input that the frame most likely comes from
    row: str
    result: ast.expr  # what is made of `row`
    of_series: bool
    expands: bool  # several results become columns
    outer: dict[str, Value]  # the region's names that `result` uses
    parts: Literal["windows", "groups"] | None = None
    is_raw: bool = False  # a window comes as an array
    keys: tuple[str, ...] = ()  # the columns that make the groups, as `captured` has their labels


def applications(text: RegionText) -> Iterator[Application]:
    for node in text.nodes:
        match node:
            case ast.Call(func=ast.Attribute(value=frame, attr="apply" | "map"), args=[_]):
                if makers := _part_makers(text, frame):
                    found = _to_parts(text, node, frame, *makers)
                else:
                    found = _application(text, node, frame)
                if found:
                    yield found


def inner_function(text: RegionText, name: str) -> ast.FunctionDef | None:
    definitions = (node for node in text.statements if isinstance(node, ast.FunctionDef))
    return next((d for d in definitions if d.name == name and not d.decorator_list), None)


def _application(text: RegionText, call: ast.Call, frame: ast.expr) -> Application | None:
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    axis, result_type = options.pop("axis", None), options.pop("result_type", None)
    expands = getattr(result_type, "value", None) == "expand"
    is_other = {None, "raw", "engine", "by_row", "na_action", "include_groups"} & options.keys()
    if is_other or (result_type and not expands) or (axis and ast.unparse(axis) not in ALONG_ROWS):
        return None
    if not (function := _as_lambda(text, call.args[0], options)):
        return None
    row, result = function
    outer = _outer_values(text, names_read(result) - {row})
    return Application(call, frame, _captured(text, frame), row, result, not axis, expands, outer)


def _part_makers(text: RegionText, frame: ast.expr) -> tuple[ast.Call, ast.expr | None] | None:
    """The call that makes windows or groups, and what then selects among the columns."""
    match frame:
        case ast.Call(func=ast.Attribute(attr=method)) if method in PART_MAKERS:
            return frame, None
        case ast.Name(name) if len(values := _assigned_to(text, name)) == 1:
            is_own = name not in names_read(values[0])
            return _part_makers(text, values[0]) if is_own else None
        case ast.Subscript(value=ast.Call() | ast.Name() as owner, slice=selection) if (
            found := _part_makers(text, owner)
        ):
            return found[0], selection
        case ast.Attribute(value=ast.Call() as owner, attr=label) if found := _part_makers(
            text, owner
        ):
            return found[0], ast.Constant(label)
    return None


def _to_parts(
    text: RegionText, call: ast.Call, frame: ast.expr, maker: ast.Call, selection: ast.expr | None
) -> Application | None:
    assert isinstance(maker.func, ast.Attribute)
    owner, in_groups = maker.func.value, maker.func.attr == "groupby"
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    flag = options.pop("include_groups" if in_groups else "raw", ast.Constant(False))
    takes_others = options.keys() & {None, "args"} if in_groups else options.keys() - {"args"}
    if takes_others or not isinstance(flag, ast.Constant) or _part_makers(text, owner):
        return None
    if not (function := _as_lambda(text, call.args[0], options)):
        return None
    chosen = ast.copy_location(ast.Subscript(owner, selection), owner) if selection else owner
    captured = _captured(text, chosen)
    captured = captured if captured and captured.kind in ("frame", "series") else None
    by = [key for arg in maker.args[:1] for key in getattr(arg, "elts", [arg])]
    row, result = function
    return Application(
        call, frame, captured, row, result, False, False,
        _outer_values(text, names_read(result) - {row}),
        "groups" if in_groups else "windows",
        is_raw=not in_groups and bool(flag.value),
        keys=() if selection else tuple(map(ast.unparse, by)),
    )  # fmt: skip


def _as_lambda(
    text: RegionText, function: ast.expr, options: dict[str | None, ast.expr]
) -> tuple[str, ast.expr] | None:
    """`apply(fee, args=(rate,))` is `apply(lambda row: fee(row, rate))`."""
    if isinstance(function, ast.Lambda):
        takes_one = len(function.args.args) == 1 and not options
        return (function.args.args[0].arg, function.body) if takes_one else None
    known, extra = text.captured(function), options.pop("args", ast.Tuple([]))
    is_users = (known and known.line) or inner_function(text, ast.unparse(function))
    if not is_users or not isinstance(extra, ast.Tuple | ast.List):
        return None
    keywords = [ast.keyword(name, value) for name, value in options.items()]
    call = ast.Call(function, [ast.Name("each_row", ast.Load()), *extra.elts], keywords)
    return "each_row", ast.fix_missing_locations(ast.copy_location(call, function))


def _outer_values(text: RegionText, names: frozenset[str]) -> dict[str, Value]:
    values = {}
    for name in sorted(names):
        if definition := inner_function(text, name):
            items = _outer_values(text, names_read(definition) - {name})
            file, line = text.region.file, definition.lineno
            values[name] = Value(
                "function", "builtins.function", reference=name, file=file, line=line, items=items
            )
        elif name in names_bound(*text.statements):
            made = " ".join(ast.unparse(value) for value in _assigned_to(text, name))
            values[name] = LOCAL_TABLE if any(s in made for s in TABLE_MAKERS) else LOCAL_NUMBER
        elif name in text.scope:
            values[name] = text.scope[name]
    return values


def _assigned_to(text: RegionText, name: str) -> list[ast.expr]:
    assignments = (node for node in text.nodes if isinstance(node, ast.Assign))
    return [node.value for node in assignments if name in names_bound(*node.targets)]


def _captured(text: RegionText, frame: ast.expr, before: int | None = None) -> Value | None:
    """Through copies, filters and the like, which mostly keep the columns' types."""
    before = before or frame.lineno
    if (seen := text.observed(frame)) and seen.kind in ("frame", "series"):
        return seen
    match frame:
        case ast.Name(id=name) if earlier := [
            value for value in _assigned_to(text, name) if value.lineno < before
        ]:
            return _captured(text, earlier[-1], earlier[-1].lineno)
        case ast.Subscript(value=owner, slice=ast.Constant(value=label)):
            whole = _captured(text, owner, before)
            return (whole.items if whole and whole.kind == "frame" else {}).get(repr(label))
        case ast.Subscript(value=owner, slice=ast.List(elts=labels)):
            whole = _captured(text, owner, before)
            columns = {
                key: whole.items.get(key) if whole else None for key in map(ast.unparse, labels)
            }
            return whole and replace(whole, items={k: v for k, v in columns.items() if v})
        case ast.Subscript(value=owner) | ast.Call(func=ast.Attribute(value=owner)):
            return _captured(text, owner, before)
    whole = text.captured(frame)
    return whole and replace(whole, items=_columns_of(text, whole))


def _columns_of(text: RegionText, frame: Value | None) -> dict[str, Value]:
    """Those that the region does not assign."""
    assigned = {
        ast.unparse(node.slice)
        for node in text.nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    }
    columns = frame.items if frame and frame.kind == "frame" else {}
    return {label: column for label, column in columns.items() if label not in assigned}
