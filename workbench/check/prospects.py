"""What a port is likely to give, and the most that it could, told before it is checked."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ports.facts import Value
from ports.registry import ON_OBJECTS
from workbench import units
from workbench.check.prediction import Prediction
from workbench.check.verdict import LEAST_GAIN
from workbench.record.check import Check
from workbench.record.hotspot import TimeSplit

WORTH_A_CHECK = 0.1  # of the patched program's time
# These bounds err in the unchecked port's favour.
LEAST_STARTUP_S = 0.2
PYTHON_GAIN, LIBRARY_GAIN = 300.0, 15.0  # of compiled code, on each core
GAINS_ON_OBJECTS = 10.0, 2.0  # the same two, on the one core that such a port has
# Of a port that is not written yet.
DEVICES = {"cpu": "cpu", ON_OBJECTS: "cpu", "cuda": "gpu", "numba-cuda": "gpu", "cupy": "gpu"}
MUCH_DATA = 2**16  # elements; with fewer, a `cpu` port mostly wins, and is quicker to check


class Rival(NamedTuple):
    """A correct port that was timed."""

    check: Check
    prediction: Prediction


def likeliest_first(
    libraries: Sequence[str], values: Sequence[Value], split: TimeSplit, has_gpu: bool
) -> list[str]:
    """For code that is given these values. A library that comes twice is first taken only whole.

    Outlining code with dicts, or with classes of the user's, takes long and often fails.
    """
    is_wide = largest_array(values) >= MUCH_DATA
    on_arrays = is_wide and split.python_s < sum(split.library_s.values())
    first = ["cuda", *["cupy"] * on_arrays] if is_wide and has_gpu else ["cpu", "cuda"]
    last = [ON_OBJECTS, *["cupy"] * ("cuda" in libraries)]
    order = [*first, *(each for each in libraries if each not in last), *last]
    order = [each for each in dict.fromkeys(order) if each in libraries]
    if on_arrays:
        return [each for each in order if each != ON_OBJECTS]
    has_objects = any(v.kind == "mapping" or (v.kind == "class" and v.bases) for v in values)
    if has_objects and ON_OBJECTS in order[1:]:
        order.remove(ON_OBJECTS)
        return [order[0], ON_OBJECTS, *order]
    return order


def largest_array(values: Iterable[Value]) -> int:
    """In elements. A list is no array: a GPU port would have to convert it in each call."""
    shapes = (each.shape or () for each in values if each.kind not in ("sequence", "mapping"))
    return max(map(math.prod, shapes), default=0)


def share_in_python(check: Check) -> float:
    """Of its region's time, what a port leaves there. It errs high."""
    return sum(blocker.share for blocker in check.blockers)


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
    cores = len(os.sched_getaffinity(0))
    python_gain, library_gain = cores * PYTHON_GAIN, cores * LIBRARY_GAIN
    if draft.library == ON_OBJECTS:
        startup_s, (python_gain, library_gain) = 0.0, GAINS_ON_OBJECTS
    return startup_s + region_s * (share / library_gain + (1 - share) / python_gain)
