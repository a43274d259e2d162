"""Evaluates a port's expressions for their sizes."""

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ports.memory import shapes, sizes
from ports.memory.library import library_call
from ports.memory.sizes import ONE, ZERO, Size
from ports.memory.tally import Tally
from ports.memory.values import (
    UNKNOWN,
    Array,
    Inputs,
    Items,
    Known,
    Library,
    Number,
    Record,
    Sparse,
    as_integer,
    as_size,
    in_doubt,
    items_of,
    iterated,
    whole_number,
)

Scope = ChainMap[str, Known]

_POLYNOMIAL = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_OTHER_ARITHMETIC: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", lambda value, bits: value * 2**bits),
}
_CHECKED = {
    "checked_add": ast.Add(),
    "checked_subtract": ast.Sub(),
    "checked_multiply": ast.Mult(),
    "checked_power": ast.Pow(),
}
_ROUNDINGS = {"ceil", "checked_int", "floor", "int", "int64", "round"}
_LONGEST_SIZE = 200  # characters
_SCAN_BYTES = 8  # for each element of a mask, while CuPy selects by it


@dataclass(frozen=True)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    bound: tuple[Known, ...] = ()


class Expressions(ABC):
    def __init__(self) -> None:
        self.tally, self.inputs = Tally(), Inputs()
        self.scope: Scope = ChainMap()
        self.methods: dict[str, Function] = {}  # of the port's classes, by their own names

    @abstractmethod
    def run(self, function: Function, args: list[Known], keywords: dict[str, Known]) -> Known: ...

    @abstractmethod
    def comprehension(self, item: ast.expr, clauses: list[ast.comprehension]) -> Items: ...

    @abstractmethod
    def append(self, items: Items, value: Known) -> None: ...

    def value(self, node: ast.expr | None) -> Known:
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return _constant(constant)
            case ast.Name(name):
                return self.scope.get(name, Library(name))
            case ast.Tuple(items):
                return tuple(self._values(items))
            case ast.Slice(start, stop, step):
                return slice(*map(self.value, (start, stop, step)))
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return self._subscript(self.value(owner), self.value(key))
            case ast.BinOp(left, op, right):
                return self.arithmetic(op, self.value(left), self.value(right))
            case ast.UnaryOp(op, operand):
                return self._negated(op, self.value(operand))
            case ast.Compare(left, _, [right]):
                return self.tally.stored(shapes.elementwise(np.less, *self._values([left, right])))
            case ast.Call(function, args, keywords):
                callee, given = self.value(function), self._values(args)
                named = {item.arg: self.value(item.value) for item in keywords if item.arg}
                return self._call(callee, given, named)
        return self._other(node)

    def _other(self, node: ast.expr) -> Known:
        match node:
            case ast.List(items):
                return self.new_list(self._values(items))
            case ast.Dict(keys, items):
                return Record(
                    {
                        repr(self.value(key)): self.value(item)
                        for key, item in zip(keys, items, strict=True)
                    }
                )
            case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses):
                return self.comprehension(item, clauses)
            case ast.Lambda():
                return Function(node, self.scope)
            case ast.IfExp(_, chosen, _):
                return in_doubt(self.value(chosen))
        self._values([part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)])
        return UNKNOWN

    @abstractmethod
    def new_list(self, values: list[Known]) -> Items: ...

    def _values(self, nodes: list[ast.expr]) -> list[Known]:
        values: list[Known] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.value(node))
            elif isinstance(items := self.value(node.value), tuple | Items):
                values += items_of(items)
        return values

    def arithmetic(self, op: ast.operator, left: Known, right: Known) -> Known:
        if isinstance(left, Number) and isinstance(right, Number):
            return _number(op, left, right)
        if isinstance(left, tuple) and isinstance(right, tuple):
            return left + right
        if isinstance(op, ast.MatMult):
            return self._call(Library("cp.matmul"), [left, right], {})
        ufunc = np.divide if isinstance(op, ast.Div) else np.multiply
        return self.tally.stored(shapes.elementwise(ufunc, left, right))

    def _negated(self, op: ast.unaryop, value: Known) -> Known:
        if isinstance(value, Number) and isinstance(op, ast.USub):
            return _number(ast.Mult(), value, whole_number(-1))
        return self.tally.stored(shapes.elementwise(np.copy, value))

    def _attribute(self, owner: Known, name: str) -> Known:
        match owner, name:
            case Library(dotted), _:
                return None if name == "newaxis" else Library(f"{dotted}.{name}")
            case Array() | Sparse(), "shape":
                return tuple(map(whole_number, owner.shape))
            case Array() | Sparse(), "dtype":
                return owner.dtype
            case Array(), "size":
                return whole_number(owner.size)
            case Array(), "ndim":
                return whole_number(len(owner.shape))
            case Array() | Sparse(), "T":
                return replace(owner, shape=owner.shape[::-1])
            case Array(), "real" | "imag":
                return replace(owner, dtype=np.zeros(0, owner.dtype).real.dtype)
            case Record(), _:
                return self._member(owner, name)
        return Library(f".{name}", (owner,))

    def _member(self, owner: Record, name: str) -> Known:
        found = owner.facts.items.get(name) if owner.facts else None
        if found and found.kind == "function" and (method := self.methods.get(name)):
            bound = replace(method, bound=() if "staticmethod" in found.type_name else (owner,))
            return self.run(bound, [], {}) if "property" in found.type_name else bound
        return self.field(owner, name, f"{owner.code}.{name}") or Library(f".{name}", (owner,))

    def field(self, owner: Record, key: str, code: str) -> Known:
        """None if it is neither among the captured facts, nor has been assigned."""
        if key not in owner.fields and owner.facts and key in owner.facts.items:
            owner.fields[key] = self.inputs.load(code, owner.facts.items[key])
            self.tally.has_seen(self.inputs.bytes)
        return owner.fields.get(key)

    def _subscript(self, owner: Known, key: Known) -> Known:
        parts = key if isinstance(key, tuple) else (key,)
        with suppress(*shapes.MISFITS):
            match owner:
                case Array():
                    masks = [p for p in parts if isinstance(p, Array) and p.dtype == shapes.BOOL]
                    scans = sum((mask.size * _SCAN_BYTES for mask in masks), ZERO)
                    return self.tally.stored(shapes.subscript(owner, key), scans)
                case Record():
                    return self.field(owner, repr(key), f"{owner.code}[{key!r}]") or UNKNOWN
                case Library("cp.mgrid"):
                    grid = tuple(_slice_count(part) for part in parts)
                    return self.tally.stored(Array((Size.of(len(grid)), *grid), shapes.INDEX))
                case tuple() if isinstance(key, slice):
                    ends = (key.start, key.stop, key.step)
                    return owner[slice(*(end and as_integer(end) for end in ends))]
                case tuple() | Items():
                    return _item(owner, key)
        return UNKNOWN

    def _call(self, callee: Known, args: list[Known], keywords: dict[str, Known]) -> Known:
        if isinstance(callee, Function):
            return self.run(callee, args, keywords)
        if not isinstance(callee, Library):
            return UNKNOWN
        args = [*callee.owner, *args]
        match callee.name.rpartition(".")[2], args:
            case "append", [Items() as items, item]:
                return self.append(items, item)
            case "outer_value", [Record() as function, str(name)]:
                return self.field(function, name, f'outer_value({function.code}, "{name}")')
            case "NamedFunction", [_, Function() as ported]:
                return ported
            case "send", [_, value, expected]:
                return expected if isinstance(expected, Function) else value
            case "partial", [Function() as function, *bound]:
                return replace(function, bound=(*function.bound, *bound))
        if (plain := _builtin(callee.name, args)) is not None:
            return plain
        return self.tally.stored(*library_call(callee.name, args, keywords))


