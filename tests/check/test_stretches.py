"""A long call is checked on a few rounds. None of these programs could be waited for."""

import random
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from ports.bundle import standalone
from ports.port import Port
from tests.support.capturing import in_replay, options_for, region_holding, run_for, write_project
from tests.support.timing import port_of
from workbench.check import evaluator
from workbench.check.candidates import save_port
from workbench.check.capture import capture_regions, rerun
from workbench.check.comparison import compare
from workbench.check.job import Candidate, Job
from workbench.check.stretches import _without_numbers, with_literals_cut, with_stretches
from workbench.check.timing import first_look
from workbench.check.timing.budget import Budget
from workbench.check.timing.first_look import first_try
from workbench.findings import FindingsReader
from workbench.guest.compare.outcome import ArrayStore, Outcome, save
from workbench.guest.compare.rounds import shows_work
from workbench.guest.compare.snapshot import Snapshot
from workbench.guest.messages.stretches import Cut, in_words
from workbench.guest.replay.slots import change_extent
from workbench.progress import Progress
from workbench.record.check import NOT_CHECKED, Check

STEPS = """
    def work(x, steps):
        for step in range(steps):
            x = 0.5 * x + 1e-6 * step
        return x
    work(1.0, 10**12)
"""
CLOCK = """
    class Tank:
        t, end, dt = 0.0, 0.0, 0.0
        def work(self):
            while self.t < self.end:
                self.t += self.dt
        __call__ = work  # which does not make it code, with no numbers to cut
    tank = Tank()
    tank.t, tank.end, tank.dt = 5e5, 1e6, 1e-5
    tank.work()
"""
SETTLING = """
    def work(error, tolerance):
        while error > tolerance:
            error *= 1 - 1e-5
        return error
    work(1.0, 1e-300)
"""
STEPPED = """
    import numpy as np
    def work(end, dt):
        for t in np.arange(0, end, dt):
            sum(range(10_000))
    work(4000, 0.01)
"""
PIXELS = """
    import numpy as np
    def work(image):
        height, width = image.shape
        return [[sum(image[i, j] * image[j]) for j in range(width)] for i in range(height)]
    work(np.ones((1500, 1500)))
"""
ENDS_IN_IF = """
    def work(x, steps):
        for step in range(steps):
            x += step
            if step < 0:
                x = 0
    work(1.0, 10**12)
"""
FRAMES = """
    def blur(n):
        return sum(k for k in range(n))
    def work(frames, n):
        for frame in range(frames):
            blur(n)
    work(40, 10**12)
"""


@pytest.fixture
def stretched(tmp_path, monkeypatch):
    monkeypatch.setattr(rerun, "PATIENCE_S", 0.0)

    def job_for(source):
        run = run_for(write_project(tmp_path / "p", {"app.py": source}), wall_s=3600.0)
        region, options = region_holding(run, "def work"), options_for(run)
        capture = capture_regions(run, [region], options, Progress())[region]
        (scratch := run.path("work")).mkdir()
        return run, with_stretches(Job(capture, options, scratch, Progress()))

    return job_for


def evaluating(monkeypatch, run, job, body, arguments):
    """An evaluator that only compares, and the unchecked port."""
    monkeypatch.setattr(evaluator, "examine", lambda run, job, check, *rest: check)
    region, port = job.capture.facts.region, Port("cpu", body, "work", arguments, device="cpu")
    judge = evaluator.PortEvaluator(run, FindingsReader(run), job.options, Progress())
    monkeypatch.setattr(judge.jobs, "stretched", lambda region: job)
    return judge, Check("app.py:1", "cpu", region, NOT_CHECKED, port, save_port(run, region, port))


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (CLOCK, ["end"]),
        (ENDS_IN_IF, ["steps"]),
        pytest.param(PIXELS, ["height"], marks=pytest.mark.slow),
        pytest.param(FRAMES, ["frames", "n"], marks=pytest.mark.slow),
    ],
    ids=["while", "no line", "array", "nested"],
)
def test_what_a_loop_counts_up_to_is_cut(stretched, source, names):
    run, job = stretched(source)
    assert [cut.name for cut in job.stretches.lead.short.cuts] == names
    assert in_replay(run, job.stretches.compared, "load().run_original(); print('ended')")


@pytest.mark.slow
def test_the_port_that_is_applied_is_compared_and_the_cut_is_named(stretched, tmp_path):
    _, job = stretched(STEPS)

    def compared(rate):
        source = STEPS.replace("work(1.0, 10**12)", "").replace("0.5", rate)
        port = Port("cpu", "", "work", ("x", "steps"), device="cpu")
        return compare(job, Candidate(port, port_of(tmp_path, source).path))

    right = compared("0.5")
    assert right.correct and "`steps` cut from 1,000,000,000,000 to" in right.summary
    assert compared("0.51").correct is False


