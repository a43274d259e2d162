"""A run from someone else is only looked at, and a recording opens no door to the network."""

import json
import pickle
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.support.capturing import captured
from tests.support.profiling import profiling, wait_until, write_app
from workbench.cli.main import execute
from workbench.record.store import Run

ROOT = Path(__file__).parents[2]
# Every way to look at a run, while noting what Python opens, lists, loads or starts.
LOOK = """
import asyncio, json, sys
from pathlib import Path
from panels.session import Session
from tests.panels.driver import using
from tests.support.capturing import options_for
from workbench.cli.main import execute
from workbench.record.store import Run
from workbench.report.formats import FORMATS

async def browse():
    async with using(Session(Run.open(Path(run)), options_for)) as user:
        for key, text in (("enter", "least disruptive"), ("v", "keep"), ("enter", "Port: ")):
            await user.press(key)
            await user.sees(text)
        await user.press(*"234567")

run, seen = sys.argv[1], []
WATCHED = ("open", "os.listdir", "os.scandir", "exec", "subprocess.Popen", "pickle.find_class")
sys.addaudithook(lambda event, about: event in WATCHED and seen.append((event, repr(about))))
for format in FORMATS:
    assert execute(["report", run, "--format", format, "-o", "/dev/null"]) == 0
asyncio.run(browse())
print(json.dumps(seen))
"""


@pytest.fixture
def foreign(tmp_path):
    """A run whose program, project and interpreter are said to be in a private folder of ours."""
    with zipfile.ZipFile(ROOT / "tests/release/runs/0.1.0-cpu.zip") as archive:
        archive.extractall(tmp_path)
    run = Run.open(tmp_path / "run")
    private = str(shutil.copytree(run.path("sources"), tmp_path / "confidential"))
    target = replace(run.info().target, cwd=private, project=private, python=f"{private}/python")
    run.save_info(replace(run.info(), target=target))
    return run


def test_looking_at_a_run_reads_nothing_outside_it_and_runs_nothing_in_it(foreign):
    (capture,) = foreign.path("captures").iterdir()
    (capture / "call-1-1").mkdir()
    (capture / "call-1-1/values.pickle").write_bytes(pickle.dumps(Path))
    looking = [sys.executable, "-c", LOOK, foreign.folder]
    seen = json.loads(subprocess.check_output(looking, cwd=ROOT))
    in_run = [(event, about) for event, about in seen if str(foreign.folder) in about]
    assert any("potential_cpu.py" in about for _, about in in_run)
    assert not [about for event, about in in_run if event == "exec" or ".pickle" in about]
    assert not [about for _, about in seen if "confidential" in about]
    assert not {"subprocess.Popen", "pickle.find_class"} & {event for event, _ in seen}


def test_a_forged_journal_cannot_make_undo_leave_the_project(foreign, tmp_path, capsys):
    (tmp_path / "project").mkdir()
    foreign.write("applied.json", {"../confidential/potential_map.py": ""})
    undoing = ["apply", str(foreign.folder), "--undo", "--project", str(tmp_path / "project")]
    assert execute(undoing) == 2
    assert "outside the project" in capsys.readouterr().err
    assert (tmp_path / "confidential/potential_map.py").exists()


def test_a_loop_of_links_among_the_sources_gets_a_message(foreign, tmp_path, capsys):
    source = foreign.source_path("potential_map.py")
    source.unlink()
    source.symlink_to(source.name)
    assert execute(["apply", str(foreign.folder), "--project", str(tmp_path / "confidential")]) == 2
    assert capsys.readouterr().err.startswith("gpubench: ")


def test_a_recording_listens_only_on_its_private_socket(tmp_path):
    write_app(tmp_path, "input()")
    with profiling(tmp_path, "app.py") as process:
        wait_until((tmp_path / "run/control.sock").exists)
        recorder = psutil.Process(process.pid)
        ours = {recorder.pid, *(child.pid for child in recorder.children(recursive=True))}
        assert recorder.net_connections("unix")
        assert not [each for each in psutil.net_connections("inet") if each.pid in ours]
    assert (tmp_path / "run").stat().st_mode & 0o077 == 0


def test_a_capture_leaves_half_of_the_free_disk(tmp_path, monkeypatch):
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=3_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    run, refusal = captured(tmp_path, "def work(data): pass\nwork(bytes(2_000_000))")
    assert "--capture-limit" in refusal
    assert sum(path.stat().st_size for path in run.folder.rglob("*")) < nearly_full.free / 2
