"""Other inputs at the data's own scale, with its structure, since one input can hide a branch.

Zeros, NaNs, symmetry, definiteness, order, even axes, unit sums, distinctness and the range of
integers are always kept, and a few values land on the thresholds that the original compares with. A
gentle perturbation stops there. A bold one also changes float arguments, draws integers afresh and,
if the original has branches, leaves the captured range: it crosses zero and adds outliers. A
slight one only moves floats, by a thousandth.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import structure
from .inputs import Rewriter
from .outcome import Array
from .reading import Reading
from .tolerance import CHUNK, chunks, magnitude

GENTLE_STEP, SLIGHT_STEP = 0.25, 1e-3
OUTLIER_SHARE = 0.03
OUTLIER_REACH = 4.0
THRESHOLD_SHARE = 0.005


class Perturber(Rewriter):
    def __init__(self, variation: str, reading: Reading) -> None:
        super().__init__(self._perturbed)
        self._bold = bold = variation == "bold"
        self._step = SLIGHT_STEP if variation == "slight" else GENTLE_STEP
        self._reading = reading
        self._leaves_range = bold and reading.has_branches()
        self._thresholds = np.array([])
        self._random = np.random.default_rng(int(bold))

    def perturb(
        self, scope: dict[str, Any], names: Sequence[str], written: Sequence[str] = ()
    ) -> bool:
        if self._bold:
            self._shrink_floats(scope, names)
        if self._step == GENTLE_STEP:
            self._thresholds = np.array(self._reading.thresholds(), float)
        fields = [name for name in names if structure.is_float_array(scope[name])]
        axes = [
            name
            for name in fields
            if name not in written and structure.is_evenly_spaced(scope[name])
        ]
        if axes != fields:  # with no other data beside it, a ramp is the data
            names = [name for name in names if name not in axes]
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
        if array.dtype.kind in "biu" or structure.is_mask(array):
            return self._redrawn(array) if self._step == GENTLE_STEP else None
        if not array.any():
            return None
        if structure.is_mirrored(array) or structure.is_triangular(array):
            factors = self._factors(array.shape[-1]).astype(array.real.dtype)
            return array * (factors[:, None] * factors)
        if (unit := structure.unit_measure(array)) is not None:
            measure, axis = unit
            new = self._shaken(array, leave_range=False)
            return (new / measure(new, axis=axis, keepdims=True)).astype(array.dtype)
        new = self._shaken(array, self._leaves_range)
        for axis, direction in structure.ordered_axes(array):
            new.sort(axis)
            new = new if direction > 0 else np.flip(new, axis)
        return new

    def _sparse_values(self, matrix: Any) -> Array | None:
        entries = matrix.tocoo()
        if matrix.ndim != 2 or entries.data.size != matrix.data.size:
            return None
        factors = self._factors(max(matrix.shape))
        return (matrix.data * (factors[entries.row] * factors[entries.col])).astype(matrix.dtype)

    def _factors(self, count: int) -> Array:
        """Scaling rows and columns alike keeps symmetry, zeros, signs and definiteness."""
        return 1 + self._step * self._random.uniform(-1, 1, count)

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
            moved = (
                old + noise
                if leave_range
                else _gently_moved(old, self._step * noise, spread, low, high)
            )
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
        if (
            low == high or array.size <= 4 or structure.ordered_axes(array)
        ):  # sizes, offsets, or bins
            return None
        # One order for all arrays of a length, so that columns of one table stay side by side.
        order = np.random.default_rng(len(array)).permutation(len(array))
        if structure.is_mirrored(array):
            return array[np.ix_(order, order)] if array.ndim == 2 else None
        if not self._bold or array.dtype.kind not in "iu" or structure.is_distinct(array):
            return None if structure.is_triangular(array) else array[order]
        native = array.dtype.newbyteorder("=")
        new = self._random.integers(low, high, array.shape, native, endpoint=True)
        if array.ndim > 1 and not structure.corner(array).all():
            new *= array != 0
        return new.astype(array.dtype, copy=False)


def _gently_moved(old: Array, noise: Array, spread: float, low: float, high: float) -> Array:
    moved = old + np.minimum(np.abs(old), spread) * noise
    return moved if low == high else np.where((moved < low) | (moved > high), old, moved)
