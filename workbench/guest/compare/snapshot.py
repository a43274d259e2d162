"""Take live values apart into leaves, each named by the path that reaches it."""

from __future__ import annotations

import collections
import enum
import functools
import itertools
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..capture.randomness import global_generator_ids
from .inputs import is_users_object
from .library_types import parts_of
from .outcome import Array, Leaf, Leaves, Source, digest_of, digest_of_text
from .sharing import shared_memory

# A longer sequence is taken apart by column, so a million points give a few leaves.
LONG_SEQUENCE = 16
MAX_DEPTH = 100
SAME_OBJECT = "the same object as "

NUMBERS = (bool, int, float, complex, np.number, np.bool_, np.datetime64)
WRITTEN_OUT = (type(None), type(Ellipsis), range, slice, enum.Enum, np.dtype)
DEFINITIONS = (types.ModuleType, type, types.FunctionType, types.BuiltinFunctionType, np.ufunc)

Keep = Callable[[str, Array, str], Source]
StandIn = Callable[[Any], Any]


class Snapshot:
    """`keep` is given each array with its path and digest, and says where it can be read later.

    `stand_in` may swap a value for what it is to be compared by.
    """

    def __init__(self, keep: Keep, stand_in: StandIn = lambda value: value) -> None:
        self.leaves: Leaves = {}
        self.arrays: dict[str, Array] = {}
        self._keep = keep
        self._stand_in = stand_in
        self._seen: dict[int, tuple[str, object]] = {}  # holds the value, so its id is not reused
        self._depth = 0

    def add(self, path: str, value: Any) -> None:
        if self._depth > MAX_DEPTH:
            self._unknown(path, value)
            return
        self._depth += 1
        self._add(path, value)
        self._depth -= 1

    def note_shared_memory(self, inputs: Mapping[str, Array]) -> None:
        for path, names in shared_memory(self.arrays, inputs):
            self.leaves[path] = replace(self.leaves[path], shares=names)

    def _add(self, path: str, value: Any) -> None:
        if isinstance(value, WRITTEN_OUT):
            self._text(path, value, repr(value))
        elif isinstance(value, NUMBERS):
            self._numbers(path, type_name(value), value)
        elif isinstance(value, (str, bytes)):
            self._text(path, value, value if isinstance(value, str) else value.decode("latin-1"))
        elif isinstance(value, (np.ndarray, np.void)):
            self._numpy(path, value)
        elif isinstance(value, DEFINITIONS):
            self._definition(path, value)
        elif isinstance(value, (tuple, frozenset)):
            self._container(path, value)
        elif id(value) in self._global_generators:  # whose states are compared apart
            self._text(path, value, f"the generator of {self._global_generators[id(value)]}")
        elif id(value) in self._seen:
            self._text(path, value, SAME_OBJECT + self._seen[id(value)][0])
        else:
            self._seen[id(value)] = (path, value)
            self._mutable(path, self._stand_in(value))

    @functools.cached_property
    def _global_generators(self) -> dict[int, str]:
        return global_generator_ids()

    def _mutable(self, path: str, value: Any) -> None:
        if parts := parts_of(value):
            self._parts(path, value, *parts)
        elif isinstance(value, (list, dict, set, collections.deque)):
            self._container(path, value)
        else:
            self._object(path, value)

    def _text(self, path: str, value: object, text: str) -> None:
        self.leaves[path] = Leaf(type_name(value), digest_of_text(text), text)

    def _unknown(self, path: str, value: object) -> None:
        self.leaves[path] = Leaf(type_name(value), str(id(value)), known=False)

    def _parts(self, path: str, value: object, outline: str, parts: Mapping[str, Any]) -> None:
        self._text(path, value, outline)
        for suffix, part in parts.items():
            self.add(path + suffix, part)

    def _elements(self, path: str, name: str, array: Array) -> None:
        digest = digest_of(array)
        source = self._keep(path, array, digest)
        self.leaves[path] = Leaf(name, digest, None, str(array.dtype), array.shape, source)

    def _numbers(self, path: str, name: str, numbers: Any) -> None:
        array = np.asarray(numbers)
        if array.dtype.hasobject or (name == "int" and array.dtype.kind == "f"):
            text = " ".join(map(hex, np.asarray(numbers, object).flat))  # too large for int64
            self.leaves[path] = Leaf(name, digest_of_text(text), text)
        else:
            self._elements(path, name, array)

    def _numpy(self, path: str, value: Any) -> None:
        array = np.asarray(value)
        outline = f"{array.dtype} {array.shape}"
        if parts := parts_of(value):
            self._parts(path, value, *parts)
        elif array.dtype.names:
            self._parts(path, value, outline, {f"[{n!r}]": array[n] for n in array.dtype.names})
        elif array.dtype.hasobject:
            self._text(path, value, outline)
            self._items(path, array.ravel().tolist())
        else:
            self._elements(path, type_name(value), array)
        self.leaves[path] = replace(self.leaves[path], writeable=bool(array.flags.writeable))
        self.arrays[path] = array

    def _definition(self, path: str, value: Any) -> None:
        name = getattr(value, "__qualname__", value.__name__)
        if isinstance(value, types.FunctionType) and "<" in name:  # a lambda or a closure
            self._unknown(path, value)
        else:
            self._text(path, value, name)

    def _container(self, path: str, value: Collection[Any]) -> None:
        self._parts(path, value, f"length {len(value)}", _attributes(value))
        if isinstance(value, dict):
            self._mapping(path, value)
        elif isinstance(value, (set, frozenset)):
            self._items(path, in_order(value))
        elif hasattr(value, "_fields"):
            for field, item in zip(value._fields, value, strict=True):
                self.add(f"{path}.{field}", item)
        else:
            self._items(path, list(value))

    def _mapping(self, path: str, value: dict[Any, Any]) -> None:
        if len(value) > LONG_SEQUENCE or not all(isinstance(key, (str, int)) for key in value):
            self._items(f"{path}.keys()", list(value))
            self._items(f"{path}.values()", list(value.values()))
        else:
            items = {f"[{key!r}]": item for key, item in value.items()}
            self._parts(path, value, f"keys {list(value)}", items)

    def _items(self, path: str, items: Sequence[Any]) -> None:
        alike = len(items) > LONG_SEQUENCE and len(set(map(type, items))) == 1
        first = items[0] if alike else None
        if isinstance(first, NUMBERS) and not isinstance(first, enum.Enum):
            self._numbers(f"{path}[:]", type_name(first), items)
        elif type(first) is str:
            self._text(f"{path}[:]", first, "\n".join(map(repr, items)))
        elif type(first) is tuple or (type(first) is list and self._claim(path, items)):
            self._rows(f"{path}[:]", items)
        elif _are_records(first, items) and self._claim(path, items):
            self._records(f"{path}[:]", items)
        else:
            for index, item in enumerate(items):
                self.add(f"{path}[{index}]", item)

    def _claim(self, path: str, items: Sequence[object]) -> bool:
        """Mark them as seen, if each is met here for the first time."""
        met = {id(item): (f"{path}[{index}]", item) for index, item in enumerate(items)}
        if all_new := len(met) == len(items) and self._seen.keys().isdisjoint(met):
            self._seen.update(met)
        return all_new

    def _rows(self, path: str, rows: Sequence[Sequence[Any]]) -> None:
        lengths = np.array([len(row) for row in rows])
        self._elements(f"{path}.len()", type_name(rows[0]), lengths)
        if lengths.min() == lengths.max() <= LONG_SEQUENCE:
            for index, column in enumerate(zip(*rows, strict=True)):
                self._items(f"{path}[{index}]", column)
        else:
            self._items(path, list(itertools.chain.from_iterable(rows)))

    def _records(self, path: str, records: Sequence[Any]) -> None:
        rows = [_fields(record) for record in records]
        names = list(rows[0]) if type(records[0]) is dict else sorted(rows[0])
        self._text(path, records[0], f"fields {names}")
        for name in names:
            self._items(f"{path}.{name}", [row[name] for row in rows])

    def _object(self, path: str, value: Any) -> None:
        """By what pickle would save of it, which is all that makes it that object."""
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # any type may refuse in its own way
            recipe = None
        if type(value) is object or not isinstance(recipe, tuple):
            self._unknown(path, value)
            return
        arguments = recipe[1]
        state, items, pairs = (*recipe[2:], None, None, None)[:3]
        # A class of the user's may leave attributes out of its pickle.
        own = _attributes(value) if is_users_object(value) else {}
        self._parts(path, value, "", _state_parts(state) | own)
        self._items(f"{path}.args", [item for item in arguments if item is not type(value)])
        self._items(path, [*(items or ()), *(pairs or ())])


