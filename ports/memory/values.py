"""What is known of a port's values when only their sizes count.

Tuples, slices, strings, `None` and `...` stand for themselves.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ports.facts import Value
from ports.memory import sizes
from ports.memory.sizes import ZERO, Size

Known = Any
Shape = tuple[Size, ...]
UNKNOWN = object()  # takes no memory, as far as can be told


class Memory:
    """One allocation. It is in use for as long as this object lives."""


@dataclass(frozen=True)
class Array:
    shape: Shape
    dtype: np.dtype[Any] = field(default=np.dtype(float))
    memory: Memory | None = None  # None until it has been allocated
    is_strided: bool = False  # so that reshaping it makes a copy

    @property
    def size(self) -> Size:
        lengths = self.shape
        return (
            sizes.product(map(Size.bracketed, lengths))
            if len(lengths) > 1
            else sizes.product(lengths)
        )

    @property
    def bytes(self) -> Size:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class Sparse:
    shape: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Number:
    kind: type = float
    size: Size | None = None  # None if it depends on the data


@dataclass(eq=False)
class Items:
    """A list or an iterator, of which the first item, a later one and the last may be known."""

    samples: list[Known] = field(default_factory=list)
    length: Size = ZERO
    loops: int = 0  # that were running when it was made
    others: list[Memory] = field(default_factory=list)  # that the items between them take


@dataclass(eq=False)
class Record:
    """An object or a dict. What is not among its `fields` is looked for in the captured facts."""

    fields: dict[str, Known] = field(default_factory=dict)
    code: str = ""
    facts: Value | None = None


@dataclass(frozen=True)
class Library:
    """A name that the code does not define, or a method with its owner."""

    name: str
    owner: tuple[Known, ...] = ()


def whole_number(size: Size | int) -> Number:
    return Number(int, size if isinstance(size, Size) else Size.of(size))


def as_size(value: Known) -> Size:
    """A length. One that only the data can tell counts as one."""
    known = value.size if isinstance(value, Number) else None
    return sizes.ONE if known is None else known


def as_shape(value: Known) -> Shape:
    items = items_of(value) if isinstance(value, tuple | Items) else (value,)
    return tuple(as_size(item).untrimmed() for item in items)


def as_integer(value: Known) -> int:
    """Raises `TypeError` for what is no constant."""
    return int(value.size.constant)


def items_of(value: Known) -> tuple[Known, ...]:
    return tuple(value.samples) if isinstance(value, Items) else tuple(value)


def iterated(value: Known) -> Items:
    match value:
        case Items():
            return value
        case tuple():
            return Items(list(value), Size.of(len(value)))
        case Array((length, *rest)):
            return Items([replace(value, shape=tuple(rest))], length)
    return Items([UNKNOWN], sizes.ONE)


def in_doubt(value: Known) -> Known:
    """The value, marked as one that may well be far smaller in a real call."""
    match value:
        case Number(kind, Size() as size) if size.constant is None:
            return Number(kind, size.as_limit())
        case Array(shape):
            return replace(value, shape=tuple(n if n.constant else n.as_limit() for n in shape))
    return value


def arrays_in(value: Known) -> list[Array]:
    if isinstance(value, tuple | Items):
        return [array for item in items_of(value) for array in arrays_in(item)]
    return [value] if isinstance(value, Array) else []


class Inputs:
    """Turns captured facts into values, and notes the memory of those that the code comes to."""

    def __init__(self) -> None:
        self.bytes = ZERO

    def load(self, code: str, facts: Value, copies: Size = sizes.ONE) -> Known:
        """`code` reaches the value, which stands for as many `copies` as its list has items."""
        match facts.kind:
            case "array" if facts.shape and np.dtype(facts.dtype).kind in "biufc":
                array = Array(sizes.axis_lengths(code, facts.shape), np.dtype(facts.dtype))
                self.bytes += array.bytes * copies
                return Array(array.shape, array.dtype, Memory())
            case "sparse" if facts.shape:
                shape, dtype = sizes.axis_lengths(code, facts.shape), np.dtype(facts.dtype)
                stored = sizes.length_of(f"{code}.nnz", facts.shape[0])
                self.bytes += (stored * (dtype.itemsize + 4) + shape[0] * 4) * copies
                return Sparse(shape, dtype)
            case "scalar":
                kind = type(np.zeros((), facts.dtype or facts.type_name.partition(".")[2]).item())
                return Number(kind, sizes.number(code) if kind in (int, float) else None)
            case "sequence" if facts.shape:
                return self._sequence(code, facts, facts.shape[0], copies)
            case "none":
                return None
        return Record({}, code, facts)

    def _sequence(self, code: str, facts: Value, length: int, copies: Size) -> Known:
        if facts.type_name == "builtins.tuple" and len(facts.items) == length:
            return tuple(self.load(f"{code}[{at}]", v, copies) for at, v in facts.items.items())
        count, first = sizes.length_of(f"len({code})", length), facts.items.get("0")
        return Items([self.load(f"{code}[0]", first, copies * count)] if first else [], count)
