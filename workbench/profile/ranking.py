"""Ranks the user's functions and module-level loops by the wall time that they take."""

import difflib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath

from ports.facts import MODULE_LEVEL, Region
from ports.source.project import Project
from ports.source.regions import reads_clock, repeating_regions, seeds_generator
from workbench.errors import WorkbenchError
from workbench.profile.hotspots.attribution import Attributor, Site, Spent
from workbench.profile.hotspots.places import Place, function_place, parsed_source, place_at
from workbench.profile.hotspots.tally import tally_hotspots
from workbench.profile.hotspots.totals import RouteTable, Totals
from workbench.profile.notebook import cell_at, notebook_of, script_line
from workbench.record.hotspot import Hotspot
from workbench.record.profile import Profile

During = tuple[float, float] | None

GIL_RELEASING = ("numpy", "scipy")
DRIVEN_SHARE = 0.5  # of a region's time is spent under a loop that drives it
BRIEF_CALL_S = 500e-6  # a port's entry would take much of what is left of such a call
SOLE_SHARE = 0.9  # of its driver's time; with less, what is left in Python limits the gain


class Ranker:
    """Give it successive profiles of one `ProfileReader`: it sums only the new windows."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._attributor = Attributor(project)
        self._table = RouteTable()
        self._whole_run = Totals(self._table)
        self._windows_summed = 0

    def rank(self, profile: Profile, during: During = None) -> list[Hotspot]:
        """Most worth porting first: by their own time, apart from imports."""
        start_s, end_s = during or (0.0, profile.elapsed_s)
        wall_s = min(end_s, profile.elapsed_s) - max(start_s, 0.0)
        spent = self.spent(profile, during)
        if profile.ranks > 1:
            spent = [replace(each, seconds=each.seconds / profile.ranks) for each in spent]
        found = tally_hotspots(spent, wall_s)
        return sorted((_with_cell(hotspot, self._project) for hotspot in found), key=_order)

    def spent(self, profile: Profile, during: During = None) -> list[Spent]:
        self._table.extend(profile)
        totals = self._sum_during(profile, during) if during else self._sum_new(profile)
        uses_numpy = any(frame.library == "numpy" for frame in profile.frames)
        return [each for each in self._attributor.attribute(totals, uses_numpy) if each.seconds > 0]

    def region_seconds(
        self, profile: Profile, region: Region, during: During = None
    ) -> float | None:
        """The wall time inside a region, with its callees and workers. None if never sampled."""
        inside = [each for each in self.spent(profile, during) if _is_inside(each, region)]
        return sum(each.seconds for each in inside) / profile.ranks if inside else None

    def driving_loops(self, profile: Profile, region: Region) -> list[Region]:
        """The loops up the sampled stacks under which most of a region's time is spent.

        The outermost comes first, since it takes in the most helpers and is entered the least.
        Those that read the clock come last.
        """
        inside = [each for each in self.spent(profile) if _is_inside(each, region)]
        loops_at = cache(partial(repeating_regions, self._project))
        seconds = defaultdict[Region, float](float)
        depths: dict[Region, int] = {}
        for each in inside:
            above = itertools.takewhile(lambda site: not _holds(region, site), each.sites)
            loops = [loop for site in above for loop in loops_at(site.place.file, site.line)]
            for depth, loop in enumerate(dict.fromkeys(loops)):
                seconds[loop] += each.seconds
                depths.setdefault(loop, depth)
        enough_s = DRIVEN_SHARE * sum(each.seconds for each in inside)
        found = [loop for loop in seconds if seconds[loop] > enough_s and loop != region]
        return sorted(found, key=lambda r: (reads_clock(self._project[r.file], r), depths[r]))

    def is_better_driven(
        self, profile: Profile, region: Region, driver: Region, call_s: float | None
    ) -> bool:
        """Whether to port `driver` in the place of a region whose calls take `call_s`."""
        own_s, all_s = (self.region_seconds(profile, each) or 0.0 for each in (region, driver))
        is_brief = call_s is not None and call_s < BRIEF_CALL_S
        has_tasks = any(seeds_generator(self._project[r.file], r) for r in (region, driver))
        return is_brief or has_tasks or own_s < SOLE_SHARE * all_s

    def line_shares(self, profile: Profile, region: Region) -> dict[tuple[str, int], float]:
        """By file and line, the share of a region's time there, with what that line calls."""
        inside = [each for each in self.spent(profile) if _is_inside(each, region)]
        total_s, shares = (
            sum(each.seconds for each in inside),
            defaultdict[tuple[str, int], float](float),
        )
        for each in inside:
            for place in {(site.place.file, site.line) for site in each.sites}:
                shares[place] += each.seconds / total_s
        return dict(shares)

    def gil_free_share(self, profile: Profile, region: Region) -> float:
        """Of the work outside a region, the part during which another thread can run Python."""
        spent = self.spent(profile)
        outside = [each for each in spent if each.kind != "import" and not _is_inside(each, region)]
        free_s = sum(
            each.seconds
            for each in outside
            if each.kind == "waiting" or (each.call or "").partition(".")[0] in GIL_RELEASING
        )
        return free_s / sum(each.seconds for each in outside) if outside else 0.0

    def _sum_new(self, profile: Profile) -> Totals:
        for window in profile.windows[self._windows_summed :]:
            self._whole_run.add(window)
        self._windows_summed = len(profile.windows)
        return self._whole_run

    def _sum_during(self, profile: Profile, during: tuple[float, float]) -> Totals:
        totals = Totals(self._table)
        for window in profile.windows:
            overlap_s = min(window.end_s, during[1]) - max(window.start_s, during[0])
            if overlap_s > 0:
                totals.add(window, overlap_s / (window.end_s - window.start_s))
        return totals


