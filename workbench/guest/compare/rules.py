"""Named rules under which a different answer is the same answer.

Each rule rewrites the port's leaves into the original's form where that is allowed, and the usual
comparison follows. It applies when the original was seen to call something whose answer is not
unique, or when the port names it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from .models import AGREEMENT_NEEDED, SCORE_SLACK, settle_models, settle_outputs
from .neighbours import RECALL_NEEDED, settle_order, settle_recall, settle_ties
from .observe import label_digest
from .outcome import Array, Leaf, Leaves, Observed, Outcome
from .tolerance import distance

EXPLANATIONS = {
    "vector-signs": "a decomposition fixes each vector only up to its sign",
    "labels": "the groups are the same, and only their numbers differ",
    "top-k-ties": "candidates whose scores tie to within rounding may be chosen in any order",
    "partition-order": "`argpartition` promises no order among those that it picks",
    "recall": f"an approximate search must find {RECALL_NEEDED:.0%} of the true neighbours",
    "solver-tolerance": "an iterative solver's answer is fixed only to its stated tolerance",
    "not-a-number": (
        "the original has no test for NaN, so the integer that it gives to every NaN is not "
        "compared, and an infinity counts as a NaN"
    ),
    "uninitialised": "elements that the original leaves unset are not compared",
    "estimators": (
        f"on the call's data, a fitted model must score within {SCORE_SLACK:.0%} of the "
        f"original's, and {AGREEMENT_NEEDED:.0%} of its predictions must agree"
    ),
    "communities": (
        f"communities must have a modularity within {SCORE_SLACK:.0%} of the original's, and "
        f"{AGREEMENT_NEEDED:.0%} of the nodes must be grouped alike"
    ),
    "graph-scores": "the library works in float32, so its scores get that type's tolerance",
    "unordered": (
        "the order of a dict's keys, of a list of sets, and of equal scores in a ranking is not "
        "compared"
    ),
}
ALWAYS_IN_FORCE = ("estimators", "communities", "graph-scores", "unordered")  # once named
FLIP_SLACK = 1e-3

Axis = int | tuple[()] | None  # along which a vector lies. With (), each element is of another.


class Rules:
    def __init__(
        self, expected: Outcome, flipped: Sequence[Outcome], named: Collection[str]
    ) -> None:
        """`flipped`: the original's runs with the signs of even, and of odd, vectors flipped."""
        self._expected = expected
        self._named = named
        self.in_force = [name for name in ALWAYS_IN_FORCE if name in named]
        self.observed = flipped[0].observed if flipped else Observed()
        self.doubts: list[str] = []  # of the leaves last aligned
        self._free_signs = dict(_sign_free_leaves(expected, flipped))
        self._free_order = set(_order_free_leaves(expected, flipped))

    def align(self, leaves: Leaves) -> tuple[Leaves, list[str]]:
        """The leaves in the original's form, and the rules that changed any."""
        steps = [
            ("communities" if "communities" in self._named else "estimators", self._models),
            ("not-a-number", self._not_numbers),
            ("vector-signs", self._signs),
            ("labels", self._labels),
            ("partition-order", self._order),
            ("top-k-ties", self._ties),
            ("recall", self._recall),
            ("estimators", self._outputs),
        ]
        used = []
        for name, step in steps:
            with np.errstate(all="ignore"):
                changes = step(leaves)
            if changes:
                leaves = leaves | {path: leaves[path].holding(new) for path, new in changes.items()}
                used.append(name)
        return leaves, used

    def _results(self, leaves: Leaves) -> Iterator[tuple[str, Leaf, Leaf]]:
        """Arrays that the original made or changed, beside their like among `leaves`."""
        for path, ours in self._expected.after.items():
            theirs = leaves.get(path)
            if ours.shape and self._expected.changed(path) and _alike(ours, theirs):
                yield path, ours, leaves[path]

    def _models(self, leaves: Leaves) -> dict[str, Array]:
        changes, self.doubts = settle_models(self._expected.after, leaves)
        return changes

    def _outputs(self, leaves: Leaves) -> dict[str, Array]:
        if "estimators" not in self._named:
            return {}
        made = {
            path: ours
            for path, ours in self._expected.after.items()
            if self._expected.changed(path) and _alike(ours, leaves.get(path))
        }
        changes, doubts = settle_outputs(made, leaves, "labels" in self._named)
        self.doubts += doubts
        return changes

    def _not_numbers(self, leaves: Leaves) -> dict[str, Array]:
        if "not-a-number" not in self._named:
            return {}
        changes = {}
        for path, ours in self._expected.after.items():
            theirs = leaves.get(path)
            if theirs and _alike(ours, theirs) and ours.digest != theirs.digest:
                free = _fixed_by_no_number(ours, theirs, self._expected.input_arrays())
                if free.any() and distance(ours.array[free], theirs.array[free]).any():
                    changes[path] = np.where(free, ours.array, theirs.array)
        return changes

    def _signs(self, leaves: Leaves) -> dict[str, Array]:
        changes, first = {}, None
        for path, ours, theirs in self._results(leaves):
            if path not in self._free_signs:
                continue
            axis, free = self._free_signs[path]
            free = free | bool(self.observed.solver_tolerance)  # its signs follow a random start
            phases = np.where(free, _phases(ours.array, theirs.array, axis), 1)
            if self.observed.decompositions == 1 and phases.size > 1 and ours.ndim == 2:
                # U and V of one decomposition must flip together.
                first = phases.ravel() if first is None else first
                shared = min(first.size, phases.size)
                phases.reshape(-1)[:shared] = (first.conj() if axis == -1 else first)[:shared]
            if (np.abs(phases - 1) > FLIP_SLACK).any():
                changes[path] = (theirs.array * phases).astype(theirs.dtype)
        return changes

    def _labels(self, leaves: Leaves) -> dict[str, Array]:
        changes: dict[str, Array] = {}
        for path, ours, theirs in self._results(leaves):
            if ours.kind not in ("i", "u") or ours.digest == theirs.digest:
                continue
            zero_is_background = self.observed.labellings.get(label_digest(ours.array))
            any_result = "labels" in self._named or self.observed.names_a_labeller
            if zero_is_background is None and any_result:
                zero_is_background = ours.ndim > 1
            if zero_is_background is None:
                continue
            if (order := renaming(ours.array, theirs.array, zero_is_background)) is not None:
                changes |= self._per_label(leaves, path, order) | {path: ours.array}
        return changes

    def _per_label(self, leaves: Leaves, labels_path: str, order: Array) -> dict[str, Array]:
        """Centres, sizes and the like must be renumbered along with the labels."""
        owner = labels_path.rpartition(".")[0] if labels_path.endswith(".labels_") else ""
        orders = {order.size: order}
        if order[0] == 0:  # a table may leave the background out
            orders[order.size - 1] = order[1:] - 1
        return {
            path: theirs.array[orders[len(theirs.array)]]
            for path, _, theirs in self._results(leaves)
            if path.startswith(owner) and len(theirs.array) in orders
        }

    def _order(self, leaves: Leaves) -> dict[str, Array]:
        return settle_order([one for one in self._results(leaves) if one[0] in self._free_order])

    def _ties(self, leaves: Leaves) -> dict[str, Array]:
        if not (self.observed.selects_top or "top-k-ties" in self._named):
            return {}
        return settle_ties(list(self._results(leaves)), self._expected.input_arrays())

    def _recall(self, leaves: Leaves) -> dict[str, Array]:
        return settle_recall(list(self._results(leaves))) if "recall" in self._named else {}


