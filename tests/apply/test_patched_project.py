"""Living with a patch: applying again, listing and removing ports, and importing the package."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from ports import registry
from tests.apply.test_notebook import SCRIPT, saved
from tests.support.applying import (
    changes,
    edit,
    git_apply,
    keep,
    output,
    patched_project,
    run_with_ports,
)
from tests.support.capturing import capture_of, options_for, region_holding, run_for, write_project
from workbench.apply.choice import Selection
from workbench.apply.patch import build_patch
from workbench.apply.write import apply_patch, undo, write_changes
from workbench.cli.main import execute
from workbench.errors import WorkbenchError
from workbench.profile.launch import LaunchOptions, prepare
from workbench.profile.notebook import write_script
from workbench.progress import Progress
from workbench.record.check import Check, Judgement

APP = '''
    """A program."""
    import sys

    def step(k):
        return k + 1

    def work(n):
        # the sum
        return sum(map(step, range(n)))

    def other(n):
        return -n

    total = 0
    for k in range(3):
        # a comment, and a string that must not move
        total += len("""a
      b""")
    print(work(3), other(1), total)
'''
WORK = ("def work", "app.py", "def port(): return 6")
OTHER = (
    "def other",
    "app.py",
    "from ports.runtime.fallback import Fallback\ndef port(): return -1",
)
LOOP = ("total +=", "app.py", "def port(): return (15,)")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return patched_project(tmp_path_factory.mktemp("made"), {"app.py": APP}, WORK, OTHER, LOOP)


@pytest.fixture
def project(made, tmp_path):
    """With no run anywhere near it."""
    return shutil.copytree(made, tmp_path / "p")


def contents(project):
    files = (file for file in project.rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in files if "__pycache__" not in file.parts}


def ports_that_ran(project, *argv, **env):
    log = project.parent / "ports.log"
    log.write_text("")
    assert output(project, *argv, GPUBENCH_PORTS_LOG=str(log), **env)[1] == ""
    return sorted(line.removesuffix(" ran") for line in log.read_text().splitlines())


def ports(project, *arguments):
    return execute(["ports", "--project", str(project), *arguments])


def test_applying_again_replaces_the_stale_port_and_keeps_the_others(project):
    edit(project, "app.py", "k + 1", "k + 2")
    before = contents(project)
    run = run_with_ports(project, ("def work", "app.py", "def port(): return 9"))
    assert "fast_ports" not in run.source_path("app.py").read_text()
    assert {*run.facts(run.checks()[0].region).calls[0].scope} == {"n", "step"}
    said = apply_patch(run, options_for(run), Progress(), Selection(["cpu"]))
    assert "replaces the earlier port work" in said
    assert (project / "app.py").read_bytes() == before[project / "app.py"]
    assert ports_that_ran(project) == ["app_loop", "other", "work"]
    assert output(project)[0] == "9 -1 15"
    undo(run, project)
    assert contents(project) == before


def test_a_stale_port_that_nothing_replaces_is_taken_out(project):
    edit(project, "app.py", "return -n", "return -2 * n")
    run = run_with_ports(project, LOOP)
    git_apply(build_patch(run, project), project)
    assert ports_that_ran(project) == ["app_loop", "work"]
    assert not [*project.rglob("other_*"), *project.rglob("for_cpu*")]
    assert (project / "app.py").read_text().count("fast_ports") == 3


@pytest.mark.slow
def test_the_profile_of_a_patched_program_is_the_originals(project):
    edit(project, "fast_ports/work_cpu.py", "return 6", "raise SystemExit(3)")
    arguments = ["profile", "--self-sample", "--out", str(project.parent / "run"), "app.py"]
    assert output(project, "-m", "gpubench", *arguments)[0].startswith("6 -1 15")
    assert [file.name for file in project.parent.glob("run/sources/**/*.py")] == ["app.py"]


def test_a_fresh_clone_says_which_ports_are_stale(project, capfd):
    assert ports(project) == 0
    edit(project, "app.py", "k + 1", "k + 2")
    assert (ports(project), ports(project, "other"), ports(project, "nothing")) == (1, 0, 2)
    assert "stale: step has changed" in capfd.readouterr().out


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_removing_gives_the_file_back(project, tmp_path, newline):
    original = write_project(tmp_path / "q", {"app.py": APP}) / "app.py"
    for file in (original, project / "app.py"):
        file.write_bytes(file.read_bytes().replace(b"\n", newline.encode()))
    assert ports(project, "--remove", "app_loop") == 0
    assert ports_that_ran(project) == ["other", "work"]
    assert ports(project, "--remove") == 0
    assert os.listdir(project) == ["app.py"]
    assert (project / "app.py").read_bytes() == original.read_bytes()


def test_removing_after_a_formatter_and_a_move(project):
    subprocess.run(
        [sys.executable, "-m", "ruff", "format", "-q", "--line-length=20", project], check=True
    )
    (project / "app.py").rename(project / "main.py")
    assert ports(project, "--remove") == 0
    assert "port" not in (project / "main.py").read_text().replace("import", "")
    assert output(project, "main.py") == ("6 -1 15", "")


def test_a_switch_that_was_rewritten_by_hand_is_not_left_dangling(project):
    edit(
        project, "app.py", "return ported.result\n    return -n", "return ported[0]\n    return -n"
    )
    before = contents(project)
    assert ports(project, "--remove") == 2
    assert contents(project) == before


def test_a_patch_of_the_first_release_is_named(tmp_path):
    module = '"""Ports."""\n_PART = __name__.rpartition(".")[2].partition("__")[2]\n'
    project = write_project(tmp_path / "p", {"app.py": "def work(): pass", "fast_ports.py": module})
    run = run_for(project)
    keep(run, "def port(): pass")
    with pytest.raises(WorkbenchError, match=r"--undo.*apply again"):
        build_patch(run, project)
    assert ports(project) == 2
    later = prepare(LaunchOptions(("app.py",), cwd=project, out=tmp_path / "later"))
    assert any("apply again" in note for note in later.info().notes)


@pytest.mark.parametrize(("value", "ran"), [("True", 3), ("false", 0), ("work, other", 2)])
def test_the_variable(project, value, ran):
    assert len(ports_that_ran(project, GPUBENCH_PORTS=value)) == ran


def test_importing_starts_nothing_unless_it_is_the_program_at_work(tmp_path):
    report = "import sys, threading\nprint(threading.active_count(), 'ast' in sys.modules)\n"
    waiting = "import threading\nthreading.main_thread().join()\ndef port(): pass"
    project = write_project(tmp_path / "p", {"app.py": f"def work(): pass\n{report}"})
    run = run_for(project)
    keep(run, waiting)
    write_changes(project, build_patch(run, project))
    assert output(project, "-S", "app.py")[0] == "2 False"
    assert output(project, "-S", "app.py", "--help")[0] == "1 False"
    assert output(project, "-S", "-c", "import app")[0] == "1 False"


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_it_needs_nothing_that_only_linux_has(project, platform):
    lacking = "del os.register_at_fork, os.O_NONBLOCK, os.fork" if platform == "win32" else "pass"
    start = f"import os, sys, threading; sys.platform = {platform!r}; {lacking}; import app"
    edit(project, "app.py", "k + 1", "k + 2")
    printed, said = output(project, "-c", start)
    assert (printed, said.count("\n")) == ("9 -1 15", 1)


@pytest.mark.parametrize(
    "opening",
    [
        "",
        '"""Doc."""\n\n\n',
        "import math\n\nN = math.e\n\n\n",
        "import math\n\nimport zoo\nfrom ant import A\n\nN = math.e, zoo, A\n\n\n",
        "import ant\n\nN = ant\n\n\n",
    ],
)
def test_a_project_that_passes_ruff_still_does(tmp_path, opening):
    source = f"{opening}def work():\n    return 1\n"
    project = write_project(tmp_path / "p", {"app.py": source, "ant.py": "A = 1\n", "zoo.py": ""})
    run = run_for(project)
    keep(run, OTHER[2].replace("return -1", "raise Fallback('no')"))
    write_changes(project, build_patch(run, project))
    for check in (["check"], ["format", "--check"]):
        output(project, "-m", "ruff", *check, "--isolated", "--no-cache")
    assert ports(project, "--remove") == 0
    assert (project / "app.py").read_text() == source


@pytest.mark.slow
def test_it_passes_mypy(project):
    output(project, "-m", "mypy", "--config-file=", ".")


@pytest.mark.slow
def test_a_src_layout_started_by_its_console_script(tmp_path):
    files = {
        "src/sim/__init__.py": "",
        "src/sim/cli.py": "from sim.core import work\ndef main(): print(work())\n",
        "src/sim/core.py": "def work(): return 1\n",
    }
    project = write_project(tmp_path / "p", files)
    script = (
        f"import sys\nsys.path.append({str(project / 'src')!r})\nfrom sim.cli import main\nmain()"
    )
    command = str(write_project(tmp_path / "env", {"bin/sim": script}) / "bin/sim")
    run = run_with_ports(
        project, ("def work", "src/sim/core.py", "def port(): return 1"), argv=[command]
    )
    run.source_path("src/sim/__init__.py").unlink()  # as in a run that an earlier version saved
    apply_patch(run, options_for(run), Progress(), Selection(["cpu"]))
    assert "from . import fast_ports" in (project / "src/sim/core.py").read_text()
    installed = shutil.move(project / "src", tmp_path / "site-packages")
    assert ports_that_ran(project, command, PYTHONPATH=str(installed)) == ["work"]


def test_a_port_that_sends_itself_to_a_cluster_needs_no_package_there(tmp_path):
    body = "from ports.runtime.fallback import Fallback\ndef port(): return Fallback.__module__"
    project = write_project(tmp_path / "p", {"app.py": "def work(): pass\nprint(work())"})
    run = run_for(project)
    keep(run, body, library="dask")
    write_changes(project, build_patch(run, project))
    assert output(project) == ("fast_ports__work_dask", "")


LOOPS = """
    import math
    import numpy as np
    def weight(d):
        return math.exp(-d)
    def work(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            for k in range(20):
                out[i] += weight(x[i] * k)
        return out
    print(f"{work(np.linspace(0, 1, 200)).sum():.6f}")
"""
ARRAYS = """
    import numpy as np
    def weight(d):
        return np.exp(-d)
    def work(x):
        return np.sort(weight(x) * 2) @ x
    print(f"{work(np.linspace(0, 1, 200_000)):.4f}")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "source"),
    [
        pytest.param("cpu", LOOPS, id="cpu"),
        pytest.param("cuda", LOOPS, id="cuda", marks=pytest.mark.gpu),
        pytest.param("numba-cuda", LOOPS, id="numba-cuda", marks=pytest.mark.gpu),
        pytest.param("cupy", ARRAYS, id="cupy", marks=pytest.mark.gpu),
    ],
)
def test_a_generated_port_runs_from_the_package_until_its_helper_is_edited(
    tmp_path, library, source
):
    project = write_project(tmp_path / "p", {"app.py": source})
    run, (before, _) = run_for(project), output(project)
    region = region_holding(run, "def work")
    port = registry.generate(library, run.project(), capture_of(run, region).facts)
    run.save_check(Check("app.py:4", library, region, Judgement("keep", ""), port))
    write_changes(project, build_patch(run, project))
    log = tmp_path / "ports.log"
    assert output(project, GPUBENCH_PORTS_LOG=str(log))[0] == before
    assert log.read_text() == "work ran\n"
    output(project, "-m", "ruff", "check", "--isolated", "--no-cache", "fast_ports")
    edit(project, "app.py", "exp(", "cos(")
    printed, said = output(project)
    assert printed == output(project, GPUBENCH_PORTS="off")[0] and "weight has changed" in said


