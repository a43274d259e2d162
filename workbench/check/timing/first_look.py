"""Three calls of a port, to learn whether its comparison, which makes dozens, is worth the wait."""

from pathlib import Path

from workbench.check.job import Candidate, Job
from workbench.check.timing.sides import Side
from workbench.worker import WorkerFailed

LOADING_S = 2.0  # for the inputs of a call
NOISE_S = 0.05
ELEMENT_S = 2e-8  # to move a call's arrays both ways, by the size of the largest


def is_slower_by_the_round(job: Job, candidate: Candidate, gain_to_beat: float = 1.0) -> bool:
    """Whether it gains less than that on the rounds that the long stretch adds.

    So what it pays once in a call, such as its transfers, is not held against it. With only one
    stretch, those are estimated.
    """
    lead = job.stretches and job.stretches.lead
    if not (lead and lead.short and lead.long):
        return False
    paths, allowed_s = job.capture.call_paths, max(NOISE_S, lead.long.seconds / gain_to_beat)
    long = paths.index(Path(lead.long.path))
    has_two = lead.long.seconds > 2 * lead.short.seconds
    with Side(job, candidate) as port:
        try:
            port.load()
            *_, fewer = (port.warm_up(len(paths) if has_two else long) for _ in range(2))
        except WorkerFailed:  # the comparison says what is wrong
            return False
        if not has_two:
            once_s = ELEMENT_S * job.capture.facts.calls[long].most_elements
            return fewer.completed and fewer.seconds > allowed_s + once_s
        port.timeout_s = fewer.seconds + lead.long.seconds + LOADING_S
        try:
            more = port.warm_up(long)
        except WorkerFailed:
            return True
    return more.completed and more.seconds - fewer.seconds > allowed_s
