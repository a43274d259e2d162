"""How long steps report what they are doing, and learn that they should stop."""

import threading
from collections.abc import Callable

from workbench.errors import Cancelled


class Progress:
    def __init__(self, listener: Callable[[str], None] = lambda message: None) -> None:
        self._listener = listener
        self._cancelled = threading.Event()

    def say(self, message: str) -> None:
        self.raise_if_cancelled()
        self._listener(message)

    def cancel(self) -> None:
        self._cancelled.set()

    def raise_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("Cancelled. What was finished is kept in the run.")
