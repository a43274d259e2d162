"""Copies between NumPy and CuPy arrays at close to the speed of the bus.

One thread can neither fill pinned memory nor fault in a new array as fast as PCIe moves it. So
large arrays are cut into pieces, and several threads each pass pieces through a pinned buffer.
Pinning the arrays themselves is slower than copying them.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import cupy as cp
import numpy as np

_PIECE_BYTES = 4 << 20  # with smaller ones, the threads mostly wait for the GIL
_STAGED_FROM_BYTES = 7 << 20  # in all; below this, waking the threads costs more than they save
_COPY_THREADS = min(12, len(os.sched_getaffinity(0)))
_UPLOAD_THREADS = min(8, _COPY_THREADS)  # more help only with the page faults of large downloads
_copy_pool = ThreadPoolExecutor(_COPY_THREADS, "gpu-copy")
# Shared by copies that are under way together, as slabs are: more threads only hinder each other.
_copy_places = threading.Semaphore(_COPY_THREADS)

_Pair = tuple[Any, Any]  # a NumPy array, and a C-ordered CuPy array of its shape
_Piece = tuple[Any, int, Any]  # part of a host array, its address on the device, its dtype there


@contextlib.contextmanager
def nvtx_range(name: str) -> Iterator[None]:
    """For Nsight Systems and `--gpu-trace`. CuPy has its own binding, so no package is needed."""
    cp.cuda.nvtx.RangePush(name)
    try:
        yield
    finally:
        cp.cuda.nvtx.RangePop()


def to_device(array: Any) -> Any:
    """A CuPy copy of a NumPy array: in Fortran order if the array is, else in C order."""
    if array.flags.fnc:
        return to_device(array.T).T
    device = cp.empty(array.shape, array.dtype.newbyteorder("="))
    upload_all([(array, device)])
    return device


def to_host(device: Any, out: Any = None) -> Any:
    """A CuPy array's values in `out`, or in a new NumPy array of the same memory order."""
    if out is None:
        fortran = device.flags.f_contiguous and not device.flags.c_contiguous
        # By `str`, since CuPy sometimes says `longlong` where NumPy says `int64`.
        out = np.empty(device.shape, device.dtype.str, order="F" if fortran else "C")
    elif out.shape != device.shape:
        raise ValueError(f"cannot copy shape {device.shape} into shape {out.shape}")
    target, source = (out.T, device.T) if out.flags.fnc else (out, device)
    download_all([(target, source if source.flags.c_contiguous else source.copy())])
    return out


@nvtx_range("send")
def upload_all(pairs: Sequence[_Pair]) -> None:
    """Several arrays at once keep the threads busier than one after another."""
    if sum(host.nbytes for host, _ in pairs) >= _STAGED_FROM_BYTES:
        _copy_in_pieces(_Staging.upload, pairs, _UPLOAD_THREADS)
        return
    for host, device in pairs:
        if host.size:
            device.set(np.asarray(host, device.dtype, order="C"))


@nvtx_range("bring back")
def download_all(pairs: Sequence[_Pair]) -> None:
    size = sum(host.nbytes for host, _ in pairs)
    if size >= _STAGED_FROM_BYTES:
        is_large = size >= 2 * _PIECE_BYTES * _COPY_THREADS
        _copy_in_pieces(_Staging.download, pairs, _COPY_THREADS if is_large else _UPLOAD_THREADS)
        return
    for host, device in pairs:
        if host.flags.c_contiguous and host.dtype == device.dtype and host.size:
            device.get(out=host)
        else:
            host[...] = device.get()


def copy_on_host(target: Any, source: Any) -> None:
    pieces = (np.array_split(array, 2 * _COPY_THREADS) for array in (target, source))
    list(_copy_pool.map(np.copyto, *pieces))


