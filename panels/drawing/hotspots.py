"""What is known of a hotspot: where its time goes, what reached it, and what could be done."""

from collections.abc import Container

from rich.text import Text

from panels.drawing.text import (
    Cell,
    Column,
    Part,
    bar,
    dim,
    fields,
    fit,
    paragraph,
    stacked_bar,
    swatch,
)
from panels.drawing.verdict import badge
from ports.advise.advice import Recommendation
from ports.facts import RegionFacts
from ports.source.project import Project
from workbench import units
from workbench.profile.notebook import place, with_places
from workbench.record.check import Check
from workbench.record.findings import Finding
from workbench.record.hotspot import Hotspot
from workbench.report.phrases import call_signatures, program_gain

SHARE_BAR_WIDTH = 3
LISTED = 3  # of library calls, callers and captured calls

COLUMNS = (
    Column("share", SHARE_BAR_WIDTH + 5),
    Column("time", 7, right=True),
    Column("function", names=True),
    Column("where", keep_end=True),
    Column("advice", 22),
)


def cells(finding: Finding, project: Project, unready: Container[str]) -> list[Cell]:
    hotspot = finding.hotspot
    return [
        Text.assemble(
            f"{units.percent(hotspot.share):>4} ", bar(hotspot.share or 0.0, SHARE_BAR_WIDTH)
        ),
        units.seconds(hotspot.time_s),
        hotspot.title,
        dim(place(project, hotspot.file, hotspot.line)),
        outlook(finding, unready),
    ]


def outlook(finding: Finding, unready: Container[str]) -> Text:
    """The best verdict so far, or else the first recommendation that can be followed here."""
    if finding.checks and finding.checks[0].comparison:
        return outcome(finding.checks[0])
    options = finding.recommendations
    ready = (each for each in options if each.action != "port" or each.library not in unready)
    return action(next(ready, options[0])) if options else Text()


def action(recommendation: Recommendation) -> Text:
    if recommendation.action == "stay":
        return dim(f"stay on {recommendation.library}")
    verb = "try" if recommendation.action == "port" else "see"
    return Text.assemble((f"{verb} {recommendation.library}", "cyan"))


def outcome(check: Check) -> Text:
    gain = program_gain(check)
    return Text.assemble(badge(check), f" {units.ratio(gain)} program" if gain else "")


def summary(finding: Finding, project: Project, width: int) -> list[Text]:
    hotspot, parts = finding.hotspot, _time_parts(finding.hotspot)
    total_s = sum(part.amount for part in parts)
    legend = Text("  ").join(
        Text.assemble(swatch(index), f" {part.label} {units.percent(part.amount / total_s)}")
        for index, part in enumerate(parts)
    )
    calls = sorted(hotspot.library_call_s.items(), key=lambda item: -item[1])[:LISTED]
    callers = [
        f"{one.function} ({place(project, one.file, one.line)})" for one in hotspot.callers[:LISTED]
    ]
    return fields(
        [
            ("time in", Text.assemble(stacked_bar(parts, 16), "  ", legend) if parts else None),
            ("calls", ", ".join(f"{name} {units.seconds(s)}" for name, s in calls) or None),
            ("called by", " ← ".join(callers) or None),
            ("runs in", "worker processes" if hotspot.in_workers else None),
            ("counted in", hotspot.part_of and f"the hotspot at {hotspot.part_of} too"),
            *(_captured(finding.facts) if finding.facts else ()),
        ],
        width,
    )


def _time_parts(hotspot: Hotspot) -> list[Part]:
    split = hotspot.split
    seconds = {
        "Python": split.python_s,
        **split.library_s,
        "imports": split.import_s,
        "waiting": split.waiting_s,
    }
    parts = [Part(label, amount) for label, amount in seconds.items() if amount > 0]
    return sorted(parts, key=lambda part: -part.amount)


def _captured(facts: RegionFacts) -> list[tuple[str, Cell | None]]:
    seen = f"{facts.calls_seen}" if facts.saw_every_call else f"at least {facts.calls_seen}"
    signatures = [
        ", ".join(f"{name}: {kind}" for name, kind in signature.items())
        for signature in call_signatures(facts)[:LISTED]
    ]
    return [
        ("captured", f"{len(facts.calls)} of {seen} calls"),
        *(("inputs", signature or None) for signature in signatures),
    ]


def reasoning(recommendation: Recommendation, project: Project, width: int) -> list[Text]:
    facts = [with_places(project, fact) for fact in recommendation.evidence]
    if recommendation.amdahl_bound:
        bound = units.ratio(recommendation.amdahl_bound)
        facts = [*facts, f"If this took no time at all, the program would be {bound} faster."]
    return [
        *paragraph(recommendation.reason, width),
        *(line for fact in facts for line in paragraph(dim(fact), width, dim(" • "))),
    ]


def profile_and_advice(finding: Finding, project: Project, width: int) -> list[Text]:
    advice = [
        line
        for recommendation in finding.recommendations[:LISTED]
        for line in paragraph(recommendation.reason, width, fit(action(recommendation), 18))
    ]
    return [*summary(finding, project, width), Text(), *advice]
