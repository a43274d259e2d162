"""Special functions, distributions, covariances and distances."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import (
    LIBRARY,
    OWN_NAME,
    Inline,
    Kind,
    Needs,
    Primitive,
    Row,
    Split,
)

if TYPE_CHECKING:
    import numpy as np
    from scipy import special

_UNARY, _ALONG = "matrix | number", "matrix | matrix, axis=1"
_SCALED = "matrix | number, number, count | vector, loc=vector, scale=vector"


def is_wide(x: Any) -> bool:
    """Not so for small integers, for which SciPy's versions choose different precisions."""
    return (np.positive(x) * np.float32(1)).dtype == (np.positive(x) * 1.0).dtype


def expit(x: Any) -> Any:
    assert is_wide(x)
    return 1 / (1 + np.exp(x * -1.0))  # negating an integer may wrap


def ndtr(x: Any) -> Any:
    assert is_wide(x)
    return special.erfc(x * -0.7071067811865476) / 2


def standard_score(x: Any, loc: Any, scale: Any) -> Any:
    """SciPy makes arrays of all three, so none of Python's numbers yields to a narrower type."""
    assert np.all(scale > 0)
    return np.float64((np.positive(x) - np.positive(loc)) / np.positive(scale))


def normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return ndtr(standard_score(x, loc, scale))


def normal_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.exp(-(standard_score(x, loc, scale) ** 2) / 2) / math.sqrt(2 * math.pi) / scale


def normal_sf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return ndtr(-standard_score(x, loc, scale))


def normal_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    log_density = -(standard_score(x, loc, scale) ** 2) / 2 - math.log(2 * math.pi) / 2
    return log_density - np.log(np.positive(scale))


def exponential_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard_score(x, loc, scale)
    return np.where(z < 0, 0.0, np.exp(-z) / scale)


def uniform_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = standard_score(x, loc, scale)
    return np.where(np.isnan(z), z, np.float64((z >= 0) & (z <= 1)) / scale)


def poisson_pmf(k: Any, mu: Any) -> Any:
    count, mean = np.float64(k), np.float64(mu)
    assert np.all(mean >= 0) and np.all(np.isfinite(count + mean))
    chance = np.exp(xlogy(count, mean) - special.gammaln(count + 1) - mean)
    return np.where((count >= 0) & (np.floor(count) == count), chance, 0.0)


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


def logsumexp(a: Any, axis: Any = None) -> Any:
    top = np.max(a, axis, keepdims=True) * 1.0
    assert np.all(np.isfinite(top))
    others = np.sum(np.where(a == top, 0.0, np.exp(a - top)), axis)
    ties = np.sum((a == top) + 0 * top, axis)
    return np.log1p(others / ties) + np.log(ties) + np.max(top, axis)


def gaps(u: Any, v: Any) -> Any:
    difference = np.asarray(u) - np.asarray(v)
    assert difference.ndim == 1
    return difference


def euclidean(u: Any, v: Any) -> Any:
    difference = gaps(u, v)
    distance = np.linalg.norm(difference)
    assert math.isfinite(distance) and isinstance(difference[0] * 1.0, float)
    return distance


def sqeuclidean(u: Any, v: Any) -> Any:
    return np.sum(gaps(np.asarray(u) * 1.0, np.asarray(v) * 1.0) ** 2)


def cityblock(u: Any, v: Any) -> Any:
    return np.sum(np.abs(gaps(u, v)))


def chebyshev(u: Any, v: Any) -> Any:
    return max(np.abs(gaps(u, v)))


def cosine(u: Any, v: Any) -> Any:
    return np.clip(1.0 - np.dot(u, v) / math.sqrt(np.dot(u, u) * np.dot(v, v)), 0.0, 2.0)


ROWS = (
    Row("scipy.special.erf erfc", Kind.ELEMENTWISE, _UNARY, (Primitive("special", (OWN_NAME,)),)),
    Row("scipy.special.expit", Kind.ELEMENTWISE, _UNARY, (Inline(expit),)),
    Row("scipy.special.ndtr", Kind.ELEMENTWISE, _UNARY, (Inline(ndtr),)),
    Row("scipy.special.gammaln", Kind.ELEMENTWISE, _UNARY, (Primitive("special", ("lgamma",)),)),
    Row("scipy.special.logit", Kind.ELEMENTWISE, _UNARY, (Inline(logit),)),
    Row("scipy.special.xlogy", Kind.ELEMENTWISE, "vector, vector", (Inline(xlogy),)),
    Row("scipy.special.softmax", Kind.ARRAY, _ALONG, (Inline(softmax),), workspace=2),
    Row("scipy.special.log_softmax", Kind.ARRAY, _ALONG, workspace=2),
    Row("scipy.special.logsumexp", Kind.REDUCTION, _ALONG, (Inline(logsumexp),)),
    Row("scipy.special.*", Kind.ARRAY, split=Split.ELEMENTWISE),
    Row("scipy.stats.norm.cdf", Kind.ELEMENTWISE, _SCALED, (Inline(normal_cdf),),
        gpu_helper="normal_cdf"),
    Row("scipy.stats.norm.pdf", Kind.ELEMENTWISE, _SCALED, (Inline(normal_pdf),),
        gpu_helper="normal_pdf"),
    Row("scipy.stats.norm.sf", Kind.ELEMENTWISE, _SCALED, (Inline(normal_sf),)),
    Row("scipy.stats.norm.logpdf", Kind.ELEMENTWISE, _SCALED, (Inline(normal_logpdf),)),
    Row("scipy.stats.expon.pdf", Kind.ELEMENTWISE, _SCALED, (Inline(exponential_pdf),)),
    Row("scipy.stats.uniform.pdf", Kind.ELEMENTWISE, _SCALED, (Inline(uniform_pdf),)),
    Row("scipy.stats.poisson.pmf", Kind.ELEMENTWISE, "indices, vector | count, number",
        (Inline(poisson_pmf),)),
    *(Row(f"scipy.spatial.distance.{one.__name__}", Kind.ARRAY, "vector, vector", (Inline(one),))
        for one in (euclidean, sqeuclidean, cityblock, chebyshev, cosine)),
    Row("numpy.corrcoef cov", Kind.ARRAY, "matrix", (LIBRARY,), workspace=2,
        gpu_needs=Needs.ELEMENTS),
    Row("scipy.spatial.distance.cdist", Kind.ARRAY, "matrix, matrix", workspace=2,
        gpu_helper="all_distances"),
    Row("scipy.spatial.distance.pdist", Kind.ARRAY, "matrix", workspace=6,
        gpu_helper="pair_distances"),
)  # fmt: skip
