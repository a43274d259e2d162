"""How long steps report what they are doing, and learn that they should stop."""

import contextlib
import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator

from workbench.errors import Cancelled

Listener = Callable[[str], None]


WATCH_S = 0.1


class OutOfTime(BaseException):
    """A step is abandoned at its deadline. No `Exception`, so that none takes it for a fault."""


class Progress:
    def __init__(self, listener: Listener = lambda message: None) -> None:
        self._listener = self._detail_listener = listener
        self._expected_end: float | None = None
        self._deadline = math.inf
        self._reasons_to_stop: list[Callable[[], bool]] = []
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
        self._expected_end = min(self._deadline, time.monotonic() + seconds)

    @property
    def left_s(self) -> float | None:
        """None if there is no estimate, or it has run out."""
        left_s = (self._expected_end or 0.0) - time.monotonic()
        return left_s if left_s > 0 else None

    def allow(self, seconds: float) -> None:
        """From now on, for all steps together. Another thread may be in the middle of one."""
        self._deadline = time.monotonic() + seconds

    @property
    def allowed_s(self) -> float:
        """What is left of that."""
        return self._deadline - time.monotonic()

    @contextlib.contextmanager
    def until(self, should_stop: Callable[[], bool]) -> Iterator[None]:
        """Meanwhile, steps are also out of time whenever that says so."""
        self._reasons_to_stop.append(should_stop)
        try:
            yield
        finally:
            self._reasons_to_stop.pop()

    @contextlib.contextmanager
    def finishing(self) -> Iterator[None]:
        """Meanwhile only the deadline counts, since a long step would be lost with this last."""
        reasons, self._reasons_to_stop = self._reasons_to_stop, []
        try:
            yield
        finally:
            self._reasons_to_stop = reasons

    def within(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        deadline = time.monotonic() + seconds
        return self.until(lambda: time.monotonic() > deadline)

    @contextlib.contextmanager
    def interrupting(self) -> Iterator[None]:
        """Hold to the deadline a computation in this thread that never asks whether to stop."""
        thread, over = ctypes.c_ulong(threading.get_ident()), threading.Event()

        def watch() -> None:
            while not over.wait(WATCH_S):
                if self.allowed_s < 0:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(OutOfTime))
                    return

        (watcher := threading.Thread(target=watch)).start()
        try:
            yield
        except Exception:  # native code may have made another exception of it
            self.raise_if_cancelled()
            raise
        finally:
            over.set()
            watcher.join()

    def cancel(self) -> None:
        self.cancelled.set()

    def raise_if_cancelled(self) -> None:
        """Or `OutOfTime`. Every wait asks."""
        if self.cancelled.is_set():
            raise Cancelled("Cancelled. What was finished is kept in the run.")
        if self.allowed_s < 0 or any(should_stop() for should_stop in self._reasons_to_stop):
            raise OutOfTime
