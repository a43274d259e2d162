"""What is done for one port of one region: it is written, examined and judged."""

import contextlib
import functools
import math
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ports import registry
from ports.bundle import NameClash
from ports.facts import Observation, Region, RegionFacts, all_values
from ports.port import TENSOR_CORES_RULE, Declined, Port, Refusal
from ports.source.project import Project
from workbench import units
from workbench.check.candidates import save_port
from workbench.check.capture import capture_overhead_s
from workbench.check.capture.results import rounds_like_entry
from workbench.check.comparison import compare
from workbench.check.examination import WHOLE, examine, with_later
from workbench.check.job import Candidate, Capture, CheckOptions, Job
from workbench.check.jobs import Jobs, replays_s
from workbench.check.observation import observe
from workbench.check.prediction import Prediction, predict
from workbench.check.prospects import largest_array
from workbench.check.startup_limits import StartupLimits
from workbench.check.stretches import (
    on_longest_call,
    on_longest_stretches,
    on_stretch,
    with_literals_cut,
    with_stretches,
)
from workbench.check.tensor_cores import with_way_to_accept
from workbench.check.timing.budget import Budget
from workbench.check.timing.first_look import FirstTry, first_try
from workbench.check.verdict import judge
from workbench.disk import require_room
from workbench.doctor.environment import obstacle, read_environment
from workbench.doctor.libraries import library_obstacle
from workbench.errors import Cancelled
from workbench.findings import FindingsReader
from workbench.guest.messages.stretches import Shortened
from workbench.profile.control import is_live
from workbench.progress import Progress
from workbench.record.check import (
    NOT_CHECKED,
    NOT_RUN,
    SKIPPED,
    Check,
    Judgement,
    port_name,
    region_name,
)
from workbench.record.comparison import Comparison
from workbench.record.sharing.fingerprints import remember_environment
from workbench.record.store import Run
from workbench.scratch import scratch_folder
from workbench.worker import WorkerFailed

LONGEST_LATER_CALL_S = 5.0
VARIED_COST = 5  # times the wait for the captured inputs alone
WHOLE_REPLAYS = 2.5  # in turn: the call, and then the runs that measure its rounding
LONGEST_LEAD_S = 15.0  # beside the program, a first verdict waits for no longer a rerun
NO_ENTRY = (
    "It was made in the middle of its loop, and runs only if the loop starts with the same types. "
    "`apply --write` tries to capture that start, and then makes it again."
)
CHAOTIC = (
    " Over more rounds, rounding alone moves the original's result as much as the port does, so "
    "the patched program's numbers may differ too."
)


