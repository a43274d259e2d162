"""What to record, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class LaunchOptions:
    argv: Sequence[str]  # a script, notebook, console script or "-m", and its arguments
    python: str | None = None
    out: Path | None = None
    duration_s: float | None = None  # stop recording then; the program runs on
    pid: int | None = None  # attach to this process instead of starting `argv`
    blocking: bool = False  # pause the program for each sample
    detached: bool = False  # outlive the caller, and save the program's output in the run
    env: Mapping[str, str] = field(default_factory=dict)
    gpu_trace: bool = False
    cwd: Path | None = None  # the program's working folder; default: ours
    self_sample: bool = False  # sample from inside the program even where ptrace seems allowed
    device: str | None = None  # the one GPU that the program sees: an index or a UUID
