"""Lists held in columns: reading an item out of them, and storing one in them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from ports import ir
from ports.front import arrays, layouts, scalars
from ports.front.builder import Builder
from ports.front.layouts import Block, Group, Layout, Number, OrNone, Reference, Rows, places_of
from ports.front.values import (
    NONE,
    Array,
    Element,
    Instance,
    ListOf,
    Masked,
    MaskedRows,
    Maybe,
    Mixed,
    Outer,
    Pooled,
    PooledArray,
    Record,
    Scalar,
    Table,
    Text,
    Unsupported,
    Value,
    Word,
    describe,
    is_list,
)
from ports.ir import sizes, walk
from ports.runtime.kernel_lists import LARGEST_ITEM
from ports.runtime.list_pool import MOST_LISTS

Listed = Array | Table
ANY_ITEM = ir.Var("<item>")
_SMALL_STEP = 2**8  # from LARGEST_ITEM, no run is long enough for the 2**54 steps to overflow


def listed(layout: Layout, columns: Sequence[Array], source: Outer | None = None) -> Listed:
    """The list whose items, of that layout, lie along the first axis of each column."""
    number = layouts.leaf(layout)
    if isinstance(number, Number) and layouts.is_plain(layout) and columns[0].base:
        columns[0].base.list_of = "python" if number.python else "numpy"
        return columns[0]
    return Table(layout, tuple(columns), source)


def columns_of(items: Listed) -> tuple[Array, ...]:
    return items.columns if isinstance(items, Table) else (items,)


def length(items: Listed | ListOf) -> ir.Expr:
    return ir.Const(len(items)) if isinstance(items, tuple) else columns_of(items)[0].shape[0]


def item_layout(items: Listed | ListOf) -> Layout:
    if isinstance(items, Table):
        return items.layout
    if isinstance(items, tuple):
        return common_layout([layout_of(item) for item in items])
    layout: Layout = Number(items.dtype, items.list_of == "python")
    for _ in items.shape[1:]:
        layout = Rows(layout)
    return layout


def common_layout(found: Sequence[Layout]) -> Layout:
    def either(one: Layout, two: Layout) -> Layout:
        if (layout := layouts.either(one, two)) is None:
            raise Unsupported("a list comes to hold items of different kinds")
        return layout

    if not found:
        raise Unsupported("a list that is always empty is used")
    return reduce(either, found)


def layout_of(value: Value) -> Layout:
    """The layout that `value` has as an item."""
    match value:
        case Scalar():
            return Number(value.dtype, value.python, value.varying is not None)
        case Array() | Table() if is_list(value):
            return Rows(item_layout(value))
        case Array():
            return Block(value.dtype, value.rank)
        case Element(family):
            return Reference(family)
        case Word():
            return layouts.Word()
        case PooledArray(layout):
            return layout
        case Pooled(kind):
            return layouts.Handle(kind)
        case Instance(classes, fields) if layouts.CLASS in fields:
            return Group(tuple(map(layout_of, fields.values())), classes, tuple(fields))
        case Mixed():
            return Group(tuple(map(layout_of, value)), list)
        case Record(entries) if entries:
            return Group(tuple(map(layout_of, entries.values())), layouts.Keys(tuple(entries)))
        case Maybe():
            return OrNone(layout_of(value.value))
        case tuple() if value and type(value) in (tuple, ListOf):
            parts = tuple(map(layout_of, value))
            alike = isinstance(value, ListOf) and len(set(parts)) == 1
            return Rows(parts[0]) if alike else Group(parts, type(value))
        case _ if value == NONE:
            return OrNone(None)
    raise Unsupported(f"a list holds {describe(value)}, which kernels cannot")


def item(items: Listed, position: ir.Expr) -> Value:
    """`position` is known to be in range."""
    rows = [arrays.row(column, position) for column in columns_of(items)]
    return read(item_layout(items), rows)


def first_rows(column: Array, count: ir.Expr) -> Array:
    """A view whose length is plainly no more than the column's, so that room for it can be made."""
    count = sizes.larger(sizes.smaller(count, column.shape[0]), ir.ZERO)
    host = column.host and ir.Subscript(column.host, (ir.Span(None, count),))
    return replace(column, shape=(count, *column.shape[1:]), host=host)


def read(layout: Layout | None, places: Sequence[Array]) -> Value:
    """`places` has the item's own part of each column."""
    if getattr(layout, "ragged", False):
        places = [first_rows(place, places[0].at(())) for place in places[1:]]
    match layout:
        case Number(_, python, varies):
            return Scalar(places[0].at(()), python, places[1].at(()) if varies else None)
        case Block(text=text):
            return Text(places[0]) if text else places[0]
        case Rows(inner):
            return listed(inner, places)
        case Group(kind=type() as kind):
            return kind(read(*pair) for pair in places_of(layout, places))
        case Group(_, tuple(classes), names):
            parts = (read(*pair) for pair in places_of(layout, places))
            return Instance(classes, dict(zip(names, parts, strict=True)))
        case Group(kind=layouts.Keys(keys)):
            parts = (read(*pair) for pair in places_of(layout, places))
            return Record(dict(zip(keys, parts, strict=True)))
        case Reference(family):
            return Element(family, places[0].at(()))
        case layouts.Word():
            return Word(places[0].at(()))
        case layouts.Handle() | layouts.Stored():
            handle = places[0].at(())
            if not (isinstance(handle, ir.Load) and handle.buffer.is_reserve):
                # After a failed check it may be any number, and must still be in bounds.
                handle = ir.Op("bitwise_and", (handle, ir.Const(MOST_LISTS - 1)), ir.INT)
            if isinstance(layout, layouts.Stored):
                return PooledArray(layout, handle)
            return Pooled(layout.kind, handle)
        case OrNone(inner) if inner:
            return Maybe(read(inner, places[1:]), places[0].at(()))
    return NONE


