"""Decides which views of the program the next window needs, since each costs CPU time.

py-spy takes some 30 ms to attach to each process, and following children makes it read all of /proc
ten times a second. So a view is on at the start, and for a while after each sign that it matters.
"""

import glob
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from workbench.profile.samplers.interface import SampledThread

OPENING_WINDOWS = 3
CHILDREN_WINDOWS = 10
WAITING_WINDOWS = 60
GIL_EVERY = 3
NOTABLE_WAIT_SHARE = 0.1


@dataclass(frozen=True)
class Views:
    children: bool
    waits: bool
    waits_in_children: bool
    gil: bool


class Planner:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._window = 0
        self._children_until = 0
        self._waits_until = self._child_waits_until = OPENING_WINDOWS

    def next_views(self) -> Views:
        self._window += 1
        children = self.look_for_children() or self._window <= self._children_until
        return Views(
            children,
            waits=self._window <= self._waits_until,
            waits_in_children=children and self._window <= self._child_waits_until,
            gil=self._window <= OPENING_WINDOWS or self._window % GIL_EVERY == 0,
        )

    def look_for_children(self) -> bool:
        if found := _may_have_children(self._pid):
            self._children_until = self._window + CHILDREN_WINDOWS
        return found

    def note(self, threads: Collection[SampledThread], duration_s: float) -> None:
        enough_s = (1 - NOTABLE_WAIT_SHARE) * duration_s
        if sum(sum(each.busy_s.values()) for each in threads if each.role == "main") < enough_s:
            self._waits_until = self._window + WAITING_WINDOWS
        if sum(sum(each.busy_s.values()) for each in threads) < enough_s:
            self._child_waits_until = self._window + OPENING_WINDOWS


def _may_have_children(pid: int) -> bool:
    if not os.path.exists("/proc/thread-self/children"):  # this kernel does not list them
        return True
    try:
        return any(Path(file).read_bytes() for file in glob.glob(f"/proc/{pid}/task/*/children"))
    except OSError:  # a thread has just ended
        return False
