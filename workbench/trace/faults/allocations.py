"""Faults in how device and pinned memory is taken and given back."""

import itertools
from collections.abc import Iterator

from workbench import units
from workbench.guest.messages.trace import ApiCall
from workbench.record.trace import TraceFinding
from workbench.trace.faults.evidence import LOOP_COUNT, REPEATED, by_line, finding, total_s
from workbench.trace.process import Process


def allocation_faults(process: Process) -> Iterator[TraceFinding]:
    calls = [call for call in process.calls if call.kind in ("allocate", "free")]
    frees = [call for call in calls if call.kind == "free"]
    mean_free_s = total_s(frees) / max(1, len(frees))
    after_eviction = _after_eviction(process.calls)
    for group in by_line(process, (call for call in calls if call.kind == "allocate")):
        refused = sum(call.failed for call in group)
        evictions = len({call.detail for call in group if call.correlation in after_eviction})
        freed = min(len(group), len(frees))
        cost_s = total_s(group) + freed * mean_free_s
        asked = f"{len(group):,} allocations from the driver, of up to "
        asked += units.size(max(call.detail for call in group))
        if refused or evictions >= REPEATED:
            yield finding(
                process, group, "pool-pressure", "The memory pool keeps running out", cost_s,
                f"{asked}. The driver refused {refused:,}, and the pool gave memory back "
                f"to make room for {evictions:,} different sizes.",
                "Reuse buffers of one size, drop arrays sooner, work in smaller batches, "
                "or raise the pool's limit.",
            )  # fmt: skip
        elif freed >= LOOP_COUNT:
            yield finding(
                process, group, "allocation-churn", "Memory is allocated and freed in a loop",
                cost_s,
                f"{asked}. Each free also waits for the whole GPU.",
                "Allocate once, before the loop, or leave the memory pool on and do not empty it.",
            )  # fmt: skip


def _after_eviction(calls: list[ApiCall]) -> set[int]:
    """Allocations that the very same Python operation had to free something for."""
    return {
        call.correlation
        for before, call in itertools.pairwise(calls)
        if (before.kind, call.kind, before.site) == ("free", "allocate", call.site)
    }
