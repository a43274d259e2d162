"""Inputs that a generated port was not made for: it must get them right, or hand them back.

Each function changes `scope`, and says whether the call had anything to change in that way.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .outcome import Array

OTHER_DTYPE = {"float64": "float32", "float32": "float64", "int64": "int32", "int32": "int64"}
SMALLEST_RESIZED = 16  # a shorter axis is more likely x, y, z than a size


def other_dtype(scope: dict[str, Any], names: Sequence[str]) -> bool:
    for name, array in _arrays(scope, names).items():
        if array.dtype.name in OTHER_DTYPE:
            with np.errstate(all="ignore"):
                scope[name] = array.astype(OTHER_DTYPE[array.dtype.name])
            return True
    return False


def aliased(scope: dict[str, Any], names: Sequence[str], written: Sequence[str]) -> bool:
    """Pass one array twice: once where the original writes, and once where it does not need to."""
    arrays = _arrays(scope, names)
    for target, other in itertools.permutations(arrays, 2):
        first, second = arrays[target], arrays[other]
        alike = (first.shape, first.dtype) == (second.shape, second.dtype)
        if target in written and alike and not np.may_share_memory(first, second):
            scope[target] = scope[other] = second if second.flags.writeable else first
            return True
    return False


def index_out_of_range(scope: dict[str, Any], names: Sequence[str]) -> bool:
    """Put an index past the end of every array into each array that may hold indices."""
    arrays = _arrays(scope, names)
    sizes = [scope[name] for name in names if type(scope[name]) is int]
    end = max([*sizes, *(max(array.shape) for array in arrays.values())], default=0)
    changed = False
    for name, array in arrays.items():
        if array.dtype.kind in "iu" and array.max() < end <= np.iinfo(array.dtype).max:
            scope[name] = array = array.copy("K")
            array.flat[array.size // 2] = end
            changed = True
    return changed


def resized(scope: dict[str, Any], names: Sequence[str]) -> bool:
    """Cut every long axis to about a third, and to an odd length, which no block size divides."""
    arrays = _arrays(scope, names)
    lengths = {n for array in arrays.values() for n in array.shape if n >= SMALLEST_RESIZED}
    if not lengths:
        return False
    # One cut for lengths that differ by a halo, so that they still do.
    new: dict[int, int] = {}
    for length in sorted(lengths):
        near = next((other for other in new if length - other <= 4), None)
        new[length] = length // 3 | 1 if near is None else new[near] + length - near
    cut: dict[int, Array] = {}
    for name, array in arrays.items():
        part = array[tuple(slice(new.get(length, length)) for length in array.shape)]
        scope[name] = cut.setdefault(id(array), part.copy("K"))
    for name in names:
        if isinstance(scope[name], (int, np.integer)) and scope[name] in new:
            scope[name] = type(scope[name])(new[scope[name]])
    return True


def _arrays(scope: dict[str, Any], names: Sequence[str]) -> dict[str, Array]:
    values = {name: scope[name] for name in names}
    return {n: v for n, v in values.items() if type(v) is np.ndarray and v.ndim and v.size}
