"""Fitted estimators and communities, which each library finds its own way: compared by merit."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .outcome import Array, Leaves

AGREEMENT_NEEDED = 0.9
SCORE_SLACK = 0.02
MAX_ROWS = 20_000
FEW_SCORES = 16  # as of the folds of a cross-validation; more numbers are predictions


@dataclass
class Model:
    """What stands for an estimator in a snapshot."""

    name: str
    score: float | None = None
    predictions: Array | None = None
    groups: Array | None = None  # a clusterer's labels, whose numbers mean nothing


def is_estimator(value: object) -> bool:
    return hasattr(type(value), "fit") and hasattr(type(value), "get_params")


def describe(estimator: Any, inputs: Iterable[Any]) -> Model | Any:
    """Its predictions and score on the call's own data. Itself, if none of the inputs fits it."""
    if not hasattr(estimator, "n_features_in_"):
        return Model(f"{type(estimator).__name__}, not fitted")
    shaped = [value for value in inputs if getattr(value, "shape", ())]
    rows = next((x for x in shaped if x.shape[1:] == (estimator.n_features_in_,)), None)
    if rows is None:
        return estimator
    target = next((y[:MAX_ROWS] for y in shaped if y.shape == rows.shape[:1]), None)
    model, rows = Model(type(estimator).__name__), rows[:MAX_ROWS]
    if is_clusterer := hasattr(estimator, "labels_"):
        model.groups = np.asarray(estimator.labels_, np.int64)
    elif hasattr(estimator, "predict") or hasattr(estimator, "transform"):
        apply = estimator.predict if hasattr(estimator, "predict") else estimator.transform
        model.predictions = np.array(apply(rows))
    else:
        return estimator
    if hasattr(estimator, "score") and (is_clusterer or target is not None):
        model.score = float(estimator.score(rows, target))
    return model


def describe_communities(groups: list[Any], graph: Any) -> Model | Any:
    """Itself, if the sets do not divide up that graph's nodes."""
    community = sys.modules["networkx"].community
    if not community.is_partition(graph, groups):
        return groups
    group_of = {node: number for number, group in enumerate(groups) for node in group}
    labels = np.array([group_of[node] for node in graph], np.int64)
    return Model("communities", community.modularity(graph, groups), groups=labels)


def settle_outputs(
    ours: Leaves, theirs: Leaves, any_numbering: bool
) -> tuple[dict[str, Array], list[str]]:
    """As `settle_models`, for the scores and predictions of a model that is not handed back."""
    changes: dict[str, Array] = {}
    doubts = []
    for path, leaf in ours.items():
        if leaf.digest == theirs[path].digest or leaf.kind not in ("b", "i", "u", "f"):
            continue
        pair = leaf.array, theirs[path].array
        if leaf.size <= FEW_SCORES and leaf.kind == "f":
            if (abs(pair[1] - pair[0]) <= SCORE_SLACK * abs(pair[0])).all():
                changes[path] = leaf.array
        elif leaf.size > FEW_SCORES and not np.array_equal(*pair):
            changes[path] = leaf.array
            share = _agreement(*pair, any_numbering and leaf.kind == "i" and leaf.ndim == 1)
            if not share >= AGREEMENT_NEEDED:
                doubts.append(f"{path} comes from another model, and agrees on {share:.0%}")
    return changes, doubts


def settle_models(ours: Leaves, theirs: Leaves) -> tuple[dict[str, Array], list[str]]:
    """The leaves to take as equal, and the models that are as good but are other models."""
    changes: dict[str, Array] = {}
    doubts = []
    for path in [path for path, leaf in ours.items() if leaf.type_name.endswith("models.Model")]:
        parts = (f"{path}.{name}" for name in ("score", "predictions", "groups"))
        pairs = {
            part: (ours[part].array, theirs[part].array)
            for part in parts
            if part in theirs and ours[part].dtype and ours[part].shape == theirs[part].shape
            if theirs[part].dtype and ours[part].digest != theirs[part].digest
        }
        score = pairs.get(f"{path}.score")
        if score and not abs(score[1] - score[0]) <= SCORE_SLACK * abs(score[0]):
            # The score is then the mismatch to show.
            changes |= {part: pair[0] for part, pair in pairs.items() if pair is not score}
            continue
        changes |= {part: pair[0] for part, pair in pairs.items()}
        doubts += [
            f"{path} is another model, whose {part.rpartition('.')[2]} agree on {share:.0%}"
            for part, pair in pairs.items()
            if pair is not score
            and not (share := _agreement(*pair, part.endswith(".groups"))) >= AGREEMENT_NEEDED
        ]
    return changes, doubts


def _agreement(ours: Array, theirs: Array, any_numbering: bool) -> float:
    if any_numbering:
        return min(_purity(ours, theirs), _purity(theirs, ours))
    if ours.dtype.kind != "f":
        return float(np.mean(ours == theirs))
    if ours.ndim == 2:  # a transformer's components have no fixed sign
        theirs = theirs * np.sign((ours * theirs).sum(axis=0))
    return max(0.0, 1 - float(np.linalg.norm(ours - theirs) / np.linalg.norm(ours - ours.mean(0))))


def _purity(groups: Array, others: Array) -> float:
    """The share of elements that have their group's commonest label among `others`."""
    pairs, counts = np.unique(np.stack([groups, others]), axis=1, return_counts=True)
    commonest = np.maximum.reduceat(counts, np.unique(pairs[0], return_index=True)[1])
    return float(commonest.sum() / groups.size)
