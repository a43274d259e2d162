"""What a recommendation is made from, and what it says."""

from dataclasses import dataclass, field
from typing import Literal

from ports.facts import Region, RegionFacts


@dataclass(frozen=True)
class Evidence:
    """What is known of one hotspot. The `*_s` parts add up to its time."""

    region: Region
    share: float  # of the program's wall time
    wall_s: float
    python_s: float = 0.0
    library_s: dict[str, float] = field(default_factory=dict)  # by top-level package
    import_s: float = 0.0
    waiting_s: float = 0.0
    line_s: dict[int, float] = field(default_factory=dict)
    library_call_s: dict[str, float] = field(default_factory=dict)  # by "package.module.function"
    in_workers: bool = False  # it ran in child processes
    facts: RegionFacts | None = None  # once captured
    total_share: float = 0.0  # `share`, with the user's functions that it calls
    caller_files: tuple[str, ...] = ()  # of the user's code that it ran under


@dataclass(frozen=True)
class Recommendation:
    library: str
    action: Literal["port", "stay", "advice"]
    reason: str
    evidence: tuple[str, ...] = ()
    amdahl_bound: float | None = None  # the program's speed-up if this hotspot took no time
