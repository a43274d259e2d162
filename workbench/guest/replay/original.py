"""Rebuild a region's original code as something to call."""

from __future__ import annotations

import ast
import functools
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..capture.pickling import SOURCES_FOLDER, saved_code
from ..capture.request import find_span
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
        source = (folder / SOURCES_FOLDER / file).read_bytes()
        code = _span_code(source, first, last, *_span_shape(record, project))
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


def compiled_span(statements: list[ast.stmt], record: CallRecord, project: str) -> types.CodeType:
    """For `original_function`, other statements in the place of the span's own."""
    return _compiled(statements, *_span_shape(record, project))


def _span_shape(record: CallRecord, project: str) -> tuple[str, str | None]:
    """Its file, and the function that it is run in, unless it is at the top level."""
    request = record.request
    inputs = ", ".join(name for name in request.inputs if name in record.names)
    wrapper = f"def span({inputs}): return ({''.join(f'{name}, ' for name in request.outputs)})"
    return str(Path(project, request.file)), None if _is_top_level(record) else wrapper


@functools.cache
def _span_code(
    source: bytes, first: int, last: int, file: str, wrapper: str | None
) -> types.CodeType:
    statements, place = find_span(ast.parse(source), first, last)
    return _compiled(statements[place], file, wrapper)


def _compiled(statements: list[ast.stmt], file: str, wrapper: str | None) -> types.CodeType:
    if wrapper is None:
        return compile(ast.Module(statements, []), file, "exec", dont_inherit=True)
    module: Any = ast.increment_lineno(ast.parse(wrapper), statements[0].lineno - 1)
    module.body[0].body[:0] = statements
    constants = compile(module, file, "exec", dont_inherit=True).co_consts
    return next(constant for constant in constants if isinstance(constant, types.CodeType))
