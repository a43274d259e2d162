"""`odeint` by Petzold and Hindmarsh's LSODA: Adams's methods, and BDF while the problem is stiff.

Both keep Nordsieck's `history`, whose row j is the j-th derivative times step**j / j!. A step is
predicted from it and then corrected. The step, the order and the family are chosen now and then,
by which would allow the longest next step.
"""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import runtime_table, with_fixed_shape

EPSILON, TOLERANCE = 2.220446049250313e-16, 1.49012e-8
MOST_EQUATIONS = 64  # with more, LAPACK's blocked factorisation is far quicker than the one here
ADAMS, BDF = 0, 1
LOWER_ERROR, OWN_ERROR, HIGHER_ERROR, STABLE_UP_TO = range(13, 17)  # see `multistep_methods`
HIGHEST_ORDER = (12, 5)
# The vectors of the work array.
STATE, SLOPE, CORRECTION, EARLIER_CORRECTION, WEIGHTS = range(5)


def odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    *,
    rtol: Any = None,
    atol: Any = None,
    hmax: float = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
) -> Any:
    assert np.ndim(y0) <= 1 and np.ndim(t) == 1 and isinstance(args, tuple)
    assert np.asarray(y0).dtype.kind != "c" and hmax >= 0 and mxstep >= 0
    start, times = with_fixed_shape(np.atleast_1d(y0)), np.asarray(t, float)
    assert 0 < len(start) <= MOST_EQUATIONS and len(times) > 1 and times[1] != times[0]
    assert np.all(np.diff(times) * (times[1] - times[0]) >= 0)
    relative, absolute = TOLERANCE if rtol is None else rtol, TOLERANCE if atol is None else atol
    assert np.ndim(relative) == 0 and relative > 0 and np.all(np.asarray(absolute) >= 0)
    path = np.empty((len(times), len(start)))
    path[0] = start
    system = (func, args, tfirst)
    solve(
        system,
        times,
        path,
        relative,
        absolute,
        1 / hmax if hmax else 0.0,
        mxstep if mxstep else 500,
    )
    return path


