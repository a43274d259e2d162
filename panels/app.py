"""The application: it wires the screens to a session, and computes nothing."""

import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from textual import events
from textual.app import App
from textual.binding import Binding

from panels.commands import program, sharing
from panels.screens.callers import CallersPage
from panels.screens.check_page import CheckPage
from panels.screens.dialogs import Dialog, Option
from panels.screens.flame import FlamePage
from panels.screens.gpus import GpusPage
from panels.screens.help import help_for
from panels.screens.output import OutputPage
from panels.screens.overview import OverviewPage
from panels.screens.page import VIEWS, Page
from panels.screens.palette import Palette
from panels.screens.patch import PatchPage
from panels.screens.port import PortPage
from panels.screens.runs import RunsPage
from panels.screens.timeline import TimelinePage
from panels.screens.trace import TracePage
from panels.screens.verdict import VerdictPage
from panels.screens.working import Working, explain
from panels.session import Session, Snapshot
from workbench.apply.choice import Selection
from workbench.progress import Progress
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.record.store import Run
from workbench.report.phrases import best_kept

Result = TypeVar("Result")

# The first uses the terminal's own sixteen colours, so it suits any terminal and sends least.
THEMES = ("ansi-dark", "textual-dark", "textual-light")
START_S, START_POLL_S = 1.5, 0.1  # the first samples are shown as soon as they exist
POLL_S = 1.0
TYPING_S, LONGEST_YIELD_S = 0.4, 3.0  # reading the run would slow the keys, so it waits for a lull
ERROR_SHOWN_S = 60
READING_SHARE = 0.04  # of a core: a run that is slow to read is read less often


class WorkbenchApp(App[Run]):
    """Exits with the run to open next, if the user chose one."""

    TITLE = "gpubench"
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = sorted(Path(__file__).parent.rglob("*.tcss"))
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012
    # These views lie over the hotspots' pages, which are as they were left when the user returns.
    SCREENS: ClassVar = {
        "flame": FlamePage,
        "callers": CallersPage,
        "timeline": TimelinePage,
        "gpus": GpusPage,
        "trace": TracePage,
        "output": OutputPage,
    }

    def __init__(self, session: Session) -> None:
        # Otherwise Textual answers NO_COLOR with greys, and draws the default colour as black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.session = session
        self.snapshot = session.read()
        self._reads_s = deque([0.0], maxlen=3)  # one slow read, such as of a new file, is no trend
        self._last_key_at = 0.0
        self.theme = THEMES[0]
        self.animation_level = "none"

    @property
    def view(self) -> str:
        shown = (name for name, page in self.SCREENS.items() if type(self.screen) is page)
        return next(shown, VIEWS[0])

    def get_default_screen(self) -> OverviewPage:
        return OverviewPage()

    def on_mount(self) -> None:
        self._follow_later()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self._last_key_at = time.monotonic()
        await super().on_event(event)

    def perform(
        self,
        title: str,
        work: Callable[[Progress], Result],
        then: Callable[[Result], object] = lambda result: None,
    ) -> None:
        """Do slow work behind a dialog that can cancel it, then show what it changed."""

        def work_and_read(progress: Progress) -> Result:
            try:
                return work(progress)
            finally:
                self.call_later(self._show, self.session.read())

        self.push_screen(Working(title, work_and_read, then))

    def show_during(self, during: tuple[float, float] | None) -> None:
        """Limit the hotspots and the flame graph to a stretch of time."""
        if during != self.session.during:
            self.session.during = during
            self.run_worker(self._read, thread=True)
        self.screen_stack[0].pop_until_active()

    def show_port(self, hotspot: Hotspot, check: Check) -> None:
        self._show_check(PortPage(hotspot, check))

    def show_verdict(self, hotspot: Hotspot, check: Check) -> None:
        self._show_check(VerdictPage(hotspot, check))

    def show_patch(self, selection: Selection) -> None:
        self.perform(
            "Making the patch",
            lambda _: self.session.patch(selection),
            lambda diff: self.push_screen(PatchPage(diff, selection)),
        )

    def notify(self, message: str, **options: Any) -> None:
        """Messages hold file names, which are not markup."""
        super().notify(message, markup=False, **options)

    def get_key_display(self, binding: Binding) -> str:
        return "enter" if binding.key == "enter" else super().get_key_display(binding)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if isinstance(self.screen, Dialog):
            return False  # keys that were typed ahead must not act behind a dialog
        findings = self.snapshot.findings
        ours = not findings.info.target.attached
        available = {
            "send_input": findings.live and ours,
            "stop_program": findings.live,
            "rerun": ours,
            "review_patch": best_kept(findings) is not None,
            "open_runs": not isinstance(self.screen, RunsPage),
        }
        return available.get(action, True)

    def action_view(self, view: str) -> None:
        if isinstance(self.screen, RunsPage):
            self.pop_screen()
        if view == self.view:
            return
        if view == VIEWS[0]:
            self.pop_screen()
        elif self.view == VIEWS[0]:
            self.push_screen(view)
        else:
            self.switch_screen(view)

    def action_help(self) -> None:
        if isinstance(self.screen, Page):
            self.push_screen(help_for(self.screen))

    def action_find_command(self) -> None:
        if isinstance(page := self.screen, Page):
            run = partial(self.call_later, self.run_action, default_namespace=page)
            commands = [
                Option(self.get_key_display(key), key.tooltip, partial(run, key.action))
                for key in page.described_keys()
            ]
            self.push_screen(Palette(commands))

    def action_next_theme(self) -> None:
        self.theme = THEMES[(THEMES.index(self.theme) + 1) % len(THEMES)]

    def action_review_patch(self) -> None:
        self.show_patch(Selection())

    def action_open_runs(self) -> None:
        self.perform(
            "Looking for runs",
            lambda _: self.session.saved_runs(),
            lambda runs: self.push_screen(RunsPage(runs)),
        )

    def action_export_report(self) -> None:
        sharing.export_report(self)

    def action_send_input(self) -> None:
        program.send_input(self)

    def action_stop_program(self) -> None:
        program.stop(self)

    def action_rerun(self) -> None:
        program.rerun(self)

    async def action_quit(self) -> None:
        program.leave(self)

    def _show_check(self, page: CheckPage) -> None:
        """A port and its verdict take each other's place, so Escape leads back to the options."""
        if isinstance(self.screen, CheckPage):
            self.switch_screen(page)
        else:
            self.push_screen(page)

    def _follow_later(self) -> None:
        findings = self.snapshot.findings
        if findings.live:
            starting = findings.profile.elapsed_s < START_S
            pause_s = START_POLL_S if starting else max(POLL_S, min(self._reads_s) / READING_SHARE)
            self.set_timer(pause_s, partial(self.run_worker, self._follow, thread=True))

    def _follow(self) -> None:
        deadline = time.monotonic() + LONGEST_YIELD_S
        while (lull_s := min(self._last_key_at + TYPING_S, deadline) - time.monotonic()) > 0:
            time.sleep(lull_s)
        started = time.thread_time()
        if self._read():
            self._reads_s.append(time.thread_time() - started)
            self.call_later(self._follow_later)

    def _read(self) -> bool:
        try:
            self.call_later(self._show, self.session.read())
        except Exception as error:
            self.notify(explain(error), title="No longer following the run", timeout=ERROR_SHOWN_S)
            return False
        return True

    def _show(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        if isinstance(self.screen, Page) and self.screen.is_mounted:
            self.screen.redraw()
