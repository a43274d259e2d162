"""A place where the program spends its time."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TimeSplit:
    python_s: float = 0.0
    library_s: dict[str, float] = field(default_factory=dict)  # by top-level package
    import_s: float = 0.0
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

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"
