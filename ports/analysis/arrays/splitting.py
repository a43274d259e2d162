"""Prove that a function can be run on slabs of rows, and the outcomes put together.

That holds if every row of a result depends only on nearby rows of the arguments (a map, or a
stencil with a halo), on values that are the same for all slabs, and on reductions over all rows.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from ports.analysis import liveness
from ports.analysis.arrays.examples import numpy_object
from ports.analysis.arrays.inputs import Path, short_name
from ports.analysis.arrays.library import matches, words
from ports.analysis.arrays.state import USER_CALL, Analysis
from ports.analysis.arrays.values import Array, Function, Plain, Tuple, is_number, kind_of

ELEMENTWISE = words("""
    angle around astype clip conj copy empty_like full_like imag isclose nan_to_num ones_like real
    round sinc where zeros_like
""")
LOOKUPS = {"interp": 0, "digitize": 0, "searchsorted": 1, "polyval": 1}  # the elementwise argument
ALLOCATIONS = words("empty full ones zeros")
# How the slabs' outcomes of a reduction make the whole one.
REDUCTIONS = {
    "sum": "add", "nansum": "add", "count_nonzero": "add", "prod": "multiply", "mean": "mean",
    "max": "maximum", "amax": "maximum", "min": "minimum", "amin": "minimum", "any": "logical_or",
    "all": "logical_and",
}  # fmt: skip
ALONG_ALL_AXES = {*REDUCTIONS, *words("argmax argmin cumsum median nanmean norm ptp std var")}
ALONG_LAST_AXIS = words("argsort diff fft ifft irfft rfft sort")


class DoesNotSplit(Exception):
    def __init__(self, node: ast.AST, reason: str = "mixes rows that may be far apart") -> None:
        super().__init__(f"`{ast.unparse(node).splitlines()[0]}` {reason}")
        self.line = getattr(node, "lineno", None)


@dataclass
class Split:
    arguments: tuple[str, ...]  # those that are cut into slabs
    halo: int = 0  # extra rows on each side of a slab
    passes: int = 1  # over the data
    row_results: tuple[int, ...] = ()  # which items of the result have a row for each row
    # For each reduction over the rows: how to combine it, and the pass that computes it.
    reductions: dict[ast.AST, tuple[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Whole:
    """The same in every slab, once `passes` over the data have been made."""

    passes: int = 0


@dataclass(frozen=True)
class Rows:
    """An array whose first axis runs along the slab."""

    reach: int = 0  # how far its statement has shifted or trimmed it


@dataclass(frozen=True)
class RowCount:
    """The slab's length, which is of use only for making another array like it."""


Part = Whole | Rows | RowCount | tuple["Part", ...]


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


