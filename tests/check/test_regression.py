from dataclasses import replace

import pytest

from tests.support.sample_run import sample_run, timed_check
from workbench.check.regression import compare_runs
from workbench.record.check import SKIPPED, Judgement

LEFT_OUT = replace(timed_check(), judgement=Judgement("unverified", SKIPPED), measurement=None)


@pytest.mark.parametrize(
    ("later", "wall_s", "regressions"),
    [
        ([timed_check("keep")], 2.0, []),
        ([timed_check("keep", port_s=0.0105)], 2.3, []),
        ([timed_check("keep", port_s=0.015, spread=0.4)], 2.0, []),
        ([timed_check("keep", port_s=0.002)], 0.5, []),
        ([timed_check("keep"), timed_check(library="cpu")], 2.0, []),
        ([timed_check("keep", port_s=0.015)], 2.0, ["cupy port of work (app.py), one call"]),
        ([timed_check("revise")], 2.0, ["cupy port of work (app.py)"]),
        ([LEFT_OUT], 2.0, []),
        ([], 2.0, ["cupy port of work (app.py)"]),
        ([timed_check("keep")], 3.0, ["program"]),
    ],
)
def test_only_a_loss_beyond_noise_is_a_regression(tmp_path, later, wall_s, regressions):
    before, _ = sample_run(tmp_path / "before", checks=[timed_check("keep")])
    after, _ = sample_run(tmp_path / "after", checks=later, wall_s=wall_s)
    assert [item.subject for item in compare_runs(before, after) if item.regression] == regressions
