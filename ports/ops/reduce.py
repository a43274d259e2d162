"""Reductions, and the other functions that run along an axis."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, PRIMITIVE, Inline, Kind, Needs, Primitive, Row, Split, When

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import constant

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


def median(items: Any, axis: Any = None) -> Any:
    a = np.asarray(items)
    if axis is not None:
        return medians(a, axis)
    if a.size == 0:  # as a window that starts before the image does
        return np.mean(a)
    upper = ranked(a, a.size // 2)
    if a.size % 2:
        return np.mean([upper])
    return np.mean([ranked(a, a.size // 2 - 1), upper])


def medians(a: Any, axis: Any) -> Any:
    """One for each colour of a window, or for each line of a matrix."""
    if isinstance(axis, tuple):
        assert a.ndim == 3 and axis == (0, 1)
        lines = np.moveaxis(a, 2, 0)
    else:
        assert a.ndim == 2
        lines = np.moveaxis(a, axis, 1)
    found = np.empty(len(lines), np.mean(a[:1]).dtype)
    for at in range(len(lines)):
        found[at] = median(lines[at])
    return found


def ediff1d(ary: Any) -> Any:
    flat = np.ravel(ary)
    return flat[1:] - flat[:-1]


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


def position_kept(name: str, a: Any, axis: int, *, keepdims: bool) -> Any:
    found = np.argmax(a, axis) if name == "max" else np.argmin(a, axis)
    assert np.ndim(a) > 1
    return np.array(np.expand_dims(found, axis)) if constant(keepdims) else found


def ptp(a: Any, axis: Any = None) -> Any:
    return np.subtract(np.max(a, axis), np.min(a, axis))


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    assert np.size(a) > 0
    if weights is None:
        return np.mean(a, axis)
    values, shares = np.asarray(a), np.asarray(weights) * 1.0
    assert values.dtype.kind != "c" and shares.dtype == np.dtype(float)
    assert (values * 1.0).dtype == np.dtype(float) or np.asarray(weights).dtype.kind == "f"
    if shares.ndim == values.ndim:
        assert shares.shape == values.shape
        total = np.sum(shares, axis)
        assert np.all(total != 0)
        return np.sum(values * shares, axis) / total
    assert shares.ndim == 1 and axis is not None and len(shares) == values.shape[axis]
    total = np.sum(shares)
    assert total != 0
    return np.sum(np.moveaxis(values, axis, -1) * shares, -1) / total


def nansum(a: Any, axis: Any = None) -> Any:
    assert np.asarray(a).dtype.kind == "f"
    return np.sum(np.where(np.isnan(a), 0, a), axis)


def nanmean(a: Any, axis: Any = None) -> Any:
    return (nansum(a, axis) / np.sum(~np.isnan(a), axis)).astype(np.asarray(a).dtype)


def nanextreme(name: str, a: Any, axis: Any = None) -> Any:
    values = np.asarray(a)
    assert values.dtype.kind == "f" and np.all(np.any(~np.isnan(values), axis))
    if name == "max":
        return np.max(np.where(np.isnan(values), -np.inf, values), axis)
    return np.min(np.where(np.isnan(values), np.inf, values), axis)


def nanposition(name: str, a: Any) -> Any:
    values = np.asarray(a)
    assert values.dtype.kind == "f" and np.any(~np.isnan(values))
    if name == "max":
        return np.argmax(np.where(np.isnan(values), -np.inf, values))
    return np.argmin(np.where(np.isnan(values), np.inf, values))


def quantile(whole: int, a: Any, q: Any) -> Any:
    """`q` is out of `whole`."""
    assert np.asarray(a).dtype == np.dtype(float) or np.asarray(a).dtype == np.dtype(int)
    assert np.true_divide(q, whole).dtype == np.dtype(float) and np.ndim(q) <= 1
    assert whole > 1 or np.asarray(a).dtype.kind == "f"  # or a whole `q` would give integers
    values = np.sort(np.ravel(a))
    assert len(values) > 0 and values[0] > -(2.0**52) and values[-1] < 2.0**52
    shares = np.true_divide(q, whole)
    assert np.all((shares >= 0) & (shares <= 1))
    place = (len(values) - 1) * shares
    below = np.int64(np.floor(place))
    low, high, part = values[below], values[np.minimum(below + 1, len(values) - 1)], place - below
    return np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part)) * 1.0


def cumsum(a: Any, axis: Any = None) -> Any:
    return np.add.accumulate(np.ravel(a)) if axis is None else np.add.accumulate(a, axis)


def cumprod(a: Any, axis: Any = None) -> Any:
    return np.multiply.accumulate(np.ravel(a)) if axis is None else np.multiply.accumulate(a, axis)


def with_options(
    fold: str, a: Any, axis: Any = None, *, initial: Any = None, where: Any = None
) -> Any:
    values = np.asarray(a)
    if fold == "sum":
        assert initial is None and np.asarray(where).dtype == np.dtype(bool)
        return np.sum(np.where(where, values, np.zeros(1, values.dtype)), axis)
    assert where is None and axis is None and initial is not None
    joined = np.concatenate((np.full(1, initial, values.dtype), np.ravel(values)))
    return np.max(joined) if fold == "max" else np.min(joined)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    heights = np.asarray(y)
    assert x is None or np.ndim(x) == 1
    widths = dx if x is None else np.diff(x)
    return np.sum(widths * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)


def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    assert np.asarray(f).dtype in (np.dtype(float), np.dtype(complex))
    assert not isinstance(axis, tuple) and len(spacings) in (0, 1, np.ndim(f))
    if axis is None and np.ndim(f) > 1:
        return slopes_from(np.asarray(f), 0, spacings if spacings else (1.0,))
    assert len(spacings) <= 1
    return slope(np.asarray(f), 0 if axis is None else axis, *spacings)


def slopes_from(f: Any, axis: int, steps: Any) -> tuple[Any, ...]:
    if axis == f.ndim:
        return ()
    return (slope(f, axis, steps[0]), *slopes_from(f, axis + 1, steps[len(steps) > 1 :]))


def slope(f: Any, axis: int, step: Any = 1.0) -> Any:
    """Central differences, and one-sided ones at the ends."""
    assert np.ndim(step) == 0 and f.shape[axis] > 1
    lines = np.moveaxis(f, axis, 0)
    first, last = (lines[1:2] - lines[:1]) / step, (lines[-1:] - lines[-2:-1]) / step
    joined = np.concatenate((first, (lines[2:] - lines[:-2]) / (2.0 * step), last))
    return np.array(np.moveaxis(joined, 0, axis))


ROWS = (
    Row("numpy.sum", Kind.REDUCTION, f"{_KEEPING} | vector, where=mask",
        (PRIMITIVE, Inline(with_options, given=("sum",))), method=True, combine="add"),
    Row("numpy.prod", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="multiply"),
    Row("numpy.min", Kind.REDUCTION, f"{_KEEPING} | vector, initial=1",
        (PRIMITIVE, Inline(with_options, given=("min",))), method=True, combine="minimum"),
    Row("numpy.max", Kind.REDUCTION, f"{_KEEPING} | vector, initial=1",
        (PRIMITIVE, Inline(with_options, given=("max",))), method=True, combine="maximum"),
    Row("numpy.amin", Kind.REDUCTION, _ALONG, (Primitive("min"),), combine="minimum"),
    Row("numpy.amax", Kind.REDUCTION, _ALONG, (Primitive("max"),), combine="maximum"),
    Row("numpy.any", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="logical_or"),
    Row("numpy.all", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="logical_and"),
    Row("numpy.count_nonzero", Kind.REDUCTION, _ALONG, (PRIMITIVE,), combine="add"),
    Row("numpy.mean", Kind.REDUCTION, _KEEPING, (PRIMITIVE,), method=True, combine="mean"),
    Row("numpy.var std", Kind.REDUCTION, f"{_KEEPING} | vector, ddof=1", (PRIMITIVE,), method=True,
        split=Split.AXIS),
    *(Row(f"numpy.arg{name}", Kind.REDUCTION, f"{_ALONG} | matrix, 1, keepdims=True",
        (PRIMITIVE, Inline(position_kept, given=(name,))), method=True, split=Split.AXIS)
        for name in ("min", "max")),
    Row("numpy.median", Kind.REDUCTION, f"{_ALONG} | vector | items | cube, (0, 1)",
        (Inline(median, When.WINDOW), LIBRARY), split=Split.AXIS, workspace=4.5,
        gpu_needs=Needs.ELEMENTS),
    Row("numpy.nanmedian", Kind.REDUCTION, _ALONG, (LIBRARY,), workspace=4.5,
        gpu_needs=Needs.ELEMENTS),
    *(Row(f"numpy.{name}", Kind.REDUCTION, "vector, 0.3 | matrix, 0.5, axis=1 | items, [0.1, 1]",
        (Inline(quantile, When.WINDOW, (whole,)), LIBRARY), workspace=4.5,
        gpu_needs=Needs.FINITE_ELEMENTS) for name, whole in (("percentile", 100), ("quantile", 1))),
    Row("numpy.nanpercentile nanquantile", Kind.REDUCTION, "vector, 0.3 | matrix, 0.5, axis=1",
        (LIBRARY,)),
    Row("numpy.nansum", Kind.REDUCTION, f"{_ALONG} | indices", (Inline(nansum), LIBRARY),
        combine="add"),
    Row("numpy.nanmean", Kind.REDUCTION, f"{_ALONG} | indices", (Inline(nanmean), LIBRARY),
        split=Split.AXIS, gpu_needs=Needs.ELEMENTS),
    Row("numpy.ptp", Kind.REDUCTION, f"{_ALONG} | matrix, 0, keepdims=True",
        (Inline(ptp), LIBRARY), split=Split.AXIS, gpu_needs=Needs.ELEMENTS),
    *(Row(f"numpy.nan{name}", Kind.REDUCTION, _ALONG,
        (Inline(nanextreme, When.ONE_PASS, (name,)), LIBRARY), gpu_needs=Needs.ELEMENTS)
        for name in ("max", "min")),
    Row("numpy.nanstd nanvar", Kind.REDUCTION, _ALONG, (LIBRARY,),
        gpu_needs=Needs.ELEMENTS),
    *(Row(f"numpy.nanarg{name}", Kind.REDUCTION, _ALONG,
        (Inline(nanposition, given=(name,)), LIBRARY),
        gpu_differs="CuPy's does not raise where all are NaN") for name in ("max", "min")),
    Row("numpy.average", Kind.REDUCTION,
        "matrix | vector, weights=vector | matrix, 0, vector[:3] | vector, returned=True",
        (Inline(average), LIBRARY), workspace=1, gpu_needs=Needs.ELEMENTS),
    Row("numpy.trapezoid", Kind.ARRAY, "vector | vector, rising | matrix, axis=0",
        (Inline(trapezoid), LIBRARY), workspace=2),
    Row("numpy.array_equal", Kind.REDUCTION, "matrix, matrix | vector, matrix", (PRIMITIVE,)),
    Row("numpy.allclose", Kind.REDUCTION, "matrix, matrix | vector, vector, equal_nan=True",
        (Inline(allclose), LIBRARY)),

    Row("numpy.cumsum", Kind.ARRAY, _ALONG, (Inline(cumsum, When.ONE_PASS), LIBRARY), method=True,
        split=Split.AXIS),
    Row("numpy.cumprod", Kind.ARRAY, _ALONG, (Inline(cumprod, When.ONE_PASS), LIBRARY),
        method=True),
    Row("numpy.diff", Kind.ARRAY, "vector | matrix, 2, 0 | vector, prepend=vector",
        (PRIMITIVE, LIBRARY), split=Split.LAST_AXIS),
    Row("numpy.ediff1d", Kind.ARRAY, "vector | matrix", (Inline(ediff1d),)),
    Row("numpy.gradient", Kind.ARRAY,
        "vector | matrix, 0.5 | matrix, 2, 0.5 | cube, axis=1 | vector, edge_order=2",
        (Inline(gradient), LIBRARY), workspace=2),
    Row("numpy.unwrap", Kind.ARRAY, "vector", (LIBRARY,), workspace=4, gpu_needs=Needs.FLOATS),
)  # fmt: skip
