"""Rewrites that save a pass over memory or a launch, against the original."""

import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ports import ir
from ports.ir import walk
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "numba-cuda")]
TARGETS = ["cpu", *ON_GPU]
GPU_TARGETS = [pytest.param("emulated", marks=pytest.mark.slow), *ON_GPU]
_numbers = itertools.count()


def ported(folder, body, target, *shapes):
    """The port of a function of `a`, `b` and so on, made from arrays that are never touched."""
    source = f"\n    import numpy as np\n    def work({', '.join('abc'[: len(shapes)])}):{body}\n"
    function = load_module(folder / f"user_{next(_numbers)}.py", source).work
    if target == "emulated":
        return emulate(Compiled(folder, function, "cuda", tuple(map(np.empty, shapes))))
    port = Compiled(folder, function, target, tuple(map(np.empty, shapes)))
    return port.interpret() if target == "cpu" else port.load()


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


SWEEPS = {
    "return a @ b, c @ a": True,
    "return a.sum(axis=0) + b, a.min(axis=1) * c": True,
    "return a.max(axis=0) + b, a.sum(axis=1)": False,
    "c += a.sum(axis=1); b -= (a * a).sum(axis=0)": True,
    "c += a.sum(axis=1); b -= (a * c[:, None]).sum(axis=0)": False,
    "a -= np.outer(c, b); return (a * a).sum(axis=0)": True,
    "a -= np.outer(c, b); return (a * a[0]).sum(axis=0)": False,
    "c += a.sum(axis=1); a[0, 0] = 7; b -= a.sum(axis=0)": False,
}


@pytest.mark.parametrize("target", GPU_TARGETS)
@pytest.mark.parametrize(("line", "shared"), SWEEPS.items())
def test_rows_and_columns_share_a_sweep(tmp_path, line, shared, target):
    port = ported(tmp_path, f" {line}", target, (5000, 4200), 4200, 5000)
    assert ("share-sweeps" in port.ir.changed_by) == shared
    for rows, columns in ((3, 4), (32, 2), (37, 5)):
        assert port.agrees_on(*normal((rows, columns), columns, rows)), port.reason


START = """
        steps, last = np.zeros(len(a), np.int64), np.zeros(len(a))
        z, c, where = a.copy(), b.copy(), np.arange(len(a))"""
MASKED = {
    "escapes": """
        for step in range(6):
            if not len(z):
                break
            z *= z
            z += c
            gone = np.abs(z) > 2
            steps[where[gone]] = step
            last[where[gone]] = z[gone]
            z, c, where = z[~gone], c[~gone], where[~gone]
        return steps, last""",
    "keeps the rest": """
        for step in range(3):
            z = z * z + c
            keep = z < z.mean() + z.max() / 9
            z = z[keep]
            c = c[keep]
            z += len(c)
            if z.size < 2:
                break
        return z, c""",
    "while any is left": """
        while where.size:
            z = z / 2
            steps[where] = steps[where] + 1
            keep = np.abs(z) > 0.1
            where, z = where[keep], z[keep]
        return steps""",
}
NOT_MASKED = {
    "uses positions": """
        for step in range(3):
            z = z + np.arange(len(z))
            z = z[z < 6]
        return z""",
    "uses neighbours": """
        for step in range(2):
            z[1:] += z[:-1]
            z = z[z < 9]
        return z""",
    "two masks": """
        for step in range(3):
            z, c = z * 2, c * 3
            z, c = z[z < 2], c[c < 2]
        return z, c""",
    "changes its argument at first": """
        for step in range(3):
            a *= 2
            a = a[a < 2]
        return a.sum()""",
}


@pytest.mark.parametrize("target", GPU_TARGETS)
@pytest.mark.parametrize("name", [*MASKED, *NOT_MASKED])
def test_arrays_that_shrink(tmp_path, name, target):
    port = ported(tmp_path, START + (MASKED | NOT_MASKED)[name], target, 1000, 1000)
    assert ("mask-shrinking-arrays" in port.ir.changed_by) == (name in MASKED)
    for size in (7, 60):
        assert port.agrees_on(*normal(size, size)), port.reason


SOLVES = {
    """
        total = np.zeros(b.shape)
        for at, shift in enumerate(c):
            matrix = a + shift * np.eye(len(a))
            x = np.linalg.solve(matrix, b) if at < 9 else np.linalg.inv(matrix) @ b
            total += shift * x
        return total""": True,
    """
        for at in range(1, len(c)):
            c[at - 1] = np.linalg.solve(a * at, b[:, 0]).sum()""": True,
    """
        for at in range(3):
            b += np.linalg.solve(a, b)""": False,
    """
        for at in range(3):
            a *= 2
            b += np.linalg.inv(a) @ b""": False,
}


