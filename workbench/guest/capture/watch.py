"""Watch the calls of one region: count and time them all, and save a few."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..messages.capture import MID_CALL, CaptureRequest
from ..messages.variables import OUTPUTS_FOLDER
from . import instrument
from .choice import Chooser, SavedCall, duration_class
from .entry import Entry, dispatcher_entry, frame_entry
from .randomness import RandomUse
from .request import write_json
from .save import keep_file, save_call
from .signature import Signature, fingerprint, signature

ERROR_FILE = "error.txt"
ALWAYS_WATCHED_CALLS = 1000
OVERHEAD_SHARE = 0.01  # of the program's time, on top of these two
WATCHING_FLOOR_S = 0.2
INNER_CALL_S = 4e-6  # about what the watch costs a recursive call, which is too brief to time
SAVING_FLOOR_S = 3.0
ALWAYS_REPORTED_CALLS = 64
REPORT_EVERY_S = 0.05
UNWATCHED = contextlib.nullcontext()
_OWN_OUTPUTS = OUTPUTS_FOLDER.read_if_set()


@dataclass
class Tally:
    """One process's account of a region, as the workbench reads it."""

    calls: int = 0
    calls_s: float = 0.0
    callers: int = 0  # threads
    classes: dict[str, int] = field(default_factory=dict)  # by "kind raised duration_class"
    saved: list[SavedCall] = field(default_factory=list)
    overhead_s: float = 0.0
    held_up_s: float = 0.0  # the last caller, by the watching of every region
    retired: bool = False  # it stopped watching before the program ended
    drew_random: bool = False
    random_used_later: bool = False
    ended: bool = False  # it was watched until the process ended


class _Thread(threading.local):
    def __init__(self) -> None:
        self.visits: dict[Watcher, _Visit] = {}
        self.busy = False  # in our own code
        self.overhead_s = 0.0


_thread = _Thread()


class Watcher:
    def __init__(self, request: CaptureRequest, started: float) -> None:
        self.request = request
        self.started = started
        self.reset()

    def reset(self) -> None:
        """A forked child keeps its own account."""
        self.chooser = Chooser(Path(self.request.folder))
        self.tally = Tally(saved=self.chooser.saved)
        self.lock = threading.RLock()
        self._reported = 0.0
        self._watching_s = 0.0
        self.random = RandomUse()
        self._callers: set[int] = set()

    def at_frame(self, frame: types.FrameType) -> Any:
        """The context manager for one entry into the region, which `frame` is about to make."""
        if self in _thread.visits or self._is_under_unwatched(frame):  # recursion is one call
            self._watching_s += INNER_CALL_S
            is_costly = self._exceeds(self._watching_s, WATCHING_FLOOR_S)
            if is_costly and not (_thread.busy or self.tally.retired):
                with self.working():
                    self._retire(frame.f_code)
                    self.report()
            return UNWATCHED
        return self._visit(lambda: frame_entry(self.request, frame))

    def _is_under_unwatched(self, frame: types.FrameType) -> bool:
        """A call of the same function that began before the request came."""
        if not self.request.late or self.tally.calls:
            return False
        place = operator.attrgetter("co_firstlineno", "co_name", "co_filename")
        own, callers = place(frame.f_code), traceback.walk_stack(frame.f_back or frame)
        return any(place(each.f_code) == own for each, _ in callers if each is not frame)

    def _retire(self, code: types.CodeType) -> None:
        self.tally.retired = True
        if self.request.folder in instrument.requests:
            instrument.remove_watch(self.request, code)

    def save_running(self, enter: Callable[[], Entry]) -> None:
        """A call that is under way. It is neither counted nor timed."""
        if _thread.busy or self.tally.retired or (self.tally.saved and self.is_thrifty()):
            return
        with self.working(saving=True):
            if self.chooser.on_round(number := len(self.tally.saved)):
                entry, name = enter(), f"round-{os.getpid()}-{number}"
                self.tally.saved.append(saved := SavedCall(name, signature(entry.scope).kind))
                self.tally.callers = max(1, self.tally.callers)
                folder = Path(self.request.folder, name)
                about = {"kind": saved.kind, "reason": MID_CALL}
                save_call(self.request, entry, folder, entered_at=time.time(), held_up_s=0, **about)
        with self.working():
            self.report()

    def watch_dispatcher(self, dispatcher: Any) -> Any:
        """The object stays a dispatcher, so that other compiled functions can still call it."""
        plain = type(dispatcher)
        if not hasattr(dispatcher, "overloads"):  # Numba is switched off
            return dispatcher

        def call(this: Any, *args: Any, **options: Any) -> Any:
            with self._visit(lambda: dispatcher_entry(this, args, options)):
                return plain.__call__(this, *args, **options)

        members = {
            "__call__": call,
            "_reduce_class": lambda _: plain,
            "__module__": plain.__module__,
        }
        dispatcher.__class__ = type(plain.__name__, (plain,), members)
        return dispatcher

    def is_thrifty(self) -> bool:
        """The run that is being timed has been held up enough: save only what must be."""
        return self.request.live and self._exceeds(self.tally.overhead_s, SAVING_FLOOR_S)

    def count_entry(self) -> int:
        """The call's number."""
        self._callers.add(threading.get_ident())
        self.tally.callers = len(self._callers)
        self.tally.calls += 1
        return self.tally.calls

    def count(self, visit: _Visit, elapsed_s: float, raised: str | None) -> None:
        key = f"{visit.signature.kind} {raised or '-'} {duration_class(elapsed_s)}"
        self.tally.classes[key] = self.tally.classes.get(key, 0) + 1
        self.tally.calls_s += elapsed_s
        self.tally.held_up_s = _thread.overhead_s
        if self.tally.calls > ALWAYS_WATCHED_CALLS and self._exceeds(
            self._watching_s, WATCHING_FLOOR_S
        ):
            self._retire(visit.entry.holder)
        # A pool's workers are killed without warning, so the account cannot wait for the end.
        is_due = time.monotonic() - self._reported > REPORT_EVERY_S
        if is_due or visit.saved or self.tally.retired or self.tally.calls < ALWAYS_REPORTED_CALLS:
            self.report()

    def report(self) -> None:
        self._reported = time.monotonic()
        self.tally.drew_random = self.random.drew
        self.tally.random_used_later = self.random.used_later
        write_json(Path(self.request.folder, f"tally-{os.getpid()}.json"), asdict(self.tally))

    def finish(self) -> None:
        if self.tally.calls:
            with self.working():
                if not self.tally.retired:  # else the region's own draws would count
                    self.random.outside()
                    self.tally.ended = True
                self.tally.held_up_s = max(self.tally.held_up_s, _thread.overhead_s)
                self.report()

    @contextlib.contextmanager
    def working(self, saving: bool = False) -> Iterator[None]:
        """Our own work, which is timed apart and must never fail the program."""
        began, _thread.busy = time.perf_counter(), True
        try:
            with self.lock:
                yield
        except Exception as error:
            self.tally.retired = True
            with contextlib.suppress(OSError):
                Path(self.request.folder, ERROR_FILE).write_text(f"{type(error).__name__}: {error}")
        finally:
            spent_s, _thread.busy = time.perf_counter() - began, False
            _thread.overhead_s += spent_s
            self.tally.overhead_s += spent_s
            self._watching_s += 0.0 if saving else spent_s

    def _exceeds(self, spent_s: float, floor_s: float) -> bool:
        return spent_s > floor_s + OVERHEAD_SHARE * (time.time() - self.started)

    def _visit(self, enter: Callable[[], Entry]) -> Any:
        if self.tally.retired or _thread.busy or self in _thread.visits:
            return UNWATCHED
        visit: Any = UNWATCHED
        with self.working():
            visit = _Visit(self, enter())
        return visit


