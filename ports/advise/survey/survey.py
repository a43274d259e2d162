"""Split a hotspot's time among the kinds of work, and answer the rules' questions about it."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ports.advise.advice import Evidence
from ports.advise.survey import loops
from ports.advise.survey.source_analysis import analyse_source
from ports.advise.survey.steps import Step, own_lines
from ports.advise.survey.type_guesses import imported_packages, values_in
from ports.advise.survey.vocabulary import FRAMEWORKS, Work, package_work
from ports.facts import Value
from ports.source.project import Project

ASSUMED_TRIPS = 20  # of each loop, where no sample says which line is hot


@dataclass(frozen=True)
class Site:
    """One call in the hotspot or its helpers."""

    step: Step
    call: ast.Call
    name: str  # dotted where the imports tell, else the bare function or method name

    def __str__(self) -> str:
        return f"{self.name} at {self.step.source.path}:{self.call.lineno}"


class Survey:
    def __init__(self, project: Project, evidence: Evidence) -> None:
        self.evidence = evidence
        self.source = project[evidence.region.file]
        analysis = analyse_source(project, evidence)
        self.steps, self.works, self.callers = analysis.steps, analysis.works, analysis.callers
        self.all_tiny = analysis.all_tiny
        self.weights = _weigh(self.steps, evidence.line_s)
        self.shares = self._split_time()

    @functools.cached_property
    def sites(self) -> list[Site]:
        """Every call, those on the hottest lines first."""
        return [
            Site(step, call, name)
            for step in sorted(self.steps, key=lambda step: -self.weights[step])
            for call, name in zip(step.calls, step.callees, strict=True)
        ]

    @property
    def imported(self) -> set[str]:
        files = {self.source, *(step.source for step in self.steps)}
        return set().union(*map(imported_packages, files))

    def calls_into(self, *prefixes: str) -> list[Site]:
        return [site for site in self.sites if site.name.startswith(prefixes)]

    def calls_named(self, *names: str) -> list[Site]:
        """Calls by their last name, so `np.argsort(a)` and `a.argsort()` are both found."""
        return [site for site in self.sites if site.name.rpartition(".")[2] in names]

    def weight_of(self, sites: Iterable[Site]) -> float:
        """The share of the hotspot's time on the lines of these calls."""
        return sum(self.weights[step] for step in {site.step for site in sites})

    def hottest(self, work: Work) -> Step | None:
        doing = (step for step in self.steps if self.works[step] is work)
        return max(doing, key=self.weights.__getitem__, default=None)

    def carried_name(self, step: Step) -> str | None:
        """What makes the innermost sequential loop around `step` sequential."""
        around = [*reversed(step.loops), *self.callers.loops]
        return next(filter(None, map(loops.carried_name, around)), None)

    def captured_arrays(self) -> dict[str, Value]:
        kinds = ("array", "sparse", "tensor", "frame", "series")
        return {name: value for name, value in self.captured().items() if value.kind in kinds}

    def captured(self) -> dict[str, Value]:
        facts = self.evidence.facts
        return dict(values_in(facts.calls[0].scope)) if facts and facts.calls else {}

    def _split_time(self) -> dict[Work, float]:
        """Library frames speak for their own time, and the source for the rest."""
        evidence = self.evidence
        by_source: dict[Work, float] = defaultdict(float)
        for step, weight in self.weights.items():
            by_source[self.works[step]] += weight
        seconds: dict[Work | None, float] = defaultdict(float)
        seconds[None] = evidence.python_s
        # Numba's compiling is sampled as import time, and says nothing against the loops.
        compiles = "numba" in self.imported and Work.IMPORTS not in by_source
        seconds[None if compiles else Work.IMPORTS] += evidence.import_s
        for package, time_s in evidence.library_s.items():
            seconds[package_work(package)] += time_s
        seconds[None if self._waits_for_computing() else Work.WAITING] += evidence.waiting_s
        total_s = sum(seconds.values())
        unexplained = seconds.pop(None) / total_s if total_s else 1.0
        # A line's time in a library is counted already, and says nothing of the rest.
        left = {w: max(part - seconds[w] / (total_s or 1), 0) for w, part in by_source.items()}
        left = left if evidence.line_s and any(left.values()) else by_source
        shares = {work: unexplained * part / sum(left.values()) for work, part in left.items()}
        for work, time_s in seconds.items():
            if work and time_s:
                shares[work] = shares.get(work, 0.0) + time_s / total_s
        return shares

    def _waits_for_computing(self) -> bool:
        """Whether the hot line blocks while native threads, workers or a GPU compute for it."""
        if not self.steps or Work.WAITING in self.works.values():
            return False
        hottest = max(self.steps, key=self.weights.__getitem__)
        calls = [
            *self.calls_into("numpy.", "scipy.", "joblib."),
            *self.calls_named("map", "starmap"),
        ]
        return self.works[hottest] in FRAMEWORKS or any(
            site.step.origin is hottest.origin for site in calls
        )


def _weigh(steps: list[Step], line_s: dict[int, float]) -> dict[Step, float]:
    """Each step's share. Samples weigh the region's own lines; loop depth weighs what they call."""
    weights = {step: float(ASSUMED_TRIPS ** len(step.loops)) for step in steps}
    under: dict[ast.stmt, float] = defaultdict(float)
    for step, weight in weights.items():
        under[step.origin] += weight
    sampled = {origin: sum(line_s.get(n, 0.0) for n in own_lines(origin)) for origin in under}
    if any(sampled.values()):
        weights = {s: sampled[s.origin] * w / under[s.origin] for s, w in weights.items()}
    total = sum(weights.values())
    return {step: weight / total for step, weight in weights.items()}
