"""Stand a few rounds in for a long call, so that a check need not replay an hour."""

import ast
import re
import shutil
import tempfile
import tokenize
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ports.bundle import standalone
from ports.facts import Call
from ports.port import Port
from ports.source.project import Project
from workbench.check.comparison.sides import LOADING_S, REPLAY_ENVIRONMENT
from workbench.check.job import UNTIMED_CALL_S, Candidate, Capture, Job, Stretches
from workbench.guest.capture.pickling import PICKLER_FOLDER, SOURCES_FOLDER
from workbench.guest.messages.stretches import Cut, Shortened, Stretch, shorten
from workbench.record.check import region_name
from workbench.record.store import slug
from workbench.worker import Worker, WorkerDied, WorkerFailed

LONG_CALL_S = 0.5  # a comparison replays a call dozens of times
GUESSES_PER_S, MOST_GUESSES = 3, 16  # of a call; a wrong one takes about half a second
MOST_RESTARTS = 12

Replayable = tuple[Call, Path]


def with_stretches(job: Job, hint: Stretch | None = None, to_time: bool = True) -> Job | str:
    """Or why it is of no use, for a capture that was taken between rounds and cannot go on.

    A `hint` is the stretch of an earlier call, whose cuts are tried first.
    """
    calls, paths = job.capture.facts.calls, job.capture.call_paths
    times = {number: call.elapsed_s or UNTIMED_CALL_S for number, call in enumerate(calls)}
    long = [n for n in times if times[n] > LONG_CALL_S and not calls[n].raised]
    if not long:
        return job
    try:
        found = _shortened(job, sorted(long, key=lambda number: -times[number]), hint, to_time)
    except WorkerFailed:  # the comparison says what is wrong
        return job
    if job.capture.is_mid_call and (raised := next(iter(found.values())).raised):
        return f"Started again from the middle of its loop, it raises {raised}."
    compared: list[Replayable] = []
    timed: list[Replayable] = []
    for number, (call, path) in enumerate(zip(calls, paths, strict=True)):
        each = found.get(number, Shortened())
        whole = [(replace(call, elapsed_s=call.elapsed_s or each.whole_s), path)] * each.keeps_whole
        compared += whole + _replayable(call, each.short)
        timed += whole + _replayable(call, each.long)
    lead = next((each for each in found.values() if each.short), Shortened())
    stretches = Stretches(_capture(job, compared), _capture(job, timed), lead)
    # The port for another literal can take no call of the program's own text.
    literals = {_literals(found.get(number, Shortened()).short) for number in times}
    return job if len(literals) > 1 else replace(job, stretches=stretches)


def on_stretch(job: Job, stretch: Stretch) -> Job:
    """With only that stretch of its longest call."""
    assert job.stretches and job.stretches.lead.short
    compared, short = job.stretches.compared, job.stretches.lead.short
    call = compared.facts.calls[compared.call_paths.index(Path(short.path))]
    capture = _capture(job, _replayable(call, stretch))
    lead = Shortened(stretch, stretch, beginnings=job.stretches.lead.beginnings)
    return replace(job, stretches=Stretches(capture, capture, lead))


def on_longest_call(job: Job) -> Job:
    """Whole."""
    calls, paths = job.capture.facts.calls, job.capture.call_paths
    number = max(range(len(paths)), key=job.seconds)
    return replace(job, capture=_capture(job, [(calls[number], paths[number])]), stretches=None)


def on_longest_stretches(job: Job) -> Job:
    """Every call, at the size nearest to its own."""
    assert job.stretches and job.stretches.lead.short
    compared, lead = job.stretches.compared, job.stretches.lead
    longer = {Path(job.stretches.lead.short.path): Path(lead.long.path)} if lead.long else {}
    paths = tuple(longer.get(path, path) for path in compared.call_paths)
    return replace(job, capture=replace(compared, call_paths=paths))


