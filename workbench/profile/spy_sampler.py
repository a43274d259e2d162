"""Samples a program from outside, in windows of a second.

py-spy's output does not say what state a thread was in, but it can filter by state. So three run
side by side: one sees computing threads, one all threads, and one the thread that holds the GIL.
"""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass

from workbench.profile.pyspy import SpyProcess, SpyResult
from workbench.profile.sampling import (
    RawStack,
    SampledThread,
    SamplingFailed,
    Seconds,
    thread_role,
)

WINDOW_S = 1
FIRST_WINDOW_S = 0.6  # short, so that the first hotspots show soon
WINDOW_TIMEOUT_S = 1.5
SIDE_RATE_SHARE = 0.4  # the other two only classify what the first one measures
SIDE_DURATION_S = 5  # they are stopped with the first; this ends them if the recorder is killed


@dataclass(frozen=True)
class _Spies:
    rate_hz: int
    side_rate_hz: int
    sees_children: bool
    busy: SpyProcess
    every: SpyProcess
    gil: SpyProcess

    def stop(self) -> None:
        for spy in (self.busy, self.every, self.gil):
            spy.stop()


class SpySampler:
    def __init__(self, py_spy: str, pid: int, blocking: bool) -> None:
        self._py_spy = py_spy
        self._pid = pid
        self._blocking = blocking
        self._lock = threading.Lock()
        self._interrupted = False
        self._timeout_s = FIRST_WINDOW_S
        self._spies: _Spies | None = None
        self._window_start = time.monotonic()

    def next_window(self, rate_hz: int, has_children: bool) -> list[SampledThread]:
        if (spies := self._spies or self._start(rate_hz, has_children)) is None:
            return []
        spies.busy.wait(self._timeout_s)
        self._timeout_s = WINDOW_TIMEOUT_S
        spies.stop()
        self._spies = None
        start, self._window_start = self._window_start, time.monotonic()
        busy = spies.busy.result()
        self._start(rate_hz, has_children)  # so that little goes unseen while this one is saved
        duration_s = self._window_start - start
        threads = combine(busy, _result(spies.every), spies.rate_hz, duration_s, self._pid)
        if gil := _result(spies.gil):
            self._add_gil(threads, gil, spies, duration_s)
        return list(threads.values())

    def has_more(self) -> bool:
        return self._spies is not None

    def interrupt(self) -> None:
        with self._lock:
            self._interrupted = True
            if spies := self._spies:
                spies.stop()

    def _start(self, rate_hz: int, has_children: bool) -> _Spies | None:
        side_rate_hz = round(rate_hz * SIDE_RATE_SHARE)
        flags = ["--subprocesses"] if self._blocking else ["--subprocesses", "--nonblocking"]
        # Looking for children means reading all of /proc, ten times a second.
        side_flags = ["--nonblocking", "--subprocesses"] if has_children else ["--nonblocking"]
        side = (self._py_spy, self._pid, side_rate_hz, SIDE_DURATION_S)
        with self._lock:
            if self._interrupted:
                return None
            try:
                self._spies = _Spies(
                    rate_hz,
                    side_rate_hz,
                    has_children,
                    busy=SpyProcess(self._py_spy, self._pid, rate_hz, WINDOW_S, flags),
                    every=SpyProcess(*side, [*side_flags, "--idle"]),
                    gil=SpyProcess(*side, [*side_flags, "--gil"]),
                )
            except OSError as error:
                raise SamplingFailed(f"py-spy could not be started ({error}).") from error
            return self._spies

    def _add_gil(
        self,
        threads: dict[tuple[int, str], SampledThread],
        gil: SpyResult,
        spies: _Spies,
        duration_s: float,
    ) -> None:
        tick_s = duration_s / max(1.0, gil.sampled_s * spies.side_rate_hz)
        for key, thread in threads.items():
            if spies.sees_children or thread.pid == self._pid:
                held = gil.threads.get(key)
                thread.gil_s = _scaled(held.samples, tick_s) if held else {}


def combine(
    busy: SpyResult, every: SpyResult | None, rate_hz: int, duration_s: float, program_pid: int
) -> dict[tuple[int, str], SampledThread]:
    """Each thread's computing time, and where it spent the rest of the window waiting."""
    present = every.threads if every else {}
    threads = {
        key: SampledThread(seen.pid, seen.name, thread_role(seen.pid, seen.is_main, program_pid))
        for key, seen in (present | busy.threads).items()
    }
    processes = len({pid for pid, _ in threads}) or 1
    tick_s = duration_s / _readable_ticks(busy, rate_hz, processes)
    for key, seen in busy.threads.items():
        threads[key].busy_s = _scaled(seen.samples, tick_s)
    side_ticks = max((seen.samples.total() for seen in present.values()), default=1)
    for key, seen in present.items():
        present_s = _scaled(seen.samples, duration_s / side_ticks)
        threads[key].waiting_s = _waiting(present_s, threads[key].busy_s)
    return threads


def _readable_ticks(busy: SpyResult, rate_hz: int, processes: int) -> float:
    """How many samples a thread that never waited would have given."""
    # Ticks come at random. Guess low when their number is unknown, so as not to invent waiting.
    expected = busy.sampled_s * rate_hz
    ticks = busy.ticks or expected - math.sqrt(expected)
    most_seen = max((seen.samples.total() for seen in busy.threads.values()), default=0)
    return max(1, most_seen, ticks - busy.errors / processes)


def _waiting(present_s: Seconds, busy_s: Seconds) -> Seconds:
    """The thread's time that was not computing, spread over the stacks that have it unexplained."""
    waited_s = sum(present_s.values()) - sum(busy_s.values())
    if waited_s < 1e-6:
        return {}
    # Squared, so that a real wait outweighs the stray samples by which two samplers differ.
    weights = {
        stack: (seconds - busy_s.get(stack, 0.0)) ** 2
        for stack, seconds in present_s.items()
        if seconds > busy_s.get(stack, 0.0)
    }
    scale = waited_s / sum(weights.values())
    return {stack: weight * scale for stack, weight in weights.items()}


def _scaled(samples: Counter[RawStack], tick_s: float) -> Seconds:
    return {stack: count * tick_s for stack, count in samples.items()}


def _result(spy: SpyProcess) -> SpyResult | None:
    try:
        return spy.result()
    except SamplingFailed:
        return None
