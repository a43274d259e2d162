"""Run one side many times under different seeds, and keep a summary of each run."""

from __future__ import annotations

import contextlib
import functools

from ..messages import compare as messages
from ..messages.compare import (
    Replay,
    Replayed,
)
from ..messages.ports import PortFile
from .cases import load_case
from .distribution import summarise
from .outcome import ArrayStore, save
from .port import replayer
from .recording import Recording
from .seeds import other_seeds, seed_generators, seed_generators_in


@messages.sample.handler
def sample(request: Replay, seeds: list[int], port: PortFile | None = None) -> Replayed:
    runs = []
    for seed in seeds:
        call = load_case(request.case, request.project)
        assert call is not None
        side = call.run_original
        if port is not None:
            side = functools.partial(replayer(port, request).call, call)
        if by_task := "task-streams" in request.case.rules:
            seed_generators_in(call.state(), seed)
        recording = Recording(call, request, ArrayStore(None))
        seed_generators(seed)
        with other_seeds(seed) if by_task else contextlib.nullcontext():
            recording.run(side)
        outcome = recording.outcome()
        changed = filter(outcome.changed, outcome.after)
        runs.append({path: summarise(outcome.after[path]) for path in changed})
    save(runs, request.out)
    return Replayed(request.out)
