"""A rerun must behave as the program does, and leave the user's files as they were."""

import shutil
import socket
import subprocess
import sys

import pytest

from tests.support.capturing import options_for, run_for, write_project
from workbench.check.capture.sandboxed import SandboxedRun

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
}


def tree(folder):
    return {p: (p.stat().st_mode, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


def finished(run, **options):
    with SandboxedRun(run, options_for(run, **options)) as program:
        return (
            program.wait(120),
            program.stdout.read_text(),
            program.stderr.read_text(),
            program.blocked(),
        )


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_program_sees_its_own_changes_and_the_user_sees_none(tmp_path, name):
    source = (
        f"import glob, os, shutil, tempfile\nfrom pathlib import Path\n{PROGRAMS[name]}{SHOW_TREE}"
    )
    project = write_project(tmp_path / "p", {"app.py": source, **FILES})
    real = shutil.copytree(project, tmp_path / "real")
    expected = subprocess.check_output([sys.executable, "app.py"], cwd=real, text=True)
    before = tree(project)
    assert finished(run_for(project)) == (0, expected, "", None)
    assert tree(project) == before


def test_what_the_first_run_made_can_be_made_again(tmp_path):
    project = write_project(
        tmp_path / "p", {"app.py": "import os\nos.mkdir('out')\nopen('out/r', 'x')"}
    )
    run = run_for(project)
    subprocess.run([sys.executable, "app.py"], cwd=project, check=True)
    assert finished(run) == (0, "", "", None)


def test_the_network_is_refused_unless_allowed_even_if_errors_are_caught(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"""
            import socket
            try: socket.create_connection({server.getsockname()})
            except BaseException: pass
            print("went on")
        """
        run = run_for(write_project(tmp_path / "p", {"app.py": source}))
        _, printed, _, blocked = finished(run)
        assert printed == "" and "uses the network (127.0.0.1" in blocked
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert finished(run, allow_effects=True) == (0, "went on\n", "", None)


def test_a_write_that_cannot_be_redirected_stops_the_program(tmp_path):
    project = write_project(
        tmp_path / "p", {"app.py": "import io\nio.FileIO('old.txt', 'w')", **FILES}
    )
    assert "cannot be redirected" in finished(run_for(project))[3]
    assert (project / "old.txt").read_text() == "old"


def test_what_a_tool_writes_beside_a_temporary_file_is_no_change_of_the_programs(tmp_path):
    source = """
        import os, subprocess, tempfile
        with tempfile.NamedTemporaryFile(suffix=".ptx") as source:
            subprocess.run(["cp", source.name, source.name + ".o"], check=True)
            os.remove(source.name + ".o")
        os.remove("gone.txt")
    """
    project = write_project(tmp_path / "p", {"app.py": source, **FILES})
    run = run_for(project)
    with SandboxedRun(run, options_for(run, allow_effects=True)) as program:
        assert program.wait(120) == 0
        assert program.files.deleted() == [str(project / "gone.txt")]
