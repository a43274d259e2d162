"""No report contradicts itself, whatever the profile, the capture and the timings were."""

import re
from dataclasses import replace
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from ports.advise.advice import Evidence
from ports.advise.recommend import recommend
from ports.facts import Call, RegionFacts
from ports.port import Port
from ports.source.project import Project
from tests.recommend.test_families import PROGRAMS
from tests.support.advising import region_named
from workbench.check.verdict import judge
from workbench.findings import best_first, still_standing
from workbench.record.check import Check
from workbench.record.comparison import Comparison
from workbench.record.findings import Finding, Findings
from workbench.record.hotspot import Hotspot, TimeSplit
from workbench.record.measurement import Measurement, Startup, Timing
from workbench.record.profile import Profile
from workbench.record.target import FORMAT, RunInfo, Target
from workbench.report.blocks import Fields, Paragraph, Table
from workbench.report.outline import outline

CORRECT = Comparison(True, "All agreed.")
PROJECTS = [Project({"app.py": source}.get) for source in PROGRAMS.values()]
NUMBER = r"([\d,.e+-]*\d)"


def around(middle, decades):
    return st.floats(-decades, decades).map(lambda exponent: middle * 10**exponent)


@st.composite
def checks(draw, facts, region_s, wall_s, library):
    """Replays that disagree with the profile, as they do on a busy machine."""
    original_s = draw(around(region_s / facts.calls_seen, 0.5))
    times_s, noise = (original_s, draw(around(original_s / 5, 2))), draw(st.floats(0, 0.3))
    measurement = Measurement(
        *(Timing(s, s * (1 - noise), s * (1 + noise), 9) for s in times_s),
        ran_on="cpu" if library == "cpu" else "gpu",
        startup=Startup(draw(st.floats(0.05, 3)), 0.1, 0.1, context_s=0.5),
    )
    port = Port(library, "", "hot", device=measurement.ran_on)
    overlap = draw(st.none() | st.floats(0, 1))
    judgement = judge(port, CORRECT, measurement, region_s, wall_s, facts, overlap)
    gain = replace(judgement.program_speedup, measured=draw(st.none() | around(1, 1)))
    judgement = replace(judgement, program_speedup=gain)
    place = f"app.py:{facts.region.first_line}"
    return Check(place, library, facts.region, judgement, port, "p.py", None, CORRECT, measurement)


@st.composite
def reports(draw):
    project, wall_s = draw(st.sampled_from(PROJECTS)), draw(around(10, 1.3))
    region, share = region_named(project, "app.py", "hot"), draw(st.floats(0.02, 1))
    time_s, counted = share * wall_s, draw(st.booleans())
    facts = RegionFacts(
        region,
        (Call({}),),
        calls_seen=round(draw(around(100, 2))),
        saw_every_call=counted,
        calls_s=draw(st.none() | around(time_s, 0.6)),
        callers=draw(st.sampled_from([1, 4])),
    )
    libraries = draw(st.lists(st.sampled_from(["cuda", "cpu"]), unique=True))
    own = best_first([draw(checks(facts, time_s, wall_s, library)) for library in libraries])
    advice = recommend(project, Evidence(region, share, wall_s, python_s=time_s))
    hotspot = Hotspot(
        "hot", "app.py", region.first_line, region.last_line, share, time_s, TimeSplit(time_s)
    )
    finding = Finding(hotspot, still_standing(advice, own), facts, tuple(own))
    target = Target(("app.py",), "python", "/project", "/project", 7, 0, wall_s)
    findings = Findings(RunInfo(FORMAT, target, "2026-01-01", "finished"), Profile(), (finding,))
    return finding, said(SimpleNamespace(findings=findings, project=project, trace=None))


def said(contents):
    lines = []
    for block in outline(contents):
        if isinstance(block, Fields | Table):
            lines += [" | ".join(row) for row in block.rows]
        else:
            lines.append(block.text if isinstance(block, Paragraph) else f"## {block.text}")
    return "\n".join(lines)


def figures(pattern, text):
    return [float(found.replace(",", "")) for found in re.findall(pattern, text)]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(reports())
def test_no_report_contradicts_itself(report):
    finding, text = report
    headline = text.partition("\n")[0]
    for bound in figures(rf"At best \| {NUMBER}x", text):
        assert all(gain <= bound for gain in figures(rf"(?m){NUMBER}x(?: est\.)?$", text))
    if headline.startswith("Keep"):
        assert figures(rf"{NUMBER}x(?: measured)? for the whole program", headline)[0] >= 1
    if "cuda | keep" in text:
        assert "stay on the CPU" not in text and "Stay:" not in text
    if "cuml.accel lacks it" in text and "Port: cuml" in text:
        assert "cuml.accel covers" in text
    for section in text.split("\n## ")[2:]:
        assert_a_verdict_agrees_with_its_figures(section, finding.facts)


def assert_a_verdict_agrees_with_its_figures(section, facts):
    [gain] = figures(rf"an estimated {NUMBER}x", section)
    if "no gain beyond noise" in section:
        assert 0.95 <= gain <= 1.05
    if "a loss" in section:
        assert gain < 1
    made = figures(rf"this run makes (?:about )?{NUMBER}", section)
    if facts.saw_every_call:
        assert "makes about" not in section and all(count == facts.calls_seen for count in made)
        made = [facts.calls_seen]
    assert all(count >= facts.calls_seen for count in made)
    for call in figures(rf"paid back (?:at|by) call {NUMBER}", section):
        assert call >= 1
        assert all(gain >= 1 if call <= count else gain <= 1 for count in made)
