"""The program that a run recorded, and how the recording went."""

from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1
SELF_SAMPLER = "self"


@dataclass(frozen=True)
class Target:
    argv: tuple[str, ...]  # what follows `python`: ("app.py", ...) or ("-m", "pkg", ...)
    python: str
    cwd: str
    project: str  # the folder that holds the user's own code; files are named relative to it
    pid: int | None = None
    exit_code: int | None = None  # negative: killed by that signal
    wall_s: float | None = None  # until it ended, or until the recording did
    attached: bool = False  # it was already running, so it cannot be captured or rerun


@dataclass(frozen=True)
class RunInfo:
    format: int
    target: Target
    started_at: str  # ISO 8601
    state: Literal["recording", "finished"] = "recording"
    sampler: str = "py-spy"  # or SELF_SAMPLER
    environment: dict[str, str] = field(default_factory=dict)  # hardware and versions
    notes: tuple[str, ...] = ()  # problems met while recording, each with its remedy
    ranks: int | None = None  # how many a cluster launcher started
    page_faults: int | None = None  # only 0.1.0 counted them
    cpu_s: float | None = None  # with the children that it waited for
    queued_s: float | None = None  # for which its main thread waited for a core
    python_packages: tuple[str, ...] = ()  # those sampled that are installed, and pure Python
