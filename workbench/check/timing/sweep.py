"""Time both sides on resized inputs, to find the size at which the port starts to win."""

import contextlib

from workbench.check.timing.budget import Budget
from workbench.check.timing.sides import Side
from workbench.guest.messages import timing as messages
from workbench.guest.messages.timing import (
    Sample,
)
from workbench.record.measurement import SweepPoint
from workbench.worker import WorkerFailed

SMALLER = (1 / 4096, 1 / 1024, 1 / 256, 1 / 64, 1 / 16, 1 / 4)
LARGER = (2, 4, 8, 16, 32, 64, 128)
SMALLEST_EXTENT = 8
LARGEST_BYTES = 256 << 20  # the next step may be eight times this
STEP_COST = 16  # the next size may take this many times as long as the last one
REPEATS = 3
CLEAR_WIN = 2.0
HANG_S = 5.0


def sweep(original: Side, port: Side, call: int, budget: Budget) -> tuple[SweepPoint, ...]:
    """Points in order of size, from the smallest up to the first clear win. May kill a worker."""
    if port.remembers_answers or not budget.left_s:
        return ()
    size = original.ask(messages.input_size(call))
    if (extent := size.longest_extent) is None:
        return ()
    original_s, port_s = (side.call_timing(call).median_s for side in (original, port))
    captured = SweepPoint(size.array_bytes, original_s, port_s)
    original.timeout_s = port.timeout_s = budget.left_s + HANG_S
    smaller = [factor for factor in SMALLER if extent * factor >= SMALLEST_EXTENT]
    points: list[SweepPoint] = []
    # Resized inputs need not be valid. Whatever they break, the points so far stand.
    with contextlib.suppress(WorkerFailed):
        for factor in (*smaller, 1, *LARGER):
            if points and not _worth_going_on(points[-1], factor, budget):
                break
            point = captured if factor == 1 else _point(original, port, call, factor, budget)
            if point is not None:
                points.append(point)
    if captured not in points:
        points.append(captured)
    return tuple(points) if len(points) > 1 else ()


def _worth_going_on(last: SweepPoint, factor: float, budget: Budget) -> bool:
    if factor <= 1:
        won = last.original_s > CLEAR_WIN * last.port_s
        return factor == 1 or (not won and budget.affords(STEP_COST * last.original_s))
    affordable = budget.affords(STEP_COST * (last.original_s + last.port_s))
    return last.port_s >= last.original_s and affordable and last.input_bytes <= LARGEST_BYTES


def _point(
    original: Side, port: Side, call: int, factor: float, budget: Budget
) -> SweepPoint | None:
    """The best of a few runs, the first of which may compile. None if a side refuses the size."""
    best: list[Sample] = []
    for side in (original, port):
        samples: list[Sample] = []
        while len(samples) < REPEATS and (len(samples) < REPEATS - 1 or budget.left_s):
            samples.append(side.ask(messages.time_resized(call, factor)))
            if not samples[-1].completed:
                return None
        best.append(min(samples, key=lambda sample: sample.seconds))
    return SweepPoint(best[0].input_bytes, best[0].seconds, best[1].seconds)
