"""Append a process's GPU records to its file in the run, a batch to a line, as they arrive."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
import time

from .. import cuda_driver as cuda
from ..cupti import layouts
from ..cupti.activity import Activity, Row
from ..cupti.library import Cupti, CuptiError
from ..cupti.tables import device_tables
from ..messages.trace import Batch, Marker
from ..messages.wire import encode
from .calls import DriverCalls
from .sites import Sites

SAMPLE_PERIOD_S = 0.01
WRITE_PERIOD_S = 0.25
MAX_RECORDS = 2_000_000
CUB_DOMAINS = ("CCCL", "CUB")  # a range for every reduction would hide the user's own
RECORDED = (layouts.KERNEL, layouts.COPY, layouts.FILL, layouts.MARKER)


class Recorder:
    """Records from when it is made until `finish`."""

    def __init__(self, cupti: Cupti, folder: str, sites: Sites) -> None:
        os.environ.setdefault("NVTX_INJECTION64_PATH", cupti.path)
        self._folder = folder
        self._sites = sites
        self._clock = cupti.host_clock()
        self._calls = DriverCalls(cupti, sites)
        self._activity = Activity(cupti, RECORDED)
        self._host_samples: list[tuple[int, int]] = []
        self._records = 0
        self._has_room = True
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._record, name="gpubench-trace", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        self._finishing.set()
        self._thread.join()

    def _record(self) -> None:
        written_at, counts_pages = time.monotonic(), False
        while self._records < MAX_RECORDS and not self._finishing.wait(SAMPLE_PERIOD_S):
            self._host_samples.append((self._clock(), self._sites.of_main_thread()))
            if self._calls.uses_managed_memory and not counts_pages:
                counts_pages = True
                self._count_pages()
            if time.monotonic() - written_at > WRITE_PERIOD_S:
                # A flush calls back for the GIL, which a thread that waits for CUPTI may hold.
                # So while the program is calling CUDA, only full buffers are written.
                if not self._calls.rows:
                    self._activity.flush(force=False)
                self._write_batch()
                written_at = time.monotonic()
        self._calls.stop()
        if self._finishing.is_set():
            with contextlib.suppress(cuda.DriverError):  # the program may have broken its context
                cuda.synchronize(cuda.active_contexts())
        else:
            note = f"The trace stops after {MAX_RECORDS:,} records. Trace a shorter run to see all."
            append_batch(self._folder, Batch(notes=[note]))
        self._activity.stop()
        self._activity.flush(force=True)
        if dropped := self._activity.dropped():
            append_batch(self._folder, Batch(notes=[f"CUPTI had no room for {dropped:,} records."]))
        self._write_batch()
        if not self._has_room:
            note = "The trace stops where the disk was full. Make room, or change --out."
            append_batch(self._folder, Batch(notes=[note]))

    def _count_pages(self) -> None:
        try:
            self._activity.add_migrations()
        except CuptiError as error:
            note = f"The program uses managed memory, whose migrations are not recorded: {error}"
            append_batch(self._folder, Batch(notes=[note]))

    def _write_batch(self) -> None:
        rows = self._activity.take()
        calls = self._calls.rows[:]
        del self._calls.rows[: len(calls)]
        batch = Batch(
            device=device_tables(rows),
            calls=calls,
            markers=_markers(rows[layouts.MARKER]),
            host_samples=self._host_samples,
            sites=self._sites.take_new(),
            limits=cuda.device_limits(0) if rows[layouts.KERNEL] else None,
            epoch_ns=time.time_ns() - self._clock(),
        )
        self._host_samples = []
        self._records += len(calls) + sum(map(len, rows.values()))
        # A batch builds on the sites of those before it, so none can follow one that is lost.
        self._has_room = self._has_room and append_batch(self._folder, batch)


def _markers(rows: list[Row]) -> list[Marker]:
    """The two ends of NVTX ranges. Only a start has a name."""
    return [
        Marker(stamp, range_id, thread, _text(name) if flags & layouts.MARKER_START else None)
        for flags, stamp, range_id, thread, name, domain in rows
        if flags & (layouts.MARKER_START | layouts.MARKER_END) and _text(domain) not in CUB_DOMAINS
    ]


def _text(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace") if address else ""


def append_batch(folder: str, batch: Batch) -> bool:
    """The whole batch or none of it. A full disk must not disturb the program."""
    line = (encode(batch) + "\n").encode()
    path = os.path.join(folder, f"{os.getpid()}.jsonl")
    with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
        size = file.tell()
        if file.write(line) == len(line):
            return True
        file.truncate(size)
    return False
