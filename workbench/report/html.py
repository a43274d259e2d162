"""`--format html`: one file that needs no network."""

import shlex
from collections.abc import Iterator

import jinja2

from workbench.report import charts
from workbench.report.blocks import Block, Heading, Paragraph, printable
from workbench.report.check_outline import check_blocks, race_blocks
from workbench.report.contents import Contents
from workbench.report.outline import detailed, hotspot_blocks, run_blocks
from workbench.report.patch_listing import environment_fields, patch_listing
from workbench.report.phrases import headline


def render_html(contents: Contents) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("workbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    parts = [(type(part).__name__, part) for part in _parts(contents)]
    title = shlex.join(contents.findings.info.target.argv)
    page = templates.get_template("report.html").render(title=title, parts=parts)
    return printable(page.replace("\r\n", "\n"))


def _parts(contents: Contents) -> Iterator[Block | charts.Figure]:
    findings, project = contents.findings, contents.project
    yield Paragraph(headline(findings), strong=True)
    yield from run_blocks(contents)
    yield Heading(2, "Where the time went")
    yield charts.flame(findings.profile)
    yield from charts.gauge_plots(findings.profile)
    for finding in detailed(findings):
        yield from hotspot_blocks(finding, project, hot_lines=0)
        yield from charts.source_heat(finding.hotspot, project)
        yield from race_blocks(finding.checks)
        for check in finding.checks:
            if check.comparison:
                yield from check_blocks(check, in_full=True)
                yield from charts.error_histogram(check.comparison)
            if check.measurement:
                yield from charts.measurement_figures(check.measurement)
    yield from patch_listing(contents)
    yield Heading(2, "Environment")
    yield environment_fields(findings)
