"""Compiles and launches CUDA C++ kernels."""

from typing import Any

import cupy as cp

from ports.runtime.kernel_cuda_source import CUDA_ARITHMETIC, CUDA_TEAMS

_BLOCK = 256
_LARGEST_BLOCK = 1024
_MOST_BLOCKS = 2048  # that may wait for one another; CUDA_TEAMS has room for as many
_ONE_BLOCK_UP_TO = 8192  # iterations a step; a block's barrier is far quicker than the grid's
_ITEMS_PER_THREAD = 4


class CudaKernel:
    """`waits`: its threads wait for one another, so all its blocks have to run at once.

    `steps`: they do so many times, in a sequential loop, so fewer and larger blocks are better.
    """

    def __init__(self, name: str, source: str, waits: bool = False, steps: bool = False) -> None:
        # A fused multiply-add would round differently from Python.
        self.raw = cp.RawKernel(CUDA_ARITHMETIC + CUDA_TEAMS + source, name, ("--fmad=false",))
        self.waits, self.steps = waits, steps
        self._limits: dict[int, tuple[int, int]] = {}

    def __call__(self, width: int, *args: Any) -> None:
        """`width` is about how many iterations can run at once."""
        blocks, threads = self._shape(int(width))
        together = self.waits and blocks > 1
        self.raw.kernel((blocks,), (threads,), args, enable_cooperative_groups=together)

    def _shape(self, width: int) -> tuple[int, int]:
        threads, resident = self._device_limits()
        if self.steps and width <= _ONE_BLOCK_UP_TO:
            return 1, min(threads, max(64, 1 << (width - 1).bit_length()))
        blocks = max(1, -(-width // threads))
        if self.waits or blocks <= resident:
            return min(blocks, resident), threads
        return min(max(resident, blocks // _ITEMS_PER_THREAD), 2**20), threads

    def _device_limits(self) -> tuple[int, int]:
        """Threads in a block, and how many such blocks the device runs at once."""
        device = cp.cuda.runtime.getDevice()
        if device not in self._limits:
            allowed = min(self.raw.max_threads_per_block, _LARGEST_BLOCK if self.steps else _BLOCK)
            threads = 1 << (allowed.bit_length() - 1)
            each = cp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                self.raw.kernel.ptr, threads, 0
            )
            processors = cp.cuda.Device(device).attributes["MultiProcessorCount"]
            self._limits[device] = threads, min(each * processors, _MOST_BLOCKS)
        return self._limits[device]
