"""Whole programs, original against patched, for `benchmarks.programs`."""

import os
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from workbench.apply.choice import named
from workbench.apply.patch import patch_for
from workbench.apply.trial import Baseline
from workbench.apply.verify import verify_against
from workbench.check.job import CheckOptions
from workbench.errors import WorkbenchError
from workbench.progress import Progress
from workbench.record.store import Run


def pinned_pool(jobs: int) -> ThreadPoolExecutor:
    """Each thread, and so all that it starts, keeps to cores of its own."""
    cores = sorted(os.sched_getaffinity(0))
    size = max(1, len(cores) // jobs)
    shares: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
    for job in range(jobs):
        shares.put(cores[job * size % len(cores) :][:size])
    return ThreadPoolExecutor(jobs, initializer=lambda: os.sched_setaffinity(0, shares.get()))


def verify_kept_ports(run: Run, project: Path) -> dict[str, dict[str, Any]]:
    """What `apply --verify` finds of each kept port alone, by its file. They share a baseline."""
    kept = [named(c, c.port) for c in run.checks() if c.port and c.judgement.verdict == "keep"]
    if not kept:
        return {}
    found: dict[str, dict[str, Any]] = {}
    seeded = not any(item.draws_differently for item in kept)
    options = CheckOptions(sys.executable, project)
    with ExitStack() as cleanup:
        baseline = None
        for item in kept:
            try:
                baseline = baseline or Baseline(run, options, Progress(), cleanup, seeded)
                verified = verify_against(baseline, patch_for(run, project, [item]))
                result = {"original_s": verified.original_s, "patched_s": verified.patched_s}
                found[str(item.check.source)] = result
            except WorkbenchError as refusal:
                found[str(item.check.source)] = {"refused": str(refusal)}
    return found
