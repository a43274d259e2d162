"""What the pages about one port share: check it, edit it, copy it."""

from pathlib import PurePath
from typing import ClassVar

from textual.binding import Binding, BindingType

from panels.commands import sharing
from panels.commands.checking import edit_port, when_quiet, with_inputs
from panels.screens.page import Page
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot


def identity(check: Check) -> object:
    """A later check of the same port takes the place of this one."""
    return check.region, check.library


class CheckPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "c", "check", "check", tooltip="Compare this port with the original, and time both"
        ),
        Binding("e", "edit", "edit", tooltip="Open the port in $EDITOR, then check it again"),
        Binding("y", "copy", "copy", tooltip="Copy the port's source"),
    ]

    def __init__(self, hotspot: Hotspot, check: Check) -> None:
        super().__init__()
        self.hotspot = hotspot
        self.check = check

    def checked(self, check: Check) -> None:
        """Show the result of a check that has just ended."""
        raise NotImplementedError

    def port_source(self) -> str:
        assert self.check.source is not None
        return self.app.session.port_source(self.check.source)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("check", "edit", "copy", "read_port") or self.check.source is not None

    def action_check(self) -> None:
        title, check = f"Checking the {self.check.library} port", self.check

        def start() -> None:
            with_inputs(self.app, title, self.hotspot, lambda one: one.recheck(check), self.checked)

        when_quiet(self.app, start)

    def action_edit(self) -> None:
        edit_port(self.app, self.check, self.action_check)

    def action_copy(self) -> None:
        sharing.copy(self.app, self.port_source(), PurePath(self.check.source or "").name)
