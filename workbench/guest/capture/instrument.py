"""Compile the user's files with a watch around each requested region, on the same line numbers.

Nothing is traced, so the rest of the program runs at its usual speed.
"""

from __future__ import annotations

import ast
import gc
import os
import types
from pathlib import Path
from typing import Any

from ..messages.capture import CaptureRequest
from ..unpatch import see_through
from .rebuild import code_by_place, nested_code
from .request import find_span

WATCH = "__gpubench_watch__"  # a built-in, so that it follows functions into other processes
# A function may be pickled, and run on a cluster's worker that has none of our hooks.
_WATCH_IF_ANY = (
    f"(__import__('builtins').__dict__.get({WATCH!r}) or __import__('contextlib').nullcontext)"
)
_LIBRARY = os.path.join(os.path.dirname(os.path.realpath(ast.__file__)), "")

requests: dict[str, CaptureRequest] = {}  # by folder


def instrumented(path: str) -> types.CodeType | None:
    """The code of a file that holds requested regions, or a patch's lines, which are left out."""
    real = os.path.realpath(path)
    here = [r for r in requests.values() if os.path.realpath(f"{r.project}/{r.file}") == real]
    if not here and (real.startswith(_LIBRARY) or "-packages/" in real):
        return None
    try:
        source = Path(path).read_bytes()
        if (original := see_through(source)) is source and not here:
            return None
        tree = ast.parse(original, path)
        for request in sorted(here, key=lambda r: r.last_line - r.first_line):
            _add_watch(tree, request)
        return compile(tree, path, "exec", dont_inherit=True)
    except (OSError, SyntaxError, LookupError):  # edited meanwhile: Python reports it as it would
        return None


def instrument_running(request: CaptureRequest) -> list[Any]:
    """Swap the code of a function that is already defined. Returns its Numba dispatchers."""
    path = os.path.realpath(f"{request.project}/{request.file}")
    dispatchers = []
    for thing in gc.get_objects():
        if type(thing) is types.FunctionType and not request.compiled:
            if _holds(thing.__code__, request, path):
                _swap(thing, instrumented(thing.__code__.co_filename))
        elif type(thing).__name__ == "CPUDispatcher" and _holds(
            thing.py_func.__code__, request, path
        ):
            dispatchers.append(thing)
    return dispatchers if request.compiled else []


def remove_watch(request: CaptureRequest, code: types.CodeType) -> None:
    """Give the functions that run `code` their speed back."""
    requests.pop(request.folder, None)
    source = see_through(Path(code.co_filename).read_bytes())
    plain = next(iter(code_by_place(source, code.co_filename).values()))[0]
    replacement = instrumented(code.co_filename) or plain
    for function in gc.get_referrers(code):
        if isinstance(function, types.FunctionType):
            _swap(function, replacement)


def _holds(code: types.CodeType, request: CaptureRequest, path: str) -> bool:
    if code.co_firstlineno > request.first_line or os.path.basename(
        code.co_filename
    ) != os.path.basename(path):
        return False
    lines = [line for inner in nested_code(code) for _, _, line in inner.co_lines() if line]
    return max(lines) >= request.first_line and os.path.realpath(code.co_filename) == path


def _swap(function: types.FunctionType, module: types.CodeType | None) -> None:
    def identity(code: types.CodeType) -> tuple[object, ...]:
        return code.co_name, code.co_firstlineno, code.co_freevars

    for code in nested_code(module) if module else ():
        if identity(code) == identity(function.__code__) and code.co_name != "<lambda>":
            function.__code__ = code


def _add_watch(tree: ast.Module, request: CaptureRequest) -> None:
    if request.compiled and request.kind != "span":
        _decorate(_function_on(tree, request.first_line), request)
    else:
        watch = f"{_WATCH_IF_ANY}({request.folder!r})"
        enclose(tree, request.kind, request.first_line, request.last_line, watch)


def enclose(tree: ast.Module, kind: str, first_line: int, last_line: int, manager: str) -> None:
    """Put a region's statements into `with manager:`."""
    if kind == "span":
        body, place = find_span(tree, first_line, last_line)
    else:
        function = _function_on(tree, first_line)
        body = function.body
        has_docstring = ast.get_docstring(function) is not None and len(body) > 1
        place = slice(int(has_docstring), None)
    block: Any = _located(f"with {manager}: pass", first_line)
    block.body, block.end_lineno = body[place], last_line
    body[place] = [block]


def _function_on(tree: ast.Module, line: int) -> ast.FunctionDef:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.lineno == line:
            return node
    raise LookupError(f"no function on line {line}")


def _decorate(function: ast.FunctionDef, request: CaptureRequest) -> None:
    """Go just outside the innermost decorator, which is Numba's."""
    line = function.decorator_list[-1].lineno
    decorator: Any = _located(f"{WATCH}({request.folder!r}, dispatcher=True)", line)
    function.decorator_list.insert(-1, decorator.value)


def _located(source: str, line: int) -> ast.stmt:
    return ast.increment_lineno(ast.parse(source), line - 1).body[0]
