"""The closing parts of a report that is sent to someone: the patch, and the machine."""

from collections.abc import Iterator

from workbench.apply.patch import build_patch
from workbench.errors import WorkbenchError
from workbench.record.findings import Findings
from workbench.record.store import Run
from workbench.report.blocks import Block, Fields, Heading, Listing, Paragraph
from workbench.report.phrases import best_kept


def patch_listing(findings: Findings, run: Run) -> Iterator[Block]:
    if best_kept(findings) is None:
        return
    yield Heading(2, "Patch")
    try:
        # Against the run's own copy of the sources: a report reads nothing outside the run.
        diff = build_patch(run, run.source_path(".")).diff
    except WorkbenchError as error:
        yield Paragraph(str(error))
    else:
        yield Listing("The patch for the kept ports", diff.decode(errors="replace"), "diff")


def environment_fields(findings: Findings) -> Fields:
    environment = {"recorded": findings.info.started_at, "sampler": findings.info.sampler}
    environment |= findings.info.environment
    for finding in findings.hotspots:
        for check in finding.checks:
            environment |= check.measurement.environment if check.measurement else {}
    return Fields(list(environment.items()))
