"""Statements, and a whole function with its variables."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ports.native import scoping
from ports.native.code import Held, Operand, Tables, Untranslatable, Variable, listed
from ports.native.expressions import NONE, Expressions, Known, called, loaded, stored
from ports.source import liveness
from ports.source.project import first_line

_SEE_FRAMES = {"eval", "exec", "globals", "locals", "vars", "dir"}
_EVALUATE = {"eval", "evaluate", "query"}  # as numexpr and pandas do, with their caller's variables
_SHOW_TRACEBACKS = {"exc_info", "print_exc", "format_exc", "exception"}
_WITH = """
manager = given
leave = kind(manager).__exit__
entered = kind(manager).__enter__(manager)
is_fine = True
try:
    try:
        body
    except anything as error:
        is_fine = False
        if not leave(manager, kind(error), error, error.__traceback__):
            raise
finally:
    if is_fine:
        leave(manager, None, None, None)
"""


@dataclass(frozen=True)
class Definition:
    node: ast.FunctionDef | ast.Lambda
    name: str  # qualified
    free: tuple[str, ...]  # in the order of its closure
    builtins: frozenset[str]
    # Globals that nothing else sees while it runs, so that they can be its own until it ends.
    borrows: frozenset[str] = frozenset()


@dataclass
class _Exit:
    """What a jump out of a block has to do on its way."""

    on_error: str
    write: Callable[[], None] | None = None
    labels: dict[type, str] = field(default_factory=dict)  # for a loop


class FunctionWriter(Expressions):
    """`translate` gives the number of a function in it, or -1 if that is left to Python."""

    def __init__(
        self, definition: Definition, tables: Tables, translate: Callable[[Definition], int]
    ) -> None:
        super().__init__(tables, definition.name, definition.builtins)
        self._definition, self._translate, node = definition, translate, definition.node
        self.first_line = first_line(node) if isinstance(node, ast.stmt) else node.lineno
        self._body = node.body if isinstance(node, ast.stmt) else [ast.Return(node.body)]
        self._exits: list[_Exit] = []
        self._nesting = max(map(_nesting, self._body))
        self.line = self.first_line

    def text(self, number: int) -> str:
        c = self.c
        self._declare()
        self._block(self._body)
        c.emit("assign(result, keep(None))")
        kept = [
            f"if ({slot}.tag != UNSET) set_global(function, {self.tables.name(each)}, {slot}, 0);"
            for each in sorted(self._definition.borrows)
            for slot in [self.variables[each].slot]
        ]
        opening = [f"enum {{ NUMBER = {number} }};", "V result = Unset;", "volatile int line = 0;"]
        opening += c.declarations
        ending = ["finish:", *kept, *c.endings, "return result;", "failure:"]
        ending += ["trace_back(function, line);", "assign(result, Failed)", "goto finish;"]
        lines = [*(f"    {line}" for line in opening), *c.lines, *(f"    {e}" for e in ending)]
        head = f"V function_{number}(PyObject *function, V *args, int count) {{"
        return "\n".join([head, *lines, "}"])

    def _declare(self) -> None:
        c, definition, body = self.c, self._definition, self._body
        given = definition.node.args
        in_order = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        parameters = {each.arg: at for at, each in enumerate(filter(None, in_order))}
        bound = liveness.names_bound(*body) - liveness.declared_outer(body)
        own = bound | {*parameters} | definition.borrows
        self.variables = dict.fromkeys(own | {*definition.free}, Variable(""))
        nodes = [*liveness.in_scope(body)]
        inlined = {node.args[0] for node in nodes if self.is_used_up(node)}  # type: ignore[attr-defined]
        words = {n.id for each in body for n in ast.walk(each) if isinstance(n, ast.Name)}
        for node in nodes:
            match node:
                case ast.Call(ast.Attribute(_, "locals_named")):
                    inlined.add(node.args[0])
                case ast.Call(ast.Name(name)) if name in _SEE_FRAMES and node not in inlined:
                    raise Untranslatable(node.lineno, f"`{name}`, which needs a frame,")
                case ast.Call(
                    ast.Attribute(_, name), [ast.Constant(str()) | ast.JoinedStr(), *_]
                ) if name in _EVALUATE:
                    raise Untranslatable(node.lineno, f"`{name}`, which may need a frame,")
                case ast.FunctionDef() | ast.Lambda() | ast.GeneratorExp() if node not in inlined:
                    self.cells.update(scoping.free_variables(node, words | own))
                case ast.NamedExpr(ast.Name(name)) | ast.ExceptHandler(_, str(name)):
                    self.unsteady.add(name)
                case ast.Name(name, ast.Del()):
                    self.unsteady.add(name)
        for at, name in enumerate(definition.free):
            self.variables[name] = Variable(f"CLOSURE({at})", True)
        for name in sorted(own):
            first = f"args[{parameters[name]}]" if name in parameters else "Unset"
            if name in parameters and name not in bound | self.cells:  # the caller holds it
                c.declarations.append(f"V {(slot := c.fresh(name))} = {first};")
            elif name in definition.borrows:
                slot = c.slot(name, first=f"peek_global(function, {self.tables.name(name)})")
            else:
                slot = c.slot(name, first=f"keep({first})" if name in parameters else first)
            self.variables[name] = variable = Variable(slot, name in self.cells)
            if variable.is_cell:
                c.fail_if(f"failed({slot} = make_cell({slot}))")
            elif name in parameters and name not in self.unsteady:
                self.surely_set.add(variable)

    def unset(self, name: str) -> str:
        if name in self._definition.borrows:
            return f"failed(undefined({self.tables.name(name)}))"
        return super().unset(name)

    def _block(self, body: Sequence[ast.stmt]) -> None:
        known = {*self.surely_set}
        for node in body:
            self.line = getattr(node, "lineno", self.line)
            self.c.emit(f"line = {self.line - self.first_line};")
            may_guess = self.may_guess
            loops_around = sum(bool(each.labels) for each in self._exits)
            is_seldom = loops_around + _nesting(node) <= self._nesting - 3
            self.may_guess &= not (is_seldom or _is_for_show(node))
            self._statement(node)
            self.may_guess = may_guess
        self.surely_set = known

    def _statement(self, node: ast.stmt) -> None:
        c = self.c
        match node:
            case ast.Expr(value):
                c.drop(self.value(value))
            case ast.Assign([ast.Tuple(targets) as whole], ast.Tuple(items)) if _pair_off(node):
                values = [c.own(self.value(item)) for item in items]
                for target, each in zip(targets, values, strict=True):
                    self.assign(target, each)
                self.note_set(whole)
            case ast.Assign([*others, last], value):
                result = c.own(self.value(value)) if others else self.value(value)
                for target in others:
                    self.assign(target, result.borrowed)
                self.assign(last, result)
                for target in node.targets:
                    self.note_set(target)
            case ast.AnnAssign(target, _, value) if value:
                self._statement(ast.Assign([target], value))
            case ast.AugAssign(place, op, more):
                with self.after_guess(lambda: self.guesser.stored(place, more, op)):
                    self._augment(node)
            case ast.If(test, body, orelse):
                other, end = c.fresh("otherwise"), c.fresh("end")
                self.jump(test, False, other)
                self._block(body)
                c.emit(f"goto {end};")
                c.place(other)
                self._block(orelse)
                c.place(end)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Break() | ast.Continue():
                at = max(at for at, each in enumerate(self._exits) if each.labels)
                self._leave(at + 1, self._exits[at].labels[type(node)])
            case ast.Return(value):
                c.emit(f"assign(result, {c.taken(self._returned(value))})")
                self._leave(0, "finish")
            case ast.Raise(None):
                c.emit(f"raise_again(Unset); goto {c.on_error};")
            case ast.Raise(error, cause) if error:
                c.drop(self.value(called("throw", error, *filter(None, [cause]))))
            case ast.Assert(test, message):
                error = called("AssertionError", *filter(None, [message]))
                fails = ast.BoolOp(ast.And(), [Known("__debug__"), ast.UnaryOp(ast.Not(), test)])
                self._statement(ast.If(fails, [ast.Raise(error)], []))
            case ast.Try():
                self._try(node)
            case ast.With():
                self._with(node)
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target)
            case ast.FunctionDef(name, decorator_list=decorators):
                wrappers, function = self.values(decorators), self.closure(node)
                for wrapper in reversed(wrappers):
                    function = self.invoke(wrapper, [function])
                self.assign(stored(name), function)
            case ast.Import(names) | ast.ImportFrom(_, names, 0):
                for name in sorted(liveness.names_bound(*names)):
                    text = f"def get():\n    {ast.unparse(node)}\n    return {name}"
                    self.assign(stored(name), self.value(called(f"defined({text!r})")))
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
                pass
            case _:
                raise self.refusal(f"`{ast.unparse(node).splitlines()[0][:40]}`")

    def _returned(self, node: ast.expr | None) -> Operand:
        """A span ends by naming its outputs, some of which may have no value."""
        match node:
            case ast.Call(ast.Attribute(_, "locals_named"), [_, *names]):
                items = []
                for name in map(ast.literal_eval, names):
                    variable, lacking = self.variables[name], Known(f"Unassigned({name!r})")
                    if variable.is_cell:
                        raise self.refusal("a loop whose result a closure shares")
                    either = f"{variable.slot}.tag == UNSET ? {self.value(lacking).text}"
                    items.append(Operand(f"({either} : {variable.slot})"))
                return self.made("tuple", items)
        return self.value(node) if node else NONE

    def assign(self, target: ast.expr, value: Operand) -> None:
        if getattr(target, "id", None) in self.variables:
            return self._store(target, value)
        target = self.prepared(target)
        with self.after_guess(lambda: self.guesser.stored(target, Held(value))):
            return self._store(target, value)

    def _store(self, target: ast.expr, value: Operand) -> None:
        c = self.c
        match target:
            case ast.Name(name) if variable := self.variables.get(name):
                how = "write_cell({}, {});" if variable.is_cell else "assign({}, {})"
                c.emit(how.format(variable.slot, c.taken(value)))
            case ast.Name(name):
                given = f"{self.tables.name(name, self.name)}, {value.text}, {c.give(value)}"
                c.do(f"set_global(function, {given})")
            case ast.Attribute(inner, name):
                owner = self.value(inner)
                given = f"{owner.text}, {self.tables.name(name)}, {value.text}"
                c.do(f"set_attribute({given}, {c.give(owner, value)})")
            case ast.Subscript(inner, key):
                self.store_item(self.value(inner), self.key(key), value)
            case ast.Tuple(parts) | ast.List(parts):
                if any(stars := [isinstance(part, ast.Starred) for part in parts]):
                    names = "".join(f"{'*' * star}v{at}, " for at, star in enumerate(stars))
                    split = f"lambda whole: [({names.replace('*', '')}) for {names} in [whole]][0]"
                    value = self.invoke(self.tables.constant(split), [value])
                c.emit(f"V {(array := c.fresh('parts'))}[{len(parts)}];")
                c.do(f"unpack({value.text}, {array}, {len(parts)}, {c.give(value)})")
                items = [c.hold(f"{array}[{at}]") for at in range(len(parts))]
                for part, item in zip(parts, items, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def _augment(self, node: ast.AugAssign) -> None:
        place: ast.expr
        match node.target:
            case ast.Name(name):
                old, more = self.values([loaded(name), node.value])
                is_unseen = self.c.on_error == "failure" and name not in self._definition.borrows
                if is_unseen and not old.is_owned and name in self.variables:
                    # Its reference goes to the operation, so that a string can grow in place.
                    old = self.c.value(slot := old.text, False)
                    more = old.borrowed if more.text == slot else more
                    self.c.emit(f"{slot} = Unset;")
                return self.assign(stored(name), self.changed(node.op, old, more))
            case ast.Attribute(inner, name):
                held = [self.value(inner)]
                place = ast.Attribute(Held(held[0].borrowed), name, ast.Load())
            case ast.Subscript(inner, index):
                whole, key = self.value(inner), self.key(index)
                held = [whole, *(key if isinstance(key, list) else [key])]
                first, *keys = (Held(each.borrowed) for each in held)
                index = ast.Tuple([*keys], ast.Load()) if isinstance(key, list) else keys[0]
                place = ast.Subscript(first, index, ast.Load())
        self.assign(place, self.changed(node.op, *self.values([place, node.value])))
        return self.c.drop(*held)

    def _delete(self, target: ast.expr) -> None:
        c = self.c
        match target:
            case ast.Name(name) if name in self.variables:
                c.drop(self.value(loaded(name)))
                self.assign(stored(name), Operand("Unset"))
            case ast.Name(name):
                c.do(f"delete_global(function, {self.tables.name(name)})")
            case ast.Attribute(inner, name):
                owner = self.value(inner)
                c.do(f"delete_attribute({owner.text}, {self.tables.name(name)}, {c.give(owner)})")
            case ast.Subscript(whole, key):
                c.do(self.operation("delete_item", *self.values([whole, key])))
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._delete(part)

    def _loop(self, node: ast.For | ast.While) -> None:
        c, broken = self.c, self.c.fresh("broken")
        sources = self.begin(node.target, node.iter) if isinstance(node, ast.For) else []
        with self.rounds(getattr(node, "target", None), sources) as (onward, ended):
            if isinstance(node, ast.While):
                self.jump(node.test, False, ended)
            self._exits.append(_Exit(c.on_error, None, {ast.Break: broken, ast.Continue: onward}))
            self._block(node.body)
            self._exits.pop()
        self._block(node.orelse)
        c.place(broken)
        self.end_loop(sources)

    def _leave(self, depth: int, label: str) -> None:
        exits, on_error = self._exits, self.c.on_error
        for at in reversed(range(depth, len(exits))):
            if write := exits[at].write:
                self._exits, self.c.on_error = exits[:at], exits[at].on_error
                write()
        self._exits, self.c.on_error = exits, on_error
        self.c.emit(f"goto {label};")

    @contextmanager
    def _guarded(
        self, on_exit: Callable[[], None] | None, on_error: Callable[[], None]
    ) -> Iterator[None]:
        """`on_error` goes on after the block, unless it jumps."""
        c, outer = self.c, self.c.on_error
        self._exits.append(_Exit(outer, on_exit))
        c.on_error, end = (caught := c.fresh("caught")), c.fresh("end")
        yield
        self._exits.pop()
        c.on_error = outer
        if on_exit:
            on_exit()
        c.emit(f"goto {end};")
        c.place(caught)
        on_error()
        c.place(end)

    @contextmanager
    def _always(self, write: Callable[[], None]) -> Iterator[None]:
        """For what cannot fail."""

        def on_error() -> None:
            write()
            self.c.emit(f"goto {self.c.on_error};")

        with self._guarded(write, on_error):
            yield

    @contextmanager
    def _handling(self) -> Iterator[Operand]:
        """The error is raised again, unless the block jumps."""
        c, error, outer = self.c, self.c.slot("error"), self.c.slot("outer_error")
        c.emit(f"catch_error(&{error}, &{outer});")
        with self._always(lambda: c.emit(f"end_handling(&{error}, &{outer});")):
            yield Operand(error)
            c.emit(f"raise_again({error}); goto {c.on_error};")

    def _try(self, node: ast.Try) -> None:
        c, end, depth = self.c, self.c.fresh("tried"), len(self._exits)

        def clean_up_and_raise() -> None:
            with self._handling():
                self._block(node.finalbody)

        def handle() -> None:
            words = {getattr(part, "attr", "") for each in node.handlers for part in ast.walk(each)}
            if words & _SHOW_TRACEBACKS or any(handler.name for handler in node.handlers):
                c.emit("trace_back(function, line);")  # which is too slow to do for every error
            with self._handling() as error:
                for handler in node.handlers:
                    other, name = c.fresh("otherwise"), handler.name
                    if handler.type:
                        test = self.operation("is_caught_by", error, self.value(handler.type))
                        c.emit(f"if (!{test}) goto {other};")
                    if name:
                        self.assign(stored(name), error)
                        reset = ast.Assign([stored(name)], ast.Constant(None))
                        forget = [reset, ast.Delete([stored(name)])]
                        self._try(ast.Try(handler.body, [], [], forget))
                    else:
                        self._block(handler.body)
                    self._leave(depth, end)
                    c.place(other)

        if node.finalbody:
            with self._guarded(lambda: self._block(node.finalbody), clean_up_and_raise):
                inner = ast.Try(node.body, node.handlers, node.orelse, [])
                self._block([inner] if node.handlers else node.body)
            return
        with self._guarded(None, handle):
            self._block(node.body)
        self._block(node.orelse)
        c.place(end)

    def _with(self, node: ast.With) -> None:
        (item, *others), own = node.items, ("manager", "leave", "entered", "is_fine", "error")
        names = {word: self.hidden() for word in own}
        parts = {
            "given": item.context_expr,
            "kind": Known("type"),
            "anything": Known("BaseException"),
        }
        body = [ast.With(others, node.body)] if others else node.body
        if item.optional_vars:
            body = [ast.Assign([item.optional_vars], loaded(names["entered"])), *body]

        class Filling(ast.NodeTransformer):
            def visit(self, part: ast.AST) -> object:
                match part:
                    case ast.Expr(ast.Name("body")):
                        return body
                    case ast.Name(word, context):
                        return parts.get(word) or ast.Name(names[word], context)
                    case ast.ExceptHandler():
                        part.name = names["error"]
                vars(part).pop("lineno", None)
                return self.generic_visit(part)

        self._block(Filling().generic_visit(ast.parse(_WITH)).body)  # type: ignore[attr-defined]

    def closure(self, node: scoping.Closure) -> Operand:
        if isinstance(node, ast.GeneratorExp):
            if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
                raise self.refusal("`:=` in a generator that is kept")
        elif any(node.args.kw_defaults):
            raise self.refusal("a keyword-only default of an inner function")
        free = scoping.free_variables(node, [name for name in self.variables if name[0] != "."])
        own_name = getattr(node, "name", "<lambda>" if type(node) is ast.Lambda else "<genexpr>")
        name, number, defaults = f"{self._definition.name}.<locals>.{own_name}", -1, NONE
        if not isinstance(node, ast.GeneratorExp):
            number = self._translate(Definition(node, name, free, self.builtins))
            if node.args.defaults:
                defaults = self.made("tuple", self.values(node.args.defaults))
        cells = [Operand(self.variables[each].slot) for each in free]
        assert all(self.variables[each].is_cell for each in free)
        code = self.tables.constant(
            f"InnerCode({scoping.enclosed(node, free)!r}, {name!r}, {number})"
        )
        shared = self.c.value(f"make_tuple({listed(cells)}, 0)") if cells else NONE
        given = (
            f"{code.text}, {shared.text}, {defaults.text}, {self.c.give(code, shared, defaults)}"
        )
        return self.c.value(f"make_function(function, {given})")


def _nesting(node: ast.AST) -> int:
    deepest = max(map(_nesting, ast.iter_child_nodes(node)), default=0)
    return deepest + isinstance(node, ast.For | ast.While | ast.comprehension)


def _is_for_show(node: ast.stmt) -> bool:
    """Then guesses would only take time to compile."""
    is_simple = isinstance(node, ast.Expr | ast.Assign)
    shows = is_simple and not liveness.names_read(node).isdisjoint({"print", "plt", "ax"})
    return shows or isinstance(node, ast.Raise)


def _pair_off(node: ast.Assign) -> bool:
    sides = [getattr(side, "elts", []) for side in (node.targets[0], node.value)]
    has_star = any(isinstance(part, ast.Starred) for side in sides for part in side)
    return len(sides[0]) == len(sides[1]) and not has_star
