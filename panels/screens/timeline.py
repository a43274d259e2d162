"""The run along one time axis, where a stretch can be selected to filter the hotspots."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size

from panels.drawing import timeline
from panels.screens import messages
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.pane import Pane, Readout

LONG_STEP = 10


class TimelinePage(Page):
    view = "timeline"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "mark", "mark", tooltip="Start selecting a stretch of time here"),
        Binding("enter", "filter", "filter", tooltip="Show the hotspots of the selected stretch"),
        Binding("left,h", "move(-1)", show=False, priority=True),
        Binding("right,l", "move(1)", show=False, priority=True),
        Binding("H", f"move(-{LONG_STEP})", "far left", tooltip="Move far to the left"),
        Binding("L", f"move({LONG_STEP})", "far right", tooltip="Move far to the right"),
    ]

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._ruler = Readout("Timeline", id="ruler")
        self._lanes = Pane(
            id="lanes",
            about="`running` is your function with the most samples at that time. A dot is a "
            "missing reading. With --gpu-trace, lanes show kernels, copies and NVTX ranges.",
        )
        # Kept as times, so that they stay put while a live run grows or the terminal is resized.
        self._cursor_s = 0.0
        self._mark_s: float | None = None
        self._drawn: Snapshot | None = None

    def compose_body(self) -> ComposeResult:
        yield from (self._ruler, self._lanes)

    def draw(self, snapshot: Snapshot) -> None:
        if snapshot is not self._drawn:
            self._drawn, findings = snapshot, snapshot.findings
            self._lanes.show(
                lambda size: (
                    timeline.lanes(findings.profile, snapshot.trace, *size)
                    + timeline.rank_shares(findings.balance, size.width)
                )
            )
        self._ruler.show(self._draw_ruler)

    def next_step(self) -> str:
        if self._mark_s is None:
            return "← → move. Space starts a stretch of time, to see its hotspots."
        return "← → stretch the selection. Enter shows its hotspots; Esc drops it."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self._mark_s is not None

    def action_move(self, columns: int) -> None:
        column = min(max(self._column(self._cursor_s) + columns, 0), self._columns - 1)
        self._cursor_s = (column + 0.5) * self._step_s
        self.redraw()

    def action_mark(self) -> None:
        self._mark_s = self._cursor_s
        self.redraw()

    def action_filter(self) -> None:
        selected = self._selected()
        self._mark_s = None
        during = (selected.start * self._step_s, selected.stop * self._step_s)
        self.link.post(messages.ShowDuring(during))

    def action_back(self) -> None:
        if self._mark_s is None:
            super().action_back()
        self._mark_s = None
        self.redraw()

    @property
    def _columns(self) -> int:
        return max(self._ruler.size.width - timeline.LABEL_WIDTH, 1)

    @property
    def _step_s(self) -> float:
        return (self.link.snapshot.findings.profile.elapsed_s or 1.0) / self._columns

    def _column(self, time_s: float) -> int:
        return min(int(time_s / self._step_s), self._columns - 1)

    def _selected(self) -> range:
        ends_s = (
            self.link.snapshot.during if self._mark_s is None else (self._mark_s, self._cursor_s)
        )
        if ends_s is None:
            return range(0)
        return range(self._column(min(ends_s)), self._column(max(ends_s)) + 1)

    def _draw_ruler(self, size: Size) -> list[Text]:
        elapsed_s = self.link.snapshot.findings.profile.elapsed_s
        return timeline.ruler(elapsed_s, size.width, self._column(self._cursor_s), self._selected())
