"""The closing parts of a report that is sent to someone: the patch, and the machine."""

from collections.abc import Iterator

from workbench.errors import WorkbenchError
from workbench.record.findings import Findings
from workbench.report.blocks import Block, Fields, Heading, Listing, Paragraph
from workbench.report.contents import Contents
from workbench.report.phrases import best_kept


def patch_listing(contents: Contents) -> Iterator[Block]:
    if best_kept(contents.findings) is None:
        return
    yield Heading(2, "Patch")
    try:
        diff = contents.patch()
    except WorkbenchError as error:
        yield Paragraph(str(error))
    else:
        yield Listing("The patch for the kept ports", diff, "diff")


def environment_fields(findings: Findings) -> Fields:
    environment = {"recorded": findings.info.started_at, "sampler": findings.info.sampler}
    environment |= findings.info.environment
    for finding in findings.hotspots:
        for check in finding.checks:
            environment |= check.measurement.environment if check.measurement else {}
    return Fields(list(environment.items()))
