"""Find where a region applies one of the user's functions to every row."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ports.analysis.source import Project, SourceFile
from ports.facts import Value
from ports.libraries.rewrite import RegionText, root_name, stored_names

ALONG_ROWS = ({"axis": "1"}, {"axis": "'columns'"})


@dataclass(frozen=True)
class Application:
    """One `frame.apply(function, axis=1)` or `series.apply(function)`."""

    call: ast.Call
    frame: ast.expr
    captured: Value | None  # the frame's facts, if the region is given it and does not change it
    source: SourceFile
    function: ast.FunctionDef
    outer: dict[str, Value]  # the other names that the function uses

    @property
    def of_series(self) -> bool:
        return not self.call.keywords


def applications(project: Project, text: RegionText) -> Iterator[Application]:
    for node in text.nodes:
        match node:
            case ast.Call(func=ast.Attribute(value=frame, attr="apply" | "map"), args=[function]):
                options = {keyword.arg: ast.unparse(keyword.value) for keyword in node.keywords}
                if options in ({}, *ALONG_ROWS) and (found := _resolve(project, text, function)):
                    yield Application(node, frame, _captured(text, frame), *found)


def _resolve(
    project: Project, text: RegionText, function: ast.expr
) -> tuple[SourceFile, ast.FunctionDef, dict[str, Value]] | None:
    if isinstance(function, ast.Lambda):
        return _as_definition(text, function)
    value = text.scope.get(ast.unparse(function))
    if not (value and value.file and value.line) or value.wrapped:
        return None
    _, node = project[value.file].function_at(value.line) or (None, None)
    if isinstance(node, ast.FunctionDef) and len(node.args.args) == 1:
        return project[value.file], node, value.items
    return None


def _as_definition(
    text: RegionText, function: ast.Lambda
) -> tuple[SourceFile, ast.FunctionDef, dict[str, Value]] | None:
    used = {node.id for node in ast.walk(function.body) if isinstance(node, ast.Name)}
    used -= {argument.arg for argument in function.args.args}
    if local := used & stored_names(text.statements):
        raise text.declined(
            function, f"the lambda uses `{min(local)}`, whose type was not captured"
        )
    result = ast.copy_location(ast.Return(function.body), function.body)
    node = ast.copy_location(ast.FunctionDef("row_function", function.args, [result], []), function)
    outer = {name: text.scope[name] for name in sorted(used & text.scope.keys())}
    return (text.source, node, outer) if len(function.args.args) == 1 else None


def _captured(text: RegionText, frame: ast.expr) -> Value | None:
    match frame:
        case ast.Name(id=name) if name not in stored_names(text.statements):
            earlier = (node for node in text.changes_to_inputs() if node.lineno < frame.lineno)
            return None if name in map(root_name, earlier) else text.scope.get(name)
        case ast.Subscript(value=owner, slice=ast.Constant(value=label)):
            whole = _captured(text, owner)
            return whole.items.get(repr(label)) if whole else None
    return None
