"""Timing one side of a check. Calls are named by their index in the capture."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .ports import PortFile
from .trace import DeviceLimits, DeviceTables
from .wire import remote


@dataclass(frozen=True)
class Setup:
    port: PortFile | None  # None for the original
    calls: tuple[Path, ...]
    project: Path
    opens_gpu: bool = False  # beside the import, as a patched program does


@dataclass(frozen=True)
class Started:
    import_s: float
    context_s: float  # of that, making the GPU's context


@dataclass(frozen=True)
class Sample:
    """One call, until the device is idle."""

    seconds: float
    wait_s: float = 0.0  # of those, spent waiting for the device after the call had returned
    cpu_s: float = 0.0  # of all the worker's threads
    raised: str | None = None
    fell_back: str | None = None
    input_bytes: int = 0  # of a resized call

    @property
    def completed(self) -> bool:
        return self.raised is None and self.fell_back is None


@dataclass(frozen=True)
class InputSize:
    longest_extent: int | None  # None: it has no arrays
    array_bytes: int


@dataclass(frozen=True)
class Loaded:
    versions: dict[str, str]
    compiles: bool  # a library that compiles on first use
    has_context: bool
    # The name of the device that a port opened without CUDA, and whether it is a GPU.
    other_device: tuple[str, bool] | None = None


@dataclass(frozen=True)
class Step:
    """From the log of such a port. A "host" step is a library's call, on the CPU."""

    kind: Literal["h2d", "d2h", "kernel", "host"]
    name: str
    size_bytes: int
    seconds: float


@dataclass(frozen=True)
class Observed:
    """One call under CUPTI."""

    device: DeviceTables
    syncs: int
    transient_bytes: int  # the most that it held beyond what its pools already had
    dropped: int


@dataclass(frozen=True)
class Transfer:
    """Between two CUDA events."""

    way: Literal["h2d", "d2h"]
    size_bytes: int
    seconds: float
    since_last_s: float | None  # from the end of the transfer before it


@dataclass(frozen=True)
class Device:
    name: str
    limits: DeviceLimits


@dataclass(frozen=True)
class Peaks:
    gb_per_s: float
    gflop_per_s_32: float
    gflop_per_s_64: float


@dataclass(frozen=True)
class Lap:
    """Where no kernel can be seen, the whole call stands for the other two."""

    call_s: float
    kernel_s: float
    span_s: float  # from the first kernel's start to the last one's end, so gaps count too


@remote("timing.stopwatch")
def start(setup: Setup) -> Started:
    """Make this worker the original's, or a port's."""


@remote("timing.stopwatch")
def repeat(index: int, seconds: float, at_most: int) -> list[Sample]:
    """Time a captured call at least once, and again while there is time."""


@remote("timing.stopwatch")
def time_unseen(index: int, variant: int) -> Sample: ...


@remote("timing.stopwatch")
def time_resized(index: int, factor: float) -> Sample: ...


@remote("timing.stopwatch")
def input_size(index: int) -> InputSize: ...


@remote("timing.stopwatch")
def loaded() -> Loaded:
    """What the calls so far have loaded."""


@remote("timing.stopwatch")
def ask_port(function: Literal["fallbacks", "observations"]) -> list[str]:
    """What a generated port says of itself."""


@remote("timing.breakdown")
def attach_cupti() -> str | None:
    """Returns why CUPTI cannot be had, if so."""


@remote("timing.breakdown")
def detach_cupti() -> None: ...


@remote("timing.breakdown")
def observe(index: int, variant: int | None) -> Observed: ...


@remote("timing.breakdown")
def observe_with_events(index: int, variant: int | None) -> list[Transfer]:
    """The second choice: only the transfers that a generated port makes by name."""


@remote("timing.breakdown")
def observe_with_log(index: int, variant: int | None) -> list[Step]:
    """For a port on another vendor's interface, which waits for each step to time it."""


@remote("timing.breakdown")
def describe_device() -> Device: ...


@remote("timing.peaks")
def measure_peaks() -> Peaks | None:
    """None if the device has no room for the test."""


@remote("timing.tuning")
def time_variant(port: PortFile, calls: tuple[int, ...]) -> list[Lap]:
    """One warm run of each call."""
