"""Strings that the code builds, keeps and looks into, and the iterators that deal them."""

import enum
import itertools
import random
from collections import Counter

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled

PAIRS = [("GATTACA", "GCATGCU"), ("", ""), ("a", "b"), ("é♠ab♠é", "♠♠abba\0")]


def traceback(one, two):
    upper = lower = ""
    for at in range(min(len(one), len(two))):
        if one[at] == two[at]:
            upper, lower = one[at] + upper, lower + two[at]
        else:
            upper = "-" + upper
    return upper, lower[::-1], upper + "!" in one, "=" * len(lower)


def table_of_strings(one, two):
    if len(one) > len(two):
        one, two = two, one
    best = [[""] * (len(two) + 1) for _ in range(len(one) + 1)]
    for row in range(len(one)):
        for column in range(len(two)):
            longer = max(best[row][column + 1], best[row + 1][column], key=len)
            same = one[row] == two[column]
            best[row + 1][column + 1] = best[row][column] + one[row] if same else longer
    return best


def counted_slices(one, two):
    counts, least = {}, "~"
    for start in range(len(one)):
        for stop in range(start, len(one)):
            part = one[start:stop]
            counts[part] = counts.get(part, 0) + two.count(part)
            if part and part < least:
                least = part
    return counts, least


def coins(one, two):
    rng, waits = random.Random(len(one)), []
    for _ in range(9):
        tosses = "".join(rng.choice("HT") for _ in range(len(two)))
        while not tosses.endswith("HTT"):
            tosses += rng.choice(["H", "T"])
        waits.append((len(tosses), tosses.find("TH"), "HHH" in tosses))
    return waits


def cards(one, two):
    rng, points, pairs = random.Random(len(one)), 0, 0
    for _ in range(9):
        deck = [f"{rank} {suit}" for rank in ["2", "10", "Q"] * 2 for suit in "♠♥"]
        hand = rng.sample(deck, 3)
        points += sum(int(card[:-2]) if card[0].isdigit() else 12 for card in hand)
        pairs += sorted(Counter(card[-1] for card in hand).values()) == [1, 2]
    return points, pairs, hand


POINTS = {"2": 2, "10": 10, "A": 11}


def shoe(one, two):
    rng, total = random.Random(len(one)), 0
    for _ in range(9):
        deck, ranks = list(POINTS.keys()) * 4, list(range(1, len(two) + 2)) * 2
        rng.shuffle(deck)
        total = 3 * total + POINTS[deck.pop()] + rng.choice(ranks)
    return total


def numerals(one, two):
    found = [str(7 * n**9 - len(one)) for n in range(-2, 9)]
    return found, [int(each) for each in found], ", ".join(found)


def subsets(one, two):
    total = 0
    for size in range(len(one) + 2):
        for chosen in itertools.combinations(range(len(one)), size):
            total = total * 3 % 1009 + sum(chosen) + (2 in chosen)
    for order in itertools.permutations(range(len(two) // 2 + 1)):
        total = total * 3 % 1009 + sum(at * each for at, each in enumerate(order))
        if total % 11 == 0:
            break
    for bits in itertools.product([0, 1], repeat=len(two) // 2):
        total = total * 3 % 1009 + sum(bits)
    return total, list(itertools.product(range(2), "ab"))


QUICK = [traceback, coins]
OTHERS = [table_of_strings, counted_slices, cards, shoe, numerals, subsets]


@pytest.mark.parametrize(
    "function", [*QUICK, *(pytest.param(each, marks=pytest.mark.slow) for each in OTHERS)]
)
def test_the_answer_is_pythons(tmp_path, function):
    port = Compiled(tmp_path, function, "cpu", PAIRS[0]).interpret()
    for pair in PAIRS:
        assert port.agrees_on(*pair) or not pair[0], port.reason


@pytest.mark.slow
@pytest.mark.parametrize("function", [traceback, counted_slices])
def test_random_strings_once_compiled(tmp_path, function):
    port, rng = Compiled(tmp_path, function, "cpu", PAIRS[0]).load(), random.Random(0)
    for _ in range(200):
        pair = ("".join(rng.choices("ab-\U0001f0a1", k=rng.randint(1, 30))) for _ in range(2))
        assert port.agrees_on(*pair), port.reason


Suit = enum.Enum("Suit", "CLUBS HEARTS")


def lengths(words):
    total = 0
    for word in words:
        kept = "ab" if total % 2 else word
        total += len(kept)
    return total


def test_a_word_that_is_no_string_falls_back(tmp_path):
    port = Compiled(tmp_path, lengths, "cpu", (["a", "bcd", "ef"],)).interpret()
    assert port.agrees_on(["xyz", "b", "", "long"])
    assert not port.agrees_on([Suit.CLUBS, "b"])


def in_binary(numbers, width):
    found = []
    for number in numbers:
        bits = np.binary_repr(number, width=width)
        found.append(bits + bin(number) + "{0:06b}".format(number) + f"{number:b}".zfill(width))  # noqa: UP030, UP032
        found.append(format(int(float(bits[0]) * 100), "4d").rjust(width, "."))
    return found


def test_numbers_in_binary(tmp_path):
    port = Compiled(tmp_path, in_binary, "cpu", ([3, -2], 8)).interpret()
    assert port.agrees_on([*range(-128, 256, 7), 0, 255], 8), port.reason
    assert port.agrees_on([2**62, -(2**62)], 63), port.reason
    assert not port.agrees_on([256], 8)


def test_a_gpu_keeps_no_strings(tmp_path):
    with pytest.raises(Declined):
        Compiled(tmp_path, traceback, "cuda", PAIRS[0])
