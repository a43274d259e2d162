"""A rerun must behave as the program does, and leave the user's files as they were."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.capturing import run_for, write_project
from tests.support.containing import finished, tree
from workbench.guest.sandbox import syscalls

FILES = {"old.txt": "old", "gone.txt": "gone", "data/a.txt": "a", "data/deep/b.txt": "b"}
SHOW_TREE = """
for folder, folders, names in sorted(os.walk(".")):
    print(folder, [(name, Path(folder, name).read_bytes()[:40]) for name in sorted(names)])
"""
PROGRAMS = {
    "plain": """
from os import remove
with open("old.txt", "a") as f: f.write("er"); print(f.name)
Path("new.txt").write_text("new"); remove("gone.txt")
print(os.path.exists("gone.txt"), os.path.getsize("old.txt"), sorted(glob.glob("*.txt")))
for step in (lambda: open("gone.txt"), lambda: open("no/x", "w"), lambda: open("new.txt", "x"),
             lambda: os.rmdir("data"), lambda: os.mkdir("data"), lambda: os.remove("data")):
    try: step()
    except OSError as error: print(error)
""",
    "folders": """
shutil.copytree("data", "copy"); shutil.rmtree("data"); os.makedirs("data/fresh")
os.rename("copy", "moved"); shutil.move("old.txt", "moved/deep"); os.chmod("gone.txt", 0o600)
os.chdir("data/fresh"); Path("here").touch(); print(Path.cwd().name); os.chdir("../..")
""",
    "links": """
os.symlink("data", "latest"); Path("latest/a.txt").write_text("through the link")
os.symlink("../old.txt", "data/up"); print(Path("data/up").read_text(), os.path.islink("latest"))
os.link("old.txt", "hard"); os.remove("latest"); os.remove("data/up")
""",
    "temporary": """
with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as f: f.write("atomic")
os.replace(f.name, "old.txt")
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "x").write_text("x"); shutil.move(Path(folder, "x"), "x.txt")
with tempfile.TemporaryFile() as f: f.write(b"x")
""",
    "libraries": """
import bz2, logging, sqlite3, numpy as np, pandas as pd
np.save("a.npy", np.arange(3)); np.arange(3).tofile("old.txt"); np.savetxt("a.txt", [1])
mapped = np.memmap("gone.txt", "u1", "r+"); mapped[0] = 71; mapped.flush()
pd.DataFrame({"a": [1]}).to_csv("data/t.csv"); print(pd.read_csv("data/t.csv").shape)
print(np.load("a.npy"), np.fromfile("old.txt", int))
with bz2.open("z.bz2", "wt") as f: f.write("z")
logging.basicConfig(filename="run.log"); logging.error("logged")
sqlite3.connect("db").execute("create table t(a)")
""",
    "native code": """
import ctypes, io, h5py, pyarrow as pa, pyarrow.parquet as pq
with h5py.File("r.h5", "w") as f: f["d"] = [1, 2]
with h5py.File("r.h5", "r+") as f: f["d"][0] = 5; print(f["d"][:])
pq.write_table(pa.table({"v": [1]}), os.path.abspath("old.txt")); print(pq.read_table("old.txt"))
ctypes.CDLL(None).truncate(b"gone.txt", ctypes.c_long(1)); io.FileIO("data/a.txt", "w").close()
""",
    "commands": """
import subprocess
os.system("mkdir -p out/x && cd out/x && pwd -P | grep -c out/x$ && echo hi > f && cat ../x/f")
os.system("cp -p /bin/echo out/say && out/say hello && sed -i s/old/new/ old.txt && rm -r data")
os.system("tar cf - out/x gone.txt | tar xf - -C out/x && find out | sort && chmod 400 gone.txt")
print(subprocess.check_output("ls", cwd="out"))
""",
    "workers": """
import multiprocessing as mp
for how in ("fork", "spawn", "forkserver"):
    with mp.get_context(how).Pool(1) as pool: pool.map(os.system, [f"echo {how} >> old.txt"])
with mp.get_context("fork").Manager() as manager: print(manager.list([1])[0])
""",
    "descriptors": """
reading = os.open("old.txt", os.O_RDONLY); os.utime(reading, (1, 1)); os.fchmod(reading, 0o600)
with open(f"/proc/self/fd/{reading}", "w") as f: f.write("again")
folder = os.open("data", os.O_RDONLY); os.unlink("a.txt", dir_fd=folder)
os.mkdir("n", dir_fd=folder); print(sorted(os.listdir(folder)), sorted(os.listdir(folder)))
os.rename("data", "moved"); os.fchdir(folder); print(Path.cwd().name); os.chdir("..")
""",
    "a long listing": """
