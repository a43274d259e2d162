"""The one door from the screens to the engine. Most of it blocks, so workers call it."""

import contextlib
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from panels.recording import LiveChecks, OptionsFor, record
from ports.registry import LIBRARIES
from ports.source.project import Project
from ports.source.regions import region_at
from workbench.apply.choice import Selection
from workbench.apply.export import regression_test
from workbench.apply.patch import Patch, build_patch
from workbench.apply.write import apply_patch, can_undo, undo
from workbench.check.capture import await_live_capture, saved_capture
from workbench.check.choice import named_hotspot
from workbench.check.job import CheckOptions
from workbench.check.regression import Change, compare_runs
from workbench.doctor.environment import Problem
from workbench.doctor.readiness import unready_libraries
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader
from workbench.profile import control
from workbench.profile.launch import LaunchOptions
from workbench.progress import Progress
from workbench.record.catalogue import recent_runs
from workbench.record.check import Check
from workbench.record.findings import Finding, Findings
from workbench.record.hotspot import Hotspot
from workbench.record.sharing.mask import Mask
from workbench.record.store import Run
from workbench.record.target import RunInfo
from workbench.record.trace import GpuTrace
from workbench.trace.findings import read_trace

if TYPE_CHECKING:
    from workbench.check.pipeline import Checker

OUTPUT_TAIL_BYTES = 128_000
WAIT_POLL_S = 0.2


@dataclass(frozen=True, eq=False)
class Snapshot:
    findings: Findings
    project: Project
    output: bytes = b""  # the end of what the program printed
    trace: GpuTrace | None = None
    during: tuple[float, float] | None = None  # the stretch of time that the hotspots are from
    applied: bool = False  # the patch is in the user's files
    unready: dict[str, Problem] = field(default_factory=dict)  # libraries that cannot run here
    checking: str | None = (
        None  # the last step of the checks beside the program; None: they are over
    )

    def finding(self, location: str) -> Finding | None:
        hotspots = self.findings.hotspots
        return next((one for one in hotspots if one.hotspot.location == location), None)


@dataclass(frozen=True)
class SavedRun:
    run: Run
    info: RunInfo
    live: bool
    is_open: bool


