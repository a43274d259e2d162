"""Whether code reads only the end of what `solve_ivp` gives, so that no path need be kept."""

import ast

from ports.source.project import SourceFile

_SUMMARIES = ("success", "status", "nfev")


def only_last_is_read(source: SourceFile, call: ast.expr) -> bool:
    """As in `solve_ivp(...).y[:, -1]`, or through a name of which the file makes no other use."""
    parents = {
        child: node for node in ast.walk(source.tree) for child in ast.iter_child_nodes(node)
    }
    place = ast.dump(call, include_attributes=True)  # `call` is a copy
    calls = (node for node in parents if isinstance(node, ast.Call) and node.lineno == call.lineno)
    own = next((node for node in calls if ast.dump(node, include_attributes=True) == place), None)
    if own is None:
        return False
    uses: list[ast.AST] = [own]
    match parents[own]:
        case ast.Assign([ast.Name(name)]):
            named = (node for node in parents if isinstance(node, ast.Name) and node.id == name)
            uses = [node for node in named if not isinstance(node.ctx, ast.Store)]
    return bool(uses) and all(_reads_last(parents[use], parents) for use in uses)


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
