"""The quick form of an expression that only reads, as one expression of C.

A guess takes it that numbers, containers and attributes are of the plain kinds. It runs none of
the program's code, so it borrows all that it reads and may work in any order. Where it is wrong,
nothing has changed, and the expression is evaluated from its start in the full way.
"""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ports.native.code import Held, Operand, Tables, Variable
from ports.source import liveness

ORDERS = {
    ast.Lt: "Py_LT", ast.LtE: "Py_LE", ast.Eq: "Py_EQ", ast.NotEq: "Py_NE", ast.Gt: "Py_GT",
    ast.GtE: "Py_GE",
}  # fmt: skip
_OF_NUMBERS = "sqrt exp log sin cos tanh fabs atan2 pow floor ceil abs int float round clip min max"
DISPLAYS = ast.List | ast.Tuple | ast.ListComp | ast.JoinedStr | ast.Set | ast.Slice | ast.Starred
_LONGEST_INLINED, _DEEPEST_INLINED = 1500, 3


class Unguessable(Exception):
    pass


def is_literal(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(number)):
            return type(number) in (int, float)
        case ast.Constant():
            return True
    return isinstance(node, ast.Tuple) and all(map(is_literal, node.elts))


def attempt(write: Callable[[], str]) -> str | None:
    try:
        return write()
    except Unguessable:
        return None


