"""A CPU's loop orders keep every digit, at sizes that they were not made for."""

import copy
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import plain
from ports.emit import target as targets
from ports.ir import walk
from ports.runtime import kernel_elementary, kernel_vectors
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module, scope_of


def tuned(monkeypatch, **figures):
    monkeypatch.setattr(targets, "CPU", replace(targets.CPU, **figures))


def require_identical(port, *args):
    theirs, ours = copy.deepcopy(args), copy.deepcopy(args)
    scope = scope_of(port.function, *ours)
    got = getattr(port.module, port.port.entry)(*(scope[name] for name in port.port.arguments))
    np.testing.assert_equal((got, ours), (port.function(*theirs), theirs))


def random_stencil(folder, seed, rank):
    """Statements on slices, edges that wrap, and names that change places."""
    rng, names = random.Random(seed), "abc"

    def inner(name, reach, is_shifted):
        shifts = [rng.randint(-reach, reach) * is_shifted for _ in range(rank)]
        return f"{name}[{', '.join(f'{reach + n}:{n - reach or None}' for n in shifts)}]"

    lines = []
    for _ in range(rng.randint(1, 3)):
        reach = rng.choice([1, 1, 2]) if rank == 2 else 1
        terms = " + ".join(inner(rng.choice(names), reach, True) for _ in range(2))
        lines.append(f"{inner(rng.choice(names), reach, False)} = 0.4 * ({terms}) + t")
    edges = ["a[0] = a[-2]", "b[:, -1] = b[:, 1]", "c[-1] = t", "b[:] = a", "c[:, 0] += a[:, 1]"]
    for edge in rng.sample(edges, rng.randint(0, 2)):
        lines.insert(rng.randint(0, len(lines)), edge)
    lines += [[], ["a, b = b, a"], ["a, b, c = b, c, a"]][seed % 3]
    path = folder / f"stencil_{seed}_{rank}.py"
    body = "".join(f"        {line}\n" for line in lines)
    path.write_text(f"def run(steps, a, b, c):\n    for t in range(steps):\n{body}    return a\n")
    return load_module(path).run


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 48))]
)
def test_rows_go_through_rounds_in_bands(tmp_path, monkeypatch, seed):
    rank, is_swept = 3 if seed % 4 == 3 else 2, seed % 8 >= 4
    tuned(monkeypatch, core_cache_bytes=2**17, fuse_below=1e9 if is_swept else 0)
    large = [np.empty((1500, 1500) if rank == 2 else (130, 130, 130)) for _ in "abc"]
    port = Compiled(tmp_path, random_stencil(tmp_path, seed, rank), "cpu", (9, *large)).interpret()
    assert "rows-in-bands" in port.ir.changed_by or seed >= 4  # a few of the others are not
    rng = np.random.default_rng(seed)
    for steps, shape in (8, (109, 5)), (3, (6, 5)), (7, (43, 19, 3)), (0, (5, 5, 5)):
        if len(shape) == rank:
            require_identical(port, steps, *(rng.random(shape) for _ in "abc"))


def rolled(steps, u):
    for _ in range(steps):
        u += 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, -1, 1) - 3 * u)


def test_bands_wrap_round_a_periodic_grid(tmp_path):
    port = Compiled(tmp_path, rolled, "cpu", (9, np.empty((1500, 1400)))).interpret()
    assert "rows-in-bands" in port.ir.changed_by
    require_identical(port, 9, np.random.default_rng(0).random((26, 4)))


def padded(steps, u, times):
    for step in range(steps):
        times[step] = 0.5 * step
        wide = np.pad(u, 1, mode="wrap")
        u += 0.1 * (wide[2:, 1:-1] + wide[:-2, 1:-1] + wide[1:-1, 2:] - 3 * u)


def test_bands_take_a_padded_grid_and_a_log(tmp_path):
    port = Compiled(tmp_path, padded, "cpu", (9, np.empty((1500, 1400)), np.empty(9))).interpret()
    assert "rows-in-bands" in port.ir.changed_by
    require_identical(port, 9, np.random.default_rng(0).random((38, 4)), np.ones(10))


def mirrored(steps, u, v):
    for _ in range(steps):
        v[:] = u[::-1] * 0.5
        u += v


def test_rows_that_reach_far_are_not_in_bands(tmp_path):
    args = 9, np.empty((1500, 1400)), np.empty((1500, 1400))
    assert "rows-in-bands" not in Compiled(tmp_path, mirrored, "cpu", args).ir.changed_by


def caught_up(steps, u, old):
    for step in range(steps):
        old[1:] = u[:-1] + 1
        u, old = old, u
        if step == 2:
            old = u
    return u


def test_arrays_that_only_change_places_need_no_saved_copy(tmp_path):
    args = 9, np.ones((300, 300, 30)), np.ones((300, 300, 30)), 0.1
    assert "may_fail=False" in Compiled(tmp_path, plain.wave_3d, "cpu", args).port.body
    port = Compiled(tmp_path, caught_up, "cpu", (9, np.ones(10**6), np.ones(10**6))).interpret()
    assert port.agrees_on(3, np.arange(9.0), np.ones(9))
    port.agrees_on(6, np.arange(9.0), np.ones(9))  # or it falls back, with nothing changed


def pulls(pos, steps):
    out, count = np.zeros_like(pos), 0
    for i in range(1, len(pos)):
        x = pos[i, 0]
        for j in range(len(pos)):
            if i != j:
                out[i, 1] += (pos[j, 1] - pos[i, 1]) / math.sqrt(abs(pos[j, 0] - x))
        for _ in range(steps):
            x = 3.9 * x * (1 - x)
        out[i, 0] = x
        count += x > 0.5
    return out


