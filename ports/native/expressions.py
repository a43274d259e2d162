"""Expressions, in Python's order of evaluation. Rare ones become calls of small lambdas."""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ports.native import scoping
from ports.native.code import MOST_OPERANDS, Code, Operand, Tables, Untranslatable, listed
from ports.source import liveness

NONE, UNSET, IN_PLACE = Operand("None"), Operand("Unset"), 8
_ADDING = {"list": "append", "tuple": "append", "set": "set_add"}
_VIEWS = {"keys": "KEYED", "values": "VALUED", "items": "PAIRED"}
_INLINED = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_ORDERS = {
    ast.Lt: "Py_LT", ast.LtE: "Py_LE", ast.Eq: "Py_EQ", ast.NotEq: "Py_NE", ast.Gt: "Py_GT",
    ast.GtE: "Py_GE",
}  # fmt: skip
_COLLECTING, _FOLDING = ("list", "tuple", "set", "sorted"), ("sum", "any", "all", "min", "max")
_QUIET = ast.Name, ast.Constant, ast.Attribute, ast.BinOp, ast.UnaryOp
# A larger number is no part of the C, so a check that shortens a loop compiles nothing anew.
_LARGEST_LITERAL = 2


class Known(ast.expr):
    """A constant, as the Python that gives it."""

    def __init__(self, text: str = "") -> None:
        self.text = text


@dataclass(frozen=True)
class Variable:
    slot: str
    is_cell: bool = False