@pytest.mark.slow
def test_refreshing_needs_only_the_project_and_the_programs_arguments(tmp_path):
    source = LOOPS.replace("200", "int(sys.argv[1])").replace("import math", "import math, sys")
    project = write_project(tmp_path / "p", {"app.py": source})
    run = run_with_ports(project, ("def work", "app.py", "def port(): pass"), argv=["app.py", "9"])
    write_changes(project, build_patch(run, project))
    edit(project, "app.py", "exp(", "cos(")
    output(project, "-m", "gpubench", "ports", "--refresh", "--args", "1000000")
    assert changes(project) == [None] and ports_that_ran(project, "app.py", "9") == ["work"]
    assert output(project, "app.py", "9") == output(project, "app.py", "9", GPUBENCH_PORTS="off")


CELLS = [
    "import math",
    "def step(k):\n    return math.floor(k) + 1",
    "def work(k):\n    return step(k)\nwork(0)",
    "%%time\ntotal = 0\nfor k in range(4):\n    total += step(k)\ntotal",
    "print(work(1), total)",
]


@pytest.fixture
def notebook(tmp_path):
    project = write_project(tmp_path / "p", {"study.ipynb": saved(*CELLS)})
    write_script(project / "study.ipynb")
    ported = [
        ("def work", SCRIPT, "def port(): return 'ported'"),
        ("total +=", SCRIPT, "def port(): return ('ported',)"),
    ]
    write_changes(
        project, build_patch(run_with_ports(project, *ported, argv=["study.ipynb"]), project)
    )
    shutil.rmtree(project / ".gpubench")
    return project


