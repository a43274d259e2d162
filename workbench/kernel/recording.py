"""Record a cell while it runs in this very process."""

import contextlib
import os
import shutil
import signal
from collections.abc import Iterator, Mapping
from dataclasses import replace

from workbench.guest import allow_ptrace, self_sampler
from workbench.profile.control import hold_lock
from workbench.profile.process import Program
from workbench.profile.ptrace import ptrace_obstacle
from workbench.profile.recorder import Recorder
from workbench.profile.recording import SPOOL_FOLDER
from workbench.profile.samplers.interface import RawStack, SampledThread, Sampler, Seconds
from workbench.profile.samplers.pyspy import find_py_spy
from workbench.profile.samplers.spool import SpoolSampler
from workbench.profile.samplers.spy import SpySampler
from workbench.record.store import Run
from workbench.record.target import SELF_SAMPLER


@contextlib.contextmanager
def recording(run: Run, script: str, offsets: Mapping[str, int]) -> Iterator[None]:
    """`offsets` says how much lower the lines of each of the kernel's files are in `script`."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(hold_lock(run))
        info, pid, flush = run.info(), os.getpid(), lambda: None
        sampler: Sampler
        if (py_spy := find_py_spy()) and not ptrace_obstacle():
            allow_ptrace.admit(pid)
            stack.callback(allow_ptrace.admit, 0)
            sampler = SpySampler(py_spy, pid, blocking=False)
        else:
            (spool := run.path(SPOOL_FOLDER)).mkdir()
            stack.callback(shutil.rmtree, spool, ignore_errors=True)  # which ends its thread
            flush = self_sampler.start(str(spool), pid)
            info, sampler = replace(info, sampler=SELF_SAMPLER), SpoolSampler(spool, pid)
        cell = _RunningCell(pid)
        info = replace(info, target=replace(info.target, pid=pid), started_at=cell.started_at)
        recorder = Recorder(run, info, cell, _InScript(sampler, script, offsets))
        recorder.start(None, None)
        try:
            yield
            cell.status = 0
        finally:
            flush()
            cell.end()
            recorder.finish()


class _RunningCell(Program):
    """The process outlives it."""

    status = 1

    def end(self) -> None:
        self.wall_s = self.elapsed_s()
        self.ended.set()

    def is_exiting(self) -> bool:
        return self.ended.is_set()

    def exit_code(self) -> int | None:
        return self.status if self.ended.is_set() else None

    def stop(self) -> None:
        self.send_signal(signal.SIGINT)

    def _await_end(self) -> None:
        return


class _InScript:
    """A sampler that shows the cell as if its script ran, without the kernel around it."""

    def __init__(self, sampler: Sampler, script: str, offsets: Mapping[str, int]) -> None:
        self._sampler, self._script, self._offsets = sampler, script, offsets
        self.has_more, self.interrupt = sampler.has_more, sampler.interrupt

    def next_window(self, rate_hz: int) -> list[SampledThread]:
        threads = self._sampler.next_window(rate_hz)
        for thread in threads:
            thread.busy_s, thread.waiting_s = map(self._moved, (thread.busy_s, thread.waiting_s))
            thread.gil_s = thread.gil_s and self._moved(thread.gil_s)
        return [thread for thread in threads if thread.busy_s or thread.waiting_s]

    def _moved(self, seconds: Seconds) -> Seconds:
        moved: Seconds = {}
        for stack, time_s in seconds.items():
            if own := self._from_first_cell(stack):
                moved[own] = moved.get(own, 0.0) + time_s
        return moved

    def _from_first_cell(self, stack: RawStack) -> RawStack:
        start = next(
            (at for at, frame in enumerate(stack) if frame[1] in self._offsets), len(stack)
        )
        return tuple(
            (name, self._script, line + self._offsets[file])
            if file in self._offsets
            else (name, file, line)
            for name, file, line in stack[start:]
        )
