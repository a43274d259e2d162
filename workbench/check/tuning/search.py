"""Find a faster setting of a port's knobs, and tell a real gain from noise."""

from collections.abc import Callable, Sequence

from ports.port import Knob
from ports.tuning import Setting
from workbench.check.timing.medians import median_timing

LEAST_GAIN = 1.03


def descend(
    knobs: Sequence[Knob],
    start: Setting,
    seconds: Callable[[Setting], float],
    has_time: Callable[[], bool],
) -> tuple[Setting, int]:
    """The best setting found, and how many were tried beside `start`.

    One knob is turned at a time, again and again until none gains: knobs depend on each other,
    but all combinations would take too long to compile. No setting is timed twice.
    """
    best, best_s, tried = start, seconds(start), [start]
    settled = None
    while best != settled:
        settled = best
        for name, choice in ((knob.name, choice) for knob in knobs for choice in knob.choices):
            setting = {**best, name: choice}
            if setting not in tried and has_time():
                tried.append(setting)
                if (setting_s := seconds(setting)) * LEAST_GAIN < best_s:
                    best, best_s = setting, setting_s
    return best, len(tried) - 1


def wins_beyond_noise(tuned_s: Sequence[float], untuned_s: Sequence[float]) -> bool:
    """Whether the medians' intervals lie apart: or the whole ranges, of too few samples."""
    slowest_s = median_timing(tuned_s).high_s or max(tuned_s)
    quickest_s = median_timing(untuned_s).low_s or min(untuned_s)
    return slowest_s * LEAST_GAIN < quickest_s
