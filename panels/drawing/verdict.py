"""A check: its verdict, the two timings side by side, and the evidence behind them."""

from collections.abc import Sequence

from rich.text import Text

from panels.drawing.evidence import break_even, correctness, kernels, roofline_plot
from panels.drawing.text import (
    Cell,
    Column,
    Part,
    bar,
    dim,
    fields,
    fit,
    half,
    paragraph,
    section,
    side_by_side,
    stacked_bar,
    swatch,
)
from ports.source.project import Project
from workbench import units
from workbench.profile.notebook import place, with_places
from workbench.record.check import Check
from workbench.record.measurement import Breakdown, Measurement, Timing
from workbench.report.check_outline import METHODS
from workbench.report.phrases import blocker_text, timed_unit, verdict_word

BADGES = {
    "keep": ("✔ keep", "bold green"),
    "revise": ("~ revise", "bold yellow"),
    "reject": ("✘ reject", "bold red"),
    "unverified": ("? unverified", "bold magenta"),
}
DEVICES = {"gpu": ", on the GPU", "cpu": ", on the CPU", "mixed": ", on GPU and CPU", None: ""}
TWO_COLUMN_WIDTH = 150

RACE_COLUMNS = (
    Column("port", most=20, names=True),
    Column("verdict", 12),
    Column("original", 8, right=True),
    Column("ported", 8, right=True),
    Column("a call", 7, right=True),
    Column("program", 11, right=True),
    Column("limit", 9),
)


def badge(check: Check) -> Text:
    word = verdict_word(check)
    return Text.assemble(BADGES.get(word, (f"- {word}", "dim")))


def port_name(check: Check) -> str:
    region = check.region
    elsewhere = check.hotspot != f"{region.file}:{region.first_line}"
    return f"{check.library} (line {region.first_line})" if elsewhere else check.library


def race_cells(check: Check) -> list[Cell]:
    judgement, measurement = check.judgement, check.measurement
    program = judgement.program_speedup
    estimate = f"{units.ratio(program.predicted)} est."
    return [
        port_name(check),
        badge(check),
        units.seconds(measurement.original.median_s if measurement else None),
        units.seconds(measurement.port.median_s if measurement else None),
        units.ratio(judgement.speedup),
        estimate if program.predicted and not program.measured else units.ratio(program.measured),
        judgement.limit or "",
    ]


def report(check: Check, project: Project, width: int) -> list[Text]:
    """What decides comes first. A wide terminal gets the evidence beside it instead of below."""
    if width < TWO_COLUMN_WIDTH:
        return _result(check, project, width) + _evidence(check, width)
    return side_by_side(
        _result(check, project, half(width)), _evidence(check, half(width))[1:], width
    )


def headline(check: Check, project: Project, width: int) -> list[Text]:
    return _reason(check, project, width) + _advice(check, width)


def in_brief(check: Check, project: Project, width: int) -> list[Text]:
    """Two lines, for a page that has more to show: the gains, and where a call's time goes."""
    measurement = check.measurement
    if check.source is None:
        return headline(check, project, width)
    if measurement is None or check.judgement.speedup is None:
        return _reason(check, project, width)[:2]
    parts = _stages(measurement.breakdown) if measurement.breakdown else []
    stages = [f"{part.label} {units.seconds(part.amount)}" for part in parts]
    return [
        fit(Text.assemble(badge(check), "  ", _gains(check)), width),
        *(paragraph(dim(", ".join(stages)), width) if len(stages) > 1 else ()),
    ]


def blockers(check: Check, project: Project, width: int) -> list[Text]:
    lines = []
    for blocker in check.blockers:
        where = Text.assemble((place(project, blocker.file, blocker.line), "bold"), "  ")
        share = f"{units.percent(blocker.share):>4} "
        lines += paragraph(where + Text(blocker_text(blocker)), width, share)
    return section("Stays in Python, with its share of the region's time", lines)


def _reason(check: Check, project: Project, width: int) -> list[Text]:
    refusal = check.declined
    reason = (
        f"{refusal.file}:{refusal.line}: {refusal.reason}" if refusal else check.judgement.reason
    )
    return paragraph(with_places(project, reason), width, Text.assemble(badge(check), "  "))


def _advice(check: Check, width: int) -> list[Text]:
    advice = check.judgement.next_step
    return paragraph(advice, width, fit(dim("next"), badge(check).cell_len + 2)) if advice else []


