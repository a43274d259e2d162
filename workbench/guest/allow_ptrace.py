"""Lets the recorder's py-spy read this process where Yama admits only a process's ancestors."""

import ctypes
import os

from .messages.variables import RECORDER_PID

PR_SET_PTRACER = 0x59616D61


def install() -> None:
    recorder_pid = ctypes.c_ulong(RECORDER_PID.read())
    prctl = ctypes.CDLL(None).prctl

    def allow() -> None:
        prctl(PR_SET_PTRACER, recorder_pid, 0, 0, 0)  # admits its descendants too

    allow()
    os.register_at_fork(after_in_child=allow)  # a fork does not inherit the grant
