"""Take one port through its steps: compare it, tune it, and time it."""

from dataclasses import replace

from ports.port import TENSOR_CORES_RULE
from workbench.check.candidates import replace_unedited
from workbench.check.comparison import compare, replay_seconds
from workbench.check.job import Candidate, Job
from workbench.check.tensor_cores import with_stated_error
from workbench.check.timing import measure
from workbench.check.timing.budget import Budget
from workbench.check.tuning import tune
from workbench.check.worker import WorkerFailed
from workbench.record.check import Check, Tuning
from workbench.record.comparison import Comparison
from workbench.record.store import Run
from workbench.report.phrases import region_name

TUNING_SHARE = 0.15  # of `--budget`, and never more than half of what is left of it
SOLE_CALL_SHARE = 0.8  # of the region's time in the profile


def examine(
    run: Run, job: Job, check: Check, candidate: Candidate, budget: Budget, share: float
) -> Check:
    """The check with its evidence. Timing gets `share` of what the other steps leave."""
    name = f"{check.library} port of {region_name(check.region)}"
    job.progress.say(f"Comparing the {name}")
    check = replace(check, comparison=compare(job, candidate), measurement=None)
    assert check.comparison is not None
    is_tuned = check.tuning and check.tuning.constants
    if check.comparison.correct and candidate.port.knobs and not is_tuned:
        search = budget.part(min(TUNING_SHARE * job.options.budget_s, budget.left_s / 2))
        check = _tuned(run, job, check, candidate, search)
    assert check.comparison is not None and check.port is not None
    comparison, candidate = check.comparison, replace(candidate, port=check.port)
    if comparison.crashed:
        return check
    if TENSOR_CORES_RULE in check.port.rules:  # timed even if rejected: that is the other side
        comparison = with_stated_error(job, candidate, comparison)
    elif comparison.correct is False:
        return check
    job.progress.say(f"Timing the {name}")
    job = _with_sole_call_timed(job, candidate)
    return _timed(job, check, candidate, comparison, share * budget.left_s)


def _tuned(run: Run, job: Job, check: Check, candidate: Candidate, budget: Budget) -> Check:
    tuned = tune(job, candidate, budget)
    if tuned.winner is None:
        return replace(check, tuning=tuned.tuning)
    winner, comparison = tuned.winner
    if not replace_unedited(run, check, winner.port):
        return replace(check, tuning=Tuning("Not tuned: its file was edited during the check."))
    return replace(check, port=winner.port, comparison=comparison, tuning=tuned.tuning)


def _with_sole_call_timed(job: Job, candidate: Candidate) -> Job:
    """Spare a long call, whose end the capture did not wait for, a replay just to time it.

    If the comparison's replay took about as long as the profile has for the whole region, the
    program makes that call once. The shorter of the two times is then the call's.
    """
    facts = job.capture.facts
    if len(facts.calls) > 1 or facts.calls[0].elapsed_s is not None or not job.region_s:
        return job
    replay_s = replay_seconds(job, candidate, 0)
    if replay_s < SOLE_CALL_SHARE * job.region_s:
        return job
    call = replace(facts.calls[0], elapsed_s=min(replay_s, job.region_s))
    return replace(job, capture=replace(job.capture, facts=replace(facts, calls=(call,))))


def _timed(
    job: Job, check: Check, candidate: Candidate, comparison: Comparison, budget_s: float
) -> Check:
    """A port that agreed once and then dies under repetition is not correct after all."""
    try:
        return replace(check, comparison=comparison, measurement=measure(job, candidate, budget_s))
    except WorkerFailed as failure:
        if comparison.correct:
            summary = f"It agreed at first, but failed while being timed: {failure}."
            comparison = replace(
                comparison, correct=None, summary=summary, crashed=True, detail=failure.detail
            )
        return replace(check, comparison=comparison)
