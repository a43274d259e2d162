"""Find a command by its description."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.command import CommandPalette


class Palette(CommandPalette):
    # Textual's own paging raises KeyError while the list has entries but no room on the screen.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pagedown", "command_list('last')", show=False),
        Binding("pageup", "command_list('first')", show=False),
    ]
