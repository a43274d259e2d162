import json
import shutil

import pytest

from tests.support.comparing import Captured
from tests.support.porting import CASES

PAIRS = json.loads((CASES / "pairs" / "index.json").read_text())
QUICK = {"column_totals", "echo_mix", "tapered_spectrum", "level_meter"}


@pytest.mark.parametrize(
    ("name", "correct"),
    [
        pytest.param(
            pair["name"], pair["correct"], marks=() if pair["name"] in QUICK else pytest.mark.slow
        )
        for pair in PAIRS
    ],
)
def test_pair(name, correct, tmp_path):
    folder = shutil.copytree(CASES / "pairs" / name, tmp_path / name)
    found = Captured(folder).compare((folder / "port.py").read_text())
    assert found.correct is correct, found.summary
