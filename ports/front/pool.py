"""Lists by handle, for code that shares, nests and resizes them as freely as Python allows.

Other lists are arrays, which threads can share and a GPU can hold. Where those will not do, a CPU's
port keeps its lists in a pool (`runtime.list_pool`), and names, items and fields hold handles.

Any new list may start a collection, so each handle that is in use has to be a *root*. Nothing is
recursive, so one root is enough for each place in the code that gives a variable a handle.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, takewhile

from ports import facts, ir
from ports.front import arrays, indexing, layouts, lists, scalars, tables
from ports.front.assumptions import Assumptions, Rewind
from ports.front.builder import PROLOGUE, Builder
from ports.front.layouts import Handle, Layout, ListKind, Stored
from ports.front.tables import Listed
from ports.front.values import (
    NUMBER_0,
    Array,
    Character,
    Element,
    Instance,
    ListOf,
    Maybe,
    Mixed,
    Pooled,
    PooledArray,
    Scalar,
    Static,
    Table,
    Unreachable,
    Unsupported,
    Value,
    Word,
    is_list,
    mapped,
    parts_of,
)
from ports.ir import sizes, walk
from ports.runtime import list_pool
from ports.runtime.kernel_objects import ZERO_AS_WORD
from ports.runtime.list_pool import LIST_LENGTH, LIST_ROOM, LIST_START

LARGEST_FIXED = 16  # elements of an array whose captured shape is taken for granted
_CHAINS = [layouts.Number(ir.INT, False)] * layouts.ENTRY_KEY  # a code and two links, before a key
LONGEST_RECORD = 16  # items of different kinds in a list
MOST_HOLDERS = 8  # fields and dicts that are given lists
OWN_ROOTS = 2**13  # for variables; those of the holders follow


@dataclass(frozen=True)
class View:
    """What a list or a dict was like when an array was made to stand for it, and is like by now."""

    then: ir.Index
    now: ir.Index


def handles_in(value: Value) -> list[Pooled | PooledArray]:
    return [part for part in parts_of(value) if isinstance(part, Pooled | PooledArray)]


def has_handles(layout: Layout) -> bool:
    return any(isinstance(part, Handle | Stored) for part in layouts.parts(layout))


def _are_unlike(items: ListOf) -> bool:
    """Whether they are, say, a number and a word."""
    kinds = {Scalar, Word, Pooled, PooledArray, Element, tuple} & {*map(type, items)}
    return len(kinds) > 1


def _refuse_other(kind: ListKind) -> None:
    """For a use in which only a list does as a list does."""
    if kind.made_by:
        what = "a dict that is shared or nested" if kind.is_dict else "a deque"
        raise Unsupported(f"{what} is used in a way that is not compiled")


def _flat(index: ir.Index, shape: ir.Index) -> ir.Expr:
    position = index[0]
    for at, size in zip(index[1:], shape[1:], strict=True):
        position = sizes.add(sizes.multiply(position, size), at)
    return position


class Pool:
    def __init__(self, b: Builder, assumed: Assumptions, table: Callable[[], ir.Var]) -> None:
        self.b, self.assumed, self._table = b, assumed, table
        self.roots = 0
        self.views_read: list[View] = []  # in order
        self._buffers: dict[tuple[str, object] | None, ir.Buffer] = {}
        self._views: dict[object, Pooled] = {}  # by the rules for their first columns
        self._arrays: dict[object, tuple[PooledArray, ir.Index]] = {}  # likewise, of stored arrays
        self._originals: set[ir.Buffer] = set()  # of the arrays that were copied into the pool
        self._records: list[tuple[ListOf, Pooled]] = []
        self.growing: set[ListKind] = set()  # of which one that is older may be appended to
        self._made: set[ir.Expr] = set()
        self._holders: list[object] = []

    @property
    def is_on(self) -> bool:
        return self.assumed.list_kinds is not None

    @property
    def buffers(self) -> list[ir.Buffer]:
        return [*self._buffers.values()]

    def kind(self, site: object, made_by: str = "") -> ListKind:
        kinds = self.assumed.list_kinds
        assert kinds is not None
        return kinds.setdefault(site, ListKind(made_by))

    def can_hold(self, listed: Listed | ListOf) -> bool:
        """Whether its items are numbers, words and the like, or lists of those."""
        if not isinstance(listed, ListOf):
            leaf = layouts.leaf(tables.item_layout(listed))
            is_array = isinstance(leaf, layouts.Block) and not leaf.text
            return layouts.is_flat(leaf) or (is_array and self._takes_arrays())
        return all(self._can_hold(part) for item in listed for part in parts_of(item))

    def _can_hold(self, part: Value) -> bool:
        if isinstance(part, ListOf) or is_list(part):
            return self.can_hold(part)
        if isinstance(part, Static):
            return isinstance(part.value, str | None)
        if isinstance(part, Array):
            return self._takes_arrays()
        plain = Scalar | Word | Character | Element | Pooled | Maybe | Instance
        return isinstance(part, plain) or type(part) is tuple

    def _takes_arrays(self) -> bool:
        """Only as a last resort, since a list of them is otherwise one array."""
        self.assumed.has_listed_arrays = True
        return self.assumed.pools_arrays

    def _as_stored(self, layout: Layout, items: list[facts.Value]) -> Layout:
        if not isinstance(layout, layouts.Block) or layout.text or not self.assumed.pools_arrays:
            return layouts.as_field(layout)
        shape = items[0].shape or ()
        is_fixed = not layout.ragged and math.prod(shape) <= LARGEST_FIXED
        return (
            Stored(layout.dtype, shape if is_fixed else None)
            if is_fixed or layout.rank == 1
            else layout
        )

    def opened(self, value: Value) -> Value:
        """With a view in the place of each of the pool's arrays."""
        if not isinstance(value, PooledArray):
            return mapped(self.opened, value)
        b, value = self.b, replace(value, handle=self.b.let("array", value.handle))
        self._set(self._root(), value.handle)
        start, shape = b.let("start", self._field(value, LIST_START)), self._shape(value)
        shape = shape if value.layout.shape else (b.data_symbol("length", *shape),)
        buffer = self._buffer((value.layout.dtype, "elements"))

        def at(index: ir.Index) -> ir.Expr:
            return ir.Load(buffer, (sizes.add(start, _flat(index, shape)),))

        self._arrays[at] = value, shape
        return Array(shape, buffer.dtype, at, buffer)

    def _shape(self, stored: PooledArray) -> ir.Index:
        return tuple(map(ir.Const, stored.layout.shape or ())) or (
            self._field(stored, LIST_LENGTH),
        )

    def _stored(self, value: Value) -> Value:
        """With each array in it in the pool. A copy may change only if it alone stands for one."""
        if not isinstance(value, Array) or value.list_of or not self._takes_arrays():
            return mapped(self._stored, value)
        b, known = self.b, self._arrays.get(value.at)
        if known and known[1] == value.shape:
            return known[0]
        shape = tuple(map(b.canonical, value.shape))
        is_small = (
            b.program.was_captured(*shape) and b.estimate(sizes.product(shape)) <= LARGEST_FIXED
        )
        if is_small or not walk.variables(*shape):
            shape = tuple(ir.Const(b.estimate(size)) for size in shape)
        elif value.rank > 1:
            return value
        layout = Stored(
            value.dtype, None if walk.variables(*shape) else tuple(map(b.estimate, shape))
        )
        shape = tuple(map(b.same_size, shape, value.shape))
        made = PooledArray(layout, self._new(sizes.product(shape), has_links=False))
        place = self.opened(made)
        assert isinstance(place, Array) and place.base
        b.extend(arrays.stores(b, place, replace(value, shape=shape)))
        if value.base and value.whole and b.is_fresh(value.base):
            if value.base not in b.unnamed:
                b.sharing.borrowed(value.base, {place.base}, b.origin, b.loops)
        elif value.base:
            b.sharing.copied(place.base, {value.base, place.base}, b.origin)
        self._originals |= {value.base} if value.base else set()
        return made

    def note_leaving(self, layout: Layout) -> None:
        """The caller comes to have a list of such items."""
        if any(isinstance(part, Stored) for part in layouts.parts(layout)):
            self.b.sharing.appended |= self._originals
            self.b.sharing.lists_leave = True

    def require_arrays_kept(self, are_given: bool) -> None:
        """Changes are not made to the caller's own arrays, or to others that copies stand for."""
        own = {buffer for key, buffer in self._buffers.items() if key and key[1] == "elements"}
        if (own if are_given else own & self.b.sharing.frozen) & {*self.b.sharing.writes}:
            raise Unsupported("an array in a list is changed, and may have another name")

    def captured(
        self, site: object, items: list[facts.Value], of_object: layouts.ItemLayout
    ) -> Layout | None:
        """As `layouts.of_captured`, with each list by its handle if that can be."""
        numbers = count()

        def of_lists(rows: list[facts.Value]) -> Layout | None:
            if rows[0].kind == "mapping":
                return of_dicts(rows)
            if rows[0].type_name == layouts.DEQUE:  # only what is put in one shows what it holds
                kind = self.kind((site, next(numbers)), layouts.DEQUE)
                return None if kind.root.is_refused else Handle(kind)
            kind = self.kind((site, next(numbers)))
            held = [item for row in rows for item in row.items.values()]
            if len(lengths := {row.most_elements and row.shape for row in rows}) == 1:
                kind.root.length = (lengths.pop() or (0,))[0]
            if record := self._captured_record(rows, of_object, of_lists):
                fits = kind.admit(record)
            elif held:
                inner = layouts.of_captured(held, of_object, of_lists)
                fits = inner is not None and kind.admit(self._as_stored(inner, held))
            else:
                fits = not any(row.most_elements for row in rows)
            return Handle(kind) if fits and not kind.root.is_refused else None

        def of_dicts(rows: list[facts.Value]) -> Layout | None:
            makers = {r.type_name if r.type_name == layouts.DICT else r.reference for r in rows}
            self.assumed.has_dicts, made_by = True, makers.pop()
            if makers or not (made_by and self.assumed.pools_dicts):
                return None
            kind = self.kind((site, next(numbers)), made_by)
            try:
                keys = {layouts.of_key(key) for row in rows for key in row.items}
                key = tables.common_layout([*keys]) if keys else None
            except (ValueError, SyntaxError, Unsupported):
                return None
            held = [item for row in rows for item in row.items.values()]
            if key and (value := layouts.of_captured(held, of_object, of_lists)):
                fits = kind.admit(layouts.Group((*_CHAINS, key, self._as_stored(value, held))))
            else:
                fits = not any(row.most_elements for row in rows)
            return Handle(kind) if fits and not kind.root.is_refused else None

        return layouts.of_captured(items, of_object, of_lists if self.is_on else None)

    @staticmethod
    def _captured_record(
        rows: list[facts.Value], of_object: layouts.ItemLayout, of_lists: layouts.ListsLayout
    ) -> Layout | None:
        own = [*rows[0].items.values()]
        is_whole = all(row.shape == (len(own),) == (len(row.items),) for row in rows)
        if (
            not is_whole
            or len(own) > LONGEST_RECORD
            or len({item.kind for item in own} - {"none"}) < 2
        ):
            return None
        places = zip(*(row.items.values() for row in rows), strict=True)
        parts = [layouts.of_captured([*each], of_object, of_lists) for each in places]
        known = tuple(layouts.as_field(part) for part in parts if part)
        return layouts.Group(known, list) if len(known) == len(parts) else None

    def _buffer(self, key: tuple[str, object] | None) -> ir.Buffer:
        if key not in self._buffers:
            name, dtype = (f"list_{key[0]}", key[0]) if key else ("pool", ir.INT)
            length = list_pool.MOST_ITEMS if key else list_pool.POOL_LENGTH
            buffer = self._buffers[key] = self.b.buffer(name, dtype, (ir.Const(length),))
            buffer.is_reserve = True
            asked = ir.MethodCall(self._table(), "list_column", (ir.Object(key),))
            self.b.emit(ir.Host, (buffer,), asked, depth=PROLOGUE)
        return self._buffers[key]

    def _word(self, place: ir.Expr | int) -> ir.Load:
        return ir.Load(self._buffer(None), (ir.Const(place) if isinstance(place, int) else place,))

    def _field(self, listed: Pooled | PooledArray, field: int) -> ir.Load:
        header = sizes.multiply(ir.Const(list_pool.HEADER_LENGTH), listed.handle)
        return self._word(sizes.add(header, ir.Const(list_pool.POOL_HEADERS + field)))

    def _set(self, place: ir.Load, value: ir.Expr) -> None:
        self.b.emit(ir.Store, place.buffer, place.index, value)

    def _managed(self, name: str, *args: ir.Expr) -> ir.Op:
        """The runtime's function takes all of `pool`. A load from anywhere stands for that."""
        return ir.Op(name, (self._word(self._word(0)), *args), ir.INT)

    def _root(self) -> ir.Load:
        self.roots += 1
        if self.roots == OWN_ROOTS:
            raise Unsupported("lists are named in too many places")
        return self._word(list_pool.POOL_ROOTS + self.roots - 1)

    def rooted(self, name: str, listed: Pooled, always: bool = False) -> Pooled:
        """As it is now, whatever is assigned or dropped later."""
        handle = self.b.snapshot(name, listed.handle)
        if always or handle != listed.handle:
            self._set(self._root(), handle)
        return Pooled(listed.kind, handle)

    def hold(self, item: Value, holder: object, position: ir.Expr) -> None:
        """An item that goes into other columns than the pool's."""
        for at, listed in enumerate(handles_in(item)):
            self._holders += [(holder, at)] * ((holder, at) not in self._holders)
            if len(self._holders) > MOST_HOLDERS:
                raise Unsupported("too many attributes and dicts are given lists")
            first = list_pool.POOL_ROOTS + OWN_ROOTS + self._holders.index((holder, at))
            most = ir.Const((list_pool.MOST_ROOTS - first) // MOST_HOLDERS)
            row = self.b.let("root", ir.Op("checked_index", (position, most), ir.INT))
            place = sizes.add(sizes.multiply(ir.Const(MOST_HOLDERS), row), ir.Const(first))
            end = self._word(list_pool.AT_ROOTS_END)
            self._set(self._word(place), listed.handle)
            self._set(end, sizes.larger(end, sizes.add(place, ir.ONE)))

    def _columns(self, kind: ListKind, start: ir.Expr, length: ir.Expr) -> list[Array]:
        def column(key: tuple[str, object] | None) -> Array:
            buffer = self._buffer(key)
            first = start if key else sizes.add(start, ir.Const(list_pool.POOL_LINKS))
            return Array(
                (length,), buffer.dtype, lambda i: ir.Load(buffer, (sizes.add(first, *i),)), buffer
            )

        return [*map(column, layouts.pool_columns(kind.item))]

    def _places(self, listed: Pooled, position: ir.Expr) -> list[Array]:
        columns = self._columns(listed.kind, self._field(listed, LIST_START), ir.ONE)
        return [replace(c, shape=(), at=lambda _, c=c: c.at((position,))) for c in columns]  # type: ignore[misc]

    def chains(self, entries: Pooled) -> list[Array]:
        """A dict's codes, the heads of its chains and their links, for all of its room."""
        start = self.b.let("start", self._field(entries, LIST_START))
        room = self.b.data_symbol("room", self._field(entries, LIST_ROOM))
        return self._columns(entries.kind, start, room)[: layouts.ENTRY_KEY]

    def entry(self, entries: Pooled, place: ir.Expr) -> list[Array]:
        return self._places(entries, self.b.let("entry", sizes.larger(place, ir.ZERO)))

    def length(self, listed: Pooled) -> ir.Expr:
        """A list that nothing is known to be put in is empty."""
        if record := listed.kind.record:
            return ir.Const(len(record.items))
        return self._field(listed, LIST_LENGTH) if listed.kind.item else ir.ZERO

    def view(self, listed: Pooled, of_any: bool = False) -> Listed | ListOf:
        """For a use that is over before its length changes."""
        if not of_any:
            _refuse_other(listed.kind)
        if (layout := listed.kind.item) is None:
            return ListOf()
        listed = self.rooted("listed", listed)
        if listed.kind.record:
            self._records.append((ListOf(self._parts(listed)), listed))
            return self._records[-1][0]
        start = self.b.let("start", self._field(listed, LIST_START))
        length = self.b.data_symbol("length", self.length(listed))
        view = View((start, length), (self._field(listed, LIST_START), self.length(listed)))
        self.b.scopes[-1].facts.append(sizes.at_most(ir.ZERO, length))
        if ((usual := listed.kind.root.length or 0) > 1) and not listed.kind.root.is_resized:
            self.b.program.hints[length] = usual
        first, *others = self._columns(listed.kind, start, length)

        def noted(index: ir.Index) -> ir.Expr:
            self.views_read += [view] * listed.kind.root.is_resized
            return first.at(index)

        self._views[noted] = listed
        return tables.listed(layout, [replace(first, at=noted), *others])

    def _parts(self, record: Pooled) -> list[Value]:
        assert record.kind.record is not None
        parts = layouts.places_of(record.kind.record, self._places(record, ir.ZERO))
        return [tables.read(*part) for part in parts]

    @staticmethod
    def _place_in(record: layouts.Group, index: ir.Expr) -> int:
        if (known := sizes.constant(index)) is None or not -len(record.items) <= known < len(
            record.items
        ):
            raise Unsupported("a list of items of different kinds is indexed by a variable")
        return known

    def behind(self, value: Value) -> Value:
        """The list itself, if that is a view of one."""
        if records := [listed for parts, listed in self._records if parts is value]:
            return records[0]
        return self._views.get(tables.columns_of(value)[0].at, value) if is_list(value) else value

    def require_unchanged(self, views: Sequence[View]) -> None:
        for view in dict.fromkeys(views):
            same = sizes.all_of(*map(sizes.equal, view.now, view.then))
            self.b.require(same, "a list or a dict changes its length in a loop over it")

    def as_rows(self, value: Value) -> Value:
        """As NumPy takes it. Rows within a list have to be equally long."""
        if not self.is_on:
            return value
        value = self.view(value, not value.kind.is_dict) if isinstance(value, Pooled) else value
        if (
            isinstance(value, Table)
            and isinstance(value.layout, layouts.OrNone)
            and value.layout.item
        ):
            (given, *columns), at = value.columns, self.b.program.variable("i")
            is_full = ir.Reduce("and", (at,), given.shape, given.at((at,)), ir.BOOL)
            self.b.require(self.b.let("is_full", is_full), "None becomes part of an array")
            value = Table(value.layout.item, tuple(columns))
        if isinstance(value, Table) and isinstance(value.layout, Stored):
            return self._stacked(value, value.layout)
        if not (isinstance(value, Table) and isinstance(value.layout, Handle)):
            return mapped(self.as_rows, value)
        b, shape, layout = self.b, [tables.length(value)], value.layout
        b.require(sizes.below(ir.ZERO, shape[0]), "an empty list becomes an array")
        rules = [value.columns[0].at]
        while isinstance(layout, Handle) and layout.item:
            _refuse_other(layout.kind)
            if layout.kind.record:
                raise Unsupported("lists of items of different kinds become an array")
            row = self._row_at(layout.kind, rules[0])
            shape.append(self._width(tuple(shape), lambda i, row=row: self.length(row(i))))  # type: ignore[misc]
            rules = [
                lambda i, at=at, row=row: self._places(row(i[:-1]), i[-1])[at].at(())  # type: ignore[misc]
                for at in range(len(layouts.columns(layout.item)))
            ]
            layout = layout.item  # type: ignore[assignment]
        if has_handles(layout) and not isinstance(layout, Handle):
            raise Unsupported("lists of arrays or lists within tuples become an array")
        if isinstance(layout, Handle):
            raise Unreachable("a list of empty lists becomes an array")
        kinds = zip(layouts.columns(layout), rules, strict=True)
        columns = tuple(Array(tuple(shape), dtype, rule) for (dtype, _), rule in kinds)
        for _ in shape[1:]:
            layout = layouts.Rows(layout)
        return Table(layout, columns)

    def _stacked(self, items: Table, layout: Stored) -> Table:
        b, (handles,) = self.b, items.columns
        b.require(sizes.below(ir.ZERO, handles.shape[0]), "an empty list becomes an array")

        def row(position: ir.Expr) -> PooledArray:
            return PooledArray(layout, handles.at((position,)))

        shape = self._shape(row(ir.ZERO))
        if not layout.shape:
            shape = (self._width(handles.shape, lambda i: self._field(row(*i), LIST_LENGTH)),)
        buffer = self._buffer((layout.dtype, "elements"))

        def at(index: ir.Index) -> ir.Expr:
            start = self._field(row(index[0]), LIST_START)
            return ir.Load(buffer, (sizes.add(start, _flat(index[1:], shape)),))

        column = Array((*handles.shape, *shape), layout.dtype, at)
        return Table(layouts.Block(layout.dtype, len(shape)), (column,))

    def _width(self, shape: ir.Index, length: Callable[[ir.Index], ir.Expr]) -> ir.Expr:
        """The `length` that all the rows have to have."""
        b, index = self.b, tuple(self.b.program.variable("i") for _ in shape)
        width = b.let("width", length((ir.ZERO,) * len(shape)))
        unlike = ir.Op("not_equal", (length(index), width), ir.BOOL)
        is_ragged = b.let("is_ragged", ir.Reduce("or", index, shape, unlike, ir.BOOL))
        return b.data_symbol("width", ir.Op("ensure", (width, sizes.negate(is_ragged)), ir.INT))

    @staticmethod
    def _row_at(
        kind: ListKind, rule: Callable[[ir.Index], ir.Expr]
    ) -> Callable[[ir.Index], Pooled]:
        return lambda index: Pooled(kind, rule(index))

    def _position(self, listed: Pooled, index: ir.Expr) -> ir.Expr:
        position = ir.Op("checked_index", (index, self.length(listed)), ir.INT)
        is_single = len(layouts.columns(listed.kind.item)) == 1
        return position if is_single else self.b.let("index", position)

    def item(self, listed: Pooled, index: ir.Expr) -> Value:
        if listed.kind.is_dict:
            _refuse_other(listed.kind)
        if listed.kind.item is None:
            raise Unreachable("a list is read before anything is put in it")
        listed = Pooled(listed.kind, self.b.snapshot("row", listed.handle))
        if listed.kind.record and sizes.constant(index) is None:
            # It is taken to pick among the first numbers, as of a row that ends in its label.
            numbers = tuple(takewhile(lambda part: isinstance(part, Scalar), self._parts(listed)))
            if numbers:
                at = self.b.let("index", scalars.in_range(index, 0, len(numbers) - 1))
                return indexing.from_sequence(self.b, numbers, Scalar(at))
        if record := listed.kind.record:
            return self.opened(self._parts(listed)[self._place_in(record, index)])
        places = self._places(listed, self._position(listed, index))
        return self.opened(tables.read(listed.kind.item, places))

    def admitted(self, kind: ListKind, item: Value, may_be_zeros: bool = False) -> Value:
        """If the pool cannot hold such an item, go back and keep these lists out of it."""
        item = self._stored(item)
        try:
            fits = kind.admit(tables.layout_of(item))
        except Unsupported:
            fits = False
        is_filler = isinstance(item, Scalar) and kind.item == layouts.Word()
        if not fits or (is_filler and not (may_be_zeros or item == NUMBER_0)):
            kind.root.is_refused = True
            raise Rewind
        if isinstance(item, Scalar) and is_filler:
            self.b.require(sizes.equal(item.expr, ir.ZERO), "a list of words is given a number")
            return Word(ir.Const(ZERO_AS_WORD))
        return item

    def _put(self, listed: Pooled, position: ir.Expr, item: Value) -> None:
        assert listed.kind.item is not None
        lists.store_item(self.b, listed.kind.item, self._places(listed, position), item)

    def store(self, listed: Pooled, index: ir.Expr, item: Value) -> None:
        if record := listed.kind.record:
            listed = self.rooted("record", listed)
            parts = self._parts(listed)
            parts[self._place_in(record, index)] = self._stored(item)
            self._put(listed, ir.ZERO, self.admitted(listed.kind, Mixed(parts)))
            listed.kind.root.is_changed = True
            return
        item, listed.kind.root.is_changed = self.admitted(listed.kind, item), True
        listed = Pooled(listed.kind, self.b.snapshot("row", listed.handle))
        self._put(listed, self._position(listed, index), item)

    def resize(self, listed: Pooled, length: ir.Expr) -> None:
        """To no more than its room."""
        if listed.kind.record:
            raise Unsupported("a list of items of different kinds changes its length")
        listed.kind.root.is_changed = listed.kind.root.is_resized = True
        self._set(self._field(listed, LIST_LENGTH), length)

    def drop_first(self, listed: Pooled) -> None:
        """Of a list that has been checked to have an item."""
        step = self.b.let("step", sizes.smaller(self.length(listed), ir.ONE))
        self._set(self._field(listed, LIST_START), sizes.add(self._field(listed, LIST_START), step))
        self._set(
            self._field(listed, LIST_ROOM), sizes.subtract(self._field(listed, LIST_ROOM), step)
        )
        self.resize(listed, sizes.subtract(self.length(listed), step))

    def append(self, listed: Pooled, item: Value) -> None:
        b, item = self.b, self.admitted(listed.kind, item)
        self.growing |= {listed.kind} if listed.handle not in self._made else set()
        length, start = b.let("length", self.length(listed)), self._field(listed, LIST_START)
        with b.nested() as moving:
            old = self._columns(listed.kind, b.let("start", start), length)
            self._set(start, self._managed("more_room", listed.handle))
            new = self._columns(listed.kind, b.let("start", start), length)
            with self.each(length) as at:
                for source, target in zip(old, new, strict=True):
                    self._set(target.at((at,)), source.at((at,)))  # type: ignore[arg-type]
        b.emit(ir.If, sizes.equal(length, self._field(listed, LIST_ROOM)), tuple(moving))
        self._put(listed, length, item)
        self.resize(listed, sizes.add(length, ir.ONE))

    @contextmanager
    def each(self, length: ir.Expr) -> Iterator[ir.Var]:
        counter = self.b.program.variable("i")
        with self.b.nested(repeats=True) as body:
            yield counter
        self.b.emit(ir.For, counter, ir.ZERO, length, tuple(body))

    def new(self, kind: ListKind, length: ir.Expr) -> Pooled:
        return Pooled(kind, self._new(length, None in layouts.pool_columns(kind.item)))

    def _new(self, length: ir.Expr, has_links: bool) -> ir.Var:
        root = self._root()
        self._set(root, self._managed("new_list", length, ir.Const(int(has_links))))
        self._made.add(made := self.b.let("made", root))
        return made

    def copy(
        self, items: Listed | ListOf, kind: ListKind, change: Callable[[Value], Value]
    ) -> Pooled:
        """A new list, of what `change` makes of each item."""
        if isinstance(items, ListOf):
            items, change = ListOf(self._stored(change(item)) for item in items), lambda item: item
            if kind.record or _are_unlike(items):
                whole = self.admitted(kind, Mixed(items))
                self._put(made := self.new(kind, ir.ONE), ir.ZERO, whole)
                return made
        length = self.b.snapshot("length", tables.length(items))
        made = self.new(kind, length)

        if isinstance(items, ListOf):
            kind.root.length = kind.root.length or len(items)
            for position, item in enumerate(items):
                self._put(made, ir.Const(position), self.admitted(kind, change(item)))
        else:
            with self.each(length) as at:
                self._put(made, at, self.admitted(kind, change(tables.item(items, at)), True))
        return made

    def require_tree(self, listed: Pooled, stamp: ir.Var | None = None) -> None:
        """That no list is in it twice."""
        if not isinstance(layout := listed.kind.item, Handle):
            parts = [*layouts.parts(layout)][bool(listed.kind.record) :]
            if not all(map(layouts.is_own_copy, parts)):
                raise Unsupported("a deep copy of a list of objects is not compiled")
            return
        if stamp is None:
            last = self._word(list_pool.AT_STAMP)
            self._set(last, stamp := self.b.let("stamp", sizes.subtract(last, ir.ONE)))
        with self.each(self.b.let("length", self.length(listed))) as at:
            row = Pooled(layout.kind, self.b.let("row", self._places(listed, at)[0].at(())))
            seen = self._field(row, list_pool.LIST_NEXT)
            self.b.require(ir.Op("not_equal", (seen, stamp), ir.BOOL), "a row is in a list twice")
            self._set(seen, stamp)
            self.require_tree(row, stamp)
