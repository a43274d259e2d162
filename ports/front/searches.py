"""`if best is None or x < best`, as the comparison with infinity that threads can share."""

import ast

from ports.front.snippets import Body, name, parsed
from ports.source.liveness import Names

_SIGNS = {ast.Lt: ("<", "1e999"), ast.Gt: (">", "-1e999")}
# Infinity must lose to it, and it must not lose digits as a float.
_COMPARABLE = "assert abs(x) < 2**53 or (isinstance(x, float) and abs(x) < 1e999)"


def without_none_tests(loop: ast.For, shared: Names) -> Body:
    """Changes the loop, and gives what then has to come before it. Calls may assign `shared`."""
    before: Body = []
    for holder in list(ast.walk(loop)):
        body = holder.body if isinstance(holder, ast.For | ast.While | ast.If) else []
        for branch in [node for node in body if isinstance(node, ast.If) and node.body]:
            if (found := _search(loop, branch)) and found[0].id not in shared:
                best, candidate, (sign, start) = found
                parts = {
                    "best": best,
                    "x": candidate,
                    "bar": name(f"<{best.id} {branch.lineno}>", branch),
                }
                before += parsed(f"bar = {start} if best is None else float(best)", loop, **parts)
                check, test = parsed(
                    f"{_COMPARABLE}\nif float(x) {sign} bar: bar = float(x)",
                    branch,
                    **parts,
                )
                assert isinstance(test, ast.If)
                branch.test, branch.body = test.test, test.body + branch.body
                body.insert(body.index(branch), check)
    return before


def _search(loop: ast.For, branch: ast.If) -> tuple[ast.Name, ast.Name, tuple[str, str]] | None:
    """For a branch that begins by setting `best` to `x`, and is the only place to assign it."""
    match branch.test, branch.body[0]:
        case (
            ast.BoolOp(
                ast.Or(),
                [
                    ast.Compare(ast.Name(unset), [ast.Is()], [ast.Constant(None)]),
                    ast.Compare(
                        ast.Name() as x,
                        [ast.Lt() | ast.Gt() as op],
                        [ast.Name() as best],
                    ),
                ],
            ),
            ast.Assign([target], value),
        ) if unset == best.id:
            pairs = zip(
                getattr(target, "elts", [target]),
                getattr(value, "elts", [value]),
                strict=False,
            )
            sets = (best.id, x.id) in [(ast.unparse(one), ast.unparse(two)) for one, two in pairs]
            names = [n for n in ast.walk(loop) if isinstance(n, ast.Name) and n.id == best.id]
            once = sum(isinstance(node.ctx, ast.Store) for node in names) == 1
            return (best, x, _SIGNS[type(op)]) if sets and once else None
    return None