class Session:
    """A run from elsewhere opens although `options_for` fails on it.

    `python` is the program's interpreter if it is the user's own choice. One that only the run
    names is not started until the user asks for a check.
    """

    def __init__(self, run: Run, options_for: OptionsFor, python: str | None = None) -> None:
        self.run = run
        self.during: tuple[float, float] | None = None
        self.may_rerun = False
        self.may_run_uncontained = False
        self._options_for = options_for
        self._reader = FindingsReader(run)
        self._reading = threading.Lock()
        self._trace: GpuTrace | None = None
        self.live_checks: LiveChecks | None = None
        self.rerun_as: Run | None = None
        self._python = python
        self._unready = self._find_unready(None)

    def read(self) -> Snapshot:
        with self._reading:
            during, checks = self.during, self.live_checks
            checking = checks.step if checks and checks.is_running else None  # before its verdicts
            findings = self._reader.read(during)
            if self._trace is None and not findings.live:
                self._trace = read_trace(self.run)
            output = control.output_tail(self.run, OUTPUT_TAIL_BYTES)
            project, applied = self._reader.project, can_undo(self.run)
            return Snapshot(
                findings, project, output, self._trace, during, applied, self._unready, checking
            )

    def start_live_checks(self) -> None:
        self.live_checks = LiveChecks(self.run, self._options_for)

    def stop_live_checks(self) -> None:
        """For good: they would disturb the user's own checks, and replace a port being edited."""
        if self.live_checks:
            self.live_checks.stop()

    def examine_interpreter(self) -> bool:
        """Ask which libraries it has, which takes a moment. True if that changed anything."""
        before, self._unready = self._unready, self._find_unready(self._python)
        return self._unready != before

    def whole_findings(self) -> Findings:
        with self._reading:
            return self._reader.read()

    def name_hotspot(self, name: str) -> str:
        """Add a function to the run's hotspots, and return its location."""
        sampled = [finding.hotspot for finding in self.whole_findings().hotspots]
        hotspot = named_hotspot(self.run, name, sampled)
        self.run.save_named_hotspot(hotspot)
        return hotspot.location

    def port_source(self, name: str) -> str:
        try:
            return self.run.path(name).read_text(encoding="utf-8", errors="replace")
        except (OSError, WorkbenchError) as error:
            return f"# The port cannot be read: {error}"

    def checker(self, progress: Progress, thorough: bool = False) -> "Checker":
        from workbench.check.pipeline import Checker  # slow to import, and not needed to look

        self.stop_live_checks()
        options = replace(self._options(), rerun=self.may_rerun)
        return Checker(self.run, replace(options, thorough=thorough or options.thorough), progress)

    def can_rerun(self) -> bool:
        return self._options_for(self.run).rerun

    def capture_without_rerun(self, hotspot: Hotspot, progress: Progress) -> bool:
        """Whether the hotspot's inputs are in the run, or the running program gave them now."""
        options = self._options_for(self.run)  # a moved run fails here, before any question
        region = region_at(self._reader.project, hotspot.file, hotspot.line)
        await_live_capture(self.run, [region], options, progress)
        return saved_capture(self.run, region) is not None

    def patch(self, selection: Selection) -> Patch:
        # Once it is applied, or the run has left its machine, those files are only in the run.
        project = self.run.source_path(".")
        with contextlib.suppress(WorkbenchError):
            project = project if can_undo(self.run) else self._project()
        return build_patch(self.run, project, selection)

    def apply_patch(self, selection: Selection, progress: Progress) -> str:
        self.stop_live_checks()
        return apply_patch(self.run, self._options(), progress, selection)

    def undo_patch(self) -> str:
        return undo(self.run, self._project())

    def export_test(self, check: Check, path: Path) -> str:
        return regression_test(self.run, [check], self._project(), path)

    def shareable(self, text: str, file_name: str) -> str:
        """Output is masked. Code is refused instead, as it would then do something else."""
        mask = Mask(self.run)
        masked_code = {".py": mask.code, ".patch": mask.diff}.get(Path(file_name).suffix)
        if masked_code is None:
            return mask.text(text)
        if masked_code(text) != text:
            raise WorkbenchError(
                "This holds a secret, so it is not copied or saved. For your own use, the ports "
                f"are in {self.run.shown_folder}/ports, and `gpubench apply` prints the patch."
            )
        return text

    def wait_for_end(self, progress: Progress) -> None:
        progress.say("Waiting for the program to end")
        while control.is_live(self.run):
            progress.raise_if_cancelled()
            time.sleep(WAIT_POLL_S)

    def stop_program(self, progress: Progress) -> None:
        control.stop_program(self.run)
        self.wait_for_end(progress)

    def send_line(self, line: str) -> None:
        control.send_input(self.run, f"{line}\n")

    def rerun(self, progress: Progress) -> Run:
        self.stop_live_checks()
        self.stop_program(progress)
        target = self.run.info().target
        traced = read_trace(self.run) is not None
        options = LaunchOptions(target.argv, target.python, cwd=Path(target.cwd), gpu_trace=traced)
        self.rerun_as = record(options, self._options_for)
        return self.rerun_as

    def saved_runs(self) -> list[SavedRun]:
        found = []
        for run in recent_runs():
            try:
                info, is_open = Run.open(run.folder).info(), run.folder == self.run.folder
                found.append(SavedRun(run, info, control.is_live(run), is_open))
            except WorkbenchError:
                continue  # `gpubench runs` lists the unreadable ones
        return found

    def changes_since(self, earlier: Run) -> list[Change]:
        return compare_runs(FindingsReader(earlier).read(), self.whole_findings())

    def _find_unready(self, python: str | None) -> dict[str, Problem]:
        try:
            self._options_for(self.run)
            return unready_libraries(python)
        except WorkbenchError as error:
            return dict.fromkeys(LIBRARIES, Problem("The program is not here", str(error)))

    def _options(self) -> CheckOptions:
        options = self._options_for(self.run)
        if not self.may_run_uncontained:
            return options
        return replace(options, permissions=replace(options.permissions, uncontained=True))

    def _project(self) -> Path:
        return self._options_for(self.run).project
