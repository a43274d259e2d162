"""Lets numba-cuda-mlir's kernels call the functions of `kernel_math`."""

from typing import Any

import numba_cuda_mlir.extending


def compile_with_mlir(*functions: Any) -> None:
    extending = numba_cuda_mlir.extending
    for function in functions:
        extending.register_jitable(typing_registry=extending.typing_registry)(function)
    extending.refresh_registries()
