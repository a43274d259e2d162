"""Shares each window's wall time among the threads and processes that ran in it."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.record.profile import ThreadSamples, Window

MIN_SAMPLED_SHARE = 0.5  # a window with more than this is stretched over its unsampled moments
_NO_THREAD = ThreadSamples(0, "", {})


class Charge(NamedTuple):
    seconds: dict[int, float]  # by stack
    scale: float  # wall time for each of those seconds
    waiting: bool = False
    under: int | None = None  # for a worker: the stack that the main thread was in
    in_child: bool = False


def charge_window(
    window: Window, awaits_workers: Callable[[int], bool], has_own_code: Callable[[int], bool]
) -> list[Charge]:
    """Charges that add up to the window's length."""
    duration_s = window.end_s - window.start_s
    main = next((thread for thread in window.threads if thread.role == "main"), _NO_THREAD)
    others = [thread for thread in window.threads if thread is not main]
    if others:
        charges = _with_workers(main, others, duration_s, awaits_workers, has_own_code)
    else:
        charges = [Charge(main.seconds, 1.0), Charge(main.waiting_s, 1.0, waiting=True)]
    if _total_s(charges) > MIN_SAMPLED_SHARE * duration_s:
        return _stretched(charges, duration_s)
    return charges


def _with_workers(
    main: ThreadSamples,
    others: list[ThreadSamples],
    duration_s: float,
    awaits_workers: Callable[[int], bool],
    has_own_code: Callable[[int], bool],
) -> list[Charge]:
    main_s = sum(main.seconds.values())
    free_s = sum(main.waiting_s.values()) or max(0.0, duration_s - main_s)
    where = main.waiting_s or main.seconds
    under = max(where, key=where.__getitem__, default=None)

    charges, idle_s = _computing(main, others, free_s, under)
    waiters = []
    if under is not None and awaits_workers(under):
        waiters = _waiting_workers(others, under, has_own_code)
    waiters = waiters or [Charge(main.waiting_s, 1.0, waiting=True)]
    return charges + _stretched(waiters, idle_s)


def _computing(
    main: ThreadSamples, others: list[ThreadSamples], free_s: float, under: int | None
) -> tuple[list[Charge], float]:
    """Workers fill the time in which the main thread waits, and share with it what is left over.

    Also returns the time in which nobody computed.
    """
    worked_s = [sum(thread.seconds.values()) for thread in others]
    if not any(worked_s):
        return [Charge(main.seconds, 1.0)], free_s
    main_s = sum(main.seconds.values())
    side_by_side = sum(worked_s) / max(worked_s)
    overlap_s = min(main_s, max(0.0, max(worked_s) - free_s))
    ceded_s = overlap_s * side_by_side / (side_by_side + 1)
    filled_s = min(sum(worked_s), free_s)
    workers = [Charge(each.seconds, 1.0, False, under, each.role == "child") for each in others]
    charges = _stretched([Charge(main.seconds, 1.0)], main_s - ceded_s)
    return charges + _stretched(workers, filled_s + ceded_s), free_s - filled_s


def _waiting_workers(
    workers: list[ThreadSamples], under: int, has_own_code: Callable[[int], bool]
) -> list[Charge]:
    """Waits in the user's code. A worker that only waits for its next task holds nothing up."""
    charges = []
    for thread in workers:
        waits = {stack: s for stack, s in thread.waiting_s.items() if has_own_code(stack)}
        if waits:
            charges.append(Charge(waits, 1.0, True, under, thread.role == "child"))
    return charges


def _stretched(charges: list[Charge], total_s: float) -> list[Charge]:
    if not (now_s := _total_s(charges)) or total_s <= 0:
        return []
    return [charge._replace(scale=charge.scale * total_s / now_s) for charge in charges]


def _total_s(charges: list[Charge]) -> float:
    return sum(charge.scale * sum(charge.seconds.values()) for charge in charges)
