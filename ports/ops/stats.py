"""Statistics of samples, and distances."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, Inline, Kind, Needs, Row

if TYPE_CHECKING:
    import numpy as np


def gaps(u: Any, v: Any) -> Any:
    difference = np.asarray(u) - np.asarray(v)
    assert difference.ndim == 1
    return difference


def euclidean(u: Any, v: Any) -> Any:
    difference = gaps(u, v)
    distance = np.linalg.norm(difference)
    assert math.isfinite(distance) and isinstance(difference[0] * 1.0, float)
    return float(distance) if isinstance(difference[0], float) else distance  # as BLAS gives it


def sqeuclidean(u: Any, v: Any) -> Any:
    return np.sum(gaps(np.asarray(u) * 1.0, np.asarray(v) * 1.0) ** 2)


def cityblock(u: Any, v: Any) -> Any:
    return np.sum(np.abs(gaps(u, v)))


def chebyshev(u: Any, v: Any) -> Any:
    return max(np.abs(gaps(u, v)))


def cosine(u: Any, v: Any) -> Any:
    return np.clip(1.0 - np.dot(u, v) / math.sqrt(np.dot(u, u) * np.dot(v, v)), 0.0, 2.0)


def length_of(differences: Any, metric: str) -> Any:
    """Along the last axis."""
    assert differences.shape[-1] > 0
    if metric == "cityblock":
        return np.sum(np.abs(differences), -1)
    if metric == "sqeuclidean":
        return np.sum(differences * differences, -1)
    assert metric == "euclidean"
    return np.sqrt(np.sum(differences * differences, -1))


def points(given: Any) -> Any:
    assert np.asarray(given).ndim == 2 and np.asarray(given).dtype.kind != "c"
    return np.asarray(given, float)


def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    first, second = points(XA), points(XB)
    assert first.shape[1] == second.shape[1]
    return length_of(first[:, None] - second[None], metric)


def squareform(X: Any) -> Any:
    assert X.ndim == 1 and len(X) > 0
    side = (math.isqrt(8 * len(X) + 1) + 1) // 2
    assert side * (side - 1) == 2 * len(X)
    square = np.zeros((side, side), X.dtype)
    for row in range(side):
        for column in range(side):
            first, second = np.minimum(row, column), np.maximum(row, column)  # no check is needed
            if first < second:
                square[row, column] = X[first * (2 * side - first - 3) // 2 + second - 1]
    return square


def distance_matrix(x: Any, y: Any) -> Any:
    assert np.asarray(x).dtype == np.dtype(float) and np.asarray(y).dtype == np.dtype(float)
    return cdist(x, y)


ROWS = (
    *(Row(f"scipy.spatial.distance.{one.__name__}", Kind.ARRAY, "vector, vector", (Inline(one),))
        for one in (euclidean, sqeuclidean, cityblock, chebyshev, cosine)),
    Row("scipy.spatial.distance.cdist", Kind.ARRAY,
        """matrix, matrix[1:] | matrix, matrix, 'cityblock' | matrix, matrix, 'sqeuclidean'
        | matrix, matrix, 'cosine'""", (Inline(cdist), LIBRARY), workspace=2,
        gpu_helper="all_distances"),
    Row("scipy.spatial.distance.pdist", Kind.ARRAY, "square | matrix, 'cosine'", (LIBRARY,),
        workspace=6, gpu_helper="pair_distances"),
    Row("scipy.spatial.distance.squareform", Kind.ARRAY, "matrix[:2, :3].flatten()",
        (Inline(squareform),)),
    Row("scipy.spatial.distance_matrix", Kind.ARRAY, "matrix, matrix", (Inline(distance_matrix),)),
    Row("numpy.corrcoef cov", Kind.ARRAY, "matrix", (LIBRARY,), workspace=2,
        gpu_needs=Needs.ELEMENTS),
    Row("scipy.stats.zscore entropy", Kind.ARRAY, "vector | matrix, axis=1", (LIBRARY,),
        workspace=2, gpu_needs=Needs.FLOATS),
    Row("scipy.stats.skew kurtosis sem rankdata", Kind.ARRAY, "vector", (LIBRARY,)),
)  # fmt: skip
