"""A place where the program spends its time."""

from dataclasses import dataclass, field

from ports.facts import MODULE_LEVEL


@dataclass(frozen=True)
class TimeSplit:
    python_s: float = 0.0
    library_s: dict[str, float] = field(default_factory=dict)  # by top-level package
    import_s: float = 0.0  # imports, and Numba's compilation
    waiting_s: float = 0.0


@dataclass(frozen=True)
class Caller:
    """A line of the user's code that the hotspot ran under."""

    function: str
    file: str
    line: int
    time_s: float  # of the hotspot's own


@dataclass(frozen=True)
class Hotspot:
    function: str  # qualified name; "<module>" for a loop at module level
    file: str
    line: int  # of the `def` or the loop
    last_line: int
    share: float | None = None  # of wall time, split among concurrent workers; None: not sampled
    time_s: float | None = None
    split: TimeSplit = field(default_factory=TimeSplit)
    line_s: dict[int, float] = field(default_factory=dict)
    library_call_s: dict[str, float] = field(default_factory=dict)  # by "package.module.function"
    callers: tuple[Caller, ...] = ()  # nearest first
    in_workers: bool = False  # it ran in child processes
    total_s: float | None = None  # `time_s`, plus the time in the user's functions that it calls
    part_of: str | None = None  # location of the hotspot that applies it to rows, and counts it too
    cell: int | None = None  # in a notebook, counting code cells from 1

    @property
    def title(self) -> str:
        if self.cell is None:
            return self.function
        in_cell = f"cell {self.cell}"
        return in_cell if self.function == MODULE_LEVEL else f"{self.function} ({in_cell})"

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"
