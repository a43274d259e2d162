"""Replay the original with a probe round each statement, to see what reaches it and what it costs.

    total += weigh(x)      becomes      with PROBES[7]:
                                            total += weigh(x)

A loop that has shown a few rounds is left early, so that the code after it is seen too. The numbers
are wrong from then on, but only their types and sizes are taken down.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import gc
import signal
import sys
import threading
import time
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import sandbox
from ..capture.pickling import SOURCES_FOLDER
from ..capture.rebuild import nested_code
from ..capture.request import find_span
from ..facts import describe_scope, project_path
from ..messages import observing
from ..messages.capture import CALL_FILE, CallRecord
from ..messages.observing import StatementRecord
from ..messages.wire import decode
from .call import Call, load_call
from .original import compiled_span

PROBES = "__gpubench_probes__"  # a built-in
DESCRIBED_ENTRIES = (1, 2, 32)  # types often change after a loop's first round
DESCRIBED_ROUNDS = (2, 32)
ITEMS = "<items>"  # as `ports.facts` has it
LOOP_S = 0.5  # after this, beside its longest round, a loop is left
CALL_S, LATE_LOOP_S = 5.0, 0.05  # after the first, a loop gets only the second, or one round
MOST_VALUES = 600_000  # described in all; a web of objects has thousands at each statement
CALIBRATION_ROUNDS = 200


class _TimeIsUp(BaseException):
    pass


@observing.observe.handler
def observe(calls: tuple[Path, ...], project: Path, limit_s: float) -> list[StatementRecord]:
    observer = _Observer(str(project))
    setattr(builtins, PROBES, observer.probes)
    for path in calls:
        call = load_call(path, project)
        observer.instrument(call, path)
        # With its loops cut short the code may well fail, and what was seen until then still holds.
        with contextlib.suppress(BaseException), sandbox.contained(), _time_limit(limit_s):
            observer.begin_call()
            call.run_original()
        if observer.values > MOST_VALUES:
            raise MemoryError("they reach too many objects to take them all down")
    return [probe.record for probe in observer.probes if probe.record.entries]


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _TimeIsUp

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)  # again and again, since it may be caught
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@dataclass(slots=True)
class _Running:
    probe: _Probe
    started: float
    events: int  # probes entered before it
    rounds: int = 0
    round_started: float = 0.0
    longest_round_s: float = 0.0


class _Probe:
    def __init__(self, observer: _Observer, record: StatementRecord, names: set[str]) -> None:
        self.record = record
        self.opens: tuple[str, int] | None = None  # the function whose first statement this is
        self.entries_in_call = self.rounds_in_call = 0
        self._items: object = None
        self._observer, self._names = observer, sorted(names)

    def __enter__(self) -> None:
        observer = self._observer
        if threading.get_ident() != observer.thread:
            return
        self.record.entries += 1
        self.entries_in_call += 1
        if self.entries_in_call in DESCRIBED_ENTRIES and self._names:
            occasion = f"{observer.calls}.{self.entries_in_call}"
            self.record.scopes[occasion] = self._described(sys._getframe(1), {})
        if self.opens and observer.running:
            callees = observer.running[-1].probe.record.callees
            if self.opens not in callees:
                callees.append(self.opens)
        observer.events += 1
        observer.running.append(_Running(self, observer.now(), observer.events))

    def __exit__(self, *exception: object) -> None:
        observer = self._observer
        if threading.get_ident() == observer.thread:
            now, ended = observer.now(), observer.running.pop()
            probing_s = (observer.events - ended.events) * observer.probe_s
            self.record.seconds += max(0.0, now - ended.started - probing_s)

    def over(self, iterable: Any) -> Any:
        """Told what a `for` runs over."""
        is_bar = type(iterable).__module__.startswith("tqdm.")
        items = getattr(iterable, "iterable", None) if is_bar else iterable
        self._items = items if type(items).__name__ in ("range", "list", "ndarray") else None
        return iterable

    def has_shown_enough(self) -> bool:
        """Asked of a loop at the top of each round."""
        observer = self._observer
        if threading.get_ident() != observer.thread:
            return False
        self.rounds_in_call += 1
        if self.rounds_in_call in DESCRIBED_ROUNDS:
            self.record.rounds.append(self._described(sys._getframe(1), {ITEMS: self._items}))
        now, loop = observer.now(), observer.running[-1]
        if loop.rounds:  # one round may draw a plot, and hide how brief the others are
            loop.longest_round_s = max(loop.longest_round_s, now - loop.round_started)
        loop.rounds, loop.round_started = loop.rounds + 1, now
        is_long = loop.rounds > 2 and now - loop.started - loop.longest_round_s > LOOP_S
        is_late = now - observer.call_started > CALL_S and now - loop.started > LATE_LOOP_S
        return is_long or (is_late and loop.rounds > 1)

    def _described(self, frame: types.FrameType, more: dict[str, object]) -> dict[str, Any]:
        observer, code, started = self._observer, frame.f_code, time.perf_counter()
        if observer.values > MOST_VALUES:
            raise _TimeIsUp
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        spaces = {name: frame.f_locals if name in own else frame.f_globals for name in self._names}
        scope = {name: space[name] for name, space in spaces.items() if name in space}
        thread, observer.thread = observer.thread, 0  # describing may run the user's properties
        try:
            observer.values += _count(described := describe_scope(scope | more, observer.project))
            return described
        finally:
            observer.thread = thread
            observer.describing_s += time.perf_counter() - started


def _count(described: dict[str, Any]) -> int:
    return sum(1 + _count(value.get("items", {})) for value in described.values())


class _Observer:
    def __init__(self, project: str) -> None:
        self.project, self.thread = project, threading.get_ident()
        self.probes: list[_Probe] = []
        self.running: list[_Running] = []
        self.calls = self.events = self.values = 0
        self.call_started = self.describing_s = self.probe_s = 0.0
        self._functions: dict[str, dict[object, types.CodeType]] = {}  # by file
        self._span: types.CodeType | None = None
        self.probe_s = min(self._time_probe() for _ in range(5))

    def now(self) -> float:
        return time.perf_counter() - self.describing_s

    def begin_call(self) -> None:
        self.calls, self.call_started = self.calls + 1, self.now()
        self.running.clear()
        for probe in self.probes:
            probe.entries_in_call = probe.rounds_in_call = 0

    def instrument(self, call: Call, folder: Path) -> None:
        record = decode(CallRecord, (folder / CALL_FILE).read_bytes())
        things, request = gc.get_objects(), record.request
        jitted = {t.py_func for t in things if type(t).__name__ == "CPUDispatcher"}
        for function in (t for t in things if type(t) is types.FunctionType and t not in jitted):
            code = function.__code__
            file = project_path(code.co_filename, self.project)
            if file and (source := folder / SOURCES_FOLDER / file).is_file():
                if file not in self._functions:
                    self._functions[file] = self._with_probes(source, file, code.co_filename)
                function.__code__ = self._functions[file].get(_identity(code), code)
        if request.kind == "span":
            if self._span is None:
                tree = ast.parse((folder / SOURCES_FOLDER / request.file).read_bytes())
                body, place = find_span(tree, request.first_line, request.last_line)
                self._span = compiled_span(
                    self._probed(body[place], request.file), record, self.project
                )
            call.original_function.__code__ = self._span

    def _with_probes(self, source: Path, file: str, path: str) -> dict[object, types.CodeType]:
        tree = ast.parse(source.read_bytes())
        self._probe_functions(tree, file)
        try:
            codes = list(nested_code(compile(tree, path, "exec", dont_inherit=True)))
        except SyntaxError:  # the probes doubled a nesting that was deep already
            return {}
        return {_identity(code): code for code in codes if not code.co_name.startswith("<")}

    def _probe_functions(self, node: ast.AST, file: str) -> None:
        if not isinstance(node, ast.FunctionDef):
            for child in ast.iter_child_nodes(node):
                self._probe_functions(child, file)
        elif not any(isinstance(inner, (ast.Yield, ast.YieldFrom)) for inner in ast.walk(node)):
            first = len(self.probes)
            node.body = self._probed(node.body, file)
            self.probes[first].opens = file, node.lineno

    def _probed(self, body: list[ast.stmt], file: str) -> list[ast.stmt]:
        probed = []
        for node in body:
            probe = f"{PROBES}[{len(self.probes)}]"
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            record = StatementRecord(file, node.lineno, node.col_offset)
            self.probes.append(_Probe(self, record, names))
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self._probe_functions(node, file)
            else:
                for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                    for field in ("body", "orelse", "finalbody"):
                        if hasattr(part, field):
                            setattr(part, field, self._probed(getattr(part, field), file))
            if isinstance(node, ast.For):
                told = _at(node, f"{probe}.over()").value
                told.args, node.iter = [node.iter], told
            if isinstance(node, (ast.For, ast.While)):
                node.body.insert(0, _at(node, f"if {probe}.has_shown_enough(): break"))
            probed.append(around := _at(node, f"with {probe}: pass"))
            around.body = [node]
        return probed

    def _time_probe(self) -> float:
        probe, started = _Probe(self, StatementRecord("", 0, 0), set()), time.perf_counter()
        for _ in range(CALIBRATION_ROUNDS):
            with probe:
                pass
        return (time.perf_counter() - started) / CALIBRATION_ROUNDS


def _identity(code: types.CodeType) -> object:
    return code.co_name, code.co_firstlineno, code.co_freevars


def _at(place: ast.stmt, source: str) -> Any:
    return ast.increment_lineno(ast.parse(source), place.lineno - 1).body[0]
