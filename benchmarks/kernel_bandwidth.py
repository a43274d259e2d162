"""Memory bandwidth of compiled kernels, against a device-to-device copy in the same run.

python -m benchmarks.kernel_bandwidth
"""

import importlib.util
import inspect
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cupy as cp
import msgspec
import numpy as np

from ports.bundle import standalone
from ports.facts import Call, Region, RegionFacts, Value
from ports.outline.generate import generate
from ports.source.project import Project
from workbench.guest.facts import describe_scope

SIDE = 12_000
HERE = Path(__file__)


def elementwise(a: Any, b: Any) -> None:
    b[:] = 2 * a + b


def total(a: Any, b: Any) -> Any:
    return (a * b).sum()


def row_sums(a: Any, b: Any) -> Any:
    return (a - b).sum(axis=1)


def column_sums(a: Any, b: Any) -> Any:
    return (a - b).sum(axis=0)


def stencil(a: Any, b: Any) -> None:
    b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])


# How many arrays' worth of bytes each has to move.
PASSES = {elementwise: 3, total: 2, row_sums: 2, column_sums: 2, stencil: 2}


def on_device(function: Callable[..., Any], dtype: str, folder: Path) -> Any:
    lines, first = inspect.getsourcelines(function)
    region = Region(HERE.name, function.__name__, first, first + len(lines) - 1, inputs=("a", "b"))
    arrays = {name: np.empty((SIDE, SIDE), dtype) for name in region.inputs}
    scope = msgspec.convert(describe_scope(arrays, str(HERE.parent)), dict[str, Value])
    port = generate(
        Project(lambda _: HERE.read_text()), RegionFacts(region, (Call(scope),)), "cuda"
    )
    path = folder / f"{function.__name__}_{dtype}.py"
    path.write_text(standalone(port.body))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, f"{port.entry}_on_device")


def seconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(11):
        start, end = cp.cuda.Event(), cp.cuda.Event()
        start.record()
        run()
        end.record()
        end.synchronize()
        times.append(cp.cuda.get_elapsed_time(start, end) / 1e3)
    return statistics.median(times[1:])


def main() -> None:
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode(), f"{SIDE} x {SIDE}")
    for dtype in ("float64", "float32"):
        a, b = (cp.random.random((SIDE, SIDE), dtype) for _ in range(2))
        copy = 2 * a.nbytes / seconds(partial(b.data.copy_from_device_async, a.data, a.nbytes))
        print(f"{dtype} {'copy':12} {copy / 1e9:6.0f} GB/s")
        b = cp.random.random((SIDE, SIDE), dtype)
        for function, passes in PASSES.items():
            with tempfile.TemporaryDirectory() as folder:
                compiled = on_device(function, dtype, Path(folder))
            rate = passes * a.nbytes / seconds(partial(compiled, a, b))
            print(f"{dtype} {function.__name__:12} {rate / 1e9:6.0f} GB/s {rate / copy:5.0%}")


if __name__ == "__main__":
    main()
