"""What a generator hands back."""

from dataclasses import dataclass, field
from typing import Literal

# Unlike the other rules, it allows nothing by itself: the check only states what it costs.
TENSOR_CORES_RULE = "tensor-cores"
TASK_STREAMS_RULE = "task-streams"  # it is compared by its distribution
OTHER_SAMPLE = "another random sample"
HELD_BY_STREAM = "with a stream for each task it would be parallel"  # ends a loop's note
OTHER_TYPES = "the port was not made for values of these types"
OUR_BUG = "a bug in gpubench, not in your code, stopped it"
Precision = Literal["full", "tf32", "half"]  # of float32 matrix products


@dataclass(frozen=True)
class Refusal:
    file: str
    line: int
    reason: str


@dataclass(frozen=True)
class Blocker:
    """A statement that stays in Python, and so keeps the loops around it there."""

    file: str
    line: int
    reason: str
    share: float  # of the region's time: its own, and its part of what it keeps in Python
    kind: str = "other"  # one of `ports.outline.blockers.EDITS`
    subject: str = ""  # the library's function that it calls, if that is the cause
    code: str = ""  # its first line
    edit: str = ""  # the smallest that would lift it


class Declined(Exception):
    """Raised by a generator for code that it cannot port safely."""

    def __init__(self, file: str, line: int, reason: str) -> None:
        super().__init__(f"{file}:{line}: {reason}")
        self.refusal = Refusal(file, line, reason)
        self.within: tuple[tuple[str, int], ...] = ()  # the statements round it, innermost first
        self.is_final = False  # outlining would end in the same refusal
        self.blockers: tuple[Blocker, ...] = ()

    @classmethod
    def for_fault(cls, file: str, line: int, fault: Exception) -> "Declined":
        return cls(file, line, f"{OUR_BUG} ({type(fault).__name__}: {fault})")

    def also_in_parts(self, in_parts: "Declined") -> "Declined":
        """For a region that could not be outlined either. Blockers say why, if there are any."""
        file, line, reason = self.refusal.file, self.refusal.line, self.refusal.reason
        if not in_parts.blockers:
            reason += f"; nor is it compiled in parts: {in_parts.refusal.reason}"
        both = Declined(file, line, reason)
        both.blockers = in_parts.blockers
        return both

    @property
    def is_fault(self) -> bool:
        return self.refusal.reason.startswith(OUR_BUG)


@dataclass(frozen=True)
class LineNote:
    """What the port makes of one line of the original."""

    file: str
    line: int
    kind: Literal["parallel", "sequential", "library", "host"]
    text: str
    # In an outlined port: the island's device, or "python" for host code.
    place: Literal["", "gpu", "cpu", "python"] = ""
    transfer: str = ""  # what a line of host code costs a GPU port, such as "brings back u, v"


@dataclass(frozen=True)
class Knob:
    """A module-level `NAME = <int>` in a port, which changes its speed and not its meaning."""

    name: str
    choices: tuple[int, ...]


@dataclass(frozen=True)
class Port:
    """A module that can stand in for a region.

    In `function` mode, `entry` is called with the values that `arguments` name where the region
    starts. It returns what the function would, or for a span the tuple of the region's outputs.
    When a guard fails it raises `Fallback`, having changed nothing.

    An outlined port has `parts`. Its `entry` is given a switch before those values, as
    `ports.runtime.islands` describes, and never raises `Fallback`.

    In `accelerator` mode, `entry` is called once before the program's imports, and the original
    code then runs. The module's `fallbacks()` lists what has run on the CPU since.

    In `user` mode, `entry` takes the original function's own arguments.
    """

    library: str
    body: str  # may import from `ports.runtime`; `ports.bundle.standalone` resolves that
    entry: str
    arguments: tuple[str, ...] = ()
    mode: Literal["function", "accelerator", "user"] = "function"
    device: Literal["gpu", "cpu"] | None = "gpu"  # None: only running it can tell
    requires: tuple[str, ...] = ()  # modules that the user's interpreter must have
    rules: tuple[str, ...] = ()  # named equivalences under which its answer may differ
    notes: tuple[LineNote, ...] = ()
    knobs: tuple[Knob, ...] = ()
    # For each island, and each helper that it has a copy of: the code that this was made from, as
    # a literal in the form of `ports.source.origins`.
    parts: dict[str, str] = field(default_factory=dict)
    blockers: tuple[Blocker, ...] = ()
