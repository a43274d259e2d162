"""Compiles and launches CUDA C++ kernels."""

import functools
from typing import Any

import cupy as cp

from ports.runtime.kernel_cuda_source import CUDA_ARITHMETIC, CUDA_TEAMS
from ports.runtime.kernel_device import multiprocessors

_SMALLEST_BLOCK, _BLOCK, _LARGEST_BLOCK = 64, 256, 1024
_MOST_WAITING = 2048  # blocks that may wait for one another; CUDA_TEAMS has room for as many
_ONE_BLOCK_UP_TO = 8192  # iterations a step; a block's barrier is far quicker than the grid's


class CudaKernel:
    """`waits`: its threads wait for one another, so all its blocks have to run at once.

    `steps`: they do so after each of many short steps, so fewer and larger blocks are better.
    """

    def __init__(self, name: str, source: str, waits: bool = False, steps: bool = False) -> None:
        # A fused multiply-add would round differently from Python.
        self.raw = cp.RawKernel(CUDA_ARITHMETIC + CUDA_TEAMS + source, name, ("--fmad=false",))
        self.waits, self.steps = waits, steps
        self.has_teams = "team_lanes" in source  # large blocks would make for few of them

    def __call__(self, width: int, *args: Any) -> None:
        """`width` is about how many iterations can run at once."""
        blocks, threads = _launch_shape(self, cp.cuda.runtime.getDevice(), int(width))
        together = self.waits and blocks > 1
        self.raw.kernel((blocks,), (threads,), args, enable_cooperative_groups=together)


@functools.lru_cache(maxsize=1024)
def _launch_shape(kernel: CudaKernel, device: int, width: int) -> tuple[int, int]:
    """(blocks, threads in each)."""
    largest = 1 << (min(kernel.raw.max_threads_per_block, _LARGEST_BLOCK).bit_length() - 1)
    if kernel.steps and width <= _ONE_BLOCK_UP_TO:
        return 1, min(largest, max(_SMALLEST_BLOCK, 1 << (width - 1).bit_length()))
    processors = multiprocessors(device)
    threads = largest if kernel.steps and not kernel.has_teams else min(largest, _BLOCK)
    while not kernel.steps and threads > _SMALLEST_BLOCK and width < threads * processors:
        threads //= 2
    most = 2**31 - 1
    if kernel.waits:
        occupancy = cp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        most = min(occupancy(kernel.raw.kernel.ptr, threads, 0) * processors, _MOST_WAITING)
    return min(max(1, -(-width // threads)), most), threads
