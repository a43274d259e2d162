"""Run the program again to capture regions, for only as long as that is worth the wait."""

import shutil
import time
from collections.abc import Mapping, Sequence

from ports.facts import Region
from workbench.check.capture.results import RERUN_FILE, WatchedRun, read_tallies
from workbench.check.capture.sandboxed import SandboxedRun, last_words
from workbench.check.job import CheckOptions
from workbench.guest.capture.choice import SavedCall
from workbench.progress import Progress
from workbench.record.store import Run

POLL_S = 0.1
PATIENCE_S = 12.0  # how long to wait for a saved call to end, or for a new kind of call
GIVE_UP_FACTOR = 5.0  # times the recorded run, for a region that is never reached
GIVE_UP_MARGIN_S = 120.0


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
    wait = _Wait(run, regions)
    started_at = time.time()
    with SandboxedRun(run, options, hooks=["capture"], env=env) as program:
        try:
            while (status := program.wait(POLL_S)) is None and not program.blocked():
                progress.raise_if_cancelled()
                if wait.is_over():
                    break
        finally:
            reached_end = program.wait(0) is not None and not program.blocked()
            ran_whole = reached_end and program.wait(0) == run.info().target.exit_code
            wall_s = time.time() - started_at if ran_whole else None
            watched = WatchedRun(started_at, reached_end, wall_s, program.page_faults)
            for region in regions:
                run.write(run.capture_folder(region) / RERUN_FILE, watched)
        if program.read_missing_input():  # so its calls are not the ones that it really makes
            for region in regions:
                shutil.rmtree(run.capture_folder(region), ignore_errors=True)
        if effect := program.blocked():
            return (
                f"The rerun was stopped before this code ran, because {effect}, or give "
                "`gpubench run` --hotspot to capture in the first run."
            )
        if status is None:
            return "The rerun did not reach this code in several times the recorded run's length."
        if status:
            said = last_words(program.stderr)
            return f"The rerun ended with status {status}{said} before it reached this code."
        return "The program did not run this code when it was run again."


class _Wait:
    """Decides when more of the rerun is unlikely to show anything new."""

    def __init__(self, run: Run, regions: Sequence[Region]) -> None:
        target = run.info().target
        self._folders = [run.capture_folder(region) for region in regions]
        self._wall_s = target.wall_s
        self._ends_itself = target.exit_code is not None
        self._began = self._last_news = time.monotonic()
        self._seen: list[list[SavedCall]] = []

    def is_over(self) -> bool:
        now = time.monotonic()
        tallies = [read_tallies(folder) for folder in self._folders]
        calls = [[call for tally in region for call in tally.saved] for region in tallies]
        if calls != self._seen:
            self._seen, self._last_news = calls, now
        elapsed_s = now - self._began
        if self._wall_s and elapsed_s > GIVE_UP_FACTOR * self._wall_s + GIVE_UP_MARGIN_S:
            return True
        if not all(calls) or now - self._last_news < PATIENCE_S:
            return False
        if not (self._ends_itself and self._wall_s):
            return True
        # Only the program's end can show that it never draws again from a global generator.
        if any(t.drew_random and not t.random_used_later for region in tallies for t in region):
            return False
        return self._wall_s - elapsed_s > PATIENCE_S / 2
