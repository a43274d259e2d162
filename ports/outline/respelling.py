"""Respell statements for a `cupy` port, so that each operation is made on an operand of its host.

    u[1:] += rate * np.diff(v)          gpu(u)[1:] += gpu(rate) * gpu(np).diff(v)

No types are needed: `ports.runtime.cupy_host` goes by the values, as the port runs.
"""

import ast
import copy
from typing import Any

from ports.outline.scopes import Block, HostScope, with_blocks
from ports.outline.transfers import Transfers, _nesting
from ports.source import liveness

# A record names the function that made it, so these are called from the code's own frame.
_LOGGING = frozenset({"debug", "info", "warning", "warn", "error", "exception", "critical"})
_RESPELLED = (
    ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.Return | ast.If | ast.While
    | ast.For | ast.With | ast.Assert
)  # fmt: skip
_OPERATIONS = ast.Attribute | ast.Subscript | ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare


class Respeller:
    def __init__(self, scope: HostScope) -> None:
        self._body, self.port = scope.body, scope.fresh("gpu")
        self._guards = Transfers(scope.source, self.port)
        self.shares_variables = scope.function is None or bool(liveness.declared_outer(scope.body))

    def respelled(self) -> Block:
        return self._block(self._body)

    def _block(self, body: Block) -> Block:
        return [new for node in body for new in self._statement(with_blocks(node, self._block))]

    def _statement(self, node: Any) -> Block:
        header = [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.stmt)]
        if not isinstance(node, _RESPELLED) or any(map(_stays_as_it_is, header)):
            bare = {
                name: copy.deepcopy(getattr(node, name))
                for name in ("test", "items")
                if hasattr(node, name)
            }
            vars(node).update(bare)
            return self._guards.guarded(node)
        match node:
            case ast.Assign(targets, value):
                node.targets, node.value = (
                    list(map(self._target, targets)),
                    self._value(value, True),
                )
                if any(isinstance(target, ast.Tuple | ast.List) for target in targets):
                    node.value = self._host("unpacked", node.value, _nesting(*targets))
                elif isinstance(targets[0], ast.Subscript) and not targets[1:]:
                    node.value = self._raw(value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                assignment = ast.Assign([self._target(target)], self._value(value, True))
                return [ast.copy_location(assignment, node)]
            case ast.AugAssign(ast.Name(name) as target, op, value):
                symbol = ast.unparse(ast.AugAssign(target, op, target)).split()[1]
                given = ast.Name(name), ast.Constant(symbol), self._raw(value)
                return [ast.copy_location(ast.Assign([target], self._host("update", *given)), node)]
            case ast.AugAssign(target, _, value):
                node.target, node.value = self._target(target), self._raw(value)
            case ast.Expr(value):
                node.value = self._raw(value)
            case ast.Return(ast.expr() as value):
                node.value = self._value(value)
            case ast.If(test) | ast.While(test):
                node.test = self._operand(test)
            case ast.Assert(test, message):
                node.test, node.msg = self._operand(test), message and self._value(message)
            case ast.For(target, items):
                node.target, node.iter = self._target(target), self._each(target, items)
            case ast.With(items):
                node.items = [
                    ast.withitem(
                        self._host("managed", self._value(item.context_expr)),
                        item.optional_vars and self._target(item.optional_vars),
                    )
                    for item in items
                ]
        return [node]

    def _target(self, node: Any) -> Any:
        if isinstance(node, ast.Tuple | ast.List):
            return type(node)(list(map(self._target, node.elts)), node.ctx)
        if isinstance(node, ast.Starred):
            return ast.Starred(self._target(node.value), node.ctx)
        return self._raw(node)

    def _each(self, target: ast.expr, items: ast.expr) -> ast.expr:
        unpacks = [_nesting(target)] * isinstance(target, ast.Tuple | ast.List)
        return self._host("each", self._value(items), *unpacks)

    def _operand(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Constant) and not isinstance(node.value, str | bytes):
            return node
        if isinstance(node, ast.BoolOp) or _gives_operand(node) or _is_truth(node):
            return self._raw(node)
        return ast.Call(ast.Name(self.port), [self._raw(node)], [])

    def _value(self, node: ast.expr, is_assigned: bool = False) -> ast.expr:
        """As the program would have it."""
        may_be_operand = isinstance(node, _OPERATIONS | ast.BoolOp | ast.IfExp)
        if (may_be_operand and not _is_constant(node)) or (is_assigned and self.shares_variables):
            return self._host("value", self._raw(node))
        return self._raw(node)

    def _raw(self, node: Any) -> Any:
        """An operand or a value, whichever is shorter."""
        new = copy.copy(node)
        match node:
            case ast.Attribute(owner):
                new.value = self._wrapped(owner)
            case ast.Subscript(owner, index):
                new.value, new.slice = self._wrapped(owner), self._index(index)
            case ast.Call(ast.Name("super"), []):
                return ast.Call(ast.Name(self.port), [node], [])
            case ast.Call(function, [ast.GeneratorExp(term, loops), *start], []) if (
                self._guards.library_name(function) == "builtins.sum"
            ):
                terms = ast.GeneratorExp(self._raw(term), list(map(self._loop, loops)))
                return self._host("sum", terms, *map(self._raw, start))
            case ast.Call(function, args, keywords):
                new.func, new.args = self._wrapped(function), list(map(self._raw, args))
                new.keywords = [
                    ast.keyword(k.arg, self._raw(k.value) if k.arg else self._unpacked(k.value))
                    for k in keywords
                ]
            case ast.BinOp() | ast.UnaryOp() if _is_constant(node):
                pass
            case ast.BinOp(left, _, right) if _is_constant(left):
                new.right = self._wrapped(right)
            case ast.BinOp(left, _, right):
                new.left, new.right = self._wrapped(left), self._raw(right)
            case ast.UnaryOp(op, operand):
                new.operand = (self._operand if isinstance(op, ast.Not) else self._wrapped)(operand)
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
                new.left, new.comparators = self._value(left), [self._value(right)]
            case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
                new.left, new.comparators = self._raw(left), [self._wrapped(right)]
            case ast.Compare(left, _, others):
                new.left = self._wrapped(left)
                new.comparators = [*map(self._wrapped, others[:-1]), self._raw(others[-1])]
            case ast.BoolOp(_, parts):
                new.values = list(map(self._operand, parts))
            case ast.IfExp(test, chosen, otherwise):
                new.test = self._operand(test)
                new.body, new.orelse = self._value(chosen), self._value(otherwise)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items) | ast.JoinedStr(items):
                setattr(new, node._fields[0], list(map(self._value, items)))
            case ast.Dict(keys, values):
                new.keys = [key and self._value(key) for key in keys]
                new.values = [
                    (self._value if key else self._unpacked)(value)
                    for key, value in zip(keys, values, strict=True)
                ]
            case ast.FormattedValue(value, _, form):
                new.value, new.format_spec = self._operand(value), form and self._raw(form)
            case ast.Starred(value):
                new.value = self._unpacked(value)
            case ast.NamedExpr(_, value):
                new.value = self._value(value, True)
            case ast.ListComp(item, loops) | ast.SetComp(item, loops):
                new.elt, new.generators = self._value(item), list(map(self._loop, loops))
            case ast.DictComp(key, item, loops):
                new.key, new.value = self._value(key), self._value(item)
                new.generators = list(map(self._loop, loops))
            case ast.GeneratorExp(_, [first, *others]):  # the rest runs later, as any other code
                first = ast.comprehension(first.target, self._unpacked(first.iter), first.ifs, 0)
                new.generators = [first, *others]
        return new

    def _wrapped(self, node: ast.expr) -> ast.expr:
        """Surely an operand, even if it is a number."""
        if _gives_operand(node):
            return self._raw(node)
        plain = self._value(node) if isinstance(node, ast.BoolOp) else self._raw(node)
        return ast.Call(ast.Name(self.port), [plain], [])

    def _index(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Slice):
            ends = (node.lower, node.upper, node.step)
            return ast.Slice(*(end and self._raw(end) for end in ends))
        if isinstance(node, ast.Tuple):
            return ast.Tuple(list(map(self._index, node.elts)), node.ctx)
        return self._raw(node)

    def _unpacked(self, node: ast.expr) -> ast.expr:
        return self._host("unpacked", self._value(node))

    def _loop(self, loop: ast.comprehension) -> ast.comprehension:
        items, tests = self._each(loop.target, loop.iter), list(map(self._operand, loop.ifs))
        return ast.comprehension(self._target(loop.target), items, tests, 0)

    def _host(self, method: str, *args: ast.expr) -> ast.expr:
        return ast.Call(ast.Attribute(ast.Name(self.port), method), list(args), [])


def _is_constant(node: ast.AST) -> bool:
    """A number, or arithmetic on numbers."""
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        return all(_is_constant(n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr))
    return isinstance(node, ast.Constant) and not isinstance(node.value, str | bytes)


def _is_truth(node: ast.expr) -> bool:
    """Whether it gives Python's own True or False."""
    operators = [*getattr(node, "ops", ()), getattr(node, "op", None)]
    return isinstance(operators[0], ast.Not | ast.Is | ast.IsNot | ast.In | ast.NotIn)


def _gives_operand(node: ast.expr) -> bool:
    return isinstance(node, _OPERATIONS) and not (_is_constant(node) or _is_truth(node))


def _stays_as_it_is(header: ast.AST) -> bool:
    for node in ast.walk(header):
        match node:
            case ast.Call(ast.Attribute(attr=name)) if name in _LOGGING:
                return True
            case ast.Compare(_, [_, _, *_] as operators) if any(
                isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in operators
            ):
                return True
            case ast.Lambda(given) if given.defaults or any(given.kw_defaults):
                return True
    return False