@pytest.mark.slow
@pytest.mark.parametrize("is_alike", [True, False])
def test_a_literal_is_cut_only_if_its_port_differs_in_numbers_alone(stretched, tmp_path, is_alike):
    run, job = stretched(STEPS.replace("range(steps)", "range(10**12)"))

    def generate(project, stretch=None):
        body = project["app.py"].text.rpartition("work(")[0]
        body = body.replace("10**12", "1000000000000" if is_alike else "steps")
        return Port("cpu", body, "work", ("x", "steps"), device="cpu")

    port = generate(run.project())
    (path := tmp_path / "port.py").write_text(standalone(port.body))
    job, twin = with_literals_cut(job, Candidate(port, path), run.project(), generate, job.scratch)
    assert (twin.path != path) == (job.stretches is not None) == is_alike
    assert not is_alike or "the loop on line 2 cut from" in compare(job, twin).summary


RECURSION = """
    def work(n, mode):
        return n if n < 2 or mode != 90 else work(n - 1, mode) + work(n - 2, mode)
    work(70, 90)
"""
SOLVER = """
    import numpy as np
    from scipy.integrate import solve_ivp
    def work(span, times):
        return solve_ivp(lambda t, y: [y[1], -y[0]], span, [1.0, 0.0], t_eval=times).y
    work((0, 10**7), np.linspace(0, 10**7, 12))
"""
NATIVE = """
    import numpy as np
    def work(x):
        return np.convolve(x, x)
    work(np.ones(3_000_000, int))
"""
BREAKING = """
    def work(error):
        while True:
            error *= 1 - 1e-5
            if error < 1e-300:
                return error
    work(0.5)
"""


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (NATIVE, "the data's length cut from 3,000,000"),
        pytest.param(RECURSION, "`n` cut from 70", marks=pytest.mark.slow),
        pytest.param(SOLVER, "`span` cut from 10,000,000", marks=pytest.mark.slow),
        pytest.param(BREAKING, "the number on line 4 cut from 1e-300", marks=pytest.mark.slow),
        pytest.param(
            "def work():\n    return sum(range(2 * 10**11))\nwork()",
            "the number on line 2 cut from 200,000,000,000",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["native", "recursion", "solver", "break", "holds the GIL"],
)
def test_a_call_with_no_loop_to_cut_is_shortened_through_another_number(stretched, source, words):
    run, job = stretched(source)
    lead = job.stretches.lead
    assert lead.is_guessed and not lead.keeps_whole
    assert in_words(lead.short.cuts).startswith(words)
    assert in_replay(run, job.stretches.compared, "load().run_original(); print('ended')")


@pytest.mark.slow
@pytest.mark.parametrize("limit", [10**9, 69_000])
def test_a_port_that_agrees_on_less_data_is_given_all_of_it(stretched, monkeypatch, limit):
    run, job = stretched(NATIVE.replace("3_000_000", "70_000"))
    body = f"import numpy as np\ndef work(x): return np.convolve(x, x) + (len(x) > {limit})\n"
    judge, check = evaluating(monkeypatch, run, job, body, ("x",))
    with judge.jobs:
        check = judge.check(check, Budget(10**6))
        assert check.comparison.correct and judge.with_whole_call(check, 1.0) == check
        found = judge.with_whole_call(check, 10**6).comparison
    assert found.correct is (limit > 70_000) and "all of the data" in found.summary


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rounds", "rate", "is_cut", "correct"),
    [
        ("40000000", "0.5", True, True),
        ("40000000 * 20000000 // 40000000 * 2", "0.5", False, True),
        ("40000000", "0.51", False, False),
    ],
)
def test_a_renumbered_port_can_pass_and_only_the_real_one_can_fail(
    stretched, monkeypatch, rounds, rate, is_cut, correct
):
    run, job = stretched(STEPS.replace("range(steps)", "range(40000000)"))
    body = f"def work(x, steps):\n    for step in range(({rounds}) - 99, {rounds}):\n"
    body += f"        x = {rate} * x + 1e-6 * step\n    return x\n"
    judge, check = evaluating(monkeypatch, run, job, body, ("x", "steps"))
    with judge.jobs:
        found = judge.check(check, Budget(10**6)).comparison
    assert found.correct is correct and ("cut from" in found.summary) is is_cut


