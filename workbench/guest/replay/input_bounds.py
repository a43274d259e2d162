"""What else may set the length of a call: the sizes and numbers that it is given, and its literals.

A recursion, a solver and a library's routine have no loop of the user's to read a bound from. These
are guesses, the likeliest first, and only running the call shows which of them holds.
"""

from __future__ import annotations

import ast
import math
import numbers
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..messages.stretches import DATA, Cut
from .call import Lines
from .loop_bounds import FINEST_SHARE, SMALLEST_EXTENT, Bound, Tolerance, leaf_name
from .slots import is_array, is_count, is_range, is_rows, slots

FEWEST = 4  # less than this is more likely a choice than an amount
LOOSEST = 1e-2  # for a tolerance
MOST_FLOATS = 3  # the largest; most of them are constants of the model
_OF_A_NUMBER = (ast.Constant, ast.BinOp, ast.Pow, ast.Mult)


class Extent(Bound):
    """The length of some data, which the lengths and counts that match it follow."""

    @property
    def least_size(self) -> float:
        return SMALLEST_EXTENT


class Amount(Bound):
    """A depth, a count or the end of a span of time. Whatever equals it follows."""

    @property
    def least_size(self) -> float:
        return 1 if isinstance(self.end, int) else FINEST_SHARE * self.full_size

    def cut(self, size: float) -> Cut:
        cut = replace(super().cut(size), by_value=True)
        is_rounded = self.file and isinstance(self.end, float) and size < self.full_size
        return replace(cut, new=float(f"{cut.new:.0e}")) if is_rounded else cut


def guessed_bounds(
    scope: MutableMapping[str, Any], sources: Path, running: Iterable[Lines]
) -> list[Bound]:
    """A literal comes last, since it takes a port of its own."""
    nodes = {lines: list(_nodes_on(lines, sources)) for lines in running}
    limits = {limit for found in nodes.values() for node in found for limit in _limits(node)}
    names = {leaf_name(limit) for limit in limits}
    given = [
        bound
        for slot in slots(scope)
        if isinstance(slot.key, str)
        for bound in _given(slot.key, slot.value, slot.key in names)
    ]
    written = [
        bound
        for lines, found in nodes.items()
        for node in found
        for bound in _written(node, lines.file, node in limits)
    ]
    return [*_likeliest(given), *_likeliest(written)]


def _likeliest(bounds: list[Bound]) -> list[Bound]:
    distinct = {(type(each), each.end, each.alone): each for each in reversed(bounds)}
    found = sorted(distinct.values(), key=lambda bound: (-bound.end, type(bound) is not Extent))
    found = [bound for bound in found if bound.full_size > bound.least_size]
    floats = [bound for bound in found if type(bound) is Amount and isinstance(bound.end, float)]
    tolerances = [bound for bound in found if type(bound) is Tolerance]
    counts = [bound for bound in found if bound not in (*floats, *tolerances)]
    return [*counts, *floats[:MOST_FLOATS], *reversed(tolerances)]


def _given(name: str, value: Any, is_limit: bool) -> Iterator[Bound]:
    if is_range(value):
        yield from _amount(name, value[1], value[0])
    elif is_array(value) or is_rows(value) or type(value) is str:
        lengths = value.shape if is_array(value) else [len(value)]
        if is_array(value) or is_rows(value):
            yield from (Extent(DATA, 0, length, False) for length in lengths)
        if lengths[0] >= 2 * FEWEST:  # as few as a search through their orders can take
            yield Bound(name, 0, lengths[0], True)
    elif is_limit and type(value) is float and 0 < value < LOOSEST:
        yield Tolerance(name, 1.0, value, True)
    else:
        if is_count(value):
            yield Extent(name, 0, int(value), False)
        yield from _amount(name, value)


def _amount(name: str, end: Any, start: Any = 0) -> Iterator[Bound]:
    if is_count(end) and end - start >= FEWEST:
        yield Amount(name, math.ceil(start), int(end), True)
    elif isinstance(end, numbers.Real) and not is_count(end) and 1 <= end - start < math.inf:
        yield Amount(name, float(start), float(end), True)


def _written(node: ast.AST, file: str, is_limit: bool) -> Iterator[Bound]:
    if (value := literal_value(node)) is None:
        return
    assert isinstance(node, ast.expr)
    width, place = (node.end_col_offset or 0) - node.col_offset, (node.lineno, node.col_offset)
    if is_limit and 0 < value < LOOSEST and width >= len("1e-1"):
        yield Tolerance("_" * width, 1.0, value, True, (), file, place)
    elif value >= 2 * FEWEST:
        yield from (replace(each, file=file, place=place) for each in _amount("_" * width, value))


def literal_value(node: ast.AST) -> float | None:
    """Of a number that is written out on one line, as `500`, `1e-9` and `2 * 10**6` are."""
    if not isinstance(node, (ast.Constant, ast.BinOp)) or node.lineno != node.end_lineno:
        return None
    parts = list(ast.walk(node))
    values = [part.value for part in parts if isinstance(part, ast.Constant)]
    if all(isinstance(p, _OF_A_NUMBER) for p in parts) and {*map(type, values)} <= {int, float}:
        value: float = eval(ast.unparse(node), {})
        return value
    return None


def outer_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All but the parts of a number."""
    yield node
    for child in ast.iter_child_nodes(node) if literal_value(node) is None else ():
        yield from outer_nodes(child)


def _nodes_on(lines: Lines, sources: Path) -> Iterator[ast.AST]:
    nodes = outer_nodes(ast.parse((sources / lines.file).read_bytes()))
    return (node for node in nodes if lines.first <= getattr(node, "lineno", 0) <= lines.last)


def _limits(node: ast.AST) -> list[ast.expr]:
    """A small number that is neither compared with nor a solver's is a step, and must stay."""
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    return [node.value] if isinstance(node, ast.keyword) and "tol" in (node.arg or "") else []
