"""Compare a file that several whole runs wrote, by content. `lines` says which runs."""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..messages import outputs as messages
from ..messages.outputs import OutputComparison, OutputTolerance
from .formats.parts import Elements, Part, RawFile, TextFile
from .formats.reader import as_it_is, read, why_unreadable
from .formats.side_files import FileSet
from .lines import LIMITS, NOISE_MARGIN, ROUNDING, TextComparer
from .outcome import Array
from .tolerance import CHUNK

SAMPLED = 1 << 20  # elements, for the size of a typical one


@messages.compare_file.handler
def compare_file(
    name: str, runs: list[FileSet], tolerance: OutputTolerance, scratch: str, why_raw: str | None
) -> OutputComparison:
    comparer = _FileComparer(name, tolerance)
    if why_raw:
        return comparer.compare([as_it_is(files, why_raw) for files in runs])
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(), contextlib.ExitStack() as stack:
            warnings.simplefilter("ignore")
            distinct = runs[:2] if runs[2:] == runs[:1] else runs
            parts = [stack.enter_context(contextlib.closing(read(f, scratch))) for f in distinct]
            return comparer.compare(parts)
    except Exception as error:  # each library refuses in its own way
        return compare_file(name, runs, tolerance, scratch, why_unreadable(error))


class _LengthDiffers(Exception):
    pass


class _FileComparer:
    def __init__(self, name: str, tolerance: OutputTolerance) -> None:
        self._name = name
        self._tolerance = tolerance
        self._found = OutputComparison()
        self._text = TextComparer(tolerance, self._found)
        self._exact_text = TextComparer(OutputTolerance(), self._found)

    def compare(self, runs: Sequence[Iterable[Part]]) -> OutputComparison:
        """With two runs, nothing is known to vary."""
        for original, patched, *others in itertools.zip_longest(*runs):
            if difference := self._difference(original, patched, *(others or [original])):
                self._found.difference = difference
                break
        return self._found

    def _difference(self, original: Any, patched: Any, again: Any, *probes: Any) -> str | None:
        if _outline(original) != _outline(again):
            if _outline(original)[1:] == _outline(again)[1:]:  # a name with a date in it
                self._found.varying = True
            elif _outline(original) != _outline(patched):
                self._found.inconclusive = True
                return (
                    f"{self._name} differs, but what it holds varies between runs of the original"
                )
            else:
                again = original
        is_renamed = _outline(original)[0] not in (_outline(patched)[0], _outline(again)[0])
        if _outline(original)[is_renamed:] != _outline(patched)[is_renamed:]:
            return self._outline_difference(original, patched)
        if original is None:
            return None
        where = self._name + original.place
        runs = [original, patched, again, *(p for p in probes if _outline(p) == _outline(original))]
        if isinstance(original, Elements):
            return self._element_difference(where, *runs)
        paths = [run.path for run in runs]
        if filecmp.cmp(paths[0], paths[1], shallow=False):
            return None
        if isinstance(original, TextFile):
            return self._text.file_difference(where, paths)
        if filecmp.cmp(paths[0], paths[2], shallow=False):
            return f"{where} differs, and is compared byte by byte since {original.why}"
        self._found.uncompared = f"{original.why}, and its bytes vary between runs of the original"
        return None

    def _outline_difference(self, original: Part | None, patched: Part | None) -> str:
        if original and patched and (original.place == patched.place):
            return f"{self._name}{original.place} is {_kind(patched)}, not {_kind(original)}"
        if isinstance(patched, RawFile) and not isinstance(original, RawFile):
            return f"{self._name}{patched.place} differs: {patched.why}"
        now, before = (self._name + one.place if one else "nothing" for one in (patched, original))
        return f"there is {now} where the original has {before}"

    def _element_difference(self, where: str, *runs: Elements) -> str | None:
        original, typical = runs[0], None
        total, count, first = 0, 0, ""
        try:
            for expected, actual, again, *probes in _side_by_side(runs, self._found):
                places = np.flatnonzero((expected != actual) & ~_both_nan(expected, actual))
                if places.size and expected.dtype.kind in "fc":
                    typical = _typical(original) if typical is None else typical
                if places.size:
                    unequal = (expected[places], actual[places], again[places])
                    places = places[~self._excused(*unequal, typical or 0.0)]
                if places.size and probes and expected.dtype.kind in "biufc":
                    pieces = (run[places] for run in (expected, actual, *probes))
                    places = places[~self._sensitive(typical or 0.0, *pieces)]
                if places.size and not count:
                    at = int(places[0])
                    index = np.unravel_index(total + at, original.shape or total + at + 1)
                    first = f"{[int(i) for i in index]}, " * (original.shape != ())
                    first += self._shown(expected[at], actual[at], again[at])
                total, count = total + expected.size, count + places.size
        except _LengthDiffers:
            return f"{where} has another length"
        if not count:
            return None
        if original.shape == ():
            return f"{where} {first}"
        return f"{count:,} of the {total:,} elements of {where} differ: the first, {first}"

    def _shown(self, expected: Any, actual: Any, again: Any) -> str:
        if isinstance(expected, str):
            return str(self._exact_text.line_difference(expected, actual, again))
        return f"is {actual}, not {expected}"

    def _excused(self, expected: Array, actual: Array, again: Array, typical: float) -> Array:
        """For elements that are not equal."""
        if expected.dtype.kind in "fc":
            return self._close(expected, actual, again, typical)
        excused = expected != again
        if expected.dtype.kind in "iuMm":
            # As Python's integers, which cannot overflow.
            whole = np.int64 if expected.dtype.kind in "Mm" else expected.dtype
            a, b, c = (run.astype(whole).astype(object) for run in (expected, actual, again))
            excused = abs(a - b) <= NOISE_MARGIN * abs(a - c)
        elif expected.dtype.kind in "OU":
            for at in np.flatnonzero(excused):
                lines = (expected[at], actual[at], again[at])
                excused[at] = self._exact_text.line_difference(*lines) is None
        self._found.varying |= bool(excused.any())
        return excused

    def _close(self, expected: Array, actual: Array, again: Array, typical: float) -> Array:
        tolerance = self._tolerance
        rounding = tolerance.rounding and max(
            tolerance.rounding, ROUNDING.get(expected.real.dtype.name, 0)
        )
        noise = np.nan_to_num(np.abs(expected - again), posinf=0.0)
        self._found.varying |= bool(noise.any())
        self._found.rounded |= not noise.all()
        # Cancellation leaves an error of the size of typical elements, not of the element itself.
        allowed = tolerance.atol + rounding * typical + NOISE_MARGIN * noise.astype(float)
        allowed += max(tolerance.rtol, rounding) * np.abs(expected).astype(float)
        return (np.abs(actual - expected) <= allowed) & np.isfinite(expected)

    def _sensitive(self, typical: float, *runs: Array) -> Array:
        """Where rounding alone moves the original's elements that far, and that is not far."""
        is_whole = runs[0].dtype.kind in "biu"
        expected, actual, *probes = (run.astype(object) if is_whole else run for run in runs)
        error = abs(actual - expected).astype(float)
        moves = [np.nan_to_num(abs(each - expected).astype(float), posinf=0.0) for each in probes]
        explained = error <= NOISE_MARGIN * np.max(moves, axis=0)
        share = max(self._tolerance.limit, LIMITS.get(expected.real.dtype.name, 0))
        excused = explained & (error <= (1 if is_whole else share * (typical + abs(expected))))
        self._found.sensitive |= bool(excused.any())
        # Chaotic runs cross each other by chance, so only the largest distances can blame the port.
        is_as_far = error.max() <= NOISE_MARGIN * np.max(moves)
        self._found.too_sensitive |= bool(is_as_far and (explained & ~excused).any())
        return excused


