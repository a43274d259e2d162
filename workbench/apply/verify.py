"""Run the whole program, original against patched, with none of the user's files changed.

A port can be right on every captured call and wrong on the 38th.
"""

import json
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace

from workbench.apply.choice import Chosen
from workbench.apply.outputs import ROUNDING, Agreement, Outcome, Tolerance, compare_outcomes
from workbench.apply.patch import Patch
from workbench.check.capture_sandbox import SandboxedRun
from workbench.check.job import CheckOptions
from workbench.errors import ProgramFailed, WorkbenchError
from workbench.guest.trial import SETTINGS_VARIABLE
from workbench.progress import Progress
from workbench.record.check import Judgement
from workbench.record.comparison import Comparison, Mismatch
from workbench.record.store import Run
from workbench.report.units import ratio, seconds

STAGE = "staged"  # a stable place, so that Numba's cache serves the second, timed run
POLL_S = 0.02
HUNG_FACTOR = 10.0  # times the original's time
HUNG_MARGIN_S = 300.0  # for compiling
REAL_GAIN = 1.1  # one run of each cannot show a smaller one


class NotVerified(WorkbenchError):
    exit_code = 1


@dataclass(frozen=True)
class Verified:
    original_s: float
    patched_s: float
    agreement: Agreement

    @property
    def speedup(self) -> float:
        return self.original_s / self.patched_s

    def sentence(self) -> str:
        agreement = self.agreement
        parts = [
            "The patched program gives the same output, files and exit status"
            if agreement.compared
            else "The program prints and writes nothing, so only its exit status was compared",
            f", but for rounding in {', '.join(agreement.rounded)}" if agreement.rounded else "",
            f". It took {seconds(self.patched_s)} against {seconds(self.original_s)}: {ratio(self.speedup)}.",
        ]
        if self.speedup < 1:
            parts.append(" So it is slower on this input.")
        if agreement.varying:
            parts.append(
                f" Parts of {', '.join(agreement.varying)} vary between runs of the original, "
                "and were not held against it."
            )
        return "".join(parts)


def verify(run: Run, patch: Patch, options: CheckOptions, progress: Progress) -> Verified:
    """Raises NotVerified unless the two agree and every port ran. The checks learn the result."""
    with ExitStack() as cleanup:
        trial = _Trial(run, patch, options, progress, cleanup)
        original = trial.original()
        agreement, patched = trial.judge(original, "Running the patched program")
        if not agreement.difference:
            trial.require_ports_ran()
            agreement, patched = trial.judge(
                original, "Timing the patched program, with warm caches"
            )
        if agreement.difference:
            raise NotVerified(_reject_culprits(run, patch, trial, original, agreement))
    if not agreement.compared and any(
        c.check.judgement.verdict == "unverified" for c in patch.ports
    ):
        raise NotVerified(
            "The program prints and writes nothing, so its ports cannot be verified this way."
        )
    verified = Verified(original.elapsed_s, patched.elapsed_s, agreement)
    for item in patch.ports:
        _save_success(run, item, verified)
    return verified


