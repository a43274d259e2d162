"""The code behind `ports.ops.intrinsics`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from ports import ir
from ports.front import arrays, indexing, lists, shaping, strings, values
from ports.front.builder import PROLOGUE, Builder
from ports.front.layouts import CHARACTER
from ports.front.values import (
    Array,
    Character,
    Column,
    LibraryObject,
    ListOf,
    Outer,
    Scalar,
    Static,
    Text,
    Unsupported,
    Value,
    describe,
    known_int,
    literal,
    named,
    whole,
)
from ports.ir import sizes

LONGEST_FIXED = 16


def _record(b: Builder, like: LibraryObject | None = None, /, **fields: Value) -> Value:
    fields = (dict(zip(like.fields, like, strict=True)) if like else {}) | fields
    return named(tuple(fields), LibraryObject)(fields.values())


def _with_fixed_shape(b: Builder, value: Value) -> Array:
    array = arrays.dense(b, value)

    def fixed(size: ir.Expr) -> ir.Expr:
        length = ir.Const(b.estimate(size))
        is_short = b.program.was_captured(size) and b.estimate(size) <= LONGEST_FIXED
        return b.same_size(length, size) if is_short else size

    return replace(array, shape=tuple(map(fixed, array.shape)))


def _constant(b: Builder, value: Value) -> Value:
    if known_int(value, "an axis or a count") > LONGEST_FIXED:
        raise shaping.NotApplicable
    return value


def _attribute_of(b: Builder, owner: LibraryObject, name: Static) -> Value:
    return owner[owner.fields.index(str(name.value))]


def _has_attribute(b: Builder, owner: Outer, name: Static) -> Value:
    return literal(name.value in owner.facts.items)


def _share_memory(b: Builder, first: Value, second: Value) -> Value:
    one, two = ({v.base} if isinstance(v, Array) and v.base else set() for v in (first, second))
    return literal(bool(b.program.with_aliases(one) & two))


def _blend(b: Builder, weights: tuple[Value, ...], rows: Array) -> Value:
    terms = (
        arrays.apply(b, "multiply", weight, indexing.read(b, rows, literal(at)))
        for at, weight in enumerate(weights)
        if weight != literal(0.0)
    )
    return reduce(partial(arrays.apply, b, "add"), terms)


def _runtime_table(b: Builder, name: Static, shape: Value) -> Value:
    buffer = b.buffer(str(name.value), ir.FLOAT, shaping.shape_of(b, shape))
    made = ir.Call("xp", "asarray", (ir.Call("runtime", str(name.value)),))
    b.emit(ir.Host, (buffer,), made, depth=PROLOGUE)
    return whole(buffer)


def _codes_of(b: Builder, text: Any) -> Array:
    if not strings.has_characters(text):
        raise Unsupported(f"{describe(text)} is used as a string")
    return strings.codes(b, text)


def _text_of(b: Builder, value: Value) -> Text | Character:
    codes = arrays.dense(b, arrays.astype(b, value, CHARACTER))
    return Character(codes.at((ir.ZERO,))) if codes.shape == (ir.ONE,) else Text(codes, True)


def _picked(b: Builder, items: Any, places: Array, count: Scalar) -> Value:
    def item(at: ir.Expr) -> Value:
        place = Scalar(places.at((at,)), python=True)
        return (indexing.from_sequence if isinstance(items, ListOf) else lists.read)(
            b, items, place
        )

    length = b.canonical(count.expr)
    if not (b.is_affine(length) and b.program.was_captured(length)) or not (
        0 < b.estimate(length) <= LONGEST_FIXED
    ):
        return Column(ir.ZERO, b.size("count", count.expr), item)
    b.require(sizes.equal(length, ir.Const(b.estimate(length))), "a tuple has another length")
    at_hand = (
        indexing.position(b, ir.Const(at), places.shape[0]) for at in range(b.estimate(length))
    )
    return tuple(map(item, at_hand))


def _can_change(b: Builder, value: Value) -> Value:
    held = values.Container | values.Element | values.Keyed | values.Made | values.Table | Outer
    held |= values.Pooled | values.PooledArray | Array | ListOf
    return literal(any(isinstance(part, held) for part in values.parts_of(value)))


_BY_NAME: dict[str, Callable[..., Value]] = {
    "record": _record, "with_fixed_shape": _with_fixed_shape, "constant": _constant,
    "attribute_of": _attribute_of, "has_attribute": _has_attribute, "share_memory": _share_memory,
    "runtime_table": _runtime_table, "blend": _blend, "is_in_loop": lambda b: literal(b.in_loop),
    "named_tuple": lambda b, **fields: named(tuple(fields))(fields.values()),
    "is_on_cpu": lambda b: literal(b.on_cpu), "can_change": _can_change,
    "first_items": lambda b, a, count: arrays.first_items(b, a, indexing.integer(count, "a count")),
    "is_written": lambda b, option, text: literal(option == text),
    "codes_of": _codes_of, "text_of": _text_of, "picked": _picked,
    "is_constant": lambda b, count: literal(isinstance(count.expr, ir.Const)),
}  # fmt: skip
INTRINSICS = {f"ports.ops.intrinsics.{name}": code for name, code in _BY_NAME.items()}
