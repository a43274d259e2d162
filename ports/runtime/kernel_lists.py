"""Lists of numbers on their way to and from kernels, which take arrays."""

import math
import mmap
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require

LARGEST_ITEM = 2**62


def reserve(dtype: Any, *shape: int) -> Any:
    """Costs only the pages that get used. `np.empty` takes huge ones, and checks poison them."""
    count = math.prod(shape)
    pages = mmap.mmap(-1, count * np.dtype(dtype).itemsize + 1, flags=mmap.MAP_PRIVATE)
    return np.frombuffer(pages, dtype, count).reshape(shape)


def _levels(items: Any, ndim: int) -> list[list[Any]]:
    """The list itself, its rows, and so on down to its numbers."""
    levels = [[items]]
    for _ in range(ndim):
        require({*map(type, levels[-1])} <= {list, tuple}, "a list holds other things than rows")
        levels.append([item for row in levels[-1] for item in row])
    return levels


def from_list(items: Any, kind: type, ndim: int, counts: bool = True) -> Any:
    require(
        {*map(type, _levels(items, ndim)[-1])} == {kind}, "a list holds other types, or nothing"
    )
    return far_from_overflow(np.array(items, kind)) if counts else np.array(items, kind)


def far_from_overflow(array: Any) -> Any:
    """Kernels count in a list of integers with no check."""
    if array.dtype == np.int64 and array.size:
        require(
            max(-int(array.min()), array.max()) <= LARGEST_ITEM, "a list's integers are too large"
        )
    return array


def require_own_rows(*lists: tuple[Any, int]) -> None:
    """For lists of which some are changed, each with its number of dimensions, or 0 if unread."""
    rows = [row for items, ndim in lists for level in _levels(items, ndim - 1) for row in level]
    require(len({*map(id, rows)}) == len(rows), "lists share their rows")
    ragged = (items for items, ndim in lists if ndim == 1 and items and type(items[0]) is list)
    inner = {id(row) for items in ragged for row in items}
    require(inner.isdisjoint(map(id, rows)), "a list is also an item of another")


def into_list(items: Any, array: Any) -> None:
    if array.ndim == 1:
        items[:] = array.tolist()
    else:
        for row, values in zip(items, array, strict=True):
            into_list(row, values)


def as_list(array: Any, python: bool) -> list[Any]:
    """With Python's numbers, or else with NumPy's."""
    if python:
        return array.tolist()
    return (
        [as_list(row, python) for row in array]
        if array.ndim > 1
        else list(np.array(array.tolist(), array.dtype))
    )
