"""Random host statements between random islands, against the original. All numbers are exact."""

import random
import textwrap

import pytest

from tests.support.outlining import Outlined

NUMERIC = [
    "a += b",
    "b = a[::-1] - k",
    "a[k] = s",
    "a[:] = np.roll(a, 1) - b",
    "s = s + a.sum()",
    "s = float(b.max())",
    "c = a",
    "c = a * 2",
    "c[1:] = b[:-1]",
    "a, b = b, a",
    "k = (k + 1) % 4",
    "total += s",
    "box.field += c",
    "box.field = a + 1",
    "s = weigh(a)",
    "b = loud(b, k)",
    "for i in range(len(a)):\n    b[i] -= i\n    a[(i + k) % n] += 1",
    "for i in range(n):\n    a[i] += 1\n    s += b[i + k - 3]",
    "for i in range(4):\n    table[k, i] += a[i]",
    "for i in range(3):\n    row[i] += s",
    "row = [0.0] * 4\nfor i in range(4):\n    row[i] = a[i] * 1.0",
    "if s > 3:\n    c = b - 1",
]
HOST = [
    "print(a, b, c, s, k, row, total)",
    "kept.append(c)",
    "kept.append(row)",
    "notes[str(k)] = a",
    "a = notes.get('1', a)",
    "c = next(iter([b]))",
    "b = b[::-1]",
    "a.put(0, len(kept))",
    "k = len(str(s)) % 6",
    "s = int(format(s, '.0f'))",
    "peek()",
    "bump()",
    "row.reverse()",
    "other = row",
    "lazy = (s + x for x in (1, 2))",
    "print(next(lazy, None), other)",
    "if len(str(s)) > 5:\n    return a, s",
]
IN_LOOP = ["if str(k) == '2':\n    continue", "if str(k) == '3':\n    break"]
AROUND = [
    "for _ in iter(range(2)):\n{0}",
    "for _ in range(2):\n{0}",
    "if k != 1:\n{0}\nelse:\n{1}",
    "try:\n{0}\nexcept IndexError:\n    print('caught', a, b, s, table)\nfinally:\n{1}",
    "with contextlib.suppress(IndexError):\n{0}",
]
CASE = """
def case_{number}(a, b, k, n, box, table):
    global total
    s, c, kept, notes, row = 1.0, a.copy(), [], {{}}, [1.0, 2.0, 3.0, 4.0]
    other, lazy = row, iter(())
    def peek():
        print("peek", c, k)
    def bump():
        nonlocal k
        k += 1
{body}
    return s, c, c is a, c is b, kept, notes, row, other is row
"""
PROGRAM = """
import contextlib, sys, types
import numpy as np
total = 0.0

def weigh(x):
    return x[0] + total

def loud(x, k):
    y = x + k
    print("loud", y)
    y[k] = 0
    return y - 1
{cases}
def work(dtype, k, n, shared):
    for case in [{names}]:
        a = np.arange(4, dtype=dtype)
        b = a if shared else a[::-1] * 2
        box, table = types.SimpleNamespace(field=np.ones(4)), np.zeros((4, 4))
        try:
            print(case.__name__, repr(case(a, b, k, n, box, table)))
        except IndexError as error:
            print(case.__name__, error)
        print(a, b, box, table, repr(total))
        reset()

def reset():
    global total
    total = 0.0

work("f8", 0, 4, False)
if sys.argv[1:]:
    for k in range(-1, 6):
        work("f8", k, 4, False)
    work("f8", 2, 6, False)
    work("f8", 1, 4, True)
    work("f4", 1, 4, False)
"""


def _block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(2, 5)):
        if depth and rng.random() < 0.3:
            around = rng.choice(AROUND)
            inner = (_block(rng, depth - 1, around.startswith("for")) for _ in range(2))
            lines.append(around.format(*inner))
        else:
            lines.append(rng.choice(NUMERIC if rng.random() < 0.6 else HOST + IN_LOOP * in_loop))
    return textwrap.indent("\n".join(lines), "    ")


def program(seed, count):
    rng = random.Random(seed)
    cases = (CASE.format(number=n, body=_block(rng, 2, False)) for n in range(count))
    names = ", ".join(f"case_{n}" for n in range(count))
    return PROGRAM.format(cases="".join(cases), names=names)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
@pytest.mark.parametrize(
    "library",
    [
        "cpu",
        pytest.param("stand-in", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
def test_host_statements_between_islands(tmp_path, seed, library):
    outlined = Outlined(tmp_path, program(seed, 12), library=library).patched()
    assert outlined.agrees("other inputs too").status == 0
    assert "ran" in outlined.log and any(line.startswith("fell back") for line in outlined.log)
    assert sum(name.startswith("case_") for name in outlined.port.parts) >= 10
    assert [each for each in outlined.port.blockers if "a bug in" in each.reason] == []
