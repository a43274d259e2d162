"""One lowered program serves every device: the passes choose between loops and the library."""

import numpy as np
import pytest

from ports import ir
from ports.front.lower import lower
from ports.ir import walk
from ports.schedule.device import CPU, GPU
from ports.schedule.passes import schedule
from tests.support.kernel_ports import Compiled
from tests.support.porting import facts_for


def product(a, b):
    return np.tanh(a @ b)


def products_in_a_loop(a, b):
    for _ in range(5):
        b[:] = np.tanh(a @ b)


def given_edges(a, edges):
    return np.histogram(a[a > 0.25], edges)[0] + np.histogram(a, edges, weights=2 * a)[0]


def even_bins(a):
    return np.histogram(a, 7)[0]


def scatter(a, places, values):
    a[places] = values


def body_for(device, function, *args):
    project, facts = facts_for(function, args)
    return schedule(lower(project, facts.region, facts.calls[0]), device, "work").body


@pytest.mark.parametrize(
    ("function", "shapes", "library_on"),
    [
        (product, [(64, 64), (64, 64)], [CPU, GPU]),
        (product, [(64, 64), (64,)], [CPU]),
        (product, [(64, 3), (3, 64)], [CPU]),
        (products_in_a_loop, [(8, 8), (8, 8)], []),
        (products_in_a_loop, [(64, 64), (64, 64)], [CPU]),
        (products_in_a_loop, [(400, 400), (400, 400)], [CPU, GPU]),
        (given_edges, [(100,), (5,)], [CPU]),
        (even_bins, [(100,)], []),
    ],
)
def test_where_the_library_is_called(function, shapes, library_on):
    for device in CPU, GPU:
        body = body_for(device, function, *map(np.ones, shapes))
        assert any(call.library for call in walk.find(body, ir.Host)) == (device in library_on)


def test_only_a_gpu_scatters_in_parallel():
    args = np.zeros(4), np.array([1, 1, 3]), np.ones(3)
    on_cpu, on_gpu = (body_for(device, scatter, *args) for device in (CPU, GPU))
    assert not walk.has_parallel_loop(on_cpu)
    assert [claim.op for claim in walk.find(on_gpu, ir.Atomic)] == ["max"]
    assert all(loop.parallel for loop in walk.find(on_gpu, ir.For))


def test_both_kinds_of_histogram_agree_with_numpy_on_a_cpu(tmp_path):
    values = np.random.default_rng(0).random(200)
    for function, args in (
        (given_edges, (values, np.linspace(0, 1, 6) ** 2)),
        (even_bins, (values,)),
    ):
        assert Compiled(tmp_path, function, "cpu", args).interpret().agrees_on(*args)
