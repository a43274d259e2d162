"""Capture a call that is already running, between two rounds of its loop.

A signal handler finds the call's frame, and traces it until it is back at the loop's header.
The variables are then what the loop would be entered with, had it begun there.
"""

from __future__ import annotations

import ast
import functools
import inspect
import numbers
import os
import sys
import time
import traceback
import types
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..messages.capture import CaptureRequest
from ..unpatch import see_through
from .entry import Entry, frame_entry, line_of
from .instrument import WATCH
from .watch import Watcher

PATIENCE_S = 2.0  # tracing slows Python down, so a longer round is not waited for
MOST_TRIES = 5  # for each region
LEAST_GAP_S = 2.0
NEXT_CALL_S = 0.4  # a function that is called again this soon is better captured on entry


@dataclass
class _Schedule:
    due: float
    tries: int = 0


_schedules: dict[str, _Schedule] = {}
_waiting: dict[types.FrameType, list[tuple[Watcher, int]]] = {}  # each with its header's line
_deadline = [0.0]
_read_frames: set[int] = set()


def look_for_running(frame: types.FrameType | None, watchers: Iterable[Watcher]) -> None:
    """Called on each tick. The later captures are ever further apart."""
    now = time.time()
    if _waiting and now > _deadline[0]:
        _stop_tracing()
    if _waiting or sys.gettrace():  # a debugger's, or a coverage tool's
        return
    frames = [each for each, _ in traceback.walk_stack(frame)][::-1]
    _drop_copies(frames)
    for watcher in watchers:
        request = watcher.request
        schedule = _schedules.setdefault(
            request.folder, _Schedule(now + NEXT_CALL_S * (request.kind == "function"))
        )
        if now < schedule.due or schedule.tries >= MOST_TRIES:
            continue
        if (holder := next((each for each in frames if _runs(each, request)), None)) is None:
            continue
        header = _outermost_loop(request, line_of(holder))
        if header is None and request.kind == "function":
            continue
        schedule.due = now + max(LEAST_GAP_S, now - watcher.started)
        schedule.tries += 1
        if header is None:  # a single statement, such as a comprehension
            schedule.tries = MOST_TRIES
            _save(watcher, holder)
        else:
            _waiting.setdefault(holder, []).append((watcher, header))
    if _waiting:
        _deadline[0] = time.time() + PATIENCE_S
        for holder in _waiting:
            holder.f_trace = _on_event
        sys.settrace(_on_call)


def forget_rounds() -> None:
    _stop_tracing()
    _schedules.clear()


def _runs(frame: types.FrameType, request: CaptureRequest) -> bool:
    code = frame.f_code
    if code.co_name != request.holder or not (
        request.first_line <= line_of(frame) <= request.last_line
    ):
        return False
    was_seen_entering = request.kind == "function" and WATCH in code.co_consts
    path = os.path.realpath(f"{request.project}/{request.file}")
    return not was_seen_entering and os.path.realpath(code.co_filename) == path


def _outermost_loop(request: CaptureRequest, line: int) -> int | None:
    loops = _loops(Path(request.project, request.file))
    return next((start for start, end in loops if request.first_line <= start <= line <= end), None)


@functools.cache
def _loops(path: Path) -> list[tuple[int, int]]:
    """Their first and last lines, outer ones first."""
    nodes = ast.walk(ast.parse(see_through(path.read_bytes())))
    return [(n.lineno, n.end_lineno or 0) for n in nodes if isinstance(n, (ast.For, ast.While))]


def _on_call(*_: object) -> None:
    if time.time() > _deadline[0]:
        _stop_tracing()


def _on_event(frame: types.FrameType, event: str, _: object) -> Any:
    waiting = _waiting.get(frame, [])
    for watcher, header in list(waiting) if event == "line" else ():
        if frame.f_lineno == header:
            waiting.remove((watcher, header))
            _save(watcher, frame)
    if event == "return" or not waiting:
        _waiting.pop(frame, None)
        frame.f_trace = None
    if not _waiting or time.time() > _deadline[0]:
        _stop_tracing()
    return frame.f_trace


def _stop_tracing() -> None:
    if sys.gettrace() is _on_call:
        sys.settrace(None)
    for frame in _waiting:
        frame.f_trace = None
    _waiting.clear()


def _save(watcher: Watcher, frame: types.FrameType) -> None:
    _read_frames.add(id(frame))
    watcher.save_running(lambda: _with_first_types(watcher.request, frame))
    # Before 3.13, a trace function's `f_locals` is written back. Another thread may have set a
    # shared variable meanwhile, so read them again.
    frame.f_locals  # noqa: B018


def _with_first_types(request: CaptureRequest, frame: types.FrameType) -> Entry:
    """`total = 0` is a float by now, and a port for that would refuse the loop's real start."""
    entry = frame_entry(request, frame)
    first = {name: ast.literal_eval(text) for name, text in request.first_numbers.items()}
    changed = {
        name: first[name]
        for name, now in entry.scope.items()
        if name in first and isinstance(now, numbers.Number) and type(now) is not type(first[name])
    }
    return replace(entry, scope=entry.scope | changed)


def _drop_copies(frames: Iterable[types.FrameType]) -> None:
    """Before 3.13, `f_locals` stays with the frame, and keeps an old round's arrays alive."""
    for frame in frames if sys.version_info < (3, 13) else ():
        code = frame.f_code
        is_read_by_itself = {"locals", "vars", "exec", "eval"} & {*code.co_names}
        if (
            id(frame) in _read_frames
            and code.co_flags & inspect.CO_OPTIMIZED
            and not is_read_by_itself
        ):
            frame.f_locals.clear()
    _read_frames.clear()
