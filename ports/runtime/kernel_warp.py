"""Launches Warp kernels, and gives them the arithmetic of `kernel_math`.

The fault codes are that module's: 1 for an index, 2 for an overflow, 3 for a bad number and 4 for a
broken assumption.
"""

from typing import Any

import warp as wp

from ports.runtime.fallback import Fallback

WARP_MOST_BYTES = 2**31  # along one axis: Warp's strides and shapes are 32-bit


def configure_warp(module: str) -> None:
    # A fused multiply-add would round differently from Python.
    wp.set_module_options({"fuse_fp": False, "enable_backward": False}, module)


def launch_warp(kernel: Any, threads: int, *args: Any) -> None:
    """The kernel runs where its arrays are. Warp's streams keep in step with CuPy's default one."""
    arrays = [arg for arg in args if getattr(arg, "ndim", 0)]
    if any(max(*array.strides, *array.shape) >= WARP_MOST_BYTES for array in arrays):
        raise Fallback("an array is too large for Warp")
    on_gpu = hasattr(arrays[0], "__cuda_array_interface__")
    device = f"cuda:{arrays[0].device.id}" if on_gpu else "cpu"
    inputs = [
        arg if getattr(arg, "ndim", 0) else getattr(arg, "item", lambda a=arg: a)() for arg in args
    ]
    # Warp's banner and its notes on loading would go to the program's stdout.
    level, wp.config.log_level = wp.config.log_level, wp.LOG_WARNING
    try:
        wp.launch(kernel, dim=int(threads), inputs=inputs, device=device)
    finally:
        wp.config.log_level = level


@wp.func
def wp_unless(failed: bool, value: Any, harmless: Any, why: int, fault: wp.array[wp.int32]) -> Any:
    if failed:
        fault[0] = why
    return wp.where(failed, harmless, value)


@wp.func
def wp_checked_index(index: wp.int64, size: wp.int64, fault: wp.array[wp.int32]) -> wp.int64:
    zero = wp.int64(0)
    at = wp.where(index < zero, index + size, index)
    return wp_unless(at < zero or at >= size, at, zero, 1, fault)


@wp.func
def wp_if_fits(value: wp.int64, roughly: wp.float64, fault: wp.array[wp.int32]) -> wp.int64:
    return wp_unless(not wp.abs(roughly) < wp.float64(9.2e18), value, wp.int64(0), 2, fault)


@wp.func
def wp_checked_add(a: wp.int64, b: wp.int64, fault: wp.array[wp.int32]) -> wp.int64:
    return wp_if_fits(a + b, wp.float64(a) + wp.float64(b), fault)


@wp.func
def wp_checked_subtract(a: wp.int64, b: wp.int64, fault: wp.array[wp.int32]) -> wp.int64:
    return wp_if_fits(a - b, wp.float64(a) - wp.float64(b), fault)


@wp.func
def wp_checked_multiply(a: wp.int64, b: wp.int64, fault: wp.array[wp.int32]) -> wp.int64:
    return wp_if_fits(a * b, wp.float64(a) * wp.float64(b), fault)


@wp.func
def wp_checked_int(x: wp.float64, fault: wp.array[wp.int32]) -> wp.int64:
    return wp_if_fits(wp.int64(x), x, fault)


@wp.func
def wp_int_power(base: wp.int64, exponent: wp.int64) -> wp.int64:
    result = wp.int64(1)
    while exponent > wp.int64(0):
        result = wp.where(exponent % wp.int64(2) == wp.int64(1), result * base, result)
        base = base * base
        exponent = exponent >> wp.int64(1)
    return result


@wp.func
def wp_checked_power(base: wp.int64, exponent: wp.int64, fault: wp.array[wp.int32]) -> wp.int64:
    roughly = wp.pow(wp.float64(base), wp.float64(exponent))
    whole = wp_if_fits(wp_int_power(base, exponent), roughly, fault)
    return wp_unless(exponent < wp.int64(0), whole, wp.int64(0), 2, fault)


