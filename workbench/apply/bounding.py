"""Verify a long job on a stretch: both programs run to their end, with fewer rounds of its loop."""

from collections.abc import Iterator

from ports.facts import Region
from workbench.apply.patch import Patch
from workbench.apply.trial import STAGE
from workbench.check.capture import saved_capture
from workbench.check.job import CheckOptions, Job
from workbench.check.stretches import with_stretches
from workbench.findings import FindingsReader
from workbench.guest.messages.stretches import Cut
from workbench.guest.messages.trial import BoundedLoop
from workbench.progress import Progress
from workbench.record.store import Run
from workbench.scratch import scratch_folder

LONG_JOB_S = 120.0
STRETCH_S = 10.0  # of the original


def is_long(run: Run, gain: float = 1.0) -> bool:
    """A program that was stopped, or is still running, may take any time."""
    target = run.info().target
    if target.exit_code is None or target.exit_code < 0 or target.wall_s is None:
        return True
    return target.wall_s / gain > LONG_JOB_S


def bounded_loop(
    run: Run, patch: Patch, options: CheckOptions, progress: Progress
) -> BoundedLoop | None:
    """The outermost loop round a port that counts up to a variable, with a lower value for that."""
    for region in dict.fromkeys(_outermost_first(run, patch)):
        if (capture := saved_capture(run, region)) is None:
            continue
        with scratch_folder(run.folder) as scratch:
            job = with_stretches(Job(capture, options, scratch, progress))
        if isinstance(job, str) or not (job.stretches and (found := job.stretches.lead.long)):
            continue
        if job.stretches.lead.is_guessed:  # other numbers would have to follow it
            continue
        cut = found.cuts[0]
        new = abs(cut.new - cut.start) * STRETCH_S / found.seconds
        new = round(new) if cut.old == round(cut.old) and cut.new == round(cut.new) else new
        if len(found.cuts) == 1 and not cut.file and cut.start < cut.old and new < cut.old / 2:
            path = str((options.project / region.file).resolve())
            holder = region.function.rpartition(".")[2]
            cut, sign = Cut(cut.name, cut.old, new, alone=True), str(run.path(STAGE, "bounded"))
            return BoundedLoop(path, holder, region.kind, cut, sign)
    return None


def _outermost_first(run: Run, patch: Patch) -> Iterator[Region]:
    reader = FindingsReader(run)
    for item in patch.ports:
        yield from reader.ranker.driving_loops(reader.profile_reader.read(), item.region)
        yield item.region
