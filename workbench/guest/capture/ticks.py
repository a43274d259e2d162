"""A signal that the main thread gets as it computes, and never while it is in a system call.

A signal from outside would end a wait in native code with EINTR. This timer counts only the
thread's time in user mode, so it runs out only there.
"""

import ctypes
import signal
import struct
import threading

TICK_SIGNAL = signal.SIGURG  # ignored once its handler is gone, as at shutdown
TICK_NS = 50_000_000
SIGEV_THREAD_ID = 4
THREAD_USER_TIME = 5  # the low bits of such a clock's id


def start_ticks() -> None:
    """For the calling thread. A fork or an exec ends them. Without them, a rerun captures."""
    libc, thread = ctypes.CDLL(None), threading.get_native_id()
    if not hasattr(libc, "timer_create"):  # before glibc 2.34
        libc = ctypes.CDLL("librt.so.1")
    event = struct.pack("Piii", 0, TICK_SIGNAL, SIGEV_THREAD_ID, thread).ljust(64, b"\0")
    timer = ctypes.c_void_p()
    if not libc.timer_create(~thread << 3 | THREAD_USER_TIME, event, ctypes.byref(timer)):
        libc.timer_settime(timer, 0, struct.pack("4l", 0, TICK_NS, 0, TICK_NS), None)
