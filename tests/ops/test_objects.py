"""Objects of NumPy's and SciPy's that a region is given, and the functions that take them."""

import numpy as np
import pytest
from scipy import interpolate, sparse, stats

from ports import ops
from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
import numpy as np
from scipy.ndimage import laplace, sobel
from scipy.linalg.lapack import dgtsv
from scipy.sparse.linalg import LinearOperator, cg, spsolve

made = None

def use(x):
    return {use} * 1.0
"""
KNOTS = np.array([0.0, 0.5, 1.5, 2.0, 3.5, 4.0])
HEIGHTS = np.sin(KNOTS)
DENSE = np.diag(np.arange(4.0, 10)) + np.eye(6, k=1) + np.eye(6, k=-1)
LOPSIDED = DENSE + np.eye(6, k=3)
POINTS = np.array([0.0, 0.3, 1.5, 2.2, 3.9, 4.0])
SPARSE = [
    getattr(sparse, f"{form}_{style}")(LOPSIDED)
    for form in ("csr", "csc", "coo", "dia")
    for style in ("matrix", "array")
]
INTERPOLATORS = [
    interpolate.interp1d(KNOTS, HEIGHTS),
    interpolate.interp1d(KNOTS, HEIGHTS, fill_value="extrapolate"),
    interpolate.interp1d(KNOTS, HEIGHTS, "cubic", bounds_error=False, fill_value=(1, 2)),
    interpolate.make_interp_spline(KNOTS, HEIGHTS),
    interpolate.PPoly(np.arange(10.0).reshape(2, 5), KNOTS, extrapolate=False),
    interpolate.CubicSpline(KNOTS, HEIGHTS),
    interpolate.CubicHermiteSpline(KNOTS, HEIGHTS, KNOTS),
    interpolate.PchipInterpolator(KNOTS, HEIGHTS),
    interpolate.Akima1DInterpolator(KNOTS, HEIGHTS),
    interpolate.UnivariateSpline(KNOTS, HEIGHTS, k=1, s=0.05),
    interpolate.InterpolatedUnivariateSpline(KNOTS, HEIGHTS, k=2),
    interpolate.LSQUnivariateSpline(KNOTS, HEIGHTS, [1.7]),
    np.poly1d([2.0, 0, -1]),
    np.vectorize(abs),
]
SURFACE = interpolate.RectBivariateSpline(KNOTS, KNOTS**2, LOPSIDED, ky=2)
USES = [
    *((matrix, "made @ x") for matrix in SPARSE),
    (SPARSE[0], "made * x"),
    (SPARSE[0], "made.T.dot(x)"),
    (SPARSE[3], "made.T @ np.outer(x, x[:2])"),
    (SPARSE[6], "made.dot(np.outer(x, x[:2]))"),
    (SPARSE[0], "spsolve(made, x)"),
    (sparse.csr_array(DENSE), "cg(made, x, rtol=1e-12)[0]"),
    (DENSE, "cg(LinearOperator((6, 6), lambda v: made @ v, dtype=float), x, rtol=1e-12)[0]"),
    *((made, "made(x)") for made in INTERPOLATORS),
    (INTERPOLATORS[5], "made(x[1]) * x"),
    (interpolate.RegularGridInterpolator((KNOTS, KNOTS), DENSE), "made(np.c_[x, x[::-1]])"),
    (SURFACE, "made(x, x * 5 - 1)"),
    (SURFACE, "made(x[::-1] * 1.5 - 1, x[2], grid=False)"),
    (SURFACE, "made.ev(x[1], x[4]) * x + made(x[2], 1)[0, 0]"),
    (None, "np.r_[0, x, [1, 2]] @ np.c_[np.r_[x, 1, 2, 3], np.ones((9, 2))]"),
    (stats.norm(1, scale=2.5), "made.cdf(x)"),
    (stats.gamma(2.5), "made.logpdf(x)"),
    (stats.poisson(3), "made.pmf(x)"),
    (stats.multivariate_normal(KNOTS, DENSE), "made.logpdf(np.outer(x, x))"),
    (None, "sobel(x)"),
    (None, "dgtsv(x[1:], x + 9, x[1:], x)[3]"),
]


def compiled(folder, made, use, target="cpu"):
    module = load_module(folder / "uses_object.py", PROGRAM.format(use=use))
    module.made = made
    return module, Compiled(folder, module.use, target, (POINTS,))


def each_use(uses):
    return pytest.mark.parametrize(
        ("made", "use"), uses, ids=[f"{type(made).__name__}: {use}" for made, use in uses]
    )


@each_use(USES)
def test_an_object_gives_the_librarys_answers(made, use, tmp_path):
    port = compiled(tmp_path, made, use)[1].interpret()
    assert port.agrees_on(POINTS), port.reason
    for others in (POINTS * 3 - 2, POINTS[:4], np.append(POINTS[1:], np.nan)):
        port.agrees_on(others)


@pytest.mark.gpu
@each_use([pair for pair in USES if not any(w in pair[1] for w in ("dgtsv", "logpdf(np"))])
def test_an_object_gives_the_same_answers_on_a_gpu(made, use, tmp_path):
    try:
        port = compiled(tmp_path, made, use, "cuda")[1].load()
    except Declined as declined:
        assert "one GPU thread" in declined.refusal.reason
    else:
        assert port.agrees_on(POINTS), port.reason


def test_each_class_in_the_table_is_tried():
    tried = {ops.find(f"{type(made).__module__}.{type(made).__name__}") for made, _ in USES}
    assert {row for row in ops.ROWS if row.adopt} <= tried


@each_use(
    [
        (SPARSE[1], "made * x"),  # not a product, for an array
        (SPARSE[0], "made * 2.0 * x"),
        (None, "laplace(x, x)"),
        (sparse.lil_matrix(DENSE), "made @ x"),
        (INTERPOLATORS[5], "made(x, 1)"),
        (interpolate.CubicSpline(KNOTS, KNOTS * 0, bc_type="periodic"), "made(x)"),
        (stats.cauchy(), "made.rvs(6) + x"),
        (None, "len(np.poly1d(x + 1)) * x"),
        (None, "sobel(x, 0, x)"),
    ]
)
def test_other_uses_are_declined(made, use, tmp_path):
    with pytest.raises(Declined):
        compiled(tmp_path, made, use)


@pytest.mark.parametrize(
    ("made", "use", "other"),
    [
        (stats.norm(1, 2), "made.pdf(x)", stats.expon(1, 2)),
        (stats.norm(1), "made.pdf(x)", stats.norm(1, scale=2)),
        (SPARSE[0], "made @ x", SPARSE[2]),
        (INTERPOLATORS[0], "made(x)", interpolate.interp1d(KNOTS, HEIGHTS, "nearest")),
        (INTERPOLATORS[0], "made(x)", interpolate.interp1d(KNOTS, HEIGHTS, "cubic")),
    ],
)
def test_another_kind_of_object_falls_back(made, use, other, tmp_path):
    module, port = compiled(tmp_path, made, use)
    module.made = other
    assert not port.interpret().agrees_on(POINTS)