@pytest.mark.parametrize("target", GPU_TARGETS)
@pytest.mark.parametrize(("body", "grouped"), SOLVES.items(), ids=range(len(SOLVES)))
def test_independent_solves_run_together(tmp_path, body, grouped, target):
    port = ported(tmp_path, body, target, (2000, 2000), (2000, 3), 9)
    assert ("solve_together" in port.ir.calls) == grouped
    for side, count in ((3, 0), (3, 4), *[(2, 300), (70, 11)] * (target != "emulated")):
        a, b, c = normal((side, side), (side, 2), count)
        assert port.agrees_on(a + 3 * side * np.eye(side), b, c), port.reason
    assert not port.agrees_on(np.zeros((side, side)), b, np.zeros(5))


@pytest.mark.gpu
@pytest.mark.parametrize("order", "CF")
def test_gram_matrices_and_cholesky_factors(tmp_path, order):
    line = " g = a.T @ a; return g, a @ a.T, a[:, 1:].T @ a[:, 1:], np.linalg.cholesky(b)"
    port = ported(tmp_path, line, "cuda", (2000, 1500), (600, 600))
    assert port.ir.calls.count("gram_matrix") == 3 and "cholesky_factor" in port.ir.calls
    for rows, side in ((5, 4), (1, 2), (0, 1), (70, 33)):
        a, b = normal((rows, side), (side, side))
        b = np.tril(b) + np.triu(np.full_like(b, np.nan), 1) + 2 * side * np.eye(side) + 2
        assert port.agrees_on(*(np.array(x, order=order) for x in (a, b))), port.reason
    assert not port.agrees_on(a, -b)


@pytest.mark.gpu
@pytest.mark.parametrize("unit", ["1.0", "1j"])
def test_a_product_of_unknown_size_is_chosen_when_it_runs(tmp_path, unit):
    line = f" n = int(b[0]); return (np.eye(n) + {unit}) @ (a * {unit}).reshape(n, -1)"
    port = ported(tmp_path, line, "cuda", 10**6, 1)
    assert "matrix_product" in port.ir.calls
    for side in (1.0, 3.0, 12.0):
        assert port.agrees_on(*normal(120_000), np.array([side])), port.reason


GAPS = "\n        d = a[:, None] - b[None]\n        "
BROADCASTS = [
    "r = np.sqrt((d**2).sum(-1)); return r.min(axis=0).mean() + r.min(axis=1).mean()",
    "return np.argmin(np.linalg.norm(d, axis=2), axis=1)",
    "w = 1 / (d * d).sum(2); w /= w.sum(axis=1, keepdims=True); return w @ b[:, 0]",
    "return np.exp(-np.einsum('ijk,ijk->ij', d, d)).sum(axis=1)",
    "x, y = d[..., 0], d[..., 1]; return np.hstack(((x * y) @ b[:, :1], (x + y) @ b[:, :2]))",
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("line", BROADCASTS)
def test_all_pairs_are_never_stored(tmp_path, line, target):
    shapes = (4000, 3), (3000, 3)
    port = ported(tmp_path, GAPS + line, target, *shapes)
    stages = ported(tmp_path, GAPS + line, "cuda", *shapes).ir
    pairs = {ir.Var("a_rows"), ir.Var("b_rows")}
    for name, stored in (("lower", True), ("partition", False)):
        arrays = [s.buffer for s in walk.statements(stages.after[name]) if isinstance(s, ir.Alloc)]
        assert any(pairs <= {*array.shape} for array in arrays) == stored
    assert port.agrees_on(*normal((6, 3), (5, 3))), port.reason


def test_reductions_of_one_array_share_a_kernel(tmp_path):
    port = ported(tmp_path, " return a.max() - a.min(), a.sum()", "cuda", 1000)
    assert len(port.ir.kernels) == 1


def test_a_reduction_is_repeated_only_if_something_has_changed(tmp_path):
    line = " m, s = a.mean(axis=0), a.std(axis=0); t = a.sum(); a += m; return s, t, a.sum()"
    port = ported(tmp_path, line, "cpu", (9, 9))
    totals = [s.buffer.shape for s in port.ir.allocations if s.fill]
    assert totals == [(ir.Var("a_cols"),)] * 2  # the sums, and the sums of squares
    assert port.agrees_on(*normal((4, 3))), port.reason


@pytest.mark.parametrize("target", GPU_TARGETS)
def test_a_histogram_puts_values_on_its_edges_where_numpy_does(tmp_path, target):
    line = " return np.histogram(a, 70), np.histogram(a, 9, (1, 7.3), weights=a)"
    port = ported(tmp_path, line, target, 1000)
    edges = np.linspace(0.1, 7.3, 71)
    nearby = np.concatenate([edges, np.nextafter(edges[1:], 0), np.nextafter(edges[:-1], 9)])
    assert port.agrees_on(nearby), port.reason
    assert not port.agrees_on(np.array([1.0, 1.0 + 1e-15]))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("line", "in_place"),
    [
        ("a[:] = np.minimum(a, np.add.outer(a[:, k], a[k]))", True),
        ("a[1:] -= a[k] * a[1:, :1] / 4", True),
        ("a[:] = a.T - a[k]", False),
    ],
)
def test_a_row_is_saved_instead_of_the_whole_result(tmp_path, line, in_place, target):
    port = ported(tmp_path, f"\n        for k in range(len(a)): {line}", target, (50, 50))
    assert (max(port.ir.program.elements(s.buffer) for s in port.ir.allocations) <= 50) == in_place
    assert port.agrees_on(*normal((4, 4))), port.reason


