"""The caller's objects and dicts as numbers, and their fields as the columns that kernels take.

Layouts are those of `kernel_tables`. The objects that one ("reference", ...) layout names are
numbered together. So are all the words: strings, members of enums, and classes.
"""

import builtins
import enum
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require
from ports.runtime.kernel_lists import reserve
from ports.runtime.kernel_tables import flat_columns, from_columns, new_instance, refill, to_columns
from ports.runtime.spellings import PLAIN_CHARACTERS

MISSING, AS_IT_CAME, REPLACED = 0, 1, 2
STATE_DTYPE = "int8"
_NO_FIELD = object()
_WORD_LAYOUT = ("word",)
MOST_OBJECTS = 2**24  # of a family in which the code makes more
ZERO_AS_WORD = PLAIN_CHARACTERS  # with which a table of words may be filled at first
_FIRST_WORDS = {word: at for at, word in enumerate([*map(chr, range(PLAIN_CHARACTERS)), 0])}
_ALL = slice(None)
Change = tuple[Any, Any, Any]  # a new value for an owner's field, or for all of a container


class Objects:
    """Each of `root_layouts` is for one of the `roots`, with whether its items are numbered first.

    Each of `fields` has its objects' layout, its name, its layout, and whether it changes in place.
    `read` and `changed` are the port's other arrays and lists. Those that a ("handle", ...) layout
    names go into the pool of `lists`.
    """

    def __init__(
        self,
        xp: Any,
        root_layouts: Sequence[tuple[Any, bool]],
        fields: Sequence[tuple[Any, str, Any, bool]],
        roots: Sequence[Any] = (),
        read: Sequence[Any] = (),
        changed: Sequence[Any] = (),
        lists: Any = None,
    ) -> None:
        self._xp, self._pool = xp, lists
        self._spellings: Any = None  # which numbers the words, once kernels may make some
        self._arrays: list[Any] = []  # the caller's, that are in the pool
        self._columns: dict[tuple[Any, str], list[Any]] = {}  # that have room for new objects
        self._counters: dict[Any, Any] = {}
        self._new: dict[tuple[Any, int], Any] = {}  # the new objects that the caller comes to have
        self._handles: dict[int, tuple[int, Any]] = {}  # of the caller's lists, with their layouts
        self._lists: dict[Any, dict[int, list[Any]]] = defaultdict(dict)  # by layout and handle
        self._roots = [
            (layout, root) for (layout, _), root in zip(root_layouts, roots, strict=True)
        ]
        self._fields = {(owner, name): (layout, flag) for owner, name, layout, flag in fields}
        self._items: dict[Any, list[Any]] = defaultdict(list)
        self._numbers: dict[Any, dict[Any, int]] = defaultdict(dict)
        self._items[_WORD_LAYOUT] = [*_FIRST_WORDS]
        self._numbers[_WORD_LAYOUT] = _FIRST_WORDS.copy()
        self._values: dict[tuple[Any, str], list[Any]] = defaultdict(list)
        for (layout, in_order), root in zip(root_layouts, roots, strict=True):
            if in_order:
                require(type(root) is list, "a list is of another type")
                self.numbers(layout[1], root)
                require(len(self._items[layout[1]]) == len(root), "an object is in a list twice")
        for layout, root in self._roots:
            self._visit(layout, [root])
        self._follow_fields()
        self._require_separate(read, changed)

    def numbers(self, layout: Any, items: Sequence[Any]) -> list[int]:
        if layout[0] == "handle":
            return self._pooled(layout, items)
        known, numbered = self._numbers[layout], self._items[layout]
        types = {*map(type, items)}
        if layout == _WORD_LAYOUT:
            if int in types and not any(item for item in items if type(item) is int):
                types.remove(int)
            plain = (kind is str or issubclass(kind, type | enum.Enum) for kind in types)
            mixed = any(
                issubclass(kind, enum.Enum) and issubclass(kind, str | int) for kind in types
            )
            require(all(plain) and not mixed, "something else is where a word was")
        else:
            require({kind.__name__ for kind in types} <= {*layout[1:]}, "an object's class is new")
        keys = items if layout == _WORD_LAYOUT else list(map(id, items))
        for key, item in zip(keys, items, strict=True):
            if key not in known:
                is_spelled = self._spellings and layout == _WORD_LAYOUT
                known[key] = self._spellings.number(item) if is_spelled else len(numbered)
                numbered.append(item)
        return list(map(known.__getitem__, keys))

    def _pooled(self, layout: Any, lists: Sequence[Any]) -> list[int]:
        are_arrays, (own_type, factory) = _holds_elements(layout), _type_of(layout)
        require({*map(type, lists)} <= {own_type}, "an item's type is new")
        require(not factory or all(d.default_factory is factory for d in lists), "a default is new")
        require(own_type is not deque or all(d.maxlen is None for d in lists), "a deque is bounded")
        are_dicts = issubclass(own_type, dict)
        new = {id(each): each for each in lists if id(each) not in self._handles}
        if new and are_arrays:
            given, shape, dtype = [*new.values()], layout[1][1], layout[2][0][0]
            require(
                all(a.dtype == dtype and shape in (a.shape, (-1,) * a.ndim) for a in given),
                "an array in a list has another type",
            )
            lengths, columns = [each.size for each in given], [np.concatenate(given, axis=None)]
            self._arrays += given
        elif new and are_dicts:
            lengths = [*map(len, new.values())]
            require(layout[1] or not any(lengths), "a dict that was empty has entries")
            columns, numbers = self._entries(layout[1], new.values()) if any(lengths) else ([], [])
        elif new:
            rows = [[row] for row in new.values()] if _is_record_layout(layout) else new.values()
            items = list(itertools.chain.from_iterable(rows))
            require(layout[1] or not items, "a list that was empty has items")
            columns = flat_columns(np, layout[1], items, self) if items else []
            lengths = [*map(len, rows)]
        if new:
            require(self._handles.keys().isdisjoint(new), "a list is within itself")
            handles = self._pool.add(lengths, layout[2], columns)
            if are_dicts and columns:
                self._pool.link(handles, layout[2], numbers)
            self._handles.update(zip(new, zip(handles, itertools.repeat(layout)), strict=True))
            self._lists[layout].update(zip(handles, new.values(), strict=True))
        found = [self._handles[id(each)] for each in lists]
        require(all(own is layout or own == layout for _, own in found), "a list has two uses")
        return [handle for handle, _ in found]

    def _entries(self, entry: Any, dicts: Any) -> tuple[list[Any], list[Any]]:
        """The columns of their entries, and the numbers that their keys are made of."""
        keys, values = (
            flat_columns(np, layout, [*itertools.chain.from_iterable(parts)], self)
            for layout, parts in [(entry[-2], dicts), (entry[-1], map(dict.values, dicts))]
        )
        pairs = zip(keys, _are_numbers(entry[-2]), strict=True)
        return [0, 0, 0, *keys, *values], [c.astype(np.int64) for c, counts in pairs if counts]

    def list_column(self, key: Any) -> Any:
        return self._pool.column(key) if key else self._pool.pool

    def lists(self, layout: Any, handles: Sequence[int]) -> list[Any]:
        """One list for each handle, however often it comes. The caller's own are filled later."""
        known = self._lists[layout]
        new = [handle for handle in dict.fromkeys(handles) if handle not in known]
        known.update(zip(new, self._contents(layout, new), strict=True))
        return list(map(known.__getitem__, handles))

    def _contents(self, layout: Any, handles: Sequence[int]) -> list[Any]:
        if layout[3:]:
            own_type, factory = _type_of(layout)
            pairs = "handle", layout[1] and ("tuple", *layout[1][-2:]), layout[2][3:]
            listed = self._contents(layout[:3] if own_type is deque else pairs, handles)
            return [own_type(factory, row) if factory else own_type(row) for row in listed]
        if not (handles and layout[1]):
            return [[] for _ in handles]
        lengths, columns = self._pool.contents(handles, layout[2])
        ends = zip(lengths, itertools.accumulate(lengths), strict=True)
        if _holds_elements(layout):
            shape = layout[1][1]
            rows = (columns[0][end - length : end] for length, end in ends)
            # The handle in a place that holds None may be any list's.
            return [np.resize(row, row.shape if shape == (-1,) else shape).copy() for row in rows]
        items = from_columns(layout[1], *columns, objects=self)
        if _is_record_layout(layout):
            return [items[end - length] if length else [] for length, end in ends]
        return [items[end - length : end] for length, end in ends] if lengths[1:] else [items]

    def list_changes(self, changed: Sequence[Any], *columns: Any) -> list[Change]:
        """For the caller's lists of those layouts. The pool's `columns` are now final."""
        changes: list[Change] = []
        for layout in changed:
            handles = [handle for handle, own in self._handles.values() if own == layout]
            given = map(self._lists[layout].__getitem__, handles)
            changes += zip(given, itertools.repeat(_ALL), self._contents(layout, handles))
        return changes

    def _visit(self, layout: Any, values: Sequence[Any]) -> None:
        """Number the objects that these values are, or hold."""
        kind, *details = layout
        if kind in ("reference", "handle"):
            self.numbers(layout, values)
        elif kind == "rows" and ("reference" in repr(layout) or "handle" in repr(layout)):
            self._visit(details[0], list(itertools.chain.from_iterable(values)))
        elif kind == "or None" and details[0]:
            self._visit(details[0], [value for value in values if value is not None])
        elif kind == "tuple":
            for position, part in enumerate(details):
                self._visit(part, [value[position] for value in values])
        elif kind == "instance":
            for name, part in details:
                self._visit(part, [getattr(value, name) for value in values])

    def _follow_fields(self) -> None:
        """Until no field leads to an object that is new."""
        while behind := [k for k in self._fields if len(self._values[k]) < len(self._items[k[0]])]:
            for owner, name in behind:
                new = self._items[owner][len(self._values[owner, name]) :]
                if owner[1:] == ("dict",):
                    values = [item.get(name, _NO_FIELD) for item in new]
                else:
                    values = [getattr(item, name, _NO_FIELD) for item in new]
                self._values[owner, name] += values
                self._visit(self._fields[owner, name][0], [v for v in values if v is not _NO_FIELD])

    def _require_separate(self, read: Sequence[Any], changed: Sequence[Any]) -> None:
        """What is changed in place must show in no other column, since it would not."""
        held = [(item, False) for item in _containers(read)]
        held += [(item, True) for item in _containers(changed)]
        for key, (layout, in_place) in self._fields.items():
            if "'rows'" in repr(layout) or "'array'" in repr(layout):
                held += [(item, in_place) for item in _containers(self._values[key])]
        others = [*map(id, (*read, *changed)), *self._numbers["reference", "dict"]]
        others += [id(item) for item, _ in held if type(item) is list]
        require(self._handles.keys().isdisjoint(others), "a list or a dict has two uses")
        held += [(item, False) for item in self._arrays]
        arrays = (item for item, is_changed in held if is_changed and type(item) is np.ndarray)
        require(all(array.flags.writeable for array in arrays), "an array is read-only")
        reach = changed_reach = 0
        for low, high, is_changed in sorted((*_extent(item), flag) for item, flag in held):
            overlaps = low < (reach if is_changed else changed_reach)
            require(not overlaps, "an array or a list that the code changes has another name")
            reach, changed_reach = max(reach, high), max(changed_reach, high * is_changed)

    def of_list(self, root: int) -> list[Any]:
        layout, items = self._roots[root]
        require(type(items) is list, "a list is of another type")
        return to_columns(self._xp, layout[1], items, self)

    def of_single(self, root: int) -> int:
        layout, item = self._roots[root]
        return self.numbers(layout, [item])[0]

    def word(self, word: Any) -> int:
        return self.numbers(_WORD_LAYOUT, [word])[0]

    def spellings(self, make: Any) -> Any:
        self._spellings = make(self._items[_WORD_LAYOUT])
        return self._spellings.table

    def count(self, owner: Any) -> int:
        require(self._items[owner], "there are no objects")
        return len(self._items[owner])

    def room(self, owner: Any) -> int:
        return MOST_OBJECTS

    def counter(self, owner: Any) -> Any:
        return self._counters.setdefault(owner, np.array([len(self._items[owner])], np.int64))

    def field(
        self, owner: Any, name: str, may_be_missing: bool, twice: bool, dtypes: Sequence[str] = ()
    ) -> list[Any]:
        """The column of states, and then the field's own, `twice` if need be.

        Those whose `dtypes` are given get room for new objects.
        """
        values, layout = self._values[owner, name], self._fields[owner, name][0]
        if dtypes:
            is_held = any(value is not _NO_FIELD for value in values)
            empty = [np.zeros(len(values), dtype) for dtype in (STATE_DTYPE, *dtypes)]
            given = self.field(owner, name, may_be_missing, twice) if is_held else empty
            wide = self._columns[owner, name] = [
                reserve(c.dtype, MOST_OBJECTS, *c.shape[1:]) for c in given
            ]
            for column, own in zip(wide, given, strict=True):
                column[: len(own)] = own
            return wide
        state = np.array([value is not _NO_FIELD for value in values], STATE_DTYPE)
        require(may_be_missing or state.all(), f"an object has no `{name}`")
        if layout[0] == "rows":  # objects may share one that does not change
            values = [value.copy() if type(value) is list else value for value in values]
        _, *columns = to_columns(self._xp, ("or None", layout), values, self, _NO_FIELD)
        return [self._xp.asarray(state), *columns, *(column.copy() for column in columns if twice)]

    def item(self, layout: Any, number: int) -> Any:
        """None for a number that stands in an unused place."""
        if layout[0] == "handle":
            return self.lists(layout, [number])[0]
        if self._spellings and layout == _WORD_LAYOUT:
            return self._spellings.word(number)
        items = self._items[layout]
        if layout in self._counters and len(items) <= number < self._counters[layout][0]:
            if (layout, number) not in self._new:
                own_class = self.item(_WORD_LAYOUT, self._columns[layout, "__class__"][1][number])
                self._new[layout, number] = new_instance(own_class, ())
            return self._new[layout, number]
        return items[number] if 0 <= number < len(items) else None

    def set_up_new(self, names: Sequence[str], *counters: Any) -> list[Change]:
        """Gives their attributes to the new objects that can be reached, which may be more then."""
        done = 0
        while waiting := list(self._new)[done:]:
            done += len(waiting)
            for owner, name in itertools.product(self._counters, names):
                if name == "__class__" or (owner, name) not in self._columns:
                    continue
                states, *columns = self._columns[owner, name]
                own = [number for layout, number in waiting if layout == owner and states[number]]
                layout = self._fields[owner, name][0]
                values = from_columns(layout, *(column[own] for column in columns), objects=self)
                for number, value in zip(own, values, strict=True):
                    object.__setattr__(self._new[owner, number], name, value)
        return []

    def instance(self, class_number: int, attributes: dict[str, Any]) -> Any:
        return new_instance(self.item(_WORD_LAYOUT, class_number), attributes.items())

    def changes(self, owner: Any, name: str, states: Any, *columns: Any) -> list[Change]:
        """If `columns` has a second half, that holds the fields before their replacement."""
        (layout, in_place), old = self._fields[owner, name], self._values[owner, name]
        states, columns = states[: len(old)], tuple(column[: len(old)] for column in columns)
        new = from_columns(layout, *columns, objects=self)
        is_boxed = any(repr(kind) in repr(layout) for kind in ("rows", "array", "instance"))
        states = states.tolist()
        changes: list[Change] = []
        if in_place:
            kept = columns[len(columns) // 2 :] if REPLACED in states else columns
            before = from_columns(layout, *kept, objects=self) if REPLACED in states else new
            for state, container, now, then in zip(states, old, new, before, strict=True):
                if container is not _NO_FIELD:
                    changes.append((container, None, then if state == REPLACED else now))
        for item, state, value in zip(self._items[owner], states, new, strict=True):
            is_own = name in getattr(item, "__dict__", [name])  # and not its class's
            if state == REPLACED or (state == AS_IT_CAME and is_own and not is_boxed):
                changes.append((item, name, value))
        return changes


def _type_of(layout: Any) -> tuple[type, Any]:
    """Of what a handle stands for, with its factory if that is a defaultdict."""
    if not layout[3:]:
        return np.ndarray if _holds_elements(layout) else list, None
    if layout[3] == "collections.deque":
        return deque, None
    factory = getattr(builtins, layout[3].rpartition(".")[2])
    return (dict, None) if factory is dict else (defaultdict, factory)


def _are_numbers(key: Any) -> list[bool]:
    """For each of a key's columns. The others say which type a number has."""
    if key[0] == "tuple":
        return [each for part in key[1:] for each in _are_numbers(part)]
    return [True, False] if key[0] == "mixed" else [True]


def _is_record_layout(layout: Any) -> bool:
    return bool(layout[1]) and layout[1][0] == "list"


def _holds_elements(layout: Any) -> bool:
    return bool(layout[1]) and layout[1][0] == "elements"


def _containers(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, np.ndarray | list):
            yield value
        if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
            yield from _containers(value)


def _extent(container: Any) -> tuple[int, int]:
    """The addresses that it takes up."""
    if isinstance(container, list):
        return id(container), id(container) + 1
    first = container.__array_interface__["data"][0]
    steps = [(n - 1) * stride for n, stride in zip(container.shape, container.strides, strict=True)]
    low, high = sum(s for s in steps if s < 0), sum(s for s in steps if s > 0)
    return first + low, first + high + container.itemsize


class FieldsOfObjects:
    """To assign to: `FieldsOfObjects()[:] = changes` makes the changes."""

    def __setitem__(self, every: slice, changes: Sequence[Sequence[Change]]) -> None:
        for owner, name, value in itertools.chain.from_iterable(changes):
            if name is None:
                refill(owner, value)
            elif name is _ALL and isinstance(owner, dict):  # which never loses a key
                owner.update(value)
            elif type(owner) is deque:
                owner.clear()
                owner.extend(value)
            elif type(owner) in (dict, list):
                owner[name] = value
            else:
                setattr(owner, name, value)


def class_under(root: Any, name: str) -> type:
    """The class of that name, from an object that `root` is or leads to."""
    seen, waiting = set(), deque([root])
    while type(value := waiting.popleft()).__name__ != name:
        if id(value) not in seen and not isinstance(value, type):
            seen.add(id(value))
            held = (
                value if isinstance(value, list | tuple | dict) else getattr(value, "__dict__", ())
            )
            waiting += held.values() if isinstance(held, dict) else held
    return type(value)
