"""`quad` by QUADPACK's scheme: Gauss-Kronrod rules on intervals that are halved, and extrapolation.

The interval with the largest error is halved until that is one of the shortest. The longer ones are
then brought within the tolerance, and the sum joins a sequence whose limit is estimated.
"""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.python import partial
from ports.ops.solvers.scalar import as_tuple

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import runtime_table

EPSILON, HUGE = 2.220446049250313e-16, 1.7976931348623157e308
LONGEST_SEQUENCE = 50
START, STOP, AREA, ERROR = range(4)  # of an interval
FINITE_NODES, INFINITE_NODES = 11, 8


def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
) -> tuple[float, float]:
    low, high = min(float(a), float(b)), max(float(a), float(b))
    assert not math.isnan(a) and not math.isnan(b) and limit > 1
    assert epsabs > 0 or epsrel >= 50 * EPSILON
    if low == high:
        return 0.0, 0.0
    area, error = integral(func, as_tuple(args), low, high, float(epsabs), float(epsrel), limit)
    return float(-area if b < a else area), float(error)


def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> tuple[float, float]:
    ranges = lambda x, *_, ends=(gfun, hfun): ends_at(ends, x), (a, b)
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})


def tplquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> tuple[float, float]:
    ranges = (
        lambda y, x, *_, ends=(qfun, rfun): ends_at(ends, x, y),
        lambda x, *_, ends=(gfun, hfun): ends_at(ends, x),
        (a, b),
    )
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})


def ends_at(ends: Any, *outer: Any) -> tuple[Any, Any]:
    low, high = ends
    return low(*outer) if callable(low) else low, high(*outer) if callable(high) else high


def nquad(func: Any, ranges: Any, args: Any = None, opts: Any = None) -> tuple[float, float]:
    """Its error is the largest of any of the integrals."""
    worst, options = np.zeros(1), {} if opts is None else opts
    area = across(worst, func, ranges, options, *(() if args is None else args))
    return area, float(worst[0])


def across(worst: Any, func: Any, ranges: Any, options: Any, *outer: Any) -> float:
    """The last of the ranges is the outermost."""
    low, high = ranges[-1](*outer) if callable(ranges[-1]) else ranges[-1]
    inner = partial(across, worst, func, ranges[:-1], options) if len(ranges) > 1 else func
    area, error = quad(inner, low, high, outer, **options)
    worst[0] = max(worst[0], error)
    return area


def integrand(func: Any, args: Any, low: float, high: float, at: Any) -> Any:
    """An infinite range is mapped to that from 0 to 1."""
    x, both_ways = at, math.isinf(low) and math.isinf(high)
    if both_ways:
        x = (1 - at) / at
    elif math.isinf(low) or math.isinf(high):
        x = low + (1 - at) / at if math.isinf(high) else high - (1 - at) / at
    value, is_mirrored = np.float64(0), False
    while True:  # so that the function is inlined once
        value += float(func(float(x), *args))
        if is_mirrored or not both_ways:
            break
        x, is_mirrored = -x, True
    return value / at / at if math.isinf(low) or math.isinf(high) else value


