"""Show, apply and undo the patch."""

from functools import partial

from panels.commands.checking import when_quiet
from panels.host import Host
from panels.screens.dialogs import Choice, Notice, Option
from panels.screens.patch import PatchPage
from workbench.apply.choice import Selection


def show(app: Host, selection: Selection) -> None:
    app.perform(
        "Making the patch",
        lambda _: app.session.patch(selection),
        lambda patch: app.push_screen(PatchPage(app, patch, selection)),
    )


def apply(app: Host, selection: Selection) -> None:
    def report(outcome: str) -> None:
        app.push_screen(Notice("Applied", outcome))

    start = partial(app.perform, "Applying", partial(app.session.apply_patch, selection), report)
    question = (
        "The whole program is run first, original and patched. Your files are changed only if "
        "both give the same output, files and exit code. You can undo it."
    )
    agree = Option("y", "Apply it", partial(when_quiet, app, start))
    app.push_screen(Choice("Apply the patch?", question, agree))


def undo(app: Host) -> None:
    app.perform("Undoing", lambda _: app.session.undo_patch(), app.notify)
