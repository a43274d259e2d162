"""A titled, scrolling area of text that sends the terminal only the lines that changed."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from panels.drawing.text import one_line

Drawing = Callable[[Size], Sequence[Text]]
SIDEWAYS_STEP = 8
SCROLLING_KEYS = ("up", "down", "j", "k", "pageup", "pagedown", "home", "end")


class Pane(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "scroll_up", show=False),
        Binding("j", "scroll_down", show=False),
    ]

    def __init__(self, title: str = "", *, id: str, about: str = "") -> None:
        super().__init__(id=id)
        self.about = about  # what help says while this pane has the focus
        self._title = title
        self._drawing: Drawing = lambda size: ()
        self._lines: Sequence[Text] = ()
        self._drawn_size = Size()
        self._base_style = Style()
        self._start: Callable[[Size], int] | None = None
        self._started_in: Size | None = None
        self._draw_title()

    def show(self, drawing: Drawing, title: str | None = None) -> None:
        """`drawing` is called again whenever the pane changes size."""
        self._drawing = drawing
        if title is not None and title != self._title:
            self._title = title
            self._draw_title()
        self.redraw()

    def start_at(self, line_for_size: Callable[[Size], int]) -> None:
        """Scroll to that line at the next drawing, and after a resize until the user scrolls."""
        self._start, self._started_in = line_for_size, None

    def on_key(self, event: events.Key) -> None:
        if event.key in SCROLLING_KEYS and self._started_in:
            self._start = None

    def redraw(self) -> None:
        before = self._lines
        self._draw()
        for index in range(self.scroll_offset.y, self.scroll_offset.y + self.size.height):
            if before[index : index + 1] != self._lines[index : index + 1]:
                self.refresh_line(index)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._drawing(Size(width, viewport.height)))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._drawn_size != self.scrollable_content_region.size:
            self._draw()
        self._base_style = self.rich_style  # slow to work out, so not once for each line
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        line = self._lines[top + y] if top + y < len(self._lines) else Text()
        base = self._base_style
        pieces = line.render(self.app.console)
        strip = Strip([Segment(one_line(text), base + style) for text, style, _ in pieces])
        return strip.crop_extend(left, left + self.size.width, base)

    def action_scroll_left(self) -> None:
        self.scroll_relative(x=-SIDEWAYS_STEP, animate=False, force=True)

    def action_scroll_right(self) -> None:
        self.scroll_relative(x=SIDEWAYS_STEP, animate=False, force=True)

    def _draw(self) -> None:
        room = self._drawn_size = self.scrollable_content_region.size
        if not room.width:
            return
        self._lines = self._drawing(room)
        widest = max((line.cell_len for line in self._lines), default=0)
        self.virtual_size = Size(widest, len(self._lines))
        if self._start and room != self._started_in:
            self._started_in = room
            self.scroll_to(0, self._start(room), animate=False, force=True, immediate=True)

    def _draw_title(self) -> None:
        self.border_title = Text(f" {one_line(self._title)} " if self._title else "")


class Readout(Pane, can_focus=False):
    """Text that is only read, so the focus passes it by."""
