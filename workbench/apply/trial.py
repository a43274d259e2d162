"""Runs of the whole program, original and patched, with none of the user's files changed."""

import functools
import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from ports.facts import RegionFacts
from workbench.apply.choice import Chosen
from workbench.apply.outputs import Agreement, FileReader, Outcome, compare_outcomes
from workbench.apply.patch import Patch
from workbench.check.capture.sandboxed import MISSING_INPUT, TEMPORARY, SandboxedRun, last_words
from workbench.check.job import CheckOptions
from workbench.check.timing.turns import LEAST_PATIENCE_S, Turns, gpu_lock
from workbench.errors import ProgramFailed, WorkbenchError
from workbench.guest.compare.lines import LIMITS, ROUNDING
from workbench.guest.messages.outputs import OutputTolerance
from workbench.guest.messages.trial import TRIAL, BoundedLoop, RoundedRegion, TrialSettings
from workbench.guest.rounding import DIRECTIONS, can_direct_rounding
from workbench.progress import Progress
from workbench.record.store import Run
from workbench.units import seconds

STAGE = "staged"  # a stable place, so that Numba's cache serves the second, timed run
UNREACHED = "its code was not reached"
POLL_S = 0.02
HUNG_FACTOR = 10.0  # times the original's time
BOUNDED_LIMIT_S = 120.0  # for a stretch, with the program's setting up and its ending
PROBE_FACTOR = 3.0
HUNG_MARGIN_S = 300.0  # for compiling
# A program may try for ever what is denied to it.
DENIED_FACTOR, DENIED_MARGIN_S = 3.0, 60.0


class NotVerified(WorkbenchError):
    exit_code = 1


class Baseline:
    """Runs of the original, for any number of patches to be held against.

    `seeded`: every run gets the same seeds where the program sets none. What each run wrote is
    kept until `cleanup` closes.
    """

    def __init__(
        self,
        run: Run,
        options: CheckOptions,
        progress: Progress,
        cleanup: ExitStack,
        seeded: bool,
        bounded: BoundedLoop | None = None,
    ) -> None:
        self.run, self.options, self.progress = run, options, progress
        self._cleanup = cleanup
        self.settings = TrialSettings(str(options.project.resolve()), seeded, bounded=bounded)
        self.again: Outcome | None = None
        self._afresh = True
        self._latest_s: float | None = None

    @property
    def latest_s(self) -> float:
        return self._latest_s or self.original.elapsed_s

    @functools.cached_property
    def original(self) -> Outcome:
        """A file that the first run replaced looks new. Hiding it may then be what goes wrong."""
        is_bounded = self.settings.bounded is not None
        self.progress.expect(0.0 if is_bounded else self.run.info().target.wall_s or 0.0)
        self.progress.say(f"Running the original program{' on a stretch' * is_bounded}")
        limit_s = BOUNDED_LIMIT_S if is_bounded else math.inf
        program, outcome = self._run_program(self.settings, {}, limit_s)
        has_failed = not self._has_ended_well(outcome)
        if outcome.effects.hidden and (has_failed or outcome.effects.denied):
            self.progress.say("Running it once more, with the files that its first run made")
            self._afresh = False
            plain = self._run_program(self.settings, {}, limit_s)[1]
            if self._has_ended_well(plain) and (has_failed or not plain.effects.denied):
                return plain
            self._afresh = True
        if has_failed:
            why = program.why_failed(outcome.effects) or " Check that it runs by itself."
            raise ProgramFailed(
                f"The original program now ends with status {outcome.status}"
                f"{last_words(outcome.files['stderr'])}, so the patch cannot be verified.{why}"
            )
        return outcome

    def _has_ended_well(self, outcome: Outcome) -> bool:
        return outcome.status in (0, self.run.info().target.exit_code)

    def time_again(self) -> None:
        self.progress.say("Timing the original again, to see that the machine kept its speed")
        with ExitStack() as at_once:  # what it writes is not needed, and may be large
            self._latest_s = self.outcome(self.settings, {}, cleanup=at_once).elapsed_s

    def run_again(self) -> None:
        self.progress.say("Running the original again, to see what varies by itself")
        self.again = self.outcome(replace(self.settings, fast_clocks=True), {})

    def outcome(
        self,
        settings: TrialSettings,
        env: Mapping[str, str],
        limit_s: float = math.inf,
        cleanup: ExitStack | None = None,
    ) -> Outcome:
        """One run. `cleanup` replaces our own."""
        return self._run_program(settings, env, limit_s, cleanup)[1]

    def _run_program(
        self,
        settings: TrialSettings,
        env: Mapping[str, str],
        limit_s: float = math.inf,
        cleanup: ExitStack | None = None,
    ) -> tuple[SandboxedRun, Outcome]:
        variables = {
            "GPUBENCH_PORTS": "off",
            **env,
            **TRIAL.holding(settings),
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        }
        (stage := self.run.path(STAGE)).mkdir(exist_ok=True)
        program = SandboxedRun(
            self.run, self.options, ["trial"], variables, direct=[stage], afresh=self._afresh
        )
        (cleanup or self._cleanup).enter_context(program)
        status = self._wait_for(program, limit_s)
        effects = program.end()
        files = {name: Path(real) for name, real in (effects.written | effects.temporary).items()}
        files = {"stdout": program.stdout, "stderr": program.stderr, **files}
        deleted = tuple(effects.deleted)
        return program, Outcome(
            status, effects.elapsed_s, files, deleted, effects, program.queued_share
        )

    def _wait_for(self, program: SandboxedRun, limit_s: float) -> int:
        began, first_s = time.monotonic(), self.run.info().target.wall_s or 0.0
        while (status := program.wait(POLL_S)) is None and not program.read_missing_input():
            self.progress.raise_if_cancelled()
            elapsed_s = time.monotonic() - began
            if elapsed_s > limit_s:
                raise NotVerified(f"The patched program had not ended after {seconds(limit_s)}.")
            if elapsed_s > DENIED_FACTOR * first_s + DENIED_MARGIN_S and program.denied():
                raise WorkbenchError(
                    f"The program had not ended after {seconds(elapsed_s)}, so the patch cannot "
                    f"be verified.{program.why_failed(program.end())}"
                )
        if status is None or program.read_missing_input():
            raise WorkbenchError(f"The patch cannot be verified: the program {MISSING_INPUT}.")
        return status


