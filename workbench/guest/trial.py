"""The hook for running a patch that is not written yet, and the original to hold it against."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.machinery
import importlib.util
import os
import random
import secrets
import sys
import types
from collections.abc import Sequence
from typing import Any

from .capture.instrument import enclose
from .clocks import run_clocks_fast
from .code_hooks import substitute_code
from .messages.trial import TRIAL, BoundedLoop, RoundedRegion
from .rounding import rounding
from .unpatch import PACKAGE_NAME, see_through

ROUNDING = "__gpubench_rounding__"  # a built-in, so that it follows functions into other processes


def install() -> None:
    settings = TRIAL.read()
    if settings.staged is not None:
        staged = _StagedFiles(settings.staged)
        substitute_code(staged.code_for)
        sys.meta_path.insert(0, staged)  # ahead of the package of an earlier patch
    if settings.rounded:
        setattr(builtins, ROUNDING, rounding)
        substitute_code(functools.partial(_with_rounding, settings.rounded))
    if settings.bounded:
        sys.settrace(_Bounder(settings.bounded).on_call)
    if settings.seeded:
        random.seed(0)
        vars(secrets)["randbits"] = random.Random(0).getrandbits  # where NumPy gets its seeds
    if settings.fast_clocks:
        run_clocks_fast(settings.project)


def _with_rounding(regions: Sequence[RoundedRegion], path: str) -> types.CodeType | None:
    if not (here := [region for region in regions if region.path == os.path.realpath(path)]):
        return None
    with open(path, "rb") as file:
        tree = ast.parse(see_through(file.read()), path)
    for region in here:
        manager = f"{ROUNDING}({region.direction!r})"
        enclose(tree, region.kind, region.first_line, region.last_line, manager)
    return compile(tree, path, "exec", dont_inherit=True)


class _Bounder:
    """It changes no code, since a port runs only while the code around it is unchanged."""

    def __init__(self, loop: BoundedLoop) -> None:
        self._loop = loop
        self._lines: set[int] = set()

    def on_call(self, frame: types.FrameType, *_: object) -> Any:
        loop, code = self._loop, frame.f_code
        if code.co_name != loop.holder or os.path.realpath(code.co_filename) != loop.path:
            return None
        # A function's own variables are never set where a port stands in for it.
        return None if self._lower(frame) or loop.kind == "function" else self._on_line

    def _on_line(self, frame: types.FrameType, *_: object) -> Any:
        if frame.f_lineno not in self._lines:
            self._lines.add(frame.f_lineno)
            self._lower(frame)
        return self._on_line

    def _lower(self, frame: types.FrameType) -> bool:
        from .replay.slots import lower_number

        if not any(
            lower_number(each, self._loop.cut) for each in (frame.f_locals, frame.f_globals)
        ):
            return False
        sys.settrace(None)
        open(self._loop.sign, "w").close()
        return True


class _StagedFiles:
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files  # where each is staged, by its place in the project
        self._names = set(map(os.path.basename, files))

    def code_for(self, path: str) -> types.CodeType | None:
        if staged := self._staged(path):
            with open(staged, "rb") as file:
                return compile(file.read(), path, "exec", dont_inherit=True)
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        """Finds the patch's package only where Python would, once it is written."""
        if not PACKAGE_NAME.fullmatch(package := name.rpartition(".")[2]):
            return None
        for folder in sys.path if path is None else path:
            if staged := self._staged(os.path.join(folder, package, "__init__.py")):
                return importlib.util.spec_from_file_location(name, staged)
        return None

    def _staged(self, path: str) -> str | None:
        """Asked at every import, inside the time that is measured: so it resolves few paths."""
        may_be_staged = os.path.basename(path) in self._names or os.path.islink(path)
        return self._files.get(os.path.realpath(path)) if may_be_staged else None
