"""One of the caller's dicts, subscripted by a key that the code computes.

Its values are a list, and a grid over its keys gives each key's place in that list. So the keys are
integers, characters, words or tuples of those, and a key that is new makes the call fall back.
"""

from dataclasses import replace

from ports import facts, ir
from ports.front import layouts, scalars, tables
from ports.front.assumptions import Rewind
from ports.front.builder import PROLOGUE
from ports.front.inputs import Inputs
from ports.front.values import (
    Character,
    Outer,
    Scalar,
    Table,
    Text,
    Unsupported,
    Value,
    Word,
    describe,
)
from ports.ir import folds, paths, sizes
from ports.ir.program import Input

FEWEST_CELLS = 16  # from which a dict with tuples for keys is taken for a grid, that does not grow


def is_dict(value: Value) -> bool:
    return isinstance(value, Outer) and value.facts.type_name == "builtins.dict"


def is_grid(mapping: Outer, key: Value) -> bool:
    return isinstance(key, tuple) and (mapping.facts.shape or (0,))[0] >= FEWEST_CELLS


def values_of(inputs: Inputs, mapping: Outer) -> Table:
    if mapping.path not in inputs.assumed.looked_up:  # so that literal keys take this way too
        inputs.assumed.looked_up.add(mapping.path)
        raise Rewind
    path, held = paths.Values(mapping.path), [*mapping.facts.items.values()]
    if path not in inputs.known:
        layout = layouts.of_captured(held, inputs.catalogue.item_layout)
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


def place_of(inputs: Inputs, mapping: Outer, key: Value) -> ir.Expr:
    """Among the values, or -1."""
    b = inputs.b
    values_of(inputs, mapping)
    kinds, numbers = zip(*(_number(inputs, part) for part in _parts(key)), strict=True)
    spec = kinds if type(key) is tuple else kinds[0]
    if (mapping.path, spec) not in inputs.key_grids:
        inputs.key_grids[mapping.path, spec] = _grid(inputs, mapping, spec, len(kinds))
    grid, lowest = inputs.key_grids[mapping.path, spec]
    own = [b.snapshot("key", number) for number in numbers]
    within = (
        sizes.all_of(sizes.at_most(low, number), sizes.below(number, sizes.add(low, size)))
        for number, low, size in zip(own, lowest, grid.shape, strict=True)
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
    return scalars.choose(sizes.at_most(ir.ZERO, place), item, default)


def _parts(key: Value) -> tuple[Value, ...]:
    return key if type(key) is tuple and key else (key,)


def _number(inputs: Inputs, part: Value) -> tuple[str, ir.Expr]:
    if isinstance(part, Text):
        inputs.make_room(layouts.Word(), part)
    match inputs.as_word(part):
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
