"""Tell when a second run was cut short by what the first one did, such as consume its inputs."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from ports.facts import Region
from workbench.findings import FindingsReader
from workbench.guest.messages.outputs import EVENTS_FILE, NEW_FOLDER, OTHER_EFFECT, REMOVED, WRITTEN
from workbench.guest.messages.sandbox import Effects
from workbench.record.store import Run
from workbench.units import seconds

OUTPUTS = "outputs"  # the folder in which the real run notes what it prints and writes
MISSING_SHARE = 0.6  # of the regions' time. A machine's own changes of speed stay under it.
TRIFLE_S = 0.2  # too few samples to tell by
MOST_NAMED = 3


def listed(names: Sequence[str]) -> str:
    """The working folder comes last, since every new file changes it."""
    names = sorted(names, key=lambda name: name == ".")
    shown = ["its working folder" if name == "." else name for name in names[:MOST_NAMED]]
    more = f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
    return ", ".join(shown) + more


def found_changed(effects: Effects) -> str:
    """A sentence to add where a second run went otherwise than the first, if that may be why."""
    if not effects.changed:
        return ""
    return (
        f" It found {listed(effects.changed)} changed by the first run, as when inputs are "
        "consumed or a checkpoint is finished."
    )


def cut_short(
    run: Run, regions: Sequence[Region], effects: Effects, calls_s: float | None = None
) -> str | None:
    """How a second run that reached its end shows that it had less to do, if it does.

    `calls_s`: the longest of the regions' times in it, if they were watched.
    """
    reader, wall_s = FindingsReader(run), run.info().target.wall_s
    # A folder changes with every new file. Unless they were hidden, those may mark work as done.
    only_folders = all(Path(run.info().target.cwd, name).is_dir() for name in effects.changed)
    made = filter(os.path.exists, real_events(run)[WRITTEN])
    is_restored = only_folders and only_wrote_files(run) and (effects.hidden or not any(made))
    if not (wall_s and ((effects.changed and not is_restored) or effects.denied)):
        return None
    profile = reader.profile_reader.read()
    hot_s = max((reader.ranker.region_seconds(profile, each) or 0.0 for each in regions), default=0)
    now_s, then_s = (effects.elapsed_s, wall_s) if calls_s is None else (calls_s, hot_s)
    unhindered = 1 - _lost_to_load_s(run, reader) / wall_s
    if hot_s < TRIFLE_S or now_s >= (then_s - MISSING_SHARE * hot_s) * unhindered:
        return None
    return (
        f"Run again, the program did not repeat its work: that took {seconds(now_s)}, not "
        f"{seconds(then_s)}.{found_changed(effects)}"
    )


def _lost_to_load_s(run: Run, reader: FindingsReader) -> float:
    """How much of the first run's computing was really a wait for a core, by its CPU time."""
    info, profile = run.info(), reader.profile_reader.read()
    cores = int(info.environment.get("cpu_cores") or len(os.sched_getaffinity(0)))
    threads = (thread for window in profile.windows for thread in window.threads)
    wanted_s = min(sum(sum(each.seconds.values()) for each in threads), cores * profile.elapsed_s)
    if not info.cpu_s or wanted_s <= info.cpu_s:
        return 0.0
    spent = reader.ranker.spent(profile)
    computing_s = sum(each.seconds for each in spent if each.kind in ("python", "library"))
    return computing_s * (1 - info.cpu_s / wanted_s)


def only_wrote_files(run: Run) -> bool:
    """Whether the real run was seen to start no command, and to remove nothing that it found."""
    events = real_events(run)
    is_seen = run.path(OUTPUTS).is_dir()
    own = {*map(Path, events[NEW_FOLDER])}
    removed = map(Path, events[REMOVED] - events[WRITTEN])
    is_own = all(own & {path, *path.parents} for path in removed)
    return is_seen and not events[OTHER_EFFECT] and is_own


def real_events(run: Run) -> dict[str, set[str]]:
    found = {what: set[str]() for what in (WRITTEN, NEW_FOLDER, REMOVED, OTHER_EFFECT)}
    path = run.path(OUTPUTS, EVENTS_FILE)
    try:
        for what, name in map(json.loads, path.read_bytes().splitlines() if path.exists() else ()):
            found[what].add(name)
    except (ValueError, KeyError):  # the disk was full
        found[OTHER_EFFECT].add(EVENTS_FILE)
    return found
