"""Restates the other ways in which a list grows and shrinks as `append` and `pop`.

The new code means the same for a list, and the lowering appends to nothing else.
"""

import ast
from collections.abc import Iterator
from typing import TypeGuard

from ports.front import list_uses
from ports.front.snippets import Body, name, parsed
from ports.source.liveness import names_read
from ports.source.project import SourceFile

_EXTEND = "for item in more:\n items.append(item)"
_INSERT = """place, item = where, more
place = max(place + len(items), 0) if place < 0 else place
items.append(item)
for at in range(len(items) - 1, place, -1):
 items[at], items[at - 1] = items[at - 1], items[at]"""

_COUNTING = "at, step = given, stride\nwhile True:\n target, at = at, at + step"
_BY_PLACE = """items, at = given, 0
assert isinstance(items, list)
while at < len(items):
 target, at = items[at], at + 1"""


class Restate(ast.NodeTransformer):
    def __init__(self, source: SourceFile, code: ast.AST) -> None:
        self._source = source
        made = list(_made(code))
        others = {own for own, value in made if not isinstance(value, ast.List | ast.ListComp)}
        self._lists = {own for own, _ in made} - others
        queues = {own for own, value in made if self._calls(value, "collections.deque")}
        self._queues = {own for own in queues if _is_only_a_queue(own, code)}

    def _calls(self, node: ast.expr, function: str) -> bool:
        is_plain = isinstance(node, ast.Call) and not node.keywords
        return is_plain and self._source.dotted_name(node.func) == function  # type: ignore[attr-defined]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        return node  # it is restated when it is called

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        match node:
            case ast.Assign([ast.Name(own)], ast.Call(_, [] | [_] as args) as value) if (
                own in self._queues and self._calls(value, "collections.deque")
            ):
                node.value = _expression(
                    "list(items)" if args else "[]", node, items=[*args, value][0]
                )
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | Body:
        self.generic_visit(node)
        match node:
            case ast.AugAssign(ast.Name(own), ast.Add(), more) if (
                own in self._lists or _is_single(more) or _is_lazy(more)
            ):
                return _extended(node, name(own, node), more)
        return node

    def visit_For(self, node: ast.For) -> ast.AST | Body:
        """A loop over a list that it also resizes goes by the list's length as it is by then."""
        if isinstance(node.iter, ast.Call) and self._calls(node.iter, "itertools.count"):
            first, step = node.iter.args + [ast.Constant(0), ast.Constant(1)][len(node.iter.args) :]
            return self._as_while(_COUNTING, node, given=first, stride=step)
        text = ast.dump(node.iter)
        resizes = (
            ast.dump(inner.value) == text
            for inner in ast.walk(node)
            if isinstance(inner, ast.Attribute) and inner.attr in ("append", "remove", "pop")
        )
        if not any(resizes):
            return self.generic_visit(node)
        return self._as_while(_BY_PLACE, node, given=node.iter)

    def _as_while(self, text: str, node: ast.For, **parts: ast.expr) -> Body:
        place = f"{node.iter.lineno} {node.iter.col_offset}"
        own = {each: name(f"<{each} {place}>", node) for each in ("items", "at", "step")}
        *start, loop = parsed(text, node, target=node.target, **parts, **own)
        assert isinstance(loop, ast.While)
        loop.body, loop.orelse = loop.body + node.body, node.orelse
        return [*start, self.generic_visit(loop)]  # type: ignore[list-item]

    def visit_Delete(self, node: ast.Delete) -> ast.AST | Body:
        match node.targets:
            case [ast.Subscript(items, ast.Slice(step=None) as part)]:
                return parsed("items[part] = []", node, items=items, part=part)
            case [ast.Subscript(items, at)] if not isinstance(at, ast.Slice):
                return parsed("items.pop(at)", node, items=items, at=at)
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | Body:
        self.generic_visit(node)
        match node.value:
            case ast.Call(ast.Attribute(ast.Name() as items, "extend"), [more], []):
                return _extended(node, items, more)
            case ast.Call(ast.Attribute(held, "extend"), [more], []) if _is_lazy(more):
                items = name(f"<items {node.lineno} {node.col_offset}>", node)
                first = parsed("items = held", node, items=items, held=held)
                return first + _extended(node, items, more)
            case ast.Call(ast.Attribute(ast.Name() as items, "insert"), [where, more], []):
                own = {
                    each: name(f"<{each} {node.lineno}>", node) for each in ("place", "item", "at")
                }
                return parsed(_INSERT, node, items=items, where=where, more=more, **own)
            case ast.Call(_, [ast.Name() | ast.Attribute(ast.Name()) as items, item]) if (
                self._calls(node.value, "heapq.heappush")
            ):
                text = f"items.append(item)\nitems.{list_uses.RISE}()"
                return parsed(text, node, items=items, item=item)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Attribute(ast.Name(own) as items, "popleft"), []) if (
                own in self._queues
            ):
                return _expression("items.pop(0)", node, items=items)
            case ast.Call(_, [items]) if self._calls(node, "heapq.heappop"):
                return _expression(f"items.{list_uses.POP_TOP}()", node, items=items)
        return node


def _expression(text: str, at: ast.AST, **parts: ast.expr) -> ast.expr:
    return parsed(text, at, **parts)[0].value  # type: ignore[attr-defined]


def _is_single(node: ast.expr) -> TypeGuard[ast.List]:
    return isinstance(node, ast.List) and [type(item) is ast.Starred for item in node.elts] == [
        False
    ]


def _is_lazy(node: ast.expr) -> bool:
    called = getattr(getattr(node, "func", None), "id", "")
    return isinstance(node, ast.GeneratorExp) or called in ("map", "filter")


def _extended(node: ast.stmt, items: ast.Name, more: ast.expr) -> Body:
    if items.id in names_read(more) and not _is_lazy(more):  # which sees the items as they come
        more = _expression("list(more)", node, more=more)
    if _is_single(more):
        return parsed("items.append(item)", node, items=items, item=more.elts[0])
    return parsed(_EXTEND, node, items=items, more=more, item=name(f"<item {node.lineno}>", node))


def _made(code: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    for node in ast.walk(code):
        if isinstance(node, ast.Assign):
            yield from list_uses.assigned_pairs(node.targets[0], node.value)


def _is_only_a_queue(own: str, code: ast.AST) -> bool:
    """Whether nothing could tell it from a list."""
    explained: set[ast.AST] = set()
    for node in ast.walk(code):
        match node:
            case (
                ast.Attribute(listed, "append" | "extend" | "pop" | "popleft")
                | ast.Call(ast.Name("len"), [listed])
                | ast.While(listed)
                | ast.Assign([listed], ast.Call())
            ):
                explained.add(listed)
            case ast.If(ast.UnaryOp(ast.Not(), listed) | listed):
                explained.add(listed)
    return all(node in explained for node in ast.walk(code) if getattr(node, "id", None) == own)
