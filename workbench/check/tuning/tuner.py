"""Search a correct port's knobs, and hand back the winner only if it is still correct."""

import math
import statistics
from dataclasses import dataclass

from ports.port import Port
from ports.tuning import Setting, setting_of
from workbench import units
from workbench.check.comparison import compare
from workbench.check.job import Candidate, Job
from workbench.check.timing.budget import Budget
from workbench.check.tuning.bench import Bench
from workbench.check.tuning.search import descend, wins_beyond_noise
from workbench.guest.messages.timing import Lap
from workbench.record.check import Tuning
from workbench.record.comparison import Comparison
from workbench.worker import WorkerFailed

LEAST_BUDGET_S = 4.0  # a worker and a few compilations
LEAST_KERNEL_SHARE = 0.05
SEARCH_LAPS = 3  # for each setting, of which the quickest counts
FEWEST_PAIRS, MOST_PAIRS = 3, 11  # of laps in the final
BRIEF_LAP_S = 0.3  # a longer one is steady enough without repeats
NO_ROOM = Tuning("Not tuned: the budget had no room for it. Raise --budget.")


@dataclass(frozen=True)
class Tuned:
    tuning: Tuning
    winner: tuple[Port, Comparison] | None = None


def tune(job: Job, candidate: Candidate, untuned: Comparison, budget: Budget) -> Tuned:
    """The budget is for the search. The winner's comparison is never cut short."""
    if not budget.affords(LEAST_BUDGET_S):
        return Tuned(NO_ROOM)
    job.progress.say(f"Tuning the {candidate.port.library} port")
    start = setting_of(candidate.port)
    try:
        with Bench(job, candidate, budget) as bench:
            tuning = _search(bench, candidate, start, budget)
    except WorkerFailed as failure:
        return Tuned(Tuning(f"Not tuned: {failure}."))
    if not tuning.constants:
        return Tuned(tuning)
    job.progress.say("Comparing the tuned port")
    winner = bench.variant(start | tuning.constants)
    comparison = compare(job, winner)
    new_fallbacks = [each for each in comparison.fallbacks if each not in untuned.fallbacks]
    if comparison.correct and not new_fallbacks:
        return Tuned(tuning, (winner.port, comparison))
    why = next(iter(new_fallbacks), comparison.summary)
    summary = (
        f"{_spelled(tuning.constants)} was faster, but failed its check and was dropped: {why}"
    )
    return Tuned(Tuning(summary, tuning.tried))


def _search(bench: Bench, candidate: Candidate, start: Setting, budget: Budget) -> Tuning:
    lap = min(_laps(bench, start), key=lambda lap: lap.call_s)
    if (share := lap.kernel_s / lap.call_s) < LEAST_KERNEL_SHARE:
        return Tuning(f"Not tuned: kernels take only {units.percent(share)} of a call.")

    def has_time() -> bool:
        return budget.affords((SEARCH_LAPS + 2 * FEWEST_PAIRS) * bench.lap_cost_s)

    knobs = candidate.port.knobs
    best, tried = descend(knobs, start, lambda setting: _quickest_s(bench, setting), has_time)
    if not tried:
        return NO_ROOM
    opening = f"Tried {tried} other setting{'s' * (tried > 1)} of {', '.join(start)}"
    # The best of many may only have been lucky, so it has to win again on new samples.
    untuned, tuned = _final(bench, start, best, budget) if best != start else ([], [])
    if not tuned or not wins_beyond_noise(tuned, untuned):
        return Tuning(f"{opening}. None was faster beyond noise.", tried)
    untuned_s, tuned_s = statistics.median(untuned), statistics.median(tuned)
    constants = {name: value for name, value in best.items() if value != start[name]}
    summary = (
        f"{opening}. With {_spelled(constants)} its work takes {units.seconds(tuned_s)}, not "
        f"{units.seconds(untuned_s)} ({units.ratio(untuned_s / tuned_s)}). Checked again."
    )
    return Tuning(summary, tried, constants, untuned_s, tuned_s)


def _quickest_s(bench: Bench, setting: Setting) -> float:
    """A setting that does not fit the device, crashes or hangs is endlessly slow."""
    try:
        return min(lap.span_s for lap in _laps(bench, setting))
    except WorkerFailed:
        return math.inf


def _laps(bench: Bench, setting: Setting) -> list[Lap]:
    laps = [bench.lap(setting)]
    while len(laps) < SEARCH_LAPS and laps[0].call_s < BRIEF_LAP_S:
        laps.append(bench.lap(setting))
    return laps


def _final(
    bench: Bench, start: Setting, best: Setting, budget: Budget
) -> tuple[list[float], list[float]]:
    """The two take turns, so that a drift in the machine's speed falls on both."""
    untuned: list[float] = []
    tuned: list[float] = []
    pairs = MOST_PAIRS if bench.lap_cost_s < BRIEF_LAP_S else FEWEST_PAIRS
    while len(tuned) < (pairs if budget.left_s else FEWEST_PAIRS):
        untuned.append(bench.lap(start).span_s)
        tuned.append(bench.lap(best).span_s)
    return untuned, tuned


def _spelled(constants: Setting) -> str:
    return ", ".join(f"{name} = {value}" for name, value in constants.items())
