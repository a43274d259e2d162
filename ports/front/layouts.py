"""What the items of a list are made of. Each number or array in an item gets a column."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
    """A tuple, a short list, or the attributes that `names` lists of an object."""

    items: tuple[Layout, ...]
    kind: type | str = tuple  # for an object, the name of its class
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class OrNone:
    item: Layout | None


Layout = Number | Block | Rows | Group | OrNone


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
    return []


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
        case Group(), Group() if replace(one, items=()) == replace(two, items=()):
            items = tuple(filter(None, map(either, one.items, two.items)))
            return (
                replace(one, items=items)
                if len(items) == len(one.items) == len(two.items)
                else None
            )
        case (OrNone(), _) | (_, OrNone()):
            first, second = (side.item if isinstance(side, OrNone) else side for side in (one, two))
            if first is None or second is None:
                return OrNone(first or second)
            item = either(first, second)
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
        case Group(items, str(kind), names):
            return "object", kind, *zip(names, map(spelled, items), strict=True)
        case Group(items, kind):
            return "tuple" if kind is tuple else "list", *map(spelled, items)
        case OrNone(item):
            return "or None", spelled(item)
    return None


def of_captured(items: list[facts.Value]) -> Layout | None:
    """The layout for these captured items of one list, if they are alike."""
    if not items:
        return None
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
        case "builtins.list":
            inner = of_captured([part for item in items for part in item.items.values()])
            return inner and Rows(inner, len(shapes) > 1)
        case "builtins.tuple" if shapes == {(len(first.items),)}:
            parts = _captured_members(items)
            return Group(tuple(parts.values())) if len(parts) == len(first.items) else None
    if first.kind == "object" or first.fields or first.type_name == "builtins.dict":
        parts = _captured_members(items)
        fields = dict(zip(first.items, first.fields, strict=False))
        fields |= {key: key.strip("'") for key in parts if first.kind == "mapping"}
        names = tuple(fields.get(name, name) for name in parts)
        kind = first.type_name.rpartition(".")[2]
        return Group(tuple(parts.values()), kind, names) if parts else None
    return None


def _captured_number(types: set[tuple[str, str | None]]) -> Number | None:
    found: Number | None = None
    for name, dtype in types:
        own = dtype if name.startswith("numpy.") else PYTHON_DTYPES.get(name)
        if own is None or own not in DTYPES:
            return None
        number = Number(own, name in PYTHON_DTYPES)
        found = either_number(found or number, number)
    return found


def _captured_members(items: list[facts.Value]) -> dict[str, Layout]:
    """The members that all of them have, and that columns can hold."""
    shared = [name for name in items[0].items if all(name in item.items for item in items)]
    is_key = items[0].kind == "mapping"  # of which only those count that are simple words
    plain = [name for name in shared if re.fullmatch(r"'\w+'" if is_key else r"(?!__)\w+", name)]
    layouts = {name: of_captured([item.items[name] for item in items]) for name in plain}
    return {name: layout for name, layout in layouts.items() if layout}
