"""The end of what the program printed."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing.output import output_lines
from panels.screens import messages
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.pane import Pane

SCROLLBACK_LINES = 1000


class OutputPage(Page):
    view = "output"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("i", "app.send_input", "input", tooltip="Send the program a line"),
        Binding("S", "app.stop_program", "stop", tooltip="Stop the program"),
        Binding("R", "app.rerun", "rerun", tooltip="Run the program again"),
        Binding("end", "follow", "follow", tooltip="Go to the newest lines", priority=True),
        Binding("y", "copy", "copy", tooltip="Copy these lines"),
    ]

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._pane = Pane(
            "Output",
            id="output",
            about=f"The last {SCROLLBACK_LINES} lines of stdout and stderr, without escape codes. "
            "Scrolling up holds them still, and End follows the program again.",
        )
        self._drawn = b""

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def draw(self, snapshot: Snapshot) -> None:
        if snapshot.output != self._drawn and self._pane.is_vertical_scroll_end:
            self._drawn = snapshot.output
            lines = output_lines(snapshot.output, SCROLLBACK_LINES)
            self._pane.start_at(lambda size: len(lines))
            self._pane.show(lambda size: lines)

    def next_step(self) -> str:
        if self.link.snapshot.findings.live:
            return "If the program is waiting for input, i sends it a line."
        return "↑ ↓ scroll. Esc goes back to the hotspots."

    def action_follow(self) -> None:
        self._pane.scroll_end(animate=False, immediate=True)
        self.redraw()

    def action_copy(self) -> None:
        lines = output_lines(self._drawn, SCROLLBACK_LINES)
        self.link.post(messages.Share("".join(f"{line.plain}\n" for line in lines), "output.txt"))
