"""Real workers tune a port on the CPU, whose knob sets how long it sleeps and how it fails."""

import math
from dataclasses import replace

import pytest

from ports.port import Knob, Port
from tests.support.timing import captured_job
from workbench.check import examination
from workbench.check.candidates import replace_unedited, save_port
from workbench.check.job import Candidate
from workbench.check.timing.budget import Budget
from workbench.check.tuning import tune
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.comparison import Comparison
from workbench.record.store import Run

CORRECT = Comparison(True, "All agreed.")
PROGRAM = """
    def work(count):
        return 2 * count

    print(work(5))
"""
PORT = """import os
import time

MODE = 0


def fast(count):
    if MODE == 0:
        time.sleep(0.31)
    if MODE == 1:
        os.abort()
    if MODE == 2:
        raise MemoryError("too many threads")
    return 2 * count + (MODE == 4)
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return captured_job(tmp_path_factory.mktemp("tuning"), PROGRAM)


@pytest.fixture
def run(tmp_path):
    return Run.create(tmp_path / "run")


def drafted(run, job, *choices):
    port = Port("cpu", PORT, "fast", ("count",), device="cpu", knobs=(Knob("MODE", choices),))
    region = job.capture.facts.region
    check = Check("app.py:2", "cpu", region, NOT_CHECKED, port, save_port(run, region, port))
    return check, Candidate(port, run.path(check.source))


def test_the_winner_is_written_into_the_port_and_crashes_cost_only_themselves(
    run, job, monkeypatch
):
    monkeypatch.setattr(examination, "measure", lambda *arguments: None)
    job = replace(job, options=replace(job.options, budget_s=3600, thorough=True))
    draft, candidate = drafted(run, job, 0, 1, 2, 3)
    draft = replace(draft, comparison=CORRECT)
    check = examination.examine(run, job, draft, candidate, Budget(3600), math.inf)
    assert (check.tuning.tried, check.tuning.constants) == (3, {"MODE": 3})
    assert check.tuning.tuned_s < check.tuning.untuned_s
    assert check.comparison.correct
    assert "MODE = 3  # tuned on the CPU, from 0\n" in check.port.body
    assert candidate.path.read_text() == check.port.body == run.checks()[0].port.body


def test_a_winner_that_gives_another_answer_is_dropped(run, job):
    tuned = tune(job, drafted(run, job, 0, 4)[1], CORRECT, Budget(3600))
    assert (tuned.winner, tuned.tuning.constants) == (None, {})
    assert "MODE = 4 was faster, but failed its check" in tuned.tuning.summary


def test_a_tiny_budget_tunes_nothing(run, job):
    tuned = tune(job, drafted(run, job, 0, 3)[1], CORRECT, Budget(1))
    assert (tuned.winner, tuned.tuning.tried) == (None, 0)


def test_an_edited_port_is_never_overwritten(run, job):
    check, candidate = drafted(run, job, 0, 3)
    run.save_check(check)
    candidate.path.write_text(PORT + "# mine\n")
    assert not replace_unedited(run, check, replace(check.port, body="MODE = 3\n"))
    assert candidate.path.read_text().endswith("# mine\n")
    save_port(run, check.region, check.port)
    assert candidate.path.with_suffix(".earlier-1.py").read_text().endswith("# mine\n")


def test_a_port_that_was_only_tuned_is_not_set_aside(run, job):
    check, candidate = drafted(run, job, 0, 3)
    tuned = replace(check.port, body=PORT.replace("MODE = 0", "MODE = 3"))
    assert replace_unedited(run, check, tuned)
    run.save_check(replace(check, port=tuned))
    save_port(run, check.region, check.port)
    assert list(candidate.path.parent.iterdir()) == [candidate.path]
    assert candidate.path.read_text() == PORT


@pytest.mark.gpu
def test_a_better_block_size_is_found_on_the_gpu(run, job):
    body = '''import cupy as cp

BLOCK = 1
SOURCE = """extern "C" __global__ void spin(float* x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < 2000; k++) x[i] = sinf(x[i]);
}"""
spin = cp.RawKernel(SOURCE, "spin")


def fast(count):
    spin((2**18 // BLOCK,), (BLOCK,), (cp.ones(2**18, "f"),))
    return 2 * count
'''
    port = Port("cuda", body, "fast", ("count",), knobs=(Knob("BLOCK", (1, 4096, 128)),))
    path = run.path(save_port(run, job.capture.facts.region, port))
    tuning = tune(job, Candidate(port, path), CORRECT, Budget(600)).tuning
    assert (tuning.tried, tuning.constants) == (2, {"BLOCK": 128})