def solve(
    system: Any, times: Any, path: Any, rtol: Any, atol: Any, per_longest: float, most_steps: int
) -> None:
    size, methods = path.shape[1], runtime_table("multistep_methods", (2, 14, 17))
    history, work = np.zeros((13, size)), np.zeros((5, size))
    matrix, pivots = np.empty((size, size)), np.empty(size, np.int64)
    history[0] = path[0]
    time, step, family, order = times[0], np.float64(0), ADAMS, 1
    done, steps, steps_at_output, steps_at_matrix = 1, 0, 0, 0
    until_choice, until_switch, failures, divergences = 2, 20, 0, 0
    greatest_ratio, is_held_back, restarts, needs_matrix = 10000.0, False, True, False
    matrix_step = stiffness = recent_stiffness = jacobian_norm = np.float64(0)
    convergence = np.float64(0.7)
    while done < len(times):
        if restarts:
            work[STATE] = history[0]
            work[SLOPE] = slope_at(system, time, work[STATE])
            if step == 0:
                history[0] = work[STATE]  # which the function may have changed
                reweigh(work, history, rtol, atol)
                step = first_step(times, norm(work[SLOPE], work), rtol, per_longest)
            history[1], restarts = step * work[SLOPE], False
        assert time + step != time and steps - steps_at_output < most_steps
        method = methods[family, order]
        if family == BDF:
            drift = abs(step * method[0] / matrix_step - 1)
            needs_matrix = needs_matrix or bool(drift > 0.3) or steps >= steps_at_matrix + 20
        shift(history, order, 1.0)
        height = norm(history[0], work)

        # The corrector's iteration. With a matrix that is out of date, it gets a second try.
        rounds, rate, change, is_new, converged = 0, np.float64(0), np.float64(0), False, False
        work[STATE], work[CORRECTION] = history[0], 0.0
        while not converged:
            differentiate(system, time + step, step * method[0], step, work, matrix, needs_matrix)
            if needs_matrix:
                matrix_step, steps_at_matrix, convergence = step * method[0], steps, np.float64(0.7)
                jacobian_norm = factorised(matrix, pivots, work) / abs(matrix_step)
                needs_matrix, is_new = False, True
            earlier, change = change, correct(history, work, matrix, pivots, family, method, step)
            assert math.isfinite(change)
            converged = bool(change <= 100 * height * EPSILON)
            if rounds and not converged:
                ratio = change / earlier if change <= 1024 * earlier else np.float64(1024)
                rate, convergence = max(rate, ratio), max(0.2 * convergence, ratio)
            left = change * min(np.float64(1), 1.5 * convergence)
            is_small = left / (method[OWN_ERROR] * (0.5 / (order + 2))) <= 1
            if not converged and (rounds or family == BDF) and is_small:
                recent_stiffness = max(recent_stiffness, rate / abs(step * method[0]))
                stiffness, converged = recent_stiffness if recent_stiffness else stiffness, True
            rounds += 1
            if not converged and (rounds == 3 or (rounds == 2 and change > 2 * earlier)):
                if family == ADAMS or is_new:
                    break
                rounds, rate, needs_matrix = 0, np.float64(0), True
                work[STATE], work[CORRECTION] = history[0], 0.0

        error = norm(work[CORRECTION], work) / method[OWN_ERROR]
        succeeds, rescales, ratio = converged and bool(error <= 1), True, np.float64(0.25)
        new_family, chooses = family, False
        if succeeds:
            time, steps, failures, divergences = time + step, steps + 1, 0, 0
            for row in range(order + 1):
                for at in range(size):
                    history[row, at] += method[row] * work[CORRECTION, at]
            until_switch -= 1
            if until_switch < 0 and family == BDF:
                ratio = ratio_for_adams(methods, order, error, height, jacobian_norm * abs(step))
                new_family = ADAMS if ratio else BDF
            elif until_switch < 0 and order <= HIGHEST_ORDER[BDF]:
                ratio = np.float64(2 if is_held_back else 0)
                if error > 100 * height * EPSILON and recent_stiffness != 0:
                    ratio = ratio_for_bdf(methods, order, error, stiffness * abs(step))
                new_family = BDF if ratio else ADAMS
            if new_family != family:
                family, until_switch, stiffness = new_family, 20, np.float64(0)
                needs_matrix = family == BDF
            else:
                until_choice -= 1
                rescales, chooses = False, until_choice == 0
                if until_choice == 1:
                    work[EARLIER_CORRECTION] = work[CORRECTION]
        else:
            shift(history, order, -1.0)
            greatest_ratio = 2.0
            failures, divergences = failures + converged, divergences + (not converged)
            assert failures < 10 and divergences < 10
            chooses, restarts = converged and failures < 3, converged and failures >= 3
            needs_matrix = family == BDF and not chooses
            if restarts:
                step, order, until_choice, rescales = step * 0.1, 1, 5, False

        if chooses:
            product = max(abs(step) * stiffness, np.float64(1e-6))
            order, ratio = choice(methods, family, order, error, failures, product, history, work)
            recent_stiffness = np.float64(0) if family == ADAMS else recent_stiffness
            rescales, until_choice = bool(ratio > 0), 3
        if rescales:
            ratio = min(ratio, np.float64(greatest_ratio))
            ratio /= max(np.float64(1), abs(step) * per_longest * ratio)
            if family == ADAMS:
                product = max(abs(step) * stiffness, np.float64(1e-6))
                stable = methods[ADAMS, order, STABLE_UP_TO]
                is_held_back = bool(ratio * product * 1.00001 >= stable)
                ratio = stable / product if is_held_back else ratio
            rescale(history, order, ratio)
            step, until_choice = step * ratio, order + 1
            greatest_ratio = 10.0 if succeeds else greatest_ratio
        if succeeds:
            while done < len(times) and (time - times[done]) * step >= 0:
                interpolate(history, order, (times[done] - time) / step, path[done])
                done, steps_at_output = done + 1, steps
            reweigh(work, history, rtol, atol)


def slope_at(system: Any, time: Any, state: Any) -> Any:
    func, args, tfirst = system
    slope = func(float(time), state, *args) if tfirst else func(state, float(time), *args)
    assert np.ndim(slope) <= 1 and np.size(slope) == len(state)
    assert np.asarray(slope).dtype.kind != "c"
    return slope


