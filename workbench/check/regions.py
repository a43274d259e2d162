"""The regions that could be ported for a hotspot."""

from dataclasses import dataclass, replace

from ports.facts import Region
from ports.source.project import name_in_package
from ports.source.regions import entering_regions, inner_regions, straight_run, wider_regions
from workbench.check.capture import saved_capture
from workbench.findings import FindingsReader
from workbench.profile.ranking import SOLE_SHARE
from workbench.record.hotspot import Hotspot
from workbench.record.store import Run

MOST_DRIVERS = 2
TOO_BRIEF_S = 20e-6  # entering a port takes about as long
TOO_BRIEF_FOR_LOOPS_S = 2e-3  # of a call; its loops are briefer still


@dataclass(frozen=True)
class Regions:
    own: Region
    loops: tuple[Region, ...] = ()  # hot inside it, outermost first
    drivers: tuple[Region, ...] = ()  # those that enter it again and again, best first
    is_driven: bool = False  # a driver is the one to try first
    needs_driver: bool = False  # ... and the only one
    whole: Region | None = None  # a function for which its loop stands in, to save time


def regions_of(run: Run, reader: FindingsReader, hotspot: Hotspot) -> Regions:
    """In an installed package, a port can only stand in for a whole function."""

    def portable(regions: tuple[Region, ...]) -> tuple[Region, ...]:
        whole = (
            reader.region_at(r.file, r.first_line) if name_in_package(r.file) else r
            for r in regions
        )
        return tuple(region for region in dict.fromkeys(whole) if region != found.own)

    found = _regions_of(run, reader, hotspot)
    if drivers := _sparing_rerun(run, reader, portable(found.drivers)):
        return replace(found, loops=portable(found.loops), drivers=drivers)
    return Regions(found.own, portable(found.loops))


def _regions_of(run: Run, reader: FindingsReader, hotspot: Hotspot) -> Regions:
    """By what is known so far. A hotspot that the user named is tried as it stands."""
    own, profile = reader.region_at(hotspot.file, hotspot.line), reader.profile_reader.read()
    call_s = facts.mean_call_s if (facts := run.facts(own)) else None
    is_brief = call_s and call_s < TOO_BRIEF_FOR_LOOPS_S
    loops = () if is_brief else tuple(inner_regions(reader.project, own, hotspot.line_s))
    drivers = reader.ranker.driving_loops(profile, own)
    # What stops a loop's port mostly stops the next in its function, and less often a callee's.
    outermost = {(loop.file, loop.function): loop for loop in reversed(drivers)}
    drivers = sorted(drivers, key=lambda loop: loop not in outermost.values())[:MOST_DRIVERS]
    callers = [(caller.file, caller.line) for caller in hotspot.callers]
    is_named = any(named.location == hotspot.location for named in run.named_hotspots())
    # A recursion's own port would have to hand its memo back at every level.
    if not (is_named or hotspot.in_workers) and (
        entering := entering_regions(reader.project, own, callers)
    ):
        return Regions(own, loops, (*dict.fromkeys([*drivers[:1], *entering]),), is_driven=True)
    if not (is_named or drivers) and (whole := straight_run(reader.project, own)) != own:
        is_driven = reader.ranker.is_better_driven(profile, own, whole, None)
        return Regions(own, loops, (whole,) * is_driven, is_driven)
    if hotspot.in_workers or not drivers:  # a pool's map is on no stack of its workers
        return Regions(own, loops, tuple(wider_regions(reader.project, own, callers)[:1]))
    if is_named:
        return Regions(own, loops, tuple(drivers))
    is_driven = reader.ranker.is_better_driven(profile, own, drivers[0], call_s)
    return Regions(own, loops, tuple(drivers), is_driven, (call_s or 1.0) < TOO_BRIEF_S)


def _sparing_rerun(
    run: Run, reader: FindingsReader, drivers: tuple[Region, ...]
) -> tuple[Region, ...]:
    """A driver that takes a rerun is left out if the next is at hand, with nearly all its time."""
    if len(drivers) < 2 or run.facts(drivers[0]) or not saved_capture(run, drivers[1]):
        return drivers
    profile = reader.profile_reader.read()
    first_s, second_s = (reader.ranker.region_seconds(profile, each) or 0 for each in drivers[:2])
    return drivers[1:] if second_s > SOLE_SHARE * first_s else drivers
