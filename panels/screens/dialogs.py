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

from panels.drawing.frame import key_hints
from panels.drawing.text import one_line, paragraph
from panels.widgets.pane import Pane

Answer = TypeVar("Answer")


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
        super().__init__(title, lines, "esc close")


@dataclass(frozen=True)
class Option:
    key: str
    label: str
    then: Callable[[], object]


class Choice(Dialog[None]):
    def __init__(self, title: str, question: str, *options: Option) -> None:
        def lines(width: int) -> list[Text]:
            answers = [
                line
                for option in options
                for line in paragraph(option.label, width, key_hints([(f"  {option.key} ", "")]))
            ]
            return [*paragraph(question, width), Text(), *answers]

        super().__init__(title, lines, "esc back")
        self._options = {option.key: option for option in options}

    def on_key(self, event: events.Key) -> None:
        if option := self._options.get(event.key):
            event.stop()
            self.close(option.then)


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