def with_literals_cut(
    job: Job,
    candidate: Candidate,
    project: Project,
    generate: Callable[[Project, str], Port | None],
    folder: Path,
) -> tuple[Job, Candidate]:
    """`range(5000)` is in the port's text, so a stretch needs the port of `range(50)`.

    That stands in only if the two are the same but for numbers. A short loop may be compiled
    otherwise, and then the number is replaced in the port's own text.
    """
    stretch = job.stretches and job.stretches.lead.short
    if not (stretch and (files := {cut.file for cut in _literals(stretch)})):
        return job, candidate

    def read(file: str) -> str | None:
        if file not in files:
            return source.text if (source := project.get(file)) else None
        with tokenize.open(Path(stretch.path, SOURCES_FOLDER, file)) as edited:
            return edited.read()

    is_unedited = candidate.path.read_bytes() == standalone(candidate.port.body).encode()
    twin = generate(Project(read), stretch.path) if is_unedited else None
    is_alike = twin and _without_numbers(twin.body) == _without_numbers(candidate.port.body)
    if not is_alike and is_unedited:
        twin = replace(candidate.port, body=_with_counts(candidate.port.body, _literals(stretch)))
    if twin is None or (not is_alike and twin.body == candidate.port.body):
        return replace(job, stretches=None), candidate
    numbers = slug(" ".join(str(cut.new) for cut in _literals(stretch)))
    path = folder / f"stretch_{numbers}_{candidate.path.name}"
    text = standalone(twin.body).encode()
    if not path.exists() or path.read_bytes() != text:  # else it keeps what Numba cached for it
        path.write_bytes(text)
    return job, Candidate(replace(twin, knobs=()), path, is_renumbered=not is_alike)


def _with_counts(text: str, cuts: Sequence[Cut]) -> str:
    """A count's neighbours follow it. Nothing else that the compiler derived from it does."""
    counts = [(int(cut.old), int(cut.new)) for cut in cuts if cut.old > 1]
    new = {str(old + step): str(new + step) for old, new in counts for step in (-1, 0, 1)}
    return re.sub(r"(?<![\w.])\d+(?=(LL)?\b)", lambda number: new.get(number[0], number[0]), text)


def _without_numbers(text: str) -> str:
    """And without its layout, since a longer number wraps a line otherwise."""
    for node in ast.walk(tree := ast.parse(text)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):  # a kernel's text
            node.value = re.sub(r"\b\d+(\.\d+)?(e[-+]?\d+)?|\s+", "", node.value)
        elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
            node.value = 0
    return ast.dump(tree)


def _literals(stretch: Stretch | None) -> tuple[Cut, ...]:
    return tuple(cut for cut in stretch.cuts if cut.file) if stretch else ()


def _shortened(
    job: Job, numbers: Sequence[int], hint: Stretch | None, to_time: bool
) -> Mapping[int, Shortened]:
    """The first call's cuts mostly serve for the others."""
    paths, options, project = job.capture.call_paths, job.options, job.options.project.resolve()
    if to_time:
        job.progress.say(f"Finding a few rounds of {region_name(job.capture.facts.region)}")
    (folder := Path(tempfile.mkdtemp(prefix="stretches-", dir=job.scratch), "calls")).mkdir()
    shutil.copytree(paths[0].parent.parent / PICKLER_FOLDER, folder.parent / PICKLER_FOLDER)
    found: dict[int, Shortened] = {}
    waiting, restarts = list(numbers), 0
    while waiting:
        with Worker(
            options.python, job.scratch, job.progress, REPLAY_ENVIRONMENT, job.sandbox()
        ) as worker:
            try:
                while waiting:
                    like = next((each.short for each in found.values() if each.short), None)
                    guesses = min(MOST_GUESSES, round(GUESSES_PER_S * job.seconds(waiting[0])))
                    how = like or hint, to_time and not like, guesses, job.longest_stretch_s
                    request = shorten(paths[waiting[0]], project, folder, *how)
                    found[waiting[0]] = worker.ask(request, LOADING_S + UNTIMED_CALL_S)
                    del waiting[0]
            except WorkerDied:
                if (restarts := restarts + 1) > MOST_RESTARTS:
                    raise
    return found


def _replayable(call: Call, stretch: Stretch | None) -> list[Replayable]:
    """It stands for as much of the program's time as the whole call did."""
    if stretch is None:
        return []
    weight = call.stands_for * max(1, round((call.elapsed_s or 0.0) / stretch.seconds))
    return [(replace(call, elapsed_s=stretch.seconds, stands_for=weight), Path(stretch.path))]


def _capture(job: Job, calls: Sequence[Replayable]) -> Capture:
    facts = replace(job.capture.facts, calls=tuple(call for call, _ in calls))
    return Capture(facts, tuple(path for _, path in calls))
