"""Sizes that the source spells out: enough to tell a handful from a GPU's worth."""

import ast
import operator
from collections.abc import Callable

from ports.source.project import SourceFile

FEW = 32  # not even one warp
MAX_DEPTH = 8  # of names that stand for other names
OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


def has_few_items(source: SourceFile, iterable: ast.expr) -> bool:
    match _definition(source, iterable):
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Dict(values=items):
            return 0 < len(items) < FEW
        case ast.Call(func=ast.Name(id="range"), args=bounds):
            return all(_is_few(source, bound) for bound in bounds)
        case ast.Call(func=ast.Attribute(attr="linspace" | "geomspace"), args=[_, _, count]):
            return _is_few(source, count)
        case ast.Call(func=ast.Name(id="enumerate" | "zip"), args=[first, *_]):
            return has_few_items(source, first)
        case ast.Call(func=ast.Attribute(value=owner, attr="items" | "values")):
            return has_few_items(source, owner)
    return False


def is_tiny_array(source: SourceFile, call: ast.Call) -> bool:
    """Whether this builds an array of a few numbers, as `np.array([x, y])` or `np.eye(4)` do."""
    dotted = source.dotted_name(call.func)
    if not call.args:
        return False
    parts = getattr(call.args[0], "elts", None)
    if dotted in ("numpy.array", "numpy.diag"):
        return parts is not None and len(parts) < FEW
    makers = ("numpy.eye", "numpy.identity", "numpy.zeros", "numpy.ones")
    return dotted in makers and all(_is_few(source, size) for size in parts or call.args[:1])


def _is_few(source: SourceFile, node: ast.expr) -> bool:
    number = _estimate(source, node, MAX_DEPTH)
    return number is not None and number < FEW


def _estimate(source: SourceFile, node: ast.expr, depth: int) -> float | None:
    """The value, with each command-line option at its default."""
    if not depth:
        return None
    match _definition(source, node):
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.Attribute(attr=option):
            default = _option_default(source, option)
            return _estimate(source, default, depth - 1) if default else None
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            a, b = (_estimate(source, side, depth - 1) for side in (left, right))
            return None if a is None or b is None else OPERATORS[type(op)](a, b)
        case ast.Call(func=ast.Name(id="int" | "round" | "max"), args=[_, *_] as args):
            values = [_estimate(source, arg, depth - 1) for arg in args]
            return None if None in values else max(value or 0 for value in values)
    return None


def _option_default(source: SourceFile, option: str) -> ast.expr | None:
    for node in ast.walk(source.tree):
        match node:
            case ast.Call(func=ast.Attribute(attr="add_argument"), args=[*_, ast.Constant(flag)]):
                if str(flag).lstrip("-").replace("-", "_") == option:
                    return next((k.value for k in node.keywords if k.arg == "default"), None)
    return None


def _definition(source: SourceFile, node: ast.expr) -> ast.expr:
    """What a name was set to, in its own function or at module level. Else the node itself."""
    if not isinstance(node, ast.Name):
        return node
    _, function = source.function_at(node.lineno) or (None, None)
    if function and any(parameter.arg == node.id for parameter in function.args.args):
        return node
    for statement in (*(function.body if function else ()), *source.tree.body):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name == node.id:
                return value
    return node
