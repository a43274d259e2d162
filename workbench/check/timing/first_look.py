"""A few calls of a port, to learn whether its comparison, which makes dozens, is worth the wait."""

import math
from dataclasses import dataclass
from pathlib import Path

from workbench import units
from workbench.check.job import Candidate, Job
from workbench.check.timing.repeats import heaviest_first
from workbench.check.timing.sides import Side
from workbench.progress import OutOfTime
from workbench.worker import WorkerFailed

GPU_START_S = 25.0  # to open it and compile; a CPU port may take longer, and is never so slow after
OTHER_SIZE_S = 8.0  # which may take other kernels
LOADING_S = 2.0  # for the inputs of a call
NOISE_S = 0.05
BRIEF_CALL_S = 0.02  # dozens of these are soon over, even in a slow port
ELEMENT_S = 2e-8  # to move a call's arrays both ways, by the size of the largest


@dataclass(frozen=True)
class FirstTry:
    """Both sides' times for the same work: a call, or the rounds that the long stretch adds."""

    original_s: float
    port_s: float
    call_s: float  # the port's, for a call as it is compared
    is_lost: bool
    has_ended: bool = True

    @property
    def in_words(self) -> str:
        return (
            f"in a first try it took {'' if self.has_ended else 'over '}"
            f"{units.seconds(self.port_s)} for {units.seconds(self.original_s)} of the original's"
        )


def first_try(job: Job, candidate: Candidate, gain_to_beat: float) -> FirstTry | None:
    """None if it would tell nothing. The comparison says what is wrong with a port that fails.

    What a port pays once in a long call, such as its transfers, is not held against it. With only
    one stretch, those are estimated.
    """
    lead = job.stretches and job.stretches.lead
    paths, facts = job.capture.call_paths, job.capture.facts
    call = paths.index(Path(lead.long.path)) if lead and lead.long else heaviest_first(facts)[0]
    original_s = facts.calls[call].elapsed_s or job.region_s or 0.0
    if original_s < BRIEF_CALL_S:
        return None
    short_s = lead.short.seconds if lead and lead.short and lead.long else math.inf
    has_two, on_cpu = original_s > 2 * short_s, candidate.port.device == "cpu"
    first, first_s = (len(paths), short_s) if has_two else (call, original_s)
    allowed_s = max(NOISE_S, original_s / gain_to_beat)
    allowed_s += 0 if has_two or on_cpu else ELEMENT_S * facts.calls[call].most_elements
    with Side(job, candidate) as port:
        limit_s = math.inf if on_cpu else GPU_START_S + first_s

        def seconds(number: int) -> float:
            with job.progress.within(limit_s):
                sample = port.warm_up(number)
            if not sample.completed:
                raise WorkerFailed("it did not complete the call")
            return min(sample.seconds, sample.cpu_s) if on_cpu else sample.seconds  # on a busy host

        try:
            port.load()
            call_s = seconds(first)  # with compiling
            if has_two or call_s > allowed_s:
                limit_s = port.asked_s + LOADING_S
                call_s = seconds(first)
            first_s, limit_s = original_s, port.asked_s + original_s + LOADING_S
            limit_s += 0 if on_cpu else OTHER_SIZE_S
            port_s = max(0.0, seconds(call) - call_s) if has_two else call_s
            if port_s > allowed_s and not on_cpu:  # it may have compiled, or waited for the GPU
                port_s = min(port_s, max(0.0, seconds(call) - call_s * has_two))
        except WorkerFailed:
            return None
        except OutOfTime:
            job.progress.raise_if_cancelled()
            return FirstTry(first_s, limit_s, limit_s, is_lost=True, has_ended=False)
    return FirstTry(
        original_s - short_s if has_two else original_s, port_s, call_s, port_s > allowed_s
    )
