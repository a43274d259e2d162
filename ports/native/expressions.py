"""Expressions, in Python's order of evaluation. Rare ones become calls of small lambdas."""

import ast
import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ports.native import scoping
from ports.native.code import Code, Held, Operand, Tables, Untranslatable, Variable, listed
from ports.native.guesses import DISPLAYS, ORDERS, Guesser, attempt, is_literal
from ports.source import liveness

NONE, UNSET, IN_PLACE = Operand("None"), Operand("Unset"), 8
MOST_OPERANDS = 60  # each has a bit in a word
_SHARED = Variable("", True)
_ADDING = {"list": "append", "tuple": "append", "set": "set_add"}
_VIEWS = {"keys": "KEYED", "values": "VALUED", "items": "PAIRED"}
_COLLECTING, _FOLDING = ("list", "tuple", "set", "sorted"), ("sum", "any", "all", "min", "max")
# A larger number is no part of the C, so a check that shortens a loop compiles nothing anew.
_LARGEST_LITERAL = 2


class Known(ast.expr):
    """A constant, as the Python that gives it."""

    def __init__(self, text: str = "") -> None:
        self.text = text


def called(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(Known(function), [*args], [])


def stored(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def loaded(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


class Expressions:
    """`builtins` are the names that are taken to mean what they usually do."""

    def __init__(self, tables: Tables, name: str, builtins: frozenset[str]) -> None:
        self.tables, self.name, self.builtins, self.c = tables, name, builtins, Code()
        self.may_guess = True
        self.variables: dict[str, Variable] = {}
        self.cells: set[str] = set()  # the names that closures share
        self.surely_set: set[Variable] = set()
        self.unsteady: set[str] = set()  # which may be assigned in the midst of an expression
        self.line = self.first_line = 0

    def assign(self, target: ast.expr, value: Operand) -> None:
        raise NotImplementedError

    def closure(self, node: scoping.Closure) -> Operand:
        raise NotImplementedError

    @property
    def where(self) -> str:
        """Says which line a library is called from."""
        return f"where = (NUMBER + 1L) << 20 | {self.line - self.first_line}"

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

    @property
    def guesser(self) -> Guesser:
        known = self.variables, self.surely_set
        return Guesser(self.tables, self.name, self.builtins, self._literal, *known)

    @contextmanager
    def after_guess(self, write: Callable[[], str]) -> Iterator[None]:
        """For the full way, before which it puts the guess if there is one."""
        if not (self.may_guess and (guess := attempt(write))):
            yield
            return
        self.may_guess = False
        with self.c.guessed(guess):
            yield
        self.may_guess = True

    def prepared(self, node: ast.expr) -> ast.expr:
        """Evaluates the operands, up to the last that is no guess, if the rest can then be one."""
        is_own_call = isinstance(node, ast.Call) and not self.builtin_called(node)
        takes, parts = self.guesser.takes, [] if is_own_call else _operands(node)
        if not self.may_guess or any(isinstance(part, DISPLAYS) for part in parts) or takes(node):
            return node
        if not parts or not takes(_with_operands(node, [Held(NONE)] * len(parts))):
            return node
        last = max((at for at, part in enumerate(parts) if not takes(part)), default=0)
        ready = [part if is_literal(part) else Held(self.value(part)) for part in parts[:last]]
        part = self.prepared(parts[last])
        part = part if takes(part) else Held(self.value(part))
        return _with_operands(node, [*ready, part, *parts[last + 1 :]])

    def _either(self, node: ast.expr, full: Callable[[], Operand], form: str = "peek") -> Operand:
        if not (self.may_guess and self.guesser.takes(node)):
            return full()
        self.c.emit(f"V {(result := self.c.fresh('t'))};")
        with self.after_guess(lambda: f"{result} = keep({self.guesser.value(node, form)})"):
            self.c.emit(f"{result} = {self.c.taken(full())};")
        return self.c.hold(result)

    def value(self, node: ast.expr, form: str = "peek") -> Operand:
        name = getattr(node, "id", "")
        is_at_hand = name in self.builtins or not self.variables.get(name, _SHARED).is_cell
        if is_at_hand or is_literal(node) or isinstance(node, Held | ast.IfExp | ast.BoolOp):
            return self._evaluated(node)
        node = self.prepared(node)
        return self._either(node, lambda: self._evaluated(node), form)

    def _evaluated(self, node: ast.expr) -> Operand:
        c = self.c
        match node:
            case Held(operand):
                return operand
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
                whole = self.value(owner)
                given = f"{whole.text}, {self.tables.name(name)}, {c.give(whole)}"
                return c.value(f"get_attribute({given})")
            case ast.Subscript(inner, key):
                return c.value(self.keyed("get_at", self.value(inner), self.key(key)))
            case ast.BinOp(left, op, right):
                return self.binary(op, self.value(left), self.value(right))
            case ast.UnaryOp(op, inner) if not isinstance(op, ast.Not):
                operand, how = self.value(inner), type(op).__name__.upper()
                return c.value(f"unary({how}, {operand.text}, {c.give(operand)})")
            case ast.Compare(left, [op], [right]) if type(op) in ORDERS:
                a, b = self.values([left, right])
                how = f"{ORDERS[type(op)]} << 4 | {c.give(a, b)}"
                return c.value(f"compare({how}, {a.text}, {b.text})")
            case ast.UnaryOp() | ast.Compare(_, [_]):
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
            case str() | tuple():
                return Operand(f"Object({self.tables.constant(ast.unparse(node)).text}.bits)")
        return self.tables.constant(ast.unparse(node))

    def _read(self, name: str) -> Operand:
        c, variable = self.c, self.variables.get(name)
        if variable is None:
            if name in self.builtins:
                return self.tables.constant(name)
            return c.value(f"get_global(function, {self.tables.name(name, self.name)})")
        if variable.is_cell:
            return c.value(f"read_cell({variable.slot}, {self.tables.name(name)})")
        if variable not in self.surely_set:
            c.fail_if(f"RARE({variable.slot}.tag == UNSET) && {self.unset(name)}")
        return c.own(Operand(variable.slot)) if name in self.unsteady else Operand(variable.slot)

    def unset(self, name: str) -> str:
        return f"unbound({self.tables.name(name)})"

    def key(self, node: ast.expr) -> Operand | list[Operand]:
        """The items of a tuple, which is then made only if something needs it."""
        match node:
            case ast.Tuple(items) if 0 < len(items) < 8:
                if not any(isinstance(item, ast.Starred) for item in items):
                    return self.values(items)
        return self.value(node)

    def keyed(self, function: str, whole: Operand, key: Operand | list[Operand], *more: str) -> str:
        parts = key if isinstance(key, list) else [key]
        given = listed(key) if isinstance(key, list) else f"(V[]){{{key.text}}}, ONE"
        return f"{function}({', '.join([whole.text, given, *more])}, {self.c.give(whole, *parts)})"

    def binary(self, op: ast.operator, a: Operand, b: Operand, flags: int = 0) -> Operand:
        how = f"{type(op).__name__.upper()} << 4 | {flags | self.c.give(a, b)}"
        return self.c.value(f"({self.where}, binary({how}, {a.text}, {b.text}))")

    def changed(self, op: ast.operator, old: Operand, more: Operand) -> Operand:
        node = ast.BinOp(Held(old), op, Held(more))
        return self._either(node, lambda: self.binary(op, old, more, IN_PLACE))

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
        node, is_true = self.prepared(node), c.fresh("is")
        c.emit(f"int {is_true};")
        with self.after_guess(lambda: f"{is_true} = {self.guesser.test(node)}"):
            c.emit(f"{is_true} = {self._tested(node)};")
        return c.emit(f"if ({'!' * (not if_true)}{is_true}) goto {label};")

    def _tested(self, node: ast.expr) -> str:
        match node:
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [right]):
                key = self.key(left)
                test = self.keyed("contains", self.value(self._as_constant(right)), key)
                return "!" * isinstance(op, ast.NotIn) + self.c.answer(test)
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [right]):
                test = self.operation("is_same_object", *self.values([left, right]))
                return "!" * isinstance(op, ast.IsNot) + self.c.answer(test)
            case ast.Compare(left, [op], [right]):
                return self.c.answer(self._ordered(type(op), *self.values([left, right])))
        return self.c.answer(self.operation("truth", self.value(node)))

    def _ordered(self, op: type[ast.cmpop], a: Operand, b: Operand) -> str:
        return f"test_any({ORDERS[op]} << 4 | {self.c.give(a, b)}, {a.text}, {b.text})"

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
        own, site = self.c.give(callee, owner, *args), self.tables.site()
        given = f"{site}, {callee.text}, {listed([owner, *args])}, {names}, {own}"
        return self.c.value(f"({self.where}, call({given}))")

    def _call(self, node: ast.Call) -> Operand:
        builtin, args = self.builtin_called(node), node.args
        if self.is_used_up(node) and isinstance(items := args[0], ast.GeneratorExp):
            if builtin in _FOLDING:
                return self._folded(builtin, items)
            args = [Held(self._collected(items))]
        if any(isinstance(a, ast.Starred) for a in args) or not all(k.arg for k in node.keywords):
            options = [
                ast.Dict([ast.Constant(k.arg)], [k.value]) if k.arg else k.value
                for k in node.keywords
            ]
            names = [f"options_{at}" for at in range(len(options))]
            given = "".join(f", **{name}" for name in names)
            spread = f"lambda {', '.join(['f', 'args', *names])}: f(*args{given})"
            return self.value(called(spread, node.func, ast.List(args, ast.Load()), *options))
        args = [*args, *(k.value for k in node.keywords)]
        keywords = [k.arg or "" for k in node.keywords]
        if not isinstance(node.func, ast.Attribute) or self.guesser.is_module(node.func.value):
            return self.invoke(self.value(node.func, "Object"), self.values(args), keywords)
        match node.func.value:
            case ast.Call(_, [ast.Name(), ast.Name()] as pair) as inner if (
                self.builtin_called(inner) == "super"
            ):
                cls, owner = self.values(pair)
                name = self.tables.name(node.func.attr)
                method = self.c.value(f"super_method({cls.text}, {owner.text}, {name})")
                self.c.drop(cls)
                return self.invoke(method, self.values(args), keywords, owner)
        owner = self.value(node.func.value, "Object")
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

    def _collected(self, node: Any) -> Operand:
        kind = {ast.SetComp: "set", ast.DictComp: "dict"}.get(type(node), "list")
        result = self.made(kind, [])

        def add(_: str) -> None:
            if isinstance(node, ast.DictComp):
                key, value = self.values([node.key, node.value])
                self.store_item(result.borrowed, key, value)
            else:
                self.c.do(self.operation(_ADDING[kind], result.borrowed, self.value(node.elt)))

        self._comprehension(node.generators, add, isinstance(node, ast.GeneratorExp))
        return result

    def store_item(self, whole: Operand, key: Operand | list[Operand], value: Operand) -> None:
        self.c.do(f"({self.where}, {self.keyed('set_at', whole, key, value.text)})")
        self.c.drop(value)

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
            test = self._ordered(ast.Lt if how == "min" else ast.Gt, item.borrowed, Operand(state))
            is_better = c.answer(f"{state}.tag == UNSET ? 1 : {test}")
            c.emit(f"if ({is_better}) assign({state}, keep({item.text}))")
            return c.drop(item)

        self._comprehension(node.generators, add, True)
        if how in ("min", "max"):  # of nothing, which raises
            with c.block(f"if ({state}.tag == UNSET)"):
                c.drop(self.value(called(how, ast.Tuple([], ast.Load()))))
        return c.value(f"sum_of(&{state})" if how == "sum" else f"keep({state})", False)

    def _comprehension(
        self, loops: Sequence[ast.comprehension], add: Callable[[str], None], is_generator: bool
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

        on_error = c.on_error
        c.on_error = c.fresh("stopped") if is_generator else on_error
        nest(0, sources)
        if is_generator:
            c.emit(f"if (0) {{ {c.on_error}: fail_in_generator(); goto {on_error}; }}")
        c.on_error = on_error
        c.place(end)
        self.end_loop(sources)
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
        match items:
            case ast.Call(ast.Attribute(inner, view), [], []) if view in _VIEWS:
                owner, loop = self.value(inner), self._loop_slot()
                given = f"{owner.text}, {self.tables.name(view)}, {_VIEWS[view]}, {c.give(owner)}"
                c.do(f"begin_view(&{loop}, {given})")
                return [f"next_item(&{loop})"]
        if builtin != "range":
            return [self._begun(self.value(self._as_constant(items), "Object"))]
        bounds, loop = self.values(args), self._loop_slot()
        c.do(f"begin_range(&{loop}, {listed(bounds)}, {c.give(*bounds)})")
        return [f"next_count(&{loop})"]

    def end_loop(self, sources: Sequence[str]) -> None:
        """So that a generator or a file is closed now."""
        for source in sources:
            if source.startswith("next_item"):
                self.c.emit(f"assign({source.removeprefix('next_item(&')[:-1]}.over, Unset)")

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


def _operands(node: ast.expr) -> list[ast.expr]:
    """In their order, of an operation that evaluates them all."""
    match node:
        case ast.Attribute(part) | ast.UnaryOp(ast.USub(), part):
            return [part]
        case ast.Subscript(whole, ast.Tuple(parts)):
            return [whole, *parts]
        case ast.Compare(_, [ast.In() | ast.NotIn()]):
            return []
        case ast.Subscript(left, right) | ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            return [left, right]
        case ast.Call(ast.Name("len" | "abs" | "min" | "max"), parts, []):
            return parts
    return []


def _with_operands(node: ast.expr, parts: Sequence[ast.expr]) -> ast.expr:
    new = iter(parts)
    memo: dict[int, Any] = {id(old): next(new) for old in _operands(node)}
    return copy.deepcopy(node, memo)
