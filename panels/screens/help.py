"""Help for the pane that has the focus, and every key that works there."""

from rich.text import Text

from panels.drawing.text import fields, paragraph, section
from panels.screens.dialogs import Notice
from panels.screens.page import VIEWS, Page
from panels.widgets.pane import Pane


def help_for(page: Page) -> Notice:
    about = page.focused.about if isinstance(page.focused, Pane) else ""
    everywhere = {key.action for key in Page.BINDINGS if not isinstance(key, tuple)}
    own = [("↑ ↓ j k", "Move or scroll")]
    common = [(f"1-{len(VIEWS)}", "Switch to that view")]
    for key in page.described_keys():
        if not key.key.isdigit():
            line = (page.app.get_key_display(key), key.tooltip)
            (common if key.action in everywhere else own).append(line)

    def lines(width: int) -> list[Text]:
        return [
            *paragraph(about, width),
            *section("Here", fields(own, width)),
            *section("Everywhere", fields(common, width)),
        ]

    return Notice("Help (↓ scrolls)", lines)
