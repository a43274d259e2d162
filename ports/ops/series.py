"""Methods of pandas' series, over their values. `ports.front.series_calls` keeps the labels."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


def shift(values: Any, periods: int = 1) -> Any:
    assert values.dtype == np.dtype(float) or (values.dtype == np.dtype(int) and periods != 0)
    moved = np.empty(len(values))
    for at in range(len(values)):
        moved[at] = values[at - periods] * 1.0 if 0 <= at - periods < len(values) else math.nan
    return moved


def diff(values: Any, periods: int = 1) -> Any:
    assert values.dtype == np.dtype(float) or np.all(np.abs(values * 1.0) < 2**52)
    return values - shift(values, periods)


def pct_change(values: Any, periods: int = 1) -> Any:
    assert not np.any(np.isnan(values))  # which pandas filled before its third version
    return values / shift(values, periods) - 1


def fillna(values: Any, value: Any) -> Any:
    assert values.dtype == np.dtype(float) and np.ndim(value) == 0
    return np.where(np.isnan(values), float(value), values)


def ffill(values: Any) -> Any:
    assert values.dtype == np.dtype(float)
    filled = values.copy()
    for at in range(1, len(values)):
        if math.isnan(values[at]):
            filled[at] = filled[at - 1]
    return filled


def clip(values: Any, lower: Any = -math.inf, upper: Any = math.inf) -> Any:
    assert values.dtype == np.dtype(float) and np.ndim(lower + upper) == 0 and lower <= upper
    return np.where(values < lower, lower, np.where(values > upper, upper, values))


def astype(values: Any, dtype: Any) -> Any:
    assert np.dtype(dtype).kind == "f" or np.all(np.isfinite(values * 1.0))
    return values.astype(dtype)


def around_gaps(running: Any, neutral: float, values: Any) -> Any:
    if values.dtype != np.dtype(float):
        return running(values)
    return np.where(np.isnan(values), math.nan, running(fillna(values, neutral)))


def cumsum(values: Any) -> Any:
    return around_gaps(np.cumsum, 0.0, values)


def cumprod(values: Any) -> Any:
    return around_gaps(np.cumprod, 1.0, values)


def cummax(values: Any) -> Any:
    return around_gaps(np.maximum.accumulate, -math.inf, values)


def cummin(values: Any) -> Any:
    return around_gaps(np.minimum.accumulate, math.inf, values)


def rolling(values: Any, statistic: str, window: int, min_periods: Any = None) -> Any:
    least = window if min_periods is None else min_periods
    assert window >= 1 and 0 < least <= window and not np.any(np.isinf(values))
    if statistic in ("sum", "mean"):
        return rolling_totals(values * 1.0, window, least, statistic == "mean")
    found = np.empty(len(values))
    for at in range(len(values)):
        part = values[max(at + 1 - window, 0) : at + 1] * 1.0
        count = np.sum(~np.isnan(part))
        found[at] = over_window(part, count, statistic) if count >= least else math.nan
    return found


def over_window(part: Any, count: Any, statistic: str) -> Any:
    if statistic == "min":
        return np.min(fillna(part, math.inf))
    highest = np.max(fillna(part, -math.inf))
    if statistic == "max":
        return highest
    assert statistic in ("var", "std")
    offsets = part - highest  # so that equal values have no spread at all
    squares = np.sum(fillna(offsets - np.sum(fillna(offsets, 0.0)) / count, 0.0) ** 2)
    return squares / (count - 1) if statistic == "var" else np.sqrt(squares / (count - 1))


def rolling_totals(values: Any, window: int, least: int, is_mean: bool) -> Any:
    """By Kahan's sums. As in pandas, a window of equal values has just that for its mean."""
    found, count, alike = np.empty(len(values)), 0, 0
    total = lost_in = lost_out = latest = np.float64(0)
    for at in range(len(values)):
        if at >= window and not math.isnan(values[at - window]):
            term = -values[at - window] - lost_out
            total, lost_out, count = total + term, total + term - total - term, count - 1
        if not math.isnan(values[at]):
            term = values[at] - lost_in
            total, lost_in, count = total + term, total + term - total - term, count + 1
            latest, alike = values[at], alike + 1 if values[at] == latest else 1
        if count < least:
            found[at] = math.nan
        elif alike >= count:
            found[at] = latest if is_mean else latest * count
        else:
            found[at] = total / count if is_mean else total
    return found


def ewm(
    values: Any, statistic: str, *, span: Any = None, alpha: Any = None, adjust: bool = True
) -> Any:
    assert statistic == "mean" and (span is None) != (alpha is None) and np.all(np.isfinite(values))
    centre = (1 - alpha) / alpha if span is None else (span - 1) / 2
    assert 0 <= centre < math.inf
    share, found, earlier = 1 / (1 + centre), values * 1.0, 1.0
    own = 1.0 if adjust else share
    for at in range(1, len(values)):
        earlier *= 1 - share
        if found[at] != found[at - 1]:
            found[at] = (earlier * found[at - 1] + own * found[at]) / (earlier + own)
        earlier = earlier + own if adjust else 1.0
    return found


_RUNNING = (cumsum, cumprod, cummax, cummin)
METHODS = {
    each.__name__: each
    for each in (shift, diff, pct_change, fillna, ffill, clip, astype, *_RUNNING)
}
WINDOWS: dict[str, Any] = {"rolling": rolling, "ewm": ewm}
