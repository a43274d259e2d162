"""What a short replay of the original shows of each statement."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .wire import remote


@dataclass
class StatementRecord:
    """Read as a `ports.facts.Executed`, which says what each field means."""

    file: str
    line: int
    column: int
    entries: int = 0
    seconds: float = 0.0
    scopes: dict[str, dict[str, Any]] = field(default_factory=dict)
    callees: list[tuple[str, int]] = field(default_factory=list)
    rounds: list[dict[str, Any]] = field(default_factory=list)


@remote("replay.statements")
def observe(calls: tuple[Path, ...], project: Path, limit_s: float) -> list[StatementRecord]:
    """The statements that ran. Long loops are cut short, and each call is stopped at the limit."""
