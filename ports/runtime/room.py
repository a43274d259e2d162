"""How much device memory a port may take on a GPU that others use too."""

from collections.abc import Iterator
from contextlib import contextmanager

import cupy as cp

_SHARE_LEFT_FREE = 0.1  # of the memory that is free when a call starts
_SHARE_KEPT_CACHED = 0.25  # of the device, between calls


@contextmanager
def device_room() -> Iterator[int]:
    """Hold CuPy's pool to what can be spared, and give the bytes that may still be allocated."""
    pool = cp.get_default_memory_pool()
    free, total = cp.cuda.runtime.memGetInfo()
    own_limit = pool.get_limit()  # from CUPY_GPU_MEMORY_LIMIT, or 0
    limit = pool.total_bytes() + int(free * (1 - _SHARE_LEFT_FREE))
    limit = min(limit, own_limit or limit)
    pool.set_limit(limit)
    try:
        yield limit - pool.used_bytes()
    finally:
        pool.set_limit(own_limit)
        if pool.total_bytes() > total * _SHARE_KEPT_CACHED:
            pool.free_all_blocks()
