"""Copies between NumPy and CuPy arrays at close to the speed of the bus.

One thread can neither fill pinned memory nor fault in a new array as fast as PCIe moves it. So a
large array is cut into pieces, and several threads each pass pieces through two pinned buffers of
their own: while the bus works on one buffer, the thread works on the other.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import cupy as cp
import numpy as np

_PIECE_BYTES = 4 << 20
_STAGED_FROM_BYTES = 12 << 20  # below this, waking the threads costs more than they save
_COPY_THREADS = min(12, len(os.sched_getaffinity(0)))
_copy_pool = ThreadPoolExecutor(_COPY_THREADS, "gpu-copy")
_copy_thread = threading.local()

_Piece = tuple[Any, int]  # part of a host array, and its address on the device


def to_device(array: Any) -> Any:
    """A CuPy copy of a NumPy array: in Fortran order if the array is, else in C order."""
    if array.flags.fnc:
        return to_device(array.T).T
    device = cp.empty(array.shape, array.dtype.newbyteorder("="))
    copy_to_device(array, device)
    return device


def copy_to_device(array: Any, device: Any) -> None:
    """Fill a C-ordered CuPy array."""
    if array.nbytes >= _STAGED_FROM_BYTES:
        _copy_in_pieces(_PinnedBuffer.upload, array, device)
    elif array.size:
        device.set(np.asarray(array, device.dtype, order="C"))


def to_host(device: Any, out: Any = None) -> Any:
    """A CuPy array's values in `out`, or in a new NumPy array of the same memory order."""
    if out is None:
        fortran = device.flags.f_contiguous and not device.flags.c_contiguous
        # By `str`, since CuPy sometimes says `longlong` where NumPy says `int64`.
        out = np.empty(device.shape, device.dtype.str, order="F" if fortran else "C")
    elif out.shape != device.shape:
        raise ValueError(f"cannot copy shape {device.shape} into shape {out.shape}")
    source, target = (device.T, out.T) if out.flags.fnc else (device, out)
    if out.nbytes >= _STAGED_FROM_BYTES:
        _copy_in_pieces(_PinnedBuffer.download, target, cp.ascontiguousarray(source))
    elif target.flags.c_contiguous and target.dtype == source.dtype and target.size:
        source.get(out=target)
    else:
        target[...] = source.get()
    return out


def copy_on_host(target: Any, source: Any) -> None:
    pieces = (np.array_split(array, 32) for array in (target, source))
    list(_copy_pool.map(np.copyto, *pieces))


class _PinnedBuffer:
    """Room for one piece, with a stream of its own to wait on."""

    def __init__(self) -> None:
        self._memory = cp.cuda.PinnedMemoryPointer(cp.cuda.PinnedMemory(_PIECE_BYTES), 0)
        self._stream = cp.cuda.Stream(non_blocking=True)
        self._busy = False
        self._arriving: tuple[Any, Any] | None = None

    def upload(self, part: Any, address: int, dtype: Any) -> None:
        staged = np.ndarray(part.shape, dtype, self._memory)
        np.copyto(staged, part)
        self._start(address, self._memory.ptr, staged.nbytes, cp.cuda.runtime.memcpyHostToDevice)

    def download(self, part: Any, address: int, dtype: Any) -> None:
        staged = np.ndarray(part.shape, dtype, self._memory)
        self._start(self._memory.ptr, address, staged.nbytes, cp.cuda.runtime.memcpyDeviceToHost)
        self._arriving = part, staged

    def complete(self) -> None:
        """Finish what was started. Every call that gives up the GIL costs, so idle ones do not."""
        busy, arriving = self._busy, self._arriving
        self._busy, self._arriving = False, None
        if busy:
            self._stream.synchronize()
        if arriving:
            np.copyto(*arriving)

    def _start(self, target: int, source: int, size: int, direction: int) -> None:
        cp.cuda.runtime.memcpyAsync(target, source, size, direction, self._stream.ptr)
        self._busy = True


def _copy_in_pieces(move: Callable[..., None], host: Any, device: Any) -> None:
    """`move` all of `host` to or from a C-contiguous device array."""
    flat = host.reshape(-1) if host.flags.c_contiguous else host
    pieces = list(_cut_into_pieces(flat, device.data.ptr, device.itemsize))
    shared = iter(pieces)  # each thread takes the next piece when it is ready for one
    cp.cuda.get_current_stream().synchronize()  # earlier kernels may still use this memory
    helpers = min(_COPY_THREADS, len(pieces)) - 1
    jobs = [_copy_pool.submit(_move_pieces, move, shared, device) for _ in range(helpers)]
    try:
        _move_pieces(move, shared, device)
    finally:
        started = [job for job in jobs if not job.cancel()]
        wait(started)
    for job in started:
        job.result()


def _move_pieces(move: Callable[..., None], pieces: Iterator[_Piece], device: Any) -> None:
    buffers = vars(_copy_thread).setdefault(f"buffers_{device.device.id}", [])
    with device.device:
        if not buffers:
            buffers += [_PinnedBuffer(), _PinnedBuffer()]
        try:
            for part, address in pieces:
                move(buffers[0], part, address, device.dtype)
                buffers.reverse()
                buffers[0].complete()
        finally:
            buffers[1].complete()


def _cut_into_pieces(host: Any, address: int, itemsize: int) -> Iterator[_Piece]:
    """Runs of whole rows, or parts of one row where a row is too long for a buffer."""
    row_bytes = host.size // len(host) * itemsize
    if row_bytes > _PIECE_BYTES:
        for index, row in enumerate(host):
            yield from _cut_into_pieces(row, address + index * row_bytes, itemsize)
    else:
        rows = _PIECE_BYTES // row_bytes
        for first in range(0, len(host), rows):
            yield host[first : first + rows], address + first * row_bytes
