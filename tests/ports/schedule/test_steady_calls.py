"""A library's call leaves a loop only if every round would have got the same from it."""

import numpy as np
import pytest
from scipy import sparse

from ports import ir
from ports.ir import walk
from tests.ports.front.test_draws import compiled, run_port
from tests.support.kernel_ports import assert_same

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
        ("total += np.linalg.qr(a * (i + 1))[1][j, 0]", False),
        ("total += np.linalg.pinv(a)[j, 0]; a[0] += j", False),
        ("b = np.linalg.pinv(a); b[j] += 1; total += b.sum()", False),
        ("total += np.linalg.qr(a * (1 + total))[1][j, 0] / 9", False),
    ],
)
def test_only_steady_calls_move(tmp_path, body, moves):
    port = looping(tmp_path, body)
    assert is_in_loop(port) != moves
    assert port.agrees_on(MATRIX * 2, 3)
    assert port.agrees_on(MATRIX, 0)


@pytest.mark.parametrize("change", ["pass", "a[0, 0] += i == 3", "a[1, 1] += 1"])
def test_a_solve_keeps_its_factors_while_its_matrix_stays(tmp_path, change):
    lines = [
        "for i in range(8):",
        "    u = np.linalg.solve(a, u * 2j + i)",
        f"    {change}",
        "return u",
    ]
    rng = np.random.default_rng(0)
    args = rng.random((20, 20)) + 9 * np.eye(20), rng.random(20) + 0j
    port = compiled(tmp_path, lines, *args, parameters="a, u").interpret()
    assert "keep-factors" in port.ir.changed_by and port.agrees_on(*args)
    assert not port.agrees_on(args[0] * (np.arange(20) < 19), args[1])


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_so_does_a_sparse_one(tmp_path, form):
    lines = ["for i in range(4):", "    u[:] = spsolve(a, u * 2 + i)"]
    a = sparse.diags([1.0, 5, 2], [-1, 0, 1], (9, 9), format=form)
    header, u = "from scipy.sparse.linalg import spsolve", np.arange(9.0)
    port = compiled(tmp_path, lines, a, u, parameters="a, u", header=header).interpret()
    assert "keep-factors" in port.ir.changed_by
    run_port(port, a, ours := u.copy())
    port.function(a, u)
    assert_same(u, ours)
