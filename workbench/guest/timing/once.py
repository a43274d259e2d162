"""Run a port once on each of some captured calls, as a program that NVIDIA's tools can watch."""

from __future__ import annotations

import sys

from ..messages.timing import Setup
from ..messages.wire import decode
from . import stopwatch


def main() -> None:
    stopwatch.start(decode(Setup, sys.argv[1]))
    for index in map(int, sys.argv[2:]):
        sample = stopwatch.repeat(index, seconds=0, at_most=1)[0]
        if sample.raised:
            print(f"Call {index + 1} raised {sample.raised}", file=sys.stderr)
