"""Times `cpu` ports beside loops that are written by hand under `@njit(parallel=True)`.

Each has a process of its own. They compile side by side, and are then timed one at a time. Both
must agree with the original at a small size, and with each other at the full one.
"""

import copy
import os
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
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


def _contend(name: str, is_port: bool, folder: Path) -> None:
    """Says when it is ready, waits for its turn, and sends its time and a sample of its result."""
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
    os.write(1, b"!")
    if not sys.stdin.read():
        return
    first_s, sample = _outcome(function, args, _SAMPLED)
    times = [first_s]
    while sum(times) < _TIMED_S:
        times.append(_timed(function, args)[0])
    pickle.dump((min(times) / workload.steps, sample), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # the next one is waiting, and Numba is slow to shut down


def _started(name: str, kind: str, folder: Path) -> Any:
    """Not by `multiprocessing`, in whose workers a port keeps to one thread."""
    command = [sys.executable, "-m", __name__, name, kind, str(folder)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def compare(names: Sequence[str], folder: Path, jobs: int) -> None:
    """`jobs` workloads are made ready at once."""
    print(f"{len(os.sched_getaffinity(0))} cores; the best time for one step", flush=True)
    gains = []
    for first in range(0, len(names), jobs):
        pairs = {
            name: [_started(name, kind, folder) for kind in ("port", "rival")]
            for name in names[first : first + jobs]
        }
        for name, pair in pairs.items():
            if not all(os.read(process.stdout.fileno(), 1) for process in pair):
                raise SystemExit(f"{name} failed before it was timed")
        for name, pair in pairs.items():
            (own, got), (rival, expected) = (pickle.loads(p.communicate(b"go")[0]) for p in pair)
            _require_close(expected, got)
            gains.append(rival / own)
            both = f"{own * 1e3:9.3f} ms | njit(parallel) {rival * 1e3:9.3f} ms"
            print(f"{name:17}{both} | {gains[-1]:.2f}x", flush=True)
    print(f"geometric mean of {len(gains)}: {statistics.geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    _contend(sys.argv[1], sys.argv[2] == "port", Path(sys.argv[3]))
