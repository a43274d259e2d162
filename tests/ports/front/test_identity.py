"""What is one object, key or name to Python is one to a port, or else the port gives no answer."""

import copy
import random
import textwrap

import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module, scope_of

PROGRAM = """\
import functools, random
from collections import Counter

class Cell:
    def __init__(self, x): self.x, self.__own = x, x
    def __eq__(self, other): return self.x == other.x
    def __delitem__(self, at): self.x += 10
    def __setitem__(self, at, value): pass
    def pop(self, at): self.x += 1
    def own(self): return self.__own

class Leaf(Cell):
    def __init__(self, x): super().__init__(x); self.__own = -1

def work(a, n):
{}
"""
ROWS = [[1, 2], [3, 4]]
SHARING = [
    "return [random.choice(a) for i in range(n)]",
    "return [a[0] if i % 3 else a[1] for i in range(n)]",
    "return sorted(a, key=lambda row: -row[0])",
    "return a[:1] + [[i, i] for i in range(n)]",
    "own = [[i, i] for i in range(n)]\nreturn own + own",
    "own = [[i, i] for i in range(n)]\nreturn [own[i // 2] for i in range(n)]",
    "return [a[i % 2][:] for i in range(n)]",
]
AGREEING = [
    "d = {0: [1, 2], 1: [3, 4]}\nreturn [len(d.get(i, [])) for i in range(n)]",
    "return [Leaf(i).own() for i in range(n)]",
    "return [Leaf(i) for i in range(n)]",
    "def bin(k): return '11'\nreturn [bin(i).count('1') for i in range(n)]",
    "def next(): a[0][0] += 1; return 0\nreturn [a[0][0] + next() for i in range(n)]",
    "def max(x, y): return 0\nout = []\nfor i in range(n): out.insert(-1, i)\nreturn out",
    "@functools.cache\ndef f(x): return x if x < 2 else f(x - 1) + f(x - 2)\nreturn f(x=n)",
]
DECLINED = {
    "d = {0: (1, 2), 1: (3, 4)}\nreturn [len(d.get(i, ())) for i in range(n)]": "by a variable",
    "d = Counter(range(3))\nreturn [d.get(i, ()) == 0 for i in range(n)]": "changes its kind",
    "cells = [Cell(i % 2) for i in range(n)]\nfor c in cells: c.x += 1\n"
    "return [cells[0] in (c,) for c in cells]": "is compared",
    "cell = Cell(0)\nfor i in range(n): del cell[i]\nreturn cell.x": "deleting",
    "cell = Cell(0)\nfor i in range(n): del cell[:i]\nreturn cell.x": "deleting",
    "@functools.cache\ndef f(x): a[0][0] += 1; return x\nfor i in range(n): f(1); f(x=1)": "cache",
    "def sum(items): return 3\n"
    "def f(d): return 1 if d < 2 else sum(f(k) for k in range(d))\nreturn f(n)": "builtins.sum",
}


def port_of(folder, statements, given):
    program = PROGRAM.format(textwrap.indent(statements, " " * 4))
    work = load_module(folder / "program.py", program).work
    return Compiled(folder, work, "cpu", (given, 6), bundled=False).interpret()


@pytest.mark.parametrize("statements", SHARING)
def test_rows_that_are_handed_back_are_shared_as_in_python(tmp_path, statements):
    port = port_of(tmp_path, statements, ROWS)

    def ported(*args):
        scope = scope_of(port.function, *args)
        return getattr(port.module, port.port.entry)(*map(scope.get, port.port.arguments))

    def after_a_change(function):
        random.seed(1)
        rows = function(given := copy.deepcopy(ROWS), 6)
        for row in rows:
            row[0] += 10
        return rows, given

    assert after_a_change(ported) == after_a_change(port.function)


@pytest.mark.parametrize("statements", AGREEING)
def test_it_gives_what_python_does(tmp_path, statements):
    port = port_of(tmp_path, statements, ROWS)
    assert port.agrees_on(ROWS, 6), port.reason


@pytest.mark.parametrize(("statements", "reason"), DECLINED.items())
def test_what_would_differ_is_declined(tmp_path, statements, reason):
    with pytest.raises(Declined, match=reason):
        port_of(tmp_path, statements, ROWS)


def test_keys_that_are_gained_in_another_order_fall_back(tmp_path):
    statements = "for i in range(n):\n if i + n > 7: a['y'] = i\n a['z'] = i"
    port = port_of(tmp_path, statements, given := {"x": 0})
    assert port.agrees_on(given, 8), port.reason
    assert not port.agrees_on(given, 6)


def test_a_recursion_may_have_the_name_of_a_built_in(tmp_path):
    program = "def pow(a, n): return 1 if n < 2 else pow(a, n - 1) + a * pow(a, n - 2)"
    port = Compiled(tmp_path, load_module(tmp_path / "program.py", program).pow, "cpu", (2, 6))
    assert port.interpret().agrees_on(2, 6), port.reason
