"""Times `cpu` ports beside loops that are written by hand under `@njit(parallel=True)`.

Each has a process of its own. They compile side by side, and are then timed one at a time. Both
must agree with the original at a small size, and with each other at the full one.
"""

import copy
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.porting import ported
from benchmarks.workloads import numba_loops
from benchmarks.workloads.inputs import WORKLOADS, Arguments, on_host

_CHECKED_STEPS = 7
_TIMED_S = 0.3  # of calls, for each
_SAMPLED = 997  # one element in so many is compared at the full size


def _timed(function: Callable[..., Any], args: Arguments) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def _outcome(function: Callable[..., Any], args: Arguments, stride: int = 1) -> tuple[float, Any]:
    """Its time, and what it returns or else the first array that it changes."""
    before = args[1].ravel()[::stride].copy()
    elapsed_s, result = _timed(function, args)
    if result is None:
        result = args[1 + np.array_equal(before, args[1].ravel()[::stride])]
    parts = result if isinstance(result, tuple) else (result,)
    return elapsed_s, np.concatenate([part.ravel()[::stride] for part in parts])


def _require_close(expected: Any, got: Any) -> None:
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


def _contender(name: str, is_port: bool, folder: Path, pipe: Connection) -> None:
    workload = next(workload for workload in WORKLOADS if workload.name == name)
    args = on_host(workload, workload.sides[1], workload.steps)
    function = getattr(numba_loops, name)
    if is_port:
        function = ported(workload.function, "cpu", args, folder / f"{name}_cpu.py")
    small = on_host(workload, workload.sides[0], _CHECKED_STEPS)
    _, expected = _outcome(workload.function, copy.deepcopy(small))
    _require_close(expected, _outcome(function, small)[1])
    if is_port:  # some of its kernels take only large arrays
        function(min(workload.steps, 8), *copy.deepcopy(args[1:]))
    pipe.send("ready")
    pipe.recv()
    first_s, sample = _outcome(function, args, _SAMPLED)
    times = [first_s]
    while sum(times) < _TIMED_S:
        times.append(_timed(function, args)[0])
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
