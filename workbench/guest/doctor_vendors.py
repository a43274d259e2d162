"""The devices that other vendors' interfaces offer."""

from __future__ import annotations

from collections.abc import Iterator

from .messages import doctor as messages
from .messages.doctor import OtherDevice


@messages.other_devices.handler
def other_devices(module: str) -> list[OtherDevice]:
    finders = {"pyopencl": _opencl, "cupy_backends": _hip, "wgpu": _vulkan}
    return list(dict.fromkeys(finders[module]()))  # a driver may be registered twice


def _opencl() -> Iterator[OtherDevice]:
    import pyopencl as cl

    try:
        platforms = cl.get_platforms()
    except cl.Error:  # no driver is registered
        return
    for device in (device for platform in platforms for device in platform.get_devices()):
        is_gpu = device.type & (cl.device_type.GPU | cl.device_type.CPU) == cl.device_type.GPU
        yield OtherDevice(device.name.strip(), is_gpu)


def _hip() -> Iterator[OtherDevice]:
    import cupy

    if cupy.cuda.runtime.is_hip and cupy.cuda.is_available():
        yield OtherDevice(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), True)


def _vulkan() -> Iterator[OtherDevice]:
    import wgpu

    for about in (adapter.info for adapter in wgpu.gpu.enumerate_adapters_sync()):
        if about["backend_type"] == "Vulkan":
            yield OtherDevice(about["device"], about["adapter_type"].endswith("GPU"))
