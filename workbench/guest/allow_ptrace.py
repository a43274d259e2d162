"""Lets the recorder's py-spy read this process where Yama admits only a process's ancestors."""

import ctypes
import os

from .messages.variables import RECORDER_PID

PR_SET_PTRACER = 0x59616D61
_prctl = ctypes.CDLL(None).prctl


def install() -> None:
    recorder_pid = RECORDER_PID.read()
    admit(recorder_pid)
    os.register_at_fork(after_in_child=lambda: admit(recorder_pid))  # a fork lacks the grant


def admit(pid: int) -> None:
    """And its descendants. 0 admits nobody."""
    _prctl(PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)
