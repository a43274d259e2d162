"""Run the whole program again, contained."""

import contextlib
import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from workbench.check.capture.changed_world import found_changed
from workbench.check.capture.stdin import kept_stdin
from workbench.check.job import CheckOptions
from workbench.containment import Sandbox
from workbench.disk import require_room
from workbench.errors import WorkbenchError
from workbench.guest.messages.sandbox import Effects
from workbench.profile.process import queued_s
from workbench.profile.program import guest_environment, program_command
from workbench.record.store import Run

TEMPORARY = "the temporary file "
MISSING_INPUT = (
    "reads standard input, which was not kept. Give this command that input, with < FILE"
)
LINGER_S = 10.0  # for what the program leaves running, such as a command that compresses its output
REPORT_S = 30.0
END_MARGIN_S = 1.0


def last_words(stderr: Path) -> str:
    """The last line of a program's stderr, in brackets, to put after how it ended."""
    line = stderr.read_text(errors="replace").strip().rpartition("\n")[2].strip()
    return f" ({line})" if line else ""


def shown_name(path: str, cwd: str) -> str:
    is_near = Path(path).is_relative_to(cwd)
    return f"./{os.path.relpath(path, cwd)}".removesuffix("/.") if is_near else path


class SandboxedRun:
    """A context manager. On exit the program is ended, and all that it wrote is removed.

    The hooks may write in `direct`, a folder of the run. `afresh`: the files that the first run
    made are hidden, so that a finished checkpoint does not cut this one short.
    """

    def __init__(
        self,
        run: Run,
        options: CheckOptions,
        hooks: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        *,
        direct: Sequence[Path] = (),
        afresh: bool = True,
    ) -> None:
        info = run.info()
        self._elapsed_s = 0.0
        self.queued_share = 0.0  # of its time, for which its main thread waited for a core

        def moved(path: str) -> str:
            if not Path(path).is_relative_to(info.target.project):
                return path
            return str(options.project.resolve() / Path(path).relative_to(info.target.project))

        self._cwd = moved(info.target.cwd)
        with contextlib.ExitStack() as stack:
            sandbox = stack.enter_context(Sandbox(run.folder, options.permissions, direct))
            began = datetime.fromisoformat(info.started_at).timestamp()
            ended = began + info.target.wall_s + END_MARGIN_S if info.target.wall_s else time.time()
            sandbox.as_second_run((began, ended), afresh, LINGER_S)
            self._sandbox, self.means = sandbox, sandbox.means
            self.stdout, self.stderr = sandbox.folder / "stdout", sandbox.folder / "stderr"
            kept = kept_stdin(run)
            self._stdin_is_bait = kept is None
            if kept is None:  # the position in this file shows whether the program reads its input
                (kept := sandbox.folder / "stdin").write_bytes(b"\n")
            self._stdin = stack.enter_context(open(kept, "rb", buffering=0))
            command = [options.python, *map(moved, program_command(info.target)[1:])]
            self._began = time.monotonic()
            with open(self.stdout, "wb") as stdout, open(self.stderr, "wb") as stderr:
                try:
                    self._process = subprocess.Popen(
                        sandbox.command(command),
                        cwd=self._cwd,
                        env=guest_environment(hooks, {**os.environ, **(env or {})}),
                        stdin=self._stdin,
                        stdout=stdout,
                        stderr=stderr,
                        start_new_session=True,
                    )
                except OSError as error:
                    raise WorkbenchError(
                        f"Cannot run the program again: {error}. For a run that was moved, give "
                        "--project and --python."
                    ) from error
            self._cleanup = stack.pop_all()

    def wait(self, timeout_s: float) -> int | None:
        if self._process.returncode is None:
            if (pid := self._sandbox.program_pid()) and (waited_s := queued_s(pid)):
                self.queued_share = waited_s / (time.monotonic() - self._began)
            with contextlib.suppress(subprocess.TimeoutExpired):
                said = last_words(self.stderr) if self._process.wait(timeout_s) else ""
                require_room(self._sandbox.folder, " ".join([said, *self.denied()]))
            self._elapsed_s = time.monotonic() - self._began
        return self._process.returncode

    def read_missing_input(self) -> bool:
        return self._stdin_is_bait and self._stdin.tell() > 0

    def denied(self) -> list[str]:
        return self._sandbox.denied()

    def end(self) -> Effects:
        """End the program if it has not ended, and say what it did, with files by its own names."""
        if self._process.poll() is None and (pid := self._sandbox.program_pid()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            self.wait(REPORT_S)
        effects = self._sandbox.effects()
        if effects is None and self.means == "redirect":
            raise WorkbenchError(
                f"The program could not be run again in containment{last_words(self.stderr)}."
            )
        effects = effects or Effects(elapsed_s=self._elapsed_s)
        effects.written = {self._name(path): real for path, real in effects.written.items()}
        effects.temporary = _named_in_order(effects.temporary)
        effects.hidden = list(map(self._name, effects.hidden))
        effects.changed = list(map(self._name, effects.changed))
        return effects

    def why_failed(self, effects: Effects) -> str:
        """Sentences on what it met that the first run did not."""
        if self.means == "deny":
            return (
                " This machine can only deny its writes and its use of the network. If those are "
                "harmless to repeat, give --allow-uncontained."
            )
        if effects.denied:
            return (
                f" It {effects.denied[0]}, which was denied, so nothing from there on can be "
                "compared. Give --allow-effects if that is safe to repeat."
            )
        return found_changed(effects)

    def _name(self, path: str) -> str:
        return shown_name(path, self._cwd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._cleanup.close()


def _named_in_order(files: Mapping[str, str]) -> dict[str, str]:
    """Their names are random, so those of one type are paired in the order of their making."""
    counts: Counter[str] = Counter()
    named = {}
    for path, real in files.items():
        if not path.startswith("/dev/shm/"):  # locks, and memory that processes shared
            suffix = Path(path).suffix
            counts[suffix] += 1
            named[f"{TEMPORARY}{counts[suffix]}{suffix}"] = real
    return named
