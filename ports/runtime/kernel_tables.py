"""Lists of tuples, objects, arrays or strings, to and from the columns that kernels take.

A layout is a tuple that names a kind of item, such as ("tuple", ("python", "int64"), ("str",)).
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require
from ports.runtime.kernel_lists import far_from_overflow

_PYTHON_TYPES = (bool, int, float, complex)  # in the order of their codes; NumPy's own comes next
_UNLIKE = "a list holds other items than the port was made for"


def to_columns(xp: Any, layout: Any, items: list[Any]) -> list[Any]:
    require(items, "a list is empty")
    return [xp.asarray(column) for column in _columns(layout, items)]


def _columns(layout: Any, items: list[Any]) -> list[Any]:
    kind, *details = layout
    types = {*map(type, items)}
    if kind in ("python", "numpy", "mixed"):
        return _number_columns(kind, np.dtype(details[0]), items, types)
    if kind == "object":
        require({found.__name__ for found in types} == {details[0]}, _UNLIKE)
        require(len({*map(id, items)}) == len(items), "an object is in a list twice")
        get = dict.__getitem__ if types == {dict} else getattr
        members = [(part, [get(item, name) for item in items]) for name, part in details[1:]]
        return [column for member in members for column in _columns(*member)]
    require(
        types <= {{"str": str, "array": np.ndarray, "rows": list, "tuple": tuple}[kind]}, _UNLIKE
    )
    lengths = np.array([len(item) for item in items])
    if kind == "tuple":
        require((lengths == len(details)).all(), _UNLIKE)
        members = [(part, [item[at] for item in items]) for at, part in enumerate(details)]
        return [column for member in members for column in _columns(*member)]
    if kind == "str":
        return _in_rows(
            [np.frombuffer("".join(items).encode("utf-32-le"), np.uint32)], lengths, True
        )
    if kind == "rows":
        require(len({*map(id, items)}) == len(items), "a row is in a list twice")
        flat = [part for item in items for part in item]
        return _in_rows(_columns(details[0], flat), lengths, details[1])
    require(all(item.dtype == details[0] and item.ndim == details[1] for item in items), _UNLIKE)
    return _in_rows([np.concatenate(items)], lengths, details[2])


def _number_columns(kind: str, dtype: Any, items: list[Any], types: set[type]) -> list[Any]:
    own = type(dtype.type().item())
    narrower = _PYTHON_TYPES[: _PYTHON_TYPES.index(own) + 1]
    allowed = {"python": {own}, "numpy": {dtype.type}, "mixed": {*narrower, dtype.type}}
    require(types <= allowed[kind], _UNLIKE)
    values = np.array(items, dtype)
    if kind != "mixed":
        return [far_from_overflow(values) if kind == "python" else values]
    require(all(abs(item) < 2**53 for item in items if type(item) is int), _UNLIKE)
    codes = {found: code for code, found in enumerate((*_PYTHON_TYPES, dtype.type))}
    return [values, np.array([codes[type(item)] for item in items], np.int64)]


def _in_rows(columns: list[Any], lengths: Any, ragged: bool) -> list[Any]:
    """Each column cut into rows of those lengths. Ragged rows are padded, after their lengths."""
    width = lengths.max(initial=0)
    if not ragged:
        require((lengths == width).all(), "a list's rows differ in length")
        return [column.reshape(len(lengths), width, *column.shape[1:]) for column in columns]
    padded = [np.zeros((len(lengths), width, *c.shape[1:]), c.dtype) for c in columns]
    for rows, column in zip(padded, columns, strict=True):
        rows[np.arange(width) < lengths[:, None]] = column
    return [lengths, *padded]


def from_columns(layout: Any, *columns: Any) -> list[Any]:
    on_host = (column if isinstance(column, np.ndarray) else column.get() for column in columns)
    return _items(layout, on_host, 1)


def _items(layout: Any, columns: Iterator[Any], depth: int) -> list[Any]:
    """Lists that are nested `depth` deep."""
    kind, *details = layout
    if kind in ("tuple", "list"):
        parts = [_items(part, columns, depth) for part in details]
        return _each(lambda *item: item if kind == "tuple" else list(item), depth, *parts)
    if kind == "or None":
        given = next(columns).tolist()
        values = _items(details[0], columns, depth) if details[0] else given
        return _each(lambda is_given, value: value if is_given else None, depth, given, values)
    if kind in ("array", "rows"):
        lengths = next(columns).tolist() if details[-1] else None
        rows = _items(details[0], columns, depth + 1) if kind == "rows" else next(columns)
        if lengths is not None:
            rows = _each(lambda row, length: row[:length], depth, rows, lengths)
        return rows if kind == "rows" else _each(np.copy, depth, rows)
    values = next(columns)
    if kind != "mixed":
        return values.tolist() if kind == "python" else _each(values.dtype.type, depth, values)
    types = dict(enumerate((*_PYTHON_TYPES, values.dtype.type)))

    def typed(value: Any, code: int) -> Any:
        """The padding of a ragged row holds any code and any value."""
        with contextlib.suppress(KeyError, OverflowError, ValueError):
            return types[code](value if code >= _PYTHON_TYPES.index(complex) else value.real)

    return _each(typed, depth, values.tolist(), next(columns).tolist())


def _each(function: Callable[..., Any], depth: int, *lists: Any) -> list[Any]:
    if depth == 1:
        return list(map(function, *lists))
    return [_each(function, depth - 1, *rows) for rows in zip(*lists, strict=True)]


def stacked(xp: Any, pieces: Sequence[Any], dtype: str, ndim: int) -> Any:
    """One column, from the pieces that a loop has appended."""
    return xp.concatenate(pieces) if pieces else xp.empty((0,) * ndim, dtype)


class ItemsOfList:
    """To assign to: `ItemsOfList(bodies, "x")[:] = values` gives each body its own `x`.

    Without a name it is the list's own numbers that are replaced, in the rows that it has.
    """

    def __init__(self, items: list[Any], name: str = "") -> None:
        self.items, self.name = items, name

    def __setitem__(self, every: slice, values: list[Any]) -> None:
        for position, (item, value) in enumerate(zip(self.items, values, strict=True)):
            if self.name:
                setattr(item, self.name, value)
            elif type(item) is list:
                ItemsOfList(item)[every] = value
            else:
                self.items[position] = value
