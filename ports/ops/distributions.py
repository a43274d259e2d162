"""The densities and distribution functions of `scipy.stats`, frozen or not.

A family is a function of SciPy's parameters. It gives a record of the methods that are compiled.
Where a parameter is out of range SciPy gives NaN, and the port falls back.
"""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.python import partial
from ports.ops.row import Inline, Kind, Row
from ports.ops.special import ndtr, xlogy

if TYPE_CHECKING:
    import numpy as np
    from scipy import special

    from ports.ops.intrinsics import attribute_of, record

LOG_ROOT_TWO_PI = 0.9189385332046727
MOST_TRIALS = 1000  # for more, a binomial chance loses digits by way of its logarithm


def located(
    loc: Any,
    scale: Any,
    log_density: Any,
    cdf: Any,
    sf: Any,
    ppf: Any = None,
    *,
    draw: Any = None,
) -> Any:
    """Those are functions of the standard score, which `draw` takes from a generator."""
    assert np.all(scale > 0)
    return record(
        pdf=partial(density, log_density, loc, scale),
        logpdf=partial(logarithm_of_density, log_density, loc, scale),
        cdf=partial(of_score, cdf, loc, scale),
        sf=partial(of_score, sf, loc, scale),
        ppf=partial(quantile, ppf, loc, scale),
        rvs=partial(variates, draw, loc, scale),
    )


def variates(draw: Any, loc: Any, scale: Any, size: Any = None, random_state: Any = None) -> Any:
    assert draw is not None
    if size is None and np.ndim(loc + scale):
        return variates(draw, loc, scale, np.shape(loc + scale), random_state)
    return np.float64(draw(np.random if random_state is None else random_state, size)) * scale + loc


def of_score(function: Any, loc: Any, scale: Any, x: Any) -> Any:
    """SciPy makes arrays of all three, so none of Python's numbers yields to a narrower type."""
    return function(np.float64((np.positive(x) - np.positive(loc)) / np.positive(scale)))


def density(log_density: Any, loc: Any, scale: Any, x: Any) -> Any:
    return np.exp(of_score(log_density, loc, scale, x)) / scale


def logarithm_of_density(log_density: Any, loc: Any, scale: Any, x: Any) -> Any:
    return of_score(log_density, loc, scale, x) - np.log(np.positive(scale))


def quantile(ppf: Any, loc: Any, scale: Any, q: Any) -> Any:
    assert ppf is not None and np.positive(q).dtype == np.dtype(float)
    return np.where((q >= 0) & (q <= 1), ppf(np.positive(q)) * scale + loc, math.nan)


def shape_parameter(value: Any) -> Any:
    assert np.all((value > 0) & (value < 1000))  # beyond that, the terms cancel too many digits
    assert np.positive(value).dtype in (np.dtype(int), np.dtype(float))
    return np.float64(value)


def norm(loc: Any = 0, scale: Any = 1) -> Any:
    return located(
        loc,
        scale,
        lambda z: -(z**2) / 2 - LOG_ROOT_TWO_PI,
        ndtr,
        lambda z: ndtr(-z),
        special.ndtri,
        draw=lambda rng, size: rng.standard_normal(size),
    )


def expon(loc: Any = 0, scale: Any = 1) -> Any:
    return located(
        loc,
        scale,
        lambda z: np.where(z < 0, -math.inf, -z),
        lambda z: -np.expm1(-np.maximum(z, 0.0)),
        lambda z: np.exp(-np.maximum(z, 0.0)),
        lambda q: -np.log1p(-q),
        draw=lambda rng, size: rng.standard_exponential(size),
    )


def uniform(loc: Any = 0, scale: Any = 1) -> Any:
    return located(
        loc,
        scale,
        lambda z: np.where((z < 0) | (z > 1), -math.inf, 0 * z),
        lambda z: np.clip(z, 0.0, 1.0),
        lambda z: 1 - np.clip(z, 0.0, 1.0),
        lambda q: q,
        draw=lambda rng, size: rng.random(size),
    )


def cauchy(loc: Any = 0, scale: Any = 1) -> Any:
    return located(
        loc,
        scale,
        lambda z: -math.log(math.pi) - 2 * np.log(np.hypot(z, 1.0)),
        lambda z: np.arctan2(1.0, -z) / math.pi,
        lambda z: np.arctan2(1.0, z) / math.pi,
    )


def lognorm(s: Any, loc: Any = 0, scale: Any = 1) -> Any:
    s = shape_parameter(s)
    return located(
        loc,
        scale,
        lambda z, s=s: np.where(
            z <= 0, -math.inf, -((np.log(z) / s) ** 2) / 2 - np.log(s * z) - LOG_ROOT_TWO_PI
        ),
        lambda z, s=s: ndtr(np.log(np.maximum(z, 0.0)) / s),
        lambda z, s=s: ndtr(-np.log(np.maximum(z, 0.0)) / s),
        lambda q, s=s: np.exp(s * special.ndtri(q)),
        draw=partial(lognormal_scores, s),
    )


