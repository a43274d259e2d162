"""Which of a hotspot's ports are checked: the likeliest first, then those that can still matter.

A comparison is never trimmed. So a port that does not fit the budget is not started, or is
abandoned, and is listed as skipped.
"""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence

from ports.facts import Region
from ports.registry import ON_OBJECTS, OUTLINED
from workbench.check.evaluator import PortEvaluator
from workbench.check.prospects import Rival, why_hopeless
from workbench.check.regions import Regions
from workbench.check.timing.budget import Budget
from workbench.check.timing.first_look import FirstTry
from workbench.check.verdict import LEAST_GAIN
from workbench.findings import best_first
from workbench.progress import OutOfTime
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.hotspot import Hotspot

# When a port spends this part of the ported program's time outside kernels, keeping the data on
# the device between its calls is worth a try.
OVERHEAD_TO_WIDEN = 0.1
QUICK_DRAFT_S, TRIFLE_S = 3.0, 1.0
USUAL_CHECK_S = 15.0  # for the time left, until one has been timed
TIMING_S = 5.0  # for a port's repeats
RESERVE_S = 2.0  # before the deadline, for what follows the repeats
PORT_REPLAYS = 6  # that a check makes at the least
USUAL_SHARE = 0.3  # of the budget; what cannot change the verdict has to fit in that
AMPLE_BUDGET_S = 120.0
WIDER = 1.15  # times a function's time, for the loop round it to be worth taking in
GOOD_GAIN = 4.0  # leaves less of a hotspot than the next one is likely to have
# The compiler prints the same kernels for these, and they take longer to start.
SAME_KERNELS = {"numba-cuda": "cuda"}

Entry = tuple[Region, str]


