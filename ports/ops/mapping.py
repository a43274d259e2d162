"""NumPy's functions that call one of the user's for each element, or for each line."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import Access, Inline, Kind, Row

if TYPE_CHECKING:
    import numpy as np


def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return lambda *args, function=pyfunc, types=otypes: each_element(function, types, args)


def adopt_vectorized(vectorized: Any) -> Any:
    assert vectorized.signature is None
    if vectorized.otypes is None:
        return vectorize(vectorized.pyfunc)
    assert len(vectorized.otypes) == 1 and vectorized.otypes[0] == "d"
    return vectorize(vectorized.pyfunc, [float])


def each_element(function: Any, types: Any, args: Any) -> Any:
    """NumPy learns the result's type from a first call, and then passes Python's own numbers."""
    spread = broadcast(args, common_zeros(args))
    if types is None:
        first = function(*elements(spread, 0, False))
        results = np.full(spread[0].size, first)
        assert isinstance(first, (bool, np.bool_)) == isinstance(results[0], np.bool_)
        assert isinstance(first, (float, np.floating)) == isinstance(results[0], np.floating)
    else:
        (dtype,) = types
        results = np.empty(spread[0].size, dtype)
    for at in range(len(results)):
        results[at] = function(*elements(spread, at, True))
    return np.array(np.reshape(results, common_zeros(args).shape))


def common_zeros(args: Any) -> Any:
    return np.isnan(args[0]) & False | (common_zeros(args[1:]) if args[1:] else False)


def broadcast(args: Any, zeros: Any) -> tuple[Any, ...]:
    """Each as a vector."""
    return (
        (np.ravel(np.where(zeros, args[0], args[0])), *broadcast(args[1:], zeros)) if args else ()
    )


def elements(vectors: Any, at: int, python: bool) -> tuple[Any, ...]:
    if not vectors:
        return ()
    element = vectors[0][at].item() if python else vectors[0][at]
    return (element, *elements(vectors[1:], at, python))


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy learns the result's type and length from the first line."""
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    assert lines.ndim > 1 and lines.size > 0
    rows = lines if lines.ndim == 2 else np.reshape(lines, (-1, lines.shape[-1]))
    first = func1d(rows[0], *args, **kwargs)
    assert np.ndim(first) <= 1
    results = np.empty((len(rows), *np.shape(first)), np.asarray(first).dtype)
    results[0] = first
    for at in range(1, len(rows)):
        results[at] = func1d(rows[at], *args, **kwargs)
    shaped = np.reshape(results, (*lines.shape[:-1], *np.shape(first)))
    return np.array(np.moveaxis(shaped, -1, axis) if np.ndim(first) else shaped)


def fromfunction(function: Any, shape: Any, *, dtype: Any = "float64") -> Any:
    return function(*leading(np.indices(shape).astype(dtype), len(shape)))


def leading(rows: Any, count: int) -> tuple[Any, ...]:
    return (*leading(rows, count - 1), rows[count - 1]) if count else ()


ROWS = (
    Row("numpy.vectorize", Kind.ARRAY, "abs)(matrix | max, otypes=[float])(vector, number",
        (Inline(vectorize),), Inline(adopt_vectorized), access=Access.CALLS_BACK),
    Row("numpy.apply_along_axis", Kind.ARRAY,
        "np.sum, 1, matrix | lambda v, k: v[1:] * k, 0, matrix, number | np.diff, 1, cube",
        (Inline(apply_along_axis),), access=Access.CALLS_BACK),
    Row("numpy.fromfunction", Kind.CREATION, "lambda i, j: i * 2 - j, (count, 2)",
        (Inline(fromfunction),), access=Access.CALLS_BACK),
    Row("numpy.frompyfunc", Kind.ARRAY, access=Access.CALLS_BACK),
)  # fmt: skip
