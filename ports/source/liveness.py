"""Which names flow into and out of a span of statements.

This file is also copied into patches, so it runs on Python 3.10 with the standard library alone.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

Names = frozenset[str]
Loop = ast.For | ast.AsyncFor | ast.While
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Deferred = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

NO_NAMES: Names = frozenset()
# Code that calls one of these can reach any variable by name.
REFLECTION = frozenset({"eval", "exec", "globals", "locals"})
# Files, bars, pools and writers of films, none of which stops an exception.
_PLAIN_CONTEXTS = frozenset({
    "open", "File", "Dataset", "TemporaryDirectory", "errstate", "catch_warnings", "tqdm", "trange",
    "Pool", "ProcessPoolExecutor", "ThreadPoolExecutor", "saving", "get_writer", "PdfPages",
})  # fmt: skip


def names_read(*nodes: ast.AST | None) -> Names:
    """Names of the surrounding scope that the nodes read, also from scopes nested in them."""
    return frozenset(name for node in nodes if node for name in _reads(node))


def names_bound(*nodes: ast.AST | None) -> Names:
    """Names of the surrounding scope that the nodes may bind or delete."""
    return frozenset(name for node in nodes if node for name in _bindings(node))


def parameters(function: _Deferred) -> tuple[str, ...]:
    given = function.args
    listed = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return tuple(parameter.arg for parameter in listed if parameter)


def declared_outer(body: Iterable[ast.AST]) -> Names:
    """Names that `global` and `nonlocal` statements give to a scope."""
    declarations = (node for node in in_scope(body) if isinstance(node, ast.Global | ast.Nonlocal))
    return frozenset(name for node in declarations for name in node.names)


def names_read_later(body: Iterable[ast.AST]) -> Names:
    """Names that functions defined in `body` read, which they may do at any time."""
    definitions = (node for node in in_scope(body) if isinstance(node, _Deferred | ast.ClassDef))
    return names_read(*definitions)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all below them, short of the insides of functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, _Deferred | ast.ClassDef):
            yield from in_scope(ast.iter_child_nodes(node))


def live_before(span: Sequence[ast.stmt], live_after: Names = NO_NAMES) -> Names:
    """Names whose value on entry to `span` may be read in it, or survive it in `live_after`."""
    return _Flow(None).block(span, live_after, _Exits())


def live_after(statement: ast.stmt, body: Sequence[ast.stmt]) -> Names:
    """Names that the scope `body` may read once `statement`, somewhere in it, has run."""
    flow = _Flow(statement)
    flow.block(body, NO_NAMES, _Exits())
    return flow.after_watched


def needed_after(span: Sequence[ast.stmt], body: Sequence[ast.stmt]) -> Names:
    """The names that `span` binds, and that the scope `body` or a function in it may then read."""
    if names_read(*body) & REFLECTION:
        return names_bound(*span)
    needed = live_after(span[-1], body) | names_read_later(body) | declared_outer(body)
    return names_bound(*span) & needed


def is_seen_midway(span: Sequence[ast.stmt], body: Sequence[ast.stmt]) -> bool:
    """Whether a copy of `span` with variables of its own could be told from it, in a function."""
    around = (node for node in in_scope(body) if hasattr(node, "handlers") or _may_swallow(node))
    # Either may catch an exception, and go on with the variables as the span left them.
    is_caught = any(span[0] in ast.walk(node) and node not in span for node in around)
    shared = names_read_later(span) & names_bound(*body)
    return bool(shared or (is_caught and needed_after(span, body)))


def _may_swallow(node: ast.AST) -> bool:
    """Whether it is a `with` whose context manager may stop an exception."""
    if not isinstance(node, ast.With | ast.AsyncWith):
        return False
    called = (getattr(item.context_expr, "func", None) for item in node.items)
    return not {getattr(f, "attr", getattr(f, "id", "")) for f in called} <= _PLAIN_CONTEXTS


def _reads(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Store):
            yield node.id
    elif isinstance(node, _Deferred):
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        own = (names_bound(*body) | set(parameters(node))) - declared_outer(body)
        yield from names_read(*body) - own
        yield from names_read(node.args, *getattr(node, "decorator_list", ()))
    elif isinstance(node, Comprehension):
        own = names_bound(*(generator.target for generator in node.generators))
        yield from names_read(*ast.iter_child_nodes(node)) - own
        yield from _reads(node.generators[0].iter)
    else:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id
        yield from names_read(*ast.iter_child_nodes(node))


def _bindings(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            yield node.id
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case ast.comprehension():
            yield from names_bound(*node.ifs)
        case ast.Lambda() | ast.AnnAssign(value=None):
            pass
        case _:
            if name := getattr(node, "name", None) or getattr(node, "rest", None):
                yield name  # of an `except` clause or a match pattern
            yield from names_bound(*ast.iter_child_nodes(node))


def _surely_bound(node: ast.AST | None) -> Names:
    """`names_bound`, without `:=`, which an `and` or an `if` may skip."""
    walruses = (n for n in ast.walk(node) if isinstance(n, ast.NamedExpr)) if node else ()
    return names_bound(node) - {walrus.target.id for walrus in walruses}


@dataclass(frozen=True)
class _Exits:
    """What is live where each kind of jump lands."""

    on_break: Names = NO_NAMES
    on_continue: Names = NO_NAMES
    on_raise: Names = NO_NAMES


class _Flow:
    """Backward liveness over structured statements."""

    def __init__(self, watched: ast.stmt | None) -> None:
        self.watched = watched
        self.after_watched = NO_NAMES

    def block(self, statements: Sequence[ast.stmt], live: Names, exits: _Exits) -> Names:
        for statement in reversed(statements):
            if statement is self.watched:
                self.after_watched |= live | exits.on_raise
            live = self._statement(statement, live, exits) | exits.on_raise
        return live

    def _statement(self, node: ast.stmt, live: Names, exits: _Exits) -> Names:
        match node:
            case ast.If():
                branches = self.block(node.body, live, exits) | self.block(node.orelse, live, exits)
                return names_read(node.test) | branches
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node, live, exits)
            case ast.With() | ast.AsyncWith():
                # A context manager may swallow an exception from anywhere in the block.
                inside = self.block(node.body, live, replace(exits, on_raise=exits.on_raise | live))
                for item in reversed(node.items):
                    inside = inside - _surely_bound(item.optional_vars) | names_read(item)
                return inside
            case _ if hasattr(node, "handlers"):  # with `except` or `except*`
                return self._try(node, live, exits)
            case ast.Match():
                for case in node.cases:
                    live |= self.block(case.body, live, exits)
                    live |= names_read(case.pattern, case.guard)
                return live | names_read(node.subject)
            case ast.Break():
                return exits.on_break
            case ast.Continue():
                return exits.on_continue
            case ast.Return() | ast.Raise():
                return names_read(node)
        return live - _surely_bound(node) | names_read(node)

    def _loop(self, node: Loop, live: Names, exits: _Exits) -> Names:
        target, once, each_time = (
            (None, None, node.test)
            if isinstance(node, ast.While)
            else (node.target, node.iter, None)
        )
        head = self.block(node.orelse, live, exits) | names_read(each_time, target)
        # One pass finds all that is live at the head. A second carries that to the watched line.
        holds_watched = any(inner is self.watched for inner in ast.walk(node))
        for _ in range(2 if holds_watched else 1):
            inner_exits = replace(exits, on_break=live, on_continue=head)
            head |= self.block(node.body, head, inner_exits) - _surely_bound(target)
        return head | names_read(once)

    def _try(self, node: Any, live: Names, exits: _Exits) -> Names:
        cleanup = self.block(node.finalbody, exits.on_raise, exits)
        live = self.block(node.finalbody, live, exits)
        exits = replace(exits, on_raise=exits.on_raise | cleanup)
        handled = exits.on_raise
        for handler in node.handlers:
            handled |= self.block(handler.body, live, exits) - {handler.name}
            handled |= names_read(handler.type)
        live = self.block(node.orelse, live, exits)
        return self.block(node.body, live, replace(exits, on_raise=handled))
