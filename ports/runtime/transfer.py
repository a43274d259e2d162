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
_STAGED_FROM_BYTES = 4 << 20  # below this, waking the threads costs more than they save
_COPY_THREADS = min(8, len(os.sched_getaffinity(0)))
_copy_pool = ThreadPoolExecutor(_COPY_THREADS, "gpu-copy")
_copy_thread = threading.local()

_Piece = tuple[Any, int]  # part of a host array, and its address on the device


def to_device(array: Any) -> Any:
    """A CuPy copy of a NumPy array: in Fortran order if the array is, else in C order."""
    if array.flags.fnc:
        return to_device(array.T).T
    device = cp.empty(array.shape, array.dtype.newbyteorder("="))
    if array.nbytes >= _STAGED_FROM_BYTES:
        _copy_in_pieces(_CopyLane.upload, array, device)
    elif array.size:
        device.set(np.asarray(array, device.dtype, order="C"))
    return device


def to_host(device: Any, out: Any = None) -> Any:
    """A CuPy array's values in `out`, or in a new NumPy array of the same memory order."""
    if out is None:
        fortran = device.flags.f_contiguous and not device.flags.c_contiguous
        out = np.empty(device.shape, device.dtype, order="F" if fortran else "C")
    elif out.shape != device.shape:
        raise ValueError(f"cannot copy shape {device.shape} into shape {out.shape}")
    source, target = (device.T, out.T) if out.flags.fnc else (device, out)
    if out.nbytes >= _STAGED_FROM_BYTES:
        _copy_in_pieces(_CopyLane.download, target, cp.ascontiguousarray(source))
    elif target.flags.c_contiguous and target.dtype == source.dtype and target.size:
        source.get(out=target)
    else:
        target[...] = source.get()
    return out


class _CopyLane:
    """One thread's stream and pinned buffers on one device."""

    def __init__(self) -> None:
        self.stream = cp.cuda.Stream(non_blocking=True)
        self.memory = cp.cuda.PinnedMemoryPointer(cp.cuda.PinnedMemory(2 * _PIECE_BYTES), 0)
        self.events = [cp.cuda.Event(disable_timing=True) for _ in range(2)]

    def upload(self, pieces: Iterator[_Piece], dtype: Any) -> None:
        for turn, (part, address) in enumerate(pieces):
            self.events[turn % 2].synchronize()
            staged, pinned = self._buffer(turn, part.shape, dtype)
            np.copyto(staged, part)
            self._start(turn, address, pinned, staged.nbytes, cp.cuda.runtime.memcpyHostToDevice)

    def download(self, pieces: Iterator[_Piece], dtype: Any) -> None:
        arriving = []
        for turn, (part, address) in enumerate(pieces):
            staged, pinned = self._buffer(turn, part.shape, dtype)
            self._start(turn, pinned, address, staged.nbytes, cp.cuda.runtime.memcpyDeviceToHost)
            arriving.append((turn, part, staged))
            if len(arriving) == 2:
                self._unload(*arriving.pop(0))
        if arriving:
            self._unload(*arriving.pop())

    def _buffer(self, turn: int, shape: tuple[int, ...], dtype: Any) -> tuple[Any, int]:
        offset = turn % 2 * _PIECE_BYTES
        return np.ndarray(shape, dtype, self.memory, offset), self.memory.ptr + offset

    def _start(self, turn: int, target: int, source: int, size: int, direction: int) -> None:
        cp.cuda.runtime.memcpyAsync(target, source, size, direction, self.stream.ptr)
        self.events[turn % 2].record(self.stream)

    def _unload(self, turn: int, part: Any, staged: Any) -> None:
        self.events[turn % 2].synchronize()
        np.copyto(part, staged)


def _copy_in_pieces(move: Callable[..., None], host: Any, device: Any) -> None:
    """Have the copy threads `move` all of `host` to or from a C-contiguous device array."""
    # Small arrays get small pieces, so that every thread has some.
    piece_bytes = min(_PIECE_BYTES, max(device.nbytes // (2 * _COPY_THREADS), 1 << 20))
    flat = host.reshape(-1) if host.flags.c_contiguous else host
    pieces = list(_cut_into_pieces(flat, device.data.ptr, device.itemsize, piece_bytes))
    shared = iter(pieces)  # each thread takes the next piece when it is ready for one
    cp.cuda.get_current_stream().synchronize()  # earlier kernels may still use this memory
    jobs = [
        _copy_pool.submit(_run_lane, move, shared, device)
        for _ in range(min(_COPY_THREADS, len(pieces)))
    ]
    wait(jobs)
    for job in jobs:
        job.result()


def _run_lane(move: Callable[..., None], pieces: Iterator[_Piece], device: Any) -> None:
    device.device.use()
    lanes = vars(_copy_thread).setdefault("lanes", {})
    if device.device.id not in lanes:
        lanes[device.device.id] = _CopyLane()
    lane = lanes[device.device.id]
    try:
        move(lane, pieces, device.dtype)
    finally:
        lane.stream.synchronize()


def _cut_into_pieces(host: Any, address: int, itemsize: int, limit: int) -> Iterator[_Piece]:
    """Runs of whole rows, or parts of one row where a row is over the limit."""
    row_bytes = host.size // len(host) * itemsize
    if row_bytes > limit:
        for index, row in enumerate(host):
            yield from _cut_into_pieces(row, address + index * row_bytes, itemsize, limit)
    else:
        rows = limit // row_bytes
        for first in range(0, len(host), rows):
            yield host[first : first + rows], address + first * row_bytes
