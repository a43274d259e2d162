"""Find inputs on which a long call makes only a few rounds of its loops.

The original is stopped after a moment, to see which loops are running. What one of them counts up
to is set low, and then raised until the call takes long enough. Neither side's code is changed, so
the port that is checked is the one that is applied.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
import re
import shutil
import signal
import time
import traceback
import types
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import sandbox
from ..capture.pickling import SOURCES_FOLDER
from ..facts import overlapping, project_path
from ..messages import stretches
from ..messages.stretches import CUTS_FILE, Cut, Shortened, Stretch
from ..messages.wire import encode
from .call import Call, load_call
from .loop_bounds import SMALLEST_EXTENT, Bound, bounds_in
from .slots import is_array, slots

SHORT_S, LONG_S = 0.12, 1.2  # what a stretch should take, to compare on and to time
OVERRUN_S = 0.5  # an attempt is stopped this long after its target
LONGEST_S = 30.0  # for the fewest rounds that there can be
MOST_BOUNDS, MOST_STEPS = 6, 12
MOST_GROWTH = 8.0
WAITING_WEIGHT = 0.125  # on a busy machine, a second on the wall is not a second of work
TICK_S = 0.02
DATA = "the data"


class _Stopped(BaseException):
    pass


@dataclass
class _Attempt:
    stretch: Stretch | None = None  # if it ran to its end
    raised: str | None = None
    was_stopped: bool = False
    bounds: list[Bound] = field(default_factory=list)  # of the loops in which it was stopped


@stretches.shorten.handler
def shorten(
    call: Path, project: Path, folder: Path, hint: Stretch | None, to_time: bool
) -> Shortened:
    search = _Search(call, project, folder)
    if hint and (hinted := search.attempt(hint.cuts, LONG_S).stretch):
        is_alike = hinted.seconds > min(SHORT_S, hint.seconds) / 8
        if is_alike or any(cut.file for cut in hint.cuts):
            return Shortened(hinted, is_rounds=hint.cuts[0].name != DATA)
    whole = search.attempt((), SHORT_S)
    if whole.stretch or whole.raised:
        return Shortened(
            whole_s=whole.stretch.seconds if whole.stretch else None, raised=whole.raised
        )
    found = search.from_bounds(whole.bounds, to_time)
    return found if found.short else search.with_less_data()


class _Search:
    def __init__(self, call: Path, project: Path, folder: Path) -> None:
        self._call, self._project = call, str(project)
        self._power = 2.0  # of its size, by which a stretch's time has been seen to grow
        self._finished: list[Stretch] = []  # of the latest bound, in the order of their sizes
        self._folders = (folder / f"{call.name}-{number}" for number in itertools.count())

    def from_bounds(self, bounds: list[Bound], to_time: bool) -> Shortened:
        """If even a few rounds of a loop are long, the loops inside it are cut too."""
        outer: tuple[Cut, ...] = ()
        tried: list[Bound] = []
        while len(tried) < MOST_BOUNDS and (untried := [b for b in bounds if b not in tried]):
            tried.append(bound := untried[0])
            self._power, self._finished = 2.0, []
            size, found = self._grown(outer, bound, bound.least_size, SHORT_S)
            if found.stretch and not (to_time or bound.file):
                return Shortened(found.stretch)
            if found.stretch:
                fewer = _middle_and_least(self._finished[: self._finished.index(found.stretch)])
                return replace(self._with_long(outer, bound, size, found.stretch), fewer=fewer)
            if found.was_stopped and not found.raised and bound not in found.bounds:
                outer = (*outer, bound.cut(size))
                bounds = [b for b in found.bounds if not bound.is_like(b)]
        fewest = self.attempt(outer, LONGEST_S).stretch if outer else None
        return Shortened(fewest, fewest)

    def with_less_data(self) -> Shortened:
        """For a call with no loop to cut. It is compared whole, and varied at a smaller size."""
        arrays = [
            s.value for s in slots(load_call(self._call, self._project).scope) if is_array(s.value)
        ]
        extent = max(max(arrays, key=lambda array: array.nbytes).shape) if arrays else 0
        if extent < SMALLEST_EXTENT or _has_views(arrays):
            return Shortened()
        bound = Bound(DATA, 0, extent, alone=False)
        size, found = self._grown((), bound, max(SMALLEST_EXTENT, extent / 256), SHORT_S)
        return Shortened(found.stretch if size < extent else None, is_rounds=False)

    def _with_long(
        self, outer: tuple[Cut, ...], bound: Bound, size: float, short: Stretch
    ) -> Shortened:
        long = self._grown(outer, bound, size, LONG_S, short)[1].stretch or short
        if long.cuts[-1].new == bound.end and not outer:
            return Shortened(None if bound.file else short, whole_s=long.seconds)
        if not any(cut.file for cut in long.cuts):
            return Shortened(short, long)
        # Each literal takes a port of its own, so one stretch has to serve for both.
        middle = bound.cut(math.sqrt(size * bound.size_at(long.cuts[-1].new)))
        only = self.attempt((*outer, middle), LONG_S).stretch or long
        return Shortened(only, only)

    def _grown(
        self,
        outer: tuple[Cut, ...],
        bound: Bound,
        size: float,
        target_s: float,
        last: Stretch | None = None,
    ) -> tuple[float, _Attempt]:
        """A size that takes about `target_s`, or else the least that was stopped or the last tried.

        `last` is the stretch at `size`, if that is known.
        """
        found, good = _Attempt(last), size if last else 0.0
        too_long: tuple[float, _Attempt] | None = None
        for step in range(MOST_STEPS):
            if step or not last:
                found = self.attempt((*outer, bound.cut(size)), target_s)
            if found.stretch:
                if last and last.seconds > SHORT_S / 100 and size > good:
                    slope = math.log(found.stretch.seconds / last.seconds, size / good)
                    self._power = min(3.0, max(1.0, slope))
                good, last = size, found.stretch
                self._finished.append(last)
                if last.seconds > target_s / 2 or size >= bound.full_size:
                    break
                size *= min(MOST_GROWTH, max(1.5, (target_s / last.seconds) ** (1 / self._power)))
            elif found.raised:  # as `step % (steps // 10)` does, when there are too few
                if size >= bound.full_size or step > 2:
                    break
                size *= MOST_GROWTH / 2
            else:
                too_long = size, found
            if too_long:
                size = math.sqrt(good * too_long[0])
                if not good or bound.cut(size) in (bound.cut(good), bound.cut(too_long[0])):
                    break
            size = min(size, bound.full_size)
        if last and last.seconds > SHORT_S / 8:
            return good, _Attempt(last)
        return too_long or (size, _Attempt(raised=found.raised))

    def attempt(self, cuts: tuple[Cut, ...], target_s: float) -> _Attempt:
        (path := next(self._folders)).mkdir()
        for entry in self._call.iterdir():
            if entry.name != SOURCES_FOLDER:
                (path / entry.name).symlink_to(entry)
        shutil.copytree(self._call / SOURCES_FOLDER, path / SOURCES_FOLDER)
        for cut in (cut for cut in cuts if cut.file):
            _replace_literal(path / SOURCES_FOLDER / cut.file, cut)
        (path / CUTS_FILE).write_text(encode(cuts))
        call, found = load_call(path, self._project), _Attempt()
        try:
            with contextlib.suppress(_Stopped), sandbox.contained():
                found.stretch = Stretch(
                    str(path),
                    cuts,
                    self._timed(call, path / SOURCES_FOLDER, target_s + OVERRUN_S, found),
                )
        except (Exception, SystemExit) as error:
            found.raised = f"{type(error).__name__}: {error}"
        return found

    def _timed(self, call: Call, sources: Path, limit_s: float, found: _Attempt) -> float:
        inputs = slots(call.scope)
        entry = {s.key: s.value for s in reversed(inputs) if isinstance(s.value, numbers.Real)}
        has_views = _has_views([slot.value for slot in inputs if is_array(slot.value)])
        began = [time.thread_time(), time.perf_counter()]

        def spent_s() -> float:
            waited_s = time.perf_counter() - began[1]
            return max(time.thread_time() - began[0], WAITING_WEIGHT * waited_s, 1e-6)

        def tick(_: int, frame: types.FrameType | None) -> None:
            frames = [each for each, _ in traceback.walk_stack(frame)][::-1]
            if any(map(_is_starting_up, frames)):
                began[:] = time.thread_time(), time.perf_counter()
            elif spent_s() > limit_s and any(map(self._file_of, frames)):  # not once it is over
                bounds = found.bounds or self._bounds(frames, call, sources, entry)
                found.bounds = [bound for bound in bounds if bound.alone or not has_views]
                found.was_stopped = True
                raise _Stopped  # again and again, since it may be caught

        signal.signal(signal.SIGALRM, tick)
        signal.setitimer(signal.ITIMER_REAL, TICK_S, TICK_S)
        try:
            call.run_original()
        finally:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.setitimer(signal.ITIMER_REAL, 0)
        return spent_s()

    def _file_of(self, frame: types.FrameType) -> str | None:
        return project_path(frame.f_code.co_filename, self._project)

    def _bounds(
        self,
        frames: list[types.FrameType],
        call: Call,
        sources: Path,
        entry: dict[str, numbers.Real],
    ) -> list[Bound]:
        found: list[Bound] = []
        for frame in frames:
            code = frame.f_code
            if (file := self._file_of(frame)) and (sources / file).is_file():
                is_region = code is call.original_function.__code__
                first_line = call.first_line if is_region else code.co_firstlineno
                found += bounds_in(frame, sources, file, first_line, entry)
        return found


def _middle_and_least(stretches: list[Stretch]) -> tuple[Stretch, ...]:
    return tuple(dict.fromkeys(stretches[len(stretches) // 2 :][:1] + stretches[:1]))


def _has_views(arrays: list[Any]) -> bool:
    """A cut would part them."""
    distinct = list({id(array): array for array in arrays}.values())
    return any(len(group) > 1 for group in overlapping(distinct))


def _replace_literal(path: Path, cut: Cut) -> None:
    """Padded, so that the rest of its line stays where it was."""
    lines, (line, column) = path.read_bytes().splitlines(keepends=True), cut.place
    number = re.sub(r"e(-?)\+?0?", r"e\1", f"{cut.new:.0e}") if cut.old < 1 else str(round(cut.new))
    old, text = lines[line - 1], number.ljust(len(cut.name)).encode()
    lines[line - 1] = old[:column] + text + old[column + len(cut.name) :]
    path.write_bytes(b"".join(lines))


def _is_starting_up(frame: types.FrameType) -> bool:
    """An import or a compilation is no part of a call's time, and must not be broken into."""
    return "importlib._bootstrap" in frame.f_code.co_filename or (
        "/numba/core/" in frame.f_code.co_filename
    )
