"""Put a difference into words."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from ..messages.compare import OTHER_SHARING, Discrepancy
from .elements import Difference
from .outcome import Leaf

SHOWN_CHARACTERS = 200


def outline_mismatch(path: str, ours: Leaf | None, theirs: Leaf | None) -> Discrepancy | None:
    """The first way in which two leaves differ, other than in their elements."""
    if ours is None or theirs is None:
        what = "only the port has it" if ours is None else "the port lacks it"
        return None if ours is theirs else _mismatch(path, what, _shown(ours), _shown(theirs))
    for what, expected, actual in (
        ("the type differs", ours.type_name, theirs.type_name),
        ("the dtype differs", ours.dtype, theirs.dtype),
        ("the shape differs", ours.shape, theirs.shape),
        (OTHER_SHARING, _sharing(ours), _sharing(theirs)),
    ):
        if expected != actual:
            return _mismatch(path, what, str(expected), str(actual))
    if ours.writeable and not theirs.writeable:
        return _mismatch(path, "the port's is read-only", None, None)
    return _text_mismatch(path, ours.text or "", theirs.text or "")


def element_mismatch(path: str, ours: Leaf, theirs: Leaf, difference: Difference) -> Discrepancy:
    index = tuple(map(int, np.unravel_index(difference.first, ours.shape or ())))
    what = "the value differs"
    if ours.shape:
        verb = "differs, at" if difference.count == 1 else "differ, first at"
        what = f"{difference.count:,} of {difference.total:,} elements {verb} {list(index)}"
    is_measured = bool(difference.max_abs_error)
    return replace(
        _mismatch(path, what, str(ours.array[index]), str(theirs.array[index])),
        count=difference.count,
        total=difference.total,
        max_abs_error=difference.max_abs_error if is_measured else None,
        max_rel_error=difference.max_rel_error if is_measured else None,
        histogram=difference.histogram(),
    )


def input_mismatch(path: str, by_port: bool) -> Discrepancy:
    """For a large input that one side left as it was, and whose elements were not kept."""
    return _mismatch(path, f"only the {'port' if by_port else 'original'} changes it", None, None)


def _mismatch(path: str, what: str, expected: str | None, actual: str | None) -> Discrepancy:
    expected, actual = (text and _printable(text[:SHOWN_CHARACTERS]) for text in (expected, actual))
    return Discrepancy(_printable(path), what, expected, actual)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _text_mismatch(path: str, ours: str, theirs: str) -> Discrepancy | None:
    if ours == theirs:
        return None
    if "\n" not in ours + theirs:
        return _mismatch(path, "it differs", ours, theirs)
    pairs = list(itertools.zip_longest(ours.splitlines(True), theirs.splitlines(True)))
    differing = [number for number, pair in enumerate(pairs) if pair[0] != pair[1]]
    what = f"{len(differing):,} of {len(pairs):,} lines differ, first line {differing[0] + 1}"
    lines = (
        "(no such line)" if line is None else line.removesuffix("\n")
        for line in pairs[differing[0]]
    )
    return replace(_mismatch(path, what, *lines), count=len(differing), total=len(pairs))


def _sharing(leaf: Leaf) -> str:
    return f"shares with {', '.join(leaf.shares)}" if leaf.shares else "its own memory"


def _shown(leaf: Leaf | None) -> str:
    if leaf is None:
        return "(nothing)"
    return leaf.text or (f"{leaf.dtype} {leaf.shape}" if leaf.dtype else leaf.type_name)
