"""Launches Numba's CUDA kernels. A team of threads is one thread, a block, or the whole grid."""

# mypy: disable-error-code="attr-defined,misc"
# Numba makes the names under `cuda` only when it compiles a kernel.

from typing import Any

import cupy as cp
import numpy as np
from numba import cuda  # or the one that the port imports, which `ports.bundle` puts in its place

from ports.runtime.kernel_device import multiprocessors

BLOCK_SIZE = 128
_ONE_BLOCK_ITEMS = 16  # for each thread; a block's barrier is far quicker than the grid's
_BLOCKS_TOGETHER = 2  # on each multiprocessor, which fits whatever registers a kernel takes
# numba-cuda-mlir 0.6 loses a shared array that a device function declares, unless that is inlined.
_INLINING = "always" if "mlir" in cuda.__name__ else "never"
FOLD_ADD, FOLD_MULTIPLY, FOLD_MIN, FOLD_MAX, FOLD_AND, FOLD_OR, FOLD_XOR = range(7)


def launch(kernel: Any, width: int, *args: Any, waits: bool = False, steps: bool = False) -> None:
    """`width` is about how many iterations can run at once.

    If the kernel `waits` for other threads, perhaps in many `steps`, its blocks all run at once.
    """
    blocks = min(max(1, -(-int(width) // BLOCK_SIZE)), 2**20)
    if waits:
        most = _BLOCKS_TOGETHER * multiprocessors(cp.cuda.runtime.getDevice())
        blocks = 1 if steps and blocks <= _ONE_BLOCK_ITEMS else min(blocks, most)
        args += cp.empty(blocks, np.float64), cp.empty(blocks, np.int64)
    arrays = [cuda.as_cuda_array(a, sync=False) if isinstance(a, cp.ndarray) else a for a in args]
    kernel[blocks, BLOCK_SIZE](*arrays)


@cuda.jit(device=True)
def product(a: Any, b: Any) -> Any:
    """`a * b`, rounded as Python rounds it. Numba would fuse it with the sum that follows."""
    return cuda.libdevice.dmul_rn(a, b)


@cuda.jit(device=True)
def complex_product(a: Any, b: Any) -> Any:
    real = product(a.real, b.real) - product(a.imag, b.imag)
    return complex(real, product(a.real, b.imag) + product(a.imag, b.real))


@cuda.jit(device=True)
def fused_product(a: Any, b: Any) -> Any:
    """A complex product, rounded as NumPy's loops over arrays round it."""
    real = cuda.fma(a.real, b.real, -(a.imag * b.imag))
    return complex(real, cuda.fma(a.real, b.imag, a.imag * b.real))


@cuda.jit(device=True)
def team_lanes(size: Any, count: Any, inner: Any, in_rows: Any) -> Any:
    """How many threads should share each of `count` iterations, whose own loops have `inner`."""
    block = np.int64(cuda.blockDim.x)
    spare = (size if size < 2**18 else 2**18) // (count if count > 1 else 1)
    if size > block and spare >= 16 * block and inner >= 4 * size:
        return size
    return block if size >= block and inner >= 32 and (spare >= 8 or in_rows) else 1


@cuda.jit(device=True)
def team_sync(size: Any) -> None:
    if size > cuda.blockDim.x:
        cuda.cg.this_grid().sync()
    elif size > 1:
        cuda.syncthreads()


@cuda.jit(device=True)
def _fold_reals(op: Any, a: Any, b: Any) -> Any:
    if op == FOLD_ADD:
        return a + b
    if op == FOLD_MULTIPLY:
        return a * b
    return a if a != a or (a < b if op == FOLD_MIN else a > b) else b


@cuda.jit(device=True)
def _fold_ints(op: Any, a: Any, b: Any) -> Any:
    if op < FOLD_AND:
        return _fold_reals(op, a, b)
    return a & b if op == FOLD_AND else a | b if op == FOLD_OR else a ^ b


@cuda.jit(device=True)
def _team_fold(fold: Any, op: Any, size: Any, x: Any, shared: Any, parts: Any) -> Any:
    """Every member's `x` folded together, for all of them. `parts` has room for each block."""
    if size == 1:
        return x
    me, half = cuda.threadIdx.x, cuda.blockDim.x // 2
    cuda.syncthreads()
    shared[me] = x
    cuda.syncthreads()
    while half:
        if me < half:
            shared[me] = fold(op, shared[me], shared[me + half])
        cuda.syncthreads()
        half //= 2
    if size == cuda.blockDim.x:
        return shared[0]
    if me == 0:
        parts[cuda.blockIdx.x] = shared[0]
    team_sync(size)
    total = parts[0]
    for block in range(1, cuda.gridDim.x):
        total = fold(op, total, parts[block])
    team_sync(size)
    return total


@cuda.jit(device=True, inline=_INLINING)
def fold_reals(op: Any, size: Any, x: Any, parts: Any) -> Any:
    return _team_fold(_fold_reals, op, size, x, cuda.shared.array(BLOCK_SIZE, np.float64), parts)


@cuda.jit(device=True, inline=_INLINING)
def fold_ints(op: Any, size: Any, x: Any, parts: Any) -> Any:
    return _team_fold(_fold_ints, op, size, x, cuda.shared.array(BLOCK_SIZE, np.int64), parts)
