"""Replay the original briefly, to learn what reaches each of its statements."""

import msgspec

from ports.facts import Executed
from workbench.check.comparison.sides import LOADING_BYTES_PER_S, LOADING_S, REPLAY_ENVIRONMENT
from workbench.check.job import Job
from workbench.guest.messages import observing
from workbench.worker import Worker

MOST_CALLS = 3
CALL_LIMIT_S = 30.0  # loops are cut short long before; this ends a library's call, or a wait


def observe(job: Job) -> tuple[Executed, ...]:
    """Raises `WorkerFailed`. The longest call goes last, so that its types come first."""
    calls = zip(job.capture.facts.calls, job.capture.call_paths, strict=True)
    by_time = sorted(calls, key=lambda pair: (pair[0].elapsed_s or 0) * pair[0].stands_for)
    paths = tuple(path for _, path in by_time[-MOST_CALLS:])
    size = sum(file.stat().st_size for path in paths for file in path.iterdir())
    timeout_s = LOADING_S + size / LOADING_BYTES_PER_S + 2 * CALL_LIMIT_S * len(paths)
    options = job.options
    request = observing.observe(paths, options.project.resolve(), CALL_LIMIT_S)
    with Worker(
        options.python, job.scratch, job.progress, REPLAY_ENVIRONMENT, job.sandbox()
    ) as worker:
        records = worker.ask(request, timeout_s)
    return tuple(msgspec.convert(each, Executed, from_attributes=True) for each in records)
