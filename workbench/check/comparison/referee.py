"""Settle one case, running the original again only while that could still change the answer."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ports.port import TASK_STREAMS_RULE
from workbench.check.comparison.sides import OriginalSide, PortSide
from workbench.check.job import Candidate, Job
from workbench.guest.messages import compare as messages
from workbench.guest.messages.compare import (
    Case,
    Discrepancy,
    Finding,
    Proof,
    Question,
    Replayed,
)
from workbench.worker import Worker

JUDGING_TIMEOUT_S = 3600.0
FEWEST_RUNS, MOST_RUNS = 30, 200  # of each side, for a random result
SAMPLING_BUDGET_SHARE = 0.1


ONLY_ROUNDING = Finding("unclear", reason="it differs, but by less than the limit of any tolerance")
UNVARIED = Finding(
    "unclear",
    reason="it differs, and the original gives one result under every seed that the check sets. "
    "Seed it with `default_rng`, or pass its generator in",
)


class PortFailed(Exception):
    def __init__(self, case: Case, replayed: Replayed) -> None:
        super().__init__(replayed.failure)
        self.case = case
        self.replayed = replayed


class Referee:
    def __init__(
        self, job: Job, candidate: Candidate, original: OriginalSide, port: PortSide, judge: Worker
    ) -> None:
        self.upcoming: list[Case] = []
        self.has_sampled = False  # some result was random
        self._job = job
        self._rules = candidate.port.rules
        self._original = original
        self._port = port
        self._judge = judge
        rtol, atol = job.options.rtol, job.options.atol
        self._given = None if rtol is None and atol is None else (rtol or 0.0, atol or 0.0)

    def settle(self, case: Case, expected: Replayed, actual: Replayed, quick: bool) -> Finding:
        """With `quick`, a difference that a tolerance might allow is left unclear."""
        if TASK_STREAMS_RULE in self._rules:
            return self._compare_distributions(case, expected, actual)
        if _other_stream(expected, actual):
            return self._settle_other_stream(case, expected, actual)
        finding = self._compare(case, expected, actual, quick=quick)
        if finding.status == "agrees" or not (expected.drew or expected.makes_generators):
            return finding
        if not expected.drew and not self._varies(case, expected):
            return finding
        return self._compare_distributions(case, expected, actual)

    def prove(self, finding: Finding) -> Proof:
        assert finding.question is not None
        return self._judge.ask(messages.prove(finding.question), JUDGING_TIMEOUT_S)

    def _settle_other_stream(self, case: Case, expected: Replayed, actual: Replayed) -> Finding:
        name = next(iter(expected.drew | actual.drew))
        used_later = self._job.capture.facts.random_used_later
        if not expected.drew:
            return differs(f"the state of {name}", "only the port draws from it")
        if used_later:
            what = "the port leaves it in another state, and the program draws from it afterwards"
            return differs(f"the state of {name}", what)
        if used_later is None:
            reason = f"the port leaves {name} in another state, and the program may draw from it"
            return Finding("unclear", reason=reason)
        return self._compare_distributions(case, expected, actual)

    def _compare(
        self,
        case: Case,
        expected: Replayed,
        actual: Replayed,
        quick: bool = False,
        random_paths: tuple[str, ...] = (),
    ) -> Finding:
        probes: dict[str, str] = {}
        failure = None
        finding = self._judged(case, expected, actual, probes, random_paths)
        for names in self._probe_rounds(case, expected):
            if finding.final:
                break
            if quick and not finding.past_limit:
                return ONLY_ROUNDING
            futures = {name: self._original.probe(case, name) for name in names}
            if self._original.lanes > len(names):  # the other cases will need the same runs
                for other, name in itertools.product(self.upcoming, names):
                    self._original.probe(other, name)
            runs = {name: self._original.result(future) for name, future in futures.items()}
            failure = failure or next(
                filter(None, (runs[n].failure for n in names if n != "widen")), None
            )
            if usable := {name: run.out for name, run in runs.items() if run.ran}:
                probes |= usable
                finding = self._judged(case, expected, actual, probes, random_paths)
        if failure and finding.status == "differs" and not finding.past_limit:
            reason = f"the original's sensitivity could not be measured ({failure})"
            return replace(finding, status="unclear", reason=reason)
        return finding

    def _probe_rounds(self, case: Case, expected: Replayed) -> Iterator[list[str]]:
        if expected.worth_observing:
            yield ["observe 0", "observe 1"]
        if self._given is not None:
            return
        # Long double is slow, and seldom adds anything, so it is tried last.
        first = ["nudge 1", "nudge 2", *(["widen"] if expected.narrow else [])]
        if case.is_edge_case:  # directed rounding tells exact ties from those that only seem so
            yield [*first, "up", "down"]
            return
        yield first
        yield ["nudge 3", "scatter", "up", "down"]
        if not expected.narrow:
            yield ["widen"]

    def _judged(
        self,
        case: Case,
        expected: Replayed,
        actual: Replayed,
        probes: dict[str, str],
        random_paths: tuple[str, ...],
    ) -> Finding:
        nan_is_foreign = case.variation == "nan" and "tests for NaN" not in expected.traits
        question = Question(
            expected=expected.out,
            actual=actual.out,
            probes=dict(probes),
            rules=(*self._rules, *["not-a-number"] * nan_is_foreign),
            given=self._given,
            random_paths=random_paths,
            # `rint` follows the direction, however exact its argument is.
            either_direction=case.is_edge_case and "rounds to even" not in expected.traits,
        )
        finding = self._judge.ask(messages.judge(question), JUDGING_TIMEOUT_S)
        return replace(finding, question=question)

    def _varies(self, case: Case, expected: Replayed) -> bool:
        """Whether the original makes a generator of its own, and gives it no seed."""
        again = self._original.result(self._original.probe(case, "repeat"))
        return again.ran and self._judged(case, expected, again, {}, ()).status != "agrees"

    def _compare_distributions(self, case: Case, expected: Replayed, actual: Replayed) -> Finding:
        self.has_sampled = True
        seeds = range(self._affordable_runs(expected))
        self._job.progress.say(f"The result is random: running each side {len(seeds)} times")
        lanes = self._original.lanes
        shares = [
            seeds[i * len(seeds) // lanes : (i + 1) * len(seeds) // lanes] for i in range(lanes)
        ]
        futures = [self._original.sample(case, share) for share in shares]
        if (theirs := self._port.sample(case, seeds)).failure:
            raise PortFailed(case, theirs)
        ours = [self._original.result(future) for future in futures]
        if failure := next(filter(None, (run.failure for run in ours)), None):
            return Finding("unclear", reason=f"the original failed under another seed: {failure}")
        request = messages.compare_samples([run.out for run in ours], [theirs.out])
        samples = self._judge.ask(request, JUDGING_TIMEOUT_S)
        if samples.mismatches:
            return Finding("differs", mismatches=samples.mismatches, rules=(samples.rule,))
        by_task = TASK_STREAMS_RULE in self._rules  # it may share some draws, such as a start
        if (samples.same_stream and not by_task) or not samples.random_paths:
            finding = self._compare(case, expected, actual)
            return UNVARIED if by_task and finding.status == "differs" else finding
        if not samples.planted_error_caught:
            return Finding("unclear", reason="the test of distributions missed a planted bias")
        finding = self._compare(case, expected, actual, random_paths=samples.random_paths)
        return replace(finding, rules=(*finding.rules, samples.rule), bit_exact=False)

    def _affordable_runs(self, expected: Replayed) -> int:
        budget_s = SAMPLING_BUDGET_SHARE * self._job.options.budget_s
        return max(FEWEST_RUNS, min(MOST_RUNS, int(budget_s / (2 * expected.elapsed_s + 0.01))))


def differs(where: str, what: str) -> Finding:
    return Finding("differs", mismatches=(Discrepancy(where, what),))


def _other_stream(expected: Replayed, actual: Replayed) -> bool:
    # A compiler may draw from `random` for its own ends, so that alone is no difference.
    watched = {*expected.drew, "numpy.random"}
    return any(expected.drew.get(name) != actual.drew.get(name) for name in watched)