for n in range(1500): Path(f"data/{n:040}").touch()
for entry in os.scandir("data"): entry.is_file() and os.remove(entry)
""",
}


def assert_runs_as_plain(folder, source):
    project = write_project(folder / "p \u00e9", {"app.py": source.encode(), **FILES})
    real = shutil.copytree(project, folder / "real")
    expected = subprocess.check_output([sys.executable, "app.py"], cwd=real, text=True)
    before = tree(project)
    done = finished(run_for(project))
    assert (done.status, done.stderr, done.effects.denied) == (0, "", [])
    assert done.stdout.splitlines() == expected.splitlines()
    assert tree(project) == before
    return real, done


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_program_sees_its_own_changes_and_the_user_sees_none(tmp_path, name):
    body = textwrap.indent(PROGRAMS[name] + SHOW_TREE, " ")
    imports = "import glob, os, shutil, tempfile\nfrom pathlib import Path"
    assert_runs_as_plain(tmp_path, f"{imports}\nif __name__ == '__main__':{body}")


NAMES = st.sampled_from(
    ["old.txt", "gone.txt", "data", "data/a.txt", "data/deep", "data/deep/b.txt", "n", "n/a.txt",
     "n/deep", "data/n", "data/../n", "n/deep/b.txt"]
)  # fmt: skip
STEPS = st.builds(
    str.format,
    st.sampled_from(
        ["open({!r}, 'w').write('w')", "open({!r}, 'a').write('a')", "open({!r}, 'x').close()",
         "open({!r}, 'r+').write('+')", "os.remove({!r})", "os.rmdir({!r})", "os.mkdir({!r})",
         "shutil.rmtree({!r})", "os.rename({!r}, {!r})", "os.rename({!r}, {!r})",
         "os.symlink({!r}, {!r})", "os.truncate({!r}, 1)", "sorted(os.listdir({!r}))",
         "open({!r}).read()", "os.path.islink({!r})"]
    ),
    NAMES,
    NAMES,
)  # fmt: skip
ATTEMPTS = """
import os, shutil
for step in {!r}:
    try: print(step, eval(step))
    except OSError: print(step, "failed")
"""


@settings(max_examples=15, phases=[Phase.generate])  # shrinking would take minutes
@given(st.lists(STEPS, min_size=25, max_size=40))
def test_any_steps_do_what_they_do_on_disk_and_every_change_is_reported(tmp_path_factory, steps):
    real, done = assert_runs_as_plain(tmp_path_factory.mktemp("steps"), ATTEMPTS.format(steps))
    left = {
        f"./{path.relative_to(real)}": b"a link to " + os.readlink(bytes(path))
        if path.is_symlink()
        else path.read_bytes()
        for path in real.rglob("*")
        if (path.is_symlink() or path.is_file()) and path.name != "app.py"
    }
    as_they_were = {f"./{name}": text.encode() for name, text in FILES.items()}
    assert {n: c for n, c in as_they_were.items() if n in left} | done.contents == left


def test_no_path_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))  # a cache's folder may hold results too
    shared = Path(f"/dev/shm/{tmp_path.name}-{os.getpid()}")
    places = [
        home / ".cache/mine/history",
        shared,
        tmp_path / "result",
        tmp_path / "p/__pycache__/r",
    ]
    source = f"""
        import pathlib
        for path in map(pathlib.Path, {list(map(str, [*places, home / ".cupy/kernel.cubin"]))}):
            path.parent.mkdir(parents=True, exist_ok=True); path.write_text("x")
    """
    done = finished(run_for(write_project(tmp_path / "p", {"app.py": source})))
    assert len(done.contents) == len(places) and not any(map(Path.exists, places))
    assert (home / ".cupy/kernel.cubin").read_text() == "x"  # so that it is compiled only once


def test_a_cache_that_is_a_database_stays_usable_for_those_who_have_it_open(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (path := tmp_path / "pytools" / "invokers.sqlite").parent.mkdir()
    source = f"import sqlite3; sqlite3.connect({str(path)!r}).execute('create table theirs (a)')"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("create table first (a)")
        done = finished(run_for(write_project(tmp_path / "p", {"app.py": source})))
        assert (done.status, done.contents) == (0, {})
        database.execute("create table second (a)")


def test_temporary_files_that_are_left_get_steady_names(tmp_path):
    source = """
        import os, subprocess, tempfile
        with tempfile.NamedTemporaryFile(suffix=".ptx") as source:
            subprocess.run(["cp", source.name, source.name + ".o"], check=True)
            os.remove(source.name + ".o")
        open(os.path.join(tempfile.mkdtemp(), "r.csv"), "w").write("1")
        os.remove("gone.txt"); open("old.txt", "r+").read()
    """
    project = write_project(tmp_path / "p", {"app.py": source, **FILES})
    done = finished(run_for(project))
    assert done.contents == {"the temporary file 1.csv": b"1"}
    assert done.effects.deleted == [str(project / "gone.txt")]


def test_what_the_first_run_made_is_hidden_and_what_it_changed_is_named(tmp_path):
    source = """
        import os
        print(sorted(os.listdir()), open("old.txt").read())
        os.mkdir("out"); open("out/r", "x"); open("old.txt", "a").write("er")
    """
    project = write_project(tmp_path / "p", {"app.py": source, "old.txt": "old"})
    time.sleep(0.02)  # file times move in ticks
    run = run_for(project, wall_s=60.0)
    time.sleep(0.02)
    subprocess.run([sys.executable, "app.py"], cwd=project, check=True, capture_output=True)
    done = finished(run)
    assert (done.status, done.stdout) == (0, "['app.py', 'old.txt'] older\n")
    assert (done.effects.hidden, done.effects.changed) == (["./out"], [".", "./old.txt"])
    assert "FileExistsError" in finished(run, afresh=False).stderr


def test_what_the_program_leaves_running_is_waited_for(tmp_path):
    source = "import os; os.system('setsid sh -c \"sleep 0.3; echo late > late\" &')"
    project = write_project(tmp_path / "p", {"app.py": source})
    assert finished(run_for(project)).contents == {"./late": b"late\n"}
    assert not (project / "late").exists()


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_numbers_are_the_kernels(machine, header):
    if not (path := Path("/usr/include", header)).exists():
        pytest.skip("needs the kernel's headers")
    known = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text()))
    known.setdefault("newfstatat", known.get("fstatat"))
    ours = syscalls.FILES | syscalls.OUTSIDE | syscalls.ABSENT
    for name, syscall in (ours | {"lseek": syscalls.LSEEK, "socket": syscalls.SOCKET}).items():
        number = getattr(syscall, machine)
        if name in known or number is None or number < 450:  # later ones may be too new for them
            assert str(number) == str(known.get(name)), name
