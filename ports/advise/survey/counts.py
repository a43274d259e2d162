"""Sizes that the source spells out: enough to tell a handful from a GPU's worth."""

import ast
import math
import operator
from collections.abc import Callable

from ports.advise.survey.steps import called_name
from ports.source.project import SourceFile

FEW = 32  # not even one warp
MAX_DEPTH = 8  # of names that stand for other names
# Which arguments give the shape of a new array.
SHAPE_ARGUMENTS = {
    **dict.fromkeys(("eye", "identity", "zeros", "ones", "empty", "full"), slice(1)),
    **dict.fromkeys(("random", "standard_normal"), slice(1)),
    **dict.fromkeys(("rand", "randn"), slice(None)),
    **dict.fromkeys(("uniform", "normal", "linspace"), slice(2, 3)),
}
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
    dotted, name = source.dotted_name(call.func) or "", called_name(call)
    if dotted in ("numpy.array", "numpy.asarray", "numpy.diag"):
        items = call.args[0] if call.args else None
        return isinstance(items, ast.List | ast.Tuple) and 0 < len(items.elts) < FEW
    given = [keyword.value for keyword in call.keywords if keyword.arg in ("size", "shape")]
    if name in SHAPE_ARGUMENTS and (dotted.startswith("numpy.") or not dotted):
        given += call.args[SHAPE_ARGUMENTS[name]]
    sides = [side for shape in given for side in getattr(shape, "elts", [shape])]
    lengths = [_estimate(source, side, MAX_DEPTH) or math.inf for side in sides]
    return bool(sides) and max(lengths) < FEW and math.prod(lengths) < FEW**2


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
