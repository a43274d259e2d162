"""A heat: several contestants warm up together, and are then timed one at a time."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from benchmarks.npbench_runner.contestants import Entry
from benchmarks.npbench_runner.reference import INPUTS_FILE
from benchmarks.npbench_runner.tables import save_times

# A contestant holds its inputs twice on the device, and temporaries too.
INPUT_BYTES_PER_HEAT = 16e9


def heats_of(entries: Sequence[Entry], size: int) -> list[list[Entry]]:
    """About `size` entries each, with the large inputs spread over them."""
    total = sum(map(_input_bytes, entries))
    count = math.ceil(max(len(entries) / size, total / INPUT_BYTES_PER_HEAT))
    largest_first = sorted(entries, key=_input_bytes, reverse=True)
    return [heat for first in range(count) if (heat := largest_first[first::count])]


def _input_bytes(entry: Entry) -> int:
    return (entry.folder / INPUTS_FILE).stat().st_size


def run_heat(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Gives each one when its times are saved."""
    with ExitStack() as stack:
        racers = [stack.enter_context(_start(entry)) for entry in entries]
        for racer in racers:
            stack.callback(racer.kill)
        ready = [_line_starting(racer, "ready") for racer in racers]
        for entry, racer, is_ready in zip(entries, racers, ready, strict=True):
            assert racer.stdin is not None
            if is_ready:
                print("go", file=racer.stdin, flush=True)
            if times := _line_starting(racer, "{"):
                save_times(entry.folder, entry.who, json.loads(times))
            else:
                why = "past the cap" if racer.wait() == -signal.SIGALRM else "failed"
                save_times(entry.folder, entry.who, {"failed": why})
            yield entry


def _start(entry: Entry) -> subprocess.Popen[str]:
    with open(entry.folder / f"{entry.who}.log", "w") as log:
        return subprocess.Popen(
            [sys.executable, "-m", "benchmarks.npbench_runner.racing", *entry.words()],
            env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )


def _line_starting(racer: subprocess.Popen[str], opening: str) -> str | None:
    """None if the process ends first."""
    assert racer.stdout is not None
    return next((line for line in racer.stdout if line.startswith(opening)), None)
