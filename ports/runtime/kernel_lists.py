"""Lists of numbers on their way to and from kernels, which take arrays."""

import marshal
import math
import mmap
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require

LARGEST_ITEM = 2**62
_MARSHALLED = {int: (b"i", "<i4"), float: (b"g", "<f8")}  # each number's tag, and then its bytes
_FEW_NUMBERS, _NUMBERS_AT_ONCE = 1000, 2**15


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
    if (array := long_list_as_array(items, kind, ndim)) is not None:
        return array
    require(
        {*map(type, _levels(items, ndim)[-1])} == {kind}, "a list holds other types, or nothing"
    )
    return far_from_overflow(np.array(items, kind)) if counts else np.array(items, kind)


def long_list_as_array(items: Any, kind: type, ndim: int) -> Any:
    """None unless it is a regular list of floats or of 32-bit integers.

    `marshal` writes each item's exact type and value several times sooner than NumPy reads them.
    """
    shape: list[int] = []
    first = items
    while type(first) is list and first and len(shape) < ndim:
        shape, first = [*shape, len(first)], first[0]
    if kind not in _MARSHALLED or len(shape) < ndim or math.prod(shape) < _FEW_NUMBERS:
        return None
    array: Any = np.empty(shape, kind)
    rows = max(_NUMBERS_AT_ONCE // math.prod(shape[1:]), 1)
    for start in range(0, len(items), rows):
        part, (tag, number) = array[start : start + rows], _MARSHALLED[kind]
        record = np.dtype([("tag", "u1"), ("value", number)])
        for length in reversed(part.shape):
            record = np.dtype([("tag", "u1"), ("length", "<i4"), ("value", record, (length,))])
        try:
            (found,) = np.frombuffer(marshal.dumps(items[start : start + rows], 2), record)
        except ValueError:
            return None
        for length in part.shape:
            if np.any((found["tag"] != ord("[")) | (found["length"] != length)):
                return None
            found = found["value"]
        if np.any(found["tag"] != ord(tag)):
            return None
        part[...] = found["value"]
    return array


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
    if array.ndim > 2:
        for row, values in zip(items, array, strict=True):
            into_list(row, values)
    elif array.ndim == 2:
        for row, values in zip(items, _rows_of(array), strict=True):
            row[:] = values
    else:
        items[:] = array.tolist()


def _rows_of(table: Any) -> Any:
    """Integers that recur, as in a table of scores, are each made once."""
    table = table if isinstance(table, np.ndarray) else table.get()
    if table.dtype == np.int64 and table.size > _FEW_NUMBERS and table.shape[1] > 64:
        lowest, highest = int(table.min()), int(table.max())
        if highest - lowest < table.size // 16:
            made = np.array(range(lowest, highest + 1), object)
            return (made.take(row - lowest).tolist() for row in table)
    return table.tolist() if table.shape[1] <= 64 else (row.tolist() for row in table)


def as_list(array: Any, python: bool) -> list[Any]:
    """With Python's numbers, or else with NumPy's."""
    if python:
        return list(_rows_of(array)) if array.ndim == 2 else array.tolist()
    if array.ndim > 1:
        return [as_list(row, python) for row in array]
    return list(array if isinstance(array, np.ndarray) else array.get())
