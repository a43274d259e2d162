"""Find inputs on which a long call does only a little of its work.

The original is stopped after a moment, to see which loops are running. What one of them counts up
to is set low, and then raised until the call takes long enough. Where no loop serves, the same is
tried with the call's other sizes and numbers. Neither side's code is changed, so the port that is
checked is the one that is applied.
"""

from __future__ import annotations

import ast
import contextlib
import faulthandler
import itertools
import math
import numbers
import os
import pickle
import re
import shutil
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import sandbox
from ..capture.pickling import SOURCES_FOLDER
from ..facts import overlapping, project_path
from ..messages import stretches
from ..messages.stretches import CUTS_FILE, DATA, Cut, Shortened, Stretch
from ..messages.wire import encode
from .call import Call, Lines, load_call
from .input_bounds import guessed_bounds, literal_value, outer_nodes
from .loop_bounds import Bound, bounds_in
from .slots import is_array, is_count, length_of, slots

SHORT_S, LONG_S = 0.12, 1.2  # what a stretch should take, to compare on and to time
OVERRUN_S = 0.5  # an attempt is stopped this long after its target
NATIVE_S, COMPILING_S = 0.7, 8.0  # how long native code may put off an attempt's stop
MOST_BOUNDS, MOST_STEPS = 6, 12
MOST_GROWTH = 8.0
LONGER = (3, 9, 27, 81)  # times the stretch that is timed
LEAST_RISE = 2.0  # of a guess's time with its size: a number that picks a branch has none
WAITING_WEIGHT = 0.125  # on a busy machine, a second on the wall is not a second of work
TICK_S = 0.02


class _Stopped(BaseException):
    pass


@dataclass
class _Attempt:
    stretch: Stretch | None = None  # if it ran to its end
    raised: str | None = None
    was_stopped: bool = False
    bounds: list[Bound] = field(default_factory=list)  # of the loops in which it was stopped
    running: list[Lines] = field(default_factory=list)  # the user's functions, then


@stretches.shorten.handler
def shorten(
    call: Path, project: Path, folder: Path, hint: Stretch | None, to_time: bool,
    guesses: int, longest_s: float,
) -> Shortened:  # fmt: skip
    search = _Search(call, project, folder, to_time)
    if hint and (hinted := search.attempt(search.rebased(hint.cuts), LONG_S).stretch):
        is_alike = hinted.seconds > min(SHORT_S, hint.seconds) / 8
        if is_alike or any(cut.file for cut in hint.cuts):
            return Shortened(hinted)
    whole = search.attempt((), SHORT_S)
    if whole.stretch or whole.raised:
        return Shortened(
            whole_s=whole.stretch.seconds if whole.stretch else None, raised=whole.raised
        )
    outer, found = search.by_loops(whole.bounds)
    if not (found := found or search.by_guesses(outer, whole.running, guesses)):
        fewest = search.attempt(outer, longest_s).stretch if outer else None
        found = Shortened(fewest, fewest)
    return search.with_other_lengths(found)


