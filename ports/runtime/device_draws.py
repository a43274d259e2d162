"""Large arrays of random numbers, made on the GPU from the stream of the program's own generator.

They are the numbers that the generator would give, but for the last bit of those that pass through
a logarithm, and it is left in the state that it would be in.
"""

import math
import random
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.device_draws_source import CUDA_PCG64, CUDA_PCG64_ARRAYS, CUDA_TWISTER
from ports.runtime.kernel_cuda import launch_cuda
from ports.runtime.kernel_draws import ZIGGURATS, drawn_by, numpy_twin, ziggurat
from ports.runtime.rewind import TWISTER_WORDS, instance_of, rewinder

FEWEST_ON_DEVICE = 2**18  # numbers; the host draws fewer in a millisecond or two
_TRIAL_NUMBERS, _MOST_TRIES = 30_001, 2**21  # the tries are those whose words are held at once
_WORDS_EACH, _DRAW_THREADS = 256, 256
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_PCG_METHODS = ("words", "random", "standard_normal", "standard_exponential")
_one_at_a_time = threading.Lock()  # or threads that share a generator would get the same numbers


class _LeftToHost(Exception):
    pass


def drawn_on_device(source: Any, method: str, shape: tuple[int, ...], *args: Any) -> Any:
    generator, count = instance_of(source), math.prod(shape)
    if count >= FEWEST_ON_DEVICE and not any(getattr(arg, "ndim", 0) for arg in args):
        kind: Any = type(generator), type(getattr(generator, "_bit_generator", None))
        with _one_at_a_time:
            rewind = rewinder(generator)
            try:
                if kind in _MAKERS and _device_agrees(kind, method):
                    return _MAKERS[kind](generator, method, count, *args).reshape(shape)
            except _LeftToHost:
                rewind()
    return cp.asarray(drawn_by(source, method, shape, *args))


@cache
def _device_agrees(kind: tuple[Any, Any], method: str) -> bool:
    """With the installed library, which may change its samplers."""
    ours, theirs = (kind[0](3 if kind[0] is random.Random else kind[1](3)) for _ in range(2))
    args = {"integers": (-1, 5), "randint": (-1, 5), "randrange": (5,)}.get(method, ())
    try:
        found = cp.asnumpy(_MAKERS[kind](ours, method, _TRIAL_NUMBERS, *args))
    except _LeftToHost:
        return False
    expected = drawn_by(theirs, method, (_TRIAL_NUMBERS,), *args)
    return bool(np.allclose(found, expected, 1e-14, 0) and ours.random() == theirs.random())


