"""Roots of a few equations by Powell's hybrid method, with the rules of SciPy's `fsolve`.

That keeps the Jacobian as two factors. Here it is one matrix, so the steps differ by rounding.
"""

from typing import TYPE_CHECKING, Any

from ports.ops.linalg import solve
from ports.ops.solvers.scalar import as_tuple

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import with_fixed_shape

DIFFERENCE = 2.0**-26


def length(vector: Any) -> Any:
    return np.sqrt(np.sum(vector * vector))


def residuals(func: Any, x: Any, args: Any) -> Any:
    found = np.array(np.ravel(np.atleast_1d(func(x.copy(), *as_tuple(args)))))
    assert found.dtype == np.dtype(float) and len(found) == len(x) and np.all(np.isfinite(found))
    return found[: len(x)]


def dogleg(jacobian: Any, scales: Any, values: Any, radius: Any) -> Any:
    """Newton's step, or where the way to it from the steepest descent leaves the radius."""
    step = solve(jacobian, values)
    reach = length(scales * step)
    if reach > radius:
        slope = values @ jacobian / scales
        steepness = length(slope)
        way = slope / steepness / scales
        descent, share = steepness / length(jacobian @ way) ** 2, np.float64(0)
        if descent < radius:
            far, near = radius / reach, (descent / radius) ** 2
            lean = np.sum(values * values) / steepness / reach * (descent / radius)
            root = np.sqrt((lean - far) ** 2 + (1 - far**2) * (1 - near))
            share = far * (1 - near) / (lean - far * near + root)
        step[:] = (1 - share) * min(descent, radius) * way + share * step
    return -step


def fsolve(func: Any, x0: Any, args: Any = (), *, xtol: float = 1.49012e-08) -> Any:
    """`func` is called in one place, for the start, each column of the Jacobian and each step."""
    assert np.asarray(x0).dtype in (np.dtype(float), np.dtype(int))
    x = np.array(with_fixed_shape(np.ravel(np.atleast_1d(x0))), float)
    count = len(x)
    jacobian, scales = np.zeros((count, count)), np.zeros(count)
    values, step = np.zeros(count), np.zeros(count)
    radius, column, is_first, is_fresh = np.float64(0), -1, True, False
    calls = failures = successes = slow_steps = slow_jacobians = 0
    while True:
        if column == count:
            step[:] = dogleg(jacobian, scales, values, radius)
        elif column >= 0:
            step[:] = 0.0
            step[column] = DIFFERENCE * abs(x[column]) or DIFFERENCE
        found, calls = residuals(func, x + step, args), calls + 1
        if column < 0:
            values[:], column = found, 0
            continue
        if column < count:
            jacobian[:, column] = (found - values) / step[column]
            size = length(jacobian[:, column])
            scales[column] = size if is_first else max(scales[column], size)
            column, is_fresh = column + 1, True
            assert size > 0
            if is_first:
                radius = 100 * length(scales * x) or np.float64(100)
            continue
        stride, before, after = length(scales * step), length(values), length(found)
        radius = min(radius, stride) if is_first else radius
        predicted = values + jacobian @ step
        gain = 1 - (after / before) ** 2 if after < before else np.float64(-1)
        hope = 1 - (length(predicted) / before) ** 2 if length(predicted) < before else 0.0
        ratio = gain / hope if hope > 0 else np.float64(0)
        if ratio < 0.1:
            successes, failures, radius = 0, failures + 1, radius / 2
        else:
            successes, failures = successes + 1, 0
            radius = max(radius, 2 * stride) if ratio >= 0.5 or successes > 1 else radius
            radius = 2 * stride if abs(ratio - 1) <= 0.1 else radius
        if ratio >= 1e-4:
            x += step
            values[:], before, is_first = found, after, False
        slow_steps = 0 if gain >= 0.001 else slow_steps + 1
        slow_jacobians = 0 if gain >= 0.1 else slow_jacobians + is_fresh
        if radius <= xtol * length(scales * x) or before == 0:
            break
        assert calls < 200 * (count + 1) and slow_jacobians < 5 and slow_steps < 10
        if failures == 2:
            column = 0
        else:  # Broyden's update
            jacobian += np.outer((found - predicted) / stride, scales * scales * step / stride)
            is_fresh = False
    return x
