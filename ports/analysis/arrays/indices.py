"""Read what stands between square brackets."""

import ast

from ports.analysis.arrays.values import Array, Container, Known, Plain, Tuple, kind_of


def index_parts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def example_index(index: Known) -> Known:
    """The index with every position made valid for an example array."""
    match index:
        case Tuple(items):
            return Tuple(tuple(map(example_index, items)))
        case Plain("slice", slice()):
            return Plain("slice")
        case Plain("b" | "i" | "f"):
            return Plain("i", 0)
        case Container(False, slots) if kind_of(index) != "b":
            return Array("i", 1 if isinstance(slots.any_item, Plain) else None)
    return index


def literal_index(node: ast.expr) -> int | slice | None:
    try:
        if isinstance(node, ast.Slice):
            bounds = (node.lower, node.upper, node.step)
            return slice(*(bound and ast.literal_eval(bound) for bound in bounds))
        position = ast.literal_eval(node)
    except ValueError:
        return None
    return position if isinstance(position, int) else None


def literal_integer(node: ast.expr | None, default: int | None = None) -> int | None:
    match node:
        case None:
            return default
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    return None
