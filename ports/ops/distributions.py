"""The densities and distribution functions of `scipy.stats`, frozen or not.

A family is a function of SciPy's parameters. It gives a record of the methods that are compiled.
Where a parameter is out of range SciPy gives NaN. So does the port for a scale or a chance, which a
sampler may well propose. For any other it falls back.
"""

import inspect
import math
from typing import TYPE_CHECKING, Any

from ports.ops.linalg import cholesky
from ports.ops.python import partial
from ports.ops.row import Inline, Kind, Row
from ports.ops.special import ndtr, xlogy

if TYPE_CHECKING:
    import numpy as np
    from scipy import special

    from ports.ops.intrinsics import attribute_of, record

LOG_ROOT_TWO_PI = 0.9189385332046727
LARGEST_SHAPE = 10_000  # for a larger one, the terms of a log density cancel too many digits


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
    given, scale = scale, np.where(scale > 0, scale, math.nan)[()]
    return record(
        pdf=partial(density, log_density, loc, scale),
        logpdf=partial(logarithm_of_density, log_density, loc, scale),
        cdf=partial(of_score, cdf, loc, scale),
        sf=partial(of_score, sf, loc, scale),
        ppf=partial(quantile, ppf, loc, scale),
        isf=lambda q, *, f=ppf, loc=loc, scale=scale: quantile(f, loc, scale, complement(q)),
        interval=partial(interval, ppf, loc, scale),
        rvs=partial(variates, draw, loc, given),
    )


def variates(draw: Any, loc: Any, scale: Any, size: Any = None, random_state: Any = None) -> Any:
    assert draw is not None and np.all(scale > 0)
    if size is None and np.ndim(loc + scale):
        return variates(draw, loc, scale, np.shape(loc + scale), random_state)
    return np.float64(draw(np.random if random_state is None else random_state, size)) * scale + loc


def of_score(function: Any, loc: Any, scale: Any, x: Any) -> Any:
    """SciPy makes arrays of all three, so none of Python's numbers yields to a narrower type."""
    assert function is not None
    return function(np.float64((np.positive(x) - np.positive(loc)) / np.positive(scale)))


def density(log_density: Any, loc: Any, scale: Any, x: Any) -> Any:
    return np.exp(of_score(log_density, loc, scale, x)) / scale


def logarithm_of_density(log_density: Any, loc: Any, scale: Any, x: Any) -> Any:
    return of_score(log_density, loc, scale, x) - np.log(np.positive(scale))


def quantile(ppf: Any, loc: Any, scale: Any, q: Any) -> Any:
    assert ppf is not None and np.positive(q).dtype == np.dtype(float)
    return np.where((q >= 0) & (q <= 1), ppf(np.positive(q)) * scale + loc, math.nan)


def inside(q: Any) -> Any:
    assert np.all((q > 1e-30) & (q < 1))  # at the ends, SciPy does not use its function
    return q


def complement(q: Any) -> Any:
    assert np.all(q > 1e-3)  # SciPy keeps the digits of a smaller one
    return 1 - q


def interval(ppf: Any, loc: Any, scale: Any, confidence: Any) -> Any:
    assert np.ndim(confidence) == 0 and 0 <= confidence <= 1
    low, high = (1.0 - confidence) / 2, (1.0 + confidence) / 2
    return quantile(ppf, loc, scale, low) * 1.0, quantile(ppf, loc, scale, high) * 1.0


def shape_parameter(value: Any) -> Any:
    assert np.all((value > 0) & (value < 1e9))
    assert np.positive(value).dtype in (np.dtype(int), np.dtype(float))
    return np.float64(value)


def log_gamma(shape: Any) -> Any:
    assert np.all(shape < LARGEST_SHAPE)
    return special.gammaln(shape)


def inverted(ppf: Any, rng: Any, size: Any) -> Any:
    """How SciPy draws from a family that has no way of its own."""
    assert np.ndim(ppf(0.5)) == 0
    return ppf(np.float64(rng.random(size)))


def norm(loc: Any = 0, scale: Any = 1) -> Any:
    made = located(
        loc,
        scale,
        lambda z: -(z**2) / 2 - LOG_ROOT_TWO_PI,
        ndtr,
        lambda z: ndtr(-z),
        special.ndtri,
        draw=lambda rng, size: rng.standard_normal(size),
    )
    return record(made, logcdf=partial(normal_log_cdf, loc, scale))


def normal_log_cdf(loc: Any, scale: Any, x: Any) -> Any:
    assert np.all(scale > 0)
    return of_score(special.log_ndtr, loc, scale, x)