@dataclass(frozen=True)
class Guesser:
    tables: Tables
    function: str  # whose globals are read
    builtins: frozenset[str]
    literal: Callable[[ast.expr], Operand]
    variables: dict[str, Variable]
    surely_set: set[Variable]
    depth: int = 0  # of inlined calls

    def takes(self, node: ast.expr) -> bool:
        return bool(attempt(lambda: self.value(node)))

    def value(self, node: ast.expr, form: str = "peek", wants_row: bool = False) -> str:
        """With `Object` for a form, a number may still be in its box."""
        match node:
            case Held(operand):
                return operand.text
            case _ if is_literal(node):
                return self.literal(node).text
            case ast.Name(name) if variable := self.variables.get(name):
                if not variable.slot:  # an inlined function has yet to assign it
                    raise Unguessable
                if variable.is_cell:
                    return f"CELL({variable.slot}, {form})"
                return variable.slot if variable in self.surely_set else f"FILLED({variable.slot})"
            case ast.Name(name):
                if name in self.builtins:
                    return self.tables.constant(name).text
                return f"GLOBAL({self.tables.name(name, self.function)}, {form})"
            case ast.Attribute(owner, name) if self.is_module(owner):
                member = self.tables.name(name, ast.unparse(owner))
                return f"MEMBER({self.value(owner, 'Object')}, {member}, {form})"
            case ast.Attribute(owner, name) if name not in self.tables.computed:
                return f"ATTRIBUTE({self.value(owner, 'Object')}, {self.tables.name(name)}, {form})"
            case ast.Attribute(owner, name):
                getter = f"TRIED(lent_getter(OWNER(given_0), {self.tables.name(name)}))"
                return self._inlined(name, getter, [owner])
            case ast.Subscript(whole, ast.Tuple() as key):
                return f"TRIED({self._keyed('lent_at', whole, key)})"
            case ast.Subscript(whole, ast.Constant(str(text))) if text.isidentifier():
                name = self.tables.name(text, f"{self.function} {ast.dump(whole)}")
                return f"ENTRY_NAMED({self.value(whole, 'Object')}, {name}, {form})"
            case ast.Subscript(whole, key):
                return f"ITEM({self.value(key)}, {self._whole(whole)}, {form}, {wants_row:d})"
            case ast.BinOp(left, op, right) if _may_be_arithmetic(node):
                sides = ", ".join(self.value(side, "peek_number") for side in (left, right))
                return f"ARITHMETIC({type(op).__name__.upper()}, {sides})"
            case ast.UnaryOp(ast.USub(), inner):
                return f"NEGATED({self.value(inner)})"
            case ast.Compare(left, [op], [right]) if type(op) in ORDERS:
                return f"COMPARED({ORDERS[type(op)]}, {self.value(left)}, {self.value(right)})"
            case ast.UnaryOp(ast.Not()) | ast.Compare(_, [_]):
                return f"Bool({self.test(node)})"
            case ast.Compare(left, [op, *ops], [middle, *others]):
                both = ast.Compare(left, [op], [middle]), ast.Compare(middle, ops, others)
                return self.value(ast.BoolOp(ast.And(), [*both]))
            case ast.IfExp(test, body, orelse):
                return f"({self.test(test)} ? {self.value(body)} : {self.value(orelse)})"
            case ast.BoolOp(op, [first, *others]):
                rest = self.value(ast.BoolOp(op, others) if others[1:] else others[0])
                ends = f"{'!' * isinstance(op, ast.And)}TRUTH(first)"
                return f"({{ V first = {self.value(first)}; {ends} ? first : {rest}; }})"
            case ast.Call(function, args, []):
                return self._call(function, args)
        raise Unguessable

    def test(self, node: ast.expr) -> str:
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return f"!{self.test(inner)}"
            case ast.BoolOp(op, parts):
                sign = " && " if isinstance(op, ast.And) else " || "
                return f"({sign.join(map(self.test, parts))})"
            case ast.Compare(left, [op], [right]):
                sign = "!" * isinstance(op, ast.NotEq | ast.IsNot | ast.NotIn)
                match op, right:
                    case ast.Is() | ast.IsNot(), ast.Constant(None):
                        return f"{sign}IS_NONE({self.value(left, 'Object')})"
                    case ast.Is() | ast.IsNot(), _:
                        return f"{sign}KNOWN(is_same({self.value(left)}, {self.value(right)}))"
                    case ast.Eq() | ast.NotEq(), ast.Constant(str()):
                        return f"{sign}IS_TEXT({self.value(left, 'Object')}, {self.value(right)})"
                    case ast.In() | ast.NotIn(), _:
                        return sign + self._is_in(left, right)
                return f"TEST({ORDERS[type(op)]}, {self.value(left)}, {self.value(right)})"
        return f"TRUTH({self.value(node, 'Object')})"

    def stored(self, target: ast.expr, value: ast.expr, op: ast.operator | None = None) -> str:
        """`target = value`, or with an operator `target op= value`."""
        if op and not _may_be_arithmetic(ast.BinOp(target, op, value)):
            raise Unguessable
        given = [f"new = {self.value(value)}"]
        match target:
            case ast.Name(name) if variable := self.variables.get(name):
                how = "write_cell({}, keep(new))" if variable.is_cell else "assign({}, keep(new))"
                store, old = how.format(variable.slot), self.value(target)
            case ast.Name(name):
                store = f"SET_GLOBAL({self.tables.name(name, self.function)}, new)"
                old = self.value(target)
            case ast.Attribute(owner, name) if name not in self.tables.computed:
                given.append(f"whole = {self.value(owner, 'Object')}")
                store = f"SET_ATTRIBUTE(whole, {self.tables.name(name)}, new)"
                old = f"ATTRIBUTE(whole, {self.tables.name(name)}, peek)"
            case ast.Subscript(whole, ast.Tuple() as key):
                given += [f"at[] = {{{self._key(key)}}}", f"whole = {self._whole(whole)}"]
                place = f"OWNER(whole), at, {len(key.elts)}"
                store, old = f"KNOWN(stored_item({place}, new))", f"TRIED(lent_at({place}))"
            case ast.Subscript(whole, key):
                given += [f"at = {self.value(key)}", f"whole = {self._whole(whole)}"]
                store, old = "SET_ITEM(at, whole, new)", "ITEM(at, whole, peek, 0)"
            case _:
                raise Unguessable
        change = f"new = ARITHMETIC({type(op).__name__.upper()}, {old}, new); " if op else ""
        return f"{{ V {', '.join(given)}; {change}{store}; }}"

    def is_module(self, node: ast.expr) -> bool:
        """As far as its spelling tells."""
        match node:
            case ast.Attribute(inner, "random" | "linalg"):
                return self.is_module(inner)
        name = getattr(node, "id", None)
        return name in self.tables.modules and name not in self.variables

    def _whole(self, node: ast.expr) -> str:
        return self.value(node, "Object", True)

    def _key(self, node: ast.Tuple) -> str:
        if not 0 < len(node.elts) < 8:
            raise Unguessable
        return ", ".join(map(self.value, node.elts))

    def _keyed(self, function: str, whole: ast.expr, key: ast.expr) -> str:
        """A tuple is not made."""
        parts = f"{len(key.elts)}, {self._key(key)}" if isinstance(key, ast.Tuple) else None
        return f"KEYED_BY({function}, {self._whole(whole)}, {parts or f'ONE, {self.value(key)}'})"

    def _is_in(self, item: ast.expr, whole: ast.expr) -> str:
        match whole:
            case ast.Call(ast.Attribute(inner, "keys"), [], []):
                return f"KNOWN({self._keyed('lent_has_key', inner, item)})"
            case ast.List(items) | ast.Tuple(items) if all(map(is_literal, items)):
                whole = ast.Tuple(items, ast.Load())
                if 0 < len(items) < 12 and {type(ast.literal_eval(i)) for i in items} == {int}:
                    tests = " || ".join(f"TEST(Py_EQ, item, {self.value(i)})" for i in items)
                    return f"({{ V item = {self.value(item)}; {tests}; }})"
        return f"KNOWN({self._keyed('lent_contains', whole, item)})"

    def _call(self, function: ast.expr, args: list[ast.expr]) -> str:
        name = getattr(function, "id", None) or getattr(function, "attr", "")
        is_builtin = isinstance(function, ast.Name) and name in self.builtins - {*self.variables}
        match name, args:
            case "len", [only] if is_builtin:
                return f"LENGTH({self._whole(only)})"
            case "float", [ast.Constant("inf" | "-inf" as text)] if is_builtin:
                return f"Float({text.upper()}INITY)"
            case "abs", [only] if is_builtin:
                return f"ABSOLUTE({self.value(only)})"
            case "min" | "max", [first, second] if is_builtin:
                how = "Py_LT" if name == "min" else "Py_GT"
                return f"EXTREME({how}, {self.value(first)}, {self.value(second)})"
        if isinstance(function, ast.Attribute) and not self.is_module(function.value):
            if name == "get" and len(args) in (1, 2) and name not in self.tables.small:
                found = f"V found = TRIED({self._keyed('lent_entry', function.value, args[0])})"
                usual = f"V usual = {self.value(args[1]) if args[1:] else 'None'}"
                return f"({{ {usual}; {found}; found.tag == UNSET ? usual : found; }})"
            method = f"METHOD_FOR(given_0, {self.tables.name(name)})"
            return self._inlined(name, method, [function.value, *args])
        callee = self.value(function, "Object")
        if name in _OF_NUMBERS.split() and len(args) > (name in ("min", "max")):
            given = ", ".join(map(self.value, args))
            return f"TRIED(lent_call(OWNER({callee}), (V[]){{{given}}}, {len(args)}))"
        return self._inlined(name, callee, args)

    def _inlined(self, name: str, callee: str, args: Sequence[ast.expr]) -> str:
        if name not in self.tables.small or self.depth == _DEEPEST_INLINED:
            raise Unguessable
        number, node, builtins = self.tables.small[name]
        if len(args) != len(parameters := liveness.parameters(node)):
            raise Unguessable
        unset = dict.fromkeys(liveness.names_bound(*node.body), Variable(""))
        inner = Guesser(self.tables, name, builtins, self.literal, unset, set(), self.depth + 1)
        slots = [f"own_{inner.depth}_{at}" for at in range(len(args))]
        body = inner._with(parameters, slots)._result(node.body)
        lines = [f"V given_{at} = {self.value(each)};" for at, each in enumerate(args)]
        lines += [f"PyObject *callee = INLINED({callee}, {number}), *function = callee;"]
        lines += [f"V {slot} = given_{at};" for at, slot in enumerate(slots)]
        return f"({{ {' '.join(lines)} {body}; }})"

    def _with(self, names: Sequence[str], slots: Sequence[str]) -> "Guesser":
        new = {name: Variable(slot) for name, slot in zip(names, slots, strict=True)}
        known = self.surely_set | {*new.values()}
        return replace(self, variables=self.variables | new, surely_set=known)

    def _result(self, body: Sequence[ast.stmt]) -> str:
        """Of a function that only works out a value."""
        slot = f"own_{self.depth}_{len(self.surely_set)}"
        match body:
            case [ast.Expr(ast.Constant()), *rest]:
                text = self._result(rest)
            case [ast.Return(value), *_] if value:
                text = self.value(value)
            case [ast.If(test, one, other), *rest]:
                text = f"({self.test(test)} ? {self._result(one + rest)}"
                text += f" : {self._result(other + rest)})"
            case [ast.Assign([ast.Name(name)], value), *rest]:
                text = f"({{ V {slot} = {self.value(value)}; "
                text += f"{self._with([name], [slot])._result(rest)}; }})"
            case _:
                raise Unguessable
        if len(text) > _LONGEST_INLINED:
            raise Unguessable
        return text


def _may_be_arithmetic(node: ast.BinOp) -> bool:
    sides = node.left, node.right
    is_text = any(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in sides)
    has_display = any(isinstance(side, DISPLAYS) for side in sides)
    return not (is_text or has_display or isinstance(node.op, ast.MatMult))
