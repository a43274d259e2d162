"""How many steps of a loop each launch takes.

Ctrl-C is heard only between launches, and a display's watchdog ends one that lasts a few seconds.
"""

import time

import cupy as cp

LAUNCH_S = 0.2
_FIRST_WORK = 2**29  # iterations: milliseconds on a large GPU, and about `LAUNCH_S` on a small one
_LEAST_STEP_WORK = 2**14  # what a step's barriers cost, in iterations
_MOST_GROWTH = 16  # since later steps may be longer than the ones that were timed


class Launches:
    """The first is sized by its work, and each later one by the time that the one before took."""

    def __init__(self, step_work: int) -> None:
        self._steps = max(1, _FIRST_WORK // max(int(step_work), _LEAST_STEP_WORK))
        self._began: float | None = None

    def end_of_next(self, first: int, stop: int) -> int:
        """A loop that fits in one launch is never waited for."""
        if self._began is not None:
            cp.cuda.get_current_stream().synchronize()
            took_s = max(time.perf_counter() - self._began, LAUNCH_S / _MOST_GROWTH)
            self._steps = max(1, round(self._steps * LAUNCH_S / took_s))
        self._began = time.perf_counter()
        return min(int(first) + self._steps, int(stop))