def truncnorm(a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    assert np.ndim(a + b) == 0 and np.positive(a + b).dtype in (np.dtype(int), np.dtype(float))
    low, high = np.float64(a), np.float64(b)
    mass = ndtr(-low) - ndtr(-high) if low > 0 else ndtr(high) - ndtr(low)
    assert high - low > 0.01 and mass > 1e-100
    ppf = partial(truncated_quantile, ndtr(low), ndtr(-high), mass)
    return located(
        loc,
        scale,
        lambda z, low=low, high=high, mass=mass: np.where(
            (z < low) | (z > high), -math.inf, -(z**2) / 2 - LOG_ROOT_TWO_PI - np.log(mass)
        ),
        None,
        None,
        draw=partial(inverted, ppf),
    )


def truncated_quantile(below: Any, above: Any, mass: Any, q: Any) -> Any:
    """From the nearer tail, which keeps its digits."""
    left, right = below + q * mass, above + (1 - q) * mass
    return np.where(left < right, 1.0, -1.0) * special.ndtri(np.minimum(left, right))


def weibull_min(c: Any, loc: Any = 0, scale: Any = 1) -> Any:
    c = shape_parameter(c)
    ppf = partial(lambda c, q: (-np.log1p(-q)) ** (1 / c), c)
    return located(
        loc,
        scale,
        lambda z, c=c: np.where(z < 0, -math.inf, np.log(c) + xlogy(c - 1, z) - z**c),
        lambda z, c=c: -np.expm1(-(np.maximum(z, 0.0) ** c)),
        lambda z, c=c: np.exp(-(np.maximum(z, 0.0) ** c)),
        ppf,
        draw=partial(inverted, ppf),
    )


def pareto(b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    b = shape_parameter(b)
    ppf = partial(lambda b, q: (1 - q) ** (-1 / b), b)
    return located(
        loc,
        scale,
        lambda z, b=b: np.where(z < 1, -math.inf, np.log(b) - (b + 1) * np.log(z)),
        lambda z, b=b: 1 - np.maximum(z, 1.0) ** -b,
        lambda z, b=b: np.maximum(z, 1.0) ** -b,
        ppf,
        draw=partial(inverted, ppf),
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


def laplace(loc: Any = 0, scale: Any = 1) -> Any:
    return located(
        loc,
        scale,
        lambda z: np.log(np.exp(-np.abs(z)) / 2),
        laplace_cdf,
        lambda z: laplace_cdf(-z),
        lambda q: np.where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)),
        draw=lambda rng, size: rng.laplace(0, 1, size),
    )


def laplace_cdf(z: Any) -> Any:
    return np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2)


def invgamma(a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    a = shape_parameter(a)
    return located(
        loc,
        scale,
        lambda z, a=a: np.where(z <= 0, -math.inf, -(a + 1) * np.log(z) - log_gamma(a) - 1 / z),
        lambda z, a=a: special.gammaincc(a, 1 / np.maximum(z, 1e-300)),
        lambda z, a=a: special.gammainc(a, 1 / np.maximum(z, 1e-300)),
        draw=partial(inverse_gamma_scores, a),
    )


def inverse_gamma_scores(a: Any, rng: Any, size: Any) -> Any:
    assert np.ndim(a) == 0
    return 1 / special.gammainccinv(a, rng.random(size))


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
        lambda z, a=a: np.where(z < 0, -math.inf, xlogy(a - 1, z) - z - log_gamma(a)),
        lambda z, a=a: special.gammainc(a, np.maximum(z, 0.0)),
        lambda z, a=a: special.gammaincc(a, np.maximum(z, 0.0)),
        lambda q, a=a: special.gammaincinv(a, q),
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
        lambda q, a=a, b=b: special.betaincinv(a, b, inside(q)),
        draw=lambda rng, size, a=a, b=b: rng.beta(a, b, size),
    )


def beta_log_density(a: Any, b: Any, z: Any) -> Any:
    assert not np.any((z > 0) & (z < 1e-300))  # for which SciPy may raise
    area = special.gammaln(a) + special.gammaln(b) - log_gamma(a + b)
    within = xlogy(a - 1, z) + np.where(b == 1, 0.0, (b - 1) * np.log1p(-z)) - area
    return np.where((z < 0) | (z > 1), -math.inf, within)


