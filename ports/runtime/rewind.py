"""Winds random generators back, so that the original draws what a failed port has drawn.

A Mersenne Twister's own methods take up to 100 microseconds to copy its state, which is longer
than many calls of a port. So the state is read where it lies, and a probe finds that place.
"""

import ctypes
import random
import struct
from collections.abc import Callable
from functools import cache, lru_cache, partial, wraps
from typing import Any

import numpy as np

TWISTER_WORDS = 624
RECENT_GENERATORS = 16  # for which views of the memory are kept, and which those keep alive
_TWISTER_LAYOUT = f"{TWISTER_WORDS + 1}I"  # the words, and the position of the next
_SPARE_LAYOUT = "Pid"  # a RandomState's bit generator, whether it has a spare normal, and that


def instance_of(source: Any) -> Any:
    """A generator, or the one behind the module `random` or `np.random`."""
    return source.random.__self__ if source is random or source is np.random else source


def _found_in(probe: Any, pattern: bytes) -> int:
    return ctypes.string_at(id(probe), type(probe).__basicsize__).find(pattern)


@cache
def _state_within(kind: type) -> tuple[int, int]:
    """The offset and size of the state in objects of that class. The offset is -1 if not found."""
    probe: Any = kind(1)
    if kind is random.Random:
        probe.random()
        *words, position = probe.getstate()[1]
        state = struct.pack(_TWISTER_LAYOUT, position, *words)
    elif kind is np.random.MT19937:
        twister = probe.state["state"]
        state = struct.pack(_TWISTER_LAYOUT, *twister["key"].tolist(), twister["pos"])
    else:
        probe.standard_normal()
        # It points to its own copy of the bit generator's C structure, which begins with the state.
        own = _found_in(probe, struct.pack("P", probe._bit_generator.ctypes.state_address))
        state = struct.pack(_SPARE_LAYOUT, id(probe) + own, 1, probe.get_state(False)["gauss"])
    return _found_in(probe, state), len(state)


@lru_cache(RECENT_GENERATORS)
def state_memory(generator: Any) -> memoryview | None:
    """The twister in a `random.Random` or an `MT19937`, or the spare normal in a `RandomState`."""
    kind: Any = type(generator)
    offset, size = _state_within(kind)
    memory = (ctypes.c_ubyte * size).from_address(id(generator) + offset)
    memory.owner = generator  # type: ignore[attr-defined]
    return memoryview(memory).cast("B") if offset > 0 else None


def rewinder(source: Any) -> Callable[[], None]:
    """What puts a generator, or the module `random` or `np.random`, back in its present state."""
    source = instance_of(source)
    kind = type(source)
    is_known = kind is random.Random or kind is np.random.RandomState or kind is np.random.MT19937
    if is_known and (memory := state_memory(source)):
        saved, spare = bytes(memory), getattr(source, "gauss_next", None)
        rewind_bits = rewinder(source._bit_generator) if kind is np.random.RandomState else None

        def rewind() -> None:
            memory[:] = saved
            if kind is random.Random:
                source.gauss_next = spare
            if rewind_bits:
                rewind_bits()

        return rewind
    if hasattr(source, "getstate"):
        return partial(source.setstate, source.getstate())
    if hasattr(source, "get_state"):
        return partial(source.set_state, source.get_state(legacy=False))
    bits = getattr(source, "bit_generator", source)
    return partial(setattr, bits, "state", bits.state)


def rewinding(function: Callable[..., Any], *generators: Any) -> Callable[..., Any]:
    """If it fails, those generators and the global ones are wound back."""

    @wraps(function)
    def run(*args: Any) -> Any:
        rewinds = list(map(rewinder, (np.random, random, *generators)))
        try:
            return function(*args)
        except BaseException:
            for rewind in rewinds:
                rewind()
            raise

    return run
