"""Sparse matrices that a region is given, their products with arrays, and their solvers.

Each product adds its terms in SciPy's order. Making a sparse matrix is left to host code.
"""

from typing import TYPE_CHECKING, Any

from ports.ops.python import partial
from ports.ops.row import LIBRARY, Access, Inline, Kind, Row

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import record

_OTHER_ITERATE = "CuPy's stops at another point within the tolerance"


def zeros_for(rows: int, columns: int, data: Any, x: Any) -> Any:
    assert isinstance(x, np.ndarray) and x.ndim <= 2 and len(x) == columns and data.size > 0
    length = len(x) + (rows - columns)  # so that the captured `x` tells how long it may be
    return np.zeros((length, *x.shape[1:]), (np.ravel(data)[:1] * np.ravel(x)[:1]).dtype)


def by_rows(matrix: Any, rows: int, columns: int, x: Any) -> Any:
    data, indices, starts = matrix.data, matrix.indices, matrix.indptr
    result = zeros_for(rows, columns, data, x)
    for row in range(len(result)):
        own = slice(starts[row], starts[row + 1])
        if x.ndim == 1:
            total = result[row]
            for entry, column in zip(data[own], indices[own], strict=True):
                total += entry * x[column]
            result[row] = total
        else:
            for entry, column in zip(data[own], indices[own], strict=True):
                result[row] += entry * x[column]
    return result


def by_columns(matrix: Any, rows: int, columns: int, x: Any) -> Any:
    data, indices, starts = matrix.data, matrix.indices, matrix.indptr
    result = zeros_for(rows, columns, data, x)
    for column in range(len(x)):
        for at in range(starts[column], starts[column + 1]):
            result[indices[at]] += data[at] * x[column]
    return result


def by_entries(data: Any, down: Any, across: Any, rows: int, columns: int, x: Any) -> Any:
    result = zeros_for(rows, columns, data, x)
    for at in range(len(data)):
        result[down[at]] += data[at] * x[across[at]]
    return result


def by_diagonals(matrix: Any, rows: int, columns: int, x: Any) -> Any:
    data, offsets = matrix.data, matrix.offsets
    result = zeros_for(rows, columns, data, x)
    for row in range(len(result)):
        for diagonal in range(len(offsets)):
            column = row + int(offsets[diagonal])
            if 0 <= column < min(columns, data.shape[1]):
                result[row] += data[diagonal, column] * x[column]
    return result


def operator(product: Any, shape: Any, star: bool, **more: Any) -> Any:
    """`*` is the product too if it has a `star`, as the older `csr_matrix` and its like have."""
    if star:
        return record(shape=shape, dot=product, __matmul__=product, __mul__=product, **more)
    return record(shape=shape, dot=product, __matmul__=product, **more)


def compressed(product: Any, other: Any, star: bool, matrix: Any) -> Any:
    """The transpose of a matrix that is held by rows is the same arrays, read by columns."""
    rows, columns = matrix.shape
    transposed = operator(partial(other, matrix, columns, rows), (columns, rows), star)
    scaling = partial(scaled, product, star, matrix)
    own = operator(partial(product, matrix, rows, columns), matrix.shape, star, T=transposed)
    return record(own, __rmul__=scaling, __neg__=partial(scaling, -1))


def scaled(product: Any, star: bool, matrix: Any, factor: Any) -> Any:
    assert isinstance(factor, (int, float, complex)) and matrix.data.dtype.kind in ("f", "c")
    parts = record(data=matrix.data * factor, indices=matrix.indices, indptr=matrix.indptr)
    return operator(partial(product, parts, *matrix.shape), matrix.shape, star)


def coordinates(star: bool, matrix: Any) -> Any:
    rows, columns = matrix.shape
    product = partial(by_entries, matrix.data, matrix.row, matrix.col, rows, columns)
    return operator(product, matrix.shape, star)


