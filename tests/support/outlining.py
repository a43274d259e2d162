"""Outline a program's region from a real capture and replay, and run it patched and unpatched."""

import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

from ports import registry
from ports.facts import Observation
from ports.outline import islands, outlined
from tests.support.capturing import capture_of, options_for, region_holding, run_for, write_project
from workbench.apply.patch import build_patch
from workbench.apply.write import write_changes
from workbench.check.job import Job
from workbench.check.observation import observe
from workbench.progress import Progress
from workbench.record.check import Check, Judgement, ProgramSpeedup


class Ran(NamedTuple):
    status: int
    stdout: str
    last_error_line: str


class Outlined:
    """With `eager`, every run of statements that compiles is an island, however brief.

    A GPU port runs with its stale side poisoned. The `library` "stand-in" needs no GPU.
    """

    def __init__(self, folder, files, marker="def work", narrow=None, eager=True, library="cpu"):
        self.library = library
        files = {"app.py": files} if isinstance(files, str) else files
        self.project = write_project(folder / "p", files)
        self.original = shutil.copytree(self.project, folder / "original")
        self.run = run = run_for(self.project)
        self.region = region_holding(run, marker)
        if narrow:
            self.region = narrow(run.project()["app.py"])
        capture = capture_of(run, self.region)
        assert not isinstance(capture, str), capture
        run.path("scratch").mkdir()
        self.job = Job(capture, options_for(run), run.path("scratch"), Progress())
        self.observation = Observation(observe(self.job), tuple(run.source_files()))
        self._eager = eager

    def generate(self):
        with pytest.MonkeyPatch.context() as patch:
            if self._eager:
                patch.setattr(islands, "LEAST_GAIN", 0)
                patch.setattr(islands, "LEAST_SHARE", 0)
                patch.setattr(islands, "MOST_ATTEMPTS", 10**6)
                patch.setattr(outlined, "LEAST_COMPILED", 0)
            self.port = registry.outline(
                self.run.project(), self.job.capture.facts, self.observation
            )
        return self.port

    def patched(self):
        kept = Judgement("keep", "", program_speedup=ProgramSpeedup(2.0))
        self.run.save_check(Check("app.py:1", "cpu", self.region, kept, self.generate()))
        write_changes(self.project, build_patch(self.run, self.project))
        return self

    def edit(self, old, new, file="app.py"):
        for folder in (self.original, self.project):
            text = (folder / file).read_text()
            assert old in text
            (folder / file).write_text(text.replace(old, new))

    def agrees(self, *argv, jit=False):
        """What both sides gave. `log` then holds the switch's lines, without the port's name."""
        log = self.project.parent / "log"
        log.write_text("")
        env = {"GPUBENCH_PORTS_LOG": str(log), "NUMBA_DISABLE_JIT": str(int(not jit))}
        expected, actual = _run(self.original, argv, {}), _run(self.project, argv, env)
        self.log = [line.partition(" ")[2] for line in log.read_text().splitlines()]
        assert actual.stdout.splitlines() == expected.stdout.splitlines()
        assert actual == expected
        return actual


def _run(folder, argv, env):
    env = os.environ | env | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "app.py", *argv]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if not line.startswith("fast_ports: ")]
    return Ran(done.returncode, done.stdout, errors[-1] if errors else "")