def measure(
    func: Any, args: Any, low: float, high: float, nodes: Any, values: Any, interval: Any
) -> tuple[Any, bool]:
    """Fills in its area and error. Gives the area of its size, and whether the error is a guess."""
    is_finite = not (math.isinf(low) or math.isinf(high))
    first, count = (0, FINITE_NODES) if is_finite else (FINITE_NODES, INFINITE_NODES)
    middle = 0.5 * (interval[START] + interval[STOP])
    radius = 0.5 * (interval[STOP] - interval[START])
    kronrod = gauss = size = spread = np.float64(0)
    for node in range(FINITE_NODES):  # a fixed count, so that a GPU can give each its own arrays
        if node >= count:
            continue
        pair = sizes = np.float64(0)
        for side in range(2 if node else 1):
            offset = radius * nodes[first + node, 0]
            value = integrand(func, args, low, high, middle + offset if side else middle - offset)
            values[node, side], pair, sizes = value, pair + value, sizes + abs(value)
        kronrod += nodes[first + node, 1] * pair
        gauss += nodes[first + node, 2] * pair
        size += nodes[first + node, 1] * sizes
    for node in range(count):
        for side in range(2 if node else 1):
            spread += nodes[first + node, 1] * abs(values[node, side] - 0.5 * kronrod)
    size, spread, error = size * radius, spread * radius, abs((kronrod - gauss) * radius)
    assert math.isfinite(size)
    if spread != 0 and error != 0:
        error = spread * min(np.float64(1), (200 * error / spread) ** 1.5)
    if size > 2e-294:
        error = max(50 * EPSILON * size, error)
    interval[AREA], interval[ERROR] = kronrod * radius, error
    return size, bool(error == spread)


