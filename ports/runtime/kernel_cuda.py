"""Compiles and launches CUDA C++ kernels."""

import functools
import re
from typing import Any

import cupy as cp

from ports.runtime.kernel_device import multiprocessors

_SMALLEST_BLOCK = 64
_MOST_WAITING = 2048  # blocks that may wait for one another; CUDA_TEAMS has room for as many
_ONE_BLOCK_UP_TO = 8192  # iterations a step; a block's barrier is far quicker than the grid's


def launch_cuda(
    parts: tuple[str, ...],
    width: int,
    args: tuple[Any, ...],
    block: int,
    waits: bool = False,
    steps: bool = False,
    **constants: int,
) -> None:
    """Run the kernel in the last of `parts`, of which about `width` iterations can run at once.

    `waits`: its threads wait for one another, so all its blocks have to run at once.
    `steps`: they do so after each of many short steps, so fewer and larger blocks are better.
    """
    device = cp.cuda.runtime.getDevice()
    parts = (*(f"#define {name} {value}LL\n" for name, value in constants.items()), *parts)
    kernel, blocks, threads = _prepared_launch(parts, device, int(width), block, waits, steps)
    kernel((blocks,), (threads,), args, enable_cooperative_groups=waits and blocks > 1)


@functools.cache
def _raw_kernel(parts: tuple[str, ...]) -> Any:
    (name,) = re.findall(r"__global__ void (\w+)", parts[-1])
    # A fused multiply-add would round differently from Python.
    return cp.RawKernel("".join(parts), name, ("--fmad=false",))


@functools.lru_cache(maxsize=1024)
def _prepared_launch(
    parts: tuple[str, ...], device: int, width: int, block: int, waits: bool, steps: bool
) -> tuple[Any, int, int]:
    """The compiled kernel, how many blocks it gets, and how many threads are in each."""
    raw, processors = _raw_kernel(parts), multiprocessors(device)
    largest = 1 << (raw.max_threads_per_block.bit_length() - 1)
    if steps and width <= _ONE_BLOCK_UP_TO:
        return raw.kernel, 1, min(largest, max(_SMALLEST_BLOCK, 1 << (width - 1).bit_length()))
    threads = min(largest, block)
    while not steps and threads > _SMALLEST_BLOCK and width < threads * processors:
        threads //= 2
    most = 2**31 - 1
    if waits:
        occupancy = cp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        most = min(occupancy(raw.kernel.ptr, threads, 0) * processors, _MOST_WAITING)
    return raw.kernel, min(max(1, -(-width // threads)), most), threads
