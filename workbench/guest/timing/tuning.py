"""Time variants of one port, in a worker that `stopwatch.start` has set up."""

from __future__ import annotations

import functools
import gc
from typing import Any

from .. import replay
from ..cupti import layouts
from ..cupti.activity import Activity, named
from ..cupti.library import CuptiError, load_cupti
from ..messages import timing as messages
from ..messages.ports import PortFile
from ..messages.timing import Lap
from ..messages.trace import NANOSECOND_S
from .stopwatch import current_side


@messages.time_variant.handler
def time_variant(port: PortFile, calls: tuple[int, ...]) -> list[Lap]:
    current_side().port = _warmed(port, calls)
    return [_lap(index) for index in calls]


@functools.lru_cache(maxsize=2)  # the two that take turns: each holds buffers of its own
def _warmed(port: PortFile, calls: tuple[int, ...]) -> Any:
    gc.collect()
    side = current_side()
    side.port = replay.load_port(port, side.project)
    for index in calls:
        _lap(index)
    return side.port


def _lap(index: int) -> Lap:
    side, activity = current_side(), _kernel_activity()
    sample = side.run(side.fresh_call(index))
    if failure := sample.raised or sample.fell_back:
        raise RuntimeError(failure)
    kernels = named(layouts.KERNEL, activity.drain()[layouts.KERNEL]) if activity else []
    if not kernels:
        return Lap(sample.seconds, sample.seconds, sample.seconds)
    span = max(kernel.end for kernel in kernels) - min(kernel.start for kernel in kernels)
    busy = sum(kernel.end - kernel.start for kernel in kernels)
    return Lap(sample.seconds, busy * NANOSECOND_S, span * NANOSECOND_S)


@functools.cache
def _kernel_activity() -> Activity | None:
    try:
        return Activity(load_cupti(), [layouts.KERNEL])
    except CuptiError:
        return None
