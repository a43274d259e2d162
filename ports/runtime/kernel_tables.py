"""Lists of tuples, objects, arrays or strings, to and from the columns that kernels take.

A layout is a tuple that names a kind of item, such as ("tuple", ("python", "int64"), ("str",)).
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require
from ports.runtime.kernel_lists import as_list, far_from_overflow, long_list_as_array

EXACT_INTEGERS = 2**50  # below which a float may hold an integer, so that sums of 8 are exact
_PYTHON_TYPES = (bool, int, float, complex)  # in the order of their codes; NumPy's own comes next
_UNLIKE = "a list holds other items than the port was made for"
_OTHER_KEYS = "a dict has other keys than the port was made for"
_MOST_PLACES_FOR_A_KEY = 16
_WORTH_A_COPY = 128  # elements in an array; smaller ones are joined, and then spread by a mask


def to_columns(
    xp: Any, layout: Any, items: list[Any], objects: Any = None, none: object = None
) -> list[Any]:
    """`objects` numbers the objects and words among the items. `none` marks a missing item."""
    require(items, "a list is empty")
    return [xp.asarray(column) for column in _columns(layout, items, objects, none)]


def flat_columns(xp: Any, layout: Any, items: Sequence[Any], objects: Any) -> list[Any]:
    """For items of a few numbers each, whose columns have a shape even if there are none."""
    return [xp.asarray(column) for column in _columns(layout, list(items), objects)]


def _columns(layout: Any, items: list[Any], objects: Any, none: object = None) -> list[Any]:
    kind, *details = layout
    own = {"int64": int, "float64": float}.get(details[0]) if kind == "python" else None
    if own and (numbers := long_list_as_array(items, own, 1)) is not None:
        return [numbers]
    types = {*map(type, items)}
    if kind in ("python", "numpy", "mixed"):
        return _number_columns(kind, np.dtype(details[0]), items, types)
    if kind in ("reference", "word", "handle"):
        return [np.array(objects.numbers(layout, items), np.int64)]
    if kind == "pool":
        require(types == {np.random.SeedSequence}, _UNLIKE)
        return [*np.array([item.pool for item in items], np.int64).T.reshape(4, len(items)).copy()]
    if kind == "instance":
        require(all(len(getattr(item, "__dict__", ())) < len(details) for item in items), _UNLIKE)
        members = [(part, [getattr(item, name) for item in items]) for name, part in details]
        return [column for member in members for column in _columns(*member, objects)]
    if kind == "or None":
        given = np.array([item is not none for item in items], bool)
        present = [item for item in items if item is not none]
        require(details[0] or not present, _UNLIKE)
        inner = _columns(details[0], present, objects) if details[0] else []
        return [given, *(_spread(column, given) for column in inner)]
    require(
        types
        <= {{"str": str, "array": np.ndarray, "rows": list, "tuple": tuple, "list": list}[kind]},
        _UNLIKE,
    )
    lengths = np.array([len(item) for item in items])
    if kind in ("tuple", "list"):
        require((lengths == len(details)).all(), _UNLIKE)
        members = [(part, [item[at] for item in items]) for at, part in enumerate(details)]
        return [column for member in members for column in _columns(*member, objects)]
    if kind == "str":
        return _in_rows(
            [np.frombuffer("".join(items).encode("utf-32-le"), np.uint32)], lengths, True
        )
    if kind == "rows":
        require(len({*map(id, items)}) == len(items), "a row is in a list twice")
        flat = list(itertools.chain.from_iterable(items))
        return _in_rows(_columns(details[0], flat, objects), lengths, details[1])
    require(all(item.dtype == details[0] and item.ndim == details[1] for item in items), _UNLIKE)
    if not details[2] or sum(item.size for item in items) < _WORTH_A_COPY * len(items):
        return _in_rows([np.concatenate(items)], lengths, details[2])
    require(len({item.shape[1:] for item in items}) == 1, "a list's arrays differ in shape")
    padded = np.zeros((len(items), lengths.max(), *items[0].shape[1:]), details[0])
    for row, item in zip(padded, items, strict=True):
        row[: len(item)] = item
    return [lengths, padded]


def _spread(column: Any, places: Any) -> Any:
    spread = np.zeros((len(places), *column.shape[1:]), column.dtype)
    spread[places] = column
    return spread


def _number_columns(kind: str, dtype: Any, items: list[Any], types: set[type]) -> list[Any]:
    own = type(dtype.type().item())
    narrower = _PYTHON_TYPES[: _PYTHON_TYPES.index(own) + 1]
    allowed = {"python": {own}, "numpy": {dtype.type}, "mixed": {*narrower, dtype.type}}
    require(types <= allowed[kind], _UNLIKE)
    values = np.array(items, dtype)
    if kind != "mixed":
        return [far_from_overflow(values) if kind == "python" else values]
    known = {found: code for code, found in enumerate((*_PYTHON_TYPES, dtype.type))}
    codes = np.frombuffer(bytes(map(known.__getitem__, map(type, items))), np.uint8)
    require((np.abs(values[codes == known[int]]) < EXACT_INTEGERS).all(), _UNLIKE)
    return [values, codes.astype(np.int64)]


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


def from_columns(layout: Any, *columns: Any, objects: Any = None) -> list[Any]:
    on_host = (column if isinstance(column, np.ndarray) else column.get() for column in columns)
    return _items(layout, on_host, 1, objects)


def _items(layout: Any, columns: Iterator[Any], depth: int, objects: Any) -> list[Any]:
    """Lists that are nested `depth` deep."""
    kind, *details = layout
    if kind in ("tuple", "list"):
        parts = [_items(part, columns, depth, objects) for part in details]
        if (kind, depth) == ("tuple", 1):  # such lists are long, and this calls no function
            return list(zip(*parts, strict=True))
        return _each(lambda *item: item if kind == "tuple" else list(item), depth, *parts)
    if kind == "dict":
        keys, parts = details[0], [_items(part, columns, depth, objects) for part in details[1:]]
        return _each(lambda *values: dict(zip(keys, values, strict=True)), depth, *parts)
    if kind in ("reference", "word"):
        numbers = next(columns)
        used = np.unique(numbers)
        made = np.fromiter(
            (objects.item(layout, each) for each in used.tolist()), object, len(used)
        )
        return made[np.searchsorted(used, numbers)].tolist()
    if kind == "handle":
        handles = next(columns)
        found = iter(objects.lists(layout, handles.ravel().tolist()))
        return _each(lambda _: next(found), depth, handles.tolist())
    if kind == "instance":
        names = [name for name, _ in details[1:]]
        parts = [_items(part, columns, depth, objects) for _, part in details]
        return _each(
            lambda own, *values: new_instance(own, zip(names, values, strict=True)), depth, *parts
        )
    if kind == "or None":
        given = next(columns).tolist()
        values = _items(details[0], columns, depth, objects) if details[0] else given
        return _each(_or_none, depth - 1, given, values) if depth > 1 else _or_none(given, values)
    if kind in ("array", "rows"):
        lengths = next(columns).tolist() if details[-1] else None
        rows = _items(details[0], columns, depth + 1, objects) if kind == "rows" else next(columns)
        if lengths is not None:
            rows = _each(lambda row, length: row[:length], depth, rows, lengths)
        return rows if kind == "rows" else _each(np.copy, depth, rows)
    values = next(columns)
    if kind != "mixed":
        return as_list(values, python=kind == "python")
    # The padding of a ragged row holds any code and any value.
    codes, typed = next(columns), np.empty(values.shape, object)
    for code, own in enumerate(_PYTHON_TYPES):
        chosen = values[codes == code]
        with np.errstate(invalid="ignore"):
            typed[codes == code] = (chosen if own is complex else chosen.real).astype(own)
    chosen = values[codes == len(_PYTHON_TYPES)]
    typed[codes == len(_PYTHON_TYPES)] = np.fromiter(chosen, object, len(chosen))
    return typed.tolist()


def _or_none(given: list[bool], values: list[Any]) -> list[Any]:
    return [value if is_given else None for is_given, value in zip(given, values, strict=True)]


def new_instance(own_class: Any, attributes: Iterable[tuple[str, Any]]) -> Any:
    """As its `__init__` left it. None for a place that holds no object, and so any class."""
    if not isinstance(own_class, type):
        return None
    instance: Any = object.__new__(own_class)
    with contextlib.suppress(AttributeError):  # such a place may name a class with other slots
        for name, value in attributes:
            object.__setattr__(instance, name, value)
    return instance


def _each(function: Callable[..., Any], depth: int, *lists: Any) -> list[Any]:
    if depth == 1:
        return list(map(function, *lists))
    return [_each(function, depth - 1, *rows) for rows in zip(*lists, strict=True)]


def key_grid(xp: Any, keys: Sequence[Any], kinds: Any, objects: Any = None) -> list[Any]:
    """Each key's place, or -1, in a grid with an axis for each of its parts; then their lowest."""
    if isinstance(kinds, tuple):
        whole = str if kinds[0] == "letter" else tuple
        require(all(type(key) is whole and len(key) == len(kinds) for key in keys), _OTHER_KEYS)
        parts = list(zip(kinds, zip(*keys, strict=True), strict=True))
    else:
        parts = [(kinds, tuple(keys))]
    numbers = np.array([_key_numbers(kind, part, objects) for kind, part in parts], np.int64)
    lowest, highest = numbers.min(axis=1).tolist(), numbers.max(axis=1).tolist()
    shape = [high - low + 1 for low, high in zip(lowest, highest, strict=True)]
    is_dense = math.prod(shape) <= _MOST_PLACES_FOR_A_KEY * max(len(keys), 2**12)
    require(is_dense and max(map(abs, lowest + highest)) < 2**53, "a dict's keys are far apart")
    grid = np.full(shape, -1, np.int64)
    grid[tuple(numbers - np.array(lowest)[:, None])] = np.arange(len(keys))
    return [xp.asarray(grid), *lowest]


