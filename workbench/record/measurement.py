"""How fast a port ran, and where its time went. What was not measured is None."""

from dataclasses import dataclass, field
from typing import Literal

RanOn = Literal["gpu", "cpu", "mixed"]


@dataclass(frozen=True)
class Timing:
    """One call, end to end: a median with its 95% interval."""

    median_s: float
    low_s: float | None
    high_s: float | None
    repeats: int


@dataclass(frozen=True)
class Breakdown:
    method: Literal["cupti", "cuda-events", "host-clock"]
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
    host_s: float | None = None


@dataclass(frozen=True)
class KernelStats:
    name: str
    launches: int
    time_s: float
    registers: int | None = None
    shared_bytes: int | None = None
    occupancy: float | None = None
    gb_per_s: float | None = None
    gflop_per_s: float | None = None
    bound: str | None = None


@dataclass(frozen=True)
class SweepPoint:
    input_bytes: int
    original_s: float
    port_s: float


@dataclass(frozen=True)
class Measurement:
    original: Timing
    port: Timing
    ran_on: RanOn | None = None
    breakdown: Breakdown | None = None
    kernels: tuple[KernelStats, ...] = ()
    peak_gb_per_s: float | None = None  # measured on this device
    peak_gflop_per_s: float | None = None
    peak_device_bytes: int | None = None
    sweep: tuple[SweepPoint, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)  # hardware and versions
    warnings: tuple[str, ...] = ()
