"""A flame graph that is walked and zoomed with the arrow keys."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size

from panels.drawing import flame
from panels.drawing.text import paragraph
from panels.screens.call_tree import CallTreePage
from panels.screens.messages import Link
from panels.widgets.pane import Pane, Readout


class FlamePage(CallTreePage):
    view = "flame"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "zoom", "zoom", tooltip="Give this frame the whole width"),
        Binding("up,k", "caller", show=False, priority=True),
        Binding("down,j", "callee", show=False, priority=True),
        Binding("left,h", "sideways(-1)", show=False, priority=True),
        Binding("right,l", "sideways(1)", show=False, priority=True),
    ]

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._graph = Pane(
            id="flame",
            about="Callers are above their callees, and width is time. Yellow and red frames are "
            "your code; green and cyan are libraries. Arrows move, Enter zooms, Esc zooms out.",
        )
        self._caption = Readout(id="caption")
        self._cursor: flame.Path = ()
        self._zoom: flame.Path = ()
        self._laid_out_for: object = None
        self._rows: list[list[flame.Block]] = []

    def compose_body(self) -> ComposeResult:
        yield from (self._graph, self._caption)

    def draw_tree(self, title: str) -> None:
        nodes = flame.descend(self.root, self._cursor)
        self._cursor = self._cursor[: len(nodes) - 1]
        caption = flame.caption(nodes[-1], self.root) if self.root.children else "No samples yet."
        self._graph.show(self._draw_graph, f"Flame graph · {title}")
        self._caption.show(lambda size: paragraph(caption, size.width))

    def next_step(self) -> str:
        return "Arrows move between frames. Enter zooms in, and Esc zooms out."

    def action_zoom(self) -> None:
        self._zoom = self._cursor
        self.redraw()

    def action_back(self) -> None:
        if self._zoom:
            self._zoom = ()
            self.redraw()
        else:
            super().action_back()

    def action_caller(self) -> None:
        self._move(self._cursor[:-1])

    def action_callee(self) -> None:
        depth = len(self._cursor) + 1
        below = self._rows[depth] if depth < len(self._rows) else []
        self._move(next((one.path for one in below if one.path[:-1] == self._cursor), self._cursor))

    def action_sideways(self, step: int) -> None:
        paths = [
            one.path for row in self._rows for one in row if len(one.path) == len(self._cursor)
        ]
        if self._cursor in paths:
            self._move(paths[min(max(paths.index(self._cursor) + step, 0), len(paths) - 1)])

    def _move(self, cursor: flame.Path) -> None:
        self._cursor = cursor
        self._graph.start_at(lambda size: max(len(cursor) - size.height + 3, 0))
        self.redraw()

    def _draw_graph(self, size: Size) -> list[Text]:
        if (wanted := (id(self.root), self._zoom, size.width)) != self._laid_out_for:
            self._laid_out_for, self._rows = wanted, flame.layout(self.root, self._zoom, size.width)
        return [flame.flame_row(row, self._cursor, self.search) for row in self._rows]
