"""Compare the text of whole runs: the original, the patched program, the original again, probes.

The second run of the original shows what varies anyway. A probe is a run of the original that
rounds otherwise, and shows how far that alone moves each number. There may be none.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

from ..messages.outputs import OutputComparison, OutputTolerance

# How far apart two floats may be, relative to their size, when a port is not bit-exact.
ROUNDING = {"float64": 1e-9, "float32": 1e-5}
LIMITS = {"float64": 1e-6, "float32": 1e-3}  # ... however sensitive the original is
LAST_DIGIT_UP_TO = 1e-4  # a flip of the last printed digit is rounding only from five digits on
NOISE_MARGIN = 20  # times the difference between two runs of the original, or it and a probe
UNRELATED = 0.5  # two runs that differ by this much, relatively, give no value to compare with
SHOWN_CHARACTERS = 200

_NUMBER = re.compile(r"[-+]?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]\d+)?")
_NOT_FINITE = ("nan", "inf", "infinity")
_WHOLE = re.compile(r"[-+]?\d+")
_TIME_OF_DAY = r"(?:\d{4}-\d\d-\d\d[T ])?\d+:\d\d:\d\d(?:[.,]\d+)?"
TOKEN = re.compile(rf"{_TIME_OF_DAY}|{_NUMBER.pattern}(?![\w.])|\w+|\S")
# Progress bars, warnings and tracebacks depend on timing and on line numbers.
CHATTER = re.compile(
    r"^.*\r.*\n?|^.*Warning: .*\n(?:  .*\n)?|^  File .*\n(?:    .*\n)*", re.MULTILINE
)

Lines = Callable[[], Iterable[str]]


class TextComparer:
    """Arguments come as (original, patched, again, *probes). `found` notes what is excused."""

    def __init__(self, tolerance: OutputTolerance, found: OutputComparison) -> None:
        self._tolerance = tolerance
        self._found = found
        self._scale = 0.0  # the largest float in the text

    def file_difference(self, name: str, paths: Sequence[str]) -> str | None:
        original, patched, again, *probes = (
            _stderr_lines(paths) if name == "stderr" else map(_lines_of, paths)
        )
        length, length_again = (sum(1 for _ in lines()) for lines in (original, again))
        if length != length_again:
            self._found.inconclusive = True
            return f"{name} differs, but even its length varies between runs of the original"
        is_shuffled = any(map(str.__ne__, original(), again())) and _bag(original) == _bag(again)
        probes = [lines for lines in probes if sum(1 for _ in lines()) == length]
        if probes:
            numbers = (n for line in original() for n in _NUMBER.findall(line) if "." in n)
            self._scale = max((abs(float(number)) for number in numbers), default=0.0)
        runs = [sorted(r()) if is_shuffled else r() for r in (original, patched, again, *probes)]
        self._found.varying |= is_shuffled  # workers print in any order
        for number, lines in enumerate(zip(*runs, strict=False), 1):
            if lines[0] != lines[1] and (difference := self.line_difference(*lines)):
                return f"{name}, line {number}, {difference}"
        if (patched_length := sum(1 for _ in patched())) != length:
            return f"{name} has {patched_length} lines, not {length}"
        return None

    def line_difference(self, *lines: str) -> str | None:
        original, patched, again, *probes = map(TOKEN.findall, lines)
        if len(original) != len(again):
            self._found.varying = True
            return None
        if len(original) != len(patched) or (original == patched and lines[0] == lines[2]):
            start = len(os.path.commonprefix(lines[:2]))  # noqa: RUF071 (by character)
            return _quoted(lines[1], start, lines[0], start)
        probes = [tokens for tokens in probes if len(tokens) == len(original)]
        for at, (a, b, c, *probed) in enumerate(
            zip(original, patched, again, *probes, strict=True)
        ):
            if a != b and not (self._same_token(a, b, c) or self._is_sensitive(a, b, probed)):
                return _quoted(lines[1], _start(lines[1], at), lines[0], _start(lines[0], at))
        return None

    def _same_token(self, original: str, patched: str, again: str) -> bool:
        varies = original != again
        self._found.varying |= varies
        if patched.lower() in _NOT_FINITE and patched != again:  # however much the number varies
            return False
        if not all(map(_NUMBER.fullmatch, (original, patched, again))):
            return varies
        if self._tolerance.other_sample:
            return True
        expected, actual = Decimal(original), Decimal(patched)
        noise = float(abs(expected - Decimal(again)))
        if noise > UNRELATED * float(abs(expected)):
            return True
        if varies and abs(expected - actual) <= NOISE_MARGIN * noise:
            return True
        if _WHOLE.fullmatch(original) and _WHOLE.fullmatch(patched):
            return False
        self._found.rounded = True
        if expected == actual:  # -0.0 is rounding, but 3 for 3.0 is another type
            return original.lstrip("-") == patched.lstrip("-")
        return self._within_rounding(expected, actual)

    def _is_sensitive(self, original: str, patched: str, probed: Sequence[str]) -> bool:
        """Whether rounding alone moves the original's number that far, and that is not far."""
        is_whole = bool(_WHOLE.fullmatch(original))
        if not all(map(_NUMBER.fullmatch, (original, patched))):
            return False
        if is_whole != bool(_WHOLE.fullmatch(patched)):
            return False
        expected, error = Decimal(original), abs(Decimal(original) - Decimal(patched))
        moves = [abs(expected - Decimal(each)) for each in probed if _NUMBER.fullmatch(each)]
        if not error or error > NOISE_MARGIN * max(moves, default=0):
            return False
        size = float(abs(expected))
        limit = max(1, LAST_DIGIT_UP_TO * size)
        if not is_whole:  # a residual is all rounding, at the scale of the other results
            limit = max(self._tolerance.limit * size, self._tolerance.rounding * self._scale)
        self._found.sensitive |= error <= limit
        self._found.too_sensitive |= error > limit
        return error <= limit

    def _within_rounding(self, expected: Decimal, actual: Decimal) -> bool:
        tolerance, size, error = self._tolerance, float(abs(expected)), abs(expected - actual)
        last_digit = Decimal(1).scaleb(min(int(n.as_tuple().exponent) for n in (expected, actual)))
        if tolerance.rounding and error <= last_digit and error <= LAST_DIGIT_UP_TO * size:
            return True
        return error <= tolerance.atol + max(tolerance.rtol, tolerance.rounding) * size


