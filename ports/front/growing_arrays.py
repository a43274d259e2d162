"""`path = np.vstack((path, point))` in a loop, as a list that is joined once, after it.

The original copies the whole array in each round, which soon takes all of its time.
"""

import ast

from ports.front.snippets import Body, name, parsed
from ports.source.liveness import in_scope
from ports.source.project import SourceFile

COPY, JOIN = "<own copy>", "<with pieces>"  # functions of the op table
_HOLDERS = ast.For | ast.While | ast.If


class JoinAfterwards(ast.NodeTransformer):
    def __init__(self, source: SourceFile) -> None:
        self._source = source

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        return node

    def visit_For(self, loop: ast.For | ast.While) -> Body:
        before: Body = []
        after: Body = []
        for block in (each.body for each in [*in_scope([loop])] if isinstance(each, _HOLDERS)):
            for at, statement in enumerate(block):
                if (found := self._growth(statement)) and self._is_private(found[0], loop):
                    own, piece, how = found
                    parts = {"pieces": name(f"<{own} pieces>", loop), "array": name(own, loop)}
                    parts |= {"copy": name(COPY, loop), "join": name(JOIN, loop)}
                    parts |= {"held": name(f"<{own} at first>", loop)}
                    (block[at],) = parsed("pieces.append(copy(x))", statement, x=piece, **parts)
                    before += parsed("pieces = []; held = copy(array)", loop, **parts)
                    joining = f"array = join(array, held, pieces, {how!r})"
                    after += parsed(joining, statement, **parts)
        return [*before, self.generic_visit(loop), *after]  # type: ignore[list-item]

    def visit_While(self, loop: ast.While) -> Body:
        return self.visit_For(loop)

    def _growth(self, statement: ast.stmt) -> tuple[str, ast.expr, str] | None:
        """The array's name, what it is given, and how."""
        if not (
            isinstance(statement, ast.Assign) and isinstance(call := statement.value, ast.Call)
        ):
            return None
        options = [ast.unparse(keyword) for keyword in call.keywords]
        match statement.targets, self._source.dotted_name(call.func), call.args, options:
            case [ast.Name(own)], "numpy.append", [ast.Name(old), piece], [] | ["axis=0"]:
                how = "rows" if options else "flat"
            case [ast.Name(own)], "numpy.vstack" | "numpy.concatenate" as called, [
                ast.Tuple([ast.Name(old), piece]) | ast.List([ast.Name(old), piece])
            ], []:
                how = "stack" if called == "numpy.vstack" else "rows"
            case _:
                return None
        is_plain = own == old and not isinstance(piece, ast.Starred)
        return (own, piece, how) if is_plain and self._has_one_shape(piece) else None

    @staticmethod
    def _has_one_shape(piece: ast.expr) -> bool:
        """A selection is likely to differ in length from round to round."""
        return not any(isinstance(part, ast.Slice | ast.Compare) for part in ast.walk(piece))

    def _is_private(self, own: str, loop: ast.stmt) -> bool:
        """Whether nothing else in the loop names it, nor any function that the loop may call."""
        others = (
            node
            for node in ast.walk(self._source.tree)
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and not node.lineno <= loop.lineno <= (node.end_lineno or 0)
            and own not in {arg.arg for arg in node.args.args}
        )
        names = (node for holder in (loop, *others) for node in ast.walk(holder))
        count = sum(isinstance(node, ast.Name) and node.id == own for node in names)
        return count == 2 and not any(_escapes(own, loop, n) for n in ast.walk(self._source.tree))


def _escapes(own: str, loop: ast.stmt, node: ast.AST) -> bool:
    """Whether it starts as another array, which may change, or outlives a return from the loop."""
    match node:
        case ast.Assign([ast.Name(target)], ast.Name() | ast.Attribute() | ast.Subscript()):
            return target == own and node.lineno < loop.lineno
        case ast.Global(names) | ast.Nonlocal(names) if own in names:
            return any(isinstance(each, ast.Return) for each in in_scope([loop]))
    return False
