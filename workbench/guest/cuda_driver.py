"""The CUDA driver's C API, which lies under every GPU library that a port may use."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any

from .messages.trace import DeviceLimits

DRIVER = "libcuda.so.1"

# CUdevice_attribute values, by the fields of `DeviceLimits`.
LIMITS = {
    "multiprocessors": ("MULTIPROCESSOR_COUNT", 16),
    "threads": ("MAX_THREADS_PER_MULTIPROCESSOR", 39),
    "shared_bytes": ("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR", 81),
    "registers": ("MAX_REGISTERS_PER_MULTIPROCESSOR", 82),
    "blocks": ("MAX_BLOCKS_PER_MULTIPROCESSOR", 106),
    "reserved_shared_bytes": ("RESERVED_SHARED_MEMORY_PER_BLOCK", 111),
}


class DriverError(Exception):
    pass


def already_loaded(library: str) -> bool:
    try:
        ctypes.CDLL(library, mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL(DRIVER)


def call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(status, ctypes.byref(text))
        raise DriverError(f"{name}: {(text.value or b'unknown error').decode()}")


def fetch(name: str, result_type: Any, *arguments: Any) -> Any:
    """Call a function whose first parameter receives its result."""
    result = result_type()
    call(name, ctypes.byref(result), *arguments)
    return result


def driver_cuda_major() -> int | None:
    try:
        return fetch("cuDriverGetVersion", ctypes.c_int).value // 1000
    except OSError:
        return None


def device_count() -> int:
    """0 until something else in this process starts CUDA."""
    count = ctypes.c_int()
    started = already_loaded(DRIVER) and not _driver().cuDeviceGetCount(ctypes.byref(count))
    return count.value if started else 0


def active_contexts() -> list[int]:
    """The contexts that this process has made. Asking makes none."""
    if not (count := device_count()):
        return []
    contexts = [fetch("cuCtxGetCurrent", ctypes.c_void_p).value]
    for device in range(count):
        flags, active = ctypes.c_uint(), ctypes.c_int()
        call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(active))
        if active.value:
            contexts.append(fetch("cuDevicePrimaryCtxRetain", ctypes.c_void_p, device).value)
            call("cuDevicePrimaryCtxRelease_v2", device)
    return list(dict.fromkeys(filter(None, contexts)))


@contextlib.contextmanager
def inside(context: int) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", ctypes.c_void_p(context))
    try:
        yield
    finally:
        fetch("cuCtxPopCurrent_v2", ctypes.c_void_p)


def synchronize(contexts: list[int]) -> None:
    """Wait for every stream of these contexts."""
    for context in contexts:
        with inside(context):
            call("cuCtxSynchronize")


def record_event() -> ctypes.c_void_p:
    """An event on the current context's default stream."""
    event = fetch("cuEventCreate", ctypes.c_void_p, 0)
    call("cuEventRecord", event, None)
    return event


def seconds_between(first: ctypes.c_void_p, last: ctypes.c_void_p) -> float:
    call("cuEventSynchronize", last)
    return fetch("cuEventElapsedTime", ctypes.c_float, first, last).value / 1e3


def current_device() -> int:
    return fetch("cuCtxGetDevice", ctypes.c_int).value


def device_name(device: int) -> str:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    return name.value.decode()


@functools.cache
def device_limits(device: int) -> DeviceLimits:
    limits = {
        name: fetch("cuDeviceGetAttribute", ctypes.c_int, attribute, device).value
        for name, (_, attribute) in LIMITS.items()
    }
    return DeviceLimits(**limits)
