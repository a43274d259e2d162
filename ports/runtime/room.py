"""How much device memory a port may take on a GPU that others use too."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import cupy as cp

_SHARE_LEFT_FREE = 0.1  # of the memory that is free when a call starts
_SHARE_KEPT_CACHED = 0.25  # of the device, between calls


@contextmanager
def device_room() -> Iterator[int]:
    """Hold CuPy's pool to what can be spared, and give the bytes that may still be allocated."""
    pool = cp.get_default_memory_pool()
    limit, total = _memory_to_spare(cp.cuda.runtime.getDevice(), int(time.monotonic()))
    own_limit = pool.get_limit()  # from CUPY_GPU_MEMORY_LIMIT, or 0
    limit = min(limit, own_limit or limit)
    pool.set_limit(limit)
    try:
        yield limit - pool.used_bytes()
    finally:
        pool.set_limit(own_limit)
        if pool.total_bytes() > total * _SHARE_KEPT_CACHED:
            pool.free_all_blocks()


@lru_cache(maxsize=1)
def _memory_to_spare(device: int, second: int) -> tuple[int, int]:
    """That, and the device's size. Asking a busy driver is slow, so it is done once a second."""
    free, total = cp.cuda.runtime.memGetInfo()
    return cp.get_default_memory_pool().total_bytes() + int(free * (1 - _SHARE_LEFT_FREE)), total
