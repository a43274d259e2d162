"""Find and load the CUPTI library that suits this machine's driver."""

from __future__ import annotations

import ctypes
import functools
import glob
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..cuda_driver import already_loaded, driver_cuda_major

WHEELS = {13: "nvidia-cuda-cupti", 12: "nvidia-cuda-cupti-cu12"}


class CuptiError(Exception):
    """CUPTI is missing, or refused a call. The message says what to do."""


class Cupti:
    def __init__(self, path: str) -> None:
        self.path = path
        self.functions = ctypes.CDLL(path)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.functions, name)(*arguments):
            text = ctypes.c_char_p()
            self.functions.cuptiGetResultString(status, ctypes.byref(text))
            raise CuptiError(
                f"{name} failed with {(text.value or b'an unknown error').decode()}. "
                "Close other profilers, and use the CUPTI release that matches the driver."
            )

    def now_ns(self) -> int:
        """The time on the clock that stamps the records."""
        stamp = ctypes.c_uint64()
        self.call("cuptiGetTimestamp", ctypes.byref(stamp))
        return stamp.value

    def host_clock(self) -> Callable[[], int]:
        """The same clock, but quicker to read: the time of day, or under WSL the raw uptime."""
        uptime = functools.partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC_RAW)
        clocks: list[Callable[[], int]] = [time.time_ns, uptime]
        now = self.now_ns()
        return min(clocks, key=lambda clock: abs(clock() - now))


@functools.cache
def load_cupti() -> Cupti:
    driver_major = driver_cuda_major()
    if driver_major is None:
        raise CuptiError("There is no NVIDIA driver. `gpubench doctor` says more.")
    majors = [major for major in WHEELS if major <= driver_major]
    if not majors:
        raise CuptiError(f"The driver is for CUDA {driver_major}. Update it to CUDA 12 or later.")
    names = [f"libcupti.so.{major}" for major in majors]
    # A process can hold only one CUPTI, and PyTorch brings its own.
    for path in (*filter(already_loaded, names), *_installed(names), *names):
        try:
            return Cupti(path)
        except OSError:
            continue
    raise CuptiError(
        f"CUPTI is not installed. Run: {sys.executable} -m pip install {WHEELS[majors[0]]}"
    )


def _installed(names: list[str]) -> Iterator[str]:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    folders = [os.path.join(glob.escape(entry), "nvidia", "*", "lib") for entry in sys.path]
    folders += [
        os.path.join(glob.escape(toolkit), part) for part in ("lib64", "extras/CUPTI/lib64")
    ]
    folders.append(os.path.join(glob.escape(sys.prefix), "lib"))
    for folder in folders:
        for name in names:
            yield from sorted(glob.glob(os.path.join(folder, name)))
