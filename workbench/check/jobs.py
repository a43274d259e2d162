"""Each region's capture and its stretches, which all the ports of a race share."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from ports.facts import Region, all_values
from workbench.check.capture import capture_entry, capture_regions, saved_capture
from workbench.check.capture.results import was_joined_late
from workbench.check.capture.running import has_entry_types
from workbench.check.comparison.trial import kind_of
from workbench.check.job import UNTIMED_CALL_S, Capture, CheckOptions, Job
from workbench.check.stretches import with_stretches
from workbench.profile.control import is_live
from workbench.progress import Progress
from workbench.record.store import Run
from workbench.scratch import scratch_folder

SEQUENTIAL_REPLAYS = 3  # that a comparison waits for, one after another
OPTIONAL_STRETCH = 0.04  # of the budget, at the most
LONG_LIST = 16
FEW_CALLS, LONG_CALL_S = 20, 1.0


class Jobs:
    """Until the outermost `with` ends, the original's replays are kept. A `str` is a failure."""

    def __init__(
        self,
        run: Run,
        options: CheckOptions,
        progress: Progress,
        seconds_in: Callable[[Region], float | None],
    ) -> None:
        self._run, self._options, self._progress = run, options, progress
        self._seconds_in = seconds_in
        self._captures: dict[Region, Capture | str] = {}
        self._whole: dict[Region, Job] = {}
        self._stretched: dict[Region, Job | str] = {}
        self._entries_sought: set[Region] = set()
        self.optional: set[Region] = set()  # if one has no short stretch, another region will do
        self._scratch = ExitStack()
        self._depth = 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._whole.clear()
            self._stretched.clear()
            self._scratch.close()

    def capture(self, regions: Sequence[Region]) -> None:
        """In one rerun."""
        if missing := [region for region in dict.fromkeys(regions) if region not in self._captures]:
            self._captures |= capture_regions(self._run, missing, self._options, self._progress)

    def lacks_entry(self, region: Region) -> bool:
        """It was captured between rounds, and may have begun with other types."""
        capture = saved_capture(self._run, region)
        return capture is not None and self._lacks_entry(capture)

    def _lacks_entry(self, capture: Capture) -> bool:
        return capture.is_mid_call and not has_entry_types(self._run.project(), capture.facts)

    def missed_long_call(self, region: Region) -> bool:
        """One of only a few, which may have had other types than those that were captured."""
        capture = saved_capture(self._run, region)
        if capture is None or capture.is_mid_call or not was_joined_late(self._run, region):
            return False
        long_s = max(LONG_CALL_S, (self._seconds_in(region) or 0.0) / FEW_CALLS)
        return (capture.facts.mean_call_s or math.inf) > long_s

    def see_entry(self, region: Region) -> bool:
        """Tried once. True if the region now has another capture, and has to begin anew."""
        if region in self._entries_sought:
            return False
        found = capture_entry(self._run, region, self._options, self._progress)
        self._entries_sought.add(region)
        if found:
            self._forget(region)
            self._captures.pop(region, None)
        return found

    def cannot_go_on(self, region: Region) -> bool:
        """From between the rounds at which it was captured."""
        capture = saved_capture(self._run, region)
        return bool(capture and capture.is_mid_call) and isinstance(self.stretched(region), str)

    def capture_of(self, region: Region) -> Capture | str:
        self.capture([region])
        return self._captures[region]

    def is_captured(self, region: Region) -> bool:
        """So that it can be checked with no rerun."""
        return saved_capture(self._run, region) is not None

    def takes_lists(self, region: Region) -> bool:
        """A compiled port turns them into arrays in each call."""
        calls = facts.calls if (facts := self._run.facts(region)) else ()
        values = all_values(*(call.scope for call in calls))
        return any(
            v.type_name == "builtins.list" and (v.shape or (0,))[0] > LONG_LIST for v in values
        )

    def refresh(self) -> list[Region]:
        """Take in what the program has saved since. Returns the regions that have to begin anew."""
        outdated = []
        for region, known in list(self._captures.items()):
            if isinstance(known, Capture) and (capture := saved_capture(self._run, region)):
                self._captures[region] = capture
                kinds = {*map(kind_of, capture.facts.calls)} - {*map(kind_of, known.facts.calls)}
                if kinds or (not capture.is_mid_call and self._lacks_entry(known)):
                    outdated.append(region)
                    self._forget(region)
        return outdated

    def whole(self, region: Region) -> Job | str:
        if isinstance(capture := self.capture_of(region), str):
            return capture
        if region not in self._whole:
            # In the run, where there was room for the captures: /tmp is often small.
            scratch = self._scratch.enter_context(scratch_folder(self._run.folder))
            self._whole[region] = Job(capture, self._options, scratch, self._progress)
        return replace(self._whole[region], region_s=self._seconds_in(region))  # which may grow

    def stretched(self, region: Region) -> Job | str:
        if isinstance(job := self.whole(region), str):
            return job
        if region not in self._stretched:
            if region in self.optional:
                job = replace(job, longest_stretch_s=OPTIONAL_STRETCH * self._options.budget_s)
            self._stretched[region] = with_stretches(job)
        found = self._stretched[region]
        return found if isinstance(found, str) else replace(found, region_s=job.region_s)

    def replays_s(self, region: Region) -> float:
        """While the program runs, a call whose end has not been seen may take any time."""
        if isinstance(job := self.stretched(region), str):
            return 0.0
        return replays_s(replace(job, region_s=UNTIMED_CALL_S) if is_live(self._run) else job)

    def _forget(self, region: Region) -> None:
        self._whole.pop(region, None)
        self._stretched.pop(region, None)


def replays_s(job: Job) -> float:
    """Roughly how long a check waits for the original."""
    calls = (job.stretches.compared if job.stretches else job.capture).facts.calls
    return SEQUENTIAL_REPLAYS * max(call.elapsed_s or job.region_s or 0.0 for call in calls)
