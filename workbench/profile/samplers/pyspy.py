"""The one adapter to py-spy: start it on a process, and read what it sampled."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from workbench.profile.samplers.interface import RawStack, SamplingFailed

STOP_TIMEOUT_S = 2.0
READ_ATTEMPTS = 3  # reading a running program can fail by chance
_THREAD_TITLE = re.compile(r'(?:Process (\d+) )?Thread (\w+) "(.*)"', re.DOTALL)
_ERROR_COUNT = re.compile(r"Errors: (\d+)")


@dataclass(frozen=True)
class SpiedThread:
    pid: int
    name: str
    is_main: bool
    samples: Counter[RawStack]


@dataclass(frozen=True)
class SpyResult:
    threads: dict[tuple[int, str], SpiedThread]  # by process and thread id
    expected_ticks: float  # from how long it sampled
    ticks: int | None  # known only if it ran for its whole duration
    errors: int  # samples of one process that could not be read


class _Frame(msgspec.Struct):
    name: str
    file: str
    line: int


class _Shared(msgspec.Struct):
    frames: list[_Frame]


class _Thread(msgspec.Struct):
    name: str
    samples: list[tuple[int, ...]]


class _Speedscope(msgspec.Struct):
    shared: _Shared
    profiles: list[_Thread]


def find_py_spy() -> str | None:
    """The one installed with gpubench, whose folder need not be on PATH."""
    folders = [os.path.dirname(sys.executable), sysconfig.get_path("scripts"), *os.get_exec_path()]
    return shutil.which("py-spy", path=os.pathsep.join(folders))


def why_unreadable(pid: int) -> str | None:
    """py-spy's reason. Asked without --subprocesses, which hides it."""
    if (program := find_py_spy()) is None:
        return "py-spy is not installed"
    command = [program, "dump", "--nonblocking", f"--pid={pid}"]
    for _ in range(READ_ATTEMPTS):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode == 0:
            return None
    said = done.stderr.decode(errors="replace").strip().removeprefix("Error: ")
    return "permission denied" if "permission denied" in said.lower() else said.partition("\n")[0]


class SpyProcess:
    """One `py-spy record`, which samples from now until `duration_s` is over or `stop`."""

    def __init__(
        self, program: str, pid: int, rate_hz: int, duration_s: int, flags: Sequence[str]
    ) -> None:
        self._pid = pid
        self._rate_hz = rate_hz
        self._full_ticks = rate_hz * duration_s - 1
        self._began_at: float | None = None
        self._ended_at = 0.0
        self._stopped = False
        self._profile: bytes | None = None
        self._messages: list[str] = []
        self._done = threading.Event()
        command = [program, "record", "--format=speedscope", "--output=/dev/stdout", *flags]
        try:
            self._process = subprocess.Popen(
                [*command, f"--pid={pid}", f"--rate={rate_hz}", f"--duration={duration_s}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        except OSError as error:
            raise SamplingFailed(f"py-spy could not be started ({error}).") from error
        threading.Thread(target=self._read_output, daemon=True).start()

    def has_attached(self) -> bool:
        return self._began_at is not None

    def wait(self, timeout_s: float) -> bool:
        return self._done.wait(timeout_s)

    def stop(self) -> None:
        """SIGINT makes it hand over its samples. Before it has attached there are none."""
        if not self._done.is_set():
            self._stopped = True
            self._process.send_signal(signal.SIGINT if self._began_at else signal.SIGKILL)

    def result(self) -> SpyResult:
        if not self._done.wait(STOP_TIMEOUT_S):
            self._process.kill()
            raise SamplingFailed("py-spy stopped answering.")
        said = "\n".join(self._messages)
        errors = _ERROR_COUNT.search(said)
        if self._profile is None or self._began_at is None or errors is None:
            raise SamplingFailed(self._failure())
        return SpyResult(
            threads=parse_speedscope(self._profile, self._pid),
            expected_ticks=(self._ended_at - self._began_at) * self._rate_hz,
            ticks=None if "Stopped sampling" in said else self._full_ticks,
            errors=int(errors[1]),
        )

    def _read_output(self) -> None:
        with self._process as process:
            assert process.stdout is not None
            for line in process.stdout:
                if line.startswith(b"{"):
                    self._profile, self._ended_at = line, time.monotonic()
                elif b"Sampling process" in line:
                    self._began_at = time.monotonic()
                elif line.strip():
                    self._messages.append(line.decode(errors="replace").strip())
                    if b"Errors:" in line:
                        self._done.set()  # it lingers for another tick
        self._done.set()

    def _failure(self) -> str:
        if (status := self._process.wait()) < 0 and self._stopped:
            return "py-spy did not manage to attach to the program."
        if status < 0:
            return f"py-spy was killed by {signal.Signals(-status).name}."
        said = self._messages[0].removeprefix("Error: ") if self._messages else "no message"
        return f"py-spy could not read the program ({said})."


def parse_speedscope(text: bytes, program_pid: int) -> dict[tuple[int, str], SpiedThread]:
    # A sample taken while the program changes its stack can hold bytes that are not text.
    document = msgspec.json.decode(text.decode(errors="replace"), type=_Speedscope)
    frames = [(frame.name, frame.file, frame.line) for frame in document.shared.frames]
    threads = {}
    for thread in document.profiles:
        if title := _THREAD_TITLE.fullmatch(thread.name):
            pid, thread_id, name = int(title[1] or program_pid), title[2], title[3]
            samples: Counter[RawStack] = Counter()
            for indexes, count in Counter(thread.samples).items():
                # Frames without a file stand for the parent processes.
                samples[tuple(frames[index] for index in indexes if frames[index][1])] += count
            # Python 3.10 does not tell the kernel's thread id, so there the name has to do.
            by_name = not thread_id.isdigit() and name in ("MainThread", "")
            is_main = thread_id == str(pid) or by_name
            name = name or ("MainThread" if is_main else f"thread {thread_id}")
            threads[pid, thread_id] = SpiedThread(pid, name, is_main, samples)
    return threads