class Race:
    """It may be run again as the program goes on, and then does only what has come to matter."""

    def __init__(self, evaluator: PortEvaluator, hotspot: Hotspot) -> None:
        self._evaluator = evaluator
        self._hotspot = hotspot
        self._drafts: dict[Entry, Check] = {}
        self._checks: dict[Entry, Check] = {}
        self._tries: dict[Entry, FirstTry | None] = {}
        self._postponed: set[Entry] = set()  # for lack of time, in the latest run
        self._budget, self._named, self._until_good = Budget(0), False, False
        self._last_check_s: float | None = None
        self._draft_s = 0.0  # the slowest

    def run(
        self, libraries: Sequence[str], regions: Regions, named: bool, until_good: bool = False
    ) -> list[Check]:
        """The likeliest library comes first. Those that the user `named` are never left out.

        With `until_good`, it stops at a port that gains well, and has to be run again for the rest.
        """
        self._budget, self._named = Budget(self._evaluator.options.budget_s), named
        self._until_good, self._postponed = until_good, set()
        for check in filter(_was_compared, list(self._checks.values())):
            self._noted(self._evaluator.judged(check))
        has_objects = ON_OBJECTS in libraries and not named
        objects_lead = has_objects and libraries[0] == ON_OBJECTS
        libraries = [each for each in libraries if named or each != ON_OBJECTS]
        spares = [each for each in libraries if self._is_spare(each, libraries)]
        likely = [each for each in libraries if each not in spares]
        if has_objects:
            self._race([] if objects_lead else likely[:1], regions)
            if any(draft.port and not _is_outlined(draft) for draft in self._drafts.values()):
                self._race(likely, regions)  # or else they compile no more than the first did
            self._race_on_objects(regions)
        self._race(likely, regions)
        if not until_good:
            if any(check.port for check in self._checks.values() if check.library in likely):
                self._list_spares(spares)
            else:
                self._race(spares, regions)
            with contextlib.suppress(OutOfTime):
                self._check_a_loser()
        for check in best_first(list(self._checks.values())):
            if check.judgement.verdict == "keep":
                with contextlib.suppress(OutOfTime):  # its summary then makes no claim about them
                    self._noted(self._evaluator.with_later_calls(check))
        return best_first(list(self._checks.values()))

    def forget(self, regions: Sequence[Region]) -> None:
        for check in self._checks.values():
            if check.region in regions and check.judgement.verdict == "keep":
                self._evaluator.skip(check, "it was made for other calls", "--thorough")
        for found in (self._drafts, self._checks, self._tries):
            for key in [key for key in found if key[0] in regions]:
                del found[key]

    def give_way(self) -> None:
        """It was stopped for a larger hotspot, and not by the budget."""
        why, flags = "a larger hotspot took its place", f"--hotspot {self._hotspot.location}"
        for key in self._postponed:
            self._noted(self._evaluator.skip(self._checks[key], why, flags))
            self._drafts.pop(key, None)  # which that one may share

    def has_tried(self, region: Region) -> bool:
        return any(tried == region for tried, _ in self._drafts)

    def has_kept(self, region: Region) -> bool:
        """Kernels for a part of it may beat a port on Python's objects, which is left out."""
        return any(c.region == region and c.library != ON_OBJECTS for c in self._kept())

    def _race_on_objects(self, regions: Regions) -> None:
        """It takes any region, so the widest is first, and another only if that told nothing."""
        if self._gain() >= GOOD_GAIN * (2 if all(map(_is_outlined, self._kept())) else 0.5):
            return
        own = [] if regions.needs_driver else [regions.own, *regions.loops[:1]]
        own_s, seconds_in = self._evaluator.seconds_in(regions.own) or 0, self._evaluator.seconds_in
        is_wider = any((seconds_in(each) or 0) > WIDER * own_s for each in regions.drivers[:1])
        for region in [*regions.drivers, *own] if regions.is_driven or is_wider else own:
            self._try(region, [ON_OBJECTS])
            check = self._checks.get(key := (region, ON_OBJECTS))
            if self._lost_try(key) or (check and check.comparison and check.comparison.correct):
                return

    def _race(self, libraries: Sequence[str], regions: Regions) -> None:
        thorough = self._evaluator.options.thorough
        for driver in regions.drivers if regions.is_driven else ():
            if not any(self.has_kept(each) for each in regions.drivers if each != driver):
                self._try(driver, libraries, self._named)
        is_settled = regions.is_driven and any(map(self.has_kept, regions.drivers))
        if not regions.needs_driver and (thorough or not is_settled):
            self._race_own(libraries, regions)
            # The loop's port converts its inputs, which the function's may make for itself.
            if not self.has_kept(regions.own):
                self._try(regions.whole, libraries)
        if not (self._until_good or self._named or self._kept() or regions.is_driven):
            can_run = [each for each in libraries if not self._evaluator.obstacle(each)]
            self._try(next(iter(regions.drivers), None), can_run)

    def _race_own(self, libraries: Sequence[str], regions: Regions) -> None:
        region, loops = regions.own, regions.loops
        caller, drafts = next(iter(regions.drivers), None), []

        def enter(draft: Check) -> None:
            drafts.append(draft)
            self._enter(draft, self._named)
            self._try(caller, self._held_back(region)[:1])

        for draft in self._draft(region, libraries):
            enter(draft)
        if loop := _loop_without_refusal(drafts, loops):
            # An outlined port has that loop in it already, so its library tried that first.
            has_outlined = any(map(_is_outlined, drafts))
            others = [each for each in libraries if not (has_outlined and each in OUTLINED)]
            for draft in self._draft(loop, others):
                enter(draft)
        self._try(caller, self._held_back(region))
        outlined = [draft for draft in drafts if _is_outlined(draft) and _is_waiting(draft)]
        if loops and outlined and not any(map(self._is_correct, outlined)):
            # The code around the loop may read the clock, say, so that no two calls agree.
            self._try(loop or loops[0], [each.library for each in outlined], self._named)

    def _try(self, region: Region | None, libraries: Sequence[str], named: bool = False) -> None:
        for draft in self._draft(region, libraries) if region else ():
            self._enter(draft, named)

    def _is_spare(self, library: str, libraries: Sequence[str]) -> bool:
        """It cannot run here, or has nothing to add to another."""
        if self._named or self._evaluator.options.thorough:
            return False
        return SAME_KERNELS.get(library) in libraries or bool(self._evaluator.obstacle(library))

    def _list_spares(self, spares: Sequence[str]) -> None:
        """Where the best port is. They are written only if that takes no time to speak of."""
        for library in spares:
            region = next(c.region for c in best_first(list(self._checks.values())) if c.port)
            why_not = self._evaluator.obstacle(library)
            if self._draft_s < TRIFLE_S or not why_not:
                self._try(region, [library])
            elif (region, library) not in self._drafts:
                self._noted(self._evaluator.cannot_run(self._unwritten(region, library), why_not))

    def _check_a_loser(self) -> None:
        """If that is quick: a full measurement says what holds it back."""
        lost = {key: tried for key in self._tries if (tried := self._lost_try(key))}
        if not lost or any(map(_was_compared, self._checks.values())):
            return
        draft = self._drafts[min(lost, key=lambda key: lost[key].call_s)]
        budget_s = self._evaluator.options.budget_s
        if self._left_s() - self._cost_s(draft) > (1 - USUAL_SHARE) * budget_s:
            self._check(draft, TIMING_S)

    def _draft(self, region: Region, libraries: Sequence[str]) -> Iterator[Check]:
        """Each is written only when its turn comes, since another may have settled it by then."""
        for library in libraries:
            if self._until_good and self._gain() >= GOOD_GAIN:
                return
            if (region, library) not in self._drafts:
                self._write(self._unwritten(region, library))
            if found := self._drafts.get((region, library)):
                yield found

    def _write(self, unwritten: Check) -> None:
        evaluator, region, library = self._evaluator, unwritten.region, unwritten.library
        why = None if self._named or evaluator.obstacle(library) else self._why_hopeless(unwritten)
        if not why and self._has_room_to_draft(library):
            began = time.thread_time()  # not the wait for a capture, which others then share
            with contextlib.suppress(OutOfTime):
                draft = evaluator.draft(self._hotspot.location, region, library)
                self._draft_s = max(self._draft_s, time.thread_time() - began)
                self._drafts[region, library] = self._noted(draft)
                return
        self._skip(unwritten, why)

    def _has_room_to_draft(self, library: str) -> bool:
        """A library that the user named gets its first port, and others that are quick to write."""
        is_owed = self._draft_s < QUICK_DRAFT_S or all(library != it for _, it in self._drafts)
        if not self._drafts or self._evaluator.options.thorough or (self._named and is_owed):
            return True
        return self._left_s() > 2 * self._draft_s  # with a rerun or a replay for it

    def _enter(self, draft: Check, named: bool = False) -> None:
        if not _is_waiting(draft) or _was_compared(self._checks[draft.region, draft.library]):
            return
        if named or self._evaluator.options.thorough:
            self._check(draft, math.inf)
            return
        why = self._why_hopeless(draft)
        with contextlib.suppress(OutOfTime):
            why = why or (self._why_lost(draft) if self._has_room(draft) else None)
            if not why and self._has_room(draft):  # again, now that its calls have been timed
                self._check(draft, TIMING_S)
                return
        self._skip(draft, why)

    def _check(self, draft: Check, timing_s: float) -> None:
        began, progress = time.monotonic(), self._evaluator.progress
        try:
            progress.expect(self._cost_s(draft))
            self._noted(self._evaluator.check(draft, Budget(self._left_s()), timing_s))
        except OutOfTime:
            self._skip(draft, None)
        self._last_check_s = time.monotonic() - began

    def _skip(self, check: Check, why: str | None) -> None:
        """With the flags that run it all the same. With no reason, it is for lack of time."""
        if why:
            self._noted(self._evaluator.skip(check, why, "--thorough"))
            return
        self._postponed.add(key := (check.region, check.library))
        tried = self._tries.get(key)
        why = "the budget had no room for it" + (f", though {tried.in_words}" if tried else "")
        flags = f"--budget {max(4 * self._evaluator.options.budget_s, AMPLE_BUDGET_S):g}"
        self._noted(self._evaluator.skip(check, why, flags))

    def _why_hopeless(self, draft: Check) -> str | None:
        evaluator = self._evaluator
        if evaluator.options.thorough:
            return None
        twin = (draft.region, SAME_KERNELS.get(draft.library, ""))
        if twin in self._checks and (
            _has_shown_kernels(self._checks[twin]) or self._lost_try(twin)
        ):
            return f"it has the same kernels as the {twin[1]} port, and starts later"
        fused = [c for c in self._kept() if (c.region, c.library) == (draft.region, "cuda")]
        if draft.library == "cupy" and fused and not _is_outlined(fused[0]):
            return "the kept cuda port fuses all that it would do"
        timed = (check for check in self._checks.values() if _is_rival(check))
        rivals = [Rival(check, evaluator.prediction(check)) for check in timed]
        times = evaluator.seconds_in(draft.region), evaluator.program_s()
        return why_hopeless(draft, rivals, *times, self._hotspot.split)

    def _why_lost(self, draft: Check) -> str | None:
        """A CPU port that is compiled whole is never so slow that its comparison would drag."""
        key, gain = (draft.region, draft.library), self._gain(draft.region)
        is_sure = draft.port and draft.port.device == "cpu" and not _is_outlined(draft)
        if key not in self._tries and not (is_sure and gain == 1):
            self._evaluator.progress.expect(self._cost_s(draft))
            self._tries[key] = self._evaluator.first_try(draft, max(gain, LEAST_GAIN))
        if not (tried := self._lost_try(key)):
            return None
        return tried.in_words + ", which the kept port beats" * (gain > 1)

    def _lost_try(self, key: Entry) -> FirstTry | None:
        tried = self._tries.get(key)
        return tried if tried and tried.is_lost else None

    def _has_room(self, draft: Check) -> bool:
        """With nothing kept, any chance is taken: the deadline ends what does not fit after all."""
        if self._kept():
            return self._left_s() > self._cost_s(draft)
        if self._last_check_s is None and self._evaluator.progress.allowed_s == math.inf:
            return True
        return self._left_s() > self._cost_s(draft) / 2

    def _left_s(self) -> float:
        """With no deadline, as beside the program, each run of the race has the whole budget."""
        allowed_s = self._evaluator.progress.allowed_s
        return self._budget.left_s if allowed_s == math.inf else allowed_s - RESERVE_S

    def _cost_s(self, draft: Check) -> float:
        """A region's first port waits for the original's replays, which its others share."""
        is_first = not any(c.region == draft.region for c in self._checks.values() if c.comparison)
        replays_s = self._evaluator.jobs.replays_s(draft.region) if is_first else 0.0
        tried = self._tries.get((draft.region, draft.library))
        calls_s = PORT_REPLAYS * tried.call_s if tried else 0.0
        return min(USUAL_CHECK_S, self._last_check_s or USUAL_CHECK_S) + max(replays_s, calls_s)

    def _held_back(self, region: Region) -> list[str]:
        """The libraries whose ports may gain from being entered once, and not in each call."""
        checks = best_first([check for check in self._checks.values() if check.region == region])
        has_lists = bool(checks) and self._evaluator.jobs.takes_lists(region)
        return [
            check.library
            for check in checks
            if _gains_from_caller(self._hotspot, check, has_lists)
            or (self._lost_try((region, check.library)) and (has_lists or check.library != "cpu"))
        ]

    def _kept(self) -> list[Check]:
        return [check for check in self._checks.values() if check.judgement.verdict == "keep"]

    def _gain(self, region: Region | None = None) -> float:
        kept = (check for check in self._kept() if region in (None, check.region))
        return max([1.0, *(check.judgement.speedup or 1.0 for check in kept)])

    def _is_correct(self, draft: Check) -> bool:
        comparison = self._checks[draft.region, draft.library].comparison
        return bool(comparison and comparison.correct)

    def _unwritten(self, region: Region, library: str) -> Check:
        return Check(self._hotspot.location, library, region, NOT_CHECKED)

    def _noted(self, check: Check) -> Check:
        self._checks[check.region, check.library] = check
        return check


def _is_waiting(check: Check) -> bool:
    return check.judgement == NOT_CHECKED


def _was_compared(check: Check) -> bool:
    return check.comparison is not None


def _is_rival(check: Check) -> bool:
    return check.measurement is not None and check.judgement.verdict in ("keep", "revise")


def _has_shown_kernels(check: Check) -> bool:
    """They were timed, or their guards refuse the program's inputs."""
    return _is_rival(check) or bool(check.comparison and check.comparison.fallbacks)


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


def _gains_from_caller(hotspot: Hotspot, check: Check, has_lists: bool) -> bool:
    """Whether a correct port is held back by being entered once per call."""
    measurement = check.measurement
    if measurement is None or check.port is None or check.port.mode != "function":
        return False
    # On a CPU, only turning lists into columns costs what a transfer does.
    converts = has_lists and not hotspot.in_workers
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
