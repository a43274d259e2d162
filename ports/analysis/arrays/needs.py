"""How much of each input a region needs, so that no more than that is moved."""

import ast
from collections.abc import Sequence

from ports.analysis.arrays.expressions import ARRAY_FACTS
from ports.analysis.arrays.indices import index_parts
from ports.analysis.arrays.state import Analysis
from ports.analysis.arrays.values import Given, Instance, reachable_roots

SHAPE_ONLY_CALLS = {"builtins.len", *(f"numpy.{fill}_like" for fill in ("empty", "ones", "zeros"))}


class Needs:
    def __init__(self, analysis: Analysis, body: Sequence[ast.stmt], is_function: bool) -> None:
        self._analysis, self._body, self._is_function = analysis, body, is_function
        self._changed = set(analysis.changed)
        self._parents = {
            child: parent
            for top in (*body, *analysis.functions)
            for parent in ast.walk(top)
            for child in ast.iter_child_nodes(parent)
        }

    def is_changed(self, given: Given) -> bool:
        return given.path in self._changed

    def is_read(self, given: Given) -> bool:
        """False for an argument of which only the shape counts, until all of it is overwritten."""
        names = [name for name, argument in self._analysis.arguments.items() if argument is given]
        if not names or not self._is_function:
            return True
        for statement in self._body:
            uses = [
                node
                for node in ast.walk(statement)
                if isinstance(node, ast.Name) and node.id == names[0] and not self._asks_shape(node)
            ]
            if uses:
                return not (len(uses) == 1 and _overwrites(statement, uses[0]))
            if self.is_changed(given) and any(
                isinstance(n, ast.Return) for n in ast.walk(statement)
            ):
                return True
        return False

    def is_only_appended_to(self, given: Given) -> bool:
        uses = [
            node
            for node, value in self._analysis.types.items()
            if not isinstance(value, Instance) and given.path in reachable_roots(value)
        ]
        callers = (self._parents.get(node) for node in uses)
        return bool(uses) and all(
            isinstance(caller, ast.Attribute) and caller.attr in ("append", "extend")
            for caller in callers
        )

    def _asks_shape(self, name: ast.Name) -> bool:
        match self._parents[name]:
            case ast.Attribute(_, attribute, ast.Load()):
                return attribute in ARRAY_FACTS
            case ast.Call(_, [first, *_]) as call if first is name:
                return self._analysis.callees.get(call, {""}) <= SHAPE_ONLY_CALLS
        return False


def _overwrites(statement: ast.stmt, name: ast.Name) -> bool:
    match statement:
        case ast.Assign([ast.Subscript(owner) as target]) if owner is name:
            return all(ast.unparse(part) in (":", "...") for part in index_parts(target))
    return False
