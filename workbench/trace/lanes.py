"""A process's records as lanes for a timeline."""

from collections import defaultdict

from workbench.guest.messages.trace import NANOSECOND_S, ApiCall
from workbench.record.trace import Lane, LaneKind, Span
from workbench.trace.intervals import Interval
from workbench.trace.process import Process

COPY_LANES: dict[str, tuple[LaneKind, str]] = {
    "h2d": ("h2d", "host to device"),
    "d2h": ("d2h", "device to host"),
    "copy": ("copy", "device to device"),
    "fill": ("copy", "fill"),
}
CALL_LANES: dict[str, LaneKind] = {"sync": "sync", "allocate": "allocation", "free": "allocation"}
TITLES: dict[LaneKind, str] = {
    "nvtx": "NVTX, thread {}",
    "h2d": "host to device, stream {}",
    "kernel": "kernels, stream {}",
    "copy": "device copies, stream {}",
    "d2h": "device to host, stream {}",
    "sync": "syncs, thread {}",
    "allocation": "allocations, thread {}",
}


def lanes_of(process: Process, origin_ns: int) -> list[Lane]:
    spans: dict[tuple[LaneKind, int], list[Span]] = defaultdict(list)
    origin_ns -= process.epoch_ns
    threads: dict[int, int] = defaultdict(lambda: len(threads) + 1)

    def span(name: str, when: Interval, call: ApiCall | None, size: int | None = None) -> Span:
        start_s, end_s = ((time - origin_ns) * NANOSECOND_S for time in (when.start, when.end))
        file, line = process.line_of(call) or (None, None)
        return Span(name, start_s, end_s, file, line, process.range_of(call), size)

    for launch in process.launches:
        name = process.shapes[launch.shape].name
        spans["kernel", launch.stream].append(span(name, launch, process.call_of(launch)))
    for copy in process.copies:
        kind, name = COPY_LANES[copy.kind]
        spans[kind, copy.stream].append(span(name, copy, process.call_of(copy), copy.size))
    for call in process.calls:
        if call.kind in CALL_LANES:
            lane = (CALL_LANES[call.kind], threads[call.thread])
            spans[lane].append(span(call.kind, call, call, call.detail or None))
    for thread, ranges in process.ranges.items():
        spans["nvtx", threads[thread]] = [span(each.name, each, None) for each in ranges]
    return [
        Lane(TITLES[kind].format(number), kind, process.pid, tuple(spans[kind, number]))
        for kind, number in sorted(spans, key=lambda lane: (list(TITLES).index(lane[0]), lane[1]))
    ]
