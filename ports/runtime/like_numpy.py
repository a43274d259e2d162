"""NumPy's meaning, at the places where CuPy's differs."""

import contextlib
import copy
import dataclasses
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.fallback import Fallback
from ports.runtime.subnormals import keeping_subnormals
from ports.runtime.transfer import to_device, to_host


@contextlib.contextmanager
def computing_like_numpy() -> Iterator[None]:
    """On this thread, subnormals count, and a failed factorisation raises rather than gives NaN."""
    cupyx = sys.modules.get("cupyx")  # slow to import, so a compiled port does only for `linalg`
    with (
        keeping_subnormals(),
        cupyx.errstate(linalg="raise") if cupyx else contextlib.nullcontext(),
    ):
        yield


def as_scalar(value: Any) -> Any:
    """A NumPy scalar for a 0-d device array, which would be a view and could change."""
    if isinstance(value, cp.ndarray):
        return value if value.ndim else value.get().view(value.dtype.str)[()]
    if isinstance(value, tuple) and any(isinstance(item, cp.ndarray) for item in value):
        return _with_items(value, as_scalar)
    return value


def each_item(values: Iterable[Any]) -> Iterator[Any]:
    """Iterate as over a NumPy array, whose elements come out as scalars."""
    return map(as_scalar, values)


def on_host(value: Any) -> Any:
    """`value` with a NumPy copy of each device array in it."""
    if isinstance(value, cp.ndarray):
        return to_host(value) if value.ndim else as_scalar(value)
    return value.get() if _is_sparse(value, "cupyx.scipy") else _with_items(value, on_host)


def on_device(value: Any) -> Any:
    """`value` with a device copy of each NumPy array in it."""
    if isinstance(value, np.ndarray):
        if type(value) is not np.ndarray or value.dtype.kind not in "biufc":
            raise TypeError(
                f"a GPU array cannot stand for a {type(value).__name__} of {value.dtype}"
            )
        return to_device(value) if value.ndim else value[()]
    if _is_sparse(value, "scipy"):
        sparse = importlib.import_module("cupyx.scipy.sparse")
        held = value if value.format in ("coo", "csc") else value.tocsr()
        return getattr(sparse, type(held).__name__)(held)
    return _with_items(value, on_device)


def for_products(matrix: Any) -> Any:
    """A sparse matrix as CSR. CuPy would convert any other format again for every product."""
    return matrix.tocsr() if _is_sparse(matrix, "cupyx.scipy") else matrix


def cast_like_numpy(array: Any, dtype: Any) -> Any:
    """`array.astype(dtype)`. Floats that the integer type cannot hold are left to the CPU.

    C does not define their conversion: a GPU saturates, while x86 wraps or gives the minimum.
    """
    if not isinstance(array, cp.ndarray):
        return on_device(np.dtype(dtype).type(array))
    if array.dtype.kind == "f" and np.dtype(dtype).kind in "iu" and array.size:
        limits = np.iinfo(dtype)
        if not limits.min - 1 < float(array.min()) <= float(array.max()) < limits.max + 1:
            return to_device(to_host(array).astype(dtype))
    return array.astype(dtype)


def in_double(array: Any) -> Any:
    """For a function that NumPy 1 computes in double precision, whatever it is given."""
    is_single = isinstance(array, cp.ndarray) and array.dtype.char in "efF"
    return array.astype(np.promote_types(array.dtype, np.float64)) if is_single else array


def remainder(x: Any, y: Any, out: Any = None) -> Any:
    """`x % y`. For floats CuPy starts from `floor(x / y)`, and so has `1 % 0.1` near 0, not 0.1."""
    if not _are_device_floats(x, y):
        return _stored(x % y, out)
    rest, overshot = _truncated_remainder(x, y)
    return _stored(cp.copysign(cp.where(overshot, rest + y, rest), y), out)


