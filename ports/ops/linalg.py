"""Products, factorisations and solvers, dense and sparse."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import (
    LIBRARY,
    PRIMITIVE,
    Access,
    Inline,
    Kind,
    Needs,
    Row,
    Split,
    When,
)

if TYPE_CHECKING:
    import numpy as np

_PRODUCTS = "matrix, matrix.T | matrix.T, vector[:3] | vector, vector | cube, matrix[:2]"
_EIGENVALUES = "CuPy orders and types eigenvalues differently"


def eliminate(a: Any, b: Any) -> Any:
    """Gauss's elimination, in place. `b` becomes the solution. Gives the determinant."""
    assert a.shape[0] == a.shape[1] == len(b)
    determinant = np.float64(1)
    for step in range(len(a)):
        pivot = step
        for row in range(step + 1, len(a)):
            if abs(a[row, step]) > abs(a[pivot, step]):
                pivot = row
        if pivot != step:
            a[step], a[pivot] = a[pivot].copy(), a[step].copy()
            b[step], b[pivot] = b[pivot].copy(), b[step].copy()
            determinant = -determinant
        determinant *= a[step, step]
        assert math.isfinite(determinant) and determinant != 0
        for row in range(step + 1, len(a)):
            factor = a[row, step] / a[step, step]
            a[row] -= factor * a[step]
            b[row] -= factor * b[step]
    for step in range(len(a) - 1, -1, -1):
        for row in range(step + 1, len(a)):
            b[step] -= a[step, row] * b[row]
        b[step] /= a[step, step]
    return determinant


def det(a: Any) -> Any:
    return eliminate(a.copy(), np.zeros(len(a)))


def solve(a: Any, b: Any) -> Any:
    assert b.ndim <= 2
    solution = b.copy()
    eliminate(a.copy(), solution)
    return solution


def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a)))


def polyfit(x: Any, y: Any, deg: int) -> Any:
    """Least squares by modified Gram-Schmidt. Powers that are nearly dependent fall back."""
    assert isinstance(x[0] + 0.0, float) and isinstance(y[0] + 0.0, float)
    assert len(x) == len(y) > deg >= 0
    terms = deg + 1
    columns, factors = np.empty((terms + 1, len(x))), np.zeros((terms, terms + 1))
    columns[0], columns[terms] = 1.0, y
    for power in range(1, terms):
        columns[power] = columns[power - 1] * np.asarray(x)
    lengths = np.sqrt(np.sum(columns * columns, axis=1))
    for power in range(terms):
        factors[power, power] = np.linalg.norm(columns[power])
        assert 1e-6 * lengths[power] < factors[power, power] < math.inf
        columns[power] /= factors[power, power]
        for later in range(power + 1, terms + 1):
            factors[power, later] = np.sum(columns[power] * columns[later])
            columns[later] -= factors[power, later] * columns[power]
    coefficients = np.empty(terms)  # the highest power's comes first
    for at in range(terms):
        rest = factors[deg - at, terms]
        for earlier in range(at):
            rest -= factors[deg - at, deg - earlier] * coefficients[earlier]
        assert math.isfinite(rest)
        coefficients[at] = rest / factors[deg - at, deg - at]
    return coefficients


ROWS = (
    # Beside any workspace, BLAS needs a copy of each strided operand.
    Row("numpy.matmul", Kind.ARRAY, _PRODUCTS, (PRIMITIVE,), split=Split.PRODUCT),
    Row("numpy.dot", Kind.ARRAY, f"{_PRODUCTS} | vector, number", (PRIMITIVE,), method=True,
        split=Split.PRODUCT),
    Row("numpy.outer", Kind.ARRAY, "vector, matrix", (PRIMITIVE,)),
    Row("numpy.einsum", Kind.ARRAY, "'ij,kj->ik', matrix, matrix | 'ij->ji', matrix",
        (PRIMITIVE, LIBRARY), access=Access.VIEWS, workspace=2),
    Row("numpy.cross", Kind.ARRAY, "vector[:3], vector[:3]", (PRIMITIVE, LIBRARY), workspace=1),
    Row("numpy.inner kron", Kind.ARRAY, "vector, vector | matrix, matrix", (LIBRARY,)),
    Row("numpy.tensordot", Kind.ARRAY, "matrix, matrix.T, 1", (LIBRARY,), workspace=1),
    Row("numpy.vdot", Kind.REDUCTION, "vector, vector", (LIBRARY,), workspace=1),
    Row("numpy.trace", Kind.REDUCTION, "matrix", (LIBRARY,), method=True),
    Row("numpy.linalg.norm", Kind.REDUCTION, "matrix | matrix, axis=1 | vector, 1",
        (PRIMITIVE, LIBRARY), split=Split.AXIS, workspace=1),

    Row("numpy.linalg.det", Kind.ARRAY, "square", (Inline(det, When.SMALL_MATRIX), LIBRARY),
        workspace=1, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.inv", Kind.ARRAY, "square", (Inline(inv, When.SMALL_MATRIX), LIBRARY),
        workspace=1, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.solve", Kind.ARRAY, "square, vector | square, square",
        (Inline(solve, When.SMALL_MATRIX), LIBRARY), workspace=1, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.cholesky", Kind.ARRAY, "square", (LIBRARY,), workspace=1,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.qr", Kind.ARRAY, "square", (LIBRARY,), workspace=2,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.eigh", Kind.ARRAY, "square", (LIBRARY,), workspace=4.5,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.eigvalsh pinv svd", Kind.ARRAY, "square", (LIBRARY,), workspace=5.5,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.polyfit", Kind.ARRAY, "vector, vector, 1 | range(5), items, 2",
        (Inline(polyfit, When.WINDOW), LIBRARY), workspace=5.5, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.lstsq", Kind.ARRAY, "square, vector", workspace=5.5),
    Row("numpy.linalg.eig eigvals", Kind.ARRAY, "square", gpu_differs=_EIGENVALUES),
    Row("scipy.linalg.eig eigvals", Kind.ARRAY, "square", gpu_differs=_EIGENVALUES),
    Row("scipy.linalg.norm", Kind.REDUCTION, "matrix, axis=1", split=Split.AXIS, workspace=1),
    Row("scipy.linalg.solve_triangular", Kind.ARRAY, "square, vector", workspace=1),

    Row("scipy.sparse.eye eye_array identity", Kind.CREATION, "count"),
    Row("scipy.sparse.linalg.bicgstab cg cgs minres", Kind.ARRAY, "square, vector", workspace=10),
    Row("scipy.sparse.linalg.lsqr", Kind.ARRAY, "square, vector", workspace=10,
        gpu_differs="CuPy's solves square systems only"),
    Row("scipy.sparse.linalg.gmres", Kind.ARRAY, "square, vector", workspace=80),
    # CuPy has this, but the helper is quicker.
    Row("scipy.sparse.linalg.eigsh", Kind.ARRAY, workspace=80, gpu_helper="extreme_modes"),
)  # fmt: skip
