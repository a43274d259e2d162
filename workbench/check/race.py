"""Which of a hotspot's ports are checked: the likeliest first, then those that can still matter.

A comparison is never cut short. So the budget is kept by not starting one that will not fit.
"""

import time
from collections.abc import Sequence

from ports.facts import Region
from ports.registry import OUTLINED
from workbench.check.evaluator import SLOWER, PortEvaluator
from workbench.check.prospects import Rival, why_hopeless
from workbench.check.regions import Regions
from workbench.check.timing.budget import Budget
from workbench.findings import best_first
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.hotspot import Hotspot

# When a port spends this part of the ported program's time outside kernels, keeping the data on
# the device between its calls is worth a try.
OVERHEAD_TO_WIDEN = 0.1
QUICK_DRAFT_S = 3.0
USUAL_CHECK_S = 15.0  # for the time left, until one has been timed


class Race:
    """It may be run again as the program goes on, and then does only what has come to matter."""

    def __init__(self, evaluator: PortEvaluator, hotspot: Hotspot) -> None:
        self._evaluator = evaluator
        self._hotspot = hotspot
        self._drafts: dict[tuple[Region, str], Check] = {}
        self._checks: dict[tuple[Region, str], Check] = {}
        self._budget, self._named = Budget(0), False
        self._last_check_s: float | None = None
        self._last_draft_s = 0.0
        self._slower: list[Check] = []  # drafts that lost to the original in a first try

    def run(self, libraries: Sequence[str], regions: Regions, named: bool) -> list[Check]:
        """The likeliest library comes first. Those that the user `named` are never left out."""
        self._budget, self._named = Budget(self._evaluator.options.budget_s), named
        for check in filter(_was_compared, list(self._checks.values())):
            self._noted(self._evaluator.judged(check))
        for driver in regions.drivers if regions.is_driven else ():
            if not any(self.has_kept(each) for each in regions.drivers if each != driver):
                for draft in self._draft(driver, libraries):
                    self._enter(draft, self._named)
        is_settled = regions.is_driven and any(map(self.has_kept, regions.drivers))
        if not regions.needs_driver and (self._evaluator.options.thorough or not is_settled):
            self._race_own(libraries, regions)
            # The loop's port converts its inputs, which the function's may make for itself.
            if regions.whole and not self.has_kept(regions.own):
                for draft in self._draft(regions.whole, libraries):
                    self._enter(draft)
        if self._slower and not any(map(_is_rival, self._checks.values())):
            self._enter(self._slower[0], named=True)  # "do not port this" has to be measured too
        for check in best_first(list(self._checks.values())):
            if check.judgement.verdict == "keep":
                self._noted(self._evaluator.with_later_calls(check))
        return best_first(list(self._checks.values()))

    def forget(self, regions: Sequence[Region]) -> None:
        self._slower = [draft for draft in self._slower if draft.region not in regions]
        for found in (self._drafts, self._checks):
            for key in [key for key in found if key[0] in regions]:
                del found[key]

    def has_tried(self, region: Region) -> bool:
        return any(tried == region for tried, _ in self._drafts)

    def _race_own(self, libraries: Sequence[str], regions: Regions) -> None:
        region, loops = regions.own, regions.loops
        caller = next(iter(regions.drivers), None)
        drafts = self._draft(region, libraries)
        if loop := _loop_without_refusal(drafts, loops):
            # An outlined port has that loop in it already, so its library tries that first.
            drafts = list(filter(_is_outlined, drafts))
            drafts += self._draft(
                loop, [each for each in libraries if not drafts or each not in OUTLINED]
            )
        for draft in drafts:
            self._enter(draft, self._named)
            self._try_caller(caller, self._held_back(region)[:1])
        self._try_caller(caller, self._held_back(region))
        outlined = [draft for draft in drafts if _is_outlined(draft) and _is_waiting(draft)]
        if loops and outlined and not any(map(self._is_correct, outlined)):
            # The code around the loop may read the clock, say, so that no two calls agree.
            for draft in self._draft(loop or loops[0], [each.library for each in outlined]):
                self._enter(draft, self._named)

    def _draft(self, region: Region, libraries: Sequence[str]) -> list[Check]:
        for library in libraries:
            if (region, library) in self._drafts:
                continue
            if self._has_room_to_draft(library):
                began = time.thread_time()  # not the wait for a capture, which others then share
                draft = self._evaluator.draft(self._hotspot.location, region, library)
                self._last_draft_s = time.thread_time() - began
                self._drafts[region, library] = self._noted(draft)
            else:
                unwritten = Check(self._hotspot.location, library, region, NOT_CHECKED)
                self._noted(self._evaluator.skip(unwritten, *self._no_room()))
        return [found for library in libraries if (found := self._drafts.get((region, library)))]

    def _has_room_to_draft(self, library: str) -> bool:
        """A library that the user named gets its first port, and others that are quick to write."""
        is_owed = self._last_draft_s < QUICK_DRAFT_S or all(library != it for _, it in self._drafts)
        if not self._drafts or (self._named and is_owed):
            return True
        return self._budget.affords(2 * self._last_draft_s)  # with a rerun or a replay for it

    def _enter(self, draft: Check, named: bool = False) -> None:
        if not _is_waiting(draft) or _was_compared(self._checks[draft.region, draft.library]):
            return
        if not named and (reason := self._why_skip(draft)):
            self._noted(self._evaluator.skip(draft, *reason))
            return
        if draft in self._slower and not named:
            return
        began = time.monotonic()
        self._evaluator.progress.expect(self._cost_s(draft))
        is_last = sum(map(_is_waiting, self._checks.values())) <= 1
        has_rivals = not (named or self._evaluator.options.thorough) and (
            not is_last or any(map(_is_rival, self._checks.values()))
        )
        share = 1.0 if is_last else 0.5
        check = self._noted(
            self._evaluator.check(draft, self._budget, share, has_rivals=has_rivals)
        )
        if SLOWER in check.judgement.reason:
            self._slower.append(draft)
        else:
            self._last_check_s = time.monotonic() - began

    def _why_skip(self, draft: Check) -> tuple[str, str] | None:
        """With the flags that run it all the same."""
        evaluator = self._evaluator
        if not evaluator.options.thorough:
            timed = (check for check in self._checks.values() if _is_rival(check))
            rivals = [Rival(check, evaluator.prediction(check)) for check in timed]
            times = evaluator.seconds_in(draft.region), evaluator.program_s()
            if why := why_hopeless(draft, rivals, *times, self._hotspot.split):
                return why, "--thorough"
        if self._last_check_s is None or self._budget.affords(self._cost_s(draft)):
            return None
        return self._no_room()

    def _no_room(self) -> tuple[str, str]:
        return "the budget had no room for it", f"--budget {4 * self._evaluator.options.budget_s:g}"

    def _cost_s(self, draft: Check) -> float:
        """A region's first port waits for the original's replays, which its others share."""
        is_first = not any(c.region == draft.region for c in self._checks.values() if c.comparison)
        replays_s = self._evaluator.jobs.replays_s(draft.region) if is_first else 0.0
        return min(USUAL_CHECK_S, self._last_check_s or USUAL_CHECK_S) + replays_s

    def _try_caller(self, caller: Region | None, libraries: Sequence[str]) -> None:
        for draft in self._draft(caller, libraries) if caller else ():
            self._enter(draft)

    def _held_back(self, region: Region) -> list[str]:
        checks = best_first([check for check in self._checks.values() if check.region == region])
        return [check.library for check in checks if _gains_from_caller(self._hotspot, check)]

    def has_kept(self, region: Region) -> bool:
        checks = (check for check in self._checks.values() if check.region == region)
        return any(check.judgement.verdict == "keep" for check in checks)

    def _is_correct(self, draft: Check) -> bool:
        comparison = self._checks[draft.region, draft.library].comparison
        return bool(comparison and comparison.correct)

    def _noted(self, check: Check) -> Check:
        self._checks[check.region, check.library] = check
        return check


