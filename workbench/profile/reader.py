"""Reads a run's samples, live or saved, merging the parts of all its ranks."""

from dataclasses import replace
from datetime import datetime
from typing import Generic, TypeVar

from ports.source.project import adopted_name
from workbench.profile.packages import adopted_packages
from workbench.profile.ranks import run_parts
from workbench.record.profile import Frame, Gap, GaugeReading, Profile, ThreadSamples, Window
from workbench.record.samples import SAMPLES_FILE, Chunk, DamagedChunk, read_chunks
from workbench.record.store import Run

MISSING_END_S = 0.5  # a last window too short for py-spy to attach is no gap

Item = TypeVar("Item")


class _Table(Generic[Item]):
    """Distinct items, numbered in the order they came."""

    def __init__(self) -> None:
        self.numbers: dict[Item, int] = {}

    def number(self, item: Item) -> int:
        return self.numbers.setdefault(item, len(self.numbers))


class _Part:
    """How far one sample file has been read, and what its numbers mean in the whole run."""

    def __init__(self, run: Run, rank: int | None, shift_s: float) -> None:
        self.run = run
        self.rank = rank
        self.shift_s = shift_s  # how long after the run's start this part began
        self.offset = 0
        self.damaged = False
        self.frames: list[int] = []
        self.stacks: list[int] = []
        self.gaps: list[Gap] = []
        self.end_s = shift_s
        self._numbers_match = True

    def add_stack(self, number: int) -> None:
        self._numbers_match &= number == len(self.stacks)
        self.stacks.append(number)

    def window(self, saved: Window) -> Window:
        shifted = self._shifted(saved)
        self.end_s = max(self.end_s, shifted.end_s)
        return shifted

    def _shifted(self, saved: Window) -> Window:
        if self._numbers_match and self.rank is None:  # the usual case, and half the time to open
            return self._checked(saved)
        threads = tuple(
            ThreadSamples(
                thread.pid,
                thread.thread,
                self._renumbered(thread.seconds),
                self.rank,
                self._renumbered(thread.waiting_s),
                None if thread.gil_s is None else self._renumbered(thread.gil_s),
                thread.role,
            )
            for thread in saved.threads
        )
        return Window(saved.start_s + self.shift_s, saved.end_s + self.shift_s, threads, self.rank)

    def gauge(self, saved: GaugeReading) -> GaugeReading:
        if self.rank is None:
            return saved
        return replace(saved, time_s=saved.time_s + self.shift_s, rank=self.rank)

    def add_gap(self, saved: Gap) -> None:
        gap = self._gap(saved.start_s + self.shift_s, saved.end_s + self.shift_s, saved.reason)
        last = self.gaps[-1] if self.gaps else None
        if last and last.reason == gap.reason and last.end_s >= gap.start_s:
            self.gaps[-1] = replace(last, end_s=gap.end_s)
        else:
            self.gaps.append(gap)
        self.end_s = max(self.end_s, gap.end_s)

    def missing_end(self, end_s: float) -> list[Gap]:
        if self.damaged:
            return [self._gap(self.end_s, end_s, "The sample file is damaged from here on.")]
        if end_s - self.end_s > MISSING_END_S:
            return [self._gap(self.end_s, end_s, "The sample file ends early.")]
        return []

    def _gap(self, start_s: float, end_s: float, reason: str) -> Gap:
        return Gap(start_s, end_s, reason if self.rank is None else f"Rank {self.rank}: {reason}")

    def _checked(self, saved: Window) -> Window:
        for thread in saved.threads:
            for numbers in filter(None, (thread.seconds, thread.waiting_s, thread.gil_s)):
                if min(numbers) < 0 or max(numbers) >= len(self.stacks):
                    raise DamagedChunk
        return saved

    def _renumbered(self, seconds: dict[int, float]) -> dict[int, float]:
        stacks = self.stacks
        renumbered = {stacks[number]: value for number, value in seconds.items()}
        if len(renumbered) < len(seconds):  # files with different paths got the same name
            renumbered = dict.fromkeys(renumbered, 0.0)
            for number, value in seconds.items():
                renumbered[stacks[number]] += value
        return renumbered


class ProfileReader:
    """Each `read` takes in only what is new. Frames, stacks and windows keep their indexes."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._adopted = adopted_packages(run)
        self._parts: dict[int | None, _Part] = {}
        self._frames: _Table[Frame] = _Table()
        self._stacks: _Table[tuple[int, ...]] = _Table()
        self._windows: list[Window] = []
        self._gauges: list[GaugeReading] = []

    def read(self) -> Profile:
        self._find_parts()
        known_windows, gaps, ends = len(self._windows), [], []
        for part in self._parts.values():
            wall_s = part.run.info().target.wall_s  # before the samples, which are saved first
            self._read_part(part)
            ends.append(max(part.end_s, part.shift_s + (wall_s or 0.0)))
            gaps += [*part.gaps, *part.missing_end(ends[-1])]
        if len(self._parts) > 1:
            new = self._windows[known_windows:]
            self._windows[known_windows:] = sorted(new, key=lambda window: window.start_s)
            self._gauges.sort(key=lambda reading: reading.time_s)
        return Profile(
            frames=tuple(self._frames.numbers),
            stacks=tuple(self._stacks.numbers),
            windows=tuple(self._windows),
            gauges=tuple(self._gauges),
            gaps=tuple(gaps),
            elapsed_s=max(ends, default=0.0),
            ranks=max(1, len(self._parts)),
        )

    def _find_parts(self) -> None:
        for rank, part in run_parts(self._run).items():
            if rank not in self._parts:
                shift_s = 0.0 if rank is None else max(0.0, _start(part) - _start(self._run))
                self._parts[rank] = _Part(part, rank, shift_s)

    def _read_part(self, part: _Part) -> None:
        if part.damaged:
            return
        try:
            for chunk, next_offset in read_chunks(part.run.path(SAMPLES_FILE), part.offset):
                self._take(chunk, part)
                part.offset = next_offset
        except (DamagedChunk, IndexError):
            part.damaged = True

    def _owned(self, frame: Frame) -> Frame:
        if frame.library not in self._adopted:
            return frame
        return Frame(frame.name, adopted_name(frame.library, frame.file), frame.line)

    def _take(self, chunk: Chunk, part: _Part) -> None:
        if chunk.renumbered:
            part.frames, part.stacks = [], []
        part.frames += map(self._frames.number, map(self._owned, chunk.frames))
        for stack in chunk.stacks:
            part.add_stack(self._stacks.number(tuple(map(part.frames.__getitem__, stack))))
        if chunk.gap:
            part.add_gap(chunk.gap)
        if chunk.window:
            self._windows.append(part.window(chunk.window))
        if chunk.gauge:
            self._gauges.append(part.gauge(chunk.gauge))


def _start(run: Run) -> float:
    return datetime.fromisoformat(run.info().started_at).timestamp()
