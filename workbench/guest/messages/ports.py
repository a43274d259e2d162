"""A port, as a worker is told of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class PortFile:
    path: Path
    entry: str
    arguments: tuple[str, ...] = ()
    mode: Literal["function", "accelerator", "user"] = "function"
    rules: tuple[str, ...] = ()
    outlined: bool = False
