"""What the guest reports of a process's GPU work. Times are nanoseconds on CUPTI's clock."""

from collections.abc import Iterable
from typing import Literal, Protocol

import msgspec

NANOSECOND_S = 1e-9


class KernelShape(msgspec.Struct, array_like=True, frozen=True):
    name: str
    symbol: str  # the name as the compiler mangled it
    blocks: int
    block_threads: int
    registers: int  # for each thread
    shared_bytes: int  # for each block


class Interval(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class DeviceWork(msgspec.Struct, array_like=True, gc=False):
    start: int
    end: int
    stream: int
    correlation: int  # the same as that of the API call which asked for it

    @property
    def seconds(self) -> float:
        return (self.end - self.start) * NANOSECOND_S


class Launch(DeviceWork):
    shape: int  # index into `DeviceTables.shapes`
    in_graph: bool


class Copy(DeviceWork):
    kind: Literal["h2d", "d2h", "copy", "fill"]
    size: int
    pageable: bool


class DeviceTables(msgspec.Struct):
    shapes: list[KernelShape] = []
    launches: list[Launch] = []
    copies: list[Copy] = []


class ApiCall(msgspec.Struct, array_like=True, gc=False):
    start: int
    end: int
    kind: Literal["launch", "upload", "download", "copy", "sync", "inspect", "allocate", "free"]
    correlation: int
    site: int  # index into the process's sites; negative if no user code was running
    thread: int
    failed: bool = False
    detail: int = 0  # an allocation's size, or a fingerprint of copied data; 0 if there is none

    @property
    def seconds(self) -> float:
        return (self.end - self.start) * NANOSECOND_S


class Marker(msgspec.Struct, array_like=True, gc=False):
    time: int
    range_id: int
    thread: int
    name: str | None  # None at the end of a range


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