class _Visit:
    """One call, from entry to exit."""

    def __init__(self, watcher: Watcher, entry: Entry) -> None:
        self.watcher = watcher
        self.entry = entry
        self.signature: Signature = signature(entry.scope)
        self.saved: SavedCall | None = None
        self.opened: set[str] = set()
        self._entered_at, self._held_up_s = time.time(), _thread.overhead_s
        self._fingerprint = ""
        self._random = watcher.random.outside()
        self._number = watcher.count_entry()
        self._reason = watcher.chooser.on_entry(self.signature, self._number, watcher.is_thrifty())

    def __enter__(self) -> None:
        if self._reason:
            with self.watcher.working(saving=True):
                self._save(self._reason)
                self._fingerprint = fingerprint(self.entry.scope)
                self.watcher.report()
                _listen_for_files()
        _thread.visits[self.watcher] = self
        self._began = time.perf_counter() - _thread.overhead_s

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        elapsed_s = time.perf_counter() - _thread.overhead_s - self._began
        if _thread.visits.pop(self.watcher, None) is None:  # a forked child
            return
        watcher, raised, reason = self.watcher, error_type.__name__ if error_type else None, None
        with watcher.working():
            watcher.random.on_exit(self._random)
            watcher.chooser.count(elapsed_s)
            if self.saved:
                watcher.chooser.changes_inputs |= fingerprint(self.entry.scope) != self._fingerprint
            elif not self.opened and (raised or not watcher.is_thrifty()):
                reason = watcher.chooser.on_exit(self.signature, elapsed_s, raised)
        with watcher.working(saving=bool(reason)):
            if reason:
                self._save(reason)
            if self.saved:
                self.saved.elapsed_s, self.saved.raised = elapsed_s, raised
            watcher.count(self, elapsed_s, raised)

    def note_file(self, name: str, flags: int) -> None:
        if name not in self.opened:
            self.opened.add(name)
            if self.saved:
                request = self.watcher.request
                folder = Path(request.folder, self.saved.name)
                keep_file(request, folder, name, bool(flags & os.O_TRUNC), self.watcher.started)

    def _save(self, reason: str) -> None:
        request = self.watcher.request
        self.saved = SavedCall(f"call-{os.getpid()}-{self._number}", self.signature.kind)
        self.watcher.tally.saved.append(self.saved)
        save_call(
            request,
            self.entry,
            Path(request.folder, self.saved.name),
            kind=self.signature.kind,
            reason=reason,
            entered_at=self._entered_at,
            held_up_s=self._held_up_s,
        )


def forget_visits() -> None:
    _thread.visits.clear()


@functools.cache
def _listen_for_files() -> None:
    sys.addaudithook(_on_open)


def _on_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or _thread.busy or not _thread.visits or isinstance(arguments[0], int):
        return
    if _OWN_OUTPUTS and str(arguments[0]).startswith(_OWN_OUTPUTS):
        return
    for visit in list(_thread.visits.values()):
        with visit.watcher.working(saving=True):
            visit.note_file(os.path.realpath(os.fsdecode(arguments[0])), arguments[2])
