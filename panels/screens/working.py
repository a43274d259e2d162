"""Long work in a thread: its steps as they happen, and Escape to cancel."""

import time
import traceback
from collections.abc import Callable
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message

from panels.drawing.text import dim, paragraph
from panels.screens.dialogs import Dialog, Notice
from workbench.disk import full_disk
from workbench.errors import Cancelled, WorkbenchError
from workbench.progress import Progress

Result = TypeVar("Result")
STEPS_SHOWN = 5


def explain(error: Exception) -> str:
    if isinstance(error, WorkbenchError | OSError):
        return str(full_disk(str(error)) or error)
    return "This is a fault in gpubench. The run is kept.\n\n" + "".join(
        traceback.format_exception(error, limit=-3)
    )


class Working(Dialog[None], Generic[Result]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "cancel")]

    class Step(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(
        self, title: str, work: Callable[[Progress], Result], then: Callable[[Result], object]
    ) -> None:
        super().__init__(title, self._lines, "esc cancel")
        self._heading, self._work, self._then = title, work, then
        self._progress = Progress(self._report)
        self._steps: list[str] = []
        self._started = time.monotonic()

    def on_mount(self) -> None:
        self.run_worker(self._run, thread=True)
        self.set_interval(1, self.text.redraw)

    def on_unmount(self) -> None:
        self._progress.cancel()

    def on_working_step(self, step: Step) -> None:
        self._steps.append(step.text)
        self.text.redraw()

    def action_cancel(self) -> None:
        """The dialog stays until the work has ended the processes that it started."""
        self._progress.cancel()
        self._report("Cancelling")

    def _report(self, text: str) -> None:
        self.post_message(self.Step(text))

    def _lines(self, width: int) -> list[Text]:
        *done, current = self._steps[-STEPS_SHOWN:] or ["Starting"]
        clock = Text.assemble((f"{time.monotonic() - self._started:3.0f} s  ", "bold cyan"))
        return [
            *(line for step in done for line in paragraph(dim(step), width, " " * clock.cell_len)),
            *paragraph(current, width, clock),
        ]

    def _run(self) -> None:
        """The outcome joins the application's queue, behind any snapshot that the work sent."""
        try:
            result = self._work(self._progress)
        except Cancelled as cancelled:
            self.app.call_later(self.close, self.app.notify, str(cancelled))
        except Exception as error:
            self.app.call_later(self.close, self._fail, explain(error))
        else:
            self.app.call_later(self.close, self._then, result)

    def _fail(self, reason: str) -> None:
        self.app.push_screen(Notice(f"{self._heading}: failed", reason))
