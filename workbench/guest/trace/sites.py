"""Name the place in the user's code that a thread is running."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType

from ..facts import project_path

NO_SITE = -1
GUEST_FOLDER = os.path.dirname(os.path.dirname(__file__))


class Sites:
    """Places are numbered in the order they are first met. This runs for every launch."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._files: dict[str, str | None] = {}
        self._numbers: dict[tuple[str, int, int], int] = {}
        self._reported = 0

    def of_caller(self) -> int:
        """A library's own thread, such as PyTorch's for backward passes, works for the main one."""
        site = self._of_frame(sys._getframe(1).f_back)
        return self.of_main_thread() if site == NO_SITE else site

    def of_main_thread(self) -> int:
        return self._of_frame(sys._current_frames().get(threading.main_thread().ident or 0))

    def _of_frame(self, frame: FrameType | None) -> int:
        files = self._files
        while frame is not None:
            path = frame.f_code.co_filename
            if path not in files:
                is_ours = path.startswith(GUEST_FOLDER)
                files[path] = None if is_ours else project_path(path, self._project)
            if file := files[path]:
                place = (file, frame.f_lineno or 0, frame.f_lasti)
                return self._numbers.setdefault(place, len(self._numbers))
            frame = frame.f_back
        return NO_SITE

    def take_new(self) -> list[tuple[str, int]]:
        """The file and line of each place that was met since the last call."""
        new = list(self._numbers)[self._reported :]
        self._reported += len(new)
        return [(file, line) for file, line, _ in new]

    def forget_reported(self) -> None:
        """A forked child writes a file of its own, which must list every place again."""
        self._reported = 0