def _constant(value: object) -> Known:
    if isinstance(value, int | float) and math.isfinite(value):
        return Number(type(value), Size.of(float(value)))
    return Number(complex) if isinstance(value, complex) else value


def _number(op: ast.operator, left: Number, right: Number) -> Number:
    kind = type(left.kind(1) * right.kind(1) * (1.0 if isinstance(op, ast.Div) else 1))
    if left.size is None or right.size is None:
        return Number(kind)
    if type(op) in _POLYNOMIAL:
        return _if_short(kind, _POLYNOMIAL[type(op)](left.size, right.size))
    if isinstance(op, ast.FloorDiv) and right.size.constant and left.size.constant is None:
        return Number(kind, shapes.divided(left.size, right.size))
    if type(op) in _OTHER_ARITHMETIC:
        symbol, function = _OTHER_ARITHMETIC[type(op)]
        code = f"({left.size.factor} {symbol} {right.size.factor})"
        return _if_short(kind, sizes.computed(code, function, left.size, right.size))
    return Number(kind)


def _if_short(kind: type, size: Size) -> Number:
    """A longer formula is the program's own arithmetic rather than a size, and may grow fast."""
    return Number(kind, size if len(size.code) <= _LONGEST_SIZE else None)


def _slice_count(part: slice) -> Size:
    return shapes.count_of_range(part.start or whole_number(0), part.stop)


def _item(items: Known, key: Known) -> Known:
    if isinstance(key, slice):
        return items
    with suppress(*shapes.MISFITS):
        return items_of(items)[as_integer(key)]
    return items_of(items)[-1]


def _builtin(name: str, args: list[Known]) -> Known:
    """Python's own functions, and all functions of numbers. None for any other."""
    short = name.rpartition(".")[2]
    match name, args:
        case "len", [Sparse((length, _)) | Array((length, *_))]:
            return whole_number(length)
        case "len", [value]:
            return whole_number(iterated(value).length)
        case "range", _:
            return _range(args)
        case "list" | "tuple" | "reversed" | "sorted", [value]:
            return value if isinstance(value, tuple) else iterated(value)
        case "enumerate", [value, *_]:
            items = iterated(value)
            return Items([(Number(int), item) for item in items.samples], items.length)
        case "zip", [first, *_]:
            rows = zip(*(iterated(value).samples for value in args), strict=False)
            return Items(list(rows), iterated(first).length)
        case "min" | "max", [Number(kind, Size()), Number(_, Size()), *_]:
            function = min if name == "min" else max
            return _if_short(kind, sizes.extreme(function, *map(as_size, args)))
        case _, [Number() as left, Number() as right, _] if name in _CHECKED:
            return _number(_CHECKED[name], left, right)
        case "slice_bound", [Number(_, Size() as end), Number(_, Size() as length), _]:
            return whole_number(
                length + end if end.is_negative else sizes.extreme(min, end, length)
            )
        case _, [Number(_, size), *_] if short in _ROUNDINGS:
            return Number(int, size)
        case "bool" | "complex" | "float" | "int" | "held_print" | "print" | "require", _:
            return Number()
    return None


def _range(bounds: list[Known]) -> Items:
    start, stop, step = (*[whole_number(0)] * (len(bounds) == 1), *bounds, whole_number(1))[:3]
    if not all(isinstance(bound, Number) for bound in (start, stop, step)):
        return Items([Number(int)], ONE)
    samples = [start, _number(ast.Add(), start, step), _number(ast.Sub(), stop, step)]
    return Items(samples, shapes.count_of_range(*bounds))
