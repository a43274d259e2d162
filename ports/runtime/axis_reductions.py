"""Reductions along one axis, for tall arrays, on which CuPy leaves most of the GPU idle."""

import functools
import math
from typing import Any

import cupy as cp
import numpy as np

_WORTH_IT = 2**17  # elements
_FEW_RESULTS = 1024  # CuPy gives each a few threads, however long the axis


def along_axis(array: Any) -> Any:
    """`array`, for its `sum`, `mean`, `min` or `max` along one axis."""
    is_large = isinstance(array, cp.ndarray) and array.size >= _WORTH_IT
    suits = is_large and array.flags.c_contiguous and array.dtype != np.float16
    return _Reducer(array) if suits else array


class _Reducer:
    def __init__(self, array: Any) -> None:
        self.array = array

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self._reduce, name)

    def _reduce(self, name: str, axis: Any, keepdims: bool = False, **options: Any) -> Any:
        array = self.array
        if type(axis) is not int or not -array.ndim <= axis < array.ndim or array.ndim == 1:
            return getattr(array, name)(axis, keepdims=keepdims, **options)
        axis %= array.ndim
        before, length, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
        if not after or array.size // length > min(_FEW_RESULTS, length):
            return getattr(array, name)(axis, keepdims=keepdims, **options)
        dtype = getattr(np.ones(1, array.dtype), name)(**options).dtype
        layers = array.reshape(math.prod(before), length, math.prod(after))
        folded = _fold(layers, "sum" if name == "mean" else name, dtype)
        folded = (folded / length).astype(dtype, copy=False) if name == "mean" else folded
        return folded.reshape(*before, *[1] * keepdims, *after)


def _fold(layers: Any, name: str, dtype: Any) -> Any:
    """Along the middle one of three axes, in two steps that each have many results."""

    def fold(array: Any, axis: int) -> Any:
        return array.sum(axis, dtype) if name == "sum" else getattr(array, name)(axis)

    side = math.isqrt(layers.shape[1])
    square = layers[:, : side * side].reshape(len(layers), side, side, -1)
    rest = layers[:, side * side :].astype(dtype)
    return fold(cp.concatenate([fold(square, 2), rest], axis=1), 1)
