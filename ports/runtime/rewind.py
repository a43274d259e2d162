"""Winds random generators back, so that the original draws what a failed port has drawn."""

from collections.abc import Callable
from functools import partial
from typing import Any


def rewinder(source: Any) -> Callable[[], None]:
    """What puts a generator, or the module `random` or `np.random`, back in its present state."""
    if hasattr(source, "getstate"):
        return partial(source.setstate, source.getstate())
    if hasattr(source, "get_state"):
        return partial(source.set_state, source.get_state(legacy=False))
    return partial(setattr, source.bit_generator, "state", source.bit_generator.state)
