"""What is known of a value without running the code that makes it."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from ports.facts import Value
from ports.source import liveness
from ports.source.project import SourceFile, last_line

NUMBER_KINDS = ("b", "i", "f", "c")  # as in `dtype.kind`, narrowest first; unsigned counts as "i"

# The memory that a value may view: an input's path, or the expression that made a new array.
Roots = frozenset[Hashable]
NO_ROOTS: Roots = frozenset()


class Unsupported(Exception):
    """Code that cannot be followed. Whoever knows its line turns this into `Declined`."""


@dataclass(frozen=True)
class Known:
    roots: Roots = field(default=NO_ROOTS, kw_only=True)


@dataclass(frozen=True)
class Nothing(Known):
    """No value has been seen to get here."""


@dataclass(frozen=True)
class Unknown(Known):
    """Any data: a scalar, an array, or a container of them."""


@dataclass(frozen=True)
class Plain(Known):
    """A value with no array in it."""

    kind: str | None = None  # a number kind, "str", "none", "slice", "dtype", "file" or "pool"
    constant: object = field(default=None, hash=False)  # where the source spells it out


@dataclass(frozen=True)
class Array(Known):
    """An ndarray of at least one dimension."""

    kind: str | None = None
    ndim: int | None = None
    fortran: bool = False


@dataclass(frozen=True)
class Sparse(Known):
    pass


@dataclass(frozen=True)
class RandomSource(Known):
    type_name: str = "Generator"  # or "RandomState", or the standard library's "Random"


@dataclass(frozen=True)
class Tuple(Known):
    items: tuple[Known, ...]


@dataclass(frozen=True)
class Many(Known):
    """An iterator or a sequence that nobody changes."""

    item: Known
    length: int | None = None


@dataclass(eq=False)
class Slots:
    """The changing insides of a list, dict or object: all that was ever put in each place."""

    named: dict[Hashable, Known] = field(default_factory=dict)
    other: Known = field(default_factory=Nothing)  # items with no constant key
    length: int | None = None

    @property
    def any_item(self) -> Known:
        return join_all([self.other, *self.named.values()])

    def put(self, key: Hashable | None, value: Known) -> None:
        if key is None:
            self.other = join(self.other, value)
        else:
            self.named[key] = join(self.named.get(key, Nothing()), value)


@dataclass(frozen=True)
class Container(Known):
    is_dict: bool
    slots: Slots


@dataclass(frozen=True)
class Instance(Known):
    """An object of one of the user's classes, or one of the user's modules."""

    given: Given
    slots: Slots


@dataclass(frozen=True)
class RecordClass(Known):
    """A named tuple or dataclass with none of the user's code in it."""


@dataclass(frozen=True)
class Library(Known):
    """A module, class or function that is not the user's."""

    name: str


@dataclass(frozen=True)
class Function(Known):
    node: ast.FunctionDef | ast.Lambda
    namespace: Namespace
    enclosing: Frame | None = field(default=None, compare=False)  # if made inside the region
    args: tuple[Known, ...] = ()  # bound already: `self`, or by `functools.partial`
    keywords: tuple[tuple[str, Known], ...] = ()


@dataclass(eq=False)
class Given:
    """One input, or a part of one. `path` is how the port reaches it from its arguments."""

    path: Path
    variants: list[Value]  # from each captured call that a port could take
    value: Known = field(default_factory=Unknown)
    members: dict[Hashable, Given] = field(default_factory=dict)  # those that the region uses

    is_definition: bool = False  # a function under the name that its `def` gave, and nothing else

    @property
    def type_name(self) -> str:
        return self.variants[0].type_name.rpartition(".")[2]


@dataclass(frozen=True)
class Path:
    """A name in the region's scope, or a step from another path."""

    name: str
    parent: Path | None = None
    step: str = ""  # "attribute", "method", "item", or "outer": a name that a function uses

    def __str__(self) -> str:
        if self.parent is None or self.step == "outer":
            return self.name
        return (
            f"{self.parent}[{self.name}]" if self.step == "item" else f"{self.parent}.{self.name}"
        )


@dataclass(frozen=True)
class Namespace:
    """The outer names of one of the user's functions, or of the region."""

    source: SourceFile
    scopes: Sequence[Mapping[str, Value]] = field(compare=False)
    path: Path | None  # of the function; None for the region's own scope
    line: int  # where the code is, which tells its closure's variables from its module's

    def closure_owner(self, name: str) -> ast.AST | None:
        """The function around this code whose variable `name` is, if it is not a global."""
        for _, function in reversed(self.source.functions):
            if function.lineno <= self.line <= last_line(function):
                own = {*liveness.parameters(function), *liveness.names_bound(*function.body)}
                if name in own - liveness.declared_outer(function.body):
                    return function
        return None


