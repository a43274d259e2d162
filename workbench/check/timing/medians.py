"""Medians and their intervals, with no assumption about how times are distributed."""

import math
import statistics
from collections.abc import Sequence

from workbench.record.measurement import Timing

CONFIDENCE = 0.95
REPEATS_FOR_INTERVAL = 6  # the range of five samples misses the median more than 5% of the time


def median_timing(seconds: Sequence[float]) -> Timing:
    """The interval is a pair of order statistics, chosen by the binomial distribution."""
    ordered, count = sorted(seconds), len(seconds)
    trimmed, tail = -1, 0.0
    while (tail := tail + math.comb(count, trimmed + 1) / 2**count) <= (1 - CONFIDENCE) / 2:
        trimmed += 1
    low, high = (ordered[trimmed], ordered[-1 - trimmed]) if trimmed >= 0 else (None, None)
    return Timing(statistics.median(ordered), low, high, count)


def weighted_timing(timings: Sequence[Timing], weights: Sequence[float]) -> Timing:
    """The mean call. Its interval errs on the wide side: every part is at its bound at once."""

    def mean(values: list[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return statistics.fmean(known, weights) if len(known) == len(values) else None

    return Timing(
        statistics.fmean([timing.median_s for timing in timings], weights),
        mean([timing.low_s for timing in timings]),
        mean([timing.high_s for timing in timings]),
        min(timing.repeats for timing in timings),
    )
