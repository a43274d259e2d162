"""Streams, settings, interpreters and runs as users really have them."""

import os
import subprocess
import sys

import pytest

from tests.support.profiling import GPUBENCH
from tests.support.sample_run import sample_run
from workbench.cli.main import execute, parse
from workbench.record.profile import Frame, ThreadSamples, Window
from workbench.record.samples import SAMPLES_FILE, Chunk, append_chunk


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text("open('ran', 'w'); print('printed'); raise SystemExit(7)")


def shell(line, **options):
    return subprocess.run(["sh", "-c", line, "sh", *GPUBENCH], capture_output=True, **options)


def test_with_stdout_closed_the_programs_exit_code_is_passed_on():
    assert shell('"$@" profile app.py >&-').returncode == 7


def test_with_stderr_closed_the_summary_stays_out_of_the_programs_output():
    assert shell('"$@" profile app.py 2>&-').stdout == b"printed\n"


def test_a_closed_pipe_ends_a_report_quietly(tmp_path):
    sample_run(tmp_path / "run")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        done = subprocess.run([*GPUBENCH, "report", "run"], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_letter_that_the_terminals_encoding_lacks_is_spelled_out(tmp_path):
    sample_run(tmp_path / ".gpubench/run", text="é模")
    listed = shell('PYTHONIOENCODING=latin-1 "$@" runs')
    assert listed.returncode == 0 and b"\xe9\\u6a21" in listed.stdout


def test_a_flag_is_never_guessed_from_its_start(capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["run", "--no-re", "app.py"])
    assert "gpubench run: error: unrecognized arguments: --no-re" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [("[tool]\ngpubench = 3", "not a table"), ("[tool.gpubench]\nwith = [[1]]", "choose from")],
)
def test_settings_of_the_wrong_shape_are_explained(tmp_path, capsys, settings, message):
    (tmp_path / "pyproject.toml").write_text(settings)
    assert execute(["run", "app.py"]) == 2
    assert message in capsys.readouterr().err


def test_settings_for_the_race_neither_widen_the_patch_nor_run_the_program(tmp_path):
    settings = '[tool.gpubench]\nwith = ["cpu"]\nrequire-speedup = 2\nrtol = 0.1'
    (tmp_path / "pyproject.toml").write_text(settings)
    args = parse(["apply", "run"])
    assert (args.libraries, args.require_speedup, args.rtol) == (None, None, 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--python", "true"], "does not run as a Python"),
        (["--python", "./old-python"], "is Python 3.9, and programs need 3.10"),
        (["--pid", str(os.getpid())], "takes no PROGRAM"),
        (["--out", "app.py/run"], "a folder that you can write"),
        (["-m", ""], "Name the program"),
    ],
)
def test_what_cannot_be_recorded_makes_no_run(tmp_path, capsys, options, message):
    (tmp_path / "old-python").write_text("#!/bin/sh\necho 3.9.18")
    (tmp_path / "old-python").chmod(0o755)
    assert execute(["profile", "--python", sys.executable, *options, "app.py"]) == 2
    assert message in capsys.readouterr().err
    assert sorted(os.listdir()) == ["app.py", "old-python"]


@pytest.mark.parametrize(
    ("copy", "note"), [(None, "has no copy of hot.py"), (b"def hot(:", "cannot parse hot.py")]
)
def test_a_sampled_file_that_cannot_be_read_is_named(tmp_path, capsys, copy, note):
    _, run = sample_run(tmp_path / "run")
    if copy:
        run.save_source("hot.py", copy)
    window = Window(0, 2, (ThreadSamples(1, "main", {0: 2.0}),))
    frames = [Frame("work", "app.py", 2), Frame("hot", "hot.py", 1)]
    append_chunk(run.path(SAMPLES_FILE), Chunk(True, frames, [(0, 1)], window))
    assert execute(["report", "run"]) == 0
    assert note in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("copy", [b"", b"def work(x", b"\xff"])
def test_a_damaged_copy_of_a_named_hotspots_file_is_explained(tmp_path, capsys, copy):
    findings, run = sample_run(tmp_path / "run")
    run.save_named_hotspot(findings.hotspots[0].hotspot)
    run.source_path("app.py").write_bytes(copy)
    assert execute(["report", "run"]) == 2
    assert "app.py is missing or damaged" in capsys.readouterr().err


def test_another_tools_folder_is_never_cleaned(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/run.json").write_text('{"format": 1}')
    assert execute(["runs", "clean", "results"]) == 2
    assert (tmp_path / "results/run.json").exists()
