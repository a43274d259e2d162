"""Ufuncs, conversions and the like, which treat each element alone."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import (
    LIBRARY,
    OWN_NAME,
    PRIMITIVE,
    Access,
    Inline,
    Kind,
    Primitive,
    Row,
    Split,
    When,
)
from ports.ops.search import nonzero

if TYPE_CHECKING:
    import numpy as np

UFUNC = (Primitive("ufunc", (OWN_NAME,)),)
_UNARY, _BINARY = "matrix | number", "matrix, matrix | vector, number | number, number"


def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(np.imag(z), np.real(z))
    return radians * (180 / np.pi) if deg else radians


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    b = np.asarray(b) * 1.0 if isinstance(b, (list, tuple)) else b * 1.0
    near = abs(np.subtract(a, b)) <= atol + rtol * abs(b)
    return near & np.isfinite(np.abs(b)) | np.equal(a, b)


def are_doubles(x1: Any, x2: Any = False) -> bool:
    return bool(np.add(x1, x2).dtype == np.dtype(float))


def sinc(x: Any) -> Any:
    assert are_doubles(x)
    return np.where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x))


def fmax(x1: Any, x2: Any) -> Any:
    return np.where((x1 >= x2) | np.isnan(x2), x1, x2)


def fmin(x1: Any, x2: Any) -> Any:
    return np.where((x1 <= x2) | np.isnan(x2), x1, x2)


def logaddexp(x1: Any, x2: Any) -> Any:
    assert are_doubles(x1, x2)
    gap = np.where(x1 == x2, 0.0, np.abs(np.subtract(x1, x2)))
    return np.maximum(x1, x2) + np.log1p(np.exp(-gap))


def heaviside(x1: Any, x2: Any) -> Any:
    assert are_doubles(x1, x2)
    return np.where(x1 == 0, np.float64(x2), np.maximum(np.sign(np.float64(x1)), 0.0))


def cbrt(x: Any) -> Any:
    """A step of Newton's method makes the roots of whole cubes exact."""
    assert are_doubles(x)
    root = np.copysign(np.abs(x) ** (1 / 3), x)
    return np.where((root == 0) | np.isinf(root), root, root - (root - x / (root * root)) / 3)


def float_power(x1: Any, x2: Any) -> Any:
    assert np.add(x1, x2).dtype.kind != "c"
    return np.power(np.float64(x1), np.float64(x2))


def fmod(x1: Any, x2: Any) -> Any:
    size = np.remainder(np.abs(x1), np.abs(x2 * 1.0))
    assert size.dtype == np.dtype(float) and np.positive(x1).dtype == size.dtype
    return np.copysign(size, x1)


def signbit(x: Any) -> Any:
    assert not np.any(np.isnan(x))
    return np.copysign(1.0, np.float64(x)) < 0


def quotient_and_remainder(x1: Any, x2: Any) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def isscalar(element: Any) -> bool:
    assert isinstance(element, (int, float, complex, np.generic, np.ndarray, list, tuple))
    return not isinstance(element, (np.ndarray, list, tuple))


def reciprocal(x: Any) -> Any:
    assert np.positive(x).dtype.kind == "f"
    return 1 / np.positive(x)


def fix(x: Any) -> Any:
    assert np.positive(x).dtype.kind == "f"
    return np.trunc(x)


def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    assert np.asarray(x).dtype.kind == "f"
    limits = np.finfo(np.asarray(x).dtype)
    highest = limits.max if posinf is None else posinf
    lowest = limits.min if neginf is None else neginf
    limited = np.where(np.isinf(x), np.where(np.greater(x, 0), highest, lowest), x)
    return np.where(np.isnan(x), nan, limited).astype(np.asarray(x).dtype)


def tolist(a: Any) -> Any:
    return [tolist(part) for part in a] if np.ndim(a) else a.item()


def clip(a: Any, *, min: Any = None, max: Any = None) -> Any:
    return np.clip(a, min, max)


def accumulate(ufunc: Any, array: Any, axis: int = 0) -> Any:
    """Smaller integers would be widened by `add`, and not by `maximum`."""
    result = np.array(array)
    assert result.dtype.kind == "f" or result.dtype == np.dtype(int)
    assert ufunc(result, result).dtype == result.dtype
    if axis % result.ndim == 0 or result.ndim > 2:
        lines = np.moveaxis(result, axis, 0) if result.ndim > 2 else result
        for at in range(1, len(lines)):
            lines[at] = ufunc(lines[at - 1], lines[at])
    else:
        for row in range(len(result)):
            for at in range(1, result.shape[1]):
                result[row, at] = ufunc(result[row, at - 1], result[row, at])
    return result


