"""A port's formula for its peak memory, against what its pool then really holds."""

import importlib
import re
import textwrap
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

from ports.outline.generate import generate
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
    "return np.roll(a, 1, axis=0) + np.roll(a, -1, axis=0) + a.ravel().sum()",
    "b = a * 2\nc = b + 1\nd = c * c\nreturn d - 1",
    "single = a.astype(np.float32)\nreturn np.maximum(single[:2] @ single.T, 0)",
    "for j in range(k): a[:] = np.minimum(a, a[:, j, None] + a[j])",
    "a *= 2",
    "a = a * 2\n" * 9 + "return a",
]
# These take workspace in CuPy's libraries, which the stand-in does not.
LIBRARY_BODIES = [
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


def predicted_and_measured(cupy, module, **options):
    ported = Ported(module.work, arguments(module, 30, 7, 2), **options)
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


@pytest.mark.gpu
def test_it_leaves_out_only_the_copies_that_cupys_einsum_makes(tmp_path):
    module = program_with(tmp_path, "return np.einsum('ik,jk->ij', a, a).max(axis=1)")
    predicted, measured = predicted_and_measured(importlib.import_module("cupy"), module)
    assert measured - 2 * arguments(module, 300, 100, 12)[0].nbytes <= predicted <= measured


@pytest.mark.gpu
@pytest.mark.parametrize("body", [*BODIES[:4], *BODIES[8:12], *LIBRARY_BODIES])
def test_a_compiled_ports_prediction_holds_too(body, tmp_path):
    module, compiler = program_with(tmp_path, body), partial(generate, target="cuda")
    cupy = importlib.import_module("cupy")
    predicted, measured = predicted_and_measured(cupy, module, generator=compiler)
    assert measured <= predicted <= 2 * measured


@pytest.mark.parametrize(
    ("body", "extra_bytes"),
    [
        ("return np.sqrt(a * a + 1) - a", 8 * 300 * 100),
        ("return np.exp(-((v[:, None] - v) ** 2)).sum(axis=0)", 8 * 300),
        ("return np.sort(a * 2, axis=1)", (2 + 3) * 8 * 300 * 100),
        ("return np.concatenate([a * step for step in range(k)], 1)", 2 * 8 * 12 * 300 * 100),
        ("return np.cov(a) + 1", (1 + 2) * 8 * 300 * 300),
        ("return np.stack([a * step for step in range(k)])", 8 * 12 * 300 * 100),
    ],
)
def test_a_compiled_port_counts_what_is_left_after_fusing(body, extra_bytes, tmp_path):
    module = program_with(tmp_path, body)
    with cupy_stand_in.installed():
        compiler = partial(generate, target="cuda")
        port = Ported(module.work, arguments(module, 30, 7, 2), generator=compiler).module
    assert port.work_cuda_plan(*arguments(module, 300, 100, 12)).extra_bytes() == extra_bytes


def test_a_port_with_no_formula_falls_back_at_the_pools_limit(tmp_path):
    module = program_with(tmp_path, "a += 1\ntry: return np.outer(v, v)\nfinally: pass")
    args = arguments(module, 1000, 2, 2)
    before = args[0].copy()
    with cupy_stand_in.installed(), room_for(2_000_000):
        ported = Ported(module.work, args)
        assert not re.search(r"\.needs\(", ported.port.body)
        with pytest.raises(ported.Fallback, match="Out of memory"):
            ported(*args)
    np.testing.assert_array_equal(args[0], before)


def test_a_call_that_cannot_fit_sends_nothing(tmp_path):
    module = program_with(tmp_path, "return (v[:, None] - v).sum()")
    args = arguments(module, 1000, 2, 2)
    with cupy_stand_in.installed(), room_for(2_000_000):
        ported = Ported(module.work, args)
        with pytest.raises(ported.Fallback, match=r"needs 8.2 MB on the GPU, and 2.0 MB is free"):
            ported(*args)
        assert not cupy_stand_in.traffic["up"]


@pytest.mark.parametrize(
    "body",
    [
        "return np.outer(v[v > 0.999], v)",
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
