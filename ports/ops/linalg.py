"""Products, factorisations and solvers for dense matrices."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.filters import last_axes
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

    from ports.ops.intrinsics import constant, first_items, is_written, named_tuple

MOST_SWEEPS = 30
NOISE = 2.2e-16  # of the largest singular value; under half of any limit that NumPy sets itself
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
    return eliminate(np.array(a, float), np.zeros(len(a)))


def solve(a: Any, b: Any) -> Any:
    assert np.ndim(b) <= 2
    solution = np.array(b, float)
    eliminate(np.array(a, float), solution)
    return solution


def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a)))


def slogdet(a: Any) -> Any:
    determinant = det(a)
    assert abs(determinant) > 1e-300
    return named_tuple(sign=np.sign(determinant), logabsdet=np.log(abs(determinant)))


def cholesky(matrix: Any, /) -> Any:
    a = np.asarray(matrix, float)
    assert a.shape[0] == a.shape[1]
    factor = np.zeros(a.shape)
    for row in range(len(a)):
        for column in range(row + 1):
            rest = a[row, column]
            for earlier in range(column):
                rest -= factor[row, earlier] * factor[column, earlier]
            assert column < row or 0 < rest < math.inf
            factor[row, column] = rest / factor[column, column] if column < row else np.sqrt(rest)
    return factor


def turn(rows: Any, one: int, two: int, cosine: float, sine: float) -> None:
    for at in range(rows.shape[1]):
        first, second = rows[one, at], rows[two, at]
        rows[one, at], rows[two, at] = (
            cosine * first - sine * second,
            sine * first + cosine * second,
        )


def inverse_and_spectrum(a: Any) -> Any:
    """The pseudo-inverse, and the singular values in no order, by Jacobi's turns of the columns.

    A value that is neither rounding noise nor far above it falls back, since the rank is in doubt.
    """
    assert a.shape[0] >= a.shape[1] > 0
    columns, turns, total = np.array(a.T, float), np.eye(a.shape[1]), np.sum(a * a)
    assert 1e-200 < total < 1e200 or not np.any(a)
    for sweep in range(MOST_SWEEPS):
        is_done = True
        for one in range(len(columns)):
            for two in range(one):
                first, second = np.sum(columns[one] ** 2), np.sum(columns[two] ** 2)
                shared = np.sum(columns[one] * columns[two])
                is_askew = abs(shared) > 1e-15 * np.sqrt(first) * np.sqrt(second)
                if is_askew and min(first, second) > 1e-36 * total:
                    ratio = (second - first) / (2 * shared)
                    tangent = np.copysign(1.0, ratio) / (abs(ratio) + np.sqrt(1 + ratio * ratio))
                    cosine = 1 / np.sqrt(1 + tangent * tangent)
                    turn(columns, one, two, cosine, cosine * tangent)
                    turn(turns, one, two, cosine, cosine * tangent)
                    is_done = False
        if is_done:
            break
        assert sweep < MOST_SWEEPS - 1
    spectrum = np.sqrt(np.sum(columns * columns, axis=1))
    largest, inverse = np.max(spectrum), np.zeros(columns.shape)
    for at in range(len(columns)):
        if spectrum[at] > NOISE * largest:
            assert spectrum[at] > 1e-9 * largest
            inverse += np.outer(turns[at], columns[at] / spectrum[at] ** 2)
    return inverse, spectrum


def pinv(a: Any) -> Any:
    return inverse_and_spectrum(a)[0]


def lstsq(a: Any, b: Any, rcond: Any) -> Any:
    """NumPy gives a residual only for a tall matrix of full rank."""
    wanted = np.asarray(b)
    assert rcond is None and wanted.ndim == 1 and wanted.dtype == a.dtype
    assert np.all(np.isfinite(wanted))
    inverse, spectrum = inverse_and_spectrum(a)
    solution = inverse @ wanted
    rank = np.count_nonzero(spectrum > NOISE * np.max(spectrum))
    residual = np.full(1, np.sum((a @ solution - wanted) ** 2))
    residuals = first_items(residual, int(rank == len(spectrum) and len(a) > rank))
    return solution, residuals, np.int32(rank), -np.sort(-spectrum)


def kron(a: Any, b: Any) -> Any:
    assert np.ndim(a) == np.ndim(b) and 0 < np.ndim(a) <= 2
    if np.ndim(a) == 1:
        return np.outer(a, b).flatten()
    products = np.asarray(a)[:, None, :, None] * np.asarray(b)[None, :, None, :]
    return np.array(products.reshape(len(a) * len(b), np.shape(a)[1] * np.shape(b)[1]))


def cross(a: Any, b: Any) -> Any:
    u, v = np.asarray(a), np.asarray(b)
    assert u.shape[-1] == 3 and v.shape[-1] == 3 and u.ndim + v.ndim > 2
    assert u.dtype.kind == "f" or v.dtype.kind == "f"
    x = u[..., 1] * v[..., 2] - u[..., 2] * v[..., 1]
    y = u[..., 2] * v[..., 0] - u[..., 0] * v[..., 2]
    return np.stack((x, y, u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]), -1)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    assert isinstance(axes, int) and a.ndim >= constant(axes) and 0 < axes <= b.ndim <= axes + 1
    assert a.shape[-axes:] == b.shape[:axes]
    if b.ndim == axes:
        return np.asarray(
            np.sum(a * b, last_axes(axes), dtype=(a.ravel()[:1] * b.ravel()[:1]).dtype)
        )
    assert axes == 1
    return a @ b


def inner(a: Any, b: Any, /) -> Any:
    assert 0 < np.ndim(a) <= 2 and 0 < np.ndim(b) <= 2
    return np.asarray(a) @ np.asarray(b).T


def vdot(a: Any, b: Any, /) -> Any:
    return np.ravel(a).conj() @ np.ravel(b)


def trace(a: Any) -> Any:
    assert np.ndim(a) == 2
    along = np.arange(min(np.shape(a)))
    return np.sum(np.asarray(a)[along, along])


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


def finite(a: Any) -> Any:
    """SciPy's functions raise for the rest, where NumPy's go on."""
    assert np.all(np.isfinite(np.abs(a))) and np.asarray(a).size > 0
    return np.asarray(a)


def norm_of_order(x: Any, ord: Any, axis: Any = None) -> Any:
    """Of vectors: the sum of sizes, the length or the largest size. Or Frobenius's, by name."""
    values = np.asarray(x, float) if np.asarray(x).dtype.kind in ("i", "u") else np.asarray(x)
    assert values.dtype.kind in ("f", "c") and not isinstance(axis, tuple)
    if ord is None or is_written(ord, "fro"):
        assert ord is None or (values.ndim == 2 and axis is None)
        return np.linalg.norm(values, axis=axis)
    assert not isinstance(ord, str) and (values.ndim == 1 or axis is not None)
    if ord == 1:
        return np.sum(np.abs(values), axis)
    if ord == 2:
        return np.linalg.norm(values, axis=axis)
    assert ord == np.inf
    return np.max(np.abs(values), axis)


