"""Which names need a variable where the paths through a loop or a branch join."""

import ast

from ports.front.snippets import Body
from ports.front.syntax import Loop
from ports.source.liveness import NO_NAMES, Names, in_scope, names_bound, names_read


class Liveness:
    """For each loop and branch, the names that may be read after it or in its next iteration.

    A `for` is taken to run at least once. If it does not, reading what it failed to set falls back.
    That is what sets this apart from `source.liveness`, which may assume nothing.
    """

    def __init__(self) -> None:
        self.live: dict[ast.stmt, Names] = {}
        # Set by an inner search before they are read, so an earlier value shows only if that fails.
        self.searched_for: dict[ast.stmt, Names] = {}
        self._exposed: dict[Loop, Names] = {}  # that an iteration may read before it assigns them

    def before(self, body: Body, live: Names, exits: tuple[Names, ...] = ()) -> Names:
        """`exits` holds what is live where `break` goes, and where `continue` goes."""
        for node in reversed(body):
            live = self._before(node, live, exits)
        return live

    def _before(self, node: ast.stmt, live: Names, exits: tuple[Names, ...]) -> Names:
        match node:
            case ast.Break() | ast.Continue() if exits:
                return exits[isinstance(node, ast.Continue)]
            case ast.If():
                jumps = any(isinstance(n, ast.Break | ast.Continue) for n in in_scope([node]))
                self.live[node] = live.union(*exits) if jumps else live
                sides = (self.before(side, live, exits) for side in (node.body, node.orelse))
                return names_read(node.test).union(*sides)
            case ast.For() | ast.While():
                return self._before_loop(node, live, exits)
            case ast.With():
                return self.before(node.body, live, exits)
            case ast.Delete():
                return live
            case ast.Assign(targets):
                live -= names_bound(*targets)
            case ast.AnnAssign(target, _, ast.expr()):
                live -= names_bound(target)
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                live -= names_bound(node)
        return live | names_read(node)

    def _before_loop(self, node: Loop, live: Names, exits: tuple[Names, ...]) -> Names:
        counted = isinstance(node, ast.For)
        targets = names_bound(node.target) if isinstance(node, ast.For) else NO_NAMES
        header = names_read(node.iter if isinstance(node, ast.For) else node.test)
        done = self.before(node.orelse, live, exits)
        if node not in self._exposed:
            self._exposed[node] = self.before(node.body, NO_NAMES, (NO_NAMES, NO_NAMES))
        again = (self._exposed[node] - targets) | done | (NO_NAMES if counted else header)
        self.live[node] = again | live
        self.searched_for[node] = _set_by_inner_loop(node.body) - live - done
        first = self.before(node.body, again, (live, again)) - targets
        return header | (first if counted else again | first)


def _set_by_inner_loop(body: Body) -> Names:
    found = seen = NO_NAMES
    for node in body:
        read, bound = names_read(node), names_bound(node)
        found |= bound - read - seen if isinstance(node, Loop) else NO_NAMES
        seen |= read | bound
    return found
