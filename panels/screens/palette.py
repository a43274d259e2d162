"""Find a command by its description. Textual's own palette crashes on keys that are typed ahead."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widgets import Input

from panels.drawing.text import dim
from panels.screens.dialogs import MOVES, ROWS, Option, Prompt, option_rows


class Palette(Prompt):
    BINDINGS: ClassVar[list[BindingType]] = MOVES

    def __init__(self, commands: Sequence[Option]) -> None:
        self._commands = self._found = commands
        self._index = 0
        super().__init__("Find a command", "", self._run_chosen)
        self.text.show(lambda size: self._lines(size.width))

    def on_input_changed(self, event: Input.Changed) -> None:
        words = event.value.lower().split()
        self._found = [
            command
            for command in self._commands
            if all(word in command.label.lower() for word in words)
        ]
        self._index = 0
        self.text.redraw()

    def action_move(self, rows: int) -> None:
        self._index = max(min(self._index + rows, len(self._found) - 1), 0)
        self.text.redraw()

    def _run_chosen(self, typed: str) -> None:
        if self._found:
            self._found[self._index].then()

    def _lines(self, width: int) -> list[Text]:
        """Always as many, so that the field stays where it is."""
        nothing = [dim("No command has those words.")]
        lines = option_rows(self._found, self._index, width) if self._found else nothing
        return lines + [Text()] * (ROWS + 1 - len(lines))
