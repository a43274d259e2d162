"""What it takes to capture a region in a call that began before anyone asked.

A port is made for the types that it is given, and a loop's first rounds may change those, as with
`total = 0`. So the call's entry takes the place of its rounds, unless nothing can have changed.
"""

import ast
import math
from collections.abc import Iterator, Mapping

from ports.facts import Region, RegionFacts, Value, all_values
from ports.source import liveness
from ports.source.project import Project, SourceFile
from ports.source.regions import region_statements

_KEEP_TYPE = ("copy", "upper", "lower", "strip")
_FIXED_KINDS = ("none", "string", "scalar", "array", "function", "module")  # unless it is rebound


def can_join(source: SourceFile, region: Region) -> bool:
    """A function's parameters must still hold what it could be called with.

    One that takes none, like most that are called `main`, would be replayed with all its setting
    up and its output. Its loop is the better unit.
    """
    return region.kind == "span" or (bool(region.inputs) and not _rebinds_input(source, region))


def has_entry_types(project: Project, facts: RegionFacts) -> bool:
    """Whether values from the middle of the call must have the types that it began with."""
    values = list(all_values(facts.calls[0].scope))
    files = {facts.region.file, *(value.file for value in values if value.file)}
    nodes = (node for file in files if (s := project.get(file)) for node in ast.walk(s.tree))
    return (
        all(value.kind in _FIXED_KINDS for value in values)
        and not any(value.kind == "module" and value.file for value in values)
        and not _rebinds_input(project[facts.region.file], facts.region)
        and not any(isinstance(node, ast.Global | ast.Nonlocal) for node in nodes)
    )


def first_numbers(source: SourceFile, region: Region) -> dict[str, str]:
    """The inputs that a loop rebinds, where the last statement to bind them before is a literal."""
    holder, found = source.function_at(region.first_line), dict[str, ast.expr | None]()
    for node in liveness.in_scope((holder[1] if holder else source.tree).body):
        if isinstance(node, ast.stmt) and (node.end_lineno or 0) < region.first_line:
            found |= dict.fromkeys(liveness.names_bound(node))
        if isinstance(node, ast.Assign) and (node.end_lineno or 0) < region.first_line:
            for target in node.targets:
                found |= {ast.unparse(name): value for name, value in _pairs(target, node.value)}
    rebound = liveness.names_bound(*region_statements(source, region)) & {*region.inputs}
    return {
        name: repr(value.value)
        for name, value in found.items()
        if name in rebound and isinstance(value, ast.Constant) and type(value.value) in (int, float)
        if value.value != math.inf
    }


def changed_types(
    entry: Mapping[str, Value], later: Mapping[str, Value]
) -> Iterator[tuple[str, Value]]:
    """The variables, attributes and columns that have another type later, as they began."""
    for name, first in entry.items():
        now = later.get(name, first)
        is_wider = first.kind == "frame" and first.items.keys() != now.items.keys()
        if is_wider or (first.type_name, first.dtype) != (now.type_name, now.dtype):
            yield name, first
        else:
            yield from changed_types(first.items, now.items)


def _rebinds_input(source: SourceFile, region: Region) -> bool:
    statements = (each for each in region_statements(source, region) if not _keeps_types(each))
    return bool(liveness.names_bound(*statements) & set(region.inputs))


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
