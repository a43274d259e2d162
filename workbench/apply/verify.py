"""Hold the patched program against the original, and tell the run's checks what came of it.

A port can be right on every captured call and wrong on the 38th.
"""

import functools
import math
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ports.port import OTHER_SAMPLE, OTHER_TYPES
from workbench.apply import real_run
from workbench.apply.bounding import STRETCH_S, bounded_loop, is_long
from workbench.apply.choice import Chosen
from workbench.apply.outputs import Agreement, Outcome
from workbench.apply.patch import Patch
from workbench.apply.trial import STAGE, UNREACHED, Baseline, NotVerified, Trial
from workbench.check.capture.changed_world import cut_short, found_changed, listed
from workbench.check.job import CheckOptions
from workbench.containment import UNCOMPARED
from workbench.errors import ProgramFailed
from workbench.guest.messages.sandbox import Effects
from workbench.guest.messages.stretches import in_words
from workbench.guest.messages.trial import BoundedLoop
from workbench.progress import Progress
from workbench.record.check import Judgement
from workbench.record.comparison import Comparison, Mismatch
from workbench.record.store import Run
from workbench.units import ratio, seconds

REAL_GAIN = 1.1  # one run of each cannot show a smaller one
SHORT_RUN_S = 3.0  # mostly start-up, which varies by tens of percent: it gets a median of three
TRIFLE_S = 1.0  # nobody needs a close figure for a program this short
REPEATABLE_S = 15.0
STEADY = 0.15
DRIFT = 0.2  # of the longer time, so the other is 25% off
LONG_PATCHED_S = 60.0
LEAST_STRETCH_SHARE = 0.3
TIMING_IT = "Timing the patched program, now that its caches are warm"
FROM_REAL_RUN = "The original was not run again: its side is the run that was profiled."
NOT_COUNTED = "Such a run vouches for nothing. Give the program work to do, and apply again."


class TooSensitive(NotVerified):
    """Rounding alone moves the program's result further than any tolerance."""


@dataclass(frozen=True)
class Verified:
    original_s: float
    patched_s: float
    agreement: Agreement
    idle: dict[str, str]  # why each port that never ran did not, by its name
    profiled_s: float | None = None  # the original's time in the profile, if that saw it end
    conditions: tuple[str, ...] = ()  # sentences on how the runs differed from a real one

    @property
    def speedup(self) -> float:
        return self.original_s / self.patched_s

    def summary(self) -> str:
        rounded, varying = (", ".join(n) for n in (self.agreement.rounded, self.agreement.varying))
        sensitive = ", ".join(self.agreement.sensitive)
        but = rounded and f", but for rounding in {rounded}"
        uncompared = self.agreement.uncompared
        files = "other files" if uncompared else "files"
        times = f"{seconds(self.patched_s)} against {seconds(self.original_s)}"
        sentences = [
            *(f"{name} could not be compared: {why}." for name, why in uncompared.items()),
            f"The patched program gives {OTHER_SAMPLE}, so only the words of its output, the "
            "names of its files and its exit status were compared, and none of its numbers."
            if self.agreement.other_sample
            else f"The patched program gives the same output, {files} and exit status{but}."
            if self.agreement.compared
            else "Only the exit status was compared."
            if uncompared
            else "The program prints and writes nothing, so only its exit status was compared.",
            sensitive
            and f"Numbers in {sensitive} differ by more than that, but about as little as the "
            "original's own do when it is run with every operation there rounded up, or down.",
            f"It took {times}: {ratio(self.speedup)}.",
            "So it is slower on this input." if self.speedup < 1 else "",
            self._drift(),
            *self.conditions,
            varying and f"Parts of {varying} vary by themselves, so they were not held against it.",
            *(f"The port {name} never ran ({why})." for name, why in self.idle.items()),
        ]
        return " ".join(filter(None, sentences))

    def _drift(self) -> str:
        if self.profiled_s is None or math.isclose(
            self.profiled_s, self.original_s, rel_tol=DRIFT, abs_tol=TRIFLE_S
        ):
            return ""
        return (
            f"The original took {seconds(self.profiled_s)} when it was profiled, and the "
            "predicted speed-up rests on that."
        )


def verify(run: Run, patch: Patch, options: CheckOptions, progress: Progress) -> Verified:
    """Raises NotVerified unless the two agree and ports really ran."""
    seeded = not any(item.draws_differently for item in patch.ports)
    with ExitStack() as cleanup:
        baseline = functools.partial(Baseline, run, options, progress, cleanup, seeded)
        if not options.thorough and all(map(_is_generated_and_checked, patch.ports)):
            gain = max(item.check.judgement.program_speedup.predicted or 1 for item in patch.ports)
            is_recorded = real_run.is_recorded(run, options) and not is_long(run, gain)
            if is_recorded and (verified := _against_real_run(baseline(), patch)):
                return verified
            loop = bounded_loop(run, patch, options, progress) if is_long(run) else None
            if loop and _runs_bounded(bounded := baseline(loop), loop):
                return _on_stretch(bounded, patch, loop)
        return verify_against(baseline(), patch)


