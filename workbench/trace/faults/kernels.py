"""Faults that leave the device short of work."""

import bisect
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from workbench import units
from workbench.guest.messages.trace import NANOSECOND_S, KernelShape, Launch
from workbench.record.trace import TraceFinding
from workbench.trace.faults.evidence import (
    COSTLY_ONCE_S,
    LONG_GAP_NS,
    REPEATED,
    by_line,
    finding,
    total_s,
)
from workbench.trace.occupancy import LOW_OCCUPANCY, Limiter, occupancy
from workbench.trace.process import Process

TINY_KERNEL_S = 10e-6
FLOOD = 200
SIZEABLE_KERNEL_S = 50e-6
# These trade occupancy for registers and shared memory on purpose.
TUNED_LIBRARIES = re.compile(r"gemm|cutlass|cublas|cudnn|nvjet|xmma|fft|flash|fmha", re.IGNORECASE)
OCCUPANCY_REMEDIES: dict[Limiter, str] = {
    "grid size": "Launch more blocks: give each thread less work, or batch several launches.",
    "block size": "Use blocks of 128 to 256 threads.",
    "registers": "Use fewer registers: split the kernel, or cap them with __launch_bounds__.",
    "shared memory": "Use smaller tiles, or more threads for each tile.",
}


def tiny_kernels(process: Process) -> Iterator[TraceFinding]:
    tiny = (k for k in process.launches if k.seconds < TINY_KERNEL_S and not k.in_graph)
    wait_before = {end: end - start for start, end in process.gaps if end - start < LONG_GAP_NS}
    for launches in by_line(process, tiny):
        if len(launches) >= FLOOD:
            idle_s = sum(wait_before.get(launch.start, 0) for launch in launches) * NANOSECOND_S
            typical = units.seconds(statistics.median(launch.seconds for launch in launches))
            yield finding(
                process, launches, "tiny-kernels", "A flood of tiny kernels",
                total_s(launches) + idle_s,
                f"{len(launches):,} kernels of about {typical}. "
                f"The GPU waits {units.seconds(idle_s)} for them to be launched.",
                "Work on whole arrays, fuse the operations (cupy.fuse, torch.compile), "
                "or replay the loop as a CUDA graph.",
            )  # fmt: skip


def low_occupancy(process: Process) -> Iterator[TraceFinding]:
    if process.limits is None:
        return
    by_shape: dict[KernelShape, list[Launch]] = defaultdict(list)
    for launch in process.launches:
        if launch.seconds >= SIZEABLE_KERNEL_S:
            by_shape[process.shapes[launch.shape]].append(launch)
    for shape, same_shape in by_shape.items():
        filled = occupancy(shape, process.limits)
        too_few_blocks = shape.blocks < process.limits.multiprocessors / 2
        tuned = TUNED_LIBRARIES.search(shape.name) and not too_few_blocks
        if filled.fraction >= LOW_OCCUPANCY or tuned:
            continue
        for launches in by_line(process, same_shape):
            yield finding(
                process, launches, "low-occupancy", "A kernel leaves most of the GPU unused",
                total_s(launches) * (1 - filled.fraction),
                f"{shape.name} can fill {units.percent(filled.fraction)} of the GPU, because of "
                f"its {filled.limiter}: a grid of {shape.blocks:,} x {shape.block_threads} "
                f"threads, with {shape.registers} registers a thread and "
                f"{units.size(shape.shared_bytes)} of shared memory a block.",
                OCCUPANCY_REMEDIES[filled.limiter],
            )  # fmt: skip


def idle_gpu(process: Process) -> Iterator[TraceFinding]:
    """Long gaps, shared among the lines that the main thread was seen running in them."""
    times = [time for time, _ in process.host_samples]
    gaps = _waits_for_host_code(process)
    seen = [
        (process.line_at(site), start)
        for start, end in gaps
        for _, site in process.host_samples[bisect.bisect(times, start) : bisect.bisect(times, end)]
    ]
    idle_s = sum(end - start for start, end in gaps) * NANOSECOND_S
    gaps_of = Counter(line for line, _ in set(seen))
    for line, samples in Counter(line for line, _ in seen).items():
        cost_s = idle_s * samples / len(seen)
        if line is not None and (gaps_of[line] >= REPEATED or cost_s >= COSTLY_ONCE_S):
            yield TraceFinding(
                "idle-gpu", "The GPU waits for the host", line.file, line.number, cost_s,
                f"The GPU is idle for about {units.seconds(cost_s)} while this line runs.",
                "Move this work to the GPU, or queue the next GPU work first, so that both run at "
                "once. For input, prefetch it in another thread or process.",
            )  # fmt: skip


def _waits_for_host_code(process: Process) -> list[tuple[int, int]]:
    """Long gaps, but for those in which kernels are compiled or the driver holds the host."""
    first_starts = {process.shapes[k.shape].symbol: k.start for k in reversed(process.launches)}
    debuts = set(first_starts.values())
    begun = min(debuts, default=math.inf)
    starts = [call.start for call in process.calls]
    gaps = []
    for start, end in process.gaps:
        if end - start >= LONG_GAP_NS and end not in debuts and start > begun:
            calls = process.calls[
                max(0, bisect.bisect(starts, start) - 1) : bisect.bisect(starts, end)
            ]
            in_driver = sum(max(0, min(end, call.end) - max(start, call.start)) for call in calls)
            if in_driver < (end - start) / 2:
                gaps.append((start, end))
    return gaps
