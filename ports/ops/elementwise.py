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

if TYPE_CHECKING:
    import numpy as np

UFUNC = (Primitive("ufunc", (OWN_NAME,)),)
_UNARY, _BINARY = "matrix | number", "matrix, matrix | vector, number | number, number"


def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(np.imag(z), np.real(z))
    return radians * (180 / np.pi) if deg else radians


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    b = b * 1.0
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


def sinc(x: Any) -> Any:
    assert isinstance(x, float)
    return np.float64(1) if x == 0 else np.sin(np.pi * x) / (np.pi * x)


def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return lambda *args, function=pyfunc, types=otypes: each_element(function, types, args)


def call_vectorized(vectorized: Any, *args: Any) -> Any:
    """For one that was made outside the region."""
    assert vectorized.signature is None
    if vectorized.otypes is None:
        return each_element(vectorized.pyfunc, None, args)
    assert len(vectorized.otypes) == 1 and vectorized.otypes[0] == "d"
    return each_element(vectorized.pyfunc, [float], args)


def each_element(function: Any, types: Any, args: Any) -> Any:
    """NumPy learns the result's type from a first call, and then passes Python's own numbers."""
    spread = broadcast(args, common_zeros(args))
    if types is None:
        first = function(*elements(spread, 0, False))
        results = np.full(spread[0].size, first)
        assert isinstance(first, (bool, np.bool_)) == isinstance(results[0], np.bool_)
        assert isinstance(first, (float, np.floating)) == isinstance(results[0], np.floating)
    else:
        (dtype,) = types
        results = np.empty(spread[0].size, dtype)
    for at in range(len(results)):
        results[at] = function(*elements(spread, at, True))
    return np.array(np.reshape(results, common_zeros(args).shape))


def common_zeros(args: Any) -> Any:
    return np.isnan(args[0]) & False | (common_zeros(args[1:]) if args[1:] else False)


def broadcast(args: Any, zeros: Any) -> tuple[Any, ...]:
    """Each as a vector."""
    return (
        (np.ravel(np.where(zeros, args[0], args[0])), *broadcast(args[1:], zeros)) if args else ()
    )


def elements(vectors: Any, at: int, python: bool) -> tuple[Any, ...]:
    if not vectors:
        return ()
    element = vectors[0][at].item() if python else vectors[0][at]
    return (element, *elements(vectors[1:], at, python))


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
    Row("numpy.divmod", Kind.ARRAY, _BINARY, gpu_differs="CuPy's is inexact for floats"),
    Row("numpy.cbrt", Kind.ELEMENTWISE, _UNARY),
    Row("numpy.heaviside", Kind.ELEMENTWISE, _BINARY),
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
    Row("numpy.ndarray.item", Kind.PYTHON, "vector[0]", (PRIMITIVE,)),
    Row("numpy.ndarray.conjugate conj", Kind.ELEMENTWISE, _UNARY, (Primitive("conjugate"),),
        access=Access.VIEWS),
    Row("numpy.dtype", Kind.PYTHON, "float | vector.dtype", (PRIMITIVE,)),
    Row("numpy.finfo iinfo", Kind.PYTHON, "vector.dtype", (Primitive("limits", (OWN_NAME,)),)),

    Row("numpy.real imag", Kind.ELEMENTWISE, _UNARY, (Primitive("part", (OWN_NAME,)),),
        access=Access.VIEWS),
    Row("numpy.where", Kind.ELEMENTWISE, "mask, vector, vector | mask, vector, number | mask",
        (PRIMITIVE, LIBRARY)),
    Row("numpy.select", Kind.ARRAY, "[mask, mask], [vector, vector] | [mask], [vector], number",
        (PRIMITIVE,)),
    Row("numpy.clip", Kind.ELEMENTWISE, "matrix, number, number | vector, None, vector",
        (PRIMITIVE,), method=True),
    Row("numpy.round", Kind.ELEMENTWISE, "matrix | matrix, 2 | matrix, -1", (PRIMITIVE, LIBRARY),
        method=True),
    Row("numpy.around", Kind.ELEMENTWISE, "matrix | number, 2", (Primitive("round"),)),
    Row("numpy.isclose", Kind.ELEMENTWISE, "matrix, matrix | number, number",
        (Inline(isclose, When.NUMBER), LIBRARY)),
    Row("numpy.angle", Kind.ELEMENTWISE, "matrix | number, deg=True", (Inline(angle),)),
    Row("numpy.sinc", Kind.ELEMENTWISE, _UNARY, (Inline(sinc, When.NUMBER), LIBRARY)),
    Row("numpy.nan_to_num", Kind.ELEMENTWISE, "matrix", (LIBRARY,), access=Access.VIEWS_IF_ASKED),
    Row("numpy.real_if_close", Kind.ARRAY, "matrix", access=Access.VIEWS),
    Row("numpy.vectorize", Kind.ARRAY, "abs)(matrix | max, otypes=[float])(vector, number",
        (Inline(vectorize),), access=Access.CALLS_BACK),
    Row("numpy.frompyfunc apply_along_axis", Kind.ARRAY, access=Access.CALLS_BACK),
)  # fmt: skip
