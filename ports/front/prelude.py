"""Built-in and NumPy functions in the Python that the compiler takes. It inlines them as helpers.

Where an assertion fails, the call falls back.
"""

import math
from typing import Any

import numpy as np
from scipy import special


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_true(items: Any) -> bool:
    found = False
    for item in items:
        if item:
            found = True
    return found


def all_true(items: Any) -> bool:
    found = True
    for item in items:
        if not item:
            found = False
    return found


def count_of(items: Any, sought: Any) -> int:
    count = 0
    for item in items:
        if item == sought:
            count += 1
    return count


def contains(items: Any, sought: Any) -> bool:
    return count_of(items, sought) > 0


def index_of(items: Any, sought: Any) -> int:
    found = len(items)
    for position, item in enumerate(items):
        if item == sought:
            found = min(found, position)
    assert found < len(items)
    return found


def rank_of(item: Any, key: Any) -> Any:
    rank = item if key is None else key(item)
    assert not math.isnan(rank)
    assert isinstance(rank, (float, np.floating)) or abs(rank) < 2**53  # exact as a float
    return rank


def smallest(items: Any, *, key: Any = None) -> Any:
    found, lowest = None, math.inf
    for item in items:
        rank = float(rank_of(item, key))
        if rank < lowest:
            found, lowest = item, rank
    assert found is not None
    return found


def greatest(items: Any, *, key: Any = None) -> Any:
    found, highest = None, -math.inf
    for item in items:
        rank = float(rank_of(item, key))
        if rank > highest:
            found, highest = item, rank
    assert found is not None
    return found


def as_list(items: Any) -> list[Any]:
    found = []
    for item in items:
        found.append(item)
    return found


def mapped(function: Any, items: Any) -> list[Any]:
    return [function(item) for item in items]


def gcd(first: int, second: int) -> int:
    first, second = abs(int(first)), abs(int(second))
    while second:
        first, second = second, first % second
    return first


def modular_power(base: int, exponent: int, modulus: int) -> int:
    assert exponent >= 0 and modulus > 0
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base = base * base % modulus
        exponent >>= 1
    return result


def factorial(number: int) -> int:
    assert number >= 0
    return product(range(2, number + 1))


def combinations(number: int, chosen: int) -> int:
    assert number >= 0 and chosen >= 0
    ways = 1 if chosen <= number else 0
    for step in range(min(chosen, number - chosen)):
        ways = ways * int(number - step) // (step + 1)
    return ways


def sort_in_place(values: Any) -> None:
    """Shell's sort, which needs no stack. Equal numbers can only differ in the sign of a zero."""
    for value in values:
        assert not math.isnan(value)
    gap = 1
    while gap < len(values) // 3:
        gap = 3 * gap + 1
    while gap > 0:
        for last in range(gap, len(values)):
            moving = values[last]
            place = last
            while place >= gap and values[place - gap] > moving:
                values[place] = values[place - gap]
                place -= gap
            values[place] = moving
        gap //= 3


def sorted_list(items: Any) -> list[Any]:
    values = list(items)
    sort_in_place(values)
    return values


def sorted_array(a: Any) -> Any:
    values = np.array(a).flatten()
    sort_in_place(values)
    return values


def ranked(a: Any, rank: int) -> Any:
    """The element at `rank` once sorted, by halving the range of values. It needs no memory."""
    low, high = np.min(a), np.max(a)
    while low < high:
        assert float(low) < float(high)
        guess = np.float64(low) / 2 + np.float64(high) / 2
        if not low <= guess < high:
            guess = np.float64(low)
        if np.count_nonzero(a <= guess) > rank:
            high = np.max(np.where(a <= guess, a, low))
        else:
            low = np.min(np.where(a > guess, a, high))
    return low


def median(items: Any) -> Any:
    a = np.asarray(items)
    upper = ranked(a, a.size // 2)
    if a.size % 2:
        return np.mean([upper])
    return np.mean([ranked(a, a.size // 2 - 1), upper])


def bisect_left(items: Any, sought: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < sought:
            low = middle + 1
        else:
            high = middle
    return low


def bisect_right(items: Any, sought: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if sought < items[middle]:
            high = middle
        else:
            low = middle + 1
    return low


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    assert not math.isnan(v) and not math.isnan(a[-1])
    sought = np.array([v])[0]  # no longer one of Python's numbers, which would yield to `a`
    if side == "left":
        return np.int64(bisect_left(a, sought))
    assert side == "right"
    return np.int64(bisect_right(a, sought))


def digitize(x: Any, bins: Any) -> Any:
    assert np.all(np.diff(bins) >= 0)
    return searchsorted(bins, x, "right")


def interp(x: Any, xp: Any, fp: Any) -> Any:
    assert len(xp) == len(fp)
    at = int(searchsorted(xp, x, "right")) - 1
    value = float(fp[max(at, 0)])
    if 0 <= at < len(xp) - 1:
        slope = (float(fp[at + 1]) - value) / (float(xp[at + 1]) - float(xp[at]))
        assert math.isfinite(slope)
        value = slope * (float(x) - float(xp[at])) + value
    return np.float64(value)


def polyval(p: Any, x: Any) -> Any:
    assert isinstance(x, float)
    value = np.float64(0)
    for coefficient in p:
        value = value * x + coefficient
    return value


def sinc(x: Any) -> Any:
    assert isinstance(x, float)
    return np.float64(1) if x == 0 else np.sin(np.pi * x) / (np.pi * x)


def is_close(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    assert rel_tol >= 0 and abs_tol >= 0
    a, b = float(a), float(b)
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (math.isfinite(a) and math.isfinite(b) and near))


def expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def ndtr(x: Any) -> Any:
    return special.erfc(-x * 0.7071067811865476) / 2


def normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    assert scale > 0
    return ndtr((np.float64(x) - loc) / scale)


def normal_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    assert scale > 0
    return np.exp(-(((np.float64(x) - loc) / scale) ** 2) / 2) / math.sqrt(2 * math.pi) / scale


def phase(z: complex) -> float:
    return math.atan2(z.imag, z.real)


def eliminate(a: Any, b: Any) -> Any:
    """Gauss's elimination, in place. `b` becomes the solution. Gives the determinant."""
    assert a.shape[0] == a.shape[1] == len(b)
    determinant = np.float64(1)
    for step in range(len(a)):
        pivot = step
        for row in range(step + 1, len(a)):
            if abs(a[row, step]) > abs(a[pivot, step]):
                pivot = row
        if pivot != step:
            a[step], a[pivot] = a[pivot].copy(), a[step].copy()
            b[step], b[pivot] = b[pivot].copy(), b[step].copy()
            determinant = -determinant
        determinant *= a[step, step]
        assert math.isfinite(determinant) and determinant != 0
        for row in range(step + 1, len(a)):
            factor = a[row, step] / a[step, step]
            a[row] -= factor * a[step]
            b[row] -= factor * b[step]
    for step in range(len(a) - 1, -1, -1):
        for row in range(step + 1, len(a)):
            b[step] -= a[step, row] * b[row]
        b[step] /= a[step, step]
    return determinant


def det(a: Any) -> Any:
    return eliminate(a.copy(), np.zeros(len(a)))


def solve(a: Any, b: Any) -> Any:
    assert b.ndim <= 2
    solution = b.copy()
    eliminate(a.copy(), solution)
    return solution


def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a)))


def bit_count(number: int) -> int:
    count, number = 0, abs(number)
    while number:
        count, number = count + 1, number & (number - 1)
    return count


def bit_length(number: int) -> int:
    length, number = 0, abs(number)
    while number:
        length, number = length + 1, number >> 1
    return length
