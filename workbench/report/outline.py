"""What a report says about the run and its hotspots, in order."""

import shlex
from collections.abc import Iterable, Iterator
from functools import partial

from ports.source.project import Project
from workbench.profile.notebook import shown_line, with_places
from workbench.record.balance import Balance
from workbench.record.findings import Finding, Findings
from workbench.record.trace import GpuTrace
from workbench.report.blocks import Block, Fields, Heading, Paragraph, Table, reworded
from workbench.report.check_outline import check_blocks, race_blocks
from workbench.report.contents import Contents
from workbench.report.gauges import no_devices_reason, summarise_devices
from workbench.report.phrases import (
    advice_in_brief,
    call_signatures,
    headline,
    hotspot_name,
    time_split,
)
from workbench.units import UNKNOWN, percent, ratio, seconds, size

LISTED_HOTSPOTS = 8
LISTED_SHARE = 0.01
DETAILED_SHARE = 0.1
HOT_LINES = 4


def outline(contents: Contents) -> Iterator[Block]:
    return in_cells(_outline(contents), contents.project)


def in_cells(blocks: Iterable[Block], project: Project) -> Iterator[Block]:
    """With the places in a notebook as its cells and their lines."""
    return (reworded(block, partial(with_places, project)) for block in blocks)


def _outline(contents: Contents) -> Iterator[Block]:
    findings, project = contents.findings, contents.project
    yield Paragraph(headline(findings), strong=True)
    yield from run_blocks(contents)
    for finding in detailed(findings):
        yield from hotspot_blocks(finding, project)
        yield from race_blocks(finding.checks)
        for position, check in enumerate(finding.checks):
            if check.comparison is not None:
                yield from check_blocks(check, in_full=position == 0)


def detailed(findings: Findings) -> list[Finding]:
    """The hotspots that get a section of their own."""
    return [
        finding
        for position, finding in enumerate(findings.hotspots)
        if position == 0 or finding.checks or _is_large_and_portable(finding)
    ]


def _is_large_and_portable(finding: Finding) -> bool:
    portable = any(advice.action == "port" for advice in finding.recommendations[:1])
    return portable and (finding.hotspot.share or 0.0) >= DETAILED_SHARE


def run_blocks(contents: Contents) -> Iterator[Block]:
    findings = contents.findings
    info, profile = findings.info, findings.profile
    rows = [("Program", f"{shlex.join(info.target.argv)} ({_ending(findings)})")]
    rows += [("GPU", line) for line in _device_lines(findings)]
    rows += [("Note", note) for note in info.notes]
    rows += [
        ("Gap", f"{seconds(gap.start_s)} to {seconds(gap.end_s)} not recorded: {gap.reason}")
        for gap in profile.gaps
    ]
    yield Fields(rows)
    listed = [
        finding
        for finding in findings.hotspots[:LISTED_HOTSPOTS]
        if finding.checks or finding.hotspot.share is None or finding.hotspot.share >= LISTED_SHARE
    ]
    if listed:
        columns = ("Hotspot", "Where", "Share", "Spent in", "Advice")
        yield Table(columns, [_hotspot_row(finding) for finding in listed])
    if findings.balance:
        yield from _balance_blocks(findings.balance)
    if trace := contents.trace:
        yield from _trace_blocks(trace)


