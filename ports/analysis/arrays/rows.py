"""How an expression's value depends on the slab of rows that it is computed for."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ports import ops
from ports.analysis.arrays.examples import numpy_object
from ports.analysis.arrays.indices import index_parts, literal_integer
from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.state import USER_CALL, Analysis
from ports.analysis.arrays.values import Array, Plain, kind_of
from ports.ops.row import Kind, Row, Split


class DoesNotSplit(Exception):
    def __init__(self, node: ast.AST, reason: str = "mixes rows that may be far apart") -> None:
        super().__init__(f"`{ast.unparse(node).splitlines()[0]}` {reason}")
        self.line = getattr(node, "lineno", None)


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


class RowExpressions(ABC):
    def __init__(self, analysis: Analysis, arguments: tuple[str, ...]) -> None:
        self.analysis = analysis
        self.variables: dict[str, Part] = dict.fromkeys(arguments, Rows())
        self.row_passes = 0  # that must be over before the rows computed from here on are right
        self.reductions: dict[ast.AST, tuple[str, int] | None] = {}
        self.reduced = 0

    @abstractmethod
    def _inline(self, node: ast.Call) -> Part:
        """Follow a call to one of the user's functions."""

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
            and literal_integer(node.slice) == 0
        ):
            return self._reduce(node, "add", self._part(node.value.args[0]))
        owner = self._part(node.value)
        first, *rest = index_parts(node)
        others = self._whole(node, [self._part(part) for part in rest])
        if isinstance(owner, tuple) and (position := literal_integer(node.slice)) is not None:
            return owner[position]
        picks = any(not isinstance(self.analysis.type_of(part), Plain) for part in rest)
        if isinstance(owner, Rows) and not picks:
            if ast.unparse(first) == "..." and len(rest) < self._ndim(node.value):
                return self._with_rows([owner, others])
            if isinstance(first, ast.Slice) and not first.step:
                start, stop = literal_integer(first.lower, 0), literal_integer(first.upper, 0)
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
        row = (ops.array_method(name) if is_method else ops.find(callee)) or Row(callee, Kind.ARRAY)
        if _is_elementwise(callee, row, len(args)):
            return self._elementwise(node, operands)
        if row.split is Split.PRODUCT and len(operands) == 2:
            return self._product(node, *operands)
        parts = [self._part(operand) for operand in operands]
        main = row.operand
        first, rest = (
            (parts[main], parts[:main] + parts[main + 1 :])
            if len(parts) > main
            else (Whole(), parts)
        )
        if row.split is Split.ALLOCATION and RowCount() in (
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
        if row.split is Split.OPERAND or name == "len":
            return RowCount() if name == "len" else rows
        self._require(bool(args) and not callee.startswith("builtins."), node)
        return self._along_axis(node, row, args, keywords.get("axis"), rows)

    def _along_axis(
        self, node: ast.Call, row: Row, args: list[ast.expr], axis_node: ast.expr | None, rows: Rows
    ) -> Part:
        self._require(row.split in (Split.AXIS, Split.LAST_AXIS), node)
        if row.combine and len(args) == 2:
            axis_node = args[1]
        else:
            self._require(len(args) == 1, node)
        axis = literal_integer(axis_node, -1 if row.split is Split.LAST_AXIS else 0)
        self._require(axis is not None, node)
        if (axis or 0) % self._ndim(args[0]):
            self._mark(node, None)
            return rows
        if row.name == "numpy.diff" and len(node.keywords) == bool(axis_node):
            return Rows(rows.reach + 1)
        self._require(bool(row.combine) and all(k.arg != "initial" for k in node.keywords), node)
        return self._reduce(node, row.combine, rows)

    def _reduce(self, node: ast.expr, how: str, rows: Part) -> Whole:
        self._require(rows == Rows(), node)
        self._mark(node, (how, self.row_passes))
        self.reduced += 1
        return Whole(self.row_passes + 1)

    def _mark(self, node: ast.expr, how: tuple[str, int] | None) -> None:
        """A helper is printed once, so each of its calls must treat the node alike."""
        if self.reductions.setdefault(node, how) != how:
            raise DoesNotSplit(node, "is used in two ways")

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

    def _calls(self, node: ast.expr) -> str:
        callees = self.analysis.callees.get(node, ()) if isinstance(node, ast.Call) else ()
        return min(callees, default="")

    def _ndim(self, node: ast.expr) -> int:
        kind = self.analysis.type_of(node)
        if not (isinstance(kind, Array) and kind.ndim):
            raise DoesNotSplit(node, "has no known number of dimensions")
        return kind.ndim

    @staticmethod
    def _require(holds: bool, node: ast.AST) -> None:
        if not holds:
            raise DoesNotSplit(node)


def _is_elementwise(callee: str, row: Row, count: int) -> bool:
    found = numpy_object(callee) if callee.startswith("numpy.") else None
    if isinstance(found, np.ufunc):
        return found.signature is None and count == found.nin and found.nout == 1
    return row.split is Split.ELEMENTWISE and (callee != "numpy.where" or count == 3)
