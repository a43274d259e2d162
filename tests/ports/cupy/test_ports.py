"""Code that must be ported, and then be impossible to tell from the original."""

import textwrap

import numpy as np
import pytest

from tests.support.cupy_ports import Ported, program

HEADER = """
import math
import numpy as np
import scipy.sparse as sp
from scipy import fft, linalg, ndimage, signal, special
"""
# Each is the body of `work(a, b, v, i)`: two 12x12 matrices, 12 floats, and 12 indices into them.
BODIES = {
    "scalar results": """
        return a.sum(), float(a.max()), int(i.max()), a[0, 0], v @ v, len(a), i.argmax()
    """,
    "python bools": """
        return np.allclose(a, b), np.array_equal(a, a), bool((a > 0).all()), (a > 0).any()
    """,
    "an element is not a view": """
        first = v[0]
        v *= 2
        v[0], v[1] = v[1], v[0]
        return first
    """,
    "a total is not shared": """
        total = a.sum()
        before = total
        total += 1
        return before, total
    """,
    "integer total grows a fraction": """
        count = (a > 0.5).sum()
        count /= 7
        return count
    """,
    "scalars as sizes": """
        n = i.max()
        return np.zeros(n) + v[:n], [k for k in range(i.min() + 2)], a[i[0]]
    """,
    "math on scalars": """
        return math.sqrt(a.sum()) * v, np.sqrt(2.0), max(v.max(), 0.2), round(v.mean(), 3)
    """,
    "builtins over arrays": """
        return sum(v), max(v), sorted(v * 2)[:3], [x * 2 for x in v], sum(row for row in a)
    """,
    "unpacking": "x, y, z = (a + b)[0, :3]; first, *rest = a * 2; return x, y, z, first, rest",
    "rows and enumerate": """
        out = np.empty(len(a))
        for k, (row, weight) in enumerate(zip(a, v)):
            out[k] = (row * weight).sum()
        return out
    """,
    "argument comes back": "a += b; return a",
    "view of an argument": "a *= 2; return a[2:, ::2], b.T, np.asarray(v)",
    "views of one result": "c = a + b; return c, c[1:], c.T, c",
    "rebinding changes nothing": "a = a * 2; a += 1; return a",
    "change through a view": "inner = a[1:-1].reshape(-1); inner -= 1; np.negative(b, b)",
    "out keyword": "np.multiply(a, b, out=a); np.dot(a, a, b); np.cumsum(v, out=v)",
    "in-place functions": "np.fill_diagonal(a, 0); np.copyto(b, a * 2); v.sort(); i.fill(3)",
    "fortran result": "return (a * 2).T, a.T * 2",
    "shift": "v[1:] = v[:-1]; a[:-1] = a[1:]; b[0] = b[1]; b += b.T",
    "gather": "return v[i], a[i, i], a[:, [0, 2]].sum(), np.take(v, i), a.take(i, axis=1), v[-i]",
    "last store wins": "v[i] = b[0]; a[i, i] = v; b[i] += 1; i[i] = v * 9",
    "scatter add": """
        np.add.at(v, i, a[0])
        np.subtract.at(b, i, a)
        return np.bincount(i, weights=v)
    """,
    "along an axis": """
        best = a.argmax(axis=1)[:, None]
        np.put_along_axis(b, best, -1.0, axis=1)
        return np.take_along_axis(a, best, 1)
    """,
    "a scalar made an array": "return a * np.asarray(2.0) + np.where(len(a) > 1, 1, 0)",
    "floored division of floats": """
        grid = np.arange(-12, 12) * 0.5
        v[:] = grid[::2]
        v %= 0.1
        a[0] = grid[:12]
        a[0] //= 0.1
        np.mod(grid[12:], -0.1, out=b[0])
        return grid // 0.1, grid % 0.1, grid // 0, i // 2, grid[14] // 0.1, divmod(grid, 0.1)
    """,
    "pairs of rows": """
        import itertools
        for one, other in itertools.combinations(a[:3], 2):
            one += other
    """,
    "masks": "a[a < b] = 0; b[b > 0.5] *= 2; return v[v > 0.5], np.where(a > 0), a[v > 0.5, 0]",
    "casts out of range": """
        v[:3] = np.inf, np.nan, -3.5
        i[:] = v * 4
        return v.astype(np.int32), np.array(v, dtype=int), (a * 9).astype(int), np.int16(b * 9)
    """,
    "lists as arrays": """
        a[0, :2] = [1, 2]
        edges = np.concatenate(([0], np.cumsum(v)))
        return a[:, :2] * [1, -1], np.mean([a, b], axis=0), np.dot([1, 2], a[:2]), edges
    """,
    "arrays from scalars": """
        return np.array([a.min(), a.max()]), np.stack([v, v]), np.sqrt([1, 4]) * v[:2]
    """,
    "host parameters": """
        return np.split(v, np.array([2, 5]) + 1), np.roll(a, i[0], axis=0), np.pad(v, 2)
    """,
    "missing in cupy": """
        return np.insert(v, 2, 0.0) * np.geomspace(1, 9, 13), np.nanpercentile(a, 30)
    """,
    "missing keyword": """
        return np.sum(a * 2, where=b > 0.5), a.max(initial=2.0), np.maximum.accumulate(v)
    """,
    "stable sort": """
        return np.argsort(i, kind="stable"), np.sort(v, kind="mergesort"), np.argsort(v)
    """,
    "grids": "y, x = np.mgrid[0:12, 0:12]; return a * x + y, np.r_[v, 1:3], np.meshgrid(v, v)[0]",
    "global stream": "return a + np.random.normal(size=a.shape) * np.random.rand()",
    "own generator": "rng = np.random.default_rng(3); return rng.normal(a, 0.1) + rng.choice(v)",
    "printing": """
        print("mean", round(a.mean(), 6), v[:2], sep="|")
        print(f"{(a * 2).max():.3f} {v[0]:{i[0] + 6}.2f}")
        print("%.2f %s" % (a.min(), i), "{:.1f}".format(v.sum()))
    """,
    "containers": """
        found = {"a": a * 2, "n": 3}
        found["peaks"] = []
        for _ in range(found["n"]):
            found["a"] = found["a"] @ b
            found["peaks"].append(found["a"].max())
        return found
    """,
    "until converged": """
        steps = 0
        while True:
            new = 0.5 * (v + v.mean())
            change = np.abs(new - v).max()
            v = new
            steps += 1
            if change < 1e-3:
                break
        return v, steps, change
    """,
    "scalar that becomes an array": """
        total = 0
        for row in a:
            total = total + row
        return total, total[0], total.sum()
    """,
    "maybe none": """
        best = None
        for row in a:
            if best is None or row.sum() > best.sum():
                best = row * 1
        return best[i]
    """,
    "try": """
        try:
            a.flat[::13] += 1
            return np.linalg.inv(a)
        except np.linalg.LinAlgError as error:
            np.save("failed", a)
            if error:
                return None
    """,
    "closures": """
        calls = 0
        def scaled(x, by=v.max()):
            nonlocal calls
            calls += 1
            return np.exp(x) * by
        shift = lambda x: x - b
        return shift(scaled(a)), scaled(0.5), calls
    """,
    "the user's own cp and checked": """
        cp, checked, gpu = 4.2, v[i], 1
        return np.exp(a) * cp + checked + gpu
    """,
    "local import": """
        from numpy import tanh, pi
        import numpy.linalg as la
        return tanh(a) * pi / la.norm(b)
    """,
    "type questions": """
        return (
            isinstance(a * 2, np.ndarray),
            a.dtype,
            a.shape[::-1],
            np.zeros(a.shape + (2,), a.dtype),
        )
    """,
    "text that spans lines": 'text = """one\n    é two"""; return text, "é", np.exp(a)',
    "errstate": 'with np.errstate(divide="ignore"):\n    return 1 / np.floor(a)',
    "linear algebra": """
        m = a @ a.T + np.eye(12)
        return (
            np.linalg.solve(m, v),
            np.linalg.cholesky(m),
            np.linalg.det(m),
            np.linalg.eigvalsh(m),
            np.linalg.inv(m),
        )
    """,
    "statistics": """
        return (
            np.median(a),
            np.percentile(v, [5, 95]),
            a.std(ddof=1),
            np.corrcoef(a),
            np.unique(i, return_counts=True),
        )
    """,
    "interpolation": """
        return (
            np.interp(v, np.linspace(0, 1, 12), b[0]),
            np.searchsorted(np.sort(v), 0.5),
            np.gradient(v),
            np.polyval([1, 2], v),
        )
    """,
    "einsum": """
        return np.einsum("ij,jk->ik", a, b), np.einsum("ii", a), np.add.outer(v, v), np.trace(b)
    """,
    "scipy fft": "return fft.irfft(fft.rfft(a, workers=2) * 2), np.fft.fft2(a).real, fft.dct(v)",
    "scipy special": "return special.erf(a), special.logsumexp(b, axis=0), special.gamma(2.5)",
    "scipy ndimage": """
        smooth = ndimage.gaussian_filter(a, 1.5)
        ndimage.convolve(smooth, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], b)
        labels, count = ndimage.label(smooth > smooth.mean())
        return smooth, count, ndimage.sum(a, labels, range(1, count + 1)).sum()
    """,
    "scipy signal": """
        sos = signal.butter(2, 0.2, output="sos")
        return signal.sosfilt(sos, v), signal.fftconvolve(a, b, mode="same")
    """,
    "scipy distances": """
        from scipy.spatial.distance import cdist, pdist, squareform
        near = cdist(a, b[:5].astype("f4"), "sqeuclidean")
        return near, cdist(a, b, metric="cosine"), squareform(pdist(a)), pdist(b, "cityblock")
    """,
    "scipy convolution": 'return signal.convolve(a, b[:3, :3], "same"), signal.correlate(v, v)',
    "scipy linalg": """
        return linalg.lu_solve(linalg.lu_factor(a + np.eye(12)), v), linalg.solve(a + np.eye(12), v)
    """,
    "sparse": """
        m = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(12, 12)).tocsr() + sp.diags(v)
        return m @ v, (m.T @ m).diagonal(), m.dot(a).sum(), m.nnz
    """,
}  # fmt: skip
PARTLY_ON_HOST = ("casts out of range", "missing keyword")
# Whole programs, with `work` and a function that makes its arguments.
PROGRAMS = {
    "star import and shadowing": """
        from numpy import *
        def exp(x):
            return x * 3
        def work(a, cos):
            return exp(sin(a)) * cos + sum(a, axis=0) + pi + a[:, newaxis, 0]
        def arguments():
            return ones((4, 4)), 2.0
    """,
    "a global and a parameter of one name": """
        N = 3
        TABLE = np.arange(4.0)
        def helper(x, scale=N * 2, dtype=np.float32):
            TABLE[0] = 0
            return (x * N * scale + TABLE).astype(dtype)
        def work(x: np.ndarray, N: int = 5, *more, **options) -> np.ndarray:
            return helper(x) + N + more[0] + options["shift"] if options else helper(x) * N
        def arguments():
            return np.ones(4), 7, 1.0
    """,
    "methods, properties and inner objects": """
        class Mesh:
            def __init__(self):
                self.x = np.linspace(0, 1, 9)
                self.log = open
            @staticmethod
            def ramp(x):
                return x - x[0]
        class Wave:
            speed = 2.0
            def __init__(self):
                self.mesh, self.u, self.old = Mesh(), np.arange(9.0), np.zeros(9)
                self.history, self.rng = [np.ones(2)], np.random.default_rng(1)
            @property
            def energy(self):
                return (self.u ** 2).sum()
            def kick(self):
                self.u[1:] += self.speed * np.diff(self.mesh.ramp(self.mesh.x))
                self.u += self.rng.normal(size=9)
            def work(self, steps):
                for _ in range(steps):
                    self.kick()
                    self.u, self.old = self.old, self.u
                    self.history.append(self.u.copy())
                self.last = self.energy
                return self
        work = Wave.work
        def arguments():
            return Wave(), 3
    """,
    "a function as an argument": """
        DAMPING = 0.1
        def slope(y):
            return -DAMPING * y
        def work(f, y, squash):
            return squash(y + 0.1 * f(y + 0.05 * f(y)))
        def arguments():
            return slope, np.arange(5.0), np.tanh
    """,
    "recursion": """
        def work(u, level=2):
            if level == 0:
                return u.sum()
            u[::2, ::2] += work(u[::2, ::2] * 0.5, level - 1)
            return u[0, 0]
        def arguments():
            return (np.ones((9, 9)),)
    """,
    "a closure": """
        def make(weights, gain):
            def work(x):
                return gain * x @ weights
            return work
        work = make(np.eye(3) * 2, 0.5)
        def arguments():
            return (np.ones((2, 3)),)
    """,
    "lists and dicts of arrays": """
        def work(layers, settings, x):
            for k, (w, bias) in enumerate(layers):
                x = np.maximum(x @ w + bias, settings["floor"])
                w *= settings["decay"][k]
            settings["last"] = x
            layers.pop()
        def arguments():
            layers = [(np.eye(3), np.ones(3)), (np.ones((3, 3)), np.zeros(3))]
            return layers, {"floor": 0, "decay": np.array([0.5, 0.9]), "name": "n"}, np.ones(3)
    """,
    "optional output": """
        def work(x, out=None, weights=None):
            if out is None:
                out = np.empty_like(x)
            if weights is not None:
                x = x * weights[:, None]
            out[...] = np.sqrt(x)
            return out
        def arguments():
            return (np.ones((3, 2)),)
    """,
    "named tuples": """
        from collections import namedtuple
        State = namedtuple("State", "position speed dt")
        def work(state):
            state.speed[0] = 9
            return State(state.position + state.speed * state.dt, state.speed, dt=state.dt)
        def arguments():
            return (State(np.zeros(3), np.ones(3), 0.1),)
    """,
    "a dataclass as the result": """
        from dataclasses import dataclass
        @dataclass(frozen=True)
        class Fit:
            residual: np.ndarray
            norm: float
            label: str = "fit"
        def work(x):
            fit = Fit(x - x.mean(), norm=np.linalg.norm(x))
            return fit, fit.residual * fit.norm
        def arguments():
            return (np.arange(4.0),)
    """,
    "strided and fortran arguments": """
        def work(a, b, column):
            a *= 2
            column += 1
            return a + a, b * 2
        def arguments():
            return (
                np.asfortranarray(np.arange(12.0).reshape(3, 4)),
                np.ones((6, 6))[::2, 1:],
                np.eye(3)[:, 0],
            )
    """,
    "a sparse argument and a callback": """
        from scipy.sparse.linalg import cg
        def work(matrix, rhs):
            seen = []
            x, info = cg(matrix, rhs, rtol=1e-13, callback=lambda x: seen.append(x.max()))
            return x, info, len(seen) > 0, matrix
        def arguments():
            return sp.diags([-1.0, 3.0, -1.0], [-1, 0, 1], shape=(9, 9), format="csr"), np.ones(9)
    """,
    "a thread pool": """
        from concurrent.futures import ThreadPoolExecutor
        from functools import partial
        def power(row, scale, exponent):
            return scale * (row ** exponent).sum()
        def work(a):
            with ThreadPoolExecutor(2) as pool:  # one row each
                return list(pool.map(partial(power, exponent=3), a, range(9)))
        def arguments():
            return (np.arange(6.0).reshape(3, 2),)
    """,
}  # fmt: skip


def sample_arguments():
    rng = np.random.default_rng(0)
    return rng.random((12, 12)), rng.random((12, 12)), rng.random(12), rng.integers(1, 9, 12)


def function_with(folder, body):
    text = textwrap.indent(textwrap.dedent(body), "    ")
    return program(folder, f"{HEADER}def work(a, b, v, i):\n{text}\n").work


@pytest.mark.parametrize("case", BODIES)
def test_the_port_of_a_function_agrees(case, tmp_path, device):
    arguments = sample_arguments()
    ported = Ported(function_with(tmp_path, BODIES[case]), arguments)
    ported.agrees_on(*arguments, on_gpu=case not in PARTLY_ON_HOST)
    assert ported.switch.has_run


@pytest.mark.parametrize("case", PROGRAMS)
def test_the_port_of_a_program_agrees(case, tmp_path, device):
    module = program(tmp_path, HEADER + textwrap.dedent(PROGRAMS[case]))
    Ported(module.work, module.arguments()).agrees_on(*module.arguments())
