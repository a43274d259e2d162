"""Stand a few rounds in for a long call, so that a check need not replay an hour."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ports.facts import Call
from workbench.check.comparison.sides import LOADING_S, REPLAY_ENVIRONMENT, UNTIMED_CALL_S
from workbench.check.job import Capture, Job, Stretches
from workbench.guest.capture.pickling import PICKLER_FOLDER
from workbench.guest.messages.stretches import Shortened, Stretch, in_words, shorten
from workbench.record.check import region_name
from workbench.worker import Worker, WorkerFailed

LONG_CALL_S = 0.5  # a comparison replays a call dozens of times


def with_stretches(job: Job, to_time: bool = True) -> Job | str:
    """Or why it is of no use, for a capture that was taken between rounds and cannot go on."""
    calls, paths = job.capture.facts.calls, job.capture.call_paths
    long = [n for n, call in enumerate(calls) if (call.elapsed_s or UNTIMED_CALL_S) > LONG_CALL_S]
    if not (long := [number for number in long if not calls[number].raised]):
        return job
    job.progress.say(f"Finding a few rounds of {region_name(job.capture.facts.region)} to check")
    try:
        found = _shortened(
            job, sorted(long, key=lambda number: -(calls[number].elapsed_s or 0)), to_time
        )
    except WorkerFailed:  # the comparison says what is wrong
        return job
    if job.capture.is_mid_call and (raised := next(iter(found.values())).raised):
        return f"Started again from the middle of its loop, it raises {raised}."
    compared: list[tuple[Call, Path]] = []
    timed: list[tuple[Call, Path]] = []
    for number, (call, path) in enumerate(zip(calls, paths, strict=True)):
        each = found.get(number, Shortened())
        whole = replace(call, elapsed_s=call.elapsed_s or each.whole_s), path
        is_whole = not each.short or bool(each.whole_s)
        compared += [whole] * is_whole + [_as_call(call, s) for s in [each.short] if s]
        timed += [whole] * is_whole + [_as_call(call, s) for s in [each.long] if s]
    first = next((each for each in found.values() if each.short), Shortened())
    stretches = Stretches(
        _as_capture(job, compared),
        _as_capture(job, timed),
        (first.short and not first.whole_s and in_words(first.short.cuts)) or None,
        first.long,
        _as_capture(job, [_as_call(calls[0], first.short)]) if first.short and first.long else None,
    )
    return replace(job, stretches=stretches)


def _shortened(job: Job, numbers: Sequence[int], to_time: bool) -> dict[int, Shortened]:
    """The first call's cuts mostly serve for the others."""
    paths, options = job.capture.call_paths, job.options
    (folder := job.scratch / "stretches" / "calls").mkdir(parents=True)
    shutil.copytree(paths[0].parent.parent / PICKLER_FOLDER, folder.parent / PICKLER_FOLDER)
    found: dict[int, Shortened] = {}
    timeout_s = LOADING_S + UNTIMED_CALL_S
    with Worker(
        options.python, job.scratch, job.progress, REPLAY_ENVIRONMENT, job.sandbox()
    ) as worker:
        for number in numbers:
            hint = next((each.short.cuts for each in found.values() if each.short), ())
            request = shorten(paths[number], options.project.resolve(), folder, hint, to_time)
            found[number] = worker.ask(request, timeout_s)
    return found


def _as_call(call: Call, stretch: Stretch) -> tuple[Call, Path]:
    """It stands for as much of the program's time as the whole call did."""
    times = max(1, round((call.elapsed_s or 0.0) / stretch.seconds))
    return replace(call, elapsed_s=stretch.seconds, stands_for=call.stands_for * times), Path(
        stretch.path
    )


def _as_capture(job: Job, calls: Sequence[tuple[Call, Path]]) -> Capture:
    facts = replace(job.capture.facts, calls=tuple(call for call, _ in calls))
    return Capture(facts, tuple(path for _, path in calls))