def finite_norm(a: Any, *, axis: Any = None) -> Any:
    """For all of a vector, SciPy gives one of Python's floats, and is safe from overflow."""
    norm = np.linalg.norm(finite(a), axis=axis)
    if axis is not None or np.asarray(a).ndim > 1 or np.asarray(a).dtype.kind not in ("f", "c"):
        return norm
    assert isinstance(norm, float) and (1e-140 < norm < 1e140 or not np.any(a))
    return float(norm)


def finite_solve(a: Any, b: Any) -> Any:
    assert finite(a).dtype in (np.dtype(float), np.dtype(complex)) and np.asarray(a).ndim == 2
    return np.linalg.solve(np.asarray(a), finite(b))


def finite_inverse(a: Any) -> Any:
    assert finite(a).dtype in (np.dtype(float), np.dtype(complex))
    return np.linalg.inv(np.asarray(a))


def solve_tridiagonal(lower: Any, main: Any, upper: Any, x: Any) -> None:
    """Elimination with row exchanges, in place, which leaves its arrays as LAPACK's does.

    An exchange gives the row a third entry, which takes the place of the one below the diagonal.
    """
    last = len(main) - 1
    assert last > 0 and len(lower) == last and len(upper) == last and len(x) == last + 1
    for row in range(last):
        if size_of(main[row]) >= size_of(lower[row]):
            factor = lower[row] / main[row]
            main[row + 1] -= factor * upper[row]
            x[row + 1] -= factor * x[row]
            if row < last - 1:
                lower[row] = 0
        else:
            factor, next_main = main[row] / lower[row], main[row + 1]
            main[row], main[row + 1] = lower[row], upper[row] - factor * next_main
            upper[row] = next_main
            if row < last - 1:
                lower[row], upper[row + 1] = upper[row + 1], -factor * upper[row + 1]
            x[row], x[row + 1] = x[row + 1].copy(), x[row] - factor * x[row + 1]
    x[last] /= main[last]
    x[last - 1] = (x[last - 1] - upper[last - 1] * x[last]) / main[last - 1]
    for row in range(last - 2, -1, -1):
        x[row] = (x[row] - upper[row] * x[row + 1] - lower[row] * x[row + 2]) / main[row]
    assert np.all(np.isfinite(np.abs(x)))