def integral(
    func: Any, args: Any, low: float, high: float, epsabs: float, epsrel: float, limit: int
) -> tuple[Any, Any]:
    nodes, values = (
        runtime_table("kronrod_nodes", (FINITE_NODES + INFINITE_NODES, 3)),
        np.empty((FINITE_NODES, 2)),
    )
    intervals, sequence = np.empty((limit + 1, 4)), np.empty(LONGEST_SEQUENCE + 3)
    limits = np.zeros(3)  # the last few estimates of the sequence's
    is_finite = not (math.isinf(low) or math.isinf(high))
    intervals[0, START], intervals[0, STOP] = (low, high) if is_finite else (0.0, 1.0)
    intervals[0, AREA], intervals[0, ERROR] = 0.0, 0.0
    short = 0.375 * (intervals[0, STOP] - intervals[0, START])
    area = error = long_error = target = best = whole_size = np.float64(0)
    best_error, keeps_sign, extrapolates, on_long_ones = np.float64(HUGE), False, True, False
    is_plain_sum = False
    worst = terms = estimates = misses = stalls = late_stalls = rises = 0
    for count in range(1, limit + 1):
        old_area, old_error = intervals[worst, AREA], intervals[worst, ERROR]
        if count > 1:
            halve(intervals[worst], intervals[count - 1])
        new_area = new_error = np.float64(0)
        is_guess = False
        for half in range(2 if count > 1 else 1):
            at = count - 1 if half else worst
            size, guessed = measure(func, args, low, high, nodes, values, intervals[at])
            new_area, new_error = new_area + intervals[at, AREA], new_error + intervals[at, ERROR]
            whole_size, is_guess = size if count == 1 else whole_size, is_guess or guessed
        area, error = area + new_area - old_area, error + new_error - old_error
        tolerance = max(epsabs, epsrel * float(abs(area)))
        if count > 1 and not is_guess:  # rounding may be keeping the error up
            if abs(old_area - new_area) <= 1e-5 * abs(new_area) and new_error >= 0.99 * old_error:
                stalls, late_stalls = stalls + 1, late_stalls + on_long_ones
            rises += bool(count > 10 and new_error > old_error)
        assert count < limit and stalls < 10 and late_stalls < 5 and rises < 20
        if error <= tolerance and (count > 1 or not is_guess or error == 0):
            best, best_error, is_plain_sum = np.float64(0), error, True
            for at in range(count):
                best += intervals[at, AREA]
            break

        was_long = intervals[worst, STOP] - intervals[worst, START] > short
        worst, rank = largest_error(intervals, count, 0.0)
        if count == 1:
            assert error > 100 * EPSILON * whole_size or error <= tolerance
            keeps_sign = bool(abs(area) >= (1 - 50 * EPSILON) * whole_size)
        if count <= 2:
            sequence[terms], terms = area, terms + 1
            long_error, target = error, np.float64(tolerance)
            continue
        long_error = long_error - old_error + (new_error if was_long else 0.0)
        is_long = intervals[worst, STOP] - intervals[worst, START] > short
        if not extrapolates or (is_long and not on_long_ones):
            continue
        on_long_ones = True
        longest, rank = largest_error(intervals, count, short)
        if long_error > target and rank < (limit + 3 - count if count > 2 + limit // 2 else count):
            worst = longest
            continue

        sequence[terms] = area
        terms, estimate, doubt = extrapolated(sequence, terms + 1, limits, estimates)
        estimates, misses = estimates + 1, misses + 1
        assert misses <= 5 or best_error >= 1e-3 * error
        if doubt < best_error:
            best, best_error, misses = estimate, doubt, 0
            target = np.float64(max(epsabs, epsrel * float(abs(best))))
            if best_error <= target:
                break
        extrapolates, on_long_ones, short, long_error = terms > 1, False, 0.5 * short, error
    if not is_plain_sum and (keeps_sign or max(abs(best), abs(area)) > 0.01 * whole_size):
        assert 0.01 <= best / area <= 100 and error <= abs(area)  # or it may diverge
    return best, best_error


def halve(interval: Any, second_half: Any) -> None:
    start, stop = interval[START], interval[STOP]
    middle = 0.5 * (start + stop)
    assert max(abs(start), abs(stop)) > (1 + 100 * EPSILON) * (abs(middle) + 3e-305)
    interval[STOP], second_half[START], second_half[STOP] = middle, middle, stop


def largest_error(intervals: Any, count: int, longer_than: Any) -> tuple[int, int]:
    """Among the intervals of such a length. Also how many of all have a larger one."""
    found, largest, rank = 0, np.float64(-1), 0
    for at in range(count):
        is_long = intervals[at, STOP] - intervals[at, START] > longer_than
        if is_long and intervals[at, ERROR] >= largest:
            found, largest = at, intervals[at, ERROR]
    for at in range(count):
        rank += bool(intervals[at, ERROR] > largest)
    return found, rank


def are_close(first: Any, second: Any) -> bool:
    return bool(abs(first - second) <= max(abs(first), abs(second)) * EPSILON)


def extrapolated(table: Any, terms: int, limits: Any, estimates: int) -> tuple[int, Any, Any]:
    """Wynn's epsilon algorithm. `table` holds the two last diagonals, and then the new term.

    It gives how many entries are kept, the limit, and how far that is from the last few `limits`.
    """
    best, doubt, kept, new = table[terms - 1], np.float64(HUGE), terms, (terms - 1) // 2
    assert terms >= 3
    table[terms + 1], table[terms - 1] = best, HUGE
    for column in range(new):
        at = terms - 1 - 2 * column
        north, centre, south, west = table[at - 2], table[at - 1], table[at + 2], table[at]
        moved = abs(south - centre) + abs(centre - north)
        if are_close(south, centre) and are_close(centre, north):
            return terms, south, max(moved, 5 * EPSILON * abs(south))
        table[at] = centre
        inverse = 1 / (centre - west) + 1 / (south - centre) - 1 / (centre - north)
        is_flat = are_close(centre, west) or are_close(south, centre) or are_close(centre, north)
        if is_flat or abs(inverse * centre) <= 1e-4:
            kept = 2 * column + 1
            break
        table[at] = east = centre + 1 / inverse
        if moved + abs(east - south) <= doubt:
            best, doubt = east, moved + abs(east - south)
    kept = min(kept, LONGEST_SEQUENCE - 1)
    for column in range(new + 1):
        at = (terms + 1) % 2 + 2 * column
        table[at] = table[at + 2]
    for at in range(kept):
        table[at] = table[at + terms - kept]
    doubt = abs(best - limits[2]) + abs(best - limits[1]) + abs(best - limits[0])
    limits[0], limits[1], limits[2] = limits[1], limits[2], best
    return kept, best, max(doubt, 5 * EPSILON * abs(best)) if estimates >= 3 else np.float64(HUGE)
