"""Samples and gauge readings, as the panels and reports read them. Times count from the start."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

# The program's main thread, another of its threads, or a thread of one of its child processes.
Role = Literal["main", "thread", "child"]


@dataclass(frozen=True)
class Frame:
    name: str
    file: str  # relative to the project for the user's code, and to its import root for a library
    line: int
    library: str | None = None  # its top-level package; None for the user's code

    @property
    def bare_name(self) -> str:
        """`name` is qualified only from Python 3.11 on."""
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class ThreadSamples:
    pid: int
    thread: str
    seconds: dict[int, float]  # computing, by index into `Profile.stacks`
    rank: int | None = None
    waiting_s: dict[int, float] = field(default_factory=dict)  # asleep or blocked; not in `seconds`
    gil_s: dict[int, float] | None = None  # holding the GIL, sampled apart; None: not measured
    role: Role = "main"


@dataclass(frozen=True)
class Window:
    start_s: float
    end_s: float
    threads: tuple[ThreadSamples, ...]
    rank: int | None = None


@dataclass(frozen=True)
class DeviceReading:
    uuid: str
    name: str
    used_bytes: int | None = None
    total_bytes: int | None = None
    own_used_bytes: int | None = None
    utilisation_percent: float | None = None
    own_utilisation_percent: float | None = None
    other_processes: int | None = None
    power_w: float | None = None
    temperature_c: float | None = None
    sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    pcie_tx_bytes_per_s: float | None = None
    pcie_rx_bytes_per_s: float | None = None
    unknown: dict[str, str] = field(default_factory=dict)  # why each None field is missing


@dataclass(frozen=True)
class GaugeReading:
    time_s: float
    devices: tuple[DeviceReading, ...] = ()
    no_devices: str | None = None  # why there are none
    host_rss_bytes: int | None = None
    host_cpu_percent: float | None = None  # 100 is one core
    rank: int | None = None


@dataclass(frozen=True)
class Gap:
    """A stretch of the run that was not recorded."""

    start_s: float
    end_s: float
    reason: str


@dataclass(frozen=True)
class Profile:
    frames: Sequence[Frame] = ()
    stacks: Sequence[tuple[int, ...]] = ()  # indexes into `frames`, root first
    windows: Sequence[Window] = ()
    gauges: Sequence[GaugeReading] = ()
    gaps: Sequence[Gap] = ()
    elapsed_s: float = 0.0
    ranks: int = 1  # how many ranks' windows lie side by side
