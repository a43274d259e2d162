"""Roots and minima of a function of one number."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import record

LEAST_RTOL = 8.881784197001252e-16
GOLDEN_SECTION = 0.5 * (3.0 - math.sqrt(5.0))
ROOT_EPSILON = math.sqrt(2.2e-16)


def as_tuple(args: Any) -> Any:
    return args if isinstance(args, tuple) else (args,)


def height(f: Any, args: Any, x: Any) -> Any:
    value = np.float64(float(f(float(x), *as_tuple(args))))
    assert not math.isnan(value)
    return value


def brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = LEAST_RTOL,
    maxiter: int = 100,
) -> float:
    """Brent's method. The root stays between the `best` point and the `other`."""
    assert xtol > 0 and rtol >= LEAST_RTOL
    previous, best = np.float64(a), np.float64(b)
    at_previous, at_best = height(f, args, previous), height(f, args, best)
    if at_previous == 0:
        return float(previous)
    assert at_best == 0 or (at_previous < 0) != (at_best < 0)
    other, at_other = previous, at_previous
    step = earlier_step = best - previous
    found = bool(at_best == 0)
    for _ in range(0 if found else maxiter):
        if at_best != 0 and (at_previous < 0) != (at_best < 0):
            other, at_other = previous, at_previous
            step = earlier_step = best - previous
        if abs(at_other) < abs(at_best):
            previous, best, other = best, other, best
            at_previous, at_best, at_other = at_best, at_other, at_best
        slack, half = (xtol + rtol * abs(best)) / 2, (other - best) / 2
        if at_best == 0 or abs(half) < slack:
            found = True
            break
        guess = interpolated_step(previous, at_previous, best, at_best, other, at_other)
        improves = abs(earlier_step) > slack and abs(at_best) < abs(at_previous)
        if improves and 2 * abs(guess) < min(abs(earlier_step), 3 * abs(half) - slack):
            earlier_step, step = step, guess
        else:
            earlier_step = step = half
        previous, at_previous = best, at_best
        best += step if abs(step) > slack else np.copysign(slack, half)
        at_best = height(f, args, best)
    assert found
    return float(best)


def interpolated_step(
    previous: Any, at_previous: Any, best: Any, at_best: Any, other: Any, at_other: Any
) -> Any:
    """Along the secant if only two of the points differ, and else along a hyperbola."""
    if previous == other:
        return -at_best * (best - previous) / (at_best - at_previous)
    near, far = (at_previous - at_best) / (previous - best), (at_other - at_best) / (other - best)
    return (
        -at_best * (at_other * far - at_previous * near) / (far * near * (at_other - at_previous))
    )


def bisect(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = LEAST_RTOL,
    maxiter: int = 100,
) -> float:
    assert xtol > 0 and rtol >= LEAST_RTOL
    at_a, at_b = height(f, args, a), height(f, args, b)
    if at_a == 0 or at_b == 0:
        return float(a) if at_a == 0 else float(b)
    assert (at_a < 0) != (at_b < 0)
    start, width, found = float(a), float(b) - float(a), False
    middle = start
    for _ in range(maxiter):
        width *= 0.5
        middle = start + width
        at_middle = height(f, args, middle)
        if at_middle == 0 or abs(width) < xtol + rtol * abs(middle):
            found = True
            break
        if (at_middle < 0) == (at_a < 0):
            start = middle
    assert found
    return middle


def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
) -> Any:
    assert (
        tol > 0 and np.ndim(x0) == 0 and np.positive(x0).dtype in (np.dtype(int), np.dtype(float))
    )
    if fprime is None:
        return secant(func, np.float64(x0), args, tol, maxiter)
    point, found = np.float64(x0), False
    for _ in range(maxiter):
        value = float(func(point, *args))
        if value == 0:
            found = True
            break
        previous = point
        point -= value / float(fprime(point, *args))
        if abs(point - previous) <= tol:
            found = True
            break
    assert found
    return point


