"""What a name, an attribute, a subscript or an operator gives, once its operands are values."""

import ast
import builtins
import cmath
import math
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from ports import ir, ops
from ports.front import (
    arrays,
    comparisons,
    data_frames,
    formatting,
    frame_matrices,
    frames,
    grids,
    growing_arrays,
    indexing,
    instances,
    layouts,
    lists,
    lookups,
    module_globals,
    numpy_calls,
    pictures,
    reductions,
    row_masks,
    scalars,
    series_calls,
    simplify,
    strings,
    tables,
)
from ports.front.context import Context
from ports.front.inputs import LONGEST_SEQUENCE
from ports.front.values import (
    NONE,
    Array,
    Character,
    Column,
    Container,
    Element,
    Instance,
    Items,
    Keyed,
    Library,
    LibraryObject,
    ListOf,
    Made,
    Masked,
    MaskedRows,
    Maybe,
    Named,
    NeedsConstant,
    Opaque,
    Outer,
    Pandas,
    Picture,
    Pooled,
    Range,
    Record,
    Scalar,
    Slice,
    Static,
    Table,
    Text,
    Unsupported,
    Value,
    Word,
    ZeroDim,
    classes_of,
    describe,
    is_list,
    literal,
    number,
)
from ports.front.variable_types import path_key
from ports.ir import paths, sizes
from ports.ops import python, shape

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "power",
    ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
    ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "invert",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip
_RESTATED_WITH: dict[str, Any] = {
    "<can index>": python.can_index, "<can divide>": python.can_divide,  # see `handlers`
    "<as shown>": python.as_shown,  # see `outline.output`
    growing_arrays.COPY: shape.own_copy, growing_arrays.JOIN: shape.with_pieces,
}  # fmt: skip
_MODULES: dict[str, Any] = {
    "numpy": np,
    "math": math,
    "cmath": cmath,
    "sys.float_info": sys.float_info,
}
_MODULES["sys"] = SimpleNamespace(maxsize=sys.maxsize)


def present(cx: Context, value: Value) -> Value:
    """For a use on which None would raise, and that needs an array's rows side by side."""
    if isinstance(value, MaskedRows | ZeroDim):
        return arrays.numeric(cx.b, value)
    if isinstance(value, Container):
        return cx.variables.contents(value)
    if isinstance(value, Pooled):
        return cx.variables.pool.view(value)
    if isinstance(value, LibraryObject):
        raise Unsupported("a library's object is used in a way that is not compiled")
    if not isinstance(value, Maybe):
        return data_frames.adopted(cx.variables, value)
    return present(cx, given) if isinstance(given := not_none(cx, value), Pooled) else given


def not_none(cx: Context, value: Value) -> Value:
    if not isinstance(value, Maybe):
        return value
    cx.b.require(value.given, "None is used as a value")
    return value.value


def as_key(cx: Context, value: Value) -> Value:
    value = present(cx, value)
    return tuple(as_key(cx, part) for part in value) if type(value) is tuple else value


def unpacked(cx: Context, value: Value, count: int | None = None) -> Sequence[Value]:
    value = present(cx, value)
    if isinstance(value, Pandas):
        value = tuple(value.unpacked())
    if isinstance(value, Element):
        value = _as_tuple(cx, value) or value
    if isinstance(value, Array | Table) and count is not None:
        fits = sizes.equal(tables.length(value), ir.Const(count))
        cx.b.require(fits, "unpacking does not fit")
        return [subscript(cx, value, literal(at)) for at in range(count)]
    if isinstance(value, Items) and count is not None:
        fits = sizes.equal(sizes.subtract(value.stop, value.start), ir.Const(count))
        cx.b.require(fits, "unpacking does not fit")
        last = sizes.larger(sizes.subtract(value.stop, ir.ONE), value.start)
        return [
            value.item(sizes.smaller(sizes.add(value.start, ir.Const(at)), last))
            for at in range(count)
        ]
    if not isinstance(value, tuple) or count not in (None, len(value)):
        raise Unsupported(f"{describe(value)} cannot be unpacked here")
    return value


