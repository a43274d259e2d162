"""A rerun whose heap behaves otherwise than the profiled run's is not taken for it."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.capturing import capture_of, options_for, region_holding, run_for, write_project
from tests.support.profiling import record
from workbench.apply.trial import STAGE, Baseline
from workbench.profile import page_faults
from workbench.progress import Progress

# The sleep lets the last count be read. Trimming costs 60 x 3 x 256 faults.
CHURN = """
    import resource, sys, time
    def work():
        return sum(map(len, [b"x" * (1 << 20) for _ in range(3)]))
    for _ in range(60):
        work()
    time.sleep(0.3)
    with open(sys.argv[1], "a") as log:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt, file=log)
"""
MANY, FEW = 50_000, 8_000


@pytest.mark.parametrize(
    ("faults", "than", "wall_s", "expected"),
    [
        (1_100_000, 10_000, 7, True),
        (10_000, 1_100_000, 7, False),
        (1_100_000, 800_000, 2, False),
        (1_100_000, 10_000, 600, False),
        (30_000, 2_000, 0.1, False),
        (1_100_000, None, 7, False),
    ],
)
def test_only_faults_that_are_felt_count(faults, than, wall_s, expected):
    assert page_faults.faulted_more(faults, than, wall_s) == expected


def test_the_profile_keeps_the_programs_own_count(tmp_path):
    write_project(tmp_path, {"app.py": CHURN})
    counted = record(tmp_path, argv=("app.py", "faults")).run.info().page_faults
    assert counted == pytest.approx(int((tmp_path / "faults").read_text()), rel=0.05)


@pytest.fixture
def profiled_with(tmp_path, monkeypatch):
    monkeypatch.setattr(page_faults, "FELT_FAULTS_PER_S", 0)  # so that no clock decides

    def make(faults, folder):
        run = run_for(write_project(tmp_path / "p", {"app.py": CHURN}))
        target = replace(run.info().target, argv=("app.py", str(run.path(folder, "faults"))))
        run.path(folder).mkdir()  # where the second run really writes
        run.save_info(replace(run.info(), target=target, page_faults=faults))
        return run

    return make


@pytest.mark.parametrize(
    ("profiled", "churned"),
    [
        (MANY, [True, True]),
        (None, [True, True]),
        (FEW, [True, False, False]),
        (1, [True, False, True]),
    ],
    ids=["alike", "unknown", "profile was spared", "something else differs"],
)
def test_the_original_is_timed_with_its_heap_as_profiled(profiled_with, profiled, churned):
    run = profiled_with(profiled, STAGE)
    with ExitStack() as cleanup:
        Baseline(run, options_for(run), Progress(), cleanup, seeded=True).time_again()
    counts = run.path(STAGE, "faults").read_text().split()
    assert [int(count) > 2 * FEW for count in counts] == churned


@pytest.mark.parametrize(("profiled", "differed"), [(None, False), (1, True), (20 * MANY, True)])
def test_a_capture_with_another_heap_says_so(profiled_with, profiled, differed):
    run = profiled_with(profiled, "captures")
    facts = capture_of(run, region_holding(run, "def work")).facts
    assert (facts.heap_differed, facts.outside_s is None) == (differed, differed)
