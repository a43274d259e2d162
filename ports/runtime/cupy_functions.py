"""NumPy's functions on CuPy's arrays, where CuPy's own would answer differently, or slowly.

Where one of these raises, NumPy makes the call.
"""

import importlib
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.axis_reductions import along_axis
from ports.runtime.kernel_guards import require


def cast_like_numpy(array: Any, dtype: Any, order: str = "K", copy: bool = True) -> Any:
    """C does not define the conversion of a float that the integer type cannot hold."""
    if array.dtype.kind == "f" and np.dtype(dtype).kind in "iu" and array.size:
        limits = np.iinfo(dtype)
        fits = limits.min - 1 < float(array.min()) <= float(array.max()) < limits.max + 1
        require(fits, "a GPU converts these floats to other integers")
    return array.astype(dtype, order=order, copy=copy)


def converting(function: Callable[..., Any]) -> Callable[..., Any]:
    """For `array`, `asarray` and their like."""

    def convert(a: Any, dtype: Any = None) -> Any:
        array = function(a)
        return array if dtype is None else cast_like_numpy(array, dtype, copy=False)

    return convert


def in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that NumPy 1 computes in double precision, whatever it is given."""

    def widened(a: Any, *args: Any, **options: Any) -> Any:
        if np.__version__.startswith("1.") and a.dtype.char in "efF":
            a = a.astype(np.promote_types(a.dtype, np.float64))
        return function(a, *args, **options)

    return widened


def as_bool(function: Callable[..., Any]) -> Callable[..., bool]:
    return lambda *args, **options: bool(function(*args, **options))


def own_method(name: str) -> Callable[..., Any]:
    return lambda a, *args, **options: getattr(a, name)(*args, **options)


def reducing(name: str) -> Callable[..., Any]:
    def reduce(a: Any, axis: Any = None, **options: Any) -> Any:
        return getattr(a if axis is None else along_axis(a), name)(axis, **options)

    return reduce


def elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy keeps Fortran order, and takes a `where`. CuPy's ufuncs do neither."""

    def compute(*args: Any, out: Any = None, where: Any = True, **options: Any) -> Any:
        if where is not True:
            cp.copyto(out, function(*args, **options), where=cp.asarray(where))
            return out
        if out is not None:
            return function(*args, out=out, **options)
        result = function(*args, **options)
        if getattr(result, "ndim", 0) > 1:
            grids = [each.flags for each in args if getattr(each, "ndim", 0) > 1]
            if all(flags.f_contiguous and not flags.c_contiguous for flags in grids):
                return result if result.flags.f_contiguous else result.T.copy().T
        return result

    return compute


def with_narrow_pivots(lu_solve: Callable[..., Any]) -> Callable[..., Any]:
    """CuPy reads them as 32-bit, whatever their type."""
    return lambda lu_and_piv, b, trans=0: lu_solve(
        (lu_and_piv[0], lu_and_piv[1].astype(np.int32)), b, trans
    )