def _as_tuple(cx: Context, element: Element) -> tuple[Value, ...]:
    """A named tuple's items."""
    first = cx.variables.inputs.catalogue.samples(element.family)[:1]
    return tuple(attribute(cx, element, name) for sample in first for name in sample.fields)


def variable(cx: Context, name: str) -> Value:
    frame = cx.frame.holder(name)
    if name in frame.local_names:
        return cx.variables.read(frame.key(name))
    if name in simplify.MADE_BY:
        return Library(simplify.MADE_BY[name])
    if name in _RESTATED_WITH:
        return frames.op_value(_RESTATED_WITH[name], cx.b.origin)
    if frame.called_at and (own := frames.op_global(frame, name)):
        return own
    if key := module_globals.shared_key(cx, frame, name):
        return module_globals.read(cx.variables, key)
    if name in frame.outer:
        return cx.variables.inputs.resolve(module_globals.outer(cx, frame, name))
    if hasattr(builtins, name):
        return Library(f"builtins.{name}")
    raise Unsupported(f"`{name}` was not captured")


def attribute(cx: Context, owner: Value, name: str) -> Value:
    if isinstance(getattr(owner, "value", owner), Pooled):
        return Library(name, receiver=cx.variables.kept("listed", not_none(cx, owner)))
    if name in cx.variables.assumptions.of_classes and (
        classes_of(owner := not_none(cx, owner))
        or (isinstance(owner, Outer) and owner.facts.kind == "class")
    ):
        owner = instances.holder_of(cx, owner, name)
    if isinstance(owner, MaskedRows) and row_masks.reduction_of(ops.array_method(name)):
        return Library(name, receiver=owner)
    if isinstance(owner, LibraryObject):
        if name not in owner.fields:
            raise Unsupported(f"`{name}` of a library's object is not compiled")
        return owner[owner.fields.index(name)]
    match owner := present(cx, owner):
        case Static(np.finfo() | np.iinfo() as limits):
            return numpy_calls.limit_of(limits, name)
        case Static(np.dtype() as dtype) if name == "kind":
            return Static(dtype.kind)
        case Keyed():
            return Library(name, receiver=owner)
        case Outer() if owner.facts.kind == "mapping" or lookups.is_set(owner):
            return Library(name, receiver=owner)
        case Element() | Made() | Instance():
            return instances.attribute(cx, owner, name)
        case Pandas():
            return owner.attribute(name)
        case Picture():
            return pictures.attribute(cx.variables.inputs, owner, name)
        case Named() if name in owner.fields:
            return owner[owner.fields.index(name)]
        case Named() if member := instances.member(cx, owner, name):
            return member
        case Outer() if name == layouts.CLASS:
            return instances.class_of(cx, owner)
        case Outer():
            key = path_key(paths.Attribute(owner.path, name))
            return (
                cx.variables.read(key)
                if key in cx.variables.state
                else cx.variables.inputs.member(owner, name)
            )
        case Library("pylab" | "matplotlib.pylab", None) if home := _home_of_pylabs(name):
            return attribute(cx, Library(home), name)
        case Library(module, None):
            found = import_module(module) if module == "scipy.constants" else _MODULES.get(module)
            known: Any = getattr(found, name, ...)
            if isinstance(known, float) or (module, name) == ("sys", "maxsize"):
                return literal(known)
            return NONE if known is None else Library(f"{module}.{name}")
        case Word() if ops.find(f"builtins.str.{name}"):
            return Library(name, receiver=Text(strings.codes(cx.b, owner), is_built=True))
        case Opaque() | Character() | Text() | Static(str()):
            return Library(name, receiver=owner)
        case _ if isinstance(owner, tuple | Record) or is_list(owner):
            return Library(name, receiver=owner)
        case Scalar() | Array() | Masked():
            return numpy_calls.attribute(cx.b, owner, name)
    raise Unsupported(f"`{name}` of {describe(owner)} is not compiled")


def _home_of_pylabs(name: str) -> str | None:
    """`pylab` imports all of these modules, and then puts some of Python's own names back."""
    homes = (np.linalg, np.random, np.fft, np)
    found = [home.__name__ for home in homes if name in home.__all__]
    is_plain = len(found) == 1 and not hasattr(builtins, name)
    return found[0] if is_plain else None


