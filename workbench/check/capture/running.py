"""What it takes to capture a region in a call that began before anyone asked."""

import ast

from ports.facts import Region
from ports.source import liveness
from ports.source.project import SourceFile
from ports.source.regions import region_statements


def can_join(source: SourceFile, region: Region) -> bool:
    """A function's arguments must still be the objects that it was called with.

    One that takes none, like most that are called `main`, would be replayed with all its setting
    up and its output. Its loop is the better unit.
    """
    rebound = liveness.names_bound(*region_statements(source, region)) & set(region.inputs)
    return region.kind == "span" or (bool(region.inputs) and not rebound)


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
            pairs = [(target, node.value)]
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = list(zip(target.elts, node.value.elts, strict=False))
            for name, value in pairs:
                if isinstance(name, ast.Name) and name.id in rebound and value:
                    found[name.id] = _spelled(value)
    return found


def _spelled(value: ast.expr) -> str:
    """The program gives the expression only numbers, with `inf` and `nan` among them."""
    text = ast.unparse(value)
    for node in ast.walk(value):
        if isinstance(node, ast.Attribute) and node.attr in ("inf", "nan"):
            text = text.replace(ast.unparse(node), node.attr)
    return text
