"""Whether a stretch shows anything of its rounds' work, or only a heading and its counters.

A loop may print or save only now and then. So the original's outcome is held against those of its
first rounds: something must have changed since, and not merely in step with the count.
"""

from __future__ import annotations

import re

import numpy as np

from ..messages import compare as messages
from ..messages.stretches import Cut
from .outcome import Array, Leaf, Outcome, load

MOST_COUNTERS = 64  # in one value; a larger one is data
MOST_COLUMNS = 4
CLOCK_SLACK = 0.1  # a clock passes its end by part of a step
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")


@messages.shows_work.handler
def shows_work(outcomes: list[str], cuts: list[Cut]) -> bool:
    runs: list[Outcome] = [load(path) for path in outcomes]
    first, second, last = (run.after for run in runs)
    generators = tuple(f"{at}." for at, leaf in last.items() if "random." in leaf.type_name)
    for path, leaf in last.items():
        if not (leaf.known and runs[-1].changed(path)) or path.startswith(generators):
            continue
        if path not in first or path not in second:
            leaves = [None, None, leaf]
        elif leaf.digest != first[path].digest:
            leaves = [first[path], second[path], leaf]
        else:
            continue
        with np.errstate(all="ignore"):
            if _words(leaf) - _words(leaves[0]) or not _only_counts(leaves, cuts):
                return True
    return False


def _words(leaf: Leaf | None) -> set[str]:
    return {*_NUMBER.sub("", leaf.text).splitlines()} if leaf and leaf.text else set()


def _numbers(leaf: Leaf | None) -> Array | None:
    if leaf is None or leaf.dtype is None:
        return np.array(_NUMBER.findall((leaf and leaf.text) or ""), float)
    return leaf.array.reshape(-1) if leaf.is_whole and leaf.kind in ("i", "u", "f") else None


def _only_counts(leaves: list[Leaf | None], cuts: list[Cut]) -> bool:
    first, second, last = map(_numbers, leaves)
    if first is None or second is None or last is None:
        return False
    if not first.size == second.size == last.size:
        return last.size > first.size and _is_ramp(last[first.size :].astype(float))
    if last.size > MOST_COUNTERS:
        return False
    first, second, last = (each.astype(float) for each in (first, second, last))
    one, two, end = (cut.new for cut in cuts)
    error = abs(first + (second - first) * (end - one) / ((two - one) or 1) - last)
    counts = error <= 1e-6 * abs(last - first)
    if end != round(end) or one != round(one):  # a span of time, whose steps are not known
        counts |= abs(last - end) <= CLOCK_SLACK * abs(end - cuts[-1].start)
        counts |= (last == last.round()) & (error <= 1 + abs((end - one) / ((two - one) or 1)))
    return bool(counts.all())


def _is_ramp(numbers: Array) -> bool:
    """Each of its columns rises evenly, as the steps and times of a log do."""
    for width in range(1, min(MOST_COLUMNS, numbers.size // 3) + 1):
        rises = numbers[width:] - numbers[:-width]
        if np.allclose(rises[width:], rises[:-width], rtol=1e-6, atol=0):
            return True
    return False
