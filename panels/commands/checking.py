"""Write, check and edit ports, having asked before anything that has consequences."""

import os
import shlex
import subprocess
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from panels.host import Host
from panels.screens.check_page import CheckPage
from panels.screens.dialogs import Choice, Notice, Option
from panels.screens.hotspot import HotspotPage
from panels.screens.port import PortPage
from panels.screens.verdict import VerdictPage
from workbench.check.candidates import user_candidate
from workbench.check.job import Candidate
from workbench.progress import Progress
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.report.phrases import hotspot_name

if TYPE_CHECKING:
    from workbench.check.pipeline import Checker

Result = TypeVar("Result")
DEFAULT_EDITOR = "vi"


def find_function(app: Host, name: str) -> None:
    def show(location: str) -> None:
        if finding := app.snapshot.finding(location):
            app.push_screen(HotspotPage(app, finding))

    app.perform("Finding it", lambda _: app.session.name_hotspot(name), show)


def show_port(app: Host, hotspot: Hotspot, check: Check) -> None:
    _show_check(app, PortPage(app, hotspot, check))


def show_verdict(app: Host, hotspot: Hotspot, check: Check) -> None:
    _show_check(app, VerdictPage(app, hotspot, check))


def _show_check(app: Host, page: CheckPage) -> None:
    """A port and its verdict take each other's place, so Escape leads back to the options."""
    if isinstance(app.screen, CheckPage):
        app.switch_screen(page)
    else:
        app.push_screen(page)


def write_port(app: Host, hotspot: Hotspot, library: str) -> None:
    title, show = f"Writing the {library} port", partial(show_port, app, hotspot)
    with_inputs(app, title, hotspot, lambda checker: checker.draft(hotspot, library), show)


def race(app: Host, hotspot: Hotspot) -> None:
    _judge(app, "Racing the ports", hotspot, lambda checker: checker.race(hotspot), may_widen=True)


def check_own_port(app: Host, hotspot: Hotspot, reference: str) -> None:
    def check(port: Candidate) -> None:
        _judge(app, "Checking your port", hotspot, lambda one: [one.check_user_port(hotspot, port)])

    app.perform("Reading your port", lambda _: user_candidate(reference), check)


def recheck(
    app: Host, hotspot: Hotspot, check: Check, then: Callable[[Check], object], thorough: bool
) -> None:
    title = f"Checking the {check.library} port"
    start = partial(with_inputs, app, title, hotspot, lambda one: one.recheck(check), then)
    when_quiet(app, partial(start, thorough=thorough))


def inspect(app: Host, hotspot: Hotspot, check: Check, tool: str) -> None:
    with_inputs(
        app,
        f"Running {tool}",
        hotspot,
        lambda checker: checker.inspect(check, tool),
        lambda summary: app.push_screen(Notice(tool, summary)),
    )


def _judge(
    app: Host,
    title: str,
    hotspot: Hotspot,
    work: Callable[["Checker"], list[Check]],
    may_widen: bool = False,
) -> None:
    def show_best(checks: list[Check]) -> None:
        if checks:
            show_verdict(app, hotspot, checks[0])
        else:
            app.notify("No port is raced by default here. Enter writes the chosen one.")

    when_quiet(app, lambda: with_inputs(app, title, hotspot, work, show_best, may_widen=may_widen))


def with_inputs(
    app: Host,
    title: str,
    hotspot: Hotspot,
    work: Callable[["Checker"], Result],
    then: Callable[[Result], object],
    *,
    may_widen: bool = False,
    thorough: bool = False,
) -> None:
    """Do `work` on the hotspot's real inputs. The first rerun needs the user's word.

    Work that `may_widen` can go on to the code around the hotspot, whose inputs it then needs too.
    """
    session = app.session

    def start() -> None:
        app.perform(title, lambda progress: work(session.checker(progress, thorough)), then)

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


def _rerun_question(app: Host, hotspot: Hotspot, captured: bool) -> str:
    name = hotspot_name(hotspot)
    reason = (
        f"A port may do better by taking in the code around {name}, whose inputs are not known."
        if captured
        else f"A port is made for, and checked on, the real inputs of {name}."
    )
    return (
        f"{reason} To capture them, gpubench would run this again:\n\n"
        f"  {shlex.join(app.snapshot.findings.info.target.argv)}\n\n"
        "Its writes are kept from your files, and the network is denied. Where this machine cannot "
        "see to that, you are asked first."
    )


def when_quiet(app: Host, then: Callable[[], object]) -> None:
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


def edit_port(app: Host, check: Check, then: Callable[[], object]) -> None:
    """Open the port in the user's editor. `then` follows if the file was changed."""
    assert check.source is not None
    app.session.stop_live_checks()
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
