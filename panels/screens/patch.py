"""The patch for the kept ports: read it, apply it, undo it."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.commands import sharing
from panels.commands.checking import when_quiet
from panels.drawing.source import split_diff
from panels.screens.dialogs import Choice, Notice, Option
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.pane import Pane
from workbench.apply.choice import Selection

PATCH_FILE = "gpubench.patch"


class PatchPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "write", "apply", tooltip="Apply the patch, and verify the whole program"),
        Binding("u", "undo", "undo", tooltip="Put your files back as they were"),
        Binding("y", "copy", "copy", tooltip="Copy the patch"),
        Binding("x", "save", "save", tooltip="Save the patch to a file, for `git apply`"),
    ]
    trail = ("patch",)

    def __init__(self, diff: str, selection: Selection) -> None:
        super().__init__()
        self._diff, self._selection = diff, selection
        self._pane = Pane(
            "Your files now │ with the patch",
            id="diff",
            about="Lines marked - go, and lines marked + come. Arrows scroll.",
        )
        self._pane.show(lambda size: split_diff(diff, size.width))

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def draw(self, snapshot: Snapshot) -> None:
        """A patch does not change while it is read."""

    def next_step(self) -> str:
        if self.app.snapshot.applied:
            return "A patch is applied: run your program as usual. u undoes it."
        return "w checks the whole patched program, then applies the patch."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        applied = self.app.snapshot.applied
        return {"write": not applied, "undo": applied}.get(action, True)

    def action_write(self) -> None:
        def report(outcome: str) -> None:
            self.app.push_screen(Notice("Applied", outcome))

        work = partial(self.app.session.apply_patch, self._selection)
        apply = partial(self.app.perform, "Applying", work, report)
        question = (
            "The whole program is run first, original and patched. Your files are changed only if "
            "both give the same output, files and exit code. You can undo it."
        )
        agree = Option("y", "Apply it", partial(when_quiet, self.app, apply))
        self.app.push_screen(Choice("Apply the patch?", question, agree))

    def action_undo(self) -> None:
        self.app.perform("Undoing", lambda _: self.app.session.undo_patch(), self.app.notify)

    def action_copy(self) -> None:
        sharing.copy(self.app, self._diff, PATCH_FILE)

    def action_save(self) -> None:
        sharing.save(self.app, PATCH_FILE, lambda: self._diff)
