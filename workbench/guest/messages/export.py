"""Captured calls, rewritten for a test that runs without gpubench."""

from __future__ import annotations

from pathlib import Path

from .wire import remote


@remote("replay.export")
def rewrite(calls: tuple[Path, ...], project: Path, folder: Path) -> None:
    """As `call-N.pickle` in `folder`, which `workbench.apply.exported.replay` reads."""
