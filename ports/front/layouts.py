"""What the items of a list are made of. Each number or array in an item gets a column."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from ports import facts, ir

DTYPES = frozenset({
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float32", "float64", "complex64", "complex128",
})  # fmt: skip
PYTHON_TYPES = {ir.BOOL: bool, ir.INT: int, ir.FLOAT: float, ir.COMPLEX: complex}
PYTHON_DTYPES = {f"builtins.{kind.__name__}": dtype for dtype, kind in PYTHON_TYPES.items()}
CHARACTER = "uint32"
CLASS = "__class__"
SEED_SEQUENCE = "numpy.random.bit_generator.SeedSequence"
LIST, DICT, DEFAULTS = "builtins.list", "builtins.dict", "collections.defaultdict"
DEQUE = "collections.deque"
ENTRY_KEY, ENTRY_VALUE = 3, 4  # their places in a pooled dict's items
Family = tuple[str, ...]  # the full names of classes
_T = TypeVar("_T")


@dataclass(frozen=True)
class Number:
    dtype: str
    python: bool
    varies: bool = False  # its type, which then has a column too


@dataclass(frozen=True)
class Block:
    """An array or a string. If it is `ragged`, a column of lengths comes first."""

    dtype: str
    rank: int
    ragged: bool = False
    text: bool = False


@dataclass(frozen=True)
class Rows:
    """A list in a list."""

    item: Layout
    ragged: bool = False


@dataclass(frozen=True)
class Group:
    """A tuple, a short list, or an object by value: its `CLASS` and its other attributes."""

    items: tuple[Layout, ...]
    kind: type | Family | Keys = tuple  # for an object, the classes that it may be of
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Keys:
    """Those of a dict by value, as a `Group`'s kind."""

    keys: tuple[object, ...]


@dataclass(frozen=True)
class OrNone:
    item: Layout | None


@dataclass(frozen=True)
class Reference:
    """One of the caller's objects or dicts, by its number among those of its family."""

    family: Family


@dataclass(frozen=True)
class Word:
    """A string, a class or a member of an enum, by a number that only tells it from others."""


class ListKind:
    """What is known of pooled lists that may take each other's place. It outlasts the attempts."""

    def __init__(self, made_by: str = "") -> None:
        self.made_by = made_by  # for what is no list: `DEQUE`, `DICT` or a defaultdict's factory
        self._merged_into: ListKind | None = None
        self._item: Layout | None = None
        self.length: int | None = None  # of one that was seen
        self.is_refused = self.is_changed = self.is_resized = False

    @property
    def root(self) -> ListKind:
        return self._merged_into.root if self._merged_into else self

    @property
    def item(self) -> Layout | None:
        """None until something is seen to be put in one."""
        return self.root._item

    @property
    def is_dict(self) -> bool:
        return self.made_by not in ("", DEQUE)

    @property
    def record(self) -> Group | None:
        """For lists such as `[score, "up"]`, each of which is held as its one item."""
        return self.item if isinstance(self.item, Group) and self.item.kind is list else None

    def admit(self, item: Layout) -> bool:
        """Whether they can hold such an item too, as they then do."""
        if Handle(self) in parts(item):
            return False
        is_filler = {self.item, item} == {Word(), Number(ir.INT, True)}  # zeros, before the words
        wider = Word() if is_filler else either(self.item or item, item)
        if wider is None or not is_flat(wider) or pool_columns(wider).count(None) > 1:
            return False
        self.root._item = wider
        return True

    def merge(self, other: ListKind) -> bool:
        one, two = self.root, other.root
        if one.made_by != two.made_by:
            return False
        if one is not two:
            if Handle(two) in parts(one.item) or (two.item and not one.admit(two.item)):
                return False
            two._merged_into, one.length = one, one.length or two.length
            for flag in ("is_refused", "is_changed", "is_resized"):
                setattr(one, flag, getattr(one, flag) or getattr(two, flag))
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ListKind) and self.root is other.root

    def __hash__(self) -> int:
        return 0


