"""Run a port once on each of some captured calls, as a program that NVIDIA's tools can watch."""

from __future__ import annotations

import sys

from ..messages.timing import Setup
from ..messages.wire import decode
from . import stopwatch


def main() -> None:
    setup, *calls = sys.argv[1:]  # loading a call gives `sys.argv` the program's own
    stopwatch.start(decode(Setup, setup))
    for index in map(int, calls):
        sample = stopwatch.repeat(index, seconds=0, at_most=1)[0]
        if sample.raised:
            print(f"Call {index + 1} raised {sample.raised}", file=sys.stderr)
