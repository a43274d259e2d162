"""From a hotspot to verdicts: capture it, generate its ports, compare, time and judge each."""

import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ports import registry
from ports.analysis.regions import inner_regions, wider_regions
from ports.bundle import NameClash
from ports.facts import Region
from ports.port import Declined, Refusal
from workbench.apply.patch import warms_in_background
from workbench.check.candidates import read_port, save_port
from workbench.check.capture import capture_overhead_s, capture_regions, saved_capture
from workbench.check.comparison import compare
from workbench.check.first_run import await_live_capture
from workbench.check.inspect_tools import sanitize
from workbench.check.job import Candidate, Capture, CheckOptions, Job
from workbench.check.timing import measure
from workbench.check.verdict import judge
from workbench.check.worker import WorkerFailed
from workbench.doctor.environment import obstacle
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader, best_first
from workbench.gauges.nvml import has_gpu
from workbench.profile.ranking import region_seconds
from workbench.progress import Progress
from workbench.record.check import Check, Judgement
from workbench.record.comparison import Comparison
from workbench.record.hotspot import Hotspot
from workbench.record.measurement import Measurement
from workbench.record.store import Run

# When a port spends this part of the ported program's time outside kernels, keeping the data on
# the device between its calls is worth a try.
OVERHEAD_TO_WIDEN = 0.1