@dataclass(frozen=True)
class Handle:
    """A list in the pool, by its number there."""

    kind: ListKind

    @property
    def item(self) -> Layout | None:
        return self.kind.item


@dataclass(frozen=True)
class Stored:
    """An array in the pool, by its number there. Only a vector's length may be left open."""

    dtype: str
    shape: tuple[int, ...] | None


Layout = Number | Block | Rows | Group | OrNone | Reference | Word | Handle | Stored
ItemLayout = Callable[[facts.Value], Layout | None]
ListsLayout = Callable[[list[facts.Value]], Layout | None]


def columns(layout: Layout | None) -> list[tuple[str, int]]:
    """The dtype of each column, and how many axes one item takes up in it."""
    lengths = [(ir.INT, 0)] * getattr(layout, "ragged", False)
    match layout:
        case Number(dtype, _, varies):
            return [(dtype, 0)] + [(ir.INT, 0)] * varies
        case Block(dtype, rank):
            return [*lengths, (dtype, rank)]
        case Rows(item):
            return lengths + [(dtype, rank + 1) for dtype, rank in columns(item)]
        case Group(items):
            return [column for item in items for column in columns(item)]
        case OrNone(item):
            return [(ir.BOOL, 0), *columns(item)]
        case Reference() | Word() | Handle() | Stored():
            return [(ir.INT, 0)]
    return []


def pool_columns(item: Layout | None) -> list[tuple[str, object] | None]:
    """Which of the pool's each column of an item is: a dtype and a role, or None for handles."""
    match item:
        case Number(dtype, python, False):
            return [(dtype, "python" if python else "numpy")]
        case Handle() | Stored():
            return [None]
        case Group(items):
            own = [key for part in items for key in pool_columns(part)]
        case OrNone(inner):
            own = [(ir.BOOL, 0), *pool_columns(inner)]
        case _:
            own = [*columns(item)]
    return [key and (key[0], at) for at, key in enumerate(own)]


def is_own_copy(layout: Layout) -> bool:
    """Whether that much of an item holds nothing that could change."""
    return isinstance(layout, Number | Word | OrNone) or getattr(layout, "kind", None) is tuple


def is_flat(layout: Layout | None) -> bool:
    """Whether an item is a few numbers, with no array or list in it."""
    return not any(rank for _, rank in columns(layout))


def parts(layout: Layout | None) -> Iterator[Layout]:
    """It, and all the layouts inside it."""
    if layout is not None:
        yield layout
        for inner in layout.items if isinstance(layout, Group) else [getattr(layout, "item", None)]:
            yield from parts(inner)


def instances_in(layout: Layout) -> list[Group]:
    return [part for part in parts(layout) if isinstance(part, Group) and part.names]


def needs_objects(layout: Layout) -> bool:
    return any(isinstance(part, Reference | Word | Handle | Stored) for part in parts(layout))


def holds(layout: Layout | None, given: Layout | None) -> bool:
    """Whether such an item comes back as it went in."""
    match layout, given:
        case Number(varies=True), Number():
            return either_number(layout, given) == layout
        case Group(), Group() if either(layout, given) == layout:
            return all(map(holds, layout.items, given.items))
        case OrNone(), OrNone():
            return given.item is None or holds(layout.item, given.item)
        case OrNone(), _:
            return holds(layout.item, given)
        case Handle() | Stored(), Handle() | Stored():
            return either(layout, given) == layout
    return layout == given


def either_number(one: Number, two: Number) -> Number:
    samples = [PYTHON_TYPES[n.dtype]() if n.python else np.dtype(n.dtype) for n in (one, two)]
    mixed = (one.dtype, one.python) != (two.dtype, two.python) and (one.python or two.python)
    varies = one.varies or two.varies or mixed
    return Number(str(np.result_type(*samples)), one.python and two.python, varies)


