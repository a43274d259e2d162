"""Get the original ready to be timed, at its best and at the least cost."""

import math
import os
import statistics
from contextlib import ExitStack

import psutil

from workbench.check.timing.budget import Budget
from workbench.check.timing.sides import Side
from workbench.guest.messages.timing import Sample

LONG_CALL_S = 1.0  # beside this, cold caches and page faults are noise
SLOW_CALL_S = 5.0
AGREEMENT = 0.15
THREADED_CPU_SHARE = 1.5
THREAD_TRIAL_ROUNDS = 3
THREAD_GAIN = 1.15
THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS",
)  # fmt: skip


def first_sample(original: Side, call: int) -> None:
    """A long call is replayed at most once for all the ports of a job."""
    saved = original.job.scratch / f"original_seconds_{call}"
    known_s = float(saved.read_text()) if saved.exists() else _time_in_program(original, call)
    if known_s >= LONG_CALL_S:
        original.samples[call].append(Sample(known_s))
        return
    first = original.warm_up(call)
    if first.seconds >= LONG_CALL_S and not original.loaded().compiles:
        original.samples[call].append(first)
    else:
        original.sample(call)
    saved.write_text(repr(original.call_timing(call).median_s))


def _time_in_program(original: Side, call: int) -> float:
    """The program's own time for a call, where that can stand for a replay. Otherwise 0.

    A run may come from another machine. So either a replay has borne out another call's time, or
    this very process captured the call and a replay would be slow.
    """
    capture = original.job.capture
    elapsed_s = [each.elapsed_s or 0.0 for each in capture.facts.calls]
    borne_out = any(
        math.isclose(samples[0].seconds, elapsed_s[other], rel_tol=AGREEMENT)
        for other, samples in original.samples.items()
    )
    is_ours = capture.call_paths[call].stat().st_mtime > psutil.Process().create_time()
    trusted = borne_out or (is_ours and elapsed_s[call] >= SLOW_CALL_S)
    return elapsed_s[call] if trusted and not original.loaded().compiles else 0.0


def with_best_threads(original: Side, stack: ExitStack, budget: Budget) -> tuple[Side, int | None]:
    """The original as it is, or with a number of threads that is clearly faster."""
    choice = original.job.scratch / "original_threads"
    counts = [int(count) for count in choice.read_text().split()] if choice.exists() else None
    best, best_count = original, None
    for count in _counts_worth_trying(original) if counts is None else counts:
        if not budget.affords(2 * THREAD_TRIAL_ROUNDS * original.round_s()):
            break
        limits = dict.fromkeys(THREAD_VARIABLES, str(count))
        rival = stack.enter_context(Side(original.job, None, limits))
        if _beats(rival, best):
            best, best_count = rival, count
    choice.write_text(str(best_count or ""))
    return best, best_count


def _counts_worth_trying(original: Side) -> list[int]:
    samples = original.all_samples()
    cpu_share = statistics.median(sample.cpu_s / sample.seconds for sample in samples)
    if cpu_share < THREADED_CPU_SHARE or original.round_s() >= LONG_CALL_S:
        return []
    return sorted({1, max(1, len(os.sched_getaffinity(0)) // 4)})


def _beats(rival: Side, best: Side) -> bool:
    rival.load()
    for call in best.samples:
        rival.warm_up(call)
        for _ in range(THREAD_TRIAL_ROUNDS):
            rival.sample(call)
            best.sample(call)
    return rival.timing().median_s * THREAD_GAIN < best.timing().median_s
