"""Which of a hotspot's ports are checked, and in what order, so that a short budget finds the best.

A comparison is never cut short. So the budget is kept by not starting one: once a port is kept,
the ports that there is no time for stay unverified.
"""

from collections.abc import Sequence

from ports.facts import Region
from ports.registry import OUTLINED
from workbench.check.evaluator import PortEvaluator
from workbench.check.timing.budget import Budget
from workbench.findings import best_first
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.hotspot import Hotspot

FAVOURITE = "cuda"  # where it applies, it fuses the most and starts the soonest
FRONT_RUNNERS = 2  # checked before a caller is, which may take the rest of the budget
# When a port spends this part of the ported program's time outside kernels, keeping the data on
# the device between its calls is worth a try.
OVERHEAD_TO_WIDEN = 0.1


class Race:
    """`caller` is the loop that enters the hotspot again and again, if there is one."""

    def __init__(
        self, evaluator: PortEvaluator, hotspot: Hotspot, caller: Region | None, budget: Budget
    ) -> None:
        self._evaluator = evaluator
        self._hotspot = hotspot
        self._caller = caller
        self._budget = budget
        self._checks: dict[tuple[Region, str], Check] = {}
        # The caller's first port waits for a replay of the whole loop, which its others share.
        replay_s = (caller and evaluator.seconds_in(caller)) or 0.0
        self._caller_fits = budget.affords(replay_s)
        self._reserved_s = replay_s if self._caller_fits else 0.0

    def run(
        self, libraries: Sequence[str], region: Region, loops: Sequence[Region], named: bool
    ) -> list[Check]:
        """`loops` are hot inside `region`. Libraries that the user `named` are never left out."""
        libraries = sorted(dict.fromkeys(libraries), key=lambda library: library != FAVOURITE)
        drafts = self._draft(region, libraries)
        if loop := _loop_without_refusal(drafts, loops):
            # An outlined port has that loop in it already, so its library tries that first.
            drafts = list(filter(_is_outlined, drafts))
            drafts += self._draft(
                loop, [each for each in libraries if not drafts or each != OUTLINED]
            )
        waiting = list(filter(_is_waiting, drafts))
        for heat, callers in ((waiting[:FRONT_RUNNERS], 1), (waiting[FRONT_RUNNERS:], None)):
            for draft in heat:
                self._enter(draft, named or self._budget.left_s > 0 or not self._has_winner())
            self._reserved_s = 0.0
            self._try_caller(self._held_back(region)[:callers])
        if loops and any(map(_is_outlined, waiting)) and not self._is_correct(OUTLINED):
            # The code around the loop may read the clock, say, so that no two calls agree.
            for draft in filter(_is_waiting, self._draft(loop or loops[0], [OUTLINED])):
                self._enter(draft, named or not self._has_winner())
        return best_first(list(self._checks.values()))

    def _draft(self, region: Region, libraries: Sequence[str]) -> list[Check]:
        new = [library for library in libraries if (region, library) not in self._checks]
        return [self._noted(self._evaluator.draft(self._hotspot, region, each)) for each in new]

    def _enter(self, draft: Check, has_time: bool) -> None:
        if not has_time:
            self._noted(self._evaluator.leave_out(draft))
            return
        is_last = sum(map(_is_waiting, self._checks.values())) == 1
        budget = self._budget.part(self._budget.left_s - self._reserved_s)
        self._noted(self._evaluator.check(draft, budget, 1.0 if is_last else 0.5))

    def _try_caller(self, libraries: Sequence[str]) -> None:
        if self._caller is None:
            return
        for draft in filter(_is_waiting, self._draft(self._caller, libraries)):
            is_first = not any(
                c.comparison for c in self._checks.values() if c.region == draft.region
            )
            has_time = self._caller_fits and self._budget.left_s > 0
            self._enter(draft, has_time or (is_first and not self._has_winner()))

    def _held_back(self, region: Region) -> list[str]:
        checks = best_first([check for check in self._checks.values() if check.region == region])
        return [check.library for check in checks if _gains_from_caller(self._hotspot, check)]

    def _has_winner(self) -> bool:
        return any(check.judgement.verdict == "keep" for check in self._checks.values())

    def _is_correct(self, library: str) -> bool:
        checks = (check for check in self._checks.values() if check.library == library)
        return any(check.comparison and check.comparison.correct for check in checks)

    def _noted(self, check: Check) -> Check:
        self._checks[check.region, check.library] = check
        return check


def _is_waiting(check: Check) -> bool:
    return check.judgement == NOT_CHECKED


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
    """Whether a correct GPU port is held back by being entered once per call."""
    measurement = check.measurement
    if measurement is None or check.port is None or check.port.mode != "function":
        return False
    if measurement.ran_on == "cpu" or check.judgement.verdict not in ("keep", "revise"):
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
