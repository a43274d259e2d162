"""Did the patched program give what the original gives?

A second run of the original, with its clocks running fast, shows what varies anyway.
"""

import filecmp
import gzip
import re
import zipfile
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import numpy as np

# How far apart two floats may be, relative to their size, when a port is not bit-exact.
ROUNDING = {"float64": 1e-9, "float32": 1e-5}
LAST_DIGIT_UP_TO = 1e-4  # a flip of the last printed digit is rounding only from five digits on
NOISE_MARGIN = 20.0  # times the difference between two runs of the original
UNRELATED = 0.5  # two runs that differ by this much, relatively, give no value to compare with
MAX_TEXT_BYTES = 256 << 20

_NUMBER = re.compile(r"[-+]?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]\d+)?")
_NOT_FINITE = ("nan", "inf", "infinity")
_WHOLE = re.compile(r"[-+]?\d+")
_TIME_OF_DAY = r"(?:\d{4}-\d\d-\d\d[T ])?\d+:\d\d:\d\d(?:[.,]\d+)?"
_TOKEN = re.compile(rf"{_TIME_OF_DAY}|{_NUMBER.pattern}(?![\w.])|\w+|\S")
# Progress bars, warnings and tracebacks depend on timing and on line numbers.
_CHATTER = re.compile(
    r"^.*\r.*\n?|^.*Warning: .*\n(?:  .*\n)?|^  File .*\n(?:    .*\n)*", re.MULTILINE
)


@dataclass(frozen=True)
class Outcome:
    """All that one run of the program left behind."""

    status: int
    elapsed_s: float
    files: dict[str, Path]  # "stdout", "stderr", and each written file by its name
    deleted: tuple[str, ...]
    page_faults: int | None = None


@dataclass(frozen=True)
class Tolerance:
    rounding: float = 0.0  # 0 when every port is bit-exact
    rtol: float = 0.0  # the user's own
    atol: float = 0.0


@dataclass
class Agreement:
    difference: str | None = None  # the first one
    inconclusive: bool = False  # the original varies too much to blame the patch for it
    compared: int = 0  # outputs that had content
    rounded: list[str] = field(default_factory=list)  # outputs that differ by rounding alone
    varying: list[str] = field(default_factory=list)  # outputs in which something was not compared


def compare_outcomes(
    original: Outcome, patched: Outcome, again: Outcome | None, tolerance: Tolerance
) -> Agreement:
    """`again` is a second run of the original."""
    runs = (original, patched, again or original)
    agreement = Agreement(_difference_in_effects(*runs))
    # Files whose names vary, as with a date in them, are paired in order.
    steady = [name for name in original.files if name in runs[2].files]
    names = [[*steady, *sorted(run.files.keys() - steady)] for run in runs]
    for same_file in zip(*names, strict=False):
        if agreement.difference:
            break
        paths = [run.files[name] for run, name in zip(runs, same_file, strict=True)]
        agreement.compared += paths[0].stat().st_size > 0
        if not filecmp.cmp(paths[0], paths[1], shallow=False):
            agreement.difference = _Output(same_file[0], tolerance, agreement).difference(paths)
    return agreement


def _difference_in_effects(original: Outcome, patched: Outcome, again: Outcome) -> str | None:
    if patched.status != original.status:
        return f"the exit status is {patched.status}, not {original.status}"
    if patched.deleted != original.deleted == again.deleted:
        return f"it deletes {list(patched.deleted)}, not {list(original.deleted)}"
    if missing := (original.files.keys() & again.files.keys()) - patched.files.keys():
        return f"it does not write {min(missing)}"
    if not len(patched.files) == len(original.files) == len(again.files):
        odd = (
            patched.files.keys() ^ original.files.keys()
            or again.files.keys() ^ original.files.keys()
        )
        return f"not every run writes {min(odd)}"
    return None


