"""List the saved runs, and compare one with the run that is open."""

from collections.abc import Sequence

from rich.text import Text

from panels.drawing.text import dim, paragraph, section
from panels.host import Host
from panels.screens.dialogs import Notice
from panels.screens.runs import RunsPage
from workbench.check.regression import Change
from workbench.record.store import Run


def show(app: Host) -> None:
    app.perform(
        "Looking for runs",
        lambda _: app.session.saved_runs(),
        lambda runs: app.push_screen(RunsPage(app, runs)),
    )


def compare_with(app: Host, earlier: Run) -> None:
    def report(changes: list[Change]) -> None:
        title = f"From {earlier.folder.name} to the open run"
        app.push_screen(Notice(title, lambda width: _changes(changes, width)))

    app.perform("Comparing", lambda _: app.session.changes_since(earlier), report)


def _changes(changes: Sequence[Change], width: int) -> list[Text]:
    regressions = sum(change.regression for change in changes)
    lines = [Text(f"Regressions: {regressions}." if regressions else "No regression beyond noise.")]
    for change in changes:
        note = Text("✘ regression", "bold red") if change.regression else dim(change.note)
        line = Text.assemble(f"{change.before} → {change.after}  ", note)
        lines += section(change.subject, paragraph(line, width))
    return lines
