"""The worker's end of `workbench.worker`: call guest functions on request."""

import ctypes
import faulthandler
import importlib
import json
import os
import signal
import sys
import traceback

from .messages.wire import encode

PR_SET_PDEATHSIG = 1


def main() -> None:
    request_fd, reply_fd, parent_pid = (int(argument) for argument in sys.argv[1:4])
    if parent_pid:  # else its sandbox sees to that
        die_with(parent_pid)
    faulthandler.enable()
    for fd in (request_fd, reply_fd):
        os.set_inheritable(fd, False)
    with open(request_fd, encoding="utf-8") as requests, open(reply_fd, "wb") as replies:
        for line in requests:
            replies.write(_answer(**json.loads(line)).encode() + b"\n")
            replies.flush()


def _answer(name: str, arguments: dict[str, object]) -> str:
    subject, _, function = name.partition(".")
    try:
        remote = getattr(importlib.import_module(f".messages.{subject}", __package__), function)
        importlib.import_module(f".{remote.home}", __package__)
        return encode({"result": remote.answer(arguments)})
    except (Exception, SystemExit) as error:
        return encode(
            {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
        )


def die_with(parent_pid: int) -> None:
    """Have the kernel end this worker, even in a hung GPU call, when the workbench is killed."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        os._exit(1)
