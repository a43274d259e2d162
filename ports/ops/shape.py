"""Functions that rearrange an array's elements, or write into it."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import (
    LIBRARY,
    PRIMITIVE,
    Access,
    Inline,
    Kind,
    Needs,
    Primitive,
    Row,
)

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import constant, is_written

_MASKED = "vector, mask, number | matrix, matrix > 1, vector[:2] | vector, mask, items"


def extract(condition: Any, arr: Any) -> Any:
    return np.ravel(arr)[np.ravel(condition) != 0]


def compress(condition: Any, a: Any) -> Any:
    assert np.ndim(condition) == 1 and len(condition) == np.size(a)
    return extract(condition, a)


def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    assert np.asarray(indices).dtype != np.dtype(bool)
    if mode != "raise":
        length = size(a, axis)
        assert mode in ("wrap", "clip") and length > 0
        inside = np.mod(indices, length) if mode == "wrap" else np.clip(indices, 0, length - 1)
        return take(a, inside, axis)
    if axis is None:
        return np.ravel(a)[indices]
    return np.array(np.asarray(a)[along(axis % np.asarray(a).ndim, indices)])


def take_along_axis(arr: Any, indices: Any, axis: int) -> Any:
    assert arr.ndim == 2 and indices.ndim == 2 and indices.dtype.kind == "i" and -2 <= axis < 2
    if constant(axis) % 2:
        return arr[np.arange(len(arr))[:, None], indices]
    return arr[indices, np.arange(arr.shape[1])[None]]


def put(a: Any, ind: Any, v: Any) -> None:
    places, values = (
        np.ravel(atleast_1d(ind)),
        storable(atleast_1d(v) if ndim(v) else np.full(1, v, a.dtype), a),
    )
    assert places.dtype.kind == "i" and a.ndim <= 2
    new = np.array(values)
    for at, place in enumerate(np.array(places)):
        assert -a.size <= place < a.size
        a[np.unravel_index(place % a.size, a.shape)] = new[at % len(new)]


def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    flat = np.int64(0)
    for at in range(constant(len(dims))):
        index = multi_index[at]
        assert np.positive(index).dtype.kind == "i" and np.all((index >= 0) & (index < dims[at]))
        flat = flat * dims[at] + index
    assert len(multi_index) == len(dims)
    return flat


def diag_indices(n: int) -> Any:
    return np.arange(n), np.arange(n)


def diag_indices_from(arr: Any) -> Any:
    assert arr.ndim == 2 and arr.shape[0] == arr.shape[1]
    return diag_indices(len(arr))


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


def ndim(a: Any) -> int:
    return len(shape(a))


def shape(a: Any) -> Any:
    return np.asarray(a).shape if isinstance(a, (list, tuple, np.ndarray)) else ()


def size(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return shape(a)[axis]
    return np.asarray(a).size if shape(a) else 1


def atleast_1d(a: Any, /) -> Any:
    return np.asarray(a) if shape(a) else np.array([a])


def atleast_2d(a: Any, /) -> Any:
    return np.asarray(a) if ndim(a) > 1 else atleast_1d(a)[None]


def squeeze(a: Any, axis: int) -> Any:
    assert a.ndim > 1 and a.shape[axis] == 1
    return a[along(axis % a.ndim, 0)]


def moveaxis(a: Any, source: int, destination: int) -> Any:
    assert isinstance(source, int) and -a.ndim <= source < a.ndim
    assert -a.ndim <= destination < a.ndim
    others, at = axes_but(a.ndim, constant(source) % a.ndim), constant(destination) % a.ndim
    order = (*others[:at], source % a.ndim, *others[at:])
    return a if at == source % a.ndim else np.transpose(a, order)


def axes_but(count: int, skipped: int) -> tuple[int, ...]:
    if not count:
        return ()
    return axes_but(count - 1, skipped) + ((count - 1,) if count - 1 != skipped else ())


def rot90(m: Any, k: int = 1) -> Any:
    if constant(k) % 4 == 1:
        return np.swapaxes(m[:, ::-1], 0, 1)
    if k % 4 == 3:
        return np.swapaxes(m, 0, 1)[:, ::-1]
    return m[::-1, ::-1] if k % 4 else m[:, :]


def split(ary: Any, indices_or_sections: int, axis: int = 0) -> Any:
    assert isinstance(indices_or_sections, int) and indices_or_sections > 0
    length = ary.shape[axis] // indices_or_sections
    assert length * indices_or_sections == ary.shape[axis]
    return [*pieces(ary, axis % ary.ndim, length, constant(indices_or_sections))]


def split_along(axis: int, ary: Any, indices_or_sections: int) -> Any:
    assert ary.ndim >= (2, 1, 3)[axis]
    return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


def pieces(a: Any, axis: int, length: int, count: int) -> tuple[Any, ...]:
    if not count:
        return ()
    last = a[along(axis, slice((count - 1) * length, count * length))]
    return (*pieces(a, axis, length, count - 1), last)


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.concatenate((np.ravel(atleast_1d(arr)), np.ravel(atleast_1d(values))))
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


def diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(np.ravel(v), k)


def own_copy(piece: Any) -> Any:
    return np.array(piece) if isinstance(piece, (list, tuple, np.ndarray)) else piece


def with_pieces(first: Any, held: Any, pieces: Any, how: str) -> Any:
    """As `append`, `vstack` or `concatenate` would have joined them one by one."""
    assert len(pieces) > 0
    if isinstance(first, np.ndarray):  # the loop may have changed it under another name
        assert np.all((first == held) | (held != held))
    rank = np.ndim(pieces[0])
    if is_written(how, "flat"):
        return append(first, np.concatenate(pieces) if rank else np.array(pieces))
    rows = np.array(pieces) if is_written(how, "stack") and rank == 1 else np.concatenate(pieces)
    return np.vstack((first, rows)) if is_written(how, "stack") else append(first, rows, 0)


def insert(arr: Any, obj: int, values: Any, axis: Any = None) -> Any:
    lines = np.ravel(arr) if axis is None else np.moveaxis(np.asarray(arr), axis, 0)
    assert isinstance(obj, (int, np.integer)) and -len(lines) <= obj <= len(lines)
    assert ndim(values) <= 1 and lines.ndim <= 2
    new = np.empty((size(values) if lines.ndim == 1 else 1, *lines.shape[1:]), lines.dtype)
    new[:] = values
    joined = np.concatenate((lines[:obj], new, lines[obj:]))
    return joined if axis is None else np.array(np.moveaxis(joined, 0, axis))


def tile(a: Any, reps: Any) -> Any:
    if isinstance(reps, (tuple, list)):
        assert len(reps) == 2 and ndim(a) in (1, 2)
        matrix = atleast_2d(a)
        return tile_rows(tile_rows(matrix.T, reps[1]).T, reps[0])
    assert ndim(a) <= 1
    return tile_rows(atleast_1d(a), reps)


def tile_rows(a: Any, times: int) -> Any:
    assert times >= 0 and len(a) > 0
    return a[np.arange(len(a) * times) % len(a)]


def roll_flat(a: Any, shift: int) -> Any:
    assert ndim(shift) == 0
    return np.array(np.reshape(np.roll(np.ravel(a), shift), a.shape))


def hstack(tup: Any) -> Any:
    """For numbers among the vectors."""
    assert isinstance(tup, (tuple, list)) and len(tup) in (2, 3)
    first, last = atleast_1d(tup[0]), atleast_1d(tup[-1])
    assert first.ndim == 1 and (ndim(tup[0]) == 0 or ndim(tup[-1]) == 0)
    return np.concatenate((first, atleast_1d(tup[1]), last) if len(tup) == 3 else (first, last))


def dstack(tup: Any) -> Any:
    assert isinstance(tup, (tuple, list)) and ndim(tup[0]) == 2
    return np.stack(tup, 2)


def block(arrays: Any) -> Any:
    """Two rows of matrices."""
    upper, lower = arrays
    assert isinstance(upper, list) and isinstance(lower, list) and ndim(upper[0]) == 2
    return np.concatenate((np.concatenate(upper, 1), np.concatenate(lower, 1)))


def ravel_by_columns(a: Any, order: str) -> Any:
    assert is_written(order, "C") or is_written(order, "F")
    return (a if is_written(order, "C") else a.T).flatten()


def copyto(dst: Any, src: Any) -> None:
    assert np.add(dst, src).dtype.kind == dst.dtype.kind
    dst[...] = src


def diag(v: Any) -> Any:
    assert ndim(v) == 1
    return np.where(np.eye(len(v), dtype=bool), np.asarray(v), np.zeros(1, np.asarray(v).dtype))


def ix_(rows: Any, columns: Any, /) -> Any:
    assert np.asarray(rows).dtype.kind == "i" and np.asarray(columns).dtype.kind == "i"
    assert ndim(rows) == 1 and ndim(columns) == 1
    return np.asarray(rows)[:, None], np.asarray(columns)[None]


ROWS = (
    *(Row(f"numpy.{one.__name__}", Kind.PYTHON, "matrix | number | items", (Inline(one),),
        access=Access.READS_SHAPE) for one in (ndim, shape, size)),
    Row("numpy.reshape", Kind.ARRAY, "matrix, -1 | cube, (-1, 2)", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.ravel", Kind.ARRAY, "matrix", (PRIMITIVE,), method=True, access=Access.VIEWS),
    Row("numpy.ndarray.flatten", Kind.ARRAY, "matrix | cube, 'F' | matrix, order='C'",
        (PRIMITIVE, Inline(ravel_by_columns))),
    Row("numpy.transpose", Kind.ARRAY, "matrix | cube, (1, 2, 0)", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.swapaxes", Kind.ARRAY, "cube, 0, -1", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.expand_dims", Kind.ARRAY, "matrix, 1 | vector, -1", (PRIMITIVE,),
        access=Access.VIEWS),
    Row("numpy.flip", Kind.ARRAY, "matrix | matrix, 1 | cube, (0, 2)", (PRIMITIVE,),
        access=Access.VIEWS),
    Row("numpy.flipud fliplr", Kind.ARRAY, "matrix", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.lib.stride_tricks.sliding_window_view", Kind.ARRAY,
        "vector, count | matrix, (2, 2) | matrix, 2, 1", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.diag", Kind.ARRAY, "vector | matrix | matrix, 1",
        (Primitive("diagonal"), Inline(diag), LIBRARY), access=Access.VIEWS),
    Row("numpy.diagonal", Kind.ARRAY, "matrix | cube", (PRIMITIVE, LIBRARY), method=True,
        access=Access.VIEWS),
    Row("numpy.diag_indices", Kind.CREATION, "count", (Inline(diag_indices),)),
    Row("numpy.diag_indices_from", Kind.CREATION, "square", (Inline(diag_indices_from),),
        access=Access.READS_SHAPE),
    Row("numpy.ndenumerate", Kind.PYTHON, "matrix | vector", (PRIMITIVE,)),
    *(Row(f"numpy.{one.__name__}", Kind.ARRAY, "matrix | vector | number", (Inline(one),),
        access=Access.VIEWS) for one in (atleast_1d, atleast_2d)),
    Row("numpy.squeeze", Kind.ARRAY, "matrix[:, :1], 1 | matrix[:1, None] | matrix.sum()",
        (Inline(squeeze), Primitive("squeeze_all")), method=True, access=Access.VIEWS),
    Row("numpy.moveaxis", Kind.ARRAY, "cube, 0, -1 | cube, 2, 1", (Inline(moveaxis),),
        access=Access.VIEWS),
    Row("numpy.rot90", Kind.ARRAY, "matrix | cube, -1 | matrix, 2", (Inline(rot90),),
        access=Access.VIEWS),
    Row("numpy.split", Kind.ARRAY, "matrix, 2, 1)[1].copy(", (Inline(split),),
        access=Access.VIEWS),
    Row("numpy.broadcast_to", Kind.ARRAY, "vector, (2, 5) | number, (count,)", (PRIMITIVE,),
        access=Access.VIEWS),
    Row("numpy.atleast_3d broadcast_arrays matrix_transpose permute_dims require unstack",
        Kind.ARRAY, "matrix", access=Access.VIEWS),
    Row("numpy.array_split", Kind.ARRAY, "vector, count)[1].copy( | matrix, 2)[0].copy(",
        (PRIMITIVE,), access=Access.VIEWS),
    *(Row(f"numpy.{name}split", Kind.ARRAY, "cube[:2, :2, :2], 2)[1].copy(",
        (Inline(split_along, given=(axis,)),), access=Access.VIEWS)
        for axis, name in enumerate("vhd")),
    Row("numpy.rollaxis", Kind.ARRAY, "cube, 1", access=Access.VIEWS),
    Row("numpy.trim_zeros", Kind.ARRAY, access=Access.VIEWS),
    Row("numpy.ndarray.view", Kind.ARRAY, "matrix", access=Access.VIEWS),

    Row("numpy.roll", Kind.TRANSFORM,
        "vector, count | matrix, (1, -2), (0, 1) | matrix, count | matrix, 1, (0, 1)",
        (PRIMITIVE, Inline(roll_flat), LIBRARY)),
    Row("numpy.repeat", Kind.ARRAY, "matrix, count | matrix, count, 1 | vector, indices",
        (PRIMITIVE, LIBRARY), method=True),
    Row("numpy.tile", Kind.ARRAY, "vector, count | matrix, (2, 1) | vector, (count, 2) | cube, 2",
        (Inline(tile), LIBRARY)),
    Row("numpy.pad", Kind.ARRAY,
        """matrix, 1 | vector, (1, 2), constant_values=number | matrix, 2, 'edge'
        | matrix, 2, 'wrap' | vector, count, 'reflect' | vector, count, 'symmetric'
        | vector, 1, 'maximum'""", (PRIMITIVE, LIBRARY), gpu_needs=Needs.ELEMENTS),
    Row("numpy.triu tril", Kind.ARRAY, "matrix | matrix, -1 | vector", (PRIMITIVE, LIBRARY)),
    Row("numpy.concatenate", Kind.ARRAY,
        "(vector, vector) | [matrix, matrix], 1 | cube | cube, 1 | matrix", (PRIMITIVE, LIBRARY)),
    Row("numpy.diagflat", Kind.ARRAY, "vector | items, -1", (Inline(diagflat),)),
    Row("numpy.stack", Kind.ARRAY, "(vector, vector) | [matrix, matrix], -1", (PRIMITIVE,)),
    Row("numpy.hstack", Kind.ARRAY, "(vector, vector) | [matrix, matrix] | (1, vector) | cube",
        (PRIMITIVE, Inline(hstack), LIBRARY)),
    Row("numpy.vstack column_stack", Kind.ARRAY,
        "(vector, vector) | [matrix, matrix] | (vector[0], vector[0]) | matrix",
        (PRIMITIVE, LIBRARY)),
    Row("numpy.dstack", Kind.ARRAY, "(matrix, matrix) | (vector, vector)",
        (Inline(dstack), LIBRARY)),
    Row("numpy.block", Kind.ARRAY, "[[matrix, matrix], [matrix, matrix]]", (Inline(block),)),
    Row("numpy.append", Kind.ARRAY, "vector, vector | matrix, matrix, 0 | items, number",
        (Inline(append),)),
    Row("numpy.insert", Kind.ARRAY,
        """vector, 0, number | vector, count, vector | matrix, 0, 1, axis=1
        | matrix, 1, vector[:4], 0""",
        (Inline(insert),)),
    Row("numpy.ix_", Kind.ARRAY, "indices, [0, 2])[0].copy(", (Inline(ix_),), access=Access.VIEWS),
    Row("numpy.resize", Kind.ARRAY, "matrix, (2, 7)", (LIBRARY,), gpu_needs=Needs.ELEMENTS),
    Row("numpy.delete", Kind.ARRAY,
        "vector, count | matrix, -1, axis=1 | vector, indices | matrix, slice(1, 3), 0",
        (Inline(delete),), gpu_differs="CuPy does not check its indices"),
    Row("numpy.take", Kind.ARRAY,
        """matrix, indices | vector, count | matrix, [2, 0], -1 | matrix, indices, 0, mode='wrap'
        | vector, count, mode='clip'""",
        (Inline(take),), method=True),
    Row("numpy.extract", Kind.SELECTION, "mask, vector | matrix > 1, matrix", (Inline(extract),)),
    Row("numpy.take_along_axis", Kind.ARRAY, "vector, indices, 0 | square, indices[:, None], 1",
        (Inline(take_along_axis), LIBRARY), gpu_differs="CuPy does not check its indices"),
    Row("numpy.compress", Kind.SELECTION, "mask, vector", (Inline(compress),)),
    Row("numpy.ravel_multi_index", Kind.ARRAY, "(count, 1), (5, 3) | (indices, indices), (5, 6)",
        (Inline(ravel_multi_index),)),
    Row("numpy.unravel_index", Kind.ARRAY, "count, (2, 3)", (PRIMITIVE,)),

    Row("numpy.fill_diagonal", Kind.ARRAY, "matrix, number", (PRIMITIVE,), access=Access.WRITES),
    Row("numpy.ndarray.fill", Kind.ARRAY, "matrix, number", (PRIMITIVE,), access=Access.WRITES),
    Row("numpy.copyto", Kind.ARRAY, "vector, vector | matrix, number", (Inline(copyto),),
        access=Access.WRITES),
    Row("numpy.place", Kind.ARRAY, _MASKED, (Inline(place),), access=Access.WRITES),
    Row("numpy.putmask", Kind.ARRAY, _MASKED, (Inline(putmask),), access=Access.WRITES),
    Row("numpy.put", Kind.ARRAY, "vector, indices, vector | matrix, count, number", (Inline(put),),
        method=True, access=Access.WRITES),
    Row("numpy.put_along_axis", Kind.ARRAY, "vector, indices, vector, 0", access=Access.WRITES),
)  # fmt: skip
