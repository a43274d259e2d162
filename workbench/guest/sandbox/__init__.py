"""Keep reruns and replays from changing the user's files or reaching outside.

`launch` starts a program under the kernel's containment. This module is all that the program's
own process needs: it marks where a replayed call begins and ends.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator

from ..messages.sandbox import REPORT_FILE, REQUEST_FILE, Backdrop, Effects
from ..messages.variables import CONTROL_FOLDER

__all__ = ["Backdrop", "EffectBlocked", "Effects", "contained", "show"]

_backdrop: Backdrop | None = None
_in_call = False


class EffectBlocked(Exception):
    """The code tried something that cannot be sent to a scratch folder."""


@contextlib.contextmanager
def contained() -> Iterator[Effects]:
    """One call, which starts from the captured files. Its effects are filled in as it ends.

    What it wrote lasts until the next call. Raises `EffectBlocked` even if the code caught it.
    """
    global _in_call
    effects, cwd, _in_call = Effects(), os.getcwd(), True
    try:
        show(_backdrop)
        yield effects
    finally:
        _in_call = False
        os.chdir(cwd)
        if control := _tell_supervisor("end"):
            with open(os.path.join(control, REPORT_FILE), "rb") as report:
                vars(effects).update(json.load(report))
        if effects.denied:
            raise EffectBlocked(f"it {effects.denied[0]}, which a replay may not do")


def show(backdrop: Backdrop | None) -> None:
    """Have contained calls see the folder and the files that a captured call saw."""
    global _backdrop
    _backdrop = backdrop
    if _in_call:
        _tell_supervisor("begin")
        if backdrop:
            with contextlib.suppress(FileNotFoundError):  # only a supervisor can bring it back
                os.chdir(backdrop.cwd)


def _tell_supervisor(step: str) -> str | None:
    """Returns its folder, if there is one. It acts when it sees us look for the step there."""
    if control := CONTROL_FOLDER.read_if_set():
        with open(os.path.join(control, REQUEST_FILE), "w") as request:
            json.dump(_backdrop and vars(_backdrop), request)
        os.access(os.path.join(control, step), os.F_OK)
    return control
