"""In a loop that calls a library, what lies between two calls is one kernel."""

import random

import numpy as np
import pytest

from ports import ir
from ports.ir import walk
from tests.ports.front.test_draws import compiled

STEPS = [
    "u = np.fft.ifft(np.fft.fft(u) * 0.5).real + w",
    "w = w + u[::-1] / 7",
    "w[i % 6] = u.sum() / 9",
    "s = (s + np.max(u) - w.mean()) / 2",
    "u = u / (1 + np.abs(u).max())",
    "u, w = w, u",
    "w[:] = np.partition(w, 2)",
    "s += np.argpartition(u, 1)[0] + u[u > 0].sum()",
    "w += np.atleast_1d(np.linalg.eigvalsh(np.diag(u)))",
    "if s > 3: u = u * 0.5; w = w - u.min()",
    "if s < -9: break",
    "for j in range(2): w[j] += u[j:].sum() / 5",
]


def looping(folder, body, *args):
    lines = ["s = 0.0", "for i in range(n):", *(f"    {line}" for line in body), "return u, w, s"]
    return compiled(folder, lines, *args, parameters="u, w, n")


def arguments(dtype=float):
    return np.sin(np.arange(6), dtype=dtype), np.cos(np.arange(6), dtype=dtype), 4


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))]
)
def test_random_rounds(tmp_path, seed):
    rng = random.Random(seed)
    body = [*rng.choices(STEPS, k=5), STEPS[7], *rng.choices(STEPS, k=2)]
    port = looping(tmp_path, body, *arguments()).interpret()
    assert port.agrees_on(*arguments()), port.reason


def test_one_kernel_on_each_side_of_a_call(tmp_path):
    port = looping(tmp_path, [STEPS[at] for at in (2, 3, 6, 3, 2)], *arguments())
    (loop,) = (s for s in port.ir.after["prune-prologue"] if isinstance(s, ir.For))
    assert len(walk.find(loop.body, ir.Kernel)) == 2


def test_a_guard_on_a_librarys_result_stops_the_round(tmp_path):
    body = ["kinds = np.union1d(u, u)", "s += u.sum()", "w[:] = kinds", "u[0] = u[n] + s * 0"]
    port = looping(tmp_path, body, *arguments()).interpret()
    u, w, _ = arguments()
    assert port.agrees_on(u, w, 1)
    assert not port.agrees_on(u, w, 2)


@pytest.mark.slow
def test_single_precision_stays_so_between_kernels(tmp_path):
    body = ["top = u.max()", "w += top", "u[:] = np.partition(w, 2)", "u /= top * top + top"]
    u, w, n = arguments(np.float32)
    port = looping(tmp_path, body, u, w, n).load()
    assert port.agrees_on(u, w, n)
    for kernel in vars(port.module).values():
        taken = (str(kind) for types in getattr(kernel, "signatures", ()) for kind in types)
        assert "float64" not in taken
