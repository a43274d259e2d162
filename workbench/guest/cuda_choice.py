"""Which CUDA's wheels this machine can use, by what its driver says.

It needs nothing installed, so a fresh clone can ask: `python -m workbench.guest.cuda_choice` prints
the extra to install, such as `[cuda13]`, or nothing where no GPU can be used.
"""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass

from . import cuda_driver as cuda

OLDEST_CUDA_MAJOR = 12
# The oldest compute capability that each CUDA compiles for. Its driver also runs older cards.
OLDEST_CAPABILITY = {12: (5, 0), 13: (7, 5)}
CAPABILITY_ATTRIBUTES = {"COMPUTE_CAPABILITY_MAJOR": 75, "COMPUTE_CAPABILITY_MINOR": 76}


@dataclass(frozen=True)
class Driver:
    cuda_version: tuple[int, int] | None  # the newest that it runs; None: there is no driver
    error: str | None = None  # why CUDA would not start
    capability: tuple[int, int] | None = None  # of the oldest GPU

    def can_use(self, major: int) -> bool:
        is_run = self.cuda_version is not None and major <= self.cuda_version[0]
        oldest = OLDEST_CAPABILITY.get(major, (0, 0))
        return is_run and (self.capability is None or self.capability >= oldest)

    @property
    def best_cuda_major(self) -> int | None:
        """Where CUDA does not start, as on a cluster's login node, the cards may be old ones."""
        usable = [major for major in OLDEST_CAPABILITY if self.can_use(major)]
        return (min if self.error else max)(usable) if usable else None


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
    return Driver(version, None, min(map(_capability, range(cuda.device_count())), default=None))


def _capability(device: int) -> tuple[int, int]:
    major, minor = (
        cuda.fetch("cuDeviceGetAttribute", ctypes.c_int, attribute, device).value
        for attribute in CAPABILITY_ATTRIBUTES.values()
    )
    return major, minor


if __name__ == "__main__":
    driver = query_driver()
    if major := driver.best_cuda_major:
        print(f"[cuda{major}]")
    elif driver.cuda_version:
        print("This driver is too old for CUDA 12. Installing for the CPU only.", file=sys.stderr)
