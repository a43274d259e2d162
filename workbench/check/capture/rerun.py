"""Run the program again to capture regions, for only as long as that is worth the wait."""

import math
import shutil
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from ports.facts import Region
from workbench.check.capture.changed_world import cut_short, found_changed
from workbench.check.capture.results import RERUN_FILE, WatchedRun, read_tallies, saved_capture
from workbench.check.capture.sandboxed import MISSING_INPUT, SandboxedRun, last_words
from workbench.check.job import CheckOptions
from workbench.guest.capture.choice import SavedCall
from workbench.guest.messages.capture import CALL_FILE, CallRecord
from workbench.guest.messages.sandbox import Effects
from workbench.progress import Progress
from workbench.record.store import Run

POLL_S = 0.1
PATIENCE_S = 12.0  # how long to wait for a saved call to end, or for a new kind of call
GIVE_UP_FACTOR = 5.0  # times the recorded run, for a region that is never reached
GIVE_UP_MARGIN_S = 120.0
FIRST_RUN_INSTEAD = "`gpubench run` with --hotspot captures in the first run instead."


def rerun_to_capture(
    run: Run,
    regions: Sequence[Region],
    options: CheckOptions,
    env: Mapping[str, str],
    progress: Progress,
) -> str:
    """Returns how the rerun ended, in words that explain a region with no calls."""
    names = ", ".join(dict.fromkeys(region.function for region in regions))
    progress.say(f"Running the program again to capture {names}")
    ending, may_need_leftovers = _rerun(run, regions, options, env, progress, afresh=True)
    if may_need_leftovers and not all(saved_capture(run, region) for region in regions):
        progress.say("Running it once more, with the files that its first run made")
        _discard_calls(run, regions)
        ending, _ = _rerun(run, regions, options, env, progress, afresh=False)
    return ending


def rerun_to_entry(
    run: Run, folder: Path, options: CheckOptions, env: Mapping[str, str], progress: Progress
) -> Path | None:
    """The first call that is saved in `folder`. The program goes no further."""
    info = run.info()
    ran_s = info.target.wall_s or time.time() - datetime.fromisoformat(info.started_at).timestamp()
    deadline = time.monotonic() + GIVE_UP_FACTOR * ran_s + GIVE_UP_MARGIN_S
    with SandboxedRun(run, options, ["capture"], env, direct=[run.path("captures")]) as program:
        while program.wait(POLL_S) is None and time.monotonic() < deadline:
            progress.raise_if_cancelled()
            if _is_stuck(program) or any(folder.glob(f"*/{CALL_FILE}")):
                break
        if _is_stuck(program):
            return None
    saved = {file.parent: run.read(file, CallRecord) for file in folder.glob(f"*/{CALL_FILE}")}
    first = min(saved, key=lambda path: saved[path].entered_at, default=None)
    return None if first is None or saved[first].failure else first


def _rerun(
    run: Run,
    regions: Sequence[Region],
    options: CheckOptions,
    env: Mapping[str, str],
    progress: Progress,
    afresh: bool,
) -> tuple[str, bool]:
    """Also says whether it went wrong after it had looked for a file that was hidden."""
    wait, started_at, captures = _Wait(run, regions), time.time(), [run.path("captures")]
    with SandboxedRun(run, options, ["capture"], env, direct=captures, afresh=afresh) as program:
        try:
            while (status := program.wait(POLL_S)) is None and not _is_stuck(program):
                progress.raise_if_cancelled()
                if wait.is_over(progress.allowed_s):
                    break
        finally:
            status, ended_at, effects = program.wait(0), time.time(), program.end()
            reached_end = status is not None and not _is_stuck(program)
            ran_whole = reached_end and status == run.info().target.exit_code
            if reached_end:  # the supervisor's own time, which goes mostly to imports, is left out
                started_at = max(started_at, ended_at - effects.elapsed_s)
            watched = WatchedRun(started_at, reached_end)
            for region in regions:
                run.write(run.capture_folder(region) / RERUN_FILE, watched)
        shortfall = cut_short(run, regions, effects, _calls_s(run, regions)) if ran_whole else None
        if program.read_missing_input() or shortfall:  # so these are not the calls that it makes
            _discard_calls(run, regions)
        ending = shortfall or _ending(program, status, effects)
        is_failure = bool(status or effects.denied)
        return f"{ending} {FIRST_RUN_INSTEAD}", is_failure and bool(effects.hidden)


def _calls_s(run: Run, regions: Sequence[Region]) -> float | None:
    """In the region that took longest. None if some calls went unwatched."""
    tallies = [read_tallies(run.capture_folder(region)) for region in regions]
    if any(tally.retired for region in tallies for tally in region):
        return None
    return max(sum(tally.calls_s for tally in region) for region in tallies)


def _is_stuck(program: SandboxedRun) -> bool:
    """From here on it would not make the calls that it really makes."""
    return program.read_missing_input() or bool(program.denied())


def _ending(program: SandboxedRun, status: int | None, effects: Effects) -> str:
    stopped = "The rerun was stopped before this code ran, because the program"
    if program.read_missing_input():
        return f"{stopped} {MISSING_INPUT}."
    if effects.denied:
        return f"{stopped} {effects.denied[0]}. Give --allow-effects if that is safe to repeat."
    if status is None:
        return (
            "The rerun did not reach this code within --budget, or several times the run's length."
        )
    if status:
        failed = f"The rerun ended with status {status}{last_words(program.stderr)}"
        return f"{failed} before it reached this code.{program.why_failed(effects)}"
    return f"The program did not run this code when it was run again.{found_changed(effects)}"


def _discard_calls(run: Run, regions: Sequence[Region]) -> None:
    for folder in map(run.capture_folder, regions):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()


class _Wait:
    """Decides when more of the rerun is unlikely to show anything new."""

    def __init__(self, run: Run, regions: Sequence[Region]) -> None:
        target = run.info().target
        self._folders = [run.capture_folder(region) for region in regions]
        self._wall_s = target.wall_s
        self._ends_itself = target.exit_code is not None
        self._began = self._last_news = time.monotonic()
        self._seen: list[list[SavedCall]] = []

    def is_over(self, allowed_s: float) -> bool:
        """What it has captured needs at least as long to check."""
        now = time.monotonic()
        tallies = [read_tallies(folder) for folder in self._folders]
        calls = [[call for tally in region for call in tally.saved] for region in tallies]
        if calls != self._seen:
            self._seen, self._last_news = calls, now
        elapsed_s = now - self._began
        if self._wall_s and elapsed_s > GIVE_UP_FACTOR * self._wall_s + GIVE_UP_MARGIN_S:
            return True
        if any(calls) and allowed_s < elapsed_s:
            return True
        if not all(calls) or now - self._last_news < PATIENCE_S:
            return False
        if not (self._ends_itself and self._wall_s):
            return True
        # Only the program's end can show that it never draws again from a global generator. That
        # matters for a port with another stream, which is asked for by name and has no deadline.
        drew = (t.drew_random and not t.random_used_later for region in tallies for t in region)
        if any(drew) and allowed_s == math.inf:
            return False
        return self._wall_s - elapsed_s > PATIENCE_S / 2
