"""Lowers the user's expressions."""

import ast
import builtins
import cmath
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ports import facts
from ports.analysis.source import SourceFile
from ports.kernels import ir, sizes
from ports.kernels.front import (
    arrays,
    effects,
    indexing,
    lists,
    numpy_calls,
    python_calls,
    reductions,
    scalars,
    shaping,
    strings,
    syntax,
)
from ports.kernels.front.values import (
    NONE,
    Array,
    Library,
    ListOf,
    Masked,
    Opaque,
    Outer,
    Scalar,
    Slice,
    Static,
    Unsupported,
    Value,
    describe,
    literal,
    number,
)
from ports.kernels.front.variables import Key, Variables, attribute_key

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "power",
    ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
    ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "invert",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip
_MODULES = {"numpy": np, "math": math, "cmath": cmath}
# What takes a comprehension's items one by one: its first `total`, and its step for each `item`.
CONSUMERS = {
    "builtins.sum": ("0", "total = total + item"),
    "builtins.any": ("False", "if item:\n total = True"),
    "builtins.all": ("True", "if not item:\n total = False"),
    "builtins.min": ("1e999", "total = min(item, total)"),
    "builtins.max": ("-1e999", "total = max(item, total)"),
    "builtins.list": ("[]", "total.append(item)"),
}
_EFFECTS = ("builtins.open", "builtins.input")


@dataclass
class Frame:
    """One function that is being lowered: the region's own, or a helper at one call."""

    calls: str  # the chain of calls that led here
    source: SourceFile
    local_names: set[str]
    outer: dict[str, facts.Value]
    function: str = ""  # host code for a helper, through which its globals are reached
    liveness: syntax.Liveness = field(default_factory=syntax.Liveness)

    def key(self, name: str) -> Key:
        return Key(self.calls, name)


