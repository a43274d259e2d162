"""Values that come through a loop or a branch in parts: tuples, tables, and what may be None."""

from dataclasses import dataclass

from ports import ir
from ports.front import lists, tables
from ports.front.values import (
    NONE,
    Array,
    Maybe,
    Scalar,
    Slice,
    Table,
    Unsure,
    Value,
    literal,
)

GIVEN, VALUE = "given", "value"


@dataclass(frozen=True)
class Pattern:
    kind: object  # the type of a tuple, the layout of a table, `Slice` or `Maybe`
    labels: tuple[str, ...]


MAYBE = Pattern(Maybe, (GIVEN, VALUE))
SLICE = Pattern(Slice, ("start", "stop", "step"))


def pattern_of(value: Value) -> Pattern | None:
    if isinstance(value, tuple):
        return Pattern(type(value), tuple(map(str, range(len(value)))))
    if isinstance(value, Table) and value.source is None:
        return Pattern(value.layout, tuple(f"column {at}" for at in range(len(value.columns))))
    if isinstance(value, Slice):
        return SLICE
    return MAYBE if isinstance(value, Maybe) or value == NONE else None


def split(pattern: Pattern, value: Value) -> dict[str, Value]:
    if isinstance(value, Slice) and pattern == SLICE:
        return {label: getattr(value, label) or NONE for label in SLICE.labels}
    if pattern != MAYBE:
        parts = value.columns if isinstance(value, Table) else value
        assert isinstance(parts, tuple)
        return dict(zip(pattern.labels, parts, strict=True))
    if isinstance(value, Maybe):
        return {GIVEN: Scalar(value.given, python=True), VALUE: value.value}
    return {GIVEN: literal(False)} if value == NONE else {GIVEN: literal(True), VALUE: value}


def joined(pattern: Pattern, parts: dict[str, Value]) -> Value | None:
    """None if parts are missing."""
    if pattern == MAYBE:
        return _maybe(parts[GIVEN], parts.get(VALUE)) if GIVEN in parts else None
    if len(parts) < len(pattern.labels):
        return None
    if pattern == SLICE:
        return Slice(**parts)
    if isinstance(pattern.kind, type):
        return pattern.kind(parts.values())
    columns = [part for part in parts.values() if isinstance(part, Array)]
    return tables.listed(pattern.kind, lists.equally_long(columns))  # type: ignore[arg-type]


def _maybe(given: Value, value: Value | None) -> Value:
    if isinstance(given, Unsure):
        return Unsure(_maybe(given.value, value), given.bound)
    assert isinstance(given, Scalar)
    if value is None or given.expr == ir.FALSE:
        return NONE
    return _set(value) if given.expr == ir.TRUE else Maybe(_set(value), given.expr)


def _set(value: Value) -> Value:
    """What is not None has been assigned."""
    if isinstance(value, tuple):
        return type(value)(map(_set, value))
    return value.value if isinstance(value, Unsure) else value
