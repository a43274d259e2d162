"""The outcome for one port of one region."""

from dataclasses import dataclass, field
from typing import Literal

from ports.facts import Region
from ports.port import Blocker, Port, Refusal
from workbench.record.comparison import Comparison
from workbench.record.measurement import Measurement

Verdict = Literal["keep", "revise", "reject", "unverified"]
Limit = Literal["size", "transfers", "launches", "startup", "fallback", "memory", "algorithm"]


@dataclass(frozen=True)
class ProgramSpeedup:
    predicted: float | None = None
    measured: float | None = None


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    next_step: str | None = None
    limit: Limit | None = None
    speedup: float | None = None  # for one call; None unless correct
    program_speedup: ProgramSpeedup = field(default_factory=ProgramSpeedup)
    break_even_calls: int | None = None
    break_even_bytes: int | None = None


NOT_RUN = "Not run."  # starts the reason where this machine lacks what a port needs
NOT_CHECKED = Judgement("unverified", "The port has not been checked yet.")
SKIPPED = "Skipped:"  # opens the reason of a port that the race left out


@dataclass(frozen=True)
class Tuning:
    """The search for faster constants in a port."""

    summary: str  # what was tried and gained, or why nothing was
    tried: int = 0  # settings, beside the generated one
    constants: dict[str, int] = field(default_factory=dict)  # those that were changed in the port
    # For one call, from its first kernel's start to its last one's end. None unless one won.
    untuned_s: float | None = None
    tuned_s: float | None = None


@dataclass(frozen=True)
class Check:
    hotspot: str  # its FILE:LINE
    library: str
    region: Region
    judgement: Judgement
    port: Port | None = None
    source: str | None = None  # the port's file in the run folder
    declined: Refusal | None = None
    comparison: Comparison | None = None
    measurement: Measurement | None = None
    tuning: Tuning | None = None  # None if the port has nothing to tune, or is not correct
    blockers: tuple[Blocker, ...] = ()  # all that stays in Python, if the region was outlined

    @property
    def was_skipped(self) -> bool:
        return self.judgement.reason.startswith((SKIPPED, "Not checked:"))  # as format 1 began


def port_name(check: Check) -> str:
    return f"{check.library} port of {region_name(check.region)}"


def region_name(region: Region) -> str:
    lines = f"{region.file}:{region.first_line}-{region.last_line}"
    return region.function if region.kind == "function" else lines