def reweigh(work: Any, history: Any, rtol: Any, atol: Any) -> None:
    work[WEIGHTS] = 1 / (rtol * np.abs(history[0]) + atol)
    assert norm(history[0], work) * EPSILON <= 1


def norm(vector: Any, work: Any) -> Any:
    return np.max(np.abs(vector) * work[WEIGHTS])


def first_step(times: Any, steepness: Any, rtol: Any, per_longest: float) -> Any:
    gap, reach = times[1] - times[0], max(abs(times[0]), abs(times[1]))
    assert abs(gap) >= 2 * EPSILON * reach
    tolerance = min(max(rtol, 100 * EPSILON), 0.001)
    length = 1 / np.sqrt(1 / (tolerance * reach * reach) + tolerance * steepness * steepness)
    length = min(length, abs(gap))
    assert length > 0
    return np.copysign(length / max(np.float64(1), length * per_longest), gap)


def shift(history: Any, order: int, sign: float) -> None:
    """A step on, or back, by Pascal's triangle."""
    for first in range(order - 1, -1, -1):
        for row in range(first, order):
            for at in range(history.shape[1]):
                history[row, at] += sign * history[row + 1, at]


def rescale(history: Any, order: int, ratio: Any) -> None:
    power = np.float64(1)
    for row in range(1, order + 1):
        power *= ratio
        for at in range(history.shape[1]):
            history[row, at] *= power


def interpolate(history: Any, order: int, steps_ahead: Any, state: Any) -> None:
    for at in range(len(state)):
        value = history[order, at]
        for row in range(order - 1, -1, -1):
            value = history[row, at] + steps_ahead * value
        state[at] = value


def differentiate(
    system: Any, time: Any, weight: Any, step: Any, work: Any, matrix: Any, with_matrix: bool
) -> None:
    """The slope, and perhaps `-weight` times the Jacobian by differences: a column at a time."""
    state, least = work[STATE], np.float64(0)
    for trial in range(len(state) + 1 if with_matrix else 1):
        column = max(trial - 1, 0)
        kept = state[column]
        nudge = max(math.sqrt(EPSILON) * abs(kept), least / work[WEIGHTS, column])
        if trial:
            state[column] = kept + nudge
        slope = slope_at(system, time, state)
        if trial:
            matrix[:, column] = np.subtract(slope, work[SLOPE]) * (-weight / nudge)
            state[column] = kept
        else:
            work[SLOPE] = slope
        if with_matrix and not trial:
            least = 1000 * abs(step) * EPSILON * len(state) * norm(work[SLOPE], work)
            least = least if least else np.float64(1)


def factorised(matrix: Any, pivots: Any, work: Any) -> Any:
    """Gives its weighted norm. Then it adds the identity, and leaves the factors in its place."""
    largest = np.float64(0)
    for row in range(len(matrix)):
        total = np.float64(0)
        for column in range(len(matrix)):
            total += abs(matrix[row, column]) / work[WEIGHTS, column]
        largest = max(largest, total * work[WEIGHTS, row])
        matrix[row, row] += 1
    for stage in range(len(matrix)):
        pivot = stage
        for row in range(stage + 1, len(matrix)):
            if abs(matrix[row, stage]) > abs(matrix[pivot, stage]):
                pivot = row
        pivots[stage] = pivot
        for column in range(stage, len(matrix)):
            pair = matrix[pivot, column], matrix[stage, column]
            matrix[stage, column], matrix[pivot, column] = pair
        assert matrix[stage, stage] != 0
        for row in range(stage + 1, len(matrix)):
            matrix[row, stage] *= 1 / matrix[stage, stage]
            for column in range(stage + 1, len(matrix)):
                matrix[row, column] -= matrix[row, stage] * matrix[stage, column]
    return largest


