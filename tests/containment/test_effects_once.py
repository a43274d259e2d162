"""After every command, the world is as one plain run of the program leaves it."""

import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time

import h5py
import netCDF4
import pandas as pd
import PIL.Image
import pytest

from tests.support.capturing import write_project
from tests.support.containing import LANDLOCK, NAMESPACES, PTRACE, mock_server, tree, without
from workbench.guest.sandbox.kernel import landlock_version
from workbench.scratch import remove_abandoned, scratch_folder

HEAD = """\
import os, shutil, subprocess, sys, time
import multiprocessing as mp

def work(k):
    time.sleep({seconds})
    return k * k + 1

if __name__ == "__main__":
"""
PORTS = "def right(k): return k**2 + 1\ndef late(k): return k**2 + 1 + (k == 37)\n"
COMPUTE = "values = [work(k) for k in range(40)]"
EFFECTS = {
    "hdf5": "import h5py\nwith h5py.File('r.h5', 'a') as f: f['values'] = values",
    "netcdf": (
        "import netCDF4\nwith netCDF4.Dataset('r.nc', 'w') as f:\n"
        "    f.createDimension('k', 40); f.createVariable('v', 'f8', 'k')[:] = values"
    ),
    "parquet": (
        "import pyarrow as pa, pyarrow.parquet as pq\n"
        "pq.write_to_dataset(pa.table({'v': values}), os.path.abspath('dataset'))"
    ),
    "image": (
        "import PIL.Image\n"
        "PIL.Image.frombytes('L', (8, 5), bytes(v % 256 for v in values)).save('r.png')"
    ),
    "sqlite": (
        "import sqlite3\nwith sqlite3.connect('db.sqlite') as db:\n"
        "    db.execute('pragma journal_mode=wal')\n"
        "    db.executemany('insert into t values (?)', zip(values))"
    ),
    "command": "os.system(f'echo {sum(values)} >> ledger.txt')",
    "queue": "shutil.move('queue/' + min(os.listdir('queue')), 'done')",
    "pool": (
        "with mp.get_context('spawn').Pool(1) as pool:\n"
        "    pool.map(os.system, ['rm queue/$(ls queue | tail -1)'])"
    ),
    "home": "open(os.path.expanduser('~/.cache/history'), 'a').write('x')",
    "post": (
        "post = f'import urllib.request as u; u.build_opener(u.ProxyHandler({{}}))"
        '.open({sys.argv[1]!r}, b"x")\'\n'
        "subprocess.run([sys.executable, '-ISc', post], capture_output=True)"
    ),
}
FILES = {
    "fast.py": PORTS,
    "ledger.txt": "",
    "done/.keep": "",
    "home/.cache/history": "",
    **{f"queue/{n}": "" for n in range(9)},
}
GPUBENCH = (sys.executable, "-m", "gpubench")


def project_with(folder, statements, seconds=0.04, files=FILES):
    body = "".join(f"    {line}\n" for each in statements for line in each.splitlines())
    project = write_project(folder, {"app.py": HEAD.format(seconds=seconds) + body, **files})
    with sqlite3.connect(project / "db.sqlite") as db:
        db.execute("create table t(v)")
    db.close()
    time.sleep(0.02)  # file times move in ticks
    return project


def gpubench(project, *arguments, forbidden=NAMESPACES):
    command = without(forbidden, [*GPUBENCH, *arguments])
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def profile_and_check(project, port="right", *arguments, **means):
    """In two commands, so that the inputs are captured in a rerun. Also gives the files between."""
    run = project.parent / "run"
    assert gpubench(project, "profile", "--self-sample", "--out", run, "app.py", *arguments)[0] == 0
    after_one_run = tree(project)
    checking = ("check", run, "--budget", "1", "--hotspot", "work", "--port", f"fast.py:{port}")
    return run, after_one_run, gpubench(project, *checking, **means)


