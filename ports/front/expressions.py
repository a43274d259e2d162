"""Lowers the user's expressions."""

import ast
import builtins
import cmath
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ports import ir
from ports.front import (
    arrays,
    comparisons,
    effects,
    frames,
    grids,
    indexing,
    layouts,
    lists,
    numpy_calls,
    python_calls,
    reductions,
    row_masks,
    scalars,
    strings,
    syntax,
    tables,
)
from ports.front.appends import Appends, ReadAppends
from ports.front.frames import Frame, Function, Memory
from ports.front.syntax import brief
from ports.front.values import (
    NONE,
    Array,
    Element,
    Library,
    ListOf,
    Masked,
    MaskedRows,
    Maybe,
    Named,
    Opaque,
    Outer,
    Record,
    Scalar,
    Slice,
    Static,
    Table,
    Text,
    Unsupported,
    Value,
    describe,
    is_list,
    literal,
    number,
)
from ports.front.variables import Key, StartAgain, Variables, path_key
from ports.ir import paths, sizes

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "power",
    ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
    ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "invert",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip
LONGEST_STARRED = 8
_MODULES = {"numpy": np, "math": math, "cmath": cmath}


class Expressions(ABC):
    """Some expressions hold statements, so the subclasses lower those."""

    def __init__(
        self,
        memory: Memory,
        names: Variables,
        frame: Frame,
        growing: dict[Key, Appends],
    ) -> None:
        self.b = names.b
        self.memory = memory
        self.names = names
        self.frame = frame
        self._choosing = 0  # how many conditions within an expression we are under
        self.growing = growing  # the lists that are being appended to

    @abstractmethod
    def call(self, node: ast.Call) -> Value: ...

    @abstractmethod
    def apply(
        self,
        node: ast.expr,
        function: Value,
        args: list[Value],
        keywords: dict[str, Value],
    ) -> Value: ...

    @abstractmethod
    def from_prelude(
        self, node: ast.expr, name: str, args: list[Value], keywords: dict[str, Value]
    ) -> Value: ...

    @abstractmethod
    def comprehension(self, node: ast.ListComp | ast.GeneratorExp, consumer: str) -> Value: ...

    @abstractmethod
    def as_statements(self, node: ast.expr) -> Value: ...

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
                member = self.attribute(self.value(owner), name)
                is_property = (
                    isinstance(member, Outer) and member.facts.type_name == "builtins.property"
                )
                return self._property(node, member) if is_property else member
            case ast.Subscript(owner, key) if growing := self.being_read(owner):
                return growing.item(indexing.integer(self.value(key), "a list's index"))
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
                return self._compare(node, self._before(left, rights[0]), ops, rights)
            case ast.IfExp():
                return self._conditional(node)
            case ast.Call():
                return self.call(node)
            case ast.NamedExpr(ast.Name(name), assigned) if (
                not self._choosing and name in self.frame.local_names
            ):
                self.names.bind(self.frame.key(name), number(self.value(assigned)))
                return self._name(name)
            case ast.Lambda():
                return self.closure(node)
            case ast.Dict(keys, items) if all(isinstance(key, ast.Constant) for key in keys):
                known = [key.value for key in keys if isinstance(key, ast.Constant)]
                return Record(dict(zip(known, self.values(items), strict=True)))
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

    def _property(self, node: ast.Attribute, getter: Value) -> Value:
        """What was read earlier in the expression has not been kept, so it must change nothing."""
        before = self.names.attribute_changes, len(self.b.sharing.writes)
        value = self.apply(node, getter, [], {})
        if before != (self.names.attribute_changes, len(self.b.sharing.writes)):
            raise Unsupported(f"the property `{brief(node)}` assigns to an attribute or an array")
        return value

    def closure(self, definition: frames.Definition) -> Function:
        written = frames.defaults_of(definition)
        defaults = {name: self.names.kept(name, self.value(node)) for name, node in written.items()}
        return Function(definition, self.frame, defaults)

    def being_read(self, node: ast.expr) -> ReadAppends | None:
        key = self.frame.holder(node.id).key(node.id) if isinstance(node, ast.Name) else None
        found = self.growing.get(key) if key else None
        return found if isinstance(found, ReadAppends) else None

    def present(self, value: Value) -> Value:
        """For a use on which None would raise, and that needs an array's rows side by side."""
        if isinstance(value, MaskedRows):
            return arrays.numeric(self.b, value)
        if not isinstance(value, Maybe):
            return value
        self.b.require(value.given, "None is used as a value")
        return value.value

    def values(self, nodes: Sequence[ast.expr], consumed: bool = False) -> list[Value]:
        """Each in turn, kept as it was if a later one calls something that may change it.

        If they are `consumed` at once, a generator among them is as good as a list.
        """
        values: list[Value] = []
        for position, node in enumerate(nodes):
            starred = isinstance(node, ast.Starred)
            inner = node.value if isinstance(node, ast.Starred) else node
            if (consumed or starred) and isinstance(inner, ast.GeneratorExp):
                value = self.comprehension(inner, "builtins.list")
            else:
                value = self.value(inner)
            if any(self.may_change(node, value, later) for later in nodes[position + 1 :]):
                value = self.names.kept("earlier", value)
            values += self._starred(value) if starred else [value]
        return values

    def _before(self, node: ast.expr, later: ast.expr) -> Value:
        value = self.value(node)
        return self.names.kept("earlier", value) if self.may_change(node, value, later) else value

    def _starred(self, value: Value) -> Sequence[Value]:
        """An array is taken to be as short as it was in the capture."""
        count = self.b.estimate(value.shape[0]) if isinstance(value, Array) else 0
        return self.unpacked(value, count if 0 < count <= LONGEST_STARRED else None)

    def may_change(self, node: ast.expr, value: Value, later: ast.expr) -> bool:
        """Whether evaluating `later` may change the `value` of `node`."""
        if any(isinstance(part, ast.NamedExpr) for part in ast.walk(later)):
            return True
        # No call can assign a variable, and a sum is only seen as one if it reads its own total.
        is_variable = isinstance(node, ast.Name) and isinstance(value, Scalar)
        return not is_variable and syntax.may_write(self.frame.source, later)

    def unpacked(self, value: Value, count: int | None = None) -> Sequence[Value]:
        value = self.present(value)
        if isinstance(value, Element) and (source := value.table.source):
            fields = source.facts.items["0"].fields
            value = tuple(self.attribute(value, name) for name in fields) or value
        if isinstance(value, Array | Table) and count is not None:
            fits = sizes.equal(tables.length(value), ir.Const(count))
            self.b.require(fits, "unpacking does not fit")
            return [self.subscript(value, literal(at)) for at in range(count)]
        if not isinstance(value, tuple) or count not in (None, len(value)):
            raise Unsupported(f"{describe(value)} cannot be unpacked here")
        return value

    def condition(self, node: ast.expr) -> ir.Expr:
        if isinstance(node, ast.BoolOp):
            tests = [partial(self._truth, operand) for operand in node.values]
            return self._chain(isinstance(node.op, ast.And), tests).expr
        return comparisons.truth_of(self.value(node))

    def _truth(self, node: ast.expr) -> Scalar:
        return Scalar(self.condition(node), python=True)

    def _name(self, name: str) -> Value:
        frame = self.frame.holder(name)
        if name in frame.local_names:
            return self.names.read(frame.key(name))
        if frame.called_at and (own := frames.in_prelude(frame, name)):
            return own
        if name in frame.outer:
            return self.names.inputs.resolve(self.outer(frame, name))
        if hasattr(builtins, name):
            return Library(f"builtins.{name}")
        raise Unsupported(f"`{name}` was not captured")

    def outer(self, frame: Frame, name: str) -> Outer:
        if frame.function and name in self.b.rebound_globals:
            raise Unsupported(f"a helper reads the global `{name}`, which the loop assigns")
        path = paths.OuterVariable(frame.function, name) if frame.function else paths.Name(name)
        return Outer(path, frame.outer[name])

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, MaskedRows) and name in row_masks.REDUCTIONS:
            return Library(name, receiver=owner)
        match owner := self.present(owner):
            case Static(np.finfo() | np.iinfo() as limits):
                return numpy_calls.limit_of(limits, name)
            case Outer() if owner.facts.kind == "mapping":
                return Library(name, receiver=owner)
            case Element():
                return self.names.inputs.of_element(owner, name)
            case Named() if name in owner.fields:
                return owner[owner.fields.index(name)]
            case Outer():
                key = path_key(paths.Attribute(owner.path, name))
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
            case _ if isinstance(owner, tuple | Record) or is_list(owner):
                return Library(name, receiver=owner)
            case Scalar() | Array() | Masked():
                return numpy_calls.attribute(self.b, owner, name)
        raise Unsupported(f"`{name}` of {describe(owner)} is not compiled")

    def subscript(self, owner: Value, key: Value) -> Value:
        if rows := row_masks.read(self.b, owner, key):
            return rows
        owner, key = self.present(owner), self.present(key)
        match owner, key:
            case Array(list_of=str()) | Table(), _:
                return lists.read(self.b, owner, key)
            case Array() | Masked(), _:
                return indexing.read(self.b, owner, key)
            case tuple(), _:
                return indexing.from_sequence(self.b, owner, key)
            case Opaque() | Text(), _:
                return strings.character(self.b, owner, key)
            case Library("numpy.mgrid"), _:
                return grids.grid(self.b, key)
            case Library("numpy.ogrid"), _:
                return grids.open_grid(self.b, key)
            case Library("numpy.s_"), _:
                return key
            case Outer() | Record(), Static(known) | Scalar(ir.Const(known)):
                return self.entry(owner, known)
            case Element(Table(layouts.Group(kind="dict"))), Static(known):
                return self.names.inputs.of_element(owner, str(known))
        raise Unsupported(f"{describe(owner)} is subscripted by {describe(key)}")

    def entry(self, mapping: Outer | Record, key: object, default: Value | None = None) -> Value:
        if isinstance(mapping, Outer):
            return self.names.inputs.item(mapping, key, default)
        if (found := mapping.fields.get(key, default)) is None:
            raise Unsupported(f"this raises KeyError: {key!r}")
        return found

    def operate(self, op: ast.AST, *operands: Value) -> Value:
        if type(op) in OPERATORS and (
            rows := row_masks.elementwise(self.b, partial(self.operate, op), operands)
        ):
            return rows
        operands = tuple(map(self.present, operands))
        if isinstance(op, ast.MatMult):
            return reductions.matmul(self.b, *operands)
        if isinstance(op, ast.Mod) and isinstance(operands[0], Static):
            return effects.interpolated(self.b, operands[0], operands[1])
        true_arrays = [v for v in operands if isinstance(v, Array | Masked) and not is_list(v)]
        if true_arrays or all(isinstance(operand, Scalar) for operand in operands):
            return arrays.apply(self.b, OPERATORS[type(op)], *operands, operator=True)
        match op, operands:
            case ast.Mult(), (ListOf((Scalar() as item,)), Scalar() as count):
                length = self.b.size("length", indexing.integer(count, "a list's length"))
                return lists.repeated(self.b, item, length)
            case ast.Add(), (tuple() as first, tuple() as second) if type(first) is type(second):
                return (ListOf if isinstance(first, ListOf) else tuple)((*first, *second))
            case ast.Add(), (first, second) if all(
                is_list(v) or isinstance(v, ListOf) for v in operands
            ):
                return lists.joined(self.b, first, second)  # type: ignore[arg-type]
        kinds = " and ".join(map(describe, operands))
        raise Unsupported(f"arithmetic on {kinds} is not compiled")

    def _compare(
        self, node: ast.expr, left: Value, ops: list[ast.cmpop], rights: list[ast.expr]
    ) -> Value:
        right = self.value(rights[0])
        if len(ops) == 1:
            return self._compare_two(node, ops[0], left, right)
        right = self.names.kept("middle", right)
        first = partial(self._compare_two, node, ops[0], left, right)
        return self._chain(True, [first, partial(self._compare, node, right, ops[1:], rights[1:])])

    def _compare_two(self, node: ast.expr, op: ast.cmpop, left: Value, right: Value) -> Value:
        inputs = self.names.inputs
        match op:
            case ast.In() | ast.NotIn():
                holds = self._contains(node, right, left)
            case ast.Is() | ast.IsNot():
                holds = comparisons.identical(inputs, left, right)
            case ast.Eq() | ast.NotEq() if not comparisons.is_arithmetic(left, right):
                holds = comparisons.equal(inputs, left, right)
            case _:
                return self.operate(op, left, right)
        inverted = isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq)
        return Scalar(sizes.negate(holds) if inverted else holds, python=True)

    def _contains(self, node: ast.expr, items: Value, sought: Value) -> ir.Expr:
        if is_list(items):
            return number(self.from_prelude(node, "contains", [items, sought], {})).expr
        if not isinstance(items, tuple):
            raise Unsupported(f"{describe(sought)} is looked for in {describe(items)}")
        sought = self.names.kept("sought", sought)
        return sizes.any_of(*(comparisons.equal(self.names.inputs, sought, item) for item in items))

    def _short_circuit(self, is_and: bool, operands: list[ast.expr]) -> Scalar:
        return self._chain(is_and, [partial(self.value, operand) for operand in operands])

    def _chain(self, is_and: bool, operands: Sequence[Callable[[], Value]]) -> Scalar:
        first = number(operands[0]())
        if len(operands) == 1:
            return first
        test = scalars.truth(first.expr)
        rest = partial(self._chain, is_and, operands[1:])
        sides = (rest, lambda: first) if is_and else (lambda: first, rest)
        result = number(self._choose(test, *sides))
        match result.expr:
            case ir.Op("select", (_, chosen, otherwise), ir.BOOL):
                joined = sizes.all_of(test, chosen) if is_and else sizes.any_of(test, otherwise)
                return Scalar(joined, result.python, result.varying)
        return result

    def _conditional(self, node: ast.IfExp) -> Value:
        """A choice between more than numbers is lowered as an `if` statement."""
        if node in self.memory.bodies:
            return self.as_statements(node)
        test = self.condition(node.test)

        def side(expression: ast.expr) -> Value:
            value = self.value(expression)
            if not isinstance(value, Scalar) and not isinstance(test, ir.Const):
                self.memory.bodies[node] = syntax.as_branch(node)
                raise StartAgain
            return value

        return self._choose(test, partial(side, node.body), partial(side, node.orelse))

    def _choose(
        self, test: ir.Expr, chosen: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """Evaluates only the side that `test` picks."""
        b = self.b
        if isinstance(test, ir.Const):
            return chosen() if test.value else otherwise()
        attributes = {key: value for key, value in self.names.state.items() if not key.frame}
        self._choosing += 1
        with b.nested(test) as first_block:
            first = number(chosen())
        with b.nested(sizes.negate(test)) as second_block:
            second = number(otherwise())
        self._choosing -= 1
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
