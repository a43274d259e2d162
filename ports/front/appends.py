"""What one statement appends to a list, however deep in its loops and branches.

Each `append` leaves a mark. Once the whole statement is lowered, the marks become stores:

- Where each iteration can have a place of its own, it does, and the loops stay independent. If only
  some places are used, those are gathered afterwards.
- Otherwise a counter gives the next place, which keeps the loops in order.
- Large arrays that are appended now and then go to a list on the host.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from ports import ir
from ports.front import arrays, layouts, lists, sites, tables
from ports.front.builder import TOP_LEVEL, Builder
from ports.front.layouts import Block, Layout, Rows
from ports.front.sites import Site
from ports.front.tables import Listed
from ports.front.values import Array, ListOf, Scalar, Unsupported, Value, is_list, parts_of, whole
from ports.ir import sizes, walk

MOST_UNCOUNTED = 2**24  # items from loops of unknown length; one more, and the call falls back
LARGE_ITEM = 256  # elements, from which room is not set aside for an item that may never come

Earlier = Listed | ListOf


class Appends:
    def __init__(self, b: Builder, name: str, earlier: Earlier, depth: int = -1) -> None:
        self.b, self.name, self.earlier = b, name, earlier
        self.statements = b.scopes[depth].statements
        self.start = len(self.statements)
        self.shrinks = 0  # in how many places
        self.values: dict[ir.Statement, Value] = {}  # by their marks

    def append(self, value: Value) -> None:
        mark = ir.Op("append", (self.b.program.variable("<mark>"),), ir.BOOL)
        self.b.emit(ir.Evaluate, mark)
        self.values[self.b.scopes[-1].statements[-1]] = value
        arrays_held = {a.base for a in tables.arrays_in(value) if a.base}
        self.b.note_rows(tables.arrays_in(tuple(filter(is_list, parts_of(value)))))
        self.b.sharing.frozen |= arrays_held
        self.b.sharing.appended |= arrays_held

    def _is_mark(self, statement: ir.Statement) -> bool:
        return isinstance(statement, ir.Evaluate) and statement in self.values

    def finished(self) -> Earlier:
        """The whole list, after the statement."""
        found = list(sites.find(self.statements[self.start :], self._is_mark))
        if all(site.always and not site.loops for site in found):
            self._replace_marks(lambda site: None, found)
            return lists.joined(self.b, self.earlier, ListOf(self.values.values()))
        self._split_before(self._is_mark)
        return lists.joined(self.b, self.earlier, self._gathered(found), in_place=True)

    def _split_before(self, is_first: Callable[[ir.Statement], bool]) -> None:
        """Set aside the statements that need the columns, so that those can be made first."""
        for statement in self.statements[self.start :]:
            if any(map(is_first, walk.statements([statement]))):
                break
            self.start += 1
        self.later = tuple(self.statements[self.start :])
        self.varying = walk.varying(self.later)
        del self.statements[self.start :]

    def _gathered(self, found: list[Site]) -> Listed:
        b = self.b
        layout = tables.common_layout([self._layout_at(site) for site in found])
        rooms = self._rooms(layout, found)
        boxes = [sites.box(b, site, self.varying) for site in found]
        regular = all(sites.is_regular(site, self.varying) for site in found)
        if rooms is None or (
            not regular
            and max(map(self._size, rooms)) >= LARGE_ITEM
            and not self._is_ragged(layout)
        ):
            return self._on_host(found)
        one_nest = len({tuple(map(id, site.loops)) for site in found}) == 1
        if one_nest and boxes[0] is not None and (regular or not b.in_loop):
            return self._in_places(layout, rooms, found, boxes[0], regular)
        capacity, depth, is_reserve = self._capacity(found, ir.ZERO, layout)
        columns = self._columns(layout, rooms, (capacity,), depth)
        for column in columns:
            column.base.is_reserve = is_reserve  # type: ignore[union-attr]
        count = b.let(f"len({self.name})", ir.ZERO)
        return self._counted(layout, columns, count, found)

    def _size(self, room: ir.Index) -> int:
        return self.b.estimate(sizes.product(room))

    @staticmethod
    def _is_ragged(layout: Layout) -> bool:
        return isinstance(layout, Rows) and layout.ragged

    def _layout_at(self, site: Site) -> Layout:
        value = self.values[site.statement]
        layout = tables.layout_of(value)
        if isinstance(layout, Rows | Block) and (room := tables.shapes(layout, value)[0]):
            known = sites.limit(self.b, room[0], site, self.varying) is not None
            return replace(layout, ragged=known and not sites.is_steady(room[0], self.varying))
        return layout

    def _rooms(self, layout: Layout, found: list[Site]) -> list[ir.Index] | None:
        """The shape that one item has in each column, if that is known before the loops."""
        rooms: dict[int, ir.Index] = {}
        for site in found:
            for at, shape in enumerate(tables.shapes(layout, self.values[site.statement])):
                if shape is None:
                    continue
                room = tuple(map(self.b.canonical, shape))
                if room and getattr(layout, "ragged", False):
                    room = (sites.limit(self.b, room[0], site, self.varying) or room[0], *room[1:])
                steady = all(sites.is_steady(size, self.varying) for size in room)
                if not steady or rooms.setdefault(at, room) != room:
                    return None
        return [rooms[at] for at in sorted(rooms)]

    def _columns(
        self, layout: Layout, rooms: Sequence[ir.Index], places: ir.Index, depth: int = -1
    ) -> list[Array]:
        kinds = zip(layouts.columns(layout), rooms, strict=True)
        return [
            arrays.allocate(self.b, self.name, dtype, (*places, *room), depth=depth)
            for (dtype, _), room in kinds
        ]

    def _in_places(
        self, layout: Layout, rooms: list[ir.Index], found: list[Site], box: ir.Index, regular: bool
    ) -> Listed:
        b = self.b
        several = len(found) > 1 or not box
        places = (*box, *[ir.Const(len(found))] * several)
        columns = self._columns(layout, rooms, places)
        used = [] if regular else [arrays.allocate(b, "appended", ir.BOOL, places, ir.FALSE)]

        def store(site: Site) -> None:
            place = (*site.iteration, *[ir.Const(found.index(site))] * several)
            self._store(layout, [_within(column, place) for column in columns], site)
            for mask in used:
                b.emit(ir.Store, mask.base, place, ir.TRUE)

        self._replace_marks(store, found, self.later)
        if regular:
            return tables.listed(layout, [_merged(b, c, len(places)) for c in columns])
        return tables.listed(layout, [arrays.rows_where(b, c, used[0], self.name) for c in columns])

    def _capacity(
        self, found: list[Site], first: ir.Expr, layout: Layout
    ) -> tuple[ir.Expr, int, bool]:
        """With the depth to allocate at, and whether most of that room is only a reserve."""
        boxes = [sites.box(self.b, site, self.varying) for site in found]
        if None in boxes and self.b.in_loop:  # rounds whose lists have no bound take turns in one
            if layouts.is_flat(layout) and isinstance(first, ir.Const):
                return ir.Const(MOST_UNCOUNTED), TOP_LEVEL, True
            raise Unsupported(f"there is no telling how long `{self.name}` gets in each round")
        counts = (ir.Const(MOST_UNCOUNTED) if box is None else sizes.product(box) for box in boxes)
        return reduce(sizes.add, counts, first), -1, None in boxes

    def _counted(
        self, layout: Layout, columns: list[Array], count: ir.Var, found: list[Site]
    ) -> Listed:
        b, capacity = self.b, columns[0].shape[0]

        def store(site: Site) -> None:
            place: ir.Expr = count
            if capacity == ir.Const(MOST_UNCOUNTED) or sites.box(b, site, self.varying) is None:
                place = b.let("place", ir.Op("checked_index", (count, capacity), ir.INT))
            self._store(layout, [arrays.row(column, place) for column in columns], site)
            b.emit(ir.Assign, count, sizes.add(count, ir.ONE))

        self._replace_marks(store, found, self.later)
        if not self.shrinks and all(sites.is_regular(site, self.varying) for site in found):
            return tables.listed(layout, columns)
        total = b.size("length", b.let("length", count))
        return tables.listed(layout, [tables.first_rows(column, total) for column in columns])

    def _on_host(self, found: list[Site]) -> Listed:
        b = self.b
        layout = tables.common_layout([tables.layout_of(self.values[s.statement]) for s in found])
        lengths = (tables.shapes(layout, self.values[site.statement])[0] for site in found)
        if isinstance(layout, Block | Rows) and not all(
            room and sites.is_steady(room[0], self.varying) for room in lengths
        ):
            layout = replace(layout, ragged=True)
        kinds = layouts.columns(layout)
        held = [b.host_object(self.name, ir.Pack(kind="list")) for _ in kinds]

        def store(site: Site) -> None:
            rooms = tables.shapes(layout, self.values[site.statement])
            if None in rooms:
                raise Unsupported(f"`{self.name}` holds None among its arrays")
            parts = self._columns(layout, [room or () for room in rooms], (ir.ONE,))
            self._store(layout, [arrays.row(part, ir.ZERO) for part in parts], site)
            b.sharing.kept_by_host |= {part.base for part in parts if part.base}
            for pieces, part in zip(held, parts, strict=True):
                copy = ir.MethodCall(arrays.on_host(b, part), "copy")
                b.emit(ir.Host, (), ir.MethodCall(pieces, "append", (copy,)), "list.append")

        self._replace_marks(store, found, self.later)
        columns, ragged = [], ir.Const(getattr(layout, "ragged", False), ir.BOOL)
        for pieces, (dtype, rank) in zip(held, kinds, strict=True):
            call = ir.Call(
                "runtime", "stacked", (ir.XP, pieces, ir.Object(dtype), ir.Const(rank + 1), ragged)
            )
            made = arrays.from_host(b, self.name, dtype, rank + 1, call, "numpy.concatenate")
            columns.append(whole(made))
        return tables.listed(layout, lists.equally_long(columns))

    def _store(self, layout: Layout, places: list[Array], site: Site) -> None:
        value = self.values[site.statement]
        tables.store(self.b, layout, places, value)
        made = walk.declared(site.loops[-1].body) if site.loops else set()
        sources = {array.base for array in tables.arrays_in(value) if array.base}
        for place in places if sources else ():
            assert place.base is not None
            self.b.sharing.copied(place.base, sources, self.b.origin)
            if not sources <= made or sources & self.b.program.aliases.keys():
                self.b.sharing.frozen.add(place.base)

    def _replace_marks(
        self, store: Callable[[Site], None], found: list[Site], later: ir.Block = ()
    ) -> None:
        b, origin, stores = self.b, self.b.origin, {}
        for site in found:
            b.origin = site.statement.origin
            with b.nested() as stores[site.statement]:
                store(site)
        b.origin = origin
        b.extend(later)
        self.statements[self.start :] = walk.map_statements(
            tuple(self.statements[self.start :]),
            lambda s: stores.get(s, [s]) if isinstance(s, ir.Evaluate) else [s],
        )


class ReadAppends(Appends):
    """For a list of numbers that the statement also reads, as in `y.append(a * y[-1])`."""

    def __init__(self, b: Builder, name: str, earlier: Earlier, layout: Layout | None) -> None:
        super().__init__(b, name, earlier)
        if any(rank for _, rank in layouts.columns(layout)):
            raise Unsupported(f"`{name}`, a list of arrays or lists, is read while it grows")
        self.layout = layout  # None until the first append shows it
        self.count = b.let(f"len({name})", tables.length(earlier))
        b.mutable.add(self.count)
        self.room = b.program.variable(f"{name}_room")
        self.buffers = [b.buffer(name, dtype, (self.room,)) for dtype, _ in layouts.columns(layout)]
        self.start = len(self.statements)

    def length(self) -> Scalar:
        return Scalar(self.b.snapshot("length", self.count), python=True)

    def so_far(self) -> Earlier:
        """A view of it, for a use that is over before its length changes."""
        if self.layout is None:
            return self.earlier
        length = self.b.size("length", self.length().expr)
        columns = (replace(whole(buffer), shape=(length,), host=None) for buffer in self.buffers)
        return tables.listed(self.layout, [*columns])

    def item(self, index: ir.Expr) -> Value:
        return self._item_at(self._position(index))

    def _position(self, index: ir.Expr) -> ir.Var:
        return self.b.let("index", ir.Op("checked_index", (index, self.count), ir.INT))

    def _item_at(self, at: ir.Expr) -> Value:
        if self.layout is None:
            raise Unsupported(f"`{self.name}` is read before anything is appended to it")
        return tables.read(self.layout, [arrays.row(whole(buffer), at) for buffer in self.buffers])

    def take_out(self, index: ir.Expr, keep: Callable[[Value], Value]) -> Value:
        b, at = self.b, self._position(index)
        item = keep(self._item_at(at))
        self.shorten(sizes.larger(sizes.subtract(self.count, ir.ONE), ir.ZERO))
        if index != ir.Const(-1):
            place = b.program.variable("i")
            later = (sizes.add(place, ir.ONE),)
            moves = (
                ir.Store(c, (place,), ir.Load(c, later), origin=b.origin) for c in self.buffers
            )
            b.emit(ir.For, place, at, self.length().expr, tuple(moves))
        return item

    def shorten(self, length: ir.Expr) -> None:
        self.shrinks += 1
        self.b.emit(ir.Assign, self.count, length)

    def finished(self) -> Earlier:
        b = self.b
        if self.layout is None:
            return self.earlier
        self._split_before(
            lambda s: (
                self._is_mark(s)
                or bool(walk.used_buffers((s,)) & {*self.buffers})
                or self.room in walk.variables(*walk.expressions([s]))
            )
        )
        found = list(sites.find(self.later, self._is_mark))
        first = tables.length(self.earlier)
        capacity, depth, is_reserve = self._capacity(found, first, self.layout)
        b.require(sizes.below(ir.ZERO, capacity), "an empty list is indexed")
        b.emit(ir.Let, self.room, capacity)
        for buffer in self.buffers:
            buffer.shape, buffer.is_reserve = (capacity,), is_reserve
            b.emit(ir.Alloc, buffer, depth=depth)
        columns = [whole(buffer) for buffer in self.buffers]
        tables.store_items(b, self.layout, columns, self.earlier)
        b.mutable.remove(self.count)
        return self._counted(self.layout, columns, self.count, found)


def _within(column: Array, place: ir.Index) -> Array:
    for position in place:
        column = arrays.row(column, position)
    return column


def _merged(b: Builder, column: Array, axes: int) -> Array:
    """With its first `axes` axes as one."""
    if axes == 1:
        return column
    shape = (sizes.product(column.shape[:axes]), *column.shape[axes:])

    def at(index: ir.Index) -> ir.Expr:
        return column.at((*sizes.unflatten(index[0], column.shape[:axes]), *index[1:]))

    host = ir.Reshape(arrays.on_host(b, column), shape)
    return Array(shape, column.dtype, at, column.base, host)
