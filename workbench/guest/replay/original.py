"""Rebuild a region's original code as something to call."""

from __future__ import annotations

import ast
import functools
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..capture.pickling import SOURCES_FOLDER, saved_code
from ..capture.request import find_span, span_code
from ..messages.capture import CallRecord


def original_function(
    folder: Path, project: str, record: CallRecord, module: types.ModuleType
) -> types.FunctionType:
    """The function without its decorators, or a function that runs the span."""
    request = record.request
    file, first, last = request.file, request.first_line, request.last_line
    if request.kind == "function":
        code = saved_code(folder, project, file, *record.holder)
    else:
        source, path = (folder / SOURCES_FOLDER / file).read_bytes(), str(Path(project, file))
        if _is_top_level(record):
            code = span_code(source, path, first, last)
        else:
            inputs = tuple(name for name in request.inputs if name in record.names)
            code = _span_function(source, path, first, last, inputs, tuple(request.outputs))
    cells = tuple(types.CellType() for _ in code.co_freevars)
    return types.FunctionType(code, vars(module), None, None, cells)


def original_runner(
    function: types.FunctionType, record: CallRecord, dispatcher: Any
) -> Callable[..., Any]:
    if not _is_top_level(record):
        return dispatcher or function
    outputs, namespace = record.request.outputs, function.__globals__

    def run_at_top_level(*_: object) -> tuple[object, ...]:
        # As in the program, its variables are globals: slower, and seen by what it calls.
        exec(function.__code__, namespace)
        return tuple(namespace.get(name) for name in outputs)

    return run_at_top_level


def _is_top_level(record: CallRecord) -> bool:
    return record.holder[0] == "<module>"


@functools.cache
def _span_function(
    source: bytes,
    file: str,
    first: int,
    last: int,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> types.CodeType:
    returned = "".join(f"{name}, " for name in outputs)
    wrapper: Any = ast.parse(f"def span({', '.join(inputs)}): return ({returned})")
    ast.increment_lineno(wrapper, first - 1)
    statements, place = find_span(ast.parse(source), first, last)
    wrapper.body[0].body[:0] = statements[place]
    constants = compile(wrapper, file, "exec", dont_inherit=True).co_consts
    return next(constant for constant in constants if isinstance(constant, types.CodeType))
