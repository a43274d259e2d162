"""How much device memory a port may take on a GPU that others use too."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache

import cupy as cp

from ports.runtime.fallback import Fallback

_SHARE_LEFT_FREE = 0.1  # of the memory that is free when a call starts
_SHARE_KEPT_CACHED = 0.25  # of the device, between calls
_PREDICTION_MARGIN = 1.02  # for rounding in the pool, and the small terms that formulas leave out


class DeviceRoom:
    """Holds CuPy's pool to what can be spared, and gives the bytes that may still be allocated."""

    _lock = threading.Lock()
    _calls = 0  # that are running, on any of the program's threads
    _own_limit = 0  # the program's, such as CUPY_GPU_MEMORY_LIMIT; 0 for none

    def __enter__(self) -> int:
        pool = self._pool = cp.get_default_memory_pool()
        limit, self._total = _memory_to_spare(cp.cuda.runtime.getDevice(), int(time.monotonic()))
        with DeviceRoom._lock:
            if not DeviceRoom._calls:
                DeviceRoom._own_limit = pool.get_limit()
            DeviceRoom._calls += 1
            limit = min(limit, DeviceRoom._own_limit or limit)
            pool.set_limit(limit)
        return limit - pool.used_bytes()

    def __exit__(self, *error: object) -> None:
        with DeviceRoom._lock:
            DeviceRoom._calls -= 1
            if not DeviceRoom._calls:
                self._pool.set_limit(DeviceRoom._own_limit)
        if self._pool.total_bytes() > self._total * _SHARE_KEPT_CACHED:
            self._pool.free_all_blocks()


@lru_cache(maxsize=1)
def _memory_to_spare(device: int, second: int) -> tuple[int, int]:
    """That, and the device's size. Asking a busy driver is slow, so it is done once a second."""
    free, total = cp.cuda.runtime.memGetInfo()
    return cp.get_default_memory_pool().total_bytes() + int(free * (1 - _SHARE_LEFT_FREE)), total


def predicted_bytes(formula: Callable[[], float], beside: int = 0) -> int:
    """The formula adds nothing for values that it was not made for. The pool still has a limit."""
    try:
        return int((beside + formula()) * _PREDICTION_MARGIN)
    except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError):
        return beside


def require_room(needed: float, room: int) -> None:
    if needed > room:
        raise Fallback(
            f"out of memory: the call needs {_in_units(needed)} on the GPU,"
            f" and {_in_units(max(room, 0))} is free for it"
        )


def _in_units(size: float) -> str:
    scale, unit = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{size / scale:,.1f} {unit}"
