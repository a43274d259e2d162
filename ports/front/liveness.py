"""Which names need a variable where the paths through a loop or a branch join."""

import ast

from ports.front.snippets import Body
from ports.front.syntax import Loop, bound_names, only_augmented, uses
from ports.source.liveness import in_scope


class Liveness:
    """For each loop and branch, the names that may be read after it or in its next iteration.

    A `for` is taken to run at least once. If it does not, reading what it failed to set falls back.
    That is what sets this apart from `source.liveness`, which may assume nothing.
    """

    def __init__(self) -> None:
        self.live: dict[ast.stmt, set[str]] = {}
        # Set by an inner search before they are read, so an earlier value shows only if that fails.
        self.searched_for: dict[ast.stmt, set[str]] = {}
        self._read_first: dict[Loop, set[str]] = {}

    def _exposed(self, loop: Loop) -> set[str]:
        """The names that an iteration may read before it assigns them."""
        if loop not in self._read_first:
            self._read_first[loop] = self.before(loop.body, set(), (set(), set()))
        return self._read_first[loop]

    def before(self, body: Body, live: set[str], exits: tuple[set[str], ...] = ()) -> set[str]:
        """`exits` holds what is live where `break` goes, and where `continue` goes."""
        for node in reversed(body):
            live = self._before(node, live, exits)
        return live

    def _before(self, node: ast.stmt, live: set[str], exits: tuple[set[str], ...]) -> set[str]:
        match node:
            case ast.Break() | ast.Continue() if exits:
                return exits[isinstance(node, ast.Continue)]
            case ast.If():
                jumps = any(isinstance(n, ast.Break | ast.Continue) for n in in_scope([node]))
                self.live[node] = live.union(*exits) if jumps else live
                sides = (self.before(side, live, exits) for side in (node.body, node.orelse))
                return uses(node.test).union(*sides)
            case ast.For() | ast.While():
                return self._before_loop(node, live, exits)
            case ast.With():
                return self.before(node.body, live, exits)
            case ast.AugAssign():
                return live | uses(node) | bound_names([node.target])
            case ast.Assign():
                return live - bound_names(node.targets) | uses(node)
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                return live - bound_names([node]) | uses(node)
            case ast.AnnAssign(value=ast.expr()):
                return live - bound_names([node.target]) | uses(node)
        return live | uses(node)

    def _before_loop(self, node: Loop, live: set[str], exits: tuple[set[str], ...]) -> set[str]:
        counted = isinstance(node, ast.For)
        targets = bound_names([node.target]) if isinstance(node, ast.For) else set()
        header = uses(node.iter if isinstance(node, ast.For) else node.test)
        done = self.before(node.orelse, live, exits)
        again = (self._exposed(node) - targets) | done | (set() if counted else header)
        self.live[node] = again | live
        self.searched_for[node] = _set_by_inner_loop(node.body) - live - done
        first = self.before(node.body, again, (live, again)) - targets
        return header | (first if counted else again | first)


def _set_by_inner_loop(body: Body) -> set[str]:
    found: set[str] = set()
    seen: set[str] = set()
    for node in body:
        if isinstance(node, Loop):
            found |= bound_names([node]) - uses(node) - seen - only_augmented([node])
        seen |= uses(node) | bound_names([node])
    return found
