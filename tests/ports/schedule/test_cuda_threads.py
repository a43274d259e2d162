"""The `cuda` schedules for large arrays, run at sizes that they were not made for."""

import math
import re
import shutil

import numpy as np
import pytest

from ports.emit.text import takes_steps
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled
from tests.support.kernel_programs import EXAMPLES, example
from tests.support.porting import load_module

needs_cxx = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")


def diffuse(steps, u, new):
    for _ in range(steps):
        new[1:-1] = 0.3 * (u[:-2] + u[1:-1] + u[2:])
        u[1:-1] = 0.3 * (new[:-2] + new[1:-1] + new[2:])


def pulse(steps, e, h):
    for t in range(steps):
        h[:-1] += 0.5 * (e[1:] - e[:-1])
        e[1:] += 0.5 * (h[1:] - h[:-1])
        e[0] = e[1] + 0.01 * t
        h[-1] = h[-2]


def upwind(steps, u, speed):
    for t in range(steps):
        u[2:] -= speed[2:] * (0.3 * u[2:] - 0.4 * u[1:-1] + 0.1 * u[:-2])
        u[0] = 0.01 * t


def plate(steps, u, heat):
    probe = 0.0  # which keeps the edges out of the sweep over the plate
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u[1:-1, 1:-1] += heat[1:-1, 1:-1]
        probe += u[1, 1]
        u[:, -1] = u[:, -2]
        u[0, :] = u[1, :]
        u[:, 0] = u[:, 1]
    return probe


def pressure(steps, p, b):
    for t in range(steps):
        old = p.copy()
        pull = 1 / (t + 1)
        p[1:-1, 1:-1] = 0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
        p[:, -1] = p[:, -2] - pull * b[:, 0]
        p[0, :] = p[1, :]
        p[-1, :] = 0


def filter_rows(x, y):
    for i in range(x.shape[0]):
        for j in range(2, x.shape[1]):
            y[i, j] = 0.5 * x[i, j] + 0.1 * x[i, j - 1] + 0.3 * y[i, j - 1] - 0.1 * y[i, j - 2]
        for j in range(x.shape[1] - 2, 0, -1):
            x[i, j] += x[i, j + 1] * y[i, j] - x[i, j - 1]
            x[i, j] /= 9.0


def two_maps(rows, a, b):
    c = np.zeros_like(a)
    for i in range(rows):
        for j in range(a.shape[1]):
            gap = a[i, j] - b[i, j]
            c[i, j] = gap * gap
            a[i, j] = gap
    return c


def tally(values, bins):
    counts = np.zeros(bins, np.int64)
    for value in values:
        counts[int(abs(value) * 1000) % bins] += math.floor(value * 2**33)
    return counts


def weigh(values, bins):
    sums = np.zeros((bins, 2))
    for value in values:
        sums[int(abs(value) * 1000) % bins, int(value > 0)] += value
    return sums


def reflect(r, y):
    for k in range(1, len(r), 1997):
        y[:k] += 0.01 * np.dot(r[:k], y[:k]) / k * y[:k][::-1]
        y[k] = r[k]


def shapes(*sizes):
    """Arguments: a tuple stands for a random array of that shape."""
    rng = np.random.default_rng(0)
    return tuple(rng.uniform(-1, 1, size) if isinstance(size, tuple) else size for size in sizes)


def lines(steps, length):
    return steps, (length,), (length,)


def grids(*shape):
    return shape, shape


def by(name):
    return lambda stages: name in stages.changed_by


def holds_batches(stages):
    return any(s.buffer.home == "thread" for s in stages.allocations)


def steps_in_one_launch(stages):
    return any(takes_steps(kernel.body) for kernel in stages.kernels)


TILED, SHARED = by("time-tiles"), by("atomics-in-shared-memory")
# How its IR shows the schedule, the call that it is made for, and calls to try it on.
CASES = {
    diffuse: (TILED, lines(500, 9000), [lines(131, 1537), lines(1, 3), lines(0, 700)]),
    pulse: (TILED, lines(500, 9000), [lines(150, 1100), lines(9, 2)]),
    upwind: (TILED, lines(500, 9000), [lines(260, 1025), lines(3, 3)]),
    plate: (by("narrow-steps"), (5, *grids(600, 600)), [(2, *grids(131, 67)), (3, *grids(3, 3))]),
    pressure: (TILED, (50, *grids(200, 200)), [(13, *grids(47, 71)), (2, *grids(2, 2))]),
    filter_rows: (by("recurrences"), grids(600, 600), [grids(37, 43), grids(3, 2), grids(2, 11)]),
    two_maps: (holds_batches, (9000, *grids(9000, 40)), [(37, *grids(38, 43)), (3, *grids(3, 1))]),
    tally: (SHARED, ((2**19,), 50), [((5003,), 7), ((5003,), 4097), ((0,), 1)]),
    weigh: (SHARED, ((2**19,), 50), [((5003,), 3), ((5003,), 2049)]),
    reflect: (steps_in_one_launch, grids(20_000), [grids(16_411), grids(300)]),
}


