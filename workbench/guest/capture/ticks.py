"""A signal that the main thread gets as it computes, and never while it is in a system call.

A signal from outside would end a wait in native code with EINTR. This timer counts only the
thread's time in user mode, so it runs out only there.
"""

from __future__ import annotations

import ctypes
import os
import signal
import struct
import threading
import time
import types
from collections.abc import Callable

TICK_SIGNAL = signal.SIGURG  # ignored once its handler is gone, as at shutdown
TICK_S = 0.05
SPARSE_SHARE = 0.1  # of the time so far, between two ticks that take up room
SIGEV_THREAD_ID = 4
THREAD_USER_TIME = 5  # the low bits of such a clock's id


class Ticks:
    """Each one asks for the next, so a long native call gets one."""

    def __init__(self, on_tick: Callable[[types.FrameType | None], None]) -> None:
        self._on_tick, self._libc = on_tick, ctypes.PyDLL(None)
        if not hasattr(self._libc, "timer_create"):  # before glibc 2.34
            self._libc = ctypes.PyDLL("librt.so.1")
        self._timer: ctypes.c_void_p | None = None

    def start(self) -> None:
        signal.signal(TICK_SIGNAL, self._handle)
        os.register_at_fork(after_in_child=self._make_timer)
        self._make_timer()

    def _make_timer(self) -> None:
        thread, timer = threading.get_native_id(), ctypes.c_void_p()
        event = struct.pack("Piii", 0, TICK_SIGNAL, SIGEV_THREAD_ID, thread).ljust(64, b"\0")
        failed = self._libc.timer_create(
            ~thread << 3 | THREAD_USER_TIME, event, ctypes.byref(timer)
        )
        self._timer = None if failed else timer
        self._ask_for_next()

    def _handle(self, _: int, frame: types.FrameType | None) -> None:
        try:
            self._on_tick(frame)
        finally:
            self._ask_for_next()

    def _ask_for_next(self) -> None:
        wait_s = max(TICK_S, SPARSE_SHARE * time.thread_time()) if _is_queued() else TICK_S
        once = struct.pack("4l", 0, 0, *divmod(round(wait_s * 1e9), 10**9))
        if self._timer is not None:
            self._libc.timer_settime(self._timer, 0, once, None)


def _is_queued() -> bool:
    """Once asyncio handles a signal, all go to a socket too, which is full after some 270."""
    usual = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGCHLD)
    homes = (getattr(signal.getsignal(each), "__module__", None) for each in usual)
    return "asyncio.unix_events" in homes