def test_a_port_that_is_only_wrapped_otherwise_differs_in_numbers_alone():
    one = "f(175000, '''a[175000] +\n b''')"
    assert _without_numbers(one) == _without_numbers("f(\n  15,\n  'a[15] + b',\n)")
    assert _without_numbers(one) != _without_numbers("f(15, 'a[15] - b')")


@pytest.mark.slow
@pytest.mark.parametrize(("pause", "is_slower"), [("steps * 3e-6", True), ("2.0", False)])
def test_a_first_try_counts_the_rounds_and_not_the_call(stretched, tmp_path, pause, is_slower):
    _, job = stretched(STEPS)
    port = port_of(tmp_path, f"import time\ndef work(x, steps):\n    time.sleep({pause})\n")
    assert first_try(replace(job, capture=job.stretches.timed), port, 1).is_lost is is_slower


@pytest.mark.slow
@pytest.mark.parametrize(("gain_to_beat", "is_slower"), [(1, False), (100, True)])
@pytest.mark.parametrize("source", [STEPS, STEPS.replace("range(steps)", "range(10**12)")])
def test_a_first_try_has_a_kept_port_to_beat(stretched, tmp_path, source, gain_to_beat, is_slower):
    _, job = stretched(source)
    lead = job.stretches.lead
    share = f"steps / {lead.long.cuts[0].new}" if lead.long != lead.short else "1"
    pause = f"{share} * {lead.long.seconds / 2}"
    port = port_of(tmp_path, f"import time\ndef work(x, steps):\n    time.sleep({pause})\n")
    timed = replace(job, capture=job.stretches.timed)
    assert first_try(timed, port, gain_to_beat).is_lost is is_slower


@pytest.mark.slow
def test_a_first_try_allows_for_compiling_at_each_size(stretched, tmp_path):
    _, job = stretched(STEPS)
    body = "import functools, time\ncompiled = functools.cache(lambda size: time.sleep(4))\n"
    port = port_of(tmp_path, f"{body}def work(x, steps):\n    compiled(steps)\n")
    assert not first_try(replace(job, capture=job.stretches.timed), port, 1).is_lost


@pytest.mark.slow
def test_a_first_try_that_drags_is_stopped(stretched, tmp_path, monkeypatch):
    monkeypatch.setattr(first_look, "GPU_START_S", 1.0)
    _, job = stretched(STEPS)
    port = port_of(tmp_path, "import time\ndef work(x, steps):\n    time.sleep(10**4)\n")
    tried = first_try(replace(job, capture=job.stretches.timed), port, 1)
    assert tried.is_lost and "it took over 1" in tried.in_words


@pytest.mark.slow
def test_a_loop_whose_every_round_is_long_is_cut_to_the_fewest(stretched):
    source = "def work(n):\n    for step in range(n):\n        sum(range(15_000_000))\nwork(900)"
    lead = stretched(source)[1].stretches.lead
    assert not lead.keeps_whole and [cut.new for cut in lead.short.cuts] == [3]


CHAOS = """
    def work(x, steps):
        for step in range(steps):
            x = 3.9 * x * (1 - x)
        return x
    work(0.3, 10**12)
"""


@pytest.mark.parametrize(
    ("formula", "correct"),
    [
        ("3.9 * (x - x * x)", True),
        pytest.param("3.9001 * x * (1 - x)", False, marks=pytest.mark.slow),
    ],
)
def test_a_chaotic_loop_is_judged_on_rounds_few_enough_to_tell(
    stretched, monkeypatch, formula, correct
):
    run, job = stretched(CHAOS)
    body = textwrap.dedent(CHAOS).rpartition("work(")[0].replace("3.9 * x * (1 - x)", formula)
    judge, check = evaluating(monkeypatch, run, job, body, ("x", "steps"))
    with judge.jobs:
        found = judge.check(check, Budget(10**6)).comparison
    assert found.correct is correct
    assert (evaluator.CHAOTIC in found.summary) is correct


@pytest.mark.slow
@pytest.mark.parametrize("source", [SETTLING, SETTLING.replace("> tolerance", "> 1e-300")])
def test_a_loop_that_runs_until_it_settles_gets_a_looser_tolerance(stretched, source):
    (cut,) = stretched(source)[1].stretches.lead.long.cuts
    assert cut.old == 1e-300 < cut.new < 1


@pytest.mark.slow
def test_a_step_is_not_taken_for_a_bound(stretched):
    assert [cut.name for cut in stretched(STEPPED)[1].stretches.lead.long.cuts] == ["end"]


