"""Does a port give the original's answer? True only if something was compared, and all agreed."""

from dataclasses import replace

from workbench.check.comparison.ledger import Ledger
from workbench.check.comparison.referee import PortFailed, Referee
from workbench.check.comparison.sides import OriginalSide, PortSide
from workbench.check.comparison.trial import Trial, captured_cases
from workbench.check.job import Candidate, Job
from workbench.guest.messages.stretches import in_words
from workbench.record.comparison import Comparison
from workbench.worker import Worker, WorkerFailed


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


def replay_seconds(job: Job, candidate: Candidate, call: int) -> float:
    """What the original took on a captured call, when this candidate was compared with it."""
    job = _as_compared(job)
    with OriginalSide(job) as original:
        return original.replayed(captured_cases(job, candidate)[call]).elapsed_s


def _as_compared(job: Job) -> Job:
    return replace(job, capture=job.stretches.compared) if job.stretches else job
