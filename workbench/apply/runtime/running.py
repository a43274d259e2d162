"""Find the source of code that is running, and see whether a port was made from it.

A file may have been edited since it was loaded, and a notebook has none. So a text counts as the
source only if it compiles to the very code that runs.
"""

import __future__

import ast
import contextlib
import functools
import importlib.util
import linecache
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType
from typing import Any

from ports.source.digests import definitions_at, digest
from workbench.guest.unpatch import READ_AGAIN, Site, parsed, sites, with_gaps, without_ports

Origin = Mapping[str, Any]  # what a port was made from, as the patch states it
_TEXTS_KEPT = 16


class Source:
    def __init__(self, text: str) -> None:
        self._patched = parsed(text)
        self.sites = list(sites(self._patched))
        self.tree = parsed(with_gaps(without_ports(text))) if self.sites else self._patched
        self._compiled: dict[tuple[int, bool], set[CodeType]] = {}

    def compiles_to(self, code: CodeType) -> bool:
        future = code.co_flags & __future__.annotations.compiler_flag
        flags = future | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return code in self._codes(flags, False) or code in self._codes(flags, True)

    def _codes(self, flags: int, as_cell: bool) -> set[CodeType]:
        """IPython compiles a cell statement by statement, or under %%time all but its last."""
        if (flags, as_cell) not in self._compiled:
            body = self._patched.body
            units = [*([each] for each in body), body[:-1]] if as_cell else [body]
            modules = (ast.Module(unit, []) for unit in units)
            codes = (compile(m, READ_AGAIN, "exec", flags, dont_inherit=True) for m in modules)
            self._compiled[flags, as_cell] = {inner for each in codes for inner in _nested(each)}
        return self._compiled[flags, as_cell]

    def defines(self, name: str, expected: str) -> bool:
        """Whether it has, on any line, a function of that name with that digest."""
        name = name.rpartition(".")[2]
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
        lines = {
            node.lineno
            for node in ast.walk(self.tree)
            if isinstance(node, kinds) and getattr(node, "name", "<lambda>") == name
        }
        return any(digest(*definitions_at(self.tree, name, line)) == expected for line in lines)

    def holder_of(self, site: Site) -> ast.FunctionDef | ast.AsyncFunctionDef | ast.Module:
        """The function that a switch is in or on, without the patch's lines."""
        holders = [
            node
            for node in ast.walk(self._patched)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and (site.node in node.decorator_list or _is_within(site.node, node))
        ]
        found = holders and definitions_at(self.tree, holders[-1].name, holders[-1].lineno)
        return found[0] if found and not isinstance(found[0], ast.Lambda) else self.tree


source_in = functools.lru_cache(_TEXTS_KEPT)(Source)


def source_of(code: CodeType, saved: Iterable[bytes]) -> Source | None:
    """`saved` holds the program's files as they were when it started."""
    for text in _texts(code.co_filename, saved):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            text = importlib.util.decode_source(text) if isinstance(text, bytes) else text
            if (source := source_in(text)).compiles_to(code):
                return source
    return None


def region_change(source: Source, site: Site, origin: Origin) -> str | None:
    """How the code at a switch differs from the code that its port stands for."""
    holder, changed = source.holder_of(site), f"{origin['title']} has changed"
    if not site.span:
        above = [node for node in holder.body if node.lineno < site.node.lineno]
        is_first = all(
            isinstance(node, ast.Global | ast.Nonlocal) or _is_text(node) for node in above
        )
        return None if is_first and digest(holder, *site.names) == origin["digest"] else changed
    # Only a patch with a loop has this module.
    from ports.source.liveness import (  # type: ignore[import-not-found, unused-ignore]
        declared_outer,
        is_seen_midway,
        names_bound,
        needed_after,
        parameters,
    )

    blocks = ([node for node in block if _is_within(node, site.node)] for block in _blocks(holder))
    span = next(filter(None, blocks))
    if digest(*span, *site.names) != origin["digest"]:
        return changed
    if lacking := needed_after(span, holder.body) - {*origin["outputs"]}:
        return f"`{min(lacking)}` is now used after {origin['title']}"
    if isinstance(holder, ast.Module):
        return None
    if "parts" in origin and is_seen_midway(span, holder.body):
        return f"the code around {origin['title']} has changed"
    own = (names_bound(*holder.body) | {*parameters(holder)}) - declared_outer(holder.body)
    hidden = own & {*origin["outer"]}
    return f"`{min(hidden)}` is now a local variable" if hidden else None


def _texts(file: str, saved: Iterable[bytes]) -> Iterator[str | bytes]:
    try:
        with open(file, "rb") as opened:
            yield opened.read()
    except OSError:
        yield "".join(linecache.getlines(file))
    yield from saved
    ipython = sys.modules.get("IPython")
    if file.startswith("<") and (shell := ipython and ipython.get_ipython()):
        for cell in reversed(shell.history_manager.input_hist_raw):
            if cell.lstrip().startswith("%%"):  # which IPython keeps no lines for
                yield shell.transform_cell(cell.lstrip().partition("\n")[2])


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _blocks(holder: ast.AST) -> Iterator[list[ast.stmt]]:
    """Every list of statements, the outer ones first."""
    for node in ast.walk(holder):
        for _, field in ast.iter_fields(node):
            if isinstance(field, list) and field and isinstance(field[0], ast.stmt):
                yield field


def _is_within(inner: ast.stmt | ast.expr, outer: ast.stmt | ast.expr) -> bool:
    return outer.lineno <= inner.lineno <= (outer.end_lineno or 0)


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
