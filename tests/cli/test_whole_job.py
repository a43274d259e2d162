"""The commands as a user runs them, with nothing faked."""

import json
import shutil
import subprocess
import sys

import jsonschema
import pytest

from tests.conftest import has_gpu
from workbench.report.json_report import report_schema

APP = """\
import sys
import numpy as np

def smooth(x):
    out = np.zeros_like(x)
    for i in range(1, len(x) - 1):
        out[i] = (x[i - 1] + x[i] + x[i + 1]) / 3  # déjà vu
    return out

print(f"{smooth(np.sin(np.arange(20_000.0))).std():.6f}", sys.argv[1:])
open("runs.txt", "a").write("ran\\n")
"""
PORTS = """\
import numpy as np

def right(x):
    return np.concatenate([[0], (x[:-2] + x[1:-1] + x[2:]) / 3, [0]])

def wrong(x):
    return np.convolve(x, np.ones(3) / 3, "same")
"""


def gpubench(folder, *arguments, **options):
    command = [sys.executable, "-m", "gpubench", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


def checks(folder, run="run"):
    report = json.loads(gpubench(folder, "report", run, "--format", "json").stdout)
    jsonschema.validate(report, report_schema())
    assert report["hotspots"][0]["function"] == "smooth"
    return {check["library"]: check for check in report["hotspots"][0]["checks"]}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A project as Windows saves it, run once with a right port of the user's."""
    folder = tmp_path_factory.mktemp("données du labo")
    (folder / "my app.py").write_text(APP, encoding="utf-8-sig", newline="\r\n")
    (folder / "port.py").write_text(PORTS, newline="\r\n")
    options = ["--out", "run", "--budget", 1, "--hotspot", "smooth", "--port", "port.py:right"]
    return folder, gpubench(folder, "run", *options, "my app.py", "--out", "x")


@pytest.fixture
def moved(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "elsewhere")


def test_a_right_port_passes_and_the_program_runs_once(first_run):
    folder, result = first_run
    assert result.returncode == 0, result.stderr
    assert "['--out', 'x']" in result.stdout
    assert (folder / "runs.txt").read_text() == "ran\n"
    check = checks(folder)["user"]
    assert (check["correct"], check["ran_on"]) == (True, "cpu")
    assert check["region"]["file"] == "my app.py"
    assert check["speedup"] == pytest.approx(check["original_s"] / check["port_s"])


def test_a_wrong_port_fails_on_a_moved_run(moved):
    options = ["--project", ".", "--hotspot", "smooth", "--port", "port.py:wrong"]
    result = gpubench(moved, "check", "run", *options)
    assert result.returncode == 1, result.stderr
    check = checks(moved)["user"]
    assert (check["correct"], check["verdict"], check["speedup"]) == (False, "reject", None)
    assert check["comparison"]["mismatches"][0]["count"] == 2


def test_generated_ports_race_and_a_missed_gate_fails(moved):
    options = ["--project", ".", "--hotspot", "smooth", "--with", "cpu", "--with", "cuda"]
    result = gpubench(moved, "check", "run", *options, "--budget", 1, "--require-speedup", 1000)
    assert result.returncode == 1
    assert "1,000x was required" in result.stderr
    found = checks(moved)
    assert found["cpu"]["correct"] is True
    assert (moved / "run" / found["cuda"]["source"]).is_file()
    assert found["cuda"]["correct"] is (True if has_gpu() else None)
    assert has_gpu() or "gpubench check run --project" in found["cuda"]["next_step"]


def test_a_run_equals_itself(first_run):
    result = gpubench(first_run[0], "compare", "run", "run")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "No regression beyond noise.")


def test_profile_passes_on_stdin_stdout_and_the_exit_code(tmp_path):
    (tmp_path / "app.py").write_text("print(input().upper()); raise SystemExit(7)")
    result = gpubench(tmp_path, "profile", "app.py", input="quiet\n")
    assert (result.returncode, result.stdout) == (7, "QUIET\n")
    assert "The run is saved in .gpubench/" in result.stderr


def test_failed_programs_exit_with_3_and_their_runs_are_listed_until_cleaned(tmp_path):
    (tmp_path / "crash.py").write_text("1 / 0")
    (tmp_path / "typo.py").write_text("def (")
    assert [gpubench(tmp_path, "run", name).returncode for name in ("crash.py", "typo.py")] == [
        3,
        3,
    ]
    assert "crash.py" in gpubench(tmp_path, "runs").stdout
    assert gpubench(tmp_path, "runs", "clean", "--keep", 1).returncode == 0
    listed = gpubench(tmp_path, "runs").stdout
    assert ("crash.py" in listed, "typo.py" in listed) == (False, True)
