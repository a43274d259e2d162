"""The order of a race, and what it leaves out. Its ports only take up a fake clock."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from ports.facts import Region
from ports.port import Port, Refusal
from workbench.check import race
from workbench.check.evaluator import SLOWER
from workbench.check.prediction import Prediction
from workbench.check.regions import Regions
from workbench.check.timing import budget
from workbench.progress import Progress
from workbench.record.check import NOT_CHECKED, Check, Judgement
from workbench.record.comparison import Comparison
from workbench.record.hotspot import TimeSplit
from workbench.record.measurement import Measurement, Timing

STEP = Region("app.py", "step", 1, 9)
LOOP = Region("app.py", "loop", 3, 5, "span")
CALLER = Region("app.py", "caller", 20, 22, "span")
SPLIT = TimeSplit(library_s={"numpy": 1.0})
HOTSPOT = SimpleNamespace(location="app.py:1", in_workers=False, share=None, split=SPLIT)
LIBRARIES = ("cuda", "cupy", "numba-cuda", "cpu")
CHECK_S = 10


class FakeEvaluator:
    """A program with a second of other work, whose ports take a second to start."""

    def __init__(
        self, verdict="keep", limit="algorithm", gain=2, declined_line=0, draft_s=0, **options
    ):
        self.options = SimpleNamespace(**{"budget_s": 120, "thorough": False, **options})
        self.progress, self.now, self.region_s = Progress(), 0.0, 6000
        self.jobs, self._draft_s = self, draft_s
        self.checked, self.skipped = [], {}
        self._judgement = Judgement(verdict, "", limit=limit)
        self._gain, self._declined_line = gain, declined_line
        self._slower = options.get("slower", ())

    def draft(self, location, region, library):
        self.now += self._draft_s
        port = Port(library, "", "f", device="cpu" if library == "cpu" else "gpu")
        check = Check(location, library, region, NOT_CHECKED, port)
        if region.first_line <= self._declined_line <= region.last_line:
            return replace(self.skip(check, "", ""), declined=Refusal("", self._declined_line, ""))
        return check

    def check(self, draft, budget, share, has_rivals):
        if has_rivals and draft.library in self._slower:
            return self.skip(draft, SLOWER, "--thorough")
        self.now += CHECK_S
        self.checked.append(f"{draft.library} {draft.region.function}")
        timing = Timing(1.0, None, None, 1)
        measurement = Measurement(timing, timing, draft.port.device)
        evidence = {"comparison": Comparison(True, ""), "measurement": measurement}
        return replace(draft, judgement=self._judgement, **evidence)

    def skip(self, draft, why, flags):
        self.skipped[draft.library] = flags
        return replace(draft, judgement=Judgement("unverified", why))

    def prediction(self, check):
        port_s = self.region_s / self._gain
        return Prediction(1.0, self.region_s, self.region_s, 1, True, port_s, port_s, 1.0)

    def judged(self, check):
        return check

    with_later_calls = judged

    def seconds_in(self, region):
        return self.region_s

    def program_s(self):
        return self.region_s + 1

    def replays_s(self, region):
        return 60 * (region == CALLER)


@pytest.fixture
def raced(monkeypatch):
    def race_of(named=False, driven=(), region_times=(6000,), regions=None, **about):
        libraries = about.pop("libraries", LIBRARIES)
        race_of.evaluator = evaluator = FakeEvaluator(**about)
        clocks = dict.fromkeys(("monotonic", "thread_time"), lambda: evaluator.now)
        for module in (budget, race):
            monkeypatch.setattr(module, "time", SimpleNamespace(**clocks))
        contest = race.Race(evaluator, HOTSPOT)
        for region_s in region_times:
            evaluator.region_s = region_s
            checks = contest.run(
                libraries, regions or Regions(STEP, (LOOP,), (CALLER,), *driven), named
            )
        assert NOT_CHECKED not in [check.judgement for check in checks]
        assert {check.library for check in checks} == set(libraries)
        return ", ".join(evaluator.checked)

    return race_of


def test_ports_that_could_still_win_are_checked(raced):
    assert raced() == "cuda step, cupy step, cpu step"
    assert raced.evaluator.skipped == {"numba-cuda": "--thorough"}


def test_a_port_that_loses_its_first_try_is_checked_only_if_no_other_is(raced):
    assert raced(slower=("cuda", "cupy", "numba-cuda"), region_times=[50, 6000]) == "cpu step"
    assert raced(slower=LIBRARIES[:3], thorough=True).startswith("cuda step")
    assert raced(slower=("cuda", "cupy"), libraries=LIBRARIES[:2]) == "cupy step"


def test_the_race_stops_when_the_rest_cannot_matter(raced):
    assert raced(gain=10**6) == "cuda step"


def test_with_nothing_kept_a_port_that_cannot_pay_for_its_start_is_skipped(raced):
    assert raced(verdict="revise", region_times=[0.9]) == "cuda step, cpu step"


def test_a_program_that_goes_on_makes_skipped_ports_matter(raced):
    assert raced(gain=100, region_times=[5]).count("cupy") == 0
    assert raced(gain=100, region_times=[5, 6000]).count("cupy") == 1


@pytest.mark.parametrize("why", [{"thorough": True}, {"named": True, "budget_s": 1}])
def test_every_port_is_checked_when_that_is_asked_for(raced, why):
    assert raced(gain=10**6, **why) == "cuda step, cupy step, numba-cuda step, cpu step"


@pytest.mark.parametrize("verdict", ["keep", "revise", "reject"])
def test_no_check_starts_that_the_budget_has_no_room_for(raced, verdict):
    assert raced(verdict=verdict, budget_s=25) == "cuda step, cupy step"
    assert raced.evaluator.skipped["cpu"] == "--budget 100"


def test_the_caller_goes_before_the_outsiders_if_it_fits(raced):
    assert raced(limit="transfers").startswith("cuda step, cuda caller, cupy step")
    assert "caller" not in raced(limit="transfers", budget_s=50)


def test_a_hot_loop_is_raced_alone_if_it_leaves_out_what_was_declined(raced):
    assert raced(declined_line=8) == "cuda loop, cupy loop, cpu loop"
    assert raced(declined_line=4) == ""


@pytest.mark.parametrize(("draft_s", "is_tried"), [(1, True), (5, False)])
def test_a_region_that_is_slow_to_compile_gets_no_second_try_past_the_budget(
    raced, draft_s, is_tried
):
    assert bool(raced(named=True, declined_line=8, draft_s=draft_s, budget_s=10)) == is_tried


def test_a_function_is_tried_if_the_loop_that_stood_in_for_it_is_not_kept(raced):
    assert "step" not in raced(regions=Regions(LOOP, whole=STEP))
    assert "cpu loop, cuda step" in raced(regions=Regions(LOOP, whole=STEP), verdict="revise")


def test_a_brief_helper_is_tried_only_if_its_driver_is_not_kept(raced):
    assert "step" not in raced(driven=[True])
    assert raced(driven=[True], verdict="revise").startswith("cuda caller, cupy caller")
    assert "step" in raced(driven=[True], verdict="revise")
    assert "step" not in raced(driven=[True, True], verdict="revise")