def _key_numbers(kind: str, keys: Sequence[Any], objects: Any) -> Sequence[int]:
    if kind == "word":
        return objects.numbers(("word",), keys)
    allowed = (int, np.signedinteger) if kind == "integer" else str
    require(all(issubclass(own, allowed) for own in {*map(type, keys)}), _OTHER_KEYS)
    return keys if kind == "integer" else list(map(ord, keys))


def stacked(xp: Any, pieces: Sequence[Any], dtype: str, ndim: int, ragged: bool) -> Any:
    """One column, from the pieces that a loop has appended. Ragged ones are padded."""
    if not (pieces and ragged and ndim > 1):
        return xp.concatenate(pieces) if pieces else xp.empty((0,) * ndim, dtype)
    require(len({piece.shape[2:] for piece in pieces}) == 1, "a list's arrays differ in shape")
    longest = max(piece.shape[1] for piece in pieces)
    column = xp.zeros((len(pieces), longest, *pieces[0].shape[2:]), dtype)
    for row, piece in zip(column, pieces, strict=True):
        row[: piece.shape[1]] = piece[0]
    return column


def refill(container: Any, values: Any) -> None:
    """Give an array, a list or a dict those values, in the rows that it has."""
    if type(container) is dict:
        own = list(container.values())
        refill(own, values)
        container.update(zip(list(container), own, strict=True))
    elif type(container) is list and container and type(container[0]) is list:
        for row, own in zip(container, values, strict=True):
            refill(row, own)
    else:
        container[:] = values


