"""A process in the user's interpreter that runs guest functions, so a crash costs one check."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from workbench.containment import Sandbox
from workbench.disk import require_room
from workbench.guest.messages.wire import Reply, Request, encode
from workbench.guest_command import guest_command
from workbench.progress import Progress

CANCEL_POLL_S = 0.1
EXIT_POLL_S = 0.002  # exits are timed, and `Popen.wait` sleeps for up to 50 ms
LOG_TAIL_BYTES = 4000


class WorkerFailed(Exception):
    """The guest function raised, or its process died or hung. `detail` is a traceback or log."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class WorkerDied(WorkerFailed):
    pass


class Worker:
    """Use as a context manager, from one thread: the process dies with the thread that made it."""

    def __init__(
        self,
        python: str,
        cwd: Path,
        progress: Progress,
        env: Mapping[str, str] | None = None,
        sandbox: Sandbox | None = None,
    ) -> None:
        """One that runs the user's code or a port needs a `sandbox`, which ends with it."""
        self._progress, self._cwd, self._sandbox = progress, cwd, sandbox
        folder = sandbox.folder if sandbox else None  # where it may open /dev/stderr again
        self._log = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed with the worker)
        request_read, request_write = os.pipe()
        self._replies, reply_write = os.pipe()
        self._requests = open(request_write, "wb", buffering=0)  # noqa: SIM115
        numbers = (request_read, reply_write, 0 if sandbox else os.getpid())
        command = guest_command(python, "serve", *map(str, numbers))
        self._process = subprocess.Popen(
            sandbox.command(command) if sandbox else command,
            cwd=cwd,
            env={**os.environ, "GPUBENCH_PORTS": "off", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=(request_read, reply_write),
            start_new_session=True,
        )
        with contextlib.suppress(OSError):  # if memory runs out, the user's job must not be the one
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")
        os.close(request_read)
        os.close(reply_write)

    @property
    def pid(self) -> int:
        return (self._sandbox and self._sandbox.program_pid()) or self._process.pid

    def ask(self, request: Request[Reply], timeout_s: float) -> Reply:
        line = encode({"name": request.name, "arguments": request.arguments})
        with contextlib.suppress(BrokenPipeError):  # reading then reports how it died
            self._requests.write(line.encode() + b"\n")
        said = self._read_reply(timeout_s).decode()
        require_room(self._cwd, said)
        reply = json.loads(said)
        if "error" in reply:
            raise WorkerFailed(reply["error"], reply["traceback"])
        return msgspec.convert(reply["result"], request.reply_type)

    def finish(self, timeout_s: float) -> None:
        """Let the interpreter exit as a program would, and wait for that."""
        self._requests.close()
        deadline = time.monotonic() + timeout_s
        while self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(EXIT_POLL_S)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()
        self._requests.close()
        self._log.close()
        os.close(self._replies)
        if self._sandbox:
            self._sandbox.__exit__()

    def _read_reply(self, timeout_s: float) -> bytes:
        deadline = time.monotonic() + timeout_s
        reply = bytearray()
        while not reply.endswith(b"\n"):
            self._progress.raise_if_cancelled()
            if select.select([self._replies], [], [], CANCEL_POLL_S)[0]:
                if not (chunk := os.read(self._replies, 1 << 20)):
                    raise self._death()
                reply += chunk
            elif self._process.poll() is not None:  # a forked child still holds the pipe
                raise self._death()
            elif time.monotonic() > deadline:
                self.kill()
                raise WorkerFailed(f"no answer within {timeout_s:.0f} s", self._log_tail())
        return bytes(reply)

    def _death(self) -> WorkerFailed:
        status = self._process.wait()
        require_room(self._cwd, self._log_tail())
        how = (
            f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
            if status < 0
            else f"exited with status {status}"
        )
        return WorkerDied(f"the worker {how}", self._log_tail())

    def _log_tail(self) -> str:
        size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(0, size - LOG_TAIL_BYTES))
        return self._log.read().decode(errors="replace")
