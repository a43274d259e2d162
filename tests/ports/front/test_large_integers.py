"""A place that holds integers or floats is a float, which cannot hold every integer."""

import sys

import numpy as np
import pytest

from ports import ir
from ports.ir import walk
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
    assert port.agrees_on([2**50 - 1] * 3)
    assert not port.agrees_on([2**53 + 1] * 3)


def test_the_largest_integer_may_stand_in_until_a_float_replaces_it(tmp_path):
    port = Compiled(tmp_path, least, "cpu", ([2.5, 1.5],)).interpret()
    assert port.agrees_on([2.5, 1.5])
    assert not port.agrees_on([1e30])


def is_first_the_least(items):
    least = float("inf")
    for item in items:
        least = min(least, item)
    return least == items[0]


def place_of_least(items):
    least, place = float("inf"), -1
    for at, item in enumerate(items):
        if item < least:
            least, place = item, at
    return place


def gap(items):
    return [(item if len(items) > 1 else 0.5) - items[1] for item in items]


def equals_its_float(items):
    return [item == float(item) for item in items]


@pytest.mark.parametrize("function", [is_first_the_least, place_of_least, gap, equals_its_float])
def test_large_integers_are_never_compared_or_subtracted_as_floats(tmp_path, function):
    port = Compiled(tmp_path, function, "cpu", ([9, 8, 7],)).interpret()
    assert port.agrees_on([2**49 + 1, 2**49, 2**49 + 2])
    assert not port.agrees_on([2**53 + 1, 2**53, 2**53 + 2])


def is_odd_power(base, rounds):
    power = 1 if rounds else 0.5
    for _ in range(rounds):
        power *= base
    return power - (power - 1) == 1


def goes_up_and_down(step, rounds):
    total = 1 if rounds else 0.5
    for at in range(2 * rounds):
        total += step**16 * rounds**2 if at < rounds else -(step**16) * rounds**2
    return total


@pytest.mark.parametrize("function", [is_odd_power, goes_up_and_down])
def test_arithmetic_may_not_grow_past_what_a_float_holds(tmp_path, function):
    port = Compiled(tmp_path, function, "cpu", (2, 3)).interpret()
    assert port.agrees_on(2, 5)
    assert not port.agrees_on(5, 60)


def sums_and_differences(items):
    found = []
    for _ in items:
        one, two = items[0] + items[0] + items[0], items[1] + items[1] + items[1]
        found.append(items[0] + one + one + one + one - two - two - two - two - items[1])
    return found


def test_nor_may_a_long_sum_of_items(tmp_path):
    port = Compiled(tmp_path, sums_and_differences, "cpu", ([3, 2, 0.5],)).interpret()
    assert port.agrees_on([2**40 + 1, 2**40, 0.5])
    assert not port.agrees_on([2**50 - 1, 2**50 - 2, 0.5])


def none_is_less(values):
    best, ties = sys.maxsize, 0
    for value in values:
        ties += value <= best
        if value < best:
            best = value
    return best == sys.maxsize, ties


def test_a_sentinel_is_told_from_the_float_that_holds_it(tmp_path):
    port = Compiled(tmp_path, none_is_less, "cpu", ([2.5, 1.5],)).interpret()
    assert port.agrees_on([2.5, 1.5])
    assert port.agrees_on([1e30])
    assert not port.agrees_on([float(sys.maxsize)])


def least_below(values, limit):
    best = limit
    for value in values:
        best = min(best, value)
    return best


def test_a_sentinel_may_come_from_the_caller(tmp_path):
    port = Compiled(tmp_path, least_below, "cpu", ([2.5, 1.5], 10**18 - 1)).interpret()
    assert port.agrees_on([2.5, 1.5], 10**18 - 1)
    assert not port.agrees_on([1e30], 10**18 - 2)


def paid_out(prices, strike):
    total = 0
    for price in prices:
        payoff = max(price - strike, 0)
        if price > 100:
            payoff = 1
        total += payoff
    return total


def test_threads_still_share_a_sum_of_floats_and_zeros(tmp_path):
    port = Compiled(tmp_path, paid_out, "cpu", ([0.5, 2.5] * 50_000, 1.0))
    assert any(note.kind == "parallel" for note in port.port.notes)
    assert not walk.find(port.ir.kernels, ir.Require)
    assert port.interpret().agrees_on([0.5, 2.5, 200.0], 1.0)


def least_and_paid(counts, prices):
    least, total = float("inf"), 0
    for at in range(len(counts)):
        least = min(least, int(counts[at]))
        total += int(counts[at]) if prices[at] > 1 else 0.5
    return least, total


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_checks_hold_in_a_parallel_loop(tmp_path, target):
    counts, prices = np.arange(3, 5003), np.arange(5000) % 3.0
    port = Compiled(tmp_path, least_and_paid, target, (counts, prices))
    port.interpret() if target == "cpu" else port.load()
    assert any(note.kind == "parallel" for note in port.port.notes)
    assert port.agrees_on(counts, prices)
    assert not port.agrees_on(counts + 2**53, prices)