def called(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(Known(function), [*args], [])


def stored(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def loaded(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def is_literal(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(number)):
            return type(number) in (int, float)
        case ast.Constant():
            return True
    return isinstance(node, ast.Tuple) and all(map(is_literal, node.elts))


class Expressions:
    """`builtins` are the names that are taken to mean what they usually do."""

    def __init__(self, tables: Tables, builtins: frozenset[str]) -> None:
        self.tables, self.builtins, self.c = tables, builtins, Code()
        self.variables: dict[str, Variable] = {}
        self.cells: set[str] = set()  # the names that closures share
        self.surely_set: set[Variable] = set()
        self.unsteady: set[str] = set()  # which may be assigned in the midst of an expression
        self.line = 0

    def assign(self, target: ast.expr, value: Operand) -> None:
        raise NotImplementedError

    def closure(self, node: scoping.Closure) -> Operand:
        raise NotImplementedError

    def refusal(self, what: str) -> Untranslatable:
        return Untranslatable(self.line, what)

    def hidden(self) -> str:
        """The name of a variable of our own."""
        slot = self.c.slot("kept")
        self.variables[name := f".{slot}"] = Variable(slot)
        self.surely_set.add(self.variables[name])
        return name

    def builtin_called(self, node: ast.expr) -> str | None:
        """If it calls one, with plain arguments."""
        match node:
            case ast.Call(ast.Name(name), args, []) if name in self.builtins:
                is_plain = not any(isinstance(each, ast.Starred) for each in args)
                return name if is_plain and name not in self.variables else None
        return None

    def values(self, nodes: Sequence[ast.expr]) -> list[Operand]:
        if len(nodes) > MOST_OPERANDS:
            raise self.refusal(f"a call or a display with {len(nodes)} items")
        return [*map(self.value, nodes)]

    def operation(self, function: str, *operands: Operand) -> str:
        texts = "".join(f"{operand.text}, " for operand in operands)
        return f"{function}({texts}{self.c.give(*operands)})"

    def made(self, kind: str, items: Sequence[Operand]) -> Operand:
        return self.c.value(f"make_{kind}({listed(items)}, {self.c.give(*items)})")

    def value(self, node: ast.expr) -> Operand:
        c = self.c
        match node:
            case Known():
                return self.tables.constant(node.text)
            case _ if is_literal(node):
                return self._literal(node)
            case ast.Name(name):
                return self._read(name)
            case ast.NamedExpr(target, inner):
                kept = c.own(self.value(inner))
                self.assign(target, kept.borrowed)
                return kept
            case ast.Attribute(owner, name):
                return self.attribute(self.value(owner), name)
            case ast.Subscript(ast.Subscript(whole, first), second) if self.is_nested(node):
                return c.value(self.operation("get_nested", *self.values([whole, first, second])))
            case ast.Subscript(whole, key):
                return self.item(self.value(whole), self.key(key))
            case ast.BinOp(left, op, right):
                return self.binary(op, self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not()) | ast.Compare(_, [ast.In() | ast.NotIn()]):
                return self.value(ast.IfExp(node, ast.Constant(True), ast.Constant(False)))
            case ast.UnaryOp(op, inner):
                operand, how = self.value(inner), type(op).__name__.upper()
                return c.value(f"unary({how}, {operand.text}, {c.give(operand)})")
            case ast.Compare(left, [op], [right]) if type(op) in _ORDERS:
                a, b = self.values([left, right])
                how = f"{_ORDERS[type(op)]} << 4 | {c.give(a, b)}"
                return c.value(f"compare({how}, {a.text}, {b.text})")
            case ast.Compare(_, [_]):
                return self.value(ast.IfExp(node, ast.Constant(True), ast.Constant(False)))
            case ast.Compare():
                return self.value(self._unchained(node))
            case ast.IfExp() | ast.BoolOp():
                return self._chosen(node)
            case ast.Call():
                return self._call(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self._collected(node)
            case ast.Lambda():
                return self.closure(node)
            case ast.GeneratorExp(_, [first, *_]):
                function = self.closure(node)
                items = c.value(self.operation("make_iterator", self.value(first.iter)))
                return self.invoke(function, [items])
            case ast.Slice(lower, upper, step):
                parts = [each or ast.Constant(None) for each in (lower, upper, step)]
                if all(map(is_literal, parts)):
                    return self.tables.constant(f"slice({', '.join(map(ast.unparse, parts))})")
                return self.made("slice", self.values(parts))
            case ast.JoinedStr(parts):
                return self.value(called("''.join", ast.Tuple(parts, ast.Load())))
            case ast.FormattedValue(inner, conversion, spec):
                convert = {115: "str", 114: "repr", 97: "ascii"}.get(conversion)
                inner = called(convert, inner) if convert else inner
                return self.value(called("format", inner, *filter(None, [spec])))
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
                return self._display(node)
        raise self.refusal(f"`{ast.unparse(node)[:40]}`")

    def _literal(self, node: ast.expr) -> Operand:
        match ast.literal_eval(node):
            case None:
                return NONE
            case bool(truth):
                return Operand(f"Bool({truth:d})")
            case int(number) if abs(number) <= _LARGEST_LITERAL:
                return Operand(f"Int({number})")
            case int(number) if abs(number) < 2**62:
                place = self.line, getattr(node, "col_offset", 0), number
                return Operand(f"Int({self.tables.constant(str(number), place).text}.bits)")
            case float(number) if math.isfinite(number):
                return Operand(f"Float({number!r})")
        return self.tables.constant(ast.unparse(node))

    def _read(self, name: str) -> Operand:
        c, variable = self.c, self.variables.get(name)
        if variable is None:
            if name in self.builtins:
                return self.tables.constant(name)
            return c.value(f"get_global(function, {self.tables.name(name)})")
        if variable.is_cell:
            return c.value(f"read_cell({variable.slot}, {self.tables.name(name)})")
        if variable not in self.surely_set:
            c.fail_if(f"RARE({variable.slot}.tag == UNSET) && {self.unset(name)}")
        return c.own(Operand(variable.slot)) if name in self.unsteady else Operand(variable.slot)

    def unset(self, name: str) -> str:
        return f"unbound({self.tables.name(name)})"

    def attribute(self, owner: Operand, name: str) -> Operand:
        given = f"{owner.text}, {self.tables.name(name)}, {self.c.give(owner)}"
        return self.c.value(f"get_attribute({given})")

    def key(self, node: ast.expr) -> Operand | list[Operand]:
        """The items of a tuple, which is then made only if something needs it."""
        match node:
            case ast.Tuple(items) if 0 < len(items) < 8:
                if not any(isinstance(item, ast.Starred) for item in items):
                    return self.values(items)
        return self.value(node)

    def item(self, whole: Operand, key: Operand | list[Operand]) -> Operand:
        if isinstance(key, Operand):
            return self.c.value(self.operation("get_item", whole, key))
        return self.c.value(f"get_at({whole.text}, {listed(key)}, {self.c.give(whole, *key)})")

    @staticmethod
    def is_nested(node: ast.Subscript) -> bool:
        """Whether it is `a[i][j]`, with a `j` that may as well be evaluated before `a[i]`."""
        parts = (part for part in ast.walk(node.slice) if isinstance(part, ast.expr))
        is_row = isinstance(node.value, ast.Subscript) and type(node.value.slice) is not ast.Tuple
        return is_row and all(isinstance(part, _QUIET) for part in parts)

    def binary(self, op: ast.operator, a: Operand, b: Operand, flags: int = 0) -> Operand:
        flags, operands = flags | self.c.give(a, b), f"{a.text}, {b.text}"
        if inlined := _INLINED.get(type(op)):
            return self.c.value(f"{inlined}({operands}, {flags})")
        return self.c.value(f"binary({type(op).__name__.upper()} << 4 | {flags}, {operands})")

    def _unchained(self, node: ast.Compare) -> ast.expr:
        left, tests = node.left, list[ast.expr]()
        for op, right in zip(node.ops, node.comparators, strict=True):
            again = right
            if len(tests) + 1 < len(node.ops) and not is_literal(right):
                again = loaded(name := self.hidden())
                right = ast.NamedExpr(stored(name), right)
            tests.append(ast.Compare(left, [op], [right]))
            left = again
        return ast.BoolOp(ast.And(), tests)

    def _chosen(self, node: ast.IfExp | ast.BoolOp) -> Operand:
        c = self.c
        result, other, end = c.fresh("t"), c.fresh("otherwise"), c.fresh("chosen")
        c.emit(f"V {result};")
        if isinstance(node, ast.IfExp):
            self.jump(node.test, False, other)
            c.emit(f"{result} = {c.taken(self.value(node.body))}; goto {end};")
            c.place(other)
            last = node.orelse
        else:
            *tested, last = node.values
            for each in tested:
                operand = self.value(each)
                is_true = c.answer(f"truth({operand.text}, 0)")
                sign = "!" * isinstance(node.op, ast.And)
                c.emit(f"if ({sign}{is_true}) {{ {result} = {c.taken(operand)}; goto {end}; }}")
                if operand.is_owned:
                    c.emit(f"drop({operand.text});")
        c.emit(f"{result} = {c.taken(self.value(last))};")
        c.place(end)
        return c.hold(result)

    def jump(self, node: ast.expr, if_true: bool, label: str) -> None:
        c = self.c
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return self.jump(inner, not if_true, label)
            case ast.BoolOp(op, [*tested, last]):
                decides, past = isinstance(op, ast.Or), c.fresh("past")
                for each in tested:
                    self.jump(each, decides, label if decides == if_true else past)
                self.jump(last, if_true, label)
                return c.place(past)
            case ast.Compare(_, [_, _, *_]):
                return self.jump(self._unchained(node), if_true, label)
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [right]):
                test, if_true = self._is_in(left, right), if_true == isinstance(op, ast.In)
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [right]):
                test = self.operation("is_same_object", *self.values([left, right]))
                if_true = if_true == isinstance(op, ast.Is)
            case ast.Compare(left, [op], [right]):
                function = f"is_{type(op).__name__.lower()}"
                test = self.operation(function, *self.values([left, right]))
            case _:
                test = self.operation("truth", self.value(node))
        return c.emit(f"if ({'!' * (not if_true)}{c.answer(test)}) goto {label};")

    def _is_in(self, left: ast.expr, right: ast.expr) -> str:
        key = self.key(left)
        whole = self._view(right, "keys") or self.value(self._as_constant(right))
        parts = key if isinstance(key, list) else [key]
        given = listed(key) if isinstance(key, list) else f"(V[]){{{key.text}}}, -1"
        test = f"contains({whole.text}, {given}, {self.c.give(whole, *parts)})"
        items = getattr(right, "elts", [])
        numbers = [ast.literal_eval(item) for item in items if is_literal(item)]
        is_few = 0 < len(items) == len(numbers) < 12
        if (
            isinstance(key, Operand)
            and is_few
            and all(type(n) is int and abs(n) < 2**31 for n in numbers)
        ):
            is_any = " || ".join(f"{key.text}.bits == {number}" for number in numbers)
            return f"{key.text}.tag == INT ? {is_any} : {test}"
        return test

    def _view(self, node: ast.expr, *kinds: str) -> Operand | None:
        match node:
            case ast.Call(ast.Attribute(inner, kind), [], []) if kind in kinds:
                owner = self.value(inner)
                given = f"{owner.text}, {self.tables.name(kind)}, {self.c.give(owner)}"
                return self.c.value(f"view_of({given})")
        return None

    @staticmethod
    def _as_constant(node: ast.expr) -> ast.expr:
        """As Python does with a display that is only searched or gone through."""
        if isinstance(node, ast.List | ast.Set) and all(map(is_literal, node.elts)):
            items = ast.Tuple(node.elts, ast.Load())
            return (
                items if isinstance(node, ast.List) else Known(f"frozenset({ast.unparse(items)})")
            )
        return node

    def _display(self, node: ast.Tuple | ast.List | ast.Set | ast.Dict) -> Operand:
        if isinstance(node, ast.Dict):
            pairs = [*zip(node.keys, node.values, strict=True)]
            if all(node.keys) and 2 * len(pairs) <= MOST_OPERANDS:
                return self.made("dict", self.values([part for p in pairs for part in p if part]))
            whole: ast.expr = ast.Dict([], [])
            for key, each in pairs:
                more = ast.Dict([key], [each]) if key else each
                whole = called("lambda old, new: {**old, **new}", whole, more)
            return self.value(whole)
        items, kind = node.elts, type(node).__name__.lower()
        if kind == "set" and all(map(_is_folded, items)):  # its order depends on how it is made
            return self.value(called(f"lambda: {ast.unparse(node)}"))
        if len(items) <= MOST_OPERANDS and not any(isinstance(i, ast.Starred) for i in items):
            return self.made(kind, self.values(items))
        result = self.made("set" if kind == "set" else "list", [])
        for each in items:
            if isinstance(each, ast.Starred):
                how = self.tables.constant("set.update" if kind == "set" else "list.extend")
                self.c.drop(self.invoke(how, [result.borrowed, self.value(each.value)]))
            else:
                self.c.do(self.operation(_ADDING[kind], result.borrowed, self.value(each)))
        return self.invoke(self.tables.constant(kind), [result]) if kind == "tuple" else result

    def invoke(
        self,
        callee: Operand,
        args: Sequence[Operand],
        keywords: Sequence[str] = (),
        owner: Operand = UNSET,
    ) -> Operand:
        names = f"object({self.tables.constant(repr((*keywords,))).text})" if keywords else "NULL"
        own, site = self.c.give(callee, owner, *args), "NULL" if keywords else self.tables.site()
        return self.c.value(
            f"call({site}, {callee.text}, {listed([owner, *args])}, {names}, {own})"
        )

    def _call(self, node: ast.Call) -> Operand:
        builtin, args = self.builtin_called(node), node.args
        match args:
            case [ast.GeneratorExp() as items] if self.is_used_up(node):
                if builtin in _FOLDING:
                    return self._folded(builtin, items)
                args = [ast.ListComp(items.elt, items.generators)]
            case [_, _] if builtin in ("min", "max"):
                first, second = self.values(args)
                how = f"is_{'lt' if builtin == 'min' else 'gt'}"
                is_better = self.c.answer(self.operation(how, second.borrowed, first.borrowed))
                best = self.c.value(f"keep({is_better} ? {second.text} : {first.text})", False)
                self.c.drop(first, second)
                return best
            case [only] if builtin == "len":
                return self.c.value(self.operation("length", self.value(only)))
        if any(isinstance(a, ast.Starred) for a in args) or not all(k.arg for k in node.keywords):
            options = [
                ast.Dict([ast.Constant(k.arg)], [k.value]) if k.arg else k.value
                for k in node.keywords
            ]
            names = [f"options_{at}" for at in range(len(options))]
            given = "".join(f", **{name}" for name in names)
            spread = f"lambda {', '.join(['f', 'args', *names])}: f(*args{given})"
            return self.value(called(spread, node.func, ast.List(args, ast.Load()), *options))
        args, keywords = (
            [*args, *(k.value for k in node.keywords)],
            [k.arg or "" for k in node.keywords],
        )
        if not isinstance(node.func, ast.Attribute):
            return self.invoke(self.value(node.func), self.values(args), keywords)
        match node.func.value:
            case ast.Call(_, [ast.Name(), ast.Name()] as pair) as inner if (
                self.builtin_called(inner) == "super"
            ):
                cls, owner = self.values(pair)
                name = self.tables.name(node.func.attr)
                method = self.c.value(f"super_method({cls.text}, {owner.text}, {name})")
                self.c.drop(cls)
                return self.invoke(method, self.values(args), keywords, owner)
        owner = self.value(node.func.value)
        found = f"get_method({owner.text}, {self.tables.name(node.func.attr)})"
        if node.func.attr != "append" or len(args) != 1 or keywords:
            return self.invoke(self.c.value(found), self.values(args), keywords, owner)
        method = self.c.value(f"is_a({owner.text}, &PyList_Type) ? Unset : {found}")
        item = self.value(args[0])
        own, given = self.c.give(method, owner, item), listed([owner, item])
        added = f"append({owner.text}, {item.text}, {own >> 1}) ? Failed : keep(None)"
        other = f"call(NULL, {method.text}, {given}, NULL, {own})"
        return self.c.value(f"{method.text}.tag == UNSET ? ({added}) : {other}")

    def is_used_up(self, node: ast.AST) -> bool:
        """Whether it is a call that goes through a generator expression at once."""
        match node:
            case ast.Call(ast.Attribute(ast.Constant(str()), "join"), [ast.GeneratorExp()], []):
                return True
            case ast.Call(_, [ast.GeneratorExp()], []):
                return self.builtin_called(node) in _COLLECTING + _FOLDING
        return False

    def _collected(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Operand:
        kind = type(node).__name__.removesuffix("Comp").lower()
        result = self.made(kind, [])

        def add(_: str) -> None:
            if isinstance(node, ast.DictComp):
                key, value = self.values([node.key, node.value])
                self.store_item(result.borrowed, key, value)
            else:
                self.c.do(self.operation(_ADDING[kind], result.borrowed, self.value(node.elt)))

        self._comprehension(node.generators, add)
        return result

    def store_item(self, whole: Operand, key: Operand | list[Operand], value: Operand) -> None:
        c, given = self.c, f"(V[]){{{value.text}}}"
        if isinstance(key, Operand):
            c.do(f"set_item({whole.text}, {key.text}, {value.text}, {c.give(whole, key)})")
        else:
            c.do(f"set_at({whole.text}, {listed(key)}, {given}, {c.give(whole, *key)})")
        c.drop(value)

    def _folded(self, how: str, node: ast.GeneratorExp) -> Operand:
        c, is_test = self.c, how in ("any", "all")
        state = c.slot(how, "Sum", "{0}", ".total") if how == "sum" else c.slot(how)
        first = f"Bool({how == 'all':d})" if is_test else "Unset"
        c.emit(f"drop(sum_of(&{state}));" if how == "sum" else f"assign({state}, {first})")

        def add(end: str) -> None:
            if is_test:
                self.jump(node.elt, how == "all", onward := c.fresh("onward"))
                c.emit(f"{state} = Bool({how == 'any':d}); goto {end};")
                return c.place(onward)
            item = self.value(node.elt)
            if how == "sum":
                return c.do(f"sum_add(&{state}, {item.text}, {c.give(item) * 2})")
            test = f"is_{'lt' if how == 'min' else 'gt'}({item.text}, {state}, 0)"
            is_better = c.answer(f"{state}.tag == UNSET ? 1 : {test}")
            c.emit(f"if ({is_better}) assign({state}, keep({item.text}))")
            return c.drop(item)

        self._comprehension(node.generators, add)
        if how in ("min", "max"):  # of nothing, which raises
            with c.block(f"if ({state}.tag == UNSET)"):
                c.drop(self.value(called(how, ast.Tuple([], ast.Load()))))
        return c.value(f"sum_of(&{state})" if how == "sum" else f"keep({state})", False)

    def _comprehension(
        self, loops: Sequence[ast.comprehension], add: Callable[[str], None]
    ) -> None:
        """`add` writes the innermost body, and is given the label past the end."""
        c, outer, end = self.c, self.variables, self.c.fresh("collected")
        sources = self.begin(loops[0].target, loops[0].iter)
        self.variables = {**outer}
        own = sorted(liveness.names_bound(*(each.target for each in loops)))
        for name in own:
            self.variables[name] = variable = Variable(c.slot(name), name in self.cells)
            if variable.is_cell:
                c.emit(f"assign({variable.slot}, {c.taken(c.value('make_cell(Unset)'))})")

        def nest(at: int, begun: list[str]) -> None:
            with self.rounds(loops[at].target, begun) as (onward, _):
                for test in loops[at].ifs:
                    self.jump(test, False, onward)
                if later := loops[at + 1 :]:
                    nest(at + 1, self.begin(later[0].target, later[0].iter))
                else:
                    add(end)

        nest(0, sources)
        c.place(end)
        for name in own:
            c.emit(f"assign({self.variables[name].slot}, Unset)")
        self.variables = outer

    def begin(self, target: ast.expr, items: ast.expr) -> list[str]:
        """The C for each next value. There are several if `enumerate` or `zip` is written out."""
        c, builtin = self.c, self.builtin_called(items)
        args: list[ast.expr] = getattr(items, "args", [])
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else []
        if any(isinstance(part, ast.Starred) for part in parts):
            parts = []
        if isinstance(items, ast.Set) and all(map(_is_folded, items.elts)):
            items = Known(f"[item for item in {ast.unparse(items)}]")
        if builtin == "enumerate" and len(args) == 1 and len(parts) == 2:
            c.emit(f"long {(counter := c.fresh('count'))} = 0;")
            return [f"Int({counter}++)", *self.begin(loaded("_"), args[0])]
        if builtin == "zip" and len(args) == len(parts) > 1:
            if not any(isinstance(n, ast.Call) and n.args for a in args[1:] for n in ast.walk(a)):
                return [source for each in args for source in self.begin(loaded("_"), each)]
            return [self._begun(operand) for operand in self.values(args)]
        if builtin != "range":
            if view := self._view(items, *_VIEWS):
                loop, kind = self._loop_slot(), _VIEWS[items.func.attr]  # type: ignore[attr-defined]
                c.do(f"begin_view(&{loop}, {c.taken(view)}, {kind})")
                return [f"next_item(&{loop})"]
            return [self._begun(self.value(self._as_constant(items)))]
        bounds, loop = self.values(args), self._loop_slot()
        c.do(f"begin_range(&{loop}, {listed(bounds)}, {c.give(*bounds)})")
        return [f"next_count(&{loop})"]

    def _loop_slot(self) -> str:
        self.c.declarations.append(f"LOOP({(name := self.c.fresh('loop'))});")
        self.c.endings.append(f"drop({name}.over);")
        return name

    def _begun(self, items: Operand) -> str:
        loop = self._loop_slot()
        self.c.do(f"begin_loop(&{loop}, {items.text}, {self.c.give(items)})")
        return f"next_item(&{loop})"

    @contextmanager
    def rounds(self, target: Any, sources: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Gives the labels at the end of a round, and past the last one."""
        c, known = self.c, {*self.surely_set}
        onward, ended, items = c.fresh("onward"), c.fresh("ended"), list[Operand]()
        with c.block("for (;;)"):
            if not any(source.startswith("next_item") for source in sources):  # which counts itself
                c.fail_if("must_stop()")
            for source in sources:
                drops = "".join(f"drop({item.text}); " for item in items)
                items.append(c.value(source))
                c.emit(f"if ({items[-1].text}.tag == UNSET) {{ {drops}goto {ended}; }}")
            for part, item in zip(target.elts if items[1:] else [target], items, strict=False):
                self.assign(part, item)
                self.note_set(part)
            yield onward, ended
            c.place(onward)
        c.place(ended)
        self.surely_set = known

    def note_set(self, target: ast.expr) -> None:
        names = (part for part in ast.walk(target) if isinstance(part, ast.Name))
        stores = {name.id for name in names if isinstance(name.ctx, ast.Store)} - self.unsteady
        self.surely_set |= {self.variables[name] for name in stores & self.variables.keys()}


def _is_folded(node: ast.expr) -> bool:
    """Whether Python's compiler may make a constant of it."""
    kinds = ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp
    return all(isinstance(part, kinds) for part in ast.walk(node) if isinstance(part, ast.expr))
