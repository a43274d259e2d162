"""Turn what the program's processes saved into one capture. Nothing here unpickles."""

import contextlib
import functools
import math
from collections import Counter
from datetime import datetime
from pathlib import Path

import msgspec

from ports.facts import Call, Region, RegionFacts, Value
from workbench.check.capture.running import changed_types
from workbench.check.job import Capture
from workbench.guest.capture.choice import SavedCall, duration_class
from workbench.guest.capture.pickling import SOURCES_FOLDER
from workbench.guest.capture.watch import ERROR_FILE, Tally
from workbench.guest.messages.capture import CALL_FILE, ENTRY_TYPES_FILE, MID_CALL, CallRecord
from workbench.guest.unpatch import see_through
from workbench.record.store import Run, Stamp, stamp_of

FROM_START_FILE = "from_start"  # the first run was watched from its start
RERUN_FILE = "rerun.json"
ENTRY_FOLDER = "entry"  # the start of a call whose rounds were captured


class WatchedRun(msgspec.Struct):
    started_at: float
    reached_end: bool


def saved_capture(run: Run, region: Region) -> Capture | None:
    found = read_capture(run, region)
    return found if isinstance(found, Capture) else None


def read_capture(run: Run, region: Region) -> Capture | str | None:
    """The capture, or why its calls could not be saved, or None if no call was seen.

    The region's facts are written to the run in either of the first two cases.
    """
    folder = run.capture_folder(region)
    found = {file.parent: _call_in(run, file)[0] for file in folder.glob(f"*/{CALL_FILE}")}
    usable = {path: record for path, record in found.items() if not record.failure}
    entered = {path: record for path, record in usable.items() if record.reason != MID_CALL}
    records = dict(
        sorted((entered or usable or found).items(), key=lambda item: item[1].entered_at)
    )
    failure = next((record.failure for record in records.values()), None)
    if not records and (folder / ERROR_FILE).exists():
        failure = run.path(folder / ERROR_FILE).read_text()
    if records:
        failure = _keep_sources(run, records) or failure
        run.save_facts(facts := _facts(run, region, records))
        if not failure:
            return Capture(facts, tuple(run.path(path) for path in records), not entered)
    return failure and f"The calls of {region.function} cannot be captured: {failure}."


def rounds_like_entry(run: Run, region: Region) -> dict[Path, Call]:
    """The later states of the entry's call that a port for the entry can be compared on."""
    folder = run.capture_folder(region)
    if not (entry_file := folder / ENTRY_FOLDER / CALL_FILE).exists():
        return {}
    entry, rounds = _call_in(run, entry_file)[1], {}
    for file in sorted(folder.glob(f"*/{CALL_FILE}")):
        record, scope = _call_in(run, file)
        if record.reason == MID_CALL and not record.failure:
            changed = dict(changed_types(entry, scope))
            if all(value.kind == "scalar" for value in changed.values()):
                types = {name: value.type_name for name, value in changed.items()}
                run.write(file.with_name(ENTRY_TYPES_FILE), types)
                rounds[run.path(file.parent)] = Call(entry)
    return rounds


def _call_in(run: Run, file: Path) -> tuple[CallRecord, dict[str, Value]]:
    """With its scope. A live run asks for it many times a second."""
    return _read_call(run, file, stamp_of(file))


@functools.lru_cache(maxsize=256)
def _read_call(run: Run, file: Path, _: Stamp) -> tuple[CallRecord, dict[str, Value]]:
    record = run.read(file, CallRecord)
    return record, msgspec.convert(record.scope, dict[str, Value])


def was_joined_late(run: Run, region: Region) -> bool:
    """So its first call was missed, and has not been fetched since."""
    folder = run.capture_folder(region)
    return _how_it_ran(run, folder) is None and not (folder / ENTRY_FOLDER).exists()


def read_tallies(folder: Path) -> list[Tally]:
    files = sorted(folder.glob("tally-*.json"))
    return [msgspec.json.decode(file.read_bytes(), type=Tally) for file in files]


def edited_sources(run: Run, project: Path) -> list[str]:
    """The project's files that are no longer as they were when the program ran."""
    return [
        file
        for file in run.source_files()
        if not (project / file).is_file()
        or see_through((project / file).read_bytes()) != run.source_path(file).read_bytes()
    ]


