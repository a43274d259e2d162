"""The most that a port could still give, told before it is checked."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from workbench import units
from workbench.check.prediction import Prediction
from workbench.check.verdict import LEAST_GAIN
from workbench.record.check import Check
from workbench.record.hotspot import TimeSplit

WORTH_A_CHECK = 0.1  # of the patched program's time
# These bounds err in the unchecked port's favour.
LEAST_STARTUP_S = 0.2
PYTHON_GAIN, LIBRARY_GAIN = 300.0, 15.0  # of compiled code, on each core
# Of a port that is not written yet.
DEVICES = {"cpu": "cpu", "cpu-objects": "cpu", "cuda": "gpu", "cupy": "gpu"}


class Rival(NamedTuple):
    """A correct port that was timed."""

    check: Check
    prediction: Prediction


def why_hopeless(
    draft: Check, rivals: Sequence[Rival], region_s: float | None, wall_s: float, split: TimeSplit
) -> str | None:
    """With no rival, any port is worth a measurement."""
    if not rivals or not region_s:
        return None
    least_s = max(0.0, wall_s - region_s) + _least_cost_s(draft, rivals, region_s, split)
    kept = [rival for rival in rivals if rival.check.judgement.verdict == "keep"]
    if not kept:
        return None if wall_s > LEAST_GAIN * least_s else "it cannot gain what its start-up costs"
    best = max(kept, key=lambda rival: rival.prediction.speedup)
    if least_s < (1 - WORTH_A_CHECK) * wall_s / best.prediction.speedup:
        return None
    return (
        f"it cannot beat the {best.check.library} port by {units.percent(WORTH_A_CHECK)} of the "
        "patched program's time"
    )


def _least_cost_s(
    draft: Check, rivals: Sequence[Rival], region_s: float, split: TimeSplit
) -> float:
    device = draft.port.device if draft.port else DEVICES.get(draft.library)
    alike = [each.startup_s for check, each in rivals if check.port and check.port.device == device]
    startup_s = min(alike, default=LEAST_STARTUP_S)
    if device != "cpu":
        return startup_s
    in_libraries = sum(split.library_s.values())
    share = in_libraries / (in_libraries + split.python_s or 1.0)
    on_one_core_s = region_s * (share / LIBRARY_GAIN + (1 - share) / PYTHON_GAIN)
    return startup_s + on_one_core_s / len(os.sched_getaffinity(0))
