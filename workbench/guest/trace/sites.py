"""Name the place in the user's code that a thread is running."""

from __future__ import annotations

import functools
import os
import sys
import threading
from types import CodeType, FrameType

from ..facts import project_path
from ..messages.trace import Line

NO_SITE = -1
GUEST_FOLDER = os.path.dirname(os.path.dirname(__file__))


class Sites:
    """Places are numbered in the order they are first met. This runs for every launch."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._numbers: dict[tuple[int, int], int] = {}  # by a code object's id and an offset in it
        self._seen_code: list[CodeType] = []  # kept alive, so that no other gets the same id
        self._places: list[Line] = []
        self._reported = 0

    def of_frame(self, frame: FrameType | None) -> int:
        while frame is not None:
            key = (id(frame.f_code), frame.f_lasti)
            if (number := self._numbers.get(key)) is None:
                number = self._numbers[key] = self._number(frame)
            if number != NO_SITE:
                return number
            frame = frame.f_back
        return NO_SITE

    def of_main_thread(self) -> int:
        return self.of_frame(sys._current_frames().get(threading.main_thread().ident or 0))

    def take_new(self) -> list[Line]:
        """The file and line of each place that was met since the last call."""
        new = self._places[self._reported :]
        self._reported += len(new)
        return new

    def forget_reported(self) -> None:
        """A forked child writes a file of its own, which must list every place again."""
        self._reported = 0

    def _number(self, frame: FrameType) -> int:
        self._seen_code.append(frame.f_code)
        if (file := _users_file(frame.f_code.co_filename, self._project)) is None:
            return NO_SITE
        place = Line(file, frame.f_lineno or 0)
        self._places.append(place)
        # Another thread may have added one since.
        return next(n for n in reversed(range(len(self._places))) if self._places[n] is place)


@functools.cache
def _users_file(path: str, project: str) -> str | None:
    return None if path.startswith(GUEST_FOLDER) else project_path(path, project)