def _outline(part: Part | None) -> tuple[str | None, str | None]:
    if part is None:
        return None, None
    return part.place, "bytes" if isinstance(part, RawFile) else _kind(part)


def _kind(part: Part) -> str:
    if isinstance(part, Elements):
        return f"{part.dtype}{part.shape or ''}"
    return "a text file" if isinstance(part, TextFile) else f"a file of bytes ({part.why})"


def _both_nan(first: Array, second: Array) -> Array:
    return (first != first) & (second != second)


def _side_by_side(runs: Sequence[Elements], found: OutputComparison) -> Iterator[list[Array]]:
    """Blocks of one length from each, however their files are cut into blocks."""
    streams = [_pieces(run.blocks()) for run in (runs[:2] if runs[-1] is runs[0] else runs)]
    for pieces in itertools.zip_longest(*streams, fillvalue=np.empty(0)):
        original, patched, again = (*pieces, pieces[0])[:3]
        if patched.size != original.size:
            found.inconclusive = again.size != original.size
            raise _LengthDiffers
        others = (run if run.size == original.size else original for run in (again, *pieces[3:]))
        yield [original, patched, *others]


def _pieces(blocks: Iterable[Array]) -> Iterator[Array]:
    """`CHUNK` elements each, but for the last."""
    held: list[Array] = []
    room = CHUNK
    for block in blocks:
        while block.size:
            held.append(block[:room])
            block, room = block[room:], room - held[-1].size
            if not room:
                yield np.concatenate(held)
                held, room = [], CHUNK
    if held:
        yield np.concatenate(held)


def _typical(elements: Elements) -> float:
    """The median size. A fill value such as 1e37 may be the most common, and must not set it."""
    step, sample = 1, np.empty(0)
    for piece in _pieces(elements.blocks()):
        sample = np.concatenate([sample, np.abs(piece[::step]).astype(float)])
        if sample.size > SAMPLED:
            step, sample = 2 * step, sample[::2]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0.0
    distinct = np.unique(sample)
    return float(min(np.median(sample), distinct[(distinct.size - 1) // 2]))
