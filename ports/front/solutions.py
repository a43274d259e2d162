"""Whether code reads only part of what a call gives, so that the rest need not be made."""

import ast

from ports.source.project import SourceFile

_SUMMARIES = ("success", "status", "nfev")
_PLAIN = (ast.Name, ast.Attribute, ast.Constant, ast.BinOp, ast.Add, ast.Load)


def only_last_is_read(source: SourceFile, call: ast.expr) -> bool:
    """As in `solve_ivp(...).y[:, -1]`, or through a name of which the file makes no other use."""
    uses, parents = _uses(source, call)
    return bool(uses) and all(_reads_last(parents[use], parents) for use in uses)


def end_of_slice(source: SourceFile, call: ast.expr) -> ast.expr | None:
    """`k`, if the call is cut at once by `[:k]` or `[1:k]`, and `k` has no effects."""
    uses, parents = _uses(source, call)
    match [parents[use] for use in uses]:
        case [ast.Subscript(ast.Call() as cut, ast.Slice(None | ast.Constant(), end, None))]:
            is_plain = end and all(isinstance(part, _PLAIN) for part in ast.walk(end))
            return end if is_plain and cut is uses[0] else None
    return None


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
