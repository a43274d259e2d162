"""A place that holds integers or floats is a float, which cannot hold every integer."""

import sys

import pytest

from tests.support.kernel_ports import Compiled


def halved_or_not(items):
    last = 0
    for item in items:
        last = item if len(items) % 2 else item / 2
    return last


def last_digits(items):
    least, total = float("inf"), 0
    for item in items:
        least = min(least, item)
        total += least % 10
    return total


def made_whole(items):
    least = float("inf")
    for item in items:
        least = min(least, item)
    return int(least)


def halves_first(items):
    kept = [0] * len(items)
    for at in range(len(items)):
        kept[at] = items[at] if at else items[at] / 2
    return kept


def least(values):
    best = sys.maxsize
    for value in values:
        if value < best:
            best = value
    return best


@pytest.mark.parametrize("function", [halved_or_not, last_digits, made_whole, halves_first])
def test_an_integer_that_a_float_would_round_falls_back(tmp_path, function):
    port = Compiled(tmp_path, function, "cpu", ([7, 8, 9],)).interpret()
    assert port.agrees_on([2**53 - 1] * 3)
    assert not port.agrees_on([2**53 + 1] * 3)


def test_the_largest_integer_may_stand_in_until_a_float_replaces_it(tmp_path):
    port = Compiled(tmp_path, least, "cpu", ([2.5, 1.5],)).interpret()
    assert port.agrees_on([2.5, 1.5])
    assert not port.agrees_on([1e30])
