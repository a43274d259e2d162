"""Make a port's mistakes with memory and streams show, instead of working by luck."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import cuda_driver
from .tolerance import POISON_BYTE

M_PERTURB = -6  # for glibc's mallopt: malloc fills with the complement of the value given
# NumPy keeps this many freed blocks of each small size, and hands them out again unfilled.
CACHED_BYTES, CACHED_BLOCKS = 1024, 7
STALLED_STREAMS = 4
STALL_MICROSECONDS = 30_000


@contextlib.contextmanager
def poisoned_host_memory() -> Iterator[None]:
    """Covers `numpy.empty`, and arrays made by Numba or by native code."""
    for size in range(4, CACHED_BYTES, 4):
        for block in [np.empty(size, np.uint8) for _ in range(CACHED_BLOCKS)]:
            block.fill(POISON_BYTE)
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda option, value: None)
    mallopt(M_PERTURB, POISON_BYTE ^ 0xFF)
    try:
        yield
    finally:
        mallopt(M_PERTURB, 0)


class DeviceTraps:
    """Poison in `cupy.empty`, and a delay on side streams, which a port must wait for anyway."""

    def __init__(self) -> None:
        self._stalls_left = 0
        self._installed = False

    def arm(self) -> None:
        """Call before each run: a port may import CuPy late."""
        os.environ["GPUBENCH_POISON"] = "1"  # the stale side of an outlined port's arrays
        self._stalls_left = STALLED_STREAMS
        if self._installed or (cupy := sys.modules.get("cupy")) is None:
            return
        self._installed = True
        for name in ("empty", "empty_like"):
            setattr(cupy, name, _poisoning(getattr(cupy, name), cupy))
        for name in ("__enter__", "use"):
            setattr(cupy.cuda.Stream, name, self._stalling(getattr(cupy.cuda.Stream, name)))

    def _stalling(self, enter: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def enter_late(stream: Any) -> Any:
            if stream.ptr and self._stalls_left and not stream.is_capturing():
                self._stalls_left -= 1
                handle, delay = ctypes.c_void_p(stream.ptr), ctypes.c_void_p(STALL_MICROSECONDS)
                cuda_driver.call("cuLaunchHostFunc", handle, ctypes.CDLL(None).usleep, delay)
            return enter(stream)

        return enter_late


def _poisoning(allocate: Callable[..., Any], cupy: Any) -> Callable[..., Any]:
    @functools.wraps(allocate)
    def allocate_poisoned(*arguments: Any, **options: Any) -> Any:
        array = allocate(*arguments, **options)
        stream = cupy.cuda.get_current_stream()
        if array.nbytes and not (stream.ptr and stream.is_capturing()):
            array.data.memset_async(POISON_BYTE, array.nbytes, stream)
            if stream.ptr == 0:  # a side stream may write next, with no reason to wait for this
                stream.synchronize()
        return array

    return allocate_poisoned
