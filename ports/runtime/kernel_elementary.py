"""`exp`, `log`, `sin`, `cos` and `tanh` of doubles with no branch or call, so that loops vectorise.

Each reduces its argument and sums a Taylor series. A value is the same in a vector as by itself, so
it does not depend on how threads share a loop, as one from the C library's vector routines would.
"""

# mypy: disable-error-code="assignment,call-arg,operator,return-value,var-annotated"
# Numba's annotations do not cover calls of intrinsics.

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir as llvm
from numba.extending import intrinsic, overload

_ROUNDER = 1.5 * 2**52  # a sum with this is a whole number, which is also its low bits
_LN2 = 0.6931471805599453, 2.3190468138462996e-17  # each is a sum of its parts
_HALF_PI = 1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
_LOG_SERIES = tuple(2 / n for n in range(23, 1, -2))
_SIN_SERIES = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(17, 1, -2))
_COS_SERIES = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(18, 2, -2))
_INLINED: Any = {"forceinline": True, "error_model": "numpy", "no_cpython_wrapper": True}


def standing_for(exact: Any) -> Callable[[Any], Any]:
    """Python calls the `exact` function, and a kernel the decorated one."""

    def register(own: Any) -> Any:
        def function(*args: Any) -> float:
            return exact(*args)

        overload(function, jit_options=_INLINED, strict=False)(lambda *args: own)
        return function

    return register


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, _, args: builder.fma(*args)


@intrinsic
def _horner(typing: Any, x: Any, series: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.extract_value(args[1], 0)
        for at in range(1, len(series)):
            total = builder.fma(total, args[0], builder.extract_value(args[1], at))
        return total

    return x(x, series), generate


@intrinsic
def _same_bits(typing: Any, x: Any) -> Any:
    """A double as an integer, or an integer as a double."""
    is_double = x == numba.float64
    kind: Any = numba.int64 if is_double else numba.float64
    own = llvm.IntType(64) if is_double else llvm.DoubleType()
    return kind(x), lambda context, builder, _, args: builder.bitcast(args[0], own)


@numba.njit(**_INLINED)
def _exp_parts(x: float) -> tuple[int, float, float]:
    """`exp(x) == 2**k * (1 + high + low)`."""
    shifted = fused(x, 1 / _LN2[0], _ROUNDER)
    k = shifted - _ROUNDER
    high, rest = fused(k, -_LN2[0], x), k * _LN2[1]
    r = high - rest
    low = fused(r * r, _horner(r, _EXP_SERIES), -rest)
    return _same_bits(shifted) - _same_bits(_ROUNDER), high, low


@standing_for(np.exp)
def simd_exp(x: float) -> float:
    vanishes = x < -745.14  # which is slow to find out by multiplying
    k, high, low = _exp_parts(0.0 if vanishes else 710.0 if x > 710.0 else x)
    half = k >> 1
    scaled = (1.0 + (high + low)) * _same_bits((half + 1023) << 52)
    return scaled * (0.0 if vanishes else _same_bits((k - half + 1023) << 52))


@standing_for(np.tanh)
def simd_tanh(x: float) -> float:
    """`t / (t + 2)` for `t = exp(2 * x) - 1`, with the roundings of both carried along."""
    k, high, low = _exp_parts(40.0 if abs(x) > 20.0 else 2.0 * abs(x))
    power, part = _same_bits((k + 1023) << 52), high + low
    top = fused(power, part, power - 1.0)
    top_rest = fused(power, part, power - 1.0 - top) + power * (high - part + low)
    bottom = top + 2.0
    bottom_rest = 2.0 - (bottom - top) if top > 2.0 else top - (bottom - 2.0)
    inverse = 1.0 / bottom
    guess = top * inverse
    error = fused(-guess, bottom, top) + (top_rest - guess * (bottom_rest + top_rest))
    return math.copysign(fused(error, inverse, guess), x)


@standing_for(np.log)
def simd_log(x: float) -> float:
    """`x == 2**k * (1 + f)`, and `log(1 + f) == 2 * atanh(s)`."""
    is_tiny = x < 2.0**-1022
    bits = _same_bits(x * (2.0**54 if is_tiny else 1.0))
    whole = (bits - _ROOT_HALF_BITS) >> 52
    f = _same_bits(bits - (whole << 52)) - 1.0
    k = _same_bits(whole + _same_bits(_ROUNDER)) - (_ROUNDER + 54.0 if is_tiny else _ROUNDER)
    s, half_square = f / (2.0 + f), 0.5 * f * f
    rest = fused(s, fused(s * s, _horner(s * s, _LOG_SERIES), half_square), k * _LN2[1])
    high = fused(k, _LN2[0], f)
    found = high + (fused(k, _LN2[0], -high) + f + (rest - half_square))
    special = -math.inf if x == 0.0 else x if x > 0.0 else math.nan
    return found if (x > 0.0) & (x < math.inf) else special


@numba.njit(**_INLINED)
def _turned_sine(x: float, quarters: int) -> float:
    """Of `x` and that many right angles. `abs(x)` must be under 2**40, or not be finite."""
    shifted = fused(x, 1 / _HALF_PI[0], _ROUNDER)
    k, quarters = shifted - _ROUNDER, quarters + _same_bits(shifted)
    first, second = fused(k, -_HALF_PI[0], x), k * _HALF_PI[1]
    r = first - second
    taken = first - r
    rest = first - (r + taken) + (taken - second) - fused(k, _HALF_PI[1], -second)
    rest, z = fused(k, -_HALF_PI[2], rest), r * r
    leading = 1.0 - 0.5 * z
    sine = r + fused(r * z, _horner(z, _SIN_SERIES), rest * leading)
    lost = fused(-0.5 * r, r, 1.0 - leading)
    cosine = leading + (lost + fused(z * z, _horner(z, _COS_SERIES), -r * rest))
    value = cosine if quarters & 1 else sine
    return -value if quarters & 2 else value


@standing_for(np.sin)
def simd_sin(x: float) -> float:
    value = _turned_sine(x, 0)
    return x if x == 0.0 else value


@standing_for(np.cos)
def simd_cos(x: float) -> float:
    return _turned_sine(x, 1)