def _is_generated_and_checked(item: Chosen) -> bool:
    """Any other port may have effects of its own, or has nothing else to vouch for it."""
    return item.port.mode == "function" and item.check.judgement.verdict != "unverified"


def _against_real_run(baseline: Baseline, patch: Patch) -> Verified | None:
    """None if the original has to run after all."""
    run, trial = baseline.run, Trial(baseline, patch)
    wall_s = run.info().target.wall_s or 0.0
    patched = trial.run_patched("Running the patched program", wall_s)
    if patched.status or len(idle := _idle_ports(patch, trial)) == len(patch.ports):
        return None
    if isinstance(real := real_run.real_outcome(run, patched), str):
        baseline.progress.say(f"The profiled run cannot stand for the original: {real}")
        return None
    runs = [patched]
    # The first run may have compiled something. In a long one, that hardly counts.
    if patched.elapsed_s < LONG_PATCHED_S and not idle:  # without those, it is verified anew
        runs.append(trial.run_patched(TIMING_IT, wall_s, timed=True))

    def agreement_with(again: Outcome | None) -> Agreement:
        found = [trial.agreement(real, each, again) for each in runs]
        return next((each for each in found if each.difference), found[-1])

    if (agreement := agreement_with(None)).difference:
        message = "Running it again, to see which of the numbers that it prints are times"
        fast = trial.run_patched(message, wall_s, fast_clocks=True)
        agreement = agreement_with(
            real_run.with_clocks_varied(real, runs[-1], fast, run.path(STAGE))
        )
    original_s, patched_s = real_run.comparable_s(run, real, runs[-1]), runs[-1].elapsed_s
    if agreement.difference:
        baseline.progress.say(f"Against the profiled run, {agreement.difference}")
        return None
    if original_s < REAL_GAIN * patched_s and not idle:  # then they must be timed alike
        return None
    verified = Verified(original_s, patched_s, agreement, idle, conditions=(FROM_REAL_RUN,))
    for item in () if idle else patch.ports:
        _save_success(run, item, verified)
    return verified


def _runs_bounded(baseline: Baseline, loop: BoundedLoop) -> bool:
    """Whether the original ends well on the stretch, having really made its rounds."""
    Path(loop.sign).unlink(missing_ok=True)
    try:
        original = baseline.original
    except (NotVerified, ProgramFailed):
        return False
    has_worked = original.elapsed_s > LEAST_STRETCH_SHARE * STRETCH_S
    return Path(loop.sign).exists() and not original.status and has_worked


def _on_stretch(baseline: Baseline, patch: Patch, loop: BoundedLoop) -> Verified:
    """The program never has these inputs, so a difference rejects no port."""
    trial = Trial(baseline, patch)
    covered = (
        f"That covers a stretch, not the whole job: both programs ran from start to end with "
        f"{in_words([loop.cut])}. --thorough compares the whole, and takes the original's time."
    )
    for message in ("Running the patched program", TIMING_IT):
        agreement, patched = trial.compare(message, timed=True)
        if agreement.difference:
            raise NotVerified(
                f"The patched program differs from the original: {agreement.difference}. "
                f"Nothing was written. {covered}"
            )
    idle = _idle_ports(patch, trial)
    _require_evidence(patch, agreement, idle, baseline.original.effects)
    conditions = (covered, *_conditions(baseline))
    return Verified(baseline.latest_s, patched.elapsed_s, agreement, idle, None, conditions)


def verify_against(baseline: Baseline, patch: Patch) -> Verified:
    effects, regions = baseline.original.effects, [item.region for item in patch.ports]
    if shortfall := cut_short(baseline.run, regions, effects):
        raise NotVerified(f"{shortfall}{_denials(effects)} {NOT_COUNTED}")
    trial, conditions = Trial(baseline, patch), _conditions(baseline)
    target = baseline.run.info().target
    profiled_s = target.wall_s if target.exit_code == baseline.original.status else None

    def held_to_original(message: str, timed: bool) -> Verified:
        agreement, patched = trial.compare(message, timed=timed)
        if agreement.difference:
            refusal = TooSensitive if agreement.too_sensitive else NotVerified
            raise refusal(_after_difference(baseline.run, patch, trial, agreement))
        idle = _idle_ports(patch, trial)
        _require_evidence(patch, agreement, idle, effects)
        return Verified(
            baseline.latest_s, patched.elapsed_s, agreement, idle, profiled_s, conditions
        )

    held_to_original("Running the patched program", timed=False)
    verified = steady_timing(baseline, lambda message: held_to_original(message, timed=True))
    for item in patch.ports:
        if item.name not in verified.idle:
            _save_success(baseline.run, item, verified)
    return verified