def renaming(ours: Array, theirs: Array, zero_is_background: bool) -> Array | None:
    """Their label for each of ours from 0 up, if the two group the elements alike."""
    ours, theirs = ours.ravel(), theirs.ravel()
    labelled = ours >= 0  # a negative label means noise, under any numbering
    if not labelled.any() or ours.max() >= ours.size - 1:
        return None
    order = np.arange(int(ours.max()) + 1)
    order[ours[labelled]] = theirs[labelled]
    is_permutation = np.array_equal(np.sort(order), np.arange(order.size))
    if not is_permutation or (zero_is_background and order[0] != 0):
        return None
    return (
        order if np.array_equal(np.where(labelled, order[ours * labelled], ours), theirs) else None
    )


def _fixed_by_no_number(ours: Leaf, theirs: Leaf, inputs: Sequence[Leaf]) -> Array:
    """Places where both give no number, or a label is only what the original falls through to."""
    if ours.kind in ("f", "c"):
        return ~(np.isfinite(ours.array) | np.isfinite(theirs.array))
    rows = np.zeros(ours.shape or (), bool)
    for given in inputs if ours.kind in ("i", "u") and ours.shape else ():
        if given.kind == "f" and given.size and (given.shape or ())[: ours.ndim] == ours.shape:
            rows.flat[given.excerpt.nans // (given.size // ours.size)] = True
    return rows & (np.unique(ours.array[rows]).size == 1)


def _alike(ours: Leaf, theirs: Leaf | None) -> bool:
    if theirs is None or not (ours.is_whole and theirs.is_whole):
        return False
    return (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


def _phases(ours: Array, theirs: Array, axis: Axis) -> Array:
    """The unit factor that best turns each of their vectors, which lie along `axis`, into ours."""
    overlap = np.sum(ours * theirs.conj(), axis=axis, keepdims=True)
    return np.where(np.abs(overlap) > 0, overlap / np.abs(overlap), 1)


def _sign_free_leaves(
    expected: Outcome, flipped: Sequence[Outcome]
) -> Iterator[tuple[str, tuple[Axis, Array]]]:
    """Results that flip with a decomposition's signs: the axis of their vectors, and which do."""
    for path, ours in expected.after.items():
        runs = [run.after.get(path) for run in flipped]
        if ours.kind not in ("f", "c") or not ours.shape or not expected.changed(path):
            continue
        arrays = [
            run.array for run in runs if run and _alike(ours, run) and run.digest != ours.digest
        ]
        for axis in (None, -2, -1, ()) if ours.ndim > 1 else (None, ()):
            with np.errstate(all="ignore"):
                signs = [np.sign(_phases(ours.array, array, axis).real) for array in arrays]
                if arrays and all(map(_close, [ours.array * sign for sign in signs], arrays)):
                    yield path, (axis, np.min(signs, axis=0) < 0)
                    break


def _order_free_leaves(expected: Outcome, reordered: Sequence[Outcome]) -> Iterator[str]:
    """Results whose rows are only put in another order when those of `argpartition` are."""
    for run in reordered[:1] if reordered and reordered[0].observed.selects_top else ():
        for path, ours in expected.after.items():
            other = run.after.get(path)
            is_changed = (
                other and ours.shape and _alike(ours, other) and other.digest != ours.digest
            )
            if other and is_changed and np.array_equal(np.sort(ours.array), np.sort(other.array)):
                yield path


def _close(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= FLIP_SLACK * np.abs(first).max())
