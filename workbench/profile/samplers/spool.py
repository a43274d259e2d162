"""Collects the batches that `guest/self_sampler.py` leaves in a spool folder."""

import json
import threading
from pathlib import Path

import msgspec

from workbench.guest.messages.sampling import StackTime
from workbench.profile.samplers.interface import SampledThread, thread_role

WINDOW_S = 1.0


class SpoolSampler:
    def __init__(self, spool: Path, pid: int) -> None:
        self._spool = spool
        self._pid = pid
        self._interrupted = threading.Event()

    def next_window(self, rate_hz: int) -> list[SampledThread]:
        self._interrupted.wait(WINDOW_S)
        threads: dict[tuple[int, int], SampledThread] = {}
        for batch in self._spool.glob("*.json"):
            rows = msgspec.convert(json.loads(batch.read_bytes()), list[StackTime])
            for pid, thread_id, name, busy, stack, seconds in rows:
                role = thread_role(pid, thread_id == pid, self._pid)
                thread = threads.setdefault((pid, thread_id), SampledThread(pid, name, role))
                by_stack = thread.busy_s if busy else thread.waiting_s
                by_stack[stack] = by_stack.get(stack, 0.0) + seconds
            batch.unlink()
        return list(threads.values())

    def has_more(self) -> bool:
        return any(self._spool.glob("*.json"))

    def interrupt(self) -> None:
        self._interrupted.set()
