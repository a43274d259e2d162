"""An iterator makes each item only when it is asked for, and makes it once."""

import textwrap

import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
from itertools import accumulate, pairwise

class Counter:
    def __init__(self):
        self.count = 0

    def next(self):
        self.count += 1
        return self.count

def near(i):
    yield i - 1
    for k in range(4):
        yield i * k

def first_over(i, limit):
    for j in near(i):
        if j > limit:
            return j, i
    return -1, 0

def has(i, sought):
    for j in near(i):
        if j == sought:
            return True
    return False

def work(a, n):
    total, step, counter = 0, 1, Counter()
    for _ in range(2):
{}
    return total, counter.count
"""
AGREEING = [
    "for i in filter(lambda i: a[i], range(n)): a[i + 1] = 0; total += i",
    "for x in map(lambda i: i + counter.count, range(n)): total += x * counter.next()",
    "for x in map(max, a, range(n)): a[3] += 9; total += x",
    "for step, x in enumerate(a[i] + step for i in range(n) if i != 2): a[4] += x; total += x",
    "for k, x in enumerate(filter(None, map(abs, a)), 1): a[5] = 0; total += k * x",
    "for x in accumulate(a): a[4] += 1; total += x",
    "for x, y in pairwise(a): a[4] += 1; total += x * y",
    "for i in range(n): total = total * 2 + sum(first_over(i, n)) + has(i, 4)",
    "total += sum(list(map(lambda x: x * counter.next(), a)))",
    "pairs = zip(a, range(n))\nfor x, y in pairs: total += x * y",
    "scaled = lambda i: i * step\nfor x in map(scaled, range(n)): step = x + 1; total += x",
]
DECLINED = [
    "items = map(abs, a)\ntotal += sum(items) + sum(items)",
    "pairs = zip(a, range(n))\nfor x, y in pairs: total += x\nfor x, y in pairs: total += y",
    "back = reversed(range(n))\nfor i in range(2):\n for x in back: total += x",
    "for i, x in zip(range(n), (counter.next() for _ in a)): total += x",
    "total += any(map(lambda x: counter.next() > x, a))",
    "k = 1\nscaled = lambda i: i * k\nfor x in map(scaled, range(n)): k = x + 1; total += x",
]


def port_of(folder, statements):
    program = PROGRAM.format(textwrap.indent(statements, " " * 8))
    work = load_module(folder / "program.py", program).work
    return Compiled(folder, work, "cpu", ([*range(1, 40)], 6))


@pytest.mark.parametrize("statements", AGREEING)
def test_a_loop_sees_what_its_body_has_changed(tmp_path, statements):
    port = port_of(tmp_path, statements).interpret()
    assert port.agrees_on([*range(1, 40)], 6), port.reason


@pytest.mark.parametrize("statements", DECLINED)
def test_an_iterator_is_not_taken_for_a_list(tmp_path, statements):
    with pytest.raises(Declined, match=r"iterator|in turn|only later|no value"):
        port_of(tmp_path, statements)
