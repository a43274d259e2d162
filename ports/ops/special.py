"""SciPy's special functions."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, OWN_NAME, Inline, Kind, Needs, Primitive, Row, Split

if TYPE_CHECKING:
    import numpy as np
    from scipy import special

_UNARY, _ALONG = "matrix | number", "matrix | matrix, axis=1"
_UNTRIED = "CuPy's has another algorithm"
_IN_ANY_KERNEL = (Primitive("special", (OWN_NAME,)),)
# Only a CPU's kernels can call SciPy's own code, so large arrays go to the library.
_IN_CPU_KERNEL = (Primitive("special_on_few", (OWN_NAME,)), LIBRARY)


def is_wide(x: Any) -> bool:
    """Not so for small integers, for which SciPy's versions choose different precisions."""
    return (np.positive(x) * np.float32(1)).dtype == (np.positive(x) * 1.0).dtype


def expit(x: Any) -> Any:
    assert is_wide(x)
    return 1 / (1 + np.exp(x * -1.0))  # negating an integer may wrap


def ndtr(x: Any) -> Any:
    assert is_wide(x)
    return special.erfc(x * -0.7071067811865476) / 2


def logit(x: Any) -> Any:
    """The second form keeps its digits near a half."""
    assert is_wide(x)
    p = x * 1.0
    return np.where(abs(p - 0.5) > 0.2, np.log(p / (1 - np.positive(p))), 2 * np.arctanh(2 * p - 1))


def xlogy(x: Any, y: Any) -> Any:
    assert is_wide(x) and is_wide(y)
    return np.where((x == 0) & ~np.isnan(y), 0.0, x * np.log(y * 1.0))


def softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


def log_softmax(x: Any, axis: Any = None) -> Any:
    top = np.max(x, axis, keepdims=True)
    assert np.all(np.isfinite(top)) and x.dtype.kind == "f"
    return x - top - np.log(np.sum(np.exp(x - top), axis, keepdims=True))


def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    top = np.max(a, axis, keepdims=True) * 1.0
    assert np.all(np.isfinite(top))
    others = np.sum(np.where(a == top, 0.0, np.exp(a - top)), axis, keepdims=keepdims)
    ties = np.sum((a == top) + 0 * top, axis, keepdims=keepdims)
    return np.log1p(others / ties) + np.log(ties) + np.max(top, axis, keepdims=keepdims)


def factorial(n: Any) -> Any:
    assert np.positive(n).dtype == np.dtype(int) and np.size(n) > 0
    return np.where(n < 0, 0.0, special.gamma(np.maximum(n, 0) + 1.0))


def comb(N: Any, k: Any) -> Any:
    assert np.positive(N).dtype == np.dtype(int) and np.positive(k).dtype == np.dtype(int)
    return np.where((k <= N) & (N >= 0) & (k >= 0), special.binom(N, k), 0.0)


ROWS = (
    Row("scipy.special.erf erfc erfcx erfinv erfcinv ndtri gamma j0 j1 y0 y1 i0 i1",
        Kind.ELEMENTWISE, _UNARY, _IN_ANY_KERNEL),
    Row("scipy.special.gammaln", Kind.ELEMENTWISE, _UNARY, (Primitive("special", ("lgamma",)),)),
    Row("""scipy.special.psi k0 k1 k0e k1e i0e i1e exp1 expi exprel ellipk ellipe dawsn log_ndtr
        loggamma rgamma entr spence""", Kind.ELEMENTWISE, "large | number", _IN_CPU_KERNEL,
        gpu_needs=Needs.FLOATS),
    Row("scipy.special.digamma", Kind.ELEMENTWISE, "large | number",
        (Primitive("special_on_few", ("psi",)), LIBRARY), gpu_needs=Needs.FLOATS),
    Row("""scipy.special.jv yv iv kv ive kve binom gammainc gammaincc stdtr rel_entr
        poch hyp0f1 struve""", Kind.ELEMENTWISE, "large, large | number, number", _IN_CPU_KERNEL,
        gpu_needs=Needs.FLOATS),
    Row("scipy.special.gammaincinv gammainccinv stdtrit", Kind.ELEMENTWISE,
        "large, 0.3 | number, number", _IN_CPU_KERNEL, gpu_differs=_UNTRIED),
    Row("scipy.special.betaincinv", Kind.ELEMENTWISE, "large, large, 0.3 | number, number, 0.6",
        _IN_CPU_KERNEL, gpu_differs=_UNTRIED),
    Row("scipy.special.beta betaln", Kind.ELEMENTWISE, "large, large | number, number",
        _IN_CPU_KERNEL, gpu_differs="CuPy's gives NaN at some poles"),
    Row("scipy.special.jn", Kind.ELEMENTWISE, "count, large | count, number",
        (Primitive("special_on_few", ("jv",)), LIBRARY)),
    Row("scipy.special.betainc hyp1f1 voigt_profile", Kind.ELEMENTWISE,
        "large, large, 0.5 | number, number, number", _IN_CPU_KERNEL, gpu_needs=Needs.FLOATS),
    *(Row(f"scipy.special.{one.__name__}", Kind.ELEMENTWISE, _UNARY, (Inline(one),))
        for one in (expit, ndtr, logit)),
    Row("scipy.special.xlogy", Kind.ELEMENTWISE, "vector, vector", (Inline(xlogy),)),
    Row("scipy.special.factorial", Kind.ELEMENTWISE, "indices | count", (Inline(factorial),)),
    Row("scipy.special.comb", Kind.ELEMENTWISE, "indices, indices | 5, count", (Inline(comb),)),
    Row("scipy.special.softmax", Kind.ARRAY, _ALONG, (Inline(softmax),), workspace=2),
    Row("scipy.special.log_softmax", Kind.ARRAY, _ALONG, (Inline(log_softmax),), workspace=2),
    Row("scipy.special.logsumexp", Kind.REDUCTION, f"{_ALONG} | matrix, 0, keepdims=True",
        (Inline(logsumexp),)),
    Row("scipy.special.*", Kind.ARRAY, split=Split.ELEMENTWISE),
)  # fmt: skip
