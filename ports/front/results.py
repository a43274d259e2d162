"""What the port hands back, with the types that the original would give it."""

from collections.abc import Iterator

from ports import ir
from ports.front import arrays, layouts, library
from ports.front.builder import Builder
from ports.front.layouts import Group
from ports.front.values import (
    Array,
    ListOf,
    MaskedRows,
    Maybe,
    Named,
    Record,
    Static,
    Table,
    Unsupported,
    Value,
)
from ports.ir import paths


def handed_back(b: Builder, value: Value) -> ir.Expr:
    match value:
        case Array(base=ir.Buffer() as base) if value.list_of or not value.whole:
            given = b.program.with_aliases({base}) & _inputs(b)
            if base in given or (given and not value.whole):
                raise Unsupported(
                    "the result is part of an argument, or an argument that is a list"
                )
            for other in sorted(given, key=lambda buffer: buffer.name):
                is_new = ir.Distinct(ir.Whole(base), ir.Whole(other))
                b.emit(ir.Require, is_new, "the result is one of the caller's lists")
            if value.list_of:
                own_types = ir.Keyword("python", ir.Const(value.list_of == "python", ir.BOOL))
                return ir.Call("runtime", "as_list", (arrays.on_host(b, value),), (own_types,))
        case Table(layout, columns, None):
            held = tuple(arrays.on_host(b, column) for column in columns)
            return ir.Call("runtime", "from_columns", (ir.Object(layouts.spelled(layout)), *held))
        case Maybe(inner, given):
            return ir.Op("select", (given, handed_back(b, inner), ir.NONE), ir.OBJECT)
        case Record(fields):
            pairs = [(Static(key), item) for key, item in fields.items()]
            parts = tuple(handed_back(b, part) for pair in pairs for part in pair)
            return ir.Pack(parts, "dict")
        case MaskedRows():
            return handed_back(b, arrays.numeric(b, value))
        case Named():
            raise Unsupported("a named tuple or an object that is made here is handed back")
        case tuple():
            items = tuple(handed_back(b, item) for item in value)
            return ir.Pack(items, "list" if isinstance(value, ListOf) else "tuple")
    return library.boxed(b, value)


def _inputs(b: Builder) -> set[ir.Buffer]:
    holders = {item.holder for item in b.program.inputs if isinstance(item.holder, ir.Buffer)}
    return holders | b.input_columns


def changes_to(b: Builder, table: Table) -> Iterator[tuple[paths.Path, ir.Expr]]:
    """The assignments that bring the numbers in one of the caller's lists up to date."""
    assert table.source is not None
    path, layout = table.source.path, table.layout
    places = {paths.Column(path): (layout, table.columns)}
    if isinstance(layout, Group):
        parts = zip(layout.names, layouts.places_of(layout, table.columns), strict=False)
        places = {paths.Column(path, name): (p, tuple(c)) for name, (p, c) in parts}
    for target, (part, columns) in places.items():
        if any(column.base in b.sharing.writes for column in columns):
            yield target, handed_back(b, Table(part, columns))
