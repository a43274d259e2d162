"""One contestant on one kernel, in a process of its own.

It warms up beside others and prints a line. Told to go, it times itself and prints its times.
"""

import json
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.npbench_runner import reference
from benchmarks.npbench_runner.contestants import (
    ORIGINAL,
    Contestant,
    Entry,
    load_contestant,
    uploaded_with,
)

MOST_REPEATS = 9
ENOUGH_S = 0.05  # of calls
LONGEST_S = 0.25  # with the making of fresh inputs
WARM_UP_CAPS = 15  # warming up includes compiling, and shares the machine


@dataclass
class Way:
    """On the device, or end to end."""

    call: Callable[[Sequence[Any]], object]
    place: Callable[[Any], Any]  # makes a new array where `call` wants it
    wait: Callable[[object], object]
    inputs: Sequence[Any]
    placed: list[Any]
    written: Sequence[int]

    def once(self) -> tuple[float, object]:
        for index in self.written:
            self.placed[index] = self.place(self.inputs[index])
        self.wait(self.placed)
        start = time.perf_counter()
        result = self.call(self.placed)
        self.wait(result)
        return time.perf_counter() - start, result

    def median_s(self) -> float:
        times: list[float] = []
        began = time.perf_counter()
        while len(times) < MOST_REPEATS and sum(times) < ENOUGH_S:
            times.append(self.once()[0])
            if time.perf_counter() - began > LONGEST_S:
                break
        return statistics.median(times)


def main(entry: Entry) -> None:
    data = reference.load(entry.folder / reference.INPUTS_FILE)
    written = reference.FirstCall.read(entry.folder).written
    contestant = load_contestant(entry, data, written)
    ways = _ways(contestant, entry.kernel.arguments(data), written)
    found: dict[str, object] = {}
    if entry.who != ORIGINAL:
        with _capped(entry, WARM_UP_CAPS):
            for way in ways.values():
                result = way.once()[1]
        if contestant.works_in_place:
            expected = reference.load(entry.folder / reference.ANSWER_FILE)
            answer = reference.answer(result, way.placed, written)
            if entry.is_peer:  # some return nothing where the original returns an argument
                expected = expected[len(expected) - len(answer) :]
            found["agrees"] = reference.agrees(answer, expected)
            del expected, answer
            if not (found["agrees"] or entry.is_peer):
                found["chaotic"] = reference.is_chaotic(entry.kernel, way.inputs, entry.folder)
        del result
    print("ready", flush=True)
    input()
    for name, way in ways.items():
        with _capped(entry, 1 if name == "on_device_s" else WARM_UP_CAPS):
            found[name] = way.median_s()
    print(json.dumps(found), flush=True)
    sys.stdin.read()  # closing a context would disturb whoever is timed next


def _ways(contestant: Contestant, inputs: list[Any], written: Sequence[int]) -> dict[str, Way]:
    ways = {}
    if contestant.on_device:
        placed = uploaded_with(contestant.upload, inputs)
        ways["on_device_s"] = Way(
            contestant.on_device, contestant.upload, contestant.wait, inputs, placed, written
        )
    ways["end_to_end_s"] = Way(
        contestant.end_to_end, np.copy, contestant.wait, inputs, list(inputs), written
    )
    return ways


@contextmanager
def _capped(entry: Entry, caps: float) -> Iterator[None]:
    """The alarm ends this process. Only the peers have a cap."""
    signal.setitimer(signal.ITIMER_REAL, entry.cap_s * caps if entry.is_peer else 0)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    main(Entry.from_words(sys.argv[1:]))
