"""Samples this process from a thread of its own, for machines that deny ptrace.

Each batch is one JSON file in the recorder's spool folder. Sampling ends with the recording.
"""

import _thread
import atexit
import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

from .messages.sampling import Stack, StackTime
from .messages.variables import RECORDER_PID, SPOOL_FOLDER

INTERVAL_S = 0.01
BATCH_S = 0.2
BUSY_CPU_SHARE = 0.05  # low, because a busy thread on a crowded machine gets little of a core


def install() -> None:
    _start()
    os.register_at_fork(after_in_child=_start)


def _start() -> None:
    atexit.register(start(SPOOL_FOLDER.read(), RECORDER_PID.read()))


def start(spool: str, recorder_pid: int) -> Callable[[], None]:
    """Returns a function that hands over what has been sampled so far."""
    sampler = _Sampler(spool, recorder_pid)
    _thread.start_new_thread(sampler.run, ())  # unlike a Thread, not listed to the program
    return sampler.finish


class _Sampler:
    def __init__(self, spool: str, recorder_pid: int) -> None:
        self._spool = spool
        self._recorder = f"/proc/{recorder_pid}"
        self._pid = os.getpid()
        self._main_ident = _thread.get_ident()
        self._cpu_s: dict[int, float] = {}
        self._seconds: dict[tuple[int, str, bool, Stack], float] = {}

    def run(self) -> None:
        sampled_at = flushed_at = time.monotonic()
        while True:
            time.sleep(INTERVAL_S)
            now = time.monotonic()
            # A long call that holds the GIL delays this thread, so a sample stands for the delay.
            self._sample(now - sampled_at)
            sampled_at = now
            if now - flushed_at > BATCH_S:
                if not (os.path.isdir(self._spool) and os.path.isdir(self._recorder)):
                    return
                self._flush()
                flushed_at = now

    def finish(self) -> None:
        if os.getpid() == self._pid:  # a forked child inherits this exit handler
            self._flush()

    def _sample(self, elapsed_s: float) -> None:
        frames, threads = sys._current_frames(), self._threads()
        cpu_s = {}
        for ident in frames.keys() & threads.keys():
            thread_id, name = threads[ident]
            with contextlib.suppress(OSError):  # the thread has just ended
                cpu_s[thread_id] = time.clock_gettime(_cpu_clock(thread_id))
                used_s = cpu_s[thread_id] - self._cpu_s.get(thread_id, 0.0)
                key = (thread_id, name, used_s > BUSY_CPU_SHARE * elapsed_s, _stack(frames[ident]))
                self._seconds[key] = self._seconds.get(key, 0.0) + elapsed_s
        self._cpu_s = cpu_s

    def _threads(self) -> dict[int, tuple[int, str]]:
        """The kernel's id and the name of each of the program's threads."""
        listed = threading.enumerate()
        threads = {t.ident: (t.native_id, t.name) for t in listed if t.ident and t.native_id}
        return {**threads, self._main_ident: (self._pid, "MainThread")}

    def _flush(self) -> None:
        seconds, self._seconds = self._seconds, {}
        rows = [StackTime(self._pid, *key, value) for key, value in list(seconds.items())]
        path = os.path.join(self._spool, f"{self._pid}-{time.monotonic_ns()}")
        with contextlib.suppress(OSError):  # a full disk must not disturb the program
            with open(path, "w", encoding="ascii") as batch:
                batch.write(json.dumps(rows))
            os.rename(path, f"{path}.json")


def _cpu_clock(thread_id: int) -> int:
    """Linux's id for a thread's CPU clock. `pthread_getcpuclockid` can crash on a dead thread."""
    return (~thread_id << 3) | 6


def _stack(frame: FrameType | None) -> Stack:
    frames = []
    while frame is not None:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append((name, code.co_filename, frame.f_lineno or 0))
        frame = frame.f_back
    return tuple(reversed(frames))