class Expressions(ABC):
    """Calls of helpers and comprehensions hold statements, so `Statements` lowers those."""

    def __init__(self, names: Variables, frame: Frame) -> None:
        self.b = names.b
        self.names = names
        self.frame = frame

    @abstractmethod
    def inline(
        self, node: ast.Call, function: Outer, args: list[Value], keywords: dict[str, Value]
    ) -> Value: ...

    @abstractmethod
    def comprehension(self, node: ast.ListComp | ast.GeneratorExp, consumer: str) -> Value: ...

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return (
                    literal(constant)
                    if isinstance(constant, int | float | complex)
                    else Static(constant)
                )
            case ast.Name(name):
                return self._name(name)
            case ast.Attribute(owner, name):
                return self.attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return self.subscript(*self.values([owner, key]))
            case ast.Slice(start, stop, step):
                return Slice(*(self.value(end) if end else None for end in (start, stop, step)))
            case ast.Tuple(items) | ast.List(items):
                return (ListOf if isinstance(node, ast.List) else tuple)(self.values(items))
            case ast.UnaryOp(ast.Not(), operand):
                return Scalar(sizes.negate(self.condition(operand)), python=True)
            case ast.UnaryOp(op, operand):
                return self.operate(op, self.value(operand))
            case ast.BinOp(left, op, right):
                return self.operate(op, *self.values([left, right]))
            case ast.BoolOp(op, operands):
                return self._short_circuit(isinstance(op, ast.And), operands)
            case ast.Compare(left, ops, rights):
                return self._compare(self.value(left), ops, rights)
            case ast.IfExp(test, chosen, otherwise):
                return self._choose(
                    self.condition(test),
                    partial(self.value, chosen),
                    partial(self.value, otherwise),
                )
            case ast.Call():
                return self._call(node)
            case ast.ListComp(item, [ast.comprehension(target, source, [])]) if syntax.is_fixed(
                item, target
            ):
                span = python_calls.items_of(self.b, self.value(source))
                length = sizes.subtract(span.stop, span.start)
                return lists.repeated(self.b, self.value(item), length)
            case ast.JoinedStr():
                return effects.formatted(self.b, node, self.value)
            case ast.ListComp():
                return self.comprehension(node, "builtins.list")
        raise Unsupported(f"`{brief(node)}` has no counterpart in a kernel")

    def values(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """Each in turn, kept as it was if a later one calls something that may change it."""
        values: list[Value] = []
        for position, node in enumerate(nodes):
            value = self.value(node.value if isinstance(node, ast.Starred) else node)
            if any(map(self._may_write, nodes[position + 1 :])):
                value = self.names.kept("earlier", value)
            values += self.unpacked(value) if isinstance(node, ast.Starred) else [value]
        return values

    def _may_write(self, node: ast.expr) -> bool:
        calls = [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]
        for call in calls:
            known = self.frame.source.dotted_name(call.func) or ""
            ufunc = getattr(np, known.removeprefix("numpy."), None)
            with_out = isinstance(ufunc, np.ufunc) and len(call.args) > ufunc.nin
            pure = known.startswith(("numpy.", "math.", "cmath.", "builtins."))
            method = isinstance(call.func, ast.Attribute) and hasattr(np.ndarray, call.func.attr)
            if with_out or not (pure or method) or any(k.arg == "out" for k in call.keywords):
                return True
        return False

    def unpacked(self, value: Value, count: int | None = None) -> Sequence[Value]:
        if isinstance(value, Array) and count is not None:
            self.b.require(sizes.equal(value.shape[0], ir.Const(count)), "unpacking does not fit")
            return [indexing.read(self.b, value, literal(at)) for at in range(count)]
        if not isinstance(value, tuple) or count not in (None, len(value)):
            raise Unsupported(f"{describe(value)} cannot be unpacked here")
        return value

    def condition(self, node: ast.expr) -> ir.Expr:
        if isinstance(node, ast.BoolOp):
            tests = [partial(self._truth, operand) for operand in node.values]
            return self._chain(isinstance(node.op, ast.And), tests).expr
        value = self.value(node)
        if isinstance(value, Static | tuple):
            return ir.Const(bool(value.value if isinstance(value, Static) else value), ir.BOOL)
        return scalars.truth(number(value).expr)

    def _truth(self, node: ast.expr) -> Scalar:
        return Scalar(self.condition(node), python=True)

    def _name(self, name: str) -> Value:
        frame = self.frame
        if name in frame.local_names:
            return self.names.read(frame.key(name))
        if name in frame.outer:
            if frame.function and name in self.b.rebound_globals:
                raise Unsupported(f"a helper reads the global `{name}`, which the loop assigns")
            path = f"outer_value({frame.function}, {name!r})" if frame.function else name
            return self.names.inputs.resolve(Outer(path, frame.outer[name]))
        if hasattr(builtins, name):
            return Library(f"builtins.{name}")
        raise Unsupported(f"`{name}` was not captured")

    def attribute(self, owner: Value, name: str) -> Value:
        match owner:
            case Outer():
                key = attribute_key(owner, name)
                return (
                    self.names.read(key)
                    if key in self.names.state
                    else self.names.inputs.member(owner, name)
                )
            case Library(module, None):
                known = getattr(_MODULES.get(module), name, ...)
                if isinstance(known, float):
                    return literal(known)
                return NONE if known is None else Library(f"{module}.{name}")
            case Opaque(kind=kind) if kind != "str":
                return Library(name, receiver=owner)
            case _ if isinstance(owner, ListOf) or lists.is_list(owner):
                raise Unsupported(f"a Python list's `{name}` is not compiled here")
            case Scalar() | Array() | Masked():
                return numpy_calls.attribute(self.b, owner, name)
        raise Unsupported(f"`{name}` of {describe(owner)} is not compiled")

    def subscript(self, owner: Value, key: Value) -> Value:
        match owner, key:
            case Array(list_of=str()), _:
                return lists.read(self.b, owner, key)
            case Array() | Masked(), _:
                return indexing.read(self.b, owner, key)
            case tuple(), _:
                return indexing.from_sequence(self.b, owner, key)
            case Opaque(), _:
                return strings.character(self.b, owner, key)
            case Library("numpy.mgrid"), _:
                return shaping.grid(self.b, key)
            case Outer(), Static(known) | Scalar(ir.Const(known)):
                return self.names.inputs.item(owner, known)
        raise Unsupported(f"{describe(owner)} is subscripted by {describe(key)}")

    def operate(self, op: ast.AST, *operands: Value) -> Value:
        if isinstance(op, ast.MatMult):
            return reductions.matmul(self.b, *operands)
        if isinstance(op, ast.Mod) and isinstance(operands[0], Static):
            return effects.interpolated(self.b, operands[0], operands[1])
        true_arrays = [
            v for v in operands if isinstance(v, Array | Masked) and not lists.is_list(v)
        ]
        if true_arrays or all(isinstance(operand, Scalar) for operand in operands):
            return arrays.apply(self.b, OPERATORS[type(op)], *operands, operator=True)
        match op, operands:
            case ast.Mult(), (ListOf((Scalar() as item,)), Scalar() as count):
                length = self.b.size("length", indexing.integer(count, "a list's length"))
                return lists.repeated(self.b, item, length)
            case ast.Add(), (tuple() as first, tuple() as second) if type(first) is type(second):
                return type(first)((*first, *second))
        kinds = " and ".join(map(describe, operands))
        raise Unsupported(f"arithmetic on {kinds} is not compiled")

    def _compare(self, left: Value, ops: list[ast.cmpop], rights: list[ast.expr]) -> Value:
        right = self.value(rights[0])
        if len(ops) == 1:
            return self._compare_two(ops[0], left, right)
        right = self.names.kept("middle", right)
        first = partial(self._compare_two, ops[0], left, right)
        return self._chain(True, [first, partial(self._compare, right, ops[1:], rights[1:])])

    def _compare_two(self, op: ast.cmpop, left: Value, right: Value) -> Value:
        inverted = isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, tuple):
            left = self.names.kept("sought", left)
            tests = [number(self._compare_two(ast.Eq(), left, item)).expr for item in right]
            found = sizes.any_of(*tests)
            return Scalar(sizes.negate(found) if inverted else found, python=True)
        if strings.is_string(left) and isinstance(op, ast.Eq | ast.NotEq):
            same = strings.equal(self.b, left, right)
            return Scalar(sizes.negate(same) if inverted else same, python=True)
        identity = isinstance(op, ast.Is | ast.IsNot)
        constants = isinstance(left, Static) and isinstance(right, Static)
        if (identity and NONE in (left, right)) or (
            constants and isinstance(op, ast.Eq | ast.NotEq)
        ):
            return literal((left == right) != inverted)
        if type(op) not in OPERATORS:
            raise Unsupported(f"{describe(left)} is tested against {describe(right)}")
        if (
            isinstance(left, tuple)
            and isinstance(right, tuple)
            and isinstance(op, ast.Eq | ast.NotEq)
        ):
            pairs = [
                number(self._compare_two(ast.Eq(), *pair)).expr
                for pair in zip(left, right, strict=False)
            ]
            same = sizes.all_of(ir.Const(len(left) == len(right), ir.BOOL), *pairs)
            return Scalar(sizes.negate(same) if inverted else same, python=True)
        return self.operate(op, left, right)

    def _short_circuit(self, is_and: bool, operands: list[ast.expr]) -> Scalar:
        return self._chain(is_and, [partial(self.value, operand) for operand in operands])

    def _chain(self, is_and: bool, operands: Sequence[Callable[[], Value]]) -> Scalar:
        first = number(operands[0]())
        if len(operands) == 1:
            return first
        test = scalars.truth(first.expr)
        rest = partial(self._chain, is_and, operands[1:])
        paths = (rest, lambda: first) if is_and else (lambda: first, rest)
        result = number(self._choose(test, *paths))
        match result.expr:
            case ir.Op("select", (_, chosen, otherwise), ir.BOOL):
                joined = sizes.all_of(test, chosen) if is_and else sizes.any_of(test, otherwise)
                return Scalar(joined, result.python, result.varying)
        return result

    def _choose(
        self, test: ir.Expr, chosen: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """Evaluates only the side that `test` picks."""
        b = self.b
        if isinstance(test, ir.Const):
            return chosen() if test.value else otherwise()
        attributes = {key: value for key, value in self.names.state.items() if not key.frame}
        with b.nested(test) as first_block:
            first = number(chosen())
        with b.nested(sizes.negate(test)) as second_block:
            second = number(otherwise())
        if attributes != {key: value for key, value in self.names.state.items() if not key.frame}:
            raise Unsupported("an attribute is assigned on one side of a condition")
        result = scalars.choose(test, first, second)
        if not first_block and not second_block:
            return result
        var = b.let("chosen", scalars.cast(ir.FALSE, result.dtype))
        varying = result.varying and b.let("chosen_type", ir.ZERO)
        for block, side in ((first_block, first), (second_block, second)):
            block.append(ir.Assign(var, scalars.convert(side, var.dtype), origin=b.origin))
            block += [ir.Assign(varying, side.type_code, origin=b.origin)] if varying else []
        b.emit(ir.If, test, tuple(first_block), tuple(second_block))
        return Scalar(var, result.python, varying)

    def _call(self, node: ast.Call) -> Value:
        function = self.value(node.func)
        if isinstance(function, Library) and function.name in _EFFECTS:
            raise Unsupported(
                f"`{brief(node.func)}` does input or output, which a port cannot repeat or reorder"
            )
        match function, node.args, node.keywords:
            case Library(name), [ast.GeneratorExp() | ast.ListComp() as items], [] if (
                name in CONSUMERS
            ):
                return self.comprehension(items, name)
        if not all(keyword.arg for keyword in node.keywords):
            raise Unsupported("`**` in a call is not compiled")
        values = self.values([*node.args, *(keyword.value for keyword in node.keywords)])
        split = len(values) - len(node.keywords)
        args = values[:split]
        keywords = {k.arg or "": v for k, v in zip(node.keywords, values[split:], strict=True)}
        match function:
            case Outer(facts=facts.Value(kind="function")):
                return self.inline(node, function, args, keywords)
            case Library("builtins.print"):
                return effects.print_(self.b, args, keywords)
            case Library(name, Opaque() as generator):
                return effects.random(self.b, generator, name, args, keywords)
            case Library(name) if name.startswith("numpy.random."):
                return effects.random(self.b, None, name.rpartition(".")[2], args, keywords)
            case Library(name, receiver) if receiver is not None:
                return numpy_calls.method(self.b, receiver, name, args, keywords)
            case Library(name) if name.startswith("numpy."):
                return numpy_calls.call(self.b, name.removeprefix("numpy."), args, keywords)
            case Library(name) if name in python_calls.FUNCTIONS:
                if numpy_calls.accepts(python_calls.FUNCTIONS[name], self.b, *args, **keywords):
                    return python_calls.FUNCTIONS[name](self.b, *args, **keywords)
        raise Unsupported(f"the call `{brief(node)}` has no counterpart in a kernel")


def brief(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return text if len(text) <= 50 else text[:47] + "..."
