"""The order of a race, and what it leaves out. Its ports only take up a fake clock."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ports.facts import Region, Value
from ports.port import Blocker, Port, Refusal
from workbench import progress
from workbench.check import race
from workbench.check.prediction import Prediction
from workbench.check.prospects import likeliest_first
from workbench.check.regions import Regions
from workbench.check.timing import budget
from workbench.check.timing.first_look import FirstTry
from workbench.progress import Progress
from workbench.record.check import NOT_CHECKED, SKIPPED, Check, Judgement
from workbench.record.comparison import Comparison
from workbench.record.hotspot import TimeSplit
from workbench.record.measurement import Measurement, Timing

STEP = Region("app.py", "step", 1, 9)
LOOP = Region("app.py", "loop", 3, 5, "span")
CALLER = Region("app.py", "caller", 20, 22, "span")
SPLIT = TimeSplit(library_s={"numpy": 1.0})
HOTSPOT = SimpleNamespace(location="app.py:1", in_workers=False, share=None, split=SPLIT)
LIBRARIES = ("cuda", "jax", "numba-cuda", "cpu")
CHECK_S = 10


class FakeEvaluator:
    """A program with a second of other work, whose ports take a second to start."""

    def __init__(
        self, verdict="keep", limit="algorithm", gain=2, declined_line=0, draft_s=0, **options
    ):
        self.options = SimpleNamespace(**{"budget_s": 120, "thorough": False, **options})
        self.progress, self.now, self.region_s = Progress(), 0.0, 6000
        self.jobs, self._draft_s = self, draft_s
        self.checked, self.written, self.skipped = [], [], {}
        self._judgement = Judgement(verdict, "", limit=limit, speedup=gain)
        self._gain, self._declined_line = gain, declined_line
        self._port_s, self._check_s = options.get("port_s", {}), options.get("check_s", {})
        self.obstacle = options.get("obstacles", {}).get
        self._outlined, self._blind = options.get("outlined", {}), options.get("blind", ())
        self.largest_array = lambda region: options.get("elements", 10**6)
        self.detailed, self.optional, self._replays_s = [], set(), options.get("replays_s", 30)

    def wait(self, seconds):
        self.now += min(seconds, max(0, self.progress.allowed_s) + 0.01)
        self.progress.raise_if_cancelled()

    def draft(self, location, region, library, in_parts):
        self.wait(self._draft_s)
        in_python = self._outlined.get(library)
        if in_python is not None and not in_parts:
            return Check(location, library, region, NOT_CHECKED)
        self.written.append(library)
        port = Port(library, "", "f", device="cpu" if "cpu" in library else "gpu")
        check = Check(location, library, region, NOT_CHECKED, port)
        if in_python is not None:
            blockers = (Blocker("app.py", 2, "", in_python),)
            check = replace(check, port=replace(port, parts={"f": ""}), blockers=blockers)
        if region.first_line <= self._declined_line <= region.last_line:
            refusal = Refusal("app.py", self._declined_line, "")
            return replace(self.skip(check, "", ""), declined=refusal)
        return self.cannot_run(check, "") if self.obstacle(library) else check

    def in_batches(self, check):
        self._outlined = {check.library: 0.0}
        return self.draft(check.hotspot, check.region, check.library, in_parts=True)

    def cannot_run(self, check, why_not):
        return self.skip(check, "Not run.", "--with")

    def first_try(self, draft, gain_to_beat):
        if port_s := self._port_s.get(draft.library):
            return FirstTry(1.0, port_s, port_s, is_lost=port_s > 1 / gain_to_beat)

    def takes_lists(self, region):
        return False

    def check(self, draft, budget, timing_s):
        self.wait(self._check_s.get(draft.library, CHECK_S))
        self.checked.append(f"{draft.library} {draft.region.function}")
        self.detailed += [draft.library] * (timing_s == math.inf)
        if draft.region in self._blind:
            untold = Judgement("unverified", "Nothing can be told.")
            return replace(draft, judgement=untold, comparison=Comparison(None, ""))
        timing = Timing(1.0, None, None, 1)
        measurement = Measurement(timing, timing, draft.port.device)
        evidence = {"comparison": Comparison(True, ""), "measurement": measurement}
        return replace(draft, judgement=self._judgement, **evidence)

    def skip(self, draft, why, flags):
        self.skipped[draft.library] = flags
        return replace(draft, judgement=Judgement("unverified", f"{SKIPPED} {why}"))

    def prediction(self, check):
        port_s = self.region_s / self._gain
        return Prediction(1.0, self.region_s, self.region_s, 1, True, port_s, port_s, 1.0)

    def judged(self, check):
        return check

    def with_later_calls(self, check, vary):
        return check

    def seconds_in(self, region):
        return self.region_s

    def program_s(self):
        return self.region_s + 1

    def replays_s(self, region):
        self.progress.raise_if_cancelled()  # as finding a stretch does
        return self._replays_s * (region == CALLER)


@pytest.fixture
def raced(monkeypatch):
    def race_of(named=False, driven=(), region_times=(6000,), regions=None, **about):
        libraries = about.pop("libraries", LIBRARIES)
        race_of.evaluator = evaluator = FakeEvaluator(**about)
        clocks = dict.fromkeys(("monotonic", "thread_time"), lambda: evaluator.now)
        for module in (budget, race, progress):
            monkeypatch.setattr(module, "time", SimpleNamespace(**clocks))
        if "allowed_s" in about:
            evaluator.progress.allow(about["allowed_s"])
        race_of.contest = contest = race.Race(evaluator, HOTSPOT)
        for region_s in region_times:
            evaluator.region_s = region_s
            raced_on = regions or Regions(STEP, (LOOP,), (CALLER,), *driven)
            if about.get("in_passes"):
                contest.run(libraries, raced_on, named, until_good=True)
                evaluator.checked.append("the next hotspot")
            checks = contest.run(libraries, raced_on, named)
        assert NOT_CHECKED not in [check.judgement for check in checks]
        assert {check.library for check in checks} == set(libraries)
        return ", ".join(evaluator.checked)

    return race_of


def test_ports_that_could_still_win_are_checked(raced):
    assert raced() == "cuda step, jax step, cpu step"
    assert raced.evaluator.skipped == {"numba-cuda": "--thorough"}


def test_a_cpu_port_that_falls_back_gets_one_more_try_in_batches(raced):
    about = {"libraries": ["cpu"], "regions": Regions(STEP), "region_times": [6000, 6000]}
    assert raced(verdict="unverified", limit="fallback", **about) == "cpu step, cpu step"
    assert raced(verdict="keep", limit="fallback", **about) == "cpu step"


def test_a_race_of_losers_ends_on_its_verdicts_when_time_runs_out(raced):
    late = {"allowed_s": 60, "check_s": {"jax": 100}, "port_s": {"cuda": 1.4}}
    assert raced(libraries=LIBRARIES[:2], regions=Regions(STEP), **late) == ""
    assert raced.evaluator.skipped.keys() == {"cuda", "jax"}


def test_a_port_that_loses_its_first_try_is_checked_only_if_no_other_is_and_that_is_quick(raced):
    slower, alone = (
        {"cuda": 1.4, "jax": 1.2},
        {"libraries": LIBRARIES[:2], "regions": Regions(STEP)},
    )
    assert raced(port_s=slower, region_times=[50, 6000], regions=Regions(STEP)) == "cpu step"
    assert raced(port_s=slower, thorough=True).startswith("cuda step")
    assert raced(port_s=slower, **alone) == "jax step"
    assert raced(port_s={"cuda": 9, "jax": 8}, **alone) == ""


def test_a_later_port_has_to_beat_the_kept_one_in_its_first_try(raced):
    assert raced(gain=5, port_s={"jax": 0.3, "cpu": 0.1}, regions=Regions(STEP)) == (
        "cuda step, cpu step"
    )


def test_a_port_that_loses_call_by_call_is_tried_in_its_caller(raced):
    assert raced(port_s={"cuda": 0.9}, libraries=["cuda"]) == "cuda step"
    raced(port_s={"cuda": 2}, libraries=["cuda"])
    assert raced.evaluator.written == ["cuda", "cuda"]


@pytest.mark.parametrize("slow", [{"check_s": {"cuda": 500}}, {"draft_s": 500}])
def test_a_step_is_abandoned_at_the_deadline_and_the_rest_is_listed(raced, slow):
    assert raced(allowed_s=80, **slow) == ""
    assert raced.evaluator.now < 81
    listed = dict.fromkeys(LIBRARIES, "--budget 480") | {"numba-cuda": "--thorough"}
    assert raced.evaluator.skipped == listed


def test_the_next_hotspot_goes_before_a_rival_of_a_good_port(raced):
    assert raced(gain=9, in_passes=True) == "cuda step, the next hotspot, jax step, cpu step"
    assert raced(gain=2, in_passes=True) == "cuda step, jax step, cpu step, the next hotspot"


@pytest.mark.parametrize(
    ("about", "written"),
    [
        ({"draft_s": 0.1}, ["cpu", "cuda"]),
        ({"draft_s": 4}, ["cpu"]),
        ({"draft_s": 4, "libraries": ["cuda"]}, ["cuda"]),
    ],
)
def test_a_port_that_cannot_run_here_is_written_last_if_it_is_quick_or_the_only_one(
    raced, about, written
):
    raced(obstacles={"cuda": "no GPU"}, **{"libraries": ["cuda", "cpu"], **about})
    assert raced.evaluator.written == written


def test_cupy_is_left_out_only_where_cuda_is_kept(raced):
    assert raced(libraries=["cuda", "cupy"]) == "cuda step"
    assert raced(libraries=["cuda", "cupy"], verdict="revise").startswith("cuda step, cupy step")


def test_the_race_stops_when_the_rest_cannot_matter(raced):
    assert raced(gain=10**6) == "cuda step"
    assert "cpu" not in raced.evaluator.written


def test_with_nothing_kept_a_port_that_cannot_pay_for_its_start_is_skipped(raced):
    assert raced(verdict="revise", region_times=[0.9]) == "cuda step, cpu step"


def test_a_program_that_goes_on_makes_skipped_ports_matter(raced):
    assert raced(gain=100, region_times=[5]).count("jax") == 0
    assert raced(gain=100, region_times=[5, 6000]).count("jax") == 1


@pytest.mark.parametrize("why", [{"thorough": True}, {"named": True, "budget_s": 1}])
def test_every_port_is_checked_when_that_is_asked_for(raced, why):
    assert raced(gain=10**6, **why) == "cuda step, jax step, numba-cuda step, cpu step"


@pytest.mark.parametrize("verdict", ["keep", "revise", "reject"])
def test_no_check_starts_that_the_budget_has_no_room_for(raced, verdict):
    assert raced(verdict=verdict, budget_s=26, allowed_s=26) == "cuda step, jax step"
    assert raced.evaluator.skipped["cpu"] == "--budget 120"


def test_the_caller_goes_before_the_outsiders_if_it_fits(raced):
    assert raced(limit="transfers").startswith("cuda step, cuda caller, jax step")
    assert "caller" not in raced(limit="transfers", budget_s=30)


def test_a_hot_loop_is_raced_alone_if_it_leaves_out_what_was_declined(raced):
    assert raced(declined_line=8) == "cuda loop, jax loop, cpu loop"
    assert "loop" not in raced(declined_line=4)


def test_a_region_that_is_slow_to_compile_gets_no_second_try_near_the_deadline(raced):
    raced(declined_line=8, draft_s=25, allowed_s=70)
    assert raced.evaluator.written == ["cuda"]


def test_a_function_is_tried_if_the_loop_that_stood_in_for_it_is_not_kept(raced):
    assert "step" not in raced(regions=Regions(LOOP, whole=STEP))
    assert "cpu loop, cuda step" in raced(regions=Regions(LOOP, whole=STEP), verdict="revise")


def test_a_brief_helper_is_tried_only_if_its_driver_is_not_kept(raced):
    assert "step" not in raced(driven=[True])
    assert raced(driven=[True], verdict="revise").startswith("cuda caller, jax caller")
    assert "step" in raced(driven=[True], verdict="revise")
    assert "step" not in raced(driven=[True, True], verdict="revise")


def test_a_race_that_keeps_nothing_tries_the_loop_that_drives_the_hotspot(raced):
    assert raced(libraries=["cpu"]) == "cpu step"
    assert raced(libraries=["cpu"], verdict="revise") == "cpu step, cpu caller"
    assert raced(libraries=["cpu"], verdict="revise", allowed_s=30) == "cpu step"


def test_calls_that_show_no_result_are_given_up_for_the_loop_inside(raced):
    assert raced(blind=[STEP]) == "cuda step, cuda loop, jax loop, cpu loop"


def test_a_second_driver_is_tried_only_if_the_first_told_nothing(raced):
    driven = {"regions": Regions(STEP, (), (CALLER, LOOP), True, True), "libraries": ["cpu"]}
    assert raced(verdict="revise", **driven) == "cpu caller"
    assert raced(blind=[CALLER], **driven) == "cpu caller, cpu loop"


def test_a_driver_whose_calls_cannot_be_cut_short_waits_until_nothing_else_is_kept(raced):
    slow = {"driven": [True], "replays_s": 50, "libraries": ["cpu", "cuda"]}
    assert raced(**slow) == "cpu step, cuda step"
    assert raced.evaluator.written == ["cpu", "cpu", "cuda"]
    assert raced(verdict="revise", **slow) == "cpu step, cuda step, cpu caller, cuda caller"


def test_small_arrays_go_to_no_gpu_where_the_cpu_port_gains_little_from_its_parts(raced):
    small = {"libraries": ["cpu", "cuda", "numba-cuda", "cupy"], "elements": 100}
    assert raced(outlined={"cpu": 0.4}, **small) == "cpu step"
    assert raced.evaluator.written == ["cpu"]
    assert "cuda" in raced(outlined={"cpu": 0.0}, gain=9, **small)
    assert "cuda" in raced(**small)
    assert "cuda" in raced(outlined={"cpu": 0.4}, libraries=small["libraries"])


def test_cupy_is_tried_for_what_the_cuda_port_leaves_in_python(raced):
    assert "cupy" in raced(libraries=["cuda", "cupy"], outlined={"cuda": 0.4})
    assert "cupy" not in raced(libraries=["cuda", "cupy"], outlined={"cuda": 0.02})
    lost = {"libraries": ["cpu", "cuda", "cupy"], "port_s": {"cuda": 3}, "gain": 6}
    assert "cupy" in raced(regions=Regions(STEP), **lost)
    assert "cupy" not in raced(regions=Regions(STEP), outlined={"cuda": 0.02}, **lost)


def test_a_library_that_comes_twice_goes_first_only_if_it_compiles_whole(raced):
    twice = {"libraries": ["cpu", "cpu-objects", "cpu"], "gain": 1.5}
    assert raced(**twice) == "cpu step, cpu-objects step"
    assert raced(outlined={"cpu": 0.1}, **twice) == "cpu-objects step, cpu step"
    assert raced(libraries=twice["libraries"], gain=5) == "cpu step"


def test_a_thorough_race_spends_no_detail_on_ports_that_cannot_win(raced):
    raced(thorough=True)
    assert raced.evaluator.detailed == ["cuda", "jax", "cpu"]


@pytest.mark.parametrize(
    ("kind", "python_s", "order"),
    [
        ("array", 0.1, "cuda cupy cpu"),
        ("array", 9.0, "cuda cpu cpu-objects cupy"),
        ("sequence", 0.1, "cpu cuda cpu-objects cupy"),
        ("mapping", 9.0, "cpu cpu-objects cpu cuda cupy"),
    ],
)
def test_the_order_follows_the_data_and_where_the_time_goes(kind, python_s, order):
    values, split = [Value(kind, "", shape=(10**6,))], replace(SPLIT, python_s=python_s)
    libraries = ["cupy", "cuda", "cpu", "cpu-objects"]
    assert likeliest_first(libraries, values, split, has_gpu=True) == order.split()


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        (Comparison(True, "", cases=1), "keep"),
        (Comparison(True, "", cases=1, fallbacks=("another type",)), None),
        (Comparison(True, ""), None),
        (Comparison(False, ""), "reject"),
    ],
)
def test_a_kept_port_outlasts_calls_of_a_new_kind_only_if_it_takes_them(raced, later, verdict):
    raced(libraries=["cpu"])
    judgement = Judgement("keep" if later.correct else "reject", "")
    evidence = {"comparison": later, "judgement": judgement}
    raced.evaluator.with_later_calls = lambda check, vary: vary and replace(check, **evidence)
    raced.contest.forget([STEP], keep_fitting=True)
    left = [check.judgement.verdict for check in raced.contest._checks.values()]
    assert left == [verdict] * bool(verdict)
    assert ("cpu" in raced.evaluator.skipped) == (verdict is None)
