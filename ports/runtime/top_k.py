"""`numpy.argpartition` along rows by radix selection, which reads each row only a few times."""

from typing import Any

import cupy

SELECT_THREADS = 1024
SELECT_MIN_WIDTH = 2048  # narrower rows leave most of a block idle
SELECT_MIN_ROWS = 64  # fewer leave most of the GPU idle
SELECT_SOURCE = r"""
// An unsigned key in the order of the floats, with NaN last as in NumPy.
template <typename Float, typename Key> __device__ Key ordered_key(Float value) {
    const Key sign = Key(1) << (8 * sizeof(Key) - 1);
    Key bits;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? ~Key(0) : bits & sign ? ~bits : bits | sign;
}

// One block for each row, of 32 warps.
template <typename Float, typename Key>
__global__ void partition_rows(const Float* rows, long long* orders, int width, int kth) {
    const Float* row = rows + (long long)blockIdx.x * width;
    long long* order = orders + (long long)blockIdx.x * width;
    __shared__ int counts[256], rank, equal, warp_counts[3][32];
    __shared__ Key pivot;
    if (threadIdx.x == 0) { pivot = 0; rank = kth; }

    // Find the kth key one byte at a time, counting only keys that match it so far.
    Key known = 0;
    for (int shift = 8 * sizeof(Key) - 8; shift >= 0; shift -= 8) {
        if (threadIdx.x < 256) counts[threadIdx.x] = 0;
        __syncthreads();
        for (int i = threadIdx.x; i < width; i += blockDim.x) {
            Key key = ordered_key<Float, Key>(row[i]);
            if ((key & known) == pivot) atomicAdd(&counts[(key >> shift) & 255], 1);
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            int byte = 0;
            while (rank >= counts[byte]) rank -= counts[byte++];
            pivot |= Key(byte) << shift;
            equal = counts[byte];
        }
        known |= Key(255) << shift;
        __syncthreads();
    }

    // Smaller, equal and larger keys each keep their order, so the result is the same every time.
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int span = (width + 31) / 32, begin = warp * span, end = min(begin + span, width);
    int next[3] = {0, 0, 0};
    for (int writing = 0; writing < 2; writing++) {
        for (int i = begin + lane; i - lane < end; i += 32) {
            Key key = i < end ? ordered_key<Float, Key>(row[i]) : 0;
            int part = i < end ? (key >= pivot) + (key > pivot) : -1;
            for (int p = 0; p < 3; p++) {
                unsigned peers = __ballot_sync(~0u, part == p);
                if (writing && part == p) order[next[p] + __popc(peers & ((1u << lane) - 1))] = i;
                next[p] += __popc(peers);
            }
        }
        if (writing) return;
        if (lane == 0) for (int p = 0; p < 3; p++) warp_counts[p][warp] = next[p];
        __syncthreads();
        next[0] = 0; next[1] = kth - rank; next[2] = kth - rank + equal;
        for (int w = 0; w < warp; w++) for (int p = 0; p < 3; p++) next[p] += warp_counts[p][w];
    }
}
"""
SELECT_KERNELS = {
    "float32": "partition_rows<float, unsigned>",
    "float64": "partition_rows<double, unsigned long long>",
}


@cupy.memoize(for_each_device=True)
def _select_kernel(name: str) -> Any:
    module = cupy.RawModule(code=SELECT_SOURCE, options=("--std=c++17",), name_expressions=[name])
    return module.get_function(name)


def argpartition_rows(a: Any, kth: Any, axis: int | None = -1) -> Any:
    width = a.shape[-1]
    suits = a.ndim > 1 and axis in (-1, a.ndim - 1) and a.dtype.name in SELECT_KERNELS
    fills_gpu = SELECT_MIN_WIDTH <= width < 2**30 and a.size >= SELECT_MIN_ROWS * width
    if not (suits and fills_gpu and isinstance(kth, int)):
        return cupy.argpartition(a, kth, axis)
    if not -width <= kth < width:
        raise ValueError(f"kth(={kth}) out of bounds ({width})")
    orders = cupy.empty(a.shape, cupy.int64)
    arguments = (cupy.ascontiguousarray(a), orders, cupy.int32(width), cupy.int32(kth % width))
    _select_kernel(SELECT_KERNELS[a.dtype.name])((a.size // width,), (SELECT_THREADS,), arguments)
    return orders
