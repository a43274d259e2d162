"""Winds random generators back, so that the original draws what a failed port has drawn.

A Mersenne Twister's own methods take up to 100 microseconds to copy its state, which is longer
than many calls of a port. So the state is read where it lies, and a probe finds that place.
"""

import ctypes
import random
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

TWISTER_WORDS = 624
_TWISTER_BYTES = 4 * (TWISTER_WORDS + 1)  # with the position of the next word
_SPARE_LAYOUT = "Pid"  # a RandomState's bit generator, whether it has a spare normal, and that


def instance_of(source: Any) -> Any:
    """A generator, or the one behind the module `random` or `np.random`."""
    return source.random.__self__ if source is random or source is np.random else source


def _found_in(probe: Any, pattern: bytes) -> int:
    return ctypes.string_at(id(probe), type(probe).__basicsize__).find(pattern)


@cache
def twister_offset() -> int:
    """Where a `random.Random` has its position and then its words. Negative if it does not."""
    probe = random.Random(1)
    probe.random()
    *words, position = probe.getstate()[1]
    return _found_in(probe, struct.pack(f"{TWISTER_WORDS + 1}I", position, *words))


@cache
def spare_offset() -> int:
    """The same for a RandomState's spare normal."""
    bits = np.random.MT19937(1)
    probe: Any = np.random.RandomState(bits)
    probe.standard_normal()
    # It points to its own copy of the bit generator's C structure, which begins with the state.
    own = id(probe) + _found_in(probe, struct.pack("P", bits.ctypes.state_address))
    return _found_in(probe, struct.pack(_SPARE_LAYOUT, own, 1, probe.get_state(False)["gauss"]))


@cache
def _twister_lies_flat() -> bool:
    probe: Any = np.random.MT19937(1)
    state = probe.state["state"]
    flat = struct.pack(f"{TWISTER_WORDS + 1}I", *state["key"].tolist(), state["pos"])
    return ctypes.string_at(probe.ctypes.state_address, _TWISTER_BYTES) == flat


def _saved(address: int, size: int) -> Callable[[], Any]:
    return partial(ctypes.memmove, address, ctypes.string_at(address, size), size)


def rewinder(source: Any) -> Callable[[], None]:
    """What puts a generator, or the module `random` or `np.random`, back in its present state."""
    source = instance_of(source)
    steps: list[Callable[[], Any]]
    if type(source) is random.Random and twister_offset() > 0:
        words = _saved(id(source) + twister_offset(), _TWISTER_BYTES)
        steps = [words, partial(setattr, source, "gauss_next", source.gauss_next)]  # type: ignore[attr-defined]
    elif type(source) is np.random.RandomState and spare_offset() > 0:
        spare = _saved(id(source) + spare_offset(), struct.calcsize(_SPARE_LAYOUT))
        steps = [spare, rewinder(source._bit_generator)]
    elif type(source) is np.random.MT19937 and _twister_lies_flat():
        steps = [_saved(source.ctypes.state_address, _TWISTER_BYTES)]
    elif hasattr(source, "getstate"):
        return partial(source.setstate, source.getstate())
    elif hasattr(source, "get_state"):
        return partial(source.set_state, source.get_state(legacy=False))
    else:
        bits = getattr(source, "bit_generator", source)
        return partial(setattr, bits, "state", bits.state)

    def rewind(kept_alive: Any = source) -> None:
        for step in steps:
            step()

    return rewind
