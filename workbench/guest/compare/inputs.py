"""Reach every array and float in a call's inputs, to give them other values."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..capture.rebuild import user_module
from ..facts import is_a
from .library_types import is_sparse, on_host
from .outcome import Array

MAX_DEPTH = 8

Change = Callable[[Array], "Array | None"]  # new values, or None to keep them


class Rewriter:
    """Arrays are changed in place where the dtype allows, so that they still share memory.

    `change` is also given each float as an array of no dimensions, and lists of numbers as arrays.
    """

    def __init__(self, change: Change) -> None:
        self.changed = False
        self._change = change
        self._done: dict[int, tuple[object, object]] = {}

    def rewrite_scope(self, scope: dict[str, Any], names: Iterable[str]) -> bool:
        with np.errstate(all="ignore"):
            for name in names:
                scope[name] = self._rewrite(scope[name], 0)
        return self.changed

    def _rewrite(self, value: Any, depth: int) -> Any:
        if isinstance(value, (float, complex, np.inexact)):
            return self._scalar(value)
        if depth > MAX_DEPTH or value is None or isinstance(value, (int, str)):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = (value, value)
            self._done[id(value)] = (value, self._holder(value, depth + 1))
        return self._done[id(value)][1]

    def _holder(self, value: Any, depth: int) -> Any:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, (list, tuple)):
            return self._sequence(value, depth)
        if is_sparse(value):
            self._sparse(value)
        elif isinstance(value, dict):
            for key, item in list(value.items()):
                value[key] = self._rewrite(item, depth)
        elif is_a(value, "pandas", "DataFrame"):
            for position, dtype in enumerate(value.dtypes):
                if (new := self._column(dtype, value.iloc[:, position])) is not None:
                    value.isetitem(position, new)
        elif is_a(value, "pandas", "Series"):
            if (new := self._column(value.dtype, value)) is not None:
                return type(value)(new, index=value.index, name=value.name)
        elif hasattr(type(value), "__dlpack__"):
            return self._tensor(value)
        elif is_users_object(value) or is_a(value, "torch.nn", "Module"):
            self._holder(getattr(value, "__dict__", None), depth)
        return value

    def _new_values(self, array: Array) -> Array | None:
        new = self._change(array) if array.size and array.dtype.kind in "biufc" else None
        self.changed |= new is not None
        return new

    def _scalar(self, value: Any) -> Any:
        old = np.asarray(value)
        new = self._new_values(old)
        if new is None:
            return value
        return type(value)(new[()]) if new.dtype == old.dtype else new[()]

    def _array(self, value: Any) -> Any:
        array = np.asarray(value)
        for field in array.dtype.names or ():
            self._array(array[field])
        new = self._new_values(array)
        if new is None:
            return value
        if new.dtype != array.dtype or not array.flags.writeable:
            value = value.astype(new.dtype)
        np.asarray(value)[...] = new
        if not array.flags.writeable:
            value.flags.writeable = False
        return value

    def _sequence(self, value: Any, depth: int) -> Any:
        table = _as_table(value)
        if table is None:
            items = [self._rewrite(item, depth) for item in value]
        elif (new := self._new_values(table)) is None:
            return value
        else:
            items = _like(value, new.astype(table.dtype).tolist())
        if isinstance(value, list):
            value[:] = items
            return value
        if all(item is old for item, old in zip(items, value, strict=True)):
            return value
        return value._make(items) if hasattr(value, "_make") else type(value)(items)

    def _sparse(self, matrix: Any) -> None:
        if matrix.format in ("csr", "csc", "coo") and matrix.dtype.kind in "fc":
            new = self._sparse_values(matrix)
            if new is not None:
                matrix.data, self.changed = new, True

    def _sparse_values(self, matrix: Any) -> Array | None:
        return self._change(matrix.data) if matrix.data.size else None

    def _column(self, dtype: Any, column: Any) -> Array | None:
        is_float = isinstance(dtype, np.dtype) and dtype.kind == "f"
        return self._new_values(np.asarray(column.to_numpy())) if is_float else None

    def _tensor(self, tensor: Any) -> Any:
        """A tensor keeps its dtype, since its library would not mix two."""
        old = on_host(tensor)
        if (new := self._new_values(old)) is None:
            return tensor
        new = new.astype(old.dtype)
        if is_a(tensor, "torch", "Tensor"):
            tensor.detach().copy_(tensor.new_tensor(new))
        elif is_a(tensor, "cupy", "ndarray"):
            tensor[...] = sys.modules["cupy"].asarray(new)
        elif is_a(tensor, "jax", "Array"):
            return tensor.at[...].set(new)
        return tensor


def is_users_object(value: object) -> bool:
    """A library's objects hold invariants that other values would break."""
    if type(value).__module__ == "argparse" or type(value) is types.SimpleNamespace:
        return True
    try:
        return bool(user_module(type(value).__module__))
    except KeyError:
        return False


def _as_table(sequence: Any) -> Array | None:
    """A list of Python floats or of ints, or equal rows of them, as an array."""
    if len(sequence) <= 4:  # more likely a shape, a range or a record than data
        return None
    cells = sequence
    if set(map(type, sequence)) in ({list}, {tuple}) and len(set(map(len, sequence))) == 1:
        cells = [cell for row in sequence for cell in row]
    if set(map(type, cells)) not in ({float}, {int}):
        return None
    table = np.array(sequence)
    return table if table.dtype.kind == ("f" if type(cells[0]) is float else "i") else None


def _like(sequence: Any, items: list[Any]) -> list[Any]:
    return list(map(tuple, items)) if isinstance(sequence[0], tuple) else items
