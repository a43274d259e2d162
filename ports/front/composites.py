"""Values that come through a loop or a branch in parts: tuples, objects, what may be None."""

from dataclasses import dataclass

from ports import ir
from ports.front import lists, tables
from ports.front.layouts import CLASS, Family, ListKind
from ports.front.values import (
    NONE,
    Array,
    Element,
    Instance,
    Maybe,
    Pooled,
    Record,
    Scalar,
    Slice,
    Table,
    Unsure,
    Value,
    Word,
    literal,
    mapped,
    number,
)

GIVEN, VALUE = "given", "value"


@dataclass(frozen=True)
class Pattern:
    kind: object  # the type of a tuple or other value, a table's layout, `Numbered` or `ByValue`
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Numbered:
    family: Family


@dataclass(frozen=True)
class ByValue:
    classes: Family


WORD = Pattern(Word, ("word",))
MAYBE = Pattern(Maybe, (GIVEN, VALUE))
SLICE = Pattern(Slice, ("start", "stop", "step"))


class Layers:
    """The kind of a dict that has arrays by number."""


def pattern_of(value: Value) -> Pattern | None:
    if isinstance(value, tuple):
        return Pattern(type(value), tuple(map(str, range(len(value)))))
    if isinstance(value, Table) and value.source is None:
        return Pattern(value.layout, tuple(f"column {at}" for at in range(len(value.columns))))
    match value:
        case Slice():
            return SLICE
        case Word():
            return WORD
        case Element(family):
            return Pattern(Numbered(family), ("number",))
        case Pooled(kind):
            return Pattern(kind, ("handle",))
        case Instance(classes, fields):
            return _by_value(classes, tuple(fields))
        case Record(keyed) if all(isinstance(key, str) for key in keyed):
            return Pattern(Record, tuple(map(str, keyed)))
        case Record(keyed) if all(type(k) is int and isinstance(keyed[k], Array) for k in keyed):
            return Pattern(Layers, tuple(map(str, keyed)))
    return MAYBE if isinstance(value, Maybe) or value == NONE else None


def _by_value(classes: Family, names: tuple[str, ...]) -> Pattern:
    own = tuple(name for name in names if name != CLASS)
    return Pattern(ByValue(classes), (CLASS, *own) if classes[1:] else own)


def either(one: Pattern, two: Pattern) -> Pattern | None:
    """One that values of both can be split by."""
    match one.kind, two.kind:
        case ByValue(first), ByValue(second) if {*one.labels} ^ {*two.labels} <= {CLASS}:
            return _by_value(tuple(sorted({*first, *second})), one.labels)
        case ByValue(first), Numbered(second):
            return _by_value(tuple(sorted({*first, *second})), one.labels)
        case Numbered(), ByValue():
            return either(two, one)
        case ListKind() as own, ListKind() as other:
            return one if own.merge(other) else None
    return one if one == two else None


def split(pattern: Pattern, value: Value) -> dict[str, Value]:
    match value:
        case Word(code) | Element(_, code) | Pooled(_, code) if pattern != MAYBE:
            return {pattern.labels[0]: Scalar(code, python=True)}
        case Record(keyed) if pattern.kind is Layers:
            return {label: keyed[int(label)] for label in pattern.labels}
        case Instance() | Record() if pattern != MAYBE:
            return {label: value.fields[label] for label in pattern.labels}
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
    if pattern.kind is Layers:
        return Record({int(label): part for label, part in parts.items()})
    if pattern.kind is Record:
        return Record(dict(parts.items()))
    if isinstance(pattern.kind, ByValue):
        return Instance(pattern.kind.classes, parts)
    if pattern == WORD or isinstance(pattern.kind, Numbered | ListKind):
        return _numbered(pattern, *parts.values())
    if isinstance(pattern.kind, type):
        return pattern.kind(parts.values())
    columns = [part for part in parts.values() if isinstance(part, Array)]
    return tables.listed(pattern.kind, lists.equally_long(columns))  # type: ignore[arg-type]


def _numbered(pattern: Pattern, part: Value) -> Value:
    if isinstance(part, Unsure):
        return Unsure(_numbered(pattern, part.value), part.bound)
    code = number(part).expr
    if isinstance(pattern.kind, ListKind):
        return Pooled(pattern.kind, code)
    return Element(pattern.kind.family, code) if isinstance(pattern.kind, Numbered) else Word(code)


def _maybe(given: Value, value: Value | None) -> Value:
    if isinstance(given, Unsure):
        return Unsure(_maybe(given.value, value), given.bound)
    assert isinstance(given, Scalar)
    if value is None or given.expr == ir.FALSE:
        return NONE
    return _set(value) if given.expr == ir.TRUE else Maybe(_set(value), given.expr)


def _set(value: Value) -> Value:
    """What is not None has been assigned."""
    return _set(value.value) if isinstance(value, Unsure) else mapped(_set, value)
