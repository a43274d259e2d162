"""The code behind `ports.ops.intrinsics`."""

from collections.abc import Callable
from dataclasses import replace

from ports import ir
from ports.front import arrays, shaping
from ports.front.builder import Builder
from ports.front.values import Array, LibraryObject, Outer, Static, Value, known_int, literal, named

LONGEST_FIXED = 16


def _record(b: Builder, /, **fields: Value) -> Value:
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


INTRINSICS: dict[str, Callable[..., Value]] = {
    "ports.ops.intrinsics.record": _record,
    "ports.ops.intrinsics.constant": _constant,
    "ports.ops.intrinsics.attribute_of": _attribute_of,
    "ports.ops.intrinsics.has_attribute": _has_attribute,
    "ports.ops.intrinsics.with_fixed_shape": _with_fixed_shape,
}