@wp.func
def wp_in_range(x: wp.int64, low: wp.int64, high: wp.int64, fault: wp.array[wp.int32]) -> wp.int64:
    return wp_unless(x < low or x > high, x, wp.int64(1), 2, fault)


@wp.func
def wp_ensure(size: wp.int64, holds: bool, fault: wp.array[wp.int32]) -> wp.int64:
    return wp_unless(not holds, size, wp.int64(0), 4, fault)


@wp.func
def wp_non_zero(x: Any, fault: wp.array[wp.int32]) -> Any:
    return wp_unless(x == type(x)(0), x, x, 3, fault)


@wp.func
def wp_non_negative(x: Any, fault: wp.array[wp.int32]) -> Any:
    return wp_unless(x < type(x)(0), x, x, 3, fault)


@wp.func
def wp_positive(x: Any, fault: wp.array[wp.int32]) -> Any:
    return wp_unless(x <= type(x)(0), x, x, 3, fault)


@wp.func
def wp_not_infinite(x: Any, fault: wp.array[wp.int32]) -> Any:
    return wp_unless(wp.isinf(x), x, x, 3, fault)


@wp.func
def wp_not_nan(x: Any, fault: wp.array[wp.int32]) -> Any:
    return wp_unless(wp.isnan(x), x, x, 3, fault)


@wp.func
def wp_real_power(base: wp.float64, exponent: wp.float64, fault: wp.array[wp.int32]) -> wp.float64:
    result = wp.pow(base, exponent)
    return wp_unless(not wp.isfinite(result), result, result, 3, fault)


@wp.func
def wp_remainder(a: wp.int64, b: wp.int64) -> wp.int64:
    zero = wp.int64(0)
    rest = zero if b == zero else a % b
    return wp.where(rest != zero and (rest < zero) != (b < zero), rest + b, rest)


@wp.func
def wp_floor_divide(a: wp.int64, b: wp.int64) -> wp.int64:
    return wp.int64(0) if b == wp.int64(0) else (a - wp_remainder(a, b)) // b


@wp.func
def wp_real_remainder(a: wp.float64, b: wp.float64) -> wp.float64:
    zero = wp.float64(0.0)
    rest = a % b
    return wp.where(
        rest == zero, wp.copysign(zero, b), wp.where((rest < zero) != (b < zero), rest + b, rest)
    )


@wp.func
def wp_slice_bound(bound: wp.int64, size: wp.int64, lowest: wp.int64) -> wp.int64:
    return wp.where(bound < wp.int64(0), wp.max(bound + size, lowest), wp.min(bound, size + lowest))


@wp.func
def wp_python_min(a: Any, b: Any) -> Any:
    return wp.where(b < a, b, a)


@wp.func
def wp_python_max(a: Any, b: Any) -> Any:
    return wp.where(b > a, b, a)


@wp.func
def wp_minimum(a: Any, b: Any) -> Any:
    return wp.where(a < b or a != a, a, b)


@wp.func
def wp_maximum(a: Any, b: Any) -> Any:
    return wp.where(a > b or a != a, a, b)


@wp.func
def wp_hypot(a: wp.float64, b: wp.float64) -> wp.float64:
    large = wp.max(wp.abs(a), wp.abs(b))
    extreme = large > wp.float64(1e150) or (large < wp.float64(1e-150) and large > wp.float64(0.0))
    scale = wp.where(extreme and wp.isfinite(large), large, wp.float64(1.0))
    return scale * wp.sqrt((a / scale) * (a / scale) + (b / scale) * (b / scale))


@wp.func_native("return __builtin_fma(a, b, c);")
def wp_fma(a: wp.float64, b: wp.float64, c: wp.float64) -> wp.float64: ...


@wp.func
def wp_round_exactly(x: wp.float64, error: wp.float64) -> wp.float64:
    halfway = wp.abs(x - wp.rint(x)) == wp.float64(0.5) and error != wp.float64(0.0)
    return wp.rint(wp.where(halfway, x + wp.copysign(wp.float64(0.25), error), x))
