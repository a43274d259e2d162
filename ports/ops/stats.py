"""Special functions, distributions, covariances and distances."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, OWN_NAME, Inline, Kind, Needs, Primitive, Row, Split

if TYPE_CHECKING:
    import numpy as np
    from scipy import special

_UNARY = "matrix | number"


def expit(x: Any) -> Any:
    return 1 / (1 + np.exp(x * -1.0))  # negating an integer may wrap


def ndtr(x: Any) -> Any:
    return special.erfc(x * -0.7071067811865476) / 2


def standard_score(x: Any, loc: Any, scale: Any) -> Any:
    """SciPy makes arrays of all three, so none of Python's numbers yields to a narrower type."""
    assert scale > 0
    return np.float64((np.positive(x) - np.positive(loc)) / np.positive(scale))


def normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return ndtr(standard_score(x, loc, scale))


def normal_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.exp(-(standard_score(x, loc, scale) ** 2) / 2) / math.sqrt(2 * math.pi) / scale


ROWS = (
    Row("scipy.special.erf erfc", Kind.ELEMENTWISE, _UNARY, (Primitive("special", (OWN_NAME,)),)),
    Row("scipy.special.expit", Kind.ELEMENTWISE, _UNARY, (Inline(expit),)),
    Row("scipy.special.ndtr", Kind.ELEMENTWISE, _UNARY, (Inline(ndtr),)),
    Row("scipy.special.gammaln", Kind.ELEMENTWISE, _UNARY),
    Row("scipy.special.softmax log_softmax", Kind.ARRAY, "matrix", workspace=2),
    Row("scipy.special.logsumexp", Kind.REDUCTION, "matrix"),
    Row("scipy.special.*", Kind.ARRAY, split=Split.ELEMENTWISE),
    Row("scipy.stats.norm.cdf", Kind.ELEMENTWISE, "matrix | number, number, count",
        (Inline(normal_cdf),), gpu_helper="normal_cdf"),
    Row("scipy.stats.norm.pdf", Kind.ELEMENTWISE, "matrix | number, number, count",
        (Inline(normal_pdf),), gpu_helper="normal_pdf"),
    Row("numpy.corrcoef cov", Kind.ARRAY, "matrix", (LIBRARY,), workspace=2,
        gpu_needs=Needs.ELEMENTS),
    Row("scipy.spatial.distance.cdist", Kind.ARRAY, "matrix, matrix", workspace=2,
        gpu_helper="all_distances"),
    Row("scipy.spatial.distance.pdist", Kind.ARRAY, "matrix", workspace=6,
        gpu_helper="pair_distances"),
)  # fmt: skip
