"""Sums attributed time into one hotspot for each place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from workbench.profile.hotspots.attribution import Site, Spent
from workbench.profile.hotspots.places import Place
from workbench.record.hotspot import Caller, Hotspot, TimeSplit

# NumPy's ways to call a function once for each element or row. In pandas, every way does.
NUMPY_APPLIERS = ("apply_along_axis", "apply_over_axes", "__call__", "fromfunction")


def tally_hotspots(spent: Iterable[Spent], wall_s: float) -> list[Hotspot]:
    tallies: dict[Place, _Tally] = defaultdict(_Tally)
    for each in spent:
        _tally(tallies, each)
    return [tally.hotspot(place, wall_s) for place, tally in tallies.items() if tally.line_s]


class _Tally:
    def __init__(self) -> None:
        self.line_s: dict[int, float] = defaultdict(float)
        self.kind_s: dict[str, float] = defaultdict(float)
        self.library_s: dict[str, float] = defaultdict(float)
        self.call_s: dict[str, float] = defaultdict(float)
        self.caller_s: dict[Site, float] = defaultdict(float)
        self.caller_distance: dict[Site, int] = {}
        self.child_s = 0.0
        self.total_s = 0.0
        self.applied_by: Place | None = None

    def add(self, spent: Spent, sites: Sequence[Site]) -> None:
        self.line_s[sites[-1].line] += spent.seconds
        self.kind_s[spent.kind] += spent.seconds
        self.child_s += spent.seconds * spent.in_child
        if spent.kind == "library" and spent.call:
            self.library_s[spent.call.partition(".")[0]] += spent.seconds
            if "." in spent.call:
                self.call_s[spent.call] += spent.seconds
        callers = (site._replace(entered=None) for site in reversed(sites))
        others = dict.fromkeys(site for site in callers if site.place != sites[-1].place)
        for distance, site in enumerate(others):
            self.caller_s[site] += spent.seconds
            self.caller_distance[site] = min(distance, self.caller_distance.get(site, distance))

    def hotspot(self, place: Place, wall_s: float) -> Hotspot:
        time_s, kind_s = sum(self.line_s.values()), self.kind_s
        callers = sorted(self.caller_s.items(), key=lambda c: (self.caller_distance[c[0]], -c[1]))
        return Hotspot(
            *place,
            share=time_s / max(wall_s, time_s),
            time_s=time_s,
            split=TimeSplit(
                kind_s["python"],
                _largest_first(self.library_s),
                kind_s["import"],
                kind_s["waiting"],
            ),
            line_s=dict(sorted(self.line_s.items())),
            library_call_s=_largest_first(self.call_s),
            callers=tuple(Caller(c.place.function, c.place.file, c.line, s) for c, s in callers),
            in_workers=self.child_s > time_s / 2,
            total_s=self.total_s,
            part_of=self.applied_by and f"{self.applied_by.file}:{self.applied_by.line}",
        )


def _tally(tallies: dict[Place, _Tally], spent: Spent) -> None:
    own = spent.sites[-1].place
    tallies[own].add(spent, spent.sites)
    for place in dict.fromkeys(site.place for site in spent.sites):
        tallies[place].total_s += spent.seconds
    # A function that is applied row by row can be ported only together with the line that does so.
    for depth, site in enumerate(spent.sites[:-1]):
        if _applies_to_rows(site) and site.place != own:
            tallies[site.place].add(spent, spent.sites[: depth + 1])
            tallies[own].applied_by = site.place
            break


def _applies_to_rows(site: Site) -> bool:
    if site.entered is None or site.entered.bare_name == "pipe":
        return False
    in_numpy = site.entered.library == "numpy" and site.entered.bare_name in NUMPY_APPLIERS
    return in_numpy or site.entered.library == "pandas"


def _largest_first(seconds: dict[str, float]) -> dict[str, float]:
    return dict(sorted(seconds.items(), key=lambda item: (-item[1], item[0])))
