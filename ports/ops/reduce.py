"""Reductions, and the other functions that run along an axis."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, PRIMITIVE, Inline, Kind, Needs, Primitive, Row, Split, When

if TYPE_CHECKING:
    import numpy as np

_ALONG = "matrix | matrix, 0 | matrix, axis=-1"
_KEEPING = f"{_ALONG} | cube, (0, 2), keepdims=True | vector[mask]"


def ranked(a: Any, rank: int) -> Any:
    """The element at `rank` once sorted, by halving the range of values. It needs no memory."""
    low, high = np.min(a), np.max(a)
    while low < high:
        assert float(low) < float(high)
        guess = np.float64(low) / 2 + np.float64(high) / 2
        if not low <= guess < high:
            guess = np.float64(low)
        if np.count_nonzero(a <= guess) > rank:
            high = np.max(np.where(a <= guess, a, low))
        else:
            low = np.min(np.where(a > guess, a, high))
    return low


def median(items: Any) -> Any:
    a = np.asarray(items)
    upper = ranked(a, a.size // 2)
    if a.size % 2:
        return np.mean([upper])
    return np.mean([ranked(a, a.size // 2 - 1), upper])


def ediff1d(ary: Any) -> Any:
    flat = np.ravel(ary)
    return flat[1:] - flat[:-1]


ROWS = (
    Row("numpy.sum", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="add"),
    Row("numpy.prod", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="multiply"),
    Row("numpy.min", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="minimum"),
    Row("numpy.max", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="maximum"),
    Row("numpy.amin", Kind.REDUCTION, _ALONG, (Primitive("min"),), combine="minimum"),
    Row("numpy.amax", Kind.REDUCTION, _ALONG, (Primitive("max"),), combine="maximum"),
    Row("numpy.any", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="logical_or"),
    Row("numpy.all", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="logical_and"),
    Row("numpy.count_nonzero", Kind.REDUCTION, _ALONG, (PRIMITIVE,), combine="add"),
    Row("numpy.mean", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="mean"),
    Row("numpy.var std", Kind.REDUCTION, f"{_KEEPING} | vector, ddof=1", (PRIMITIVE,), method=True,
        split=Split.AXIS),
    Row("numpy.argmin argmax", Kind.REDUCTION, _ALONG, (PRIMITIVE,), method=True, split=Split.AXIS),
    Row("numpy.median", Kind.REDUCTION, f"{_ALONG} | vector | items",
        (Inline(median, When.WINDOW), LIBRARY), split=Split.AXIS, workspace=4.5,
        gpu_needs=Needs.ELEMENTS),
    Row("numpy.nanmedian", Kind.REDUCTION, _ALONG, workspace=4.5),
    Row("numpy.percentile quantile", Kind.REDUCTION, "vector, 0.3 | matrix, 0.5, axis=1",
        (LIBRARY,), workspace=4.5, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.nansum", Kind.REDUCTION, _ALONG, (LIBRARY,), combine="add"),
    Row("numpy.nanmean ptp", Kind.REDUCTION, _ALONG, (LIBRARY,), split=Split.AXIS,
        gpu_needs=Needs.ELEMENTS),
    Row("numpy.nanmax nanmin nanstd", Kind.REDUCTION, _ALONG, (LIBRARY,), gpu_needs=Needs.ELEMENTS),
    Row("numpy.average", Kind.REDUCTION, _ALONG, (LIBRARY,), workspace=1, gpu_needs=Needs.ELEMENTS),
    Row("numpy.trapezoid", Kind.ARRAY, "vector | vector, rising", (LIBRARY,), workspace=2),
    Row("numpy.array_equal", Kind.REDUCTION, "matrix, matrix | vector, matrix", (PRIMITIVE,)),
    Row("numpy.allclose", Kind.REDUCTION, "matrix, matrix", (LIBRARY,)),

    Row("numpy.cumsum", Kind.ARRAY, _ALONG, (LIBRARY,), method=True, split=Split.AXIS),
    Row("numpy.cumprod", Kind.ARRAY, _ALONG, (LIBRARY,), method=True),
    Row("numpy.diff", Kind.ARRAY, "vector | matrix, 2, 0 | vector, prepend=vector",
        (PRIMITIVE, LIBRARY), split=Split.LAST_AXIS),
    Row("numpy.ediff1d", Kind.ARRAY, "vector | matrix", (Inline(ediff1d),)),
    Row("numpy.gradient", Kind.ARRAY, "vector | matrix", (LIBRARY,), workspace=2),
)  # fmt: skip
