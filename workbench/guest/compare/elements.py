"""Compare two arrays element by element, and say where, how many and how far they differ."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .outcome import Array
from .tolerance import Context, Tolerance, distance, is_poison, magnitude, over_chunks

# The original's own instability explains a difference if it marks this part of the bad elements.
UNSTABLE_SHARE = 0.2
UNSTABLE_MARGIN = 100
STEADY_MARGIN = 1e3
NOT_FINITE = 99  # in the histogram, past every real decade
DECADES = (-16, 3)


@dataclass
class Difference:
    total: int
    count: int = 0  # past their tolerance
    first: int = 0  # flat index
    uninitialised: int = 0  # the original never wrote them
    unstable: int = 0  # of `count`, those on which the original disagrees with itself
    largest_instability: float = 0.0
    max_abs_error: float = 0.0  # of the finite ones
    max_rel_error: float = 0.0
    decades: Counter[int] = field(default_factory=Counter)
    widest_tolerance: float = 0.0  # as a part of the data's scale
    past_limit: bool = False
    steady: bool = False  # the original was seen to move, and by far less than the limit

    @property
    def explained_by_instability(self) -> bool:
        small_enough = self.max_abs_error <= UNSTABLE_MARGIN * self.largest_instability
        return self.unstable >= UNSTABLE_SHARE * self.count and small_enough

    def absorb(self, later: Difference) -> None:
        """Add what was found in a later part of the same array."""
        self.first = self.first if self.count else later.first
        self.count += later.count
        self.uninitialised += later.uninitialised
        self.unstable += later.unstable
        self.decades += later.decades
        self.past_limit |= later.past_limit
        self.largest_instability = max(self.largest_instability, later.largest_instability)
        self.max_abs_error = max(self.max_abs_error, later.max_abs_error)
        self.max_rel_error = max(self.max_rel_error, later.max_rel_error)
        self.widest_tolerance = max(self.widest_tolerance, later.widest_tolerance)

    def histogram(self) -> tuple[tuple[str, int], ...]:
        return tuple((_decade_label(decade), n) for decade, n in sorted(self.decades.items()))


def compare_arrays(expected: Array, actual: Array, context: Context) -> Difference:
    """The two have one shape and dtype, and the arrays in `context` are flat."""
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    difference = Difference(expected.size)
    if expected.size == 0:
        return difference
    tolerance = Tolerance(expected, context)
    for found in over_chunks(partial(_compare_part, expected, actual, tolerance), expected.size):
        difference.absorb(found)
    difference.steady = bool(0 < tolerance.movement < tolerance.limit / STEADY_MARGIN)
    return difference


def _compare_part(expected: Array, actual: Array, tolerance: Tolerance, part: slice) -> Difference:
    expected, actual = expected[part], actual[part]
    error, unwritten = distance(expected, actual), is_poison(expected)
    error[unwritten] = 0.0
    found = Difference(expected.size, uninitialised=int(np.count_nonzero(unwritten)))
    if not error.any():
        return found
    allowed = tolerance.allowed(part)
    if tolerance.is_float:
        widest = float(allowed.max(where=error > 0, initial=0.0))
        found.widest_tolerance = tolerance.share_of_scale(widest)
    bad = np.flatnonzero(error > allowed)
    if bad.size == 0:
        return found
    instability = tolerance.instability(part)
    found.first, found.count = part.start + int(bad[0]), bad.size
    found.unstable = int(np.count_nonzero(instability[bad]))
    found.largest_instability = float(instability.max())
    found.past_limit = bool((error[bad] > tolerance.limit).any())
    if expected.dtype.kind in "iufc":
        _add_errors(found, error[bad], magnitude(expected[bad]), tolerance.scale)
    return found


def _add_errors(difference: Difference, error: Array, size: Array, scale: float) -> None:
    finite = np.isfinite(error)
    if not finite.all():
        difference.decades[NOT_FINITE] += int((~finite).sum())
    if not finite.any():
        return
    error, size = error[finite], size[finite]
    relative = np.minimum(error / np.where(size > 0, size, scale or 1.0), np.finfo(float).max)
    difference.max_abs_error = float(error.max())
    difference.max_rel_error = float(relative.max())
    decades, counts = np.unique(np.floor(np.log10(relative)).clip(*DECADES), return_counts=True)
    difference.decades.update(dict(zip(decades.astype(int).tolist(), counts.tolist(), strict=True)))


def _decade_label(decade: int) -> str:
    if decade == NOT_FINITE:
        return "NaN or infinity"
    if decade == DECADES[0]:
        return f"under 1e{decade + 1}"
    return f"1e{decade} or more" if decade == DECADES[1] else f"1e{decade} to 1e{decade + 1}"
