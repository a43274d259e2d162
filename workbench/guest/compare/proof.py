"""Show that a comparison which passed could have failed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..messages import compare as messages
from ..messages.compare import (
    Proof,
    Question,
)
from .judge import Judge
from .outcome import Array, Leaf, Leaves, Outcome, sample_of
from .snapshot import LONG_SEQUENCE, SAME_OBJECT
from .tolerance import CHUNK, Tolerance, chunks, distance, is_poison, scale_of

PLANTED_LIMITS = 4
IDLE_ULPS = 1e3
ENOUGH_EFFECTS = 16
APPROXIMATE_RULES = {"estimators", "communities", "recall"}  # these allow a few wrong elements


@messages.prove.handler
def prove(question: Question) -> Proof:
    judge = Judge(question)
    original, leaves = judge.expected, judge.actual
    skipped = question.random_paths
    with np.errstate(all="ignore"):
        effects = list(itertools.islice(_effects(original), ENOUGH_EFFECTS))
        if not effects:
            return Proof(idle_port_fails=False, planted_error_caught=False)
        fixed = [path for path in effects if path not in skipped and path in leaves]
        spoil = _spoiled_by_half if APPROXIMATE_RULES & {*question.rules} else _spoiled_once
        # A planted bias has already been caught in the random ones.
        caught = not fixed or _catches(spoil, judge, leaves, fixed)
    return Proof(idle_port_fails=True, planted_error_caught=caught)


def _effects(original: Outcome) -> Iterator[str]:
    """The leaves that a port which did nothing, or handed an input back, would get wrong."""
    for path, following in itertools.pairwise([*original.after, ""]):
        is_outline = following.startswith((f"{path}[", f"{path}."))
        if original.changed(path) and not is_outline and _is_effect(original, path):
            yield path


def _is_effect(original: Outcome, path: str) -> bool:
    leaf = original.after[path]
    if leaf.dtype is None:
        text = leaf.text or ""
        is_input = text.startswith(SAME_OBJECT) and not _is_picked(original, text)
        return leaf.known and leaf.type_name != "NoneType" and not is_input
    if leaf.size and is_poison(leaf.array.reshape(-1)[:: leaf.size // CHUNK | 1]).all():
        return False
    before = original.before
    earlier = [path] if path in before else (at for at in before if not _is_picked(original, at))
    return not any(_as_good_as(leaf, before[at]) for at in earlier)


def _is_picked(original: Outcome, given: str) -> bool:
    """To take the right items out of a long list, as a search or a filter does, is work."""
    item = re.match(r"(.*?)\[\d+\]", given.removeprefix(SAME_OBJECT))
    return bool(item and f"{item[1]}[{LONG_SEQUENCE}]" in original.before)


def _as_good_as(result: Leaf, given: Leaf) -> bool:
    if (result.shape, result.dtype) != (given.shape, given.dtype):
        return False
    if result.kind not in ("f", "c"):
        return result.digest == given.digest
    if given.is_whole:
        ours, theirs = result.array.reshape(-1), given.array.reshape(-1)
    else:
        ours, theirs = sample_of(result.array), given.excerpt.sample
        if np.array_equal(ours, theirs, equal_nan=True):  # no rounding, but maybe a local change
            return result.digest == given.digest
    ulps = IDLE_ULPS if np.finfo(ours.dtype).bits >= 64 else IDLE_ULPS / 100
    slack = ulps * np.finfo(ours.dtype).eps
    return all(
        distance(ours[part], theirs[part]).max() <= slack * scale_of(ours[part])
        for part in chunks(ours.size)
    )


def _catches(
    spoil: Callable[[Judge, str, Leaf], Array], judge: Judge, actual: Leaves, paths: list[str]
) -> bool:
    leaves = judge.expected.after
    path = max(paths, key=lambda path: (leaves[path].kind in ("f", "c"), leaves[path].size))
    leaf = actual[path]
    if leaf.kind in ("f", "c", "i", "u", "b") and leaf.size:
        spoiled = replace(leaf, digest="planted", source=spoil(judge, path, leaf))
    else:
        spoiled = replace(leaf, text=f"{leaf.text} planted")
    tally = judge.compare({**actual, path: spoiled}, only=path)
    return bool(tally.wrong or tally.unstable or tally.unreadable)


def _spoiled_by_half(judge: Judge, path: str, leaf: Leaf) -> Array:
    copy = leaf.array.copy()
    half = copy.reshape(-1)[::2]
    half[:] = half + 2 * (scale_of(copy) or 1.0) if leaf.kind in ("f", "c") else ~half
    return copy


def _spoiled_once(judge: Judge, path: str, leaf: Leaf) -> Array:
    """A copy with one element wrong, by a little more than any tolerance."""
    is_file = isinstance(leaf.source, str)  # mapped copy-on-write, so only one page is copied
    copy = np.asarray(np.load(str(leaf.source), mmap_mode="c")) if is_file else leaf.array.copy()
    flat, expected = copy.reshape(-1), judge.expected.after[path].array.reshape(-1)
    written = np.flatnonzero(~is_poison(expected[:CHUNK]))
    at = int(written[written.size // 2]) if written.size else flat.size // 2
    if leaf.kind not in ("f", "c"):
        flat[at] = ~flat[at]
    elif not np.isfinite(flat[at]):
        flat[at] = 0
    else:
        context = judge.context(path)
        tolerance = Tolerance(expected, context)
        error = PLANTED_LIMITS * (tolerance.limit or 1.0)
        if context.given is not None:  # no larger than the data, or any tolerance would do
            allowed = float(tolerance.allowed(slice(at, at + 1))[0])
            error = max(error, min(PLANTED_LIMITS * allowed, tolerance.scale or np.inf))
        flat[at] += error
    return copy
