"""What the rules share: grouping by line, and the device's idle time."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from workbench.guest.messages.trace import NANOSECOND_S, ApiCall, DeviceWork
from workbench.record.trace import FindingKind, TraceFinding
from workbench.trace.process import Process

REPEATED = 3
COSTLY_ONCE_S = 0.5  # what happens once and takes less is part of setting up
LOOP_COUNT = 20  # this many from one line is a loop
LONG_GAP_NS = 1_000_000  # shorter ones come from launching, longer ones from other work

Record = TypeVar("Record", bound=DeviceWork | ApiCall)


def call_behind(process: Process, record: DeviceWork | ApiCall) -> ApiCall | None:
    return record if isinstance(record, ApiCall) else process.call_of(record)


def by_line(process: Process, records: Iterable[Record]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[process.line_of(call_behind(process, record))].append(record)
    return list(groups.values())


def idle_after_s(process: Process, moments: Iterable[int]) -> float:
    """The device's idle time in the gaps that these moments fall in or just precede."""
    gaps = process.gaps
    indexes = {bisect.bisect_right(gaps, moment, key=lambda gap: gap[1]) for moment in moments}
    return sum(gaps[i][1] - gaps[i][0] for i in indexes if i < len(gaps)) * NANOSECOND_S


def total_s(records: Iterable[DeviceWork | ApiCall]) -> float:
    return sum(record.seconds for record in records)


def finding(
    process: Process,
    records: Sequence[DeviceWork | ApiCall],
    kind: FindingKind,
    title: str,
    cost_s: float,
    evidence: str,
    remedy: str,
) -> TraceFinding:
    """Placed at the line and range of a typical one of `records`."""
    call = call_behind(process, records[len(records) // 2])
    file, line = process.line_of(call) or (None, None)
    return TraceFinding(kind, title, file, line, cost_s, evidence, remedy, process.range_of(call))
