"""Functions that rearrange an array's elements, or write into it."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import (
    LIBRARY,
    PRIMITIVE,
    Access,
    Inline,
    Kind,
    Needs,
    Row,
)

if TYPE_CHECKING:
    import numpy as np

_MASKED = "vector, mask, number | matrix, matrix > 1, vector[:2] | vector, mask, items"


def extract(condition: Any, arr: Any) -> Any:
    return np.ravel(arr)[np.ravel(condition) != 0]


def take(a: Any, indices: Any, axis: Any = None) -> Any:
    assert np.asarray(indices).dtype != np.dtype(bool)
    if axis is None:
        return np.ravel(a)[indices]
    return np.array(np.asarray(a)[along(axis % np.asarray(a).ndim, indices)])


def along(axis: int, key: Any) -> tuple[Any, ...]:
    return (slice(None), *along(axis - 1, key)) if axis else (key,)


def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    if axis is None:
        return delete(np.ravel(arr), obj, 0)
    a, axis = np.asarray(arr), axis % np.asarray(arr).ndim
    if isinstance(obj, (int, np.integer)):  # this needs no host code
        assert -a.shape[axis] <= obj < a.shape[axis] and not isinstance(obj, bool)
        kept = np.arange(a.shape[axis] - 1)
        return take(a, kept + (kept >= int(obj) % a.shape[axis]), axis)
    wanted = np.ones(a.shape[axis], bool)
    wanted[obj] = False
    return np.array(a[along(axis, wanted)])


def storable(values: Any, array: Any) -> Any:
    """As a vector. NumPy refuses an array that it cannot cast safely."""
    flat = np.ravel(values)
    assert len(flat) > 0
    assert not isinstance(values, np.ndarray) or (flat + np.ravel(array)[:1]).dtype == array.dtype
    return flat


def place(arr: Any, mask: Any, vals: Any) -> None:
    if isinstance(vals, (int, float, complex, np.generic)):
        arr[np.reshape(mask, arr.shape) != 0] = vals
    else:
        flat, count = storable(vals, arr), int(np.count_nonzero(mask))
        arr[np.reshape(mask, arr.shape) != 0] = flat[np.arange(count) % len(flat)]


def putmask(a: Any, mask: Any, values: Any) -> None:
    if isinstance(values, (int, float, complex, np.generic)):
        place(a, mask, values)
    else:
        flat, chosen = storable(values, a), np.reshape(mask, a.shape) != 0
        a[chosen] = np.reshape(flat[np.arange(a.size) % len(flat)], a.shape)[chosen]


ROWS = (
    Row("numpy.reshape", Kind.ARRAY, "matrix, -1 | cube, (-1, 2)", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.ravel", Kind.ARRAY, "matrix", (PRIMITIVE,), method=True, access=Access.VIEWS),
    Row("numpy.ndarray.flatten", Kind.ARRAY, "matrix", (PRIMITIVE,)),
    Row("numpy.transpose", Kind.ARRAY, "matrix | cube, (1, 2, 0)", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.swapaxes", Kind.ARRAY, "cube, 0, -1", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.expand_dims", Kind.ARRAY, "matrix, 1 | vector, -1", (PRIMITIVE,),
        access=Access.VIEWS),
    Row("numpy.flip", Kind.ARRAY, "matrix | matrix, 1", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.flipud fliplr", Kind.ARRAY, "matrix", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.lib.stride_tricks.sliding_window_view", Kind.ARRAY,
        "vector, count | matrix, (2, 2) | matrix, 2, 1", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.diag", Kind.ARRAY, "vector | matrix", (LIBRARY,), access=Access.VIEWS),
    Row("""numpy.atleast_1d atleast_2d atleast_3d broadcast_arrays diagonal matrix_transpose
        permute_dims require rot90 squeeze unstack""", Kind.ARRAY, "matrix", access=Access.VIEWS),
    Row("numpy.array_split dsplit hsplit rollaxis split vsplit", Kind.ARRAY, "cube, 1",
        access=Access.VIEWS),
    Row("numpy.broadcast_to moveaxis trim_zeros", Kind.ARRAY, access=Access.VIEWS),
    Row("numpy.ndarray.view", Kind.ARRAY, "matrix", access=Access.VIEWS),

    Row("numpy.roll", Kind.TRANSFORM, "vector, count | matrix, (1, -2), (0, 1) | matrix, count",
        (PRIMITIVE, LIBRARY)),
    Row("numpy.repeat", Kind.ARRAY, "matrix, count | matrix, count, 1 | vector, indices",
        (PRIMITIVE, LIBRARY), method=True),
    Row("numpy.tile", Kind.ARRAY, "vector, count | matrix, (2, 1)", (LIBRARY,)),
    Row("numpy.pad", Kind.ARRAY,
        """matrix, 1 | vector, (1, 2), constant_values=number | matrix, 2, 'edge'
        | matrix, 2, 'wrap' | vector, count, 'reflect' | vector, count, 'symmetric'
        | vector, 1, 'maximum'""", (PRIMITIVE, LIBRARY), gpu_needs=Needs.ELEMENTS),
    Row("numpy.triu tril", Kind.ARRAY, "matrix | matrix, -1 | vector", (PRIMITIVE, LIBRARY)),
    Row("numpy.concatenate", Kind.ARRAY, "(vector, vector) | [matrix, matrix], 1 | cube",
        (PRIMITIVE, LIBRARY)),
    Row("numpy.stack", Kind.ARRAY, "(vector, vector) | [matrix, matrix], -1", (PRIMITIVE,)),
    Row("numpy.hstack vstack column_stack", Kind.ARRAY,
        "(vector, vector) | [matrix, matrix] | (vector[0], vector[0])", (PRIMITIVE, LIBRARY)),
    Row("numpy.dstack", Kind.ARRAY, "(matrix, matrix)", (LIBRARY,)),
    Row("numpy.append", Kind.ARRAY, "vector, vector | matrix, matrix, 0", (LIBRARY,)),
    Row("numpy.delete", Kind.ARRAY,
        "vector, count | matrix, -1, axis=1 | vector, indices | matrix, slice(1, 3), 0",
        (Inline(delete),), gpu_differs="CuPy does not check its indices"),
    Row("numpy.take", Kind.ARRAY, "matrix, indices | vector, count | matrix, [2, 0], -1",
        (Inline(take),), method=True),
    Row("numpy.extract", Kind.SELECTION, "mask, vector | matrix > 1, matrix", (Inline(extract),)),
    Row("numpy.take_along_axis", Kind.ARRAY, "vector, indices, 0", (LIBRARY,),
        gpu_differs="CuPy does not check its indices"),
    Row("numpy.unravel_index", Kind.ARRAY, "count, (2, 3)", (PRIMITIVE,)),

    Row("numpy.fill_diagonal", Kind.ARRAY, "matrix, number", (PRIMITIVE,), access=Access.WRITES),
    Row("numpy.ndarray.fill", Kind.ARRAY, "matrix, number", (PRIMITIVE,), access=Access.WRITES),
    Row("numpy.copyto", Kind.ARRAY, "vector, vector", access=Access.WRITES),
    Row("numpy.place", Kind.ARRAY, _MASKED, (Inline(place),), access=Access.WRITES),
    Row("numpy.putmask", Kind.ARRAY, _MASKED, (Inline(putmask),), access=Access.WRITES),
    Row("numpy.put", Kind.ARRAY, "vector, indices, vector", method=True, access=Access.WRITES),
    Row("numpy.put_along_axis", Kind.ARRAY, "vector, indices, vector, 0", access=Access.WRITES),
)  # fmt: skip
