"""A port with a stream for each task passes by its distribution, and a biased one does not."""

from dataclasses import replace

import pytest

from ports import registry
from ports.bundle import standalone
from ports.port import OTHER_SAMPLE, TASK_STREAMS_RULE
from tests.support.comparing import captured
from tests.support.porting import project_at
from workbench.check.comparison import compare
from workbench.check.job import Candidate
from workbench.guest.compare.lines import TextComparer
from workbench.guest.messages.outputs import OutputComparison, OutputTolerance

WALKS = """
def work(count, rng):
    {opening}
    steps = np.zeros(count)
    for walk in range(count):
        place = 0.0
        while place < 4:
            place += rng.exponential() if rng.integers(3) else rng.normal()
            steps[walk] += 1
    return steps, count + 1

work(400, rng)
np.random.rand()
"""
GIVEN, SEEDED = "pass", "rng = np.random.default_rng(5)"


def compared(opening, tmp_path_factory, edit=lambda text: text):
    program = captured(WALKS.format(opening=opening), tmp_path_factory)
    job, path = program.job, tmp_path_factory.mktemp("port") / "port.py"
    port = registry.generate("cpu-streams", project_at(program.folder), job.capture.facts)
    assert TASK_STREAMS_RULE in port.rules and OTHER_SAMPLE in port.body
    path.write_text(standalone(edit(port.body)))
    return compare(replace(job, options=replace(job.options, budget_s=1)), Candidate(port, path))


@pytest.mark.slow
@pytest.mark.parametrize("opening", [GIVEN, SEEDED, "rng = np.random.default_rng()"])
def test_it_passes_as_another_sample(opening, tmp_path_factory):
    found = compared(opening, tmp_path_factory)
    assert found.correct and found.planted_error_caught, found.summary
    assert OTHER_SAMPLE in found.summary and not found.bit_exact


@pytest.mark.parametrize(
    ("opening", "right", "wrong"),
    [
        (GIVEN, "by_numpy(np.log", "0.9 * by_numpy(np.log"),
        pytest.param(SEEDED, "by_numpy(np.log", "0.9 * by_numpy(np.log", marks=pytest.mark.slow),
        # Each walk is right, but there are only eight different ones.
        pytest.param(GIVEN, "multiply(walk,", "multiply(walk % 8,", marks=pytest.mark.slow),
    ],
)
def test_a_biased_sampler_is_caught(opening, right, wrong, tmp_path_factory):
    def biased(text):
        assert right in text
        return text.replace(right, wrong)

    found = compared(opening, tmp_path_factory, biased)
    assert found.correct is False and "standard errors" in found.summary, found.summary


@pytest.mark.slow
def test_a_seed_that_cannot_be_varied_leaves_it_unverified(tmp_path_factory):
    source = WALKS.replace("rng.integers", "rng.randint").replace("work(400, rng)", "work(400, 0)")
    program = captured(source.format(opening="rng = np.random.RandomState(5)"), tmp_path_factory)
    port = "np.ones(count), count + 1"
    found = program.compare(port, rules=(TASK_STREAMS_RULE,))
    assert found.correct is None and "every seed" in found.summary


@pytest.mark.parametrize(
    ("patched", "agrees"),
    [("mean 2.7 of 41", True), ("mean nan of 41", False), ("median 2.5 of 40", False)],
)
def test_a_whole_program_keeps_its_words_and_not_its_numbers(patched, agrees):
    comparer = TextComparer(OutputTolerance(other_sample=True), OutputComparison())
    assert (comparer.line_difference("mean 2.5 of 40", patched, "mean 2.5 of 40") is None) == agrees
