"""Find where a region applies one of the user's functions to every row."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ports.analysis.source import Project, SourceFile
from ports.facts import Value
from ports.libraries.rewrite import RegionText, nodes_in, root_name, stored_names

Resolved = tuple[SourceFile, ast.FunctionDef, dict[str, Value]]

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


def _resolve(project: Project, text: RegionText, function: ast.expr) -> Resolved | None:
    if isinstance(function, ast.Lambda):
        result = ast.copy_location(ast.Return(function.body), function.body)
        node = ast.FunctionDef("row_function", function.args, [result], [])
        return _defined_inside(text, ast.copy_location(node, function))
    for inner in text.statements:
        if isinstance(inner, ast.FunctionDef) and inner.name == ast.unparse(function):
            return None if inner.decorator_list else _defined_inside(text, inner)
    value = text.scope.get(ast.unparse(function))
    if not (value and value.file and value.line) or value.wrapped:
        return None
    _, definition = project[value.file].function_at(value.line) or (None, None)
    if isinstance(definition, ast.FunctionDef) and len(definition.args.args) == 1:
        return project[value.file], definition, value.items
    return None


def _defined_inside(text: RegionText, function: ast.FunctionDef) -> Resolved | None:
    used = {node.id for node in nodes_in(function.body) if isinstance(node, ast.Name)}
    used -= {argument.arg for argument in function.args.args} | stored_names(function.body)
    if local := used & stored_names(text.statements):
        reason = f"the row function uses `{min(local)}`, whose type was not captured"
        raise text.declined(function, reason)
    outer = {name: text.scope[name] for name in sorted(used & text.scope.keys())}
    return (text.source, function, outer) if len(function.args.args) == 1 else None


def _captured(text: RegionText, frame: ast.expr) -> Value | None:
    match frame:
        case ast.Name(id=name) if name not in stored_names(text.statements):
            earlier = (node for node in text.changes_to_inputs() if node.lineno < frame.lineno)
            return None if name in map(root_name, earlier) else text.scope.get(name)
        case ast.Subscript(value=owner, slice=ast.Constant(value=label)):
            whole = _captured(text, owner)
            return whole.items.get(repr(label)) if whole else None
    return None
