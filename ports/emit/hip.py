"""The `hip` target: the CUDA printer's C++, through CuPy's build for ROCm.

That build has no cooperative launch, so the kernels are cut up as they are for OpenCL.
"""

from ports import ir
from ports.emit.cuda import cuda_support
from ports.emit.groups import GroupTarget


class HipTarget(GroupTarget):
    title = "HIP kernels"
    requires = ("cupy_backends",)  # CuPy's other package, which tells this need from CUDA's
    launcher = "kernel_hip", "rocm"

    def support(self, kernel: ir.Kernel) -> list[str]:
        return cuda_support(self, kernel, "HIP_TEAMS")
