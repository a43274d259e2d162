"""How far each element may be from the original's, derived from the data and the original."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from ..messages.compare import NonFinite
from .lines import LIMITS
from .outcome import Array, Outcome

CHUNK = 1 << 17  # elements: large arrays are read piece by piece, and never copied
THREADS = 6

Found = TypeVar("Found")


@dataclass(frozen=True)
class Precision:
    limit: float  # no derived tolerance passes this part of the data's scale
    ulps: float  # allowed for a few operations, each rounded another way
    reordering: float  # ulps for a sum in another order, times the square root of its length
    margin: float  # over the largest movement that was seen in the original
    borrowing: float  # how far past its own movement an element may use the array's largest


PRECISIONS = {
    2: Precision(limit=1e-2, ulps=4, reordering=1, margin=8, borrowing=64),
    4: Precision(LIMITS["float32"], ulps=8, reordering=1, margin=16, borrowing=2e3),
    8: Precision(LIMITS["float64"], ulps=32, reordering=16, margin=1024, borrowing=1e5),
}
# A result that cancels is judged at its inputs' scale, while this part of it is still right.
CANCELLED_LIMIT = 1e-2
CANCELLED_MARGIN = 16
RESIDUE_ULPS = 256
SPREAD_ULPS = 4
SOLVER_MARGIN = 1e3  # a solver's tolerance bounds its residual, and its error is larger


@dataclass(frozen=True)
class Evidence:
    """One array as the original gave it when it was run in slightly different ways."""

    nudged: Sequence[Array] = ()  # inputs moved by a few ulps
    widened: Array | None = None  # at a higher precision
    directed: tuple[Array, Array] | None = None  # every operation rounded up, and down
    scattered: Array | None = None  # ties broken too, so a jump here shows no instability
    # Inputs were put on ties and edges. Where one direction tips those, they were not exact.
    either_direction: bool = False

    def exists(self) -> bool:
        others = (self.widened, self.directed, self.scattered)
        return bool(self.nudged) or any(run is not None for run in others)


@dataclass(frozen=True)
class Context:
    terms: float = 1.0  # input elements for each element of the result
    input_scale: float = 0.0
    repeated_terms: bool = False  # the largest input has only a few values
    narrow_inputs: bool = False  # some input is float32 or narrower
    from_narrow_tensors: bool = False  # a number taken out of them, as by `loss.item()`
    narrow_port: bool = False  # its library is known to work in float32
    solver_tolerance: float = 0.0
    given: tuple[float, float] | None = None  # the user's rtol and atol
    evidence: Evidence = field(default_factory=Evidence)


def chunks(size: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, size, CHUNK))


def over_chunks(work: Callable[[slice], Found], size: int) -> list[Found]:
    """On several threads, for a large array. NaN and overflow are data here, and no warning."""

    def quietly(part: slice) -> Found:
        with np.errstate(all="ignore"):
            return work(part)

    if size <= THREADS * CHUNK:
        return list(map(quietly, chunks(size)))
    with ThreadPoolExecutor(min(THREADS, len(os.sched_getaffinity(0)))) as pool:
        return list(pool.map(quietly, chunks(size)))


def distance(first: Array, second: Array) -> Array:
    """Element by element. Equal places of NaN and infinity give 0, and unequal ones infinity."""
    if first.dtype.kind not in "fc":
        unequal = (first != second) & ((first == first) | (second == second))  # NaT equals NaT
        if first.dtype.kind not in "iu":
            return unequal.astype(float)
        return np.maximum(np.abs(first.astype(float) - second), unequal)
    gap = np.abs(first - second).astype(float, copy=False)
    odd = np.isnan(gap)
    if odd.any():
        ours, theirs = first[odd], second[odd]
        gap[odd] = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0.0, np.inf)
    return gap


def magnitude(values: Array) -> Array:
    """Absolute values, with 0 for those that are not numbers in their own right."""
    size = np.abs(values).astype(float, copy=False)
    size[~np.isfinite(size) | is_poison(values)] = 0.0
    return size


def scale_of(array: Array) -> float:
    flat = array.reshape(-1)
    return max(over_chunks(lambda part: float(magnitude(flat[part]).max()), flat.size), default=0.0)


def count_non_finite(outcome: Outcome) -> NonFinite:
    results = [leaf for path, leaf in outcome.after.items() if outcome.changed(path)]
    arrays = [leaf.array.reshape(-1) for leaf in results if leaf.kind in ("f", "c")]
    found = [sum(int((~np.isfinite(a[at])).sum()) for at in chunks(a.size)) for a in arrays]
    given = (leaf.excerpt.non_finite for leaf in outcome.input_arrays())
    share = sum(found) / max(1, sum(array.size for array in arrays))
    return NonFinite(share, max(found, default=0), sum(given) if any(found) else 0)


POISON_BYTE = 0x7F  # as a float or an integer of four bytes or more, it is absurdly large


def is_poison(values: Array) -> Array:
    """Elements that still hold what `poison` filled their memory with."""
    if values.dtype.kind not in "iufc" or values.itemsize < 4:
        return np.zeros(values.shape, bool)
    return values == np.full(values.itemsize, POISON_BYTE, np.uint8).view(values.dtype)[0]


class Tolerance:
    """For one flat array of the original's. Anything but floats is held to exactly equal."""

    def __init__(self, expected: Array, context: Context) -> None:
        self._expected = expected
        self._context = context
        self._evidence = context.evidence
        self.is_float = expected.dtype.kind in "fc"
        self.scale = self.limit = self.movement = 0.0
        if self.is_float:
            self.scale = scale_of(expected)
            self._choose_precision()
            if self._evidence.exists():
                self.movement = max(over_chunks(lambda at: self._steady(at).max(), expected.size))

    def allowed(self, part: slice) -> Array:
        expected = self._expected[part]
        if not self.is_float:
            return np.zeros(expected.shape)
        size = magnitude(expected)
        if self._context.given is not None:
            rtol, atol = self._context.given
            return atol + rtol * size
        from_movement = max(self._precision.margin, self._ulps / 8) * self.movement
        if self._is_tiny and self.movement > CANCELLED_LIMIT * self.scale:
            # Nothing but rounding is left, as in a residual.
            return np.full(expected.shape, min(from_movement, self.limit))
        allowed = self._ulps * self._eps * size + self._smallest
        # An FFT spreads the rounding of the largest element over all. A tiny one cannot bear that.
        spread = SPREAD_ULPS * self._eps * self.scale
        np.maximum(allowed, spread, out=allowed, where=spread <= self._fraction * size)
        if self.movement:
            allowed = np.maximum(allowed, self._borrowed(part, size, from_movement))
        solver = SOLVER_MARGIN * self._context.solver_tolerance * self.scale
        # Past the limit at the result's own scale, it gets only what its cancellation needs.
        needed = max(self._fraction * self.scale, CANCELLED_MARGIN * self.movement)
        return np.minimum(np.maximum(allowed, solver), min(needed, self.limit))

    def share_of_scale(self, allowed: float) -> float:
        """A tolerance as a part of the result's scale or, where that cancels, of the inputs'."""
        cancels = self._context.given is None and allowed > self._fraction * self.scale
        return allowed / ((self._context.input_scale if cancels else self.scale) or 1.0)

    def instability(self, part: slice) -> Array:
        """How far the original itself moves, where that is past the limit, and 0 elsewhere."""
        expected, evidence = self._expected[part], self._evidence
        moves = [distance(expected, nudged[part]) for nudged in evidence.nudged]
        if self.is_float and evidence.widened is not None:
            moves.append(distance(expected, evidence.widened[part]))
        if evidence.directed and evidence.either_direction:
            moves += [distance(expected, run[part]) for run in evidence.directed]
        elif evidence.directed and not self._nudges_reach:
            # One direction alone also tips exact ties, and `rint`, which rounding never does.
            up, down = (distance(expected, run[part]) for run in evidence.directed)
            moves.append(np.minimum(up, down))
        largest = np.max(moves, axis=0) if moves else np.zeros(expected.shape)
        return np.where(largest > self.limit, largest, 0.0)

    @cached_property
    def _nudges_reach(self) -> bool:
        return any(self._moves(nudged, 0.0) for nudged in self._evidence.nudged)

    def _choose_precision(self) -> None:
        """A float64 result may have been computed in float32, if that is what the inputs are."""
        context, info = self._context, np.finfo(self._expected.dtype)
        stored = working = min(info.bits // 8, 8)
        if stored == 8 and context.narrow_port:
            stored, working, info = 4, 4, np.finfo(np.float32)
        if stored == 8 and context.narrow_inputs:
            if self._computed_narrowly():
                working = 4
                if self._holds_only_float32():
                    stored, info = 4, np.finfo(np.float32)
            else:  # an ulp of these inputs is far more than the original's own rounding
                self._evidence = replace(self._evidence, nudged=(), scattered=None)
        self._precision = precision = PRECISIONS[stored]
        self._eps, self._smallest = max(float(info.eps), np.finfo(float).eps), float(info.tiny)
        self._ulps = max(precision.ulps, precision.reordering * math.sqrt(context.terms))
        if context.repeated_terms and stored == 8:  # their roundings all lean the same way
            self._ulps = max(self._ulps, context.terms / 4)
        self._fraction = PRECISIONS[working].limit
        self._choose_limit()

    def _choose_limit(self) -> None:
        inputs, terms = self._context.input_scale, self._context.terms
        self._is_tiny = self.scale <= RESIDUE_ULPS * self._eps * math.sqrt(terms) * inputs
        at_inputs_scale = self._fraction * inputs
        if not self._is_tiny:
            at_inputs_scale = min(at_inputs_scale, CANCELLED_LIMIT * self.scale)
        self.limit = max(self._fraction * self.scale, at_inputs_scale)

    def _computed_narrowly(self) -> bool:
        widened = self._evidence.widened
        if self._context.from_narrow_tensors:  # which no run can widen
            return True
        return widened is not None and self._moves(widened, 1e-12 * self.scale)

    def _holds_only_float32(self) -> bool:
        head = self._expected[:CHUNK].real
        with np.errstate(over="ignore"):
            return bool(np.array_equal(head, head.astype(np.float32), equal_nan=True))

    def _moves(self, other: Array, beyond: float) -> bool:
        with np.errstate(all="ignore"):
            parts = chunks(other.size)
            return any((distance(self._expected[at], other[at]) > beyond).any() for at in parts)

    def _steady(self, part: slice) -> Array:
        """Each element's largest movement in the original, leaving out jumps past the limit."""
        expected, evidence = self._expected[part], self._evidence
        runs = (*evidence.nudged, evidence.widened, evidence.scattered)
        moves = [distance(expected, run[part]) for run in runs if run is not None]
        if evidence.directed:
            # The two biases cancel, which leaves rounding of the usual size.
            up, down = (run[part] - expected for run in evidence.directed)
            moves.append(np.abs(up + down).astype(float) / 2)
        steady = np.zeros(expected.shape)
        for move in moves:
            np.maximum(steady, move, out=steady, where=move <= self.limit)
        return steady

    def _borrowed(self, part: slice, size: Array, largest: float) -> Array:
        """A few runs say little about one element, so each borrows from the array's largest.

        Borrowing is bounded by its own movement, so that a large element hides no small one.
        """
        own = self._steady(part)
        for run in self._evidence.directed or ():
            own = np.maximum(own, distance(self._expected[part], run[part]))
        bound = self._precision.borrowing * np.maximum(own, self._eps * size)
        if self._evidence.directed:  # clipped at zero, or cancelled exactly, in every kind of run
            bound[own == 0] = largest
        return np.minimum(bound, largest)
