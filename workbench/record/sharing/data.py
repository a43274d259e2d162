"""Records without what they quote of the program's data: its keys, strings and values."""

import ast
import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from ports.facts import RegionFacts, Value
from workbench.record.check import Check
from workbench.record.comparison import Comparison, Mismatch
from workbench.record.sharing.mask import MASKED, Mask

# A message names its subject first. What it quotes follows a colon, a bracket or a quotation mark.
_QUOTATION = re.compile(r"(?:: | \(|(?<!\w)['\"]).*", re.DOTALL)
_EXCEPTION = re.compile(r"\b[A-Z][A-Za-z]*(?:Error|Exception)\b")
_OWN_PLACES = frozenset(
    "result stdout stderr exception floats keys values its output the port state of".split()  # noqa: SIM905
)
_NUMBER = re.compile(r"[-+(]*(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)(?:[-+][\d.e+-]+j\))?|True|False")
_POSITION = re.compile(r"\d{1,2}|_\w*")  # or Python's own bookkeeping


def data_names(facts: RegionFacts, mask: Mask) -> set[str]:
    """The keys, column labels and attribute names that came from the data, not from the source."""
    values = (value for call in facts.calls for value in call.scope.values())
    return {
        name
        for value in values
        for name in _names_in(value)
        if not _POSITION.fullmatch(name) and not mask.is_in_source(unquoted(name))
    }


def unquoted(name: str) -> str:
    with contextlib.suppress(ValueError, SyntaxError):
        if isinstance(text := ast.literal_eval(name), str):
            return text
    return name


def facts_without(facts: RegionFacts, names: set[str]) -> RegionFacts:
    numbers = {name: number for number, name in enumerate(sorted(names), 1)}

    def renamed(name: str) -> str:
        if name not in numbers:
            return name
        return f"key_{numbers[name]}" if name.isidentifier() else f"'key_{numbers[name]}'"

    def without(value: Value) -> Value:
        items = {renamed(name): without(item) for name, item in value.items.items()}
        dtype = value.dtype and re.sub(r"(?<=\()'[^']*'", lambda m: renamed(m[0]), value.dtype)
        return replace(value, items=items, fields=tuple(map(renamed, value.fields)), dtype=dtype)

    calls = (
        replace(call, scope={name: without(value) for name, value in call.scope.items()})
        for call in facts.calls
    )
    return replace(facts, calls=tuple(calls))


def quotes_text(check: Check) -> bool:
    """Whether its evidence may hold strings of the program's, and not only numbers."""
    if check.comparison is None:
        return check.declined is not None and check.declined.line == check.region.first_line
    mismatches = check.comparison.mismatches
    shown = [text for one in mismatches for text in (one.expected, one.actual) if text]
    said = [*check.comparison.fallbacks, *check.comparison.skipped]
    said += [text for one in mismatches for text in (one.where, one.what)]
    return bool(
        check.comparison.detail
        or not all(map(_NUMBER.fullmatch, shown))
        or any(re.search(r"(?<!\w)['\"]|\braise[sd] ", text) for text in said)
    )


def check_without_data(check: Check, mask: Mask, *, has_facts: bool) -> Check:
    """Verdicts, counts, relative errors and times stay.

    With no facts, a port was declined because the capture failed, in the program's own words.
    """
    judgement, measurement, tuning = check.judgement, check.measurement, check.tuning
    comparison = check.comparison and _comparison_without_data(check.comparison, mask)
    declined, reason, next_step = check.declined, judgement.reason, judgement.next_step
    if declined and not has_facts:
        declined = replace(declined, reason=_subject(declined.reason))
    if comparison and check.comparison and reason == check.comparison.summary:
        reason = comparison.summary
    elif judgement.verdict not in ("keep", "revise") and not (declined and has_facts):
        reason = _subject(reason)
    if measurement:
        for said in measurement.fallbacks:
            reason = reason.replace(said.rstrip("."), _subject(said))
            next_step = next_step and next_step.replace(said.rstrip("."), _subject(said))
        measurement = replace(
            measurement,
            fallbacks=tuple(map(_subject, measurement.fallbacks)),
            warnings=tuple(map(_subject, measurement.warnings)),
        )
    return replace(
        check,
        judgement=replace(judgement, reason=reason, next_step=next_step),
        declined=declined,
        comparison=comparison,
        measurement=measurement,
        tuning=tuning and replace(tuning, summary=_subject(tuning.summary)),
    )


def _comparison_without_data(comparison: Comparison, mask: Mask) -> Comparison:
    mismatches = tuple(_mismatch_without_data(one, mask) for one in comparison.mismatches)
    summary = comparison.summary if comparison.correct else _subject(comparison.summary)
    if mismatches and comparison.correct is False:
        summary = f"On {mismatches[0].case}, {mismatches[0].where}: {mismatches[0].what}."
    return replace(
        comparison,
        summary=summary,
        mismatches=mismatches,
        fallbacks=tuple(map(_subject, comparison.fallbacks)),
        skipped=tuple(map(_subject, comparison.skipped)),
        detail=None,
    )


def _mismatch_without_data(mismatch: Mismatch, mask: Mask) -> Mismatch:
    def kept(word: re.Match[str]) -> str:
        return word[0] if word[0] in _OWN_PLACES or mask.is_in_source(word[0]) else MASKED

    count, total = mismatch.count, mismatch.total
    return replace(
        mismatch,
        where=re.sub(r"(?<=\[')[^']+|\w+", kept, mismatch.where),
        what=f"{count:,} of {total:,} differ" if count and total else "it differs",
        expected=None,
        actual=None,
        max_abs_error=None,  # against a port that gives zeros, it is one of the values
    )


def _subject(message: str) -> str:
    if not (quotation := _QUOTATION.search(message)):
        return message
    exception = _EXCEPTION.search(quotation[0])
    return f"{message[: quotation.start()].rstrip()}: {exception[0] if exception else MASKED}"


def _names_in(value: Value) -> Iterator[str]:
    if value.kind in ("mapping", "frame", "object"):
        yield from (name for name, item in value.items.items() if item.file is None)
    yield from value.fields
    yield from re.findall(r"(?<=\()'[^']*'", value.dtype or "")
    for item in value.items.values():
        yield from _names_in(item)
