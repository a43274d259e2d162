"""One traced process: its records, joined to the lines and NVTX ranges that they came from."""

import bisect
import functools
import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from workbench.errors import WorkbenchError
from workbench.guest.messages.trace import (
    ApiCall,
    Batch,
    Copy,
    DeviceLimits,
    DeviceWork,
    KernelShape,
    Launch,
    Line,
    Marker,
    Migration,
)
from workbench.trace.intervals import merged


class Range(NamedTuple):
    start: int
    end: int
    name: str


@dataclass
class Process:
    """Every list is in order of time."""

    pid: int
    shapes: list[KernelShape] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    migrations: list[Migration] = field(default_factory=list)
    calls: list[ApiCall] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    host_samples: list[tuple[int, int]] = field(default_factory=list)
    sites: list[Line] = field(default_factory=list)
    limits: DeviceLimits | None = None
    epoch_ns: int = 0
    notes: list[str] = field(default_factory=list)

    def call_of(self, work: DeviceWork) -> ApiCall | None:
        return self._calls_by_correlation.get(work.correlation)

    def line_at(self, site: int) -> Line | None:
        return self.sites[site] if 0 <= site < len(self.sites) else None

    def line_of(self, call: ApiCall | None) -> Line | None:
        return self.line_at(call.site) if call else None

    def range_of(self, call: ApiCall | None) -> str | None:
        """The innermost NVTX range that was open on the calling thread."""
        if call is None or call.thread not in self._innermost:
            return None
        times, names = self._innermost[call.thread]
        return names[bisect.bisect_right(times, call.start) - 1]

    @functools.cached_property
    def ranges(self) -> dict[int, list[Range]]:
        """By thread. Ranges that never ended are left out."""
        ends = {marker.range_id: marker.time for marker in self.markers if marker.name is None}
        ranges = defaultdict(list)
        for marker in self.markers:
            if marker.name is not None and marker.range_id in ends:
                ranges[marker.thread].append(Range(marker.time, ends[marker.range_id], marker.name))
        return ranges

    @functools.cached_property
    def gaps(self) -> list[tuple[int, int]]:
        """When the device was idle, between its first work and its last."""
        busy = merged([*self.launches, *self.copies])
        return [(before[1], after[0]) for before, after in itertools.pairwise(busy)]

    @functools.cached_property
    def _calls_by_correlation(self) -> dict[int, ApiCall]:
        return {call.correlation: call for call in self.calls}

    @functools.cached_property
    def _innermost(self) -> dict[int, tuple[list[int], list[str | None]]]:
        return {thread: _innermost_changes(ranges) for thread, ranges in self.ranges.items()}


def read_process(path: Path) -> Process:
    process = Process(int(path.stem))
    decoder = msgspec.json.Decoder(Batch)
    try:
        # What follows the last newline is still being written, or was cut off.
        for line in path.read_bytes().split(b"\n")[:-1]:
            _add(process, decoder.decode(line))
    except (OSError, msgspec.DecodeError) as error:
        raise WorkbenchError(
            f"Cannot read {path}: {error}. Copy the run again, or record it anew."
        ) from error
    for records in (process.launches, process.copies, process.migrations, process.calls):
        records.sort(key=lambda record: record.start)
    process.markers.sort(key=lambda marker: marker.time)
    return process


def _add(process: Process, batch: Batch) -> None:
    earlier = len(process.shapes)
    process.shapes += batch.device.shapes
    process.launches += [
        Launch(*row[:4], row.shape + earlier, row.in_graph) for row in batch.device.launches
    ]
    process.copies += batch.device.copies
    process.migrations += batch.device.migrations
    process.calls += batch.calls
    process.markers += batch.markers
    process.host_samples += batch.host_samples
    process.sites += batch.sites
    process.limits = process.limits or batch.limits
    process.epoch_ns = process.epoch_ns or batch.epoch_ns
    process.notes += batch.notes


def _innermost_changes(ranges: list[Range]) -> tuple[list[int], list[str | None]]:
    """The times at which the innermost range changes, and its name from each time on."""
    edges = sorted(
        (time, is_end, index)
        for index, span in enumerate(ranges)
        for is_end, time in enumerate((span.start, span.end))
    )
    times: list[int] = [0]
    names: list[str | None] = [None]
    still_open: dict[int, str] = {}
    for time, is_end, index in edges:
        if is_end:
            del still_open[index]
        else:
            still_open[index] = ranges[index].name
        times.append(time)
        names.append(next(reversed(still_open.values()), None))
    return times, names
