"""Faults in how data moves between host and device."""

import bisect
import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator

from workbench import units
from workbench.guest.messages.trace import NANOSECOND_S, Copy
from workbench.record.trace import TraceFinding
from workbench.trace.faults.evidence import (
    COSTLY_ONCE_S,
    LONG_GAP_NS,
    LOOP_COUNT,
    REPEATED,
    by_line,
    call_behind,
    finding,
    idle_after_s,
    total_s,
)
from workbench.trace.intervals import covered_s
from workbench.trace.process import Process

LARGE_COPY_BYTES = 1 << 20  # from here on, bandwidth counts for more than latency
ARRAY_BYTES = 4096
OVERLAP_SHARE = 0.1
SCALAR_BYTES = 16
RETURNING_SHARE = 0.1  # of the pages that go up, from which they go back and forth


def copies_in_a_loop(process: Process) -> Iterator[TraceFinding]:
    for way, words in (("d2h", "to the host"), ("h2d", "to the device")):
        small = [c for c in process.copies if c.kind == way and c.size < LARGE_COPY_BYTES]
        for copies in by_line(process, small):
            if len(copies) < LOOP_COUNT:
                continue
            idle_s = idle_after_s(process, (c.end if way == "d2h" else c.start - 1 for c in copies))
            if way == "d2h" and (bound := _dependent_launches(process, copies, idle_s)):
                yield bound
                continue
            size = units.size(statistics.median(copy.size for copy in copies))
            yield finding(
                process, copies, "copy-in-loop", f"Small copies {words} in a loop",
                total_s(copies) + idle_s,
                f"{len(copies):,} copies of {size} {words}. "
                f"The GPU stands idle for {units.seconds(idle_s)} around them.",
                "Keep the values on the device and fetch them once, after the loop: `.item()`, "
                "`float()` and `if` on a device value each wait for the GPU."
                if way == "d2h"
                else "Copy all the values up once, before the loop, and index them on the device.",
            )  # fmt: skip


def _dependent_launches(process: Process, reads: list[Copy], idle_s: float) -> TraceFinding | None:
    """If the host reads one number between launches, and the round trips outlast the kernels."""
    between = [k for k in process.launches if reads[0].start < k.start < reads[-1].start]
    is_bound = total_s(between) < idle_s < len(reads) * LONG_GAP_NS * NANOSECOND_S
    if not is_bound or len(between) < len(reads) - 1 or any(c.size > SCALAR_BYTES for c in reads):
        return None
    return finding(
        process, reads, "copy-in-loop", "Each launch waits for a result",
        total_s(reads) + idle_s,
        f"The host reads a number {len(reads):,} times between launches. The kernels take "
        f"{units.seconds(total_s(between))}, and the GPU waits {units.seconds(idle_s)} for them.",
        "If the number decides what runs next, decide on the device: test it only every few "
        "rounds, use a CUDA graph with a conditional WHILE node, or launch from a kernel. "
        "`gpubench run --with cuda` tries the loop as one kernel. If it is only reported, keep the "
        "values on the device and fetch them after the loop.",
    )  # fmt: skip


def page_migration(process: Process) -> Iterator[TraceFinding]:
    """By the line of the kernel that was running, or had run last, as the pages moved."""
    starts, moved = [launch.start for launch in process.launches], defaultdict(list)
    for pages in process.migrations if starts else ():
        launch = process.launches[max(0, bisect.bisect(starts, pages.start) - 1)]
        moved[process.line_of(process.call_of(launch))].append((launch, pages))
    for launches, migrations in (zip(*pairs, strict=True) for pairs in moved.values()):
        up = sum(pages.size for pages in migrations if pages.to_device)
        down = sum(pages.size for pages in migrations) - up
        yield finding(
            process, launches, "page-migration", "Managed memory moves page by page",
            covered_s(migrations),
            f"The driver moves {units.size(up)} to the device and {units.size(down)} to the host, "
            f"in {len(migrations):,} pieces, during and after this line's kernels.",
            "The pages go back and forth. Keep host code off these arrays between kernels, or, if "
            "they outgrow the GPU's memory, work through them in pieces."
            if down > RETURNING_SHARE * up
            else "Allocate in device memory, or call cudaMemPrefetchAsync before the kernel.",
        )  # fmt: skip


def round_trips(process: Process) -> Iterator[TraceFinding]:
    """Uploads of data that has crossed the bus before, or of what the host just made from it."""
    arrays = [copy for copy in _transfers(process) if copy.size >= ARRAY_BYTES]
    earlier = {**_detours(process, arrays), **_seen_before(process, arrays)}
    for uploads in by_line(process, (copy for copy in arrays if copy.correlation in earlier)):
        if len(uploads) < REPEATED:
            continue
        downloads = {
            copy.correlation: copy
            for copy in (earlier[upload.correlation] for upload in uploads)
            if copy.kind == "d2h"
        }
        source = process.line_of(process.call_of(earlier[uploads[-1].correlation]))
        history = "came down" if downloads else "already went up"
        history += f" at {source.file}:{source.number}" if source else ""
        idle_s = idle_after_s(process, (upload.start - 1 for upload in uploads))
        yield finding(
            process, uploads, "round-trip", "The same data crosses the bus again",
            total_s([*uploads, *downloads.values()]) + idle_s,
            f"{len(uploads):,} uploads, {units.size(sum(copy.size for copy in uploads))} in all, "
            f"of data that {history}.",
            "Keep the array on the device between steps, and do any work on it there.",
        )  # fmt: skip