def test_a_notebook_is_listed_and_restored(notebook):
    assert changes(notebook) == [None, None]
    edit(notebook, "study.ipynb", "+ 1", "+ 2")
    assert changes(notebook) == ["step has changed"] * 2
    edit(notebook, "study.ipynb", "+ 2", "+ 1")
    assert ports(notebook, "--remove") == 0
    assert contents(notebook) == {notebook / "study.ipynb": saved(*CELLS)}


@pytest.mark.slow
def test_cells_that_are_edited_and_run_again_in_ipython(notebook):
    pytest.importorskip("IPython")
    cells = [
        "".join(c["source"])
        for c in json.loads((notebook / "study.ipynb").read_text())["cells"][1:]
    ]
    _, step, work, loop, show = cells
    session = [*cells, f"# again\n{step}", loop, show, loop.replace("4", "5"), show]
    session += [step.replace("+ 1", "+ 2"), show, step, work.replace("step(k)", "-step(k)"), show]
    code = (
        f"import IPython\nshell = IPython.InteractiveShell.instance()\nfor cell in {session!r}:\n"
    )
    code += "    shell.run_cell(cell, store_history=True).raise_error()"
    printed, said = output(notebook, "-c", code, IPYTHONDIR=str(notebook / ".ipython"))
    shown = [
        line
        for line in printed.splitlines()
        if line and not line.startswith(("Out", "CPU", "Wall"))
    ]
    assert shown == ["ported ported", "ported ported", "ported 15", "3 15", "-2 15"]
    assert said.count("is stale") == 2
