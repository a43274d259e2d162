"""Decide which calls are timed, and how often."""

from ports.facts import RegionFacts
from workbench.check.timing.baseline import first_sample
from workbench.check.timing.budget import Budget
from workbench.check.timing.medians import REPEATS_FOR_INTERVAL
from workbench.check.timing.sides import Side
from workbench.record.measurement import Timing

SMALL_NOISE = 0.03  # half an interval, as a share of its median
CLEAR_RATIO = 2.0
MIN_ROUNDS = 3
MAX_ROUNDS = 60
TRIFLE_S = 0.1  # calls this short get their interval even when the budget is spent
CLEAR_PATIENCE_S = 0.5  # how long a side is repeated to narrow its interval
CLOSE_PATIENCE_S = 4.0
INTERVAL_WORTH_S = 2.0  # what an interval may cost when the answer is clear without it


def heaviest_first(facts: RegionFacts) -> list[int]:
    weights = [call.stands_for * (call.elapsed_s or 1.0) for call in facts.calls]
    return sorted(range(len(weights)), key=lambda call: -weights[call])


def sample_each_call(original: Side, port: Side, budget: Budget) -> None:
    """One warm sample of each call on both sides. A short budget drops the lightest calls."""
    for call in heaviest_first(original.job.capture.facts):
        if port.samples and not budget.affords(port.round_s() / len(port.samples)):
            return
        port.warm_up(call)
        port.sample(call)
        first_sample(original, call)


def interleave(original: Side, port: Side, budget: Budget) -> None:
    """Take turns, so that a drift in the machine's speed falls on both sides alike."""
    for finished in range(MAX_ROUNDS):
        clear = is_clear(original.timing(), port.timing())
        sides = [side for side in (original, port) if _wants_more(side, clear, finished)]
        if not budget.affords(sum(side.round_s() for side in sides)):
            sides = [s for s in sides if noise(s.timing()) is None and s.round_s() < TRIFLE_S]
        if not sides:
            return
        for call in port.samples:
            for side in sides:
                if call not in side.first_s and side.loaded().compiles:
                    side.warm_up(call)
                side.sample(call)


def is_clear(original: Timing, port: Timing) -> bool:
    """Whether more repeats could not change which side wins."""
    faster, slower = sorted((original, port), key=lambda timing: timing.median_s)
    if faster.high_s is None or slower.low_s is None:
        return slower.median_s > CLEAR_RATIO * faster.median_s
    return slower.low_s > (1 + 2 * SMALL_NOISE) * faster.high_s


def noise(timing: Timing) -> float | None:
    if timing.low_s is None or timing.high_s is None:
        return None
    return (timing.high_s - timing.low_s) / 2 / timing.median_s


def _wants_more(side: Side, clear: bool, rounds: int) -> bool:
    spread = noise(side.timing())
    if spread is None:
        return not clear or REPEATS_FOR_INTERVAL * side.round_s() < INTERVAL_WORTH_S
    patient = side.spent_s < (CLEAR_PATIENCE_S if clear else CLOSE_PATIENCE_S)
    return patient and (spread > SMALL_NOISE or rounds < MIN_ROUNDS)
