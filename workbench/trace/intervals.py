"""The stretches of time that records of GPU work cover."""

from collections.abc import Iterable
from typing import Protocol

from workbench.guest.messages.trace import NANOSECOND_S


class Interval(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


def merged(intervals: Iterable[Interval]) -> list[tuple[int, int]]:
    """The stretches that the intervals cover, in order, with overlaps joined."""
    stretches: list[tuple[int, int]] = []
    for start, end in sorted((interval.start, interval.end) for interval in intervals):
        if stretches and start <= stretches[-1][1]:
            stretches[-1] = (stretches[-1][0], max(end, stretches[-1][1]))
        else:
            stretches.append((start, end))
    return stretches


def covered_s(intervals: Iterable[Interval]) -> float:
    return sum(end - start for start, end in merged(intervals)) * NANOSECOND_S