def unless_solved(cg: Callable[..., Any]) -> Callable[..., Any]:
    """SciPy takes no step from a guess that is good enough. CuPy always takes one."""

    def solve(A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
        if x0 is not None and (length := float(cp.linalg.norm(b))):
            enough = max(options.get("atol", 0.0), options.get("rtol", 1e-5) * length)
            if float(cp.linalg.norm(b.ravel() - A @ x0.ravel())) < enough:
                return x0.ravel().astype(np.result_type(A.dtype, b.dtype)), 0
        return cg(A, b, x0, **options)

    return solve


def convolving(function: Callable[..., Any]) -> Callable[..., Any]:
    """CuPy can choose the method for one dimension only."""

    def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
        return function(in1, in2, mode, "direct" if method == "auto" and in1.ndim > 1 else method)

    return convolve


def in_c_order(name: str) -> Callable[..., Any]:
    """The orders "A" and "K" depend on strides, which CuPy chooses differently."""

    def method(a: Any, *args: Any, **options: Any) -> Any:
        orders = [each for each in (*args, *options.values()) if isinstance(each, str)]
        require({"C", "F"}.issuperset(orders), "this order depends on strides")
        return getattr(a, name)(*args, **options)

    return method


def stable_argsort(a: Any, axis: Any = -1, kind: Any = None, stable: bool = False) -> Any:
    """CuPy's sort is stable. Integers are often equal, so NumPy's own order of them shows."""
    is_promised = stable or kind in ("stable", "mergesort")
    require(is_promised or a.dtype.kind == "f", "CuPy leaves equal keys in another order")
    return cp.argsort(a, axis)


def any_sort(a: Any, axis: Any = -1, kind: Any = None, stable: bool = False) -> Any:
    return cp.sort(a, axis)


def remainder(x1: Any, x2: Any, out: Any = None) -> Any:
    """For floats CuPy starts from `floor(x / y)`, and so has `1 % 0.1` near 0, not 0.1."""
    if not _are_floats(x1, x2):
        return _stored(x1 % x2, out)
    rest, overshot = _truncated_remainder(x1, x2)
    return _stored(cp.copysign(cp.where(overshot, rest + x2, rest), x2), out)


def floor_divide(x1: Any, x2: Any, out: Any = None) -> Any:
    """For floats CuPy gives `floor(x / y)`, and so has `1 // 0.1` as 10, not 9."""
    if not _are_floats(x1, x2):
        return _stored(x1 // x2, out)
    rest, overshot = _truncated_remainder(x1, x2)
    return _stored(cp.where(cp.equal(x2, 0), x1 / x2, cp.rint((x1 - rest) / x2) - overshot), out)


def _are_floats(*operands: Any) -> bool:
    return np.result_type(*(getattr(item, "dtype", item) for item in operands)).kind == "f"


def _truncated_remainder(x: Any, y: Any) -> tuple[Any, Any]:
    """C's exact remainder, and where it has not the divisor's sign, as Python's must."""
    rest = cp.fmod(x, y)
    return rest, (rest != 0) & ((rest < 0) != (y < 0))


def _stored(result: Any, out: Any) -> Any:
    if out is None:
        return result
    cp.copyto(out, result)
    return out


def checked_item(array: Any, key: Any) -> Any:
    """An index out of range raises, where CuPy's would wrap."""
    return array[_key_in_range(array, key)]


def checked_store(array: Any, key: Any, values: Any) -> None:
    """Of repeated stores the last wins. CuPy would copy overlapping memory with `memcpy`."""
    key = tuple(_apart_from(array, part) for part in _key_in_range(array, key))
    if not isinstance(values, cp.ndarray):
        cell = np.empty(1, array.dtype)
        cell[0] = values  # which raises if NumPy's store would
        array[key] = cell[0]
        return
    array[key] = values = _apart_from(array, cast_like_numpy(values, array.dtype, copy=False))
    # Where an index repeats with different values, one of them is not there now.
    if any(map(_is_index_array, key)) and not (array[key] == values).all():
        places = cp.arange(array.size).reshape(array.shape)[key]
        values, places = cp.broadcast_to(values, places.shape).ravel(), places.ravel()
        order = cp.argsort(places)  # CuPy's sort is stable
        places = places[order]
        last = cp.concatenate([places[1:] != places[:-1], cp.ones(1, bool)])
        array[cp.unravel_index(places[last], array.shape)] = values[order[last]]


def checked_take(a: Any, indices: Any, axis: int | None = None) -> Any:
    indices = cp.asarray(indices)
    require(indices.dtype.kind in "iub", "the indices are not integers")
    indices = indices.astype(np.intp, copy=False)
    _check_range(indices, a.size if axis is None else a.shape[axis])
    return a.take(indices, axis)


def checked_take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    _check_range(indices, arr.size if axis is None else arr.shape[axis])
    return cp.take_along_axis(arr, indices, axis)


def checked_put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    key = list(cp.ix_(*map(cp.arange, arr.shape)))
    key[axis] = indices
    checked_store(arr, tuple(key), values)


def checked_at(ufunc: Any) -> Callable[..., None]:
    def at(a: Any, indices: Any, b: Any) -> None:
        if ufunc is cp.subtract and a.dtype.kind == "f":  # CuPy has only `add` for these
            cp.add.at(a, _key_in_range(a, indices), 0.0 - b)
        else:
            ufunc.at(a, _key_in_range(a, indices), b)

    return at


def _key_in_range(array: Any, key: Any) -> tuple[Any, ...]:
    parts = [
        cp.asarray(part) if isinstance(part, (list, tuple, range)) else part
        for part in (key if isinstance(key, tuple) else (key,))
    ]
    widths = [_axes_indexed(part) for part in parts]
    axis = 0
    for part, width in zip(parts, widths, strict=True):
        if _is_index_array(part):
            _check_range(part, array.shape[axis])
        axis += array.ndim - sum(widths) if part is Ellipsis else width
    return tuple(parts)


def _check_range(indices: Any, size: int) -> None:
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise IndexError(f"an index is out of bounds for an axis with size {size}")


def _apart_from(array: Any, part: Any) -> Any:
    """Something that a store into `array` cannot change on the way, as it would in `a[a] = b`."""
    shares = isinstance(part, cp.ndarray) and cp.may_share_memory(array, part)
    return part.copy() if shares else part


def _is_index_array(part: Any) -> bool:
    return isinstance(part, cp.ndarray) and part.dtype.kind != "b"


def _axes_indexed(part: Any) -> int:
    if isinstance(part, cp.ndarray) and part.dtype.kind == "b":
        return int(part.ndim)
    return 0 if part is None or part is Ellipsis else 1


def normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return importlib.import_module("cupyx.scipy.special").ndtr(_standardised(x, loc, scale))


def normal_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standardised(x, loc, scale)
    return cp.exp(-(z * z) / 2) / (2 * np.pi) ** 0.5 / cp.asarray(scale)


def _standardised(*given: Any) -> Any:
    """As in SciPy, the result is in double precision, and a scale must be positive."""
    x, loc, scale = map(cp.asarray, given)
    return cp.where(scale > 0, (x - loc) / scale, np.nan).astype(float, copy=False)
