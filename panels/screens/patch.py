"""The patch for the kept ports: read it, apply it, undo it."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing.source import split_diff
from panels.drawing.text import paragraph
from panels.screens import messages
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.pane import Pane
from workbench.apply.choice import Selection
from workbench.apply.patch import Patch

PATCH_FILE = "gpubench.patch"


class PatchPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "write", "apply", tooltip="Apply the patch, and verify the whole program"),
        Binding("u", "undo", "undo", tooltip="Put your files back as they were"),
        Binding("y", "copy", "copy", tooltip="Copy the patch"),
        Binding("x", "save", "save", tooltip="Save the patch to a file, for `git apply`"),
    ]
    trail = ("patch",)

    def __init__(self, link: Link, patch: Patch, selection: Selection) -> None:
        super().__init__(link)
        self._diff, self._selection = patch.diff.decode(errors="surrogateescape"), selection
        to_read = patch.diff_to_read.decode(errors="surrogateescape")
        self._pane = Pane(
            "Your files now │ with the patch",
            id="diff",
            about="Lines marked - go, and lines marked + come. Arrows scroll.",
        )
        self._pane.show(
            lambda size: [
                *(line for advice in patch.advice for line in paragraph(advice, size.width, "• ")),
                *split_diff(to_read, size.width),
            ]
        )

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def draw(self, snapshot: Snapshot) -> None:
        """A patch does not change while it is read."""

    def next_step(self) -> str:
        if self.link.snapshot.applied:
            return "A patch is applied: run your program as usual. u undoes it."
        return "w checks the whole patched program, then applies the patch."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        applied = self.link.snapshot.applied
        return {"write": not applied, "undo": applied}.get(action, True)

    def action_write(self) -> None:
        self.link.post(messages.ApplyPatch(self._selection))

    def action_undo(self) -> None:
        self.link.post(messages.UndoPatch())

    def action_copy(self) -> None:
        self.link.post(messages.Share(self._diff, PATCH_FILE))

    def action_save(self) -> None:
        self.link.post(messages.Share(self._diff, PATCH_FILE, copy=False))
