"""What the workbench asks a program to capture, and what that says of each call it saves."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

CALL_FILE = "call.json"  # a `CallRecord`, written last
MID_CALL = "round"  # the reason of a call that was saved while it ran
ENTRY_TYPES_FILE = "entry_types.json"  # in such a call: the types that its numbers began with


@dataclass(frozen=True)
class CaptureRequest:
    folder: str  # where the calls go
    project: str
    file: str
    kind: str
    first_line: int
    last_line: int
    inputs: list[str]
    outputs: list[str]
    compiled: bool  # by Numba, so no Python runs inside it
    room_bytes: int
    live: bool  # this is the run that is being timed
    late: bool = False  # it came after the start: a span is then only captured while it runs
    holder: str | None = None  # the name of its frame's code, if a running call can be captured
    first_numbers: dict[str, str] = field(default_factory=dict)  # literals, as `total = 0` has


@dataclass
class CallRecord:
    """Saved runs hold these, so a new field needs a default."""

    request: CaptureRequest
    kind: str  # calls with the same types and shapes share one
    reason: str  # why it was saved
    entered_at: float
    module: str
    holder: tuple[str, int]  # the name and first line of the code that holds the region
    names: tuple[str, ...]  # in scope
    local_names: tuple[str, ...]
    assigned: tuple[str, ...]
    cwd: str
    import_path: list[str]
    versions: dict[str, str]
    argv: list[str] = field(default_factory=list)
    held_up_s: float = 0.0  # by watching and saving, before it was entered
    failure: str | None = None  # why its values could not be saved
    modules: dict[str, dict[str, str]] = field(default_factory=dict)  # each one's file and package
    scope: dict[str, Any] = field(default_factory=dict)  # each is read as a `ports.facts.Value`