def steady_timing(baseline: Baseline, time_patched: Callable[[str], Verified]) -> Verified:
    """A shared machine changes speed, so a short original runs both before and after the patch."""
    before_s, runs = baseline.latest_s, [time_patched(TIMING_IT)]
    if runs[0].patched_s < SHORT_RUN_S and before_s > TRIFLE_S:
        runs += [time_patched("Timing it again") for _ in range(2)]
    if TRIFLE_S < baseline.original.elapsed_s < REPEATABLE_S:
        baseline.time_again()
    times = before_s, baseline.latest_s
    found = sorted(runs, key=lambda each: each.patched_s)[len(runs) // 2]
    if not math.isclose(*times, rel_tol=STEADY):
        both = " and then ".join(map(seconds, times))
        unsteady = f"The machine changed speed: the original took {both}."
        found = replace(found, conditions=(*found.conditions, unsteady))
    return replace(found, original_s=statistics.mean(times))


def _conditions(baseline: Baseline) -> tuple[str, ...]:
    effects = baseline.original.effects
    read = [name for name in effects.changed if name != "."]
    sentences = (
        UNCOMPARED.get(baseline.options.permissions.means()),
        _denials(effects).strip(),
        effects.hidden and f"Both ran without what the first run made: {listed(effects.hidden)}.",
        read and f"Both started from {listed(read)} as changed by the first run.",
    )
    return tuple(sentence for sentence in sentences if sentence)


def _denials(effects: Effects) -> str:
    if not effects.denied:
        return ""
    return (
        f" The program {listed(effects.denied)}. That was denied, so neither what it would have "
        "sent nor what depends on the answer was compared."
    )


def _idle_ports(patch: Patch, trial: Trial) -> dict[str, str]:
    return {item.name: why for item in patch.ports if (why := trial.why_idle(item))}


def _require_evidence(
    patch: Patch, agreement: Agreement, idle: dict[str, str], effects: Effects
) -> None:
    """A checked port may idle beside one that runs, as when that one replaces its caller."""
    for item in patch.ports:
        is_unchecked = item.check.judgement.verdict == "unverified"
        if item.name in idle and (is_unchecked or len(idle) == len(patch.ports)):
            why = found_changed(effects) + _denials(effects) if idle[item.name] == UNREACHED else ""
            step = "Apply on the machine, and with the interpreter, that checked it."
            if idle[item.name] == OTHER_TYPES:
                step = (
                    "`gpubench run` with --hotspot makes it for the types that it is entered with."
                )
            raise NotVerified(
                f"The {item.title} never ran in the patched program ({idle[item.name]}), so "
                f"nothing was verified.{why} {NOT_COUNTED if why else step}"
            )
        if is_unchecked and not agreement.compared:
            raise NotVerified(
                f"The program prints and writes nothing{' comparable' * bool(agreement.uncompared)}"
                f", so it cannot vouch for the {item.title}. Have it print its result."
            )


def _after_difference(run: Run, patch: Patch, trial: Trial, agreement: Agreement) -> str:
    """Reject the ports that change the result, so that no later patch holds them."""
    difference = str(agreement.difference)
    message = f"The patched program differs from the original: {difference}. Nothing was written."
    if agreement.inconclusive:
        return f"{message} Make its output repeatable, or judge the printed patch yourself."
    if agreement.too_sensitive:
        return (
            f"{message} The original's own result moves as much when it rounds otherwise, so this "
            "does not show that the port is wrong. Accept that much with --rtol, or choose a port "
            "that agrees bit for bit with --with."
        )
    if agreement.other_sample:
        return f"{message} If {OTHER_SAMPLE} explains that, judge the printed patch yourself."
    if any(item.draws_differently for item in patch.ports):
        return (
            f"{message} A port draws other random numbers than the original; if that much "
            "difference is sampling noise to you, allow it with --rtol."
        )
    culprits = [
        item
        for item in (patch.ports if len(patch.ports) > 1 else ())
        if trial.compare(f"Trying the {item.title} alone", item.name)[0].difference
    ] or list(patch.ports)
    for item in culprits:
        _save_rejection(run, item, difference)
    names = " and the ".join(item.title for item in culprits)
    return f"{message} Rejected: the {names}. Apply again for any other kept port."


def _save_rejection(run: Run, item: Chosen, difference: str) -> None:
    summary = f"In the whole program, {difference}."
    comparison = replace(
        item.check.comparison or Comparison(None, summary),
        correct=False,
        summary=summary,
        mismatches=(Mismatch("the whole program", "its output", difference),),
    )
    next_step = "If the difference is harmless, check again and apply with --rtol or --atol."
    judgement = Judgement("reject", summary, next_step)
    run.save_check(replace(item.check, comparison=comparison, judgement=judgement))


def _save_success(run: Run, item: Chosen, verified: Verified) -> None:
    check, judgement = item.check, item.check.judgement
    if judgement.verdict == "unverified":
        summary = verified.summary()
        check = replace(check, comparison=Comparison(True, summary, cases=1))
        judgement = Judgement("keep" if verified.speedup >= REAL_GAIN else "revise", summary)
    measured = replace(judgement.program_speedup, measured=verified.speedup)
    run.save_check(replace(check, judgement=replace(judgement, program_speedup=measured)))
