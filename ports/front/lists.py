"""Python's lists. One of plain numbers is held as an array, and any other as a `Table`."""

from collections.abc import Sequence
from dataclasses import replace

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
)
from ports.ir import sizes, walk


class Misfit(Unsupported):
    """A list is given a number of another type than it was made for."""

    def __init__(self, number: Number) -> None:
        super().__init__("a list comes to hold numbers of another type; use a NumPy array")
        self.number = number


def _new(
    b: Builder, layout: Layout, count: ir.Expr, rooms: Sequence[ir.Index | None]
) -> list[Array]:
    if None in rooms:
        raise Unsupported("a list holds None among its arrays")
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
        if found != rooms[0] and (b.in_loop or None in (*found, *rooms[0])):
            raise Unsupported("lists are joined whose items may differ in their lengths")
        for one, two in zip(found, rooms[0], strict=True):
            b.require(
                sizes.all_of(*map(sizes.equal, one or (), two or ())), "items differ in shape"
            )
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
        return shallow_copy(b, part)
    return tables.item(items, _position(b, items, key))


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
    if isinstance(key, Slice):
        raise Unsupported("a slice of a list is assigned to")
    position = _position(b, items, key)
    places = [arrays.row(column, position) for column in tables.columns_of(items)]
    store_number(b, tables.item_layout(items), places, value)


def store_number(b: Builder, layout: Layout, places: Sequence[Array], value: Value) -> None:
    if not (isinstance(layout, Number) and isinstance(value, Scalar)):
        raise Unsupported("an item of a list is replaced, and is not a single number")
    number = Number(value.dtype, value.python, value.varying is not None)
    if layouts.either_number(layout, number) != layout or not (layout.varies or layout == number):
        raise Misfit(number)
    for place in places:
        arrays.writable(b, place)
    if layout.varies and value.type_code == ir.Const(NUMPY_TYPE):
        # No code is higher, and threads can take the higher of two at the same time.
        value = replace(value, varying=ir.Op("max", (places[1].at(()), value.type_code), ir.INT))
    elif layout.varies and places[1].base in {load.buffer for load in walk.loads(value.expr)}:
        value = replace(value, expr=b.let("value", value.expr))
    tables.store(b, layout, places, value)


def number_layout(value: Value) -> Number | None:
    """For a list of numbers, or of lists of them."""
    if value == () or not (is_list(value) or isinstance(value, ListOf)):
        return None
    try:
        found = layouts.leaf(tables.item_layout(value))
    except Unsupported:
        return None
    return found if isinstance(found, Number) else None


def with_room_for(b: Builder, items: Listed | ListOf, number: Number) -> Listed:
    """A new list, in a form in which its numbers can be replaced by such a `number`."""
    layout = tables.item_layout(items)
    wider = layouts.with_leaf(layout, tables.common_layout([layouts.leaf(layout), number]))
    return (
        items
        if wider == layout and not isinstance(items, tuple)
        else copied(b, items, layout=wider)
    )