@dataclass(eq=False)
class Frame:
    """One running function, comprehension or span."""

    namespace: Namespace
    own_names: frozenset[str]
    enclosing: Frame | None = None
    variables: dict[str, Known] = field(default_factory=dict)
    jumps: list[dict[str, Known]] = field(default_factory=list)  # at each `break` and `continue`
    result: Known = field(default_factory=Nothing)

    def owner(self, name: str) -> Frame | None:
        """The frame whose variable `name` is, or None for a name from outside the region."""
        if name in self.own_names:
            return self
        return self.enclosing.owner(name) if self.enclosing else None


def join(first: Known, second: Known) -> Known:
    """What is known of a value that may be either."""
    if first == second or isinstance(second, Nothing):
        return first
    roots = first.roots | second.roots
    match first, second:
        case Nothing(), _:
            return second
        case Plain(kind), Plain(other) if kind in NUMBER_KINDS and other in NUMBER_KINDS:
            return Plain(max(kind, other, key=NUMBER_KINDS.index))
        case Plain(kind), Plain(other):
            return Plain(kind if kind == other else None)
        case Array() as one, Array() as two:
            kind = one.kind if one.kind == two.kind else None
            ndim = one.ndim if one.ndim == two.ndim else None
            return Array(kind, ndim, one.fortran and two.fortran, roots=roots)
        case (Sparse(), Sparse()) | (RandomSource(), RandomSource()):
            return replace(first, roots=roots)
        case Tuple(items), Tuple(others) if len(items) == len(others):
            return Tuple(tuple(map(join, items, others)))
        case Tuple() | Many(), Tuple() | Many():
            return Many(join(item_of(first), item_of(second)))
        case Container() as left, Container() as right if left.is_dict == right.is_dict:
            _share(left.slots, right.slots)
            return replace(left, roots=roots)
    return Unknown(roots=reachable_roots(first) | reachable_roots(second))


def join_all(values: Iterable[Known]) -> Known:
    start: Known = Nothing()
    return reduce(join, values, start)


def item_of(value: Known) -> Known:
    """What iterating over the value gives."""
    match value:
        case Array(kind, 1):
            return Plain(kind)
        case Array(kind, int(ndim)):
            return Array(kind, ndim - 1, roots=value.roots)
        case Tuple(items):
            return join_all(items)
        case Many(item):
            return item
        case Container(is_dict, slots):
            return Plain() if is_dict else slots.any_item
        case Plain():
            return Plain()
        case Nothing():
            return value
    return Unknown(roots=value.roots)


def parts(value: Known, outer: tuple[Known, ...] = ()) -> Iterable[Known]:
    """The value and all that it holds."""
    yield value
    inside: Iterable[Known] = ()
    match value:
        case Tuple(items):
            inside = items
        case Many(item):
            inside = [item]
        case Container(_, slots) | Instance(_, slots) if value not in outer:
            inside = [slots.other, *slots.named.values()]
    for part in inside:
        yield from parts(part, (*outer, value))


def reachable_roots(value: Known) -> Roots:
    return NO_ROOTS.union(*(part.roots for part in parts(value)))


def holds_arrays(value: Known) -> bool:
    return any(isinstance(part, Array | Sparse | Unknown) for part in parts(value))


def is_number(value: Known) -> bool:
    return isinstance(value, Plain) and value.kind in NUMBER_KINDS


def is_sequence(value: Known) -> bool:
    return isinstance(value, Tuple | Many) or (isinstance(value, Container) and not value.is_dict)


def kind_of(value: Known) -> str | None:
    """The kind of a number, of an array's elements, or of a sequence's items."""
    if is_sequence(value):
        return kind_of(item_of(value))
    return value.kind if isinstance(value, Plain | Array) else None


def _share(first: Slots, second: Slots) -> None:
    """One name stands for both containers, so what goes into one may be in the other."""
    if first is second:
        return
    first.other = second.other = join(first.other, second.other)
    for key in {**first.named, **second.named}:
        both = join(first.named.get(key, Nothing()), second.named.get(key, Nothing()))
        first.named[key] = second.named[key] = both
    if first.length != second.length:
        first.length = second.length = None
