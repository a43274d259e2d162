"""Which arrays share memory: a view must stay a view, and a copy a copy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from .outcome import Array

INPUT = "the input "
OVERLAP_EFFORT = 10_000


def shared_memory(
    arrays: Mapping[str, Array], inputs: Mapping[str, Array]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each of `arrays` that overlaps an input or another of them, with the names of those."""
    others = [(INPUT + path, array) for path, array in inputs.items()]
    others += [(path, array) for path, array in arrays.items() if array is not inputs.get(path)]
    others.sort(key=lambda item: _byte_span(item[1]))
    lows, highs = np.array([_byte_span(array) for _, array in others], np.int64).reshape(-1, 2).T
    reach = np.maximum.accumulate(highs)
    for path, array in arrays.items():
        low, high = _byte_span(array)
        first, last = np.searchsorted(reach, low, "right"), np.searchsorted(lows, high)
        near = [others[first + at] for at in np.flatnonzero(highs[first:last] > low)]
        if names := [name for name, other in near if name != path and _overlap(array, other)]:
            yield path, tuple(sorted(names))


def _byte_span(array: Array) -> tuple[int, int]:
    start = array.__array_interface__["data"][0]
    if array.size == 0:
        return start, start
    reach = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
    backwards, forwards = sum(min(far, 0) for far in reach), sum(max(far, 0) for far in reach)
    return start + backwards, start + forwards + array.itemsize


def _overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, OVERLAP_EFFORT))  # type: ignore[arg-type]
    except RuntimeError:  # too hard to tell exactly, and their spans do overlap
        return True
