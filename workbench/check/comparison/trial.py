"""The cases that one port is taken through: captured, varied, and those for its guards."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from ports.facts import Call, Value
from ports.port import TASK_STREAMS_RULE
from workbench.check.comparison.edge_cases import (
    NEVER_GIVEN,
    edge_cases_for,
    never_given,
    spreads_nan,
)
from workbench.check.comparison.ledger import Ledger
from workbench.check.comparison.referee import ONLY_ROUNDING, PortFailed, Referee, differs
from workbench.check.comparison.sides import QUICK_CALL_S, OriginalSide, PortSide
from workbench.check.job import Candidate, Job
from workbench.guest.messages.compare import Case, Finding, Replayed, Variation

MAX_PERTURBED_CALLS = 3
LONG_CALL_S = 2.0
GUARD_VARIATIONS: tuple[Variation, ...] = ("size", "index", "dtype", "aliased")
RECORDING_RULES = ("estimators", "communities", "unordered", TASK_STREAMS_RULE)

BLOWN_UP = Finding("unclear", reason="rounding alone moves the original far, wherever they differ")

Found = TypeVar("Found")


class _Settled(Exception):
    """No further case can change the answer."""


class Trial:
    def __init__(
        self,
        job: Job,
        candidate: Candidate,
        original: OriginalSide,
        port: PortSide,
        referee: Referee,
        ledger: Ledger,
    ) -> None:
        self._job = job
        self._original = original
        self._port = port
        self._referee = referee
        self._ledger = ledger
        self._spec = candidate.port
        self._generated = candidate.port.mode == "function"
        self._captured = captured_cases(job, candidate)
        self._blown_up: dict[Case, Finding] = {}

    def run(self, vary: bool) -> None:
        """Findings go to the ledger. Raises `PortFailed` if the port dies."""
        with contextlib.suppress(_Settled):
            taken = self._check_captured(vary)
            perturbed = list(self._chosen_to_vary(taken if vary else ()))
            self._referee.upcoming = self._ahead(perturbed)
            for case in reversed(perturbed):  # the port has just seen the arrays of the last call
                if self._original.replayed(case).applies:
                    self._check_ever_gentler(case)
                elif not self._referee.has_sampled:  # which it would have to do all over again
                    self._judged(self._check_perturbed, replace(case, variation="plain"))
            self._referee.upcoming = []
            guarded = perturbed[:1] if self._generated else []
            for case in guarded:
                self._check_guards(case)
            for case in [] if self._referee.has_sampled else guarded or perturbed:
                self._check_edge_cases(case)

    def _check_captured(self, vary: bool) -> list[Case]:
        """Those that the port did not hand back."""
        for case in self._captured:
            self._original.run(case)
        # A generated port is compiled meanwhile. Which inputs another's needs is not known yet.
        if vary and self._generated:
            self._replay_ahead()
        taken = [case for case in self._captured if self._judged(self._check_call, case)]
        if self._ledger.is_unclear:
            raise _Settled
        return taken

    def _check_call(self, case: Case) -> bool:
        actual = self._replay_port(case)
        if actual.fell_back is not None:
            self._ledger.fell_back(case, actual.fell_back)
            return False
        if self._original.lanes > 1 and not self._generated and not self._referee.upcoming:
            self._replay_ahead()
        self._settle(case, self._require_original(case), actual)
        return True

    def _replay_ahead(self) -> None:
        """Start the original on all that may be needed, so that a long call is waited for once."""
        perturbed = self._ahead(list(self._chosen_to_vary(self._captured)))
        long = [case for case in perturbed if self._original.seconds(case) > LONG_CALL_S]
        resized = [replace(case, variation="size") for case in perturbed[:1] if self._generated]
        for case in (*perturbed, *resized, *(replace(case, variation="gentle") for case in long)):
            self._original.run(case)
        self._referee.upcoming = [*self._ahead(self._captured), *perturbed]

    def _ahead(self, cases: list[Case]) -> list[Case]:
        """Those whose results may wait on disk."""
        return [case for case in cases if not self._original.is_bulky(case)]

    def _judged(self, check: Callable[[Case], Found], case: Case) -> Found:
        found = check(case)
        self._port.release()
        self._original.release(case)
        return found

    def _check_guards(self, case: Case) -> None:
        written = self._require_original(case.captured).written
        for variation in GUARD_VARIATIONS:
            needed = written if variation == "aliased" else ()
            self._judged(self._check_guard, replace(case, variation=variation, written=needed))

    def _check_edge_cases(self, call: Case) -> None:
        kinds = edge_cases_for(self._spec, self._require_original(call.captured).traits)
        is_long = self._original.seconds(call) > QUICK_CALL_S
        resized = is_long and self._ledger.agreed(replace(call, variation="size"))
        cases = [replace(call, variation=kind, resized=resized) for kind in kinds]
        for case in [case for case in cases if case.variation in never_given(self._spec)]:
            self._ledger.skipped(case, f"the port's {NEVER_GIVEN} rules it out")
            cases.remove(case)
        for case in self._ahead(cases):
            self._original.run(case)
        for case in cases:
            if not self._judged(self._check_edge_case, case) and case.variation in (
                "ties",
                "edges",
            ):
                self._judged(self._check_edge_case, replace(case, gentle=True))

    def _check_edge_case(self, case: Case) -> bool:
        """False if these inputs are out of the original's domain."""
        expected = self._original.replayed(case)
        if why_not := self._out_of_domain(case, expected):
            self._ledger.skipped(case, why_not)
            return False
        is_spread = case.variation == "nan" and spreads_nan(
            expected, self._require_original(case.captured)
        )
        if not expected.applies:
            return True
        self._job.progress.detail(f"Replaying {case.name}")
        actual = self._port.run(case)
        # To refuse what the original never looks for is no wrong answer.
        is_foreign = case.variation in ("nan", "limits") and "tests for NaN" not in expected.traits
        refusal = actual.failure or (not expected.raised and actual.raised)
        if refusal and is_foreign and (is_spread or not self._generated):
            self._ledger.skipped(case, f"the port refused it ({refusal})")
        elif actual.failure:
            raise PortFailed(case, actual)
        elif actual.fault:
            self._record(case, differs("the port", actual.fault))
        elif actual.fell_back is not None:
            self._ledger.guard_held(case)
        elif not is_spread:
            self._settle(case, expected, actual)
        elif actual.non_finite.most:
            self._ledger.skipped(case, "the original spreads them, and the port gives some too")
        else:
            self._record(case, differs("the result", "only the original's has NaNs"))
        return not expected.raised

    def _replay_port(self, case: Case) -> Replayed:
        self._job.progress.detail(f"Replaying {case.name}")
        actual = self._port.run(case)
        if actual.failure:
            self._require_original(case.captured)
            raise PortFailed(case, actual)
        if actual.fault:
            self._record(case, differs("the port", actual.fault))
        return actual

    def _require_original(self, case: Case) -> Replayed:
        expected = self._original.replayed(case)
        in_program = self._job.capture.facts.calls[case.number]
        returned_then = in_program.elapsed_s is not None and not in_program.raised
        if failure := expected.failure or (expected.raised if returned_then else None):
            self._ledger.original_failed(case, failure, expected.detail)
            raise _Settled
        return expected

    def _chosen_to_vary(self, cases: Iterable[Case]) -> Iterator[Case]:
        """For each kind of call, the last that did not raise, as a boldly perturbed case."""
        # A model fitted to scrambled data is noise, on which no two libraries agree.
        cases = [case for case in cases if "estimators" not in case.rules]
        calls = self._job.capture.facts.calls
        by_kind = {kind_of(calls[c.number]): c for c in cases if not calls[c.number].raised}
        for case in sorted(by_kind.values(), key=lambda case: case.number)[-MAX_PERTURBED_CALLS:]:
            written = () if self._generated else self._require_original(case).written
            yield replace(case, variation="bold", generated=self._generated, written=written)

    def _check_ever_gentler(self, bold: Case) -> None:
        """Inputs may blow a simulation up, and errors then have no typical size.

        A difference there stands, unless the port agrees on inputs that the original is steady on.
        """
        self._blown_up, last = {}, bold
        if not self._judged(self._check_perturbed, bold):
            last = replace(bold, variation="gentle")
            if not self._judged(self._check_perturbed, last) and self._blown_up:
                self._judged(self._check_perturbed, last := replace(bold, variation="slight"))
        for case, finding in self._blown_up.items():
            self._record(case, BLOWN_UP if self._ledger.agreed(last) else finding)

    def _check_perturbed(self, case: Case) -> bool:
        """False if these inputs told nothing: out of the original's domain, or too sensitive."""
        expected = self._original.replayed(case)
        if why_not := self._out_of_domain(case, expected):
            self._ledger.skipped(case, why_not)
            return False
        if not expected.applies:
            return True
        actual = self._replay_port(case)
        if actual.fell_back is not None:
            self._ledger.skipped(case, f"the port handed it back ({actual.fell_back})")
            return False
        finding = self._settle(case, expected, actual)
        return finding.status == "agrees" and not expected.raised

    def _check_guard(self, case: Case) -> None:
        """The port goes first: when its guard hands the call back, the original need not run."""
        self._job.progress.detail(f"Replaying {case.name}")
        # Only the original can tell whether the sizes still fit each other.
        if case.variation == "size" and not self._suits_original(case):
            return
        actual = self._port.run(case)
        if not actual.applies:
            return
        if actual.fault:
            self._record(case, differs("the port", actual.fault))
        if actual.fell_back is not None:
            self._ledger.guard_held(case)
        elif self._suits_original(case):
            if actual.failure:
                raise PortFailed(case, actual)
            self._settle(case, self._original.replayed(case), actual)

    def _suits_original(self, case: Case) -> bool:
        expected = self._original.replayed(case)
        if case.variation == "index":  # otherwise they were no indices, or nothing checks them
            return (expected.raised or "").startswith("IndexError")
        return expected.applies and not expected.raised and not self._out_of_domain(case, expected)

    def _out_of_domain(self, case: Case, expected: Replayed) -> str | None:
        if expected.failure:
            return f"the original failed ({expected.failure})"
        if expected.raised and not expected.raised_on_purpose:
            return f"the original raised {expected.raised}"
        if expected.undefined:
            return f"the original met an {expected.undefined}"
        usual = self._require_original(case.captured).non_finite.share
        if case.variation != "nan" and expected.non_finite.share > 2 * usual:
            return "the original gave NaN or infinity"
        return None

    def _settle(self, case: Case, expected: Replayed, actual: Replayed) -> Finding:
        if actual.raised and not expected.raised:
            raise PortFailed(case, replace(actual, failure=f"it raised {actual.raised}"))
        if expected.raised and not actual.raised:
            what = f"the original raises {expected.raised}, and the port does not"
            self._record(case, differs("exception", what))
        quick = case.variation in GUARD_VARIATIONS or case.is_edge_case
        finding = self._referee.settle(case, expected, actual, quick)
        is_extreme = case.variation in ("bold", "plain") or case.is_edge_case
        if is_extreme and finding.status == "differs" and not finding.past_limit:
            # Such inputs can be far worse conditioned than any that the program has.
            finding = ONLY_ROUNDING
        if case.is_perturbed and finding.is_blown_up:
            self._blown_up[case] = finding
            return finding
        self._record(case, finding)
        if finding.status == "agrees" and not expected.raised and not self._ledger.is_proved:
            self._ledger.add_proof(self._referee.prove(finding))
        return finding

    def _record(self, case: Case, finding: Finding) -> None:
        self._ledger.add(case, finding)
        if finding.status == "differs":
            raise _Settled


def captured_cases(job: Job, candidate: Candidate) -> list[Case]:
    rules = tuple(rule for rule in RECORDING_RULES if rule in candidate.port.rules)
    return [Case(*call, rules) for call in enumerate(job.capture.call_paths)]


def kind_of(call: Call) -> object:
    return tuple(_outline(value) for value in call.scope.values())


def _outline(value: Value) -> object:
    return value.type_name, value.dtype, len(value.shape or ()), value.alias_group
