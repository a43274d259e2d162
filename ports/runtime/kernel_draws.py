"""Random numbers that host code draws, by the generator's own methods."""

import contextlib
import functools
import importlib
import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require
from ports.runtime.rewind import instance_of

_FEW = 500  # numbers, which Python draws sooner than NumPy is set to its state
# For each method of `Generator` that kernels build from other draws: arguments, and a checksum.
_KNOWN_DRAWS: dict[str, tuple[tuple[Any, ...], float]] = {
    "rayleigh": ((2.0,), 103.53023095),
    "negative_binomial": ((3, 0.1), 708.741770947),
    "multinomial": ((500, [0.6, 0.0, 0.02, 0.38]), 64667.0356803),
    "dirichlet": (([0.4, 1.0, 3.0],), 105.434136147),
    "choice": ((4, 3, False, [0.1, 0.7, 0.05, 0.15]), 395.200606724),
    "multivariate_normal": (([0.0], [[4.0]]), -0.936062103169),
}


def random_module() -> Any:
    return random


@functools.cache
def require_known_draws(method: str) -> None:
    rng, (args, known) = np.random.default_rng(7), _KNOWN_DRAWS[method]
    drawn = np.ravel([getattr(rng, method)(*args) for _ in range(8)])
    checksum = drawn @ np.arange(1, drawn.size + 1) + rng.random()
    require(math.isclose(checksum, known), f"{method} differs from the installed library")


def require_shared_generator(family: str) -> None:
    own = getattr(importlib.import_module("scipy.stats"), family).random_state
    require(own is instance_of(np.random), f"scipy.stats.{family} has a generator of its own")


def normal_factor(kind: str, covariance: Any) -> Any:
    """The covariance, and the matrix by which `multivariate_normal` multiplies its normals."""
    matrix = np.array(covariance.get() if hasattr(covariance, "get") else covariance, float)
    require(matrix.shape[0] == matrix.shape[1] and np.isfinite(matrix).all(), "a covariance is bad")
    left, values, right = np.linalg.svd(matrix)
    require(np.allclose(right.T * values @ right, matrix, 1e-9, 1e-9), "a covariance is bad")
    factor = np.sqrt(values)[:, None] * (right if kind == "legacy" else left.T)
    return np.array([matrix, factor])


def drawn_by(source: Any, method: str, size: Any, *args: Any) -> Any:
    """One number, or an array of that `size`. Three methods give an array of positions:

    `permutation(count)`, `distinct(count, wanted)` and `weighted(weights, wanted)`.
    """
    args = tuple(arg.get() if hasattr(arg, "get") else arg for arg in args)  # CuPy's arrays
    if hasattr(source, "getstate"):
        if method in ("permutation", "distinct", "weighted"):
            return np.array(_python_positions(source, method, *args), np.int64)
        if size is None:
            return getattr(source, method)(*args)
        return _python_numbers(instance_of(source), method, math.prod(size), *args).reshape(size)
    if method == "permutation":
        return source.permutation(*args)
    if method == "distinct":
        return source.choice(*args, replace=False)
    if method == "weighted":
        return source.choice(len(args[0]), args[1], p=args[0])
    return getattr(source, method)(*args, size=size)


def _python_positions(source: Any, method: str, first: Any, wanted: int = 0) -> Any:
    if method == "distinct":
        return source.sample(range(first), int(wanted))
    if method == "weighted":
        return source.choices(range(len(first)), cum_weights=first.tolist(), k=int(wanted))
    source.shuffle(order := list(range(first)))
    return order


def _python_numbers(rng: Any, method: str, count: int, *args: Any) -> Any:
    is_long = count > _FEW and (method != "randrange" or 0 < args[0] < 2**32)
    if not is_long or method not in ("random", "gauss", "randrange"):
        dtype = np.int64 if method in ("randrange", "getrandbits") else np.float64
        return np.array([getattr(rng, method)(*args) for _ in range(count)], dtype)
    with numpy_twin(rng) as twin:
        if method != "gauss":
            return twin.random(count) if method == "random" else _in_range(twin, count, *args)
        numbers, rng.gauss_next = _gaussians(twin, count, rng.gauss_next)
        return numbers


@contextlib.contextmanager
def numpy_twin(rng: Any) -> Iterator[Any]:
    """Python's generator is the one in NumPy's RandomState, so that can draw in its place."""
    version, words, _ = rng.getstate()
    twin: Any = np.random.RandomState(0)
    twin.set_state(("MT19937", np.array(words[:-1], np.uint32), words[-1]))
    yield twin
    _, key, position, *_ = twin.get_state()
    rng.setstate((version, (*key.tolist(), position), rng.gauss_next))


def _gaussians(twin: Any, count: int, spare: Any) -> tuple[Any, Any]:
    """They come in pairs, of which one may be left over from before, and one for later."""
    first = [] if spare is None else [spare]
    turn, distance = twin.random(((count - len(first) + 1) // 2, 2)).T
    angle, radius = turn * (2 * np.pi), np.sqrt(-2 * np.log(1 - distance))
    pairs = np.stack([np.cos(angle) * radius, np.sin(angle) * radius], axis=1)
    numbers = np.concatenate([first, pairs.ravel()])
    return numbers[:count], float(numbers[-1]) if len(numbers) > count else None


def _in_range(twin: Any, count: int, stop: int) -> Any:
    """Each try takes the top bits of one word, and is thrown away if that is too large."""
    width = int(stop)
    found = [np.empty(0, np.int64)]
    while count:
        tries = twin.randint(2**32, size=count, dtype=np.uint32) >> (32 - width.bit_length())
        found.append(tries[tries < width])
        count -= len(found[-1])
    return np.concatenate(found)
