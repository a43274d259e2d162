"""How fast a port ran, and where its time went. What was not measured is None."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

RanOn = Literal["gpu", "cpu", "mixed"]


@dataclass(frozen=True)
class Timing:
    """One call, end to end: a median with its 95% interval, which takes six repeats.

    Of several captured calls it is the mean, weighted by how many calls each stands for.
    """

    median_s: float
    low_s: float | None
    high_s: float | None
    repeats: int


@dataclass(frozen=True)
class Breakdown:
    method: Literal["cupti", "cuda-events", "host-clock", "port-log"]
    startup_s: float | None = None
    h2d_s: float | None = None
    h2d_bytes: int | None = None
    h2d_count: int | None = None
    h2d_gb_per_s: float | None = None
    kernel_s: float | None = None
    launches: int | None = None
    d2h_s: float | None = None
    d2h_bytes: int | None = None
    d2h_count: int | None = None
    d2h_gb_per_s: float | None = None
    syncs: int | None = None
    host_s: float | None = None  # the part of the call in which the device did nothing


@dataclass(frozen=True)
class Startup:
    """What a program pays once for a port, with compiled code already cached on disk."""

    import_s: float  # with the GPU opening beside it
    first_call_s: float  # beyond a warm call: loading or compiling kernels
    exit_s: float | None  # beyond the original's: giving the context back
    cold_s: float | None = None  # the total with empty caches, as on the very first run
    context_s: float = 0.0  # of `import_s`: making the context, which processes do one at a time
    program_import_s: float = 0.0  # Python's start and the original's imports: no cost of the port

    @property
    def total_s(self) -> float:
        return self.import_s + self.first_call_s + (self.exit_s or 0.0)


@dataclass(frozen=True)
class KernelStats:
    name: str
    launches: int
    time_s: float
    registers: int | None = None
    shared_bytes: int | None = None
    occupancy: float | None = None  # 0 to 1: the most that its launch shape and resources allow
    gb_per_s: float | None = None
    gflop_per_s: float | None = None
    bound: str | None = None
    peak_gflop_per_s: float | None = None  # measured on this device, at this kernel's precision
    counts_from: str | None = None  # where its bytes and FLOPs come from, or why they are unknown


@dataclass(frozen=True)
class SweepPoint:
    input_bytes: int
    original_s: float
    port_s: float


@dataclass(frozen=True)
class Stretch:
    """The times are for some rounds of a long call."""

    how: str  # what was cut
    fixed_s: float  # of the port's time, which more rounds do not add to


@dataclass(frozen=True)
class Measurement:
    original: Timing
    port: Timing
    ran_on: RanOn | None = None
    breakdown: Breakdown | None = None
    kernels: tuple[KernelStats, ...] = ()
    peak_gb_per_s: float | None = None  # measured on this device
    peak_gflop_per_s: float | None = None  # float64 multiply-adds, without tensor cores
    peak_device_bytes: int | None = None
    sweep: tuple[SweepPoint, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)  # hardware and versions
    warnings: tuple[str, ...] = ()
    startup: Startup | None = None
    fallbacks: tuple[str, ...] = ()  # work meant for the port or the GPU that ran elsewhere
    stretch: Stretch | None = None

    def warned(self, *warnings: str | None) -> Self:
        return replace(self, warnings=(*self.warnings, *filter(None, warnings)))