class Checker:
    """Every check is saved to the run as soon as it is made."""

    def __init__(self, run: Run, options: CheckOptions, progress: Progress) -> None:
        self._run = run
        self._options = options
        self._progress = progress
        self._reader = FindingsReader(run)
        self._project = self._reader.project
        self._captures: dict[Region, Capture | str] = {}

    def needs_rerun(self, hotspot: Hotspot) -> bool:
        return saved_capture(self._run, self._region(hotspot)) is None

    def capture(self, hotspots: Sequence[Hotspot], *, callers_too: bool = True) -> None:
        """Capture these hotspots in one rerun, with the callers that a GPU port may grow to."""
        regions = [self._region(hotspot) for hotspot in hotspots]
        for region in regions:
            if region not in self._captures:
                await_live_capture(self._run, region, self._progress)
        # The callers are only a maybe: they are not worth a rerun of their own yet.
        if callers_too and any(map(self.needs_rerun, hotspots)) and has_gpu():
            regions += [wider for hotspot in hotspots if (wider := self._wider_region(hotspot))]
        self._capture(regions)

    def draft(self, hotspot: Hotspot, library: str) -> Check:
        """Generate a port to read, without running it."""
        self.capture([hotspot])
        return self._draft(hotspot, self._region(hotspot), library)

    def race(self, hotspot: Hotspot, libraries: Sequence[str] | None = None) -> list[Check]:
        """Check a port for each library: by default, all that apply to the hotspot."""
        self.capture([hotspot])
        deadline = time.monotonic() + self._options.budget_s
        libraries = libraries or self._applicable_libraries(hotspot)
        checks = self._race_region(hotspot, self._region(hotspot), libraries, deadline)
        held_back = [check.library for check in checks if _gains_from_caller(hotspot, check)]
        if held_back and (wider := self._wider_region(hotspot)):
            self._progress.say(f"Trying the caller at {wider.file}:{wider.first_line}")
            self._capture([wider])
            checks += self._race_region(hotspot, wider, held_back, deadline)
        declined = [check.library for check in checks if check.declined]
        if len(declined) == len(checks) and (loop := self._loop_without(hotspot, checks)):
            self._progress.say(f"Trying the loop at {loop.file}:{loop.first_line} alone")
            self._capture([loop])
            checks += self._race_region(hotspot, loop, declined, deadline)
        return best_first(checks)

    def check_user_port(self, hotspot: Hotspot, candidate: Candidate) -> Check:
        self.capture([hotspot], callers_too=False)
        region, port = self._region(hotspot), candidate.port
        source = save_port(self._run, region, port)
        unchecked = Check(hotspot.location, port.library, region, _NOT_CHECKED, port, source)
        return self._check_alone(unchecked, candidate)

    def recheck(self, check: Check) -> Check:
        """Check a port again, as its file now stands."""
        if check.port is None or check.source is None:
            raise WorkbenchError("This port was declined, so there is no file to check.")
        path = self._run.path(check.source)
        port = replace(check.port, body=read_port(path))
        self._capture([check.region])
        unchecked = Check(check.hotspot, check.library, check.region, _NOT_CHECKED, port)
        return self._check_alone(replace(unchecked, source=check.source), Candidate(port, path))

    def inspect(self, check: Check, tool: str) -> str:
        """What compute-sanitizer or Nsight Compute finds in a port."""
        self._capture([check.region])
        capture = self._captures[check.region]
        if isinstance(capture, str) or check.port is None or check.source is None:
            raise WorkbenchError(f"There is no port to inspect. {check.judgement.reason}")
        with self._job(capture) as job:
            return sanitize(job, Candidate(check.port, self._run.path(check.source)), tool)

    def _region(self, hotspot: Hotspot) -> Region:
        return self._reader.region_at(hotspot.file, hotspot.line)

    def _wider_region(self, hotspot: Hotspot) -> Region | None:
        callers = [(caller.file, caller.line) for caller in hotspot.callers]
        return next(iter(wider_regions(self._project, self._region(hotspot), callers)), None)

    def _loop_without(self, hotspot: Hotspot, declined: Sequence[Check]) -> Region | None:
        """A hot loop inside the hotspot that leaves out a line at which it was declined."""
        lines = [check.declined.line for check in declined if check.declined]
        for loop in inner_regions(self._project, self._region(hotspot), hotspot.line_s):
            if any(not loop.first_line <= line <= loop.last_line for line in lines):
                return loop
        return None

    def _capture(self, regions: Sequence[Region]) -> None:
        if missing := [region for region in dict.fromkeys(regions) if region not in self._captures]:
            self._captures |= capture_regions(self._run, missing, self._options, self._progress)

    def _applicable_libraries(self, hotspot: Hotspot) -> list[str]:
        finding = self._reader.finding(hotspot, self._run.info().target.wall_s or 0.0, [])
        return registry.race_order(list(finding.recommendations))

    def _race_region(
        self, hotspot: Hotspot, region: Region, libraries: Sequence[str], deadline: float
    ) -> list[Check]:
        drafts = [self._draft(hotspot, region, library) for library in dict.fromkeys(libraries)]
        capture = self._captures[region]
        if isinstance(capture, str):
            return drafts
        runnable = [draft for draft in drafts if draft.judgement is _NOT_CHECKED]
        checks = [draft for draft in drafts if draft not in runnable]
        with self._job(capture) as job:
            for done, draft in enumerate(runnable):
                assert draft.port is not None and draft.source is not None
                budget_s = max(0.0, deadline - time.monotonic()) / (len(runnable) - done)
                candidate = Candidate(draft.port, self._run.path(draft.source))
                checks.append(self._check(job, draft, candidate, budget_s))
        return checks

    def _draft(self, hotspot: Hotspot, region: Region, library: str) -> Check:
        check = Check(hotspot.location, library, region, _NOT_CHECKED)
        capture = self._captures[region]
        # Inputs that could not be saved may still have been described.
        facts = self._run.facts(region) if isinstance(capture, str) else capture.facts
        if facts is None:
            return self._saved(_declined(check, _at_start(region, str(capture))))
        self._progress.say(f"Writing the {library} port of {region.function}")
        try:
            port = registry.generate(library, self._project, facts)
            check = replace(check, port=port, source=save_port(self._run, region, port))
        except Declined as declined:
            return self._saved(_declined(check, declined.refusal))
        except NameClash as clash:
            return self._saved(_declined(check, _at_start(region, str(clash))))
        except Exception as fault:  # a fault in one generator must not cost the other ports
            reason = f"gpubench failed while writing this port ({type(fault).__name__}: {fault})"
            return self._saved(_declined(check, _at_start(region, reason)))
        if isinstance(capture, str):
            folder = shlex.quote(self._run.shown_folder)
            step = f"Check the whole program with `gpubench apply {folder} --unverified --verify`."
            return self._saved(replace(check, judgement=Judgement("unverified", capture, step)))
        if why_not := obstacle(port, self._options.python):
            check = replace(check, judgement=self._not_run(why_not))
        return self._saved(check)

    def _check_alone(self, check: Check, candidate: Candidate) -> Check:
        capture = self._captures[check.region]
        if isinstance(capture, str):
            return self._saved(replace(check, judgement=Judgement("unverified", capture)))
        if why_not := obstacle(candidate.port, self._options.python):
            return self._saved(replace(check, judgement=self._not_run(why_not)))
        with self._job(capture) as job:
            return self._check(job, self._saved(check), candidate, self._options.budget_s)

    def _not_run(self, why_not: str) -> Judgement:
        command = f"gpubench check {shlex.quote(self._run.shown_folder)}"
        step = (
            f"Then run `{command}`."
            if has_gpu()
            else f"Copy the run and the project there, and run `{command} --project DIR`."
        )
        return Judgement("unverified", f"Not run. {why_not}.", step)

    def _check(self, job: Job, check: Check, candidate: Candidate, budget_s: float) -> Check:
        started = time.monotonic()
        self._progress.say(f"Comparing the {check.library} port of {check.region.function}")
        comparison = compare(job, candidate)
        measurement = None
        if comparison.correct is not False and not comparison.crashed:
            self._progress.say(f"Timing the {check.library} port of {check.region.function}")
            left_s = max(0.0, budget_s - (time.monotonic() - started))
            comparison, measurement = _timed(job, candidate, comparison, left_s)
        region_s, wall_s = self._program_times(check.region)
        facts, warms = job.capture.facts, warms_in_background(self._run)
        judgement = judge(candidate.port, comparison, measurement, region_s, wall_s, facts, warms)
        return self._saved(
            replace(check, judgement=judgement, comparison=comparison, measurement=measurement)
        )

    def _program_times(self, region: Region) -> tuple[float | None, float]:
        """The time in the region and in the whole program, without what capturing added."""
        profile = self._reader.profile_reader.read()
        wall_s = self._run.info().target.wall_s or profile.elapsed_s
        region_s = region_seconds(profile, self._project, region)
        return region_s, max(wall_s - capture_overhead_s(self._run), region_s or 0.0)

    @contextmanager
    def _job(self, capture: Capture) -> Iterator[Job]:
        # In the run, where there was room for the captures: /tmp is often small.
        scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=self._run.folder))
        try:
            yield Job(capture, self._options, scratch, self._progress)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _saved(self, check: Check) -> Check:
        self._run.save_check(check)
        return check


