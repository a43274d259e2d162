"""Run a port with one setting after another, in a worker that a bad setting may kill."""

import statistics
import time
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from ports.bundle import standalone
from ports.facts import RegionFacts
from ports.tuning import Setting, with_setting
from workbench.check.job import Candidate, Job
from workbench.check.timing.budget import Budget
from workbench.check.timing.repeats import heaviest_first
from workbench.check.timing.sides import Side
from workbench.guest.messages import timing as messages
from workbench.guest.messages.timing import (
    Lap,
)
from workbench.worker import WorkerFailed

TUNED_SHARE = 0.8  # of the region's time: the lightest calls are left out
OVERTIME_S = 5.0  # for a run that is under way when the budget ends


class Bench:
    def __init__(self, job: Job, candidate: Candidate, budget: Budget) -> None:
        self.lap_cost_s = 0.0  # the least that a lap has taken, with the loading of its inputs
        self.device = "the CPU"
        self._job = job
        self._candidate = candidate
        self._budget = budget
        self._calls = _weighty_calls(job.capture.facts)
        self._variants: dict[tuple[int, ...], Candidate] = {}
        self._stack = ExitStack()
        self._side: Side | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def lap(self, setting: Setting) -> Lap:
        """Of the mean call. After a `WorkerFailed`, the next has a new worker and context."""
        try:
            side = self._side = self._side or self._start()
            side.timeout_s = self._budget.left_s + OVERTIME_S
            spec, began = self.variant(setting).spec(), time.monotonic()
            laps = side.ask(messages.time_variant(spec, tuple(self._calls)))
        except WorkerFailed:
            self._stack.close()
            self._side = None
            raise
        cost_s = time.monotonic() - began
        self.lap_cost_s = min(self.lap_cost_s or cost_s, cost_s)
        weights = [self._job.capture.facts.calls[call].stands_for for call in self._calls]
        figures = zip(*map(astuple, laps), strict=True)
        return Lap(*(statistics.fmean(figure, weights) for figure in figures))

    def variant(self, setting: Setting) -> Candidate:
        key = tuple(setting.values())
        if key not in self._variants:
            port = with_setting(self._candidate.port, setting, self.device)
            # Under one name, so that each module takes the last one's place in the worker.
            path = Path(mkdtemp(prefix="tuned-", dir=self._job.scratch), self._candidate.path.name)
            path.write_bytes(standalone(port.body).encode())
            self._variants[key] = Candidate(port, path)
        return self._variants[key]

    def _start(self) -> Side:
        side = self._stack.enter_context(Side(self._job, self._candidate))
        side.load()
        if side.loaded().has_context:
            self.device = side.ask(messages.describe_device()).name
        return side


def _weighty_calls(facts: RegionFacts) -> list[int]:
    weights = {
        number: call.stands_for * (call.elapsed_s or 1.0)
        for number, call in enumerate(facts.calls)
        if not call.raised
    }
    chosen: list[int] = []
    for number in filter(weights.__contains__, heaviest_first(facts)):
        if sum(weights[call] for call in chosen) < TUNED_SHARE * sum(weights.values()):
            chosen.append(number)
    return chosen
