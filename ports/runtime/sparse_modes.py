"""SciPy's `eigsh` by Lanczos's method with thick restarts, with one launch between restarts.

CuPy's own makes a dozen calls for each step, and so mostly waits for Python.
"""

import functools
import importlib
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.fallback import Fallback

_BASIS = 64  # vectors, at the least; on a GPU more of them cost less than more restarts
_MOST_MODES = 100
_THREADS = 1024
_STEPS = r"""
// Each block owns a run of rows. Sums go through `partial`, in an order that is always the same.
__device__ void all_blocks_wait(unsigned* arrived, unsigned& expected) {
    __syncthreads();
    expected += gridDim.x;
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(arrived, 1);
        while (*(volatile unsigned*)arrived < expected) {}
        __threadfence();
    }
    __syncthreads();
}

__device__ double warp_sum(double total) {
    for (int gap = 16; gap > 0; gap /= 2) total += __shfl_xor_sync(~0u, total, gap);
    return total;
}

extern "C" __global__ void __launch_bounds__(1024) lanczos_steps(
    const int* starts, const int* columns, const double* values, long long n, double* basis,
    double* projected, int size, int first_step, double* partial, unsigned* arrived) {
    extern __shared__ double overlap[];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    const long long low = n * blockIdx.x / gridDim.x, high = n * (blockIdx.x + 1) / gridDim.x;
    unsigned expected = 0;
    for (int step = first_step; step < size; step++) {
        double* next = basis + (step + 1) * n;
        for (long long row = low + threadIdx.x; row < high; row += blockDim.x) {
            double total = 0;
            for (int at = starts[row]; at < starts[row + 1]; at++)
                total += values[at] * __ldcg(basis + step * n + columns[at]);
            next[row] = total;
        }
        // Take out the last two vectors, and then what rounding has left of all of them.
        for (int pass = 0; pass < 2; pass++) {
            const int from = pass == 0 && step > first_step ? step - 1 : 0;
            double* sums = partial + pass * (size + 1) * gridDim.x;
            __syncthreads();
            for (int i = from + warp; i <= step + 1; i += warps) {
                double total = 0;
                for (long long row = low + lane; row < high; row += 32)
                    total += basis[i * n + row] * next[row];
                total = warp_sum(total);
                if (lane == 0) sums[i * gridDim.x + blockIdx.x] = total;
            }
            all_blocks_wait(arrived, expected);
            for (int i = from + warp; i <= step + 1; i += warps) {
                double total = 0;
                for (int block = lane; block < gridDim.x; block += 32)
                    total += __ldcg(sums + i * gridDim.x + block);
                total = warp_sum(total);
                if (lane == 0) overlap[i] = total;
                if (lane == 0 && blockIdx.x == 0 && i <= step)
                    projected[step * (size + 1) + i] += total;
            }
            __syncthreads();
            double length = 1;
            if (pass == 1) {
                double left = overlap[step + 1];
                for (int i = 0; i <= step; i++) left -= overlap[i] * overlap[i];
                length = sqrt(left);
                if (blockIdx.x + threadIdx.x == 0) projected[step * (size + 1) + step + 1] = length;
            }
            for (long long row = low + threadIdx.x; row < high; row += blockDim.x) {
                double value = next[row];
                for (int i = from; i <= step; i++) value -= overlap[i] * basis[i * n + row];
                next[row] = value / length;
            }
        }
        all_blocks_wait(arrived, expected);
    }
}
"""
# How much each value is wanted, the least first.
_ORDERS = {"SA": np.positive, "LA": np.negative, "LM": lambda values: -abs(values)}


def extreme_modes(a: Any, k: int = 6, *, v0: Any = None, **options: Any) -> Any:
    """What is not a plain problem for a large, real CSR matrix is left to CuPy."""
    which, size = options.get("which", "LM"), max(_BASIS, 3 * k)
    plain = options.keys() <= {"which", "tol", "ncv"} and which in _ORDERS and 0 < k <= _MOST_MODES
    if not (plain and _suits_kernel(a, size)):
        eigsh = importlib.import_module("cupyx.scipy.sparse.linalg").eigsh
        return eigsh(a, k, v0=None if v0 is None else v0.copy(), **options)  # it overwrites v0
    basis = cp.empty((size + 1, a.shape[0]))
    basis[0] = cp.asarray(np.random.default_rng(0).random(a.shape[0])) if v0 is None else v0
    basis[0] /= cp.linalg.norm(basis[0])
    return _restarted(a, k, _ORDERS[which], options.get("tol") or np.finfo(float).eps, basis)


def _suits_kernel(matrix: Any, size: int) -> bool:
    is_csr = getattr(matrix, "format", "") == "csr" and matrix.indices.dtype == np.int32
    return is_csr and matrix.dtype == float and matrix.shape[0] == matrix.shape[1] > 10 * size


def _restarted(matrix: Any, k: int, unwanted: Any, tol: float, basis: Any) -> Any:
    size, kept = len(basis) - 1, np.empty(0)
    for _ in range(10 * matrix.shape[0]):  # SciPy's own limit
        projected = _extend(matrix, basis, kept)
        values, vectors = np.linalg.eigh(projected[:, :size])  # of its lower triangle
        lengths = np.diagonal(projected, 1)[len(kept) :]
        if not lengths.min() > 1e-10 * abs(values).max():
            raise Fallback("the starting vector reaches too few of the matrix's modes")
        best = np.argsort(unwanted(values))[: k + (size - k) // 3]
        errors = abs(lengths[-1] * vectors[-1, best[:k]])
        if (
            errors <= tol * np.maximum(abs(values[best[:k]]), np.finfo(float).eps ** (2 / 3))
        ).all():
            found = np.sort(best[:k])
            return cp.asarray(values[found]), (cp.asarray(vectors.T[found]) @ basis[:size]).T
        kept = values[best]
        basis[: len(kept)] = cp.asarray(vectors.T[best]) @ basis[:size]
        basis[len(kept)] = basis[size]
    raise Fallback("Lanczos's method did not converge")


def _extend(matrix: Any, basis: Any, kept: Any) -> Any:
    """Fill the basis after the `kept` modes. Gives the matrix in it, with each vector's length."""
    size, blocks = len(basis) - 1, cp.cuda.Device().attributes["MultiProcessorCount"]
    projected = cp.zeros((size, size + 1))
    room = cp.empty((2, size + 1, blocks)), cp.zeros(1, np.uint32)
    parts = matrix.indptr, matrix.indices, matrix.data, np.int64(matrix.shape[0])
    args = (*parts, basis, projected, np.int32(size), np.int32(len(kept)), *room)
    _steps_kernel()((blocks,), (_THREADS,), args, shared_mem=8 * (size + 1))
    found = projected.get()
    found[range(len(kept)), range(len(kept))] = kept
    return found


@functools.cache
def _steps_kernel() -> Any:
    return cp.RawKernel(_STEPS, "lanczos_steps", ("--std=c++17",), enable_cooperative_groups=True)
