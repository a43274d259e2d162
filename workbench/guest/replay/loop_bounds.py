"""What the loops of a stopped call were counting up to."""

from __future__ import annotations

import ast
import contextlib
import functools
import math
import numbers
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..capture.entry import line_of
from ..messages.stretches import Cut
from .slots import is_array, is_count, is_rows

FEWEST_ROUNDS = 3
SMALLEST_EXTENT = 16  # a smaller number matches too much else: x, y, z, or a window's radius
FINEST_SHARE = 1e-6  # of the way to a bound that is a float
FEWEST_DECADES, LOOSEST_TOLERANCE = 0.25, 1e9
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Bound:
    """A loop runs from `start` to `end`. A size is a distance from `start`."""

    name: str
    start: float
    end: float
    alone: bool
    pinned: tuple[str, ...] = ()
    file: str = ""  # for a literal
    place: tuple[int, int] = (0, 0)

    @property
    def full_size(self) -> float:
        return self.size_at(self.end)

    @property
    def least_size(self) -> float:
        return FEWEST_ROUNDS if isinstance(self.end, int) else FINEST_SHARE * self.full_size

    def is_like(self, other: Bound) -> bool:
        """Whether it is the same loop's, perhaps after a cut."""
        return self.place == other.place if self.file else self.name == other.name

    def cut(self, size: float) -> Cut:
        new = self.start + size * (1 if self.end > self.start else -1)
        new = round(new) if isinstance(self.end, int) else new
        return Cut(
            self.name, self.end, new, self.alone, self.pinned, self.start, self.file, self.place
        )

    def size_at(self, end: float) -> float:
        return abs(end - self.start)


class Tolerance(Bound):
    """As in `while error > 1e-10`. Such a loop takes about as long for each decade, its size."""

    @property
    def least_size(self) -> float:
        return FEWEST_DECADES

    def cut(self, size: float) -> Cut:
        return replace(super().cut(size), new=float(f"{self.start / 10**size:.0e}"))

    def size_at(self, end: float) -> float:
        return math.log10(self.start / end)


def bounds_in(
    frame: types.FrameType, sources: Path, file: str, first_line: int, entry: Mapping[str, Any]
) -> Iterator[Bound]:
    """Of the loops from `first_line` on that hold the frame's line, outermost first.

    `entry` has the call's numbers as they were when it began.
    """
    variables, line = {**frame.f_globals, **frame.f_locals}, line_of(frame)
    for node in _loops(source := (sources / file).read_bytes()):
        if not first_line <= node.lineno <= line <= node.end_lineno:
            continue
        holder = node.generators[0] if isinstance(node, _COMPREHENSIONS) else node
        header = holder.test if isinstance(holder, ast.While) else holder.iter
        leaves = {leaf: _evaluated(leaf, variables) for leaf in _leaves(header)}
        pinned, steps = tuple(map(leaf_name, leaves)), _in_steps(header)
        if isinstance(holder, ast.While):
            yield from _tolerances(header, variables, entry, pinned, file)
        found = [
            bound
            for leaf, value in leaves.items()
            if leaf not in steps
            for bound in _bounds(leaf_name(leaf), _start(header, leaf, entry), value, pinned)
        ]
        # A bound that the loop moves is its counter, and of the rest the largest counts the rounds.
        found = [
            b for b in found if entry.get(b.name, b.end) == b.end and b.full_size > b.least_size
        ]
        yield from sorted(found, key=lambda bound: (isinstance(bound.end, float), -bound.end))
        yield from _literal_bounds(header, source, file)


def _in_steps(header: ast.expr) -> set[ast.AST]:
    """A smaller step makes more rounds, and not fewer."""
    calls = (node for node in ast.walk(header) if isinstance(node, ast.Call))
    ranges = (call for call in calls if ast.unparse(call.func).endswith("range"))
    steps = (step for call in ranges for step in (*call.args[2:], *call.keywords))
    return {part for step in steps for part in ast.walk(step)}