def _is_waiting(check: Check) -> bool:
    return check.judgement == NOT_CHECKED


def _was_compared(check: Check) -> bool:
    return check.comparison is not None


def _is_rival(check: Check) -> bool:
    return check.measurement is not None and check.judgement.verdict in ("keep", "revise")


def _is_outlined(check: Check) -> bool:
    return check.port is not None and bool(check.port.parts)


def _loop_without_refusal(drafts: Sequence[Check], loops: Sequence[Region]) -> Region | None:
    """If no port takes the region whole: a loop that leaves out a line at which one declined."""
    drafts = [draft for draft in drafts if not _is_outlined(draft)]
    lines = [draft.declined.line for draft in drafts if draft.declined]
    for loop in loops if len(lines) == len(drafts) else ():
        if any(not loop.first_line <= line <= loop.last_line for line in lines):
            return loop
    return None


def _gains_from_caller(hotspot: Hotspot, check: Check) -> bool:
    """Whether a correct port is held back by being entered once per call."""
    measurement = check.measurement
    if measurement is None or check.port is None or check.port.mode != "function":
        return False
    # On a CPU, only turning lists into columns costs what a transfer does.
    converts = "to_columns(" in check.port.body and not hotspot.in_workers
    if check.judgement.verdict not in ("keep", "revise") or (
        measurement.ran_on == "cpu" and not converts
    ):
        return False
    if hotspot.in_workers:  # each would open a CUDA context of its own
        return True
    speedup, program_speedup = check.judgement.speedup, check.judgement.program_speedup.predicted
    if not (hotspot.share and speedup and program_speedup):
        return check.judgement.limit == "transfers"
    breakdown = measurement.breakdown
    kernel_s = breakdown.kernel_s if breakdown and breakdown.kernel_s else 0.0
    share_once_ported = hotspot.share * program_speedup / speedup
    return share_once_ported * (1 - kernel_s / measurement.port.median_s) >= OVERHEAD_TO_WIDEN