def diagonals(star: bool, matrix: Any) -> Any:
    rows, columns = matrix.shape
    return operator(partial(by_diagonals, matrix, rows, columns), matrix.shape, star)


def linear_operator(shape: Any, matvec: Any, *, dtype: Any) -> Any:
    """With no `dtype`, SciPy would try the function on a vector of small integers."""
    product = partial(checked_product, matvec, shape)
    return operator(product, shape, True, matvec=product)


def checked_product(matvec: Any, shape: Any, x: Any) -> Any:
    assert x.ndim == 1 and len(x) == shape[1]
    result = np.asarray(matvec(x))
    assert result.ndim == 1 and len(result) == shape[0]
    return result


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: Any = None,
    M: Any = None,
    callback: Any = None,
) -> Any:
    """Conjugate gradients, with SciPy's test for when to stop."""
    assert b.ndim == 1 and b.dtype == np.dtype(float) and atol >= 0
    assert A.shape[0] == len(b) and A.shape[1] == len(b)
    length = np.linalg.norm(b)
    assert length > 0
    x = np.zeros(len(b)) if x0 is None else np.array(x0, float)
    residual, direction = b - A @ x, np.zeros(len(b))
    assert x.shape == b.shape and residual.dtype == b.dtype
    rounds = 10 * len(b) if maxiter is None else maxiter
    unfinished, previous = rounds, np.float64(1)
    for _ in range(rounds):
        if np.linalg.norm(residual) < max(float(atol), float(rtol) * float(length)):
            unfinished = 0
            break
        conditioned = residual if M is None else M @ residual
        product = np.dot(residual, conditioned)
        direction[:] = direction * (product / previous) + conditioned
        image = A @ direction
        step = product / np.dot(direction, image)
        x += step * direction
        residual -= step * image
        previous = product
        if callback is not None:
            callback(x)
    assert np.all(np.isfinite(x))
    return x, unfinished


_FORMATS = {
    "csr": (compressed, by_rows, by_columns),
    "csc": (compressed, by_columns, by_rows),
    "coo": (coordinates,),
    "dia": (diagonals,),
}

ROWS = (
    *(Row(f"scipy.sparse.{name}_{style}", Kind.CREATION,
        adopt=Inline(adopt, given=(*given, style == "matrix")))
        for name, (adopt, *given) in _FORMATS.items() for style in ("matrix", "array")),
    Row("scipy.sparse.eye eye_array identity", Kind.CREATION, "count"),
    Row("scipy.sparse.linalg.LinearOperator", Kind.PYTHON,
        "(5, 5), lambda v: 2 * v[::-1], dtype=float).dot(vector", (Inline(linear_operator),),
        access=Access.CALLS_BACK),
    Row("scipy.sparse.linalg.cg", Kind.ARRAY,
        "np.diag(indices + 7.0), vector | square, vector, vector, maxiter=1, M=square",
        (Inline(cg),), workspace=10),
    Row("scipy.sparse.linalg.spsolve", Kind.ARRAY, "square, vector", (LIBRARY,), workspace=10),
    Row("scipy.sparse.linalg.bicgstab cgs minres", Kind.ARRAY, "square, vector", (LIBRARY,),
        workspace=10, gpu_differs=_OTHER_ITERATE),
    Row("scipy.sparse.linalg.gmres", Kind.ARRAY, "square, vector", (LIBRARY,), workspace=80,
        gpu_differs=_OTHER_ITERATE),
    Row("scipy.sparse.linalg.lsqr", Kind.ARRAY, "square, vector", workspace=10,
        gpu_differs="CuPy's solves square systems only"),
    # CuPy has this, but the helper is quicker.
    Row("scipy.sparse.linalg.eigsh", Kind.ARRAY,
        "np.diag(indices + np.arange(9.0, 99, 20)), 2, which='LA')[0].sum(",
        (LIBRARY,), workspace=80, gpu_helper="extreme_modes"),
)  # fmt: skip
