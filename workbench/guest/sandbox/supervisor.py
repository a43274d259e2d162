"""Trace a program and all that it starts, and answer the system calls that its filter stops."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import signal
import time
from typing import NoReturn

from ..messages.sandbox import DENIED_FILE, REPORT_FILE, REQUEST_FILE, Backdrop, Settings
from . import kernel, syscalls
from .changes import Changes
from .files import Files
from .first_run import FirstRun
from .outside import Outside
from .overlay import Overlay
from .places import Caches
from .tracee import Answer, Denied, Refused, Rewrite, Tracee

_CONTINUE, _UNTIL_RETURN, _SEIZE, _LISTEN = 7, 24, 0x4206, 0x4208
# Mark system call stops; follow fork, vfork, clone and exec; stop for seccomp; die with us.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_EXEC_EVENT, _SECCOMP_EVENT, _STOP_EVENT = 4, 7, 128
_RETURNED = signal.SIGTRAP | 0x80
_ALL_THREADS = 0x40000000
_STEPS = ("begin", "end")


class _TimeUp(Exception):
    pass


class Supervisor:
    def __init__(self, settings: Settings, pid: int) -> None:
        self._settings, self._pid = settings, pid
        caches, span = Caches(), settings.first_run
        first_run = span and FirstRun(span, settings.hides_leftovers, settings.direct, caches)
        self._overlay = Overlay(settings, first_run)
        self._changes = Changes(self._overlay, caches)
        self._threads = {pid}
        files = Files(self._overlay)
        outside = Outside(settings, files, self._threads)
        self._handlers = {
            syscall.number: (handler.answer, syscall)
            for handler, table in ((files, syscalls.FILES), (outside, syscalls.OUTSIDE))
            for syscall in table.values()
        }
        self._steps = {f"{settings.control}/{step}": step for step in _STEPS}
        self._rewritten: dict[int, tuple[Tracee, Rewrite]] = {}
        self._denied: list[str] = []
        self._held_up_s = 0.0
        kernel.call("ptrace", _SEIZE, pid, 0, _OPTIONS)

    def run(self) -> int:
        """Until the program ends. Returns its wait status."""
        began = time.monotonic()
        while (status := self._next_event()) is None:
            pass
        elapsed_s = time.monotonic() - began - self._held_up_s
        if self._settings.linger_s and not os.WIFSIGNALED(status):
            self._let_others_finish()
        self._report(elapsed_s)
        return status

    def _let_others_finish(self) -> None:
        signal.signal(signal.SIGALRM, _time_up)
        signal.setitimer(signal.ITIMER_REAL, self._settings.linger_s)
        try:
            while True:
                self._next_event()
        except ChildProcessError:
            signal.setitimer(signal.ITIMER_REAL, 0)
        except _TimeUp:
            self._deny("leaves a process running")

    def _next_event(self) -> int | None:
        tid, status = os.waitpid(-1, _ALL_THREADS)
        if not os.WIFSTOPPED(status):
            self._threads.discard(tid)
            self._rewritten.pop(tid, None)
            return status if tid == self._pid else None
        self._threads.add(tid)
        began = time.monotonic()
        with contextlib.suppress(ProcessLookupError):  # it was killed meanwhile
            request, passed_on = self._handle(tid, status >> 16, os.WSTOPSIG(status))
            self._held_up_s += time.monotonic() - began if tid == self._pid else 0.0
            kernel.call("ptrace", request, tid, 0, passed_on)
        return None

    def _handle(self, tid: int, event: int, number: int) -> tuple[int, int]:
        """How the thread goes on, and with which signal."""
        if event == _SECCOMP_EVENT:
            return self._enter_call(Tracee(tid)), 0
        if number == _RETURNED:
            if rewritten := self._rewritten.pop(tid, None):
                rewritten[0].restore(rewritten[1])
        elif event == _EXEC_EVENT:
            self._rewritten.pop(tid, None)
        elif event == _STOP_EVENT and number != signal.SIGTRAP:
            return _LISTEN, 0
        elif not event:
            return _CONTINUE, number
        return _CONTINUE, 0

    def _enter_call(self, tracee: Tracee) -> int:
        try:
            answer = self._answer(tracee)
            if isinstance(answer, Rewrite):
                tracee.rewrite(answer)
                self._rewritten[tracee.tid] = tracee, answer
                return _UNTIL_RETURN
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._deny(f"cannot be given its files ({error.strerror})")
            answer = -(error.errno or errno.EIO)
        if answer is not None:
            tracee.skip(answer)
        return _CONTINUE

    def _answer(self, tracee: Tracee) -> Answer:
        if tracee.number not in self._handlers:  # stopped by a filter of the program's own
            return -errno.ENOSYS
        handler, syscall = self._handlers[tracee.number]
        try:
            if syscall in _ASKING and (
                step := self._steps.get(tracee.path(syscall.arguments.index("p")))
            ):
                return self._take_step(step)
            return handler(tracee, syscall)
        except Denied as denied:
            if self._settings.allow_effects and not isinstance(denied, Refused):
                return None
            self._deny(str(denied))
            return -errno.EPERM

    def _take_step(self, step: str) -> int:
        if step == "begin":
            self._overlay.end_call()
            self._changes.collect()  # for what imports have cached since the last call
            with open(f"{self._settings.control}/{REQUEST_FILE}", "rb") as request:
                backdrop = json.load(request)
            self._overlay.begin_call(backdrop and Backdrop(**backdrop))
            self._denied.clear()
        else:
            self._report()
            self._overlay.end_call()
        return 0

    def _deny(self, effect: str) -> None:
        if effect not in self._denied:
            self._denied.append(effect)
            with open(f"{self._settings.control}/{DENIED_FILE}", "ab") as notes:
                notes.write(os.fsencode(effect.replace("\n", " ") + "\n"))

    def _report(self, elapsed_s: float = 0.0) -> None:
        effects = self._changes.collect()
        effects.denied, effects.elapsed_s = self._denied, elapsed_s
        with open(f"{self._settings.control}/{REPORT_FILE}", "w") as report:
            json.dump(vars(effects), report)


_ASKING = [syscalls.FILES[name] for name in ("access", "faccessat", "faccessat2")]


def _time_up(*_: object) -> NoReturn:
    raise _TimeUp
