"""Write, check and edit ports, having asked before anything that has consequences."""

import os
import shlex
import subprocess
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from panels.screens.dialogs import Choice, Notice, Option
from workbench.progress import Progress
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.report.phrases import hotspot_name

if TYPE_CHECKING:
    from panels.app import WorkbenchApp
    from workbench.check.pipeline import Checker

Result = TypeVar("Result")
DEFAULT_EDITOR = "vi"


def with_inputs(
    app: "WorkbenchApp",
    title: str,
    hotspot: Hotspot,
    work: Callable[["Checker"], Result],
    then: Callable[[Result], object],
    *,
    may_widen: bool = False,
) -> None:
    """Do `work` on the hotspot's real inputs. The first rerun needs the user's word.

    Work that `may_widen` can go on to the code around the hotspot, whose inputs it then needs too.
    """
    session = app.session

    def start() -> None:
        app.perform(title, lambda progress: work(session.checker(progress)), then)

    def agree() -> None:
        session.may_rerun = True
        start()

    def ask(captured: bool) -> None:
        if (captured and not may_widen) or not session.can_rerun():
            start()
            return
        options = [Option("y", "Yes, and do not ask again", agree)]
        options += [Option("n", "No, use only what has been captured", start)] if captured else []
        question = _rerun_question(app, hotspot, captured)
        app.push_screen(Choice("Run the program again?", question, *options))

    if session.may_rerun:
        start()
    else:
        app.perform(title, partial(session.capture_without_rerun, hotspot), ask)


def _rerun_question(app: "WorkbenchApp", hotspot: Hotspot, captured: bool) -> str:
    name = hotspot_name(hotspot)
    reason = (
        f"A port may do better by taking in the code around {name}, whose inputs are not known."
        if captured
        else f"A port is made for, and checked on, the real inputs of {name}."
    )
    return (
        f"{reason} To capture them, gpubench would run this again:\n\n"
        f"  {shlex.join(app.snapshot.findings.info.target.argv)}\n\n"
        "Files that it writes from Python go to a scratch folder, so yours stay as they are."
    )


def when_quiet(app: "WorkbenchApp", then: Callable[[], object]) -> None:
    """Timings beside the running program would be wrong, and its share is not yet known."""

    def after(step: Callable[[Progress], None]) -> Callable[[], None]:
        return lambda: app.perform("The program is running", step, lambda _: then())

    if not app.snapshot.findings.live:
        then()
        return
    app.push_screen(
        Choice(
            "The program is still running",
            "It would compete with the check for the machine, and disturb the timings.",
            Option("w", "Wait until it ends, then check", after(app.session.wait_for_end)),
            Option("s", "Stop it, then check", after(app.session.stop_program)),
            Option("g", "Go ahead beside it", then),
        )
    )


def edit_port(app: "WorkbenchApp", check: Check, then: Callable[[], object]) -> None:
    """Open the port in the user's editor. `then` follows if the file was changed."""
    assert check.source is not None
    path = app.session.run.path(check.source)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or DEFAULT_EDITOR
    before = app.session.port_source(check.source)
    with app.suspend():
        # Through the shell, as git does: $EDITOR may carry its own arguments.
        status = subprocess.run(["sh", "-c", f'{editor} "$1"', "sh", path]).returncode
    if status:
        reason = f"`{editor}` exited with status {status}. Set $EDITOR to an editor that you have."
        app.push_screen(Notice("The port was not checked", reason))
    elif app.session.port_source(check.source) == before:
        app.notify("The port is unchanged.")
    else:
        then()