def data_of(files):
    return {name: each for name, each in files.items() if not name.startswith(("app.py", "fast_"))}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("seed", "forbidden"),
    [(0, NAMESPACES), (1, NAMESPACES + LANDLOCK), *(slow(n, NAMESPACES) for n in range(2, 6))],
)
def test_mixed_effects_happen_once(tmp_path, monkeypatch, seed, forbidden):
    order = random.Random(seed // 2).sample(sorted(EFFECTS.keys() - {"post"}), len(EFFECTS) - 1)
    kinds = [*order[seed % 2 :: 2], "post"]
    project = project_with(tmp_path / "p", [COMPUTE, *map(EFFECTS.get, kinds)])
    monkeypatch.setenv("HOME", str(project / "home"))
    with mock_server() as (url, posts):
        run, once, (status, said) = profile_and_check(project, "right", url, forbidden=forbidden)
        assert (status, tree(project), posts) == (0, once, ["/"]), said
        status, said = gpubench(project, "apply", run, "--write", forbidden=forbidden)
        assert (status, data_of(tree(project)), posts) == (0, data_of(once), ["/"]), said
    assert "gives the same output, files" in said and "uses the network (127.0.0.1" in said
    assert "fast_ports" in (project / "app.py").read_text()


READERS = {
    "hdf5": lambda folder: h5py.File(folder / "r.h5")["values"][37],
    "netcdf": lambda folder: netCDF4.Dataset(folder / "r.nc")["v"][37],
    "parquet": lambda folder: pd.read_parquet(folder / "dataset")["v"][37],
    "image": lambda folder: PIL.Image.open(folder / "r.png").tobytes()[37] + 1280,
    "command": lambda folder: int((folder / "ledger.txt").read_text()) - 20580 + 1370,
}


@pytest.mark.parametrize("kind", ["hdf5", *map(slow, list(READERS)[1:])])
def test_a_difference_in_a_file_that_python_did_not_write_is_found(tmp_path, kind):
    project = project_with(tmp_path / "p", [COMPUTE, EFFECTS[kind]])
    run, _, (status, said) = profile_and_check(project, "late")
    assert status == 0, said
    status, said = gpubench(project, "apply", run, "--write")
    assert status == 1 and "differs from the original" in said, said
    assert READERS[kind](project) == 1370


def test_a_replay_leaves_the_real_file_and_compares_its_own(tmp_path):
    source = """
        import h5py, os
        def work(path):
            with h5py.File(path, "w") as file: file["out"] = range(1000)
        work(os.path.abspath("result.h5"))
    """
    port = "import h5py\ndef work(path):\n    with h5py.File(path, 'w') as f: f['out'] = range(10)"
    project = write_project(tmp_path / "p", {"app.py": source, "fast.py": port})
    _, said = gpubench(project, "run", "--no-rerun", "--port", "fast.py:work", "app.py")
    assert "reject" in said and "result.h5" in said, said
    assert len(h5py.File(project / "result.h5")["out"]) == 1000


CONSUMING = """\
names = sorted(os.listdir("queue"))
open("result.txt", "w").write(str([work(k) for k in range(len(names) + 1)]))
for name in names: os.remove("queue/" + name)
"""
RESUMING = """\
done = int(open("step.txt").read()) if os.path.exists("step.txt") else 0
print([work(k) for k in range(done, 10)][-1])
open("step.txt", "w").write("9")
"""


@pytest.mark.parametrize(
    ("source", "files", "named"),
    [(CONSUMING, FILES, "./queue"), (RESUMING, {**FILES, "step.txt": "0"}, "./step.txt")],
    ids=["consumed", "resumed"],
)
def test_a_run_that_finds_its_work_done_counts_for_nothing(tmp_path, source, files, named):
    project = project_with(tmp_path / "p", [source], 0.3, files)
    run = tmp_path / "run"
    checking = ("--self-sample", "--budget", "1", "--hotspot", "work", "--port", "fast.py:right")
    assert gpubench(project, "run", "--out", run, *checking, "app.py")[0] == 0
    once = tree(project)
    status, said = gpubench(project, "apply", run, "--write")
    assert status == 1 and f"{named}" in said and "changed by the first run" in said, said
    assert tree(project) == once


def test_a_rerun_that_finds_its_work_done_gives_no_inputs(tmp_path):
    project = project_with(tmp_path / "p", [CONSUMING], 0.3)
    _, once, (_, said) = profile_and_check(project)
    assert "unverified" in said and "changed by the first run" in said, said
    assert tree(project) == once


def test_a_checkpoint_that_the_first_run_made_is_started_again(tmp_path):
    project = project_with(tmp_path / "p", [RESUMING], 0.15)
    run, once, _ = profile_and_check(project)
    status, said = gpubench(project, "apply", run, "--verify")
    assert status == 0 and "without what the first run made: ./step.txt" in said, said
    assert tree(project) == once


def test_a_file_that_the_first_run_replaced_is_not_hidden_for_good(tmp_path):
    replacing = "open('new', 'w').write(open('ledger.txt').read() + 'x')"
    project = project_with(tmp_path / "p", [replacing, "os.replace('new', 'ledger.txt')", COMPUTE])
    run, once, _ = profile_and_check(project)
    status, said = gpubench(project, "apply", run, "--verify")
    assert status == 0 and "./ledger.txt as changed by the first run" in said, said
    assert tree(project) == once


@pytest.mark.skipif(not landlock_version(), reason="needs Landlock")
def test_landlock_alone_denies_and_says_so(tmp_path):
    careless = ["os.system('chmod 600 ledger.txt; touch fast.py; truncate -s 1 db.sqlite')"]
    effects = [*careless, *map(EFFECTS.get, ("command", "post", "hdf5"))]
    project, means = project_with(tmp_path / "p", [COMPUTE, *effects]), NAMESPACES + PTRACE
    with mock_server() as (url, posts):
        run, once, (status, said) = profile_and_check(project, "right", url, forbidden=means)
        assert status == 0 and "can only deny" in gpubench(project, "report", run)[1], said
        status, said = gpubench(project, "apply", run, "--write", forbidden=means)
        assert status and "can only deny" in said and "--allow-uncontained" in said, said
        assert (tree(project), posts) == (once, ["/"])


def test_with_no_means_nothing_runs_again_without_the_users_word(tmp_path):
    project = project_with(tmp_path / "p", [COMPUTE, EFFECTS["command"]])
    nothing = NAMESPACES + PTRACE + LANDLOCK
    run, once, (status, said) = profile_and_check(project, forbidden=nothing)
    assert status == 2 and "give --allow-uncontained" in said and tree(project) == once, said
    checking = ("--budget", "1", "--hotspot", "work", "--port", "fast.py:right")
    status, said = gpubench(
        project, "check", run, *checking, "--allow-uncontained", forbidden=nothing
    )
    assert status == 0 and len((project / "ledger.txt").read_text().split()) == 2, said
    assert "ran uncontained" in gpubench(project, "report", run)[1]


def test_a_killed_command_leaves_no_scratch(tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    project = project_with(tmp_path / "p", [COMPUTE])
    run = tmp_path / "run"
    assert gpubench(project, "profile", "--self-sample", "--out", run, "app.py")[0] == 0
    command = [*GPUBENCH, "check", run, "--hotspot", "work", "--with", "cpu"]
    with subprocess.Popen(command, cwd=project) as checking:
        while not list(run.glob("scratch-*/stdout")):
            assert checking.poll() is None
            time.sleep(0.01)
        checking.send_signal(signal.SIGKILL)
    while [*run.glob("scratch-*"), *temporary.glob("gpubench-scratch-*")]:
        time.sleep(0.1)
    assert checking.returncode == -signal.SIGKILL


def test_scratch_that_nothing_holds_is_swept_and_no_other(tmp_path):
    with scratch_folder(tmp_path) as live:
        abandoned = shutil.copytree(live, tmp_path / "scratch-abcdefgh")
        remove_abandoned(tmp_path)
        assert live.is_dir() and not abandoned.exists()
    assert not live.exists()


ON_THE_GPU = """
import h5py, math, numpy as np
def work(x, n):
    out = np.zeros(len(x))
    for i in range(len(x)):
        for k in range(n):
            out[i] += math.exp(-abs(x[i] - k * 0.01))
    return out
print(f"{work(np.linspace(0, 1, 20_000), 500).sum():.3f}")
"""


@pytest.mark.gpu
@pytest.mark.parametrize("taken_away", [[], LANDLOCK, PTRACE])
def test_the_gpu_is_usable_inside(tmp_path, taken_away):
    saving = "with h5py.File('r.h5', 'a') as f: f['v'] = work(np.ones(9), 9)" * (
        taken_away != PTRACE
    )
    project = write_project(tmp_path / "p", {"app.py": ON_THE_GPU + saving})
    run, forbidden = tmp_path / "run", NAMESPACES + taken_away
    checking = ("--self-sample", "--budget", "1", "--with", "cuda")
    status, said = gpubench(project, "run", "--out", run, *checking, "app.py", forbidden=forbidden)
    assert status == 0 and "Agrees" in said, said
    once = tree(project)
    status, said = gpubench(
        project, "apply", run, "--with", "cuda", "--verify", forbidden=forbidden
    )
    assert status == 0 and "gives the same output" in said and tree(project) == once, said