class _Prover:
    def __init__(self, analysis: Analysis, arguments: tuple[str, ...]) -> None:
        self.analysis, self.split = analysis, Split(arguments)
        self.variables: dict[str, Part] = dict.fromkeys(arguments, Rows())
        self.row_passes = 0  # that must be over before the rows computed from here on are right
        self.reductions: dict[ast.AST, tuple[str, int] | None] = {}
        self.reduced = 0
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

    def _part(self, node: ast.expr) -> Part:
        match node:
            case ast.Name(name):
                return self.variables.get(name, Whole())
            case ast.Tuple(items):
                return tuple(map(self._part, items))
            case ast.BinOp(left, ast.MatMult(), right):
                return self._product(node, left, right)
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                return self._elementwise(node, [left, right])
            case ast.UnaryOp(_, operand) | ast.Attribute(operand, "real" | "imag"):
                return self._elementwise(node, [operand])
            case ast.Attribute(owner, "dtype" | "ndim") if isinstance(self._part(owner), Rows):
                return Whole()
            case ast.Attribute(owner, "shape") if isinstance(self._part(owner), Rows):
                return (RowCount(), *[Whole()] * (self._ndim(owner) - 1))
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
            case ast.Lambda() | ast.NamedExpr() | ast.ListComp() | ast.GeneratorExp():
                raise DoesNotSplit(node, "is not followed slab by slab")
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return self._whole(node, [self._part(child) for child in children])

    def _whole(self, node: ast.expr, parts: Sequence[Part]) -> Whole:
        passes = [0]
        for part in parts:
            flat = self._whole(node, part) if isinstance(part, tuple) else part
            if not isinstance(flat, Whole):
                raise DoesNotSplit(node)
            passes.append(flat.passes)
        return Whole(max(passes))

    def _with_rows(self, parts: Sequence[Part]) -> Rows:
        self.row_passes = max([self.row_passes, *(p.passes for p in parts if isinstance(p, Whole))])
        return Rows(max(part.reach for part in parts if isinstance(part, Rows)))

    def _elementwise(self, node: ast.expr, operands: Sequence[ast.expr]) -> Part:
        parts = [self._part(operand) for operand in operands]
        rows = [at for at, part in enumerate(parts) if isinstance(part, Rows)]
        others = self._whole(node, [part for part in parts if not isinstance(part, Rows)])
        # Broadcasting must leave the rows on the first axis.
        self._require(all(self._ndim(operands[at]) == self._ndim(node) for at in rows), node)
        return self._with_rows([others, *(parts[at] for at in rows)]) if rows else others

    def _product(self, node: ast.expr, left: ast.expr, right: ast.expr) -> Part:
        transposed = left.value if isinstance(left, ast.Attribute) and left.attr == "T" else None
        first, second = self._part(transposed or left), self._part(right)
        if isinstance(first, Rows) and isinstance(second, Rows):
            self._require(
                self._ndim(left) == (2 if transposed else 1) and self._ndim(right) <= 2, node
            )
            return self._reduce(node, "add", self._with_rows([first, second]))
        if (
            isinstance(first, Rows)
            and not transposed
            and self._ndim(left) >= max(2, self._ndim(right))
        ):
            return self._with_rows([first, self._whole(node, [second])])
        self._mark(node, None)
        return self._whole(node, [first, second])

    def _subscript(self, node: ast.Subscript) -> Part:
        if (
            isinstance(node.value, ast.Call)
            and self._is_fixed_histogram(node.value)
            and _integer(node.slice) == 0
        ):
            return self._reduce(node, "add", self._part(node.value.args[0]))
        owner = self._part(node.value)
        first, *rest = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        others = self._whole(node, [self._part(part) for part in rest])
        if isinstance(owner, tuple) and (position := _integer(node.slice)) is not None:
            return owner[position]
        picks = any(not isinstance(self.analysis.type_of(part), Plain) for part in rest)
        if isinstance(owner, Rows) and not picks:
            if ast.unparse(first) == "..." and len(rest) < self._ndim(node.value):
                return self._with_rows([owner, others])
            if isinstance(first, ast.Slice) and not first.step:
                start, stop = _integer(first.lower, 0), _integer(first.upper, 0)
                if (
                    start is not None
                    and stop is not None
                    and start >= 0
                    and (stop < 0 or not first.upper)
                ):
                    return self._with_rows([Rows(owner.reach + start - stop), others])
        index = self._part(first)
        if isinstance(index, Rows) and kind_of(self.analysis.type_of(first)) == "i" and not picks:
            return self._with_rows([index, self._whole(node, [owner, others])])  # a table look-up
        return self._whole(node, [owner, index, others])

    def _call(self, node: ast.Call) -> Part:
        callee = self._calls(node)
        if callee == USER_CALL:
            return self._inline(node)
        is_method = callee.startswith(".") and isinstance(node.func, ast.Attribute)
        args = [node.func.value, *node.args] if is_method else node.args  # type: ignore[attr-defined]
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        name, operands = short_name(callee), [*args, *keywords.values()]
        self._require(name != "print" and "out" not in keywords, node)
        if _is_elementwise(callee, len(args)):
            return self._elementwise(node, operands)
        if name == "dot" and len(operands) == 2:
            return self._product(node, *operands)
        parts = [self._part(operand) for operand in operands]
        main = LOOKUPS.get(name, 0)
        first, rest = (
            (parts[main], parts[:main] + parts[main + 1 :])
            if len(parts) > main
            else (Whole(), parts)
        )
        if name in ALLOCATIONS and RowCount() in (
            first,
            *(first[:1] if isinstance(first, tuple) else ()),
        ):
            return self._with_rows(
                [Rows(), self._whole(node, [*rest, first[1:] if isinstance(first, tuple) else ()])]
            )
        if not isinstance(first, Rows):
            self._mark(node, None)
            return self._whole(node, parts)
        rows = self._with_rows([first, self._whole(node, rest)])
        if name in LOOKUPS or name == "len":
            return RowCount() if name == "len" else rows
        self._require(bool(args) and not callee.startswith("builtins."), node)
        return self._along_axis(node, name, args, keywords.get("axis"), rows)

    def _along_axis(
        self,
        node: ast.Call,
        name: str,
        args: list[ast.expr],
        axis_node: ast.expr | None,
        rows: Rows,
    ) -> Part:
        self._require(name in ALONG_ALL_AXES | ALONG_LAST_AXIS, node)
        if name in REDUCTIONS and len(args) == 2:
            axis_node = args[1]
        else:
            self._require(len(args) == 1, node)
        axis = _integer(axis_node, -1 if name in ALONG_LAST_AXIS else 0)
        self._require(axis is not None, node)
        if (axis or 0) % self._ndim(args[0]):
            self._mark(node, None)
            return rows
        if name == "diff" and len(node.keywords) == bool(axis_node):
            return Rows(rows.reach + 1)
        self._require(name in REDUCTIONS and all(k.arg != "initial" for k in node.keywords), node)
        return self._reduce(node, REDUCTIONS[name], rows)

    def _reduce(self, node: ast.expr, how: str, rows: Part) -> Whole:
        self._require(rows == Rows(), node)
        self._mark(node, (how, self.row_passes))
        self.reduced += 1
        return Whole(self.row_passes + 1)

    def _mark(self, node: ast.expr, how: tuple[str, int] | None) -> None:
        """A helper is printed once, so each of its calls must treat the node alike."""
        if self.reductions.setdefault(node, how) != how:
            raise DoesNotSplit(node, "is used in two ways")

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

    def _is_fixed_histogram(self, node: ast.Call) -> bool:
        """Whether it counts rows into bins that do not depend on them."""
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        if self._calls(node) != "numpy.histogram" or not keywords.keys() <= {"bins", "range"}:
            return False
        options = [*node.args[1:3], *keywords.values()]
        fixed = len(options) == 2 or any(
            isinstance(self.analysis.type_of(o), Array) for o in options
        )
        return (
            fixed
            and len(node.args) in (1, 2, 3)
            and all(self._whole(node, [self._part(o)]) == Whole() for o in options)
        )

    def _edge(self, node: ast.Subscript) -> int | None:
        """The row's number, if this is one row near an end of the slab."""
        first, *rest = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        position = _integer(first)
        if position is None or self._part(node.value) != Rows():
            return None
        self._require(all(self._part(part) == Whole() for part in rest), node)
        return position

    def _calls(self, node: ast.expr) -> str:
        callees = self.analysis.callees.get(node, ()) if isinstance(node, ast.Call) else ()
        return min(callees, default="")

    def _ndim(self, node: ast.expr) -> int:
        kind = self.analysis.type_of(node)
        if not (isinstance(kind, Array) and kind.ndim):
            raise DoesNotSplit(node, "has no known number of dimensions")
        return kind.ndim

    def _stored_ndim(self, target: ast.Subscript) -> int:
        index = self.analysis.type_of(target.slice)
        kinds = [kind_of(part) for part in (index.items if isinstance(index, Tuple) else [index])]
        return self._ndim(target.value) - kinds.count("i") + kinds.count("none")

    @staticmethod
    def _require(holds: bool, node: ast.AST) -> None:
        if not holds:
            raise DoesNotSplit(node)


def _is_elementwise(callee: str, count: int) -> bool:
    name = short_name(callee)
    found = numpy_object(callee) if callee.startswith("numpy.") else None
    if isinstance(found, np.ufunc):
        return found.signature is None and count == found.nin and found.nout == 1
    if callee.startswith("scipy.special."):
        return not matches(name, words("*softmax logsumexp"))
    return callee == "builtins.abs" or (name in ELEMENTWISE and (name != "where" or count == 3))


def _integer(node: ast.expr | None, default: int | None = None) -> int | None:
    match node:
        case None:
            return default
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    return None


def _returns(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) for node in liveness.in_scope(body))