def subscript(cx: Context, owner: Value, key: Value) -> Value:
    is_bool = isinstance(key, Scalar) and key.python and key.dtype == ir.BOOL
    if is_bool and (isinstance(owner, Pooled | tuple) or is_list(owner)):
        key = Scalar(scalars.cast(number(key).expr, ir.INT), python=True)
    if isinstance(owner, Pooled) and isinstance(key, Scalar):
        return cx.variables.pool.item(owner, indexing.integer(key, "a list's index"))
    if isinstance(owner, Pooled) and owner.kind.item is None and isinstance(key, Slice):
        return ListOf()
    if rows := row_masks.read(cx.b, owner, key):
        return rows
    owner, key = present(cx, owner), present(cx, key)
    match owner, key:
        case Pandas(), _:
            return owner.subscript(key)
        case Array(list_of=str()) | Table(), _:
            return lists.read(cx.b, owner, key)
        case Array() | Masked(), _:
            return indexing.read(cx.b, owner, cx.variables.pool.as_rows(key))
        case Scalar(python=False), ():
            return owner
        case tuple(), Scalar(ir.Var() | ir.Op() | ir.Load()):
            words = tuple(map(cx.variables.inputs.as_word, owner))
            return indexing.from_sequence(cx.b, words, key)
        case tuple(), _:
            return indexing.from_sequence(cx.b, owner, key)
        case Items(start, stop, item), Scalar() if cx.frame.called_at or isinstance(
            owner, Range | Column
        ):
            count = sizes.subtract(stop, start)
            at = indexing.position(cx.b, indexing.integer(key, "an index"), count)
            return item(sizes.add(start, at))
        case Opaque() | Text() | Character() | Static(str()) | Word(), _:
            return strings.character(cx.b, owner, key)
        case Library("numpy.mgrid"), _:
            return grids.grid(cx.b, key)
        case Library("numpy.ogrid"), _:
            return grids.open_grid(cx.b, key)
        case Library("numpy.r_" | "numpy.c_" as name), _:
            return grids.joined(cx.b, key, by_columns=name == "numpy.c_")
        case Library("numpy.s_"), _:
            return key
        case Outer() | Record(), _ if isinstance(owner, Record) or owner.facts.kind == "mapping":
            return entry(cx, owner, key)
        case Element(), Static(str(word)) if not classes_of(owner):
            return cx.variables.inputs.heap.read(owner, word)
        case Element(), _ if items := _as_tuple(cx, owner):
            return indexing.from_sequence(cx.b, items, key)
        case Picture(is_access=True), _:
            return pictures.read(cx.variables.inputs, owner, key)
    raise Unsupported(f"{describe(owner)} is subscripted by {describe(key)}")


def entry(cx: Context, mapping: Outer | Record, key: Value, default: Value | None = None) -> Value:
    inputs, known = cx.variables.inputs, literal_key(cx, mapping, key)
    if isinstance(mapping, Outer):
        if known is None and lookups.is_dict(mapping):
            if isinstance(key, Scalar) and inputs.has_layers(mapping):
                inputs.as_numeral(key)
            return lookups.read(inputs, mapping, key, default)
        if (assigned := path_key(paths.Item(mapping.path, known))) in cx.variables.state:
            return cx.variables.read(assigned)
        return inputs.item(mapping, known, default)
    if known is None:
        return _computed_entry(cx, mapping, cx.variables.kept("key", key), default)
    if (found := mapping.fields.get(known, default)) is None:
        raise Unsupported(f"this raises KeyError: {known!r}")
    return found


def dict_view(cx: Context, mapping: Outer | Record, name: str) -> Value:
    """Its `keys`, `values` or `items`. With a few words for keys, it is taken item by item."""
    inputs = cx.variables.inputs
    if isinstance(mapping, Record):
        keys = [*map(constant, mapping.fields)]
    elif mapping.path not in inputs.assumed.looked_up and (words := inputs.words_of(mapping)):
        keys = [*map(constant, words)]
    else:
        values = lookups.values_of(inputs, mapping)
        return lookups.view_of(name, lookups.keys_of(inputs, mapping), values)
    if name == "keys":
        return tuple(keys)
    pairs = tuple((key, entry(cx, mapping, key)) for key in keys)
    return pairs if name == "items" else tuple(value for _, value in pairs)