def _tolerances(
    test: ast.expr,
    variables: dict[str, Any],
    entry: Mapping[str, Any],
    pinned: tuple[str, ...],
    file: str,
) -> Iterator[Bound]:
    for node in ast.walk(test):
        if not (isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Gt, ast.GtE))):
            continue
        stop = node.comparators[0]
        end, width = _evaluated(stop, variables), (stop.end_col_offset or 0) - stop.col_offset
        first = entry.get(leaf_name(node.left), 1.0)
        start = float(first) if 0 < first <= LOOSEST_TOLERANCE else 1.0
        if not (type(end) is float and 0 < end < start / 10):
            continue
        if isinstance(stop, ast.Constant) and width >= len("1e-1"):
            yield Tolerance("_" * width, start, end, True, (), file, (stop.lineno, stop.col_offset))
        elif _is_path(stop) and entry.get(leaf_name(stop), end) == end:
            yield Tolerance(leaf_name(stop), start, end, True, pinned)


def _literal_bounds(header: ast.expr, source: bytes, file: str) -> Iterator[Bound]:
    """As in `range(5000)`, `range(1, 10**6)` or `while step < 5000`."""
    for node in ast.walk(header):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("range"):
            last = node.args[:2][-1:]
        else:
            last = node.comparators[:1] if isinstance(node, ast.Compare) else []
        for stop in last:
            line = source.splitlines()[stop.lineno - 1]
            text = line[stop.col_offset : stop.end_col_offset].decode(errors="replace")
            end = _evaluated(stop, {"__builtins__": {"int": int}})
            if type(end) is int and end > FEWEST_ROUNDS and _evaluated(text, {}) == end:
                start = int(_start(header, stop, {}))
                yield Bound(text, start, end, True, (), file, (stop.lineno, stop.col_offset))


def _bounds(name: str, start: float, value: Any, pinned: tuple[str, ...]) -> Iterator[Bound]:
    if is_array(value) or is_rows(value) or is_count(value):
        end = int(value) if is_count(value) else len(value)
        if end >= SMALLEST_EXTENT:
            yield Bound(name, int(start), end, False, pinned)
        yield Bound(name, int(start), end, True, pinned)
    elif isinstance(value, float) and abs(value - start) < float("inf"):
        yield Bound(name, start, float(value), True, pinned)


def _start(header: ast.expr, leaf: ast.expr, entry: Mapping[str, Any]) -> float:
    """Where `t` begins in `t < leaf` or `range(t, leaf)`."""
    for node in ast.walk(header):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("range"):
            sides = node.args[:2]
        else:
            continue
        others = [side for side in sides if leaf not in ast.walk(side)]
        if len(others) == len(sides) - 1 == 1:
            start = entry.get(leaf_name(others[0]), getattr(others[0], "value", None))
            return float(start) if isinstance(start, numbers.Real) else 0
    return 0


def _leaves(node: ast.AST) -> Iterator[ast.expr]:
    """Such as `steps`, `args.steps`, `settings["steps"]` and `grid.shape[0]`."""
    if _is_path(node):
        yield node  # type: ignore[misc]
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        yield from (leaf for part in (node.func.value, *node.args) for leaf in _leaves(part))
    else:
        yield from (leaf for part in ast.iter_child_nodes(node) for leaf in _leaves(part))


def _is_path(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Constant) and _is_path(node.value)
    return _is_path(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def leaf_name(node: ast.expr) -> str:
    if isinstance(node, ast.Subscript) and isinstance(getattr(node.slice, "value", None), str):
        return str(node.slice.value)  # type: ignore[attr-defined]
    return node.attr if isinstance(node, ast.Attribute) else ast.unparse(node)


def _evaluated(leaf: ast.expr | str, variables: dict[str, Any]) -> Any:
    with contextlib.suppress(Exception):
        return eval(leaf if isinstance(leaf, str) else ast.unparse(leaf), variables)
    return None


@functools.cache
def _loops(source: bytes) -> list[Any]:
    kinds = (ast.For, ast.While, *_COMPREHENSIONS)
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]
