"""Which CUDA's wheels this machine can use, by what its driver says.

It needs nothing installed, so a fresh clone can ask: `python -m workbench.guest.cuda_choice` prints
the extra to install, such as `[cuda13]`, or nothing where no GPU can be used.
"""

from __future__ import annotations

import ctypes
import sys

from . import cuda_driver as cuda
from .messages.doctor import Driver

OLDEST_CUDA_MAJOR = 12
# The oldest compute capability that each CUDA compiles for. Its driver also runs older cards.
OLDEST_CAPABILITY = {12: (5, 0), 13: (7, 5)}
NEWEST_PYTHON_FOR_13 = (3, 14)  # CuPy has later wheels for CUDA 12 only
CAPABILITY_ATTRIBUTES = {"COMPUTE_CAPABILITY_MAJOR": 75, "COMPUTE_CAPABILITY_MINOR": 76}
SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87


def can_use(driver: Driver, major: int) -> bool:
    is_run = driver.cuda_version is not None and major <= driver.cuda_version[0]
    oldest = OLDEST_CAPABILITY.get(major, (0, 0))
    return is_run and (driver.capability is None or driver.capability >= oldest)


def best_cuda_major(driver: Driver, python: tuple[int, ...] = sys.version_info[:2]) -> int | None:
    """Where CUDA does not start, as on a cluster's login node, the cards may be old ones."""
    usable = [major for major in OLDEST_CAPABILITY if can_use(driver, major)]
    return (
        (min if driver.error or python > NEWEST_PYTHON_FOR_13 else max)(usable) if usable else None
    )


def query_driver() -> Driver:
    """What CUDA itself says. Unlike NVML, it obeys CUDA_VISIBLE_DEVICES."""
    try:
        library = ctypes.CDLL(cuda.DRIVER)
    except OSError:
        return Driver(None)
    number = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(number))
    version = divmod(number.value // 10, 100)
    if status := library.cuInit(0):
        name = ctypes.c_char_p()
        library.cuGetErrorName(status, ctypes.byref(name))
        return Driver(version, (name.value or b"CUDA error %d" % status).decode())
    if not (devices := range(cuda.device_count())):
        return Driver(version)
    slowdown = _attribute(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 0)
    return Driver(version, None, min(map(_capability, devices)), slowdown)


def _capability(device: int) -> tuple[int, int]:
    major, minor = (_attribute(attribute, device) for attribute in CAPABILITY_ATTRIBUTES.values())
    return major, minor


def _attribute(attribute: int, device: int) -> int:
    return int(cuda.fetch("cuDeviceGetAttribute", ctypes.c_int, attribute, device).value)


if __name__ == "__main__":
    driver = query_driver()
    if major := best_cuda_major(driver):
        print(f"[cuda{major}]")
    elif driver.cuda_version:
        print("This driver is too old for CUDA 12. Installing for the CPU only.", file=sys.stderr)
