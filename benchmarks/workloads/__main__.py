"""Times ports of whole workloads in float64, each beside its baseline from the same run.

python -m benchmarks.workloads [--with cpu] [NAME ...]

A port is made for the full size, and first has to agree with the original at a small one. A
baseline of "copy" is the time that one read and one write of the state would take in each step, at
the bandwidth of a plain copy. Times are for one step, and include all that a call does once.
"""

import argparse
import copy
import inspect
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.porting import ported
from benchmarks.workloads import baselines, on_cpu
from benchmarks.workloads.inputs import WORKLOADS, Arguments, Workload, on_host

BY_NAME = {workload.name: workload for workload in WORKLOADS}
_CHECKED_STEPS = 7
_UNDER_JAX = ("finite_volume", "spectral", "ocean_column")


def full_size(workload: Workload) -> Arguments:
    import cupy as cp

    return workload.steps, *workload.make(cp, workload.sides[2])


def port_of(workload: Workload, args: Arguments, folder: Path) -> Any:
    shaped = tuple(np.empty(a.shape, a.dtype) if hasattr(a, "shape") else a for a in args)
    return ported(workload.function, "cuda", shaped, folder / f"{workload.name}_cuda.py")


def on_device(port: Any, workload: Workload, args: Arguments) -> Callable[[], Any]:
    function = getattr(port.module, f"{port.entry}_on_device")
    named = inspect.signature(workload.function).bind(*args).arguments
    return partial(function, *(named[name] for name in inspect.signature(function).parameters))


def require_same(expected: Any, got: Any) -> None:
    if isinstance(expected, tuple):
        for pair in zip(expected, got, strict=True):
            require_same(*pair)
    elif isinstance(expected, np.ndarray):
        got = got.get() if hasattr(got, "get") else got
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


def prepare(name: str, folder: Path) -> None:
    """Checks the port, and leaves its kernels in the compiler's cache."""
    workload = BY_NAME[name]
    large, small = full_size(workload), on_host(workload, workload.sides[0], _CHECKED_STEPS)
    port, theirs = port_of(workload, large, folder), copy.deepcopy(small)
    require_same((workload.function(*theirs), theirs), (port(*small), small))
    on_device(port, workload, (_CHECKED_STEPS, *large[1:]))()
    import cupy as cp

    cp.get_default_memory_pool().free_all_blocks()


def seconds(run: Callable[[], object], repeats: int = 3) -> float:
    """The median, after a first call."""
    import cupy as cp

    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        run()
        cp.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def copy_bandwidth() -> float:
    import cupy as cp

    source, target = cp.zeros(2**27), cp.zeros(2**27)
    copying = partial(target.data.copy_from_device_async, source.data, source.nbytes)
    return 20 * source.nbytes / seconds(lambda: [copying() for _ in range(10)])


def rivals(workload: Workload) -> Iterator[tuple[str, Callable[..., Any]]]:
    if workload.name in _UNDER_JAX:
        yield "jax.jit", partial(baselines.under_jax, workload.name)
    elif workload.name.startswith("forces"):
        yield "tiled", partial(baselines.tiled_forces, False)
        yield "tiled with rsqrt and fma", partial(baselines.tiled_forces, True)


def check_rival(workload: Workload, rival: Callable[..., Any]) -> None:
    import cupy as cp

    small = on_host(workload, workload.sides[0], _CHECKED_STEPS)
    ours = tuple(cp.asarray(a) if isinstance(a, np.ndarray) else a for a in small)
    expected, got = workload.function(*small), rival(*ours)()
    got = ours[1] if got is None else got
    expected = small[1] if expected is None else expected
    require_same(expected, got[0] if isinstance(got, tuple) and len(got) == 1 else got)


def measure(workload: Workload, folder: Path, bandwidth: float) -> str:
    args = full_size(workload)
    port, steps = port_of(workload, args, folder), workload.steps
    own = seconds(on_device(port, workload, args))
    others, wrong = {}, []
    if workload.passes:
        others["copy"] = steps * workload.passes * args[1].nbytes / bandwidth
    for name, rival in rivals(workload):
        try:
            check_rival(workload, rival)
        except AssertionError:
            wrong.append(f"{name} gives another answer")
        else:
            others[name] = seconds(rival(*args))
    cells = [f"{workload.name:17}{own / steps * 1e3:9.3f} ms"]
    hosted = [arg.get() if hasattr(arg, "get") else arg for arg in args]
    whole = seconds(partial(port, *hosted), repeats=1)
    cells.append(f"end to end {whole / steps * 1e3:8.3f} ms")
    cells += [f"{name} {t / steps * 1e3:.3f} ms, {t / own:.2f}x" for name, t in others.items()]
    return " | ".join(cells + wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BY_NAME))
    parser.add_argument("--with", dest="target", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--jobs", type=int, default=1, help="ports to make and check at once")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BY_NAME):
        parser.error(f"there is no workload called {min(unknown)}")
    names = options.names or list(BY_NAME)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with tempfile.TemporaryDirectory() as folder:
        if options.target == "cpu":
            on_cpu.compare(names, Path(folder), options.jobs)
            return
        import cupy as cp

        from benchmarks.workloads.__main__ import prepare  # by a name that a child can import

        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(partial(prepare, folder=Path(folder)), names))
        card, bandwidth = cp.cuda.runtime.getDeviceProperties(0)["name"], copy_bandwidth()
        print(f"{card.decode()}: a copy moves {bandwidth / 1e9:.0f} GB/s")
        for name in names:
            print(measure(BY_NAME[name], Path(folder), bandwidth), flush=True)


if __name__ == "__main__":
    main()