def size_of(number: Any) -> Any:
    return abs(number.real) + abs(number.imag)


def solve_banded(l_and_u: Any, ab: Any, b: Any) -> Any:
    assert l_and_u[0] == 1 and l_and_u[1] == 1 and ab.ndim == 2 and len(ab) == 3 and b.ndim <= 2
    dtype = (finite(ab)[0, :1] * np.ravel(finite(b))[:1]).dtype
    assert dtype in (np.dtype(float), np.dtype(complex))
    x = b.astype(dtype)
    solve_tridiagonal(ab[2, :-1].astype(dtype), ab[1].astype(dtype), ab[0, 1:].astype(dtype), x)
    return x


def gtsv(dtype: str, dl: Any, d: Any, du: Any, b: Any) -> Any:
    assert dl.ndim == 1 and d.ndim == 1 and du.ndim == 1 and b.ndim <= 2
    lower, main, upper, x = dl.astype(dtype), d.astype(dtype), du.astype(dtype), b.astype(dtype)
    solve_tridiagonal(lower, main, upper, x)
    return lower, main, upper, x, 0


ROWS = (
    # Beside any workspace, BLAS needs a copy of each strided operand.
    Row("numpy.matmul", Kind.ARRAY, _PRODUCTS, (PRIMITIVE,), split=Split.PRODUCT),
    Row("numpy.dot", Kind.ARRAY, f"{_PRODUCTS} | vector, number", (PRIMITIVE,), method=True,
        split=Split.PRODUCT),
    Row("numpy.outer", Kind.ARRAY, "vector, matrix", (PRIMITIVE,)),
    Row("numpy.einsum", Kind.ARRAY, "'ij,kj->ik', matrix, matrix | 'ij->ji', matrix",
        (PRIMITIVE, LIBRARY), access=Access.VIEWS, workspace=2),
    Row("numpy.cross", Kind.ARRAY, "vector[:3], vector[:3] | matrix[:, :3], vector[:3]",
        (PRIMITIVE, Inline(cross), LIBRARY), workspace=1),
    Row("numpy.inner", Kind.ARRAY, "vector, vector | matrix, matrix | cube, cube",
        (Inline(inner), LIBRARY)),
    Row("numpy.kron", Kind.ARRAY, "vector, vector | matrix, matrix",
        (Inline(kron, When.WINDOW), LIBRARY)),
    Row("numpy.tensordot", Kind.ARRAY, "matrix, matrix.T, 1 | cube, cube[0] | cube, cube, (0, 0)",
        (Inline(tensordot, When.IN_LOOP), LIBRARY), workspace=1),
    Row("numpy.linalg.multi_dot", Kind.ARRAY, "[square, square, vector]", (LIBRARY,)),
    Row("numpy.vdot", Kind.REDUCTION, "vector, vector | matrix, matrix", (Inline(vdot),),
        workspace=1),
    Row("numpy.trace", Kind.REDUCTION, "matrix | cube", (Inline(trace), LIBRARY), method=True),
    Row("numpy.linalg.norm", Kind.REDUCTION,
        """matrix | matrix, axis=1 | vector, 1 | matrix, 2, 1 | vector, np.inf | matrix, 'fro'
        | matrix, 1""",
        (PRIMITIVE, Inline(norm_of_order), LIBRARY), split=Split.AXIS, workspace=1),

    Row("numpy.linalg.det", Kind.ARRAY, "square", (Inline(det, When.SMALL_MATRIX), LIBRARY),
        workspace=1, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.inv", Kind.ARRAY, "square", (Inline(inv, When.SMALL_MATRIX), LIBRARY),
        workspace=1, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.solve", Kind.ARRAY, "square, vector | square, square | square, items",
        (Inline(solve, When.SMALL_MATRIX), LIBRARY), workspace=1, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.cholesky", Kind.ARRAY, "square",
        (Inline(cholesky, When.SMALL_MATRIX), LIBRARY), workspace=1,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.qr", Kind.ARRAY, "square", (LIBRARY,), workspace=2,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.eigh", Kind.ARRAY, "square", (LIBRARY,), workspace=4.5,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.pinv", Kind.ARRAY, "square | square * 2.0",
        (Inline(pinv, When.FEW_COLUMNS), LIBRARY), workspace=5.5, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.eigvalsh svd", Kind.ARRAY, "square", (LIBRARY,), workspace=5.5,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.polyfit", Kind.ARRAY, "vector, vector, 1 | range(5), items, 2",
        (Inline(polyfit, When.WINDOW), LIBRARY), workspace=5.5, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.lstsq", Kind.ARRAY, "square, vector | square * 2.0, vector, rcond=None",
        (Inline(lstsq, When.FEW_COLUMNS), LIBRARY), workspace=5.5,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.slogdet", Kind.ARRAY, "square", (Inline(slogdet, When.SMALL_MATRIX), LIBRARY),
        workspace=5.5, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.matrix_rank cond", Kind.ARRAY, "square", (LIBRARY,), workspace=5.5,
        gpu_needs=Needs.FINITE_ELEMENTS),
    Row("numpy.linalg.matrix_power", Kind.ARRAY, "square, 3", (LIBRARY,), access=Access.VIEWS,
        workspace=2, gpu_needs=Needs.FLOATS),
    Row("numpy.linalg.eig eigvals", Kind.ARRAY, "square", (LIBRARY,), gpu_differs=_EIGENVALUES),

    Row("scipy.linalg.eig eigvals", Kind.ARRAY, "square", (LIBRARY,), gpu_differs=_EIGENVALUES),
    Row("scipy.linalg.norm", Kind.REDUCTION, "vector | matrix, axis=1", (Inline(finite_norm),),
        split=Split.AXIS, workspace=1),
    Row("scipy.linalg.solve", Kind.ARRAY, "square, vector | square, vector, assume_a='pos'",
        (Inline(finite_solve), LIBRARY)),
    Row("scipy.linalg.inv", Kind.ARRAY, "square", (Inline(finite_inverse),)),
    Row("scipy.linalg.det cholesky eigh eigvalsh pinv sqrtm", Kind.ARRAY, "square", (LIBRARY,)),
    Row("scipy.linalg.expm lu_factor", Kind.ARRAY, "square / 99", (LIBRARY,), workspace=6,
        gpu_needs=Needs.FLOATS),
    Row("scipy.linalg.lu_solve", Kind.ARRAY, "(square, np.arange(5)), vector", (LIBRARY,),
        workspace=1, gpu_needs=Needs.FINITE_ELEMENTS,
        gpu_differs="CuPy's misreads pivots that are not 32-bit"),
    Row("scipy.linalg.cho_solve", Kind.ARRAY, "(square, True), vector", (LIBRARY,)),
    Row("scipy.linalg.solve_triangular", Kind.ARRAY, "square, vector | square, square, lower=True",
        (LIBRARY,), workspace=1, gpu_differs="CuPy's does not notice a singular matrix"),
    Row("scipy.linalg.solve_banded", Kind.ARRAY,
        """(1, 1), matrix, vector[:4] | (1, 1), matrix, square[:4]
        | (0, 2), matrix, vector[:4]""", (Inline(solve_banded), LIBRARY)),
    Row("scipy.linalg.lapack.dgtsv", Kind.ARRAY, "vector[1:], vector, vector[1:], vector",
        (Inline(gtsv, given=("float64",)),)),
    Row("scipy.linalg.lapack.zgtsv", Kind.ARRAY, "vector[1:], vector, vector[1:], vector",
        (Inline(gtsv, given=("complex128",)),)),
)  # fmt: skip
