"""The sentences that every report says the same way."""

import shlex
from collections.abc import Sequence

from ports.advise.advice import Recommendation
from ports.facts import MODULE_LEVEL, RegionFacts, Value
from ports.port import OTHER_SAMPLE, OUR_BUG, TENSOR_CORES_RULE, Blocker
from workbench.record.check import NOT_RUN, Check, region_name
from workbench.record.findings import Findings
from workbench.record.hotspot import Hotspot, TimeSplit
from workbench.units import percent, ratio

LEAST_SHOWN = 0.005  # of a region's time, for a blocker


def headline(findings: Findings) -> str:
    """The run's result in one sentence."""
    checks = [check for finding in findings.hotspots for check in finding.checks]
    if kept := best_kept(findings):
        program = kept.judgement.program_speedup
        if program.measured and program.measured < 1:
            return (
                f"The {kept.library} port of {region_name(kept.region)} {_passes(kept)}, but the "
                f"patched program measured {ratio(program.measured)}. Trust that over the estimate."
            )
        whole = (
            f"{ratio(program.measured)} measured"
            if program.measured
            else f"an estimated {ratio(program.predicted)}"
        )
        rounds = kept.port and TENSOR_CORES_RULE in kept.port.rules
        answer = "the answer within its stated error" if rounds else "same answer"
        if kept.comparison and kept.comparison.is_other_sample:
            answer = OTHER_SAMPLE
        return (
            f"Keep the {kept.library} port of {region_name(kept.region)}: {answer}, "
            f"{ratio(kept.judgement.speedup)} for {timed_unit(kept)}, "
            f"{whole} for the whole program."
        )
    for verdict, opening in (
        ("revise", "The {} port of {} {}, but the program does not gain yet."),
        ("reject", "The {} port of {} is rejected."),
    ):
        if check := next((item for item in checks if item.judgement.verdict == verdict), None):
            return opening.format(check.library, region_name(check.region), _passes(check))
    if not findings.hotspots:
        return "No hotspot was found."
    top = findings.hotspots[0]
    where = hotspot_name(top.hotspot)
    if top.hotspot.share is not None:
        where += f" ({percent(top.hotspot.share)} of the time)"
    asked = any(check.comparison or check.library == "user" for check in checks)
    if any(map(_met_our_bug, checks)) and not any(check.port for check in checks):
        return f"No port of {where} was written, because of a bug in gpubench. Please report it."
    if not asked and top.recommendations and top.recommendations[0].action == "stay":
        return f"Leave {where} on the CPU."
    if checks:
        return _why_unverified(checks, where)
    advice = f"; {advice_in_brief(top.recommendations[0])}" if top.recommendations else ""
    return f"The first hotspot is {where}{advice}."


def timed_unit(check: Check) -> str:
    """What its speed-up was measured on."""
    return "a stretch of a call" if check.measurement and check.measurement.stretch else "a call"


def advice_in_brief(advice: Recommendation) -> str:
    if advice.action == "stay":
        return "stay on the CPU"
    return f"{'try' if advice.action == 'port' else 'see'} {advice.library}"


def verdict_word(check: Check) -> str:
    """An `unverified` port says whether it was declined, or left out to save time."""
    if check.declined:
        return "declined"
    return "skipped" if check.was_skipped else check.judgement.verdict


def blocker_text(blocker: Blocker) -> str:
    """Why it stays in Python, and the edit that would lift it."""
    return f"{blocker.reason.rstrip('.')}. {blocker.edit}" if blocker.edit else blocker.reason


def main_blockers(checks: Sequence[Check]) -> tuple[Blocker, ...]:
    """Those of the best port that has any, short of the ones that cost next to nothing."""
    blockers = next((check.blockers for check in checks if check.blockers), ())
    return tuple(each for each in blockers if each.share >= LEAST_SHOWN or each.kind == "bug")


def _met_our_bug(check: Check) -> bool:
    is_cause = check.declined is not None and check.declined.reason.startswith(OUR_BUG)
    return is_cause or any(each.kind == "bug" for each in check.blockers)


def _why_unverified(checks: Sequence[Check], where: str) -> str:
    if written := [check for check in checks if check.port and not check.comparison]:
        port, name = written[0].port, f"The {written[0].library} port of {where}"
        if port and port.device == "gpu" and written[0].judgement.reason.startswith(NOT_RUN):
            return f"{name} is written, and needs a GPU with its libraries to be checked."
        return f"{name} is written, but was not checked."
    if not all(check.declined for check in checks):
        return f"No port of {where} was verified."
    return f"Every port of {where} was declined."


def best_kept(findings: Findings) -> Check | None:
    kept = [
        check
        for finding in findings.hotspots
        for check in finding.checks
        if check.judgement.verdict == "keep"
    ]
    return max(kept, key=program_gain, default=None)


def program_gain(check: Check) -> float:
    speedup = check.judgement.program_speedup
    return speedup.measured or speedup.predicted or 0.0


def next_step(findings: Findings, run_folder: str) -> str | None:
    folder = shlex.quote(run_folder)
    if best_kept(findings):
        return f"Read the patch with `gpubench apply {folder}`; add --write to apply it."
    if any(finding.checks for finding in findings.hotspots):
        return None
    first_choices = [item.recommendations[0] for item in findings.hotspots if item.recommendations]
    if first_choices and first_choices[0].action == "port":
        return f"Port and check it with `gpubench check {folder}`."
    return None


def hotspot_name(hotspot: Hotspot) -> str:
    return f"the code at {hotspot.location}" if hotspot.title == MODULE_LEVEL else hotspot.title


def time_split(split: TimeSplit) -> str:
    """Such as "numpy 80%, Python 20%"."""
    parts = {
        **split.library_s,
        "Python": split.python_s,
        "imports": split.import_s,
        "waiting": split.waiting_s,
    }
    total = sum(parts.values())
    largest_first = sorted(parts.items(), key=lambda part: -part[1])
    return ", ".join(
        f"{name} {percent(time / total)}" for name, time in largest_first if time > 0.02 * total
    )


def call_signatures(facts: RegionFacts) -> list[dict[str, str]]:
    """Each distinct set of input types and shapes among the captured calls."""
    signatures: list[dict[str, str]] = []
    for call in facts.calls:
        inputs = [(name, call.scope[name]) for name in facts.region.inputs if name in call.scope]
        signature = {
            name: _value_type(value)
            for outer, outer_value in inputs
            for name, value in _with_array_attributes(outer, outer_value)
            if value.kind not in ("module", "function", "class")
        }
        if signature not in signatures:
            signatures.append(signature)
    return signatures


def _with_array_attributes(name: str, value: Value) -> list[tuple[str, Value]]:
    attributes = value.items.items() if value.kind == "object" else ()
    return [(name, value), *((f"{name}.{key}", item) for key, item in attributes if item.strides)]


def _value_type(value: Value) -> str:
    name = value.type_name.rpartition(".")[2]
    shape = "" if value.shape is None else f"[{', '.join(map(str, value.shape))}]"
    if value.dtype is None or value.kind == "scalar":
        return name + shape
    return f"{value.dtype}{shape}" if name == "ndarray" else f"{name} {value.dtype}{shape}"


def _passes(check: Check) -> str:
    is_sample = check.comparison and check.comparison.is_other_sample
    return f"gives {OTHER_SAMPLE}" if is_sample else "is correct"