def type_name(value: object) -> str:
    cls = type(value)
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")


def in_order(items: Collection[Any]) -> list[Any]:
    """The same order for equal collections, in any process."""
    if len(set(map(type, items))) == 1 and isinstance(next(iter(items)), (int, float, str)):
        return sorted(items)
    return sorted(items, key=_sort_key)


def _sort_key(item: object) -> str:
    return repr(in_order(item) if isinstance(item, (set, frozenset)) else item)


def _attributes(value: object) -> dict[str, Any]:
    return _state_parts(getattr(value, "__dict__", None))


def _state_parts(state: Any) -> dict[str, Any]:
    if isinstance(state, dict):
        return {f".{name}": state[name] for name in in_order(state)}
    if isinstance(state, tuple) and len(state) == 2 and isinstance(state[1], dict):
        return _state_parts(state[0]) | _state_parts(state[1])  # its dict, and its slots
    return {} if state is None else {".state": state}


def _fields(record: Any) -> dict[Any, Any]:
    return record if type(record) is dict else vars(record)


def _are_records(first: object, items: Sequence[Any]) -> bool:
    """Dicts with the same few keys, or plain objects of the user's with the same attributes."""
    is_plain = is_users_object(first) and type(first).__bases__ == (object,)
    if not (type(first) is dict or (is_plain and not hasattr(first, "__slots__"))):
        return False
    names = list(_fields(first))
    return len(names) <= LONG_SEQUENCE and all(list(_fields(item)) == names for item in items)
