"""Does a port give the original's answer? True only if something was compared, and all agreed."""

from dataclasses import replace
from pathlib import Path

from workbench.check.comparison.ledger import Ledger
from workbench.check.comparison.referee import JUDGING_TIMEOUT_S, PortFailed, Referee
from workbench.check.comparison.sides import OriginalSide, PortSide
from workbench.check.comparison.trial import Trial, captured_cases
from workbench.check.job import Candidate, Job
from workbench.guest.messages.compare import Case, shows_work
from workbench.guest.messages.stretches import Shortened, in_words
from workbench.record.comparison import Comparison
from workbench.worker import Worker, WorkerFailed

NO_RESULTS = (
    "Nothing can be told: the rounds that there was time for return, print and save none of the "
    "loop's results. A larger --budget compares more of them."
)


def compare(job: Job, candidate: Candidate, *, vary: bool = True) -> Comparison:
    """Never raises for a fault of the port's."""
    ledger, lead = Ledger(job.options), job.stretches and job.stretches.lead
    job = _as_compared(job)
    with (
        OriginalSide(job) as original,
        PortSide(job, candidate, original) as port,
        Worker(job.options.python, job.scratch, job.progress) as judge,
    ):
        referee = Referee(job, candidate, original, port, judge)
        try:
            if lead and not _shows_work(lead, captured_cases(job, candidate), original, judge):
                return Comparison(None, NO_RESULTS)
            Trial(job, candidate, original, port, referee, ledger).run(vary)
        except PortFailed as failed:
            return ledger.port_failed(failed.case, failed.replayed)
        except WorkerFailed as failure:
            summary = f"The comparison itself failed: {failure}."
            return Comparison(None, summary, detail=failure.detail)
    found = ledger.conclusion()
    if lead and lead.short and not lead.keeps_whole and found.correct:
        cut = in_words(lead.short.cuts)
        what = "a part of the work" if lead.is_guessed else "a few rounds"
        return replace(found, summary=f"{found.summary} Those are {what} each, with {cut}.")
    return found


def _shows_work(lead: Shortened, cases: list[Case], original: OriginalSide, judge: Worker) -> bool:
    if not (lead.short and lead.beginnings):
        return True
    case = next(case for case in cases if case.path == Path(lead.short.path))
    if "compares" not in original.replayed(case).traits:  # so no round does what others do not
        return True
    stretches = (*lead.beginnings, lead.short)
    runs = [original.replayed(replace(case, path=Path(each.path))) for each in stretches]
    if any(run.failure or run.raised for run in runs):
        return True
    question = shows_work([run.out for run in runs], [each.cuts[0] for each in stretches])
    return judge.ask(question, JUDGING_TIMEOUT_S)


def replay_seconds(job: Job, candidate: Candidate, call: int) -> float:
    """What the original took on a captured call, when this candidate was compared with it."""
    job = _as_compared(job)
    with OriginalSide(job) as original:
        return original.replayed(captured_cases(job, candidate)[call]).elapsed_s


def _as_compared(job: Job) -> Job:
    return replace(job, capture=job.stretches.compared) if job.stretches else job
