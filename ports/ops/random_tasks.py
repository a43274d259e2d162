"""Samplers for ports in which each task has a stream of its own, as plain Python for any target.

They are named and called as those of `ports.runtime` are. They have the same distributions, and
give other numbers. `rng.unit()` is uniform, and never 0 or 1.
"""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

MOST_CHOICES = 2**32  # among more, 52 bits would favour some noticeably
FEW_EVENTS = 30.0  # up to this mean, a count is found by adding up its chances


def array_of(sampler: Any, rng: Any, shape: Any, dtype: Any, *parameters: Any) -> Any:
    drawn = np.empty(shape, dtype)
    _fill(drawn, (), sampler, rng, parameters)
    return drawn


def _fill(drawn: Any, at: Any, sampler: Any, rng: Any, parameters: Any) -> None:
    if len(at) == drawn.ndim:
        drawn[at] = sampler(rng, *_elements(parameters, at))
    else:
        for along in range(drawn.shape[len(at)]):
            _fill(drawn, (*at, along), sampler, rng, parameters)


def _elements(parameters: Any, at: Any) -> tuple[Any, ...]:
    if not parameters:
        return ()
    first = parameters[0][at] if np.ndim(parameters[0]) else parameters[0]
    return (first, *_elements(parameters[1:], at))


def random(rng: Any) -> Any:
    return rng.unit()


def standard_exponential(rng: Any, rate: Any = 1.0) -> Any:
    return -np.log(rng.unit()) / rate


def standard_normal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0) -> Any:
    radius = np.sqrt(2.0 * standard_exponential(rng))
    return mean + sigma * radius * np.cos(math.pi * rng.unit())


def standard_cauchy(rng: Any) -> Any:
    return np.tan(math.pi * (rng.unit() - 0.5))


def standard_gamma(rng: Any, shape: Any, scale: Any = 1.0) -> Any:
    """Marsaglia and Tsang's method. A shape below one is raised by one, which a factor undoes."""
    assert 0 <= shape < math.inf
    centre = shape + (2 / 3 if shape < 1 else -1 / 3)
    value, width = np.float64(0), 1.0 / np.sqrt(9.0 * centre)
    while shape > 0:
        normal, limit = standard_normal(rng), standard_exponential(rng)
        root = 1.0 + width * normal
        cube = root * root * root
        if root > 0 and -limit < 0.5 * normal * normal + centre * (1.0 - cube + np.log(cube)):
            value = centre * cube
            break
    if 0 < shape < 1:
        value *= np.exp(-standard_exponential(rng, shape))
    return value * scale


def chisquare(rng: Any, freedom: Any) -> Any:
    assert freedom > 0
    return standard_gamma(rng, freedom / 2.0, 2.0)


def standard_t(rng: Any, freedom: Any) -> Any:
    return standard_normal(rng) / np.sqrt(chisquare(rng, freedom) / freedom)


def beta(rng: Any, a: Any, b: Any) -> Any:
    first, second = standard_gamma(rng, a), standard_gamma(rng, b)
    assert a > 0 and b > 0 and first + second > 0
    return first / (first + second)


def pareto(rng: Any, shape: Any) -> Any:
    assert shape > 0
    return np.expm1(standard_exponential(rng, shape))


def weibull(rng: Any, shape: Any) -> Any:
    assert shape > 0
    return standard_exponential(rng) ** (1.0 / shape)


def laplace(rng: Any, centre: Any, spread: Any) -> Any:
    assert spread >= 0
    return centre + spread * (standard_exponential(rng) - standard_exponential(rng))


def gumbel(rng: Any, centre: Any, spread: Any) -> Any:
    assert spread >= 0
    return centre - spread * np.log(standard_exponential(rng))


def logistic(rng: Any, centre: Any, spread: Any) -> Any:
    assert spread >= 0
    level = rng.unit()
    return centre + spread * np.log(level / (1.0 - level))


def triangular(rng: Any, left: Any, mode: Any, right: Any) -> Any:
    assert left <= mode <= right and left < right
    area = rng.unit() * (right - left)
    if area < mode - left:
        return left + np.sqrt(area * (mode - left))
    return right - np.sqrt(abs(right - left - area) * (right - mode))


