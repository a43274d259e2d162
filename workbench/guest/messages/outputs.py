"""Comparing a file of three whole runs: the original, the patched, and the original again."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import remote


@dataclass(frozen=True)
class OutputTolerance:
    rounding: float = 0.0  # 0 when every port is bit-exact
    rtol: float = 0.0  # the user's own
    atol: float = 0.0


@dataclass
class OutputComparison:
    """What was found of one stream or file."""

    difference: str | None = None  # the first one
    inconclusive: bool = False  # the original varies too much to blame the patch for it
    rounded: bool = False
    varying: bool = False  # something in it varies by itself, and was not held against the patch
    uncompared: str | None = None  # why nothing can be said of it, or of a member of it


@remote("compare.files")
def compare_file(
    name: str,
    runs: list[dict[str, str]],
    tolerance: OutputTolerance,
    scratch: str,
    why_raw: str | None,
) -> OutputComparison:
    """Each run gives a file with its side files. With `why_raw`, no library opens them."""
