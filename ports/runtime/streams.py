"""Lets a `cpu` kernel draw from the program's own generators, whose states it changes in place.

A *stream* is what a kernel has in a generator's place: two records that lie over the generator's
memory, of which the first is its Mersenne Twister if it has one. A *sampler* is a function that
draws from a stream as one of the generator's methods does.
"""

import contextlib
import ctypes
import math
import random
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.extending import register_jitable

from ports.runtime.fallback import Fallback
from ports.runtime.kernel_cache import with_cache
from ports.runtime.kernel_draws import drawn_by
from ports.runtime.kernel_guards import require
from ports.runtime.rewind import RECENT_GENERATORS, TWISTER_WORDS, instance_of, state_memory

_TRIAL_DRAWS = 12  # with each of a sampler's trial arguments
_GENERATOR_TYPES = {
    "generator": np.random.Generator,
    "legacy": np.random.RandomState,
    "python": random.Random,
}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def record_type(*fields: tuple[Any, ...]) -> Any:
    return np.dtype((np.record, np.dtype(list(fields), align=True)))


# `setup` is room for what NumPy's binomial keeps from one draw to the next.
_GENERATOR_STREAM = record_type(("bits", np.intp), ("setup_address", np.intp), ("setup", "f8", 32))
_LEGACY_STREAM = record_type(("bits", np.intp), ("has_spare", np.intc), ("spare", np.float64))
_TWISTER = record_type(("position", np.intc), ("words", np.uint32, TWISTER_WORDS))
_NUMPYS_TWISTER = record_type(("words", np.uint32, TWISTER_WORDS), ("position", np.intc))
_SPARE_NORMAL = record_type(("value", np.float64))  # NaN if there is none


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
    return with_cache(numba.njit(error_model="numpy")(function))


def run_drawing(kernel: Any, samplers: Sequence[Any], sources: Sequence[Any], *args: Any) -> Any:
    """`kernel(*streams, *args)`, with a stream for each of the `sources`."""
    for each in samplers:
        if not _is_as_installed(each):
            raise Fallback(f"{each.__name__} differs from the installed library")
    generators = [instance_of(source) for source in sources]
    streams = {generator: _stream_of(generator) for generator in generators}
    spares, locks = [], set()
    for generator, stream in streams.items():
        if type(generator) is random.Random:
            spare = generator.gauss_next  # type: ignore[attr-defined]
            own = np.array([math.nan if spare is None else spare]).view(_SPARE_NORMAL)[0]
            streams[generator] = stream, own
            spares.append((generator, own))
        else:
            locks.add(generator._bit_generator.lock)
    result = _holding(sorted(locks, key=id), kernel, *map(streams.get, generators), *args)
    for generator, spare in spares:
        generator.gauss_next = None if math.isnan(spare[0]) else float(spare[0])  # type: ignore[attr-defined]
    return result


def drawn_at_once(function: Any, source: Any, shape: Any, *args: Any) -> Any:
    """A long array for host code, by a sampler that is quicker than NumPy."""
    kernel = _compiled_sampler(function)
    return run_drawing(kernel, [function], [source], *args).reshape(shape)


_compiled_sampler = cache(twister_kernel)


def _holding(locks: Sequence[Any], kernel: Any, *args: Any) -> Any:
    if not locks:
        return kernel(*args)
    with locks[0]:
        return _holding(locks[1:], kernel, *args)


def bits_of(bit_generator: Any) -> Any:
    """The address of its C structure."""
    return _capsule_pointer(bit_generator.capsule, b"BitGenerator")


@lru_cache(RECENT_GENERATORS)
def _stream_of(generator: Any) -> Any:
    kind = type(generator)
    require(kind in _GENERATOR_TYPES.values(), "a generator is of the program's own class")
    if kind is np.random.Generator:
        words = np.zeros(_GENERATOR_STREAM.itemsize // 8, np.intp)
        words[:2] = bits_of(generator.bit_generator), words.ctypes.data + 16
        return (words.view(_GENERATOR_STREAM)[0],) * 2
    if kind is random.Random:
        return _record_over(generator, _TWISTER)
    bits = generator._bit_generator
    require(type(bits) is np.random.MT19937, "a RandomState has another bit generator")
    return _record_over(bits, _NUMPYS_TWISTER), _record_over(generator, _LEGACY_STREAM)


def _record_over(generator: Any, record: Any) -> Any:
    memory: Any = state_memory(generator)
    require(memory, "a generator keeps its state in a way that the port does not know")
    return np.frombuffer(memory, record)[0]


@cache
def _is_as_installed(function: Any) -> bool:
    kind = function.__name__.partition("_")[0]
    make: Any = np.random.default_rng if kind == "generator" else _GENERATOR_TYPES[kind]
    ours, theirs = make(7), make(7)
    same = run_drawing(lambda stream: draws_as_installed(function, stream, theirs), (), [ours])
    return same and ours.random() == theirs.random()


def draws_as_installed(function: Any, stream: Any, generator: Any) -> bool:
    """NumPy and Python may change their samplers. This runs as Python, so nothing is compiled."""
    method = function.__name__.partition("_")[2]
    plain = method.removeprefix("many_")  # which takes a size first
    calls = (
        (args, (None, *args) if plain == method else args)
        for args in function.trials * (_TRIAL_DRAWS if plain == method else 2)
    )
    return all(
        np.array_equal(function(stream, *ours), drawn_by(generator, plain, *theirs))
        for ours, theirs in calls
    )
