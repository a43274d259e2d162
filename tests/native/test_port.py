"""What a `cpu-objects` port declines, how it loads, and what it leaves as it was."""

import gc
import os
import stat
import subprocess
import sys
import types
from dataclasses import replace

import pytest

from ports.bundle import standalone
from ports.facts import Region, RegionFacts
from ports.native.generate import generate
from ports.port import Declined
from ports.runtime import native_build
from tests.support.porting import facts_for, load_module, project_at
from workbench.doctor.libraries import library_obstacle

LOOP = """\
def scaled(x):
    return x * scale
def in_turn():
    yield 1
total = 0.5
for scale in range(3):
    last = scaled(2) + sum(in_turn())
    total += 1 / (limit - scale)
"""
LEARNER = """\
import numpy as np

class Learner:
    def __init__(self):
        self.values = {}

    def step(self, state):
        row = self.values.setdefault(state, {"left": 0.0, "right": 0.0})
        move = np.random.choice(["left", "right"], p=[0.4, 0.6])
        row[move] += 0.1 * (np.max(list(row.values())) + 1 - row[move])
        return (np.random.randint(9), len(move))

np.random.seed(0)
learner, state = Learner(), (0, 0)
for _ in range(400_000):
    state = learner.step(state)
print(learner.values)
"""


def by_name(name):
    return globals()[name]


def in_turn(items):
    yield from items


@pytest.mark.parametrize(("function", "reason"), [(by_name, "frame"), (in_turn, "generator")])
def test_code_that_needs_a_frame_is_declined(function, reason):
    with pytest.raises(Declined, match=reason):
        generate(*facts_for(function, ("a",)))


def test_a_python_whose_layouts_are_unknown_is_declined():
    project, facts = facts_for(by_name, ("a",))
    with pytest.raises(Declined, match=r"runs on 3\.10"):
        generate(project, replace(facts, versions={"python": "3.10.4"}))


def test_with_no_compiler_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert "install gcc" in library_obstacle("cpu-objects", sys.executable)
    with pytest.raises(ImportError, match="install gcc"):
        native_build.built_module("")


def test_a_cache_that_others_can_write_to_is_not_used(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    folder = os.path.dirname(native_build._kept_at("scratch", "text"))
    assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
    os.chmod(folder, 0o777)
    assert native_build._kept_at("scratch", "text").startswith("scratch")


def test_a_top_level_loop_leaves_its_globals_however_it_ends(tmp_path):
    (tmp_path / "main.py").write_text(LOOP)
    region = Region("main.py", "<module>", 6, 8, "span", (), ("total",))
    port = generate(project_at(tmp_path), RegionFacts(region, ()))
    entry = getattr(load_module(tmp_path / "port.py", standalone(port.body)), port.entry)
    assert [note.line for note in port.notes if note.place == "python"] == [3]

    def run(limit, **more):
        exec("\n".join(LOOP.splitlines()[:5]), namespace := {"limit": limit, **more})
        answers = dict.fromkeys(("allows", "ran", "fell_back"), lambda *_: True)
        try:
            return entry(types.SimpleNamespace(namespace=namespace, **answers))
        except ZeroDivisionError:
            return namespace["scale"], namespace["last"], namespace["total"]

    thresholds = gc.get_threshold()
    assert run(4) == (0.5 + 1 / 4 + 1 / 3 + 1 / 2,)
    assert run(1) == (1, 3, 1.5)
    assert run(1, sum=lambda _: 10) == (1, 12, 1.5)
    assert gc.get_threshold() == thresholds


@pytest.mark.slow
def test_it_is_raced_and_applied_where_no_kernel_compiles(tmp_path):
    def run(*arguments, **variables):
        command, settings = [sys.executable, *arguments], os.environ | variables
        return subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)

    (script := tmp_path / "learner.py").write_text(LEARNER)
    first = run("-m", "gpubench", "run", "--budget", "600", "--out", "saved", script.name)
    assert "Keep the cpu-objects port" in first.stdout + first.stderr
    assert run("-m", "gpubench", "apply", "saved", "--write").returncode == 0
    (own,) = (tmp_path / "fast_ports").glob("*_cpu_objects.py")
    assert "learner.step(state)" in own.read_text() and "PyObject" not in own.read_text()
    assert run(script.name, GPUBENCH_PORTS_LOG="log").stdout in first.stdout
    assert (tmp_path / "log").read_text().endswith(" ran\n")

    lacking = run(script.name, CC="no-such-compiler", NUMBA_CACHE_DIR=str(tmp_path / "empty"))
    assert lacking.stdout and lacking.stdout in first.stdout and "install gcc" in lacking.stderr
    script.write_text(script.read_text().replace("0.1 *", "0.2 *"))
    assert run(script.name).stdout == run(script.name, GPUBENCH_PORTS="off").stdout
