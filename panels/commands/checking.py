"""Write, check and edit ports, having asked before anything that has consequences."""

import os
import shlex
import subprocess
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from panels.screens.dialogs import Choice, Notice, Option
from panels.session import InputSources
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
) -> None:
    """Do `work`, which needs the hotspot's real inputs. The first rerun needs the user's word."""
    session = app.session

    def start() -> None:
        app.perform(title, lambda progress: work(session.checker(progress)), then)

    def agree() -> None:
        session.may_rerun = True
        start()

    def capture_live() -> None:
        retry = partial(with_inputs, app, title, hotspot, work, then)
        app.perform("Capturing", partial(session.capture_live, hotspot), lambda _: retry())

    def choose(sources: InputSources) -> None:
        options = []
        if sources.live:
            options.append(
                Option("l", "Capture its next calls in the running program", capture_live)
            )
        if sources.rerun and (sources.live or not session.may_rerun):
            options.append(Option("y", _rerun_label(app), agree))
        if options:
            question = (
                f"A port is made for, and checked on, the real inputs of {hotspot_name(hotspot)}."
            )
            app.push_screen(Choice("Capture the inputs?", question, *options))
        else:
            start()

    app.perform(title, lambda _: session.input_sources(hotspot), choose)


def _rerun_label(app: "WorkbenchApp") -> str:
    return (
        f"Run `{shlex.join(app.snapshot.findings.info.target.argv)}` again to capture them. "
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
    before = path.read_bytes()
    with app.suspend():
        # Through the shell, as git does: $EDITOR may carry its own arguments.
        status = subprocess.run(["sh", "-c", f'{editor} "$1"', "sh", path]).returncode
    if status:
        reason = f"`{editor}` exited with status {status}. Set $EDITOR to an editor that you have."
        app.push_screen(Notice("The port was not checked", reason))
    elif path.read_bytes() == before:
        app.notify("The port is unchanged.")
    else:
        then()
