"""What a program did on the GPU, as `--gpu-trace` saw it. Times count from the run's start."""

from dataclasses import dataclass
from typing import Literal

LaneKind = Literal["kernel", "h2d", "d2h", "copy", "sync", "allocation", "nvtx"]
FindingKind = Literal[
    "copy-in-loop", "round-trip", "pageable-copy", "tiny-kernels", "idle-gpu",
    "allocation-churn", "pool-pressure", "low-occupancy", "no-overlap", "page-migration",
]  # fmt: skip
TRACE_FOLDER = "gpu-trace"  # in a run that was traced


@dataclass(frozen=True, slots=True)
class Span:
    name: str
    start_s: float
    end_s: float
    file: str | None = None  # with `line`, the user's code that asked for it
    line: int | None = None
    nvtx_range: str | None = None  # the innermost one open at that moment
    size_bytes: int | None = None


@dataclass(frozen=True)
class Lane:
    name: str  # such as "kernels, stream 7"
    kind: LaneKind
    pid: int
    spans: tuple[Span, ...]  # in order of start; only NVTX ranges nest


@dataclass(frozen=True)
class TraceFinding:
    kind: FindingKind
    title: str
    file: str | None
    line: int | None
    cost_s: float  # the time that it takes up: the most that mending it can save
    evidence: str
    remedy: str
    nvtx_range: str | None = None


@dataclass(frozen=True)
class GpuTrace:
    lanes: tuple[Lane, ...] = ()
    findings: tuple[TraceFinding, ...] = ()  # costliest first
    launches: int | None = None
    busy_s: float | None = None  # a kernel or a copy was running
    active_s: float | None = None  # from the first work on the device to the last
    notes: tuple[str, ...] = ()  # what could not be recorded, each with its remedy
