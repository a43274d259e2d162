"""Questions and messages that cover the page until they are answered. Escape dismisses each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from panels.drawing.text import Column, dim, one_line, paragraph, row
from panels.widgets.menu import CURSOR
from panels.widgets.pane import Pane

Answer = TypeVar("Answer")
ROWS = 10
BACK = -1  # the last row of every choice
MOVES: list[BindingType] = [
    Binding(key, f"move({rows})", priority=True)
    for key, rows in {"up": -1, "down": 1, "pageup": -ROWS, "pagedown": ROWS}.items()
]


class Dialog(ModalScreen[Answer]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "dismiss")]
    AUTO_FOCUS = "Input, Pane"

    def __init__(self, title: str, lines: Callable[[int], Sequence[Text]], keys: str) -> None:
        super().__init__()
        self._box = Vertical(id="box")
        self._box.border_title = Text(one_line(title))
        self._box.border_subtitle = Text(keys)
        self.text = Pane(id="text")
        self.text.show(lambda size: lines(size.width))

    def compose(self) -> ComposeResult:
        with self._box:
            yield self.text
            yield from self.compose_answer()

    def compose_answer(self) -> ComposeResult:
        return ()

    def close(self, then: Callable[..., object], *arguments: object) -> None:
        if self.is_active:  # on a slow line, an impatient second Enter arrives with the first
            self.dismiss()
            then(*arguments)


class Notice(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,q,question_mark", "dismiss")]

    def __init__(self, title: str, text: str | Callable[[int], Sequence[Text]]) -> None:
        lines = (lambda width: paragraph(text, width)) if isinstance(text, str) else text
        super().__init__(title, lines, "↑ ↓ scroll, enter close")


@dataclass(frozen=True)
class Option:
    key: str  # chooses it at once; may be empty
    label: str
    then: Callable[[], object]
    remark: str = ""


class Choice(Dialog[None]):
    """Arrows and Enter choose, and so does an option's own key."""

    BINDINGS: ClassVar[list[BindingType]] = MOVES

    def __init__(self, title: str, question: str, *options: Option, start: int = 0) -> None:
        """With `start=BACK`, an Enter that was typed ahead does nothing that cannot be undone."""
        self._question = question
        self._options = [*options, Option("esc", "Go back", lambda: None)]
        self._index = start % len(self._options)
        super().__init__(title, self._lines, "↑ ↓ move, enter choose")

    def on_key(self, event: events.Key) -> None:
        chosen = self._options[self._index] if event.key == "enter" else None
        if option := next((each for each in self._options if each.key == event.key), chosen):
            event.stop()
            self.close(option.then)

    def action_move(self, rows: int) -> None:
        self._index = max(min(self._index + rows, len(self._options) - 1), 0)
        self.text.redraw()

    def _lines(self, width: int) -> list[Text]:
        options = option_rows(self._options, self._index, width)
        return [*paragraph(self._question, width), Text(), *options]


def option_rows(options: Sequence[Option], index: int, width: int) -> list[Text]:
    """The `ROWS` options around the cursor."""
    remarks = any(option.remark for option in options)
    columns = (
        Column("key", max(len(option.key) for option in options)),
        Column(
            "label", max(len(option.label) for option in options) if remarks else None, names=True
        ),
        *[Column("remark")] * remarks,
    )
    top = max(min(index - ROWS // 2, len(options) - ROWS), 0)
    lines = []
    for position, option in enumerate(options[top : top + ROWS], top):
        cells = [Text.assemble((option.key, "bold yellow")), Text(option.label), dim(option.remark)]
        cursor = (CURSOR if position == index else "").ljust(len(CURSOR))
        drawn = row(columns, cells[: len(columns)], width - len(CURSOR), position == index)
        lines.append(Text(cursor) + drawn)
    return lines + [dim(f"  {index + 1} of {len(options)}")] * (len(options) > ROWS)


class Prompt(Dialog[None]):
    def __init__(
        self, title: str, question: str, then: Callable[[str], object], value: str = ""
    ) -> None:
        super().__init__(title, lambda width: paragraph(question, width), "enter accept, esc back")
        self.text.can_focus = False
        self._then, self._value = then, value

    def compose_answer(self) -> ComposeResult:
        field = Input(self._value, compact=True)
        field.cursor_blink = False  # blinking would keep a slow line busy
        yield field

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.close(self._then, event.value)
