"""Built-in and NumPy functions in the Python that the compiler takes. It inlines them as helpers.

Where an assertion fails, the call falls back.
"""

import math
from typing import Any

import numpy as np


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
    return [item for item in items]  # noqa: C416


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


def median(a: Any) -> Any:
    values = sorted_array(a)
    middle = len(values) // 2
    if len(values) % 2:
        return np.mean([values[middle]])
    return np.mean([values[middle - 1], values[middle]])
