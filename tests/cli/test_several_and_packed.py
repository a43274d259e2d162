"""Several named hotspots, and runs that come as an archive."""

import zipfile
from pathlib import Path

import pytest

from tests.support.capturing import run_for, write_project
from workbench.cli.main import execute
from workbench.record.sharing import unpack

RELEASED = Path(__file__).parents[1] / "release/runs/0.1.0-cpu.zip"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_named_hotspot_is_checked_once(tmp_path, capfd):
    run = run_for(write_project(tmp_path / "p", {"app.py": "def a(): pass\ndef b(): pass\n"}))
    named = ["--hotspot", "a", "--hotspot", "b", "--hotspot", "app.py:1"]
    assert execute(["check", str(run.folder), *named, "--with", "cpu", "--no-rerun"]) == 0
    assert sorted(check.hotspot for check in run.checks()) == ["app.py:1", "app.py:2"]
    assert execute(["check", str(run.folder), *named, "--port", "p/app.py:a"]) == 2
    assert "one --hotspot" in capfd.readouterr().err


def test_a_pack_reports_as_its_run_does(tmp_path, capfd):
    with zipfile.ZipFile(RELEASED) as archive:
        archive.extractall(tmp_path)
    assert execute(["runs", "pack", "run", "-o", "sent é.zip"]) == 0
    for source, out in [("run", "a"), ("sent é.zip", "b")]:
        assert execute(["report", source, "--format", "speedscope", "-o", out]) == 0
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert execute(["report", "sent é.zip"]) == 0
    assert "potential" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (None, "Cannot unpack"),
        (["data.csv"], "not a packed run"),
        (["../run.json"], "not a packed run"),
        (["run/run.json", "run/large"], "unzip it yourself"),
    ],
)
def test_another_archive_is_refused(names, message, capfd, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_UNPACKED_BYTES", 15)
    Path("x.zip").write_text("cut short")
    if names:
        with zipfile.ZipFile("x.zip", "w") as archive:
            for name in names:
                archive.writestr(name, "ten bytes.")
    assert execute(["report", "x.zip"]) == 2
    assert message in capfd.readouterr().err
