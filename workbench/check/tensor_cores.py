"""State what a port's tensor cores cost in accuracy, whether or not its comparison passed."""

import math
from dataclasses import replace

from ports.port import TENSOR_CORES_RULE
from workbench.check.comparison import compare
from workbench.check.job import Candidate, Job
from workbench.record.check import Check
from workbench.record.comparison import Comparison, Mismatch

SHOWN_RESULTS = 3
# The error is stated for one call. The others, and the varied inputs, need some room.
SUGGESTED_MARGIN = 4


def with_stated_error(job: Job, candidate: Candidate, comparison: Comparison) -> Comparison:
    """A comparison that allows nothing measures the error. It has no say in the verdict."""
    job.progress.say("Measuring the error that tensor cores cost")
    exact = compare(replace(job, options=replace(job.options, rtol=0.0, atol=0.0)), candidate)
    errors = "; ".join(map(_error, exact.mismatches[:SHOWN_RESULTS]))
    found = f"On {exact.mismatches[0].case}, {errors}." if errors else exact.summary
    rule = (
        f"{TENSOR_CORES_RULE}: the operands of float32 matrix products are rounded to 11 bits. "
        f"{found} {_standing(job, comparison)}"
    )
    return replace(comparison, rules=(*comparison.rules, rule.strip()))


def with_way_to_accept(check: Check) -> Check:
    """For a port that was rejected. Only an error in floats can be accepted."""
    mismatches = check.comparison.mismatches if check.comparison else ()
    step = "Keep to the port without tensor cores."
    if mismatches and all(map(_is_rounding, mismatches)):
        largest = SUGGESTED_MARGIN * max(mismatch.max_abs_error or 0.0 for mismatch in mismatches)
        unit = 10 ** math.floor(math.log10(largest))
        step = (
            f"If that error is harmless to you, accept it: check again with `--with {check.library}"
            f" --atol {math.ceil(largest / unit) * unit:g}`, and give `apply` a tolerance too."
        )
    return replace(check, judgement=replace(check.judgement, next_step=step))


def _is_rounding(mismatch: Mismatch) -> bool:
    is_whole = (mismatch.expected or "").lstrip("-").isdigit()
    return bool(mismatch.max_abs_error) and not is_whole


def _error(mismatch: Mismatch) -> str:
    if not (mismatch.max_abs_error and mismatch.histogram):
        return f"{mismatch.where}: {mismatch.what}"
    commonest = max(mismatch.histogram, key=lambda item: item.count).label
    return (
        f"{mismatch.where} is off by up to {mismatch.max_abs_error:.2g} "
        f"(most often by {commonest} of the value)"
    )


def _standing(job: Job, comparison: Comparison) -> str:
    if not comparison.correct:
        return ""
    if job.options.rtol is None and job.options.atol is None:
        return "That is within the tolerance that any port gets."
    return f"You accepted that, with a tolerance {comparison.tolerance}."
