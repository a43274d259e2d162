"""The order of a race, and what a short budget leaves out. Its ports only take up a fake clock."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from ports.facts import Region
from ports.port import Port, Refusal
from workbench.check.race import Race
from workbench.check.timing import budget
from workbench.record.check import NOT_CHECKED, Check, Judgement
from workbench.record.comparison import Comparison
from workbench.record.measurement import Measurement, Timing

STEP = Region("app.py", "step", 1, 9)
LOOP = Region("app.py", "loop", 3, 5, "span")
CALLER = Region("app.py", "caller", 20, 22, "span")
HOTSPOT = SimpleNamespace(location="app.py:1", in_workers=False, share=None)
LIBRARIES = ("cupy", "cuda", "numba-cuda", "cpu")
CHECK_S, PROGRAM_S = 10, 60


class FakeEvaluator:
    def __init__(self, verdict, limit, declined_line):
        self.now = 0.0
        self.checked = []
        self.offered_s = []
        self._judgement = Judgement(verdict, "", limit=limit)
        self._declined_line = declined_line

    def draft(self, hotspot, region, library):
        check = Check(hotspot.location, library, region, NOT_CHECKED, Port(library, "", "f"))
        if region.first_line <= self._declined_line <= region.last_line:
            return replace(self.leave_out(check), declined=Refusal("", self._declined_line, ""))
        return check

    def check(self, draft, budget, share):
        self.offered_s.append(budget.left_s)
        is_first_caller = draft.region == CALLER and "caller" not in " ".join(self.checked)
        self.now += CHECK_S + PROGRAM_S * is_first_caller
        self.checked.append(f"{draft.library} {draft.region.function}")
        timing = Timing(1.0, None, None, 1)
        measurement = Measurement(timing, timing, "cpu" if draft.library == "cpu" else "gpu")
        evidence = {"comparison": Comparison(True, ""), "measurement": measurement}
        return replace(draft, judgement=self._judgement, **evidence)

    def leave_out(self, draft):
        return replace(draft, judgement=Judgement("unverified", "left out"))

    def seconds_in(self, region):
        return PROGRAM_S


@pytest.fixture
def raced(monkeypatch):
    def race_of(budget_s, verdict="keep", limit="algorithm", named=False, declined_line=0):
        evaluator = FakeEvaluator(verdict, limit, declined_line)
        monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: evaluator.now))
        race = Race(evaluator, HOTSPOT, CALLER, budget.Budget(budget_s))
        checks = race.run(LIBRARIES, STEP, [LOOP], named)
        assert NOT_CHECKED not in [check.judgement for check in checks]
        assert {check.library for check in checks} == set(LIBRARIES)
        race_of.offered_s = evaluator.offered_s
        return ", ".join(evaluator.checked)

    return race_of


def test_with_time_for_all_every_port_is_checked(raced):
    assert raced(120) == "cuda step, cupy step, numba-cuda step, cpu step"


def test_no_check_starts_after_the_budget_once_a_port_is_kept(raced):
    assert raced(15) == "cuda step, cupy step"


@pytest.mark.parametrize("why", [{"verdict": "reject"}, {"verdict": "revise"}, {"named": True}])
def test_the_budget_yields_to_a_named_library_and_to_the_lack_of_a_result(raced, why):
    assert raced(1, **why) == "cuda step, cupy step, numba-cuda step, cpu step"


def test_the_best_port_of_the_caller_goes_before_the_outsiders(raced):
    assert raced(95, limit="transfers") == "cuda step, cupy step, cuda caller, numba-cuda step"
    assert raced(500, limit="transfers").endswith("cpu step, cupy caller, numba-cuda caller")


def test_the_front_runners_leave_time_for_the_caller(raced):
    raced(100, limit="transfers")
    assert raced.offered_s[:3] == [40, 30, 80]


def test_a_caller_that_outlasts_the_budget_is_tried_only_if_nothing_is_kept(raced):
    assert "caller" not in raced(50, limit="transfers")
    assert raced(50, "revise", "transfers").count("caller") == 1


def test_a_hot_loop_is_raced_alone_if_it_leaves_out_what_was_declined(raced):
    assert raced(120, declined_line=8) == "cuda loop, cupy loop, numba-cuda loop, cpu loop"
    assert raced(120, declined_line=4) == ""
