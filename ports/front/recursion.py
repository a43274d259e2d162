"""A function that calls itself, as one loop over its basic blocks, with lists for its stack.

    def ways(n):                    while state:
        if n < 2:                       if state == 1:
            return 1                        if n < 2: result = 1; state = sites.pop()
        return n + ways(n - 1)              else: saved_n.append(n); sites.append(2); n = n - 1
                                        if state == 2:
                                            n = saved_n.pop(); result = n + result
                                            state = sites.pop()

Only statements that hold such a call, or that jump, are taken apart. A parameter that every call
passes on unchanged is never saved, so it may be anything: an array, a dict, a function.
"""

import ast
import copy
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from ports.front import frames, simplify, syntax
from ports.front.snippets import Body, name, parsed, unless_rebound
from ports.front.values import NoCounterpart
from ports.ops import python
from ports.source.liveness import in_scope, live_before, names_bound, names_read
from ports.source.regions import jumps_out

ROOM = "<room>"  # which the caller binds, as it does each `default_name`, and these functions
OPS = {"item_at": python.item_in_turn, "to_hold": python.row_to_hold, "row": python.held_row}
SHORT = 8  # statements. A longer function that calls itself only once is inlined a few times
_STATE, _SITES, _RETURNED = "<state>", "<sites>", "<value>"
_BY_PLACE = ("enumerate", "zip", "reversed")
_FOLDS = {
    "list": ("[]", "total.append(item)"),
    "sum": ("0", "total = total + item"),
    "any": ("False", "if item:\n total = True\n break"),
    "all": ("True", "if not item:\n total = False\n break"),
}


def default_name(parameter: str) -> str:
    return f"<default {parameter}>"


@syntax.remembered
def own_calls(definition: ast.FunctionDef) -> list[ast.Call]:
    """Those that go by its name. In `def fit(model)`, `model.fit()` is another function."""
    first, bound = frames.positional(definition)[:1], names_bound(*definition.body)
    spelling = f"{first[0]}.{definition.name}" if {*first} & {"self", "cls"} else definition.name
    calls = (node for node in ast.walk(definition) if isinstance(node, ast.Call))
    found = [call for call in calls if ast.unparse(call.func) == spelling]
    return found if found and not names_read(found[0].func) & bound else []


def needs_stack(definition: frames.Definition) -> bool:
    if not isinstance(definition, ast.FunctionDef) or not (calls := own_calls(definition)):
        return False
    repeating = (
        n for n in ast.walk(definition) if hasattr(n, "generators") or isinstance(n, syntax.Loop)
    )
    length = sum(isinstance(node, ast.stmt) for node in ast.walk(definition))
    return bool(calls[1:]) or length <= SHORT or any(calls[0] in ast.walk(n) for n in repeating)


def first_call(definition: ast.FunctionDef) -> ast.expr | None:
    """For a region that needs a stack: a call of it with its own parameters."""
    if not needs_stack(definition) or definition.args.kwonlyargs:
        return None
    called = own_calls(definition)[0].func
    given = frames.positional(definition)[isinstance(called, ast.Attribute) :]
    return ast.copy_location(ast.Call(called, [name(p, definition) for p in given], []), definition)


@dataclass(eq=False)
class _Block:
    """It ends by choosing the first of two `exits` if `test` holds, by a call, or by returning."""

    body: Body = field(default_factory=list)
    test: ast.expr | None = None
    exits: list["_Block"] = field(default_factory=list)
    call: dict[str, ast.expr] | None = None
    live: set[str] = field(default_factory=set)


