"""Capture and check beside the profiled run, so that nobody waits for its end or a rerun."""

import collections
import contextlib
import functools
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import psutil

from ports.facts import Region
from workbench.check.capture import request_live_capture, saved_capture
from workbench.check.choice import libraries_for, worth_checking
from workbench.check.evaluator import LONGEST_LEAD_S
from workbench.check.job import CheckOptions
from workbench.check.pipeline import Checker
from workbench.check.regions import Regions, regions_of
from workbench.doctor.libraries import library_obstacle
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader
from workbench.profile.control import is_live
from workbench.progress import Progress
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.findings import Findings
from workbench.record.hotspot import Hotspot
from workbench.record.profile import Profile
from workbench.record.store import Run

Choice = Callable[[Findings], Sequence[Hotspot]]

POLL_S = 0.5
POLL_SHARE = 0.02  # of the time so far, for a long job
READING_SHARE = 0.05  # of a core, which the program and the checks need more
SHORT_PROGRAM_S = 3.0  # a rerun of one costs little, and sees every call
NEXT_CALL_S = 1.0  # a function that is not called again this soon is in a long call
STEADY_S = 1.5
LONG_ROUND_S = 3.5  # with no call or round to capture in this time, a rerun gets the start
PATIENCE_S = 6.0  # for the best region's capture, when another's is there
LONG_JOB_S = 45.0  # from here on, the checks no longer wait for a free core
OVERTAKING = 1.5  # times the time of the hotspot that is being raced
FREE_CORE = 0.75
SPARE_BYTES = 1 << 30
NICENESS = 5
GPU_LIBRARIES = ("cupy", "torch", "jax", "tensorflow", "cudf", "cuml", "warp")


def follow(run: Run, options: CheckOptions, progress: Progress) -> None:
    """Check a live run's hotspots until it ends, with no rerun. Give it a thread of its own."""
    options = replace(options, rerun=False)
    with Checker(run, options, progress) as checker:
        with capturing(run, options, worth_checking, None):
            raced = check_beside(run, checker, worth_checking)
        for hotspot in worth_checking(FindingsReader(run).read()):
            if hotspot.location in raced:
                checker.race(hotspot, beside=True)


@contextlib.contextmanager
def capturing(
    run: Run, options: CheckOptions, choose: Choice, libraries: Sequence[str] | None
) -> Iterator[None]:
    """Meanwhile, ask the program for the inputs of each hotspot as soon as it shows."""
    over = threading.Event()
    requests = _Requests(run, options, libraries)

    def ask() -> None:
        for findings in _snapshots(run, requests.reader, over):
            if findings.profile.elapsed_s > SHORT_PROGRAM_S * options.rerun:
                with contextlib.suppress(WorkbenchError, OSError):  # the check says what is wrong
                    requests.renew(findings, choose(findings))

    follower = threading.Thread(target=ask)
    follower.start()
    try:
        yield
    finally:
        over.set()
        follower.join()


