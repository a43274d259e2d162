"""What follows a port's comparison: tuning, timing, and the program's later calls."""

import math
from dataclasses import replace

from ports.port import TENSOR_CORES_RULE
from workbench.check.candidates import replace_unedited
from workbench.check.comparison import replay_seconds
from workbench.check.job import Candidate, Job
from workbench.check.tensor_cores import with_stated_error
from workbench.check.timing import measure
from workbench.check.timing.budget import Budget
from workbench.check.tuning import Tuned, tune
from workbench.progress import OutOfTime
from workbench.record.check import Check, Tuning, port_name
from workbench.record.comparison import Comparison
from workbench.record.store import Run
from workbench.worker import WorkerFailed

TUNING_SHARE = 0.2  # of `--budget`, and never more than half of what is left of it
SOLE_CALL_SHARE = 0.8  # of the region's time in the profile
LATER, WHOLE = "calls from later in the run", "all of the data"
EDITED_MEANWHILE = Tuned(Tuning("Not tuned: its file was edited during the check."))


def examine(
    run: Run, job: Job, check: Check, candidate: Candidate, budget: Budget, timing_s: float
) -> Check:
    """For a check that has its comparison. Repeats stop after `timing_s`, or with the budget."""
    assert check.comparison is not None
    comparison = check.comparison
    is_tuned = check.tuning and check.tuning.constants
    wants_detail = job.options.thorough and timing_s == math.inf
    if wants_detail and comparison.correct and candidate.port.knobs and not is_tuned:
        search = budget.part(min(TUNING_SHARE * job.options.budget_s, budget.left_s / 2))
        tuned = tune(job, candidate, comparison, search)
        if tuned.winner and not replace_unedited(run, check, tuned.winner[0]):
            tuned = EDITED_MEANWHILE
        port, comparison = tuned.winner or (candidate.port, comparison)
        check = replace(check, port=port, tuning=tuned.tuning)
        candidate = replace(candidate, port=port)
        run.save_check(check)  # or, after an interruption, the new file would pass for an edit
    # Even if it is rejected, such a port is timed: the gain is what its error is weighed against.
    rounds = TENSOR_CORES_RULE in candidate.port.rules
    if comparison.crashed or (comparison.correct is False and not rounds):
        return replace(check, comparison=comparison)
    if rounds:
        comparison = with_stated_error(job, candidate, comparison)
    try:
        with job.progress.finishing():
            job.progress.say(f"Timing the {port_name(check)}")
            job = _with_sole_call_timed(job, candidate)
            return _timed(job, check, candidate, comparison, min(timing_s, budget.left_s))
    except OutOfTime:
        return replace(check, comparison=comparison)


def with_later(earlier: Comparison, later: Comparison, what: str = LATER) -> Comparison:
    """On more of the program's calls, as they were. One that shows nothing changes nothing."""
    if later.correct is False or later.mismatches:
        return replace(later, summary=f"On {what}: {later.summary}")
    also = f" It also agrees on {what}."
    summary = earlier.summary.replace(also, "") + also
    return replace(
        earlier,
        summary=summary if later.correct else earlier.summary,
        cases=earlier.cases + later.cases,
        values=earlier.values + later.values,
        bit_exact=earlier.bit_exact and later.bit_exact is not False,
        fallbacks=earlier.fallbacks + later.fallbacks,
    )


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
