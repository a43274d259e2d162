"""Lets cuBLAS round the operands of a port's float32 matrix products, to use tensor cores."""

import contextlib
from collections.abc import Iterator
from typing import Any

import cupy as cp
import numpy as np

_CUBLAS_TF32_MATH = 3


@contextlib.contextmanager
def tf32_products() -> Iterator[None]:
    """Each thread has its own cuBLAS handle, so the rest of the program keeps its precision."""
    from cupy_backends.cuda.libs import cublas

    handle = cp.cuda.device.get_cublas_handle()
    usual_mode = cublas.getMathMode(handle)
    cublas.setMathMode(handle, _CUBLAS_TF32_MATH)
    try:
        yield
    finally:
        cublas.setMathMode(handle, usual_mode)


def half_product(a: Any, b: Any) -> Any:
    """`a @ b`. Two float32 matrices are rounded to half, and their products summed in float32."""
    are_matrices = all(isinstance(x, cp.ndarray) and x.ndim == 2 and x.size for x in (a, b))
    if not (are_matrices and a.dtype == b.dtype == np.float32 and a.shape[1] == b.shape[0]):
        return a @ b
    from cupy_backends.cuda.libs import cublas

    (a, a_exponent), (b, b_exponent) = _scaled_to_half(a), _scaled_to_half(b)
    (rows, inner), columns = a.shape, b.shape[1]
    product = cp.empty((rows, columns), np.float32)
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    half, single = cp.cuda.runtime.CUDA_R_16F, cp.cuda.runtime.CUDA_R_32F
    # cuBLAS reads by columns, so it is asked for the transpose: B'A'.
    cublas.gemmEx(
        cp.cuda.device.get_cublas_handle(), cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N,
        columns, rows, inner,
        one.ctypes.data, b.data.ptr, half, columns, a.data.ptr, half, inner,
        zero.ctypes.data, product.data.ptr, single, columns,
        cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT_TENSOR_OP,
    )  # fmt: skip
    return cp.ldexp(product, a_exponent + b_exponent, out=product)


def _scaled_to_half(matrix: Any) -> tuple[Any, Any]:
    """Half ends at 65,504. Dividing by a power of two brings any matrix in range, exactly."""
    _, exponent = cp.frexp(cp.maximum(matrix.max(), -matrix.min()))
    return cp.ldexp(matrix, -exponent, out=cp.empty(matrix.shape, np.float16)), exponent
