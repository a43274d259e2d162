"""Charges each total to one of the user's lines, and says what kind of time it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ports.source.project import Project
from workbench.profile.hotspots.frameless import (
    THREADED_LIBRARIES,
    UNNAMED_LIBRARY,
    CallReader,
    native_lines,
)
from workbench.profile.hotspots.places import Place, parsed_source, place_of
from workbench.profile.hotspots.routes import call_name
from workbench.profile.hotspots.totals import Total, Totals
from workbench.record.profile import Frame

Kind = Literal["python", "library", "import", "waiting"]


class Site(NamedTuple):
    place: Place
    line: int
    entered: Frame | None = None  # the library function through which it reached the next site


@dataclass(frozen=True)
class Spent:
    sites: tuple[Site, ...]  # outermost first; the time is the last one's own
    seconds: float
    kind: Kind
    call: str | None  # dotted name in the library that it ran or waited in
    in_child: bool
    rank: int | None


class Attributor:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._calls = CallReader(project)
        self._places: dict[Frame, Place | None] = {}

    def attribute(self, totals: Totals, uses_numpy: bool) -> Iterator[Spent]:
        native = native_lines(totals.gil_evidence())
        for total in totals:
            steps = [step for step in total.route.steps if self._place(step.frame)]
            if steps and not self._is_our_work(total, steps[-1].frame):
                sites = [self._site(step.frame, step.entered) for step in steps]
                yield self._spent(total, sites, steps[-1].frame, native, uses_numpy)

    def _is_our_work(self, total: Total, frame: Frame) -> bool:
        """A capture is not the program's time. One frame of ours only passes a call on to Numba."""
        return total.route.our_frames > (1 if self._calls.line_calls(frame).jitted else 0)

    def _spent(
        self, total: Total, sites: list[Site], frame: Frame, native: set[Frame], uses_numpy: bool
    ) -> Spent:
        calls, library = self._calls.line_calls(frame), total.route.library
        call = call_name(library) if library else calls.certain
        if calls.jitted and (library is None or library.library == "numba"):
            sites, call = [*sites, Site(calls.jitted, calls.jitted.line)], "numba"
        elif call is None and frame in native:
            # A module that only receives arrays need not import NumPy.
            unnamed = calls.if_native == UNNAMED_LIBRARY
            call = "numpy" if unnamed and uses_numpy else calls.if_native
        elif call is None and total.waiting:
            call = calls.if_blocked
        kind: Kind = "library" if call else "python"
        is_idle = total.waiting and (call or "").partition(".")[0] not in THREADED_LIBRARIES
        if total.route.starting_up:
            kind = "import"
        elif is_idle or (calls.waits and library is None):
            kind = "waiting"
        return Spent(tuple(sites), total.seconds, kind, call, total.in_child, total.rank)

    def _site(self, frame: Frame, entered: Frame | None) -> Site:
        place = self._places[frame]
        assert place is not None
        inside = place.line <= frame.line <= place.last_line
        return Site(place, frame.line if inside else place.line, entered)

    def _place(self, frame: Frame) -> Place | None:
        # A file that is not there yet may be saved by the next time.
        if frame not in self._places and parsed_source(self._project, frame.file):
            self._places[frame] = place_of(frame, self._project)
        return self._places.get(frame)
