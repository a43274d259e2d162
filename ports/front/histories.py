"""A list of the caller's that the region appends to, and also reads.

    xs.append(xs[-1] + dx)       becomes      xs = list(<given>)
                                              xs.append(xs[-1] + dx)

and the entry extends the caller's list with `xs[len(<given>):]`. If only its last few items are
read, only those are given.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ports.facts import Value
from ports.front import list_uses, syntax
from ports.front.snippets import Body, name, parsed
from ports.front.values import Outer
from ports.ir import paths
from ports.source.liveness import in_scope, names_bound, names_read_later


@dataclass(frozen=True)
class History:
    name: str
    facts: Value
    reach: int | None  # how far back from its end it is read; None for anywhere

    @property
    def given_name(self) -> str:
        return f"<{self.name} 0>"

    @property
    def given(self) -> Outer:
        path = paths.Name(self.name)
        if self.reach is None:
            return Outer(path, self.facts)
        length = min(self.reach, *self.facts.shape or ())
        return Outer(paths.LastItems(path, self.reach), replace(self.facts, shape=(length,)))


def find(body: Body, result: ast.expr | None, scope: Mapping[str, Value]) -> list[History]:
    """Those that no other name or helper reaches. The entry checks that of other objects."""
    code = ast.Module([*body, *([ast.Expr(result)] if result else [])], [])
    lists = (pair[0] for pair in map(syntax.appended, in_scope(body)) if pair)
    appended = {node.id for node in lists if isinstance(node, ast.Name)}
    uses = list_uses.of(code)
    reads, others = uses.read, uses.other | uses.changed
    names = (appended & reads & scope.keys()) - others - names_bound(code) - names_read_later(body)
    names -= {*_named_by_helpers(scope.values())} if names else set()
    return [
        History(each, scope[each], _reach(code, each))
        for each in sorted(names)
        if scope[each].type_name == "builtins.list"
    ]


def with_copies(
    body: Body, result: ast.expr | None, histories: list[History]
) -> tuple[Body, ast.expr | None]:
    """The result becomes a tuple of the old one, and of each list's new items."""
    if not histories:
        return body, result
    copies, parts = [], [result or ast.copy_location(ast.Constant(None), body[-1])]
    for each in histories:
        names = {"own": name(each.name, body[0]), "given": name(each.given_name, body[0])}
        copies += parsed("own = list(given)", body[0], **names)
        new_items: Any = parsed("own[len(given):]", body[-1], **names)[0]
        parts.append(new_items.value)
    return copies + body, ast.copy_location(ast.Tuple(parts, ast.Load()), body[-1])


def _named_by_helpers(values: Iterable[Value]) -> Iterator[str]:
    for value in values:
        if value.kind == "function":
            yield from value.items
        yield from _named_by_helpers(value.items.values())


def _reach(code: ast.AST, listed: str) -> int | None:
    reach, explained = 0, set[ast.AST]()
    for node in ast.walk(code):  # a node comes before its children
        match node:
            case ast.Subscript(ast.Name(n), ast.UnaryOp(ast.USub(), ast.Constant(int(back)))) if (
                n == listed and back > 0
            ):
                reach = max(reach, back)
                explained.add(node.value)
            case ast.Attribute(owner, "append"):
                explained.add(owner)
            case ast.Name(n) if n == listed and node not in explained:
                return None
    return reach
