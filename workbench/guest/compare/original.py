"""The worker that replays the original."""

from __future__ import annotations

import contextlib
import math
import os
from dataclasses import replace
from typing import Any

from ..messages import compare as messages
from ..messages.compare import (
    Replay,
    Replayed,
)
from ..rounding import can_direct_rounding, rounding
from . import probes
from .cases import load_case, read_original
from .edge_cases import watched
from .observe import SELECTORS, UNSEEN_LABELLERS, WATCHED, observing
from .outcome import ArrayStore, Observed, Outcome, save
from .recording import Recording
from .tolerance import count_non_finite

RANDOM_NAMES = {"default_rng", "RandomState", "Generator", "Random", "SystemRandom", "urandom"}
NOT_APPLICABLE = Replayed(applies=False)


@messages.run_original.handler
def run(request: Replay) -> Replayed:
    case, out = request.case, request.out
    if (call := load_case(case, request.project)) is None:
        return NOT_APPLICABLE
    reading = read_original(call, request.project)
    names = reading.names
    undefined: list[str] = []

    def run_watched() -> Any:
        with watched(case.variation, undefined):
            return call.run_original()

    # Whether two ids tie is looked up in the inputs.
    store = ArrayStore.beside(out, math.inf) if names & SELECTORS else ArrayStore.beside(out)
    recording = Recording(call, request, store)
    recording.run(run_watched)
    outcome = recording.outcome()
    save(outcome, out)
    return replace(
        recording.report(),
        written=tuple(recording.written()),
        raised_on_purpose=recording.raised_on_purpose(),
        non_finite=count_non_finite(outcome),
        undefined=next(iter(undefined), None),
        traits=reading.traits(),
        narrow=any(probes.is_narrow(leaf.dtype) for leaf in outcome.before.values()),
        worth_observing=bool(names & (WATCHED | UNSEEN_LABELLERS)),
        makes_generators=bool(names & RANDOM_NAMES),
    )


@messages.probe.handler
def probe(request: Replay, name: str) -> Replayed:
    """See `probes` and `observe`."""
    case, out, (kind, _, number) = request.case, request.out, name.partition(" ")
    if (call := load_case(case, request.project)) is None:
        return NOT_APPLICABLE
    observed = Observed()
    during: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if kind == "nudge":
        applies = probes.nudge(call.scope, int(number))
    elif kind == "scatter":
        applies = probes.scatter(call.scope)
    elif kind == "widen":
        applies = probes.widen(call.scope)
    elif kind == "repeat":
        applies = True
    elif kind == "observe":
        observed.names_a_labeller = bool(
            read_original(call, request.project).names & UNSEEN_LABELLERS
        )
        applies, during = True, observing(observed, int(number), request.project)
    else:
        applies, during = can_direct_rounding(), rounding(kind)
    if not applies:
        return NOT_APPLICABLE

    def run_differently() -> Any:
        with during:
            return call.run_original()

    threads = _threads()
    recording = Recording(call, request, ArrayStore.beside(out))
    recording.run(run_differently)
    save(Outcome({}, recording.after.leaves, observed), out)
    # A thread that began under a directed rounding mode keeps it.
    spoils_worker = kind in ("up", "down") and bool(_threads() - threads)
    return replace(recording.report(), spoils_worker=spoils_worker)


def _threads() -> set[str]:
    return set(os.listdir("/proc/self/task"))
