"""Statistics of samples, and distances."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, Inline, Kind, Needs, Row, When

if TYPE_CHECKING:
    import numpy as np
    from scipy import special

    from ports.ops.intrinsics import constant, named_tuple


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


def minkowski(u: Any, v: Any, p: Any = 2) -> Any:
    assert 0 < p < math.inf and gaps(u, v).dtype == np.dtype(float)
    distance = np.sum(np.abs(gaps(u, v)) ** p) ** (1 / p)
    assert math.isfinite(distance)
    return distance


def mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    return np.sqrt(np.dot(np.dot(gaps(u, v), VI), gaps(u, v)))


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


def variables(given: Any, are_rows: Any) -> Any:
    values = np.atleast_2d(given)
    assert values.ndim == 2 and values.dtype in (np.dtype(float), np.dtype(int))
    assert are_rows or np.ndim(given) == 1 or len(values) > 1  # NumPy's versions differ on one row
    return np.float64(values if constant(are_rows) or np.ndim(given) == 1 else values.T)


def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    rows = variables(m, rowvar)
    assert y is not None or np.ndim(m) == 2
    joined = rows if y is None else np.concatenate((rows, variables(y, rowvar)))
    freedom = joined.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    assert len(joined) > 1 and freedom > 0  # of one variable, NumPy gives no matrix
    centred = joined - np.mean(joined, 1, keepdims=True)
    return centred @ centred.T * (1 / freedom)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    products = cov(x, y, rowvar)
    spreads = np.sqrt(np.diag(products))
    return np.clip(products / spreads[:, None] / spreads, -1, 1)


def sample(a: Any) -> Any:
    """Where its values are all but equal, SciPy warns."""
    values = np.asarray(a)
    assert values.ndim == 1 and values.dtype in (np.dtype(float), np.dtype(int)) and len(values) > 2
    assert 1e-11 * abs(np.mean(values)) + 1e-100 < np.std(values) < 1e100
    return np.float64(values)


def t_test(statistic: Any, freedom: Any, alternative: str) -> Any:
    assert alternative in ("two-sided", "less", "greater")
    if alternative == "two-sided":
        return named_tuple(statistic=statistic, pvalue=2 * special.stdtr(freedom, -abs(statistic)))
    tail = special.stdtr(freedom, statistic if alternative == "less" else -statistic)
    return named_tuple(statistic=statistic, pvalue=tail)


def ttest_ind(a: Any, b: Any, *, equal_var: bool = True, alternative: str = "two-sided") -> Any:
    one, two = sample(a), sample(b)
    first, second, gap = np.var(one, ddof=1), np.var(two, ddof=1), np.mean(one) - np.mean(two)
    if equal_var:
        freedom = np.float64(len(one) + len(two) - 2)
        pooled = ((len(one) - 1) * first + (len(two) - 1) * second) / freedom
        variance = pooled * (1 / len(one) + 1 / len(two))
    else:
        first, second = first / len(one), second / len(two)
        variance = first + second
        freedom = variance**2 / (first**2 / (len(one) - 1) + second**2 / (len(two) - 1))
    return t_test(gap / np.sqrt(variance), freedom, alternative)


def ttest_1samp(a: Any, popmean: Any, *, alternative: str = "two-sided") -> Any:
    assert np.ndim(popmean) == 0 and np.positive(popmean).dtype in (np.dtype(int), np.dtype(float))
    return t_test((np.mean(sample(a)) - popmean) / sem(a), len(a) - 1, alternative)


def ttest_rel(a: Any, b: Any, *, alternative: str = "two-sided") -> Any:
    assert len(a) == len(b)
    return ttest_1samp(np.subtract(a, b), 0, alternative=alternative)


def line_through(x: Any, y: Any) -> Any:
    """The covariances, the correlation, and the chance of one as strong."""
    products = cov(sample(x), sample(y), bias=True)
    r = products[0, 1] / np.sqrt(products[0, 0] * products[1, 1])
    assert abs(r) < 1 - 1e-6  # or rounding would decide the chance
    freedom = len(x) - 2
    return products, r, t_test(r * np.sqrt(freedom / ((1 - r) * (1 + r))), freedom, "two-sided")[1]


def pearsonr(x: Any, y: Any) -> Any:
    _, r, chance = line_through(x, y)
    return named_tuple(statistic=r, pvalue=chance)


def linregress(x: Any, y: Any) -> Any:
    products, r, chance = line_through(x, y)
    slope = products[0, 1] / products[0, 0]
    error = np.sqrt((1 - r**2) * products[1, 1] / products[0, 0] / (len(x) - 2))
    intercept = np.mean(y) - slope * np.mean(x)
    return named_tuple(slope=slope, intercept=intercept, rvalue=r, pvalue=chance, stderr=error)


def ranks(values: Any) -> Any:
    """With the size of each one's tie. Equal values share the mean of their ranks."""
    found, ties = np.empty(len(values)), np.empty(len(values))
    for at in range(len(values)):
        ties[at] = np.sum(values == values[at])
        found[at] = np.sum(values < values[at]) + (ties[at] + 1) / 2
    return found, ties


