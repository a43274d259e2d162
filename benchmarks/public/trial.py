"""One public program's way through gpubench. Each step leaves its result, so a call resumes."""

import filecmp
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from benchmarks.public.catalogue import Program, Size
from workbench.apply.outputs import STREAMS, FileReader, Outcome, compare_outcomes
from workbench.apply.patch import build_patch
from workbench.apply.trial import tolerance_for
from workbench.check.choice import worth_checking
from workbench.check.job import CheckOptions
from workbench.check.pipeline import Checker
from workbench.findings import FindingsReader
from workbench.progress import Progress
from workbench.record.check import Check
from workbench.record.store import INFO_FILE, Run

TIMED_OUT = 124
_GPUBENCH = ("-m", "gpubench")
_NOT_OUTPUT = {"__pycache__", "fast_ports"}


class Step(msgspec.Struct):
    status: int
    elapsed_s: float
    cpu_s: float
    beside_others: bool = False


class Trial:
    def __init__(
        self, name: str, program: Program, checkouts: Path, out: Path, size: Size, limit_s: float
    ) -> None:
        self.name, self.program, self.folder = name, program, (out / size / name).resolve()
        self._checkout, self._size, self._limit_s = checkouts / name, size, limit_s
        self._project = program.working_folder(self.folder / "project")
        self._run = self.folder / "run"

    def step(self, name: str) -> Step | None:
        path = self.folder / f"{name}.json"
        return msgspec.json.decode(path.read_bytes(), type=Step) if path.exists() else None

    def checks(self) -> list[Check]:
        return Run.open(self._run).checks() if (self._run / INFO_FILE).exists() else []

    @property
    def is_patched(self) -> bool:
        applied = self.step("apply")
        return applied is not None and applied.status == 0

    def draft(self, library: str) -> None:
        """Write its ports anew, and run none. The profile and the captures are kept."""
        if not self.step("profile"):
            self._start_over()
            self._call("profile", [*_GPUBENCH, "profile", "--out", self._run, *self.program.argv])
        run = Run.open(self._run)
        shutil.rmtree(run.path("checks"), ignore_errors=True)
        checker = Checker(run, CheckOptions(sys.executable, self._project), Progress())
        hotspots = worth_checking(FindingsReader(run).read(), [library])
        checker.capture(hotspots)
        for hotspot in hotspots:
            checker.draft(hotspot, library)

    def port(self, *flags: str) -> None:
        """`run` and then `apply --write`, by default with their default flags."""
        if not self.step("run"):
            self._start_over()
            self._call("run", [*_GPUBENCH, "run", "--out", self._run, *flags, *self.program.argv])
        is_kept = any(check.judgement.verdict == "keep" for check in self.checks())
        if is_kept and not self.step("apply"):
            self._call("apply", [*_GPUBENCH, "apply", self._run, "--write"])
        for saved in ("call-*", "round-*", "entry"):  # they can take gigabytes
            for folder in self._run.glob(f"captures/*/{saved}"):
                shutil.rmtree(folder)

    def time(self, side: str, beside_others: bool, repeats: int = 1) -> None:
        """`original` or `patched`. Of several runs, the middle one counts."""
        if not self.step(side):
            steps = [self._time_once(side, beside_others) for _ in range(repeats)]
            self._save(side, sorted(steps, key=lambda step: step.elapsed_s)[repeats // 2])

    def _time_once(self, side: str, beside_others: bool) -> Step:
        """Started as a user would, in a folder with no output yet."""
        copy = self.folder / side
        self.program.copy(self._checkout, copy, self._size)
        if side == "patched":  # in the project's own place, by which compilers find their caches
            copy = self.folder / "project"
            for name in self._written(copy):
                (copy / name).unlink()
        return self._call(side, self.program.argv, self.program.working_folder(copy), beside_others)

    def difference(self) -> str | None:
        """Between the outputs of the two timed runs, by the rules of `apply --verify`."""
        run, unpatched = Run.open(self._run), self.program.working_folder(self.folder / "patched")
        options = CheckOptions(sys.executable, unpatched)
        tolerance = tolerance_for(run, build_patch(run, unpatched), options)
        sides = self._outcome("original", "original"), self._outcome("patched", "project")
        reader = FileReader(sys.executable, self.folder, Progress())
        return compare_outcomes(*sides, None, tolerance, reader).difference

    def _outcome(self, side: str, copy: str) -> Outcome:
        step = self.step(side)
        assert step is not None
        lines = (self.folder / f"{side}.stdout").read_bytes().splitlines(keepends=True)
        if timing := self.program.timing:
            lines = [line for line in lines if not line.startswith(timing.encode())]
        printed = self.folder / f"{side}.compared"
        printed.write_bytes(b"".join(lines))
        files = {"stdout": printed} | {  # not stderr, which has the progress bars
            str(name): self.folder / copy / name for name in self._written(self.folder / copy)
        }
        return Outcome(step.status, step.elapsed_s, files, ())

    def _written(self, copy: Path) -> list[Path]:
        names = (path.relative_to(copy) for path in copy.rglob("*") if path.is_file())
        return [
            name
            for name in names
            if name.suffix != ".py" and not _NOT_OUTPUT & {*name.parts}
            if not (given := self._checkout / name).exists() or not filecmp.cmp(given, copy / name)
        ]

    def _start_over(self) -> None:
        shutil.rmtree(self._run, ignore_errors=True)
        for step in ("profile", "run", "apply", "patched"):
            (self.folder / f"{step}.json").unlink(missing_ok=True)
        self.program.copy(self._checkout, self.folder / "project", self._size)

    def _call(
        self,
        step: str,
        arguments: Sequence[str | Path],
        folder: Path | None = None,
        beside_others: bool = False,
    ) -> Step:
        command = ["timeout", f"--signal={signal.SIGINT}", "--kill-after=10", str(self._limit_s)]
        paths = [self.folder / f"{step}.{stream}" for stream in STREAMS]
        with open(paths[0], "wb") as stdout, open(paths[1], "wb") as stderr:
            began = time.monotonic()
            process = subprocess.Popen(
                [*command, sys.executable, *arguments],
                cwd=folder or self._project,
                env=os.environ | {"MPLBACKEND": "Agg", "PYTHONHASHSEED": "0"},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
            _, status, usage = os.wait4(process.pid, 0)
        elapsed_s, process.returncode = time.monotonic() - began, os.waitstatus_to_exitcode(status)
        result = Step(process.returncode, elapsed_s, usage.ru_utime + usage.ru_stime, beside_others)
        self._save(step, result)
        return result

    def _save(self, step: str, result: Step) -> None:
        (self.folder / f"{step}.json").write_bytes(msgspec.json.encode(result))
