"""Inputs that random data lacks: ties, values on edges, repeated indices, NaN, large integers.

What is evidently a precondition is kept: see `structure`. Arrays that are ordered stay so, and
strictly if they were. Floats leave the captured range only if the original has branches. In a
gentle variation they never do, no two rows become equal, and float arguments stay as they are.
"""

from __future__ import annotations

import contextlib
import math
import resource
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import structure
from .inputs import Rewriter
from .outcome import Array
from .reading import Reading

LEVELS = 8  # to twice as many, on the grid that makes ties
GENTLE_ROWS = 4096
MARGIN = 0.05  # of an array's span: how far outside it a value may be planted
SAMPLED = 32  # values of each other array, and multiples of each number
MAX_ARRAYS = 16
COPIES = 8  # of each planted value
FEWEST_VALUES = 3  # two are more likely a range
SMALLEST_DATA = 16  # a smaller array is more likely parameters
REPEATED_SHARE = 0.1
SURE_COLLISIONS = 3.0  # random values would repeat this often, so distinct ones are so by design
LARGEST_CODE = 64  # integers below this are states or classes, not quantities
# What a 64-bit integer is raised to: past float32's whole numbers, or else past int32.
STEPS_UP = (2**24 + 1, 2**31 + 1)
SPARE_BYTES = 1 << 30


