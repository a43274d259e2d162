"""What the user's interpreter has, found without importing any of it."""

from __future__ import annotations

import ctypes
import importlib.metadata
import importlib.util
import platform
import re
from typing import Any


def inventory() -> dict[str, Any]:
    """The interpreter's version, and its distributions' versions by normalised name."""
    distributions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        metadata = distribution.metadata
        if name := metadata["Name"]:
            distributions.setdefault(re.sub(r"[-_.]+", "-", name).lower(), metadata["Version"])
    return {"python_version": platform.python_version(), "distributions": distributions}


def requirements(names: list[str]) -> dict[str, list[str]]:
    return {name: importlib.metadata.requires(name) or [] for name in names}


def missing_modules(modules: list[str]) -> list[str]:
    return [name for name in modules if not importlib.util.find_spec(name.partition(".")[0])]


def driver() -> dict[str, Any]:
    """What CUDA itself says. Unlike NVML, it obeys CUDA_VISIBLE_DEVICES."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"cuda_version": None, "error": None}
    version = ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    error = ctypes.c_char_p()
    if status := cuda.cuInit(0):
        cuda.cuGetErrorName(status, ctypes.byref(error))
    return {
        "cuda_version": divmod(version.value // 10, 100),
        "error": (error.value or b"CUDA error %d" % status).decode() if status else None,
    }
