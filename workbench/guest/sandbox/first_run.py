"""Tell, from a file's times, what the program's real run did to it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct

from . import kernel
from .places import Caches, is_within
from .syscalls import AT_FDCWD, AT_SYMLINK_NOFOLLOW, FILES

_STATX_BTIME, _STATX_BYTES, _BTIME_AT = 0x800, 256, 80


class FirstRun:
    """What it made is hidden, so that a second run starts as it did. The rest is only noted."""

    def __init__(
        self, span: tuple[float, float], hides: bool, direct: list[str], caches: Caches
    ) -> None:
        self._began, self._ended = span
        self._hides, self._direct, self._caches = hides, direct, caches
        self.hidden: dict[str, None] = {}
        self.changed: dict[str, None] = {}

    def hides(self, real: str, status: os.stat_result) -> bool:
        if not self._hides or status.st_ctime < self._began or status.st_uid != os.geteuid():
            return False
        is_needed = real.endswith((".py", "/__pycache__")) or any(
            is_within(folder, real) for folder in self._direct
        )
        if is_needed or _is_ours(real) or self._caches.hold(f"{real}/") or self._caches.hold(real):
            return False
        born = _birth_time(real)
        return born is not None and self._began <= born <= self._ended

    def may_have_made(self, real: str, status: os.stat_result) -> bool:
        """For a file system that keeps no birth times, as NFS often does not."""
        return self._hides and self.touched(status) and _birth_time(real) is None

    def touched(self, status: os.stat_result) -> bool:
        """Then or since: a later change leaves no trace of an earlier one."""
        return status.st_mtime >= self._began

    def note_read(self, real: str, status: os.stat_result) -> None:
        is_kernels = real.startswith(("/proc/", "/sys/"))  # dated when they are first looked at
        is_foreign = self._caches.hold(real) or is_kernels or _is_ours(real)
        # A first import changes a package's folder, by leaving `__pycache__` in it.
        if self.touched(status) and not is_foreign and "-packages/" not in f"{real}/":
            self.changed[real] = None


def _is_ours(real: str) -> bool:
    """gpubench copies an installed package there, as soon as the first run has shown it."""
    return real.endswith("/.gpubench") or "/.gpubench/installed/" in f"{real}/"


def _birth_time(real: str) -> float | None:
    status = ctypes.create_string_buffer(_STATX_BYTES)
    arguments = (AT_FDCWD, os.fsencode(real), AT_SYMLINK_NOFOLLOW, _STATX_BTIME, status)
    with contextlib.suppress(OSError):
        kernel.call("syscall", FILES["statx"].number, *arguments)
        seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_AT)
        if struct.unpack_from("I", status)[0] & _STATX_BTIME and seconds:
            return float(seconds + nanoseconds / 1e9)
    return None
