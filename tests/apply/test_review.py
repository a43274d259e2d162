"""What a reviewer is given: short modules in the user's words, which pass the usual checks."""

import ast
import re

import pytest

from ports import registry
from tests.support.applying import keep, output
from tests.support.capturing import capture_of, region_holding, run_for, write_project
from tests.support.outlining import Outlined
from workbench.apply.patch import build_patch
from workbench.apply.write import write_changes
from workbench.record.check import Check, Judgement

MOST_LINES = 150
LOOPS = """
import math

import numpy as np


def work(x, y, mass):
    n = len(x)
    energy = np.zeros(n)
    for i in range(n):
        for j in range(n):
            if i != j:
                r = math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
                energy[i] -= mass[i] * mass[j] / r
    return energy


print(work(*np.random.default_rng(0).random((3, 60))).sum())
"""
ARRAYS = """
import numpy as np


def work(u, rate, steps):
    u = u.copy()
    for _ in range(steps):
        # explicit Euler
        lap = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        lap -= 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += rate * lap
        u = np.clip(u, 0.0, 1.0)
    return u


print(work(np.random.default_rng(0).random((40, 40)), 0.1, 3).sum())
"""
MIXED = """
import json

import numpy as np


def work(u, steps):
    log = []
    for step in range(steps):
        # smooth the inside
        u[1:-1] = 0.5 * (u[:-2] + u[2:])

        # one record for each step
        log.append(json.dumps({"step": step}))  # the format that the viewer reads
    return log


print(work(np.random.default_rng(0).random(400), 3))
"""
PORTS = {
    LOOPS: ["cpu", "cuda", "numba-cuda", "warp"],
    ARRAYS: ["cpu", "cuda", "cupy"],
}


def require_fit_for_review(project, typed):
    for check in (["ruff", "check"], ["ruff", "format", "--check"]):
        output(project, "-m", *check, "--isolated", "--no-cache", ".")
    if typed:
        output(project, "-m", "mypy", "--config-file=", "--cache-dir=../mypy", "fast_ports")
    for file in project.glob("fast_ports/**/*.py"):
        tree = ast.parse(file.read_text())
        names = {getattr(n, "id", None) or getattr(n, "name", "") for n in ast.walk(tree)}
        assert not names & {"exec", "eval"}, file
        assert not re.search(r"lines?_\d+", " ".join(filter(None, names))), file
    for file in project.glob("fast_ports/*.py"):
        assert file.read_text().count("\n") <= MOST_LINES, file


@pytest.mark.parametrize(
    ("source", "libraries", "typed"),
    [
        pytest.param(LOOPS, ["cuda"], False, id="quick"),
        pytest.param(LOOPS, PORTS[LOOPS], True, id="loops", marks=pytest.mark.slow),
        pytest.param(ARRAYS, PORTS[ARRAYS], True, id="arrays", marks=pytest.mark.slow),
    ],
)
def test_a_port_of_ten_lines(tmp_path, source, libraries, typed):
    project = write_project(tmp_path / "p", {"app.py": source})
    run = run_for(project)
    region = region_holding(run, "def work")
    facts = capture_of(run, region).facts
    for library in libraries:
        port = registry.generate(library, run.project(), facts)
        for earlier in run.path("checks").glob("*"):
            earlier.unlink()
        run.save_check(Check("app.py:6", library, region, Judgement("keep", ""), port))
        patched = write_project(tmp_path / library, {"app.py": source})
        write_changes(patched, build_patch(run, patched))
        require_fit_for_review(patched, typed)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["cpu", "cuda"])
def test_an_outlined_port(tmp_path, library):
    project = Outlined(tmp_path, MIXED, library=library).patched().project
    require_fit_for_review(project, typed=True)
    text = (project / f"fast_ports/work_{library}.py").read_text()
    assert re.search(r"# smooth the inside\n +if .*island", text), text
    assert re.search(r"\n\n +# one record for each step\n +# the format .*\n +log.append", text)


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({}, "requirements.txt: cupy-cuda1.x\\[ctk\\] numba$"),
        ({"requirements.txt": "Numba>=0.60  # jit\n"}, "requirements.txt: cupy-cuda1.x\\[ctk\\]$"),
        ({"pyproject.toml": "[project]\nname = 'p'"}, '", "numba" to `dependencies` in pyproject'),
        ({"pyproject.toml": "[project]\ndependencies = ['numba']"}, 'ctk\\]" to `dependencies`'),
    ],
)
def test_the_patch_says_what_it_needs(tmp_path, files, advice):
    project = write_project(tmp_path / "p", {"app.py": "def work(): pass\nwork()", **files})
    run = run_for(project)
    keep(run, "import numba\ndef port(): numba.jit", requires=("numba", "cupy"))
    patch = build_patch(run, project)
    assert re.search(advice, *patch.advice)
    write_changes(project, patch)
    assert '\n    "numba",\n"""' in (project / "fast_ports/__init__.py").read_text()
    assert "it needs numba and cupy" in output(project, "-S", "app.py")[1]
