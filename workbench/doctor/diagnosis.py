"""What the doctor found."""

from dataclasses import dataclass
from typing import Literal

# untried: it is installed, but there is no GPU to try it on.
State = Literal["ok", "missing", "broken", "untried"]


@dataclass(frozen=True)
class Finding:
    name: str
    state: State
    detail: str
    version: str | None = None
    remedy: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    python: str
    python_version: str
    cuda_major: int | None  # which the install commands are for; None: nothing here tells
    machine: tuple[Finding, ...]
    conflicts: tuple[Finding, ...]
    libraries: tuple[Finding, ...]
    format: int = 1
