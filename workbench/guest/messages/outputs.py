"""Comparing a file of several whole runs. `compare.lines` says which they are."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import remote

EVENTS_FILE = "events.jsonl"  # of the real run: a line for each [what, path]
WRITTEN, NEW_FOLDER, REMOVED, OTHER_EFFECT = "written", "new folder", "removed", "other"


@dataclass(frozen=True)
class OutputTolerance:
    rounding: float = 0.0  # 0 when every port is bit-exact
    rtol: float = 0.0  # the user's own
    atol: float = 0.0
    limit: float = 0.0  # the largest relative difference that sensitivity to rounding can excuse
    other_sample: bool = False  # a port draws other random numbers by design, so any may differ


@dataclass
class OutputComparison:
    """What was found of one stream or file."""

    difference: str | None = None  # the first one
    inconclusive: bool = False  # the original varies too much to blame the patch for it
    rounded: bool = False
    sensitive: bool = False  # it differs by no more than rounding moves the original
    too_sensitive: bool = False  # the same, but by more than the limit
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