def constant(known: object) -> Value:
    return literal(known) if isinstance(known, int | float) else Static(known)


def literal_key(cx: Context, mapping: Outer | Record, key: Value) -> object:
    """None for one that has to be looked up when the port runs."""
    if isinstance(mapping, Outer) and mapping.path in cx.variables.assumptions.looked_up:
        return None
    match key:
        case Static(known) | Scalar(ir.Const(known)):
            return known
    return None


def _computed_entry(cx: Context, mapping: Record, key: Value, default: Value | None) -> Value:
    keys = map(constant, mapping.fields)
    tests = [comparisons.equal(cx.variables.inputs, key, each) for each in keys]
    if default is None:
        cx.b.require(sizes.any_of(*tests), "a key is not in its dict")
    if any(map(tables.arrays_in, mapping.fields.values())):
        cx.variables.inputs.as_numeral(key)
        raise NeedsConstant("a dict of arrays is subscripted by a variable")
    options = (*mapping.fields.values(), *(() if default is None else [default]))
    position: ir.Expr = ir.Const(len(options) - 1)
    for at, test in enumerate(tests[: len(options) - 1]):
        position = sizes.select(test, ir.Const(at), position)
    return subscript(cx, options, Scalar(position))


def operate(cx: Context, op: ast.AST, *operands: Value) -> Value:
    if type(op) in OPERATORS and (
        rows := row_masks.elementwise(cx.b, partial(operate, cx, op), operands)
    ):
        return rows
    operands = tuple(present(cx, operand) for operand in operands)
    if any(isinstance(operand, Array) and not is_list(operand) for operand in operands):
        operands = tuple(map(cx.variables.pool.as_rows, operands))
    if type(op) in OPERATORS and any(isinstance(operand, Pandas) for operand in operands):
        return series_calls.elementwise(cx.b, OPERATORS[type(op)], *operands)
    if isinstance(op, ast.MatMult) and any(isinstance(operand, Pandas) for operand in operands):
        return frame_matrices.product(cx.b, *operands)
    if isinstance(op, ast.MatMult):
        return reductions.matmul(cx.b, *operands)
    if isinstance(op, ast.Mod) and isinstance(operands[0], Static):
        return formatting.interpolated(cx.b, operands[0], operands[1])
    true_arrays = [v for v in operands if isinstance(v, Array | Masked) and not is_list(v)]
    if true_arrays or all(isinstance(operand, Scalar) for operand in operands):
        return arrays.apply(cx.b, OPERATORS[type(op)], *operands, operator=True)
    match op, operands:
        case ast.Mult(), (ListOf((Static(None),)), Scalar() as count) if (
            layers := cx.variables.inputs.as_layer_count(count)
        ):
            return ListOf([NONE] * layers)
        case ast.Mult(), (ListOf((item,)), Scalar() as count) if not tables.arrays_in(item):
            if isinstance(item := cx.variables.as_item(item), ListOf):
                raise Unsupported("a list holds one row many times")
            length = cx.b.size("length", indexing.integer(count, "a list's length"))
            return lists.repeated(cx.b, item, length)
        case ast.Mult(), (ListOf() as items, Scalar(ir.Const(int(times)))) if (
            all(isinstance(item, Scalar | Static) for item in items)
            and len(items) * times <= LONGEST_SEQUENCE
        ):
            cx.b.has_lists = True
            return ListOf(items * times)
        case ast.Add(), (Static(str(start)), Static(str(end))):
            return Static(start + end)
        case ast.Add(), (first, second) if all(map(strings.has_characters, operands)):
            return strings.joined(cx.b, first, second)  # type: ignore[arg-type]
        case ast.Add(), (tuple() as first, tuple() as second) if type(first) is type(second):
            return (ListOf if isinstance(first, ListOf) else tuple)((*first, *second))
        case ast.Add(), (first, second) if all(
            is_list(v) or isinstance(v, ListOf) for v in operands
        ):
            return lists.joined(cx.b, first, second)  # type: ignore[arg-type]
    kinds = " and ".join(map(describe, operands))
    raise Unsupported(f"arithmetic on {kinds} is not compiled")