def correct(
    history: Any, work: Any, matrix: Any, pivots: Any, family: int, method: Any, step: Any
) -> Any:
    """One round, by Newton's method for BDF. Gives the size of the change."""
    change = work[STATE]  # until the new state takes its place
    for at in range(len(change)):
        if family == ADAMS:
            whole = step * work[SLOPE, at] - history[1, at]
            change[at], work[CORRECTION, at] = whole - work[CORRECTION, at], whole
        else:
            change[at] = step * work[SLOPE, at] - (history[1, at] + work[CORRECTION, at])
    if family == BDF:
        for stage in range(len(change)):
            change[stage], change[pivots[stage]] = change[pivots[stage]], change[stage]
            for row in range(stage + 1, len(change)):
                change[row] -= matrix[row, stage] * change[stage]
        for stage in range(len(change) - 1, -1, -1):
            change[stage] /= matrix[stage, stage]
            for row in range(stage):
                change[row] -= matrix[row, stage] * change[stage]
        work[CORRECTION] += change
    size = norm(change, work)
    work[STATE] = history[0] + method[0] * work[CORRECTION]
    return size


def allowed(error: Any, order: int, caution: float, floor: float) -> Any:
    """The factor by which a method of that order could lengthen its step."""
    return 1 / (caution * error ** (1 / (order + 1)) + floor)


def adams_over_bdf(methods: Any, order: int) -> tuple[Any, Any]:
    """The two families' errors at one order are in the inverse ratio of these."""
    adams, bdf = methods[ADAMS, order], methods[BDF, order]
    return adams[OWN_ERROR] * adams[order], bdf[OWN_ERROR] * bdf[order]


def stable_ratio(methods: Any, order: int, error: Any, product: Any) -> Any:
    ratio = allowed(error, order, 1.2, 1.2e-6)
    if product * ratio > 1e-5:
        return min(ratio, methods[ADAMS, order, STABLE_UP_TO] / product)
    return ratio


def ratio_for_bdf(methods: Any, order: int, error: Any, product: Any) -> Any:
    """Zero unless BDF's steps would be five times as long."""
    adams, bdf = adams_over_bdf(methods, order)
    ratio = allowed(error * (adams / bdf), order, 1.2, 1.2e-6)
    return ratio if ratio >= 5 * stable_ratio(methods, order, error, product) else np.float64(0)


def ratio_for_adams(methods: Any, order: int, error: Any, height: Any, product: Any) -> Any:
    """Zero unless Adams's steps would be as long, with an error that is more than rounding."""
    adams, bdf = adams_over_bdf(methods, order)
    own = error * (bdf / adams)
    ratio = stable_ratio(methods, order, own, product)
    is_noise = max(0.001, ratio) ** (1 / (order + 1)) * own <= 1000 * EPSILON * height
    return np.float64(0) if is_noise or ratio < allowed(error, order, 1.2, 1.2e-6) else ratio


def choice(
    methods: Any,
    family: int,
    order: int,
    error: Any,
    failures: int,
    product: Any,
    history: Any,
    work: Any,
) -> tuple[int, Any]:
    """The next order, and the step's factor, which is zero if no change is worth making."""
    method = methods[family, order]
    lower, same, higher = np.float64(0), allowed(error, order, 1.2, 1.2e-6), np.float64(0)
    if order > 1:
        lower = allowed(norm(history[order], work) / method[LOWER_ERROR], order - 1, 1.3, 1.3e-6)
    if order < HIGHEST_ORDER[family] and not failures:
        growth = norm(work[CORRECTION] - work[EARLIER_CORRECTION], work)
        higher = allowed(growth / method[HIGHER_ERROR], order + 1, 1.4, 1.4e-6)
    if family == ADAMS:
        lower = min(lower, methods[ADAMS, order - 1, STABLE_UP_TO] / product)
        same = min(same, method[STABLE_UP_TO] / product)
        higher = min(higher, methods[ADAMS, min(order + 1, 12), STABLE_UP_TO] / product)
    if higher > same and higher > lower:
        if higher < 1.1:
            return order, np.float64(0)
        history[order + 1] = work[CORRECTION] * (method[order] / (order + 1))
        return order + 1, higher
    new, ratio = (order, same) if same >= lower else (order - 1, lower)
    if failures and new < order:
        ratio = min(ratio, np.float64(1))
    is_limit = family == ADAMS and ratio * product * 1.00001 >= methods[ADAMS, new, STABLE_UP_TO]
    if not (is_limit or failures) and ratio < 1.1:
        return order, np.float64(0)
    return new, min(ratio, np.float64(0.2)) if failures >= 2 else ratio
