"""Python's lists. One of plain numbers is held as an array, and any other as a `Table`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ports import ir
from ports.front import arrays, indexing, layouts, tables
from ports.front.builder import Builder
from ports.front.layouts import Layout, Number
from ports.front.tables import Listed
from ports.front.values import (
    NUMPY_TYPE,
    Array,
    ListOf,
    Scalar,
    Slice,
    Table,
    Unsupported,
    Value,
    is_list,
    literal,
)
from ports.ir import sizes, walk

LONGEST_WRITTEN_OUT = 8
Holder = TypeVar("Holder")


class Misfit(Unsupported):
    """A list or a field is given an item of another type than it was made for."""

    def __init__(self, layout: Layout) -> None:
        super().__init__("a list or an attribute comes to hold values of another type")
        self.layout = layout


def _new(
    b: Builder, layout: Layout, count: ir.Expr, rooms: Sequence[ir.Index | None]
) -> list[Array]:
    if None in rooms:
        raise Unsupported("a list holds None among its arrays")
    if any(tables.ANY_ITEM in walk.variables(*room or ()) for room in rooms):
        raise Unsupported("a list of rows of different lengths is copied")
    kinds = zip(layouts.columns(layout), rooms, strict=True)
    return [arrays.allocate(b, "list", dtype, (count, *(room or ()))) for (dtype, _), room in kinds]


def repeated(b: Builder, item: Value, count: ir.Expr) -> Listed:
    """A new list of `count` copies of a number, or of a list."""
    layout = tables.layout_of(item)
    count = b.checked_size(count, sizes.at_most(ir.ZERO, count), "a length is negative")
    columns = _new(b, layout, count, tables.shapes(layout, item))
    counter = b.program.variable("i")
    with b.nested() as body:
        tables.store(b, layout, [arrays.row(column, counter) for column in columns], item)
    b.extend(walk.array_loops([counter], (count,), tuple(body), b.origin))
    return tables.listed(layout, columns)


def copied(b: Builder, *parts: Listed | ListOf, layout: Layout | None = None) -> Listed:
    """A new list with the items of all the parts."""
    layout = layout or tables.common_layout([tables.item_layout(part) for part in parts])
    shapes = [tables.shapes(layouts.Rows(layout), part) for part in parts]
    rooms = [[room and tuple(map(b.canonical, room[1:])) for room in found] for found in shapes]
    for found in rooms[1:]:
        for one, two in zip(found, rooms[0], strict=True):
            same, reason = (
                sizes.all_of(*map(sizes.equal, one or (), two or ())),
                "items differ in shape",
            )
            # Only a guard will do in a loop, where a kernel would run on.
            if one != two and (
                None in (one, two) or (b.in_loop and not b.assume(same, reason, True))
            ):
                raise Unsupported("lists are joined whose items may differ in their lengths")
            b.require(same, reason)
    starts: list[ir.Expr] = [ir.ZERO]
    for part in parts:
        starts.append(sizes.add(starts[-1], tables.length(part)))
    columns = _new(b, layout, starts.pop(), rooms[0])
    for part, start in zip(parts, starts, strict=True):
        tables.store_items(b, layout, columns, part, start)
    return tables.listed(layout, columns)


def shallow_copy(b: Builder, *parts: Listed | ListOf) -> Listed:
    """As Python copies a list: rows and arrays stay shared, so they may not change any more."""
    copy = copied(b, *parts)
    if layouts.Rows in map(type, layouts.parts(tables.item_layout(copy))):
        b.note_rows(tables.arrays_in(parts))
        held = [s for part in parts for s in b.sharing.stands_for(*tables.arrays_in(part))]
        b.sharing.has_copied_rows |= len({*held}) < len(held)
    if any(rank for _, rank in layouts.columns(tables.item_layout(copy))):
        sources = {array.base for part in parts for array in tables.arrays_in(part) if array.base}
        for column in tables.columns_of(copy):
            assert column.base is not None
            b.sharing.copied(column.base, {column.base, *sources}, b.origin)
    return copy


def joined(
    b: Builder, first: Listed | ListOf, second: Listed | ListOf, in_place: bool = False
) -> Listed | ListOf:
    """`first + second`. With `in_place`, nothing else refers to `second`."""
    if isinstance(first, tuple) and isinstance(second, tuple):
        return ListOf((*first, *second))
    parts = [part for part in (first, second) if part != ()]
    return second if in_place and parts == [second] else shallow_copy(b, *parts)


def equally_long(columns: Sequence[Array]) -> list[Array]:
    """Columns from the host each have a variable for what is one length."""
    return [replace(column, shape=(columns[0].shape[0], *column.shape[1:])) for column in columns]


def read(b: Builder, items: Listed, key: Value) -> Value:
    if isinstance(key, Slice):
        columns = [arrays.dense(b, indexing.read(b, c, key)) for c in tables.columns_of(items)]
        part = replace(items, columns=tuple(columns)) if isinstance(items, Table) else columns[0]
        if isinstance(part, Table) and not tables.columns_of(items)[0].base:
            return replace(part, source=None)  # of numbers that count up, and take no memory
        return shallow_copy(b, part)
    return tables.item(items, _position(b, items, key))


def written_out(b: Builder, items: Listed, count: int) -> ListOf:
    """Item by item, for a list that is taken to be as long as one that the code spells out."""
    b.require(sizes.equal(tables.length(items), ir.Const(count)), "a list has another length")
    return ListOf(read(b, items, literal(position)) for position in range(count))


def as_captured(b: Builder, items: Listed) -> Listed | ListOf:
    """Item by item, if it was short in the captured call. It then has to keep that length."""
    count = b.estimate(tables.length(items))
    if not 0 < count <= LONGEST_WRITTEN_OUT:
        return items
    if is_list(items):
        return written_out(b, items, count)
    assert isinstance(items, Array)
    b.require(sizes.equal(items.shape[0], ir.Const(count)), "an array has another length")
    return ListOf(indexing.read(b, items, literal(position)) for position in range(count))


def _position(b: Builder, items: Listed, key: Value) -> ir.Expr:
    """A row may be empty where its column is not, so a failed check still reads in bounds."""
    count = tables.length(items)
    if not b.is_affine(count):
        for column in tables.columns_of(items):
            for size in column.base.shape if column.base else ():
                b.require(sizes.below(ir.ZERO, size), "an empty list is indexed")
    position = indexing.position(b, indexing.integer(key, "a list's index"), count)
    return (
        position if isinstance(tables.item_layout(items), Number) else b.snapshot("index", position)
    )


def write(b: Builder, items: Listed, key: Value, value: Value) -> None:
    position = _position(b, items, key)
    places = [arrays.row(column, position) for column in tables.columns_of(items)]
    store_item(b, tables.item_layout(items), places, value)


def store_item(b: Builder, layout: Layout, places: Sequence[Array], value: Value) -> None:
    given = tables.layout_of(value)
    is_text = isinstance(layout, layouts.Block) and layout.text
    if not (layouts.is_flat(given) and (layouts.is_flat(layout) or is_text)):
        raise Unsupported("an item of a list is replaced, and holds an array or a list")
    if not (layouts.holds(layout, given) and all(place.base for place in places)):
        raise Misfit(given)
    for place in places:
        arrays.writable(b, place)
    if not (isinstance(layout, Number) and isinstance(value, Scalar)):
        pass
    elif layout.varies and value.type_code == ir.Const(NUMPY_TYPE):
        # No code is higher, and threads can take the higher of two at the same time.
        value = replace(value, varying=ir.Op("max", (places[1].at(()), value.type_code), ir.INT))
    elif layout.varies and places[1].base in {load.buffer for load in walk.loads(value.expr)}:
        value = replace(value, expr=b.let("value", value.expr))
    tables.store(b, layout, places, value)


def flat_layout(value: Value) -> Layout | None:
    """For a list, or a list of lists, whose items are a few numbers each."""
    if value == () or not (is_list(value) or isinstance(value, ListOf)):
        return None
    try:
        found = layouts.leaf(tables.item_layout(value))
    except Unsupported:
        return None
    return found if layouts.is_flat(found) else None


def holders(values: Mapping[Holder, Value], held: Sequence[Value]) -> list[Holder]:
    """Those of `values` that are the lists in which the `held` ones lie."""
    columns = [array for value in held for array in tables.arrays_in(value)]
    bases = {column.base for column in columns if column.base}
    own = {name: tables.columns_of(one) for name, one in values.items() if is_list(one)}
    return [name for name in own if any(c.base in bases or c in columns for c in own[name])]


def with_room_for(b: Builder, items: Listed | ListOf, item: Layout) -> Listed:
    """A new list, in a form in which its items can be replaced by such an `item`."""
    layout = tables.item_layout(items)
    wider = layouts.with_leaf(layout, tables.common_layout([layouts.leaf(layout), item]))
    is_stored = not isinstance(items, tuple) and all(c.base for c in tables.columns_of(items))
    return items if wider == layout and is_stored else copied(b, items, layout=wider)  # type: ignore[return-value]