_NOT_CHECKED = Judgement("unverified", "The port has not been checked yet.")


def _at_start(region: Region, reason: str) -> Refusal:
    return Refusal(region.file, region.first_line, reason)


def _declined(check: Check, refusal: Refusal) -> Check:
    reason = f"Declined at {refusal.file}:{refusal.line}: {refusal.reason}"
    return replace(check, declined=refusal, judgement=Judgement("unverified", reason))


def _timed(
    job: Job, candidate: Candidate, comparison: Comparison, budget_s: float
) -> tuple[Comparison, Measurement | None]:
    """A port that agreed once and then dies under repetition is not correct after all."""
    try:
        return comparison, measure(job, candidate, budget_s)
    except WorkerFailed as failure:
        if not comparison.correct:
            return comparison, None
        summary = f"It agreed at first, but failed while being timed: {failure}."
        failed = replace(comparison, correct=None, summary=summary, detail=failure.detail)
        return replace(failed, crashed=True), None


def _gains_from_caller(hotspot: Hotspot, check: Check) -> bool:
    """Whether a correct GPU port is held back by being entered once per call."""
    measurement = check.measurement
    if measurement is None or check.port is None or check.port.mode != "function":
        return False
    if measurement.ran_on == "cpu" or check.judgement.verdict not in ("keep", "revise"):
        return False
    if hotspot.in_workers:  # each would open a CUDA context of its own
        return True
    speedup, program_speedup = check.judgement.speedup, check.judgement.program_speedup.predicted
    if not (hotspot.share and speedup and program_speedup):
        return check.judgement.limit == "transfers"
    breakdown = measurement.breakdown
    kernel_s = breakdown.kernel_s if breakdown and breakdown.kernel_s else 0.0
    share_once_ported = hotspot.share * program_speedup / speedup
    return share_once_ported * (1 - kernel_s / measurement.port.median_s) >= OVERHEAD_TO_WIDEN
