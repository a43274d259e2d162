"""An exported test needs no gpubench, and holds the port to the source as it is now."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.apply.test_notebook import SCRIPT, saved
from tests.support.applying import edit, keep, output
from tests.support.capturing import capture_of, region_holding, run_for, write_project
from tests.support.outlining import Outlined
from workbench.apply.export import regression_test
from workbench.apply.patch import build_patch
from workbench.apply.write import write_changes
from workbench.errors import WorkbenchError
from workbench.profile.notebook import write_script
from workbench.record.sharing.fingerprints import remember_environment

pytestmark = pytest.mark.slow  # each starts a dozen processes

FILES = {
    "lib/__init__.py": "",
    "lib/model.py": """
        from dataclasses import dataclass
        import numpy as np
        SCALE = np.sqrt(4.0)
        @dataclass
        class Grid:
            u: np.ndarray
            def step(self, rate):
                self.u *= rate(SCALE)
                return self.u.sum()
    """,
    "app.py": """
        import numpy as np
        from lib.model import Grid
        open("effects.txt", "a").write("ran")
        def make(k):
            return lambda v: v + k
        print(Grid(np.arange(3.0)).step(make(1)))
    """,
}
RIGHT = "def port(self, scale):\n    self.u *= scale + 1\n    return self.u.sum()"
WITHOUT_GPUBENCH = "import sys\nsys.modules.update(workbench=None, ports=None, cloudpickle=None)"


def exported(project, body, arguments, marker, file, argv=("app.py",)):
    run = run_for(project, argv)
    remember_environment(run, is_first=True)
    capture_of(run, region_holding(run, marker, file))
    keep(run, body, arguments, marker, file)
    regression_test(run, run.checks(), project, project / "tests/test_ports.py")
    return run


def failure(project):
    """What the test says, or None if it passes."""
    site = write_project(project.parent / "site", {"sitecustomize.py": WITHOUT_GPUBENCH})
    (replay,) = project.glob("tests/*/replay.py")
    (case,) = replay.parent.glob("*/about.json")
    command, env = [sys.executable, replay, case.parent.name], {"PYTHONPATH": str(site)}
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    return done.stderr if done.returncode else None


def test_it_follows_the_source_and_the_patch(tmp_path):
    project = write_project(tmp_path / "p", FILES)
    run = exported(project, RIGHT, ["self", "SCALE"], "def step", "lib/model.py")
    write_changes(project, build_patch(run, project))
    project = shutil.move(project, tmp_path / "clone")
    shutil.rmtree(run.folder)
    assert failure(project) is None and not (project / "effects.txt").exists()
    edit(project, "app.py", "v + k", "v + 2 * k")
    assert "call-1: self.u: 2 of 3 differ, first 4.0 against 3.0" in failure(project)
    edit(project, "lib/fast_ports/grid_step_cpu.py", "+ 1", "+ 2")
    assert failure(project) is None


def test_pytest_ruff_and_mypy_pass_it(tmp_path):
    project = write_project(tmp_path / "p", FILES)
    exported(project, RIGHT, ["self", "SCALE"], "def step", "lib/model.py")
    assert "1 passed" in output(project, "-m", "pytest", "-q", "tests")[0]
    for check in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]):
        output(project, "-m", *check, "tests")


def test_a_loop_in_a_notebook(tmp_path):
    cells = ["%matplotlib inline\nn = 4\ntotal = 0", "for k in range(n):\n    total += k\ntotal"]
    project = write_project(tmp_path / "p", {"study.ipynb": saved(*cells)})
    write_script(project / "study.ipynb")
    body = "def port(n, total): return (total + n * (n - 1) // 2,)"
    run = exported(project, body, ["n", "total"], "total +=", SCRIPT, ["study.ipynb"])
    write_changes(project, build_patch(run, project))
    shutil.rmtree(project / ".gpubench")
    assert failure(project) is None
    edit(project, "study.ipynb", "range(n)", "range(n + 1)")
    assert "the result[0]: 10 against 6" in failure(project)


def test_a_few_rounds_stand_for_a_long_call(tmp_path):
    source = """
        def work(steps):
            for step in range(steps):
                sum(range(600_000))
            return steps
        work(600)
    """
    project = write_project(tmp_path / "p", {"app.py": source})
    port = "def port(steps): return min(steps, 599)"
    exported(project, port, ["steps"], "def work", "app.py")
    assert failure(project) is None and not [*project.glob("tests/*/*/allowances*")]


def test_an_outlined_port_and_a_value_that_varies(tmp_path):
    source = """
        import time
        import numpy as np
        def work(u):
            for i in range(len(u)):
                u[i] = u[i] * u[i]
            return {"at": time.time_ns(), "mean": str(u.mean())}
        work(np.arange(50.0))
    """
    outlined = Outlined(tmp_path, source).patched()
    run, project = outlined.run, outlined.project
    said = regression_test(run, run.checks(), project, project / "tests/test_ports.py")
    assert "skips them: call-1: the result['at']." in said
    assert failure(project) is None
    edit(project, "app.py", "u[i] * u[i]", "u[i] + u[i]")
    assert "call-1: u" in failure(project)


@pytest.mark.parametrize(
    ("source", "port", "said"),
    [
        ("return k", "return k + 1", "not correct"),
        ("return k", "raise type('Fallback', (Exception,), {})", "fell back"),
        ("open(__file__ + '.txt', 'w')", "pass", "a test must not"),
    ],
)
def test_one_that_could_not_pass_is_not_written(tmp_path, source, port, said):
    project = write_project(tmp_path / "p", {"app.py": f"def work(k): {source}\nwork(1)"})
    with pytest.raises(WorkbenchError, match=said):
        exported(project, f"def port(k): {port}", ["k"], "def work", "app.py")
    assert os.listdir(project) == ["app.py"]
