"""How long steps report what they are doing, and learn that they should stop."""

import threading
import time
from collections.abc import Callable

from workbench.errors import Cancelled

Listener = Callable[[str], None]


class Progress:
    def __init__(self, listener: Listener = lambda message: None) -> None:
        self._listener = self._detail_listener = listener
        self._expected_end: float | None = None
        self.cancelled = threading.Event()

    def listen(self, listener: Listener, detail_listener: Listener) -> None:
        self._listener, self._detail_listener = listener, detail_listener

    def say(self, message: str) -> None:
        self.raise_if_cancelled()
        self._listener(message)

    def detail(self, message: str) -> None:
        """A part of the step that was last said, which is not worth a line in a log."""
        self.raise_if_cancelled()
        self._detail_listener(message)

    def expect(self, seconds: float) -> None:
        self._expected_end = time.monotonic() + seconds

    @property
    def left_s(self) -> float | None:
        """None if there is no estimate, or it has run out."""
        left_s = (self._expected_end or 0.0) - time.monotonic()
        return left_s if left_s > 0 else None

    def cancel(self) -> None:
        self.cancelled.set()

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("Cancelled. What was finished is kept in the run.")
