"""Outline a program's region from a real capture and replay, and run it patched and unpatched."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from ports import registry
from ports.facts import Observation
from ports.outline import islands, outlined
from tests.support.capturing import capture_of, options_for, region_holding, run_for, write_project
from tests.support.device_stand_in import StandInTarget
from workbench.apply.patch import build_patch
from workbench.apply.write import write_changes
from workbench.check.job import Job
from workbench.check.observation import observe
from workbench.progress import Progress
from workbench.record.check import Check, Judgement, ProgramSpeedup

ON_STAND_IN = ("stand-in", "cupy")


class Ran(NamedTuple):
    status: int
    stdout: str
    last_error_line: str


class Outlined:
    """With `eager`, every run of statements that compiles is an island, however brief.

    A GPU port runs with its stale side poisoned. The `library` "stand-in" needs no GPU, and "cupy"
    runs on the stand-in too.
    """

    def __init__(self, folder, files, marker="def work", narrow=None, eager=True, library="cpu"):
        self.library, self._compiled_functions = library, ()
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
        self.facts, self._eager = capture.facts, eager

    def only_in(self, *functions):
        """All other statements stay on the host, whether or not they compile."""
        self._compiled_functions = functions
        return self

    def generate(self):
        with pytest.MonkeyPatch.context() as patch:
            if chosen := self._compiled_functions:
                _limit_islands(patch, chosen)
            if self._eager:
                patch.setattr(islands, "LEAST_GAIN", 0)
                patch.setattr(islands, "LEAST_SHARE", 0)
                patch.setattr(islands, "MOST_CPU_S", 10**6)
                patch.setattr(outlined, "LEAST_COMPILED", 0)
            patch.setitem(outlined.TARGETS, "stand-in", StandInTarget)
            given = self.library, self.run.project(), self.facts
            is_cupy = self.library == "cupy"
            self.port = (
                registry.generate(*given) if is_cupy else registry.outline(*given, self.observation)
            )
        if self.library in ON_STAND_IN:  # so that the patch looks for no driver
            self.port = dataclasses.replace(self.port, device="cpu")
        return self.port

    def patched(self):
        kept = Judgement("keep", "", program_speedup=ProgramSpeedup(2.0))
        self.run.save_check(Check("app.py:1", self.library, self.region, kept, self.generate()))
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
        traffic, launcher = self.project.parent / "traffic", ()
        env |= {"GPUBENCH_POISON": "1", "TRAFFIC_FILE": str(traffic)}
        if self.library in ON_STAND_IN:
            env["PYTHONPATH"] = str(Path(__file__).parents[2])
            launcher = "-m", "tests.support.device_stand_in"
        elif self.library != "cpu":
            del env["NUMBA_DISABLE_JIT"]
        expected, actual = _run(self.original, argv, {}), _run(self.project, argv, env, launcher)
        self.traffic = json.loads(traffic.read_text()) if traffic.exists() else None
        self.log = [line.partition(" ")[2] for line in log.read_text().splitlines()]
        assert actual.stdout.splitlines() == expected.stdout.splitlines()
        assert actual == expected
        return actual


def _limit_islands(patch, functions):
    def limited(method):
        return lambda self, scope, *args: (
            method(self, scope, *args) if scope.function.name in functions else None
        )

    for name in ("_longest_island", "_batch", "_explain"):
        patch.setattr(islands.Outliner, name, limited(getattr(islands.Outliner, name)))


def _run(folder, argv, env, launcher=()):
    env = os.environ | env | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, *launcher, "app.py", *argv]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if not line.startswith("fast_ports: ")]
    return Ran(done.returncode, done.stdout, errors[-1] if errors else "")