def t(df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    df = shape_parameter(df)
    return located(
        loc,
        scale,
        partial(student_log_density, df),
        lambda z, df=df: special.stdtr(df, z),
        lambda z, df=df: special.stdtr(df, -z),
        lambda q, df=df: special.stdtrit(df, inside(q)),
        draw=lambda rng, size, df=df: rng.standard_t(df, size),
    )


def student_log_density(df: Any, z: Any) -> Any:
    height = log_gamma((df + 1) / 2) - special.gammaln(df / 2) - np.log(df * math.pi) / 2
    return height - (df + 1) / 2 * np.log1p(z * z / df)


def counted(is_valid: Any, log_chance: Any, highest: Any, draw: Any, cdf: Any, sf: Any) -> Any:
    logpmf = partial(at_count, is_valid, log_chance, highest)
    return record(
        drawn_only(draw),
        cdf=partial(up_to_count, is_valid, cdf, 0.0, highest),
        sf=partial(up_to_count, is_valid, sf, 1.0, highest),
        pmf=lambda k, *, logpmf=logpmf: np.exp(logpmf(k)),
        logpmf=logpmf,
    )


def drawn_only(draw: Any) -> Any:
    return record(
        rvs=lambda size=None, random_state=None, *, draw=draw: draw(
            np.random if random_state is None else random_state, size
        )
    )


def geom(p: Any) -> Any:
    return drawn_only(lambda rng, size, p=p: rng.geometric(p, size))


def randint(low: int, high: int) -> Any:
    assert np.ndim(low + high) == 0
    return drawn_only(lambda rng, size, low=low, high=high: rng.randint(low, high, size))


def at_count(is_valid: Any, log_chance: Any, highest: Any, k: Any) -> Any:
    count = np.float64(k)
    assert np.all(np.isfinite(count)) and np.positive(k).dtype in (np.dtype(int), np.dtype(float))
    possible = (count >= 0) & (count <= highest) & (np.floor(count) == count)
    found = np.where(possible, log_chance(np.where(possible, count, 0.0)), -math.inf)
    return np.where(is_valid, found, math.nan)


def up_to_count(is_valid: Any, tail: Any, below: float, highest: Any, k: Any) -> Any:
    assert np.all(is_valid)
    count = np.floor(np.float64(k))
    assert np.all(np.abs(count) < 1e9) and np.positive(k).dtype in (np.dtype(int), np.dtype(float))
    return np.where(count < 0, below, np.where(count >= highest, 1 - below, tail(count))) * 1.0


def poisson(mu: Any) -> Any:
    assert np.all(np.isfinite(mu))
    assert np.positive(mu).dtype in (np.dtype(int), np.dtype(float))
    return counted(
        mu >= 0,
        lambda k, mu=mu: xlogy(k, mu * 1.0) - special.gammaln(k + 1) - mu,
        math.inf,
        lambda rng, size, mu=mu: rng.poisson(mu, size),
        lambda k, mu=mu: special.gammaincc(k + 1, mu),
        lambda k, mu=mu: special.gammainc(k + 1, mu),
    )


def binom(n: Any, p: Any) -> Any:
    assert np.positive(n).dtype == np.dtype(int) and np.positive(p).dtype == np.dtype(float)
    assert np.all(n >= 0)
    return counted(
        (p >= 0) & (p <= 1),
        partial(binomial_log_chance, n, p),
        n,
        lambda rng, size, n=n, p=p: rng.binomial(n, p, size),
        lambda k, n=n, p=p: special.betainc(n - k, k + 1, 1 - p),
        lambda k, n=n, p=p: special.betainc(k + 1, n - k, p),
    )


def bernoulli(p: Any) -> Any:
    return binom(1, p)


def binomial_log_chance(n: Any, p: Any, k: Any) -> Any:
    ways = log_gamma(n + 1.0) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
    return ways + xlogy(k, p) + np.where(k == n, 0.0, (n - k) * np.log1p(-p))


def multivariate_normal(mean: Any, cov: Any) -> Any:
    """By Cholesky's factor. A covariance that SciPy might call singular falls back."""
    centre, matrix = np.array(mean, float), np.array(cov, float)
    assert centre.ndim == 1 and matrix.ndim == 2 and len(centre) > 1 and len(matrix) == len(centre)
    factor = cholesky(matrix)
    assert np.min(np.diag(factor)) ** 2 > 1e-5 * np.max(np.abs(matrix))
    log_height = -np.sum(LOG_ROOT_TWO_PI + np.log(np.diag(factor)))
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


def unfrozen_at_count(family: Any, method: str, /, *, k: Any, **parameters: Any) -> Any:
    return unfrozen(family, method, k, **parameters)


def unfrozen_at_share(family: Any, method: str, /, *, q: Any, **parameters: Any) -> Any:
    return unfrozen(family, method, q, **parameters)


def unfrozen_rvs(
    family: Any, /, *args: Any, size: Any = None, random_state: Any = None, **parameters: Any
) -> Any:
    return family(*args, **parameters).rvs(size, random_state)


def normal_vectors(mean: Any, cov: Any, size: Any = None, random_state: Any = None) -> Any:
    assert len(mean) > 1 and (size is None or size > 1)  # SciPy drops axes of length one
    return (np.random if random_state is None else random_state).multivariate_normal(
        mean, cov, size
    )


def adopt_frozen(frozen: Any) -> Any:
    made = frozen.dist(*frozen.args, **frozen.kwds)
    return record(made, rvs=partial(frozen_rvs, made, frozen))


def frozen_rvs(made: Any, frozen: Any, size: Any = None, random_state: Any = None) -> Any:
    return made.rvs(size, frozen.random_state if random_state is None else random_state)


def adopt_multivariate_normal(frozen: Any) -> Any:
    return multivariate_normal(frozen.mean, frozen.cov)


_CONTINUOUS, _DISCRETE = "pdf logpdf cdf sf", "pmf logpmf cdf sf"
_FAMILIES = {  # with their methods, and the parameters that are tried
    norm: (f"{_CONTINUOUS} ppf isf interval logcdf", "loc=vector, scale=vector"),
    expon: (f"{_CONTINUOUS} ppf", "number, count"),
    uniform: (f"{_CONTINUOUS} ppf", "0, count"),
    lognorm: (f"{_CONTINUOUS} ppf", "0.5, scale=count"),
    truncnorm: ("pdf logpdf", "-1, 2.0, number, count"),
    weibull_min: (f"{_CONTINUOUS} ppf", "1.5, scale=count"),
    pareto: (f"{_CONTINUOUS} ppf", "count, scale=0.25"),
    cauchy: (_CONTINUOUS, "number, count"),
    laplace: (f"{_CONTINUOUS} ppf", "number, count"),
    invgamma: (_CONTINUOUS, "count, scale=2.0"),
    gamma: (f"{_CONTINUOUS} ppf", "count, scale=2.0"),
    chi2: (f"{_CONTINUOUS} ppf", "count"),
    beta: (f"{_CONTINUOUS} ppf", "count, 1.5"),
    t: (f"{_CONTINUOUS} ppf interval", "count, number"),
    poisson: (_DISCRETE, "number"),
    binom: (_DISCRETE, "count, 0.3"),
    bernoulli: ("pmf logpmf", "0.3"),
    multivariate_normal: ("pdf logpdf", "vector, square"),
}
# `rvs` has no row, since its answers cannot be compared call by call as a row's are.
DRAWN = {
    f"scipy.stats.{family.__name__}": family
    for family in (*_FAMILIES, geom, randint)
    if family is not cauchy
}


def _rows(family: Any, methods: str, parameters: str) -> list[Row]:
    name, points = f"scipy.stats.{family.__name__}", ["vector", "number"]
    kind = Kind.ELEMENTWISE
    if "pmf" in methods:
        points = ["indices", "count"]
    elif family is multivariate_normal:
        points, kind = ["square", "vector"], Kind.ARRAY
    first, *_ = methods.split()
    by_name: Any
    rows = [Row(name, Kind.PYTHON, f"{parameters}).{first}({points[0]}", (Inline(family),))]
    for method in methods.split():
        signatures = [f"{point}, {parameters}" for point in points[method == "interval" :]]
        lowerings = [Inline(unfrozen, given=(family, method))]
        if method != "interval":
            word, by_name = (
                ("k", unfrozen_at_count) if "pmf" in methods else ("x", unfrozen_by_name)
            )
            word, by_name = (
                ("q", unfrozen_at_share) if method in ("ppf", "isf") else (word, by_name)
            )
            given = zip(inspect.signature(family).parameters, parameters.split(", "), strict=False)
            spelled = (value if "=" in value else f"{key}={value}" for key, value in given)
            signatures += [f"{word}={points[1]}, {', '.join(spelled)}"]
            lowerings += [Inline(by_name, given=(family, method))]
        helper = f"normal_{method}" if family is norm and method in ("pdf", "cdf") else ""
        signed, own_kind = " | ".join(signatures), Kind.PYTHON if method == "interval" else kind
        rows += [Row(f"{name}.{method}", own_kind, signed, tuple(lowerings), gpu_helper=helper)]
    return rows


ROWS = (
    *(row for family, known in _FAMILIES.items() for row in _rows(family, *known)),
    Row("scipy.stats._distn_infrastructure.rv_continuous_frozen rv_discrete_frozen", Kind.PYTHON,
        adopt=Inline(adopt_frozen)),
    Row("scipy.stats._multivariate.multivariate_normal_frozen", Kind.PYTHON,
        adopt=Inline(adopt_multivariate_normal)),
)  # fmt: skip