def _result(check: Check, project: Project, width: int) -> list[Text]:
    """The transfers come second, so that they show on a terminal of 24 lines."""
    lines, measurement = _reason(check, project, width), check.measurement
    if measurement and measurement.breakdown and measurement.ran_on != "cpu":
        title = f"Where one call's time goes, by {METHODS[measurement.breakdown.method]}"
        lines += section(title, _breakdown(measurement.breakdown, width))[1:]
    lines += _advice(check, width)
    if measurement:
        warnings = [
            line
            for warning in (*measurement.warnings, *measurement.fallbacks)
            for line in paragraph(Text.assemble((warning, "yellow")), width, "! ")
        ]
        lines += [Text(), *_duel(check.library, measurement, width)]
        lines += paragraph(_gains(check), width) + section("Warnings", warnings)
    if check.comparison:
        lines += section(
            "Same answer?", correctness(check.comparison, check.judgement.reason, width)
        )
    return lines + blockers(check, project, width)


def _evidence(check: Check, width: int) -> list[Text]:
    measurement = check.measurement
    if measurement is None:
        return []
    peak = measurement.peak_device_bytes
    cold_s = measurement.startup.cold_s if measurement.startup else None
    setting = [
        ("peak device memory", None if peak is None else units.size(peak)),
        ("start-up", units.seconds(measurement.startup.total_s) if measurement.startup else None),
        ("start-up, empty caches", None if cold_s is None else units.seconds(cold_s)),
        *measurement.environment.items(),
    ]
    return [
        *section("Break-even", break_even(check.judgement, measurement.sweep, width)),
        *section("Tuning", paragraph(check.tuning.summary, width) if check.tuning else []),
        *section("Kernels", kernels(measurement.kernels, width)),
        *section("Roofline", roofline_plot(measurement, width)),
        *section("Measured on", fields(setting, width)),
    ]


def _duel(library: str, measurement: Measurement, width: int) -> list[Text]:
    slowest_s = max(measurement.original.median_s, measurement.port.median_s)

    def side(name: str, timing: Timing, colour: str) -> list[Text]:
        interval = f"{units.seconds(timing.low_s)} to {units.seconds(timing.high_s)}, "
        spread = f"{interval if timing.low_s is not None else ''}n={timing.repeats}"
        return [
            Text.assemble((name, "bold")),
            Text.assemble((units.seconds(timing.median_s), f"bold {colour}"), "  ", dim(spread)),
            bar(timing.median_s / slowest_s, half(width), colour),
        ]

    return side_by_side(
        side("The original", measurement.original, "yellow"),
        side(f"The {library} port{DEVICES[measurement.ran_on]}", measurement.port, "green"),
        width,
    )


def _gains(check: Check) -> Text:
    judgement = check.judgement
    program = judgement.program_speedup
    gains = {
        f"for {timed_unit(check)}": judgement.speedup,
        "for the program (estimated)": program.predicted,
        "for the program (measured)": program.measured,
    }
    known = [
        Text.assemble((units.ratio(gain), "bold"), f" {of}") for of, gain in gains.items() if gain
    ]
    return Text(", ").join(known)


def _stages(measured: Breakdown) -> list[Part]:
    up = _traffic(measured.h2d_bytes, measured.h2d_count, measured.h2d_gb_per_s)
    down = _traffic(measured.d2h_bytes, measured.d2h_count, measured.d2h_gb_per_s)
    stages = [
        ("host to device", measured.h2d_s, up),
        ("kernels", measured.kernel_s, _counted("launches", measured.launches)),
        ("device to host", measured.d2h_s, down),
        ("host", measured.host_s, _counted("syncs", measured.syncs)),
    ]
    return [Part(label, s, detail) for label, s, detail in stages if s is not None]


def _breakdown(measured: Breakdown, width: int) -> list[Text]:
    parts = _stages(measured)
    startup = _stage(
        Text(" "), "start-up", measured.startup_s, "", "once: import, context, compile"
    )
    return [*([stacked_bar(parts, width), *_legend(parts)] if parts else []), startup]


def _legend(parts: Sequence[Part]) -> list[Text]:
    total_s = sum(part.amount for part in parts) or 1.0
    return [
        _stage(
            swatch(n), part.label, part.amount, units.percent(part.amount / total_s), part.detail
        )
        for n, part in enumerate(parts)
    ]


def _stage(mark: Text, label: str, time_s: float | None, share: str, detail: str) -> Text:
    return Text.assemble(mark, f" {label:<15}{units.seconds(time_s):>8} {share:>4}  ", dim(detail))


def _traffic(size_bytes: int | None, copies: int | None, gb_per_s: float | None) -> str:
    figures = [
        "" if size_bytes is None else units.size(size_bytes),
        _counted("copies", copies),
        "" if gb_per_s is None else f"{gb_per_s:.1f} GB/s",
    ]
    return ", ".join(filter(None, figures))


def _counted(what: str, count: int | None) -> str:
    return "" if count is None else f"{what}: {count:,}"
