"""Whether a loop's iterations look independent, and whether there are enough to fill a GPU."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator

from ports.advise.survey.counts import has_few_items
from ports.advise.survey.steps import Loop, block_steps
from ports.source.project import SourceFile

Index = tuple[ast.expr, ...]


def loop_variables(loop: Loop) -> set[str]:
    return set() if isinstance(loop.node, ast.While) else names_in(loop.node.target)


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def is_short(loop: Loop) -> bool:
    return not isinstance(loop.node, ast.While) and has_few_items(loop.source, loop.node.iter)


def picks_items(loop: Loop, indexes: set[str]) -> bool:
    """Whether the loop goes through many single items, directly or as one of `indexes`."""
    if isinstance(loop.node, ast.While) or is_short(loop):
        return False
    match loop.node.iter:
        case ast.Call(func=ast.Name(id="range" | "prange"), args=bounds):
            takes_blocks = len(bounds) == 3 and ast.unparse(bounds[2]) not in ("1", "-1", "2")
            return bool(loop_variables(loop) & indexes) and not takes_blocks
    return True


def is_assigned_in(nest: tuple[Loop, ...], name: ast.expr) -> bool:
    stores = (
        node for loop in nest[-1:] for node in ast.walk(loop.node) if isinstance(node, ast.Name)
    )
    return any(isinstance(n.ctx, ast.Store) and n.id == ast.unparse(name) for n in stores)


@functools.lru_cache(maxsize=1024)
def carried_name(loop: Loop) -> str | None:
    """A variable or array through which one iteration feeds the next, other than a plain total."""
    if isinstance(loop.node, ast.comprehension):
        return _stateful_receiver(loop)
    flow = _Flow(loop)
    carried = flow.carried_variable() or flow.carried_array() or _stateful_receiver(loop)
    if not carried and isinstance(loop.node, ast.While) and not flow.counter():
        return ast.unparse(loop.node.test)
    return carried


def sweeps_table(outer: Loop, inner: Loop) -> bool:
    """Whether two sequential loops fill a table, which can still be swept along its diagonals."""
    subscripts = (node for node in ast.walk(inner.node) if isinstance(node, ast.Subscript))
    stores = (node for node in subscripts if isinstance(node.ctx, ast.Store))
    fills = any(loop_variables(inner) & names_in(store) for store in stores)
    state = _Flow(inner).carried_variable() if fills else None
    return fills and (state is None or state != carried_name(outer))


def _stateful_receiver(loop: Loop) -> str | None:
    """An object from outside the loop whose method, called in it, changes its attributes."""
    nodes = list(ast.walk(loop.whole))
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(value=receiver, attr=method)):
                if method in _mutators(loop.source) and not names_in(receiver) & own:
                    return ast.unparse(receiver)
    return None


@functools.lru_cache(maxsize=32)
def _mutators(source: SourceFile) -> set[str]:
    return {
        function.name
        for _, function in source.functions
        for node in ast.walk(function)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }


class _Flow:
    """What one iteration reads and writes, in the order of the source."""

    def __init__(self, loop: Loop) -> None:
        assert not isinstance(loop.node, ast.comprehension)
        self.loop = loop
        self.steps = list(block_steps(loop.source, None, loop.node.body))
        self.written = loop_variables(loop)
        self.read_first: list[str] = []
        self.totalled: set[str] = set()
        self.loads: dict[str, list[Index]] = defaultdict(list)
        self.stores: dict[str, list[Index]] = defaultdict(list)
        for step in self.steps:
            self._note(step.statement, step.nodes)

    def carried_variable(self) -> str | None:
        changed = self.written | self.totalled
        changed.discard(self.counter() or "")
        return next((name for name in self.read_first if name in changed), None)

    def carried_array(self) -> str | None:
        own = loop_variables(self.loop)
        for name, stores in self.stores.items():
            if name not in self.written and (loads := self.loads[name]):
                axes = zip(*stores, *loads, strict=False)
                if not any(
                    len(set(map(ast.dump, axis))) == 1 and own & names_in(axis[0]) for axis in axes
                ):
                    return name
        return None

    def counter(self) -> str | None:
        """The `i` of `while i < n: ...; i += 1`, which is a `for` loop in disguise."""
        match self.loop.node:
            case ast.While(
                test=ast.Compare(left=ast.Name(id=tested)),
                body=[*_, ast.AugAssign(target=ast.Name(id=stepped), value=ast.Constant())],
            ):
                return tested if tested == stepped else None
        return None

    def _note(self, statement: ast.stmt, nodes: list[ast.AST]) -> None:
        total = _total_of(statement)
        inner = {id(node.value) for node in nodes if isinstance(node, ast.Subscript)}
        self.written.update(
            *(names_in(n.target) for n in nodes if isinstance(n, ast.comprehension))
        )
        bound = set()
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr == "append":
                self.stores[ast.unparse(node.value)].append(())
            if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
                continue
            text, stored = ast.unparse(node), isinstance(node.ctx, ast.Store)
            if isinstance(node, ast.Subscript):
                if id(node) not in inner and (stored or text != total):
                    name, index = _flatten(node)
                    (self.stores if stored else self.loads)[name].append(index)
            elif text == total:
                self.totalled.add(text)
            elif stored:
                bound.add(text)
            elif text not in self.written and text.partition(".")[0] not in self.written:
                self.read_first.append(text)
        self.written |= bound


def _total_of(statement: ast.stmt) -> str | None:
    """What the statement only adds to, or only takes the running extreme of."""
    match statement:
        case ast.AugAssign(target=target, value=value):
            others = [value]
        case ast.Assign(targets=[target], value=ast.BinOp(left=left, op=ast.Add(), right=right)):
            others = [side for side in (left, right) if not _is_same(side, target)]
            if len(others) == 2:
                return None
        case ast.Assign(targets=[target], value=ast.Call(func=ast.Name(id="min" | "max")) as call):
            others = [side for side in call.args if not _is_same(side, target)]
            if len(others) == len(call.args):
                return None
        case ast.If(test=ast.Compare(left=left, comparators=[right]), body=body, orelse=[]):
            kept = (
                name
                for name, value in _assignments(body)
                for one, other in ((left, right), (right, left))
                if _is_same(name, one) and _is_same(value, other)
            )
            return next(map(ast.unparse, kept), None)
        case _:
            return None
    reads_itself = any(_is_same(node, target) for other in others for node in ast.walk(other))
    return None if reads_itself else ast.unparse(target)


def _is_same(one: ast.AST, other: ast.AST) -> bool:
    return type(one) is type(other) and ast.unparse(one) == ast.unparse(other)


def _assignments(block: list[ast.stmt]) -> Iterator[tuple[ast.expr, ast.expr]]:
    for statement in block:
        if isinstance(statement, ast.Assign):
            sides = (statement.targets[0], statement.value)
            yield from zip(*(getattr(side, "elts", [side]) for side in sides), strict=False)


def _flatten(node: ast.expr) -> tuple[str, Index]:
    """`a[i][j]` and `a[i, j]` alike as ("a", (i, j))."""
    if not isinstance(node, ast.Subscript):
        return ast.unparse(node), ()
    name, outer = _flatten(node.value)
    own = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return name, (*outer, *own)
