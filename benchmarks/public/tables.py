"""What the trials came to: the speed-ups, and what stayed in Python, by cause."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchmarks.public.trial import TIMED_OUT, Step, Trial
from workbench.record.check import Check, region_name
from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.units import UNKNOWN, ratio, seconds

TARGET_SPEEDUP = 3.0
MOST_EXAMPLES = 4
_SPEED_COLUMNS = (
    "Program",
    "Subject",
    "`run`",
    "`apply`",
    "Original",
    "Patched",
    "Gain",
    "Outcome",
)


def speeds(trials: Sequence[Trial]) -> str:
    """A program with no patch, or with another result, counts as 1x."""
    rows, gains, changed = [], [], 0
    for trial in trials:
        steps = [trial.step(name) for name in ("run", "apply", "original", "patched")]
        original, patched = steps[2:]
        gain, outcome = 1.0, _why_unpatched(trial)
        if original and patched:
            difference = "the original failed" if original.status else trial.difference()
            gain = 1.0 if difference else original.elapsed_s / patched.elapsed_s
            kept = sorted({c.library for c in trial.checks() if c.judgement.verdict == "keep"})
            outcome = f"DIFFERS: {difference}" if difference else f"same result ({', '.join(kept)})"
            changed += bool(difference)
        gains.append(gain)
        rows.append([trial.name, trial.program.subject, *map(_took, steps), ratio(gain), outcome])
    summary = (
        f"{sum(gain >= TARGET_SPEEDUP for gain in gains)} of {len(gains)} at "
        f"{ratio(TARGET_SPEEDUP)} or more; median {ratio(statistics.median(gains))}; "
        f"{sum(gain < 1 for gain in gains)} slower; {changed} with a changed result."
    )
    if any("*" in cell for row in rows for cell in row[2:6]):
        summary += " A time with * was taken beside other programs."
    return f"{markdown([Table(_SPEED_COLUMNS, rows)])}\n{summary}\n"


def originals(trials: Sequence[Trial]) -> str:
    rows = [
        [trial.name, _took(step), seconds(step.cpu_s), str(step.status)]
        for trial in trials
        if (step := trial.step("original"))
    ]
    return markdown([Table(("Program", "Wall clock", "CPU", "Exit status"), rows)])


def _took(step: Step | None) -> str:
    return seconds(step.elapsed_s) + "*" * step.beside_others if step else UNKNOWN


def _why_unpatched(trial: Trial) -> str:
    for name in ("run", "apply"):
        if (step := trial.step(name)) and step.status:
            return f"`{name}` {'ran out of time' if step.status == TIMED_OUT else 'failed'}"
    verdicts = {"declined" if c.declined else c.judgement.verdict for c in trial.checks()}
    return "not timed" if trial.is_patched else ", ".join(sorted(verdicts)) or "nothing was tried"


def drafts(trials: Sequence[Trial]) -> str:
    rows = [
        [trial.name, region_name(check.region), _extent(check), _first_cause(check)]
        for trial in trials
        for check in trial.checks()
    ]
    return markdown([Table(("Program", "Region", "Compiled", "Main cause"), rows)])


def _extent(check: Check) -> str:
    return "no" if check.port is None else "in parts" if check.port.parts else "whole"


def _first_cause(check: Check) -> str:
    return next((f"{place}: {reason}" for place, reason, _ in _causes(check)), "")


def causes(trials: Sequence[Trial]) -> str:
    """Ranked by the programs that each holds back, and then by its share of their time."""
    found: dict[str, dict[str, tuple[float, str]]] = defaultdict(dict)
    for trial in trials:
        for place, reason, share in (cause for c in trial.checks() for cause in _causes(c)):
            held = found[re.sub(r"`[^`]*`|\d+", "_", reason)]
            held[trial.name] = max(held.get(trial.name, (0.0, "")), (share, place))
    totals = {cause: sum(share for share, _ in held.values()) for cause, held in found.items()}
    rows = []
    for cause in sorted(found, key=lambda cause: (-len(found[cause]), -totals[cause])):
        worst = sorted(found[cause].items(), key=lambda item: item[1], reverse=True)
        examples = ", ".join(f"{name} {place}" for name, (_, place) in worst[:MOST_EXAMPLES])
        rows.append([cause, str(len(worst)), f"{totals[cause]:.2f}", examples])
    return markdown([Table(("Stayed in Python because", "Programs", "Shares", "At"), rows)])


def _causes(check: Check) -> Iterator[tuple[str, str, float]]:
    for blocker in check.blockers:
        yield f"{blocker.file}:{blocker.line}", blocker.reason, blocker.share
    if (refusal := check.declined) and not check.blockers:
        yield f"{refusal.file}:{refusal.line}", refusal.reason, 1.0
