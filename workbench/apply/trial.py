"""Runs of the whole program, original and patched, with none of the user's files changed."""

import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from ports.facts import Value
from workbench.apply.choice import Chosen
from workbench.apply.outputs import Agreement, FileReader, Outcome, compare_outcomes
from workbench.apply.patch import Patch
from workbench.check.capture.sandboxed import SandboxedRun, last_words
from workbench.check.job import CheckOptions
from workbench.check.timing.turns import Turns, gpu_lock
from workbench.errors import ProgramFailed, WorkbenchError
from workbench.guest.compare.lines import ROUNDING, OutputTolerance
from workbench.guest.trial import SETTINGS_VARIABLE
from workbench.profile.page_faults import UNTRIMMED_HEAP, faulted_more
from workbench.progress import Progress
from workbench.record.store import Run
from workbench.units import seconds

STAGE = "staged"  # a stable place, so that Numba's cache serves the second, timed run
POLL_S = 0.02
TURN_PATIENCE_S = 60.0
HUNG_FACTOR = 10.0  # times the original's time
HUNG_MARGIN_S = 300.0  # for compiling


class NotVerified(WorkbenchError):
    exit_code = 1


class Baseline:
    """Runs the original at once, for any number of patches to be held against.

    `seeded`: every run gets the same seeds where the program sets none. What each run wrote is
    kept until `cleanup` closes.
    """

    def __init__(
        self, run: Run, options: CheckOptions, progress: Progress, cleanup: ExitStack, seeded: bool
    ) -> None:
        self.run, self.options, self.progress = run, options, progress
        self._cleanup, self._seeded = cleanup, seeded
        self.again: Outcome | None = None
        progress.say("Running the original program")
        self.original = self.outcome({}, {})
        if self.original.status not in (0, run.info().target.exit_code):
            raise ProgramFailed(
                f"The original program now ends with status {self.original.status}"
                f"{last_words(self.original.files['stderr'])}, so the patch cannot be verified. "
                "Check that it runs by itself."
            )
        self.latest_s = self.original.elapsed_s
        self._heap: Mapping[str, str] = {}
        if self._faulted_more_than_profiled(self.original):
            progress.say("Timing the original again, with its heap as it was when profiled")
            if not self._faulted_more_than_profiled(untrimmed := self._timed(UNTRIMMED_HEAP)):
                self._heap, self.latest_s = UNTRIMMED_HEAP, untrimmed.elapsed_s

    def time_again(self) -> None:
        self.progress.say("Timing the original again, to see that the machine kept its speed")
        self.latest_s = self._timed(self._heap).elapsed_s

    def _timed(self, env: Mapping[str, str]) -> Outcome:
        with ExitStack() as at_once:  # what it writes is not needed, and may be large
            return self.outcome({}, env, cleanup=at_once)

    def _faulted_more_than_profiled(self, outcome: Outcome) -> bool:
        """That would flatter every patch."""
        return faulted_more(outcome.page_faults, self.run.info().page_faults, outcome.elapsed_s)

    def run_again(self) -> None:
        self.progress.say("Running the original again, to see what varies by itself")
        self.again = self.outcome({"fast_clocks": True}, {})

    def outcome(
        self,
        settings: Mapping[str, object],
        env: Mapping[str, str],
        limit_s: float = math.inf,
        cleanup: ExitStack | None = None,
    ) -> Outcome:
        """One run. `settings` are for `workbench.guest.trial`; `cleanup` replaces our own."""
        shared = {"project": str(self.options.project.resolve()), "seed": self._seeded}
        variables = {
            **env,
            SETTINGS_VARIABLE: json.dumps({**shared, **settings}),
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        }
        program = SandboxedRun(self.run, self.options, ["trial"], variables)
        began = time.monotonic()
        (cleanup or self._cleanup).enter_context(program)
        while (status := program.wait(POLL_S)) is None and not program.blocked():
            self.progress.raise_if_cancelled()
            if time.monotonic() - began > limit_s:
                raise NotVerified(f"The patched program had not ended after {seconds(limit_s)}.")
        elapsed_s = time.monotonic() - began
        if (effect := program.blocked()) or status is None:
            raise WorkbenchError(f"The patch cannot be verified, because {effect}.")
        deleted = tuple(program.files.deleted())
        return Outcome(status, elapsed_s, program.outputs(), deleted, program.page_faults)


class Trial:
    """Runs of one patch, which is loaded from the run's folder."""

    def __init__(self, baseline: Baseline, patch: Patch) -> None:
        self._baseline, self._patch = baseline, patch
        self._run, self._options = baseline.run, baseline.options
        self._staged = self._stage()
        self._log = self._run.path(STAGE, "ports.log")
        self._log.unlink(missing_ok=True)
        lock = gpu_lock() if any(item.needs_gpu for item in patch.ports) else None
        self._turns = Turns(lock, TURN_PATIENCE_S, baseline.progress)

    def compare(
        self, message: str, ports: str = "on", *, timed: bool = False
    ) -> tuple[Agreement, Outcome]:
        """Run the patched program, with those ports switched on, against the original."""
        baseline, original = self._baseline, self._baseline.original
        baseline.progress.say(message)
        env = {"GPUBENCH_PORTS": ports, "GPUBENCH_PORTS_LOG": str(self._log)}
        limit_s = HUNG_FACTOR * original.elapsed_s + HUNG_MARGIN_S
        with self._turns.take() if timed else nullcontext():
            patched = baseline.outcome({"files": self._staged}, env, limit_s)
        tolerance = tolerance_for(self._run, self._patch, self._options)
        reader = FileReader(self._options.python, self._run.folder, baseline.progress)
        agreement = compare_outcomes(original, patched, baseline.again, tolerance, reader)
        if patched.status != original.status:
            difference = f"{agreement.difference}{last_words(patched.files['stderr'])}"
            return replace(agreement, difference=difference), patched
        if agreement.difference:  # after the patched run, so that a time of day has moved on too
            baseline.run_again()
            agreement = compare_outcomes(original, patched, baseline.again, tolerance, reader)
        return agreement, patched

    def why_idle(self, item: Chosen) -> str | None:
        """None if the port ran in the patched program."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        events = [line.partition(" ")[2] for line in lines if line.startswith(f"{item.name} ")]
        if "ran" in events:
            return None
        return events[0].partition(": ")[2] if events else "its code was not reached"

    def _stage(self) -> dict[str, str]:
        staged = {}
        for change in (*self._patch.changes, *self._patch.scripts):
            path = self._run.path(STAGE, "project", change.file)
            if not path.exists() or path.read_bytes() != change.after:
                with self._run.replacing(path) as temporary:
                    temporary.write_bytes(change.after)
            staged[str((self._options.project / change.file).resolve())] = str(path)
        return staged


def tolerance_for(run: Run, patch: Patch, options: CheckOptions) -> OutputTolerance:
    """How far the floats that the patched program prints and writes may differ."""
    inexact = [item for item in patch.ports if not item.is_bit_exact]
    facts = (run.facts(item.region) for item in inexact)
    values = [v for found in facts if found for c in found.calls for v in c.scope.values()]
    rounding = ROUNDING["float32" if any(map(_is_single, values)) else "float64"]
    return OutputTolerance(rounding if inexact else 0.0, options.rtol or 0.0, options.atol or 0.0)


def _is_single(value: Value) -> bool:
    is_single = (value.dtype or "").endswith(("float32", "complex64"))
    return is_single or any(map(_is_single, value.items.values()))
