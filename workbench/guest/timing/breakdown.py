"""See what a port's calls do on the device. This slows them, so it follows the timing."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable
from typing import Any

from .. import cuda_driver as cuda
from ..cupti import layouts
from ..cupti.activity import Activity, named
from ..cupti.library import CuptiError, load_cupti
from ..cupti.tables import device_tables
from .stopwatch import current_side

OBSERVED = (layouts.KERNEL, layouts.COPY, layouts.FILL, layouts.SYNC, layouts.MEMORY)
LONGEST_QUERY_NS = 20_000
TRANSFER_FUNCTIONS = {"upload_all": "h2d", "download_all": "d2h"}  # of `ports.runtime.transfer`


@functools.cache
def _activity() -> Activity:
    return Activity(load_cupti(), OBSERVED)


def attach_cupti() -> str | None:
    """Returns why CUPTI cannot be had, if so."""
    try:
        _activity()
    except CuptiError as error:
        return str(error)
    return None


def detach_cupti() -> None:
    _activity().stop()
    _activity().drain()
    load_cupti().call("cuptiFinalize")


def observe(index: int, variant: int | None) -> dict[str, Any]:
    """One call under CUPTI, in the shape of `workbench.check.timing.breakdown.Observed`."""
    side, activity, cupti = current_side(), _activity(), load_cupti()
    call = side.fresh_call(index, variant)
    cuda.synchronize(cuda.active_contexts())
    activity.drain()
    returned_ns: list[int] = []
    side.run(call, lambda: returned_ns.append(cupti.now_ns()))
    rows = activity.drain()
    waits = [
        sync
        for sync in named(layouts.SYNC, rows[layouts.SYNC])
        if _is_wait(sync) and sync.start < returned_ns[0]
    ]
    return {
        "device": device_tables(rows),
        "syncs": len(waits) - len(cuda.active_contexts()),  # less our own, before the call
        "transient_bytes": _allocation_peak(named(layouts.MEMORY, rows[layouts.MEMORY])),
        "dropped": activity.dropped(),
    }


def observe_with_events(index: int, variant: int | None) -> dict[str, float]:
    """The second choice: events around the transfers that a generated port makes by name.

    Returns fields of `workbench.record.measurement.Breakdown`.
    """
    side = current_side()
    namespace = vars(side.port.module)
    originals = {name: namespace[name] for name in TRANSFER_FUNCTIONS if name in namespace}
    transfers: list[tuple[str, int, ctypes.c_void_p, ctypes.c_void_p]] = []

    def between_events(name: str) -> Callable[..., Any]:
        def transfer(pairs: list[tuple[Any, Any]]) -> None:
            before = cuda.record_event()
            originals[name](pairs)
            size = sum(host.nbytes for host, _ in pairs)
            transfers.append((TRANSFER_FUNCTIONS[name], size, before, cuda.record_event()))

        return transfer

    call = side.fresh_call(index, variant)
    namespace.update({name: between_events(name) for name in originals})
    try:
        with cuda.inside(cuda.active_contexts()[0]):
            side.run(call)
    finally:
        namespace.update(originals)
    return _event_totals(transfers)


def describe_device() -> dict[str, Any]:
    """In the shape of `workbench.check.timing.breakdown.Device`."""
    with cuda.inside(cuda.active_contexts()[0]):
        device = cuda.current_device()
    return {"name": cuda.device_name(device), "limits": cuda.device_limits(device)}


def _is_wait(sync: Any) -> bool:
    """CUPTI gives a wait for an event the same type as a mere look at one."""
    always = sync.type in (layouts.STREAM_SYNC, layouts.CONTEXT_SYNC)
    return always or sync.end - sync.start > LONGEST_QUERY_NS


def _allocation_peak(operations: list[Any]) -> int:
    changes = (
        operation.size if operation.operation == layouts.ALLOCATION else -operation.size
        for operation in sorted(operations, key=lambda operation: operation.time)
        if operation.memory == layouts.DEVICE_MEMORY
    )
    return max(itertools.accumulate(changes, initial=0))


def _event_totals(transfers: list[tuple[str, int, Any, Any]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for direction, size, before, after in transfers:
        figures = {"s": cuda.seconds_between(before, after), "bytes": size, "count": 1}
        for unit, figure in figures.items():
            totals[f"{direction}_{unit}"] = totals.get(f"{direction}_{unit}", 0) + figure
    if len(transfers) > 1:
        pairs = itertools.pairwise(transfers)
        totals["kernel_s"] = sum(cuda.seconds_between(one[3], other[2]) for one, other in pairs)
    return totals