class Trial:
    """Runs of one patch, which is loaded from the run's folder."""

    def __init__(self, baseline: Baseline, patch: Patch) -> None:
        self._baseline, self._patch = baseline, patch
        self._run, self._options = baseline.run, baseline.options
        self._staged = self._stage()
        self._tolerance = tolerance_for(self._run, patch, self._options)
        self._latest_s = 0.0
        self._log = self._run.path(STAGE, "ports.log")
        self._log.unlink(missing_ok=True)
        lock = gpu_lock() if any(item.needs_gpu for item in patch.ports) else None
        patience_s = self._options.budget_s if self._options.thorough else LEAST_PATIENCE_S
        self._turns = Turns(lock, patience_s, baseline.progress)

    def compare(
        self, message: str, ports: str = "", *, timed: bool = False
    ) -> tuple[Agreement, Outcome]:
        """Run the patched program against the original, with those ports on, or its new ones."""
        baseline, original = self._baseline, self._baseline.original
        patched = self.run_patched(message, original.elapsed_s, ports, timed=timed)
        patched = _without_new_temporaries(patched, original)
        agreement = self.agreement(original, patched, baseline.again)
        if patched.status != original.status:
            difference = f"{agreement.difference}{last_words(patched.files['stderr'])}"
            return replace(agreement, difference=difference), patched
        if agreement.difference:  # after the patched run, so that a time of day has moved on too
            baseline.run_again()
            agreement = self.agreement(original, patched, baseline.again)
        if agreement.difference and self._tolerance.rounding and not agreement.inconclusive:
            agreement = self.agreement(original, patched, baseline.again, self._probes)
        return agreement, patched

    def run_patched(
        self,
        message: str,
        original_s: float,
        ports: str = "",
        *,
        timed: bool = False,
        fast_clocks: bool = False,
    ) -> Outcome:
        baseline = self._baseline
        baseline.progress.expect(self._latest_s)
        baseline.progress.say(message)
        ports = ports or ",".join(item.name for item in self._patch.ports)
        env = {"GPUBENCH_PORTS": ports, "GPUBENCH_PORTS_LOG": str(self._log)}
        settings = replace(baseline.settings, staged=self._staged, fast_clocks=fast_clocks)
        with self._turns.take() if timed else nullcontext():
            patched = baseline.outcome(settings, env, HUNG_FACTOR * original_s + HUNG_MARGIN_S)
        self._latest_s = patched.elapsed_s
        return patched

    def agreement(
        self,
        original: Outcome,
        patched: Outcome,
        again: Outcome | None,
        probes: Sequence[Outcome] = (),
    ) -> Agreement:
        reader = FileReader(self._options.python, self._run.folder, self._baseline.progress)
        return compare_outcomes(original, patched, again, self._tolerance, reader, probes)

    @functools.cached_property
    def _probes(self) -> list[Outcome]:
        """Runs of the original that round up, and down, where a port rounds in its own way."""
        baseline, original = self._baseline, self._baseline.original
        regions = [item.region for item in self._patch.ports if not item.is_bit_exact]
        limit_s, probes = PROBE_FACTOR * original.elapsed_s + DENIED_MARGIN_S, []
        for direction in DIRECTIONS if can_direct_rounding() else ():
            baseline.progress.say(f"Running the original rounded {direction}, to see what moves")
            rounded = tuple(
                RoundedRegion(self._real_path(r.file), r.kind, r.first_line, r.last_line, direction)
                for r in regions
            )
            with suppress(NotVerified):  # a loop that waits to converge may then never end
                settings = replace(baseline.settings, rounded=rounded)
                probes.append(baseline.outcome(settings, {}, limit_s))
        return [probe for probe in probes if probe.status == original.status]

    def _real_path(self, file: str) -> str:
        return str((self._options.project / file).resolve())

    def why_idle(self, item: Chosen) -> str | None:
        """None if the port ran in the patched program."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        events = [line.partition(" ")[2] for line in lines if line.startswith(f"{item.name} ")]
        if "ran" in events:
            return None
        return events[0].partition(": ")[2] if events else UNREACHED

    def _stage(self) -> dict[str, str]:
        """With the program's other files, which a port's guards look for beside its package."""
        sources = {file: self._options.project / file for file in self._run.source_files()}
        contents = {file: path.read_bytes() for file, path in sources.items() if path.is_file()}
        folder = self._run.path(STAGE, "project")
        for file, content in {**contents, **self._patch.staged}.items():
            if not (path := folder / file).exists() or path.read_bytes() != content:
                with self._run.replacing(path) as temporary:
                    temporary.write_bytes(content)
        return {self._real_path(file): str(folder / file) for file in self._patch.staged}


def _without_new_temporaries(patched: Outcome, original: Outcome) -> Outcome:
    """GPU libraries leave some of their own."""
    wanted = (n for n in patched.files if n in original.files or not n.startswith(TEMPORARY))
    return replace(patched, files={name: patched.files[name] for name in wanted})


def tolerance_for(run: Run, patch: Patch, options: CheckOptions) -> OutputTolerance:
    """How far the floats that the patched program prints and writes may differ."""
    inexact = [item for item in patch.ports if not item.is_bit_exact]
    dtype = narrowest_float(*filter(None, (run.facts(item.region) for item in inexact)))
    rounding = ROUNDING[dtype] if inexact else 0.0
    given = options.rtol or 0.0, options.atol or 0.0
    is_sample = any(item.is_other_sample for item in patch.ports)
    return OutputTolerance(rounding, *given, LIMITS[dtype], is_sample)


def narrowest_float(*regions: RegionFacts) -> str:
    dtypes = (value.dtype or "" for facts in regions for value in facts.values)
    has_singles = any(each.endswith(("float32", "complex64")) for each in dtypes)
    return "float32" if has_singles else "float64"