class _Search:
    """It takes the same steps each time, as far as their attempts are on disk."""

    def __init__(self, call: Path, project: Path, folder: Path, to_time: bool) -> None:
        self._call, self._project, self._to_time = call, str(project), to_time
        self._power = 2.0  # of its size, by which a stretch's time has been seen to grow
        self._finished: list[Stretch] = []  # of the latest bound, in the order of their sizes
        self._outermost: Bound | None = None  # of the loops that were cut
        self._folders = (folder / f"{call.name}-{number}" for number in itertools.count())

    def rebased(self, cuts: tuple[Cut, ...]) -> tuple[Cut, ...]:
        """Another call's cuts, for the sizes that this one has under their names."""
        inputs = reversed(slots(load_call(self._call, self._project).reached))
        sizes = {s.key: int(s.value) if is_count(s.value) else length_of(s.value) for s in inputs}
        return tuple(
            replace(cut, old=size) if (size := sizes.get(cut.name) or 0) > cut.new > 2 else cut
            for cut in cuts
        )

    def by_loops(self, bounds: list[Bound]) -> tuple[tuple[Cut, ...], Shortened | None]:
        """If even a few rounds of a loop are long, its cut is kept and the loops inside are cut."""
        outer: tuple[Cut, ...] = ()
        tried: list[Bound] = []
        while len(tried) < MOST_BOUNDS and (untried := [b for b in bounds if b not in tried]):
            tried.append(bound := untried[0])
            size, found = self._short(outer, bound)
            if found.stretch:
                self._outermost = self._outermost or bound
                return outer, self._shortened(outer, bound, size, found.stretch)
            if found.was_stopped and not found.raised and bound not in found.bounds:
                outer, self._outermost = (*outer, bound.cut(size)), self._outermost or bound
                bounds = [b for b in found.bounds if not bound.is_like(b)]
        return outer, None

    def by_guesses(
        self, outer: tuple[Cut, ...], running: list[Lines], most: int
    ) -> Shortened | None:
        call = load_call(self._call, self._project)
        guesses = guessed_bounds(call.reached, self._call / SOURCES_FOLDER, running)
        has_views = _has_views([s.value for s in slots(call.reached) if is_array(s.value)])
        missed = {(cut.old, cut.file) for cut in outer if not cut.alone}
        may_do_without = bool(outer)  # a literal, which needs a port of its own
        for bound in (bound for bound in guesses if bound.alone or not has_views):
            if bound.file and may_do_without and (fewest := self.attempt(outer, LONG_S).stretch):
                return Shortened(fewest, fewest)
            may_do_without &= not bound.file
            if (bound.end, bound.file) in missed or len(missed) >= most + len(outer):
                continue
            size, found = self._short(outer, bound)
            if found.stretch:
                shortened = self._shortened(outer, bound, size, found.stretch)
                times = [each.seconds for each in self._finished]
                if max(times) > max(LEAST_RISE * times[0], SHORT_S / 2):
                    all_data = self._on_all_data(shortened.long) if bound.name == DATA else None
                    return replace(shortened, is_guessed=True, all_data=all_data)
            elif found.was_stopped:
                missed.add((bound.end, bound.file))
        return None

    def with_other_lengths(self, found: Shortened) -> Shortened:
        """Of the outermost loop that was cut. So few rounds may never end, so they are tried."""
        bound, short, long = self._outermost, found.short, found.long
        if not (bound and short and long) or found.keeps_whole:
            return found
        size, long_size = (bound.size_at(each.cuts[0].new) for each in (short, long))
        first = (1, 2) if isinstance(bound.end, int) else (size / 10, size / 2)
        tried = [self.attempt((bound.cut(n), *short.cuts[1:]), short.seconds) for n in first]
        beginnings = tuple(each.stretch for each in tried if each.stretch)
        longer = []
        for times in (times for times in LONGER if times * long_size < bound.full_size):
            cuts = (bound.cut(times * long_size), *long.cuts[1:])
            seconds = long.seconds * times ** (1 if bound.alone else self._power)
            longer.append(Stretch(str(self._with_cuts(next(self._folders), cuts)), cuts, seconds))
        return replace(found, beginnings=beginnings * (len(beginnings) == 2), longer=(*longer,))

    def _on_all_data(self, long: Stretch | None) -> Stretch | None:
        if long is None:
            return None
        outer, data = long.cuts[:-1], long.cuts[-1]
        path = self._with_cuts(next(self._folders), outer)
        return Stretch(str(path), outer, long.seconds * (data.old / data.new) ** self._power)

    def _short(self, outer: tuple[Cut, ...], bound: Bound) -> tuple[float, _Attempt]:
        self._power, self._finished = 2.0, []
        return self._grown(outer, bound, bound.least_size, SHORT_S)

    def _shortened(
        self, outer: tuple[Cut, ...], bound: Bound, size: float, short: Stretch
    ) -> Shortened:
        if not (self._to_time or bound.file):
            return Shortened(short)
        fewer = _middle_and_least(self._finished[: self._finished.index(short)])
        return replace(self._with_long(outer, bound, size, short), fewer=fewer)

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
        path = next(self._folders)
        if not (noted := path.with_name(f"{path.name}.attempt")).exists():
            call = load_call(self._with_cuts(path, cuts), self._project)
            with open(noted, "wb", buffering=0) as file:

                def note(found: _Attempt) -> None:
                    os.pwrite(file.fileno(), pickle.dumps(found), 0)

                note(_Attempt(was_stopped=True, running=[call.lines]))  # if the process is ended
                try:
                    with contextlib.suppress(_Stopped), sandbox.contained():
                        seconds = self._timed(call, path / SOURCES_FOLDER, target_s, note)
                        note(_Attempt(Stretch(str(path), cuts, seconds)))
                except (Exception, SystemExit) as error:
                    note(_Attempt(raised=f"{type(error).__name__}: {error}"))
        found: _Attempt = pickle.loads(noted.read_bytes())
        return found

    def _with_cuts(self, path: Path, cuts: tuple[Cut, ...]) -> Path:
        shutil.rmtree(path, ignore_errors=True)  # of a worker that ended itself
        path.mkdir()
        for entry in self._call.iterdir():
            if entry.name != SOURCES_FOLDER:
                (path / entry.name).symlink_to(entry)
        shutil.copytree(self._call / SOURCES_FOLDER, path / SOURCES_FOLDER)
        for cut in (cut for cut in cuts if cut.file):
            _replace_literals(path / SOURCES_FOLDER / cut.file, cut)
        (path / CUTS_FILE).write_text(encode(cuts))
        return path

    def _timed(
        self, call: Call, sources: Path, target_s: float, note: Callable[[_Attempt], None]
    ) -> float:
        inputs, limit_s = slots(call.reached), target_s + OVERRUN_S
        entry = {s.key: s.value for s in reversed(inputs) if isinstance(s.value, numbers.Real)}
        has_views = _has_views([slot.value for slot in inputs if is_array(slot.value)])
        names = {slot.key for slot in inputs}
        began, stops = [time.thread_time(), time.perf_counter()], []

        def spent_s() -> float:
            waited_s = time.perf_counter() - began[1]
            return max(time.thread_time() - began[0], WAITING_WEIGHT * waited_s, 1e-6)

        def note_stop(frame: types.FrameType | None) -> None:
            frames = self._users(frame, sources)
            bounds = self._bounds(frames, call, sources, entry)
            # A cut of one name alone changes nothing unless that is an input.
            bounds = [
                b for b in bounds if (b.file or b.name in names if b.alone else not has_views)
            ]
            inner = (self._lines(each) for each in frames[1:])
            note(_Attempt(None, None, True, bounds, [*dict.fromkeys([call.lines, *inner])]))
            stops.append(True)

        def tick(_: int, frame: types.FrameType | None) -> None:
            if any(_is_starting_up(each) for each, _ in traceback.walk_stack(frame)):
                began[:] = time.thread_time(), time.perf_counter()
                allow(COMPILING_S)
            else:
                allow(max(0.0, limit_s - spent_s()) + NATIVE_S)
            is_over = spent_s() > limit_s and self._users(frame, sources)  # not once it has ended
            if is_over and not stops:
                allow(COMPILING_S)
                note_stop(frame)
            signal.setitimer(signal.ITIMER_REAL, TICK_S)  # only now, or a slow tick meets the next
            if is_over:
                raise _Stopped  # again and again, since it may be caught

        with _ending_when_stuck(note_stop, limit_s + NATIVE_S) as allow:
            signal.signal(signal.SIGALRM, tick)
            signal.setitimer(signal.ITIMER_REAL, TICK_S)
            try:
                call.run_original()
            finally:
                signal.signal(signal.SIGALRM, signal.SIG_IGN)
                signal.setitimer(signal.ITIMER_REAL, 0)
            if stops:  # it was caught, and the call gave up
                raise _Stopped
            return spent_s()

    def _users(self, frame: types.FrameType | None, sources: Path) -> list[types.FrameType]:
        """The frames of the user's own code, outermost first."""
        frames = [each for each, _ in traceback.walk_stack(frame)][::-1] if frame else []
        return [each for each in frames if (sources / self._file_of(each)).is_file()]

    def _file_of(self, frame: types.FrameType) -> str:
        return project_path(frame.f_code.co_filename, self._project) or ""

    def _lines(self, frame: types.FrameType) -> Lines:
        code = frame.f_code
        last = max(line or 0 for _, _, line in code.co_lines())
        return Lines(self._file_of(frame), code.co_firstlineno, last)

    def _bounds(
        self,
        frames: list[types.FrameType],
        call: Call,
        sources: Path,
        entry: dict[str, numbers.Real],
    ) -> list[Bound]:
        found: list[Bound] = []
        for frame in frames:
            is_region = frame.f_code is call.original_function.__code__
            first_line = call.lines.first if is_region else frame.f_code.co_firstlineno
            found += bounds_in(frame, sources, self._file_of(frame), first_line, entry)
        return found


