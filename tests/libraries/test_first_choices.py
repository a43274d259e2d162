"""Each work program that suits a GPU gets a port for its first recommendation, from a real run."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.porting import CASES

WORK = json.loads((CASES / "work" / "index.json").read_text())
SUITED = {case["name"]: case for case in WORK if case["family"] != "not-gpu"}


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITED)
def test_the_first_recommendation_leads_to_a_port(tmp_path, name):
    case, folder = SUITED[name], shutil.copytree(CASES / "work", tmp_path / "work")
    gpubench = [sys.executable, "-m", "gpubench"]
    options = ["--out", "run", "--budget", "5", "--with", case["first_choice"]]
    subprocess.run([*gpubench, "run", *options, *case["command"]], cwd=folder, check=True)
    report = subprocess.check_output([*gpubench, "report", "run", "--format", "json"], cwd=folder)
    hotspot = json.loads(report)["hotspots"][0]
    assert hotspot["function"] == case["hot_function"]
    assert hotspot["recommendations"][0]["library"] == case["first_choice"]
    ports = [check for check in hotspot["checks"] if not check["declined"]]
    assert ports and all(check["correct"] is not False for check in ports)
    assert all((folder / "run" / check["source"]).is_file() for check in ports)
