"""Lets cuBLAS round the operands of a port's float32 matrix products, to use tensor cores."""

import contextlib
from collections.abc import Iterator

import cupy as cp

_CUBLAS_MATH_MODES = {"half": 1, "tf32": 3}


@contextlib.contextmanager
def tensor_cores(precision: str) -> Iterator[None]:
    """Each thread has its own cuBLAS handle, so the rest of the program keeps its precision."""
    from cupy_backends.cuda.libs import cublas

    handle = cp.cuda.device.get_cublas_handle()
    usual_mode = cublas.getMathMode(handle)
    cublas.setMathMode(handle, _CUBLAS_MATH_MODES[precision])
    try:
        yield
    finally:
        cublas.setMathMode(handle, usual_mode)