def check_beside(
    run: Run,
    checker: Checker,
    choose: Choice,
    libraries: Sequence[str] | None = None,
    after_race: Callable[[], None] = lambda: None,
) -> set[str]:
    """Until the program ends, or the checker's progress is cancelled. Give it a thread of its own.

    A hotspot is raced once it is steady and captured, and again whenever the run has doubled or
    another of its regions is captured. Returns the locations of those that were.
    """
    os.nice(NICENESS)  # on Linux, only this thread and the workers that it starts
    reader, first_seen = FindingsReader(run), dict[str, float]()
    raced_at: dict[tuple[str, bool, int], float] = {}
    for findings in _snapshots(run, reader, checker.progress.cancelled):
        now = findings.profile.elapsed_s
        with contextlib.suppress(WorkbenchError, OSError):  # that is met again at the end
            hotspots = choose(findings) if now > SHORT_PROGRAM_S else ()
            first_seen = {hotspot.location: now for hotspot in hotspots} | first_seen
            passes = (False,) if libraries else (True, False)
            for until_good, hotspot in itertools.product(passes, hotspots):
                regions = regions_of(run, reader, hotspot)
                every = (regions.own, *regions.loops, *regions.drivers)
                key = hotspot.location, until_good, _count_captured(run, every)
                if now < 2 * raced_at.get(key, 0.0):
                    continue
                seen_s = now - first_seen[hotspot.location]
                if seen_s < STEADY_S or not (is_live(run) and _has_room(findings.profile)):
                    break
                if seen_s > LONG_ROUND_S and (region := _in_long_call(run, reader, regions)):
                    with checker.progress.until(_Overtaking(reader, choose, hotspot, set())):
                        checker.capture_start(region)
                if not _is_captured(run, regions, seen_s > PATIENCE_S):
                    if until_good and hotspot is not hotspots[0]:  # the first may get a better port
                        continue
                    break  # a lesser hotspot may be inside this one's port
                raced = {location for location, *_ in raced_at}
                is_overtaken = _Overtaking(reader, choose, hotspot, raced, _news(run, regions))
                raced_at[key] = now
                with checker.progress.until(is_overtaken):
                    checker.race(hotspot, libraries, beside=True, until_good=until_good)
                if is_overtaken.has_happened:
                    raced_at[key] = 0.0
                    checker.give_way(hotspot)
                    break
                after_race()
                checker.see_entries()
    return {location for location, *_ in raced_at}


class _Overtaking:
    """Whether a hotspot that has not been raced is now far larger, as when setting up is over.

    Or whether there is `news` of a better region.
    """

    def __init__(
        self,
        reader: FindingsReader,
        choose: Choice,
        hotspot: Hotspot,
        raced: set[str],
        news: Callable[[], bool] = bool,
    ) -> None:
        self._reader, self._choose, self._raced = reader, choose, raced
        self._location, self._news = hotspot.location, news
        self._due = time.monotonic() + STEADY_S
        self.has_happened = False

    def __call__(self) -> bool:
        if not self.has_happened and time.monotonic() > self._due:
            findings = self._reader.read()
            times = {f.hotspot.location: f.hotspot.time_s or 0.0 for f in findings.hotspots}
            others = (h.location for h in self._choose(findings) if h.location not in self._raced)
            largest_s = max((times.get(location, 0.0) for location in others), default=0.0)
            is_larger = largest_s > OVERTAKING * times.get(self._location, math.inf)
            self.has_happened = is_larger or self._news()
            self._due = time.monotonic() + max(STEADY_S, POLL_SHARE * findings.profile.elapsed_s)
        return self.has_happened


def _snapshots(run: Run, reader: FindingsReader, over: threading.Event) -> Iterator[Findings]:
    began, costs = time.monotonic(), collections.deque([0.0], maxlen=3)
    while is_live(run):
        with contextlib.suppress(WorkbenchError, OSError):
            before = time.thread_time()
            findings = reader.read()
            costs.append(time.thread_time() - before)
            yield findings
        now = time.monotonic()
        wake_at = now + max(POLL_SHARE * (now - began), min(costs) / READING_SHARE)
        while not over.wait(POLL_S) and time.monotonic() < wake_at and is_live(run):
            pass
        if over.is_set():
            return


