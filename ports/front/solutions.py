"""Whether code reads only part of what a call gives, so that the rest need not be made."""

import ast

from ports.source.project import SourceFile

_SUMMARIES = ("success", "status", "nfev")
_PLAIN = (ast.Name, ast.Attribute, ast.Constant, ast.BinOp, ast.Add, ast.Load)


def only_last_is_read(source: SourceFile, call: ast.expr) -> bool:
    """As in `solve_ivp(...).y[:, -1]`, or through a name of which the file makes no other use."""
    uses, parents = _uses(source, call)
    return bool(uses) and all(_reads_last(parents[use], parents) for use in uses)


def few_of(source: SourceFile, call: ast.expr) -> tuple[ast.expr, bool] | None:
    """`k` and whether they are the last, if all that is read is `[:k]`, `[-k:]` or `[::-1][:k]`.

    `k` has no effects, and nothing comes between the call and the cut that could change it.
    """
    uses, parents = _uses(source, call)
    if len(uses) != 1 or not (isinstance(uses[0], ast.Call) or _follows(uses[0], call, parents)):
        return None
    whole, cut = uses[0], parents[uses[0]]
    is_reversed = isinstance(cut, ast.Subscript) and ast.unparse(cut.slice) == "::-1"
    if is_reversed:
        whole, cut = cut, parents[cut]
    if not (isinstance(cut, ast.Subscript) and cut.value is whole):
        return None
    match cut.slice:
        case ast.Slice(None | ast.Constant(), ast.expr() as end, None):
            found = end, is_reversed
        case ast.Slice(ast.UnaryOp(ast.USub(), end), None, None) if not is_reversed:
            found = end, True
        case _:
            return None
    return found if all(isinstance(part, _PLAIN) for part in ast.walk(end)) else None


def _follows(use: ast.AST, call: ast.expr, parents: dict[ast.AST, ast.AST]) -> bool:
    """Whether it is in a plain assignment that comes just after the call's, and makes no call."""
    while not isinstance(use, ast.stmt):
        use = parents[use]
    block = getattr(parents[use], "body", [])
    before = block[block.index(use) - 1] if use in block[1:] else None
    is_next = isinstance(before, ast.Assign) and before.value.lineno == call.lineno
    has_effects = any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(use))
    return is_next and isinstance(use, ast.Assign | ast.Return) and not has_effects


def _uses(source: SourceFile, call: ast.expr) -> tuple[list[ast.AST], dict[ast.AST, ast.AST]]:
    """The call itself, or each read of the name that it is given. And every node's parent."""
    parents = {
        child: node for node in ast.walk(source.tree) for child in ast.iter_child_nodes(node)
    }
    place = ast.dump(call, include_attributes=True)  # `call` is a copy
    calls = (node for node in parents if isinstance(node, ast.Call) and node.lineno == call.lineno)
    own = next((node for node in calls if ast.dump(node, include_attributes=True) == place), None)
    match own and parents[own]:
        case ast.Assign([ast.Name(name)]):
            named = (node for node in parents if isinstance(node, ast.Name) and node.id == name)
            return [node for node in named if not isinstance(node.ctx, ast.Store)], parents
    return [own] if own else [], parents


def _reads_last(use: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    if not isinstance(use, ast.Attribute) or use.attr not in ("t", "y"):
        return isinstance(use, ast.Attribute) and use.attr in _SUMMARIES
    keys: list[ast.expr] = []
    node: ast.AST = use
    while isinstance(outer := parents[node], ast.Subscript) and outer.value is node:
        if not isinstance(outer.ctx, ast.Load):
            break
        keys += outer.slice.elts if isinstance(outer.slice, ast.Tuple) else [outer.slice]
        node = outer
        if use.attr == "y" and len(keys) == 1 and not ast.unparse(keys[0]).isdigit():
            break  # it may be a slice or a list, and then a next key would pick among the rows
    spelled = [ast.unparse(key) for key in keys]
    if use.attr == "t":
        return spelled == ["-1"]
    return spelled[1:] == ["-1"] and not any(word in spelled[0] for word in ("None", "newaxis"))