def spearmanr(a: Any, b: Any) -> Any:
    return pearsonr(ranks(sample(a))[0], ranks(sample(b))[0])


def mannwhitneyu(x: Any, y: Any, *, alternative: str = "two-sided") -> Any:
    """By the normal approximation, as SciPy has it for samples of more than eight."""
    assert len(x) > 8 and len(y) > 8 and alternative in ("two-sided", "less", "greater")
    found, ties = ranks(np.concatenate((sample(x), sample(y))))
    pairs, count = len(x) * len(y), len(x) + len(y)
    wins = np.sum(found[: len(x)]) - len(x) * (len(x) + 1) / 2
    spread = np.sqrt(pairs / 12 * (count + 1 - np.sum(ties**2 - 1) / (count * (count - 1))))
    lead, sides = wins - pairs / 2, 2 if alternative == "two-sided" else 1
    lead = abs(lead) if sides == 2 else -lead if alternative == "less" else lead
    chance = np.minimum(sides * special.ndtr((0.5 - lead) / spread), 1.0)
    return named_tuple(statistic=wins, pvalue=chance)


def f_oneway(*samples: Any) -> Any:
    count, total, within, between = 0, np.float64(0), np.float64(0), np.float64(0)
    for group in samples:
        count, total = count + len(group), total + np.sum(sample(group))
    for group in samples:
        within += len(group) * np.var(group)
        between += len(group) * (np.mean(group) - total / count) ** 2
    assert len(samples) > 1
    above, below = len(samples) - 1, count - len(samples)
    chance = special.betainc(below / 2, above / 2, within / (within + between))
    return named_tuple(statistic=between / above / (within / below), pvalue=chance)


def chisquare(f_obs: Any, f_exp: Any = None) -> Any:
    counts = np.asarray(f_obs)
    assert counts.ndim == 1 and counts.dtype in (np.dtype(float), np.dtype(int)) and len(counts) > 1
    expected = np.mean(counts) + 0 * counts if f_exp is None else np.asarray(f_exp, float)
    assert expected.shape == counts.shape and np.all(expected > 0)
    assert abs(np.sum(expected) - np.sum(counts)) < 1e-9 * np.sum(expected)
    statistic = np.sum((counts - expected) ** 2 / expected)
    chance = special.gammaincc((len(counts) - 1) / 2, statistic / 2)
    return named_tuple(statistic=statistic, pvalue=chance)


def mode(a: Any) -> Any:
    assert np.ndim(a) == 1 and len(a) > 0 and np.asarray(a).dtype.kind in ("i", "u", "f")
    assert not np.any(np.isnan(a))
    values, counts = np.unique(a, return_counts=True)
    return named_tuple(mode=values[np.argmax(counts)], count=np.max(counts))


def sem(a: Any) -> Any:
    return np.std(sample(a), ddof=1) / math.sqrt(len(a))


def zscore(a: Any) -> Any:
    return (sample(a) - np.mean(a)) / np.std(a)


