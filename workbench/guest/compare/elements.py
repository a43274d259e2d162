"""Compare two arrays element by element, and say where, how many and how far they differ."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from .outcome import Array
from .tolerance import Context, Tolerance, chunks, distance, is_poison, magnitude

# The original's own instability explains a difference if it marks this part of the bad elements.
UNSTABLE_SHARE = 0.2
UNSTABLE_MARGIN = 100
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

    def histogram(self) -> list[dict[str, object]]:
        return [
            {"label": _decade_label(decade), "count": count}
            for decade, count in sorted(self.decades.items())
        ]


def compare_arrays(expected: Array, actual: Array, context: Context) -> Difference:
    """The two have one shape and dtype, and the arrays in `context` are flat."""
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    difference = Difference(expected.size)
    if expected.size == 0:
        return difference
    with np.errstate(all="ignore"):
        tolerance = Tolerance(expected, context)
        for part in chunks(expected.size):
            _compare_part(expected[part], actual[part], tolerance, part, difference)
    difference.steady = bool(0 < tolerance.movement < tolerance.limit / 1e3)
    return difference


def _compare_part(
    expected: Array, actual: Array, tolerance: Tolerance, part: slice, difference: Difference
) -> None:
    error, unwritten = distance(expected, actual), is_poison(expected)
    error[unwritten] = 0.0
    difference.uninitialised += int(unwritten.sum())
    if not error.any():
        return
    allowed = tolerance.allowed(part)
    if tolerance.is_float:
        widest = tolerance.share_of_scale(float(allowed[error > 0].max()))
        difference.widest_tolerance = max(difference.widest_tolerance, widest)
    bad = np.flatnonzero(error > allowed)
    if bad.size == 0:
        return
    if difference.count == 0:
        difference.first = part.start + int(bad[0])
    difference.count += bad.size
    instability = tolerance.instability(part)
    difference.unstable += int(np.count_nonzero(instability[bad]))
    difference.largest_instability = max(difference.largest_instability, float(instability.max()))
    difference.past_limit |= bool((error[bad] > tolerance.limit).any())
    if expected.dtype.kind in "iufc":
        _add_errors(difference, error[bad], magnitude(expected[bad]), tolerance.scale)


def _add_errors(difference: Difference, error: Array, size: Array, scale: float) -> None:
    finite = np.isfinite(error)
    if not finite.all():
        difference.decades[NOT_FINITE] += int((~finite).sum())
    if not finite.any():
        return
    error, size = error[finite], size[finite]
    relative = np.minimum(error / np.where(size > 0, size, scale or 1.0), np.finfo(float).max)
    difference.max_abs_error = max(difference.max_abs_error, float(error.max()))
    difference.max_rel_error = max(difference.max_rel_error, float(relative.max()))
    decades, counts = np.unique(np.floor(np.log10(relative)).clip(*DECADES), return_counts=True)
    difference.decades.update(dict(zip(decades.astype(int).tolist(), counts.tolist(), strict=True)))


def _decade_label(decade: int) -> str:
    if decade == NOT_FINITE:
        return "NaN or infinity"
    if decade == DECADES[0]:
        return f"under 1e{decade + 1}"
    return f"1e{decade} or more" if decade == DECADES[1] else f"1e{decade} to 1e{decade + 1}"