class Stacked:
    """`body` has no `return`. `passed_on` are the parameters that calls may leave to defaults."""

    def __init__(self, definition: ast.FunctionDef, body: Body) -> None:
        self._at, self._numbers = definition, count()
        self._spelling = ast.unparse(own_calls(definition)[0].func)
        declared = definition.args
        if declared.vararg or declared.kwarg:
            raise self._refusal("takes any number of arguments")
        self._parameters = [*frames.positional(definition), *(a.arg for a in declared.kwonlyargs)]
        self._calls = [self._arguments(call) for call in own_calls(definition)]
        once, body = self._first_call_only(copy.deepcopy(body))
        self._locals = syntax.local_names(once + body, None) - (
            names_bound(*once) - names_bound(*body)
        )
        self._locals |= {p for p in self._parameters if not self._is_passed_on(p)}
        self.passed_on = [
            each
            for each in self._parameters
            if each not in self._locals and not all(each in call for call in self._calls)
        ]
        self._blocks = [_Block()]
        self._loops: list[tuple[_Block, _Block]] = []  # where `continue` and `break` lead
        self._has_value = any(isinstance(n, ast.Return) and n.value for n in in_scope(body))
        self._statements([*body, ast.copy_location(ast.Return(), body[-1])])
        self.body = once + self._as_loop()
        self.result = name(_RETURNED, definition) if self._has_value else None

    def _refusal(self, how: str) -> NoCounterpart:
        return NoCounterpart(f"`{self._at.name}` is recursive, and {how}")

    def _arguments(self, call: ast.Call) -> dict[str, ast.expr]:
        given = [call.func.value, *call.args] if isinstance(call.func, ast.Attribute) else call.args
        found = dict(zip(frames.positional(self._at), given, strict=False))
        found |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        known = found.keys() | frames.defaults_of(self._at).keys()
        is_starred = any(isinstance(each, ast.Starred) for each in given)
        if is_starred or len(found) < len(given + call.keywords) or known != {*self._parameters}:
            raise self._refusal("its arguments do not plainly match")
        return found

    def _is_passed_on(self, parameter: str) -> bool:
        """A dict that is a default is one object, which the first call has to get too."""
        is_shared = isinstance(frames.defaults_of(self._at).get(parameter), ast.Dict)
        return all(
            getattr(call[parameter], "id", "") == parameter if parameter in call else is_shared
            for call in self._calls
        )

    def _first_call_only(self, body: Body) -> tuple[Body, Body]:
        """Takes out `if memo is None: memo = {}`, declarations, and tables of constants."""
        once: Body = []
        rest: Body = []
        for node in body:
            others = [each for each in body if each is not node]
            match node:
                case ast.If(
                    ast.Compare(ast.Name(own), [ast.Is()], [ast.Constant(None)]),
                    [
                        ast.Assign(
                            [ast.Name(same)],
                            ast.Dict() | ast.List() | ast.Call() | ast.ListComp() | ast.BinOp(),
                        )
                    ],
                    [],
                ) if own == same and own in self._parameters and not rest:
                    is_steady = self._is_passed_on(own) and own not in names_bound(*others)
                    (once if is_steady and not self._has_call(node) else rest).append(node)
                case ast.Assign([ast.Name(own)], ast.List() | ast.Tuple() as table) if (
                    not names_read(table) and own not in {*self._parameters, *names_bound(*others)}
                ):
                    loops = [n.iter for n in ast.walk(self._at) if isinstance(n, ast.For)]
                    uses = [n for n in ast.walk(self._at) if getattr(n, "id", "") == own]
                    is_plain = all(
                        isinstance(each, ast.Tuple | ast.Constant | ast.UnaryOp)
                        for each in table.elts
                    )
                    (once if is_plain and all(use in loops for use in uses[1:]) else rest).append(
                        node
                    )
                case ast.Global() | ast.Nonlocal() | ast.Expr(ast.Constant()):
                    once.append(node)
                case _:
                    rest.append(node)
        return once, rest

    def _has_call(self, node: ast.AST) -> bool:
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        return any(ast.unparse(call.func) == self._spelling for call in calls)

    def _emit(self, text: str, at: ast.AST, /, **parts: ast.expr) -> None:
        self._blocks[-1].body += parsed(text, at, **parts)

    def _variable(self, at: ast.AST) -> ast.Name:
        self._locals.add(own := f"<part {next(self._numbers)}>")
        return name(own, at)

    def _held(self, node: ast.expr) -> ast.expr:
        """Its value as it is now, whatever a call does."""
        if isinstance(node, ast.Constant) or getattr(node, "id", "") in self._locals:
            return node
        self._emit("held = value", node, held=(held := self._variable(node)), value=node)
        return held

    def _begin(
        self, block: _Block, after: _Block | None = None, test: ast.expr | None = None
    ) -> None:
        """The last block leads to `block`, or to `after` if there is one and no `test` holds."""
        last = self._blocks[-1]
        last.test, last.exits = test, [block, after] if test and after else [after or block]
        self._blocks.append(block)

    def _statements(self, body: Body) -> None:
        for node in body:
            returns = any(isinstance(each, ast.Return) for each in in_scope([node]))
            if self._has_call(node) or returns or jumps_out(node):
                self._statement(node)
            else:
                self._blocks[-1].body.append(node)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Return(value):
                value = self._expression(value or ast.copy_location(ast.Constant(None), node))
                if self._has_value:
                    self._emit("result = value", node, result=name(_RETURNED, node), value=value)
                self._blocks.append(_Block())
            case ast.Break() | ast.Continue():
                self._begin(_Block(), self._loops[-1][isinstance(node, ast.Break)])
            case ast.If(test, chosen, otherwise):
                other, after = _Block(), _Block()
                test = self._expression(test)
                self._begin(_Block(), other, test)
                self._statements(chosen)
                self._begin(other, after)
                self._statements(otherwise)
                self._begin(after)
            case ast.While(test, body, orelse):
                self._loop(test, body, orelse)
            case ast.For():
                self._for_loop(node)
            case ast.AugAssign(target, op, value) if not self._has_call(target):
                held: Any = self._held(_read(target))
                update = ast.copy_location(
                    ast.AugAssign(_stored(held), op, self._expression(value)), node
                )
                self._blocks[-1].body.append(update)
                if names_read(_read(target)) != {held.id}:
                    if any(isinstance(part, ast.Call) for part in ast.walk(target)):
                        raise self._refusal("updates a place that a call chooses")
                    self._blocks[-1].body.append(
                        ast.copy_location(ast.Assign([target], held), node)
                    )
            case (
                ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) | ast.Expr(value)
            ):
                node.value = self._expression(value)
                if self._has_call(node):
                    raise self._refusal("calls itself for a place to assign to")
                if not (
                    isinstance(node, ast.Expr) and isinstance(node.value, ast.Name | ast.Constant)
                ):
                    self._blocks[-1].body.append(node)
            case _:
                raise self._refusal(f"`{syntax.brief(node)}` cannot be taken apart")

    def _loop(self, test: ast.expr, body: Body, orelse: Body) -> None:
        top, ended, after = _Block(), _Block(), _Block()
        self._begin(top)
        test = self._expression(test)
        self._begin(_Block(), ended, test)
        self._loops.append((top, after))
        self._statements(body)
        self._loops.pop()
        self._begin(ended, top)
        self._statements(orelse)
        self._begin(after)

    def _for_loop(self, node: ast.For) -> None:
        parts: dict[str, ast.expr] = {"at": self._variable(node), "target": node.target}
        match self._expression(node.iter):
            case ast.Call(ast.Name("range"), [*ends]):
                self._blocks[-1].body += unless_rebound("range", node)
                zero, one = (ast.copy_location(ast.Constant(n), node) for n in (0, 1))
                first, stop, step = [zero, *ends, one] if len(ends) == 1 else [*ends, one][:3]
                self._emit("at = first", node, first=first, **parts)
                for word, end in ("stop", stop), ("step", step):
                    parts[word] = end if not names_read(end) else self._variable(node)
                    self._emit(
                        "held = end" * (parts[word] is not end), node, held=parts[word], end=end
                    )
                self._emit("len(range(at, stop, step))\nat = int(at)", node, **parts)
                test, advance = (
                    "at < stop if step > 0 else at > stop",
                    "target = at\nat += int(step)",
                )
            case items:
                parts["goes_on"], parts["item"] = self._by_place(items, parts["at"])
                self._emit("at = 0", node, **parts)
                test, advance = "goes_on", "target = item\nat += 1"
        body = parsed(advance, node, **parts) + node.body
        self._loop(_expression(test, node, **parts), body, node.orelse)

    def _by_place(self, node: ast.expr, at: ast.expr) -> tuple[ast.expr, ast.expr]:
        """Whether there is an item `at` that place, and the item, which a call may have changed."""
        if (called := getattr(getattr(node, "func", None), "id", "")) in _BY_PLACE:
            self._blocks[-1].body += unless_rebound(called, node)
        match node:
            case ast.Call(ast.Name("enumerate"), [items, *given], named):
                test, item = self._by_place(items, at)
                first = [*given, *(each.value for each in named), _expression("0", node)][0]
                if not isinstance(start := first, ast.Constant):
                    self._emit(
                        "first = start", node, first=(first := self._variable(node)), start=start
                    )
                return test, _expression("first + at, item", node, first=first, at=at, item=item)
            case ast.Call(ast.Name("zip"), [_, _, *_] as columns, []):
                tests, each = zip(*(self._by_place(column, at) for column in columns), strict=True)
                both = ast.BoolOp(ast.And(), [*tests]), ast.Tuple([*each], ast.Load())
                return ast.copy_location(both[0], node), ast.copy_location(both[1], node)
            case ast.Call(ast.Name("reversed"), [items], []):
                parts = {"items": self._listed(items), "size": self._variable(node), "at": at}
                self._emit("size = len(items)", node, **parts)
                texts = "at < size", "item_at(items, size - 1 - at)"
            case _:
                parts = {"items": self._listed(node), "at": at}
                texts = "at < len(items)", "item_at(items, at)"
        parts["item_at"] = name("<item_at>", node)
        return _expression(texts[0], node, **parts), _expression(texts[1], node, **parts)

    def _listed(self, items: ast.expr) -> ast.expr:
        match items:
            case ast.List(each):
                items = ast.copy_location(ast.Tuple(each, ast.Load()), items)
            case ast.Call(ast.Name("range")):
                items = _expression("list(items)", items, items=items)
            case ast.Subscript(ast.Name(own) as rows, ast.Name() as key) if own in self._steady():
                parts = {word: name(f"<{word}>", items) for word in OPS}
                parts |= {"rows": rows, "held": self._variable(items)}
                self._emit("held = to_hold(rows, key)", items, key=key, **parts)
                return _expression("row(rows, held)", items, **parts)
        is_plain = not any(
            isinstance(part, ast.Subscript | ast.Attribute | ast.Call) for part in ast.walk(items)
        )
        if (
            is_plain
            and isinstance(items, ast.Name | ast.Tuple | ast.Constant)
            and names_read(items) <= self._steady()
        ):
            return items
        self._emit("held = items", items, held=(held := self._variable(items)), items=items)
        return held

    def _steady(self) -> frozenset[str]:
        return names_read(*self._at.body) - self._locals - syntax.shared_names(self._at)

    def _expression(self, node: ast.expr) -> ast.expr:
        """What is left of it once its calls, and all that comes before them, have been emitted."""
        if not self._has_call(node):
            return node
        match node:
            case ast.IfExp(test, one, two):
                text, parts = (
                    "if test: held = one\nelse: held = two",
                    {"test": test, "one": one, "two": two},
                )
            case ast.BoolOp(op, [one, two, *rest]):
                two = ast.copy_location(ast.BoolOp(op, [two, *rest]), node) if rest else two
                text = f"held = one\nif {'not ' * isinstance(op, ast.Or)}held: held = two"
                parts = {"one": one, "two": two}
            case ast.Call(
                ast.Name("sum" | "min" | "max" | "any" | "all" as how),
                [ast.GeneratorExp() as items],
                [],
            ):
                return self._folded(items, how)
            case ast.Call(ast.Name("sum" | "min" | "max" as how), [ast.ListComp() as items], []):
                return self._folded(items, how)
            case ast.ListComp():
                return self._folded(node, "list")
            case _:
                return self._in_order(node)
        self._statements(parsed(text, node, held=(held := self._variable(node)), **parts))
        return held

    def _folded(self, items: ast.ListComp | ast.GeneratorExp, how: str) -> ast.expr:
        sign = "<" if how == "min" else ">"
        better = f"new = item\nif not seen or new {sign} total: total = new\nseen = True"
        start, step = _FOLDS.get(how, ("0", better))
        if "break" in step and items.generators[1:]:
            raise self._refusal("may stop early in nested loops")
        self._blocks[-1].body += unless_rebound(how, items) if how != "list" else []
        seen = self._variable(items)
        body, total = simplify.as_loop(items, start, step, seen=seen, new=self._variable(items))
        self._locals |= names_bound(*body)
        self._emit("seen = False", items, seen=seen)
        self._statements(body)
        self._emit("assert seen" * (how in ("min", "max")), items, seen=seen)
        return total

    def _in_order(self, node: ast.expr) -> ast.expr:
        is_plain = isinstance(
            node,
            ast.BinOp
            | ast.UnaryOp
            | ast.Call
            | ast.Tuple
            | ast.List
            | ast.Subscript
            | ast.Attribute,
        )
        if not is_plain and not (isinstance(node, ast.Compare) and len(node.ops) == 1):
            raise self._refusal(f"calls itself within `{syntax.brief(node)}`")
        keywords = getattr(node, "keywords", [])
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        parts += [keyword.value for keyword in keywords]
        done: dict[ast.AST, ast.expr] = {}
        for at, part in enumerate(parts):
            done[part] = self._expression(part)
            owner = getattr(part, "value", part) if part is getattr(node, "func", None) else part
            is_looked_into = at == 0 and isinstance(node, ast.Call | ast.Subscript)
            own = self._steady() | self._locals if is_looked_into else {*self._parameters}
            is_steady = getattr(owner, "id", "") in own
            if not is_steady and any(map(self._has_call, parts[at + 1 :])):
                done[part] = self._held(done[part])
        for holder in (node, *keywords):
            for word, part in ast.iter_fields(holder):
                listed = isinstance(part, list)
                setattr(
                    holder, word, [done.get(p, p) for p in part] if listed else done.get(part, part)
                )
        if not (isinstance(node, ast.Call) and ast.unparse(node.func) == self._spelling):
            return node
        given = self._arguments(node)
        self._blocks[-1].call = {
            each: given.get(each) or name(default_name(each), node)
            for each in self._parameters
            if each in self._locals
        }
        self._begin(_Block())
        if not self._has_value:
            return ast.copy_location(ast.Constant(None), node)
        return self._held(name(_RETURNED, node))

    def _as_loop(self) -> Body:
        """Blocks that come before any call are first, so that types are seen in order."""
        early, blocks = (
            _reached(self._blocks[0], through_calls=False),
            _reached(self._blocks[0], True),
        )
        blocks = sorted(blocks, key=lambda block: (block not in early, self._blocks.index(block)))
        self._find_live(blocks)
        leading = [after for block in blocks for after in block.exits]
        resumed = {block.exits[0] for block in blocks if block.call is not None}
        entries = [b for b in blocks if b is blocks[0] or b in resumed or leading.count(b) > 1]
        own = {word[1:-1]: name(word, self._at) for word in (_STATE, _SITES, ROOM)}

        def stack(variable: str) -> dict[str, ast.expr]:
            return {"saved": name(f"<saved {variable}>", self._at), "x": name(variable, self._at)}

        def text(block: _Block) -> Body:
            at = block.test or next(iter((block.call or {}).values()), self._at)
            if block.call is not None:
                body = [
                    s
                    for x in sorted(block.exits[0].live)
                    for s in parsed("saved.append(x)", at, **stack(x))
                ]
                site = entries.index(block.exits[0]) + 1
                body += parsed(
                    f"assert len(sites) < room\nsites.append({site})\nstate = 1", at, **own
                )
                targets = ast.Tuple([_stored(name(each, at)) for each in block.call], ast.Store())
                given = ast.Assign([targets], ast.Tuple([*block.call.values()], ast.Load()))
                return [*block.body, *body, ast.fix_missing_locations(ast.copy_location(given, at))]
            sides = [
                parsed(f"state = {entries.index(after) + 1}", at, **own)
                if after in entries
                else text(after)
                for after in block.exits
            ] or [parsed("state = sites.pop()", at, **own)]
            return block.body + (
                [ast.copy_location(ast.If(block.test, *sides), at)] if block.test else sides[0]
            )

        saved = sorted({each for block in resumed for each in block.live})
        start = [s for each in saved for s in parsed("saved = []", self._at, **stack(each))]
        *first, loop = parsed(
            "sites = []\nsites.append(0)\nstate = 1\nwhile state: pass", self._at, **own
        )
        loop.body = []  # type: ignore[attr-defined]
        for number, block in enumerate(entries, 1):
            restored = sorted(block.live) if block in resumed else []
            body = [s for x in restored for s in parsed("x = saved.pop()", self._at, **stack(x))]
            test = _expression(f"state == {number}", self._at, **own)
            loop.body.append(ast.copy_location(ast.If(test, body + text(block), []), self._at))  # type: ignore[attr-defined]
        return [*start, *first, loop]

    def _find_live(self, blocks: list[_Block]) -> None:
        is_settled = False
        while not is_settled:
            is_settled = True
            for block in reversed(blocks):
                last = [*filter(None, [block.test]), *(block.call or {}).values()]
                live = names_read(*last).union(*(after.live for after in block.exits))
                live = live_before(block.body, live) & self._locals
                is_settled &= live == block.live
                block.live = {*live}


def _reached(first: _Block, through_calls: bool) -> list[_Block]:
    found = [first]
    for block in found:
        if through_calls or block.call is None:
            found += [after for after in dict.fromkeys(block.exits) if after not in found]
    return found


def _expression(text: str, at: ast.AST, /, **parts: ast.expr) -> ast.expr:
    return parsed(text, at, **parts)[0].value  # type: ignore[attr-defined]


def _read(target: Any) -> ast.expr:
    return type(target)(**vars(target) | {"ctx": ast.Load()})


def _stored(variable: ast.Name) -> ast.Name:
    return ast.copy_location(ast.Name(variable.id, ast.Store()), variable)