def _from_pcg64(rng: Any, method: str, count: int, *args: Any) -> Any:
    bits = rng.bit_generator
    if method in _PCG_METHODS:
        numbers, used = _pcg64_numbers(bits, method, count)
        _advance(bits, used)
        return numbers
    if method != "integers" or not 1 < (width := int(args[1]) - int(args[0])) < 2**32:
        raise _LeftToHost
    numbers, done = cp.empty(count, np.int64), 0
    while bits.state["has_uint32"] and done < count:  # half a word is left from an earlier draw
        numbers[done], done = int(rng.integers(*args)), done + 1
    while done < count:  # Lemire's method, on the halves of each word
        tries = _tries_for(count - done) // 2 * 2
        halves = _pcg64_numbers(bits, "words", tries // 2)[0].view(np.uint32)
        scaled = halves.astype(np.uint64) * np.uint64(width)
        passed = scaled.astype(np.uint32) >= np.uint32(2**32 % width)
        found, used = _first(scaled >> np.uint64(32), passed, count - done)
        numbers[done : done + len(found)] = found.astype(np.int64) + int(args[0])
        _advance(bits, (used + 1) // 2, has_uint32=used % 2, uinteger=int(halves[(used - 1) | 1]))
        done += len(found)
    return numbers


def _tries_for(count: int) -> int:
    return min(2 * count + 64, _MOST_TRIES)


def _first(values: Any, passed: Any, wanted: int) -> tuple[Any, int]:
    """The first that have passed, and how many tries that takes."""
    places = cp.flatnonzero(passed)[:wanted]
    return values[places], int(places[-1]) + 1 if len(places) == wanted else len(passed)


def _advance(bits: Any, words: int, **half_word: int) -> None:
    before = bits.state | half_word
    bits.advance(words)  # which forgets a half that is left over
    bits.state = before | {"state": bits.state["state"]}


def _pcg64_numbers(bits: Any, method: str, count: int) -> tuple[Any, int]:
    """The next numbers, and how many words they take. Each thread jumps to words of its own."""
    state, may_reject = bits.state["state"], method in ZIGGURATS
    factor, term, jumps = _PCG_MULTIPLIER, state["inc"], [state["state"]]
    for _ in range(48):  # by each power of two
        jumps += [factor, term]
        factor, term = factor * factor % 2**128, (factor + 1) * term % 2**128
    table = cp.asarray(np.frombuffer(b"".join(n.to_bytes(16, "little") for n in jumps), np.uint64))
    threads = -(-(count + (count // 25 + 1000) * may_reject) // _WORDS_EACH)
    if (found := ziggurat(method) if may_reject else np.zeros(1)) is None:
        raise _LeftToHost
    layers = cp.asarray(found)
    numbers, outcome = cp.empty(count, np.float64), cp.zeros(2, np.int64)
    entries, exits = cp.zeros(threads, np.int64), cp.zeros(threads, np.int64)
    firsts = cp.full(threads, _WORDS_EACH, np.int64)

    def run(counts_only: bool) -> None:
        args = table, layers, firsts, entries, exits, numbers, outcome, count, threads
        constants = {"METHOD": _PCG_METHODS.index(method), "COUNTS_ONLY": int(counts_only)}
        source = CUDA_PCG64, CUDA_PCG64_ARRAYS
        launch_cuda(source, threads, args, _DRAW_THREADS, EACH=_WORDS_EACH, **constants)  # type: ignore[arg-type]

    if may_reject:
        run(counts_only=True)
    firsts = cp.cumsum(firsts) - firsts
    run(counts_only=False)
    used, is_close = cp.asnumpy(outcome).tolist()
    if not used or is_close or (entries[1:] != exits[:-1]).any():
        raise _LeftToHost
    return numbers, used


def _from_python(rng: Any, method: str, count: int, *args: Any) -> Any:
    with numpy_twin(rng) as twin:
        if method == "random":
            return _from_twister(twin, method, count)
        if method != "randrange" or not 0 < args[0] < 2**32:
            raise _LeftToHost
        shift, stop = np.uint32(32 - int(args[0]).bit_length()), np.uint32(args[0])
        numbers = cp.empty(count, np.int64)
        _fill(twin, numbers, 1, lambda words: (words >> shift, words >> shift < stop))
        return numbers


def _from_twister(rng: Any, method: str, count: int, *args: Any) -> Any:
    numbers = cp.empty(count, np.int64 if method == "randint" else np.float64)
    if method == "random":
        _fill(rng, numbers, 2, lambda words: (_unit_floats(words), None))
    elif method == "standard_exponential":
        _fill(rng, numbers, 2, lambda words: (-cp.log(1.0 - _unit_floats(words)), None))
    elif method == "standard_normal":  # they come in pairs, and the host sees to an odd one
        start = rng.get_state(legacy=False)["has_gauss"]
        pairs = (count - start) // 2
        numbers[:start] = cp.asarray(rng.standard_normal(start))
        _fill(rng, numbers[start : start + 2 * pairs].reshape(pairs, 2), 4, _polar)
        numbers[start + 2 * pairs :] = cp.asarray(rng.standard_normal((count - start) % 2))
    elif method == "randint" and 0 < (highest := int(args[1]) - int(args[0]) - 1) < 2**32:
        mask, most = np.uint32(2 ** highest.bit_length() - 1), np.uint32(highest)
        _fill(rng, numbers, 1, lambda words: (words & mask, words & mask <= most))
        numbers += int(args[0])
    else:
        raise _LeftToHost
    return numbers


def _unit_floats(words: Any) -> Any:
    return ((words[::2] >> 5) * 2.0**26 + (words[1::2] >> 6)) * 2.0**-53


def _polar(words: Any) -> tuple[Any, Any]:
    point = (2.0 * _unit_floats(words) - 1.0).reshape(-1, 2)
    squared = point[:, 0] * point[:, 0] + point[:, 1] * point[:, 1]
    stretch = cp.sqrt(-2.0 * cp.log(squared) / squared)
    return stretch[:, None] * point[:, ::-1], (squared < 1.0) & (squared > 0.0)


def _fill(rng: Any, numbers: Any, words_each: int, attempt: Callable[[Any], Any]) -> None:
    """`attempt` makes a value of each few words, and says which have passed unless all do."""
    state, done = rng._bit_generator.state, 0
    key, position = cp.asarray(state["state"]["key"]), state["state"]["pos"]
    while done < len(numbers):
        wanted = len(numbers) - done
        end = position + words_each * _tries_for(wanted)
        length = -(-end // TWISTER_WORDS) * TWISTER_WORDS
        raw, words = cp.empty(length, np.uint32), cp.empty(length, np.uint32)
        launch_cuda((CUDA_TWISTER,), 256, (key, raw, words, length), 256, True, one_block_up_to=256)
        values, passed = attempt(words[position:end])
        found, used = (
            (values[:wanted], min(wanted, len(values)))
            if passed is None
            else _first(values, passed, wanted)
        )
        numbers[done : done + len(found)] = found
        done, position = done + len(found), position + words_each * used
        start = (position - 1) // TWISTER_WORDS * TWISTER_WORDS  # it twists only for the next word
        key, position = raw[start : start + TWISTER_WORDS].copy(), position - start
    rng._bit_generator.state = state | {"state": {"key": cp.asnumpy(key), "pos": position}}


_MAKERS: dict[tuple[Any, Any], Callable[..., Any]] = {
    (np.random.Generator, np.random.PCG64): _from_pcg64,
    (np.random.RandomState, np.random.MT19937): _from_twister,
    (random.Random, type(None)): _from_python,
}
