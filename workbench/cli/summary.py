"""What `profile`, `run` and `check` print when they end."""

from typing import TYPE_CHECKING, TextIO

from workbench.cli.console import show

if TYPE_CHECKING:
    from workbench.record.findings import Findings
    from workbench.record.store import Run


def show_summary(run: "Run", stream: TextIO) -> "Findings":
    from workbench.findings import FindingsReader
    from workbench.report.blocks import Paragraph
    from workbench.report.contents import Contents
    from workbench.report.outline import outline
    from workbench.report.phrases import next_step

    contents = Contents(FindingsReader(run).read(), run, to_share=False)
    findings, folder = contents.findings, run.shown_folder
    verdict, *details = outline(contents)
    closing = filter(None, [f"The run is saved in {folder}.", next_step(findings, folder)])
    # In a terminal, the end is what stays in view.
    show([*details, verdict, Paragraph(" ".join(closing))], stream)
    return findings
