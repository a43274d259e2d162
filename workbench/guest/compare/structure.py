"""What an array evidently is: sorted, symmetric, a mask. Varied inputs must still be that."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .outcome import Array
from .tolerance import magnitude

CORNER = 64  # structure is looked for here first, which rules most arrays out at no cost
SHORT_BITS = 8


def is_short(values: Array) -> Array:
    """Numbers of few binary digits, such as 12 or 0.375, with which arithmetic is exact."""
    return np.frexp(values)[0] * 2**SHORT_BITS % 1 == 0


def corner(array: Array) -> Array:
    return array[(slice(CORNER),) * array.ndim]


def is_float_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc" and bool(value.any())


def is_evenly_spaced(array: Array) -> bool:
    def even(part: Array) -> bool:
        steps = np.diff(part)
        return bool(steps[0] != 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))

    return array.ndim == 1 and array.size > 2 and even(corner(array)) and even(array)


def is_mask(array: Array) -> bool:
    """Floats that are zeros and ones, or signs."""
    if array.dtype.kind != "f" or not np.isin(corner(array), (-1, 0, 1)).all():
        return False
    on = np.count_nonzero(array) / array.size
    is_spike = on < 0.02  # a source in an empty field
    return not is_spike and array.min() != array.max() and bool(np.isin(array, (-1, 0, 1)).all())


def is_square(array: Array) -> bool:
    return array.ndim >= 2 and array.shape[-1] == array.shape[-2] > 1


def is_mirrored(array: Array) -> bool:
    """Symmetric, antisymmetric or Hermitian, to within rounding."""

    def mirrored(part: Array) -> bool:
        other = np.swapaxes(part, -1, -2)
        if part.dtype.kind not in "fc":
            return bool(np.array_equal(part, other))
        slack = 1e3 * np.finfo(part.dtype).eps * magnitude(corner(part)).max()
        return not (np.abs(np.abs(part) - np.abs(other)) > slack).any()

    return is_square(array) and mirrored(corner(array)) and mirrored(array)


def is_triangular(array: Array) -> bool:
    def triangular(part: Array) -> bool:
        return not np.triu(part, 1).any() or not np.tril(part, -1).any()

    return is_square(array) and triangular(corner(array)) and triangular(array)


def ordered_axes(array: Array) -> list[tuple[int, int]]:
    """(axis, 1 or -1) for each axis along which the values rise or fall."""

    def direction(part: Array, axis: int) -> int | None:
        rows = np.moveaxis(part, axis, 0)
        rises, falls = (rows[1:] > rows[:-1]).any(), (rows[1:] < rows[:-1]).any()
        return None if rises and falls else int(rises) - int(falls)

    if array.dtype.kind == "c":
        return []
    axes = [axis for axis in range(array.ndim) if direction(corner(array), axis) is not None]
    return [(axis, way) for axis in axes if (way := direction(array, axis))]


def is_distinct(array: Array) -> bool:
    def distinct(part: Array) -> bool:
        return bool((np.diff(np.sort(part, axis=None)) != 0).all())

    return distinct(corner(array)) and distinct(array)


def unit_measure(array: Array) -> tuple[Callable[..., Array], int] | None:
    """The sum of probabilities, or the length of unit vectors, and the axis along which it is 1."""
    measures: tuple[Callable[..., Array], ...] = (np.sum, np.linalg.norm)
    for axis in dict.fromkeys((array.ndim - 1, 0)):
        line = np.moveaxis(array, axis, -1)[(0,) * (array.ndim - 1)]
        for measure in measures:
            is_unit = np.count_nonzero(line) > 1 and abs(measure(line) - 1) < 1e-5
            if is_unit and np.allclose(measure(array, axis=axis), 1):
                return measure, axis
    return None