@needs_cxx
@pytest.mark.slow
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_schedule_agrees_on_the_cpu(tmp_path, function):
    _, made_for, calls = CASES[function]
    port = emulate(Compiled(tmp_path, function, "cuda", shapes(*made_for)))
    for call in calls:
        assert port.agrees_on(*shapes(*call)), port.reason


def random_stencil(rng):
    """Up to three statements over slices of two arrays, at offsets of up to three."""

    def part(name):
        offset = rng.integers(4)
        return f"{name}[{offset}:n - {3 - offset}]"

    def statement():
        terms = " + ".join(part(rng.choice(["a", "b"])) for _ in range(3))
        return f"{part(rng.choice(['a', 'b']))} = 0.33 * ({terms}) + 0.01 * t"

    return ["for t in range(steps):", *(f"    {statement()}" for _ in range(rng.integers(2, 4)))]


def random_recurrence(rng):
    """Each row's elements in order, from others up to three places away on either side."""

    def element():
        return f"{rng.choice(['a', 'b'])}[i, j + {rng.integers(-3, 4)}]"

    order = rng.choice(["3, n - 3", "n - 4, 2, -1"])
    work = [f"{element()} = 0.5 * {element()} - 0.4 * {element()}" for _ in range(2)]
    work.append("a[i, j] += 0.1 * a[i, j - 1] + 0.1 * a[i, j + 1]")
    return [
        "for i in range(steps):",
        f"    for j in range({order}):",
        *(f"        {w}" for w in work),
    ]


@needs_cxx
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_offsets_agree_on_the_cpu(tmp_path, seed):
    rng = np.random.default_rng(seed)
    if seed % 2:
        body, made_for, call = random_stencil(rng), lines(500, 9000), lines(23, 397)
    else:
        body, made_for, call = random_recurrence(rng), (600, *grids(600, 600)), (3, *grids(3, 41))
    source = "\n    ".join(["def work(steps, a, b):", "n = a.shape[-1]", *body])
    work = load_module(tmp_path / "user.py", source).work
    port = emulate(Compiled(tmp_path, work, "cuda", shapes(*made_for)))
    assert port.agrees_on(*shapes(*call)), port.reason


@pytest.mark.gpu
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
@pytest.mark.parametrize("size", ["captured", "awkward"])
def test_schedule_agrees_on_the_gpu(tmp_path, function, size):
    _, made_for, calls = CASES[function]
    port = Compiled(tmp_path, function, "cuda", shapes(*made_for)).load()
    for call in calls if size == "awkward" else [made_for]:
        assert port.agrees_on(*shapes(*call)), port.reason


@pytest.mark.gpu
@pytest.mark.parametrize("function", [diffuse, pressure, plate, tally, reflect])
def test_every_choice_of_a_knob_agrees(tmp_path, function):
    args = shapes(*CASES[function][1])
    port = Compiled(tmp_path, function, "cuda", args)
    for knob in port.port.knobs:
        for choice in knob.choices[:: len(knob.choices) - 1]:
            setattr(port.load().module, knob.name, choice)
            assert port.agrees_on(*args), (knob.name, choice, port.reason)


@pytest.mark.gpu
def test_blocks_that_do_not_fit_at_once_lose_no_work(tmp_path):
    args = shapes((2**19,), 50)
    port = Compiled(tmp_path, tally, "cuda", args).load()
    port.module._RESIDENT, port.module.BLOCK_THREADS = 2048, 128  # too many for their 32 KB each
    assert port.agrees_on(*args)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name, (_, _, gpu) in EXAMPLES.items() if gpu])
def test_example_made_for_a_large_size_agrees_at_a_small_one(tmp_path, name):
    function, large = example(name, 600)
    port = Compiled(tmp_path, function, "cuda", large).load()
    assert port.agrees_on(*example(name, 43)[1]), port.reason


@pytest.mark.gpu
def test_the_general_build_agrees(tmp_path):
    args = shapes(*CASES[pressure][1])
    port = Compiled(tmp_path, pressure, "cuda", args).load()
    port.module._MOST_EXACT_BUILDS = 0
    assert port.agrees_on(*args)


def test_a_kernel_is_built_for_its_first_sizes_and_then_for_any(tmp_path):
    module = emulate(Compiled(tmp_path, filter_rows, "cuda", shapes(*grids(600, 600)))).module
    sources = []
    module._compiled = lambda source, *_: sources.append(source) or (lambda *_, **__: None)
    for columns in (5, 6, 5, 7, 8, 9):
        module.filter_rows_cuda_on_device(*shapes(*grids(4, columns)))
    known = [re.findall(r"KNOWN_SIZES .*x_cols = (\d+)", source) for source in sources]
    assert known == [["5"], ["6"], ["7"], [], []] and sources[-1] == sources[-2]


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_large_arrays_get_their_schedule(tmp_path, function):
    shows, made_for, _ = CASES[function]
    compiled = Compiled(tmp_path, function, "cuda", shapes(*made_for))
    assert shows(compiled.ir)
    port = compiled.port  # the tuner finds each knob by its line
    assert port.knobs and all(f"\n{knob.name} = " in port.body for knob in port.knobs)
