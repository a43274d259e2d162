"""What the pages about one port share: check it, edit it, copy it."""

from pathlib import PurePath
from typing import ClassVar

from textual.binding import Binding, BindingType

from panels.screens import messages
from panels.screens.messages import Link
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

    def __init__(self, link: Link, hotspot: Hotspot, check: Check) -> None:
        super().__init__(link)
        self.hotspot = hotspot
        self.check = check

    def checked(self, check: Check) -> None:
        """Show the result of a check that has just ended."""
        raise NotImplementedError

    def port_source(self) -> str:
        assert self.check.source is not None
        return self.link.port_source(self.check.source)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("check", "edit", "copy", "read_port") or self.check.source is not None

    def action_check(self) -> None:
        self.link.post(messages.Recheck(self.hotspot, self.check, self.checked))

    def action_edit(self) -> None:
        self.link.post(messages.Recheck(self.hotspot, self.check, self.checked, edit_first=True))

    def action_copy(self) -> None:
        self.link.post(messages.Share(self.port_source(), PurePath(self.check.source or "").name))
