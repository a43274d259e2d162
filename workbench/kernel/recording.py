"""Record a cell while it runs in the kernel."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from workbench.errors import WorkbenchError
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
        if ptrace_obstacle() or not find_py_spy():
            run.save_info(replace(run.info(), sampler=SELF_SAMPLER))
            run.path(SPOOL_FOLDER).mkdir()
            stack.callback(shutil.rmtree, run.path(SPOOL_FOLDER), True)  # which ends its thread
        command = [sys.executable, "-P", "-m", __name__, str(run.folder), str(os.getpid()), script]
        recorder = stack.enter_context(
            subprocess.Popen(
                [*command, json.dumps(offsets)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,  # so that an interrupt is for the cell alone
            )
        )
        assert recorder.stdin and recorder.stdout
        if not (pid := recorder.stdout.readline()):
            raise WorkbenchError("The recorder did not start, so the cell was not run.")
        stack.callback(recorder.stdout.read)  # until it has saved the run
        allow_ptrace.admit(int(pid))
        stack.callback(allow_ptrace.admit, 0)
        recorder.stdin.write(b"start\n")
        recorder.stdout.readline()
        status, flush = 1, lambda: None
        if run.info().sampler == SELF_SAMPLER:
            flush = self_sampler.start(str(run.path(SPOOL_FOLDER)), int(pid))
        try:
            yield
            status = 0
        finally:
            flush()
            recorder.stdin.write(b"%d\n" % status)


def _record(run: Run, pid: int, script: str, offsets: Mapping[str, int]) -> None:
    """The other end. In the kernel's own process, its threads would take the GIL from the cell."""
    print(os.getpid(), flush=True)
    sys.stdin.readline()
    with hold_lock(run):
        info, cell = run.info(), _RunningCell(pid)
        sampler: Sampler = SpoolSampler(run.path(SPOOL_FOLDER), pid)
        if info.sampler != SELF_SAMPLER:
            sampler = SpySampler(find_py_spy() or "py-spy", pid, blocking=False)
        info = replace(info, target=replace(info.target, pid=pid), started_at=cell.started_at)
        recorder = Recorder(run, info, cell, _InScript(sampler, script, offsets))
        recorder.start(None, None)
        print(flush=True)
        cell.end(int(sys.stdin.readline() or 1))
        recorder.finish()


class _RunningCell(Program):
    """The process outlives it."""

    _status: int | None = None

    def end(self, status: int) -> None:
        self.wall_s, self._status = self.elapsed_s(), status
        self.ended.set()

    def is_exiting(self) -> bool:
        return self.ended.is_set()

    def exit_code(self) -> int | None:
        return self._status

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


if __name__ == "__main__" and os.fork() == 0:  # no child of the kernel, or it would be sampled too
    _record(Run(Path(sys.argv[1])), int(sys.argv[2]), sys.argv[3], json.loads(sys.argv[4]))
