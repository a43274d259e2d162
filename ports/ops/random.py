"""Random draws: the samplers that kernels have, and the methods that are plain Python over them.

In the plain Python, `rng.sampler(name, ...)` is one draw from that sampler.
"""

import math
from dataclasses import dataclass
from typing import Any

# A sampler of `ports.runtime` is named after its kind of generator and its method.
GENERATOR, LEGACY, PYTHON = "generator", "legacy", "python"
KINDS = {"Generator": GENERATOR, "RandomState": LEGACY, "Random": PYTHON}
CONSTRUCTORS = {"default_rng": "Generator", "RandomState": "RandomState", "Random": "Random"}
TASK_UNIT = "unit"  # the one draw of `random_tasks`, which `schedule/task_streams.py` makes
# For `schedule/seeded_tasks.py`: draws that make a generator and that read a word of its state, and
# the host's function that makes one from the pool of a `SeedSequence`.
SEEDED, STATE, POOLED = "seeded", "state", "generator_from_pool"
_ON_GPUS = ("random", "standard_normal", "standard_exponential", "standard_gamma", "poisson")
ON_GPUS = {
    GENERATOR: (*_ON_GPUS, "integers"),
    LEGACY: (*_ON_GPUS, "randint"),
    PYTHON: ("random", "gauss", "normalvariate", "expovariate", "randrange"),
}
MANY = "many_"  # before the name of a sampler that takes a count first, and gives an array
AT_ONCE = {(LEGACY, method) for method in ("random", "standard_normal", "randint", "poisson")}
CLASSES = {
    "numpy.random._generator.Generator": "Generator",
    "numpy.random.mtrand.RandomState": "RandomState",
    "random.Random": "Random",
}
# The same classes, as their methods name them.
METHOD_OWNERS = {name: name for name in CLASSES} | {
    "numpy.random.RandomState": "numpy.random.mtrand.RandomState",
    "None.Random": "random.Random",
}


@dataclass(frozen=True)
class Sampler:
    """A method of NumPy's generators that takes these parameters, and then `size`."""

    parameters: tuple[str, ...] = ()
    defaults: tuple[float, ...] = ()  # of the last of them
    counts: bool = False  # it gives integers


NUMPY_SAMPLERS = {
    "random": Sampler(),
    "standard_normal": Sampler(),
    "standard_exponential": Sampler(),
    "standard_cauchy": Sampler(),
    "standard_gamma": Sampler(("shape",)),
    "standard_t": Sampler(("df",)),
    "chisquare": Sampler(("df",)),
    "pareto": Sampler(("a",)),
    "weibull": Sampler(("a",)),
    "beta": Sampler(("a", "b")),
    "laplace": Sampler(("loc", "scale"), (0.0, 1.0)),
    "gumbel": Sampler(("loc", "scale"), (0.0, 1.0)),
    "logistic": Sampler(("loc", "scale"), (0.0, 1.0)),
    "triangular": Sampler(("left", "mode", "right")),
    "poisson": Sampler(("lam",), (1.0,), counts=True),
    "geometric": Sampler(("p",), counts=True),
    "binomial": Sampler(("n", "p"), counts=True),
}
# These give an array of positions, which is as long as their last argument says.
POSITIONS = ("permutation", "distinct", "weighted")


def uniform(rng: Any, a: Any, b: Any) -> Any:
    return a + (b - a) * rng.random()


def gauss(rng: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + rng.sampler("gauss", 0.0, 1.0) * sigma


def normalvariate(rng: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + rng.sampler("normalvariate", 0.0, 1.0) * sigma


def lognormvariate(rng: Any, mu: Any, sigma: Any) -> Any:
    return math.exp(normalvariate(rng, mu, sigma))


def expovariate(rng: Any, lambd: Any = 1.0) -> Any:
    return rng.sampler("expovariate", 1.0) / lambd


def gammavariate(rng: Any, alpha: Any, beta: Any) -> Any:
    assert beta > 0
    return rng.sampler("gammavariate", float(alpha), 1.0) * beta


def betavariate(rng: Any, alpha: Any, beta: Any) -> Any:
    first = gammavariate(rng, alpha, 1.0)
    return first / (first + gammavariate(rng, beta, 1.0)) if first else 0.0


def paretovariate(rng: Any, alpha: Any) -> Any:
    return (1.0 - rng.random()) ** (-1.0 / alpha)


def weibullvariate(rng: Any, alpha: Any, beta: Any) -> Any:
    return alpha * expovariate(rng) ** (1.0 / beta)


def triangular(rng: Any, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
    level, peak = rng.random(), 0.5 if mode is None else (mode - low) / (high - low)
    if level > peak:
        return high + (low - high) * math.sqrt((1.0 - level) * (1.0 - peak))
    return low + (high - low) * math.sqrt(level * peak)


def getrandbits(rng: Any, k: int, /) -> Any:
    return rng.sampler("getrandbits", k)


def randrange(rng: Any, start: int, stop: Any = None, step: Any = None) -> Any:
    if stop is None:
        assert step is None
        return rng.sampler("randrange", start)
    if step is None:
        return int(start) + rng.sampler("randrange", stop - start)
    return int(start) + int(step) * rng.sampler("randrange", -((start - stop) // step))


def randint(rng: Any, a: int, b: int) -> Any:
    return randrange(rng, a, b + 1)


def choice(rng: Any, seq: Any) -> Any:
    return seq[rng.sampler("randrange", len(seq))]


def choices(
    rng: Any, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
) -> Any:
    if weights is None and cum_weights is None:
        return [population[int(rng.random() * len(population))] for _ in range(k)]
    assert weights is None or cum_weights is None
    edges = cum_weights if weights is None else _running_totals(weights)
    assert len(edges) == len(population)
    return [population[at] for at in rng.sampler("weighted", edges, k)]


def _running_totals(weights: Any) -> Any:
    totals, total = [0.0] * len(weights), 0
    for at in range(len(weights)):
        total = total + weights[at]
        totals[at] = float(total)
    return totals


def sample(rng: Any, population: Any, k: int) -> Any:
    return [population[at] for at in rng.sampler("distinct", len(population), k)]


def shuffle(rng: Any, x: Any) -> None:
    order, before = rng.sampler("permutation", len(x)), x.copy()
    for at in range(len(x)):
        x[at] = before[order[at]]


PYTHON_METHODS = {
    method.__name__: method
    for method in (
        uniform, gauss, normalvariate, lognormvariate, expovariate, gammavariate, betavariate,
        paretovariate, weibullvariate, triangular, getrandbits, randrange, randint, choice, choices,
        sample, shuffle,
    )
}  # fmt: skip
