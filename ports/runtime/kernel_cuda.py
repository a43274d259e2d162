"""Compiles and launches CUDA C++ kernels."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy as cp

from ports.runtime.kernel_device import multiprocessors
from ports.runtime.subnormals import WithoutFlushing

_WARP, _SMALLEST_STEP_BLOCK, _LARGEST_BLOCK = 32, 256, 1024
_RESIDENT = 1024  # threads on a multiprocessor, in a kernel whose blocks all run at once
_TILE_THREADS = 512  # on a multiprocessor, at least, so that some load while others compute
_MOST_WAITING = 2048  # blocks that may wait for one another; CUDA_TEAMS has room for as many
_MOST_EXACT_BUILDS = 3  # of one kernel; yet other sizes share a general build
# CuPy 13 would ask for C++11. A fused multiply-add would round differently from Python.
CUDA_OPTIONS = ("--std=c++17", "--fmad=false")
_exact_builds: collections.Counter[str] = collections.Counter()


class _Launch(NamedTuple):
    width: int
    block: int
    waits: bool
    one_block_up_to: int
    whole_blocks: bool
    sizes: tuple[tuple[str, int], ...]
    constants: tuple[tuple[str, int], ...]
    flushes: bool


def launch_cuda(
    parts: tuple[str, ...],
    width: int,
    args: tuple[Any, ...],
    block: int,
    waits: bool = False,
    one_block_up_to: int = 0,
    whole_blocks: bool = False,
    sizes: Sequence[str] = (),
    flushes: bool = False,
    **constants: int,
) -> None:
    """Run the kernel in the last of `parts`, of which about `width` iterations can run at once.

    `waits`: its threads wait for one another, so all its blocks have to run at once.
    `one_block_up_to`: they do so after each of many short steps. Up to this width, one block
    is the quicker way, since a block's barrier costs far less than the grid's.
    `whole_blocks`: its code counts on `block` threads, which is otherwise only the most.
    `sizes` names its last arguments. Told their values, the compiler needs no divisions.
    `flushes`: float32 subnormals count as zero, as they do in code that was written for CuPy.
    """
    known = tuple(zip(sizes, args[len(args) - len(sizes) :], strict=True))
    launch = _Launch(
        int(width),
        block,
        waits,
        one_block_up_to,
        whole_blocks,
        known,
        (*constants.items(),),
        flushes,
    )
    kernel, blocks, threads = _prepared_launch(parts, cp.cuda.runtime.getDevice(), launch)
    kernel((blocks,), (threads,), args, enable_cooperative_groups=waits and blocks > 1)


@functools.lru_cache(maxsize=1024)
def _prepared_launch(parts: tuple[str, ...], device: int, launch: _Launch) -> tuple[Any, int, int]:
    """The compiled kernel, how many blocks it gets, and how many threads are in each."""
    processors = multiprocessors(device)
    blocks, threads = _launch_shape(launch, processors, has_teams="team_lanes(" in parts[-1])
    _exact_builds[parts[-1]] += 1
    exact = bool(launch.sizes) and _exact_builds[parts[-1]] <= _MOST_EXACT_BUILDS
    while True:
        head = _exact_head(launch, blocks, threads, processors) if exact else _general_head(launch)
        kernel = _compiled(_source(parts, head, launch), device, launch.flushes)
        # CuPy would leave out the blocks that do not fit, and the kernel counts on them.
        room = _blocks_at_once(kernel, threads) * processors if launch.waits else blocks
        if blocks <= max(room, 1):
            return kernel, blocks, threads
        blocks = max(room, 1)


def _launch_shape(launch: _Launch, processors: int, has_teams: bool) -> tuple[int, int]:
    width, threads = max(launch.width, 1), launch.block
    if width <= launch.one_block_up_to:
        return 1, min(max(1 << (width - 1).bit_length(), _WARP), _LARGEST_BLOCK)
    if launch.one_block_up_to:  # the fewer blocks, the quicker the barrier
        while threads > _SMALLEST_STEP_BLOCK and 2 * width <= threads * processors:
            threads //= 2
    elif (
        not launch.whole_blocks
    ):  # small blocks reach more multiprocessors, but limit the size of a team
        while threads > (2 * _WARP if has_teams else _WARP) and width < threads * processors:
            threads //= 2
    waiting = min(_RESIDENT // launch.block * processors, _MOST_WAITING)
    return min(-(-width // threads), waiting if launch.waits else 2**31 - 1), threads


def _exact_head(launch: _Launch, blocks: int, threads: int, processors: int) -> dict[str, object]:
    together = -(-blocks // processors) if launch.waits else _TILE_THREADS // threads
    return {
        "KNOWN_SIZES": ", ".join(f"{name} = {value}" for name, value in launch.sizes),
        "BLOCKS": f"{blocks}u",
        "THREADS": f"{threads}u",
        "BOUNDS": f"{threads}, {together}" if launch.waits or launch.whole_blocks else threads,
    }


def _general_head(launch: _Launch) -> dict[str, object]:
    most = _LARGEST_BLOCK if launch.waits else launch.block  # so `_RESIDENT` threads fit
    return {"KNOWN_SIZES": "", "BLOCKS": "gridDim.x", "THREADS": "blockDim.x", "BOUNDS": most}


def _source(parts: tuple[str, ...], head: dict[str, object], launch: _Launch) -> str:
    macros = [f"#define {name} {value}" for name, value in head.items()]
    constants = [f"constexpr long long {name} = {value};" for name, value in launch.constants]
    return "\n".join([*macros, *constants, *parts])


@functools.cache
def _compiled(source: str, device: int, flushes: bool) -> Any:
    (name,) = re.findall(r"__global__ void (\w+)", source)
    options = CUDA_OPTIONS if flushes else WithoutFlushing(CUDA_OPTIONS)
    return cp.cuda.compiler._compile_module_with_cache(source, options).get_function(name)


def _blocks_at_once(kernel: Any, threads: int) -> int:
    return cp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.ptr, threads, 0)
