"""Prove that a function can be run on slabs of rows, and the outcomes put together.

That holds if every row of a result depends only on nearby rows of the arguments (a map, or a
stencil with a halo), on values that are the same for all slabs, and on reductions over all rows.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

from ports.analysis.arrays.indices import index_parts, literal_integer
from ports.analysis.arrays.rows import (
    DoesNotSplit,
    Part,
    RowExpressions,
    Rows,
    Whole,
)
from ports.analysis.arrays.state import USER_CALL, Analysis
from ports.analysis.arrays.values import Array, Function, Path, Tuple, is_number, kind_of
from ports.source import liveness


@dataclass
class Split:
    arguments: tuple[str, ...]  # those that are cut into slabs
    halo: int = 0  # extra rows on each side of a slab
    passes: int = 1  # over the data
    row_results: tuple[int, ...] = ()  # which items of the result have a row for each row
    # For each reduction over the rows: how to combine it, and the pass that computes it.
    reductions: dict[ast.AST, tuple[str, int]] = field(default_factory=dict)


def find_split(analysis: Analysis, function: ast.FunctionDef) -> Split:
    """Raises `DoesNotSplit`."""
    failure = DoesNotSplit(function, "takes no array that could be cut into slabs")
    for index, arguments in enumerate(dict.fromkeys(_candidates(analysis))):
        try:
            return _Prover(analysis, arguments).prove(function)
        except DoesNotSplit as error:
            failure = failure if index else error
    raise failure


def _candidates(analysis: Analysis) -> Iterator[tuple[str, ...]]:
    """The largest array, with ever fewer of those that had as many rows in every call."""
    shapes = {
        name: [value.shape or () for value in given.variants]
        for name, given in analysis.arguments.items()
        if isinstance(given.value, Array) and given.value.ndim
    }
    if shapes:
        largest = max(shapes, key=lambda name: prod(shapes[name][0]))
        lengths = {name: [shape[0] for shape in seen] for name, seen in shapes.items()}
        alike = tuple(name for name in shapes if lengths[name] == lengths[largest])
        yield alike
        yield tuple(name for name in alike if len(shapes[name][0]) == len(shapes[largest][0]))
        yield (largest,)


class _Prover(RowExpressions):
    def __init__(self, analysis: Analysis, arguments: tuple[str, ...]) -> None:
        super().__init__(analysis, arguments)
        self.split = Split(arguments)
        self.inlining: list[ast.Call] = []

    def prove(self, function: ast.FunctionDef) -> Split:
        analysis, split = self.analysis, self.split
        own = {analysis.arguments[name].path for name in split.arguments}
        if any(not isinstance(root, ast.AST) and root not in own for root in analysis.changed):
            raise DoesNotSplit(function, "changes or draws from more than its rows")
        result = self._block(function.body)
        items = result if isinstance(result, tuple) else (result,)
        kinds = analysis.result.items if isinstance(analysis.result, Tuple) else (analysis.result,)
        roots = [root for kind in kinds for root in kind.roots]
        shared = len(roots) > len(set(roots)) or any(
            isinstance(r, Path) and r not in own for r in roots
        )
        if (
            shared
            or len(items) != len(kinds)
            or not all(isinstance(i, Whole | Rows) for i in items)
        ):
            raise DoesNotSplit(function, "has a result that cannot be put together from slabs")
        split.reductions = {node: how for node, how in self.reductions.items() if how}
        if split.halo and split.reductions:
            raise DoesNotSplit(next(iter(split.reductions)), "would count a slab's halo twice")
        split.row_results = tuple(at for at, item in enumerate(items) if isinstance(item, Rows))
        writes_rows = split.row_results or own.intersection(analysis.changed)
        needed = [self.row_passes * bool(writes_rows), *(at for _, at in split.reductions.values())]
        split.passes = max(needed) + 1
        return split

    def _block(self, statements: Sequence[ast.stmt]) -> Part:
        for node in statements:
            match node:
                case ast.Return(value):
                    return self._complete(self._part(value)) if value else Whole()
                case ast.Assign(targets, value):
                    for target in targets:
                        self._assign(target, value)
                case ast.AugAssign(target, _, value):
                    updated = self._elementwise(target, [target, value])
                    if isinstance(self._part(target), Whole) and isinstance(
                        self.analysis.type_of(target), Array
                    ):
                        self._require(updated == Whole(), node)
                    self._store(target, updated, value)
                case ast.Expr(value):
                    self._require(
                        self._part(value) == Whole() or self._calls(value) == USER_CALL, node
                    )
                case ast.For(target, items, body, []):
                    self._require(self._part(items) == Whole(), items)
                    self._bind(target, Whole())
                    self._repeat(node, body)
                case ast.With(_, body) if not _returns(body):
                    self._block(body)
                case ast.If(test, [ast.Raise()], []) | ast.Assert(test):
                    self._require(self._part(test) == Whole(), test)
                case _:
                    raise DoesNotSplit(node, "could go differently from slab to slab")
        return Whole()

    def _repeat(self, loop: ast.For, body: list[ast.stmt]) -> None:
        """However many rounds there are, they must not widen the halo or add a pass."""
        before = self.split.halo, self.reduced
        self._block(body)
        settled = dict(self.variables)
        self._block(body)
        unchanged = before == (self.split.halo, self.reduced) and settled == self.variables
        if _returns(body) or not unchanged:
            raise DoesNotSplit(loop, "reaches further with every round")

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Subscript(), ast.Subscript() if (ours := self._edge(target)) is not None:
                theirs = self._edge(value)  # as in `u[0] = u[1]`
                self._require(theirs is not None and (ours < 0) == (theirs < 0), value)
                self.split.halo += abs(ours) + abs(theirs or 0) + 1
            case _:
                self._store(target, self._part(value), value)

    def _store(self, target: ast.expr, part: Part, value: ast.expr) -> None:
        if not isinstance(target, ast.Subscript):
            self._bind(target, self._complete(part))
        elif self._part(target.value) == Whole():
            self._require(part == self._part(target.slice) == Whole(), target)
        elif (edge := self._edge(target)) is not None:
            self._require(isinstance(part, Whole), target)
            self._complete(self._with_rows([Rows(abs(edge) + 1), part]))
        elif kind_of(self.analysis.type_of(target.slice)) == "b" and isinstance(
            self._part(target.slice), Rows
        ):
            self._require(is_number(self.analysis.type_of(value)), target)
            self._complete(
                self._with_rows([self._part(target.value), self._part(target.slice), part])
            )
        else:
            place = self._part(target)
            self._require(isinstance(place, Rows) and isinstance(part, Rows | Whole), target)
            self._require(
                isinstance(part, Whole) or self._ndim(value) == self._stored_ndim(target), target
            )
            self._complete(place)
            self._complete(self._with_rows([Rows(), part]))

    def _bind(self, target: ast.expr, part: Part) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = part
            case ast.Tuple(names) if isinstance(part, Whole | tuple):
                items = part if isinstance(part, tuple) else [part] * len(names)
                self._require(len(items) == len(names), target)
                for name_node, item in zip(names, items, strict=True):
                    self._bind(name_node, item)
            case _:
                raise DoesNotSplit(target)

    def _complete(self, part: Part) -> Part:
        """Add a statement's reach to the halo, which so bounds the reach of all that follows."""
        if isinstance(part, tuple):
            return tuple(map(self._complete, part))
        self.split.halo += part.reach if isinstance(part, Rows) else 0
        return Rows() if isinstance(part, Rows) else part

    def _inline(self, node: ast.Call) -> Part:
        callee = self.analysis.type_of(node.func)
        if (
            not (isinstance(callee, Function) and isinstance(callee.node, ast.FunctionDef))
            or callee.args
        ):
            raise DoesNotSplit(node, "is not followed slab by slab")
        given = dict(zip(liveness.parameters(callee.node), node.args, strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
        self._require(not callee.node.args.vararg and "" not in given, node)
        inner = {name: self._complete(self._part(value)) for name, value in given.items()}
        self._require(node not in self.inlining, node)
        outer, self.variables = self.variables, inner
        self.inlining.append(node)
        result = self._block(callee.node.body)
        self.inlining.pop()
        self.variables = outer
        return result

    def _edge(self, node: ast.Subscript) -> int | None:
        """The row's number, if this is one row near an end of the slab."""
        first, *rest = index_parts(node)
        position = literal_integer(first)
        if position is None or self._part(node.value) != Rows():
            return None
        self._require(all(self._part(part) == Whole() for part in rest), node)
        return position

    def _stored_ndim(self, target: ast.Subscript) -> int:
        index = self.analysis.type_of(target.slice)
        kinds = [kind_of(part) for part in (index.items if isinstance(index, Tuple) else [index])]
        return self._ndim(target.value) - kinds.count("i") + kinds.count("none")


def _returns(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) for node in liveness.in_scope(body))
