"""Collect the values that a region starts with."""

from __future__ import annotations

import dis
import functools
import inspect
import os
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..facts import global_names, outer_values
from ..messages.capture import CaptureRequest
from ..unpatch import see_through
from .request import span_code


@dataclass(frozen=True)
class Entry:
    """The program as it enters a region."""

    holder: types.CodeType  # the function or module that the region is, or is in
    code: types.CodeType  # the region's own
    namespace: dict[str, Any]
    local_names: tuple[str, ...]  # the names in `scope` that are not globals
    scope: dict[str, object]
    cwd: str
    assigned: tuple[str, ...] = ()  # by a span
    dispatcher: Any = None


def frame_entry(request: CaptureRequest, frame: types.FrameType) -> Entry:
    holder = frame.f_code
    own = (*holder.co_varnames, *holder.co_cellvars, *holder.co_freevars)
    if request.kind == "span":
        code, assigned = _span(request.project, request.file, request.first_line, request.last_line)
        outer = [name for name in global_names(code) if name not in (*own, *assigned)]
    else:
        code, assigned, outer = holder, (), [*global_names(holder), *holder.co_freevars]
    variables = frame.f_locals
    scope = {}
    for name in (*request.inputs, *outer):
        values = variables if name in own else frame.f_globals
        if name in values:
            scope[name] = values[name]
    local_names = tuple(name for name in scope if name in own)
    return Entry(holder, code, frame.f_globals, local_names, scope, os.getcwd(), assigned)


def line_of(frame: types.FrameType) -> int:
    """Signals arrive at the jump back to a loop's top, which has no line if it follows an `if`."""
    before = (line for start, _, line in frame.f_code.co_lines() if start <= frame.f_lasti)
    return frame.f_lineno or [0, *filter(None, before)][-1]


def dispatcher_entry(dispatcher: Any, args: Any, options: Any) -> Entry:
    function = dispatcher.py_func
    bound = inspect.signature(function).bind(*args, **options)
    bound.apply_defaults()
    scope = {**bound.arguments, **outer_values(function)}
    code = function.__code__
    local_names = (*bound.arguments, *code.co_freevars)
    return Entry(code, code, function.__globals__, local_names, scope, os.getcwd(), (), dispatcher)


@functools.cache
def _span(project: str, file: str, first: int, last: int) -> tuple[types.CodeType, tuple[str, ...]]:
    """Its code, and the names that it assigns."""
    code = span_code(see_through(Path(project, file).read_bytes()), file, first, last)
    assigned = {i.argval for i in dis.get_instructions(code) if i.opname == "STORE_NAME"}
    return code, tuple(sorted(assigned))
