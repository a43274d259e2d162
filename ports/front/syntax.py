"""Questions about the user's code that its syntax alone answers."""

import ast
from collections.abc import Iterable

import numpy as np

from ports import ops
from ports.front.snippets import Body
from ports.ops.row import Access
from ports.source.liveness import Names, declared_outer, in_scope, names_bound, names_read
from ports.source.project import SourceFile

Loop = ast.For | ast.While


def label(target: ast.expr) -> str:
    """A name for what is assigned to `target`."""
    names = [node for node in ast.walk(target) if isinstance(node, ast.Name | ast.Attribute)]
    return (names[0].id if isinstance(names[0], ast.Name) else names[0].attr) if names else "value"


def brief(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return text if len(text) <= 50 else text[:47] + "..."


def may_write(source: SourceFile, node: ast.expr) -> bool:
    """Whether it calls something that may change an array or an attribute."""
    calls = [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]
    for call in calls:
        known = source.dotted_name(call.func) or ""
        ufunc = getattr(np, known.removeprefix("numpy."), None)
        with_out = isinstance(ufunc, np.ufunc) and len(call.args) > ufunc.nin
        pure = known.startswith(("numpy.", "math.", "cmath.", "builtins."))
        member = getattr(call.func, "attr", "")
        row = ops.find(known) if pure else ops.array_method(member)
        writes = with_out or (row is not None and row.access is Access.WRITES)
        is_known = pure or hasattr(np.ndarray, member)
        if writes or not is_known or any(k.arg == "out" for k in call.keywords):
            return True
    return False


def local_names(body: Body, result: ast.expr | None) -> set[str]:
    """A function's own variables. Those of a comprehension are renamed when it is lowered."""
    return {*names_bound(*body, result) - declared_outer(body)}


def named_lambda(source: SourceFile, name: str, line: int) -> ast.Lambda | None:
    """For `name = lambda ...` on that line of a module, if nothing else there binds the name."""
    binders = [n for n in ast.walk(source.tree) if isinstance(n, ast.Name) and n.id == name]
    only = sum(isinstance(node.ctx, ast.Store) for node in binders) == 1
    for statement in source.tree.body:
        match statement:
            case ast.Assign([ast.Name(bound)], ast.Lambda() as found) if bound == name and only:
                return found if found.lineno == line else None
    return None


def only_augmented(statement: ast.stmt) -> Names:
    """Names that change only as in `x += y`, which leaves an array the same object."""
    found = list(in_scope([statement]))
    targets = {node.target for node in found if isinstance(node, ast.AugAssign)}
    plain = [node for node in found if isinstance(node, ast.Name) and node not in targets]
    return names_bound(*targets) - names_bound(*plain)


def jumps_out(body: Iterable[ast.AST]) -> bool:
    """Whether a `break` or `continue` belongs to the loop whose body this is."""
    return any(
        isinstance(node, ast.Break | ast.Continue)
        or jumps_out(node.orelse if isinstance(node, Loop) else ast.iter_child_nodes(node))
        for node in body
    )


def appended(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The list and the item of a statement that appends."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(items, "append"), [item], [])):
            return items, item
    return None


def is_new_list(node: ast.expr) -> bool:
    """Whether nothing else refers to its value, if that is a list."""
    match node:
        case ast.Call(ast.Name("list" | "sorted") | ast.Attribute(attr="copy")):
            return True
        case ast.Subscript(slice=ast.Slice()):
            return True
    return isinstance(node, ast.List | ast.ListComp | ast.BinOp)


def may_make_list(statement: ast.stmt) -> bool:
    """Whether it is an assignment that spells out a list, as `a = [0] * n` and `a = list(b)` do."""
    return isinstance(statement, ast.Assign | ast.AnnAssign) and any(
        isinstance(node, ast.List | ast.ListComp) or getattr(node, "id", "") in ("list", "sorted")
        for node in ast.walk(statement)
    )


def growing_lists(body: Body) -> list[dict[str, bool]]:
    """For each statement, the lists that it appends to, each with whether it reads it too.

    Only those count that were made in this block, and that no other name can refer to.
    """
    own: set[str] = set()
    found = []
    for statement in body:
        reads, others = mentions(statement)
        own -= others
        lists = (pair[0] for pair in map(appended, in_scope([statement])) if pair)
        names = (node.id for node in lists if isinstance(node, ast.Name))
        found.append({name: name in reads for name in names if name in own})
        match statement:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                own |= {name for name, item in _assigned_pairs(target, value) if is_new_list(item)}
    return found


def _assigned_pairs(target: ast.expr, value: ast.expr) -> list[tuple[str, ast.expr]]:
    """Each name that an assignment plainly gives the value of one expression."""
    match target, value:
        case ast.Name(name), _:
            return [(name, value)]
        case ast.Tuple(names), ast.Tuple(values) if len(names) == len(values):
            return [
                pair for both in zip(names, values, strict=True) for pair in _assigned_pairs(*both)
            ]
    return []


def mentions(statement: ast.AST) -> tuple[set[str], set[str]]:
    """The names whose items or length are read, and those with other uses than that and appends."""
    reads, others, explained = set(), set(), set()
    for node in ast.walk(statement):  # a node comes before its children
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as listed, "append"), [_], [])):
                explained.add(listed)
            case ast.Subscript(_, ast.Slice()):
                pass
            case ast.Subscript(ast.Name() as listed, _, ast.Load()) | ast.Call(
                ast.Name("len"), [ast.Name() as listed]
            ):
                explained.add(listed)
                reads.add(listed.id)
            case ast.Name(name) if node not in explained:
                others.add(name)
    return reads, others


def is_fixed(item: ast.expr, target: ast.expr) -> bool:
    """Whether a comprehension makes a new and equal item each time, as with `[0.0] * n`."""
    calls = {ast.unparse(node.func) for node in ast.walk(item) if isinstance(node, ast.Call)}
    fresh = isinstance(item, ast.Constant | ast.BinOp | ast.ListComp)
    return (
        fresh and calls <= {"len", "range", "float"} and not names_read(item) & names_bound(target)
    )
