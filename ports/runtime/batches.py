"""Runs a loop of brief rounds in compiled batches, and leaves the odd round to Python.

A batch that reaches a rare block, such as a plot, falls back with nothing changed. Shorter ones
then close in on that round, which Python runs. The next such round is expected as far on again.
"""

import collections
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

GIVEN = ("rounds_from", "rounds_to", "rounds_step", "rounds_over")  # to the island
_TICK_S = 0.05  # batches grow until they take this long, so a progress bar keeps moving
_FIRST_BATCH = 256  # in entries' worth of rounds
_CLOSEST_EXITS = 4  # likewise; nearer than that, Python is quicker
_LONGEST_REST = 4096  # rounds


class Batches:
    """A `for` loop runs over this. Each round starts with `run`, and ends if that gives a result.

    `entry_rounds` is how many rounds Python runs in the time that it takes to enter the island.
    The loop is over a range, unless `sequences` lists those of an `enumerate` or a `zip`, or is
    empty for a plain list or array. With `leaves_last`, Python runs the last round.
    """

    def __init__(
        self,
        island: Callable[..., Any],
        entry_rounds: float,
        iterable: Any = range(sys.maxsize),
        sequences: Sequence[Any] | None = None,
        leaves_last: bool = False,
    ) -> None:
        self._island, self._iterable = island, iterable
        is_bar = type(iterable).__module__.startswith("tqdm.")
        self._items = getattr(iterable, "iterable", None) if is_bar else iterable
        self._numbers = _round_numbers(self._items, sequences)[: -1 if leaves_last else None]
        self._size = max(1, int(_FIRST_BATCH * entry_rounds))
        self._closest = 1 + _CLOSEST_EXITS * entry_rounds
        self._done = 0  # rounds, by either side
        self._last_exit, self._next_exit, self._exit_before = -1, -1, 0
        self._rest, self._rest_until = 0, 0
        self._full_since = -math.inf  # when the last batch began, if it had the full size

    def __iter__(self) -> Iterator[Any]:
        # Only the loop may keep a bar alive, since leaving the loop is what closes it.
        iterable, self._iterable = self._iterable, None
        if type(iterable) is range:
            while left := iterable[self._done :]:
                yield left[0]
            return
        items = iter(iterable)
        del iterable
        for item in items:
            before = self._done
            yield item
            if (more := self._done - before - 1) > 0:
                collections.deque(itertools.islice(items, more), maxlen=0)

    def run(self, inputs: Any) -> Any:
        """None if Python has to run this round."""
        done = self._done
        if time.perf_counter() - self._full_since < _TICK_S:  # with what Python printed for it
            self._size *= 4
        self._full_since = -math.inf
        if done < self._rest_until or not self._numbers[done:]:
            self._done += 1
            return None
        while True:
            batch = self._numbers[done : done + self._count()]
            bounds = batch.start, batch.stop, batch.step, self._items
            started = time.perf_counter()
            if ran := self._island(inputs, **dict(zip(GIVEN, bounds, strict=True))):
                self._full_since = started if len(batch) == self._size else -math.inf
                self._done += len(batch)
                return ran
            if len(batch) == 1:
                self._note_exit()
                return None
            self._exit_before = done + len(batch)

    def _count(self) -> int:
        if self._done < self._exit_before:
            return (self._exit_before - self._done + 1) // 2
        if self._done <= self._next_exit:
            return max(1, min(self._size, self._next_exit - self._done))
        return self._size

    def _note_exit(self) -> None:
        done, gap = self._done, self._done - self._last_exit - self._rest
        self._rest = min(2 * self._rest + 1, _LONGEST_REST) if gap <= self._closest else 0
        self._done, self._rest_until = done + 1, done + 1 + self._rest
        self._last_exit, self._next_exit, self._exit_before = done, done + gap, 0
        self._size = min(self._size, gap)


def _round_numbers(items: Any, sequences: Sequence[Any] | None) -> range:
    """Empty if the loop runs over something else than the batch was made for."""
    if sequences is None:
        return items if type(items) is range else range(0)
    if sequences and type(items) not in (enumerate, zip):
        return range(0)
    sequences = sequences or [items]
    is_plain = all(type(each).__name__ in ("list", "ndarray") for each in sequences)
    return range(min(map(len, sequences)) if is_plain else 0)
