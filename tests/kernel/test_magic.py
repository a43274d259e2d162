"""`%%gpubench`, in a real kernel, and the script that it makes of a cell."""

import json
import shutil

import pytest

from tests.apply.test_notebook import saved
from tests.support.applying import changes, output
from tests.support.kernels import kernel_in

DEFINITIONS = """password = 'hunter2'
db = sqlite3.connect(':memory:')
SCALE = 0.5

def potential(x):
    # every pair
    out = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(len(x)):
            out[i] += math.exp(-abs(x[i] - x[j]) * SCALE)
    return out
x, runs = np.linspace(0, 1, 2000), []"""
IMPORTS = "%load_ext gpubench\nimport math, sqlite3\nimport numpy as np"
EFFECTS = "runs.append(db)\nwith open('effects.txt', 'a') as file:\n    file.write('once')\n"
LOOP = """out = np.zeros(len(x))
for i in range(len(x)):
    for j in range(len(x)):
        out[i] += math.exp(-abs(x[i] - x[j]) * SCALE)
"""
MAGIC = "%%gpubench --with cpu --budget 2\n"
SHOWING = "print(f'{out.sum():.4f}')\nout.shape"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my work").mkdir()
    return tmp_path / "my work"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "place", "port"),
    [
        (LOOP, "cell 3, line 6", "cell_loop"),
        ("out = potential(x)\n", "cell 2, line 5", "potential"),
    ],
    ids=["a loop in the cell", "a function of an earlier cell"],
)
def test_a_cell_runs_once_and_its_patched_form_gives_the_same(folder, work, place, port):
    log = folder.parent / "ports.log"
    with kernel_in(folder, GPUBENCH_PORTS_LOG=str(log)) as run:
        assert run(IMPORTS).ok and run(DEFINITIONS).ok
        ported = run(MAGIC + EFFECTS + work + SHOWING)
        assert ported.ok and place in ported.text and "(2000,)" in ported.text, ported.text
        assert ported.offered, ported.text
        assert f"fast_ports.{port}(" in ported.offered and "+import fast_ports" in ported.text
        assert run("len(runs)").text.strip() == "1"
        assert (folder / "effects.txt").read_text() == "once" and not log.exists()
        assert run(ported.offered).ok
        again = run(SHOWING if port == "cell_loop" else work + SHOWING)
        assert again.text.split()[0] == ported.text.split()[0]
        assert log.read_text() == f"{port} ran\n"

        edited = ported.offered.replace("-abs(", "-2 * abs(") + f"\n{work * (port != 'cell_loop')}"
        assert "is stale" in run(edited).text
    assert "hunter2" not in next(folder.glob(".gpubench/*/sources/.gpubench/*.py")).read_text()
    shutil.rmtree(folder / ".gpubench")
    assert changes(folder) == ["its switch is no longer in the program"]
    (folder / "study.ipynb").write_bytes(saved(IMPORTS, ported.offered))
    assert changes(folder) == [None]


@pytest.mark.slow
def test_a_cell_that_fails_or_is_refused(folder):
    with kernel_in(folder) as run:
        assert run("%load_ext gpubench\nruns = []").ok
        for refused in ("--bugdet 3\nruns.append(1)", "\nruns.append(1)\nfiles = !ls"):
            ran = run(f"%%gpubench {refused}")
            assert not ran.ok and "was not run" in ran.text
        failed = run("%%gpubench\nruns.append(1)\n1 / 0")
        assert not failed.ok and "division by zero" in failed.text and not failed.offered
        assert run("import numpy\nx = numpy.ones(1000)").ok
        large = run("%%gpubench --capture-limit 1e-6\nruns.append(x.sum())")
        assert large.ok and "cannot be saved" in large.text
        assert run("len(runs)").text.strip() == "2"


SESSION = [
    "import dataclasses, functools, random, threading\nimport numpy as np",
    "def step(k): return -k",
    "%%time\n\ndef step(k, by=2):\n    return k + by * RATE",
    "RATE = 3\nlock = threading.Lock()\nstep.__defaults__ = (5,)\nrandom.seed(4)",
    "@dataclasses.dataclass\nclass Body:\n    mass: float\n    def heavier(self): return step(1)",
    "def make(n):\n    return (lambda v: v + n), (lambda v: v * n)\nadd, times = make(7)",
    "%env UNUSED=1\nbody, a = Body(2.0), np.zeros(4)\nview = a[1:]",
]
CELL = """
view += 1
total = 0
for k in range(3):
    total += step(k)
print(a, body, body.heavier(), add(1), times(2), random.random(), total, lock is None)
"""
DRIVER = """
import json, sys
from IPython import InteractiveShell
from tests.support.applying import keep
from workbench.apply.patch import build_patch
from workbench.apply.trial import NotVerified
from workbench.apply.verify import verify
from workbench.check.job import CheckOptions
from workbench.kernel.cell import RecordedCell
from workbench.progress import Progress

shell = InteractiveShell.instance()
*session, body = json.loads(sys.argv[1])
for text in session:
    shell.run_cell(text, store_history=True).raise_error()
shell.history_manager.store_inputs(len(session) + 1, "%%gpubench")
cell = RecordedCell(shell, "", body, 10**6)
cell.execute()
if sys.argv[2:]:
    keep(cell.run, "def port(): return (-1,)", marker="total +=", file=cell.file)
    try:
        options = CheckOptions(sys.executable, cell.project)
        verify(cell.run, build_patch(cell.run, cell.project), options, Progress())
    except NotVerified as refusal:
        print(refusal)
"""


def in_shell(folder, request, *argv):
    pytest.importorskip("IPython")
    env = {"IPYTHONDIR": str(folder.parent), "PYTHONPATH": str(request.config.rootpath)}
    return output(folder, "-c", DRIVER, *argv, **env)[0].splitlines()[-1]


def test_the_script_starts_from_the_kernels_own_values(folder, request):
    live = in_shell(folder, request, json.dumps([*SESSION, CELL]))
    assert live.startswith("[0. 1. 1. 1.] Body(mass=2.0) 16 8 14 0.236")
    assert output(folder, *folder.glob(".gpubench/cell.*.py"))[0] == live


@pytest.mark.slow
def test_a_port_that_spoils_only_a_variable_is_rejected(folder, request):
    silent = CELL.replace("print(", "# ").replace("step(k)", "k")
    assert "variable total" in in_shell(folder, request, json.dumps([*SESSION, silent]), "wrong")
