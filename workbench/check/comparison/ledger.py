"""Gather the findings of a port's cases into one conclusion, in words."""

import re
from dataclasses import replace

from ports.port import OTHER_SAMPLE, TASK_STREAMS_RULE
from workbench.check.comparison.edge_cases import NEVER_GIVEN
from workbench.check.job import CheckOptions
from workbench.containment import UNCOMPARED
from workbench.guest.messages.compare import Case, Finding, Proof, Replayed
from workbench.record.comparison import Comparison, HistogramBin, Mismatch

# The port could not run here, which says nothing about its answer.
NOT_THE_PORTS_FAULT = re.compile(
    "ModuleNotFoundError|EffectBlocked|Unreplayable|CudaSupportError"
    "|cudaErrorInsufficientDriver|cudaErrorNoDevice|Found no NVIDIA driver"
)
PROBE_NAMES = {
    "nudge": "inputs moved by a few ulps",
    "widen": "a run at higher precision",
    "up": "runs rounded up and down",
}


class Ledger:
    def __init__(self, options: CheckOptions) -> None:
        self._options = options
        self._findings: dict[Case, Finding] = {}
        self._proofs: list[Proof] = []
        self._fallbacks: list[str] = []
        self._skipped: list[str] = []
        self._guards_held: list[str] = []
        self._original_failure: Comparison | None = None

    @property
    def is_proved(self) -> bool:
        return any(proof.idle_port_fails for proof in self._proofs)

    @property
    def is_unclear(self) -> bool:
        return self._first("unclear") is not None

    def agreed(self, case: Case) -> bool:
        return case in self._findings and self._findings[case].status == "agrees"

    def add(self, case: Case, finding: Finding) -> None:
        if finding.status == "unclear" and case.variation:
            self.skipped(case, str(finding.reason))
        else:
            self._findings[case] = finding

    def add_proof(self, proof: Proof) -> None:
        self._proofs.append(proof)

    def fell_back(self, case: Case, reason: str) -> None:
        self._fallbacks.append(f"{case.name}: {reason}")

    def skipped(self, case: Case, reason: str) -> None:
        self._skipped.append(f"{case.name}: {reason}")

    def guard_held(self, case: Case) -> None:
        self._guards_held.append(case.name)

    def original_failed(self, case: Case, failure: str, detail: str | None) -> None:
        summary = f"The original could not be replayed on {case.name}: {failure}."
        self._original_failure = Comparison(None, summary, detail=detail)

    def port_failed(self, case: Case, replayed: Replayed) -> Comparison:
        failure = str(replayed.failure).splitlines()[0].rstrip(".")
        if NOT_THE_PORTS_FAULT.search(failure):
            return Comparison(None, f"The port cannot run here: {failure}.", detail=replayed.detail)
        found = self._comparison(False, f"The port failed on {case.name}: {failure}.")
        return replace(found, crashed=True, bit_exact=False, detail=replayed.detail)

    def conclusion(self) -> Comparison:
        if self._original_failure:
            return self._original_failure
        if case := self._first("differs"):
            mismatches = self._mismatches(case)
            summary = _difference(mismatches[0])
            if case.is_edge_case and not case.generated:
                line = f'{NEVER_GIVEN} = ["{case.variation}"]'
                summary += f" If the program never has such inputs, put `{line}` in the port."
            return self._comparison(False, summary, mismatches)
        if case := self._first("unclear"):
            summary = f"Nothing can be told: {self._findings[case].reason}."
            return self._comparison(None, summary, self._mismatches(case))
        if why_not := self._why_unproved():
            return self._comparison(None, f"Nothing can be told: {why_not}.")
        return self._comparison(True, self._agreement())

    def _first(self, status: str) -> Case | None:
        return next((case for case, one in self._findings.items() if one.status == status), None)

    def _mismatches(self, case: Case) -> tuple[Mismatch, ...]:
        return tuple(
            Mismatch(
                case.name,
                found.where,
                found.what,
                found.expected,
                found.actual,
                found.count,
                found.total,
                found.max_abs_error,
                found.max_rel_error,
                tuple(HistogramBin(*one) for one in found.histogram),
            )
            for found in self._findings[case].mismatches
        )

    def _why_unproved(self) -> str | None:
        if not self._findings:
            reason = f" ({self._fallbacks[0]})" if self._fallbacks else ""
            return f"the port handed every call to the original{reason}"
        if not self._proofs:
            return "every call that was compared only raised"
        if not self.is_proved:
            return "on these inputs, a port that did nothing would pass too"
        if not self._proofs[-1].planted_error_caught:
            return "an error planted in the result went unnoticed under this tolerance"
        return None

    def _agreement(self) -> str:
        captured = sum(case.variation is None for case in self._findings)
        varied = len(self._findings) - captured
        exact = all(finding.bit_exact for finding in self._findings.values())
        inputs = f"{captured} captured call{'s' * (captured != 1)}"
        inputs += f" and {varied} varied input{'s' * (varied != 1)}" if varied else ""
        agrees = f"Agrees {'bit for bit' if exact else 'with the original'} on {inputs}."
        if any(TASK_STREAMS_RULE in case.rules for case in self._findings):
            agrees = f"Gives {OTHER_SAMPLE}, distributed as the original's on {inputs}."
        return f"{agrees} {UNCOMPARED.get(self._options.permissions.means(), '')}".rstrip()

    def _comparison(
        self, correct: bool | None, summary: str, mismatches: tuple[Mismatch, ...] = ()
    ) -> Comparison:
        findings = self._findings.values()
        rules = {rule.partition(":")[0]: rule for finding in findings for rule in finding.rules}
        return Comparison(
            correct,
            summary,
            cases=len(findings),
            values=sum(finding.values for finding in findings),
            bit_exact=all(finding.bit_exact for finding in findings) if findings else None,
            tolerance=self._tolerance(),
            rules=tuple(rules.values()),
            planted_error_caught=self._proofs[-1].planted_error_caught if self.is_proved else None,
            mismatches=mismatches,
            fallbacks=tuple(self._fallbacks),
            guards_held=tuple(self._guards_held),
            skipped=tuple(self._skipped),
        )

    def _tolerance(self) -> str | None:
        rtol, atol = self._options.rtol, self._options.atol
        if rtol is not None or atol is not None:
            return f"as given: rtol {rtol or 0:g}, atol {atol or 0:g}"
        findings = self._findings.values()
        widest = max((finding.widest_tolerance for finding in findings), default=0.0)
        if not widest:
            return None
        questions = filter(None, (finding.question for finding in findings))
        used = {name.partition(" ")[0] for question in questions for name in question.probes}
        sources = ["dtype and size", *(text for name, text in PROBE_NAMES.items() if name in used)]
        return (
            f"element by element, up to {widest:.1e} of the data's scale; from {', '.join(sources)}"
        )


def _difference(mismatch: Mismatch) -> str:
    shown = mismatch.expected is not None and mismatch.actual is not None
    values = f" (original: {mismatch.expected}; port: {mismatch.actual})" if shown else ""
    return f"On {mismatch.case}, {mismatch.where}: {mismatch.what}{values}."
