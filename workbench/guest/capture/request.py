"""Find the span that the workbench asks for, and write what it reads."""

from __future__ import annotations

import ast
import functools
import types
from pathlib import Path
from typing import Any

from ..messages.wire import encode


def write_json(path: Path, content: object) -> None:
    """Readers see the whole file or none."""
    temporary = path.with_name(f".{path.name}")
    temporary.write_text(encode(content))
    temporary.replace(path)


def find_span(tree: ast.AST, first: int, last: int) -> tuple[list[ast.stmt], slice]:
    """The outermost list of statements that holds a span, and the span's place in it."""
    for node in ast.walk(tree):
        for _, body in ast.iter_fields(node):
            statements: list[Any] = body if isinstance(body, list) else []
            inside = [
                index
                for index, item in enumerate(statements)
                if isinstance(item, ast.stmt)
                and first <= item.lineno <= (item.end_lineno or 0) <= last
            ]
            if inside:
                return statements, slice(inside[0], inside[-1] + 1)
    raise LookupError(f"no statement on lines {first} to {last}")


@functools.cache
def span_code(source: bytes, file: str, first: int, last: int) -> types.CodeType:
    """A span by itself, compiled as the top level of a module."""
    statements, place = find_span(ast.parse(source), first, last)
    return compile(ast.Module(statements[place], []), file, "exec", dont_inherit=True)
