"""Code that the front end restates as other code keeps its meaning, or is not compiled."""

import textwrap

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
import random
from itertools import combinations, product
import numpy as np

def work(a, n):
    total = 0
{}
    return total
"""
VISIT = """seen = [0] * n
def visit(u):
 seen[u], count = 1, 1
 for {}:
  if not x: count += v * visit(v)
 return count
total = visit(0)"""
AGREEING = [
    "total = [max(a[1], key=lambda x: -x) + x for x in range(n)]",
    "total = [sum(i for i in range(i)) for i in range(n)]",
    "for i, j in product(range(n), range(n)): i = (i + 1) % n; total = total * 2 + i * j",
    "for i, j in np.ndindex(n, 3): i += 1; total += i * j",
    "for i, j in combinations(range(n), 2): total += 1\ntotal = total, i, j",
    "total = [1, 2]\nfor i, j in product(range(2), range(len(total))): total.append(i + j)",
    "total = [0]\ntotal.extend(i % 3 for i in range(2 * n) if i % 3 not in total)",
    "total = [1]\ntotal += (total[-1] * 2 for i in range(n))",
    "total = [[], []]\nfor k in range(n):\n"
    " total[k % 2].extend(i % 3 for i in range(2 * k) if i % 3 not in total[k % 2])",
    "xs = list(range(20))\nfor k in range(2): total += any(xs.pop() % 3 == 0 for i in range(n))\n"
    "total += len(xs)",
    "def f(d): return 1 if d < 2 else sum(f(state) + state for state in range(d))\ntotal = f(n)",
    "def f(d): return 1 if d < 2 else sum(f(value) * value for value in range(d))\ntotal = f(n)",
    VISIT.format("v, x in enumerate(seen)"),
    VISIT.format("v, x in zip(reversed(range(n)), reversed(seen))"),
    "def visit(u):\n count = 1\n for v, x in enumerate(a[u]):\n"
    "  if x: a[u, v] = a[v, u] = 0; count += visit(v)\n return count\ntotal = visit(0)",
    "def f(x):\n while True:\n  x += 3\n  if x % 7 == 0: break\n  if x % 5 == 0: return x\n"
    "for i in range(n): total += f(i) is None",
    "def f(x):\n if x > 2: return x, (x := x + 1)\n return x, 0\ntotal = [f(i) for i in range(n)]",
    "best = None\ndef reset():\n nonlocal best\n best = None\nfor i in range(n):\n"
    " x = i * 7 % 5\n if best is None or x < best: best = x; total += 1\n if i == 2: reset()",
    "for i in range(n):\n pairs = zip((1, 2), (i, 3))\n for x, y in pairs: total += x * y",
    "random.seed(1)\ntotal = min((random.random() for i in a), key=lambda x: random.random())",
    "def step(i): a[0, 0] += 1; return i\n"
    "total = max((step(i) for i in range(n)), key=lambda i: i - 2 * a[0, 0])",
    "total = [p - q for p, _ in combinations(a[1], 2) for q, _ in combinations(a[0], 2)]",
    "now, best = [0, 0], [9, 9]\nfor i in range(n):\n now[0] += 1\n if i == 2: best = now\n"
    "total = best[0]",
    "now, best = [0, 0], [9, 9]\nfor i in range(n):\n if i % 2: now[0] += 1\n"
    " elif i == 2: best = now\n total += best[0]",
]
DECLINED = {
    "pairs = zip((1, 2), (n, 3))\nfor i in range(n):\n for x, y in pairs: total += x": "once",
    "def step(i): a[0] += i; return a\ntotal = sum([step(i) for i in range(n)])": "may change",
    "def f(k, g):\n if g is None: return lambda: k\n return g() + k\n"
    "g = None\nfor k in (1, n): g = f(k, g)\nfor i in range(n): total += g": "no value",
}
ARGUMENTS = np.arange(25).reshape(5, 5) * 7 % 3, 5


def port_of(folder, statements):
    program = PROGRAM.format(textwrap.indent(statements, " " * 4))
    return Compiled(folder, load_module(folder / "program.py", program).work, "cpu", ARGUMENTS)


@pytest.mark.parametrize("statements", AGREEING)
def test_it_gives_what_python_does(tmp_path, statements):
    port = port_of(tmp_path, statements).interpret()
    assert port.agrees_on(*ARGUMENTS), port.reason


@pytest.mark.parametrize(("statements", "reason"), DECLINED.items())
def test_what_would_differ_is_declined(tmp_path, statements, reason):
    with pytest.raises(Declined, match=reason):
        port_of(tmp_path, statements)


def test_running_off_the_last_case_falls_back(tmp_path):
    statements = "def f(x):\n if x > 2: return x\n elif x < 1: return x\n"
    port = port_of(tmp_path, statements + "for i in range(n): total += i if f(i) is None else 1")
    assert port.interpret().agrees_on(ARGUMENTS[0], 1)
    assert not port.agrees_on(*ARGUMENTS)
