"""What host code finds after an island: second names, variables, and the text of a batch."""

import textwrap

import pytest

from tests.support.outlining import Outlined

OPENING = """
import gc, math, types
import numpy as np

def on_host():
    gc.isenabled()

def bump(u):
    u[0] += 1
    return u[0]

def largest(rows):
    best = rows[0]
    for i in range(len(rows)):
        if rows[i].sum() > best.sum():
            best = rows[i]
    return best

def mutate(child):
    on_host()
    child[0] = -7
"""
START = """rows, x, best, t = np.arange(n * 4.0).reshape(n, 4) % 17, np.ones(4), np.zeros(4), 0.0
box, out, grid = types.SimpleNamespace(x=x, best=best), [], rows.tolist()
on_host()
"""
SECOND_NAMES = [
    "for row in rows:\n t += row[1]\non_host()\nrow[0] = -1",
    "for i in range(n):\n if i == 37: on_host(); best[0] = -9\n t += best[1]\n best = rows[i]",
    "for i in range(n):\n x = x * 0.5 + i\n if i % 2: best = x\non_host()\nx += 5",
    "child = largest(rows)\nmutate(child)",
    "r = [i * 2.0 for i in range(4)]\nbox.x = r\non_host()\nr[0] = 5.0",
]
MORE_SECOND_NAMES = [
    "for k in range(4):\n r = [2.0 * k] * 3\n if k: out.append(r)\n on_host()\n r[0] = -5.0",
    "out = [grid[i] for i in range(n) if grid[i][0] % 2]\non_host()\nout[0][0] = -1.0",
    "for i in range(n):\n if i > 45: x = x + 1\n if i == 37: on_host(); x[0] = 50",
    "for i in range(n):\n if i == 37: on_host(); box.x += 5; out.append(box.best[0])"
    "\n box.x = box.x * 0.5 + i\n if i % 2 == 0: box.best = box.x",
]
IN_BATCHES = [
    "for i in range(n):\n t += i\n print(i if i % 3 else None)\n print(t)",
    "for i in range(n):\n x[1] += i\n print(x, bump(x))",
    "j = 0\nfor a in range(3):\n print(j)\n for j in range(n):\n  t += j\n  if j == 37: on_host()"
    "\n  if t < 0: break\n else:\n  continue\n break\nj = 0",
]
RAISING = [
    "try:\n for i in range(n):\n  t += math.inf if i == 40 else i\n  print('%d' % t)"
    "\nexcept OverflowError:\n print(i)",
    "for i in range(n):\n t += math.inf if i == 58 else i\n try:\n  print('%d' % t)"
    "\n except Exception:\n  print('large')",
]


def _agreeing(folder, cases):
    ending = "\nprint(rows.sum(), x, best, t, box, out, grid[:2])\n"
    bodies = (textwrap.indent(START + case + ending, " ") for case in cases)
    functions = "".join(f"def case_{at}(n):\n{body}" for at, body in enumerate(bodies))
    calls = "".join(f" case_{at}(n)\n" for at in range(len(cases)))
    source = f"{OPENING}{functions}def work(n):  # hot\n{calls}work(60)\n"
    program = Outlined(folder, source, "# hot").patched()
    assert program.agrees().status == 0
    assert "ran" in program.log
    return program.port.parts


@pytest.mark.parametrize(
    "cases", [SECOND_NAMES, pytest.param(MORE_SECOND_NAMES, marks=pytest.mark.slow)]
)
def test_a_change_in_place_reaches_the_second_name(tmp_path, cases):
    only_read = "for i in range(n):\n if rows[i, 0] > best[0]: best = rows[i]"
    parts = _agreeing(tmp_path, [only_read, *cases])
    assert "case_0_update_best" in parts


def test_a_batch_leaves_the_text_and_variables_of_its_rounds(tmp_path):
    parts = _agreeing(tmp_path, IN_BATCHES)
    assert all(f"case_{at}_rounds" in parts for at in range(len(IN_BATCHES)))


@pytest.mark.slow
def test_a_print_that_raises_reaches_its_handler_in_that_round(tmp_path):
    _agreeing(tmp_path, ["x = x * 2 + 1", *RAISING])
