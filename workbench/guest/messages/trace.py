"""A process's GPU work, a batch to a line of its file. Times are nanoseconds on CUPTI's clock."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

NANOSECOND_S = 1e-9

CopyKind = Literal["h2d", "d2h", "copy", "fill"]
CallKind = Literal[
    "launch", "upload", "download", "copy", "sync", "inspect", "allocate", "free", "manage"
]


class KernelShape(NamedTuple):
    name: str
    symbol: str  # the name as the compiler mangled it
    blocks: int
    block_threads: int
    registers: int  # for each thread
    shared_bytes: int  # for each block


class Launch(NamedTuple):
    start: int
    end: int
    stream: int
    correlation: int  # the same as that of the API call which asked for it
    shape: int  # index into `DeviceTables.shapes`
    in_graph: bool

    @property
    def seconds(self) -> float:
        return (self.end - self.start) * NANOSECOND_S


class Copy(NamedTuple):
    start: int
    end: int
    stream: int
    correlation: int
    kind: CopyKind
    size: int
    pageable: bool

    @property
    def seconds(self) -> float:
        return (self.end - self.start) * NANOSECOND_S


DeviceWork = Launch | Copy


class Migration(NamedTuple):
    """Pages of managed memory that the driver moved. No call stands behind it."""

    start: int
    end: int
    to_device: bool
    size: int


class ApiCall(NamedTuple):
    start: int
    end: int
    kind: CallKind
    correlation: int
    site: int  # index into the process's sites; negative if no user code was running
    thread: int
    failed: bool = False
    detail: int = 0  # an allocation's size, or a fingerprint of copied data; 0 if there is none

    @property
    def seconds(self) -> float:
        return (self.end - self.start) * NANOSECOND_S


class Marker(NamedTuple):
    time: int
    range_id: int
    thread: int
    name: str | None  # None at the end of a range


class Line(NamedTuple):
    file: str
    number: int


@dataclass(frozen=True)
class DeviceLimits:
    """How many multiprocessors there are, and what each can hold at once."""

    multiprocessors: int
    threads: int
    shared_bytes: int
    registers: int
    blocks: int
    reserved_shared_bytes: int  # the driver's, for each block


@dataclass(frozen=True)
class DeviceTables:
    shapes: list[KernelShape] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    migrations: list[Migration] = field(default_factory=list)


@dataclass(frozen=True)
class Batch:
    device: DeviceTables = field(default_factory=DeviceTables)
    calls: list[ApiCall] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    host_samples: list[tuple[int, int]] = field(default_factory=list)  # when, and the main site
    sites: list[Line] = field(default_factory=list)  # new since the last batch; a line may repeat
    limits: DeviceLimits | None = None
    epoch_ns: int = 0  # the time of day at which the records' clock was 0
    notes: list[str] = field(default_factory=list)