def pageable_copies(process: Process) -> Iterator[TraceFinding]:
    large = (copy for copy in _transfers(process) if copy.size >= LARGE_COPY_BYTES)
    staging_s = _staging_seconds(process)
    # No host copies as fast as the bus does, so a shorter delay was something else.
    slow = (c for c in large if c.pageable or staging_s.get(c.correlation, 0.0) > c.seconds)
    for copies in by_line(process, slow):
        # The driver stages such a copy on the host, so the call can outlast the copy itself.
        calls = filter(None, (call_behind(process, copy) for copy in copies))
        seconds, size = max(total_s(copies), total_s(calls)), sum(copy.size for copy in copies)
        seconds += sum(staging_s.get(copy.correlation, 0.0) for copy in copies)
        if len(copies) < REPEATED and seconds < COSTLY_ONCE_S:
            continue
        yield finding(
            process, copies, "pageable-copy", "Copies from or to pageable memory", seconds,
            f"{units.size(size)} at {size / seconds / 1e9:.1f} GB/s. Copies: {len(copies):,}.",
            "Reuse a pinned buffer: cupyx.empty_pinned, numba.cuda.pinned_array or "
            "Tensor.pin_memory.",
        )  # fmt: skip


def missed_overlap(process: Process) -> Iterator[TraceFinding]:
    """Large copies and kernels that take turns, though the device can do both at once."""
    large = [copy for copy in _transfers(process) if copy.size >= LARGE_COPY_BYTES]
    repeated = [group for group in by_line(process, large) if len(group) > REPEATED]
    if not repeated:
        return
    copies = [copy for group in repeated for copy in group]
    first, last = min(copy.start for copy in copies), max(copy.end for copy in copies)
    launches = [launch for launch in process.launches if first < launch.start < last]
    copy_s, kernel_s = covered_s(copies), covered_s(launches)
    overlap_s = max(0.0, copy_s + kernel_s - covered_s([*copies, *launches]))
    possible_s = min(copy_s, kernel_s)
    if possible_s > OVERLAP_SHARE * (copy_s + kernel_s) and overlap_s < OVERLAP_SHARE * possible_s:
        yield finding(
            process, max(repeated, key=total_s), "no-overlap", "Copies and kernels take turns",
            possible_s - overlap_s,
            f"Copies take {units.seconds(copy_s)} and kernels {units.seconds(kernel_s)}, "
            f"and they overlap for {units.seconds(overlap_s)}.",
            "If the pieces are independent, alternate between two streams with pinned buffers, "
            "so that one piece is copied while another is computed.",
        )  # fmt: skip


def _transfers(process: Process) -> list[Copy]:
    return [copy for copy in process.copies if copy.kind in ("h2d", "d2h")]


def _staging_seconds(process: Process) -> dict[int, float]:
    """CuPy asks whether an array is pinned, and if not, copies it to a pinned buffer of its own.

    By correlation, the time between that question and the upload in the same Python operation.
    """
    calls = (call for call in process.calls if call.kind != "allocate")
    return {
        upload.correlation: (upload.start - asked.end) * NANOSECOND_S
        for asked, upload in itertools.pairwise(calls)
        if (asked.kind, upload.kind, asked.site) == ("inspect", "upload", upload.site)
    }


def _seen_before(process: Process, copies: list[Copy]) -> dict[int, Copy]:
    """For each upload, by correlation, the last copy that had the same contents."""
    last: dict[tuple[int, int], Copy] = {}
    earlier = {}
    for copy in copies:
        call = process.call_of(copy)
        # A download to pinned memory may not have arrived when its fingerprint is taken.
        if call and call.detail and (copy.kind == "h2d" or copy.pageable):
            if copy.kind == "h2d" and (copy.size, call.detail) in last:
                earlier[copy.correlation] = last[copy.size, call.detail]
            last[copy.size, call.detail] = copy
    return earlier


def _detours(process: Process, copies: list[Copy]) -> dict[int, Copy]:
    """For lines whose every upload directly follows a download of its size, those downloads.

    A line that streams new pieces through the device differs in that its first upload does not.
    """
    starts = [launch.start for launch in process.launches]
    follows = {
        up.correlation: down
        for down, up in itertools.pairwise(copies)
        if (down.kind, up.kind, down.size) == ("d2h", "h2d", up.size)
        and bisect.bisect(starts, down.start) == bisect.bisect(starts, up.start)
    }
    lines = by_line(process, (copy for copy in copies if copy.kind == "h2d"))
    return {
        up.correlation: follows[up.correlation]
        for uploads in lines
        if all(up.correlation in follows for up in uploads)
        for up in uploads
    }
