"""One side of a check, the original or a port, in a worker of its own."""

import contextlib
import itertools
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

from ports.registry import OTHER_VENDORS
from workbench.check.job import Candidate, Job
from workbench.check.timing.medians import median_timing, weighted_timing
from workbench.check.timing.turns import Turns
from workbench.guest.messages import timing as messages
from workbench.guest.messages.timing import (
    Loaded,
    Sample,
    Setup,
)
from workbench.guest.messages.wire import Reply, Request
from workbench.record.measurement import Timing
from workbench.worker import Worker, WorkerFailed

MIN_TIMEOUT_S = 120.0
TIMEOUT_FACTOR = 20  # times the original's longest call
EXIT_TIMEOUT_S = 10.0
BURST_S = 0.02
BURST_REPEATS = 8


class Side:
    """A context manager. Calls are named by their index in the capture."""

    def __init__(
        self,
        job: Job,
        candidate: Candidate | None,
        env: Mapping[str, str] | None = None,
        turns: Turns | None = None,
    ) -> None:
        """With `turns`, its start, its samples and its exit each wait for a turn at the GPU."""
        self.job = job
        self.candidate = candidate
        self.samples: dict[int, list[Sample]] = defaultdict(list)
        self.first_s: dict[int, float] = {}  # the warm-up of each call
        self.spent_s = 0.0  # on `samples`, loading included
        self.remembers_answers = False  # so that only unseen inputs time it fairly
        self.import_s = self.context_s = 0.0
        self.ready_s = 0.0  # from the worker's start until it was loaded
        self.asked_s = 0.0  # the latest request's time, with the loading of its inputs
        self._began = time.monotonic()
        self._env, self._turns = env, turns
        self._turn = turns.take if turns else contextlib.nullcontext
        self._variants: Iterator[int] = itertools.count(1)
        self._folder = Path(tempfile.mkdtemp(prefix="timing-", dir=job.scratch))
        self._worker = Worker(job.options.python, self._folder, job.progress, env, job.sandbox())
        longest_s = max(call.elapsed_s or 0.0 for call in job.capture.facts.calls)
        self.timeout_s = max(MIN_TIMEOUT_S, TIMEOUT_FACTOR * longest_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._worker.__exit__()

    def twin(self) -> "Side":
        """A new worker for the same side."""
        return Side(self.job, self.candidate, self._env, self._turns)

    @property
    def pid(self) -> int:
        return self._worker.pid

    def ask(self, request: Request[Reply]) -> Reply:
        began = time.monotonic()
        reply = self._worker.ask(request, self.timeout_s)
        self.asked_s = time.monotonic() - began
        return reply

    def load(self) -> None:
        port = self.candidate and self.candidate.port
        opens_gpu = bool(port and (port.mode, port.device) == ("function", "gpu"))
        opens_gpu &= not (port and port.library in OTHER_VENDORS)
        setup = replace(setup_for(self.job, self.candidate), opens_gpu=opens_gpu)
        with self._turn():
            started = self.ask(messages.start(setup))
        self.import_s, self.context_s = started.import_s, started.context_s
        self.ready_s = time.monotonic() - self._began

    def loaded(self) -> Loaded:
        return self.ask(messages.loaded())

    def warm_up(self, call: int) -> Sample:
        with self._turn():
            sample = self.ask(messages.repeat(call, seconds=0, at_most=1))[0]
        self.first_s[call] = sample.seconds
        return sample

    def sample(self, call: int) -> None:
        """Add one sample of a long call, or a few of a short one."""
        with self._turn():
            began = time.monotonic()
            samples = self._new_samples(call)
            self.spent_s += time.monotonic() - began
        self.samples[call] += [self._as_captured(call, sample) for sample in samples]

    def _new_samples(self, call: int) -> list[Sample]:
        if self.remembers_answers:
            return [self.time_variant(call, self.new_variant())]
        return self.ask(messages.repeat(call, seconds=BURST_S, at_most=BURST_REPEATS))

    def _as_captured(self, call: int, sample: Sample) -> Sample:
        """A call that fails early must not pass for a fast one."""
        if sample.raised and not self.job.capture.facts.calls[call].raised:
            who = "the port" if self.candidate else "the original"
            raise WorkerFailed(f"{who} raised {sample.raised} on a repeat of call {call + 1}")
        return sample

    def new_variant(self) -> int:
        return next(self._variants)

    def time_variant(self, call: int, variant: int) -> Sample:
        return self.ask(messages.time_unseen(call, variant))

    def call_timing(self, call: int) -> Timing:
        return median_timing([sample.seconds for sample in self.samples[call]])

    def timing(self) -> Timing:
        return weighted_timing([self.call_timing(call) for call in self.samples], self.weights())

    def round_s(self) -> float:
        """What one more sample of every call takes."""
        return sum(self.call_timing(call).median_s for call in self.samples)

    def weights(self) -> list[int]:
        """One for each timed call."""
        return [self.job.capture.facts.calls[call].stands_for for call in self.samples]

    def all_samples(self) -> list[Sample]:
        return [sample for samples in self.samples.values() for sample in samples]

    def time_exit(self) -> float | None:
        """End the worker as the program's process ended. None if it has already died, or hangs."""
        try:
            self.loaded()
        except WorkerFailed:
            return None
        with self._turn():
            began = time.monotonic()
            if self.job.capture.facts.ends_abruptly:
                self._worker.kill()
            else:
                self._worker.finish(EXIT_TIMEOUT_S)
            return time.monotonic() - began


def setup_for(job: Job, candidate: Candidate | None) -> Setup:
    """After the calls that are timed comes the one with fewer rounds, if there is one."""
    fewer = job.stretches and job.stretches.lead.short
    paths = (*job.capture.call_paths, *([Path(fewer.path)] if fewer else ()))
    return Setup(candidate.spec() if candidate else None, paths, job.options.project)
