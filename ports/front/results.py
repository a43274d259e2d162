"""What the port hands back, with the types that the original would give it."""

from collections.abc import Iterator

from ports import ir
from ports.front import arrays, layouts, library, lookups, pictures, sheets, tables
from ports.front.builder import Builder
from ports.front.heap import Heap
from ports.front.values import (
    NONE,
    Array,
    Element,
    Instance,
    Keyed,
    Library,
    LibraryObject,
    ListOf,
    MaskedRows,
    Maybe,
    Named,
    Outer,
    Pooled,
    Record,
    Static,
    Table,
    Unsupported,
    Value,
    Word,
    describe,
    is_list,
)
from ports.front.variables import Variables
from ports.ir import paths

Assignment = tuple[paths.Path, ir.Expr]


def handed_back(variables: Variables, value: Value) -> ir.Expr:
    return _on_host(variables.inputs.heap, variables.by_value(value, leaves=True))


def _on_host(heap: Heap, value: Value) -> ir.Expr:
    b = heap.b
    b.sharing.lists_leave |= _holds_arrays(value)
    if is_list(value):
        b.sharing.rows_leave |= layouts.Rows in map(type, layouts.parts(tables.item_layout(value)))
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
            objects = (ir.Keyword("objects", heap.table),) if layouts.needs_objects(layout) else ()
            spelled = ir.Object(layouts.spelled(layout))
            return ir.Call("runtime", "from_columns", (spelled, *held), objects)
        case Keyed(site, type_name, default):
            if isinstance(site, paths.Path) or type_name == "builtins.set":
                raise Unsupported(f"{describe(value)} that gains keys is handed back")
            default = ListOf() if default == Library("builtins.list") else default
            made_of = (
                Static(type_name),
                NONE if default is None else default,
                *lookups.contents(b, value),
            )
            return ir.Call("runtime", "as_dict", tuple(_on_host(heap, part) for part in made_of))
        case Element() | Word() | Pooled():
            return heap.handed_back(value)
        case Instance(_, attributes):
            own: dict[object, Value] = {n: v for n, v in attributes.items() if n != layouts.CLASS}
            return heap.handed_back(value, _on_host(heap, Record(own)))
        case Maybe(inner, given):
            return ir.Op("select", (given, _on_host(heap, inner), ir.NONE), ir.OBJECT)
        case Record(fields):
            pairs = [(Static(key), item) for key, item in fields.items()]
            parts = tuple(_on_host(heap, part) for pair in pairs for part in pair)
            return ir.Pack(parts, "dict")
        case MaskedRows():
            return _on_host(heap, arrays.numeric(b, value))
        case LibraryObject((Static(str(made_by)), *members)) if value.fields[0] == "__class__":
            # A copy of a solver's path, which is a view of far more room than it needed.
            copies = (Array(m.shape, m.dtype, m.at) if isinstance(m, Array) else m for m in members)
            contents = Record(dict(zip(value.fields[1:], copies, strict=True)))
            return ir.Call("np", made_by, (_on_host(heap, contents),))
        case Named():
            raise Unsupported("a named tuple that is made here is handed back")
        case tuple():
            items = tuple(_on_host(heap, item) for item in value)
            return ir.Pack(items, "list" if isinstance(value, ListOf) else "tuple")
    return library.boxed(b, value)


def _holds_arrays(value: Value) -> bool:
    """Whether it is a list that does."""
    if isinstance(value, Table):
        return any(isinstance(part, layouts.Block) for part in layouts.parts(value.layout))
    return isinstance(value, ListOf) and bool(tables.arrays_in(value))


def _inputs(b: Builder) -> set[ir.Buffer]:
    holders = {item.holder for item in b.program.inputs if isinstance(item.holder, ir.Buffer)}
    return holders | b.input_columns


def later_assignments(variables: Variables) -> Iterator[Assignment]:
    """What the entry does to the caller's objects and lists, once all has gone well."""
    inputs, writes = variables.inputs, variables.b.sharing.writes
    # Those that exist already come first.
    keys = [*variables.assumptions.attributes, *variables.first_assigned, *variables.state]
    assigned = {key.path: key for key in keys if key.path and key in variables.state}
    for path in variables.assumptions.adopted:
        if assigned.keys() & {*paths.parts(path)}:
            raise Unsupported(f"`{path}` is changed, and is also replaced")
    for path, key in assigned.items():
        is_new = key not in variables.assumptions.attributes
        if is_new and isinstance(path, paths.Item) and path.owner in inputs.listed_dicts:
            raise Unsupported(f"`{path.owner}` gains a key, and its keys are listed")
        yield path, handed_back(variables, variables.read(key))
    for path, items in inputs.extended.items():
        if path in inputs.known or path in assigned:
            raise Unsupported(f"`{path}` is appended to, and is also read or replaced")
        yield paths.Tail(path), items
    changed = {*inputs.extended}
    for table in inputs.tables:
        if table.source and any(column.base in writes for column in table.columns):
            changed.add(table.source.path)
            own = Table(table.layout, table.columns)
            yield paths.Column(table.source.path), handed_back(variables, own)
    yield from pictures.changes(inputs)
    yield from sheets.changes(inputs)
    inputs.settle_objects()
    written = variables.b.program.with_aliases({*writes})
    others = [
        (Outer(item.path, item.facts), item.path in changed or item.holder in written)
        for item in variables.b.program.inputs
        if item.facts.type_name in ("numpy.ndarray", layouts.LIST)
        or (item.facts.kind == "mapping" and variables.assumptions.pools_dicts)
    ]
    yield from inputs.heap.finish(others).items()
