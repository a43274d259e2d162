"""Which of a hotspot's ports are checked: the likeliest first, then those that can still matter.

A comparison is never trimmed. So a port that does not fit the budget is not started, or is
abandoned, and is listed as skipped.
"""

import contextlib
import math
import time
from collections.abc import Callable, Sequence

from ports.facts import Region
from ports.registry import ON_OBJECTS, OUTLINED
from workbench.check.evaluator import PortEvaluator
from workbench.check.prospects import DEVICES, Rival, share_in_python, why_hopeless
from workbench.check.regions import Regions
from workbench.check.timing.budget import Budget
from workbench.check.timing.first_look import FirstTry
from workbench.check.verdict import LEAST_GAIN
from workbench.findings import best_first
from workbench.guest.messages.compare import OTHER_SHARING
from workbench.progress import OutOfTime
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.hotspot import Hotspot

# When a port spends this part of the ported program's time outside kernels, keeping the data on
# the device between its calls is worth a try.
OVERHEAD_TO_WIDEN = 0.1
TRIFLE_S = 1.0
USUAL_CHECK_S = 15.0  # for the time left, until one has been timed
TIMING_S = 5.0  # for a port's repeats
RESERVE_S = 2.0  # before the deadline, for what follows the repeats
PORT_REPLAYS = 6  # that a check makes at the least
USUAL_SHARE = 0.3  # of the budget; what cannot change the verdict has to fit in that
AMPLE_BUDGET_S = 120.0
MINOR_SHARE = 0.5  # of the kept port's time
LITTLE_DATA = 2**13  # elements; NumPy is through with these before a kernel has started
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
        self._optional: set[Region] = set()  # drivers that have another region behind them
        self._named = self._until_good = False
        self._last_check_s: float | None = None
        self._draft_s = 0.0  # the slowest

    def run(
        self, libraries: Sequence[str], regions: Regions, named: bool, until_good: bool = False
    ) -> list[Check]:
        """The likeliest library comes first. Those that the user `named` are never left out.

        With `until_good`, it stops at a port that gains well, and has to be run again for the rest.
        """
        self._named, self._until_good, self._postponed = named, until_good, set()
        for check in filter(_was_compared, list(self._checks.values())):
            self._noted(self._evaluator.judged(check))
        spares = [each for each in libraries if self._is_spare(each, libraries)]
        likely = [each for each in libraries if each not in spares]
        self._race(likely, regions)
        if not until_good:
            if any(check.port for check in self._checks.values() if check.library in likely):
                self._list_spares(spares)
            else:
                self._race(spares, regions)
            with contextlib.suppress(OutOfTime):
                self._check_a_loser()
        for check in best_first(list(self._checks.values())):
            if _is_kept(check):
                self._settle_on_later_calls(check, vary=False)
        return best_first(list(self._checks.values()))

    def forget(self, regions: Sequence[Region], keep_fitting: bool = False) -> None:
        """They have calls of another kind now. A kept port that is seen to take those may stay."""
        for key in [key for key in self._checks if key[0] in regions]:
            if _is_kept(check := self._checks[key]):
                if keep_fitting and self._settle_on_later_calls(check, vary=True):
                    continue
                self._evaluator.skip(check, "it was made for other calls", "--thorough")
            for found in (self._drafts, self._checks, self._tries):
                found.pop(key, None)

    def _settle_on_later_calls(self, check: Check, vary: bool) -> bool:
        """False if it hands them back, or they tell nothing, so that it has to be made anew."""
        with contextlib.suppress(OutOfTime):  # its summary then makes no claim about them
            now = self._noted(self._evaluator.with_later_calls(check, vary))
            was, found = check.comparison, now.comparison
            assert was and found
            is_taken = found.cases > was.cases and found.fallbacks == was.fallbacks
            return found.correct is False or (_is_kept(now) and is_taken)
        return True

    def give_way(self) -> None:
        """It was stopped for a larger hotspot, and not by the budget."""
        why, flags = (
            "a larger hotspot or loop took its place",
            f"--hotspot {self._hotspot.location}",
        )
        for key in self._postponed:
            self._noted(self._evaluator.skip(self._checks[key], why, flags))
            self._drafts.pop(key, None)  # which that one may share

    def has_tried(self, region: Region) -> bool:
        return any(tried == region for tried, _ in self._drafts)

    def has_kept(self, region: Region) -> bool:
        """Of kernels, so that its parts need no ports."""
        return self._has(_is_kept, [region], "cpu")

    def _race(self, libraries: Sequence[str], regions: Regions) -> None:
        """Region by region, the likeliest first, and in each the libraries in their order.

        Of regions that lie in one another, the next is for the libraries that learnt nothing.
        A region of another kind, such as a loop's helper, is for those that have kept nothing.
        """
        caller = None if regions.is_driven else next(iter(regions.drivers), None)
        drivers = regions.drivers if regions.is_driven else ()
        own = () if regions.needs_driver else (regions.own, *regions.loops)
        # A loop's port converts its inputs, which the whole function's may make for itself.
        whole = (regions.whole,) if own and regions.whole else ()
        earlier = () if self._evaluator.options.thorough else drivers
        self._optional = set() if self._is_owed else {*(drivers if own else drivers[:-1])}
        self._evaluator.jobs.optional |= self._optional
        for nest, before in ((drivers, ()), (own, earlier), (whole, (*earlier, *own))):
            racing = [each for each in libraries if not self._has(_is_kept, before, each)]
            for depth, region in enumerate(nest):
                entering = [each for each in racing if self._is_open(region, each, nest[:depth])]
                for at, library in enumerate(entering):
                    self._try(region, library, self._named, library not in entering[at + 1 :])
                    if caller and self._is_held_back(region, library):
                        self._try(caller, library)
        self._optional = set()
        if regions.drivers and not (self._until_good or self._named or self._kept()):
            self._postponed -= {(regions.drivers[0], library) for library in libraries}
            for library in libraries:
                if not self._evaluator.obstacle(library):
                    self._try(regions.drivers[0], library)

    def _has(self, test: Callable[[Check], bool], regions: Sequence[Region], library: str) -> bool:
        """Kernels speak for all libraries, and a port on Python's objects only for its own."""
        checks = (check for check in self._checks.values() if check.region in regions)
        return any(test(c) for c in checks if c.library == library or c.library != ON_OBJECTS)

    def _is_open(self, region: Region, library: str, outer: Sequence[Region]) -> bool:
        """Whether the regions round it have told this library nothing that holds for it too."""
        checks = (self._checks.get((each, library)) for each in outer)
        refusals = [check.declined for check in checks if check and check.declined]
        lines = range(region.first_line, region.last_line + 1)
        if any(each.file == region.file and each.line in lines for each in refusals):
            return False
        is_whole_only = library not in OUTLINED and len(refusals) == len(outer)
        return is_whole_only or not self._has(self._has_told, outer, library)

    def _has_told(self, check: Check) -> bool:
        """The code round an outlined loop may read the clock, so that none agree."""
        key, found = (check.region, check.library), check.comparison
        if found:
            return bool(found.correct) or (found.correct is False and not _is_outlined(check))
        cannot_run = check.port and self._evaluator.obstacle(check.library)
        return bool(cannot_run or self._lost_try(key))

    def _try(
        self, region: Region, library: str, named: bool = False, in_parts: bool = True
    ) -> None:
        """It is written only when its turn comes, since another may have settled it by then."""
        if self._until_good and self._gain() >= GOOD_GAIN:
            return
        if (region, library) not in self._drafts:
            self._write(self._unwritten(region, library), in_parts)
        if draft := self._drafts.get((region, library)):
            self._enter(draft, named)
            if _fell_back_whole(check := self._checks[region, library]):
                with contextlib.suppress(OutOfTime):
                    self._drafts[region, library] = self._noted(self._evaluator.in_batches(check))
                    self._enter(self._drafts[region, library], named)

    @property
    def _is_owed(self) -> bool:
        """Whether the user has asked for every port."""
        return self._named or self._evaluator.options.thorough

    def _is_spare(self, library: str, libraries: Sequence[str]) -> bool:
        """It cannot run here, or has nothing to add to another."""
        has_twin = SAME_KERNELS.get(library) in libraries
        return not self._is_owed and bool(has_twin or self._evaluator.obstacle(library))

    def _list_spares(self, spares: Sequence[str]) -> None:
        """Where the best port is. They are written only if that takes no time to speak of."""
        checks = best_first(list(self._checks.values()))
        for library in spares:
            twins = [check for check in checks if check.library == SAME_KERNELS.get(library)]
            why_not = self._evaluator.obstacle(library)
            region = (twins if twins and not why_not else [c for c in checks if c.port])[0].region
            if self._draft_s < TRIFLE_S or not why_not:
                self._try(region, library)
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

    def _write(self, unwritten: Check, in_parts: bool) -> None:
        evaluator, region, library = self._evaluator, unwritten.region, unwritten.library
        is_exempt = self._is_owed or evaluator.obstacle(library)
        why = None if is_exempt else self._why_hopeless(unwritten)
        if not why and (self._is_owed or not self._drafts or self._has_room_to_draft(region)):
            began = time.thread_time()  # not the wait for a capture, which others then share
            with contextlib.suppress(OutOfTime):
                draft = evaluator.draft(self._hotspot.location, region, library, in_parts)
                self._draft_s = max(self._draft_s, time.thread_time() - began)
                if draft.port or not _is_waiting(draft):
                    self._drafts[region, library] = self._noted(draft)
                return
        self._skip(unwritten, why)

    def _has_room_to_draft(self, region: Region) -> bool:
        """With a rerun or a replay for it, and unless the region's own calls are too long."""
        is_too_long = any(key[0] == region and key not in self._tries for key in self._postponed)
        return not is_too_long and self._left_s() > 2 * self._draft_s

    def _enter(self, draft: Check, named: bool) -> None:
        if not _is_waiting(draft) or _was_compared(self._checks[draft.region, draft.library]):
            return
        why = None if named else self._why_hopeless(draft)
        if named or self._evaluator.options.thorough:
            self._check(draft, TIMING_S if why else math.inf)  # no detail on one that cannot win
            return
        with contextlib.suppress(OutOfTime):
            if not why and ((draft.region, draft.library) in self._tries or self._has_room(draft)):
                why = self._why_lost(draft)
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
        evaluator, region, library = self._evaluator, draft.region, draft.library
        here = {c.library: c for c in self._checks.values() if c.region == region}
        if blind := next(filter(_shows_nothing, here.values()), None):
            return f"these calls told nothing of the {blind.library} port, whatever it did"
        twin, gain = here.get(SAME_KERNELS.get(library, "")), self._gain(region)
        if twin and (twin.was_skipped or _has_shown_kernels(twin)):
            return f"it has the same kernels as the {twin.library} port, and starts later"
        if library == "cupy" and (cuda := here.get("cuda")):
            # A port in parts loses by its launches, and a whole one perhaps by its own kernels.
            is_timed = _is_rival(cuda) or self._lost_try((region, "cuda"))
            is_beaten = is_timed and gain >= GOOD_GAIN and _is_outlined(cuda)
            if (_is_kept(cuda) or is_beaten) and share_in_python(cuda) * gain < MINOR_SHARE:
                return "the cuda port fuses nearly all that it would do"
        if DEVICES.get(library) == "gpu" and (cpu := here.get("cpu")):
            is_weak = (cpu.judgement.speedup or 1.0) < GOOD_GAIN and not evaluator.obstacle("cpu")
            is_in_parts = cpu.declined or _is_outlined(cpu)
            if is_weak and is_in_parts and evaluator.largest_array(region) < LITTLE_DATA:
                return "its arrays are small, and the cpu port found no large part to compile"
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
        usual_s, jobs = USUAL_SHARE * self._evaluator.options.budget_s, self._evaluator.jobs
        if draft.region in self._optional and jobs.replays_s(draft.region) > usual_s:
            return False
        if self._kept():
            return self._left_s() > self._cost_s(draft)
        if self._last_check_s is None and self._evaluator.progress.allowed_s == math.inf:
            return True
        return self._left_s() > self._cost_s(draft) / 2

    def _left_s(self) -> float:
        """With no deadline, as beside the program, each step may take the whole budget."""
        allowed_s = self._evaluator.progress.allowed_s
        return self._evaluator.options.budget_s if allowed_s == math.inf else allowed_s - RESERVE_S

    def _cost_s(self, draft: Check) -> float:
        """A region's first port waits for the original's replays, which its others share."""
        is_first = not any(c.region == draft.region for c in self._checks.values() if c.comparison)
        replays_s = self._evaluator.jobs.replays_s(draft.region) if is_first else 0.0
        tried = self._tries.get((draft.region, draft.library))
        calls_s = PORT_REPLAYS * tried.call_s if tried else 0.0
        return min(USUAL_CHECK_S, self._last_check_s or USUAL_CHECK_S) + max(replays_s, calls_s)

    def _is_held_back(self, region: Region, library: str) -> bool:
        """Whether its port may gain from being entered once, and not in each call."""
        if not ((check := self._checks.get((region, library))) and check.port):
            return False
        has_lists = library != ON_OBJECTS and self._evaluator.jobs.takes_lists(region)
        if self._lost_try((region, library)):
            return has_lists or check.port.device != "cpu"
        return _gains_from_caller(self._hotspot, check, has_lists)

    def _kept(self) -> list[Check]:
        return list(filter(_is_kept, self._checks.values()))

    def _gain(self, region: Region | None = None) -> float:
        kept = (check for check in self._kept() if region in (None, check.region))
        return max([1.0, *(check.judgement.speedup or 1.0 for check in kept)])

    def _unwritten(self, region: Region, library: str) -> Check:
        return Check(self._hotspot.location, library, region, NOT_CHECKED)

    def _noted(self, check: Check) -> Check:
        self._checks[check.region, check.library] = check
        return check


