"""What it takes to capture a region in a call that began before anyone asked."""

import ast

from ports.facts import Region
from ports.source import liveness
from ports.source.project import SourceFile
from ports.source.regions import region_statements

_KEEP_TYPE = ("copy", "upper", "lower", "strip")


def can_join(source: SourceFile, region: Region) -> bool:
    """A function's arguments must still have the types that it was called with.

    One that takes none, like most that are called `main`, would be replayed with all its setting
    up and its output. Its loop is the better unit.
    """
    if region.kind == "span":
        return True
    statements = (each for each in region_statements(source, region) if not _keeps_types(each))
    return bool(region.inputs) and not liveness.names_bound(*statements) & set(region.inputs)


def _keeps_types(statement: ast.stmt) -> bool:
    """As `u, name = u.copy(), name.lower()` does."""
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        return False
    return all(
        ast.unparse(value) in [f"{ast.unparse(name)}.{method}()" for method in _KEEP_TYPE]
        for name, value in _pairs(statement.targets[0], statement.value)
    )


def _pairs(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return list(zip(target.elts, value.elts, strict=False))
    return [(target, value)]


def first_values(source: SourceFile, region: Region) -> dict[str, str]:
    """For each input that a span rebinds, the expression that set it last before the span."""
    holder = source.function_at(region.first_line)
    rebound = liveness.names_bound(*region_statements(source, region)) & set(region.inputs)
    nodes = liveness.in_scope(holder[1].body if holder else source.tree.body)
    earlier = [
        node
        for node in nodes
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.lineno < region.first_line
    ]
    found: dict[str, str] = {}
    for node in sorted(earlier, key=lambda node: node.lineno):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            for name, value in _pairs(target, node.value) if node.value else ():
                if isinstance(name, ast.Name) and name.id in rebound:
                    found[name.id] = _spelled(value)
    return found


def _spelled(value: ast.expr) -> str:
    """The program gives the expression only numbers, with `inf` and `nan` among them."""
    text = ast.unparse(value)
    for node in ast.walk(value):
        if isinstance(node, ast.Attribute) and node.attr in ("inf", "nan"):
            text = text.replace(ast.unparse(node), node.attr)
    return text
