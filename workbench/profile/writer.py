"""Turns sampled stacks into chunks of the run's sample file, in bounded memory."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.profile.samplers.interface import RawFrame, RawStack, SampledThread, Seconds
from workbench.record.profile import Frame, Gap, GaugeReading, ThreadSamples, Window
from workbench.record.samples import Chunk, append_chunk

MAX_STACK_DEPTH = 256  # a deeper stack loses its middle
MAX_REMEMBERED_FRAMES = 500_000  # summed over the remembered stacks


class SampleWriter:
    """A write that fails costs only its own chunk, and is marked as a gap once writing works."""

    def __init__(self, path: Path, name_frame: Callable[[RawFrame], Frame]) -> None:
        self._path = path
        self._name_frame = name_frame
        self._lock = threading.Lock()
        self._frames: dict[RawFrame, int] = {}
        self._stacks: dict[tuple[int, ...], int] = {}
        self._remembered_frames = 0
        self._unsaved: Gap | None = None
        self.write_error: str | None = None

    def add_window(self, start_s: float, end_s: float, threads: Sequence[SampledThread]) -> None:
        if self._remembered_frames > MAX_REMEMBERED_FRAMES:
            self._forget()
        chunk = Chunk(renumbered=not self._stacks, gap=self._unsaved)
        chunk.window = Window(start_s, end_s, tuple(self._thread(each, chunk) for each in threads))
        if self._append(chunk):
            self._unsaved = None
        else:
            self._forget()  # the file lacks what this chunk would have named
            gap = self._unsaved or Gap(start_s, end_s, f"Not saved: {self.write_error}.")
            self._unsaved = replace(gap, end_s=end_s)

    def add_gauge(self, reading: GaugeReading) -> None:
        self._append(Chunk(gauge=reading))

    def add_gap(self, gap: Gap) -> None:
        self._append(Chunk(gap=gap))

    def finish(self) -> None:
        if self._unsaved:
            self.add_gap(self._unsaved)

    def _append(self, chunk: Chunk) -> bool:
        try:
            with self._lock:
                append_chunk(self._path, chunk)
        except OSError as error:
            self.write_error = error.strerror
            return False
        return True

    def _forget(self) -> None:
        self._frames.clear()
        self._stacks.clear()
        self._remembered_frames = 0

    def _thread(self, thread: SampledThread, chunk: Chunk) -> ThreadSamples:
        def numbered(by_stack: Seconds) -> dict[int, float]:
            by_number: dict[int, float] = {}
            for stack, seconds in by_stack.items():
                number = self._stack_number(_trimmed(stack, thread.role == "child"), chunk)
                by_number[number] = by_number.get(number, 0.0) + seconds
            return by_number

        return ThreadSamples(
            thread.pid,
            thread.name,
            numbered(thread.busy_s),
            waiting_s=numbered(thread.waiting_s),
            gil_s=None if thread.gil_s is None else numbered(thread.gil_s),
            role=thread.role,
        )

    def _stack_number(self, raw_stack: RawStack, chunk: Chunk) -> int:
        for raw in raw_stack:
            if raw not in self._frames:
                self._frames[raw] = len(self._frames)
                chunk.frames.append(self._name_frame(raw))
        stack = tuple(self._frames[raw] for raw in raw_stack)
        if stack not in self._stacks:
            self._stacks[stack] = len(self._stacks)
            self._remembered_frames += len(stack)
            chunk.stacks.append(stack)
        return self._stacks[stack]


def _trimmed(stack: RawStack, in_child: bool) -> RawStack:
    if in_child:  # a forked worker still carries the frames that its parent was in
        starts = [index for index, frame in enumerate(stack) if _starts_worker(frame)]
        stack = stack[max(starts, default=0) :]
    if len(stack) > MAX_STACK_DEPTH:
        return stack[: MAX_STACK_DEPTH // 2] + stack[-MAX_STACK_DEPTH // 2 :]
    return stack


def _starts_worker(frame: RawFrame) -> bool:
    return frame[0] in ("BaseProcess._bootstrap", "_bootstrap") and frame[1].endswith("/process.py")
