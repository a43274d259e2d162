"""The profiled run as the original's side of a verification, where it was recorded whole.

It can only vouch for a patch. If the two differ, that may be for a seed or a missed line, so the
original is run again to decide.
"""

import os
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from workbench.apply.outputs import STREAMS, Outcome
from workbench.check.capture import capture_overhead_s
from workbench.check.capture.changed_world import OUTPUTS, listed, only_wrote_files, real_events
from workbench.check.capture.sandboxed import shown_name
from workbench.check.job import CheckOptions
from workbench.guest.clocks import FAST_CLOCK_RATE
from workbench.guest.compare.lines import TOKEN
from workbench.guest.messages.outputs import REMOVED, WRITTEN
from workbench.guest.sandbox.places import Caches, is_device
from workbench.record.store import Run

WORTH_REUSING_S = 5.0  # a shorter original is simply run again, and timed as the patch is
END_MARGIN_S = 0.05
CLOCK_SPREAD = 20  # of a printed time's growth under fast clocks, either way
_TIME_OF_DAY = re.compile(r".*\d:\d\d:\d\d.*")


def is_recorded(run: Run, options: CheckOptions) -> bool:
    target = run.info().target
    is_here = options.project == Path(target.project).resolve() and options.python == target.python
    is_long = target.exit_code == 0 and (target.wall_s or 0.0) > WORTH_REUSING_S
    return is_here and is_long and only_wrote_files(run)


def real_outcome(run: Run, patched: Outcome) -> Outcome | str:
    """Or else why not: either run met a world that the other did not, or an output has changed.

    Files that native code wrote are found in the folders where either run is known to write.
    """
    info, effects = run.info(), patched.effects
    if changed := [name for name in effects.changed if not Path(info.target.cwd, name).is_dir()]:
        return f"the program reads {listed(changed)}, which changed during or after it"
    if effects.denied or effects.deleted or effects.temporary:
        return "the program has effects that were not recorded"
    assert info.target.wall_s is not None
    began = datetime.fromisoformat(info.started_at).timestamp()
    ended = began + info.target.wall_s + END_MARGIN_S
    events, caches, cwd = real_events(run), Caches(), info.target.cwd
    named = {Path(os.path.realpath(path)) for path in events[WRITTEN] if not is_device(path)}
    named |= {Path(cwd, name) for name in effects.written}
    named = {path for path in named if not caches.hold(str(path))}
    gone = {path for path in named if not path.exists()}
    lost = gone - {Path(os.path.realpath(path)) for path in events[REMOVED]}
    folders = {Path(cwd), *(path.parent for path in named - gone)}
    near = (path for folder in folders for path in folder.iterdir() if path.is_file())
    written = {path for path in near if began <= path.stat().st_mtime <= ended}
    if lost := lost | (named - gone - written):
        return f"it did not leave {listed(sorted(shown_name(str(p), cwd) for p in lost))} as now"
    files = {name: run.path(OUTPUTS, name) for name in STREAMS}
    for path in files.values():
        path.touch()
    files |= {shown_name(str(path), cwd): path for path in written}
    return Outcome(0, info.target.wall_s, files, ())


def comparable_s(run: Run, real: Outcome, patched: Outcome) -> float:
    """Without capturing, and without more waiting for a core than the patched program had."""
    queued_share = (run.info().queued_s or 0.0) / real.elapsed_s
    hindered = max(0.0, queued_share - patched.queued_share)
    return (real.elapsed_s - capture_overhead_s(run)) * (1 - hindered)


def with_clocks_varied(real: Outcome, patched: Outcome, fast: Outcome, folder: Path) -> Outcome:
    """What stands for a second run of the original: the real one, with its printed times changed.

    Those are the numbers that follow the clocks, when the patched program is run with fast ones.
    """
    files = dict(real.files)
    for name in STREAMS:
        texts = (each.files[name].read_bytes() for each in (real, patched, fast))
        lines = [text.decode(errors="surrogateescape").split("\n") for text in texts]
        if len({*map(len, lines)}) == 1:
            varied = "\n".join(map(_varied_line, *lines))
            files[name] = folder / f"varied-{name}"
            files[name].write_bytes(varied.encode(errors="surrogateescape"))
    return replace(real, files=files)


def _varied_line(real: str, patched: str, fast: str) -> str:
    tokens = [TOKEN.findall(line) for line in (real, patched, fast)]
    if len({*map(len, tokens)}) > 1:
        return real
    is_time = iter(map(_follows_clock, *tokens[1:]))
    return TOKEN.sub(lambda token: "time" if next(is_time) else token[0], real)


def _follows_clock(usual: str, fast: str) -> bool:
    if usual == fast or _TIME_OF_DAY.fullmatch(usual):
        return usual != fast
    try:
        smaller, larger = sorted((abs(float(usual)), abs(float(fast))))
    except ValueError:
        return False
    if not smaller:  # a time too short for its digits, but not a count
        return "." in usual and larger < FAST_CLOCK_RATE
    return 1 / CLOCK_SPREAD < larger / smaller / FAST_CLOCK_RATE < CLOCK_SPREAD