class _Output:
    """One stream or file, whose bytes differ. Arguments come as [original, patched, again]."""

    def __init__(self, name: str, tolerance: Tolerance, agreement: Agreement) -> None:
        self._name = name
        self._tolerance = tolerance
        self._agreement = agreement

    def difference(self, paths: list[Path]) -> str | None:
        try:
            if self._name.endswith((".npy", ".npz")):
                return self._array_difference([_arrays(path) for path in paths])
            return self._text_difference([self._lines(path) for path in paths])
        except (ValueError, OSError, EOFError, zipfile.BadZipFile):  # neither text nor plain arrays
            if filecmp.cmp(paths[0], paths[2], shallow=False):
                return f"{self._name} differs, in a format that is compared byte by byte"
            self._note(self._agreement.varying)
            return None

    def _note(self, names: list[str]) -> None:
        if self._name not in names:
            names.append(self._name)

    def _lines(self, path: Path) -> list[str]:
        with (gzip.open if self._name.endswith(".gz") else open)(path, "rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
        if b"\0" in content or len(content) > MAX_TEXT_BYTES:
            raise ValueError("not text")
        text = content.decode(errors="surrogateescape")
        if self._name == "stderr":
            text = _CHATTER.sub("", text)
        return text.removesuffix("\n").split("\n") if text else []

    def _text_difference(self, texts: list[list[str]]) -> str | None:
        original, patched, again = texts
        if self._name == "stderr" and len(patched) > len(original):  # GPU libraries add remarks
            known = {_NUMBER.sub("", line) for line in original}
            patched = [line for line in patched if _NUMBER.sub("", line) in known]
        if original != again and sorted(original) == sorted(again):  # workers print in any order
            original, patched, again = sorted(original), sorted(patched), sorted(again)
        if len(again) != len(original):
            self._agreement.inconclusive = True
            return f"{self._name} differs, but even its length varies between runs of the original"
        for number, lines in enumerate(zip(original, patched, again, strict=False), 1):
            if lines[0] != lines[1] and not self._same_line(*lines):
                return f"{self._name}, line {number}, is {lines[1][:200]!r}, not {lines[0][:200]!r}"
        if len(patched) != len(original):
            return f"{self._name} has {len(patched)} lines, not {len(original)}"
        return None

    def _same_line(self, *lines: str) -> bool:
        original, patched, again = map(_TOKEN.findall, lines)
        if len(original) != len(again):
            self._note(self._agreement.varying)
            return True
        if len(original) != len(patched) or (original == patched and lines[0] == lines[2]):
            return False
        return all(
            a == b or self._same_token(a, b, c)
            for a, b, c in zip(original, patched, again, strict=True)
        )

    def _same_token(self, original: str, patched: str, again: str) -> bool:
        varies = original != again
        if varies:
            self._note(self._agreement.varying)
        if patched.lower() in _NOT_FINITE and patched != again:  # however much the number varies
            return False
        if not all(map(_NUMBER.fullmatch, (original, patched, again))):
            return varies
        expected, actual = Decimal(original), Decimal(patched)
        noise = float(abs(expected - Decimal(again)))
        if noise > UNRELATED * float(abs(expected)):
            return True
        if varies and abs(expected - actual) <= NOISE_MARGIN * noise:
            return True
        if _WHOLE.fullmatch(original) and _WHOLE.fullmatch(patched):
            return False
        self._note(self._agreement.rounded)
        if expected == actual:  # -0.0 is rounding, but 3 for 3.0 is another type
            return original.lstrip("-") == patched.lstrip("-")
        return self._within_rounding(expected, actual)

    def _within_rounding(self, expected: Decimal, actual: Decimal) -> bool:
        tolerance, size, error = self._tolerance, float(abs(expected)), abs(expected - actual)
        last_digit = Decimal(1).scaleb(min(int(n.as_tuple().exponent) for n in (expected, actual)))
        if tolerance.rounding and error <= last_digit and error <= LAST_DIGIT_UP_TO * size:
            return True
        return error <= tolerance.atol + max(tolerance.rtol, tolerance.rounding) * size

    def _array_difference(self, archives: list[dict[str, np.ndarray]]) -> str | None:
        if archives[0].keys() != archives[1].keys():
            return f"{self._name} holds {list(archives[1])}, not {list(archives[0])}"
        for key, original in archives[0].items():
            where, patched = f"{self._name} {key}".strip(), archives[1][key]
            if (patched.dtype, patched.shape) != (original.dtype, original.shape):
                now, before = (f"{array.dtype}{array.shape}" for array in (patched, original))
                return f"{where} is {now}, not {before}"
            if wrong := self._wrong_elements(original, patched, archives[2].get(key, original)):
                return f"{wrong:,} of the {original.size:,} elements of {where} differ"
        return None

    def _wrong_elements(self, original: np.ndarray, patched: np.ndarray, again: np.ndarray) -> int:
        if original.tobytes() == patched.tobytes():
            return 0
        if original.dtype.kind not in "fc" or again.shape != original.shape:
            return int(np.count_nonzero(original != patched))
        tolerance, finite = self._tolerance, np.isfinite(original)
        rounding = tolerance.rounding and max(
            tolerance.rounding, ROUNDING.get(original.real.dtype.name, 0)
        )
        # Cancellation leaves an error of the size of typical elements, not of the element itself.
        typical = np.median(np.abs(original[finite])) if finite.any() else 0.0
        noise = np.abs(np.subtract(original, again, where=finite, out=np.zeros_like(original)))
        self._note(self._agreement.varying if noise.any() else self._agreement.rounded)
        atol = tolerance.atol + rounding * typical + NOISE_MARGIN * np.nan_to_num(noise)
        close = np.isclose(patched, original, max(tolerance.rtol, rounding), atol, equal_nan=True)
        return int(np.count_nonzero(~close))


def _arrays(path: Path) -> dict[str, np.ndarray]:
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": loaded}
    with loaded:
        return dict(loaded)
