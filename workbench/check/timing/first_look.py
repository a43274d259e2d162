"""Three calls of a port, to learn whether its comparison, which makes dozens, is worth the wait."""

from pathlib import Path

from workbench.check.job import Candidate, Job
from workbench.check.timing.sides import Side
from workbench.worker import WorkerFailed

LOADING_S = 2.0  # for the inputs of a call


def is_slower_by_the_round(job: Job, candidate: Candidate) -> bool:
    """Whether it needs longer than the original for the rounds that the long stretch adds.

    So what it pays once in a call, such as its transfers, is not held against it.
    """
    lead = job.stretches and job.stretches.lead
    if not (lead and lead.short and lead.long and lead.long.seconds > 2 * lead.short.seconds):
        return False
    paths = job.capture.call_paths
    with Side(job, candidate) as port:
        try:
            port.load()
            *_, fewer = (port.warm_up(len(paths)) for _ in range(2))
        except WorkerFailed:  # the comparison says what is wrong
            return False
        port.timeout_s = fewer.seconds + lead.long.seconds + LOADING_S
        try:
            more = port.warm_up(paths.index(Path(lead.long.path)))
        except WorkerFailed:
            return True
    return more.completed and more.seconds - fewer.seconds > lead.long.seconds
