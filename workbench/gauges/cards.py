"""Other vendors' GPUs, as Linux lists them. Nothing is loaded, so nothing here can crash."""

import contextlib
import functools
import os
from pathlib import Path

CARDS = Path("/sys/class/drm")
OPENCL_DRIVERS = "/etc/OpenCL/vendors"
VENDORS = {"0x1002": "AMD", "0x8086": "Intel"}  # by PCI id


@functools.cache
def other_vendors() -> str:
    """Those whose GPUs are here, such as "AMD"; empty if there is none."""
    found = set()
    for path in CARDS.glob("renderD*/device/vendor"):
        with contextlib.suppress(OSError):
            found.add(path.read_text().strip())
    return " and ".join(name for number, name in VENDORS.items() if number in found)


def has_opencl_gpu() -> bool:
    """Whether such a card and an OpenCL driver are both here. A check asks the driver itself."""
    drivers = Path(os.environ.get("OCL_ICD_VENDORS") or OPENCL_DRIVERS)
    return bool(other_vendors()) and (drivers.is_file() or any(drivers.glob("*.icd")))
