"""`--format json`. These fields are a promise to scripts: add to them, and never change one."""

from dataclasses import dataclass
from typing import Any

import msgspec

from ports.advise.advice import Recommendation
from ports.facts import Region
from ports.port import Blocker, LineNote, Refusal
from workbench.record.balance import Balance
from workbench.record.check import Check, Limit, ProgramSpeedup, Tuning, Verdict
from workbench.record.comparison import Comparison
from workbench.record.findings import Finding
from workbench.record.hotspot import Caller, TimeSplit
from workbench.record.measurement import Breakdown, Measurement, RanOn
from workbench.record.profile import Gap
from workbench.record.target import Target
from workbench.record.trace import TraceFinding
from workbench.report.contents import Contents
from workbench.report.gauges import DeviceSummary, no_devices_reason, summarise_devices
from workbench.report.phrases import call_signatures, headline

REPORT_FORMAT = 1


@dataclass(frozen=True)
class CheckReport:
    """One port of one region."""

    library: str
    region: Region
    source: str | None
    declined: Refusal | None
    correct: bool | None
    ran_on: RanOn | None
    verdict: Verdict
    limit: Limit | None
    reason: str
    next_step: str | None
    original_s: float | None
    port_s: float | None
    speedup: float | None
    program_speedup: ProgramSpeedup
    break_even_calls: int | None
    break_even_bytes: int | None
    breakdown: Breakdown | None
    notes: tuple[LineNote, ...]
    blockers: tuple[Blocker, ...]
    comparison: Comparison | None
    measurement: Measurement | None
    tuning: Tuning | None


@dataclass(frozen=True)
class HotspotReport:
    """A function, a method, or a loop at module level."""

    function: str
    file: str
    line: int
    last_line: int
    cell: int | None
    part_of: str | None
    share: float | None
    time_s: float | None
    split: TimeSplit | None
    line_s: dict[int, float]
    callers: tuple[Caller, ...]
    calls: int | None
    signatures: list[dict[str, str]]
    recommendations: tuple[Recommendation, ...]
    checks: list[CheckReport]


@dataclass(frozen=True)
class Report:
    """A gpubench run. What was not measured is null, never 0."""

    format: int
    summary: str
    target: Target
    started_at: str
    live: bool
    sampler: str
    notes: tuple[str, ...]
    gaps: list[Gap]
    environment: dict[str, str]
    devices: list[DeviceSummary]
    no_devices: str | None
    hotspots: list[HotspotReport]
    ranks: Balance | None
    gpu_findings: tuple[TraceFinding, ...] | None


def render_json(contents: Contents) -> str:
    findings, trace = contents.findings, contents.trace
    info = findings.info
    report = Report(
        format=REPORT_FORMAT,
        summary=headline(findings),
        target=info.target,
        started_at=info.started_at,
        live=findings.live,
        sampler=info.sampler,
        notes=info.notes,
        gaps=list(findings.profile.gaps),
        environment=info.environment,
        devices=summarise_devices(findings.profile),
        no_devices=no_devices_reason(findings.profile),
        hotspots=[_hotspot(finding) for finding in findings.hotspots],
        ranks=findings.balance,
        gpu_findings=trace.findings if trace else None,
    )
    return msgspec.json.format(msgspec.json.encode(report)).decode() + "\n"


def report_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | msgspec.json.schema(Report)


def _hotspot(finding: Finding) -> HotspotReport:
    hotspot, facts = finding.hotspot, finding.facts
    return HotspotReport(
        function=hotspot.function,
        file=hotspot.file,
        line=hotspot.line,
        last_line=hotspot.last_line,
        cell=hotspot.cell,
        part_of=hotspot.part_of,
        share=hotspot.share,
        time_s=hotspot.time_s,
        split=None if hotspot.share is None else hotspot.split,
        line_s=hotspot.line_s,
        callers=hotspot.callers,
        calls=facts.calls_seen if facts and facts.saw_every_call else None,
        signatures=call_signatures(facts) if facts else [],
        recommendations=finding.recommendations,
        checks=[_check(check) for check in finding.checks],
    )


def _check(check: Check) -> CheckReport:
    judgement, measurement = check.judgement, check.measurement
    return CheckReport(
        library=check.library,
        region=check.region,
        source=check.source,
        declined=check.declined,
        correct=check.comparison.correct if check.comparison else None,
        ran_on=measurement.ran_on if measurement else None,
        verdict=judgement.verdict,
        limit=judgement.limit,
        reason=judgement.reason,
        next_step=judgement.next_step,
        original_s=measurement.original.median_s if measurement else None,
        port_s=measurement.port.median_s if measurement else None,
        speedup=judgement.speedup,
        program_speedup=judgement.program_speedup,
        break_even_calls=judgement.break_even_calls,
        break_even_bytes=judgement.break_even_bytes,
        breakdown=measurement.breakdown if measurement else None,
        notes=check.port.notes if check.port else (),
        blockers=check.blockers,
        comparison=check.comparison,
        measurement=measurement,
        tuning=check.tuning,
    )
