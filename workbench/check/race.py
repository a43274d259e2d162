"""Which of a hotspot's ports are checked, and in what order, so that a short budget finds the best.

A comparison is never cut short. So the budget is kept by not starting one: once a port is kept,
the ports that there is no time for stay unverified.
"""

from collections.abc import Sequence

from ports.facts import Region
from workbench.check.timing.budget import Budget
from workbench.check.workshop import Workshop
from workbench.findings import best_first
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.hotspot import Hotspot

FAVOURITE = "cuda"  # where it applies, it fuses the most and starts the soonest
FRONT_RUNNERS = 2  # checked before a caller is, which may take the rest of the budget
# When a port spends this part of the ported program's time outside kernels, keeping the data on
# the device between its calls is worth a try.
OVERHEAD_TO_WIDEN = 0.1


class Race:
    """Libraries that the user `named` are checked on the hotspot whatever the budget."""

    def __init__(self, workshop: Workshop, hotspot: Hotspot, budget: Budget, named: bool) -> None:
        self._workshop = workshop
        self._hotspot = hotspot
        self._budget = budget
        self._named = named
        self._checks: dict[tuple[Region, str], Check] = {}

    def run(
        self,
        libraries: Sequence[str],
        region: Region,
        caller: Region | None,
        loops: Sequence[Region],
    ) -> list[Check]:
        """`caller` is the loop that enters the hotspot's region, and `loops` are hot inside it."""
        libraries = sorted(dict.fromkeys(libraries), key=lambda library: library != FAVOURITE)
        drafts = self._draft(region, libraries)
        if loop := _loop_without_refusal(drafts, loops):
            drafts = self._draft(loop, libraries)
        for position, draft in enumerate(filter(_is_waiting, drafts), 1):
            self._enter(draft, self._named or self._budget.left_s > 0 or not self._has_winner())
            if position == FRONT_RUNNERS and caller:
                self._try_caller(caller, self._held_back(region)[:1])
        if caller:
            self._try_caller(caller, self._held_back(region))
        return best_first(list(self._checks.values()))

    def _draft(self, region: Region, libraries: Sequence[str]) -> list[Check]:
        new = [library for library in libraries if (region, library) not in self._checks]
        return [self._noted(self._workshop.draft(self._hotspot, region, each)) for each in new]

    def _enter(self, draft: Check, has_time: bool) -> None:
        if has_time:
            share = 1 / sum(map(_is_waiting, self._checks.values()))
            self._noted(self._workshop.check(draft, self._budget, share))
        else:
            self._noted(self._workshop.leave_out(draft))

    def _try_caller(self, caller: Region, libraries: Sequence[str]) -> None:
        for draft in filter(_is_waiting, self._draft(caller, libraries)):
            self._enter(draft, self._has_time_for(caller))

    def _has_time_for(self, caller: Region) -> bool:
        """Its first port waits for a replay of the whole original loop, which the others share."""
        if any(check.region == caller and check.comparison for check in self._checks.values()):
            return self._budget.left_s > 0
        replay_s = self._workshop.seconds_in(caller) or 0.0
        return self._budget.affords(replay_s) or not self._has_winner()

    def _held_back(self, region: Region) -> list[str]:
        checks = best_first([check for check in self._checks.values() if check.region == region])
        return [check.library for check in checks if _gains_from_caller(self._hotspot, check)]

    def _has_winner(self) -> bool:
        return any(check.judgement.verdict == "keep" for check in self._checks.values())

    def _noted(self, check: Check) -> Check:
        self._checks[check.region, check.library] = check
        return check


def _is_waiting(check: Check) -> bool:
    return check.judgement == NOT_CHECKED


def _loop_without_refusal(drafts: Sequence[Check], loops: Sequence[Region]) -> Region | None:
    """If every port was declined: a loop that leaves out a line at which one was."""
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