@pytest.mark.parametrize("target", TARGETS)
def test_histograms_in_a_loop_join_its_kernel(tmp_path, target):
    body = """
        counts = np.zeros(5, np.int64)
        for x in a:
            counts += np.histogram(np.abs(a - x), bins=5, range=(0, 2))[0]
        return counts"""
    port = ported(tmp_path, body, target, 1000)
    assert "library" not in [note.kind for note in port.port.notes]
    assert port.agrees_on(*normal(9)), port.reason


@pytest.fixture(scope="module")
def extremes(tmp_path_factory):
    line = " return a.argmin(axis=1), a.argmax(axis=1), a.argmin(axis=0), a.argmax()"
    return ported(tmp_path_factory.mktemp("extremes"), line, "cpu", (9, 9))


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=[*HealthCheck])
@given(arrays(float, (3, 4), elements=st.sampled_from([0.0, -0.0, 1.0, np.inf, -np.inf, np.nan])))
def test_the_first_extreme_or_nan_is_found(extremes, values):
    assert extremes.agrees_on(values)


@pytest.mark.parametrize("subscripts", ["ij,ij->i", "ij,kj", "ij,ji", "ij, jk -> ki", "ij,kl->i"])
def test_einsum(tmp_path, subscripts):
    port = ported(
        tmp_path, f" return np.einsum({subscripts!r}, a, b) + a[0]", "cpu", (4, 4), (4, 4)
    )
    assert port.agrees_on(*normal((3, 3), (3, 3))), port.reason


# How many inverse transforms are left unscaled, and how many may spoil their operand.
TRANSFORMS = {
    "w = np.fft.rfft2(a); return np.fft.irfft2(1j * w) * np.fft.irfft2(w * w)": (2, 2),
    "w = np.fft.rfft2(a) * 2; return np.fft.irfft2(w) + 1, w": (1, 0),
    "w = np.fft.rfft2(a) * 2; u = np.fft.irfft2(w); return u + w.real.sum()": (1, 0),
    "return np.fft.irfft2(np.fft.rfft2(a) * 2)": (0, 1),
    "u = np.fft.irfft(np.fft.rfft(a) * 2, 9); u[0] = 1; return u * 2": (0, 1),
    "return np.fft.ifft(a * 1j) * 2, np.fft.ifftn(a + 1j).real - a": (2, 0),
    "return np.fft.ifft2(a * 1j, norm='ortho') * 2, np.fft.ifft(a, axis=0) * 2": (0, 0),
    "u = np.fft.ifft2(a * 1j); return np.fft.ifft2(u * 2) * 3": (2, 0),
}


@pytest.mark.parametrize("target", ["unrun", *GPU_TARGETS[:2]])
@pytest.mark.parametrize("body", TRANSFORMS)
def test_a_transform_is_spared_its_scaling_and_its_copy(tmp_path, body, target):
    port = ported(tmp_path, f" {body}", target.replace("unrun", "emulated"), (1024, 1024))
    keywords = [keyword.name for keyword in port.ir.expressions(ir.Keyword)]
    unscaled = keywords.count("norm") - body.count("norm")
    assert (unscaled, keywords.count("overwrite_x")) == TRANSFORMS[body]
    for shape in [(6, 8), (5, 7)] * (target != "unrun"):
        assert port.agrees_on(*normal(shape)), port.reason


def test_sums_that_are_each_stored_share_a_loop_and_their_terms(tmp_path):
    body = """
        gap = a[:, None] - a
        pull = np.where(gap != 0, 1 / np.sqrt(gap * gap + 1), 0)
        x, y = (gap * pull).sum(axis=1), (pull * b).sum(axis=1)
        return x, y"""
    port = ported(tmp_path, body, "cpu", 5000, 5000)
    assert sum(bool(loop.carried) for loop in walk.find(port.ir.last, ir.For)) == 1
    assert [op.name for op in port.ir.expressions(ir.Op)].count("sqrt") == 1
    assert port.agrees_on(*normal(9, 9)), port.reason


def test_a_sum_that_reads_the_one_before_it_waits_for_its_store(tmp_path):
    body = """
        for i in range(len(a)):
            b[i, 0] = a[i].sum()
            b[i, 1] = (a[i] * b[i, 0]).sum()
            b[i, 2] = (a[i] * b[i]).sum()"""
    port = ported(tmp_path, body, "cpu", (500, 500), (500, 500))
    assert port.agrees_on(*normal((9, 9), (9, 9))), port.reason
