"""Samples a program from outside, in windows of a second.

py-spy's output does not say what state a thread was in, but it can filter by state. So up to
three run side by side: one sees computing threads, one all threads, one the holder of the GIL.
"""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass

from workbench.profile.samplers.interface import (
    RawStack,
    SampledThread,
    SamplingFailed,
    Seconds,
    thread_role,
)
from workbench.profile.samplers.pyspy import SpiedThread, SpyProcess, SpyResult
from workbench.profile.samplers.spy_plan import Planner, Views

WINDOW_S = 1
FIRST_WINDOW_S = 0.6  # short, so that the first hotspots show soon
LONGEST_WINDOW_S = 1.5
CHILDREN_POLL_S = 0.05
SIDE_RATE_SHARE = 0.4  # the other two only classify what the first one measures
SIDE_DURATION_S = 5  # they are stopped with the first; this ends them if the recorder is killed

Threads = dict[tuple[int, str], SampledThread]


@dataclass(frozen=True)
class _Spies:
    views: Views
    busy: SpyProcess
    every: SpyProcess | None
    gil: SpyProcess | None

    def stop(self) -> None:
        for spy in filter(None, (self.busy, self.every, self.gil)):
            spy.stop()


class SpySampler:
    def __init__(self, py_spy: str, pid: int, blocking: bool) -> None:
        self._py_spy = py_spy
        self._pid = pid
        self._blocking = blocking
        self._planner = Planner(pid)
        self._lock = threading.Lock()
        self._interrupted = False
        self._spies: _Spies | None = None
        self._window_start = time.monotonic()
        self._longest_s = FIRST_WINDOW_S

    def next_window(self, rate_hz: int) -> list[SampledThread]:
        if (spies := self._spies or self._start(rate_hz)) is None:
            return []
        self._await_end(spies)
        spies.stop()
        self._spies = None
        start, self._window_start = self._window_start, time.monotonic()
        duration_s = self._window_start - start
        threads = busy_threads(spies.busy.result(), duration_s, self._pid)
        self._planner.note(threads.values(), duration_s)
        self._start(rate_hz)  # now, so that little goes unseen while this window is saved
        add_waiting(threads, _result(spies.every), duration_s, self._pid)
        if gil := _result(spies.gil):
            _add_gil(threads, gil, duration_s)
        return list(threads.values())

    def has_more(self) -> bool:
        return self._spies is not None

    def interrupt(self) -> None:
        with self._lock:
            self._interrupted = True
            if spies := self._spies:
                spies.stop()

    def _await_end(self, spies: _Spies) -> None:
        """A window that does not follow children ends as soon as there is one."""
        longest_s, self._longest_s = self._longest_s, LONGEST_WINDOW_S
        began = time.monotonic()
        while not spies.busy.wait(CHILDREN_POLL_S):
            misses_children = self._planner.look_for_children() and not spies.views.children
            is_over = misses_children or time.monotonic() - began > longest_s
            if (
                is_over and spies.busy.has_attached()
            ) or time.monotonic() - began > SIDE_DURATION_S:
                return

    def _start(self, rate_hz: int) -> _Spies | None:
        def spy(rate_hz: int, duration_s: int, children: bool, *flags: str) -> SpyProcess:
            flags += ("--subprocesses",) if children else ()
            return SpyProcess(self._py_spy, self._pid, rate_hz, duration_s, flags)

        def side_spy(children: bool, flag: str) -> SpyProcess:
            side_rate_hz = round(rate_hz * SIDE_RATE_SHARE)
            return spy(side_rate_hz, SIDE_DURATION_S, children, flag, "--nonblocking")

        views, pausing = self._planner.next_views(), [] if self._blocking else ["--nonblocking"]
        with self._lock:
            if not self._interrupted:
                self._spies = _Spies(
                    views,
                    busy=spy(rate_hz, WINDOW_S, views.children, *pausing),
                    every=side_spy(views.waits_in_children, "--idle") if views.waits else None,
                    gil=side_spy(views.children, "--gil") if views.gil else None,
                )
            return self._spies


def busy_threads(busy: SpyResult, duration_s: float, program_pid: int) -> Threads:
    tick_s = duration_s / _readable_ticks(busy)
    threads = {key: _new_thread(seen, program_pid) for key, seen in busy.threads.items()}
    for key, seen in busy.threads.items():
        threads[key].busy_s = _scaled(seen.samples, tick_s)
    return threads


def add_waiting(
    threads: Threads, every: SpyResult | None, duration_s: float, program_pid: int
) -> None:
    """Say where each thread spent the part of the window in which it did not compute."""
    if every is None or not every.threads:
        for main in (thread for thread in threads.values() if thread.role == "main"):
            main.waiting_s = _waiting({(): duration_s}, main.busy_s)  # at no known place
        return
    # Some thread is there for the whole window, and so in every sample.
    tick_s = duration_s / max(seen.samples.total() for seen in every.threads.values())
    for key, seen in every.threads.items():
        thread = threads.setdefault(key, _new_thread(seen, program_pid))
        thread.waiting_s = _waiting(_scaled(seen.samples, tick_s), thread.busy_s)


def _add_gil(threads: Threads, gil: SpyResult, duration_s: float) -> None:
    tick_s = duration_s / max(1.0, gil.expected_ticks)
    for key, thread in threads.items():
        held = gil.threads.get(key)
        thread.gil_s = _scaled(held.samples, tick_s) if held else {}


def _new_thread(seen: SpiedThread, program_pid: int) -> SampledThread:
    return SampledThread(seen.pid, seen.name, thread_role(seen.pid, seen.is_main, program_pid))


def _readable_ticks(busy: SpyResult) -> float:
    """How many samples a thread that never waited would have given."""
    # Ticks come at random. Guess low when their number is unknown, so as not to invent waiting.
    ticks = busy.ticks or busy.expected_ticks - math.sqrt(busy.expected_ticks)
    processes = len({pid for pid, _ in busy.threads}) or 1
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


def _result(spy: SpyProcess | None) -> SpyResult | None:
    try:
        return spy.result() if spy else None
    except SamplingFailed:
        return None
