"""Python's and NumPy's arithmetic where the machine's differs. Numba can compile each function.

A check that fails notes why in `fault[0]` and gives a harmless value, so that a kernel can finish
safely. The port then hands the call to the original, which raises the real exception.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

BAD_INDEX, OVERFLOW, BAD_NUMBER, BAD_ASSUMPTION = 1, 2, 3, 4
HIGHEST_INT = 2**63 - 1


def checked_index(index: Any, size: Any, fault: Any) -> Any:
    if index < 0:
        index += size
    if index < 0 or index >= size:
        fault[0] = BAD_INDEX
        return 0
    return index


def checked_add(a: Any, b: Any, fault: Any) -> Any:
    if (b > 0 and a > HIGHEST_INT - b) or (b < 0 and a < -HIGHEST_INT - b):
        fault[0] = OVERFLOW
        return 0
    return a + b


def checked_subtract(a: Any, b: Any, fault: Any) -> Any:
    if (b < 0 and a > HIGHEST_INT + b) or (b > 0 and a < b - HIGHEST_INT):
        fault[0] = OVERFLOW
        return 0
    return a - b


def checked_multiply(a: Any, b: Any, fault: Any) -> Any:
    if abs(float(a) * float(b)) > 9.2e18:
        fault[0] = OVERFLOW
        return 0
    return a * b


def checked_power(base: Any, exponent: Any, fault: Any) -> Any:
    if exponent < 0 or (abs(base) > 1 and exponent * math.log2(abs(float(base))) > 62.9):
        fault[0] = OVERFLOW
        return 0
    # Only -1, 0 and 1 get here with a large exponent, which Numba would take through floats.
    return np.int64(base) ** np.int64(exponent if exponent < 64 else 2 + exponent % 2)


def int_power(base: Any, exponent: Any) -> Any:
    result = 1
    while exponent > 0:
        if exponent & 1:
            result = wrapping_multiply(result, base)
        base = wrapping_multiply(base, base)
        exponent >>= 1
    return result


def checked_int(x: Any, fault: Any) -> Any:
    if not abs(x) < 9.2e18:
        fault[0] = OVERFLOW
        return 0
    return np.int64(x)


def in_range(value: Any, low: Any, high: Any, fault: Any) -> Any:
    if value < low or value > high:
        fault[0] = OVERFLOW
        return 1
    return value


def flag_if(fails: Any, why: Any, fault: Any) -> None:
    if fails:
        fault[0] = why


def ensure(size: Any, holds: Any, fault: Any) -> Any:
    flag_if(not holds, BAD_ASSUMPTION, fault)
    return size if holds else 0


def non_zero(x: Any, fault: Any) -> Any:
    flag_if(x == 0, BAD_NUMBER, fault)
    return x


def non_negative(x: Any, fault: Any) -> Any:
    flag_if(x < 0, BAD_NUMBER, fault)
    return x


def positive(x: Any, fault: Any) -> Any:
    flag_if(x <= 0, BAD_NUMBER, fault)
    return x


def not_infinite(x: Any, fault: Any) -> Any:
    flag_if(math.isinf(x), BAD_NUMBER, fault)
    return x


def not_nan(x: Any, fault: Any) -> Any:
    flag_if(math.isnan(x), BAD_NUMBER, fault)
    return x


def real_power(base: Any, exponent: Any, fault: Any) -> Any:
    result = math.pow(base, exponent)
    flag_if(not math.isfinite(result), BAD_NUMBER, fault)
    return result


def multiply_mod(a: Any, b: Any, term: Any, modulus: Any) -> Any:
    """(a * b + term) % modulus, exactly, for a modulus up to 2**62."""
    if abs(float(a) * float(b)) < 4e18:
        return (a * b % modulus + term % modulus) % modulus
    a, b = a % modulus, b % modulus
    high = short_multiply_mod(short_multiply_mod(a, b >> 31, modulus), 2**31, modulus)
    total = (high + short_multiply_mod(a, b & (2**31 - 1), modulus)) % modulus
    return (total + term % modulus) % modulus


def short_multiply_mod(a: Any, b: Any, modulus: Any) -> Any:
    """With `b` this short, floats give the quotient to within one, and the rest fits 64 bits."""
    quotient = np.int64(float(a) * float(b) / float(modulus))
    return (
        wrapping_subtract(wrapping_multiply(a, b), wrapping_multiply(quotient, modulus)) % modulus
    )


# Numba's compiler assumes that signed integers never overflow. NumPy's wrap.
def wrapping_add(a: Any, b: Any) -> Any:
    return np.int64(np.uint64(np.int64(a)) + np.uint64(np.int64(b)))


def wrapping_subtract(a: Any, b: Any) -> Any:
    return np.int64(np.uint64(np.int64(a)) - np.uint64(np.int64(b)))


def wrapping_multiply(a: Any, b: Any) -> Any:
    return np.int64(np.uint64(np.int64(a)) * np.uint64(np.int64(b)))


def slice_bound(bound: Any, size: Any, lowest: Any) -> Any:
    return python_max(bound + size, lowest) if bound < 0 else python_min(bound, size + lowest)


def x86_int32(x: Any) -> Any:
    return np.int64(x) if abs(x) < 2.0**31 else -(2**31)


def x86_int64(x: Any) -> Any:
    return np.int64(x) if abs(x) < 2.0**63 else -HIGHEST_INT - 1


def python_min(a: Any, b: Any) -> Any:
    return b if b < a else a


def python_max(a: Any, b: Any) -> Any:
    return b if b > a else a


def minimum(a: Any, b: Any) -> Any:
    return a if a < b or a != a else b


def maximum(a: Any, b: Any) -> Any:
    return a if a > b or a != a else b


def square(x: Any) -> Any:
    return x * x


def round_even(x: Any) -> Any:
    return math.copysign(abs(x) + 2.0**52 - 2.0**52, x) if abs(x) < 2.0**52 else float(x)


def round_exactly(x: Any, error: Any) -> Any:
    """`x + error` to the nearest whole number, where `error` is below the last digit of `x`."""
    halfway = abs(x - round_even(x)) == 0.5
    return round_even(x + math.copysign(0.25, error)) if halfway and error != 0 else round_even(x)


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once. Kernels have an instruction in place of this."""
    return type(a)(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)))


def fused_multiply(a: Any, b: Any) -> Any:
    """A complex product, rounded as NumPy's loops over arrays round it."""
    return complex(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))
