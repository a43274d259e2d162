"""Time variants of one port, in a worker that `stopwatch.start` has set up."""

from __future__ import annotations

import functools
import gc
import json
from typing import Any

from .. import replay
from ..cupti import layouts
from ..cupti.activity import Activity, named
from ..cupti.library import CuptiError, load_cupti
from .stopwatch import current_side

NANOSECOND_S = 1e-9


def time_variant(port: dict[str, Any], calls: list[int]) -> list[dict[str, float]]:
    """One warm run of each call, in the shape of `workbench.check.tuning.bench.Lap`."""
    current_side().port = _warmed(json.dumps(port), tuple(calls))
    return [_lap(index) for index in calls]


@functools.lru_cache(maxsize=2)  # the two that take turns: each holds buffers of its own
def _warmed(spec: str, calls: tuple[int, ...]) -> Any:
    gc.collect()
    side = current_side()
    side.port = replay.load_port(json.loads(spec), side.project)
    for index in calls:
        _lap(index)
    return side.port


def _lap(index: int) -> dict[str, float]:
    side, activity = current_side(), _kernel_activity()
    sample = side.run(side.fresh_call(index))
    if failure := sample.get("raised") or sample.get("fell_back"):
        raise RuntimeError(failure)
    kernels = named(layouts.KERNEL, activity.drain()[layouts.KERNEL]) if activity else []
    if not kernels:
        return dict.fromkeys(("call_s", "kernel_s", "span_s"), sample["seconds"])
    span = max(kernel.end for kernel in kernels) - min(kernel.start for kernel in kernels)
    return {
        "call_s": sample["seconds"],
        "kernel_s": sum(kernel.end - kernel.start for kernel in kernels) * NANOSECOND_S,
        "span_s": span * NANOSECOND_S,
    }


@functools.cache
def _kernel_activity() -> Activity | None:
    try:
        return Activity(load_cupti(), [layouts.KERNEL])
    except CuptiError:
        return None
