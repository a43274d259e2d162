"""See what a port's calls do on the device. This slows them, so it follows the timing."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable
from typing import Any, Literal

from .. import cuda_driver as cuda
from ..cupti import layouts
from ..cupti.activity import Activity, named
from ..cupti.library import CuptiError, load_cupti
from ..cupti.tables import device_tables
from ..messages import timing as messages
from .stopwatch import current_side, other_device

OBSERVED = (layouts.KERNEL, layouts.COPY, layouts.FILL, layouts.SYNC, layouts.MEMORY)
LONGEST_QUERY_NS = 20_000
Way = Literal["h2d", "d2h"]
# Of `ports.runtime.transfer`.
TRANSFER_FUNCTIONS: dict[str, Way] = {"upload_all": "h2d", "download_all": "d2h"}


@functools.cache
def _activity() -> Activity:
    return Activity(load_cupti(), OBSERVED)


@messages.attach_cupti.handler
def attach_cupti() -> str | None:
    try:
        _activity()
    except CuptiError as error:
        return str(error)
    return None


@messages.detach_cupti.handler
def detach_cupti() -> None:
    _activity().stop()
    _activity().drain()
    load_cupti().call("cuptiFinalize")


@messages.observe.handler
def observe(index: int, variant: int | None) -> messages.Observed:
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
    return messages.Observed(
        device=device_tables(rows),
        syncs=len(waits) - len(cuda.active_contexts()),  # less our own, before the call
        transient_bytes=_allocation_peak(named(layouts.MEMORY, rows[layouts.MEMORY])),
        dropped=activity.dropped(),
    )


@messages.observe_with_events.handler
def observe_with_events(index: int, variant: int | None) -> list[messages.Transfer]:
    side = current_side()
    namespace = vars(side.port.module)
    originals = {name: namespace[name] for name in TRANSFER_FUNCTIONS if name in namespace}
    transfers: list[tuple[Way, int, ctypes.c_void_p, ctypes.c_void_p]] = []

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
    last_ends = [None, *(after for *_, after in transfers)]
    return [
        messages.Transfer(
            way,
            size,
            cuda.seconds_between(before, after),
            None if last_end is None else cuda.seconds_between(last_end, before),
        )
        for (way, size, before, after), last_end in zip(transfers, last_ends, strict=False)
    ]


@messages.observe_with_log.handler
def observe_with_log(index: int, variant: int | None) -> list[messages.Step]:
    side, device = current_side(), other_device()
    namespace, call = vars(side.port.module), side.fresh_call(index, variant)
    originals = {name: namespace[name] for name in TRANSFER_FUNCTIONS if name in namespace}

    def logged(name: str, pairs: list[tuple[Any, Any]]) -> None:  # for HIP, CuPy makes the copies
        with device.logged(TRANSFER_FUNCTIONS[name], size=sum(host.nbytes for host, _ in pairs)):
            originals[name](pairs)

    namespace.update({name: functools.partial(logged, name) for name in originals})
    device.log = []
    try:
        side.run(call)
        return [messages.Step(*step) for step in device.log]
    finally:
        namespace.update(originals)
        device.log = None


@messages.describe_device.handler
def describe_device() -> messages.Device:
    with cuda.inside(cuda.active_contexts()[0]):
        device = cuda.current_device()
    return messages.Device(cuda.device_name(device), cuda.device_limits(device))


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