class _Staging:
    """Pinned room for two pieces, each with a stream to wait on. One thread uses it at a time."""

    def __init__(self) -> None:
        self._memory = cp.cuda.PinnedMemoryPointer(cp.cuda.PinnedMemory(2 * _PIECE_BYTES), 0)
        self._streams = [cp.cuda.Stream(non_blocking=True) for _ in range(2)]

    def upload(self, pieces: Iterator[_Piece]) -> None:
        """While the bus takes one piece, the thread stages the next."""
        runtime, count = cp.cuda.runtime, 0
        try:
            for count, (part, address, dtype) in enumerate(pieces, 1):
                stream, offset = self._streams[count % 2], count % 2 * _PIECE_BYTES
                if count > 2:
                    stream.synchronize()
                staged = np.ndarray(part.shape, dtype, self._memory, offset)
                np.copyto(staged, part)
                source, direction = self._memory.ptr + offset, runtime.memcpyHostToDevice
                runtime.memcpyAsync(address, source, staged.nbytes, direction, stream.ptr)
        finally:
            for stream in self._streams if count else ():
                stream.synchronize()

    def download(self, pieces: Iterator[_Piece]) -> None:
        runtime, stream = cp.cuda.runtime, self._streams[0]
        for part, address, dtype in pieces:
            staged = np.ndarray(part.shape, dtype, self._memory)
            direction = runtime.memcpyDeviceToHost
            runtime.memcpyAsync(self._memory.ptr, address, staged.nbytes, direction, stream.ptr)
            stream.synchronize()
            np.copyto(part, staged)


def _copy_in_pieces(move: Callable[..., None], pairs: Sequence[_Pair], most_threads: int) -> None:
    pieces: list[_Piece] = []
    for host, twin in pairs:
        pieces += _cut_into_pieces(host, twin.data.ptr, twin.dtype) if host.size else ()
    shared = iter(pieces)  # each thread takes the next piece when it is ready for one
    threads = min(most_threads, -(-sum(host.nbytes for host, _ in pairs) // _PIECE_BYTES))
    device = cp.cuda.runtime.getDevice()
    _staging_pool(device).reserve(threads)

    def move_pieces() -> None:
        cp.cuda.runtime.setDevice(device)
        with _copy_places:
            _staging_pool(device).run(move, shared)

    cp.cuda.get_current_stream().synchronize()  # earlier kernels may still use this memory
    jobs = [_copy_pool.submit(move_pieces) for _ in range(threads - 1)]
    try:
        move_pieces()
    finally:
        started = [job for job in jobs if not job.cancel()]
        wait(started)
    for job in started:
        job.result()


class _StagingPool:
    """One device's pinned buffers."""

    def __init__(self) -> None:
        self._idle: list[_Staging] = []
        self._reserved = 0

    def reserve(self, count: int) -> None:
        """Pinning is slow, so one call pays for all that later calls of its size may take."""
        self._idle += [_Staging() for _ in range(count - self._reserved)]
        self._reserved = max(self._reserved, count)

    def run(self, move: Callable[..., None], pieces: Iterator[_Piece]) -> None:
        try:
            staging = self._idle.pop()
        except IndexError:  # several copies are under way at once
            staging = _Staging()
        try:
            move(staging, pieces)
        finally:
            self._idle.append(staging)


@cache
def _staging_pool(device: int) -> _StagingPool:
    return _StagingPool()


def _cut_into_pieces(host: Any, address: int, dtype: Any) -> Iterator[_Piece]:
    """Runs of whole rows, or parts of one row where a row is too long for a piece."""
    host = host.reshape(-1) if host.flags.c_contiguous else host
    row_bytes = host.size // len(host) * dtype.itemsize
    if row_bytes > _PIECE_BYTES:
        for index, row in enumerate(host):
            yield from _cut_into_pieces(row, address + index * row_bytes, dtype)
    else:
        rows = _PIECE_BYTES // row_bytes
        for first in range(0, len(host), rows):
            yield host[first : first + rows], address + first * row_bytes, dtype
