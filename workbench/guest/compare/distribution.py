"""Compare random results by their distributions over repeated runs."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..messages import compare as messages
from ..messages.compare import (
    Discrepancy,
    Distributions,
)
from .outcome import Array, Leaf, load

FALSE_ALARM_RATE = 1e-5  # for all the tests of one case together
POWER = 0.95
SAMPLED_ELEMENTS = 200_000
QUANTILES = (0.0, 0.01, 0.25, 0.5, 0.75, 0.99, 1.0)
BLOCKS = 4
FOLLOWING_CORRELATION = 0.9
NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Summary:
    """What is kept of one leaf of one run."""

    digest: str
    statistics: dict[str, float]
    resolution: float  # relative: a smaller difference is rounding


Run = dict[str, Summary]


def summarise(leaf: Leaf) -> Summary:
    if leaf.kind not in ("b", "i", "u", "f", "c"):
        text = leaf.text or ""
        numbers = np.array(NUMBER.findall(text), float)
        found = _statistics(numbers) | {"length apart from numbers": len(NUMBER.sub("", text))}
        return Summary(leaf.digest, found, 1e-9)
    values = leaf.array.reshape(-1)
    values = values.view(values.real.dtype) if leaf.kind == "c" else values
    resolution = 1e-5 if leaf.kind in ("f", "c") and values.itemsize <= 4 else 1e-9
    return Summary(leaf.digest, _statistics(values.astype(float)), resolution)


def _statistics(values: Array) -> dict[str, float]:
    finite = np.isfinite(values)
    found = {"size": float(values.size), "count of NaN and infinity": float((~finite).sum())}
    values = np.where(finite, values, 0.0)
    if values.size <= 2 * BLOCKS:
        return found | {f"element {at}": value for at, value in enumerate(values.tolist())}
    centred = values - values.mean()
    sample = values[:: values.size // SAMPLED_ELEMENTS | 1]
    weights = np.random.default_rng(0).choice([-1.0, 1.0], sample.size)
    found |= {
        "mean": values.mean(),
        "standard deviation": centred.std(),
        "correlation of neighbours": centred[1:] @ centred[:-1] / (centred @ centred or 1.0),
        "weighted sum": weights @ sample,
        "first element": values[0],
        "last element": values[-1],
    }
    for level, value in zip(QUANTILES, np.quantile(sample, QUANTILES), strict=True):
        found[f"{level:.0%} quantile"] = value
    for number, block in enumerate(np.array_split(values, BLOCKS), 1):
        found[f"mean of quarter {number}"] = block.mean()
    return found


@messages.compare_samples.handler
def compare_samples(expected: list[str], actual: list[str]) -> Distributions:
    ours, theirs = ([run for path in side for run in load(path)] for side in (expected, actual))
    paths = [path for path in dict.fromkeys(p for run in ours for p in run) if _varies(ours, path)]
    series = list(_series(ours, theirs, paths))
    threshold = _threshold(2 * max(1, len(series)), len(ours))
    with np.errstate(all="ignore"):
        mismatches = [found for one in series if (found := one.mismatch(threshold))]
        correlations = [one.correlation() for one in series if one.ours.std() > 0]
        caught = any(one.shifted(threshold).mismatch(threshold) for one in series)
    detectable = (threshold + statistics.NormalDist().inv_cdf(POWER)) * math.sqrt(2 / len(ours))
    return Distributions(
        random_paths=tuple(paths),
        same_stream=bool(correlations and np.median(correlations) > FOLLOWING_CORRELATION),
        mismatches=tuple(mismatches[:8]),
        planted_error_caught=caught,
        rule=(
            f"distribution: {len(ours)} runs of each side, with Welch's test of the mean and "
            f"Brown-Forsythe's of the spread on {len(series)} statistics, at a false-alarm rate of "
            f"{FALSE_ALARM_RATE:g}; a bias of {detectable:.2g} standard deviations of one run is "
            f"found {POWER:.0%} of the time"
        ),
    )


@dataclass(frozen=True)
class _Series:
    """One statistic of one leaf, over the runs of each side."""

    path: str
    name: str
    ours: Array
    theirs: Array
    resolution: float

    def mismatch(self, threshold: float) -> Discrepancy | None:
        centre = np.median([self.ours, self.theirs])
        spreads = np.abs(self.ours - centre), np.abs(self.theirs - centre)
        for what, sides in (("average", (self.ours, self.theirs)), ("spread", spreads)):
            gap = abs(sides[0].mean() - sides[1].mean())
            if gap > threshold * (error := self._standard_error(*sides)):
                return Discrepancy(
                    where=self.path,
                    what=f"over {self.ours.size} runs, the {what} of its {self.name} differs "
                    f"by {gap / error:.3g} standard errors",
                    expected=f"{self.ours.mean():.6g} ± {self.ours.std():.2g}",
                    actual=f"{self.theirs.mean():.6g} ± {self.theirs.std():.2g}",
                )
        return None

    def shifted(self, threshold: float) -> _Series:
        """With a planted bias, three times the least that the test claims to find."""
        bias = 3 * threshold * self._standard_error(self.ours, self.theirs)
        return _Series(self.path, self.name, self.ours, self.theirs + bias, self.resolution)

    def correlation(self) -> float:
        return float(np.nan_to_num(np.corrcoef(self.ours, self.theirs)[0, 1]))

    def _standard_error(self, ours: Array, theirs: Array) -> float:
        sampling = math.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / ours.size)
        return max(sampling, self.resolution * float(np.abs(self.ours).max()), 1e-300)


def _varies(runs: Sequence[Run], path: str) -> bool:
    return len({run[path].digest if path in run else None for run in runs}) > 1


def _series(ours: Sequence[Run], theirs: Sequence[Run], paths: list[str]) -> Iterator[_Series]:
    for path in paths:
        summaries = [run[path] for run in ours if path in run]
        for name in dict.fromkeys(name for summary in summaries for name in summary.statistics):
            sides = (
                np.array(
                    [run[path].statistics.get(name, 0) if path in run else 0 for run in side], float
                )
                for side in (ours, theirs)
            )
            series = _Series(path, name, next(sides), next(sides), summaries[0].resolution)
            if np.ptp([series.ours, series.theirs]) > 0:
                yield series


def _threshold(tests: int, runs: int) -> float:
    """Student's t for a Bonferroni share of the false alarms, by its Cornish-Fisher expansion."""
    z, freedom = -statistics.NormalDist().inv_cdf(FALSE_ALARM_RATE / (2 * tests)), 2 * runs - 2
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
