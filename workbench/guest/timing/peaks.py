"""Measure what this device can do at best, through the driver alone."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from .. import cuda_driver as cuda
from ..messages import timing as messages

COPY_BYTES = 512 << 20  # far past any cache
REPEATS = 4
CHAINS = 8  # independent multiply-adds for each thread, so that none waits for another
UNROLL = 16
ITERATIONS = 256
BLOCK_THREADS = 256
BLOCKS_PER_MULTIPROCESSOR = 16


@messages.measure_peaks.handler
def measure_peaks() -> messages.Peaks | None:
    with cuda.inside(cuda.active_contexts()[0]):
        try:
            memory = cuda.fetch("cuMemAlloc_v2", ctypes.c_uint64, ctypes.c_size_t(2 * COPY_BYTES))
        except cuda.DriverError:
            return None
        try:
            return messages.Peaks(
                gb_per_s=_copy_rate(memory),
                gflop_per_s_32=_multiply_add_rate("f32", memory),
                gflop_per_s_64=_multiply_add_rate("f64", memory),
            )
        finally:
            cuda.call("cuMemFree_v2", memory)


def multiply_add_ptx(precision: str) -> str:
    chains = [f"%x{index}" for index in range(CHAINS)]
    start = [f"add.{precision} {x}, %seed, {index}.5;" for index, x in enumerate(chains)]
    step = [f"fma.rn.{precision} {x}, {x}, %factor, %seed;" for x in chains]
    total = [f"add.{precision} %seed, %seed, {x};" for x in chains]
    return "\n".join(
        [
            ".version 7.0",
            ".target sm_60",
            ".address_size 64",
            ".visible .entry multiply_add(.param .u64 out) {",
            f".reg .{precision} %x<{CHAINS}>, %seed, %factor;",
            ".reg .u32 %left; .reg .u64 %out; .reg .pred %more;",
            "mov.u32 %left, %tid.x;",
            f"cvt.rn.{precision}.u32 %seed, %left;",
            f"mov.{precision} %factor, 0.75;",
            *start,
            f"mov.u32 %left, {ITERATIONS};",
            "again:",
            *step * UNROLL,
            "sub.u32 %left, %left, 1; setp.ne.u32 %more, %left, 0; @%more bra again;",
            *total,
            f"ld.param.u64 %out, [out]; st.global.{precision} [%out], %seed;",
            "ret; }",
        ]
    )


def _copy_rate(memory: ctypes.c_uint64) -> float:
    """Counting the bytes read and the bytes written."""
    halves = (ctypes.c_uint64(memory.value + COPY_BYTES), memory, ctypes.c_size_t(COPY_BYTES))
    return 2 * COPY_BYTES / _best_seconds(lambda: cuda.call("cuMemcpyDtoD_v2", *halves)) / 1e9


def _multiply_add_rate(precision: str, out: ctypes.c_uint64) -> float:
    module = cuda.fetch("cuModuleLoadData", ctypes.c_void_p, multiply_add_ptx(precision).encode())
    kernel = cuda.fetch("cuModuleGetFunction", ctypes.c_void_p, module, b"multiply_add")
    multiprocessors = cuda.device_limits(cuda.current_device()).multiprocessors
    blocks = multiprocessors * BLOCKS_PER_MULTIPROCESSOR
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(out))
    launch = (kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, None, parameters, None)
    seconds = _best_seconds(lambda: cuda.call("cuLaunchKernel", *launch))
    return 2 * CHAINS * UNROLL * ITERATIONS * blocks * BLOCK_THREADS / seconds / 1e9


def _best_seconds(enqueue: Callable[[], None]) -> float:
    events = [cuda.record_event()]
    for _ in range(REPEATS):
        enqueue()
        events.append(cuda.record_event())
    return min(map(cuda.seconds_between, events[:-1], events[1:]))