class _Requests:
    def __init__(self, run: Run, options: CheckOptions, libraries: Sequence[str] | None) -> None:
        self.reader = FindingsReader(run)
        self._run, self._options, self._libraries = run, options, libraries
        self._asked_at: dict[Region, float] = {}
        self._obstacle = functools.cache(lambda name: library_obstacle(name, options.python))

    def renew(self, findings: Findings, hotspots: Sequence[Hotspot]) -> None:
        now, run = findings.profile.elapsed_s, self._run
        for finding in (each for each in findings.hotspots if each.hotspot in hotspots):
            if self._libraries or not all(map(self._obstacle, libraries_for(finding, True))):
                regions = regions_of(run, self.reader, finding.hotspot)
                for region in self._wanted(regions, finding.checks, now):
                    if region not in self._asked_at:
                        self._asked_at[region] = now
                        request_live_capture(run, region, self._options)

    def _wanted(self, regions: Regions, checks: Sequence[Check], now: float) -> list[Region]:
        """Each costs the program a pause to save its inputs, so the second best waits its turn."""

        def is_late(region: Region, after_s: float) -> bool:
            facts = self._run.facts(region)
            is_timed = facts and facts.mean_call_s
            return not is_timed and now - self._asked_at.get(region, now) > after_s

        def is_missing(region: Region) -> bool:
            """Or its ports have come to nothing so far."""
            tried = [c for c in checks if c.region == region and c.judgement != NOT_CHECKED]
            if tried and (any(c.declined for c in tried) or not any(c.measurement for c in tried)):
                return True
            return is_late(region, PATIENCE_S / 2) and not saved_capture(self._run, region)

        saved_capture(self._run, regions.own)  # which brings its facts up to date
        wanted = [regions.own]
        is_long = regions.own.kind == "function" and is_late(regions.own, NEXT_CALL_S)
        for chain in (regions.drivers, regions.loops if is_long or is_missing(regions.own) else ()):
            wanted += [r for n, r in enumerate(chain) if not n or is_missing(chain[n - 1])]
        return wanted


def _count_captured(run: Run, regions: Sequence[Region]) -> int:
    return sum(saved_capture(run, region) is not None for region in regions)


def _news(run: Run, regions: Regions) -> Callable[[], bool]:
    """Of a driver's capture, for a helper that is raced only for want of one."""
    is_awaited = regions.is_driven and not _count_captured(run, regions.drivers)
    return lambda: is_awaited and _count_captured(run, regions.drivers) > 0


def _is_captured(run: Run, regions: Regions, will_settle: bool) -> bool:
    own = [regions.own, *regions.loops]
    if will_settle:
        return any(saved_capture(run, region) for region in (*own, *regions.drivers))
    if regions.is_driven:
        return saved_capture(run, regions.drivers[0]) is not None
    capture = saved_capture(run, regions.own)
    if capture and (capture.facts.mean_call_s or not regions.loops):
        return True
    return any(saved_capture(run, region) for region in regions.loops)


def _in_long_call(run: Run, reader: FindingsReader, regions: Regions) -> Region | None:
    """The region to try first, if it is running and has had no moment at which to be captured."""
    if _is_captured(run, regions, False):
        return None
    region = regions.drivers[0] if regions.is_driven else regions.own
    profile, ranker = reader.profile_reader.read(), reader.ranker
    if any(
        each.seconds and each.role != "main" for w in profile.windows[-1:] for each in w.threads
    ):
        return None  # only a whole rerun shows how many calls go side by side
    lately = (profile.elapsed_s - LONG_ROUND_S, profile.elapsed_s)
    is_running = (ranker.region_seconds(profile, region, lately) or 0.0) > LONG_ROUND_S / 4
    is_near = profile.elapsed_s - (ranker.region_seconds(profile, region) or 0.0) < LONGEST_LEAD_S
    return region if is_running and (is_near or not _is_captured(run, regions, True)) else None


def _has_room(profile: Profile) -> bool:
    """The program must not run out of memory, on the host or on its GPU, for a check's sake."""
    if not profile.gauges or any(frame.library in GPU_LIBRARIES for frame in profile.frames):
        return False
    reading = profile.gauges[-1]
    if any(device.own_used_bytes for device in reading.devices):
        return False
    if psutil.virtual_memory().available < SPARE_BYTES + 2 * (reading.host_rss_bytes or 0):
        return False
    free_cores = len(os.sched_getaffinity(0)) - (reading.host_cpu_percent or 0.0) / 100
    return free_cores > FREE_CORE or profile.elapsed_s > LONG_JOB_S