def secant(func: Any, older: Any, args: Any, tol: float, maxiter: int) -> Any:
    newer = older * (1 + 1e-4)
    newer += 1e-4 if newer >= 0 else -1e-4
    at_older, at_newer = float(func(older, *args)), float(func(newer, *args))
    if abs(at_newer) < abs(at_older):
        older, newer, at_older, at_newer = newer, older, at_newer, at_older
    found = False
    for _ in range(maxiter):
        assert at_newer != at_older
        if abs(at_newer) > abs(at_older):
            point = (-at_older / at_newer * newer + older) / (1 - at_older / at_newer)
        else:
            point = (-at_newer / at_older * older + newer) / (1 - at_newer / at_older)
        older, at_older, newer = newer, at_newer, point
        if abs(newer - older) <= tol:
            found = True
            break
        at_newer = float(func(newer, *args))
    assert found
    return newer


def bounded_minimum(func: Any, bounds: Any, args: Any, xtol: float, most_calls: int) -> Any:
    """Brent's: a parabola through the three lowest points where that is safe, else a golden cut."""
    low, high = np.float64(bounds[0]), np.float64(bounds[1])
    assert math.isfinite(high - low) and low <= high
    best = second = third = low + GOLDEN_SECTION * (high - low)
    lowest = func(best, *args)  # in the type that the function gives it
    at_best = at_second = at_third = np.float64(lowest)
    step = earlier_step = np.float64(0)
    calls = 1
    while True:
        middle, slack = 0.5 * (low + high), ROOT_EPSILON * abs(best) + xtol / 3.0
        assert math.isfinite(at_best) and calls < most_calls
        if abs(best - middle) <= 2.0 * slack - 0.5 * (high - low):
            break
        near, far = (best - second) * (at_best - at_third), (best - third) * (at_best - at_second)
        rise, run = (best - third) * far - (best - second) * near, 2.0 * (far - near)
        rise, run = -rise if run > 0 else rise, abs(run)
        shrinks = abs(earlier_step) > slack and abs(rise) < abs(0.5 * run * earlier_step)
        if shrinks and run * (low - best) < rise < run * (high - best):
            earlier_step, step = step, rise / run
            if best + step - low < 2.0 * slack or high - (best + step) < 2.0 * slack:
                step = slack if middle >= best else -slack
        else:
            earlier_step = (low if best >= middle else high) - best
            step = GOLDEN_SECTION * earlier_step
        point = best + (max(step, slack) if step >= 0 else min(step, -slack))
        value = func(point, *args)
        calls += 1
        assert math.isfinite(value)
        if value <= at_best:
            low, high = (best, high) if point >= best else (low, best)
            third, second, best, lowest = second, best, point, value
            at_third, at_second, at_best = at_second, at_best, np.float64(value)
            continue
        low, high = (point, high) if point < best else (low, point)
        if value <= at_second or second == best:
            third, second, at_third, at_second = second, point, at_second, np.float64(value)
        elif value <= at_third or third in (best, second):
            third, at_third = point, np.float64(value)
    return best, lowest, calls


def fminbound(
    func: Any, x1: Any, x2: Any, args: Any = (), xtol: float = 1e-5, maxfun: int = 500
) -> Any:
    return bounded_minimum(func, (x1, x2), args, xtol, maxfun)[0]


def root_scalar(
    f: Any, args: Any = (), method: str = "brentq", *, bracket: Any, **limits: Any
) -> Any:
    """Its result has no class, so that it is never handed back."""
    assert method == "brentq"
    return record(root=brentq(f, bracket[0], bracket[1], args, **limits), converged=True)


def minimize_scalar(fun: Any, *, bounds: Any, args: Any = (), method: str = "bounded") -> Any:
    assert method in ("bounded", "Bounded") and len(bounds) == 2
    best, lowest, calls = bounded_minimum(fun, bounds, as_tuple(args), 1e-5, 500)
    return record(
        __class__="scipy.optimize.OptimizeResult",
        fun=np.positive(lowest),
        status=0,
        success=True,
        message="Solution found.",
        x=best,
        nfev=calls,
        nit=calls,
    )
