"""Time one contestant on one kernel. Many of these processes warm up together, and time alone."""

import fcntl
import json
import signal
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.npbench_runner.contestants import Contestant, load_contestant, uploaded_with
from benchmarks.npbench_runner.suite import load_kernels

MOST_REPEATS = 9
ENOUGH_S = 0.2


def main(checkout: str, name: str, preset: str, entrant: str, folder: str, cap_s: str) -> None:
    with open(Path(folder).parent / "timing.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        kernel = load_kernels(Path(checkout))[name]
        data = kernel.data(preset)
        arguments = [data[argument] for argument in kernel.info["input_args"]]
        contestant = load_contestant(entrant, kernel, Path(folder))
        ways: dict[str, tuple[Any, Any]] = {"end_to_end_s": (contestant.end_to_end, np.copy)}
        if contestant.on_device:
            ways["on_device_s"] = (contestant.on_device, contestant.upload)
        signal.setitimer(signal.ITIMER_REAL, float(cap_s))  # ends this process: past the cap
        for call, prepare in ways.values():
            _seconds(contestant, call, uploaded_with(prepare, arguments))
        signal.setitimer(signal.ITIMER_REAL, 0)

        fcntl.flock(lock, fcntl.LOCK_UN)
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(json.dumps({way: _median(contestant, *how, arguments) for way, how in ways.items()}))


def _median(
    contestant: Contestant,
    call: Callable[[Sequence[Any]], object],
    prepare: Callable[[Any], Any],
    arguments: Sequence[Any],
) -> float:
    times: list[float] = []
    began = time.perf_counter()
    while not times or (len(times) < MOST_REPEATS and time.perf_counter() - began < ENOUGH_S):
        times.append(_seconds(contestant, call, uploaded_with(prepare, arguments)))
    return statistics.median(times)


def _seconds(
    contestant: Contestant, call: Callable[[Sequence[Any]], object], fresh: Sequence[Any]
) -> float:
    contestant.wait(fresh)
    start = time.perf_counter()
    contestant.wait(call(fresh))
    return time.perf_counter() - start


if __name__ == "__main__":
    main(*sys.argv[1:])
