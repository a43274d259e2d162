"""From a hotspot to verdicts: capture it, generate its ports, and race them."""

from collections.abc import Sequence
from dataclasses import replace

from ports.bundle import standalone
from ports.facts import Region
from workbench.check.candidates import read_port, save_port
from workbench.check.capture import saved_capture
from workbench.check.choice import libraries_for
from workbench.check.evaluator import PortEvaluator
from workbench.check.first_run import await_live_capture
from workbench.check.inspect_tools import inspect_port
from workbench.check.job import Candidate, CheckOptions
from workbench.check.race import Race
from workbench.check.regions import Regions, regions_of
from workbench.check.timing.budget import Budget
from workbench.doctor.libraries import library_obstacle
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader
from workbench.progress import Progress
from workbench.record.check import NOT_CHECKED, Check, region_name
from workbench.record.hotspot import Hotspot
from workbench.record.store import Run

COVERED_SHARE = 0.8


class Checker:
    """Every check is saved to the run as soon as it is made."""

    def __init__(self, run: Run, options: CheckOptions, progress: Progress) -> None:
        self._run = run
        self._options = options
        self._progress = progress
        self._reader = FindingsReader(run)
        self._evaluator = PortEvaluator(run, self._reader, options, progress)
        self._races: dict[str, Race] = {}  # by the hotspot's location

    def needs_rerun(self, hotspot: Hotspot) -> bool:
        return saved_capture(self._run, self._region(hotspot)) is None

    def capture(self, hotspots: Sequence[Hotspot], libraries: Sequence[str] | None = None) -> None:
        """Those that a race has a use for."""
        raced = [item for item in hotspots if libraries or self._applicable_libraries(item)]
        self._capture([item for item in raced if libraries or not self._obstacles(item)])

    def _capture(self, hotspots: Sequence[Hotspot], *, callers_too: bool = True) -> None:
        """In one rerun, with the loops that drive them."""
        regions = [self._region(hotspot) for hotspot in hotspots]
        for region in self._evaluator.uncaptured(regions):
            await_live_capture(self._run, region, self._progress)
        # The drivers are only a maybe: they are not worth a rerun of their own yet.
        if callers_too and any(map(self.needs_rerun, hotspots)):
            regions += [each for hotspot in hotspots for each in self._regions(hotspot).drivers]
        self._evaluator.capture(regions)

    def draft(self, hotspot: Hotspot, library: str) -> Check:
        """Generate a port to read, without running it."""
        self._capture([hotspot])
        with self._evaluator as evaluator:
            return evaluator.draft(hotspot, self._region(hotspot), library)

    def race(self, hotspot: Hotspot, libraries: Sequence[str] | None = None) -> list[Check]:
        """Check a port for each library: by default, those that apply and can matter."""
        region, evaluator = self._region(hotspot), self._evaluator
        if not libraries and (obstacles := self._obstacles(hotspot)):
            return [evaluator.cannot_run(hotspot, region, *each) for each in obstacles.items()]
        entrants = libraries or self._applicable_libraries(hotspot)
        if not entrants:
            return []
        if not libraries and (wider := self._covering_check(hotspot)):
            why = f"it is inside the kept port of {region_name(wider.region)}"
            unwritten = [Check(hotspot.location, each, region, NOT_CHECKED) for each in entrants]
            return [evaluator.skip(check, why, "--thorough") for check in unwritten]
        self._capture([hotspot])
        regions = self._regions(hotspot)
        if self._raced_by_another(hotspot, regions.own):
            return []
        drivers = tuple(d for d in regions.drivers if not self._raced_by_another(hotspot, d))
        race = self._races.setdefault(hotspot.location, Race(evaluator, hotspot))
        with evaluator:
            return race.run(entrants, replace(regions, drivers=drivers), bool(libraries))

    def check_user_port(self, hotspot: Hotspot, candidate: Candidate) -> Check:
        self._capture([hotspot], callers_too=False)
        region, port = self._region(hotspot), candidate.port
        source = save_port(self._run, region, port)
        unchecked = Check(hotspot.location, port.library, region, NOT_CHECKED, port, source)
        return self._check_alone(unchecked, candidate)

    def recheck(self, check: Check) -> Check:
        """Check a port again, as its file now stands. One that the user edited is not tuned."""
        if check.port is None or check.source is None:
            raise WorkbenchError("This port was declined, so there is no file to check.")
        path, port, tuning = self._run.path(check.source), check.port, check.tuning
        if (text := read_port(path)) != standalone(port.body):
            port, tuning = replace(port, body=text, knobs=()), None
        unchecked = Check(check.hotspot, check.library, check.region, NOT_CHECKED, port)
        unchecked = replace(unchecked, source=check.source, tuning=tuning)
        return self._check_alone(unchecked, Candidate(port, path))

    def inspect(self, check: Check, tool: str) -> str:
        """What compute-sanitizer or Nsight Compute finds in a port."""
        with self._evaluator as evaluator:
            job = evaluator.job(check.region)
            if isinstance(job, str) or check.port is None or check.source is None:
                raise WorkbenchError(f"There is no port to inspect. {check.judgement.reason}")
            return inspect_port(job, Candidate(check.port, self._run.path(check.source)), tool)

    def _check_alone(self, check: Check, candidate: Candidate) -> Check:
        with self._evaluator as evaluator:
            check = evaluator.admit(check)
            if check.judgement != NOT_CHECKED:
                return check
            return evaluator.check(check, Budget(self._options.budget_s), 1.0, candidate)

    def _region(self, hotspot: Hotspot) -> Region:
        return self._reader.region_at(hotspot.file, hotspot.line)

    def _regions(self, hotspot: Hotspot) -> Regions:
        return regions_of(self._run, self._reader, hotspot)

    def _raced_by_another(self, hotspot: Hotspot, region: Region) -> bool:
        """Sibling helpers share their driver."""
        return any(
            race.has_tried(region) for at, race in self._races.items() if at != hotspot.location
        )

    def _obstacles(self, hotspot: Hotspot) -> dict[str, str]:
        """For each library, if none can run here and so a rerun would be for nothing."""
        if not self.needs_rerun(hotspot):
            return {}
        libraries = self._applicable_libraries(hotspot)
        found = {each: library_obstacle(each, self._options.python) or "" for each in libraries}
        return found if all(found.values()) else {}

    def _covering_check(self, hotspot: Hotspot) -> Check | None:
        """Another hotspot's kept port, which has already taken most of this one's time away."""
        for check in () if self._options.thorough else self._run.checks():
            if check.hotspot == hotspot.location or check.judgement.verdict != "keep":
                continue
            region, most_s = check.region, COVERED_SHARE * (hotspot.time_s or 0.0)
            lines = range(region.first_line, region.last_line + 1)
            under_s = sum(
                each.time_s
                for each in hotspot.callers
                if each.file == region.file and each.line in lines
            )
            left_s = (self._evaluator.seconds_in(region) or 0.0) / (check.judgement.speedup or 1.0)
            if under_s > most_s > left_s:
                return check
        return None

    def _applicable_libraries(self, hotspot: Hotspot) -> list[str]:
        finding = self._reader.finding(hotspot, self._run.info().target.wall_s or 0.0, [])
        return libraries_for(finding, bool(self._regions(hotspot).drivers))
