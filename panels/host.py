"""An application that follows a session: it keeps the latest snapshot, and does slow work."""

import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from textual import events
from textual.app import App

from panels.screens.dialogs import BACK, Choice, Option
from panels.screens.messages import Message
from panels.screens.page import Page
from panels.screens.working import Working, explain
from panels.session import Session, Snapshot
from workbench.containment import NotContained
from workbench.progress import Progress
from workbench.record.store import Run

Result = TypeVar("Result")

START_S, START_POLL_S = 1.5, 0.1  # the first samples are shown as soon as they exist
POLL_S = 1.0
TYPING_S, LONGEST_YIELD_S = 0.4, 3.0  # reading the run would slow the keys, so it waits for a lull
ERROR_SHOWN_S = 60
READING_SHARE = 0.04  # of a core: a run that is slow to read is read less often


class Host(App[Run]):
    """Exits with the run to open next, if the user chose one. It is each page's `Link`."""

    def __init__(self, session: Session) -> None:
        # Otherwise Textual answers NO_COLOR with greys, and draws the default colour as black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.session = session
        self.snapshot = session.read()
        self._reads_s = deque([0.0], maxlen=3)  # one slow read, such as of a new file, is no trend
        self._last_key_at = 0.0

    def post(self, message: Message) -> None:
        raise NotImplementedError

    def port_source(self, name: str) -> str:
        return self.session.port_source(name)

    def on_mount(self) -> None:
        self._follow_later()
        self.run_worker(self._examine_interpreter, thread=True)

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

        def work_and_read(progress: Progress) -> Callable[[], object]:
            try:
                return partial(then, work(progress))
            except NotContained:  # none of the user's code has run
                return partial(
                    self._ask_to_run_uncontained, partial(self.perform, title, work, then)
                )
            finally:
                self.call_later(self._show, self.session.read())

        self.push_screen(Working(title, work_and_read, lambda next_step: next_step()))

    def show_during(self, during: tuple[float, float] | None) -> None:
        if during != self.session.during:
            self.session.during = during
            self.run_worker(self._read, thread=True)
        self.screen_stack[0].pop_until_active()

    def notify(self, message: str, **options: Any) -> None:
        """Messages hold file names, which are not markup."""
        super().notify(message, markup=False, **options)

    def _ask_to_run_uncontained(self, retry: Callable[[], None]) -> None:
        def agree() -> None:
            self.session.may_run_uncontained = True
            retry()

        question = (
            "This runs your code again, and this machine cannot contain it. The code's writes, "
            "commands and network calls will really happen again, many times. Go on only if that "
            "is harmless, as on a copy of the data."
        )
        option = Option("U", "Run it uncontained, and do not ask again", agree)
        self.push_screen(Choice("Let its effects happen again?", question, option, start=BACK))

    def _follow_later(self) -> None:
        findings = self.snapshot.findings
        checks = self.session.live_checks
        if self.snapshot.checking is None and checks and (failure := checks.failure):
            checks.failure = None
            self.notify(explain(failure), title="No longer checking", timeout=ERROR_SHOWN_S)
        if findings.live or self.snapshot.checking is not None:
            starting = findings.live and findings.profile.elapsed_s < START_S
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

    def _examine_interpreter(self) -> None:
        if self.session.examine_interpreter():
            self._read()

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
