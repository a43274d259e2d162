"""The devices that other vendors' interfaces offer, and one tiny kernel for each interface."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .doctor_jobs import DOUBLED, _expect
from .messages import doctor as messages

# Each has what the generated kernels need beyond the language's core.
OPENCL_SOURCE = """
static inline __attribute__((overloadable)) float times(long n, float x) { return n * x; }
__kernel void twice(__global float* x) { x[get_global_id(0)] = times(2, x[get_global_id(0)]); }
"""
HIP_SOURCE = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'
WGSL_SOURCE = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(4) fn twice(@builtin(local_invocation_index) i: u32) {
    x[i] *= f32(i64(i) - i64(i) + 2li);
}
"""
Found = Iterator[tuple[str, bool, Callable[[Any], Any]]]  # a name, whether a GPU, and its job


@messages.other_devices.handler
def other_devices(module: str) -> list[messages.OtherDevice]:
    return [messages.OtherDevice(name, is_gpu) for name, is_gpu, _ in FINDERS[module]()]


@messages.try_other_device.handler
def try_other_device(module: str, name: str) -> str:
    import numpy

    double = next(job for found, _, job in FINDERS[module]() if found == name)
    _expect(double(numpy.arange(4, dtype=numpy.float32)), DOUBLED)
    return "compiled and ran a kernel"


def _opencl() -> Found:
    import pyopencl as cl

    def double(device: Any, values: Any) -> Any:
        queue = cl.CommandQueue(context := cl.Context([device]))
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        cl.Program(context, OPENCL_SOURCE).build().twice(queue, (4,), None, buffer)
        cl.enqueue_copy(queue, values, buffer)
        return values

    try:
        platforms = cl.get_platforms()
    except cl.Error:  # no driver is registered
        return
    for device in (device for platform in platforms for device in platform.get_devices()):
        is_gpu = device.type & (cl.device_type.GPU | cl.device_type.CPU) == cl.device_type.GPU
        yield device.name.strip(), is_gpu, partial(double, device)


def _hip() -> Found:
    import cupy

    def double(values: Any) -> Any:
        cupy.RawKernel(HIP_SOURCE, "twice", ("-std=c++17",))((1,), (4,), (x := cupy.array(values),))
        return x

    if cupy.cuda.runtime.is_hip and cupy.cuda.is_available():
        yield cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), True, double


def _vulkan() -> Found:
    import wgpu

    def double(adapter: Any, values: Any) -> Any:
        device = adapter.request_device_sync(required_features=["shader-int64"])
        buffer = device.create_buffer_with_data(data=values, usage="STORAGE|COPY_SRC")
        module = device.create_shader_module(code=WGSL_SOURCE)
        pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
        entries = [{"binding": 0, "resource": {"buffer": buffer}}]
        group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
        work = (commands := device.create_command_encoder()).begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, group)
        work.dispatch_workgroups(1)
        work.end()
        device.queue.submit([commands.finish()])
        return device.queue.read_buffer(buffer).cast("f")

    for adapter in wgpu.gpu.enumerate_adapters_sync():
        if adapter.info["backend_type"] == "Vulkan":
            is_gpu = adapter.info["adapter_type"].endswith("GPU")
            yield adapter.info["device"], is_gpu, partial(double, adapter)


FINDERS: dict[str, Callable[[], Found]] = {
    "pyopencl": _opencl,
    "cupy_backends": _hip,
    "wgpu": _vulkan,
}
