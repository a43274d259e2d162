"""Run one side once, contained and with poisoned memory, and take down all that it did."""

from __future__ import annotations

import dis
import itertools
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
import types
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .. import replay, sandbox
from ..facts import project_path
from ..messages.compare import (
    Replay,
    Replayed,
)
from .figures import take_open_figures
from .outcome import ArrayStore, Outcome, digest_of, digest_of_text
from .output import Printed, add_files
from .poison import poisoned_host_memory
from .snapshot import Snapshot, type_name
from .stand_ins import stand_in_for

RESULT = "result"
MAX_YIELDED = 10_000_000
NOT_THE_CODES_OWN = (sandbox.EffectBlocked, replay.Unreplayable, MemoryError)


class Recording:
    def __init__(self, call: replay.Call, request: Replay, store: ArrayStore) -> None:
        self.call = call
        stand_in = stand_in_for(request.case.rules, call)
        self.before = Snapshot(store.keep_input, stand_in)
        self.after = Snapshot(store.keep, stand_in)
        self.error: BaseException | None = None
        self.elapsed_s = 0.0
        self.drew: dict[str, str] = {}  # each global generator that it advanced, and to where
        self._request = request
        _add_state(self.before, call)
        self.before.note_shared_memory({})

    def run(self, side: Callable[[], Any]) -> None:
        folder = tempfile.mkdtemp(dir=self._request.scratch)
        printed, generators = Printed(os.path.join(folder, "stdout")), _generator_states()
        try:
            with (
                printed.recording(),
                sandbox.contained() as files,
                poisoned_host_memory(),
            ):
                result = self._attempt(side)
            ended = _generator_states()
            self.drew = {
                name: ended[name] for name in generators if ended[name] != generators[name]
            }
            try:
                self._take_down(result, printed, files)
            except Exception as error:  # which says nothing about whether it is right
                raise replay.Unreplayable(f"its result cannot be read ({error!r})") from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def outcome(self) -> Outcome:
        return Outcome(self.before.leaves, self.after.leaves)

    def report(self) -> Replayed:
        report = Replayed(self._request.out, elapsed_s=self.elapsed_s, drew=self.drew)
        if self.error is None:
            return report
        message = f"{type(self.error).__name__}: {self.error}".splitlines()[0]
        return replace(
            report, raised=message, detail="".join(traceback.format_exception(self.error))
        )

    def written(self) -> list[str]:
        """The names in the call's scope whose values changed."""
        outcome = self.outcome()
        changed = [path for path in outcome.after if outcome.changed(path)]
        roots = {path.partition(".")[0].partition("[")[0] for path in changed}
        return [name for name in self.call.scope if _root(name) in roots]

    def raised_on_purpose(self) -> bool:
        """By a `raise` of the user's, and not by a library that was given inputs it cannot take."""
        if self.error is None or isinstance(self.error, AssertionError):
            return False
        *_, (frame, _) = traceback.walk_tb(self.error.__traceback__)
        operation = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        is_users = project_path(frame.f_code.co_filename, self._request.project) is not None
        return is_users and operation == "RAISE_VARARGS"

    def _attempt(self, side: Callable[[], Any]) -> Any:
        started = time.perf_counter()
        try:
            return _drained(side())
        except NOT_THE_CODES_OWN:
            raise
        except (Exception, SystemExit) as error:
            self.error = error
            return None
        finally:
            self.elapsed_s = time.perf_counter() - started

    def _take_down(self, result: Any, printed: Printed, files: sandbox.Effects) -> None:
        after = self.after
        if isinstance(self.error, SystemExit):
            after.add("exception", f"SystemExit({self.error.code!r})")
        elif self.error is not None:
            after.add("exception", type_name(self.error))
        _add_state(after, self.call)
        if self.error is None:
            after.add(RESULT, result)
        after.note_shared_memory(self.before.arrays)
        for number, figure in enumerate(take_open_figures(), 1):
            after.add(f"figure {number}", figure)
        printed.add_to(after)
        written = {self._file_name(path): content for path, content in files.written.items()}
        add_files(after, written, self._request.scratch)
        for path in files.deleted:
            after.add(self._file_name(path), "(deleted)")

    def _file_name(self, path: str) -> str:
        return f"file {path.removeprefix(self._request.project + os.sep)}"


def _root(name: str) -> str:
    """An input's path, kept apart from those of what the run produces."""
    return f"({name})" if name in (RESULT, "exception", "stdout", "stderr") else name


def _add_state(snapshot: Snapshot, call: replay.Call) -> None:
    state = call.state()
    for name in (*call.parameters, *sorted(state.keys() - set(call.parameters))):
        snapshot.add(_root(name), state[name])


def _drained(result: Any) -> Any:
    """A generator has done nothing until it is read."""
    if not isinstance(result, (types.GeneratorType, map, filter, zip)):
        return result
    items = list(itertools.islice(result, MAX_YIELDED + 1))
    if len(items) > MAX_YIELDED:
        raise replay.Unreplayable(f"it yields more than {MAX_YIELDED:,} values")
    return types.SimpleNamespace(yielded=items)


def _generator_states() -> dict[str, str]:
    states = {
        "random": digest_of_text(repr(random.getstate())),
        "numpy.random": digest_of_text(
            repr([np.ravel(part).tolist() for part in np.random.get_state()])
        ),
    }
    if torch := sys.modules.get("torch"):
        states["torch"] = digest_of(torch.get_rng_state().numpy())
    return states