def _is_waiting(check: Check) -> bool:
    return check.judgement == NOT_CHECKED


def _was_compared(check: Check) -> bool:
    return check.comparison is not None


def _is_kept(check: Check) -> bool:
    return check.judgement.verdict == "keep"


def _shows_nothing(check: Check) -> bool:
    """Its comparison could not tell, for want of results and by no fault of the port's."""
    if not (found := check.comparison) or found.correct is not None:
        return False
    return found.bit_exact is not False and not (found.fallbacks or found.crashed or found.detail)


def _is_rival(check: Check) -> bool:
    return check.measurement is not None and check.judgement.verdict in ("keep", "revise")


def _has_shown_kernels(check: Check) -> bool:
    """They were timed, or their guards refuse the program's inputs."""
    return _is_rival(check) or bool(check.comparison and check.comparison.fallbacks)


def _fell_back_whole(check: Check) -> bool:
    """Or it only left a list with a copy of an array, where Python's `append` keeps the array."""
    is_whole = check.library == "cpu" and not _is_outlined(check)
    faults = {each.what for each in check.comparison.mismatches} if check.comparison else set()
    needs_python = check.judgement.limit == "fallback" or faults == {OTHER_SHARING}
    return is_whole and needs_python and not _is_kept(check)


def _is_outlined(check: Check) -> bool:
    return check.port is not None and bool(check.port.parts)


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
