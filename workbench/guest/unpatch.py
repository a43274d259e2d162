"""Find the lines that a patch put into a file, and take them out again.

They are known by their syntax, so a formatter may have been over them. This file is also copied
into every patch, so it imports the standard library alone.
"""

from __future__ import annotations

import ast
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

PACKAGE = "fast_ports"
PACKAGE_NAME = re.compile(rf"{PACKAGE}(_\d+)?")  # with a number where the plain name was taken
READ_AGAIN = "<read again>"  # the file name under which source is parsed here


class Site(NamedTuple):
    """A place where the program calls a switch."""

    package: str
    port: str
    node: ast.stmt | ast.expr  # the statement, or the decorator
    names: tuple[str, ...] = ()  # those that it passes, then those that it assigns
    span: Sequence[ast.stmt] = ()  # the original statements, if they were moved under it


def sites(tree: ast.AST) -> Iterator[Site]:
    for node in ast.walk(tree):
        for decorator in getattr(node, "decorator_list", ()):
            match decorator:
                case ast.Attribute(switch, "before") if found := _switch(switch):
                    yield Site(*found, decorator)
        match node:
            case ast.Expr(ast.Call(ast.Attribute(switch, "activate" | "attach"))):
                if found := _switch(switch):
                    yield Site(*found, node)
            case ast.If(ast.UnaryOp(ast.Not(), call), span, []):
                yield from _calling(node, call, [], span)
            case ast.If(ast.NamedExpr(ast.Name(held), call), [taken], span):
                match taken:
                    case ast.Return(result) if _is_result(result, held) and not span:
                        yield from _calling(node, call, [], [])
                    case ast.Assign([ast.Tuple(targets)], result) if span:
                        if _is_result(result, held):
                            yield from _calling(node, call, targets, span)


def package_imports(tree: ast.Module) -> Iterator[tuple[ast.Import | ast.ImportFrom, str]]:
    for node in tree.body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names = (alias.name for alias in node.names if not alias.asname)
            yield from ((node, name) for name in names if PACKAGE_NAME.fullmatch(name))


def without_ports(text: str, ports: Collection[str] | None = None) -> list[str]:
    """The lines of `text` without those ports, or without any. A line that has gone is ""."""
    lines = io.StringIO(text, newline="").readlines()
    if PACKAGE not in text:
        return lines
    tree = parsed(text)
    in_strings = string_continuations(tree)
    uses = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for site in sites(tree):
        if ports is None or site.port in ports:
            _take_out(site, lines, in_strings)
            uses.remove(site.package)
    for node, package in list(package_imports(tree)):
        if package not in uses:
            node.names = [alias for alias in node.names if alias.name != package]
            first, end = node.lineno - 1, node.end_lineno or 0
            if sum(n.lineno <= end and first < (n.end_lineno or 0) for n in tree.body) == 1:
                rest = ast.unparse(node) + newline_of(text) if node.names else ""
                lines[first:end] = [rest] + [""] * (end - first - 1)
                for index in () if rest else _gap_beside(node, tree.body, lines):
                    lines[index] = ""
    return lines


def with_gaps(lines: Sequence[str]) -> str:
    """The text with a blank line for each that has gone, so that the others keep their numbers."""
    newline = newline_of("".join(lines))
    return "".join(line or newline for line in lines)


def see_through(source: bytes) -> bytes:
    """A file as if it had never been patched, but on the line numbers that it has now."""
    if PACKAGE.encode() not in source:
        return source
    try:
        encoding = encoding_of(source)
        return with_gaps(without_ports(source.decode(encoding))).encode(encoding)
    except (SyntaxError, ValueError):  # Python says so when it comes to run the file
        return source


def parsed(text: str | bytes) -> ast.Module:
    """Python warned of the file's odd escapes when it first read it: once is enough."""
    warnings.filterwarnings("ignore", module=READ_AGAIN)
    return ast.parse(text, READ_AGAIN)


def encoding_of(source: bytes) -> str:
    return tokenize.detect_encoding(io.BytesIO(source).readline)[0]


def newline_of(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def string_continuations(tree: ast.AST) -> set[int]:
    """The indices of lines that begin inside a string."""
    return {
        index
        for node in ast.walk(tree)
        if isinstance(node, (ast.Constant, ast.JoinedStr))
        for index in range(node.lineno, node.end_lineno or 0)
    }


def _switch(node: ast.expr) -> tuple[str, str] | None:
    match node:
        case ast.Attribute(ast.Name(package), port) if PACKAGE_NAME.fullmatch(package):
            return package, port
    return None


def _is_result(node: ast.expr | None, held: str) -> bool:
    return node is not None and ast.unparse(node) == f"{held}.result"


def _calling(
    node: ast.If, call: ast.expr, targets: list[ast.expr], span: list[ast.stmt]
) -> Iterator[Site]:
    is_block = not span or (span[0].lineno > node.lineno and span[0].col_offset > node.col_offset)
    if isinstance(call, ast.Call) and (found := _switch(call.func)) and is_block:
        names = map(ast.unparse, [*call.args, *call.keywords, *targets])
        yield Site(*found, node, tuple(names), span)


def _gap_beside(node: ast.stmt, body: list[ast.stmt], lines: list[str]) -> Iterator[int]:
    """The blank lines that came with an import that stands apart from others."""
    at, first, end = body.index(node), node.lineno - 1, node.end_lineno or 0
    after = body[at + 1 : at + 2]
    if at and any(
        isinstance(n, (ast.Import, ast.ImportFrom)) and n.lineno == end + 1 for n in after
    ):
        return iter(())
    beside = range(first - 1, -1, -1) if at else range(end, len(lines))
    return itertools.takewhile(lambda index: not lines[index].strip(), beside)


def _take_out(site: Site, lines: list[str], in_strings: set[int]) -> None:
    first, end = site.node.lineno - 1, site.node.end_lineno or 0
    start = end
    if isinstance(site.node, ast.Expr) and next(filter(None, lines[end:]), "\n").isspace():
        above = max((index for index in range(first) if lines[index]), default=first)
        first = above if lines[above].isspace() else first  # it stood between blank lines
    if site.span:
        opening = site.span[0]
        start = min(n.lineno for n in [opening, *getattr(opening, "decorator_list", ())]) - 1
        moved_by = opening.col_offset - site.node.col_offset
        for index in set(range(first, end)) - in_strings:
            if lines[index].strip() and not lines[index][:moved_by].strip():
                lines[index] = lines[index][moved_by:]
    for index in range(first, start):
        if not lines[index].lstrip().startswith("#"):
            lines[index] = ""