def _keep_sources(run: Run, records: dict[Path, CallRecord]) -> str | None:
    """Generators read helpers that the sampler may never have seen."""
    project = Path(run.info().target.project).resolve()
    for path, record in records.items():
        for module in record.modules.values():
            file = module["file"]
            if (copy := run.path(path, SOURCES_FOLDER, file)).is_file():
                run.save_source(file, copy.read_bytes())
                if run.source_path(file).read_bytes() != copy.read_bytes():
                    return f"{file} has changed since the run. Profile the program again"
            elif record.failure and (project / file).resolve().is_relative_to(project):
                with contextlib.suppress(OSError):
                    run.save_source(file, see_through((project / file).read_bytes()))
    return None


def _facts(run: Run, region: Region, records: dict[Path, CallRecord]) -> RegionFacts:
    folder = run.capture_folder(region)
    tallies = read_tallies(folder)
    known = {call.name: call for tally in tallies for call in tally.saved}
    saved = [known.get(path.name, SavedCall(path.name, r.kind)) for path, r in records.items()]
    classes = sum((Counter(tally.classes) for tally in tallies), Counter[str]())
    weights, calls_s = _weights(saved, classes), sum(tally.calls_s for tally in tallies) or None
    calls = tuple(
        Call(_call_in(run, path / CALL_FILE)[1], call.elapsed_s, call.raised, weight)
        for path, call, weight in zip(records, saved, weights, strict=True)
    )
    watched = _how_it_ran(run, folder)
    saw_all = bool(watched and watched.reached_end) and not any(tally.retired for tally in tallies)
    is_timed = saw_all and not (folder / RERUN_FILE).exists()  # a rerun goes at another speed
    first = next(iter(records.values()))
    first_at = first.entered_at - first.held_up_s
    return RegionFacts(
        region,
        calls,
        calls_seen=sum(weights),
        saw_every_call=saw_all,
        versions=first.versions,
        first_call_s=max(0.0, first_at - watched.started_at) if watched else None,
        random_used_later=_random_used_later(tallies, saw_all),
        calls_s=calls_s,
        mean_call_s=calls_s and calls_s / classes.total(),
        outside_s=_outside_s(tallies, run.info().target.wall_s) if is_timed else None,
        callers=max(1, sum(tally.callers for tally in tallies)),
        ends_abruptly=saw_all and not any(tally.ended for tally in tallies),
    )


def _outside_s(tallies: list[Tally], wall_s: float | None) -> float | None:
    if wall_s is None or [tally.callers for tally in tallies] != [1]:
        return None
    return max(0.0, wall_s - tallies[0].calls_s - tallies[0].held_up_s)


def _how_it_ran(run: Run, folder: Path) -> WatchedRun | None:
    """None unless the program was watched from its start."""
    if (folder / RERUN_FILE).exists():
        return run.read(folder / RERUN_FILE, WatchedRun)
    if not (folder / FROM_START_FILE).exists():
        return None
    info = run.info()
    started_at = datetime.fromisoformat(info.started_at).timestamp()
    return WatchedRun(started_at, info.target.exit_code is not None)


def _weights(saved: list[SavedCall], classes: Counter[str]) -> list[int]:
    """Share the program's calls among the saved ones that are most like them."""
    weights = [0] * len(saved)
    for key, count in sorted(classes.items()):
        kind, raised, duration = key.split()
        distances = [
            (
                call.kind != kind,
                (call.raised or "-") != raised,
                math.inf
                if call.elapsed_s is None
                else abs(duration_class(call.elapsed_s) - int(duration)),
            )
            for call in saved
        ]
        nearest = [index for index, distance in enumerate(distances) if distance == min(distances)]
        share, left_over = divmod(count, len(nearest))
        for place, index in enumerate(sorted(nearest, key=weights.__getitem__)):
            weights[index] += share + (place < left_over)
    return [max(1, weight) for weight in weights]


def _random_used_later(tallies: list[Tally], saw_all: bool) -> bool | None:
    if any(tally.random_used_later for tally in tallies):
        return True
    settled = all(tally.ended or not tally.drew_random for tally in tallies)
    return False if saw_all and settled else None
