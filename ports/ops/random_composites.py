"""Methods of NumPy's generators that are plain Python over its other draws, made in its order.

`RandomState` never changes. `Generator` may, so `ports.runtime.kernel_draws` tries each of these.
"""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

FEW_CHANCES = 24  # among which counting is quicker than a search, whose branches are guessed wrong


def rayleigh(rng: Any, is_legacy: bool, scale: Any = 1.0) -> Any:
    assert np.ndim(scale) == 0 and scale >= 0
    waited = -math.log1p(-rng.random()) if is_legacy else rng.standard_exponential()
    return float(scale) * math.sqrt(2.0 * waited)


def negative_binomial(rng: Any, is_legacy: bool, n: Any, p: Any) -> Any:
    assert np.ndim(n) == 0 and np.ndim(p) == 0 and 0 < n < 1e9 and 1e-6 < p <= 1
    return rng.poisson(rng.gamma(n, (1 - float(p)) / float(p)))


def noncentral_chisquare(rng: Any, is_legacy: bool, df: Any, nonc: Any) -> Any:
    assert np.ndim(df) == 0 and np.ndim(nonc) == 0 and df > 0 and nonc >= 0
    is_split = df > 1 and nonc > 0
    freedom = float(df) - 1 if is_split else float(df) + 2 * rng.poisson(float(nonc) / 2)
    central = rng.chisquare(freedom)
    shifted = rng.standard_normal() + math.sqrt(nonc) if is_split else 0.0
    return central + shifted * shifted


def multinomial(rng: Any, is_legacy: bool, n: Any, pvals: Any, size: Any = None) -> Any:
    chances = np.asarray(pvals, float)
    assert np.ndim(n) == 0 and n >= 0 and int(n) == n and chances.ndim == 1 and len(chances) > 0
    assert np.all((chances >= 0) & (chances <= 1)) and np.sum(chances[:-1]) <= 1 + 9e-13
    counts = np.zeros((_rows(size), len(chances)), np.int64)
    for row in range(len(counts)):
        left, rest = int(n), np.float64(1)
        for at in range(len(chances) - 1):
            if left > 0 and chances[at] > 0:
                counts[row, at] = rng.binomial(left, min(chances[at] / rest, np.float64(1)))
                left, rest = left - int(counts[row, at]), rest - chances[at]
        counts[row, -1] = left
    return counts[0].copy() if size is None else counts


def dirichlet(rng: Any, is_legacy: bool, alpha: Any, size: Any = None) -> Any:
    shapes = np.asarray(alpha, float)
    assert shapes.ndim == 1 and np.all(shapes > 0)
    assert is_legacy or np.max(shapes) >= 0.1  # below that, it breaks a stick instead
    shares = np.empty((_rows(size), len(shapes)))
    for row in range(len(shares)):
        total = np.float64(0)
        for at in range(len(shapes)):
            shares[row, at] = rng.standard_gamma(shapes[at])
            total += shares[row, at]
        shares[row] *= 1 / total
    return shares[0].copy() if size is None else shares


def multivariate_normal(rng: Any, factor: Any, mean: Any, cov: Any, size: Any = None) -> Any:
    """`factor` has a copy of the covariance, and then the matrix that NumPy makes of that."""
    centre = np.asarray(mean, float)
    assert centre.ndim == 1 and len(centre) == len(cov) and np.all(np.asarray(cov) == factor[0])
    points = np.zeros((_rows(size), len(centre)))
    for row in range(len(points)):
        for at in range(len(centre)):
            points[row] += rng.standard_normal() * factor[1, at]
        points[row] += centre
    return points[0].copy() if size is None else points


def _rows(size: Any) -> Any:
    assert size is None or not isinstance(size, tuple)
    return 1 if size is None else size


def one_by_weight(rng: Any, chances: Any) -> int:
    """The first whose running share of the total is above one uniform number."""
    total = np.float64(0)
    for chance in chances:
        assert chance >= 0
        total += chance
    assert abs(total - 1) < 2.0**-26
    level, edge, pick = rng.random(), np.float64(0), 0
    while pick < len(chances) - 1:
        edge += chances[pick]
        if level < edge / total:
            break
        pick += 1
    return pick


def many_by_weight(rng: Any, chances: Any, wanted: Any) -> Any:
    edges, total = np.empty(len(chances)), np.float64(0)
    for at in range(len(chances)):
        assert chances[at] >= 0
        edges[at] = total = total + chances[at]
    assert abs(total - 1) < 2.0**-26
    edges /= total
    levels, found = rng.random(wanted), np.empty(wanted, np.int64)
    for at in range(wanted):
        if len(edges) <= FEW_CHANCES:
            found[at] = np.sum(edges <= levels[at])
        else:
            found[at] = np.searchsorted(edges, levels[at], side="right")
    return found


def distinct_by_weight(rng: Any, weights: Any, wanted: Any) -> Any:
    """All that are missing are drawn at once, and those that are new lose their chances."""
    chances, edges = np.array(weights), np.empty(len(weights))
    assert np.all(chances >= 0) and abs(np.sum(chances) - 1) < 2.0**-26
    found, count = np.zeros(wanted, np.int64), 0
    while count < wanted:
        total = np.float64(0)
        for at in range(len(chances)):
            edges[at] = total = total + chances[at]
        assert total > 0
        edges /= total
        for _ in range(wanted - count):
            pick = np.searchsorted(edges, rng.random(), side="right")
            if chances[pick] > 0:
                found[count], chances[pick] = pick, 0.0
                count += 1
    return found


def word_of(rng: Any, words: Any, p: Any = None) -> Any:
    return words[rng.choice(len(words), p=p)]


METHODS = {
    each.__name__: each
    for each in (rayleigh, negative_binomial, noncentral_chisquare, multinomial, dirichlet)
}
