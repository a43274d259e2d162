"""Generated ports with CuPy's pool capped at a quarter of their data, beside the same uncapped.

Run `python benchmarks/streaming.py` on a machine with a GPU.
"""

import argparse
import statistics
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy as cp
import msgspec
import numpy as np

from ports.bundle import standalone
from ports.facts import Call, RegionFacts, Value
from ports.libraries import kernel
from ports.source.project import Project
from ports.source.regions import region_at
from workbench.guest.facts import describe_scope

HERE = Path(__file__).resolve()


def saturate(x: Any) -> Any:
    return np.tanh(x) * 0.5 + x


def smooth(x: Any) -> Any:
    return 0.25 * (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])


def power(x: Any) -> Any:
    return np.sqrt((x * x).mean(axis=0))


def ported(function: Callable[[Any], Any], x: Any) -> Callable[[Any], Any]:
    project = Project(lambda file: (HERE.parent / file).read_text())
    region = region_at(project, HERE.name, function.__code__.co_firstlineno)
    scope = msgspec.convert(describe_scope({"x": x, "np": np}, str(HERE.parent)), dict[str, Value])
    port = kernel.generate(project, RegionFacts(region, (Call(scope),)), "cuda")
    module = sys.modules[port.entry] = types.ModuleType(port.entry)
    exec(standalone(port.body), vars(module))
    return getattr(module, port.entry)


def timed(port: Callable[[Any], Any], x: Any, limit: int, repeats: int) -> tuple[float, Any]:
    """The median time from host array to host result, after a call that warms up."""
    pool = cp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(limit)
    times = []
    for _ in range(repeats + 1):
        result = None  # freeing the last one is not part of a call
        start = time.perf_counter()
        result = port(x)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), result


def race(function: Callable[[Any], Any], x: Any, repeats: int) -> None:
    port = ported(function, x)
    uncapped_s, whole = timed(port, x, 0, repeats)
    capped_s, streamed = timed(port, x, x.nbytes // 4, repeats)
    if not (np.array_equal(streamed, whole) or np.allclose(streamed, whole, 1e-12, 0)):
        raise SystemExit(f"{function.__name__} gives another answer when it is streamed")
    share = uncapped_s / capped_s
    print(f"{function.__name__:10} {uncapped_s:11.3f} {capped_s:9.3f} {share:6.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=4096)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    x = np.random.default_rng(0).random((args.megabytes * 128, 1024))
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode(), f"with {args.megabytes} MB")
    print(f"{'work':10} {'uncapped s':>11} {'capped s':>9} {'speed':>6}")
    for function in (saturate, smooth, power):
        race(function, x, args.repeats)


if __name__ == "__main__":
    main()
