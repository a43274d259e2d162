"""Lets a `cpu` kernel draw from the program's own generators, whose states it changes in place.

A *stream* is what a kernel has in a generator's place: records that lie over the generator's
memory. A *sampler* is a function that draws from a stream as one of the generator's methods does.
"""

import contextlib
import ctypes
import math
import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.extending import register_jitable

from ports.runtime.kernel_draws import drawn_by
from ports.runtime.kernel_guards import require
from ports.runtime.kernel_threads import cached_apart
from ports.runtime.rewind import TWISTER_WORDS, instance_of, spare_offset, twister_offset

_TRIAL_DRAWS = 12  # with each of a sampler's trial arguments
_GENERATOR_TYPES = {
    "generator": np.random.Generator,
    "legacy": np.random.RandomState,
    "python": random.Random,
}


def _record_type(*fields: tuple[Any, ...]) -> Any:
    return np.dtype((np.record, np.dtype(list(fields), align=True)))


# `setup` is room for what NumPy's binomial keeps from one draw to the next.
_GENERATOR_STREAM = _record_type(("bits", np.intp), ("setup_address", np.intp), ("setup", "f8", 32))
_LEGACY_STREAM = _record_type(("bits", np.intp), ("has_spare", np.intc), ("spare", np.float64))
_TWISTER = _record_type(("position", np.intc), ("words", np.uint32, TWISTER_WORDS))
_SPARE_NORMAL = _record_type(("value", np.float64))  # NaN if there is none


class NumpyRoutine:
    """A function of NumPy's C interface for random numbers, for Python and for kernels.

    `types` has "i" or "f" for its result, and for each argument after the bit generator.
    """

    def __init__(self, name: str, types: str) -> None:
        self._name, self._types = name, types
        result, *given = (numba.float64 if code == "f" else numba.int64 for code in types)
        signature = result(numba.intp, *given)
        self._numba_type_ = numba.types.ExternalFunction(f"numpy_{name}", signature)
        with contextlib.suppress(AttributeError):  # then its sampler fails its trial
            address = ctypes.cast(getattr(_numpy_library(), name), ctypes.c_void_p)
            binding.add_symbol(f"numpy_{name}", address.value)

    def __call__(self, bits: Any, *args: Any) -> Any:
        result, *given = (ctypes.c_double if c == "f" else ctypes.c_int64 for c in self._types)
        routine = getattr(_numpy_library(), self._name)
        routine.restype, routine.argtypes = result, [ctypes.c_ssize_t, *given]
        return routine(bits, *args)


@cache
def _numpy_library() -> Any:
    return ctypes.PyDLL(np.random._generator.__file__)


def sampler(*trials: tuple[Any, ...]) -> Callable[[Any], Any]:
    """For a function named after a kind of generator and its method, as `legacy_binomial` is.

    The `trials` are arguments that take it down each of its paths.
    """

    def register(function: Any) -> Any:
        function.trials = trials or ((),)
        return register_jitable(error_model="numpy")(function)

    return register


@register_jitable
def check_parameters(are_valid: Any) -> None:
    if not are_valid:
        raise ValueError("a random draw has a parameter that is out of range")


def twister_kernel(function: Any) -> Any:
    """Python's generator has no lock but the interpreter's, so its kernels hold that."""
    return numba.njit(cache=True, error_model="numpy")(cached_apart(function))


def run_drawing(kernel: Any, samplers: Sequence[Any], sources: Sequence[Any], *args: Any) -> Any:
    """`kernel(*streams, *args)`, with a stream for each of the `sources`."""
    for each in samplers:
        require(_draws_as_installed(each), f"{each.__name__} differs from the installed library")
    return _with_streams(kernel, [instance_of(source) for source in sources], args)


def _with_streams(kernel: Any, generators: Sequence[Any], args: Sequence[Any]) -> Any:
    streams = {id(generator): _stream_of(generator) for generator in generators}
    twisters = [generator for generator in generators if type(generator) is random.Random]
    locks = {each._bit_generator.lock for each in generators if each not in twisters}
    with contextlib.ExitStack() as held:
        for lock in sorted(locks, key=id):
            held.enter_context(lock)
        result = kernel(*(streams[id(generator)] for generator in generators), *args)
    for generator in twisters:
        spare = streams[id(generator)][1].item()[0]
        generator.gauss_next = None if math.isnan(spare) else spare  # type: ignore[attr-defined]
    return result


def _stream_of(generator: Any) -> Any:
    if type(generator) is random.Random:
        spare = generator.gauss_next  # type: ignore[attr-defined]
        own = np.array([(math.nan if spare is None else spare,)], _SPARE_NORMAL)
        return _lying_over(generator, twister_offset(), _TWISTER), own[0]
    if type(generator) is np.random.RandomState:
        return _lying_over(generator, spare_offset(), _LEGACY_STREAM)
    require(type(generator) is np.random.Generator, "a generator is of the program's own class")
    words = np.zeros(_GENERATOR_STREAM.itemsize // 8, np.intp)
    words[:2] = generator.bit_generator.ctypes.bit_generator.value, words.ctypes.data + 16
    return words.view(_GENERATOR_STREAM)[0]


def _lying_over(generator: Any, offset: int, record: Any) -> Any:
    require(offset > 0, "a generator keeps its state in a way that the port does not know")
    memory = (ctypes.c_char * record.itemsize).from_address(id(generator) + offset)
    return np.frombuffer(memory, record)[0]


@cache
def _draws_as_installed(function: Any) -> bool:
    """NumPy and Python may change their samplers. This runs as Python, so nothing is compiled."""
    kind, _, method = function.__name__.partition("_")
    make: Any = np.random.default_rng if kind == "generator" else _GENERATOR_TYPES[kind]
    ours, theirs = make(7), make(7)
    trials = function.trials * _TRIAL_DRAWS

    def draw_all(stream: Any) -> list[Any]:
        return [function(stream, *args) for args in trials]

    expected = [drawn_by(theirs, method, None, *args) for args in trials]
    same = all(map(np.array_equal, _with_streams(draw_all, [ours], ()), expected))
    return same and ours.random() == theirs.random()
