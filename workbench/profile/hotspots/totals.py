"""Running totals of wall time by route, so that following a long run costs only what is new."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from workbench.profile.hotspots.routes import Route, route_of, under_main_thread
from workbench.profile.hotspots.wall_time import charge_window
from workbench.record.profile import Frame, Profile, Window


class Total(NamedTuple):
    route: Route
    seconds: float  # of one rank's wall time
    waiting: bool
    in_child: bool
    rank: int | None


class _Circumstances(NamedTuple):
    under: int | None  # the main thread's route
    waiting: bool
    in_child: bool
    rank: int | None


class RouteTable:
    """The route of each of a profile's stacks. Many stacks share one."""

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self.by_stack: list[int] = []
        self._numbers: dict[Route, int] = {}

    def extend(self, profile: Profile) -> None:
        for stack in profile.stacks[len(self.by_stack) :]:
            route = route_of([profile.frames[index] for index in stack])
            if route not in self._numbers:
                self._numbers[route] = len(self.routes)
                self.routes.append(route)
            self.by_stack.append(self._numbers[route])

    def awaits_workers(self, stack: int) -> bool:
        return self.routes[self.by_stack[stack]].awaits_workers

    def has_own_code(self, stack: int) -> bool:
        return bool(self.routes[self.by_stack[stack]].steps)


class Totals:
    def __init__(self, table: RouteTable) -> None:
        self._table = table
        self._wall_s: dict[_Circumstances, dict[int, float]] = defaultdict(_sums)
        self._busy_s = _sums()  # by route, in the windows that measured the GIL
        self._gil_s = _sums()

    def add(self, window: Window, weight: float = 1.0) -> None:
        table = self._table
        for charge in charge_window(window, table.awaits_workers, table.has_own_code):
            under = None if charge.under is None else table.by_stack[charge.under]
            key = _Circumstances(under, charge.waiting, charge.in_child, window.rank)
            self._add_seconds(self._wall_s[key], charge.seconds, charge.scale * weight)
        for thread in window.threads:
            if thread.gil_s is not None:
                self._add_seconds(self._busy_s, thread.seconds, 1.0)
                self._add_seconds(self._gil_s, thread.gil_s, 1.0)

    def __iter__(self) -> Iterator[Total]:
        routes = self._table.routes
        for (under, waiting, in_child, rank), by_route in self._wall_s.items():
            for number, seconds in by_route.items():
                route = routes[number]
                if under is not None:
                    route = under_main_thread(route, routes[under])
                yield Total(route, seconds, waiting, in_child, rank)

    def gil_evidence(self) -> dict[Frame, tuple[float, float]]:
        """For each of the user's lines with no frame below it: seconds busy, and with the GIL."""
        evidence: dict[Frame, tuple[float, float]] = {}
        if not self._gil_s:  # as in a Python that has no GIL
            return evidence
        for number in self._busy_s.keys() | self._gil_s.keys():
            route = self._table.routes[number]
            if route.steps and route.library is None:
                busy_s, gil_s = evidence.get(frame := route.steps[-1].frame, (0.0, 0.0))
                busy_s += self._busy_s.get(number, 0.0)
                evidence[frame] = (busy_s, gil_s + self._gil_s.get(number, 0.0))
        return evidence

    def _add_seconds(self, sums: dict[int, float], seconds: dict[int, float], scale: float) -> None:
        by_stack = self._table.by_stack
        for stack, value in seconds.items():
            sums[by_stack[stack]] += value * scale


def _sums() -> dict[int, float]:
    return defaultdict(float)
