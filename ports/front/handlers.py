"""A `try` round a few plain statements, as tests of whether each would raise.

    try:                                     raised = not can_index(row, i + 1)
        total += row[i + 1]       becomes    if not raised: total += row[i + 1]
    except IndexError:                       if raised:
        edges += 1                               edges += 1

Any other exception falls back, as it does outside a `try`.
"""

import ast
import copy
from typing import Any

from ports.front.snippets import Body, name, parsed
from ports.source.liveness import in_scope

_FORESEEN = ("IndexError", "KeyError", "ZeroDivisionError")
_HARMLESS = ("len", "abs", "int", "float", "min", "max")


class _Unforeseen(Exception):
    pass


def without_handlers(body: Body) -> Body:
    if not any(isinstance(node, ast.Try) for node in in_scope(body)):
        return body
    return [new for node in body for new in _statement(node)]


def _statement(node: Any) -> Body:
    changed = copy.copy(node)
    for field in () if isinstance(node, ast.FunctionDef) else ("body", "orelse"):
        if hasattr(node, field):
            setattr(changed, field, without_handlers(getattr(node, field)))
    match changed:
        case ast.Try(body, [ast.ExceptHandler(kind, None, handler)], orelse, []):
            named = [ast.unparse(each) for each in getattr(kind, "elts", [kind] if kind else [])]
            caught = _FORESEEN if named in ([], ["Exception"]) else named
            try:
                tests = _Tests(node, caught)
                steps = tests.block(body)
            except _Unforeseen:
                return [node]
            if {*caught} <= {*_FORESEEN} and tests.count:
                after = ast.If(tests.raised, without_handlers(handler), orelse)
                start = parsed("raised = False", node, raised=tests.raised)
                return [*start, *steps, ast.copy_location(after, node)]
    return [changed]


class _Tests:
    def __init__(self, node: ast.Try, caught: Any) -> None:
        self.node, self.raised, self.count = node, name(f"<raised {node.lineno}>", node), 0
        self._caught = [ast.Constant(kind in caught) for kind in _FORESEEN]

    def block(self, body: Body) -> Body:
        if not body:
            return []
        first, rest = copy.copy(body[0]), self.block(body[1:])
        match first:
            case ast.If(test):
                needs = self.of(test)
                first.body, first.orelse = self.block(first.body), self.block(first.orelse)
                unless = ast.If(ast.UnaryOp(ast.Not(), self.raised), rest, [])
                rest = [ast.fix_missing_locations(ast.copy_location(unless, first))] * bool(rest)
            case ast.Assign([ast.Name() | ast.Attribute() | ast.Subscript() as target], value):
                needs = self.of(value) + self.of(target)
            case ast.AugAssign(target, op, value):
                read: Any = copy.copy(target)
                read.ctx = ast.Load()
                needs = self.of(ast.BinOp(read, op, value))
            case ast.Expr(ast.Call(ast.Attribute(items, "append"), [item], [])):
                needs = self.of(items) + self.of(item)
            case ast.Return(value):
                needs = self.of(value) if value else []
            case ast.Pass() | ast.Break() | ast.Continue():
                needs = []
            case _:
                raise _Unforeseen
        if not needs:
            return [first, *rest]
        fails = parsed("raised = True", first, raised=self.raised)
        branch = ast.If(_all(needs), [first, *rest], fails)
        return [ast.fix_missing_locations(ast.copy_location(branch, first))]

    def _asked(self, question: str, *args: ast.expr) -> ast.expr:
        self.count += 1
        call = ast.Call(name(f"<{question}>", self.node), [*args], [])
        return ast.copy_location(call, args[0])

    def of(self, node: ast.expr) -> list[ast.expr]:
        """What has to hold, in Python's order, for it not to raise."""
        match node:
            case ast.BoolOp(op, [first, *others]):
                later = self.of(ast.BoolOp(op, others) if others[1:] else others[0])
                skips = ast.UnaryOp(ast.Not(), first) if isinstance(op, ast.And) else first
                return self.of(first) + (
                    [ast.BoolOp(ast.Or(), [skips, _all(later)])] if later else []
                )
            case ast.Compare(left, [op, *ops], [right, *others]) if others:
                both = [ast.Compare(left, [op], [right]), ast.Compare(right, ops, others)]
                return self.of(ast.BoolOp(ast.And(), [*both]))
            case ast.Call(ast.Name(called), _, []) if called in _HARMLESS:
                pass
            case ast.Call() | ast.IfExp() | ast.Lambda() | ast.NamedExpr() | ast.Slice():
                raise _Unforeseen
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                raise _Unforeseen
        parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        needs = [need for part in parts for need in self.of(part)]
        match node:
            case ast.Subscript(items, key, context):
                is_read = ast.Constant(isinstance(context, ast.Load))
                needs.append(self._asked("can index", items, key, is_read, *self._caught[:2]))
            case ast.BinOp(left, ast.Div() | ast.FloorDiv() | ast.Mod(), right):
                needs.append(self._asked("can divide", left, right, self._caught[2]))
        return needs


def _all(needs: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), needs) if needs[1:] else needs[0]
