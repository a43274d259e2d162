"""A library's call leaves a loop only if every round would have got the same from it."""

import numpy as np
import pytest

from ports import ir
from ports.ir import walk
from tests.ports.front.test_draws import compiled

MATRIX = np.eye(3) + np.arange(9.0).reshape(3, 3) / 20


def looping(folder, body):
    lines = ["total = 0.0", "for i in range(n):", "    for j in range(3):"]
    lines += [*(f"        {line}" for line in body.split("; ")), "return total"]
    return compiled(folder, lines, MATRIX, 4, parameters="a, n").interpret()


def is_in_loop(port):
    loops = walk.find(port.ir.after["prune-prologue"], ir.For)
    return any(host.library for host in walk.find(loops, ir.Host))


@pytest.mark.parametrize(
    ("body", "moves"),
    [
        ("total += np.linalg.pinv(a)[j, 0] * i", True),
        ("total += np.linalg.pinv(np.array([[1.0, 2], [3, 5]]))[1, 0] * a[j, j]", True),
        ("total += np.linalg.pinv(a * (i + 1))[j, 0]", False),
        ("total += np.linalg.pinv(a)[j, 0]; a[0] += j", False),
        ("b = np.linalg.pinv(a); b[j] += 1; total += b.sum()", False),
        ("total += np.linalg.pinv(a * (1 + total))[j, 0] / 9", False),
    ],
)
def test_only_steady_calls_move(tmp_path, body, moves):
    port = looping(tmp_path, body)
    assert is_in_loop(port) != moves
    assert port.agrees_on(MATRIX * 2, 3)
    assert port.agrees_on(MATRIX, 0)
