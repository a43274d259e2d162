"""Top-k results: ids whose scores tie, and the recall of an approximate search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from .outcome import Array, Leaf

RECALL_NEEDED = 0.95
TIE_ULPS = 32
# An id from past the k-th place has no score of the original's to vouch for it, so it must be rare.
NEWCOMER_SHARE = 0.002

Results = Sequence[tuple[str, Leaf, Leaf]]  # a path, the original's leaf, and the port's


def settle_order(results: Results) -> dict[str, Array]:
    """Their ids, and what stands beside them, in the original's order. Any order is right."""
    changes = {}
    for _, ours, theirs in _differing_ids(results):
        found, place = _locate(_rows(theirs), _rows(ours))
        if not found.all():
            continue
        for path, beside, values in results:
            if beside.shape == ours.shape and path not in changes:
                ordered = np.take_along_axis(_rows(values), place.argsort(axis=1), axis=1)
                changes[path] = ordered.reshape(values.array.shape)
    return changes


def settle_ties(results: Results, inputs: Sequence[Leaf]) -> dict[str, Array]:
    changes = {}
    for path, ours, theirs in _differing_ids(results):
        scored = any(
            _tie_by_scores(*map(_rows, (ours, theirs, our_scores, their_scores)))
            for _, our_scores, their_scores in _scores_beside(ours, results)
        )
        if scored or any(_tie_by_keys(_rows(ours), _rows(theirs), keys) for keys in inputs):
            changes[path] = ours.array
    return changes


def settle_recall(results: Results) -> dict[str, Array]:
    """Scores are still compared, for the neighbours that both found."""
    changes = {}
    for path, ours, theirs in _differing_ids(results):
        found, place = _locate(_rows(ours), _rows(theirs))
        if found.mean() < RECALL_NEEDED:
            continue
        changes[path] = ours.array
        for scores_path, our_scores, their_scores in _scores_beside(ours, results):
            matched = np.take_along_axis(_rows(their_scores), place, axis=1)
            merged = np.where(found, matched, _rows(our_scores))
            changes[scores_path] = merged.reshape(ours.array.shape)
    return changes


def _rows(leaf: Leaf) -> Array:
    return leaf.array.reshape(-1, leaf.array.shape[-1])


def _differing_ids(results: Results) -> Iterator[tuple[str, Leaf, Leaf]]:
    for path, ours, theirs in results:
        if ours.kind in ("i", "u") and ours.digest != theirs.digest and ours.array.size:
            repeats = (np.diff(np.sort(_rows(theirs), axis=1), axis=1) == 0).any()
            if not repeats:
                yield path, ours, theirs


def _scores_beside(ids: Leaf, results: Results) -> Results:
    return [result for result in results if result[1].kind == "f" and result[1].shape == ids.shape]


def _locate(wanted: Array, among: Array) -> tuple[Array, Array]:
    """For each of `wanted`, whether its row of `among` holds it, and where."""
    low = min(int(wanted.min()), int(among.min()))
    span = max(int(wanted.max()), int(among.max())) - low + 1
    offsets = np.arange(len(among))[:, None] * span - low
    keys, sought = (among + offsets).ravel(), wanted + offsets
    order = np.argsort(keys)
    at = order[np.searchsorted(keys, sought, sorter=order).clip(max=keys.size - 1)]
    return keys[at] == sought, at % among.shape[1]


def _tie_by_scores(ours: Array, theirs: Array, our_scores: Array, their_scores: Array) -> bool:
    """Each of their ids has, by the original's own scores, the score that belongs in its place."""
    best = np.abs(our_scores).max(axis=1, keepdims=True)
    slack = TIE_ULPS * np.finfo(our_scores.dtype).eps * best
    found, place = _locate(theirs, ours)
    vouched = np.where(found, np.take_along_axis(our_scores, place, axis=1), our_scores[:, -1:])
    is_rare = (~found).any(axis=1).mean() <= NEWCOMER_SHARE
    same_scores = np.abs(their_scores - our_scores) <= slack
    fits = (np.abs(vouched - our_scores) <= slack) & (found | same_scores)
    return bool(is_rare and fits.all())


def _tie_by_keys(ours: Array, theirs: Array, keys: Leaf) -> bool:
    """Our ids pick the k largest or smallest of an input, and theirs pick the same values."""
    if not (keys.shape and keys.is_whole) or keys.kind not in ("i", "u", "f"):
        return False
    if keys.shape[-1] <= ours.shape[1]:
        return False
    values, k = _rows(keys), ours.shape[1]
    in_range = min(ours.min(), theirs.min()) >= 0 and max(ours.max(), theirs.max()) < keys.shape[-1]
    if len(values) != len(ours) or not in_range:
        return False
    our_keys, their_keys = (np.take_along_axis(values, ids, axis=1) for ids in (ours, theirs))
    ranked, chosen = np.sort(values, axis=1), np.sort(our_keys, axis=1)
    if not (np.array_equal(chosen, ranked[:, :k]) or np.array_equal(chosen, ranked[:, -k:])):
        return False
    if np.array_equal(our_keys, chosen) or np.array_equal(our_keys, chosen[:, ::-1]):
        return np.array_equal(our_keys, their_keys)
    return np.array_equal(chosen, np.sort(their_keys, axis=1))  # `argpartition` promises no order
