"""What a generator hands back."""

from dataclasses import dataclass
from typing import Literal

# Unlike the other rules, it allows nothing by itself: the check only states what it costs.
TENSOR_CORES_RULE = "tensor-cores"
Precision = Literal["full", "tf32", "half"]  # of float32 matrix products


@dataclass(frozen=True)
class Refusal:
    file: str
    line: int
    reason: str


class Declined(Exception):
    """Raised by a generator for code that it cannot port safely."""

    def __init__(self, file: str, line: int, reason: str) -> None:
        super().__init__(f"{file}:{line}: {reason}")
        self.refusal = Refusal(file, line, reason)


@dataclass(frozen=True)
class LineNote:
    """What the port makes of one line of the original."""

    file: str
    line: int
    kind: Literal["parallel", "sequential", "library", "host"]
    text: str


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
