"""Sorts points into the cells of a grid, so that a search for those near a query can skip the rest.

A coordinate's cell is `floor(x * scale) % side`. An axis with no period wraps too, which can only
add points to a list, and keeps the grid small when a few points are far out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_CELL_AXES = 3
_CELL_MARGIN = 1 + 2.0**-10  # for the rounding of a distance, which is relative
_GAP_ROUNDINGS = 128  # of the largest coordinate, for that of a gap and of its cell
_QUERY_RANGE = 16  # times the largest coordinate; a query beyond is given every point


def points_by_cell(
    xp: Any,
    coordinates: Any,
    axes: Sequence[tuple[float, float | None]],
    precision: str,
    ceiling: float,
    pairs: int,
    entry_cost: int,
) -> tuple[Any, ...]:
    """Where each cell's list starts, the lists, the farthest query, and the scales and sides.

    Each of `axes` has a radius and a period, and a row of `coordinates`. Further rows only have to
    be under the `ceiling`. The farthest query is zero if there are no lists: where a value is too
    large or is a NaN, or if taking all the `pairs` would be as quick.
    """
    count, rank = coordinates.shape[1], min(len(axes), _MOST_CELL_AXES)
    nothing = xp.empty(0, np.int64), xp.empty(0, np.int64), 0.0, *[0.0] * rank, *[1] * rank
    if not 0 < count < 2**28 or pairs < entry_cost * 3**rank * count:
        return nothing
    lengths = [float(length) for axis in axes for length in axis if length is not None]
    if not (all(0 < n <= ceiling for n in lengths) and (abs(coordinates) <= ceiling).all()):
        return nothing
    rows = coordinates[: len(axes)]
    low, high = xp.stack([rows.min(axis=1), rows.max(axis=1)]).tolist()
    farthest = _QUERY_RANGE * max(*map(abs, low + high), *lengths)
    if any(period and farthest > 2.0**50 * period for _, period in axes):
        return nothing
    slack = _GAP_ROUNDINGS * float(np.finfo(precision).eps) * farthest
    widths = [float(radius) * _CELL_MARGIN + slack for radius, _ in axes[:rank]]
    periods = [period and float(period) for _, period in axes[:rank]]
    sides = [
        int(period / width) if period else int((top - bottom) / width) + 3
        for period, width, bottom, top in zip(periods, widths, low, high, strict=False)
    ]
    while math.prod(side or 1 for side in sides) > 4 * count:
        sides[sides.index(max(sides))] = max(sides) * 3 // 4
    sides = [side if side > 3 else 1 for side in sides]
    scales = [n / p if p else 1 / w for n, p, w in zip(sides, periods, widths, strict=True)]
    if math.prod(3 / side for side in sides if side > 1) > 1 / 4:
        return nothing
    lists = _cell_lists(xp, coordinates, scales, sides)
    return (*lists, min(farthest, ceiling), *scales, *sides) if lists else nothing


def _cell_lists(xp: Any, coordinates: Any, scales: list[float], sides: list[int]) -> Any:
    """A cell lists the points in it and round it, in their order. One more list has them all."""
    count, cells = coordinates.shape[1], math.prod(sides)
    points, stride = xp.arange(count), cells << 32
    keys = points[None]
    for row, scale, side in zip(coordinates, scales, sides, strict=False):
        stride //= side
        if side > 1:
            place = xp.floor(row * scale).astype(np.int64) + xp.arange(-1, 2)[:, None]
            keys = (keys[:, None] + place % side * stride).reshape(-1, count)
    own = keys[len(keys) // 2] >> 32
    keys = xp.concatenate([keys.ravel(), points + (cells << 32)])
    keys.sort()
    starts = xp.searchsorted(keys, xp.arange(cells + 2) << 32)
    if float((starts[own + 1] - starts[own]).mean()) > count / 3:  # most of them are in one clump
        return None
    keys &= 2**32 - 1
    return starts, keys
