"""Statements and time steps that become one sweep, run at sizes that they were not made for."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads.inputs import WORKLOADS, on_host
from ports import ir
from ports.emit import target as targets
from ports.ir import walk
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

needs_cxx = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
BY_NAME = {workload.name: workload for workload in WORKLOADS}
FUSED = ["d2q9", "d3q19", "heat_2d", "heat_3d", "wave_2d", "finite_volume", "ocean_column"]
TYPED = ("float64", "float64", "float32")


def eager(monkeypatch, **more):
    """Small arrays are treated as large ones are, and whatever can be fused is."""
    sizes = {"fuse_from": 1, "swap_from": 1, "split_from": 0, "fewest_cells": 0}
    sizes |= {"fuse_below": 1e9, "rim_cost": 0, "most_tiled_cells": 0, "longest_sweep": 1500}
    sizes |= {"least_stored": 0, "patch_below": 1, "most_steps_at_once": 2} | more
    for name in ("CPU", "GPU"):
        monkeypatch.setattr(targets, name, replace(getattr(targets, name), **sizes))


def loaded(compiled, target):
    return compiled.interpret() if target == "cpu" else emulate(compiled)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs_cxx)])
@pytest.mark.parametrize("name", FUSED)
def test_a_workload_agrees(tmp_path, monkeypatch, name, target):
    eager(monkeypatch)
    workload = BY_NAME[name]
    compiled = Compiled(tmp_path, workload.function, target, on_host(workload, 40, 9))
    assert "fuse-steps" in compiled.ir.changed_by
    port = loaded(compiled, target)
    for side, steps in (9, 4), (3, 1):
        assert port.agrees_on(*on_host(workload, side, steps)), port.reason


@pytest.mark.gpu
@pytest.mark.parametrize("name", FUSED)
def test_a_workload_agrees_on_the_gpu(tmp_path, monkeypatch, name):
    eager(monkeypatch)
    workload = BY_NAME[name]
    port = Compiled(tmp_path, workload.function, "cuda", on_host(workload, 40, 9)).load()
    assert port.agrees_on(*on_host(workload, 37, 7)), port.reason


def test_a_lattice_boltzmann_step_reads_and_writes_its_state_once(tmp_path):
    args = 9, np.empty((2000, 2000, 9)), np.empty((2000, 2000), bool), 0.6
    body = Compiled(tmp_path, BY_NAME["d2q9"].function, "cpu", args).ir.after["partition"]
    rounds = next(loop for loop in walk.find(body, ir.For) if walk.contains(loop.body, ir.Kernel))
    inner = [loop for loop in walk.find(rounds.body, ir.For) if loop.parallel][-1].body
    loads = {load for expr in walk.expressions(inner) for load in walk.loads(expr)}
    stores = walk.find(inner, ir.Store)
    assert (len(loads), len(stores)) == (9 + 1, 9)
    assert stores[0].buffer.shape[0] == ir.Const(9)  # each population lies by itself


def by_loops(steps, rows, cols, u, new):
    for _ in range(steps):
        for i in range(1, rows - 1):
            for j in range(1, cols - 1):
                new[i, j] = 0.25 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1])
        for i in range(1, rows - 1):
            for j in range(1, cols - 1):
                u[i, j] = new[i, j]


def test_the_loop_itself_runs_where_a_size_is_not_as_assumed(tmp_path, monkeypatch):
    eager(monkeypatch)

    def given(rows, cols, *shapes):
        return 5, rows, cols, *map(np.random.default_rng(0).random, shapes)

    port = Compiled(tmp_path, by_loops, "cpu", given(1500, 1500, (1500, 1500), (1500, 1500)))
    assert "fuse-steps" in port.ir.changed_by
    port.interpret()
    for call in (9, 8, (9, 8), (9, 8)), (7, 8, (9, 8), (9, 8)), (9, 8, (9, 8), (10, 8)):
        assert port.agrees_on(*given(*call)), port.reason


def with_history(steps, u, last, older):
    for _ in range(steps):
        older[:] = last
        last[:] = 0.5 * u
        u[1:] = 0.9 * u[:-1]


def test_a_copy_from_two_rounds_ago_is_brought_up_to_date(tmp_path, monkeypatch):
    eager(monkeypatch, patch_below=0)
    compiled = Compiled(tmp_path, with_history, "cpu", (9, *np.ones((3, 300, 300))))
    assert any("does 2 rounds" in loop.note for loop in walk.find(compiled.ir.last, ir.For))
    port = compiled.interpret()
    for steps in 5, 6:
        assert port.agrees_on(steps, *map(np.copy, np.random.default_rng(0).random((3, 9, 8))))


def upper_half(u):
    half = len(u) // 2
    u[1:half] = u[: half - 1] + u[2 : half + 1]
    u[1:half, 1:] += u[1:half, :-1]


def test_what_another_thread_may_be_writing_is_left_alone(tmp_path, monkeypatch):
    eager(monkeypatch, least_stored=0.75)
    assert (
        "fuse-steps"
        not in Compiled(tmp_path, upper_half, "cpu", (np.ones((90, 90)),)).ir.changed_by
    )


def relax(f, ids, shifts, solid):
    for i, shift in zip(ids, shifts):  # noqa: B905
        f[:, :, i] = np.roll(f[:, :, i], shift, axis=1)
    held = f[solid, :]
    held = held[:, [2, 1, 0]]
    f += 0.5 * (f.mean(axis=2)[:, :, None] * np.array([1, 2, 3]) - f)
    f[solid, :] = held


def relax_as_the_wall_moves(f, ids, shifts, solid):
    held = f[solid, :]
    solid[:] = solid[::-1].copy()
    f[solid, :] = held


def populations(ids, *shape):
    rng = np.random.default_rng(0)
    return rng.random((*shape, 3)), np.array(ids), np.array([1, -9, 0]), rng.random(shape) < 0.3


def test_a_vector_that_counted_up_is_checked(tmp_path, monkeypatch):
    eager(monkeypatch)
    compiled = Compiled(tmp_path, relax, "cpu", populations([0, 1, 2], 300, 300))
    assert "fuse-steps" in compiled.ir.changed_by and not compiled.ir.expressions(ir.Compress)
    port = compiled.interpret()
    assert port.agrees_on(*populations([0, 1, 2], 5, 7)), port.reason
    assert not port.agrees_on(*populations([0, 2, 1], 5, 7))
    assert not port.agrees_on(*populations([0, 1], 5, 7))
    port = Compiled(tmp_path, relax, "cpu", populations([0, 2, 2], 300, 300)).interpret()
    assert port.agrees_on(*populations([1, 2, 2], 5, 7)), port.reason


def test_rows_go_back_by_the_mask_as_it_is_then(tmp_path):
    args = populations([0], 5, 7)
    assert Compiled(tmp_path, relax_as_the_wall_moves, "cpu", args).interpret().agrees_on(*args)


def inverse_cubes(x):
    return x**-1.5, x**1.5


def test_a_power_by_a_root_keeps_the_special_values(tmp_path):
    x = np.tile([0.0, -0.0, np.inf, -np.inf, np.nan, -2, 1e-300, 1e300, 1e-200, 3, 0.1], 2)
    port = Compiled(tmp_path, inverse_cubes, "cpu", (x,))
    assert "powers-by-roots" in port.ir.changed_by
    with np.errstate(all="ignore"):
        for got, wanted in zip(
            port.load().module.inverse_cubes_cpu(x), inverse_cubes(x), strict=True
        ):
            np.testing.assert_allclose(got, wanted, rtol=5e-16)
            assert not np.signbit(got[~np.isnan(got)]).any()


def whole_powers(x):
    return x**3, x**-3.0, x**12, x**-2


def test_whole_powers_by_products_keep_the_special_values(tmp_path):
    x = np.tile([0.0, -0.0, np.inf, -np.inf, np.nan, -2, 1e-300, -1e300, 3, 0.1], 2)
    port = Compiled(tmp_path, whole_powers, "cpu", (x,)).interpret()
    assert "power" not in walk.operations(port.ir.last)
    with np.errstate(all="ignore"):
        for got, wanted in zip(port.module.whole_powers_cpu(x), whole_powers(x), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=2e-15)
            assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(x)].all()


def pulls(x, y):
    dx, dy = x[:, None] - x, y[:, None] - y
    cube = (dx**2 + dy**2 + 0.1) ** -1.5
    return np.stack(((dx * cube).sum(axis=1), (dy * cube).sum(axis=1)), axis=1)


def test_sums_over_the_same_pairs_share_a_loop(tmp_path):
    port = Compiled(tmp_path, pulls, "cpu", (np.ones(5000), np.ones(5000)))
    assert sum(bool(loop.carried) for loop in walk.find(port.ir.last, ir.For)) == 1
    assert port.interpret().agrees_on(*np.random.default_rng(0).random((2, 9)))


@pytest.mark.parametrize(
    "target", ["cpu", pytest.param("cuda", marks=[needs_cxx, pytest.mark.slow])]
)
def test_the_components_of_a_force_share_a_loop(tmp_path, target):
    forces = BY_NAME["forces_broadcast"]
    compiled = Compiled(tmp_path, forces.function, target, on_host(forces, 20_000, 1))
    (versions,) = walk.find(compiled.ir.after["write-out-short-axes"], ir.If)
    assert max(len(loop.carried) for loop in walk.find(versions.body, ir.For)) == 3
    port, rng = loaded(compiled, target), np.random.default_rng(0)
    for columns in (3, 2):
        assert port.agrees_on(1, rng.random((9, columns)), rng.random(9), 0.1), port.reason


def random_step(rng):
    """Slices, rolls, edges, masks, copies, sums over a short axis, and plain loops."""

    def grid():
        return str(rng.choice(["a", "b", "c[:, :, 0]", "c[:, :, 2]", *made]))

    def window(rows, cols):
        top, left = rng.integers(rows + 1), rng.integers(cols + 1)
        return f"[{top}:n - {rows - top}, {left}:m - {cols - left}]"

    def whole():
        shift, axis = rng.choice(["1", "-1", "2", "s"]), rng.integers(2)
        moved = f"np.roll({grid()}, {shift}, {axis})"
        return rng.choice([grid(), moved, moved, f"np.roll({moved}, -1, {rng.integers(2)})"])

    def edge():
        at = rng.choice([0, 1, -1, -2])
        return rng.choice([f"[{at}, 1:-1]", f"[:, {at}]"])

    def statement():
        rows, cols, side = rng.integers(3), rng.integers(3), edge()
        terms = " - ".join(grid() + window(rows, cols) for _ in range(3))
        name = f"w{len(made)}"
        choices = [
            f"{grid()}{window(rows, cols)} = 0.3 * ({terms}) + 0.01 * t",
            f"{grid()}{window(rows, cols)} += {grid()}{window(rows, cols)} / h",
            f"{grid()}[:] = 0.5 * ({whole()} + {whole()})",
            f"{grid()}{side} = {grid()}{side.replace('0', '1').replace('-2', '-1', 1)}",
            f"{grid()}[mask] = {grid()}[mask] * 0.5",
            f"{grid()}[{rng.choice(['1', 's', 'n // 2'])}, -2] += 0.1 * t",
            f"{grid()}[:] = 0.3 * (c * weights).sum(axis=2)",
            "held = c[mask, :][:, [2, 0, 1]]; c *= 0.5; c[mask, :] = held",
            "for q in range(3): c[:, :, q] = np.roll(c[:, :, q], shifts[q], 1)",
            "for i in range(1, n - 1): a[i, 1:] = 0.5 * (b[i - 1, 1:] + b[i + 1, :-1])",
            f"{name} = {whole()} * {whole()}",
            f"{name} = {grid()}.copy()",
            f"if t % 3 == 1: {grid()}[:] = 0.9 * {whole()}",
            f"for _ in range(s + 4): {grid()}[:] = 0.5 * ({whole()} - {whole()}); b[0] = b[1]",
            f"probe = {grid()}[2, 1]; {grid()}[1:] *= probe",
            f"peak = {grid()}.max(); {grid()}[:, 1:] += 0.1 * peak",
            f"gap = np.diff({grid()}, axis=0); {grid()}[1:-1] += 0.2 * (gap[1:] - gap[:-1])",
            f"{grid()}[:] = {grid()}[::-1]",
            "a, b = b, a",
            f"b = 0.5 * ({whole()} + b)",
            f"{name} = np.zeros_like(a); {name}[1:, :-1] = {grid()}[:-1, 1:]",
        ]
        chosen = str(rng.choice(choices))
        made.extend([name] * chosen.startswith(name))
        return chosen

    made = []
    return [statement() for _ in range(rng.integers(2, 6))], made


def random_program(tmp_path, seed):
    rng = np.random.default_rng(seed)
    step, made = random_step(rng)
    loop = ["for t in range(2, steps):", *(f"    {line}" for line in step)]
    body = [*loop, f"return a + {rng.choice(['0', *made[:1]])}"]
    lines = [
        "import numpy as np\ndef work(steps, a, b, c, mask, s, h):",
        "n, m = a.shape",
        "weights, shifts = np.array([0.5, 1, -1], a.dtype), np.array([0, 1, -1])",
        *(f"{name} = a * 0" for name in made[:1]),
        *(body if seed % 3 else ["t = steps", *step, body[-1]]),
    ]
    return load_module(tmp_path / "user.py", "\n    ".join(lines)).work


def grids(seed, steps, *shape):
    rng, dtype = np.random.default_rng(seed), TYPED[seed // 3 % 3]
    fields = (rng.uniform(-1, 1, size).astype(dtype) for size in (shape, shape, (*shape, 3)))
    return steps, *fields, rng.random(shape) < 0.3, 1 + seed % 2, 4.0


def try_random_program(tmp_path, monkeypatch, seed, target):
    rng = np.random.default_rng(seed)
    steps, rows, split = rng.integers(1, 4), rng.choice([1, 4]), rng.choice([0, 0, 10**9])
    swaps = {"swap_from": 10**9} if seed % 4 == 1 else {}
    eager(monkeypatch, **swaps, most_steps_at_once=steps, patch_rows=int(rows), split_from=split)
    compiled = Compiled(tmp_path, random_program(tmp_path, seed), target, grids(seed, 9, 200, 300))
    port = loaded(compiled, target)
    for call in (10, 17, 14), (4, 7, 8), (3, 7, 7):
        assert port.agrees_on(*grids(seed, *call)), port.reason
    for call in (5, 3, 3), (2, 7, 7):
        port.agrees_on(*grids(seed, *call))  # it may fall back, but not differ
    return "fuse-steps" in compiled.ir.changed_by


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 60))]
)
def test_random_steps_agree(tmp_path, monkeypatch, seed):
    try_random_program(tmp_path, monkeypatch, seed, "cpu")


@needs_cxx
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_steps_agree_as_cuda(tmp_path, monkeypatch, seed):
    try_random_program(tmp_path, monkeypatch, seed, "cuda")
