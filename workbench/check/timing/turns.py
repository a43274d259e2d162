"""One user's gpubench processes take turns at a GPU while they time something on it.

Contexts that open or close together slow each other down, and their kernels share the device.
"""

import contextlib
import fcntl
import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.gauges.selection import VISIBLE_DEVICES, device_environment
from workbench.progress import Progress

LEAST_PATIENCE_S = 8.0
POLL_S = 0.01
SILENT_POLLS = 200


class Turns:
    """Once `patience_s` has been spent in waiting, it goes ahead: a turn's holder may be stuck."""

    def __init__(self, lock: Path | None, patience_s: float, progress: Progress) -> None:
        self._lock = lock
        self._patience_s = patience_s
        self._progress = progress

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            if self._lock:
                with contextlib.suppress(OSError):  # someone else's file, or no locks on this disk
                    handle = os.open(self._lock, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600)
                    held.callback(os.close, handle)
                    self._wait_for(handle)
            yield

    def _wait_for(self, handle: int) -> None:
        for polls in itertools.count(1):
            if _try_locking(handle) or self._patience_s <= 0:
                return
            if polls == SILENT_POLLS:
                self._progress.say("Waiting for another gpubench to finish timing on this GPU")
            self._progress.raise_if_cancelled()
            time.sleep(POLL_S)
            self._patience_s -= POLL_S


def gpu_lock() -> Path | None:
    """The file behind this user's turns at the GPU that CUDA picks. None without a GPU."""
    try:
        uuid = device_environment("0")[VISIBLE_DEVICES]
    except WorkbenchError:
        return None
    return Path(tempfile.gettempdir(), f"gpubench-{os.getuid()}-{uuid}.lock")


def _try_locking(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
