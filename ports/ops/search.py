"""Sorting, searching, counting, and looking values up in tables."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.ordering import sort_in_place
from ports.ops.row import (
    LIBRARY,
    PRIMITIVE,
    Access,
    Inline,
    Kind,
    Needs,
    Row,
    Split,
    When,
)

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import constant, first_items, is_on_cpu

FEW_LABELS = 8
_OTHER_ORDER = "CuPy leaves the elements in another order"


def sorted_array(a: Any, axis: Any = -1) -> Any:
    if axis is not None and np.ndim(a) == 2:
        lines = np.array(np.moveaxis(np.asarray(a), axis, 1))
        for line in lines:
            sort_in_place(line)
        return np.array(np.moveaxis(lines, 1, axis))
    assert axis is None or (np.ndim(a) == 1 and axis in (0, -1))
    values = np.array(a).flatten()
    sort_in_place(values)
    return values


def order_of(a: Any, *, kind: Any = None) -> Any:
    """By insertion. Where keys are equal only a stable sort promises an order."""
    keys, order = np.asarray(a), np.empty(len(a), int)
    assert keys.dtype.kind == "f" or kind in ("stable", "mergesort")  # integers often tie
    for new in range(len(keys)):
        assert not math.isnan(keys[new])
        place = new
        while place > 0 and keys[order[place - 1]] > keys[new]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = new
        if kind not in ("stable", "mergesort"):
            assert place == 0 or keys[order[place - 1]] != keys[new]
    return order


def few_in_order(a: Any, wanted: int, is_last: bool) -> Any:
    """One end of `argsort(a)`. One more is found, since it may not tie with the others."""
    keys = np.asarray(a)
    assert keys.dtype.kind == "f" and int(is_last) <= wanted < len(keys)
    order, least = np.zeros(wanted + 1, int), np.full(wanted + 1, np.inf)
    for new in range(len(keys)):
        key, place = -keys[new] if is_last else keys[new], wanted
        assert key < math.inf
        if key < least[wanted]:
            while place > 0 and least[place - 1] > key:
                order[place], least[place] = order[place - 1], least[place - 1]
                place -= 1
            order[place], least[place] = new, key
    if not is_on_cpu():
        assert np.all(least[1:] > least[:-1])
    elif not np.all(least[1:] > least[:-1]):  # only NumPy knows its order of equal keys
        order[:] = np.argsort(keys, -1)[:: -1 if is_last else 1][: wanted + 1]
    return order[::-1] if is_last else order


def sort_array_in_place(a: Any) -> None:
    a[...] = np.sort(a)


def flatnonzero(a: Any) -> Any:
    flat = np.ravel(a)
    if is_on_cpu():
        return np.asarray(np.arange(len(flat)).reshape(np.shape(a))[np.asarray(a) != 0])
    found, count = np.empty(len(flat), int), 0
    for at in range(len(flat)):
        if flat[at]:
            found[count] = at
            count += 1
    return first_items(found, count)


def nonzero(a: Any) -> Any:
    found = flatnonzero(a)
    if np.ndim(a) == 1:
        return (found,)
    if np.ndim(a) == 2:
        return found // np.shape(a)[1], found % np.shape(a)[1]
    _, rows, columns = np.shape(a)
    return found // (rows * columns), found // columns % rows, found % columns


def argwhere(a: Any) -> Any:
    return np.stack(nonzero(a), 1)


def unique(ar: Any, *, return_counts: bool = False, return_inverse: bool = False) -> Any:
    """Labels are found by a few passes that have no branches. Anything else is sorted."""
    given = np.asarray(ar)
    values = given.flatten()
    assert values.dtype.kind != "c"
    kinds, counts = np.empty(len(values), values.dtype), np.empty(len(values), int)
    count = seen = 0
    if is_on_cpu() and len(values) > FEW_LABELS:
        least, top = np.min(values), np.max(values)
        while seen < len(values) and count < FEW_LABELS:
            kinds[count], counts[count] = least, np.count_nonzero(values == least)
            seen, count = seen + int(counts[count]), count + 1
            least = np.min(np.where(values > least, values, top))
    if seen < len(values):
        sort_in_place(values)
        count = 0
        for at in range(len(values)):
            if at == 0 or values[at] != values[at - 1]:
                kinds[count], counts[count] = values[at], 0
                count += 1
            counts[count - 1] += 1
    found: Any = (first_items(kinds, count),)
    if constant(return_inverse):
        found += (searchsorted(found[0], given),)
    if constant(return_counts):
        found += (first_items(counts, count),)
    return found if found[1:] else found[0]


def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = unique(ar1)
    return values[flatnonzero(isin(values, ar2, invert=True))]


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    values = np.asarray(x)
    assert values.ndim == 1 and values.dtype.kind in ("i", "u") and minlength >= 0
    assert values.dtype != np.dtype("uint64")
    length = 0
    if len(values) > 0:
        least, top = int(values.min()), int(values.max())
        assert least >= 0 and top < 2**24
        length = max(min(top, 2**24), 0) + 1
    if values.itemsize == 1:
        counts = first_items(np.zeros(max(256, minlength), int), max(length, minlength))
    else:
        counts = np.zeros(max(length, minlength), int)
    if weights is None:
        for at in range(len(values)):
            counts[values[at]] += 1
        return counts
    totals, shares = np.zeros(len(counts)), np.asarray(weights)
    assert len(values) > 0 and shares.shape == values.shape and shares.dtype.kind != "c"
    for at in range(len(values)):
        totals[values[at]] += shares[at]
    return totals


def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    assert np.ndim(element) > 0
    sought = np.ravel(test_elements)
    return np.any(np.asarray(element)[..., None] == sought, -1) != invert


def bisect_left(items: Any, sought: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < sought:
            low = middle + 1
        else:
            high = middle
    return low


def bisect_right(items: Any, sought: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if sought < items[middle]:
            high = middle
        else:
            low = middle + 1
    return low


def at_each(function: Any, x: Any, dtype: str) -> Any:
    flat = np.ravel(x)
    values = np.empty(len(flat), dtype)
    for at in range(len(flat)):
        values[at] = function(flat[at])
    return np.array(np.reshape(values, np.asarray(x).shape))


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if np.ndim(v):
        return at_each(lambda one: searchsorted(a, one, side), v, "int64")
    assert not math.isnan(v) and not math.isnan(a[-1])
    sought = np.array([v])[0]  # no longer one of Python's numbers, which would yield to `a`
    if side == "left":
        return np.int64(bisect_left(a, sought))
    assert side == "right"
    return np.int64(bisect_right(a, sought))


def digitize(x: Any, bins: Any) -> Any:
    assert np.all(np.diff(bins) >= 0)
    return searchsorted(bins, x, "right")


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    assert len(xp) == len(fp)
    if np.ndim(x):
        knots, heights = np.asarray(xp), np.asarray(fp)
        return at_each(lambda one: interp(one, knots, heights, left, right), x, "float64")
    if left is not None and x < xp[0]:
        return np.float64(left)
    if right is not None and x > xp[-1]:
        return np.float64(right)
    at = int(searchsorted(xp, x, "right")) - 1
    value = float(fp[max(at, 0)])
    if 0 <= at < len(xp) - 1:
        slope = (float(fp[at + 1]) - value) / (float(xp[at + 1]) - float(xp[at]))
        assert math.isfinite(slope)
        value = slope * (float(x) - float(xp[at])) + value
    return np.float64(value)


def polyval(p: Any, x: Any) -> Any:
    assert isinstance(x, float)
    value = np.float64(0)
    for coefficient in p:
        value = value * x + coefficient
    return value


def polyval_of_array(p: Any, x: Any) -> Any:
    assert len(p) > 0
    flat = np.ravel(x)
    values = np.zeros(len(flat), (flat * np.asarray(p)[0]).dtype)
    for at in range(len(flat)):
        value = values[at]
        for coefficient in np.asarray(p):
            value = value * flat[at] + coefficient
        values[at] = value
    return np.array(np.reshape(values, x.shape))


def rising_polyval(x: Any, c: Any) -> Any:
    coefficients = np.asarray(c)[::-1]
    assert coefficients.ndim == 1 and coefficients.dtype == np.dtype(float) and len(c) > 0
    return np.polyval(coefficients, x * 1.0)


ROWS = (
    Row("numpy.sort", Kind.ARRAY, "vector | matrix | matrix, 0 | matrix, axis=None",
        (Inline(sorted_array, When.WINDOW), LIBRARY), split=Split.LAST_AXIS, workspace=3),
    Row("numpy.argsort", Kind.ARRAY, "vector, kind='stable' | matrix, kind='mergesort' | vector",
        (Inline(order_of, When.FLAT_WINDOW), LIBRARY), method=True, split=Split.LAST_AXIS,
        workspace=5.5,
        gpu_differs="CuPy orders equal keys differently; ask for kind='stable'"),
    Row("numpy.partition", Kind.ARRAY, "vector, 2", (LIBRARY,), workspace=3,
        gpu_differs=_OTHER_ORDER),
    Row("numpy.argpartition", Kind.ARRAY, "vector, 2", (LIBRARY,), workspace=5.5,
        gpu_differs=_OTHER_ORDER),
    Row("numpy.ndarray.sort", Kind.ARRAY, "vector | matrix", (Inline(sort_array_in_place),),
        access=Access.WRITES, workspace=3),
    Row("numpy.ndarray.partition", Kind.ARRAY, "vector, 2", access=Access.WRITES, workspace=3),

    Row("numpy.searchsorted", Kind.LOOKUP,
        "rising, vector | rising, number | rising, number, side='right'",
        (Inline(searchsorted, When.IN_LOOP), LIBRARY), method=True, operand=1),
    Row("numpy.digitize", Kind.LOOKUP, "vector, bins | number, bins",
        (Inline(digitize, When.IN_LOOP), LIBRARY), workspace=2),
    Row("numpy.interp", Kind.LOOKUP,
        "vector, rising, vector | number, rising, vector | number, rising, vector, 0, right=1",
        (Inline(interp, When.IN_LOOP), LIBRARY), gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.polyval", Kind.LOOKUP, "vector, matrix | items, number",
        (Inline(polyval, When.NUMBER), Inline(polyval_of_array, When.ARRAY), LIBRARY),
        operand=1,
        gpu_differs="CuPy's has another signature"),
    Row("numpy.polynomial.polynomial.polyval", Kind.LOOKUP, "matrix, vector | number, items",
        (Inline(rising_polyval),)),
    Row("bisect.bisect_right bisect", Kind.PYTHON, "rising, number", (Inline(bisect_right),)),
    Row("bisect.bisect_left", Kind.PYTHON, "rising, number", (Inline(bisect_left),)),
    Row("_bisect.bisect_right", Kind.PYTHON, "items, number", (Inline(bisect_right),)),
    Row("_bisect.bisect_left", Kind.PYTHON, "items, number", (Inline(bisect_left),)),

    Row("numpy.nonzero", Kind.SELECTION, "matrix | vector | cube",
        (Inline(nonzero, When.ONE_PASS), LIBRARY), method=True),
    *(Row(f"numpy.{one.__name__}", Kind.SELECTION, "matrix | vector",
        (Inline(one, When.ONE_PASS), LIBRARY)) for one in (argwhere, flatnonzero)),
    Row("numpy.unique", Kind.SELECTION,
        "matrix | vector, return_counts=True | square, return_inverse=True",
        (Inline(unique, When.FEW_KINDS), LIBRARY), workspace=5.5),
    Row("numpy.bincount", Kind.SELECTION,
        "indices | indices, vector, minlength=8 | indices.astype(np.uint8)",
        (Inline(bincount, When.ONE_PASS), LIBRARY)),
    Row("numpy.setdiff1d", Kind.SELECTION, "vector, vector",
        (Inline(setdiff1d, When.WINDOW), LIBRARY), workspace=5.5, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.intersect1d union1d", Kind.SELECTION, "vector, vector", (LIBRARY,),
        workspace=5.5, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.lexsort", Kind.ARRAY, "matrix", (LIBRARY,), workspace=5.5,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.isin", Kind.ARRAY, "matrix, vector | vector, items, invert=True",
        (Inline(isin, When.WINDOW), LIBRARY)),
    Row("numpy.histogram", Kind.TRANSFORM,
        "vector | vector, rising | vector, count, (-1, 2), weights=vector | matrix, range(4)",
        (PRIMITIVE, LIBRARY),
        access=Access.VIEWS, operand=1, workspace=2),
    Row("numpy.histogram2d", Kind.TRANSFORM, "vector, vector, count", (LIBRARY,), workspace=6,
        gpu_needs=Needs.FINITE_ELEMENTS),
)  # fmt: skip