class ItemsOfList:
    """To assign to: `ItemsOfList(rows)[:] = values` refills the list."""

    def __init__(self, items: Any) -> None:
        self.items = items

    def __setitem__(self, every: slice, values: list[Any]) -> None:
        refill(self.items, values)


class EntriesOf:
    """To assign to: `EntriesOf(counts)[:] = keys, values` updates a dict, and keys alone a set."""

    def __init__(self, keyed: Any) -> None:
        self.keyed = keyed

    def __setitem__(self, every: slice, contents: Sequence[list[Any]]) -> None:
        if contents[1:]:
            dict.update(self.keyed, zip(*contents, strict=True))  # a Counter's own would add
        else:
            self.keyed.update(*contents)


def require_set_order() -> None:
    """That sets lie in their tables as `ports.ops.hashing` has it."""
    order = [*{*(n * n * 37 % 101 for n in range(9))}]
    require(order == [0, 96, 37, 45, 47, 16, 19, 87, 30], "this Python orders its sets otherwise")


def as_dict(type_name: str, default: Any, *contents: list[Any]) -> Any:
    entries = dict(zip(*contents, strict=True))
    if type_name == "collections.defaultdict":
        return collections.defaultdict(type(default), entries)
    return collections.Counter(entries) if type_name == "collections.Counter" else entries
