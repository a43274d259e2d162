"""`solve_ivp` by an embedded Runge-Kutta pair, with the step control of Hairer and Wanner."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import (
        blend,
        is_in_loop,
        is_written,
        record,
        runtime_table,
        share_memory,
        with_fixed_shape,
    )

EPSILON = 2.220446049250313e-16
SAFETY, LEAST_FACTOR, GREATEST_FACTOR = 0.9, 0.2, 10.0
# The room for a path, of which only what is used is ever touched. A longer path falls back.
MOST_STEPS, MOST_STEPS_IN_LOOP, MOST_ELEMENTS = 2**24, 2**17, 2**28

# One row for each stage: its time, its weight in the error, its weights of the earlier stages, and
# the coefficients of its weight between steps. The last stage is at the step's result.
DORMAND_PRINCE = (
    (0.0, -71 / 57600, (),
        (1.0, -8048581381 / 2820520608, 8663915743 / 2820520608, -12715105075 / 11282082432)),
    (1 / 5, 0.0, (1 / 5,), (0.0,)),
    (3 / 10, 71 / 16695, (3 / 40, 9 / 40),
        (0.0, 131558114200 / 32700410799, -68118460800 / 10900136933, 87487479700 / 32700410799)),
    (4 / 5, -71 / 1920, (44 / 45, -56 / 15, 32 / 9),
        (0.0, -1754552775 / 470086768, 14199869525 / 1410260304, -10690763975 / 1880347072)),
    (8 / 9, 17253 / 339200, (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (0.0, 127303824393 / 49829197408, -318862633887 / 49829197408,
        701980252875 / 199316789632)),
    (1.0, -22 / 525, (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (0.0, -282668133 / 205662961, 2019193451 / 616988883, -1453857185 / 822651844)),
    (1.0, 1 / 40, (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
        (0.0, 40617522 / 29380423, -110615467 / 29380423, 69997945 / 29380423)),
)  # fmt: skip
BOGACKI_SHAMPINE = (
    (0.0, 5 / 72, (), (1.0, -4 / 3, 5 / 9)),
    (1 / 2, -1 / 12, (1 / 2,), (0.0, 1.0, -2 / 3)),
    (3 / 4, -1 / 9, (0.0, 3 / 4), (0.0, 4 / 3, -8 / 9)),
    (1.0, 1 / 8, (2 / 9, 1 / 3, 4 / 9), (0.0, -1.0, 1.0)),
)

# The rows of `solver_tables.eighth_order_pair`. The last three stages only serve between steps.
STEP_STAGES, ALL_STAGES, FIFTH_ERROR, THIRD_ERROR, FIRST_TERM, ROWS = 13, 16, 16, 17, 18, 25


def solve_ivp(
    keeps_path: bool,
    /,
    fun: Any,
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    *,
    dense_output: bool = False,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = math.inf,
) -> Any:
    """Unless it `keeps_path`, the result has only its last point, which is all that is read."""
    assert not dense_output and np.ndim(y0) == 1 and np.size(y0) > 0 and max_step > 0
    assert np.all(np.asarray(rtol) >= 100 * EPSILON) and np.all(np.asarray(atol) >= 0)
    is_eighth = is_written(method, "DOP853")
    if not (is_eighth or is_written(method, "RK23")):
        assert method == "RK45"
    stages, order = (BOGACKI_SHAMPINE, 3) if is_written(method, "RK23") else (DORMAND_PRINCE, 5)
    last = len(stages) - 1
    if is_eighth:
        pair, order, last = runtime_table("eighth_order_pair", (ROWS, 17)), 8, STEP_STAGES - 1
    extra = () if args is None else args
    begin, finish = t_span
    time, end = np.float64(begin), np.float64(finish)
    assert math.isfinite(end - time) and end != time
    direction = np.sign(end - time)
    dtype = complex if np.asarray(y0).dtype.kind == "c" else float
    given = with_fixed_shape(np.asarray(y0, dtype))
    slopes = np.empty((ALL_STAGES if is_eighth else len(stages), len(given)), dtype)
    stride = first_stride(fun, extra, time, end, given, slopes, order, rtol, atol)
    state, point = given.copy(), given.copy()

    if t_eval is not None:
        times = np.array(t_eval)
        assert times.ndim == 1 and len(times) > 0 and np.all(np.diff(times) * direction > 0)
        assert (times[0] - time) * direction >= 0 and (end - times[-1]) * direction >= 0
        path, count = np.empty((len(state), len(times)), dtype), 0
    elif keeps_path:
        room = min(MOST_STEPS_IN_LOOP if is_in_loop() else MOST_STEPS, MOST_ELEMENTS // len(state))
        times, path, count = np.empty(room), np.empty((room, len(state)), dtype), 1
        times[0], path[0] = time, state

    calls, was_rejected = 2, False
    while time != end:
        stride = min(stride, np.float64(max_step))
        assert stride > 10 * EPSILON * abs(time) + 1e-300
        later = time + stride * direction
        later = end if (later - end) * direction > 0 else later
        step = later - time
        if is_eighth:
            take_stages(fun, extra, pair, range(1, STEP_STAGES), time, step, state, slopes, point)
        else:
            try_step(fun, extra, stages, time, step, state, slopes, point)
        calls += last
        scale = atol + np.maximum(np.abs(state), np.abs(point)) * rtol
        if is_eighth:
            error = eighth_order_error(pair, slopes, scale) * abs(step)
        else:
            error = size_of(blend(error_weights(stages), slopes) * step / scale)
        assert math.isfinite(error)
        factor = min(max(SAFETY * error ** (-1 / order), LEAST_FACTOR), GREATEST_FACTOR)
        stride = abs(step) * (min(factor, 1.0) if was_rejected else factor)
        was_rejected = bool(error >= 1)
        if was_rejected:
            continue
        if t_eval is not None:
            if is_eighth and count < len(times) and (later - times[count]) * direction >= 0:
                more = range(STEP_STAGES, ALL_STAGES)
                take_stages(fun, extra, pair, more, time, step, state, slopes, point.copy())
                calls += ALL_STAGES - STEP_STAGES
            while count < len(times) and (later - times[count]) * direction >= 0:
                fraction = (times[count] - time) / step
                if is_eighth:
                    path[:, count] = state + step * eighth_order_slope(pair, slopes, fraction)
                else:
                    path[:, count] = state + step * blend(weights_between(stages, fraction), slopes)
                count += 1
        elif keeps_path:
            times[count], path[count] = later, point
            count += 1
        time, state[:], slopes[0] = later, point, slopes[last]

    if t_eval is not None:
        return solution(times, path, calls)
    if keeps_path:
        return solution(times[:count], path[:count].T, calls)
    # Without a class, so that it is never handed back.
    return record(t=np.array([time]), y=state[:, None], nfev=calls, status=0, success=True)


def solution(times: Any, path: Any, calls: int) -> Any:
    return record(
        __class__="scipy.integrate._ivp.ivp.OdeResult",
        t=times,
        y=path,
        sol=None,
        t_events=None,
        y_events=None,
        nfev=calls,
        njev=0,
        nlu=0,
        status=0,
        message="The solver successfully reached the end of the integration interval.",
        success=True,
    )


def size_of(scaled: Any) -> Any:
    return np.linalg.norm(scaled) / math.sqrt(len(scaled))


def slope_at(fun: Any, extra: Any, time: Any, state: Any) -> Any:
    slope = fun(time, state, *extra)
    assert np.ndim(slope) <= 1 and (state.dtype.kind == "c" or np.asarray(slope).dtype.kind != "c")
    return slope


def first_stride(
    fun: Any, extra: Any, time: Any, end: Any, state: Any, slopes: Any, order: int, *tolerances: Any
) -> Any:
    """From the first two derivatives. It leaves the first in `slopes`."""
    rtol, atol = tolerances
    first = slope_at(fun, extra, float(time), state)
    slopes[0], scale = first, atol + np.abs(state) * rtol
    height, steepness = size_of(state / scale), size_of(slopes[0] / scale)
    assert math.isfinite(height + steepness)
    trial = np.float64(1e-6) if height < 1e-5 or steepness < 1e-5 else 0.01 * height / steepness
    trial = min(trial, abs(end - time))
    step = trial * np.sign(end - time)
    second = slope_at(fun, extra, time + step, state + step * slopes[0])
    assert not share_memory(first, second)  # SciPy would take the one for the other
    slopes[1] = second
    bend = size_of((slopes[1] - slopes[0]) / scale) / trial
    assert math.isfinite(bend)
    if steepness <= 1e-15 and bend <= 1e-15:
        guess = max(np.float64(1e-6), trial * 1e-3)
    else:
        guess = (0.01 / max(steepness, bend)) ** (1 / order)
    return min(100 * trial, guess, abs(end - time))


def try_step(
    fun: Any, extra: Any, stages: Any, time: Any, step: Any, state: Any, slopes: Any, point: Any
) -> None:
    """The result is left in `point`. The function is inlined only once, since it may be long."""
    for stage in range(1, len(stages)):
        fraction = 0.0
        for position, row in enumerate(stages):
            if position and stage == position:
                point[:], fraction = state + blend(row[2], slopes) * step, row[0]
        slopes[stage] = slope_at(fun, extra, time + fraction * step, point)


def take_stages(
    fun: Any, extra: Any, pair: Any, stages: Any, time: Any, step: Any, state: Any, *room: Any
) -> None:
    slopes, point = room
    for stage in stages:
        point[:] = state + combined(pair[stage], slopes, stage) * step
        slopes[stage] = slope_at(fun, extra, time + pair[stage, -1] * step, point)


def combined(weights: Any, slopes: Any, count: int) -> Any:
    return np.sum(weights[:count, None] * slopes[:count], axis=0)


def eighth_order_error(pair: Any, slopes: Any, scale: Any) -> Any:
    """For a step of one. That of the fifth order is scaled by its ratio to that of the third."""
    fifth = size_of(combined(pair[FIFTH_ERROR], slopes, STEP_STAGES) / scale) ** 2
    third = size_of(combined(pair[THIRD_ERROR], slopes, STEP_STAGES) / scale) ** 2
    return fifth / np.sqrt(fifth + 0.01 * third) if fifth else fifth


def eighth_order_slope(pair: Any, slopes: Any, fraction: Any) -> Any:
    """From a step's start to that fraction of it. The factors of its terms alternate."""
    total = np.zeros_like(slopes[0])
    for row in range(ROWS - 1, FIRST_TERM - 1, -1):
        factor = 1 - fraction if (row - FIRST_TERM) % 2 else fraction
        total[:] = (total + combined(pair[row], slopes, ALL_STAGES)) * factor
    return total


def error_weights(stages: Any) -> tuple[Any, ...]:
    return (stages[0][1], *error_weights(stages[1:])) if stages else ()


def weights_between(stages: Any, fraction: Any) -> tuple[Any, ...]:
    if not stages:
        return ()
    weight = np.float64(0)
    for coefficient in stages[0][3][::-1]:
        weight = (weight + coefficient) * fraction
    return (weight, *weights_between(stages[1:], fraction))
