"""Walks through a port's host code as a call would, and notes what it allocates."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress

from ports.facts import Value
from ports.memory import shapes, sizes
from ports.memory.expressions import Expressions, Function
from ports.memory.sizes import ONE, ZERO, Size
from ports.memory.values import UNKNOWN, Array, Items, Known, Record, arrays_in, in_doubt, iterated
from ports.source import liveness

_SAMPLED_LOOPS = 2  # those nested deeper are walked once
_MOST_ROUNDS = 4


def peak_bytes(source: str, arguments: Mapping[str, Value]) -> tuple[Size, Size]:
    """The device memory of the inputs of the function in `source`, and the most that it adds.

    `arguments` are the facts of its parameters, and of the module's constants that it reads.
    """
    (function,) = ast.parse(source).body
    assert isinstance(function, ast.FunctionDef)
    walk = _Walk()
    given = {name: walk.inputs.load(name, facts) for name, facts in arguments.items()}
    walk.tally.has_seen(walk.inputs.bytes)
    result = walk.run(Function(function, walk.scope), [], given)
    for array in arrays_in(result):
        walk.tally.allocate(array.bytes if array.is_strided else ZERO)  # packed to come down
    return walk.inputs.bytes, walk.tally.peak(walk.inputs.bytes)


class _Walk(Expressions):
    """Both sides of a branch are walked in turn, and a few rounds of each loop."""

    def __init__(self) -> None:
        super().__init__()
        self._running: list[ast.AST] = []
        self._results: list[Known] = []
        self._repeats: list[Size] = []  # for each loop, the rounds that the one in hand stands for

    def run(self, function: Function, args: list[Known], keywords: dict[str, Known]) -> Known:
        node = function.node
        if node in self._running:
            return UNKNOWN
        outer = self.scope, self._results, self.tally.in_doubt
        self.scope, self._results = function.scope.new_child(), [UNKNOWN]
        self._bind_parameters(node.args, [*function.bound, *args], keywords)
        self._running.append(node)
        self._block([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)
        self._running.pop()
        result = self._results[-1]
        self.scope.maps[0].clear()  # its inner functions would keep its arrays alive
        self.scope, self._results, self.tally.in_doubt = outer
        return result

    def _bind_parameters(
        self, parameters: ast.arguments, args: list[Known], keywords: dict[str, Known]
    ) -> None:
        names = [item.arg for item in (*parameters.posonlyargs, *parameters.args)]
        defaults = [
            *zip(reversed(names), reversed(parameters.defaults), strict=False),
            *zip((item.arg for item in parameters.kwonlyargs), parameters.kw_defaults, strict=True),
        ]
        self.scope.update(dict.fromkeys(names, UNKNOWN))
        self.scope.update({name: self.value(default) for name, default in defaults})
        self.scope.update(zip(names, args, strict=False), **keywords)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            with suppress(*shapes.MISFITS):  # too little is known of its values to follow it
                self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                self._assign(ast.Tuple(targets), (self.value(value),) * len(targets))
            case ast.AnnAssign(target, _, value) if value:
                self._assign(target, self.value(value))
            case ast.AugAssign(target, op, value):
                old, change = self.value(target), self.value(value)
                if not (isinstance(old, Array) and old.shape):
                    self._assign(target, self.arithmetic(op, old, change))
            case ast.Expr(value):
                self.value(value)
            case ast.Return(value):
                self._results.append(self.value(value))
            case ast.Delete(targets):
                self._assign(ast.Tuple(targets), (UNKNOWN,) * len(targets))
            case ast.FunctionDef(name):
                self.scope[name] = Function(node, self.scope)
            case ast.ClassDef(body=body):
                methods = (item for item in body if isinstance(item, ast.FunctionDef))
                self.methods |= {item.name: Function(item, self.scope) for item in methods}
            case _:
                self._compound(node)

    def _compound(self, node: ast.stmt) -> None:
        match node:
            case ast.If(test, body, orelse):
                self.value(test)
                self._branches(body, orelse)
            case ast.For(target, items, body):
                may_stop = any(
                    isinstance(n, ast.Break | ast.Return) for n in liveness.in_scope(body)
                )
                self._loop(target, iterated(self.value(items)), lambda: self._block(body), may_stop)
            case ast.While(test, body):
                rounds = Items([UNKNOWN] * 2, Size.of(2))
                self._loop(ast.Tuple([]), rounds, lambda: self._block([ast.Expr(test), *body]))
            case ast.With(items, body):
                for item in items:
                    self._assign(item.optional_vars, UNKNOWN)
                self._block(body)
            case ast.Try(body=body):
                self._block(body)

    def _branches(self, body: list[ast.stmt], orelse: list[ast.stmt]) -> None:
        """After an early return of an array, the rest of the function is the other branch."""
        was_in_doubt, returned = self.tally.in_doubt, len(self._results)
        self.tally.in_doubt = True
        self._block([*body, *orelse])
        self.tally.in_doubt = was_in_doubt or bool(arrays_in(tuple(self._results[returned:])))

    def _loop(
        self, target: ast.expr, items: Items, body: Callable[[], None], may_stop: bool = False
    ) -> None:
        rounds = _MOST_ROUNDS if len(self._repeats) < _SAMPLED_LOOPS else 1
        samples = items.samples[:rounds] or [UNKNOWN]
        if len(samples) == 1 and rounds > 1 and items.length != ONE:
            samples *= 2  # the second round's arrays are made while the first's are still there
        length = items.length.as_limit() if may_stop else items.length
        self._repeats.append(length * (1 / len(samples)))
        for sample in samples:
            self._assign(target, sample)
            body()
        self._repeats.pop()

    def comprehension(self, item: ast.expr, clauses: list[ast.comprehension]) -> Items:
        made = self.new_list([])

        def collect(first: ast.comprehension, *others: ast.comprehension) -> None:
            def body() -> None:
                return collect(*others) if others else self.append(made, self.value(item))

            self._loop(first.target, iterated(self.value(first.iter)), body, bool(first.ifs))

        collect(*clauses)
        return made

    def new_list(self, values: list[Known]) -> Items:
        return Items(values, Size.of(len(values)), len(self._repeats))

    def append(self, items: Items, value: Known) -> None:
        count = sizes.product(self._repeats[items.loops :])
        count = count.as_limit() if self.tally.in_doubt else count
        items.samples.append(value)
        items.length += count
        each = sum((array.bytes for array in arrays_in(value)), ZERO)
        items.others.append(self.tally.allocate(each * count.untrimmed() - each))

    def _assign(self, target: ast.expr | None, value: Known) -> None:
        match target:
            case ast.Name(name):
                self.scope[name] = in_doubt(value) if self.tally.in_doubt else value
            case ast.Tuple(targets) | ast.List(targets):
                items = iterated(value).samples or [UNKNOWN]
                for at, part in enumerate(targets):
                    self._assign(part, items[min(at, len(items) - 1)])
            case ast.Attribute(ast.Name(name), "shape"):
                self.scope[name] = shapes.reshape(self.scope[name], value)
            case ast.Attribute(owner, name) if isinstance(found := self.value(owner), Record):
                found.fields[name] = value
            case ast.Subscript(owner, key) if isinstance(found := self.value(owner), Record):
                found.fields[repr(self.value(key))] = value
            case ast.Subscript():
                self.value(target)  # a store by a mask or by indices takes room as a load does
