"""A heat: several contestants warm up together, and are then timed one at a time."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from benchmarks.npbench_runner.contestants import Entry
from benchmarks.npbench_runner.tables import save_times


def run_heat(entries: Sequence[Entry]) -> None:
    with ExitStack() as stack:
        racers = [stack.enter_context(_start(entry)) for entry in entries]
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
        for racer in racers:
            racer.kill()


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
