"""Take live values apart into leaves, each named by the path that reaches it."""

from __future__ import annotations

import array as stdlib_array
import collections
import enum
import io
import itertools
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..facts import is_a
from .outcome import Array, Leaf, Leaves, digest_of, digest_of_text

# A longer sequence is taken apart by column, so a million points give a few leaves.
LONG_SEQUENCE = 16
MAX_DEPTH = 100
OVERLAP_EFFORT = 10_000

NUMBERS = (bool, int, float, complex, np.number, np.bool_, np.datetime64)
WRITTEN_OUT = (type(None), type(Ellipsis), range, slice, enum.Enum, np.dtype)
DEFINITIONS = (types.ModuleType, type, types.FunctionType, types.BuiltinFunctionType, np.ufunc)

Keep = Callable[[Array, str], "Array | str | None"]
StandIn = Callable[[Any], Any]


class Snapshot:
    """`keep` is given each array with its digest, and says where its elements can be read later.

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
        self._add(path, self._stand_in(value))
        self._depth -= 1

    def note_shared_memory(self, earlier: Mapping[str, Array]) -> None:
        """Record which of the `earlier` arrays, and of the new ones, each array overlaps."""
        others = [(f"the input {path}", array) for path, array in earlier.items()]
        others += [item for item in self.arrays.items() if item[1] is not earlier.get(item[0])]
        spans = np.array([_byte_span(array) for _, array in others], np.uint64).reshape(-1, 2)
        for path, array in self.arrays.items():
            low, high = _byte_span(array)
            near = [others[at] for at in np.flatnonzero((spans[:, 0] < high) & (spans[:, 1] > low))]
            shares = [name for name, other in near if name != path and _overlap(array, other)]
            self.leaves[path] = replace(self.leaves[path], shares=tuple(sorted(shares)))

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
        elif id(value) in self._seen:
            self._text(path, value, f"the same object as {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = (path, value)
            self._mutable(path, value)

    def _mutable(self, path: str, value: Any) -> None:
        if isinstance(value, (list, dict, set, collections.deque)):
            self._container(path, value)
        elif isinstance(value, (bytearray, memoryview, stdlib_array.array)):
            self._elements(path, type_name(value), np.asarray(value))
        elif is_a(value, "scipy.sparse", "spmatrix") or is_a(value, "scipy.sparse", "sparray"):
            self._sparse(path, value)
        elif is_a(value, "pandas", "DataFrame"):
            self._frame(path, value)
        elif is_a(value, "pandas", "Series") or is_a(value, "pandas", "Index"):
            self._series(path, value)
        elif hasattr(type(value), "__dlpack__"):
            self._tensor(path, value)
        elif is_a(value, "networkx", "Graph"):  # its other attributes are caches
            self._text(path, value, "")
            for name in ("graph", "_node", "_adj"):
                self.add(f"{path}.{name.lstrip('_')}", getattr(value, name))
        else:
            self._object(path, value)

    def _text(self, path: str, value: object, text: str) -> None:
        self.leaves[path] = Leaf(type_name(value), digest_of_text(text), text)

    def _unknown(self, path: str, value: object) -> None:
        self.leaves[path] = Leaf(type_name(value), str(id(value)), known=False)

    def _elements(self, path: str, name: str, array: Array) -> None:
        digest = digest_of(array)
        source = self._keep(array, digest)
        self.leaves[path] = Leaf(name, digest, None, str(array.dtype), array.shape, source)

    def _numbers(self, path: str, name: str, numbers: Any) -> None:
        array = np.asarray(numbers)
        if array.dtype.hasobject or (name.endswith("int") and array.dtype.kind == "f"):
            text = " ".join(map(hex, np.asarray(numbers, object).flat))  # too large for int64
            self.leaves[path] = Leaf(name, digest_of_text(text), text)
        else:
            self._elements(path, name, array)

    def _numpy(self, path: str, value: Any) -> None:
        array = np.asarray(value)
        if isinstance(value, np.ma.MaskedArray):
            self._text(path, value, f"{value.dtype} {value.shape}")
            self.add(f"{path}.mask", np.ma.getmaskarray(value).copy())
            self.add(f"{path}.filled()", np.array(value.filled(np.zeros((), value.dtype))))
            self.arrays[path] = array
            return
        if array.dtype.names:
            self._text(path, value, f"{array.dtype} {array.shape}")
            for field in array.dtype.names:
                self.add(f"{path}[{field!r}]", array[field])
        elif array.dtype.hasobject:
            self._text(path, value, f"{array.dtype} {array.shape}")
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
        self._text(path, value, f"length {len(value)}")
        if isinstance(value, dict):
            self._mapping(path, value)
        elif isinstance(value, (set, frozenset)):
            self._items(path, in_order(value))
        elif hasattr(value, "_fields"):
            for field, item in zip(value._fields, value, strict=True):
                self.add(f"{path}.{field}", item)
        else:
            self._items(path, list(value))
        for name, attribute in getattr(value, "__dict__", {}).items():
            self.add(f"{path}.{name}", attribute)

    def _mapping(self, path: str, value: dict[Any, Any]) -> None:
        if len(value) > LONG_SEQUENCE or not all(isinstance(key, (str, int)) for key in value):
            self._items(f"{path}.keys()", list(value))
            self._items(f"{path}.values()", list(value.values()))
            return
        self._text(path, value, f"keys {list(value)}")
        for key, item in value.items():
            self.add(f"{path}[{key!r}]", item)

    def _items(self, path: str, items: Sequence[Any]) -> None:
        alike = len(items) > LONG_SEQUENCE and len(set(map(type, items))) == 1
        first = items[0] if alike else None
        if isinstance(first, NUMBERS) and not isinstance(first, enum.Enum):
            self._numbers(f"{path}[:]", type_name(first), items)
        elif type(first) is str:
            self._text(f"{path}[:]", first, "\n".join(map(repr, items)))
        elif (type(first) in (tuple, list) and len(set(map(id, items))) == len(items)) or type(
            first
        ) is tuple:
            self._rows(f"{path}[:]", items)
        else:
            for index, item in enumerate(items):
                self.add(f"{path}[{index}]", item)

    def _rows(self, path: str, rows: Sequence[Sequence[Any]]) -> None:
        lengths = np.array([len(row) for row in rows])
        self._elements(f"len({path})", type_name(rows[0]), lengths)
        if lengths.min() == lengths.max() <= LONG_SEQUENCE:
            for index, column in enumerate(zip(*rows, strict=True)):
                self._items(f"{path}[{index}]", column)
        else:
            self._items(path, list(itertools.chain.from_iterable(rows)))

    def _sparse(self, path: str, value: Any) -> None:
        """By its entries, whatever order they are stored in."""
        self._text(path, value, f"shape {value.shape}")
        rows = value.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        self.add(f"{path}.indptr", rows.indptr.astype(np.int64))
        self.add(f"{path}.indices", rows.indices.astype(np.int64))
        self.add(f"{path}.data", rows.data)

    def _frame(self, path: str, frame: Any) -> None:
        self._text(path, frame, f"shape {frame.shape}")
        self._series(f"{path}.columns", frame.columns)
        self._series(f"{path}.index", frame.index)
        for position, (label, column) in enumerate(frame.items()):
            name = f"[{label!r}]" if frame.columns.is_unique else f".iloc[:, {position}]"
            self._column(path + name, column)

    def _series(self, path: str, value: Any) -> None:
        if is_a(value, "pandas", "Series"):
            self._text(path, value, f"name {value.name!r}")
            self._series(f"{path}.index", value.index)
            self._column(f"{path}.values", value)
            return
        self.leaves[path] = Leaf("pandas.Index", digest_of_text(repr(list(value.names))))
        for level in range(value.nlevels):
            self._column(f"{path}.level({level})", value.get_level_values(level))

    def _column(self, path: str, column: Any) -> None:
        dtype = column.dtype
        if isinstance(dtype, np.dtype) and not dtype.hasobject:
            self._elements(path, "column", np.asarray(column.to_numpy()))
            return
        self._text(f"{path}.dtype", "", str(dtype))
        if dtype.name == "category":
            self._column(f"{path}.categories", dtype.categories)
            self._text(f"{path}.ordered", "", str(dtype.ordered))
            self._elements(f"{path}.codes", "column", np.asarray(column.array.codes))
            return
        self._elements(f"{path}.isna()", "column", np.asarray(column.isna()))
        present = np.asarray(column.dropna().to_numpy(dtype.base if dtype.kind == "M" else None))
        if present.dtype.hasobject:
            self._items(path, present.tolist())
        else:
            self._elements(path, "column", present)

    def _tensor(self, path: str, value: Any) -> None:
        if is_a(value, "torch", "Tensor"):
            host = value.detach().cpu()
            array = (host.float() if "bfloat16" in str(host.dtype) else host).numpy()
            name = f"{type_name(value)} of {value.dtype} on {value.device.type}"
            if value.device.type == "cpu":
                self.arrays[path] = array
        else:
            array = value.get() if is_a(value, "cupy", "ndarray") else np.asarray(value)
            name = type_name(value)
        self._elements(path, name, array)

    def _object(self, path: str, value: Any) -> None:
        """By what pickle would save of it, which is all that makes it that object."""
        if isinstance(value, io.StringIO | io.BytesIO):
            self.add(f"{path}.getvalue()", value.getvalue())
            return
        try:
            _, arguments, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        except Exception:  # any type may refuse in its own way
            self._unknown(path, value)
            return
        if type(value) is object or not isinstance(arguments, tuple):
            self._unknown(path, value)
            return
        self._text(path, value, "")
        for part in state if _has_slots(state) else [state]:
            self._state(path, part)
        self._items(f"{path}.args", [item for item in arguments if item is not type(value)])
        self._items(path, [*(items or ()), *(pairs or ())])

    def _state(self, path: str, state: Any) -> None:
        if isinstance(state, dict):
            for name in in_order(state):
                self.add(f"{path}.{name}", state[name])
        elif state is not None:
            self.add(f"{path}.state", state)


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


def _has_slots(state: object) -> bool:
    """Pickle gives the state of an object with slots as (its dict or None, its slots)."""
    pair = isinstance(state, tuple) and len(state) == 2
    return pair and all(part is None or isinstance(part, dict) for part in state)  # type: ignore[attr-defined]


def _byte_span(array: Array) -> tuple[int, int]:
    start = array.__array_interface__["data"][0]
    if array.size == 0:
        return start, start
    reach = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
    backwards, forwards = sum(min(far, 0) for far in reach), sum(max(far, 0) for far in reach)
    return start + backwards, start + forwards + array.itemsize


def _overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=OVERLAP_EFFORT))  # type: ignore[arg-type]
    except RuntimeError:  # too hard to tell exactly, and their spans do overlap
        return True
