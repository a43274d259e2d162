"""What the user asked of a check, and what its comparing and timing steps are given."""

from dataclasses import dataclass, field
from pathlib import Path

from ports.facts import RegionFacts
from ports.port import Port
from workbench.containment import Permissions, Sandbox
from workbench.guest.messages.ports import PortFile
from workbench.guest.messages.stretches import Shortened
from workbench.progress import Progress

DEFAULT_BUDGET_S = 80.0
UNTIMED_CALL_S = 600.0


@dataclass(frozen=True)
class CheckOptions:
    python: str
    project: Path  # where the user's code is now
    rtol: float | None = None
    atol: float | None = None
    budget_s: float = DEFAULT_BUDGET_S  # drops ports and repeats, never cases
    thorough: bool = False  # every port, with tuning, other sizes, cold caches and counters
    rerun: bool = True
    permissions: Permissions = field(default_factory=Permissions)
    capture_limit_bytes: int = 8 * 10**9  # for each region


@dataclass(frozen=True)
class Capture:
    """A region's saved calls."""

    facts: RegionFacts
    call_paths: tuple[Path, ...]  # one for each of `facts.calls`, in the program's order
    is_mid_call: bool = False  # they were taken between the rounds of a running loop


@dataclass(frozen=True)
class Stretches:
    """A capture in which a few rounds stand in for each long call."""

    compared: Capture
    timed: Capture
    lead: Shortened  # the longest call's


@dataclass(frozen=True)
class Candidate:
    """A port on disk, ready to load."""

    port: Port
    path: Path
    is_renumbered: bool = False  # a copy for a stretch, which may be wrong where the port is not

    def spec(self) -> PortFile:
        port = self.port
        return PortFile(
            self.path, port.entry, port.arguments, port.mode, port.rules, bool(port.parts)
        )


@dataclass(frozen=True)
class Job:
    """One captured region, for which any number of candidates are raced."""

    capture: Capture
    options: CheckOptions
    scratch: Path  # emptied when the race ends
    progress: Progress
    region_s: float | None = None  # the profile's time in the region, which no call exceeds
    stretches: Stretches | None = None
    longest_stretch_s: float = 30.0
    is_beside: bool = False  # the program is still running

    def seconds(self, call: int) -> float:
        """As far as is known. A call whose end was not seen may be all of the region's time."""
        return self.capture.facts.calls[call].elapsed_s or self.region_s or UNTIMED_CALL_S

    def sandbox(self) -> Sandbox:
        """For a process that runs the user's code or a port. It may write in `scratch`."""
        return Sandbox(self.scratch, self.options.permissions, [self.scratch])
