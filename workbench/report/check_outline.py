"""What a report says about a hotspot's ports."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from ports.port import Blocker, LineNote
from workbench.profile.notebook import notebook_of
from workbench.record.check import Check, region_name
from workbench.record.comparison import Comparison, Mismatch
from workbench.record.measurement import Breakdown, Measurement, Timing
from workbench.report.blocks import Block, Fields, Heading, Listing, Table
from workbench.report.phrases import blocker_text, main_blockers, verdict_word
from workbench.units import UNKNOWN, percent, ratio, seconds, size

SHOWN_MISMATCHES = 3
SHOWN_BLOCKERS = 12
SHOWN_KERNELS = 6
KERNEL_NAME_WIDTH = 24
PLACES = {"": "", "gpu": "on the GPU", "cpu": "compiled", "python": "in Python"}
METHODS = {
    "cupti": "CUPTI",
    "cuda-events": "CUDA events (CUPTI was not available, so hidden copies are not seen)",
    "port-log": "the port's own log of its copies and kernels",
    "host-clock": "the host's clock",
}


def race_blocks(checks: Sequence[Check]) -> Iterator[Block]:
    if not checks:
        return
    columns = ("Port", "Verdict", "Correct", "Ran on", "Original", "Ported", "Call", "Program")
    yield Table(columns, [_race_row(check) for check in checks])
    # Ports that were not run often share one cause, such as a missing GPU.
    by_reason: dict[str, list[str]] = {}
    for check in checks:
        if check.comparison is None:
            reason = " ".join(filter(None, [check.judgement.reason, check.judgement.next_step]))
            by_reason.setdefault(reason, []).append(_entrant(check))
    yield Fields([(", ".join(names), reason) for reason, names in by_reason.items()])
    if blockers := main_blockers(checks):
        yield blocker_table(blockers)


def blocker_table(blockers: Sequence[Blocker]) -> Table:
    rows = [
        (f"{PurePath(each.file).name}:{each.line}", f"{each.share:.0%}", blocker_text(each))
        for each in blockers[:SHOWN_BLOCKERS]
    ]
    if rest := blockers[SHOWN_BLOCKERS:]:
        rows.append(
            (f"{len(rest)} more", f"{sum(each.share for each in rest):.0%}", "in the JSON report")
        )
    return Table(("Stays in Python", "Time", "Why, and what to change"), rows)


def check_blocks(check: Check, *, in_full: bool) -> Iterator[Block]:
    judgement, comparison, measurement = check.judgement, check.comparison, check.measurement
    yield Heading(3, f"{check.library} port of {region_name(check.region)}: {judgement.verdict}")
    rows = [("Why", judgement.reason)]
    rows += [("Limited by", judgement.limit)] if judgement.limit else []
    rows += [("Next", judgement.next_step)] if judgement.next_step else []
    if comparison:
        rows += _comparison_rows(comparison, judgement.reason, in_full)
    rows += [("Tuning", check.tuning.summary)] if check.tuning else []
    if measurement and in_full:
        rows += _measurement_rows(check, measurement)
    if measurement:
        rows += [("Not on the GPU", fallback) for fallback in measurement.fallbacks]
        rows += [("Warning", warning) for warning in measurement.warnings]
    if check.port and in_full:
        rows += _note_rows(check.port.notes)
    yield Fields([*rows, ("Source", check.source or UNKNOWN)])
    if comparison and comparison.detail:
        yield Listing("What the worker said", comparison.detail)
    if measurement and measurement.breakdown and measurement.ran_on != "cpu":
        yield _breakdown_table(measurement.breakdown)
    if measurement and measurement.kernels and in_full:
        yield from _kernel_blocks(measurement)


def _entrant(check: Check) -> str:
    """Its library, and its line if it stands in for a loop around or inside the hotspot."""
    region = check.region
    is_hotspot = check.hotspot == f"{region.file}:{region.first_line}"
    place = f"{region.file}:" if notebook_of(region.file) else "line "
    return check.library if is_hotspot else f"{check.library} ({place}{region.first_line})"


def _race_row(check: Check) -> tuple[str, ...]:
    judgement, measurement = check.judgement, check.measurement
    correct = check.comparison.correct if check.comparison else None
    is_sample = check.comparison and check.comparison.is_other_sample
    program = judgement.program_speedup
    estimate = f"{ratio(program.predicted)} est." if program.predicted else UNKNOWN
    return (
        _entrant(check),
        verdict_word(check),
        {True: "other sample" if is_sample else "yes", False: "NO", None: UNKNOWN}[correct],
        (measurement.ran_on if measurement else None) or UNKNOWN,
        seconds(measurement.original.median_s if measurement else None),
        seconds(measurement.port.median_s if measurement else None),
        ratio(judgement.speedup),
        ratio(program.measured) if program.measured else estimate,
    )


def _note_rows(notes: Sequence[LineNote]) -> Iterator[tuple[str, str]]:
    for (file, text), alike in groupby(notes, lambda note: (note.file, _note_text(note))):
        first, *rest = (note.line for note in alike)
        yield f"{PurePath(file).name}:{first}" + (f"-{rest[-1]}" if rest else ""), text


def _note_text(note: LineNote) -> str:
    how = f"{note.kind}: {note.text}" if note.text and note.place != "python" else ""
    return ", ".join(filter(None, [PLACES[note.place], how, note.transfer]))


def _comparison_rows(comparison: Comparison, said: str, in_full: bool) -> list[tuple[str, str]]:
    rows = [] if comparison.summary in said else [("Answer", comparison.summary)]
    if comparison.tolerance and in_full:
        rows.append(("Tolerance", comparison.tolerance))
    if in_full:
        rows += [("Guard held", guard) for guard in comparison.guards_held]
        rows += [("Told nothing", case) for case in comparison.skipped]
    rows += [("Rule", rule) for rule in comparison.rules]
    rows += [("Fell back", fallback) for fallback in comparison.fallbacks]
    for mismatch in comparison.mismatches[:SHOWN_MISMATCHES]:
        rows.append(("Mismatch", _mismatch(mismatch)))
        if bins := [f"{item.label}: {item.count:,}" for item in mismatch.histogram if item.count]:
            rows.append(("Errors", "; ".join(bins)))
    return rows


def _mismatch(mismatch: Mismatch) -> str:
    parts = [f"{mismatch.where} ({mismatch.case}): {mismatch.what}"]
    if mismatch.max_abs_error is not None:
        parts.append(f"by up to {mismatch.max_abs_error:.3g}")
    if mismatch.max_rel_error is not None:
        parts.append(f"{mismatch.max_rel_error:.3g} relative")
    if mismatch.expected is not None:
        parts.append(f"expected {mismatch.expected}, got {mismatch.actual}")
    return "; ".join(parts)


def _measurement_rows(check: Check, measurement: Measurement) -> list[tuple[str, str]]:
    rows = [("Original", _timing(measurement.original)), ("Port", _timing(measurement.port))]
    if measurement.breakdown and measurement.ran_on == "cpu":
        rows.append(("Start-up", seconds(measurement.breakdown.startup_s)))
    if measurement.peak_device_bytes:
        rows.append(("GPU memory", f"{size(measurement.peak_device_bytes)} at its peak"))
    if (calls := check.judgement.break_even_calls) is not None:
        rows.append(("Break-even", f"start-up is paid back by call {calls:,}"))
    if (input_bytes := check.judgement.break_even_bytes) is not None:
        rows.append(("Break-even", f"faster from about {size(input_bytes)} of input"))
    return rows


def _timing(timing: Timing) -> str:
    if timing.low_s is None:
        return f"{seconds(timing.median_s)} ({timing.repeats} timed, too few for an interval)"
    interval = f"{seconds(timing.low_s)} to {seconds(timing.high_s)}"
    return f"{seconds(timing.median_s)} (median of {timing.repeats}, interval {interval})"


def _breakdown_table(parts: Breakdown) -> Table:
    rows = [
        ("Start-up (once)", parts.startup_s, None, None, None),
        ("Host to device", parts.h2d_s, parts.h2d_count, parts.h2d_bytes, parts.h2d_gb_per_s),
        ("Kernels", parts.kernel_s, parts.launches, None, None),
        ("Device to host", parts.d2h_s, parts.d2h_count, parts.d2h_bytes, parts.d2h_gb_per_s),
        ("Host (count: syncs)", parts.host_s, parts.syncs, None, None),
    ]
    return Table(
        (f"One call, by {METHODS[parts.method]}", "Time", "Count", "Bytes", "GB/s"),
        [
            (name, seconds(time_s), _number(count), size(moved), _number(rate))
            for name, time_s, count, moved, rate in rows
        ],
    )


def _kernel_blocks(measurement: Measurement) -> Iterator[Block]:
    slowest = sorted(measurement.kernels, key=lambda kernel: -kernel.time_s)[:SHOWN_KERNELS]
    yield Table(
        ("Kernel", "Time", "GB/s", "GFLOP/s", "Regs", "Shared", "Occ.", "Bound by"),
        [
            (
                kernel.name[:KERNEL_NAME_WIDTH],
                seconds(kernel.time_s),
                _of_peak(kernel.gb_per_s, measurement.peak_gb_per_s),
                _of_peak(kernel.gflop_per_s, kernel.peak_gflop_per_s),
                _number(kernel.registers),
                size(kernel.shared_bytes),
                percent(kernel.occupancy),
                kernel.bound or UNKNOWN,
            )
            for kernel in slowest
        ],
    )
    origins = dict.fromkeys(kernel.counts_from for kernel in slowest)
    yield Fields([*_peak_rows(measurement), *(("Rates", text) for text in origins if text)])


def _peak_rows(measurement: Measurement) -> Iterator[tuple[str, str]]:
    if measurement.peak_gb_per_s is not None:
        peaks = (
            f"{_number(measurement.peak_gb_per_s)} GB/s and {_number(measurement.peak_gflop_per_s)}"
            " GFLOP/s in float64, as measured on this device. Shares are of the peak at each "
            "kernel's own precision."
        )
        yield "Peaks", peaks


def _of_peak(rate: float | None, peak: float | None) -> str:
    return f"{_number(rate)} ({percent(rate / peak)})" if rate and peak else _number(rate)


def _number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return (
        f"{value:,.0f}" if value >= 100 or value == 0 or isinstance(value, int) else f"{value:.1f}"
    )
