"""A long call is checked on a few rounds. None of these programs could be waited for."""

import pytest

from ports.port import Port
from tests.support.capturing import in_replay, options_for, region_holding, run_for, write_project
from tests.support.timing import port_of
from workbench.check.capture import capture_regions, rerun
from workbench.check.comparison import compare
from workbench.check.job import Candidate, Job
from workbench.check.stretches import with_stretches
from workbench.progress import Progress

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
    tank = Tank()
    tank.t, tank.end, tank.dt = 5e5, 1e6, 1e-5
    tank.work()
"""
PIXELS = """
    import numpy as np
    def work(image):
        height, width = image.shape
        return [[sum(image[i, j] * image[j]) for j in range(width)] for i in range(height)]
    work(np.ones((1500, 1500)))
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


@pytest.mark.parametrize(
    ("source", "names"),
    [
        pytest.param(CLOCK, ["end"], marks=pytest.mark.slow),
        pytest.param(PIXELS, ["height"], marks=pytest.mark.slow),
        pytest.param(FRAMES, ["frames", "n"], marks=pytest.mark.slow),
    ],
    ids=["while", "array", "nested"],
)
def test_what_a_loop_counts_up_to_is_cut(stretched, source, names):
    run, job = stretched(source)
    assert job.stretches.compared_on.split("`")[1::2] == names
    assert in_replay(run, job.stretches.compared, "load().run_original(); print('ended')")


def test_the_port_that_is_applied_is_compared_and_the_cut_is_named(stretched, tmp_path):
    _, job = stretched(STEPS)

    def compared(rate):
        source = STEPS.replace("work(1.0, 10**12)", "").replace("0.5", rate)
        port = Port("cpu", "", "work", ("x", "steps"), device="cpu")
        return compare(job, Candidate(port, port_of(tmp_path, source).path))

    right = compared("0.5")
    assert right.correct and "`steps` cut from 1,000,000,000,000 to" in right.summary
    assert compared("0.51").correct is False