class _Trial:
    def __init__(
        self, run: Run, patch: Patch, options: CheckOptions, progress: Progress, cleanup: ExitStack
    ) -> None:
        self._run, self._patch, self._options = run, patch, options
        self._progress, self._cleanup = progress, cleanup
        self._log = run.path(STAGE, "ports.log")
        self._again: Outcome | None = None
        self._staged = {}
        for change in patch.changes:
            path = run.path(STAGE, "project", change.file)
            if not path.exists() or path.read_bytes() != change.after:
                with run.replacing(path) as temporary:
                    temporary.write_bytes(change.after)
            self._staged[str(options.project.resolve() / change.file)] = str(path)
        self._log.unlink(missing_ok=True)

    def original(self) -> Outcome:
        outcome = self._outcome("Running the original program", {"files": {}}, {}, None)
        if outcome.status and outcome.status != self._run.info().target.exit_code:
            said = outcome.files["stderr"].read_text(errors="replace").strip().rpartition("\n")[2]
            raise ProgramFailed(
                f"The original program now ends with status {outcome.status} ({said}), so the "
                "patch cannot be verified. Check that it runs by itself."
            )
        return outcome

    def judge(self, original: Outcome, message: str, only: str = "on") -> tuple[Agreement, Outcome]:
        env = {"GPUBENCH_PORTS": only, "GPUBENCH_PORTS_LOG": str(self._log)}
        limit_s = HUNG_FACTOR * original.elapsed_s + HUNG_MARGIN_S
        patched = self._outcome(message, {"files": self._staged}, env, limit_s)
        agreement = compare_outcomes(original, patched, self._again, self._tolerance())
        if agreement.difference and patched.status == original.status:
            message = "Running the original again, to see what varies by itself"
            self._again = self._outcome(message, {"files": {}, "fast_clocks": True}, {}, None)
            agreement = compare_outcomes(original, patched, self._again, self._tolerance())
        if patched.status != original.status:
            said = patched.files["stderr"].read_text(errors="replace").strip().rpartition("\n")[2]
            agreement.difference = (
                f"{agreement.difference} ({said})" if said else agreement.difference
            )
        return agreement, patched

    def require_ports_ran(self) -> None:
        events = self._log.read_text().splitlines() if self._log.exists() else []
        for item in self._patch.ports:
            if f"{item.name} ran" not in events:
                own = (
                    event.partition(": ")[2]
                    for event in events
                    if event.startswith(f"{item.name} ")
                )
                raise NotVerified(
                    f"The {_called(item)} never ran in the patched program "
                    f"({next(own, 'its code was not reached')}), so nothing was verified. Apply "
                    "on the machine, and with the interpreter, that checked it."
                )

    def _outcome(
        self, message: str, settings: dict[str, object], env: dict[str, str], limit_s: float | None
    ) -> Outcome:
        self._progress.say(message)
        is_random = any(map(_draws_differently, self._patch.ports))
        settings |= {"project": str(self._options.project.resolve()), "seed": not is_random}
        env |= {
            SETTINGS_VARIABLE: json.dumps(settings),
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        }
        began = time.monotonic()
        program = self._cleanup.enter_context(
            SandboxedRun(self._run, self._options, ["trial"], env)
        )
        while (status := program.wait(POLL_S)) is None and not program.blocked():
            self._progress.raise_if_cancelled()
            if limit_s and time.monotonic() - began > limit_s:
                raise NotVerified(f"The patched program had not ended after {seconds(limit_s)}.")
        elapsed_s = time.monotonic() - began
        if (effect := program.blocked()) or status is None:
            raise WorkbenchError(f"The patch cannot be verified, because {effect}.")
        return Outcome(status, elapsed_s, program.outputs(), tuple(program.files.deleted()))

    def _tolerance(self) -> Tolerance:
        inexact = [
            c
            for c in self._patch.ports
            if not (c.check.comparison and c.check.comparison.bit_exact)
        ]
        is_single = any("float32" in repr(self._run.facts(item.region)) for item in inexact)
        rounding = ROUNDING["float32" if is_single else "float64"] if inexact else 0.0
        return Tolerance(rounding, self._options.rtol or 0.0, self._options.atol or 0.0)


def _called(item: Chosen) -> str:
    return f"{item.check.library} port of {item.region.function}"


def _draws_differently(item: Chosen) -> bool:
    rules = item.check.comparison.rules if item.check.comparison else ()
    return any("distribution" in rule for rule in rules)


def _reject_culprits(
    run: Run, patch: Patch, trial: _Trial, original: Outcome, agreement: Agreement
) -> str:
    """Find the ports that change the result, so that no later patch holds them."""
    difference = str(agreement.difference)
    message = f"The patched program differs from the original: {difference}. Nothing was written."
    if agreement.inconclusive:
        return f"{message} Make its output repeatable, or judge the printed patch yourself."
    if any(map(_draws_differently, patch.ports)):
        return (
            f"{message} A port draws other random numbers than the original; if that much "
            "difference is sampling noise to you, allow it with --rtol."
        )
    culprits = [
        item
        for item in patch.ports
        if len(patch.ports) == 1
        or trial.judge(original, f"Trying the {_called(item)} alone", item.name)[0].difference
    ]
    for item in culprits or patch.ports:
        summary = f"In the whole program, {difference}."
        mismatch = Mismatch("the whole program", "its output", difference)
        earlier = item.check.comparison or Comparison(None, summary)
        comparison = replace(earlier, correct=False, summary=summary, mismatches=(mismatch,))
        judgement = Judgement(
            "reject", summary, "If the difference is harmless, check again and apply with --rtol."
        )
        run.save_check(replace(item.check, comparison=comparison, judgement=judgement))
    names = " and the ".join(map(_called, culprits or patch.ports))
    return f"{message} The {names} is now rejected; apply again for any other kept port."


def _save_success(run: Run, item: Chosen, verified: Verified) -> None:
    check, judgement = item.check, item.check.judgement
    if judgement.verdict == "unverified":
        summary = verified.sentence()
        check = replace(check, comparison=Comparison(True, summary, cases=1))
        judgement = Judgement("keep" if verified.speedup >= REAL_GAIN else "revise", summary)
    measured = replace(judgement.program_speedup, measured=verified.speedup)
    run.save_check(replace(check, judgement=replace(judgement, program_speedup=measured)))