def lognormal_scores(s: Any, rng: Any, size: Any) -> Any:
    return np.exp(s * rng.standard_normal(np.shape(s) if size is None and np.ndim(s) else size))


def gamma(a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    a = shape_parameter(a)
    return located(
        loc,
        scale,
        lambda z, a=a: np.where(z < 0, -math.inf, xlogy(a - 1, z) - z - special.gammaln(a)),
        lambda z, a=a: special.gammainc(a, np.maximum(z, 0.0)),
        lambda z, a=a: special.gammaincc(a, np.maximum(z, 0.0)),
        draw=lambda rng, size, a=a: rng.standard_gamma(a, size),
    )


def chi2(df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    assert np.positive(scale).dtype in (np.dtype(int), np.dtype(float))
    return gamma(shape_parameter(df) / 2, loc, scale * 2.0)


def beta(a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    a, b = shape_parameter(a), shape_parameter(b)
    return located(
        loc,
        scale,
        partial(beta_log_density, a, b),
        lambda z, a=a, b=b: special.betainc(a, b, np.clip(z, 0.0, 1.0)),
        lambda z, a=a, b=b: special.betainc(b, a, 1 - np.clip(z, 0.0, 1.0)),
        draw=lambda rng, size, a=a, b=b: rng.beta(a, b, size),
    )


def beta_log_density(a: Any, b: Any, z: Any) -> Any:
    assert not np.any((z > 0) & (z < 1e-300))  # for which SciPy may raise
    area = special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b)
    inside = xlogy(a - 1, z) + np.where(b == 1, 0.0, (b - 1) * np.log1p(-z)) - area
    return np.where((z < 0) | (z > 1), -math.inf, inside)


def t(df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    df = shape_parameter(df)
    return located(
        loc,
        scale,
        partial(student_log_density, df),
        lambda z, df=df: special.stdtr(df, z),
        lambda z, df=df: special.stdtr(df, -z),
        draw=lambda rng, size, df=df: rng.standard_t(df, size),
    )


def student_log_density(df: Any, z: Any) -> Any:
    height = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df * math.pi) / 2
    return height - (df + 1) / 2 * np.log1p(z * z / df)


def counted(log_chance: Any, highest: Any, draw: Any) -> Any:
    return record(
        pmf=lambda k, *, f=log_chance, highest=highest: np.exp(at_count(f, highest, k)),
        logpmf=partial(at_count, log_chance, highest),
        rvs=lambda size=None, random_state=None, *, draw=draw: draw(
            np.random if random_state is None else random_state, size
        ),
    )


def at_count(log_chance: Any, highest: Any, k: Any) -> Any:
    count = np.float64(k)
    assert np.all(np.isfinite(count)) and np.positive(k).dtype in (np.dtype(int), np.dtype(float))
    possible = (count >= 0) & (count <= highest) & (np.floor(count) == count)
    return np.where(possible, log_chance(np.where(possible, count, 0.0)), -math.inf)


def poisson(mu: Any) -> Any:
    assert np.all((mu >= 0) & np.isfinite(mu))
    assert np.positive(mu).dtype in (np.dtype(int), np.dtype(float))
    return counted(
        lambda k, mu=mu: xlogy(k, mu * 1.0) - special.gammaln(k + 1) - mu,
        math.inf,
        lambda rng, size, mu=mu: rng.poisson(mu, size),
    )


def binom(n: Any, p: Any) -> Any:
    assert np.positive(n).dtype == np.dtype(int) and np.positive(p).dtype == np.dtype(float)
    assert np.all((n >= 0) & (n <= MOST_TRIALS)) and np.all((p >= 0) & (p <= 1))
    return counted(
        partial(binomial_log_chance, n, p), n, lambda rng, size, n=n, p=p: rng.binomial(n, p, size)
    )


def bernoulli(p: Any) -> Any:
    return binom(1, p)


def binomial_log_chance(n: Any, p: Any, k: Any) -> Any:
    ways = special.gammaln(n + 1.0) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
    return ways + xlogy(k, p) + np.where(k == n, 0.0, (n - k) * np.log1p(-p))


def multivariate_normal(mean: Any, cov: Any) -> Any:
    """By Cholesky's factor. A covariance that SciPy might call singular falls back."""
    centre, factor = np.array(mean, float), np.array(cov, float)
    assert centre.ndim == 1 and factor.ndim == 2 and len(centre) > 1
    assert factor.shape[0] == len(centre) and factor.shape[1] == len(centre)
    least, log_height = 1e-5 * np.max(np.abs(factor)), np.float64(0)
    for row in range(len(centre)):
        for column in range(row + 1):
            rest = factor[row, column]
            for earlier in range(column):
                rest -= factor[row, earlier] * factor[column, earlier]
            if column < row:
                factor[row, column] = rest / factor[column, column]
            else:
                assert least < rest < math.inf
                factor[row, column] = np.sqrt(rest)
        log_height -= LOG_ROOT_TWO_PI + np.log(factor[row, row])
    logpdf = partial(normal_log_densities, centre, factor, log_height)
    return record(logpdf=logpdf, pdf=lambda x, *, logpdf=logpdf: np.exp(logpdf(x)))


def normal_log_densities(centre: Any, factor: Any, log_height: Any, x: Any) -> Any:
    points = np.asarray(x, float)
    assert points.ndim <= 2 and points.shape[-1] == len(centre)
    if points.ndim == 1:
        return log_height - squared_score(factor, points - centre) / 2
    assert len(points) > 1  # for one, SciPy gives a number
    result = np.empty(len(points))
    for at in range(len(points)):
        result[at] = log_height - squared_score(factor, points[at] - centre) / 2
    return result


def squared_score(factor: Any, offset: Any) -> Any:
    total = np.float64(0)
    for row in range(len(offset)):
        rest = offset[row]
        for earlier in range(row):
            rest -= factor[row, earlier] * offset[earlier]
        offset[row] = rest / factor[row, row]
        total += offset[row] * offset[row]
    assert math.isfinite(total)
    return total


def unfrozen(family: Any, method: str, /, *args: Any, **parameters: Any) -> Any:
    assert len(args) > 0
    return attribute_of(family(*args[1:], **parameters), method)(args[0])


def unfrozen_by_name(family: Any, method: str, /, *, x: Any, **parameters: Any) -> Any:
    return unfrozen(family, method, x, **parameters)


def unfrozen_rvs(
    family: Any, /, *args: Any, size: Any = None, random_state: Any = None, **parameters: Any
) -> Any:
    return family(*args, **parameters).rvs(size, random_state)


def adopt_frozen(frozen: Any) -> Any:
    made = frozen.dist(*frozen.args, **frozen.kwds)
    return record(made, rvs=partial(frozen_rvs, made, frozen))


def frozen_rvs(made: Any, frozen: Any, size: Any = None, random_state: Any = None) -> Any:
    return made.rvs(size, frozen.random_state if random_state is None else random_state)


def adopt_multivariate_normal(frozen: Any) -> Any:
    return multivariate_normal(frozen.mean, frozen.cov)


_CONTINUOUS, _DISCRETE = "pdf logpdf cdf sf", "pmf logpmf"
_FAMILIES = {  # with their methods, and the parameters that are tried
    norm: (f"{_CONTINUOUS} ppf", "loc=vector, scale=vector"),
    expon: (f"{_CONTINUOUS} ppf", "number, count"),
    uniform: (f"{_CONTINUOUS} ppf", "0, count"),
    lognorm: (f"{_CONTINUOUS} ppf", "0.5, scale=count"),
    cauchy: (_CONTINUOUS, "number, count"),
    gamma: (_CONTINUOUS, "count, scale=2.0"),
    chi2: (_CONTINUOUS, "count"),
    beta: (_CONTINUOUS, "count, 1.5"),
    t: (_CONTINUOUS, "count, number"),
    poisson: (_DISCRETE, "number"),
    binom: (_DISCRETE, "count, 0.3"),
    multivariate_normal: ("pdf logpdf", "vector, square"),
}
# `rvs` has no row, since its answers cannot be compared call by call as a row's are.
DRAWN = {
    f"scipy.stats.{family.__name__}": family
    for family in (norm, expon, uniform, lognorm, gamma, chi2, beta, t, poisson, binom, bernoulli)
}


def _rows(family: Any, methods: str, parameters: str) -> list[Row]:
    name, points = f"scipy.stats.{family.__name__}", ["vector", "number"]
    kind = Kind.ELEMENTWISE
    if methods == _DISCRETE:
        points = ["indices", "count"]
    elif family is multivariate_normal:
        points, kind = ["square", "vector"], Kind.ARRAY
    first, *_ = methods.split()
    rows = [Row(name, Kind.PYTHON, f"{parameters}).{first}({points[0]}", (Inline(family),))]
    for method in methods.split():
        signatures = [f"{point}, {parameters}" for point in points]
        lowerings = [Inline(unfrozen, given=(family, method))]
        if family is norm and method != "ppf":
            signatures += ["x=number"]
            lowerings += [Inline(unfrozen_by_name, given=(family, method))]
        helper = f"normal_{method}" if family is norm and method in ("pdf", "cdf") else ""
        signed = " | ".join(signatures)
        rows += [Row(f"{name}.{method}", kind, signed, tuple(lowerings), gpu_helper=helper)]
    return rows


ROWS = (
    *(row for family, known in _FAMILIES.items() for row in _rows(family, *known)),
    Row("scipy.stats._distn_infrastructure.rv_continuous_frozen rv_discrete_frozen", Kind.PYTHON,
        adopt=Inline(adopt_frozen)),
    Row("scipy.stats._multivariate.multivariate_normal_frozen", Kind.PYTHON,
        adopt=Inline(adopt_multivariate_normal)),
)  # fmt: skip
