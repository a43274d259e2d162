"""The interfaces that reach other vendors' GPUs."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from workbench.guest.messages.doctor import OtherDevice

DEVICE_VARIABLE = "GPUBENCH_DEVICE"  # as `ports.runtime.group_device` reads it


@dataclass(frozen=True)
class Interface:
    title: str
    module: str  # the one that its ports require
    remedy: str  # where it finds no GPU


INTERFACES = (
    Interface(
        "OpenCL",
        "pyopencl",
        "install the card's OpenCL driver, such as rocm-opencl-runtime or intel-opencl-icd",
    ),
    Interface("HIP", "cupy_backends", "use an AMD GPU, ROCm 7, and cupy-rocm-7-0 as the only CuPy"),
    Interface("Vulkan", "wgpu", "install the card's Vulkan driver, such as mesa-vulkan-drivers"),
)


def interface_for(modules: Iterable[str]) -> Interface | None:
    wanted = set(modules)
    return next((each for each in INTERFACES if each.module in wanted), None)


def in_words(device: OtherDevice) -> str:
    return device.name if device.is_gpu else f"{device.name} (a CPU, not a GPU)"


def why_no_device(interface: Interface, devices: Sequence[OtherDevice]) -> tuple[str, str] | None:
    """Why a port would find none to run on, and the remedy."""
    listed = ", ".join(map(in_words, devices))
    if not (wanted := os.environ.get(DEVICE_VARIABLE, "").lower()):
        what = f"{interface.title} finds no GPU{f', only {listed}' if listed else ''}"
        return None if any(device.is_gpu for device in devices) else (what, interface.remedy)
    if any(
        wanted in each.name.lower() or (wanted == "cpu" and not each.is_gpu) for each in devices
    ):
        return None
    what = (
        f"{DEVICE_VARIABLE} names none of {interface.title}'s devices ({listed or 'it has none'})"
    )
    return what, f"unset {DEVICE_VARIABLE}, or set it to part of a device's name"
