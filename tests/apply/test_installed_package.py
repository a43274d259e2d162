"""A hotspot in an installed package is ported from the user's project."""

import shutil

import pytest

from tests.support.applying import changes, edit, keep, output
from tests.support.capturing import capture_of, region_holding, run_for, write_project
from workbench.apply.patch import build_patch
from workbench.apply.write import write_changes
from workbench.cli.main import execute
from workbench.errors import WorkbenchError
from workbench.profile.packages import adopt

PACKAGE = {
    "fields/__init__.py": "from .core import Grid, decorated, potential\n",
    "fields/table.txt": "1",
    "fields/maths.py": "import math\ndef weight(d):\n    return math.exp(-d)\n",
    "fields/core.py": """
        import functools
        import numpy as np
        from .maths import weight

        def potential(x, scale=1.0):
            out = np.zeros(len(x))
            for i in range(len(x)):
                for j in range(len(x)):
                    out[i] += weight(abs(x[i] - x[j]) * scale)
            return out

        def logged(function):
            return functools.wraps(function)(lambda *args: function(*args))

        @logged
        def decorated(n): return n

        class Grid:
            def method(self, n): return n
            @staticmethod
            def static(n): return n
    """,
}
CORE = ".gpubench/installed/fields/fields/core.py"
APP = """
    import pickle

    from fields import Grid, decorated, potential

    assert pickle.loads(pickle.dumps(potential)) is potential
    print(potential([0.0]), Grid().method(1), Grid.static(1), decorated(1))
"""
LATER = """
    def main():
        import fields

        grid = fields.Grid()
        print(fields.potential([0.0]), grid.method(1), grid.static(1), fields.decorated(1))


    main()
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return write_project(tmp_path / "site-packages", PACKAGE)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "app",
    [pytest.param(APP, id="imported"), pytest.param(LATER, id="later", marks=pytest.mark.slow)],
)
def test_its_functions_are_replaced_until_the_package_changes(tmp_path, site, app):
    project = write_project(tmp_path / "p", {"app.py": app})
    run, before, original = run_for(project), contents(site), contents(project)
    adopt(run, "fields", [], run.info().target.python, project)
    markers = ["def potential", "def method", "def static", "def decorated"]
    capture_of(run, region_holding(run, markers[0], CORE))
    for marker in markers:
        keep(run, "def port(): return 'ported'", marker=marker, file=CORE)
    write_changes(project, build_patch(run, project))
    shutil.rmtree(project / ".gpubench")
    assert output(project) == ("ported ported ported ported", "")
    assert contents(site) == before and changes(project) == [None] * 4

    edit(site, "fields/maths.py", "-d", "1 - d")
    printed, said = output(project)
    assert printed.startswith("[2.718") and "potential is stale (weight has changed)" in said
    assert changes(project)[-1] == "weight has changed"
    assert execute(["ports", "--remove", "--project", str(project)]) == 0
    assert contents(project) == original


@pytest.mark.slow
def test_a_class_that_gains_an_operator_in_an_upgrade(tmp_path, site):
    edit(site, "fields/core.py", "def method(self, n): return n", "def method(self): return self")
    app = "import fields\nprint(fields.Grid().method() == 'ported')"
    project = write_project(tmp_path / "p", {"app.py": app})
    run = run_for(project)
    adopt(run, "fields", [], run.info().target.python, project)
    capture_of(run, region_holding(run, "def method", CORE))
    keep(run, "def port(): return 'ported'", marker="def method", file=CORE)
    write_changes(project, build_patch(run, project))
    assert output(project) == ("True", "")
    edit(site, "fields/core.py", "class Grid:", "class Grid:\n    def __neg__(self): return 0")
    assert "gained the method __neg__" in output(project)[1]


def test_a_package_with_compiled_parts_is_refused(tmp_path, site):
    (site / "fields/_speedups.so").touch()
    run = run_for(write_project(tmp_path / "p", {"app.py": APP}))
    with pytest.raises(WorkbenchError, match="compiled parts"):
        adopt(run, "fields", [], run.info().target.python, tmp_path / "p")


@pytest.mark.slow
def test_from_the_profile_to_the_patch(tmp_path, site):
    app = "import sys\nimport numpy as np\nimport fields\n\n"
    app += "print(f'{fields.potential(np.linspace(0, 1, int(sys.argv[1]))).sum():.3f}')\n"
    project, before = write_project(tmp_path / "p", {"app.py": app}), contents(site)

    def gpubench(*words):
        return "".join(output(project, "-m", "gpubench", *words))

    assert "--hotspot fields." in gpubench("profile", "app.py", "1500")
    said = gpubench("run", "--out", "../run", "app.py", "2500")
    assert "potential" in said and ".gpubench/" not in said, said
    assert "same output" in gpubench("apply", "../run", "--write", "--with", "cpu")
    assert "fast_ports.potential.attach()" in (project / "app.py").read_text()
    output(project, "app.py", "10", GPUBENCH_PORTS_LOG="../log")
    assert (tmp_path / "log").read_text() == "potential ran\n" and contents(site) == before
