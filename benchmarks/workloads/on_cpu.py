"""Times `cpu` ports beside loops that are written by hand under `@njit(parallel=True)`.

Each has a process of its own. They compile side by side, and are then timed one at a time. Both
must agree with the original at a small size, and with each other at the full one.
"""

import copy
import multiprocessing
import os
import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.porting import ported
from benchmarks.workloads import numba_loops
from benchmarks.workloads.inputs import WORKLOADS, Arguments, on_host

_CHECKED_STEPS = 7
_SAMPLED = 997  # one element in so many is compared at the full size


def _outcome(function: Callable[..., Any], args: Arguments) -> Any:
    """What it returns, or else the first array that it changes."""
    before = copy.deepcopy(args[1])
    result = function(*args)
    return np.asarray(args[1 + np.array_equal(before, args[1])] if result is None else result)


def _require_close(expected: Any, got: Any) -> None:
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


def _contender(name: str, is_port: bool, folder: Path, pipe: Connection) -> None:
    workload = next(workload for workload in WORKLOADS if workload.name == name)
    args = on_host(workload, workload.sides[1], workload.steps)
    function = getattr(numba_loops, name)
    if is_port:
        function = ported(workload.function, "cpu", args, folder / f"{name}_cpu.py")
    small = on_host(workload, workload.sides[0], _CHECKED_STEPS)
    _require_close(_outcome(workload.function, copy.deepcopy(small)), _outcome(function, small))
    if is_port:  # the kernels that only large arrays take
        function(min(workload.steps, _CHECKED_STEPS), *copy.deepcopy(args[1:]))
    pipe.send("ready")
    pipe.recv()
    sample = _outcome(function, args).ravel()[::_SAMPLED].copy()
    times = timeit.repeat(partial(function, *args), number=1, repeat=1)
    repeats = 2 if times[0] > 0.05 else 6
    times += timeit.repeat(partial(function, *args), number=1, repeat=repeats * (times[0] < 0.5))
    pipe.send((min(times) / workload.steps, sample))


def compare(names: Sequence[str], folder: Path, jobs: int) -> None:
    """`jobs` workloads are made ready at once."""
    print(f"{len(os.sched_getaffinity(0))} cores; the best time for one step", flush=True)
    context, gains = multiprocessing.get_context("spawn"), []
    for first in range(0, len(names), jobs):
        pipes: dict[str, list[Any]] = {name: [] for name in names[first : first + jobs]}
        for name, pair in pipes.items():
            for is_port in True, False:
                ours, theirs = context.Pipe()
                given = name, is_port, folder, theirs
                context.Process(target=_contender, args=given, daemon=True).start()
                theirs.close()
                pair.append(ours)
        for pipe in (pipe for pair in pipes.values() for pipe in pair):
            pipe.recv()
        for name, pair in pipes.items():
            (own, got), (rival, expected) = ((p.send("go"), p.recv())[1] for p in pair)
            _require_close(expected, got)
            gains.append(rival / own)
            both = f"{own * 1e3:9.3f} ms | njit(parallel) {rival * 1e3:9.3f} ms"
            print(f"{name:17}{both} | {gains[-1]:.2f}x", flush=True)
    print(f"geometric mean of {len(gains)}: {statistics.geometric_mean(gains):.2f}x")
