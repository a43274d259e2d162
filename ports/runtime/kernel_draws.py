"""Random numbers that host code draws, by the generator's own methods."""

import contextlib
import functools
import importlib
import math
import random
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require
from ports.runtime.rewind import instance_of

_FEW = 500  # numbers, which Python draws sooner than NumPy is set to its state
# For each method of `Generator` that kernels build from other draws: arguments, and a checksum.
_KNOWN_DRAWS: dict[str, tuple[tuple[Any, ...], float]] = {
    "rayleigh": ((2.0,), 103.53023095),
    "negative_binomial": ((3, 0.1), 708.741770947),
    "noncentral_chisquare": (([0.5, 3.0], 2.0), 568.505530326),
    "multinomial": ((500, [0.6, 0.0, 0.02, 0.38]), 64667.0356803),
    "dirichlet": (([0.4, 1.0, 3.0],), 105.434136147),
    "choice": ((4, 3, False, [0.1, 0.7, 0.05, 0.15]), 395.200606724),
    "multivariate_normal": (([0.0], [[4.0]]), -0.936062103169),
}
# How each of NumPy's tables of a ziggurat begins: its layers' limits, widths and heights.
ZIGGURATS = {
    "standard_normal": (0x000EF33D8025EF6A, 8.68362706080130616677e-16, 0.977101701267671596263),
    "standard_exponential": (0x001C5214272497C6, 9.655740063209182975e-16, 0.9381436808621747003),
}
# For a GPU's own samplers: the arguments that each is tried with, and a checksum for each kind.
_NUMPYS_TRIALS = (
    ("random",), ("standard_normal",), ("standard_exponential",), ("standard_gamma", 0.4),
    ("standard_gamma", 3.0), ("poisson", 3.0), ("poisson", 40.0),
)  # fmt: skip
_GPU_TRIALS = {
    "generator": ((*_NUMPYS_TRIALS, ("integers", 0, 5)), 320864.83398),
    "legacy": ((*_NUMPYS_TRIALS, ("randint", 0, 5)), 311190.13139),
    "python": (
        (("gauss", 0, 1), ("normalvariate", 0, 1), ("expovariate", 1), ("randrange", 5)),
        9192.87878785,
    ),
}


def random_module() -> Any:
    return random


@functools.cache
def require_known_draws(method: str) -> None:
    rng, (args, known) = np.random.default_rng(7), _KNOWN_DRAWS[method]
    drawn = np.ravel([getattr(rng, method)(*args) for _ in range(8)])
    checksum = drawn @ np.arange(1, drawn.size + 1) + rng.random()
    require(math.isclose(checksum, known), f"{method} differs from the installed library")


@functools.cache
def ziggurat(method: str) -> Any:
    """NumPy has no interface to these tables, so they are found in its binary. None if not."""
    binary = Path(np.random._generator.__file__).read_bytes()
    limit, width, height = ZIGGURATS[method]
    starts = struct.pack("2Q", limit, 0), struct.pack("d", width), struct.pack("2d", 1.0, height)
    places = [binary.rfind(start) for start in starts]
    if min(places) < 0:
        return None
    return np.concatenate([np.frombuffer(binary, np.float64, 256, at) for at in places])


@functools.cache
def _gpu_checksum(kind: str) -> float:
    rng = generator_from_words(kind, 7, 0, 0, 0, 0)
    drawn = [drawn_by(rng, method, None, *args) for method, *args in _GPU_TRIALS[kind][0] * 40]
    return float(np.arange(1, len(drawn) + 1) @ drawn)


def sampling_tables(xp: Any, kind: str) -> Any:
    """For the generators that a GPU's threads seed."""
    tables = [*map(ziggurat, ZIGGURATS)] if kind == "generator" else [np.zeros(1)]
    is_known = math.isclose(_gpu_checksum(kind), _GPU_TRIALS[kind][1])
    is_known &= all(table is not None for table in tables)
    require(is_known, "a sampler differs from the installed library")
    return xp.asarray(np.concatenate(tables))


def generator_from_pool(*words: int) -> Any:
    """As `default_rng` makes it of a `SeedSequence` with that pool."""
    sequence = np.random.SeedSequence(0)
    sequence.pool[:] = words
    return np.random.default_rng(sequence)


def generator_from_words(kind: str, *words: int) -> Any:
    """What a kernel's `seeded` stands for."""
    if kind != "generator":
        return (np.random.RandomState if kind == "legacy" else random.Random)(int(words[0]))
    return generator_from_pool(*words[:4]) if words[4] else np.random.default_rng(words[:4])


def twister_state(rng: Any, at: int) -> float:
    """Its words, the position among them, and its spare normal or NaN."""
    if hasattr(rng, "getstate"):
        _, words, spare = rng.getstate()
        return float((*words, math.nan if spare is None else spare)[at])
    _, key, position, has_spare, spare = rng.get_state()
    return float(
        key[at] if at < len(key) else (position, spare if has_spare else math.nan)[at - len(key)]
    )


def set_twister(source: Any, state: Any) -> None:
    rng, (*words, spare) = instance_of(source), state.tolist()
    require(type(rng) in (random.Random, np.random.RandomState), "a generator is of another class")
    if type(rng) is random.Random:
        rng.setstate((rng.VERSION, (*map(int, words),), None if math.isnan(spare) else spare))
    else:
        key, has_spare = np.array(words[:-1], np.uint32), not math.isnan(spare)
        rng.set_state(("MT19937", key, int(words[-1]), has_spare, spare if has_spare else 0.0))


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

    `permutation(count)`, `distinct(count, wanted)` and Python's `weighted(edges, wanted)`.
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
