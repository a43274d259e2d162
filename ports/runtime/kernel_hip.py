"""An AMD GPU, through CuPy's build for ROCm, which also holds the arrays."""

import re
from collections.abc import Callable
from typing import Any

import cupy as cp

from ports.runtime.group_device import FoundDevice, GroupDevice, KernelBuild

# A fused multiply-add would round differently from Python. CuPy asks the compiler's driver to
# flush float32 subnormals, and only an option for the stage behind the driver overrules that.
HIP_OPTIONS = ("-std=c++17", "-ffp-contract=off", "-Xclang", "-fdenormal-fp-math-f32=ieee")


def hip_source(build: KernelBuild) -> str:
    constants = [f"constexpr long long {name} = {value};" for name, value in build.constants]
    return "\n".join([*build.macros(), "#define BLOCKS gridDim.x", *constants, *build.parts])


class HipDevice(GroupDevice):
    interface = "HIP"
    most_blocks = 2**21  # so that the count of all threads fits in 32 bits

    def find(self) -> list[FoundDevice]:
        """Only the one that CuPy's arrays are on."""
        if not cp.cuda.runtime.is_hip:
            return []
        about = cp.cuda.runtime.getDeviceProperties(cp.cuda.runtime.getDevice())
        return [FoundDevice(about["name"].decode(), True, 0, about)]

    def connect(self, handle: Any) -> None:
        self.compute_units = handle["multiProcessorCount"]

    def build(self, build: KernelBuild) -> tuple[str, Callable[..., None]]:
        (name,) = re.findall(r"__global__ void (\w+)", build.parts[-1])
        kernel = cp.RawKernel(hip_source(build), name, HIP_OPTIONS)
        return name, lambda blocks, args: kernel((blocks,), (build.threads,), tuple(args))

    def finish(self) -> None:
        cp.cuda.get_current_stream().synchronize()


rocm = HipDevice()
