"""From a hotspot to verdicts: capture it, generate its ports, and race them."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from ports.bundle import standalone
from ports.facts import Region
from ports.registry import ON_OBJECTS
from workbench.check.candidates import read_port, save_port
from workbench.check.capture import saved_capture
from workbench.check.choice import libraries_for
from workbench.check.evaluator import PortEvaluator
from workbench.check.inspect_tools import inspect_port
from workbench.check.job import Candidate, CheckOptions, Job
from workbench.check.prospects import likeliest_first, share_in_python
from workbench.check.race import TIMING_S, Race
from workbench.check.regions import Regions, regions_of
from workbench.check.timing.budget import Budget
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader, best_first
from workbench.gauges.nvml import has_gpu
from workbench.guest.messages.stretches import Shortened
from workbench.progress import OutOfTime, Progress
from workbench.record.check import NOT_CHECKED, Check, region_name
from workbench.record.hotspot import Hotspot
from workbench.record.store import Run

COVERED_SHARE = 0.8  # of a region's time, for another to stand in for it
LONG_REPLAYS_S = 5.0


class Checker:
    """Every check is saved to the run as soon as it is made."""

    def __init__(self, run: Run, options: CheckOptions, progress: Progress) -> None:
        self._run = run
        self.options = options
        self.progress = progress
        self._reader = FindingsReader(run)
        self._evaluator = PortEvaluator(run, self._reader, options, progress)
        self._jobs = self._evaluator.jobs
        self._races: dict[str, Race] = {}  # by the hotspot's location

    def __enter__(self) -> Self:
        """Until the exit, a race that is run again keeps what the last one found."""
        self._jobs.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._jobs.__exit__()

    def capture(self, hotspots: Sequence[Hotspot], libraries: Sequence[str] | None = None) -> None:
        """In one rerun: what the races need and the run lacks, with what else they may come to."""
        wanted: list[Region] = []
        with self._jobs:
            for hotspot in hotspots:
                is_raced = libraries or (self._libraries(hotspot) and not self._obstacles(hotspot))
                is_raced = is_raced and (libraries or not self._covering_check(hotspot))
                regions = self._regions(hotspot)
                if is_raced and not self._has_inputs(hotspot):
                    is_long = (hotspot.time_s or 0.0) > LONG_REPLAYS_S
                    wanted += [regions.own, *regions.drivers, *regions.loops[:is_long]]
            self._jobs.capture(wanted)

    def capture_start(self, region: Region) -> None:
        """Of its first call, by a rerun that goes no further. It is tried once."""
        with self._jobs, contextlib.suppress(OutOfTime):
            self._jobs.see_entry(region)

    def _has_inputs(self, hotspot: Hotspot) -> bool:
        regions, race = self._regions(hotspot), self._races.get(hotspot.location)
        if race and any(map(race.has_kept, (regions.own, *regions.drivers))):
            return True
        first = [regions.own, *self._main_loops(regions)]
        return any(map(self._jobs.is_captured, regions.drivers[:1] if regions.is_driven else first))

    def race_all(self, hotspots: Sequence[Hotspot], libraries: Sequence[str] | None) -> list[Check]:
        """Each gets one good port before any gets a better one, and before the next is captured."""
        with self._jobs:
            for at, hotspot in enumerate(hotspots):
                if not self._has_inputs(hotspot):
                    with contextlib.suppress(OutOfTime):
                        self.capture(hotspots[at:], libraries)
                if not (libraries or self.options.thorough):
                    self.race(hotspot, until_good=True)
            checks = [check for hotspot in hotspots for check in self.race(hotspot, libraries)]
            return [self._with_whole_call(check) for check in checks]

    def _with_whole_call(self, check: Check) -> Check:
        """Last of all, since it takes the original's time."""
        with contextlib.suppress(OutOfTime):  # its summary then claims only the stretch
            if check.judgement.verdict == "keep":
                return self._evaluator.with_whole_call(check, self.progress.allowed_s)
        return check

    def draft(self, hotspot: Hotspot, library: str) -> Check:
        """Generate a port to read, without running it."""
        with self._jobs:
            self.capture([hotspot], [library])
            return self._evaluator.draft(hotspot.location, self._usable(hotspot).own, library)

    def race(
        self,
        hotspot: Hotspot,
        libraries: Sequence[str] | None = None,
        *,
        beside: bool = False,
        until_good: bool = False,
    ) -> list[Check]:
        """Check a port for each library: by default, those that apply and can matter.

        `beside` the running program, it takes only the regions that are captured already.
        """
        region, evaluator = self._region(hotspot), self._evaluator
        if not libraries and (obstacles := self._obstacles(hotspot)):
            return [
                evaluator.cannot_run(Check(hotspot.location, each, region, NOT_CHECKED), why_not)
                for each, why_not in obstacles.items()
            ]
        if not (entrants := libraries or self._libraries(hotspot)):
            return []
        if not libraries and (wider := self._covering_check(hotspot)):
            if wider.region == region or self._raced_by_another(hotspot, region):
                return []  # a note that it was skipped would replace those checks
            why = f"it is inside the kept port of {region_name(wider.region)}"
            unwritten = [Check(hotspot.location, each, region, NOT_CHECKED) for each in entrants]
            return [evaluator.skip(check, why, "--thorough") for check in unwritten]
        with self._jobs:
            outdated = self._jobs.refresh()
            for race in self._races.values():
                race.forget(outdated, keep_fitting=True)
            try:
                if not beside:
                    self.capture([hotspot], libraries)
                regions = self._usable(hotspot)
            except OutOfTime:  # the race then lists what is left as skipped
                regions = self._regions(hotspot)
            if self._raced_by_another(hotspot, regions.own):
                return []
            drivers = [d for d in regions.drivers if not self._raced_by_another(hotspot, d)]
            # Or a skipped check would take the place of that race's verdict.
            loops = [each for each in regions.loops if not self._raced_by_another(hotspot, each)]
            regions = replace(regions, loops=(*loops,))
            if beside:
                regions = replace(regions, loops=(*filter(self._jobs.is_captured, regions.loops),))
                drivers = [d for d in drivers if saved_capture(self._run, d)]
                regions = replace(
                    regions,
                    needs_driver=regions.needs_driver or not self._jobs.is_captured(regions.own),
                )
            captures = (saved_capture(self._run, each) for each in (*drivers, regions.own))
            values = [value for each in captures if each for value in each.facts.values]
            order = likeliest_first(entrants, values, hotspot.split, has_gpu())
            entrants = [*dict.fromkeys([*order, *libraries])] if libraries else order or entrants
            race = self._races.setdefault(hotspot.location, Race(evaluator, hotspot))
            regions = replace(regions, drivers=(*drivers,))
            return race.run(entrants, regions, bool(libraries), until_good)

    def give_way(self, hotspot: Hotspot) -> None:
        if race := self._races.get(hotspot.location):
            race.give_way()

    def see_entries(self) -> None:
        """Race again the kept ports that were made in mid-loop, from where their loops start."""
        kept = [check for check in self._run.checks() if check.judgement.verdict == "keep"]
        kept = [check for check in kept if check.port and check.port.mode == "function"]
        with self._jobs, contextlib.suppress(OutOfTime):
            for region in filter(self._jobs.lacks_entry, dict.fromkeys(c.region for c in kept)):
                if not self._jobs.see_entry(region):
                    continue
                for race in self._races.values():
                    race.forget([region])
                outdated = [check for check in kept if check.region == region]
                for check in outdated:
                    self._evaluator.skip(
                        check, "it was made in the middle of its loop", "--thorough"
                    )
                for finding in self._reader.read().hotspots:
                    if finding.hotspot.location == outdated[0].hotspot:
                        self.race(finding.hotspot, [c.library for c in outdated], beside=True)

    def seek_bit_exact(self, kept: Sequence[Check]) -> None:
        """For a while, check ports that may round as the original does, of these regions first."""
        evaluator, budget = self._evaluator, Budget(self.options.budget_s)
        with self._jobs, contextlib.suppress(OutOfTime), self.progress.within(budget.left_s):
            # What such a port took in, such as a solver's callback, may gain by itself.
            by_region = {check.region: check for check in (*kept, *self._run.checks())}
            for check, library in itertools.product(by_region.values(), ("cpu", ON_OBJECTS)):
                rivals = [each for each in self._run.checks() if each.region == check.region]
                tried = [each.library for each in rivals if each.comparison or each.declined]
                kept_here = (each.comparison for each in rivals if each.judgement.verdict == "keep")
                if library in tried or any(found and found.bit_exact for found in kept_here):
                    continue
                draft = evaluator.draft(check.hotspot, check.region, library)
                if draft.judgement == NOT_CHECKED:
                    evaluator.check(draft, budget, TIMING_S)

    def _usable(self, hotspot: Hotspot) -> Regions:
        """A hot loop takes the place of a call that was missed, or that cannot be made short."""
        jobs, regions, race = self._jobs, self._regions(hotspot), self._races.get(hotspot.location)
        own, main_loops = regions.own, self._main_loops(regions)

        def is_better(loop: Region) -> bool:
            if not jobs.is_captured(own) or (loop in main_loops and race and race.has_kept(loop)):
                return jobs.is_captured(loop)
            patience_s = LONG_REPLAYS_S if loop in main_loops else self.options.budget_s
            job = jobs.stretched(own)
            lead = job.stretches.lead if isinstance(job, Job) and job.stretches else Shortened()
            if lead.is_guessed and lead.short and lead.short.cuts[-1].file and loop in main_loops:
                return jobs.is_captured(loop)  # whose inputs may hold that literal
            if lead.short or (own_s := jobs.replays_s(own)) < patience_s:
                return False
            return jobs.is_captured(loop) and jobs.replays_s(loop) < own_s / 2

        for at, loop in enumerate(regions.loops):
            if saved_capture(self._run, loop) and is_better(loop):
                whole = own if jobs.is_captured(own) else None
                return replace(regions, own=loop, loops=regions.loops[at + 1 :], whole=whole)
        return regions

    def _main_loops(self, regions: Regions) -> list[Region]:
        seconds_in = self._evaluator.seconds_in
        least_s = COVERED_SHARE * (seconds_in(regions.own) or 0.0)
        return [loop for loop in regions.loops if (seconds_in(loop) or 0.0) >= least_s]

    def check_user_port(self, hotspot: Hotspot, candidate: Candidate) -> Check:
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
        with self._jobs:
            job = self._jobs.whole(check.region)
            if isinstance(job, str) or check.port is None or check.source is None:
                raise WorkbenchError(f"There is no port to inspect. {check.judgement.reason}")
            return inspect_port(job, Candidate(check.port, self._run.path(check.source)), tool)

    def _check_alone(self, check: Check, candidate: Candidate) -> Check:
        with self._jobs:
            check = self._evaluator.admit(check)
            if check.judgement != NOT_CHECKED:
                return check
            return self._evaluator.check(check, Budget(self.options.budget_s), candidate=candidate)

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
        if saved_capture(self._run, self._region(hotspot)):
            return {}
        libraries = self._libraries(hotspot)
        found = {each: self._evaluator.obstacle(each) or "" for each in libraries}
        return found if all(found.values()) else {}

    def _covering_check(self, hotspot: Hotspot) -> Check | None:
        """Another hotspot's kept port, which has already taken most of this one's time away."""
        for check in () if self.options.thorough else best_first(self._run.checks()):
            if check.hotspot == hotspot.location or check.judgement.verdict != "keep":
                break  # the rest are no better than its own
            region, most_s = check.region, COVERED_SHARE * (hotspot.time_s or 0.0)
            lines = range(region.first_line, region.last_line + 1)
            under_s = sum(
                each.time_s
                for each in hotspot.callers
                if each.file == region.file and each.line in lines
            )
            if region.file == hotspot.file:  # it may be a loop of this very function
                under_s = max(under_s, sum(hotspot.line_s.get(line, 0.0) for line in lines))
            region_s = self._evaluator.seconds_in(region) or 0.0
            left_s = region_s / (check.judgement.speedup or 1.0)
            # A port that has compiled the hotspot never calls it, so only one of the two can run.
            is_generated = check.port and check.port.mode == "function"
            has_it = is_generated and region_s * share_in_python(check) < most_s
            saves_more = has_it and region_s - left_s > (hotspot.time_s or 0.0)
            if under_s > most_s and (most_s > left_s or saves_more):
                return check
        return None

    def _libraries(self, hotspot: Hotspot) -> list[str]:
        finding = self._reader.finding(hotspot, self._run.info().target.wall_s or 0.0, [])
        return libraries_for(finding, bool(self._regions(hotspot).drivers))
