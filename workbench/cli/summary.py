"""What `profile`, `run` and `check` print when they end."""

import shlex
from typing import TYPE_CHECKING, TextIO

from workbench.cli.console import show

if TYPE_CHECKING:
    from workbench.record.check import Check
    from workbench.record.findings import Findings
    from workbench.record.store import Run

NOTABLE = 0.05  # of a kept region's time, for a statement that stays in Python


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


def show_answer(run: "Run", stream: TextIO) -> None:
    """What to keep, what the program gains, and the next command. `report` has the detail."""
    from workbench.findings import FindingsReader, best_first
    from workbench.report.blocks import Block, Fields, Paragraph
    from workbench.report.check_outline import blocker_table
    from workbench.report.outline import in_cells
    from workbench.report.phrases import headline, main_blockers, next_step

    findings, folder = FindingsReader(run).read(), run.shown_folder
    checks = best_first([check for finding in findings.hotspots for check in finding.checks])
    rows = [("Note", note) for note in findings.info.notes] + outcome_rows(checks)
    if checks and (comparison := checks[0].comparison) and comparison.correct:
        rows.append(("Compared", comparison.summary))
    if findings.hotspots and not checks:
        rows += [("Why", advice.reason) for advice in findings.hotspots[0].recommendations[:1]]
    detail = f"`gpubench report {shlex.quote(folder)}` has the detail."
    closing = filter(None, [next_step(findings, folder), detail])
    blocks: list[Block] = [Fields(rows)] if rows else []
    is_kept = bool(checks) and checks[0].judgement.verdict == "keep"
    shown = checks[:1] if is_kept else checks
    if blockers := [each for each in main_blockers(shown) if each.share > NOTABLE or not is_kept]:
        blocks.append(blocker_table(blockers))
    blocks += [Paragraph(headline(findings), True), Paragraph(" ".join(closing))]
    show(in_cells(blocks, run.project()), stream)


def outcome_rows(checks: "list[Check]") -> list[tuple[str, str]]:
    """A row for each outcome, since ports that were not run often share their cause."""
    from workbench.record.check import region_name

    is_settled = any(check.judgement.verdict == "keep" for check in checks)
    libraries: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        judgement = check.judgement
        if check.declined and is_settled:
            continue
        text = judgement.reason if check.declined else f"{judgement.verdict}. {judgement.reason}"
        if check.was_skipped or not is_settled:
            text += f" {judgement.next_step or ''}"
        libraries.setdefault((region_name(check.region), text.strip()), []).append(check.library)
    return [(f"{', '.join(names)} ({region})", text) for (region, text), names in libraries.items()]
