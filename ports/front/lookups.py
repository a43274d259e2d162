"""One of the caller's dicts, subscripted by a key that the code computes.

Its values are a list, and a grid over its keys gives each key's place in that list. So the keys are
integers, characters, words or tuples of those. One that gains keys is left to `hashing`.
"""

from dataclasses import replace

from ports import facts, ir
from ports.front import layouts, lists, scalars, tables
from ports.front.assumptions import Rewind
from ports.front.builder import PROLOGUE, Builder
from ports.front.inputs import Inputs
from ports.front.layouts import Layout
from ports.front.tables import Listed
from ports.front.values import (
    NONE,
    Character,
    DictView,
    Keyed,
    Outer,
    Scalar,
    Table,
    Text,
    Unsupported,
    Value,
    Word,
    describe,
    whole,
)
from ports.ir import folds, paths, sizes
from ports.ir.program import Input
from ports.ops import hashing

FEWEST_CELLS = 16  # from which a dict with tuples for keys is taken for a grid, that does not grow
VIEWS = ("keys", "values", "items")
_SETS = ("builtins.set", "builtins.frozenset")


def is_dict(value: Value) -> bool:
    return isinstance(value, Outer) and value.facts.type_name == "builtins.dict"


def is_set(value: Value) -> bool:
    return isinstance(value, Outer) and value.facts.type_name in _SETS


def is_grid(mapping: Outer, key: Value) -> bool:
    return isinstance(key, tuple) and (mapping.facts.shape or (0,))[0] >= FEWEST_CELLS


def values_of(inputs: Inputs, mapping: Outer) -> Table:
    if mapping.path not in inputs.assumed.looked_up:  # so that literal keys take this way too
        inputs.assumed.looked_up.add(mapping.path)
        raise Rewind
    path, held = paths.Values(mapping.path), [*mapping.facts.items.values()]
    if path not in inputs.known:
        layout = inputs.heap.pool.captured(path, held, inputs.catalogue.item_layout)
        if layout is None:
            raise Unsupported(f"the values of `{mapping.path}` cannot be held in arrays")
        items = {str(position): value for position, value in enumerate(held)}
        listed = Outer(
            path, replace(mapping.facts, kind="sequence", type_name="builtins.list", items=items)
        )
        inputs.known[path] = inputs.table(
            listed, inputs.heap.with_room(layouts.as_field(layout), path)
        )
    table = inputs.known[path]
    assert isinstance(table, Table)
    return table


def given_list(inputs: Inputs, path: paths.Path, mapping: facts.Value, layout: Layout) -> Listed:
    """The keys or the values of one of the caller's dicts or sets, of which there may be none."""
    b, items = inputs.b, inputs.b.program.variable("given", ir.OBJECT)
    type_name = "builtins.tuple" if isinstance(path, paths.Keys) else "builtins.list"
    b.program.inputs.append(
        Input(path, facts.Value("sequence", type_name, shape=mapping.shape), items)
    )
    inputs.heap.note_given(layout)
    objects = inputs.heap.table if layouts.needs_objects(layout) else ir.NONE
    spelled, hints = ir.Object(layouts.spelled(layout)), [(mapping.shape or (0,))[0] or None]
    made = ir.Call("runtime", "flat_columns", (ir.XP, spelled, items, objects))
    buffers = [b.host_buffer("given", own, hints, PROLOGUE) for own, _ in layouts.columns(layout)]
    columns = made if buffers[1:] else ir.Subscript(made, (ir.ZERO,))
    b.emit(ir.Host, tuple(buffers), columns, depth=PROLOGUE)
    for buffer in buffers:
        b.read_shape(buffer, PROLOGUE)
    return tables.listed(layout, lists.equally_long([*map(whole, buffers)]))


def keys_of(inputs: Inputs, mapping: Outer) -> Listed:
    path = paths.Keys(mapping.path, -1)
    if path not in inputs.known:
        try:
            found = [*map(layouts.of_key, mapping.facts.items)]
        except (ValueError, SyntaxError):
            raise Unsupported(f"the keys of `{mapping.path}` cannot be held in arrays") from None
        inputs.known[path] = given_list(inputs, path, mapping.facts, tables.common_layout(found))
    return inputs.known[path]  # type: ignore[return-value]


def view_of(name: str, keys: Listed, values: Listed) -> DictView:
    """What a dict's `keys`, `values` or `items` gives."""

    def item(at: ir.Expr) -> Value:
        pair = tables.item(keys, at), tables.item(values, at)
        return pair if name == "items" else pair[name == "values"]

    return DictView(ir.ZERO, sizes.smaller(tables.length(keys), tables.length(values)), item)


def size(keyed: Keyed) -> ir.Expr:
    state = (keyed.part("state").at((ir.Const(at),)) for at in (hashing.USED, hashing.REMOVED))
    return sizes.subtract(*state) if keyed.table else ir.ZERO


def count(b: Builder, keyed: Keyed) -> Scalar:
    return Scalar(b.snapshot("length", size(keyed)), True)