def either(one: Layout, two: Layout) -> Layout | None:
    """A layout that can hold the items of both, if there is one."""
    match one, two:
        case Number(), Number():
            return either_number(one, two)
        case Block(), Block() if replace(one, ragged=two.ragged) == two:
            return replace(one, ragged=one.ragged or two.ragged)
        case Rows(), Rows():
            item = either(one.item, two.item)
            return item and Rows(item, one.ragged or two.ragged)
        case (Reference(), Reference()) | (Word(), Word()) | (Stored(), Stored()) if one == two:
            return one
        case Handle(), Handle():
            return one if one.kind.merge(two.kind) else None
        case Stored(dtype, shape), Stored(other, own) if dtype == other and shape != own:
            return Stored(dtype, None) if len(shape or "1") == len(own or "1") == 1 else None
        case (Block(text=True), Word()) | (Word(), Block(text=True)):
            return Word()
        case (Reference(), Group(kind=tuple()) as made) | (
            Group(kind=tuple()) as made,
            Reference(),
        ):
            return made
        case Group(kind=tuple(first)), Group(kind=tuple(second)) if first != second:
            classes = tuple(sorted({*first, *second}))
            return either(replace(one, kind=classes), replace(two, kind=classes))
        case Group(), Group() if replace(one, items=()) == replace(two, items=()):
            items = tuple(filter(None, map(either, one.items, two.items)))
            return (
                replace(one, items=items)
                if len(items) == len(one.items) == len(two.items)
                else None
            )
        case (OrNone(), _) | (_, OrNone()):
            this, that = (side.item if isinstance(side, OrNone) else side for side in (one, two))
            if this is None or that is None:
                return OrNone(this or that)
            item = either(this, that)
            return item and OrNone(item)
    return None


def places_of(group: Group, places: Sequence[_T]) -> Iterator[tuple[Layout, Sequence[_T]]]:
    """Each part of a group, with those of the group's columns that are its own."""
    start = 0
    for part in group.items:
        count = len(columns(part))
        yield part, places[start : start + count]
        start += count


def leaf(layout: Layout) -> Layout:
    return leaf(layout.item) if isinstance(layout, Rows) else layout


def with_leaf(layout: Layout, new: Layout) -> Layout:
    return replace(layout, item=with_leaf(layout.item, new)) if isinstance(layout, Rows) else new


def is_plain(layout: Layout) -> bool:
    """Whether a list of these is just an array: numbers of one type, or equal rows of them."""
    if isinstance(layout, Rows):
        return not layout.ragged and is_plain(layout.item)
    return isinstance(layout, Number) and not layout.varies


def spelled(layout: Layout | None) -> object:
    """As the nested tuples that `ports.runtime.kernel_tables` reads."""
    match layout:
        case Number(dtype, python, varies):
            return "mixed" if varies else "python" if python else "numpy", dtype
        case Block(dtype, rank, ragged, text):
            return ("str",) if text else ("array", dtype, rank, ragged)
        case Rows(item, ragged):
            return "rows", spelled(item), ragged
        case Group(items, tuple(), names):
            return "instance", *zip(names, map(spelled, items), strict=True)
        case Reference(family):
            return "reference", *(name.rpartition(".")[2] for name in family)
        case Word():
            return ("word",)
        case Group(_, kind) if getattr(kind, "class_name", "") == SEED_SEQUENCE:
            return ("pool",)
        case Stored(dtype, shape):
            return "handle", ("elements", shape or (-1,)), ((dtype, "elements"),)
        case Handle(kind):
            own = "handle", spelled(kind.item), tuple(pool_columns(kind.item))
            return (*own, kind.made_by) if kind.made_by else own
        case Group(items, Keys(keys)):
            return "dict", keys, *map(spelled, items)
        case Group(items, kind):
            return "tuple" if kind is tuple else "list", *map(spelled, items)
        case OrNone(item):
            return "or None", spelled(item)
    return None


