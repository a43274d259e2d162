"""Variables' names, and the one type that a variable has where paths join."""

from dataclasses import dataclass, replace

from ports import ir
from ports.front import composites, layouts, scalars
from ports.front.composites import MAYBE, Pattern
from ports.front.values import Array, ListOf, Range, Scalar, Unsupported, Value, describe, number
from ports.ir import paths


@dataclass(frozen=True, order=True)
class Key:
    frame: str  # the chain of calls that led here; empty for an object's attribute
    name: str
    part: tuple[str, ...] = ()  # the way to a part of a composite value
    path: paths.Path | None = None  # for an attribute or a list of the caller's

    def within(self, label: str) -> "Key":
        return replace(self, part=(*self.part, label))


class Unsettled(Unsupported):
    """No one type fits all of a name's values. A loop's first iterations may be all that differ."""

    def __init__(self, key: Key, value: Value | None = None, reason: str = "") -> None:
        name = "the result" if key.name.startswith("<") else f"`{key.name}`"
        super().__init__(
            f"{name} {reason or 'changes its kind, rank or dtype in a loop or branch'}"
        )
        self.key, self.value = key, value


@dataclass(frozen=True)
class Type:
    dtype: str = ""
    rank: int = 0
    python: bool = False
    varies: bool = False  # a scalar's type, or an array's shape
    list_of: ir.ListItems = None
    never_nan: bool = False
    has_large: bool = False  # a scalar of varying type may be more than `scalars.is_small`
    narrow: str | None = None  # as a scalar has it
    pattern: Pattern | None = None  # if set, each part has a type of its own

    @property
    def is_scalar(self) -> bool:
        return not (self.rank or self.pattern)

    def checked(self, value: ir.Expr) -> ir.Expr:
        known = isinstance(value, ir.Const) and value.value == value.value
        return ir.Op("not_nan", (value,), self.dtype) if self.never_nan and not known else value


State = dict[Key, Value]


def type_of(key: Key, value: Value) -> Type:
    if pattern := composites.pattern_of(value):
        return Type(pattern=pattern)
    if isinstance(value, Scalar):
        return Type(value.dtype, 0, value.python, value.varying is not None, narrow=value.narrow)
    if isinstance(value, Range):  # as the first row of a table, after which it is a list
        raise Unsettled(key)
    if not isinstance(value, Array):
        raise Unsupported(
            f"`{key.name}` is {describe(value)} on some paths through a loop or branch"
        )
    return Type(value.dtype, value.rank, list_of=value.list_of)


def widened(key: Key, type_: Type, value: Value) -> Type:
    other = type_of(key, value)
    if MAYBE in (type_.pattern, other.pattern):
        return Type(pattern=MAYBE)
    if (
        type_.pattern
        and other.pattern
        and (common := composites.either(type_.pattern, other.pattern))
    ):
        return Type(pattern=common)
    for one, two in ((type_, other), (other, type_)):
        is_written_out = one.pattern and one.pattern.kind is ListOf and one.pattern.labels
        if is_written_out and two.list_of and two.rank == 1:
            return one
    kinds = [(t.pattern, t.rank, t.list_of, t.dtype if t.rank else "") for t in (type_, other)]
    if kinds[0] != kinds[1]:
        raise Unsettled(key, value)
    if not type_.is_scalar:
        return type_
    both = layouts.either_number(
        *(layouts.Number(t.dtype, t.python, t.varies) for t in (type_, other))
    )
    has_large = both.varies and (type_.has_large or not scalars.is_small(number(value)))
    own = (t.narrow or t.dtype for t in (type_, other) if not t.python)
    narrow = scalars.narrow_of(both.dtype, *own)
    return replace(type_, **vars(both), has_large=has_large, narrow=narrow)


def path_key(path: paths.Path) -> Key:
    return Key("", str(path), path=path)