def skew(a: Any) -> Any:
    return np.mean(zscore(a) ** 3)


def kurtosis(a: Any) -> Any:
    return np.mean(zscore(a) ** 4) - 3


def entropy(pk: Any, *, base: Any = None) -> Any:
    shares = np.asarray(pk) / np.sum(pk)
    assert shares.ndim == 1 and shares.dtype == np.dtype(float) and np.all(shares >= 0)
    assert len(shares) > 0 and (base is None or base > 1)
    nats = -np.sum(special.xlogy(shares, shares))
    return nats if base is None else nats / math.log(base)


ROWS = (
    *(Row(f"scipy.spatial.distance.{one.__name__}", Kind.ARRAY, "vector, vector", (Inline(one),))
        for one in (euclidean, sqeuclidean, cityblock, chebyshev, cosine)),
    Row("scipy.spatial.distance.minkowski", Kind.ARRAY, "vector, vector, 3", (Inline(minkowski),)),
    Row("scipy.spatial.distance.mahalanobis", Kind.ARRAY, "vector, vector, square",
        (Inline(mahalanobis),)),
    Row("scipy.spatial.distance.cdist", Kind.ARRAY,
        """matrix, matrix[1:] | matrix, matrix, 'cityblock' | matrix, matrix, 'sqeuclidean'
        | matrix, matrix, 'cosine'""", (Inline(cdist), LIBRARY), workspace=2,
        gpu_helper="all_distances"),
    Row("scipy.spatial.distance.pdist", Kind.ARRAY, "square | matrix, 'cosine'", (LIBRARY,),
        workspace=6, gpu_helper="pair_distances"),
    Row("scipy.spatial.distance.squareform", Kind.ARRAY, "matrix[:2, :3].flatten()",
        (Inline(squareform),)),
    Row("scipy.spatial.distance_matrix", Kind.ARRAY, "matrix, matrix", (Inline(distance_matrix),)),
    *(Row(f"numpy.{one.__name__}", Kind.ARRAY, "matrix | vector, vector | matrix, rowvar=False",
        (Inline(one, When.IN_LOOP), LIBRARY), workspace=2, gpu_needs=Needs.ELEMENTS)
        for one in (corrcoef, cov)),
    *(Row(f"scipy.stats.{one.__name__}", Kind.ARRAY, "vector | matrix, axis=1",
        (Inline(one, When.IN_LOOP), LIBRARY), workspace=2, gpu_needs=Needs.FLOATS)
        for one in (zscore, entropy)),
    *(Row(f"scipy.stats.{one.__name__}", Kind.ARRAY, "vector", (Inline(one, When.IN_LOOP), LIBRARY))
        for one in (skew, kurtosis, sem)),
    Row("scipy.stats.rankdata", Kind.ARRAY, "vector", (LIBRARY,)),
    Row("scipy.stats.mode", Kind.REDUCTION, "vector | indices", (Inline(mode),)),
    Row("scipy.stats.ttest_ind", Kind.REDUCTION,
        "vector, large | vector, items, equal_var=False, alternative='less'", (Inline(ttest_ind),)),
    Row("scipy.stats.ttest_1samp", Kind.REDUCTION, "vector, number, alternative='greater'",
        (Inline(ttest_1samp),)),
    *(Row(f"scipy.stats.{one.__name__}", Kind.REDUCTION, "vector, vector", (Inline(one),))
        for one in (ttest_rel, pearsonr, linregress, spearmanr)),
    Row("scipy.stats.mannwhitneyu", Kind.REDUCTION,
        "large[:12], large[:9] | large[:9], large[:20], alternative='less'",
        (Inline(mannwhitneyu),)),
    Row("scipy.stats.f_oneway", Kind.REDUCTION, "vector, large, items", (Inline(f_oneway),)),
    Row("scipy.stats.chisquare", Kind.REDUCTION, "vector | [9, 3, count], [5, 5, count + 2]",
        (Inline(chisquare),)),
)  # fmt: skip
