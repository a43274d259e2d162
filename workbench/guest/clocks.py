"""Give the user's code other clocks. Libraries keep the real ones, so their timeouts hold."""

from __future__ import annotations

import ctypes
import datetime
import functools
import gc
import pkgutil
import sys
import time
from collections.abc import Callable
from typing import Any

from .facts import project_path

CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
FAST_CLOCK_RATE = 1013  # enough to show in any number of digits
STEP_S = 2.0**-10  # sums of it are exact, however they are rounded
STEP_NS = round(STEP_S * 1e9)


def run_clocks_fast(project: str) -> None:
    """Every time that the program prints is then sure to differ from another run's."""

    def fast(name: str, clock: Callable[..., Any]) -> Callable[..., Any]:
        start = clock()
        return lambda *args, **kw: clock(*args, **kw) + (clock() - start) * FAST_CLOCK_RATE

    _replace(project, fast)


class SteppedClocks:
    """Each reading is one step after the last, so two replays of a call see the same times."""

    def __init__(self, project: str) -> None:
        self.now_s = 0.0
        _replace(project, self._stepped)

    def _stepped(self, name: str, clock: Callable[..., Any]) -> Callable[..., Any]:
        if name == "now":
            return lambda tz=None: datetime.datetime.fromtimestamp(self._step(), tz)
        return (
            (lambda: round(self._step() / STEP_S) * STEP_NS) if name.endswith("_ns") else self._step
        )

    def _step(self) -> float:
        self.now_s += STEP_S
        return self.now_s


@functools.cache
def stepped_clocks(project: str) -> SteppedClocks:
    """They are put in place once for a process."""
    return SteppedClocks(project)


def _replace(project: str, make: Callable[[str, Any], Callable[..., Any]]) -> None:
    for name in (*CLOCKS, *(f"{clock}_ns" for clock in CLOCKS)):
        clock = getattr(time, name)
        setattr(time, name, _UsersClock(f"time:{name}", make(name, clock), project))
    # A subclass in its place would break compiled libraries, so change the type itself.
    methods, now = gc.get_referents(vars(datetime.datetime))[0], datetime.datetime.now
    methods["now"] = _UsersClock("datetime:datetime.now", make("now", now), project)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))


class _UsersClock:
    """The caller is known by its globals, which a port's host code shares with the program."""

    def __init__(self, name: str, other: Callable[..., Any], project: str) -> None:
        self._name, self._real = name, pkgutil.resolve_name(name)
        self._other, self._project = other, project
        self._is_users: dict[str | None, bool] = {}  # by file

    def __call__(self, *args: Any, **options: Any) -> Any:
        caller = sys._getframe(1)
        if (file := caller.f_globals.get("__file__")) not in self._is_users:
            self._is_users[file] = bool(project_path(file, self._project))
        is_users = self._is_users[file] or caller.f_code.co_filename == "<timeit-src>"
        return (self._other if is_users else self._real)(*args, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)
