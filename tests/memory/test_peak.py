"""A CuPy port's formula for its peak memory, against what its pool then really holds."""

import importlib
import textwrap
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ports.memory import sizes
from tests.support import cupy_stand_in
from tests.support.cupy_ports import Ported, program, room_for

HEADER = """
import numpy as np
def spread(x, scale=2.0):
    wide = np.repeat(x, 3, axis=1) * scale
    return wide.sum(axis=1)
class Tank:
    def __init__(self, level):
        self.level, self.spare = level, np.zeros(10**6)
    def drained(self, k):
        return np.outer(self.level, self.level[:k]) * 0.5
def work(a, v, tank, k):
"""
# Bodies of `work`, with a matrix, a vector that is as long, an object and a small integer.
BODIES = [
    "return np.sqrt(a * a + 1) - a",
    "return (a.astype(np.float32) * 2 + 1) > 0",
    "a[1:-1] += a[2:] - 2 * a[1:-1] + a[:-2]",
    "for _ in range(k): a = np.tanh(a) + a\nreturn a",
    "while a.max() > 0.1: a = a * 0.5\nreturn a",
    "return np.exp(-((v[:, None] - v) ** 2)).sum(axis=0)",
    "return (a @ a.T).max(axis=1), a.T @ a",
    "for at in range(0, len(v), k):\n  v[at : at + k] = (a[at : at + k, None] - a).sum((1, 2))",
    "kept = []\nfor step in range(k): kept.append(a * step)\nreturn np.stack(kept)",
    "return np.concatenate([a * step for step in range(k)], axis=1)",
    "x, y = np.meshgrid(v, np.linspace(0, 1, 10 * k))\nreturn np.where(x > y, x, 0)",
    "return np.zeros((k, *a.shape), complex) + a",
    "return spread(a) + spread(a.reshape(len(a), -1), scale=3.0)",
    "return tank.drained(k) + 1",
    "return a[a > 0.001] * 2",
]
# These take workspace in CuPy's libraries, which the stand-in does not.
LIBRARY_BODIES = [
    "return np.einsum('ik,jk->ij', a, a).max(axis=1)",
    "return np.fft.irfft(np.fft.rfft(a, n=4 * a.shape[1], axis=1) * 2, axis=1)",
    "return np.sort(a, axis=1)",
    "return np.cov(a)",
    "return np.linalg.solve(a @ a.T + np.eye(len(a)), a)",
]


def arguments(module, rows, columns, k):
    rng = np.random.default_rng(0)
    return rng.random((rows, columns)), rng.random(rows), module.Tank(rng.random(rows * 20)), k


def program_with(folder, body):
    return program(folder, HEADER + textwrap.indent(body, "    ") + "\n")


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    with cupy_stand_in.installed() if request.param == "stand-in" else nullcontext():
        yield importlib.import_module("cupy")


def predicted_and_measured(cupy, module):
    ported = Ported(module.work, arguments(module, 30, 7, 2))
    pool, allocate = cupy.get_default_memory_pool(), cupy.cuda.get_allocator()
    predicted, in_use = [], [pool.used_bytes()]

    def allocate_and_note(size):
        memory = allocate(size)
        in_use.append(pool.used_bytes())
        return memory

    ported.module.require_room = lambda needed, room: predicted.append(needed)
    with cupy.cuda.using_allocator(allocate_and_note):
        ported(*arguments(module, 300, 100, 12))
    return predicted[0], max(in_use) - in_use[0]


@pytest.mark.parametrize("body", BODIES)
def test_the_prediction_holds_at_other_sizes_than_were_captured(body, tmp_path, cupy):
    predicted, measured = predicted_and_measured(cupy, program_with(tmp_path, body))
    assert measured <= predicted <= 2 * measured


@pytest.mark.gpu
@pytest.mark.parametrize("body", LIBRARY_BODIES)
def test_it_allows_for_the_workspace_of_libraries(body, tmp_path):
    cupy = importlib.import_module("cupy")
    predicted, measured = predicted_and_measured(cupy, program_with(tmp_path, body))
    assert measured <= predicted <= 2 * measured


def test_a_call_that_cannot_fit_sends_nothing(tmp_path):
    module = program_with(tmp_path, "return (v[:, None] * v).sum()")
    args = arguments(module, 1000, 2, 2)
    with cupy_stand_in.installed(), room_for(2_000_000):
        ported = Ported(module.work, args)
        with pytest.raises(ported.Fallback, match=r"needs 8.2 MB on the GPU, and 2.0 MB is free"):
            ported(*args)
        assert not cupy_stand_in.traffic["up"]


@pytest.mark.parametrize(
    "body",
    [
        "few = v[v > 0.99]\nreturn (few[:, None] - few).sum(axis=0)",
        "if len(v) < 100: return (v[:, None] - v).sum(axis=0)\nreturn v * 2",
        "if len(v) > 100: return v * 2\nreturn (v[:, None] - v).sum(axis=0)",
        "rows = len(v) if len(v) < 100 else 4\nreturn (v[:rows, None] - v).sum(axis=0)",
        "rows = 4\nif len(v) < 100: rows = len(v)\nreturn (v[:rows, None] - v).sum(axis=0)",
        "return np.outer(np.unique(v > 0.5, return_counts=True)[1], v)",
        "kept = []\nfor n in range(500):\n  if n % 250 == 0: kept.append(v * n)\nreturn kept",
    ],
)
def test_what_may_never_be_allocated_turns_no_call_away(body, tmp_path):
    module = program_with(tmp_path, body)
    args = arguments(module, 1000, 2, 2)
    with cupy_stand_in.installed(), room_for(200_000):
        Ported(module.work, args).agrees_on(*args)


def test_long_arithmetic_on_numbers_does_not_swell_the_formula(tmp_path):
    module = program_with(tmp_path, "k = k * k + k / (k + 1)\n" * 60 + "return a * k")
    with cupy_stand_in.installed():
        assert (
            "needs(lambda: 16 * a.size" in Ported(module.work, arguments(module, 9, 9, 0)).port.body
        )


polynomials = st.recursive(
    st.sampled_from(["n", "m", "x.shape[0]", "x.shape[1]", "2", "7"]),
    lambda parts: st.tuples(parts, st.sampled_from("+-*"), parts).map(
        "({0[0]} {0[1]} {0[2]})".format
    ),
    max_leaves=6,
)


@given(polynomials)
def test_a_size_is_printed_as_it_was_computed(text):
    rows, columns = sizes.axis_lengths("x", (3, 4))
    names = {"n": sizes.number("n"), "m": sizes.number("m"), "rows": rows, "columns": columns}
    spelled = text.replace("x.shape[0]", "rows").replace("x.shape[1]", "columns")
    spelled = spelled.replace("2", "of(2)").replace("7", "of(7)")
    size = eval(spelled, names | {"of": sizes.Size.of})
    values = {"n": 11, "m": -5, "x": np.empty((13, 17))}
    assert eval(size.code, values) == eval(text, values)
