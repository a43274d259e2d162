"""Starts the program, or attaches to it, and records it from this process."""

import contextlib
import functools
import os
import shutil
import signal
import threading
from dataclasses import replace
from typing import Any, BinaryIO

from workbench.guest.messages import variables
from workbench.profile.options import LaunchOptions
from workbench.profile.process import Program
from workbench.profile.program import guest_environment
from workbench.profile.ptrace import yama_scope
from workbench.profile.ranks import await_other_ranks, merge_info, own_part
from workbench.profile.recorder import Recorder
from workbench.profile.samplers.interface import Sampler
from workbench.profile.samplers.pyspy import find_py_spy
from workbench.profile.samplers.spool import SpoolSampler
from workbench.profile.samplers.spy import SpySampler
from workbench.profile.signals import forwarding_signals
from workbench.record.store import Run
from workbench.record.target import SELF_SAMPLER, RunInfo
from workbench.record.trace import TRACE_FOLDER

SPOOL_FOLDER = ".spool"


class LocalRecording:
    """With `terminal`, the two sides of a pty, the program runs there instead of on our streams."""

    def __init__(
        self,
        run: Run,
        options: LaunchOptions,
        lock: BinaryIO,
        terminal: tuple[int, int] | None = None,
    ) -> None:
        self._run, self._part, self._lock = run, own_part(run), lock
        info = self._part.info()
        self._attached = info.target.attached
        self._spool = self._part.path(SPOOL_FOLDER)
        self._program = self._start_program(info, options, terminal)
        target = replace(info.target, pid=self._program.pid)
        info = replace(info, target=target, started_at=self._program.started_at)
        self._recorder = Recorder(run, info, self._program, self._sampler(info, options))
        self._signals = contextlib.ExitStack()
        self._handle_signals()
        type_input = functools.partial(os.write, terminal[0]) if terminal else None
        self._recorder.start(options.duration_s, type_input)

    def wait(self) -> RunInfo:
        """Until the recording is over: the program has ended, or `duration_s` has passed."""
        with self._signals:
            self._recorder.finish()
        self._lock.close()
        shutil.rmtree(self._spool, ignore_errors=True)
        if self._part is not self._run:
            with contextlib.suppress(OSError):
                merge_info(self._run)
            if self._program.exit_code() == 0:  # a failure must reach the launcher at once
                await_other_ranks(self._run)
        return self._part.info()

    def wait_for_exit(self) -> int | None:
        """The exit code of a program that we started, even if it outlasts the recording."""
        if not self._attached and not self._program.ended.is_set():
            self._handle_signals()
            with self._signals:
                self._program.ended.wait()
        exit_code = self._program.exit_code()
        if exit_code is not None and (info := self._part.info()).target.exit_code is None:
            with contextlib.suppress(OSError):
                self._part.save_info(
                    replace(info, target=replace(info.target, exit_code=exit_code))
                )
        return exit_code

    def _start_program(
        self, info: RunInfo, options: LaunchOptions, terminal: tuple[int, int] | None
    ) -> Program:
        if options.pid is not None:
            return Program(options.pid)
        streams: dict[str, Any] = {}
        if terminal:
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal[1])
            streams["start_new_session"] = True
        return Program.start(info.target, self._environment(info, options), **streams)

    def _environment(self, info: RunInfo, options: LaunchOptions) -> dict[str, str]:
        env = {**os.environ, **options.env, **variables.RECORDER_PID.holding(os.getpid())}
        env["GPUBENCH_PORTS"] = "off"  # of a patched program, it is the original that is ported
        hooks = variables.HOOKS.read_if_set(options.env) or []
        if info.sampler == SELF_SAMPLER:
            self._spool.mkdir()
            env |= variables.SPOOL_FOLDER.holding(str(self._spool))
            hooks.append("self_sampler")
        elif yama_scope() == 1:
            hooks.insert(0, "allow_ptrace")
        if options.device is not None:
            from workbench.gauges.selection import device_environment

            env |= device_environment(options.device)
        if options.gpu_trace:
            folder = self._run.path(TRACE_FOLDER)
            folder.mkdir(exist_ok=True)
            env |= variables.TRACE_FOLDER.holding(str(folder))
            env |= variables.TRACE_PROJECT.holding(info.target.project)
            hooks.append("trace")
        return guest_environment(hooks, env)

    def _sampler(self, info: RunInfo, options: LaunchOptions) -> Sampler:
        if info.sampler == SELF_SAMPLER:
            return SpoolSampler(self._spool, self._program.pid)
        return SpySampler(find_py_spy() or "py-spy", self._program.pid, options.blocking)

    def _handle_signals(self) -> None:
        """Until `_signals` is closed, they go to our own program, or detach from another."""
        if threading.current_thread() is not threading.main_thread():
            return
        if not self._attached:
            self._signals.enter_context(forwarding_signals(self._program))
            return
        for number in (signal.SIGINT, signal.SIGTERM):
            previous = signal.signal(number, lambda *_: self._recorder.stop_recording())
            self._signals.callback(signal.signal, number, previous)
