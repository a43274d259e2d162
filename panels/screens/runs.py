"""The recent runs: open one, or compare it with this one."""

import shlex
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing.text import Cell, Column, dim, paragraph, section
from panels.screens.dialogs import Notice
from panels.screens.page import Page
from panels.session import SavedRun, Snapshot
from panels.widgets.menu import Menu
from workbench import units
from workbench.check.regression import Change

COLUMNS = (
    Column("run", 24, names=True),
    Column("program", most=70),
    Column("took", 8, right=True),
    Column("", 8),
)


class RunsPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Open this run"),
        Binding("c", "compare", "compare", tooltip="Compare this run with the one that is open"),
    ]
    trail = ("runs",)

    def __init__(self, runs: Sequence[SavedRun]) -> None:
        super().__init__()
        self._runs = runs
        self._menu: Menu[SavedRun] = Menu(
            "Runs under .gpubench/, newest first",
            id="runs",
            about="Opening another run leaves a running program running.",
            identity=lambda saved: saved.run.folder,
        )

    def compose_body(self) -> ComposeResult:
        yield self._menu

    def draw(self, snapshot: Snapshot) -> None:
        self._menu.offer(self._runs, COLUMNS, self._cells, empty="There are none in this folder.")

    def next_step(self) -> str:
        return "Enter opens a run. c compares it with the one that is open."

    def action_open(self) -> None:
        if saved := self._menu.current:
            self.app.exit(saved.run)

    def action_compare(self) -> None:
        if (saved := self._menu.current) is None:
            return

        def show(changes: list[Change]) -> None:
            title = f"From {saved.run.folder.name} to the open run"
            self.app.push_screen(Notice(title, lambda width: _changes(changes, width)))

        self.app.perform("Comparing", lambda _: self.app.session.changes_since(saved.run), show)

    def _cells(self, saved: SavedRun) -> list[Cell]:
        target, is_open = saved.info.target, saved.run.folder == self.app.session.run.folder
        state = "open" if is_open else "running" if saved.live else ""
        return [saved.run.folder.name, shlex.join(target.argv), units.seconds(target.wall_s), state]


def _changes(changes: Sequence[Change], width: int) -> list[Text]:
    regressions = sum(change.regression for change in changes)
    lines = [Text(f"Regressions: {regressions}." if regressions else "No regression beyond noise.")]
    for change in changes:
        note = Text("✘ regression", "bold red") if change.regression else dim(change.note)
        line = Text.assemble(f"{change.before} → {change.after}  ", note)
        lines += section(change.subject, paragraph(line, width))
    return lines
