"""Quicker ways than CuPy's to some results of cuBLAS and cuSOLVER."""

import functools
from collections.abc import Sequence
from typing import Any

import cupy as cp
import cupyx
import numpy as np

_ROUTINE_LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_FEW_TERMS, _MANY_SUMS = 8, 2**16
_SOLVING_STREAMS = 8
_BATCHED_UP_TO = 64  # unknowns; cuBLAS's batched solver is slow for more


def matrix_product(a: Any, b: Any) -> Any:
    """`a @ b`. On many sums of a few terms, cuBLAS is several times slower than memory."""
    plain = a.ndim == b.ndim == 2 and a.dtype == b.dtype and a.shape[1] == len(b)
    if not (plain and 0 < len(b) <= _FEW_TERMS and len(a) * b.shape[1] >= _MANY_SUMS):
        return a @ b
    result = cp.empty((len(a), b.shape[1]), a.dtype)
    return _short_sums()(cp.ascontiguousarray(a), cp.ascontiguousarray(b), *b.shape, result)


@functools.cache
def _short_sums() -> Any:
    code = """
        long long row = i / width, column = i % width;
        T sum = T(0);
        for (long long k = 0; k < terms; ++k) sum += a[row * terms + k] * b[k * width + column];
        result = sum"""
    arguments = "raw T a, raw T b, int64 terms, int64 width"
    return cp.ElementwiseKernel(arguments, "T result", code, "short_sums")


def gram_matrix(a: Any) -> Any:
    """`a.T @ a`, of which only one triangle is computed."""
    from cupy import cublas

    if not a.size:
        return a.T @ a
    result = cp.empty((a.shape[1], a.shape[1]), a.dtype)
    if a.flags.f_contiguous:
        cublas.syrk("N", a.T, result)
    else:
        cublas.syrk("T", cp.ascontiguousarray(a), result)
    return _set_triangle(result, "column < row", "square[column * side + row]")


def cholesky_factor(a: Any) -> Any:
    """cuSOLVER is twice as quick on the triangle that is the lower one in Fortran order."""
    from cupy.cuda import cublas, cusolver

    side = len(a)
    if not side or a.shape != (side, side):
        return cp.linalg.cholesky(a)
    factor, status = _transposed(a), cp.empty(1, np.int32)
    name, handle = f"{_ROUTINE_LETTERS[a.dtype.name]}potrf", cp.cuda.Device().cusolver_handle
    matrix = handle, cublas.CUBLAS_FILL_MODE_LOWER, side, factor.data.ptr, side
    work = cp.empty(getattr(cusolver, f"{name}_bufferSize")(*matrix), a.dtype)
    getattr(cusolver, name)(*matrix, work.data.ptr, work.size, status.data.ptr)
    factor = _set_triangle(_transposed(factor), "column > row", "T(0)")
    if status.item():
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return factor


def _transposed(square: Any) -> Any:
    from cupy import cublas

    square = cp.ascontiguousarray(square)
    return cublas.geam("T", "N", 1, square, 0, square, cp.empty_like(square))


def _set_triangle(square: Any, where: str, value: str) -> Any:
    _triangle_kernel(where, value)(len(square), square, size=square.size)
    return square


@functools.cache
def _triangle_kernel(where: str, value: str) -> Any:
    code = f"long long row = i / side, column = i % side; if ({where}) square[i] = {value}"
    return cp.ElementwiseKernel("int64 side", "raw T square", code, "set_triangle")


def solve_together(systems: Sequence[tuple[Any, ...]]) -> list[Any]:
    """`solve(a, b)` for each `(a, b)`, and `inv(a)` for each `(a,)`."""
    pairs = [(a, b[0] if b else cp.eye(len(a), dtype=a.dtype)) for a, *b in systems]
    with cupyx.errstate(linalg="raise"):
        if any(a.shape != (len(b), len(b)) or b.ndim > 2 or not b.size for a, b in pairs):
            return [cp.linalg.solve(a, b) for a, b in pairs]
        if (
            len({(a.dtype, b.dtype, b.shape) for a, b in pairs}) == 1
            and len(pairs[0][0]) <= _BATCHED_UP_TO
        ):
            matrices, sides = (cp.stack(arrays) for arrays in zip(*pairs, strict=True))
            columns = sides.reshape(*matrices.shape[:2], -1)
            return list(cp.linalg.solve(matrices, columns).reshape(sides.shape))
    return _solve_on_streams(pairs) if pairs else []


def _solve_on_streams(pairs: Sequence[tuple[Any, Any]]) -> list[Any]:
    """Side by side, since one factorisation leaves most of a GPU idle."""
    from cupy.cuda import cublas, cusolver

    device = cp.cuda.Device()
    lanes, main = _solving_lanes(device.id), cp.cuda.get_current_stream()
    statuses = cp.zeros((len(pairs), 2), np.int32)
    held = []  # until the lanes are done, the pool must not hand these out again
    try:
        for at, (a, b) in enumerate(pairs):
            (stream, handle), side, dtype = lanes[at % len(lanes)], len(a), cp.result_type(a, b)
            factors, solution = a.astype(dtype, order="F"), b.astype(dtype, order="F")
            letter, matrix = _ROUTINE_LETTERS[dtype.name], (factors.data.ptr, side)
            room = getattr(cusolver, f"{letter}getrf_bufferSize")(
                device.cusolver_handle, side, side, *matrix
            )
            work, pivots = cp.empty(room, dtype), cp.empty(side, np.int32)
            held.append((solution, factors, work, pivots))
            stream.wait_event(main.record())
            with stream:
                getattr(cusolver, f"{letter}getrf")(
                    handle, side, side, *matrix, work.data.ptr, pivots.data.ptr,
                    statuses[at, 0].data.ptr,
                )  # fmt: skip
                getattr(cusolver, f"{letter}getrs")(
                    handle, cublas.CUBLAS_OP_N, side, b.size // side, *matrix, pivots.data.ptr,
                    solution.data.ptr, side, statuses[at, 1].data.ptr,
                )  # fmt: skip
    finally:
        for stream, _ in lanes:
            stream.synchronize()
    if statuses.get().any():
        raise np.linalg.LinAlgError("Singular matrix")
    return [solution for solution, *_ in held]


@functools.cache
def _solving_lanes(device: int) -> list[tuple[Any, int]]:
    """Streams, each with a cuSOLVER handle of its own."""
    from cupy.cuda import cusolver

    return [(cp.cuda.Stream(non_blocking=True), cusolver.create()) for _ in range(_SOLVING_STREAMS)]