def _is_inside(spent: Spent, region: Region) -> bool:
    return any(_holds(region, site) for site in spent.sites)


def _holds(region: Region, site: Site) -> bool:
    return site.place.file == region.file and region.first_line <= site.line <= region.last_line


def find_hotspot(
    name: str, project: Project, hotspots: Sequence[Hotspot], files: Iterable[str]
) -> Hotspot:
    """The hotspot for a qualified name, FILE:LINE or FILE:NAME, whether or not it was sampled."""
    files = sorted({*files, *(hotspot.file for hotspot in hotspots)})
    file, _, what = _in_script(name, project, files).rpartition(":")
    if file:
        exact = [each for each in files if PurePosixPath(each) == PurePosixPath(file)]
        files = exact or [each for each in files if _same_file(each, file)]
        if not files:
            raise WorkbenchError(f"The run has no file {file}. Name it as the report does.")
    sampled = {Place(h.function, h.file, h.line, h.last_line): h for h in hotspots}
    if what == MODULE_LEVEL:
        places = [place for place in sampled if place.function == what and place.file in files][:1]
    else:
        places = _matching_places(what if file else name, project, files, by_line=bool(file))
    places = [place for place in places if place in sampled] or places
    if len(places) != 1:
        listed = ", ".join(f"{place.file}:{place.line}" for place in places)
        choice = f"could be {listed}" if places else "is no function or statement that was sampled"
        raise WorkbenchError(f"{name} {choice}. Give --hotspot one FILE:LINE.")
    return sampled.get(places[0]) or _with_cell(Hotspot(*places[0]), project)


def _in_script(name: str, project: Project, files: list[str]) -> str:
    """`study.ipynb:3:2`, for line 2 of cell 3, and `study.ipynb:NAME` as places in its script."""
    found = re.fullmatch(r"(.+\.ipynb):(?:(\d+):(\d+)|(\D.*))", name)
    scripts = [file for file in files if found and _same_file(notebook_of(file) or "?", found[1])]
    if not (found and scripts):
        return name
    what = found[4] or script_line(project[scripts[0]].lines, int(found[2]), int(found[3]))
    if what is None:
        raise WorkbenchError(f"{found[1]} has no code cell {found[2]}. They count from 1.")
    return f"{scripts[0]}:{what}"


def _matching_places(name: str, project: Project, files: list[str], by_line: bool) -> list[Place]:
    sources = [source for file in files if (source := parsed_source(project, file))]
    if by_line and name.isdecimal():
        return [place for source in sources if (place := place_at(source, int(name)))]
    places = [function_place(source, *item) for source in sources for item in source.functions]

    def has_tail(place: Place) -> bool:
        module = place.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return f".{module}.{place.function}".endswith(f".{name}")

    if matches := [p for p in places if p.function == name] or list(filter(has_tail, places)):
        return matches
    close = difflib.get_close_matches(name, {place.function for place in places})
    hint = f"Did you mean {' or '.join(close)}?" if close else "Give a name or FILE:LINE."
    raise WorkbenchError(f"The program has no function {name}. {hint}")


def _same_file(in_run: str, given: str) -> bool:
    return f"/{in_run}".endswith(f"/{given}") or given.endswith(f"/{in_run}")


def _with_cell(hotspot: Hotspot, project: Project) -> Hotspot:
    return replace(hotspot, cell=cell_at(hotspot.file, project[hotspot.file].lines, hotspot.line))


def _order(hotspot: Hotspot) -> tuple[float, bool, str, int]:
    worth_s = (hotspot.time_s or 0.0) - hotspot.split.import_s
    return -round(worth_s, 6), hotspot.part_of is not None, hotspot.file, hotspot.line