@pytest.mark.parametrize("new", [3, 100])
def test_a_grid_of_lists_is_cut_in_every_row(new):
    grid = [[float(i - j) for j in range(200)] for i in range(200)]
    scope = {"grid": grid, "same": grid, "last": grid[new - 1], "n": 200}
    change_extent(scope, 200, new)
    assert scope["grid"] == [[float(i - j) for j in range(new)] for i in range(new)]
    assert scope["same"] is scope["grid"] and scope["last"] is scope["grid"][-1]
    assert scope["n"] == new


def test_a_graph_is_cut_with_its_edges():
    ring = {node: [((node + 1) % 100, 0.5), (node // 2, 2.0)] for node in range(100)}
    change_extent(scope := {"ring": ring, "n": 100}, 100, 3)
    edges = {0: [(1, 0.5), (0, 2.0)], 1: [(2, 0.5), (0, 2.0)], 2: [(1, 2.0)]}
    assert scope == {"ring": edges, "n": 3}


@pytest.mark.slow
def test_a_global_that_only_a_helper_names_is_cut(stretched):
    source = """
        STEPS = 10**12
        def decay(x):
            for step in range(STEPS):
                x *= 0.5
        def work(x):
            return decay(x)
        work(1.0)
    """
    lead = stretched(source)[1].stretches.lead
    assert [cut.name for cut in lead.short.cuts] == ["STEPS"] and not lead.is_guessed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("differs", "correct", "is_cut"),
    [
        ("tolerance > 1e-200", True, False),
        ("1e-200 < tolerance < 0.1", True, True),
        ("tolerance < 0.1", False, False),
    ],
)
def test_a_difference_at_a_looser_tolerance_is_left_to_the_whole_call(
    stretched, monkeypatch, differs, correct, is_cut
):
    source = """
        def work(tolerance):
            error = 1.0
            while True:
                error *= 1 - 1e-5
                if error < tolerance:
                    return error
        work(1e-300)
    """
    run, job = stretched(source)
    assert job.stretches.lead.loosens_solver
    body = textwrap.dedent(source).rpartition("work(")[0]
    body = body.replace("return error", f"return error * (1 + ({differs}))")
    judge, check = evaluating(monkeypatch, run, job, body, ("tolerance",))
    with judge.jobs:
        found = judge.check(check, Budget(10**6)).comparison
    assert found.correct is correct and ("cut from" in found.summary) is is_cut


SELDOM = """
    def work(x, steps):
        print("starting from", x)
        for step in range(steps):
            if step % 400 == 0:
                print(step, x)
            x = 0.5 * x + step % 7
            sum(range(SPIN))
        return step, 0.1 * step
    work(1.0, 10**9)
""".replace("SPIN", "200_000")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "period", "correct"), [("0.5", 400, True), ("0.6", 400, False), ("0.6", 10**8, None)]
)
def test_a_stretch_does_not_pass_on_its_counters(stretched, monkeypatch, rate, period, correct):
    source = SELDOM.replace("400", str(period))
    run, job = stretched(source)
    body = textwrap.dedent(source).rpartition("work(")[0].replace("0.5", rate)
    judge, check = evaluating(monkeypatch, run, job, body.replace("200_000", "0"), ("x", "steps"))
    with judge.jobs:
        found = judge.check(check, Budget(5 if correct is None else 600)).comparison
    assert found.correct is correct


@pytest.mark.parametrize(
    ("result", "shows"),
    [
        (lambda n: (n - 1, 0.5 + 0.1 * n, "starting"), False),
        (lambda n: "".join(f"step {k}, t = {k / 4}\n" for k in range(n)), False),
        (lambda n: ([0.1 * k for k in range(n)], np.zeros(n)), False),
        (lambda n: random.Random(n), False),
        (lambda n: (n - 1, 0.9**n), True),
        (lambda n: "".join(f"step {k}, x = {0.9**k:.3f}\n" for k in range(n)), True),
        (lambda n: np.ones(100 - n), True),
        (lambda n: np.full(100, n), True),
        (lambda n: "found" if n > 9 else "", True),
    ],
)
def test_counters_are_told_from_results(tmp_path, result, shows):
    paths, cuts = [], [Cut("steps", 10**6, rounds, True) for rounds in (1, 2, 50)]
    for cut in cuts:
        (snapshot := Snapshot(ArrayStore(None).keep)).add("result", result(cut.new))
        paths.append(str(tmp_path / str(cut.new)))
        save(Outcome({}, snapshot.leaves), paths[-1])
    assert shows_work(paths, cuts) is shows