@contextlib.contextmanager
def _ending_when_stuck(
    last_words: Callable[[types.FrameType], None], seconds: float
) -> Iterator[Callable[[float], None]]:
    """No signal stops native code, so the process ends unless it keeps asking for more time."""
    main, over, due = threading.get_ident(), threading.Event(), [0.0]

    def allow(seconds: float) -> None:
        due[0] = time.monotonic() + seconds
        faulthandler.dump_traceback_later(seconds + NATIVE_S, exit=True, file=2)  # needs no GIL

    def watch() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        while not over.wait(5 * TICK_S):
            if time.monotonic() > due[0]:
                last_words(sys._current_frames()[main])
                os._exit(1)

    allow(seconds)
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield allow
    finally:
        over.set()
        watcher.join()
        faulthandler.cancel_dump_traceback_later()


def _middle_and_least(stretches: list[Stretch]) -> tuple[Stretch, ...]:
    return tuple(dict.fromkeys(stretches[len(stretches) // 2 :][:1] + stretches[:1]))


def _has_views(arrays: list[Any]) -> bool:
    """A cut would part them."""
    distinct = list({id(array): array for array in arrays}.values())
    return any(len(group) > 1 for group in overlapping(distinct))


def _replace_literals(path: Path, cut: Cut) -> None:
    """Padded, so that the rest of each line stays where it was."""
    source = path.read_bytes()
    lines, places = source.splitlines(keepends=True), [(*cut.place, len(cut.name), cut.old)]
    if cut.by_value:
        nodes: Any = outer_nodes(ast.parse(source))
        places = [
            (node.lineno, node.col_offset, node.end_col_offset - node.col_offset, value)
            for node in nodes
            if (value := literal_value(node)) == cut.old
        ]
    for line, column, width, old in places:
        is_float = old < 1 or (cut.by_value and isinstance(old, float))
        exponent = re.sub(r"e(-?)\+?0?", r"e\1", f"{cut.new:.0e}")
        number, text = exponent if is_float else str(round(cut.new)), lines[line - 1]
        lines[line - 1] = text[:column] + number.ljust(width).encode() + text[column + width :]
    path.write_bytes(b"".join(lines))


def _is_starting_up(frame: types.FrameType) -> bool:
    """An import or a compilation is no part of a call's time, and must not be broken into."""
    return "importlib._bootstrap" in frame.f_code.co_filename or (
        "/numba/core/" in frame.f_code.co_filename
    )