def shapes(layout: Layout | None, value: Value) -> list[ir.Index | None]:
    """The room that `value` takes up in each column. None where it takes none."""
    lengths: list[ir.Index | None] = [()] * getattr(layout, "ragged", False)
    match layout, value:
        case Block(), Array(shape):
            return [*lengths, shape]
        case Rows(inner), Array() | Table() | ListOf():
            sample = value[0] if isinstance(value, tuple) else item(value, ANY_ITEM)
            rooms = shapes(inner, sample)
            return lengths + [None if room is None else (length(value), *room) for room in rooms]
        case Group(parts), Record(entries):
            return shapes(Group(parts), tuple(entries.values()))
        case Group(parts), tuple():
            return [room for pair in zip(parts, value, strict=True) for room in shapes(*pair)]
        case Group(parts, _, names), Instance(_, fields):
            return shapes(Group(parts), tuple(fields[name] for name in names))
        case OrNone(inner), _:
            return [(), *shapes(inner, value.value if isinstance(value, Maybe) else value)]
    return [None if rank else () for _, rank in layouts.columns(layout)]


def store(b: Builder, layout: Layout | None, places: Sequence[Array], value: Value) -> None:
    """The inverse of `read`."""
    match layout, value:
        case Number(dtype, python, varies), Scalar():
            if varies:
                scalars.require_exact(b, value, held_as=dtype)
                _store_element(b, places[1], value.type_code)
            number = scalars.convert(value, dtype)
            if (dtype, python) == (ir.INT, True):
                number = _without_overflow(b, places[0].at(()), number)
            _store_element(b, places[0], number)
        case Block(), Array():
            (place,) = _sized(b, layout, places, value.shape[0])
            b.extend(arrays.stores(b, place, value))
        case Rows(inner), Array() | Table() | ListOf():
            store_items(b, inner, _sized(b, layout, places, length(value)), value)
        case Group(), tuple():
            for (part, own), member in zip(places_of(layout, places), value, strict=True):
                store(b, part, own, member)
        case Group(parts), Record(entries):
            store(b, Group(parts), places, tuple(entries.values()))
        case Group(parts, _, names), Instance(_, fields):
            store(b, Group(parts), places, tuple(fields[name] for name in names))
        case (Reference(), Element(_, code)) | (layouts.Word(), Word(code)):
            _store_element(b, places[0], code)
        case (layouts.Handle(), Pooled(_, handle)) | (layouts.Stored(), PooledArray(_, handle)):
            _store_element(b, places[0], handle)
        case OrNone(inner), _:
            given = value.given if isinstance(value, Maybe) else ir.Const(value != NONE, ir.BOOL)
            _store_element(b, places[0], given)
            if value != NONE:
                store(b, inner, places[1:], value.value if isinstance(value, Maybe) else value)
        case _:
            raise Unsupported(f"{describe(value)} does not fit among the list's other items")


def store_items(
    b: Builder,
    layout: Layout,
    columns: Sequence[Array],
    items: Listed | ListOf,
    start: ir.Expr = ir.ZERO,
) -> None:
    def store_at(position: ir.Expr, value: Value) -> None:
        store(b, layout, [arrays.row(c, sizes.add(start, position)) for c in columns], value)

    if isinstance(items, tuple):
        for position, value in enumerate(items):
            store_at(ir.Const(position), value)
        return
    counter = b.program.variable("i")
    with b.nested() as body:
        store_at(counter, item(items, counter))
    b.extend(walk.array_loops([counter], (length(items),), tuple(body), b.origin))


def _sized(
    b: Builder, layout: Block | Rows, places: Sequence[Array], count: ir.Expr
) -> Sequence[Array]:
    if not layout.ragged:
        return places
    _store_element(b, places[0], count)
    return places[1:]


def without_limits(expr: ir.Expr) -> ir.Expr:
    """Where no list is counted in, one may hold any integer, such as `sys.maxsize`."""
    match expr:
        case ir.Op("in_range", (value, ir.Const(low), ir.Const(high))) if (
            -low == high == LARGEST_ITEM
        ):
            return value
    return expr


def _without_overflow(b: Builder, place: Any, value: ir.Expr) -> ir.Expr:
    """A list's integers are kept far from overflow, so that threads can count in it unchecked."""
    match value:
        case ir.Op("checked_add", (old, step)) if (
            old == place
            and scalars.magnitude(b, step) <= _SMALL_STEP
            and not place.buffer.is_reserve
        ):
            b.program.counts_in_lists = True
            return ir.Op("wrapping_add", (old, step), ir.INT)
    is_safe = scalars.magnitude(b, value) <= LARGEST_ITEM
    is_item = isinstance(value, ir.Load) and value.buffer.list_of == "python"
    return value if is_safe or is_item else scalars.in_range(value, -LARGEST_ITEM, LARGEST_ITEM)


def _store_element(b: Builder, place: Array, value: ir.Expr) -> None:
    element = place.at(())
    assert isinstance(element, ir.Load)
    b.emit(ir.Store, element.buffer, element.index, value)


def arrays_in(value: Value) -> list[Array]:
    """The arrays and lists that `value` is, or holds."""
    match value:
        case Array():
            return [value]
        case Masked() | MaskedRows():
            return [value.values, value.mask]
        case Text(codes):
            return [codes]
        case Table():
            return [*value.columns]
        case Maybe():
            return arrays_in(value.value)
        case Record() | Instance():
            return arrays_in(tuple(value.fields.values()))
        case tuple():
            return [array for part in value for array in arrays_in(part)]
    return []