def _lines_of(path: str) -> Lines:
    def lines() -> Iterator[str]:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="\n") as file:
            yield from (line.removesuffix("\n") for line in file)

    return lines


def _stderr_lines(paths: Sequence[str]) -> list[Lines]:
    texts = (CHATTER.sub("", "".join(f"{line}\n" for line in _lines_of(p)())) for p in paths)
    original, patched, *others = (text.split("\n")[:-1] for text in texts)
    if len(patched) > len(original):  # GPU libraries add remarks
        known = {_NUMBER.sub("", line) for line in original}
        patched = [line for line in patched if _NUMBER.sub("", line) in known]
    return [lines.__iter__ for lines in (original, patched, *others)]


def _bag(lines: Lines) -> int:
    """The same for the same lines in any order."""
    return sum(map(hash, lines()))


def _start(line: str, token: int) -> int:
    return next(itertools.islice(TOKEN.finditer(line), token, None)).start()


def _quoted(actual: str, actual_at: int, expected: str, expected_at: int) -> str:
    """Of a long line, the stretch round the difference."""
    shown = []
    for line, at in ((actual, actual_at), (expected, expected_at)):
        start = max(0, min(at - SHOWN_CHARACTERS // 2, len(line) - SHOWN_CHARACTERS))
        shown.append(repr("..." * bool(start) + line[start : start + SHOWN_CHARACTERS]))
    return f"is {shown[0]}, not {shown[1]}"
