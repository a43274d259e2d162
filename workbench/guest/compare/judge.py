"""Compare the port's outcome with the original's, given what is known of its sensitivity."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..messages import compare as messages
from ..messages.compare import (
    Discrepancy,
    Finding,
    Question,
)
from .elements import Difference, compare_arrays
from .library_types import TENSOR_VALUES
from .outcome import Array, Leaf, Leaves, Outcome, load
from .output import is_log
from .printed_floats import take_out_alike
from .probes import is_narrow
from .rules import EXPLANATIONS, Rules
from .tolerance import Context, Evidence, scale_of
from .wording import element_mismatch, input_mismatch, outline_mismatch

MAX_MISMATCHES = 8  # that are shown
ENOUGH_MISMATCHES = 200
FEW = 16
ITERATION_SLACK = 0.03  # a solver that stops this much sooner or later may only round otherwise
# A leaf that the original never wrote to this extent more likely shows that it reads such memory.
UNINITIALISED_LIMIT = 0.9


@messages.judge.handler
def judge(question: Question) -> Finding:
    judge = Judge(question)
    return judge.compare(judge.actual).finding()


class Tally:
    def __init__(self) -> None:
        self.wrong: list[Discrepancy] = []
        self.close: list[Discrepancy] = []  # of `wrong`, those that more runs might still excuse
        self.unstable: list[Discrepancy] = []  # where the original disagrees with itself
        self.blown_up = 0  # of `wrong`, those where it does so too, but by far less
        self.unreadable: list[str] = []
        self.rules: dict[str, None] = {}
        self.values = 0
        self.bit_exact = True
        self.widest_tolerance = 0.0
        self.past_limit = False
        self.final = False  # no more runs of the original could excuse it

    def finding(self) -> Finding:
        unclear = self.unstable or self.unreadable
        # Once one mismatch is final the original is not run again, so the close ones are unsettled.
        settled = [mismatch for mismatch in self.wrong if mismatch not in self.close]
        return Finding(
            status="differs" if self.wrong else "unclear" if unclear else "agrees",
            final=self.final or not (self.wrong or self.unstable),
            reason=self._reason(),
            mismatches=tuple(settled or self.wrong or self.unstable)[:MAX_MISMATCHES],
            rules=tuple(f"{name}: {EXPLANATIONS[name]}" for name in self.rules),
            values=self.values,
            bit_exact=self.bit_exact,
            widest_tolerance=self.widest_tolerance,
            past_limit=self.past_limit,
            is_blown_up=0 < self.blown_up == len(self.wrong),
        )

    def _reason(self) -> str | None:
        if not self.unstable:
            return next(iter(self.unreadable), None)
        return (
            f"the original's own {self.unstable[0].where} changes as much when only its "
            "rounding does, so only a bit-exact port can be shown correct"
        )


class Judge:
    def __init__(self, question: Question) -> None:
        self.expected: Outcome = load(question.expected)
        self.actual: Leaves = load(question.actual).after
        runs = {name: load(path) for name, path in question.probes.items()}
        take_out_alike([self.expected.after, self.actual, *(run.after for run in runs.values())])
        flipped = [runs.pop(name) for name in list(runs) if name.startswith("observe")]
        self._rules = Rules(self.expected, flipped, question.rules)
        self._probes = {name: self._rules.align(run.after)[0] for name, run in runs.items()}
        self._given = question.given
        self._random_paths = question.random_paths
        self._either_direction = question.either_direction

    def compare(self, actual: Leaves, only: str | None = None) -> Tally:
        tally = Tally()
        actual, used = self._rules.align(actual)
        tally.rules.update(dict.fromkeys([*self._rules.in_force, *used]))
        tally.unreadable += self._rules.doubts
        tally.bit_exact = not used
        broken: tuple[str, ...] = ()
        for path in [only] if only else {**self.expected.after, **actual}:
            if len(tally.wrong) + len(tally.unstable) > ENOUGH_MISMATCHES:
                break
            inside_broken = path.startswith(broken)
            if not inside_broken and not self._compare_leaf(path, actual.get(path), tally):
                broken += (f"{path}.", f"{path}[")
        return tally

    def context(self, path: str) -> Context:
        # Each of a graph's scores is a sum over the whole graph.
        results = 1 if self._shared.narrow_port else max(1, self.expected.after[path].size)
        terms = max(1.0, self._shared.terms / results)
        # A tensor's own dtype says how it was computed.
        taken_out = self._shared.from_narrow_tensors and not path.endswith(TENSOR_VALUES)
        evidence = self._evidence(path)
        return replace(self._shared, terms=terms, from_narrow_tensors=taken_out, evidence=evidence)

    @cached_property
    def _shared(self) -> Context:
        """The context of a result that has one element, with no evidence."""
        inputs = self.expected.input_arrays()
        floats = [leaf for leaf in inputs if leaf.kind in ("f", "c") and leaf.size > 1]
        samples = [leaf.excerpt.sample for leaf in floats]
        largest = samples[int(np.argmax([leaf.size for leaf in floats]))] if floats else None
        return Context(
            terms=max((leaf.size for leaf in inputs), default=1),
            input_scale=min(filter(None, map(scale_of, samples)), default=0.0),
            repeated_terms=largest is not None and 0 < np.unique(largest[largest != 0]).size <= FEW,
            narrow_inputs=any(is_narrow(leaf.dtype) for leaf in inputs),
            from_narrow_tensors=any(
                path.endswith(TENSOR_VALUES) and is_narrow(leaf.dtype)
                for path, leaf in self.expected.before.items()
            ),
            narrow_port="graph-scores" in self._rules.in_force,
            solver_tolerance=self._rules.observed.solver_tolerance,
            given=self._given,
        )

    def _compare_leaf(self, path: str, theirs: Leaf | None, tally: Tally) -> bool:
        """False if the two are not even built alike, so what is inside cannot be compared."""
        ours = self.expected.after.get(path)
        is_random = path in self._random_paths
        if ours is not None and theirs is not None and ours.type_name == theirs.type_name:
            if not (ours.known and theirs.known):
                self._note_unknown(path, ours, tally)
                return True
            if is_random:
                theirs = replace(theirs, digest=ours.digest, text=ours.text, shape=ours.shape)
        elif (is_random and (ours is None or theirs is None)) or (ours is None and is_log(path)):
            return True
        if mismatch := outline_mismatch(path, ours, theirs):
            self._note_outline(path, mismatch, theirs, tally)
            return False
        assert ours is not None and theirs is not None
        tally.values += ours.size if self.expected.changed(path) else 0
        if ours.digest != theirs.digest:
            tally.bit_exact = False
            self._compare_elements(path, ours, theirs, tally)
        return True

    def _note_unknown(self, path: str, ours: Leaf, tally: Tally) -> None:
        if self.expected.changed(path):
            tally.unreadable.append(f"{path} is a {ours.type_name}, which cannot be compared")

    def _note_outline(
        self, path: str, mismatch: Discrepancy, theirs: Leaf | None, tally: Tally
    ) -> None:
        """A length or a printed digit can follow from rounding. A type cannot."""
        ours = self.expected.after.get(path)
        tally.bit_exact, tally.past_limit = False, True
        may_follow_rounding = _without_numbers(ours) == _without_numbers(theirs)
        unsteady = [
            name
            for name, leaves in self._probes.items()
            if name not in ("widen", "scatter") and outline_mismatch(path, ours, leaves.get(path))
        ]
        is_tipped = len({"up", "down"} & {*unsteady}) >= (1 if self._either_direction else 2)
        is_unstable = any("nudge" in name for name in unsteady) or is_tipped
        if may_follow_rounding and is_unstable:
            tally.unstable.append(mismatch)
        else:
            tally.wrong.append(mismatch)
            tally.final |= not may_follow_rounding

    def _compare_elements(self, path: str, ours: Leaf, theirs: Leaf, tally: Tally) -> None:
        if not (ours.is_whole and theirs.is_whole):
            tally.wrong.append(input_mismatch(path, by_port=theirs.is_whole))
            tally.final = tally.past_limit = True
            return
        context = self.context(path)
        difference = compare_arrays(ours.array, theirs.array, context)
        tally.widest_tolerance = max(tally.widest_tolerance, difference.widest_tolerance)
        if context.solver_tolerance and difference.widest_tolerance and self._given is None:
            tally.rules["solver-tolerance"] = None
        self._note_uninitialised(path, difference, tally)
        if difference.count == 0:
            return
        mismatch = element_mismatch(path, ours, theirs, difference)
        tally.past_limit |= difference.past_limit
        is_count = context.solver_tolerance and ours.kind == "i" and ours.size == 1
        stops_nearby = is_count and difference.max_rel_error <= ITERATION_SLACK
        if difference.explained_by_instability or stops_nearby:
            tally.unstable.append(mismatch)
        else:
            tally.wrong.append(mismatch)
            tally.blown_up += difference.unstable > difference.count / 2
            if not difference.past_limit and context.given is None:
                tally.close.append(mismatch)
            tally.final |= difference.past_limit and difference.steady

    def _note_uninitialised(self, path: str, difference: Difference, tally: Tally) -> None:
        if difference.uninitialised > UNINITIALISED_LIMIT * difference.total:
            tally.unreadable.append(f"the original's {path} comes from uninitialised memory")
        elif difference.uninitialised:
            tally.rules["uninitialised"] = None

    def _evidence(self, path: str) -> Evidence:
        runs = dict(self._probe_arrays(path))
        directed = (runs["up"], runs["down"]) if {"up", "down"} <= runs.keys() else None
        nudged = [array for name, array in runs.items() if name.startswith("nudge")]
        return Evidence(
            nudged, runs.get("widen"), directed, runs.get("scatter"), self._either_direction
        )

    def _probe_arrays(self, path: str) -> Iterator[tuple[str, Array]]:
        ours = self.expected.after[path]
        for name, leaves in self._probes.items():
            leaf = leaves.get(path)
            if leaf is None or not leaf.is_whole:
                continue
            if (leaf.shape, leaf.kind) == (ours.shape, ours.kind):
                yield name, leaf.array.reshape(-1)


def _without_numbers(leaf: Leaf | None) -> object:
    if leaf is None:
        return None
    text = leaf.text and re.sub(r"\s*[-+]?\d[\d.]*(e[-+]?\d+)?\s*", "0", leaf.text)
    return leaf.type_name, text, leaf.dtype, leaf.ndim, leaf.shares, leaf.writeable
