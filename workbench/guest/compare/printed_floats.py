"""Floats that are written in full are data in transit, and are compared as floats, not as text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .outcome import Leaf, Leaves, digest_of_text

# So is one that may be all rounding, as a residual is: a zero, or under 1e-9. Any other is text.
_IN_FULL = r"(?=[\d.]{14})\d+\.\d+(?:[eE][-+]?\d+)?"
_NEAR_ZERO = r"(?:0\.0+(?:[eE]\+00)?|\d(?:\.\d+)?[eE]-[1-9]\d+)(?![\w.])"
FULL_FLOAT = re.compile(rf" *-?(?<![\w.])(?:{_IN_FULL}|{_NEAR_ZERO})")  # a sign takes up padding
MARK, FLOATS = " <float>", ".floats"  # in the text, and after its name for the leaf that has them
_ANY_FLOAT = re.compile(
    rf"({MARK}| *-?(?<![\w.])\d+(?:\.\d+(?:[eE][-+]?\d+)?|[eE][-+]\d+)(?![\w.]))"
)


def take_out_alike(runs: Sequence[Leaves]) -> None:
    """`repr` is short for 0.3, and long for the float next to it. So where one run has written a
    float in full, what the others have in its place joins their floats too.
    """
    for name in {
        path.removesuffix(FLOATS) for run in runs for path in run if path.endswith(FLOATS)
    }:
        having = [run for run in runs if name in run and _is_marked_text(run, name)]
        if len({run[name].digest for run in having}) < 2:
            continue
        texts = [_Text(run, name) for run in having]
        texts = [text for text in texts if len(text.lines) == len(texts[0].lines)]
        for number, lines in enumerate(zip(*(text.lines for text in texts), strict=True)):
            if len(set(lines)) > 1 and any(MARK in line for line in lines):
                _take_out_of_line(texts, number)
        like = next((run[name + FLOATS] for run in having if name + FLOATS in run), None)
        for text in texts:
            if like and text.added:
                text.save(like)


def _is_marked_text(run: Leaves, name: str) -> bool:
    text, floats = run[name].text, run.get(name + FLOATS)
    return text is not None and text.count(MARK) == (floats.size if floats else 0)


class _Text:
    def __init__(self, run: Leaves, name: str) -> None:
        self._run, self._name = run, name
        self.lines = (run[name].text or "").split("\n")
        self.floats = run[name + FLOATS].array if name + FLOATS in run else np.empty(0)
        self.starts = [0, *itertools.accumulate(line.count(MARK) for line in self.lines)]
        self.added: list[tuple[int, float]] = []  # each with the index that it goes before

    def save(self, like: Leaf) -> None:
        text, (places, values) = "\n".join(self.lines), zip(*self.added, strict=True)
        floats = np.insert(self.floats, places, values)
        self._run[self._name] = replace(
            self._run[self._name], text=text, digest=digest_of_text(text)
        )
        self._run[self._name + FLOATS] = replace(like.holding(floats), shape=floats.shape)


def _take_out_of_line(texts: Sequence[_Text], number: int) -> None:
    """In the runs whose line has the first run's words."""
    split = {text: _ANY_FLOAT.split(text.lines[number]) for text in texts}
    split = {text: parts for text, parts in split.items() if parts[::2] == split[texts[0]][::2]}
    for at in range(1, len(split[texts[0]]), 2):
        places = {
            text: text.starts[number] + parts[1:at:2].count(MARK) for text, parts in split.items()
        }
        full = {text.floats[places[text]] for text, parts in split.items() if parts[at] == MARK}
        for text, parts in split.items():
            # The same number in another spelling is another format, and no matter of rounding.
            if full and parts[at] != MARK and float(parts[at]) not in full:
                text.added.append((places[text], float(parts[at])))
                parts[at] = ""
    for text, parts in split.items():
        text.lines[number] = "".join(_marked(parts))


def _marked(parts: Sequence[str]) -> Iterator[str]:
    return (part or MARK * (at % 2) for at, part in enumerate(parts))