def contents(b: Builder, keyed: Keyed) -> tuple[Listed, ...]:
    """Its keys, and then its values unless it is a set."""
    if keyed.table is None:
        raise Unsupported(f"{describe(keyed)} is read before any key is put in it")
    length = b.size("length", count(b, keyed).expr)
    return tuple(
        tables.listed(
            tables.item_layout(part),
            [tables.first_rows(c, length) for c in tables.columns_of(part)],
        )
        for part in map(keyed.part, ("keys", "values"))
        if part != NONE
    )


def key_numbers(inputs: Inputs, key: Value) -> tuple[object, ir.Index]:
    """Its kind, or a tuple of its parts' kinds, and a number for each."""
    if isinstance(key, Text) and key.is_built and (length := sizes.constant(key.codes.shape[0])):
        codes = (scalars.cast(key.codes.at((ir.Const(at),)), ir.INT) for at in range(length))
        return ("letter",) * length, tuple(codes)
    if type(key) is not tuple or not key:
        kind, number = _number(inputs, key)
        return kind, (number,)
    kinds, numbers = zip(*(key_numbers(inputs, part) for part in key), strict=True)
    return kinds, sum(numbers, ())


def place_of(inputs: Inputs, mapping: Outer, key: Value) -> ir.Expr:
    """Among the values, or -1."""
    b = inputs.b
    if is_dict(mapping) and not mapping.facts.items:
        inputs.assumed.adopt(mapping.path, mapping.facts)
    if is_dict(mapping):
        values_of(inputs, mapping)
    spec, numbers = key_numbers(inputs, key)
    if isinstance(spec, tuple) and not all(isinstance(kind, str) for kind in spec):
        inputs.assumed.adopt(mapping.path, mapping.facts)  # a grid has no place for it
    if (mapping.path, spec) not in inputs.key_grids:
        inputs.key_grids[mapping.path, spec] = _grid(inputs, mapping, spec, len(numbers))
    grid, lowest = inputs.key_grids[mapping.path, spec]
    own = [b.snapshot("key", number) for number in numbers]
    within = (
        sizes.all_of(sizes.at_most(low, number), sizes.below(number, sizes.add(low, span)))
        for number, low, span in zip(own, lowest, grid.shape, strict=True)
    )
    place = ir.Load(grid, tuple(map(sizes.subtract, own, lowest)))
    return b.let("place", ir.Op("select", (sizes.all_of(*within), place, ir.Const(-1)), ir.INT))


def has(inputs: Inputs, mapping: Outer, key: Value) -> ir.Expr:
    return sizes.at_most(ir.ZERO, place_of(inputs, mapping, key))


def existing_place(inputs: Inputs, mapping: Outer, key: Value) -> Scalar:
    place = place_of(inputs, mapping, key)
    inputs.b.require(sizes.at_most(ir.ZERO, place), "a key is not in its dict")
    return Scalar(place, python=True)


def read(inputs: Inputs, mapping: Outer, key: Value, default: Value | None = None) -> Value:
    table = values_of(inputs, mapping)
    place = place_of(inputs, mapping, key) if default else existing_place(inputs, mapping, key).expr
    item = tables.item(table, inputs.b.let("index", sizes.larger(place, ir.ZERO)))
    if default is None:
        return item
    if not (isinstance(item, Scalar) and isinstance(default, Scalar)):
        raise Unsupported("`get` with a computed key is compiled only for numbers")
    return scalars.choose(inputs.b, sizes.at_most(ir.ZERO, place), item, default)


def _number(inputs: Inputs, part: Value) -> tuple[str, ir.Expr]:
    if isinstance(part, Text) and not part.is_built:
        inputs.make_room(layouts.Word(), part)
    match part if isinstance(part, Character) else inputs.as_word(part):
        case Scalar() as number if folds.is_integer(number.dtype) or number.dtype == ir.BOOL:
            return "integer", scalars.convert(number, ir.INT)
        case Character(code):
            return "character", scalars.cast(code, ir.INT)
        case Word(code):
            return "word", code
    raise Unsupported(f"a dict is subscripted by {describe(part)}")


def _grid(inputs: Inputs, mapping: Outer, spec: object, rank: int) -> tuple[ir.Buffer, ir.Index]:
    b, name = inputs.b, str(mapping.path).removeprefix("self.")
    keys = b.program.variable(f"{name}_keys", ir.OBJECT)
    described = facts.Value("sequence", "builtins.tuple", shape=mapping.facts.shape)
    b.program.inputs.append(Input(paths.Keys(mapping.path, len(inputs.key_grids)), described, keys))
    grid = b.host_buffer(f"{name}_places", ir.INT, [None] * rank, PROLOGUE)
    lowest = tuple(b.program.variable(f"{name}_lowest") for _ in range(rank))
    words = (inputs.heap.table,) if "word" in repr(spec) else ()
    made = ir.Call("runtime", "key_grid", (ir.XP, keys, ir.Object(spec), *words))
    b.emit(ir.Host, (grid, *lowest), made, depth=PROLOGUE)
    b.read_shape(grid, PROLOGUE)
    return grid, lowest
