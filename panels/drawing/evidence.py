"""The evidence under a verdict: mismatches, the break-even sweep, kernels and the roofline."""

from collections.abc import Sequence

from rich.text import Text

from panels.drawing.charts import Series, log_plot
from panels.drawing.text import Column, bar, dim, fields, paragraph, table
from workbench import units
from workbench.record.check import Judgement
from workbench.record.comparison import Comparison, HistogramBin, Mismatch
from workbench.record.measurement import KernelStats, Measurement, SweepPoint
from workbench.report.roofline import intensity_label, rate_label, roofline

PLOT_HEIGHT = 8
PLOT_WIDTH = 80
HISTOGRAM_WIDTH = 30
ANSWERS = {
    True: ("yes", "bold green"),
    False: ("no", "bold red"),
    None: ("unknown", "bold magenta"),
}
OTHER_SAMPLE = "in distribution", "bold yellow"
PLANTED = {True: "caught, so this check can fail", False: "missed", None: None}

KERNEL_COLUMNS = (
    Column("kernel"),
    Column("launches", 8, right=True),
    Column("time", 8, right=True),
    Column("regs", 4, right=True),
    Column("occup.", 6, right=True),
    Column("GB/s", 6, right=True),
    Column("bound by", 14),
)


def correctness(comparison: Comparison, already_said: str, width: int) -> list[Text]:
    summary = "" if comparison.summary in already_said else comparison.summary
    compared = f"{comparison.values:,} values; sets of inputs: {comparison.cases}"
    answer = OTHER_SAMPLE if comparison.is_other_sample else ANSWERS[comparison.correct]
    lines = paragraph(summary, width, Text.assemble(answer, "  "))
    lines += fields(
        [
            ("compared", compared if comparison.cases else None),
            ("tolerance", comparison.tolerance),
            ("planted error", PLANTED[comparison.planted_error_caught]),
            *(("under the rule", rule) for rule in comparison.rules),
            *(("fell back", fallback) for fallback in comparison.fallbacks),
            *(("a guard held", guard) for guard in comparison.guards_held),
            *(("skipped", skipped) for skipped in comparison.skipped),
        ],
        width,
    )
    for mismatch in comparison.mismatches:
        lines += [Text(), *_mismatch(mismatch, width)]
    return lines + (paragraph(dim(comparison.detail), width) if comparison.detail else [])


def _mismatch(mismatch: Mismatch, width: int) -> list[Text]:
    title = Text.assemble((mismatch.where, "bold"), f" in {mismatch.case}: {mismatch.what}")
    count, total = mismatch.count, mismatch.total
    figures = [
        ("expected", mismatch.expected),
        ("got", mismatch.actual),
        ("differing", f"{count:,} of {total:,}" if count and total else None),
        ("largest error", _figure(mismatch.max_abs_error)),
        ("largest relative", _figure(mismatch.max_rel_error)),
    ]
    return [
        *paragraph(title, width, Text.assemble(("✘ ", "bold red"))),
        *fields([(f"  {label}", value) for label, value in figures], width),
        *([dim("  elements by relative error:")] if mismatch.histogram else []),
        *_histogram(mismatch.histogram),
    ]


def _figure(value: float | None) -> str | None:
    return None if value is None else f"{value:.3g}"


def _histogram(bins: Sequence[HistogramBin]) -> list[Text]:
    tallest = max((one.count for one in bins), default=0) or 1
    indent = max((len(one.label) for one in bins), default=0) + 2
    return [
        Text.assemble(
            dim(f"{one.label:>{indent}} │"),
            bar(one.count / tallest, HISTOGRAM_WIDTH, "red"),
            f" {one.count:,}",
        )
        for one in bins
    ]


def break_even(judgement: Judgement, sweep: Sequence[SweepPoint], width: int) -> list[Text]:
    calls, size = judgement.break_even_calls, judgement.break_even_bytes
    lines = fields(
        [
            ("calls that repay the start-up", None if calls is None else f"{calls:,}"),
            ("input from which the port wins", None if size is None else units.size(size)),
        ],
        width,
    )
    points = [
        point for point in sweep if min(point.input_bytes, point.original_s, point.port_s) > 0
    ]
    if len(points) < 2:
        return lines
    original = [(point.input_bytes, point.original_s) for point in points]
    port = [(point.input_bytes, point.port_s) for point in points]
    series = [
        Series("original", "o", "yellow", original, joined=True),
        Series("port", "x", "green", port, joined=True),
    ]
    return lines + log_plot(series, units.size, units.seconds, min(width, PLOT_WIDTH), PLOT_HEIGHT)


def kernels(stats: Sequence[KernelStats], width: int) -> list[Text]:
    rows = [
        [
            kernel.name,
            f"{kernel.launches:,}",
            units.seconds(kernel.time_s),
            units.UNKNOWN if kernel.registers is None else str(kernel.registers),
            units.percent(kernel.occupancy),
            units.UNKNOWN if kernel.gb_per_s is None else f"{kernel.gb_per_s:,.0f}",
            kernel.bound or units.UNKNOWN,
        ]
        for kernel in stats
    ]
    sources = dict.fromkeys(kernel.counts_from for kernel in stats if kernel.counts_from)
    notes = [line for source in sources for line in paragraph(dim(source), width)]
    return table(KERNEL_COLUMNS, rows, width) + notes


def roofline_plot(measurement: Measurement, width: int) -> list[Text]:
    if (found := roofline(measurement)) is None:
        return []
    series = [
        Series("the device's limit", "·", "cyan", found.roof, True),
        Series("kernel", "●", "green", found.kernels),
    ]
    return log_plot(series, intensity_label, rate_label, min(width, PLOT_WIDTH), PLOT_HEIGHT)
