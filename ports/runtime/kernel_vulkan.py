"""A Vulkan device, through wgpu. It holds narrow integers and booleans in 32 bits."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import wgpu

from ports.runtime.group_arrays import ArrayDevice
from ports.runtime.group_device import FoundDevice, KernelBuild
from ports.runtime.kernel_guards import require

_VK_TYPES = ("f32", "i32", "u32", "i64", "u64")
_VK_FEATURES = {"shader-int64", "shader-int64-atomic-all-ops", "shader-float32-atomic"}
_VK_USAGE = "STORAGE|COPY_SRC|COPY_DST"


def _as_held(dtype: Any) -> Any:
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32 if dtype.kind == "i" else np.uint32)


def _held_bytes(size: int, dtype: Any) -> int:
    return int(size // dtype.itemsize * _as_held(dtype).itemsize)


def wgsl_source(build: KernelBuild) -> str:
    *support, kernel = build.parts
    lines = [f"const {name} = {n};" for name, n in (("THREADS", build.threads), *build.constants)]
    for line in "".join(support).splitlines():
        lines += [re.sub(r"T\b", each, line) for each in _VK_TYPES] if "_T(" in line else [line]
    return "\n".join([*lines, kernel])


class VulkanDevice(ArrayDevice):
    interface = "Vulkan"

    def find(self) -> list[FoundDevice]:
        found = []
        for adapter in wgpu.gpu.enumerate_adapters_sync():
            name, kind = adapter.info["device"], adapter.info["adapter_type"]
            if adapter.info["backend_type"] == "Vulkan":
                found.append(
                    FoundDevice(name, kind.endswith("GPU"), kind == "DiscreteGPU", adapter)
                )
        return found

    def connect(self, handle: Any) -> None:
        require("shader-int64" in handle.features, "this Vulkan device has no 64-bit integers")
        features = sorted(_VK_FEATURES & handle.features)
        self._device = handle.request_device_sync(required_features=features)
        self._limits = limits = self._device.limits
        self.most_threads = limits["max-compute-invocations-per-workgroup"]
        self.most_blocks = limits["max-compute-workgroups-per-dimension"]
        self._marker = self._device.create_buffer(size=4, usage=_VK_USAGE)

    def build(self, build: KernelBuild) -> tuple[str, Callable[..., None]]:
        device, kinds = self._device, build.kinds.split()
        (name,) = re.findall(r"@compute .*\s+fn (\w+)", build.parts[-1])
        slots = range(1 + sum(kind in ("in", "out") for kind in kinds))
        slot = {"visibility": "COMPUTE", "buffer": {"type": "storage"}}
        layout = device.create_bind_group_layout(entries=[{"binding": at, **slot} for at in slots])
        pipeline = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": device.create_shader_module(code=wgsl_source(build))},
        )
        numbers = device.create_buffer(size=8 * len(kinds) + 8, usage=_VK_USAGE)

        def run(blocks: int, args: Sequence[Any]) -> None:
            given = [arg for arg in args if isinstance(arg, np.generic)]
            bits = [arg.view(np.uint32) if arg.dtype == np.float32 else arg for arg in given]
            words = np.array([*(int(each) % 2**64 for each in bits), 0], np.uint64)
            device.queue.write_buffer(numbers, 0, words)
            buffers = numbers, *(arg for arg in args if not isinstance(arg, np.generic))
            entries = [{"binding": at, "resource": {"buffer": buffers[at]}} for at in slots]
            work = (commands := device.create_command_encoder()).begin_compute_pass()
            work.set_pipeline(pipeline)
            work.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
            work.dispatch_workgroups(blocks)
            work.end()
            device.queue.submit([commands.finish()])

        return name, run

    def finish(self) -> None:
        self._device.queue.read_buffer(self._marker)

    def allocate(self, size: int, dtype: Any) -> Any:
        size, most = _held_bytes(size, dtype), self._limits["max-storage-buffer-binding-size"]
        require(size <= most, f"an array is larger than the {most:,} bytes that Vulkan can bind")
        return self._device.create_buffer(size=size, usage=_VK_USAGE)

    def fill(self, buffer: Any, offset: int, size: int, number: Any) -> None:
        values = np.full(size // number.nbytes, number, _as_held(number.dtype)).view(np.uint8)
        self._device.queue.write_buffer(buffer, _held_bytes(offset, number.dtype), values)

    def send(self, source: Any, buffer: Any) -> None:
        values = np.ascontiguousarray(source, _as_held(source.dtype))
        self._device.queue.write_buffer(buffer, 0, values.reshape(-1).view(np.uint8))

    def fetch(self, target: Any, buffer: Any, offset: int) -> None:
        span = (_held_bytes(size, target.dtype) for size in (offset, target.nbytes))
        values = np.frombuffer(
            self._device.queue.read_buffer(buffer, *span), _as_held(target.dtype)
        )
        target[...] = values.reshape(target.shape)


vk = VulkanDevice()