def floor_divide(x: Any, y: Any, out: Any = None) -> Any:
    """`x // y`. For floats CuPy gives `floor(x / y)`, and so has `1 // 0.1` as 10, not 9."""
    if not _are_device_floats(x, y):
        return _stored(x // y, out)
    rest, overshot = _truncated_remainder(x, y)
    return _stored(cp.where(cp.equal(y, 0), x / y, cp.rint((x - rest) / y) - overshot), out)


def stored_where(values: Any, out: Any, where: Any) -> Any:
    """What a ufunc does with its `values`, given these two arguments."""
    cp.copyto(out, values, where=cp.asarray(where))
    return out


def finite(array: Any) -> Any:
    """For functions in which CuPy spreads NaN and infinity further than NumPy does."""
    if isinstance(array, cp.ndarray) and not np.isfinite(as_scalar(array.sum())):
        raise Fallback("CuPy treats NaN and infinity differently here")
    return not_empty(array)


def not_empty(array: Any) -> Any:
    """For functions in which CuPy may read past the end of an empty array."""
    if isinstance(array, cp.ndarray) and not array.size:
        raise Fallback("CuPy treats an empty array differently here")
    return array


def checked(array: Any) -> Any:
    """`array`, to be indexed by NumPy's rules."""
    return _CheckedArray(array) if isinstance(array, cp.ndarray) else array


class _CheckedArray:
    """An index out of range raises instead of wrapping, and the last of repeated stores wins."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, key: Any) -> Any:
        return self.array[self._in_range(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        array = self.array
        key = tuple(_apart_from(array, part) for part in self._in_range(key))
        if isinstance(value, (list, tuple)):
            value = cp.asarray(value)
        if not isinstance(value, cp.ndarray):
            array[key] = value
            return
        array[key] = value = cast_like_numpy(value, array.dtype)  # a copy, so it cannot overlap
        # Where an index repeats with different values, one of them is not there now.
        if any(map(_is_index_array, key)) and not (array[key] == value).all():
            self._store_last(key, value)

    def take(self, indices: Any, axis: int | None = None) -> Any:
        indices = cp.asarray(indices).astype(np.intp, copy=False)
        _check_range(indices, self.array.size if axis is None else self.array.shape[axis])
        return self.array.take(indices, axis)

    def take_along_axis(self, indices: Any, axis: int | None = -1) -> Any:
        _check_range(indices, self.array.size if axis is None else self.array.shape[axis])
        return cp.take_along_axis(self.array, indices, axis)

    def put_along_axis(self, indices: Any, values: Any, axis: int) -> None:
        key = list(cp.ix_(*map(cp.arange, self.array.shape)))
        key[axis] = indices
        self[tuple(key)] = values

    def at(self, ufunc: Any, key: Any, values: Any) -> None:
        if ufunc is cp.subtract and self.array.dtype.kind == "f":  # CuPy has only `add` for these
            ufunc, values = cp.add, 0.0 - values
        ufunc.at(self.array, self._in_range(key), values)

    def _in_range(self, key: Any) -> tuple[Any, ...]:
        parts = [
            cp.asarray(part) if isinstance(part, (list, tuple, range)) else part
            for part in (key if isinstance(key, tuple) else (key,))
        ]
        widths = [_axes_indexed(part) for part in parts]
        axis = 0
        for part, width in zip(parts, widths, strict=True):
            if _is_index_array(part):
                _check_range(part, self.array.shape[axis])
            axis += self.array.ndim - sum(widths) if part is Ellipsis else width
        return tuple(parts)

    def _store_last(self, key: tuple[Any, ...], value: Any) -> None:
        array = self.array
        places = cp.arange(array.size).reshape(array.shape)[key]
        values, places = cp.broadcast_to(value, places.shape).ravel(), places.ravel()
        order = cp.argsort(places)  # CuPy's sort is stable
        places = places[order]
        last = cp.concatenate([places[1:] != places[:-1], cp.ones(1, bool)])
        array[cp.unravel_index(places[last], array.shape)] = values[order[last]]


def _are_device_floats(*operands: Any) -> bool:
    kinds = [item.dtype if isinstance(item, cp.ndarray) else item for item in operands]
    on_gpu = any(isinstance(item, cp.ndarray) for item in operands)
    return on_gpu and np.result_type(*kinds).kind == "f"


def _truncated_remainder(x: Any, y: Any) -> tuple[Any, Any]:
    """C's exact remainder, and where it has not the divisor's sign, as Python's must."""
    rest = cp.fmod(x, y)
    return rest, (rest != 0) & ((rest < 0) != (y < 0))


def _stored(result: Any, out: Any) -> Any:
    if not isinstance(out, cp.ndarray):
        return result
    cp.copyto(out, result)
    return out


def _check_range(indices: Any, size: int) -> None:
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise IndexError(f"an index is out of bounds for an axis with size {size}")


def _apart_from(array: Any, part: Any) -> Any:
    """An index that a store into `array` cannot change on the way, as it would in `a[a] = b`."""
    return (
        part.copy() if isinstance(part, cp.ndarray) and cp.may_share_memory(array, part) else part
    )


def _is_index_array(part: Any) -> bool:
    return isinstance(part, cp.ndarray) and part.dtype.kind != "b"


def _axes_indexed(part: Any) -> int:
    if isinstance(part, cp.ndarray) and part.dtype.kind == "b":
        return part.ndim
    return 0 if part is None or part is Ellipsis else 1


def _is_sparse(value: Any, package: str) -> bool:
    sparse = sys.modules.get(f"{package}.sparse")
    return sparse is not None and sparse.issparse(value)


def _with_items(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of a tuple, list, dict or dataclass with each item converted; else `value` itself."""
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    if type(value) is dict:
        return {key: convert(item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return tuple.__new__(type(value), map(convert, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(value, field.name, convert(getattr(value, field.name)))
    return value
