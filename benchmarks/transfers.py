"""Our transfers beside CuPy's own: an ordinary NumPy array in, and a new one out.

Run `python benchmarks/transfers.py` on a machine with a GPU.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.transfer import to_device, to_host

LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "C": lambda array: array,
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.pad(array, 1)[1:-1, 1:-1],
}


def median_times(copies: list[Callable[[Any], Any]], source: Any, repeats: int) -> list[float]:
    """Each copy's median time, taking turns. The first turn only warms up."""
    times: list[list[float]] = [[] for _ in copies]
    for _ in range(repeats + 1):
        for copy, taken in zip(copies, times, strict=True):
            start = time.perf_counter()
            result = copy(source)
            cp.cuda.Device().synchronize()
            taken.append(time.perf_counter() - start)
            del result
    return [statistics.median(taken[1:]) for taken in times]


def race(megabytes: float, layout: str, repeats: int) -> None:
    rows = max(1, round(megabytes * 2**20 / 8 / 1024))
    host = LAYOUTS[layout](np.random.default_rng(0).random((rows, 1024)))
    device = to_device(host)
    if not np.array_equal(cp.asnumpy(device), host) or not np.array_equal(to_host(device), host):
        raise SystemExit(f"a {layout} array of {megabytes} MB was copied wrongly")
    for direction, copies, source in (
        ("up", [cp.asarray, to_device], host),
        ("down", [lambda array: cp.asnumpy(array, order="A"), to_host], device),
    ):
        theirs, ours = median_times(copies, source, repeats)
        print(
            f"{megabytes:8g} {layout:8} {direction:5} {host.nbytes / theirs / 1e9:10.2f}"
            f" {host.nbytes / ours / 1e9:10.2f} {theirs / ours:7.2f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[0.01, 1, 8, 32, 256])
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode(), "with CuPy", cp.__version__)
    print(f"{'MB':>8} {'layout':8} {'':5} {'CuPy GB/s':>10} {'ours GB/s':>10} {'ratio':>8}")
    for megabytes in args.megabytes:
        for layout in LAYOUTS if megabytes == max(args.megabytes) else ["C"]:
            race(megabytes, layout, args.repeats)


if __name__ == "__main__":
    main()
