"""The recent runs: open one, or compare it with this one."""

import shlex
from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing.text import Cell, Column
from panels.screens import messages
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import SavedRun, Snapshot
from panels.widgets.menu import Menu
from workbench import units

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

    def __init__(self, link: Link, runs: Sequence[SavedRun]) -> None:
        super().__init__(link)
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
            self.link.post(messages.OpenRun(saved.run))

    def action_compare(self) -> None:
        if saved := self._menu.current:
            self.link.post(messages.CompareWith(saved.run))

    def _cells(self, saved: SavedRun) -> list[Cell]:
        target = saved.info.target
        state = "open" if saved.is_open else "running" if saved.live else ""
        return [saved.run.folder.name, shlex.join(target.argv), units.seconds(target.wall_s), state]