def geometric(rng: Any, chance: Any) -> Any:
    assert 0 < chance <= 1
    return 1 + int(standard_exponential(rng, -np.log1p(-chance)))


def binomial(rng: Any, trials: Any, chance: Any) -> Any:
    """The middle one of that many uniform numbers settles half of them at a time."""
    assert trials >= 0 and 0 <= chance <= 1
    count, left, share = 0, int(trials), np.float64(chance)
    while left * min(share, 1.0 - share) > FEW_EVENTS:
        rank = 1 + left // 2
        middle = beta(rng, float(rank), float(left + 1 - rank))
        if middle < share:
            count, left, share = count + rank, left - rank, (share - middle) / (1.0 - middle)
        else:
            left, share = rank - 1, share / middle
    rarer = min(share, 1.0 - share)
    rare, level, mass = 0, np.float64(rng.unit()), np.exp(left * np.log1p(-rarer))
    while level > mass > 0 and rare < left:
        level, mass = level - mass, mass * (left - rare) * rarer / ((rare + 1) * (1.0 - rarer))
        rare += 1
    return count + (rare if share <= 0.5 else left - rare)


def poisson(rng: Any, mean: Any) -> Any:
    """A gamma number is the time of a later event, so most events are counted at once."""
    assert 0 <= mean < 1e18
    count, left = 0, np.float64(mean)
    while left > FEW_EVENTS:
        events = int(0.875 * left)
        time = standard_gamma(rng, float(events))
        count += events if time < left else binomial(rng, events - 1, left / time)
        left = max(left - time, np.float64(0))
    late, level, mass = 0, np.float64(rng.unit()), np.exp(-left)
    while level > mass > 0:
        late += 1
        level, mass = level - mass, mass * left / late
    return count + late


def randrange(rng: Any, stop: Any) -> Any:
    assert 0 < stop <= MOST_CHOICES
    return int(rng.unit() * stop)


def integers(rng: Any, low: Any, high: Any) -> Any:
    return int(low) + randrange(rng, int(high) - int(low))


def getrandbits(rng: Any, count: Any) -> Any:
    return randrange(rng, 2**count)


def permutation(rng: Any, count: Any) -> Any:
    return _shuffled(rng, np.arange(count))


def _shuffled(rng: Any, order: Any) -> Any:
    for last in range(1, len(order)):
        other = randrange(rng, last + 1)
        order[last], order[other] = order[other], order[last]
    return order


def distinct(rng: Any, count: Any, wanted: Any) -> Any:
    """Floyd's method for a few. For many, each is taken with the chance that is left to it."""
    assert wanted <= count
    found, taken = np.zeros(wanted, np.int64), 0
    if wanted * wanted <= count:
        for at in range(wanted):
            found[at] = randrange(rng, count - wanted + at + 1)
            for earlier in range(at):
                if found[earlier] == found[at]:
                    found[at] = count - wanted + at
    else:
        for candidate in range(count):
            if randrange(rng, count - candidate) < wanted - taken:
                found[taken] = candidate
                taken += 1
    return _shuffled(rng, found)


def weighted(rng: Any, edges: Any, wanted: Any) -> Any:
    assert len(edges) > 0 and 0 < edges[-1] < math.inf
    found = np.empty(wanted, np.int64)
    for at in range(wanted):
        found[at] = np.searchsorted(edges, rng.unit() * edges[-1])
    return found


SAMPLERS: dict[str, Any] = {
    sampler.__name__: sampler
    for sampler in (
        random, standard_exponential, standard_normal, standard_cauchy, standard_gamma, chisquare,
        standard_t, beta, pareto, weibull, laplace, gumbel, logistic, triangular,
        geometric, binomial, poisson, randrange, integers, getrandbits, permutation, distinct,
        weighted,
    )
} | {
    "randint": integers, "gauss": standard_normal, "normalvariate": standard_normal,
    "expovariate": standard_exponential, "gammavariate": standard_gamma,
}  # fmt: skip