class EdgeCases(Rewriter):
    """`kind` is one of `workbench.check.comparison.edge_cases.EDGE_CASES`."""

    def __init__(self, kind: str, gentle: bool, reading: Reading) -> None:
        changes = {
            "ties": self._with_ties,
            "edges": self._on_edges,
            "repeats": self._with_repeats,
            "nan": self._with_gaps,
            "infinity": self._with_gaps,
            "limits": self._at_limits,
        }
        super().__init__(lambda array: changes[kind](array) if _is_free(array) else None)
        self._kind, self._gentle, self._reading = kind, gentle, reading
        self._traits = reading.traits()
        self._leaves_range = reading.has_branches() and not gentle
        self._random = np.random.default_rng(2)
        self._steps: list[float] = []

    def vary(self, scope: dict[str, Any], names: Sequence[str]) -> bool:
        """Only `names` change, though values are taken from all of `scope`."""
        everything = _arrays_in(scope, list(scope))
        self._free = [array for array in _arrays_in(scope, names) if _is_free(array)]
        arrays = sorted((array for array in everything if array.ndim), key=np.size)[:MAX_ARRAYS]
        self._samples = [a.flat[:: a.size // SAMPLED + 1] for a in arrays if a.dtype.kind != "c"]
        scalars = [float(a) for a in everything if not a.ndim and a.dtype.kind == "f"]
        self._numbers = np.array([*self._reading.numbers(), *scalars[:SAMPLED]], float)
        sizes = [value for value in scope.values() if type(value) is int]
        self._longest = max([*sizes, *(array.size for array in everything)], default=0)
        self.rewrite_scope(scope, names)
        if self._steps and not self._gentle:
            for name in names:
                if isinstance(value := scope[name], (float, np.floating)):
                    scope[name] = type(value)(_on_grid(float(value), min(self._steps)))
        return self.changed

    def _sparse_values(self, matrix: Any) -> None:
        return None

    def _with_ties(self, array: Array) -> Array | None:
        """A few levels, a power of two apart: sums and distances tie too, and in any formula."""
        if array.dtype.kind != "f":
            return None
        low, high = _range_of(array)
        # Centres get a coarser grid than the data, so that some of it lies midway between two.
        is_square = structure.is_square(array)  # which must not turn singular
        is_data = is_square or LEVELS * array.size > max(one.size for one in self._free)
        step = 2.0 ** math.floor(math.log2((high - low) / (LEVELS if is_data else LEVELS / 3)))
        self._steps.append(step)
        new = np.round(array / step) * step + 0.0  # which turns -0.0 to 0.0
        if low >= 0 or high <= 0:  # it may be divided by
            np.copyto(new, np.sign(array) * step, where=new == 0)
        if not self._leaves_range:
            inner = math.ceil(low / step) * step, math.floor(high / step) * step
            np.clip(new, *inner, out=new, where=np.isfinite(new) & (array != 0))
        if structure.ordered_axes(array):
            is_coarse = not self._gentle and structure.is_distinct(new)
            return new if is_coarse else _moved_onto(array, np.unique(new))
        if self._gentle:
            firsts = np.unique(new[:GENTLE_ROWS], axis=0, return_index=True)[1]
            rows, new = new, array.copy()
            new[firsts] = rows[firsts]
            return new
        self._planted(new, np.repeat(_range_of(new), 2))
        if len(new) > FEWEST_VALUES and not is_square:
            new[-1] = np.where((new[-1] != 0) & np.isfinite(new[-1] + new[1]), new[1], new[-1])
        return new

    def _on_edges(self, array: Array) -> Array | None:
        """Values equal to what they may be compared with, and whole multiples of those."""
        low, high = _range_of(array)
        is_dense = array.dtype.kind != "f" and (high - low < array.size or _is_key(array))
        if is_dense or array.size < SMALLEST_DATA:
            return None
        units = np.abs([1.0, *self._numbers])
        units = units[structure.is_short(units) & (units > 0) & (units < high - low)]
        some = array.flat[self._random.integers(array.size, size=SAMPLED)].astype(float)
        values = np.concatenate([self._numbers, -self._numbers, *self._samples])
        units = np.resize(units if units.size else 1.0, SAMPLED)
        halves = np.floor(some[:COPIES]) + 0.5
        values = np.concatenate([values, np.round(some / units) * units, halves])
        margin = MARGIN * (high - low) if self._leaves_range and array.dtype.kind == "f" else 0
        lowest = max(low - margin, 0) if low >= 0 else low - margin
        values = values[(values >= lowest) & (values <= high + margin)].astype(array.dtype)
        values = np.setdiff1d(values, array.flat[:: array.size // SAMPLED + 1])
        if structure.ordered_axes(array):
            return _moved_onto(array, values)
        copies = 1 if self._gentle or "leaves ties open" in self._traits else COPIES
        return self._planted(array.copy(), np.tile(self._random.permutation(values), copies))

    def _with_repeats(self, array: Array) -> Array | None:
        """Rows take the values of their neighbours, at the same places in arrays of one length."""
        if array.dtype.kind not in "iu" or len(array) < SMALLEST_DATA:
            return None
        column = array.reshape(len(array), -1)[:, 0]
        if np.unique(column[:GENTLE_ROWS]).size < min(len(column), GENTLE_ROWS) / 2:
            return None
        if _is_key(column) and "accumulates" not in self._traits:
            return None
        count = math.ceil(REPEATED_SHARE * len(array))
        rows = np.random.default_rng(len(array)).integers(1, len(array) - 1, count)
        new = array.copy()
        new[rows] = array[rows - 1]
        if structure.ordered_axes(column):
            return new
        new[rows[:2]] = array[[column.argmin(), column.argmax()]][: rows.size]
        return new

    def _with_gaps(self, array: Array) -> Array | None:
        """Only in the data itself, as opposed to weights or edges, and never in its first place."""
        floats = [one for one in self._free if one.dtype.kind == "f"]
        largest = max((one.size for one in floats if not structure.ordered_axes(one)), default=0)
        is_data = array.dtype.kind == "f" and array.size == largest >= SMALLEST_DATA
        if not is_data or structure.ordered_axes(array):
            return None
        new = array.copy()
        places = self._random.integers(1, new.size, min(COPIES, new.size // SMALLEST_DATA))
        new.flat[places] = np.nan if self._kind == "nan" else [np.inf, -np.inf]
        return new

    def _at_limits(self, array: Array) -> Array | None:
        """What may be indices is varied only if there is nothing else, since it mostly raises."""
        quantities = [one for one in self._free if _may_grow(one) and not self._may_index(one)]
        if not _may_grow(array) or (self._may_index(array) and (quantities or array.itemsize > 4)):
            return None
        low, high = _range_of(array)
        limits, new = np.iinfo(array.dtype), array.copy()
        places = np.random.default_rng(new.size).integers(new.size, size=COPIES)
        if array.itemsize <= 2:
            new.flat[places] = [limits.max, limits.min if low < 0 else limits.max]
        elif array.itemsize == 4:  # only one, so that a sum of squares still fits 64 bits
            new.flat[places[0]] = limits.max
        elif larger := [step for step in STEPS_UP if step > high]:
            new.flat[places[0]] = larger[0]
        else:
            return None
        return new

    def _may_index(self, array: Array) -> bool:
        return array.itemsize >= 4 and array.min() >= -1 and array.max() <= self._longest

    def _planted(self, array: Array, values: Array) -> Array | None:
        """In place, and in no more than a quarter of it. Zeros and NaNs stay."""
        places = self._random.choice(array.size, min(values.size, array.size // 4), replace=False)
        old = array.flat[places]
        array.flat[places] = np.where((old != 0) & np.isfinite(old), values[: places.size], old)
        return array if places.size else None


def _arrays_in(scope: dict[str, Any], names: Sequence[str]) -> list[Array]:
    arrays: list[Array] = []
    Rewriter(arrays.append).rewrite_scope(scope, names)
    return arrays


def _is_free(array: Array) -> bool:
    """Whether single elements can change, with the array still being what it was."""
    if array.size < FEWEST_VALUES or array.dtype.kind not in "iuf":
        return False
    low, high = _range_of(array)
    if (
        not 0 < high - low < np.inf
        or structure.is_mirrored(array)
        or structure.is_triangular(array)
    ):
        return False
    if array.dtype.kind != "f":
        return True
    is_axis = structure.is_evenly_spaced(array) or (
        array.ndim > 1 and structure.ordered_axes(array)
    )
    return not (is_axis or structure.is_mask(array) or structure.unit_measure(array))


def _range_of(array: Array) -> tuple[float, float]:
    """Of its finite values."""
    low, high = float(array.min()), float(array.max())
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    finite = array[np.isfinite(array)]
    return _range_of(finite) if finite.size else (0.0, 0.0)


def _is_key(array: Array) -> bool:
    """Integers that are distinct by design, as those of a permutation are."""
    low, high = _range_of(array)
    return array.size**2 / (2 * (high - low + 1)) > SURE_COLLISIONS and structure.is_distinct(array)


def _may_grow(array: Array) -> bool:
    if array.dtype.kind not in "iu" or array.size < SMALLEST_DATA:
        return False
    is_large = max(map(abs, _range_of(array))) >= LARGEST_CODE
    return is_large and not structure.ordered_axes(array) and not _is_key(array)


def _moved_onto(ordered: Array, values: Array) -> Array | None:
    """Each value takes the place of the element after it, which keeps the order and the ends."""
    if ordered.ndim > 1:
        return None
    new = ordered.copy()
    rising = new if new[0] < new[-1] else new[::-1]
    places = np.searchsorted(rising, values)
    inside = (places > 0) & (places < new.size - 1)
    rising[places[inside]] = values[inside]
    return new if inside.any() else None


def _on_grid(value: float, step: float) -> float:
    """A radius becomes a distance that occurs, and a width a power of two."""
    if not math.isfinite(value) or structure.is_short(np.asarray(value)):
        return value
    if abs(value) > 2 * step:
        return value - math.remainder(value, step)
    return math.copysign(2.0 ** math.floor(math.log2(abs(value))), value)


@contextlib.contextmanager
def watched(kind: str | None, undefined: list[str]) -> Iterator[None]:
    """Note in `undefined` what has no right answer: NaN cast to an integer, or an overflow."""
    faults = {"nan": ["invalid"], "infinity": ["invalid"], "limits": ["invalid", "over"]}
    modes: dict[str, Any] = dict.fromkeys(faults.get(str(kind), ()), "call")
    if modes:
        modes["call"] = lambda fault, flag: undefined.append(fault)
    with np.errstate(**modes), bounded_memory(kind):
        yield


@contextlib.contextmanager
def bounded_memory(kind: str | None) -> Iterator[None]:
    """A large integer may be taken for the size of a table, which must not fill the machine."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    if kind == "limits" and limits[0] == resource.RLIM_INFINITY:
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (2 * used + SPARE_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