def hotspot_blocks(
    finding: Finding, project: Project, hot_lines: int = HOT_LINES
) -> Iterator[Block]:
    hotspot, facts = finding.hotspot, finding.facts
    yield Heading(2, f"{hotspot_name(hotspot)}: {seconds(hotspot.time_s)}".removesuffix(": -"))
    source = project.get(hotspot.file)
    hottest = sorted(hotspot.line_s, key=lambda line: -hotspot.line_s[line])[:hot_lines]
    if source and hottest:
        shown = [line for line in sorted(hottest) if 0 < line <= len(source.lines)]
        yield Table(
            ("Line", "Time", "Source"),
            [
                (
                    str(shown_line(source, at)),
                    seconds(hotspot.line_s[at]),
                    source.lines[at - 1].strip(),
                )
                for at in shown
            ],
        )
    rows = []
    if facts:
        count = f"{facts.calls_seen:,}" + ("" if facts.saw_every_call else " or more")
        rows.append(("Calls", f"{count}, of which {len(facts.calls)} captured"))
        rows += [
            ("Inputs", ", ".join(f"{name}: {kind}" for name, kind in signature.items()))
            for signature in call_signatures(facts)
            if signature
        ]
    # Once ports have raced, their table says more than the other reasons would.
    for position, advice in enumerate(finding.recommendations[: 1 if finding.checks else None]):
        rows.append((f"{advice.action.capitalize()}: {advice.library}", advice.reason))
        if position == 0 and advice.evidence:
            rows.append(("Evidence", "; ".join(advice.evidence)))
        if position == 0 and advice.amdahl_bound and advice.action == "port":
            rows.append(("At best", f"{ratio(advice.amdahl_bound)} for the whole program (Amdahl)"))
    raced = {check.library for check in finding.checks}
    others = [item.library for item in finding.recommendations[1:] if item.action == "port"]
    if raced and (untried := [library for library in others if library not in raced]):
        rows.append(("Not tried", f"{', '.join(untried)} (name one with --with)"))
    yield Fields(rows)


def _balance_blocks(balance: Balance) -> Iterator[Block]:
    yield Heading(2, "Ranks")
    yield Paragraph(
        f"The busiest rank computes {ratio(balance.imbalance)} as long as the mean, and "
        f"{percent(balance.communication_share)} of all time is in MPI or NCCL."
    )
    yield Table(
        ("Rank", "Computing", "MPI, NCCL", "Waiting"),
        [
            (str(it.rank), *map(seconds, (it.computing_s, it.communicating_s, it.waiting_s)))
            for it in balance.ranks
        ],
    )


def _trace_blocks(trace: GpuTrace) -> Iterator[Block]:
    yield Heading(2, "The program's own GPU work")
    rows = [("Note", note) for note in trace.notes]
    if trace.launches is not None:
        busy = f"{seconds(trace.busy_s)} of {seconds(trace.active_s)}"
        rows.append(("Traced", f"{trace.launches:,} kernel launches; the GPU was busy {busy}"))
    for found in trace.findings:
        where = f" at {found.file}:{found.line}" if found.file else ""
        rows.append((seconds(found.cost_s), f"{found.title}{where}: {found.evidence}"))
        rows.append(("Remedy", found.remedy))
    yield Fields(rows)


def _hotspot_row(finding: Finding) -> tuple[str, ...]:
    hotspot = finding.hotspot
    best = finding.checks[0] if finding.checks else None
    if best and best.comparison:
        advice = f"{best.judgement.verdict} {best.library}"
    else:
        advice = advice_in_brief(finding.recommendations[0]) if finding.recommendations else UNKNOWN
    spent_in = time_split(hotspot.split) or "not sampled"
    return hotspot.title, hotspot.location, percent(hotspot.share), spent_in, advice


def _ending(findings: Findings) -> str:
    target = findings.info.target
    if findings.live:
        return f"still running after {seconds(findings.profile.elapsed_s)}"
    if target.exit_code is None:
        return f"recorded for {seconds(target.wall_s or findings.profile.elapsed_s)}, end not seen"
    code = target.exit_code
    ending = f"killed by signal {-code}" if code < 0 else f"exit code {code}"
    return f"{seconds(target.wall_s)}, {ending}"


def _device_lines(findings: Findings) -> Iterator[str]:
    if reason := no_devices_reason(findings.profile):
        yield reason
    for device in summarise_devices(findings.profile):
        busy, own = (
            percent(None if part is None else part / 100)
            for part in (device.mean_utilisation_percent, device.mean_own_utilisation_percent)
        )
        yield (
            f"{device.name}. This program: {own} busy, up to {size(device.peak_own_used_bytes)}. "
            f"With other users: {busy} busy, up to {size(device.peak_used_bytes)} of "
            f"{size(device.total_bytes)}"
        )
