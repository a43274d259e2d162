"""Round every floating-point operation up, or down, which shows how much rounding matters."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import platform
from collections.abc import Iterator

DIRECTIONS = ("up", "down")

# FE_UPWARD and FE_DOWNWARD in <fenv.h>. To nearest is 0 everywhere.
ROUNDING_MODES = {
    "x86_64": {"up": 0x800, "down": 0x400},
    "aarch64": {"up": 0x400000, "down": 0x800000},
    "ppc64le": {"up": 2, "down": 3},
}


def can_direct_rounding() -> bool:
    return platform.machine() in ROUNDING_MODES


@contextlib.contextmanager
def rounding(direction: str) -> Iterator[None]:
    """Threads that start meanwhile keep it for good."""
    before = _libm().fegetround()
    _libm().fesetround(ROUNDING_MODES[platform.machine()][direction])
    try:
        yield
    finally:
        _libm().fesetround(before)


@functools.cache
def _libm() -> ctypes.CDLL:
    return ctypes.CDLL("libm.so.6")