ROWS = (
    Row("""numpy.absolute abs fabs negative positive sign square sqrt exp exp2 expm1 log log2 log10
        log1p sin cos tan arcsin arccos arctan asin acos atan sinh cosh tanh arcsinh arccosh arctanh
        asinh acosh atanh floor ceil trunc rint isnan isinf isfinite radians degrees deg2rad rad2deg
        invert bitwise_not bitwise_invert logical_not conjugate conj""",
        Kind.ELEMENTWISE, _UNARY, UFUNC),
    Row("""numpy.add subtract multiply divide true_divide power pow minimum maximum arctan2 atan2
        hypot copysign less less_equal greater greater_equal equal not_equal logical_and logical_or
        logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift bitwise_left_shift
        bitwise_right_shift""",
        Kind.ELEMENTWISE, _BINARY, UFUNC),
    # CuPy divides floats inexactly in these.
    Row("numpy.floor_divide", Kind.ELEMENTWISE, _BINARY, UFUNC, gpu_helper="floor_divide"),
    Row("numpy.remainder mod", Kind.ELEMENTWISE, _BINARY, UFUNC, gpu_helper="remainder"),
    Row("numpy.divmod", Kind.ARRAY, _BINARY, (Inline(quotient_and_remainder),),
        gpu_differs="CuPy's is inexact for floats"),
    *(Row(f"numpy.{one.__name__}", Kind.ELEMENTWISE, _UNARY, (Inline(one),))
        for one in (cbrt, fix, reciprocal, signbit)),
    *(Row(f"numpy.{one.__name__}", Kind.ELEMENTWISE, _BINARY, (Inline(one),))
        for one in (float_power, fmax, fmin, heaviside, logaddexp)),
    Row("numpy.fmod", Kind.ELEMENTWISE, "indices, indices + 7 | vector, 0.3",
        (Inline(fmod), LIBRARY)),
    Row("numpy.isscalar", Kind.PYTHON, "number | vector", (Inline(isscalar),),
        access=Access.READS_SHAPE),
    Row("numpy.gcd lcm", Kind.ELEMENTWISE, "indices, indices + 7", (LIBRARY,)),
    Row("numpy.ufunc.reduce", Kind.REDUCTION, "matrix | [vector, vector] | matrix, axis=1",
        (Primitive("ufunc_reduce"),)),
    Row("numpy.ufunc.accumulate", Kind.ARRAY, "vector | matrix, 1 | cube, 1",
        (Inline(accumulate),)),
    Row("numpy.ufunc.outer", Kind.ARRAY, "vector, vector", (Primitive("ufunc_outer"),)),
    Row("numpy.ufunc.at", Kind.ARRAY, "vector, indices, number | vector, indices, vector",
        (Primitive("ufunc_at"),), access=Access.WRITES),

    Row("""numpy.bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64
        complex64 complex128 byte short intc intp int_ long ubyte ushort uintc uintp uint
        ulong single double csingle cdouble""",
        Kind.ELEMENTWISE, _UNARY, (Primitive("convert", (OWN_NAME,)),), access=Access.VIEWS),
    Row("numpy.ndarray.astype", Kind.ARRAY, "matrix, np.int32 | matrix, float, copy=False",
        (PRIMITIVE,), access=Access.VIEWS_IF_ASKED, split=Split.ELEMENTWISE),
    Row("numpy.astype", Kind.ARRAY, "matrix, np.int32", access=Access.VIEWS_IF_ASKED,
        split=Split.ELEMENTWISE),
    Row("numpy.ndarray.item", Kind.PYTHON,
        "vector[0] | vector[:1] | matrix, count | matrix, 1, -2 | matrix, (0, 1)", (PRIMITIVE,)),
    Row("numpy.ndarray.tolist", Kind.PYTHON, "vector | matrix", (Inline(tolist),)),
    Row("numpy.ndarray.conjugate conj", Kind.ELEMENTWISE, _UNARY, (Primitive("conjugate"),),
        access=Access.VIEWS),
    Row("numpy.dtype", Kind.PYTHON, "float | vector.dtype", (PRIMITIVE,)),
    Row("numpy.finfo iinfo", Kind.PYTHON, "vector.dtype", (Primitive("limits", (OWN_NAME,)),)),

    Row("numpy.real imag", Kind.ELEMENTWISE, _UNARY, (Primitive("part", (OWN_NAME,)),),
        access=Access.VIEWS),
    Row("numpy.where", Kind.ELEMENTWISE, "mask, vector, vector | mask, vector, number | mask",
        (PRIMITIVE, Inline(nonzero, When.ONE_PASS), LIBRARY)),
    Row("numpy.select", Kind.ARRAY, "[mask, mask], [vector, vector] | [mask], [vector], number",
        (PRIMITIVE,)),
    Row("numpy.clip", Kind.ELEMENTWISE,
        "matrix, number, number | vector, None, vector | vector, min=1",
        (PRIMITIVE, Inline(clip)), method=True),
    Row("numpy.round", Kind.ELEMENTWISE, "matrix | matrix, 2 | matrix, -1", (PRIMITIVE, LIBRARY),
        method=True),
    Row("numpy.around", Kind.ELEMENTWISE, "matrix | number, 2", (Primitive("round"),)),
    Row("numpy.isclose", Kind.ELEMENTWISE,
        "matrix, matrix | number, number | vector, vector, equal_nan=True",
        (Inline(isclose), LIBRARY)),
    Row("numpy.angle", Kind.ELEMENTWISE, "matrix | number, deg=True", (Inline(angle),)),
    Row("numpy.sinc", Kind.ELEMENTWISE, f"{_UNARY} | np.float32(vector)", (Inline(sinc), LIBRARY)),
    Row("numpy.nan_to_num", Kind.ELEMENTWISE, "matrix | number, nan=2, posinf=3 | vector * 1j",
        (Inline(nan_to_num), LIBRARY), access=Access.VIEWS_IF_ASKED),
    Row("numpy.real_if_close", Kind.ARRAY, "matrix", access=Access.VIEWS),
)  # fmt: skip
