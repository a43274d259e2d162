"""Other inputs at the data's own scale, with its structure, since one input can hide a branch.

Zeros, NaNs, symmetry, definiteness, order, even axes, unit sums, distinctness and the range of
integers are always kept, and a few values land on the thresholds that the original compares with. A
gentle perturbation stops there. A bold one also changes float arguments, draws integers afresh and,
if the original has branches, leaves the captured range: it crosses zero and adds outliers. If the
original skips NaNs, it adds a few of those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .inputs import Rewriter
from .outcome import Array
from .reading import Reading
from .tolerance import CHUNK, chunks, magnitude

GENTLE_STEP = 0.25
OUTLIER_SHARE = 0.03
OUTLIER_REACH = 4.0
THRESHOLD_SHARE = 0.005
GAPS, FEWEST_WITH_GAPS = 3, 100
CORNER = 64  # structure is looked for here first, which rules most arrays out at no cost


class Perturber(Rewriter):
    def __init__(self, bold: bool, reading: Reading) -> None:
        super().__init__(self._perturbed)
        self._bold = bold
        self._reading = reading
        self._leaves_range = bold and reading.has_branches()
        self._adds_gaps = bold and reading.expects_gaps()
        self._largest = 0  # the size of the data itself, as opposed to weights or edges
        self._thresholds = np.array([])
        self._random = np.random.default_rng(int(bold))

    def perturb(
        self, scope: dict[str, Any], names: Sequence[str], written: Sequence[str] = ()
    ) -> bool:
        if self._bold:
            self._shrink_floats(scope, names)
        self._thresholds = np.array(self._reading.thresholds(), float)
        fields = [name for name in names if _is_float_array(scope[name])]
        axes = [name for name in fields if name not in written and _is_evenly_spaced(scope[name])]
        if axes != fields:  # with no other data beside it, a ramp is the data
            names = [name for name in names if name not in axes]
        if self._adds_gaps:
            sizes = [FEWEST_WITH_GAPS]
            Rewriter(lambda array: sizes.append(array.size)).rewrite_scope(scope, names)
            self._largest = max(sizes)
        if not self.rewrite_scope(scope, names):
            self._shrink_floats(scope, names)
        return self.changed

    def _shrink_floats(self, scope: dict[str, Any], names: Sequence[str]) -> None:
        """Floats inside objects stay as they are, since one is often derived from another."""
        for name in names:
            value = scope[name]
            if isinstance(value, (float, np.floating)) and value and np.isfinite(value):
                scope[name] = type(value)(value * self._random.uniform(0.85, 0.95))
                self.changed = True

    def _perturbed(self, array: Array) -> Array | None:
        if array.ndim == 0:
            return None
        if array.dtype.kind in "biu" or _is_mask(array):
            return self._redrawn(array)
        if not array.any():
            return None
        if _is_mirrored(array) or _is_triangular(array):
            factors = self._factors(array.shape[-1]).astype(array.real.dtype)
            return array * (factors[:, None] * factors)
        if (unit := _unit_measure(array)) is not None:
            measure, axis = unit
            new = self._shaken(array, leave_range=False)
            return (new / measure(new, axis=axis, keepdims=True)).astype(array.dtype)
        new = self._shaken(array, self._leaves_range)
        ordered = _ordered_axes(array)
        for axis, direction in ordered:
            new.sort(axis)
            new = new if direction > 0 else np.flip(new, axis)
        if self._adds_gaps and not ordered and new.size == self._largest:
            new.flat[self._random.integers(new.size, size=GAPS)] = np.nan
        return new

    def _sparse_values(self, matrix: Any) -> Array | None:
        entries = matrix.tocoo()
        if matrix.ndim != 2 or entries.data.size != matrix.data.size:
            return None
        factors = self._factors(max(matrix.shape))
        return (matrix.data * (factors[entries.row] * factors[entries.col])).astype(matrix.dtype)

    def _factors(self, count: int) -> Array:
        """Scaling rows and columns alike keeps symmetry, zeros, signs and definiteness."""
        return 1 + GENTLE_STEP * self._random.uniform(-1, 1, count)

    def _shaken(self, array: Array, leave_range: bool) -> Array:
        new = np.array(array, order="C")
        flat = new.reshape(-1).view(new.real.dtype)
        sample = flat[:: max(1, flat.size // CHUNK) | 1].astype(float)
        sample = sample[magnitude(sample) > 0]
        if sample.size == 0:
            return new
        top = np.abs(sample).max()
        spread = top * ((sample / top).std() or 1.0)
        low, high = sample.min(), sample.max()
        table = self._random.uniform(-1, 1, 2 * min(CHUNK, flat.size))  # each chunk takes a stretch
        if leave_range:
            outliers = max(OUTLIER_SHARE, min(0.25, 4 / flat.size))
            table *= np.where(
                self._random.random(table.size) < outliers, OUTLIER_REACH * top, spread
            )
        for part in chunks(flat.size):
            old = flat[part]
            noise = table[self._random.integers(table.size - old.size + 1) :][: old.size]
            moved = old + noise if leave_range else _gently_moved(old, noise, spread, low, high)
            np.copyto(old, moved, "unsafe", where=(old != 0) & np.isfinite(old))
        landings = self._landings(flat.size, spread)
        if not leave_range:
            landings = landings[(landings > low) & (landings < high) & (landings != 0)]
        places = self._random.choice(flat.size, min(landings.size, flat.size // 4), replace=False)
        free = (flat[places] != 0) & np.isfinite(flat[places])
        flat[places[free]] = landings[: places.size][free]
        return new

    def _landings(self, size: int, spread: float) -> Array:
        """Each threshold once, since twice would make a tie, and then values on either side."""
        around = np.tile(self._thresholds, 8 + int(THRESHOLD_SHARE * min(size, CHUNK)))
        steps = np.maximum(np.abs(around) / 2, spread) * self._random.uniform(-1, 1, around.size)
        return np.concatenate([self._thresholds, around + steps])

    def _redrawn(self, array: Array) -> Array | None:
        low, high = array.min(), array.max()
        if low == high or array.size <= 4 or _ordered_axes(array):  # sizes, offsets, or bins
            return None
        # One order for all arrays of a length, so that columns of one table stay side by side.
        order = np.random.default_rng(len(array)).permutation(len(array))
        if _is_mirrored(array):
            return array[np.ix_(order, order)] if array.ndim == 2 else None
        if not self._bold or array.dtype.kind not in "iu" or _is_distinct(array):
            return None if _is_triangular(array) else array[order]
        native = array.dtype.newbyteorder("=")
        new = self._random.integers(low, high, array.shape, native, endpoint=True)
        if array.ndim > 1 and not array[(slice(CORNER),) * array.ndim].all():
            new *= array != 0
        return new.astype(array.dtype, copy=False)


def _gently_moved(old: Array, noise: Array, spread: float, low: float, high: float) -> Array:
    moved = old + GENTLE_STEP * np.minimum(np.abs(old), spread) * noise
    return moved if low == high else np.where((moved < low) | (moved > high), old, moved)


def _corner(array: Array) -> Array:
    return array[(slice(CORNER),) * array.ndim]


def _is_float_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc" and bool(value.any())


def _is_evenly_spaced(array: Array) -> bool:
    def even(part: Array) -> bool:
        steps = np.diff(part)
        return bool(steps[0] != 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))

    return array.ndim == 1 and array.size > 2 and even(_corner(array)) and even(array)


def _is_mask(array: Array) -> bool:
    """Floats that are zeros and ones, or signs."""
    if array.dtype.kind != "f" or not np.isin(_corner(array), (-1, 0, 1)).all():
        return False
    on = np.count_nonzero(array) / array.size
    is_spike = on < 0.02  # a source in an empty field
    return not is_spike and array.min() != array.max() and bool(np.isin(array, (-1, 0, 1)).all())


def _is_square(array: Array) -> bool:
    return array.ndim >= 2 and array.shape[-1] == array.shape[-2] > 1


def _is_mirrored(array: Array) -> bool:
    """Symmetric, antisymmetric or Hermitian, to within rounding."""

    def mirrored(part: Array) -> bool:
        other = np.swapaxes(part, -1, -2)
        if part.dtype.kind not in "fc":
            return bool(np.array_equal(part, other))
        slack = 1e3 * np.finfo(part.dtype).eps * magnitude(_corner(part)).max()
        return not (np.abs(np.abs(part) - np.abs(other)) > slack).any()

    return _is_square(array) and mirrored(_corner(array)) and mirrored(array)


def _is_triangular(array: Array) -> bool:
    def triangular(part: Array) -> bool:
        return not np.triu(part, 1).any() or not np.tril(part, -1).any()

    return _is_square(array) and triangular(_corner(array)) and triangular(array)


def _ordered_axes(array: Array) -> list[tuple[int, int]]:
    """(axis, 1 or -1) for each axis along which the values rise or fall."""

    def direction(part: Array, axis: int) -> int | None:
        rows = np.moveaxis(part, axis, 0)
        rises, falls = (rows[1:] > rows[:-1]).any(), (rows[1:] < rows[:-1]).any()
        return None if rises and falls else int(rises) - int(falls)

    if array.dtype.kind == "c":
        return []
    axes = [axis for axis in range(array.ndim) if direction(_corner(array), axis) is not None]
    return [(axis, way) for axis in axes if (way := direction(array, axis))]


def _is_distinct(array: Array) -> bool:
    def distinct(part: Array) -> bool:
        return bool((np.diff(np.sort(part, axis=None)) != 0).all())

    return distinct(_corner(array)) and distinct(array)


def _unit_measure(array: Array) -> tuple[Callable[..., Array], int] | None:
    """The sum of probabilities, or the length of unit vectors, and the axis along which it is 1."""
    measures: tuple[Callable[..., Array], ...] = (np.sum, np.linalg.norm)
    for axis in dict.fromkeys((array.ndim - 1, 0)):
        line = np.moveaxis(array, axis, -1)[(0,) * (array.ndim - 1)]
        for measure in measures:
            is_unit = np.count_nonzero(line) > 1 and abs(measure(line) - 1) < 1e-5
            if is_unit and np.allclose(measure(array, axis=axis), 1):
                return measure, axis
    return None
