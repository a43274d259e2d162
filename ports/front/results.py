"""Host code for what the port hands back, with the types that the original would give it."""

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


def handed_back(b: Builder, value: Value) -> ir.Py:
    match value:
        case Array(base=ir.Buffer() as base) if value.list_of or not value.whole:
            given = b.program.with_aliases({base}) & _inputs(b)
            if base in given or (given and not value.whole):
                raise Unsupported(
                    "the result is part of an argument, or an argument that is a list"
                )
            for other in sorted(given, key=lambda buffer: buffer.name):
                is_new = ir.Py("{} is not {}", (base, other), ir.BOOL)
                b.emit(ir.Require, is_new, "the result is one of the caller's lists")
        case Table(layout, columns, None):
            held = tuple(arrays.on_host(b, column) for column in columns)
            slots = ", ".join("{}" for _ in held)
            return ir.Py(f"from_columns({layouts.spelled(layout)}, {slots})", held)
        case Maybe(inner, given):
            return ir.Py("({} if {} else None)", (handed_back(b, inner), given))
        case Record(fields):
            pairs = [(Static(key), item) for key, item in fields.items()]
            parts = tuple(handed_back(b, part) for pair in pairs for part in pair)
            return ir.Py("{{" + ", ".join("{}: {}" for _ in pairs) + "}}", parts)
        case MaskedRows():
            return handed_back(b, arrays.numeric(b, value))
        case Named():
            raise Unsupported("a named tuple or an object that is made here is handed back")
        case tuple():
            slots = ", ".join("{}" for _ in value)
            text = (
                f"[{slots}]" if isinstance(value, ListOf) else f"({slots}{',' * (len(value) == 1)})"
            )
            return ir.Py(text, tuple(handed_back(b, item) for item in value))
    return library.spelled(b, value, handing_back=True)


def _inputs(b: Builder) -> set[ir.Buffer]:
    holders = {item.holder for item in b.program.inputs if isinstance(item.holder, ir.Buffer)}
    return holders | b.input_columns


def changes_to(b: Builder, table: Table) -> Iterator[tuple[str, ir.Py]]:
    """The assignments that bring the numbers in one of the caller's lists up to date."""
    assert table.source is not None
    path, layout = table.source.path, table.layout
    places = {f"ItemsOfList({path})[:]": (layout, table.columns)}
    if isinstance(layout, Group):
        parts = zip(layout.names, layouts.places_of(layout, table.columns), strict=False)
        places = {f"ItemsOfList({path}, {name!r})[:]": (p, tuple(c)) for name, (p, c) in parts}
    for target, (part, columns) in places.items():
        if any(column.base in b.sharing.writes for column in columns):
            yield target, handed_back(b, Table(part, columns))