def test_lanes_keep_sums_in_order_and_chaos_exact(tmp_path):
    port = Compiled(tmp_path, pulls, "cpu", (np.empty((900, 2)), 99))
    assert "lanes" in port.ir.changed_by
    port.load()
    for count in 0, 1, 33, 70:
        require_identical(port, np.random.default_rng(count).random((count, 2)), 200)


def test_lanes_take_columns_through_a_tridiagonal_solve(tmp_path):
    def fields(*shape):
        return [np.random.default_rng(n).random(shape) for n in range(4)]

    port = Compiled(tmp_path, plain.ocean_column, "cpu", (1, *fields(60, 60, 40), 0.1))
    assert "lanes" in port.ir.changed_by
    require_identical(port.interpret(), 2, *fields(4, 13, 4), 0.1)


def streamed(f, shifts, weights):
    for q in range(len(f)):
        f[q] = np.roll(f[q], (shifts[q], -shifts[q]), axis=(0, 1)) * weights[shifts[q]]
    return f[0].sum(axis=0)


def test_rows_are_reordered_and_split(tmp_path):
    shifts = np.array([1, 0, -1])
    port = Compiled(tmp_path, streamed, "cpu", (np.empty((3, 600, 600)), shifts, np.ones(2)))
    assert {"long-loops-outermost", "split-rolled-rows"} <= {*port.ir.changed_by}
    for shape in (3, 2, 300), (3, 1, 1), (3, 0, 4):
        f = np.random.default_rng(0).random(shape)
        require_identical(port.interpret(), f, shifts, np.array([2.0, 3.0]))


def extremes(a):
    return np.abs(a).max(), a.min()


def test_extremes_in_vectors_keep_a_nan(tmp_path):
    values = np.random.default_rng(0).normal(size=999)
    port = Compiled(tmp_path, extremes, "cpu", (values,)).load()
    for at in 0, 500, 998:
        require_identical(port, values)
        require_identical(port, np.where(np.arange(999) == at, np.nan, values))


def diffused(u, steps):
    for _ in range(steps):
        u = np.fft.irfft2(np.fft.rfft2(u) * 0.5) + np.fft.ifftn(np.fft.fft(u)).real
    return u


def test_transforms_on_threads_keep_every_digit(tmp_path):
    u = np.random.default_rng(0).random((3, 90, 100))
    port = Compiled(tmp_path, diffused, "cpu", (u, 4)).interpret()
    require_identical(port, u, 4)
    assert sum(port.module._SAME_DIGITS.values()) >= 3  # SciPy has its own way with real input


def waves(x):
    return np.exp(-x * x) * np.sin(x) + np.where(x > 3, np.log(x), 0)


def standard_map(x, p, steps):
    energy = 0.0
    for _ in range(steps):
        p += 5 * np.sin(x)
        x += p
        energy += np.cos(x).sum()
    return energy


def routines_of(port):
    return {name for name in walk.operations(port.ir.after["partition"]) if "simd" in name}


def test_vector_routines_are_left_out_of_what_may_be_chaotic(tmp_path):
    port = Compiled(tmp_path, standard_map, "cpu", (np.empty(10**5), np.empty(10**5), 9))
    assert routines_of(port) == {"simd_cos"}


def test_an_angle_too_wide_for_the_routine_falls_back(tmp_path):
    port = Compiled(tmp_path, waves, "cpu", (np.empty(10**5),))
    assert routines_of(port) == {"simd_exp", "simd_sin"}
    assert port.load().agrees_on(np.array([*np.linspace(-4, 4, 99), np.inf, np.nan, 1e12]))
    assert not port.agrees_on(np.array([1.0, 1e13]))


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs wider floats")
@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh"])
def test_a_vector_routine_is_within_one_unit_in_the_last_place(name):
    import numba

    routine, simd_range = getattr(kernel_elementary, f"simd_{name}"), kernel_vectors.simd_range

    @numba.njit(pipeline_class=kernel_vectors.KernelCompiler)
    def each(x, out):
        for i in simd_range(len(x)):
            out[i] = routine(x[i])

    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(-745, 27 if name in ("sin", "cos") else 709, 20_000))
    ends = [0, np.inf, np.nan, 5e-324, 1, 709.78, 709.79, 745.13, 745.135]
    x = np.concatenate([sizes, ends, np.arange(9000) * np.pi / 2, rng.random(9000) * 750])
    x = np.concatenate([x, -x, rng.uniform(-2, 2, 40_000)])
    each(x, got := np.empty_like(x))
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(float)
    is_special = ~np.isfinite(rounded) | (rounded == 0)
    np.testing.assert_array_equal(got[is_special], rounded[is_special])
    assert (np.signbit(got) == np.signbit(rounded))[rounded == 0].all()
    assert (
        abs(got[~is_special] - exact[~is_special]) < np.spacing(abs(rounded[~is_special]))
    ).all()


def descend(x, w):
    for _ in range(50):
        w -= 1e-3 * x.T @ (1 / (1 + np.exp(-(x @ w))))


def test_a_call_on_a_product_gets_a_loop_of_its_own(tmp_path):
    rng = np.random.default_rng(0)
    port = Compiled(tmp_path, descend, "cpu", (rng.random((200, 5)), np.ones(5)))
    assert "simd_exp" in walk.operations(port.ir.last)
    assert port.interpret().agrees_on(rng.random((7, 3)), rng.random(3))
