"""Small GPU programs with one fault each, at the line marked `# here`, and their mended twins."""

CUPY = """
import time
import cupy as cp, cupyx, numpy as np
x = cp.linspace(0, 1, 1 << 22)
host = np.random.default_rng(0).random(1 << 22)
slow = cp.RawKernel('''extern "C" __global__ void slow(double* x, int n, int steps) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        for (int k = 0; k < steps; k++) x[i] = sin(x[i]) + 1; }''', "slow")
"""
TORCH = """
import torch
x = torch.linspace(0, 1, 1 << 22, device="cuda")
"""
NUMBA = """
import numpy as np
from numba import cuda

@cuda.jit
def double(x):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        x[i] = x[i] * 0.5 + 1

host = np.random.default_rng(0).random(1 << 22)
x = cuda.to_device(host)
"""

# name: (kind of finding, preamble, faulty, mended)
TWINS = {
    "cupy item": (
        "copy-in-loop",
        CUPY,
        """
        total = 0
        for step in range(2000):
            total += float(x.sum())  # here
        """,
        """
        total = 0
        for step in range(2000):
            total += x.sum()
        print(float(total))
        """,
    ),
    "torch item": (
        "copy-in-loop",
        TORCH,
        """
        losses = []
        for step in range(2000):
            loss = x.square().mean()
            losses.append(loss.item())  # here
        """,
        """
        losses = [x.square().mean() for step in range(2000)]
        print(torch.stack(losses).cpu())
        """,
    ),
    "cupy same upload": (
        "round-trip",
        CUPY,
        """
        for step in range(30):
            x += cp.asarray(host)  # here
        """,
        """
        table = cp.asarray(host)
        for step in range(30):
            x += table
        """,
    ),
    "cupy host detour": (
        "round-trip",
        CUPY,
        """
        for step in range(20):
            clipped = np.clip((x * 1.5).get(), 0, 9)
            x = cp.asarray(clipped)  # here
        """,
        """
        for step in range(20):
            piece = cp.asarray(host + step)
            print((piece * 1.5).get()[0])
        """,
    ),
    "numba host array": (
        "round-trip",
        NUMBA,
        """
        for step in range(20):
            double[4096, 256](host)  # here
        """,
        """
        for step in range(20):
            double[4096, 256](x)
        """,
    ),
    "torch pageable": (
        "pageable-copy",
        TORCH,
        """
        batch = torch.rand(1 << 23)
        for step in range(30):
            y = batch.cuda()  # here
        """,
        """
        batch = torch.rand(1 << 23).pin_memory()
        for step in range(30):
            y = batch.cuda()
        """,
    ),
    "cupy staged": (
        "pageable-copy",
        CUPY + "pinned = cupyx.zeros_pinned(x.size)\n",
        """
        for step in range(30):
            y = cp.asarray(host)  # here
        """,
        """
        for step in range(30):
            y = cp.asarray(pinned)
        """,
    ),
    "cupy tiny": (
        "tiny-kernels",
        CUPY,
        """
        rows = x.reshape(4096, -1)
        for row in rows:
            row *= 2  # here
        """,
        """
        rows = x.reshape(4096, -1)
        rows *= 2
        """,
    ),
    "cupy idle": (
        "idle-gpu",
        CUPY,
        """
        for step in range(12):
            scale = sum(i * i for i in range(1_000_000)) % 7  # here
            x *= scale
        """,
        """
        scales = [sum(i * i for i in range(1_000_000)) % 7 for step in range(12)]
        for scale in scales:
            x *= scale
        """,
    ),
    "cupy churn": (
        "allocation-churn",
        CUPY,
        """
        for step in range(200):
            y = x * 2  # here
            del y
            cp.get_default_memory_pool().free_all_blocks()
        """,
        """
        for step in range(200):
            y = x * 2
            del y
        """,
    ),
    "cupy pool": (
        "pool-pressure",
        CUPY + "cp.get_default_memory_pool().set_limit(size=200 << 20)\n",
        """
        for step in range(60):
            cp.ones((100 + step) << 17)  # here
        """,
        """
        buffer = cp.empty(160 << 17)
        for step in range(60):
            buffer[: (100 + step) << 17] = 1
        """,
    ),
    "cupy few blocks": (
        "low-occupancy",
        CUPY,
        """
        for step in range(5):
            slow((4,), (64,), (x, x.size, 2))  # here
        """,
        """
        for step in range(5):
            slow((4096,), (256,), (x, x.size, 500))
        """,
    ),
    "cupy one stream": (
        "no-overlap",
        CUPY
        + "pinned = cupyx.zeros_pinned(x.size)\n"
        + "pieces = [cp.empty_like(x), cp.empty_like(x)]\n",
        """
        for step in range(60):
            pieces[0].set(pinned)  # here
            slow((4096,), (256,), (pieces[0], x.size, 60))
        """,
        """
        streams = [cp.cuda.Stream(non_blocking=True) for piece in pieces]
        for step in range(60):
            with streams[step % 2] as stream:
                pieces[step % 2].set(pinned, stream)
                slow((4096,), (256,), (pieces[step % 2], x.size, 60))
        """,
    ),
}
