"""What passes between the workbench, the supervisor and the contained program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

# In the control folder.
PID_FILE = "pid"
DENIED_FILE = "denied.txt"  # a line for each effect, as soon as it is denied
REPORT_FILE = "report.json"  # `Effects`
REQUEST_FILE = "request.json"  # a `Backdrop`

# "redirect": a supervisor sends writes to scratch. "deny": Landlock refuses them.
Means = Literal["redirect", "deny", "none"]


@dataclass(frozen=True)
class Settings:
    means: Means
    parent: int
    direct: list[str]  # gpubench's own folders, which are written in place
    scratch: str  # for the files that the program writes
    control: str  # in the temporary folder: the files above, and the program's temporary files
    allow_effects: bool = False
    endpoints: list[tuple[str, int]] = field(default_factory=list)  # that may be reached anyway
    first_run: tuple[float, float] | None = None  # when the real run began and ended
    hides_leftovers: bool = False  # the files that were made in that time
    linger_s: float = 0.0  # how long what the program leaves running may go on


@dataclass(frozen=True)
class Backdrop:
    """The files around a captured call."""

    cwd: str
    saved: str  # copies of the files that it read, under their absolute paths
    project_then: str
    project_now: str


@dataclass
class Effects:
    """What a program, or one call, would have done to the world."""

    written: dict[str, str] = field(default_factory=dict)  # each file, and where its content is
    temporary: dict[str, str] = field(default_factory=dict)  # the same, under made-up names
    deleted: list[str] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)  # each completes "it ..."
    hidden: list[str] = field(default_factory=list)  # the first run's own, which it looked for
    changed: list[str] = field(default_factory=list)  # by the first run, and read by this one
    elapsed_s: float = 0.0  # without the time for which its main thread waited for the supervisor
