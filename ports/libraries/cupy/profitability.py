"""Decline code that CuPy would run correctly, but far more slowly than NumPy does."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from ports.analysis.arrays.inputs import all_givens
from ports.analysis.arrays.state import USER_CALL, Analysis
from ports.analysis.arrays.values import Array, Given, Plain, Tuple
from ports.libraries.cupy.differences import is_maker
from ports.libraries.cupy.placement import may_be_array
from ports.port import Declined
from ports.source.project import SourceFile

LONG_LOOP = 50_000  # rounds; at 20 microseconds an element, a second
ONE_AT_A_TIME = (
    "this loop takes array elements one at a time, and each would be a round trip to the GPU:"
    " it needs a compiled kernel"
)
Loop = ast.For | ast.While


def refuse_element_loops(analysis: Analysis, code: Sequence[tuple[SourceFile, ast.AST]]) -> None:
    """`code` is the region's statements, then the functions that it calls."""
    works = any(_is_array_work(analysis, node) for _, top in code for node in ast.walk(top))
    for source, top in code:
        for loop, depth in _loops([top], 0):
            if _takes_elements(analysis, loop):
                nested = depth >= 2 or any(_loops(loop.body, 0))
                if not works or nested or _is_long(analysis, loop):
                    raise Declined(source.path, loop.lineno, ONE_AT_A_TIME)
    if not works:
        source, top = code[0]
        line = getattr(top, "lineno", 1)
        raise Declined(source.path, line, "there is no work on whole arrays here for CuPy to take")


def _loops(nodes: Iterable[ast.AST], depth: int) -> Iterator[tuple[Loop, int]]:
    for node in nodes:
        if isinstance(node, Loop):
            yield node, depth
        yield from _loops(ast.iter_child_nodes(node), depth + isinstance(node, Loop))


def _takes_elements(analysis: Analysis, loop: Loop) -> bool:
    if isinstance(loop, ast.For) and _is_short(analysis, loop.iter):
        return False
    inside = [node for statement in loop.body for node in ast.walk(statement)]
    elements = isinstance(loop, ast.For) and isinstance(analysis.type_of(loop.iter), Array)
    elements |= any(
        isinstance(node, ast.Subscript) and isinstance(analysis.type_of(node.value), Array)
        for node in inside
    )
    return elements and not any(_is_array_work(analysis, node) for node in inside)


def _is_array_work(analysis: Analysis, node: ast.AST) -> bool:
    match node:
        case ast.Call(function, args, keywords):
            callees = analysis.callees.get(node, set())
            makes = any(map(is_maker, callees))
            if makes or callees & {"builtins.len", ".append"}:
                return False
            owner = [function.value] if isinstance(function, ast.Attribute) else []
            operands = [*owner, *args, *(keyword.value for keyword in keywords)]
            if any(name.startswith("builtins.") and name != "builtins.abs" for name in callees):
                return False
            if USER_CALL in callees:
                operands.append(node)
        case (
            ast.BinOp(left, _, right)
            | ast.Compare(left, _, [right])
            | ast.AugAssign(left, _, right)
        ):
            operands = [left, right]
        case ast.Subscript(_, index, ast.Store()) if not _is_position(analysis, index):
            operands = [node.value]
        case ast.Subscript(_, index):
            operands = [index]
        case _:
            return False
    return any(may_be_array(analysis.type_of(operand)) for operand in operands)


def _is_position(analysis: Analysis, index: ast.expr) -> bool:
    kind = analysis.type_of(index)
    items = kind.items if isinstance(kind, Tuple) else [kind]
    return all(isinstance(item, Plain) and item.kind != "slice" for item in items)


def _is_short(analysis: Analysis, iterable: ast.expr) -> bool:
    match iterable:
        case ast.Call(ast.Name("range"), [ast.Constant(int(rounds))]):
            return rounds <= 16
    return isinstance(iterable, ast.Tuple | ast.List)


def _is_long(analysis: Analysis, loop: Loop) -> bool:
    """Whether the loop's header names an array that was long when it was captured."""
    header = loop.iter if isinstance(loop, ast.For) else loop.test
    roots = {root for node in ast.walk(header) for root in analysis.type_of(node).roots}
    inputs: list[Given] = [*analysis.arguments.values(), *analysis.references.values()]
    return any(
        part.path in roots and max(value.shape or (0,)) > LONG_LOOP
        for given in inputs
        for part in all_givens(given)
        for value in part.variants
    )
