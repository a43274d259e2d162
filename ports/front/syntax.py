"""Questions about the user's code that its syntax alone answers."""

import ast
import functools
import re

import numpy as np

from ports import ops
from ports.front.snippets import Body
from ports.ops.row import Access
from ports.source.liveness import Names, declared_outer, in_scope, names_bound, names_read
from ports.source.project import SourceFile

_DICT = ("dict", "<dict>")  # the second is what a comprehension is restated with
Loop = ast.For | ast.While
remembered = functools.lru_cache(4096)  # each attempt asks again of the same nodes
bound_in = remembered(names_bound)


def label(target: ast.expr) -> str:
    """A name for what is assigned to `target`."""
    names = [node for node in ast.walk(target) if isinstance(node, ast.Name | ast.Attribute)]
    return (names[0].id if isinstance(names[0], ast.Name) else names[0].attr) if names else "value"


def brief(node: ast.AST) -> str:
    text = re.sub(r"<(\w+)( \d+)+>", r"\1", ast.unparse(node).partition("\n")[0])
    return text if len(text) <= 50 else text[:47] + "..."


@remembered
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
    return {*bound_in(*body, result) - declared_outer(body)}


def nonlocal_names(body: Body) -> set[str]:
    return {n for node in in_scope(body) if isinstance(node, ast.Nonlocal) for n in node.names}


@remembered
def shared_names(code: ast.AST) -> Names:
    """Those that a function in it may assign for another."""
    return declared_outer(n for n in ast.walk(code) if isinstance(n, ast.Global | ast.Nonlocal))


@remembered
def only_augmented(statement: ast.stmt) -> Names:
    """Names that change only as in `x += y`, which leaves an array the same object."""
    found = list(in_scope([statement]))
    targets = {node.target for node in found if isinstance(node, ast.AugAssign)}
    plain = [node for node in found if isinstance(node, ast.Name) and node not in targets]
    return names_bound(*targets) - names_bound(*plain)


def appended(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The list and the item of a statement that appends."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(items, "append"), [item], [])):
            return items, item
    return None


def is_new_list(node: ast.expr) -> bool:
    """Whether nothing else refers to its value, if that is a list."""
    match node:
        case ast.Call(
            ast.Name("list" | "sorted" | "copy" | "deepcopy")
            | ast.Attribute(attr="copy" | "deepcopy")
        ):
            return True
        case ast.Subscript(slice=ast.Slice()):
            return True
    return isinstance(node, ast.List | ast.ListComp | ast.BinOp)


def is_new_dict(node: ast.expr) -> bool:
    return isinstance(node, ast.Dict) or getattr(getattr(node, "func", None), "id", "") in _DICT


def may_make_list(statement: ast.stmt) -> bool:
    """Whether it is an assignment that spells out a list, as `a = [0] * n` and `a = list(b)` do."""
    return isinstance(statement, ast.Assign | ast.AnnAssign) and any(
        isinstance(node, ast.List | ast.ListComp)
        or getattr(node, "id", "") in ("list", "sorted", "copy", "deepcopy")
        for node in ast.walk(statement)
    )


def is_fixed(item: ast.expr, target: ast.expr) -> bool:
    """Whether a comprehension makes a new and equal item each time, as with `[0.0] * n`."""
    calls = {ast.unparse(node.func) for node in ast.walk(item) if isinstance(node, ast.Call)}
    fresh = isinstance(item, ast.Constant | ast.BinOp | ast.ListComp)
    return (
        fresh and calls <= {"len", "range", "float"} and not names_read(item) & names_bound(target)
    )
