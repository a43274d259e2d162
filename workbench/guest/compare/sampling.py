"""Run one side many times under different seeds, and keep a summary of each run."""

from __future__ import annotations

import functools
from typing import Any

from .cases import Case, load_case
from .distribution import summarise
from .outcome import ArrayStore, save
from .port import replayer
from .recording import Recording, Settings, seed_generators


def sample(
    case: Case,
    seeds: list[int],
    out: str,
    settings: dict[str, Any],
    port: dict[str, Any] | None = None,
) -> dict[str, Any]:
    where, runs = Settings(**settings), []
    for seed in seeds:
        call = load_case(case, where.project)
        assert call is not None
        side = call.run_original
        if port is not None:
            side = functools.partial(replayer(port, settings, case).call, call)
        recording = Recording(call, case["rules"], where, ArrayStore(None))
        seed_generators(seed)
        recording.run(side)
        outcome = recording.outcome()
        changed = filter(outcome.changed, outcome.after)
        runs.append({path: summarise(outcome.after[path]) for path in changed})
    save(runs, out)
    return {}
