"""The process being recorded: one that we started, or one that was already running."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from workbench.errors import WorkbenchError
from workbench.profile.program import program_command
from workbench.record.target import Target

ATTACHED_POLL_S = 0.05
STOP_GRACE_S = 2.0
# Places in /proc/PID/stat, after the command's name: its own, and with the children it waited for.
OWN_TICKS, ALL_TICKS = slice(11, 13), slice(11, 15)


def queued_s(pid: int) -> float | None:
    """How long a process's main thread has waited for a core."""
    try:
        with open(f"/proc/{pid}/schedstat", "rb") as counts:
            return int(counts.read().split()[1]) / 1e9
    except OSError:
        return None


class Program:
    def __init__(self, pid: int, child: "subprocess.Popen[bytes] | None" = None) -> None:
        self.pid = pid
        self.started_at = datetime.now(UTC).isoformat(timespec="microseconds")
        self._began = time.monotonic()
        self._child = child
        self.ended = threading.Event()
        self.wall_s: float | None = None
        self.total_cpu_s: float | None = None
        self.queued_s: float | None = None
        threading.Thread(target=self._await_end, daemon=True).start()

    @classmethod
    def start(cls, target: Target, env: Mapping[str, str], **streams: Any) -> "Program":
        # Inherited descriptors stay open, as a shell leaves them: MPI and `<(...)` need that.
        command = program_command(target)
        try:
            child = subprocess.Popen(command, cwd=target.cwd, env=env, close_fds=False, **streams)
        except OSError as error:
            raise WorkbenchError(
                f"Cannot start {target.python}: {error}. Check --python."
            ) from error
        return cls(child.pid, child)

    def elapsed_s(self) -> float:
        return time.monotonic() - self._began if self.wall_s is None else self.wall_s

    def is_exiting(self) -> bool:
        """Its memory is gone, though the kernel may take seconds more to free it."""
        try:
            with open(f"/proc/{self.pid}/statm", "rb") as sizes:
                return sizes.read().startswith(b"0 ")
        except OSError:
            return True

    def exit_code(self) -> int | None:
        """None while it runs, and for a process that is not ours."""
        return self._child.wait() if self._child and self.ended.is_set() else None

    def cpu_s(self, places: slice = OWN_TICKS) -> float | None:
        """None once it is reaped."""
        try:
            with open(f"/proc/{self.pid}/stat", "rb") as stat:
                ticks = stat.read().rpartition(b")")[2].split()[places]
        except OSError:
            return None
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def send_signal(self, number: int) -> None:
        if not self.ended.is_set():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def stop(self) -> None:
        """Ask as Ctrl-C does, then insist. The workers of a detached program share its group."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if os.getpgid(self.pid) == self.pid else os.kill)(self.pid, number)
            if self.ended.wait(STOP_GRACE_S):
                return

    def _await_end(self) -> None:
        if self._child:
            # Not reaped yet, so that the pid stays its own and its CPU time can still be read.
            with contextlib.suppress(ChildProcessError):  # SIGCHLD is ignored
                os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            self.total_cpu_s = self.cpu_s(ALL_TICKS)
            self.queued_s = queued_s(self.pid)
        else:
            while not self.is_exiting():
                time.sleep(ATTACHED_POLL_S)
        self.wall_s = self.elapsed_s()
        self.ended.set()
