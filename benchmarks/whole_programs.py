"""Whole programs, original against patched, for `benchmarks.programs`."""

import os
import queue
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from workbench.apply.choice import named
from workbench.apply.outputs import FileReader, Outcome, compare_outcomes
from workbench.apply.patch import build_patch, patch_for
from workbench.apply.trial import Baseline, tolerance_for
from workbench.apply.verify import verify_against
from workbench.apply.write import write_changes
from workbench.check.job import CheckOptions
from workbench.errors import WorkbenchError
from workbench.progress import Progress
from workbench.record.store import Run


def pinned_pool(jobs: int) -> ThreadPoolExecutor:
    """Each thread, and so all that it starts, keeps to cores of its own."""
    cores = sorted(os.sched_getaffinity(0))
    size = max(1, len(cores) // jobs)
    shares: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
    for job in range(jobs):
        shares.put(cores[job * size % len(cores) :][:size])
    return ThreadPoolExecutor(jobs, initializer=lambda: os.sched_setaffinity(0, shares.get()))


def verify_kept_ports(run: Run, project: Path) -> dict[str, dict[str, Any]]:
    """What `apply --verify` finds of each kept port alone, by its file. They share a baseline."""
    kept = [named(c, c.port) for c in run.checks() if c.port and c.judgement.verdict == "keep"]
    if not kept:
        return {}
    found: dict[str, dict[str, Any]] = {}
    seeded = not any(item.draws_differently for item in kept)
    options = CheckOptions(sys.executable, project)
    with ExitStack() as cleanup:
        baseline = None
        for item in kept:
            try:
                baseline = baseline or Baseline(run, options, Progress(), cleanup, seeded)
                verified = verify_against(baseline, patch_for(run, project, [item]))
                result = {"original_s": verified.original_s, "patched_s": verified.patched_s}
                found[str(item.check.source)] = result
            except WorkbenchError as refusal:
                found[str(item.check.source)] = {"refused": str(refusal)}
    return found


class PlainRace:
    """A run's patch on any input, with both programs started as a user would: no gpubench."""

    def __init__(self, run: Run, project: Path, folder: Path, argv: Sequence[str]) -> None:
        self.folder, self._argv = folder, argv
        self._short_argv = run.info().target.argv
        self._patch = build_patch(run, project)
        self._tolerance = tolerance_for(run, self._patch, CheckOptions(sys.executable, project))
        for side in ("original", "patched"):
            shutil.copytree(project, folder / side, dirs_exist_ok=True)
        write_changes(folder / "patched", self._patch)

    def run_original(self) -> Outcome:
        return self._run("original", self._argv)

    def run_against(self, original: Outcome) -> dict[str, Any]:
        self._run("patched", self._short_argv)  # fills the compilers' caches for the timed run
        patched = self._run("patched", self._argv)
        reader = FileReader(sys.executable, self.folder, Progress())
        difference = compare_outcomes(original, patched, None, self._tolerance, reader).difference
        return {
            "argv": self._argv,
            "ports": ", ".join(item.title for item in self._patch.ports),
            "original_s": original.elapsed_s,
            "patched_s": patched.elapsed_s,
            "difference": "the original failed" if original.status else difference,
        }

    def _run(self, side: str, argv: Sequence[str]) -> Outcome:
        files = {name: self.folder / f"{side}.{name}" for name in ("stdout", "stderr")}
        with open(files["stdout"], "wb") as stdout, open(files["stderr"], "wb") as stderr:
            began = time.monotonic()
            status = subprocess.call(
                [sys.executable, *argv], cwd=self.folder / side, stdout=stdout, stderr=stderr
            )
        return Outcome(status, time.monotonic() - began, files, ())
