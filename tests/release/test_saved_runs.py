"""Runs that released versions saved. Every later version must open them, whole."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import jsonschema
import msgspec
import pytest

from ports.facts import RegionFacts
from tests.release.save_run import GPU_UUID, PROGRAM, REPORT_FILE
from workbench.cli.main import execute
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.record.samples import SAMPLES_FILE, read_chunks
from workbench.record.store import Run
from workbench.record.target import RunInfo
from workbench.report.formats import FORMATS
from workbench.report.json_report import report_schema

ARCHIVES = sorted(Path(__file__).with_name("runs").glob("*.zip"))
QUICK_OR_SLOW = [  # compiling a port takes seconds
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] if "gpu" in path.stem else [])
    for path in ARCHIVES
]
RECORDS = {
    "run.json": RunInfo,
    "checks/*.json": Check,
    "named/*.json": Hotspot,
    "captures/*/facts.json": RegionFacts,
}
SAVED_RESULTS = ("library", "correct", "ran_on", "verdict", "original_s", "port_s", "speedup")


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def run(request, tmp_path, monkeypatch):
    """The run, in a working folder that holds its project."""
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    shutil.copy(tmp_path / "run/sources" / PROGRAM, tmp_path)
    monkeypatch.chdir(tmp_path)
    return Run.open(tmp_path / "run")


def leaves(value, path=()):
    """Each plain value, with the keys and indexes that lead to it."""
    if not isinstance(value, dict | list | tuple):
        return {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, item in items for leaf in leaves(item, (*path, str(key)))}


def raw_chunks(run):
    """The sample file's chunks as they were written, whatever today's types make of them."""
    data = run.path(SAMPLES_FILE).read_bytes()
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        yield msgspec.msgpack.decode(zlib.decompress(data[4:end]))
        data = data[end:]


def results(report):
    hotspot = report["hotspots"][0]
    checks = {tuple(check[field] for field in SAVED_RESULTS) for check in hotspot["checks"]}
    return report["target"]["wall_s"], hotspot["function"], hotspot["file"], checks


def test_the_first_release_left_a_run():
    assert "0.1.0-cpu.zip" in [archive.name for archive in ARCHIVES]


@pytest.mark.parametrize("pattern", RECORDS)
def test_no_saved_field_is_lost_on_reading(run, pattern):
    paths = list(run.folder.glob(pattern))
    assert paths
    for path in paths:
        read = msgspec.to_builtins(run.read(path, RECORDS[pattern]))
        assert leaves(json.loads(path.read_bytes())) <= leaves(read)


def test_no_sample_is_lost_on_reading(run):
    read = [msgspec.to_builtins(chunk) for chunk, _ in read_chunks(run.path(SAMPLES_FILE), 0)]
    assert set() < leaves(list(raw_chunks(run))) <= leaves(read)


@pytest.mark.parametrize("format", FORMATS)
def test_it_reports_in_every_format(run, format):
    assert execute(["report", "run", "--format", format, "-o", "out"]) == 0
    assert "potential" in Path("out").read_text()


def test_the_report_gives_the_results_of_the_day(run):
    execute(["report", "run", "--format", "json", "-o", "today.json"])
    then, today = (json.loads(Path(name).read_bytes()) for name in (REPORT_FILE, "today.json"))
    jsonschema.validate(today, report_schema())
    assert results(today) == results(then)
    assert today["hotspots"][0]["share"] == pytest.approx(then["hotspots"][0]["share"], abs=0.05)


@pytest.mark.parametrize("run", QUICK_OR_SLOW, indirect=True)
def test_its_patch_applies_and_the_port_gives_the_same_output(run, capfdbinary):
    def output():
        env = {**os.environ, "GPUBENCH_PORTS_LOG": "ports.log"}
        return subprocess.check_output([sys.executable, PROGRAM, "1"], env=env)

    original = output()
    assert execute(["apply", "run", "--project", ".", "--with", "cpu"]) == 0
    subprocess.run(["git", "apply"], input=capfdbinary.readouterr().out, check=True)
    assert output() == original
    assert Path("ports.log").read_text().split() == ["potential", "ran"]


def test_its_kept_port_makes_a_patch(run, capfd):
    assert execute(["apply", "run", "--project", "."]) == 0
    assert "+    if ported := fast_ports.potential(" in capfd.readouterr().out


@pytest.mark.slow
def test_it_is_checked_again_where_its_machine_is_not(run):
    moved = ["--project", ".", "--python", sys.executable]
    assert execute(["check", "run", *moved, "--with", "cpu", "--budget", "1"]) == 0
    (check,) = (check for check in run.checks() if check.library == "cpu")
    assert check.comparison.correct and any(run.folder.glob("captures/*/call-*"))


def test_it_names_no_machine(run):
    texts = [path.read_bytes() for path in run.folder.parent.rglob("*.json")]
    text = b"".join([*texts, msgspec.json.encode(list(raw_chunks(run)))])
    assert set(re.findall(rb"[\"' ](/\w+)", text)) == {b"/project"}
    assert not GPU_UUID.search(text)
