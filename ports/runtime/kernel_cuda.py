"""Compiles and launches CUDA C++ kernels."""

import collections
import functools
import re
from typing import Any

import cupy as cp

from ports.runtime.kernel_device import multiprocessors

_WARP = 32
_RESIDENT = 1024  # threads on a multiprocessor, in a kernel whose blocks all run at once
_MOST_WAITING = 2048  # blocks that may wait for one another; CUDA_TEAMS has room for as many
# Iterations in a step. A block's barrier is the quickest, then a cluster's, then the grid's.
_ONE_BLOCK_UP_TO, _CLUSTER_UP_TO = 8192, 8192
_CLUSTER = 8
_MOST_EXACT_BUILDS = 3  # of one kernel; other sizes then share a general one
_exact_builds: collections.Counter[str] = collections.Counter()


def launch_cuda(
    parts: tuple[str, ...],
    width: int,
    args: tuple[Any, ...],
    block: int,
    waits: bool = False,
    steps: bool = False,
    sizes: str = "",
    **constants: int,
) -> None:
    """Run the kernel in the last of `parts`, of which about `width` iterations can run at once.

    `waits`: its threads wait for one another, so all its blocks have to run at once.
    `steps`: they do so after each of many short steps, so fewer and larger blocks are better.
    `sizes` names its last arguments, whose values the compiler is told.
    """
    values = args[len(args) - len(sizes.split()) :]
    device = cp.cuda.runtime.getDevice()
    kernel, blocks, threads, together = _prepared_launch(
        parts, device, int(width), block, waits, steps, sizes, values, *constants.items()
    )
    kernel((blocks,), (threads,), args, enable_cooperative_groups=together)


@functools.lru_cache(maxsize=1024)
def _prepared_launch(
    parts: tuple[str, ...],
    device: int,
    width: int,
    block: int,
    waits: bool,
    steps: bool,
    sizes: str,
    values: tuple[int, ...],
    *constants: tuple[str, int],
) -> tuple[Any, int, int, bool]:
    """The compiled kernel, its blocks, the threads in each, and whether the blocks cooperate."""
    processors = multiprocessors(device)
    blocks, threads = _launch_shape(width, block, waits, steps, processors)
    head = [f"constexpr long long {name} = {value};" for name, value in constants]
    cluster = False
    if sizes and _exact_builds[parts[-1]] < _MOST_EXACT_BUILDS:
        _exact_builds[parts[-1]] += 1
        known = ", ".join(f"{n} = {value}" for n, value in zip(sizes.split(), values, strict=True))
        cluster = (
            steps
            and blocks > 1
            and width <= _CLUSTER_UP_TO
            and int(cp.cuda.Device().compute_capability) >= 90
        )
        blocks = min(blocks, _CLUSTER) if cluster else blocks
        shape = (
            f"__launch_bounds__({threads}, {-(-blocks // processors) if waits else 1})"
            if waits
            else f"__launch_bounds__({threads})"
        )
        if cluster:
            shape += f" __cluster_dims__({blocks}, 1, 1)"
            head.append("#define IN_A_CLUSTER")
        defined = dict(KNOWN_SIZES=known, BLOCKS=blocks, THREADS=threads, LAUNCH_SHAPE=shape)
    else:
        most = _RESIDENT if steps else block
        shape = (
            f"__launch_bounds__({most}, {max(1, _RESIDENT // most)})"
            if waits
            else f"__launch_bounds__({most})"
        )
        defined = dict(KNOWN_SIZES="", BLOCKS="gridDim.x", THREADS="blockDim.x", LAUNCH_SHAPE=shape)
    head += [f"#define {name} {value}" for name, value in defined.items()]
    kernel = _compiled("\n".join([*head, *parts]), device)
    if cluster and blocks > 8:
        cp.cuda.driver.funcSetAttribute(kernel.ptr, 14, 1)
    return kernel, blocks, threads, waits and blocks > 1 and not cluster


def _launch_shape(
    width: int, block: int, waits: bool, steps: bool, processors: int
) -> tuple[int, int]:
    if steps and width <= _ONE_BLOCK_UP_TO:
        return 1, min(1024, max(_WARP, 1 << (width - 1).bit_length()))
    threads = block
    while not steps and threads > _WARP and width < threads * processors:
        threads //= 2
    most = min(max(1, _RESIDENT // block) * processors, _MOST_WAITING) if waits else 2**31 - 1
    return min(max(1, -(-width // threads)), most), threads


@functools.cache
def _compiled(source: str, device: int) -> Any:
    (name,) = re.findall(r"__global__ void (\w+)", source)
    # A fused multiply-add would round differently from Python.
    return cp.RawKernel(source, name, ("--fmad=false",)).kernel
