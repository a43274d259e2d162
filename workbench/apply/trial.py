"""Runs of the whole program, original and patched, with none of the user's files changed."""

import json
import os
import time
from contextlib import ExitStack
from dataclasses import replace

from ports.facts import Value
from workbench.apply.choice import Chosen
from workbench.apply.outputs import ROUNDING, Agreement, Outcome, Tolerance, compare_outcomes
from workbench.apply.patch import Patch
from workbench.check.capture.sandboxed import SandboxedRun, last_words
from workbench.check.job import CheckOptions
from workbench.errors import ProgramFailed, WorkbenchError
from workbench.guest.trial import SETTINGS_VARIABLE
from workbench.progress import Progress
from workbench.record.store import Run
from workbench.report.units import seconds

STAGE = "staged"  # a stable place, so that Numba's cache serves the second, timed run
POLL_S = 0.02
HUNG_FACTOR = 10.0  # times the original's time
HUNG_MARGIN_S = 300.0  # for compiling


class NotVerified(WorkbenchError):
    exit_code = 1


class Trial:
    """Runs the original at once. What each run wrote is kept until `cleanup` closes."""

    def __init__(
        self, run: Run, patch: Patch, options: CheckOptions, progress: Progress, cleanup: ExitStack
    ) -> None:
        self._run, self._patch, self._options = run, patch, options
        self._progress, self._cleanup = progress, cleanup
        self._staged = self._stage()
        self._log = run.path(STAGE, "ports.log")
        self._log.unlink(missing_ok=True)
        self._again: Outcome | None = None
        self.original = self._outcome("Running the original program", {}, {})
        if self.original.status not in (0, run.info().target.exit_code):
            raise ProgramFailed(
                f"The original program now ends with status {self.original.status}"
                f"{last_words(self.original.files['stderr'])}, so the patch cannot be verified. "
                "Check that it runs by itself."
            )

    def compare(self, message: str, ports: str = "on") -> tuple[Agreement, Outcome]:
        """Run the patched program, with those ports switched on, against the original."""
        env = {"GPUBENCH_PORTS": ports, "GPUBENCH_PORTS_LOG": str(self._log)}
        limit_s = HUNG_FACTOR * self.original.elapsed_s + HUNG_MARGIN_S
        patched = self._outcome(message, {"files": self._staged}, env, limit_s)
        tolerance = self._tolerance()
        agreement = compare_outcomes(self.original, patched, self._again, tolerance)
        if patched.status != self.original.status:
            difference = f"{agreement.difference}{last_words(patched.files['stderr'])}"
            return replace(agreement, difference=difference), patched
        if agreement.difference:  # after the patched run, so that a time of day has moved on too
            message = "Running the original again, to see what varies by itself"
            self._again = self._outcome(message, {"fast_clocks": True}, {})
            agreement = compare_outcomes(self.original, patched, self._again, tolerance)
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
        for change in self._patch.changes:
            path = self._run.path(STAGE, "project", change.file)
            if not path.exists() or path.read_bytes() != change.after:
                with self._run.replacing(path) as temporary:
                    temporary.write_bytes(change.after)
            staged[str((self._options.project / change.file).resolve())] = str(path)
        return staged

    def _outcome(
        self,
        message: str,
        settings: dict[str, object],
        env: dict[str, str],
        limit_s: float = float("inf"),
    ) -> Outcome:
        self._progress.say(message)
        settings["project"] = str(self._options.project.resolve())
        settings["seed"] = not any(item.draws_differently for item in self._patch.ports)
        env[SETTINGS_VARIABLE] = json.dumps(settings)
        env["PYTHONHASHSEED"] = os.environ.get("PYTHONHASHSEED", "0")
        began = time.monotonic()
        program = SandboxedRun(self._run, self._options, ["trial"], env)
        self._cleanup.enter_context(program)
        while (status := program.wait(POLL_S)) is None and not program.blocked():
            self._progress.raise_if_cancelled()
            if time.monotonic() - began > limit_s:
                raise NotVerified(f"The patched program had not ended after {seconds(limit_s)}.")
        elapsed_s = time.monotonic() - began
        if (effect := program.blocked()) or status is None:
            raise WorkbenchError(f"The patch cannot be verified, because {effect}.")
        return Outcome(status, elapsed_s, program.outputs(), tuple(program.files.deleted()))

    def _tolerance(self) -> Tolerance:
        inexact = [item for item in self._patch.ports if not item.is_bit_exact]
        facts = (self._run.facts(item.region) for item in inexact)
        values = [v for found in facts if found for c in found.calls for v in c.scope.values()]
        rounding = ROUNDING["float32" if any(map(_is_single, values)) else "float64"]
        options = self._options
        return Tolerance(rounding if inexact else 0.0, options.rtol or 0.0, options.atol or 0.0)


def _is_single(value: Value) -> bool:
    is_single = (value.dtype or "").endswith(("float32", "complex64"))
    return is_single or any(map(_is_single, value.items.values()))
