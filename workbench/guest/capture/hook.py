"""The hook that captures regions, in a rerun or in the first run."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import os
import sys
import time
import types
from pathlib import Path
from typing import Any

from ..code_hooks import substitute_code
from ..messages.capture import CaptureRequest
from ..messages.variables import REQUESTS_FOLDER
from ..messages.wire import decode
from . import instrument
from .rounds import forget_rounds, look_for_running
from .ticks import Ticks
from .watch import UNWATCHED, Watcher, forget_visits

_started = time.time()
_requests_folder = REQUESTS_FOLDER.read_if_set() or ""
_requests: dict[str, CaptureRequest] = {}
_read_files: set[str] = set()
_watchers: dict[str, Watcher] = {}


def install() -> None:
    setattr(builtins, instrument.WATCH, _watch)
    with contextlib.suppress(OSError):  # the run is gone, and a worker starts only now
        _read_requests()
    substitute_code(instrument.instrumented)
    Ticks(_on_tick).start()
    os.register_at_fork(after_in_child=_start_afresh)
    atexit.register(_finish)


def _watch(folder: str, dispatcher: bool = False) -> Any:
    """What instrumented code calls: it gives a context manager, or a decorator for Numba's code."""
    if dispatcher:
        return lambda compiled: _watcher(folder).watch_dispatcher(compiled)
    if folder not in _requests:
        return UNWATCHED
    return _watcher(folder).at_frame(sys._getframe(1))


def _watcher(folder: str) -> Watcher:
    return _watchers.get(folder) or _watchers.setdefault(
        folder, Watcher(_requests[folder], _started)
    )


def _read_requests() -> list[CaptureRequest]:
    names = {n for n in os.listdir(_requests_folder) if n.endswith(".json") and n[0] != "."}
    files = [Path(_requests_folder, name) for name in sorted(names - _read_files)]
    found = [decode(CaptureRequest, file.read_bytes()) for file in files]
    _read_files.update(names)
    new = {request.folder: request for request in found if request.folder not in _requests}
    _requests.update(new)
    watched = [each for each in new.values() if not each.late or _may_be_entered(each)]
    instrument.requests.update((request.folder, request) for request in watched)
    return watched


def _may_be_entered(request: CaptureRequest) -> bool:
    """Again, through code that can be swapped."""
    return request.kind != "span" or not (request.compiled or request.holder == "<module>")


def _on_tick(frame: types.FrameType | None) -> None:
    try:
        for request in _read_requests():
            for dispatcher in instrument.instrument_running(request):
                _watcher(request.folder).watch_dispatcher(dispatcher)
        joinable = [folder for folder, request in _requests.items() if request.holder]
        if joinable:
            look_for_running(frame, map(_watcher, joinable))
    except Exception:  # it would surface in the middle of the user's code; no calls are saved
        return


def _start_afresh() -> None:
    forget_visits()
    forget_rounds()
    for watcher in _watchers.values():
        watcher.reset()


def _finish() -> None:
    for watcher in _watchers.values():
        watcher.finish()
