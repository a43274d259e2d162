"""What changed between two runs of one program, and whether it is more than noise."""

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.record.check import Check, region_name
from workbench.record.findings import Findings
from workbench.record.measurement import Timing
from workbench.units import seconds

# Intervals hold the noise within one run. Machines also drift between runs.
DRIFT = 0.10
# A time taken once has no interval, so it gets a wide berth.
SINGLE_TIME_NOISE = 0.25
SINGLE_TIME_NOISE_S = 0.5


@dataclass(frozen=True)
class Change:
    subject: str
    before: str
    after: str
    regression: bool
    note: str = ""


def compare_runs(before: Findings, after: Findings) -> list[Change]:
    changes = list(_program_changes(before, after))
    earlier, later = _checks_by_name(before), _checks_by_name(after)
    for name, old in earlier.items():
        changes += _check_changes(name, old, later.get(name))
    changes += [
        Change(name, "not checked", new.judgement.verdict, regression=False)
        for name, new in later.items()
        if name not in earlier
    ]
    return changes


def _program_changes(before: Findings, after: Findings) -> Iterator[Change]:
    old, new = before.info.target, after.info.target
    if old.exit_code != new.exit_code:
        failed = old.exit_code == 0 and new.exit_code is not None
        yield Change("exit code", str(old.exit_code), str(new.exit_code), failed)
    if old.wall_s and new.wall_s:
        times = ("program", seconds(old.wall_s), seconds(new.wall_s))
        if old.argv[1:] != new.argv[1:] or None in (old.exit_code, new.exit_code):
            yield Change(*times, False, "not judged: other arguments, or not run to its end")
            return
        noise_s = max(SINGLE_TIME_NOISE * old.wall_s, SINGLE_TIME_NOISE_S)
        yield _time_change(
            *times, new.wall_s > old.wall_s + noise_s, new.wall_s < old.wall_s - noise_s
        )


def _checks_by_name(findings: Findings) -> dict[str, Check]:
    """By function rather than by line, so that edits elsewhere in the file keep a port's name."""
    named: dict[str, Check] = {}
    checks = [check for finding in findings.hotspots for check in finding.checks]
    for check in sorted(checks, key=lambda check: check.region.first_line):
        region = check.region
        what = region_name(region) if region.kind == "function" else f"a loop in {region.function}"
        name = f"{check.library} port of {what} ({region.file})"
        while name in named:
            name += "'"
        named[name] = check
    return named


def _check_changes(name: str, old: Check, new: Check | None) -> Iterator[Change]:
    was, now = old.judgement.verdict, new.judgement.verdict if new else "not checked"
    if new and new.was_skipped:
        yield Change(name, was, now, False, "not judged: skipped")
    elif was != now:
        no_longer_correct = was == "revise" and new is not None and now != "keep"
        yield Change(name, was, now, was == "keep" or no_longer_correct or now == "reject")
    if new and old.measurement and new.measurement:
        first, second = old.measurement.port, new.measurement.port
        times = (f"{name}, one call", seconds(first.median_s), seconds(second.median_s))
        yield _time_change(*times, _clearly_slower(second, first), _clearly_slower(first, second))


def _clearly_slower(timing: Timing, than: Timing) -> bool:
    if timing.low_s is None or than.high_s is None:
        return timing.median_s > than.median_s * (1 + SINGLE_TIME_NOISE)
    return timing.low_s > than.high_s * (1 + DRIFT)


def _time_change(subject: str, before: str, after: str, slower: bool, faster: bool) -> Change:
    note = "slower" if slower else "faster" if faster else "within noise"
    return Change(subject, before, after, slower, note)
