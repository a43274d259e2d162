"""Many random numbers at once, which are those that a loop would draw one by one."""

import random
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require
from ports.runtime.rewind import rewinder

MOST_DRAWN = 2**29  # numbers that a loop will use
MOST_FORESEEN = 2**27  # numbers that it may or may not


def python_random() -> Any:
    return random


def drawn_numbers(source: Any, method: str, count: int, *args: Any) -> Any:
    require(count <= MOST_DRAWN, "too many random numbers would have to be held at once")
    if not hasattr(source, "getstate"):
        return getattr(source, method)(*args, size=count)
    # Python's generator is the one in NumPy's RandomState, so that can stand in for it.
    version, words, spare = source.getstate()
    twin: Any = np.random.RandomState(0)
    twin.set_state(("MT19937", np.array(words[:-1], np.uint32), words[-1]))
    if method == "gauss":
        numbers, spare = _gaussians(twin, count, spare)
    else:
        numbers = twin.random(count) if method == "random" else _in_range(twin, count, *args)
    _, key, position, *_ = twin.get_state()
    source.setstate((version, (*key.tolist(), position), spare))
    return numbers


def _gaussians(twin: Any, count: int, spare: Any) -> tuple[Any, Any]:
    """They come in pairs, of which one may be left over from before, and one for later."""
    first = [] if spare is None else [spare]
    turn, distance = twin.random(((count - len(first) + 1) // 2, 2)).T
    angle, radius = turn * (2 * np.pi), np.sqrt(-2 * np.log(1 - distance))
    pairs = np.stack([np.cos(angle) * radius, np.sin(angle) * radius], axis=1)
    numbers = np.concatenate([first, pairs.ravel()])
    return numbers[:count], float(numbers[-1]) if len(numbers) > count else None


def _in_range(twin: Any, count: int, start: int, stop: int) -> Any:
    """Each try takes the top bits of one word, and is thrown away if that is too large."""
    width = int(stop - start)
    require(0 < width < 2**32, "a range to draw from is empty or too wide")
    found = [np.empty(0, np.int64)]
    while count:
        tries = twin.randint(2**32, size=count, dtype=np.uint32) >> (32 - width.bit_length())
        found.append(tries[tries < width])
        count -= len(found[-1])
    return start + np.concatenate(found)


def foreseen_numbers(source: Any, method: str, count: int, *args: Any) -> Any:
    """The next numbers, with the generator left where it is."""
    require(count <= MOST_FORESEEN, "too many random numbers would have to be held at once")
    rewind = rewinder(source)
    try:
        return drawn_numbers(source, method, count, *args)
    finally:
        rewind()


def skip_draws(source: Any, method: str, count: int, *args: Any) -> None:
    drawn_numbers(source, method, count, *args)
