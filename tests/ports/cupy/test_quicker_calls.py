"""Calls that CuPy is slow at, or lacks, give NumPy's and SciPy's answers all the same."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from tests.support.cupy_ports import Ported, program


@pytest.mark.parametrize(
    ("shape", "dtype", "expression"),
    [
        ((20_011, 7), "float32", "x.mean(axis=0, dtype=np.float64), np.max(x, 0)"),
        ((3, 9_001, 5), "int16", "x.sum(1, keepdims=True), np.mean(x, axis=-2), x.min(axis=0)"),
        ((30_000, 2, 3), "bool", "x.sum(-1), x.max(axis=0), x.mean(0), x.sum(axis=(0, 1))"),
        ((40, 3), "float64", "x.sum(axis=0), x.T.max(axis=1)"),
    ],
)
def test_reductions_along_an_axis(device, tmp_path, shape, dtype, expression):
    work = program(tmp_path, f"import numpy as np\ndef work(x):\n    return {expression}").work
    x = np.random.default_rng(0).integers(0, 9, shape).astype(dtype)
    port = Ported(work, (x,))
    assert "reducing(" in port.port.body
    port.agrees_on(x)


def test_the_normal_distribution_and_where_stay_on_the_device(device, tmp_path):
    source = """
        import numpy as np
        from scipy.stats import norm
        def work(x):
            ratio = np.divide(1, x, out=np.zeros_like(x), where=x > 0)
            return ratio, norm.cdf(x), norm.pdf(x, 1, scale=x), norm.cdf(x[0]), norm.ppf(0.9)
    """
    x = np.linspace(-2, 2, 5)
    port = Ported(program(tmp_path, source).work, (x,))
    assert not any(note.kind == "host" for note in port.port.notes)
    port.agrees_on(x)


def chain(length):
    sites = np.random.default_rng(1).uniform(-3, 2, length)
    return scipy.sparse.diags([-1.0, sites, -1.0], [-1, 0, 1], (length, length), "csr"), sites


@pytest.mark.parametrize(("which", "tol"), [("SA", 1e-10), ("LA", 1e-12), ("LM", 1e-10)])
@pytest.mark.parametrize("length", [100, pytest.param(5_003, marks=pytest.mark.gpu)])
def test_eigsh_finds_scipys_modes_and_leaves_the_start_alone(request, tmp_path, length, which, tol):
    if length == 100:  # which is left to CuPy
        request.getfixturevalue("stand_in")
    source = f"""
        from scipy.sparse.linalg import eigsh
        def work(matrix, start):
            values, vectors = eigsh(matrix, k=5, which="{which}", v0=start, tol={tol})
            return values, (vectors * vectors).ravel(), start * 2
    """
    args = chain(length)
    Ported(program(tmp_path, source).work, args).agrees_on(*args, rtol=1e-6)