def of_captured(
    items: list[facts.Value], of_object: ItemLayout, of_lists: ListsLayout | None = None
) -> Layout | None:
    """The layout for these captured items of one list, if they are alike."""
    again = partial(of_captured, of_object=of_object, of_lists=of_lists)
    if not items:
        return None
    if len(given := [item for item in items if item.kind != "none"]) < len(items):
        inner = again(given)
        return OrNone(as_field(inner) if inner else None) if inner or not given else None
    kinds = {DEQUE if item.type_name == DEQUE else item.kind for item in items}
    if kinds in ({"mapping"}, {DEQUE}) and (own := of_lists and of_lists(items)):
        return own
    if all(item.kind in ("object", "mapping") or item.fields for item in items):
        found = {of_object(item) for item in items}
        return found.pop() if len(found) == 1 else None
    first, types = items[0], {(item.type_name, item.dtype) for item in items}
    if all(item.kind == "scalar" for item in items):
        return _captured_number(types)
    if len(types) > 1:
        return None
    shapes = {item.shape or () for item in items}
    match first.type_name:
        case "builtins.str":
            return Block(CHARACTER, 1, ragged=True, text=True)
        case "numpy.ndarray" if first.shape and first.dtype in DTYPES:
            alike = {shape[1:] for shape in shapes} == {first.shape[1:]}
            return Block(first.dtype, len(first.shape), len(shapes) > 1) if alike else None
        case "builtins.list" if own := of_lists and of_lists(items):
            return own
        case "builtins.list":
            inner = again([part for item in items for part in item.items.values()])
            return inner and Rows(inner, len(shapes) > 1)
        case "builtins.tuple" if shapes == {(len(first.items),)}:
            members = zip(*(item.items.values() for item in items), strict=False)
            known = tuple(filter(None, (again([*each]) for each in members)))
            return Group(known) if len(known) == len(first.items) else None
    return None


def of_key(spelling: str | ast.expr) -> Layout:
    """For a captured key, by its `repr`. Raises a ValueError or a SyntaxError if there is none."""
    match ast.parse(spelling, mode="eval").body if isinstance(spelling, str) else spelling:
        case ast.Tuple(members) if members:
            return Group(tuple(map(of_key, members)))
        case ast.Constant(str()):
            return Word()
        case ast.Constant(int(known)) | ast.UnaryOp(ast.USub(), ast.Constant(int(known))):
            return Number(ir.BOOL if type(known) is bool else ir.INT, python=True)
        case ast.Call(ast.Attribute(ast.Name("np"), ir.INT)):
            return Number(ir.INT, python=False)
    raise ValueError(spelling)


def hints(items: list[facts.Value], rank: int) -> list[int | None]:
    """The lengths of those axes of a column, where the captured lists or arrays all agree."""
    kinds, shapes = {item.type_name for item in items}, [item.shape or () for item in items]
    agreed = [own[0] if len({*own}) == 1 else None for own in zip(*shapes, strict=False)]
    if kinds == {"builtins.list"} and rank:
        agreed += hints([part for item in items for part in item.items.values()], rank - 1)
    elif kinds != {"numpy.ndarray"}:
        agreed = []
    return [*agreed, *[None] * rank][:rank]


def as_field(layout: Layout) -> Layout:
    """A string that an object holds is taken for a state, which is compared and replaced whole."""
    if isinstance(layout, Group):
        return replace(layout, items=tuple(map(as_field, layout.items)))
    return Word() if isinstance(layout, Block) and layout.text else layout


def _captured_number(types: set[tuple[str, str | None]]) -> Number | None:
    found: Number | None = None
    for name, dtype in types:
        own = dtype if name.startswith("numpy.") else PYTHON_DTYPES.get(name)
        if own is None or own not in DTYPES:
            return None
        number = Number(own, name in PYTHON_DTYPES)
        found = either_number(found or number, number)
    return found