class PortEvaluator:
    """It saves each check that it returns."""

    def __init__(
        self, run: Run, reader: FindingsReader, options: CheckOptions, progress: Progress
    ) -> None:
        self._observations: dict[Region, Observation | str] = {}
        self._falling_back: set[tuple[Region, str]] = set()  # whose whole ports did
        self._run = run
        self._reader = reader
        self.options = options
        self.progress = progress
        self.jobs = Jobs(run, options, progress, self.seconds_in)
        self._compared: dict[str, set[Path]] = {}  # the calls, by the port's file
        self._uncut: set[str | None] = set()  # the ports' files, for which no stretch can stand
        self._twins: dict[tuple[str, str], Port | None] = {}  # by library and stretch
        self.obstacle = functools.cache(lambda name: library_obstacle(name, options.python))
        remember_environment(run)

    def seconds_in(self, region: Region) -> float | None:
        return self._reader.ranker.region_seconds(self._reader.profile_reader.read(), region)

    def largest_array(self, region: Region) -> float:
        """That it was seen to take or make. With no statement watched, there is no telling."""
        seen, facts = self._observations.get(region), self._run.facts(region)
        if not (facts and isinstance(seen, Observation)):
            return math.inf
        scopes = (scope for each in seen.statements for scope in each.scopes.values())
        return largest_array([*facts.values, *all_values(*scopes)])

    def draft(self, location: str, region: Region, library: str, in_parts: bool = True) -> Check:
        """`location` is the hotspot's. Unless `in_parts`, one that needs outlining has no port."""
        check = Check(location, library, region, NOT_CHECKED)
        is_near = self._is_near(region)
        if (
            (self.jobs.lacks_entry(region) and (is_near or not is_live(self._run)))
            or (is_near and self.jobs.missed_long_call(region))
            or self.jobs.cannot_go_on(region)
        ):
            self.jobs.see_entry(region)
        capture = self.jobs.capture_of(region)
        # Inputs that could not be saved may still have been described.
        facts = self._run.facts(region) if isinstance(capture, str) else capture.facts
        if facts is None:
            return self._declined(check, _at_start(region, str(capture)))
        self.progress.detail(f"Writing the {library} port of {region_name(region)}")
        try:
            port = self._generate(library, self._reader.project, facts, in_parts)
            source = save_port(self._run, region, port)
        except Declined as declined:
            if not in_parts:
                return check
            return self._declined(replace(check, blockers=declined.blockers), declined.refusal)
        except NameClash as clash:
            return self._declined(check, _at_start(region, str(clash)))
        except Cancelled:
            raise
        except Exception as fault:  # a fault in one generator must not cost the other ports
            require_room(self._run.folder, str(fault))
            declined_by_us = Declined.for_fault(region.file, region.first_line, fault)
            return self._declined(check, declined_by_us.refusal)
        return self.admit(replace(check, port=port, source=source, blockers=port.blockers))

    def _is_near(self, region: Region) -> bool:
        """To the program's start, so that a rerun as far as that is soon over."""
        return self.program_s() - (self.seconds_in(region) or 0.0) < LONGEST_LEAD_S

    def _generate(
        self, library: str, project: Project, facts: RegionFacts, in_parts: bool = True
    ) -> Port:
        """The whole region if that can be done, or else the parts of it that can."""
        if slowdown := read_environment(self.options.python).driver.float64_slowdown:
            facts = replace(facts, float64_slowdown=slowdown)
        facts = replace(facts, falls_back=(facts.region, library) in self._falling_back)
        try:
            with self.progress.interrupting():
                return registry.generate(library, project, facts)
        except Declined as whole:
            if library not in registry.OUTLINED or whole.is_final or not in_parts:
                raise
            try:
                if isinstance(observation := self._observe(facts.region), str):
                    raise Declined(facts.region.file, facts.region.first_line, observation)
                with self.progress.interrupting():
                    return registry.outline(library, project, facts, observation)
            except Declined as parts:
                raise whole.also_in_parts(parts) from None

    def in_batches(self, check: Check) -> Check:
        """Another draft for one that fell back, which leaves Python only the rounds that do."""
        if (key := (check.region, check.library)) in self._falling_back:
            return check
        self._falling_back.add(key)
        self._twins.clear()
        draft = self.draft(check.hotspot, check.region, check.library)
        if draft.port is None:  # the first says more
            self._run.save_check(check)
        return draft if draft.port else check

    def _observe(self, region: Region) -> Observation | str:
        """Once, for all the libraries. Or why it cannot be done."""
        if region not in self._observations:
            self._observations[region] = self._watch_statements(region)
        return self._observations[region]

    def _watch_statements(self, region: Region) -> Observation | str:
        job = self.jobs.stretched(region)
        if isinstance(job := job if isinstance(job, Job) else self.jobs.whole(region), str):
            return job
        if job.stretches and job.stretches.lead.is_guessed:  # it has no loop to leave early
            job = on_longest_stretches(job)
        self.progress.say(f"Watching the statements of {region_name(region)}")
        try:
            statements = observe(job)
        except WorkerFailed as failure:
            return f"its statements could not be watched: {failure}"
        shares = self._reader.ranker.line_shares(self._reader.profile_reader.read(), region)
        return Observation(statements, tuple(self._run.source_files()), shares)

    def admit(self, check: Check) -> Check:
        """It stays `NOT_CHECKED` if nothing keeps its port from being checked here."""
        assert check.port is not None
        if isinstance(capture := self.jobs.capture_of(check.region), str):
            step = f"Check the whole program with `{self._command('apply')} --unverified --verify`."
            return self._unverified(check, capture, step)
        if why_not := obstacle(
            check.port.requires, check.port.device == "gpu", self.options.python
        ):
            command = self._command("check")
            step = (
                f"Then run `{command}`. On another machine, copy the run and the project, and run "
                f"`{command} --project DIR`."
            )
            return self._unverified(check, f"{NOT_RUN} {why_not}.", step)
        return self._saved(check)

    def skip(self, check: Check, why: str, flags: str) -> Check:
        step = f"`{self._command('check')} {flags}` runs it."
        return self._unverified(check, f"{SKIPPED} {why}.", step)

    def cannot_run(self, unwritten: Check, why_not: str) -> Check:
        flag = f"--with {unwritten.library}"
        step = f"Then run `{self._command('check')}`. `{flag}` writes the port anyway."
        return self._unverified(unwritten, f"{NOT_RUN} {why_not}.", step)

    def first_try(self, check: Check, gain_to_beat: float) -> FirstTry | None:
        """For an admitted port."""
        assert check.port is not None
        if check.port.mode != "function" or isinstance(
            job := self._job_for(check.port, check), str
        ):
            return None
        self.progress.say(f"Trying the {port_name(check)}")
        return first_try(*self._with_literals_cut(job, self._candidate(check)), gain_to_beat)

    def check(
        self,
        check: Check,
        budget: Budget,
        timing_s: float = math.inf,
        candidate: Candidate | None = None,
    ) -> Check:
        """For an admitted port. `candidate` is for one whose file is not in the run."""
        assert check.port is not None and check.source is not None
        if isinstance(job := self._job_for(check.port, check), str):
            return self._unverified(check, job)
        self._compared[check.source] = {*job.capture.call_paths}
        candidate = candidate or self._candidate(check)
        self.progress.say(f"Comparing the {port_name(check)}")
        cut_job, cut_candidate = self._with_literals_cut(job, candidate)
        found = compare(cut_job, cut_candidate)
        is_doubtful = cut_job.stretches and cut_job.stretches.lead.loosens_solver
        if found.correct is False and is_doubtful and (both := self._at_both_ends(job, candidate)):
            found = both
        elif found.correct is False and (is_doubtful or cut_candidate.is_renumbered):
            self._uncut.add(check.source)  # only the program's own calls can reject it
            return self.check(check, budget, timing_s, candidate)
        elif found.correct is None and cut_job.stretches and not cut_job.stretches.lead.keeps_whole:
            if found.mismatches:  # rounding explains them, and they grow with every round
                found = next(self._on_fewer_rounds(job, candidate), found)
            elif job.capture.is_mid_call and self._starts_afresh(check.region, found):
                return self.check(check, budget, timing_s, candidate)
            else:  # its first output may come later
                found = self._on_more_rounds(job, candidate, budget) or found
        check = replace(check, comparison=found)
        if found.correct is not None or timing_s == math.inf:
            check = examine(self._run, cut_job, check, cut_candidate, budget, timing_s)
        return self.judged(check)

    def _starts_afresh(self, region: Region, found: Comparison) -> bool:
        """A loop that fills an array changes nothing in the rounds that it had already made."""
        return not found.fallbacks and self._is_near(region) and self.jobs.see_entry(region)

    def _at_both_ends(self, job: Job, candidate: Candidate) -> Comparison | None:
        """Right solvers part on their way, and meet again at the program's own tolerance.

        So the varied inputs are compared on their first steps, and only one call is made whole.
        """
        assert job.stretches
        for stretch in job.stretches.lead.fewer[-1:]:
            if (
                start := compare(*self._with_literals_cut(on_stretch(job, stretch), candidate))
            ).correct:
                self.progress.say("It differs at a looser tolerance, so comparing a whole call")
                whole = compare(on_longest_call(job), candidate, vary=False)
                return with_later(start, whole, "a whole call") if whole.correct else whole
        return None

    def _on_more_rounds(self, job: Job, candidate: Candidate, budget: Budget) -> Comparison | None:
        """On ever longer stretches and then the whole call, until one tells or time is short."""
        assert job.stretches
        lead, found = job.stretches.lead, None
        longer = [each for each in (lead.long, *lead.longer) if each and each != lead.short]
        for each in (*(on_stretch(job, each) for each in longer), replace(job, stretches=None)):
            if not budget.affords(replays_s(each) / 2):
                break
            cut_job, cut_candidate = self._with_literals_cut(each, candidate)
            if each.stretches and (not cut_job.stretches or (found and found.fallbacks)):
                continue
            self.progress.say("That told nothing, so comparing more rounds")
            vary = budget.affords(VARIED_COST * replays_s(each))
            found = compare(cut_job, cut_candidate, vary=vary)
            if found.correct is False and cut_candidate.is_renumbered:
                found = None
            elif found.correct is not None or found.mismatches:
                break
        return found

    def _on_fewer_rounds(self, job: Job, candidate: Candidate) -> Iterator[Comparison]:
        """Those that tell, on ever shorter stretches."""
        for stretch in job.stretches.lead.fewer if job.stretches else ():
            self.progress.say("Rounding alone moves its result, so comparing fewer rounds")
            cut_job, cut_candidate = self._with_literals_cut(on_stretch(job, stretch), candidate)
            if not cut_job.stretches:
                continue
            found = compare(cut_job, cut_candidate)
            if found.correct or (found.correct is False and not cut_candidate.is_renumbered):
                yield replace(found, summary=found.summary + CHAOTIC * found.correct)

    def _job_for(self, port: Port, check: Check) -> Job | str:
        """A user's port may hold its own copy of a count, and a library's speed is its own."""
        jobs, is_cut = self.jobs, port.mode == "function" and check.source not in self._uncut
        job = jobs.stretched(check.region) if is_cut else jobs.whole(check.region)
        return job if isinstance(job, str) else replace(job, is_beside=is_live(self._run))

    def _candidate(self, check: Check) -> Candidate:
        assert check.port is not None and check.source is not None
        return Candidate(check.port, self._run.path(check.source))

    def with_later_calls(self, check: Check, vary: bool = False) -> Check:
        """Also compare a port on the calls that were captured after its check began."""
        assert check.port is not None and check.source is not None and check.comparison is not None
        first, capture = self.jobs.whole(check.region), self.jobs.capture_of(check.region)
        if isinstance(first, str) or isinstance(capture, str):
            return check
        seen = self._compared.setdefault(check.source, {*first.capture.call_paths})
        known = dict(zip(capture.call_paths, capture.facts.calls, strict=True))
        known |= rounds_like_entry(self._run, check.region)
        if not (later := {path: call for path, call in known.items() if path not in seen}):
            return check
        comparison = check.comparison
        self.progress.say(f"Comparing the {check.library} port on later calls")
        capture = Capture(replace(capture.facts, calls=tuple(later.values())), tuple(later))
        with scratch_folder(self._run.folder) as scratch:
            job = replace(first, capture=capture, scratch=scratch)
            for found in self._on_later_calls(check, job, vary):
                comparison = with_later(check.comparison, found)
                if found.correct is not None or not found.mismatches:
                    break
        seen.update(later)
        return self.judged(replace(check, comparison=comparison))

    def with_whole_call(self, check: Check, left_s: float) -> Check:
        """A port that was compared on less data also takes all of it once, if there is time."""
        assert check.port is not None and check.comparison is not None
        job = self._job_for(check.port, check)
        if isinstance(job, str) or not (job.stretches and (whole := job.stretches.lead.all_data)):
            return check
        whole = replace(whole, seconds=min(whole.seconds, job.region_s or math.inf))
        job, candidate = self._with_literals_cut(on_stretch(job, whole), self._candidate(check))
        if job.is_beside or not job.stretches or WHOLE_REPLAYS * whole.seconds > left_s:
            return check
        self.progress.say(f"Comparing the {port_name(check)} on all of the data")
        found = compare(job, candidate, vary=False)
        if not found.fallbacks:  # or else it would never run in the program
            found = with_later(check.comparison, found, WHOLE)
        return self.judged(replace(check, comparison=found))

    def _on_later_calls(self, check: Check, whole: Job, vary: bool) -> Iterator[Comparison]:
        """On ever fewer rounds, in case rounding alone moves the result."""
        assert check.port is not None
        cut = self._job_for(check.port, check)
        lead = cut.stretches.lead if isinstance(cut, Job) and cut.stretches else Shortened()
        is_cut = check.port.mode == "function" and check.source not in self._uncut
        for hint in (lead.short, *lead.fewer):
            job = (
                with_stretches(whole, hint, False) if is_cut and not lead.loosens_solver else whole
            )
            assert isinstance(job, Job)
            job, candidate = self._with_literals_cut(job, self._candidate(check))
            calls = (job.stretches.compared if job.stretches else whole.capture).facts.calls
            if any((call.elapsed_s or math.inf) > LONGEST_LATER_CALL_S for call in calls):
                return
            yield compare(job, candidate, vary=vary)

    def _with_literals_cut(self, job: Job, candidate: Candidate) -> tuple[Job, Candidate]:
        """The job's capture is then the one to time."""

        def generate(project: Project, stretch: str) -> Port | None:
            if (key := (candidate.port.library, stretch)) not in self._twins:
                with contextlib.suppress(Exception):  # the whole calls are then used
                    self._twins[key] = self._generate(key[0], project, job.capture.facts)
            return self._twins.setdefault(key, None)

        shared = self.jobs.whole(job.capture.facts.region)
        assert isinstance(shared, Job)
        project = self._reader.project
        job, candidate = with_literals_cut(job, candidate, project, generate, shared.scratch)
        return replace(job, capture=job.stretches.timed) if job.stretches else job, candidate

    def judged(self, check: Check) -> Check:
        """By the program's times as they are now: it may still be running."""
        assert check.port is not None and check.comparison is not None
        port, times = check.port, self._program_times(check)
        check = replace(check, judgement=judge(port, check.comparison, check.measurement, *times))
        if check.judgement.speedup and is_live(self._run):
            reason = f"{check.judgement.reason} That is for its {units.seconds(times[1])} so far."
            check = replace(check, judgement=replace(check.judgement, reason=reason))
        if (
            check.judgement.verdict == "keep"
            and port.mode == "function"
            and self.jobs.lacks_entry(check.region)
        ):
            reason = f"{check.judgement.reason} {NO_ENTRY}"
            check = replace(check, judgement=replace(check.judgement, reason=reason))
        if check.judgement.verdict == "reject" and TENSOR_CORES_RULE in port.rules:
            check = with_way_to_accept(check)
        return self._saved(check)

    def prediction(self, check: Check) -> Prediction:
        assert check.measurement is not None
        return predict(check.measurement, *self._program_times(check))

    def program_s(self) -> float:
        """So far, and without the time that capturing took."""
        wall_s = self._run.info().target.wall_s or self._reader.profile_reader.read().elapsed_s
        return wall_s - capture_overhead_s(self._run)

    def _program_times(self, check: Check) -> tuple[float | None, float, RegionFacts, float | None]:
        capture, region_s = self.jobs.capture_of(check.region), self.seconds_in(check.region)
        assert isinstance(capture, Capture) and check.port is not None
        overlap = None
        if check.port.mode == "function" and StartupLimits.of(self._run).allow_warming:
            profile = self._reader.profile_reader.read()
            overlap = self._reader.ranker.gil_free_share(profile, check.region)
        return region_s, max(self.program_s(), region_s or 0.0), capture.facts, overlap

    def _command(self, name: str) -> str:
        return f"gpubench {name} {shlex.quote(self._run.shown_folder)}"

    def _declined(self, check: Check, refusal: Refusal) -> Check:
        reason = f"Declined at {refusal.file}:{refusal.line}: {refusal.reason}"
        return self._unverified(replace(check, declined=refusal), reason)

    def _unverified(self, check: Check, reason: str, next_step: str | None = None) -> Check:
        return self._saved(replace(check, judgement=Judgement("unverified", reason, next_step)))

    def _saved(self, check: Check) -> Check:
        self._run.save_check(check)
        return check


def _at_start(region: Region, reason: str) -> Refusal:
    return Refusal(region.file, region.first_line, reason)
