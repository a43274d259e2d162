"""Run the whole program again, with its file writes sent to a scratch folder."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from workbench.check.capture.stdin import kept_stdin
from workbench.check.job import CheckOptions
from workbench.disk import require_room
from workbench.errors import WorkbenchError
from workbench.guest.sandbox import BLOCKED_FILE, SETTINGS_VARIABLE
from workbench.guest.sandbox.overlay import Overlay
from workbench.profile.process_counters import page_faults
from workbench.profile.program import guest_environment, program_command
from workbench.record.store import Run


def last_words(stderr: Path) -> str:
    """The last line of a program's stderr, in brackets, to put after how it ended."""
    line = stderr.read_text(errors="replace").strip().rpartition("\n")[2].strip()
    return f" ({line})" if line else ""


class SandboxedRun:
    """A context manager. On exit the program is ended, and all that it wrote is removed."""

    def __init__(
        self,
        run: Run,
        options: CheckOptions,
        hooks: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        info = run.info()
        self.scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=run.folder))
        self.files = Overlay(str(self.scratch))
        self.stdout, self.stderr = self.scratch / "stdout", self.scratch / "stderr"
        self.page_faults: int | None = None  # as of the last wait's start
        settings = {
            "scratch": str(self.scratch),
            "direct": [str(run.folder)],
            "since": datetime.fromisoformat(info.started_at).timestamp(),
            "allow_effects": options.allow_effects,
            "parent": os.getpid(),
        }
        variables = {**os.environ, SETTINGS_VARIABLE: json.dumps(settings), **(env or {})}

        def moved(path: str) -> str:
            if not Path(path).is_relative_to(info.target.project):
                return path
            return str(options.project.resolve() / Path(path).relative_to(info.target.project))

        self._cwd = moved(info.target.cwd)
        kept = kept_stdin(run)
        self._stdin_is_bait = kept is None
        if kept is None:  # the position in this file shows whether the program reads its input
            (kept := self.scratch / "stdin").write_bytes(b"\n")
        self._stdin = open(kept, "rb", buffering=0)  # noqa: SIM115 (closed on exit)
        with open(self.stdout, "wb") as stdout, open(self.stderr, "wb") as stderr:
            try:
                self._process = subprocess.Popen(
                    [options.python, *map(moved, program_command(info.target)[1:])],
                    cwd=self._cwd,
                    env=guest_environment(["sandbox", *hooks], variables),
                    stdin=self._stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                self._stdin.close()
                shutil.rmtree(self.scratch)
                raise WorkbenchError(
                    f"Cannot run the program again: {error}. For a run that was moved, give "
                    "--project and --python."
                ) from error

    def wait(self, timeout_s: float) -> int | None:
        if self._process.returncode is None:
            self.page_faults = page_faults(self._process.pid)
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._process.wait(timeout_s)
            require_room(self.scratch, last_words(self.stderr) if status else "")
            return status
        return None

    def read_missing_input(self) -> bool:
        return self._stdin_is_bait and self._stdin.tell() > 0

    def blocked(self) -> str | None:
        """Why the program cannot be run again as it ran before, and what to do about it."""
        if self.read_missing_input():
            return (
                "the program reads standard input, which was not kept. Give this command that "
                "input, with < FILE"
            )
        if (note := self.scratch / BLOCKED_FILE).exists():
            return f"the program {note.read_text()}. Give --allow-effects if that is safe to repeat"
        return None

    def outputs(self) -> dict[str, Path]:
        """The two streams, and each file that the program has written, by its own name for it."""
        outputs = {"stdout": self.stdout, "stderr": self.stderr}
        for name, real in self.files.written().items():
            is_near = Path(name).is_relative_to(self._cwd)
            outputs[f"./{os.path.relpath(name, self._cwd)}" if is_near else name] = Path(real)
        return outputs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._stdin.close()
        for path in self.files.temporary_paths():
            if os.path.isdir(path):
                shutil.rmtree(path, ignore_errors=True)
            else:
                Path(path).unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)
