"""A port's formula for its peak memory, against what its pool then really holds."""

import importlib
import textwrap
from functools import partial

import numpy as np
import pytest

from ports.outline.generate import TARGETS, generate
from tests.support import cupy_stand_in
from tests.support.cupy_ports import Ported, program, room_for
from tests.support.device_stand_in import StandInTarget

HEADER = """
import numpy as np
class Tank:
    def __init__(self, level):
        self.level, self.spare = level, np.zeros(10**6)
def work(a, v, tank, k):
"""
# Bodies of `work`, with a matrix, a vector that is as long, an object and a small integer.
BODIES = [
    "return np.sqrt(a * a + 1) - a",
    "return (a.astype(np.float32) * 2 + 1) > 0",
    "a[1:-1] += a[2:] - 2 * a[1:-1] + a[:-2]",
    "for _ in range(k): a = np.tanh(a) + a\nreturn a",
    "kept = []\nfor step in range(k): kept.append(a * step)\nreturn np.stack(kept)",
    "return np.concatenate([a * step for step in range(k)], axis=1)",
    "x, y = np.meshgrid(v, np.linspace(0, 1, 10 * k))\nreturn np.where(x > y, x, 0)",
    "return np.zeros((k, *a.shape), complex) + a",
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


def compiled(module, *args):
    return Ported(module.work, arguments(module, *args), generator=partial(generate, target="cuda"))


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setitem(TARGETS, "cuda", StandInTarget)
    with cupy_stand_in.installed():
        yield


def predicted_and_measured(cupy, module):
    ported = compiled(module, 30, 7, 2)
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


@pytest.mark.gpu
@pytest.mark.parametrize("body", [*BODIES, *LIBRARY_BODIES])
def test_the_prediction_holds_at_other_sizes_than_were_captured(body, tmp_path):
    cupy = importlib.import_module("cupy")
    predicted, measured = predicted_and_measured(cupy, program_with(tmp_path, body))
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
        port = compiled(module, 30, 7, 2).module
    assert port.work_cuda_plan(*arguments(module, 300, 100, 12)).extra_bytes() == extra_bytes


def test_a_cupy_port_leaves_to_numpy_what_is_past_the_pools_limit(tmp_path, stand_in):
    module = program_with(tmp_path, "a += 1\nreturn np.outer(v, v) + a.sum()")
    args = arguments(module, 1000, 2, 2)
    with room_for(2_000_000):
        (ported := Ported(module.work, args)).agrees_on(*args, on_gpu=False)
    assert ported.switch.has_run and "outer: Out of memory" in ported.switch.reasons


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
def test_what_may_never_be_allocated_turns_no_call_away(body, tmp_path, stand_in):
    module = program_with(tmp_path, body)
    plan = compiled(module, 1000, 2, 2).module.work_cuda_plan(*arguments(module, 1000, 2, 2))
    assert plan.extra_bytes() < 200_000
