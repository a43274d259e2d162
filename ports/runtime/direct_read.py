"""NumPy's binary readers, reading straight into GPU memory with KvikIO."""

import math
import os
from typing import Any

import cupy
import kvikio
import kvikio.cufile_driver
import kvikio.defaults
import numpy

from ports.runtime.fallback import Fallback

READ_THREADS = 4  # without GPUDirect Storage, one thread cannot keep PCIe busy


def read_raw(file: Any, dtype: Any = float, count: int = -1, sep: str = "", offset: int = 0) -> Any:
    """`numpy.fromfile`."""
    if sep:
        raise Fallback("the file is text")
    is_open = hasattr(file, "tell")
    path, start = (file.name, file.tell() + offset) if is_open else (os.fspath(file), offset)
    stored = numpy.dtype(dtype)
    present = (os.path.getsize(path) - start) // stored.itemsize
    items = _read_items(path, stored, present if count < 0 else min(count, present), start)
    if is_open:
        file.seek(start + items.nbytes)
    return items


def read_npy(file: Any, mmap_mode: str | None = None, allow_pickle: bool = False) -> Any:
    """`numpy.load`."""
    if mmap_mode not in (None, "r"):
        raise Fallback("the file is mapped for writing")
    return _read_like(numpy.lib.format.open_memmap(file, mode="r"))


def read_mapped(filename: Any, dtype: Any = "uint8", mode: str = "r+", **layout: Any) -> Any:
    """`numpy.memmap`. The whole array is read at once."""
    if mode != "r":
        raise Fallback("the file is mapped for writing")
    return _read_like(numpy.memmap(filename, dtype, "r", **layout))


def describe_storage() -> list[str]:
    if kvikio.defaults.is_compat_mode_preferred():
        return ["GPUDirect Storage was not used: KvikIO read through host memory (POSIX mode)"]
    if not kvikio.cufile_driver.get("is_gds_available"):
        return ["GPUDirect Storage was not used: cuFile read through host memory"]
    return ["cuFile read with GPUDirect Storage on, which it uses where the file system allows"]


def _read_like(mapped: Any) -> Any:
    """NumPy has parsed the header and checked the size, without touching the data."""
    items = _read_items(mapped.filename, mapped.dtype, math.prod(mapped.shape), mapped.offset)
    return items.reshape(mapped.shape, order="C" if mapped.flags.c_contiguous else "F")


def _read_items(path: Any, stored: Any, count: int, offset: int) -> Any:
    if stored.kind not in "biuf" and not (stored.kind == "c" and stored.isnative):
        raise Fallback(f"CuPy has no {stored} arrays")
    threads = max(kvikio.defaults.get("num_threads"), READ_THREADS)
    raw = cupy.empty((count, stored.itemsize), cupy.uint8)
    # KvikIO copies on streams of its own, and pooled memory may still be in use on ours.
    cupy.cuda.get_current_stream().synchronize()
    # Python opens it, so that the name means what it does to the rest of the program.
    with (
        kvikio.defaults.set("num_threads", threads),
        open(path, "rb") as file,
        kvikio.CuFile(f"/proc/self/fd/{file.fileno()}") as source,
    ):
        if count and source.read(raw, file_offset=offset) != raw.nbytes:
            raise Fallback(f"{path} ended early")
    if not stored.isnative:
        raw = cupy.ascontiguousarray(raw[:, ::-1])
    return raw.reshape(-1).view(stored.newbyteorder("="))
