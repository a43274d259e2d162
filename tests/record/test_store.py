import json
import os
import zipfile
from dataclasses import replace

import pytest

from tests.support.sample_run import REGION, sample_run, timed_check
from workbench.errors import WorkbenchError
from workbench.record.hotspot import Hotspot
from workbench.record.sharing.pack import pack
from workbench.record.store import Run


@pytest.fixture
def run(tmp_path):
    return sample_run(tmp_path / "run")[1]


def test_a_default_run_is_private_and_ignored_by_git(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = Run.create(), Run.create()
    assert first.folder != second.folder
    assert first.folder.stat().st_mode & 0o777 == 0o700
    assert (tmp_path / ".gpubench" / ".gitignore").read_text() == "*\n"


def test_a_run_is_never_overwritten(run):
    with pytest.raises(WorkbenchError, match="not empty"):
        Run.create(run.folder)
    assert run.info().state == "finished"


def test_a_check_reads_back_whole_and_replaces_its_forerunner(run):
    run.save_check(timed_check("revise"))
    run.save_check(timed_check("keep"))
    assert Run.open(run.folder).checks() == [timed_check("keep")]


@pytest.mark.parametrize(
    ("content", "message"),
    [(json.dumps({"format": 2}), "Upgrade gpubench"), ('{"format": 1, "tar', "Cannot read")],
)
def test_a_newer_or_truncated_run_is_explained(run, content, message):
    (run.folder / "run.json").write_text(content)
    with pytest.raises(WorkbenchError, match=message):
        Run.open(run.folder)


@pytest.mark.parametrize("file", ["../../secret.py", "link.py", "{outside}"])
def test_a_run_cannot_read_outside_itself(run, tmp_path, file):
    (tmp_path / "secret.py").write_text("key = 1")
    run.path("sources").joinpath("link.py").symlink_to(tmp_path / "secret.py")
    with pytest.raises(WorkbenchError, match="outside the run"):
        run.project().get(file.format(outside=tmp_path / "secret.py"))


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbf#\r\nx = '\xc3\xa9'\r\n", b"# coding: latin-1\nx = '\xe9'\n"],
)
def test_sources_are_decoded_as_python_does(run, content):
    run.save_source("mod.py", content)
    assert run.project()["mod.py"].lines[1] == "x = 'é'"


def test_a_packed_run_opens_and_holds_no_captured_data(run, tmp_path):
    (run.capture_folder(REGION) / "call-1").mkdir(parents=True)
    (run.capture_folder(REGION) / "call-1" / "arrays.bin").write_text("patient data")
    (run.folder / "output.log").write_text("patient data")
    pack(run, tmp_path / "shared.zip")
    with zipfile.ZipFile(tmp_path / "shared.zip") as archive:
        assert not any(b"patient" in archive.read(name) for name in archive.namelist())
        archive.extractall(tmp_path)
    assert Run.open(tmp_path / "shared").info() == run.info()


def test_a_packed_run_keeps_sources_of_any_name_and_age(run, tmp_path):
    run.save_source("outputs.py", b"x = 1")
    os.utime(run.source_path("outputs.py"), (0, 0))
    pack(run, tmp_path / "shared.zip")
    with zipfile.ZipFile(tmp_path / "shared.zip") as archive:
        assert archive.read("shared/sources/outputs.py") == b"x = 1"


@pytest.mark.parametrize(
    "files",
    [
        ("a/b.py", "a_b.py"),
        ("模型.py", "数据.py"),
        ("Grid.py", "grid.py"),
        ("d/" * 200, "d/" * 201),
    ],
    ids=["a folder", "no ASCII", "capitals", "a long path"],
)
def test_regions_of_similar_names_keep_their_own_files(run, files):
    for file in files:
        run.save_check(replace(timed_check(), region=replace(REGION, file=file)))
        run.save_named_hotspot(Hotspot("work", file, 1, 2))
    assert {check.region.file for check in run.checks()} == set(files)
    assert {hotspot.file for hotspot in run.named_hotspots()} == set(files)


def test_a_loop_of_links_is_explained(run):
    (run.folder / "run.json").unlink()
    (run.folder / "run.json").symlink_to("run.json")
    with pytest.raises(WorkbenchError):
        Run.open(run.folder)
