"""The columns and the index of one of the caller's pandas frames or series.

Each column that the code uses is an input array. One that it assigns to is worked on in a copy,
and its cells go back into the frame once the port has succeeded.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ports import facts, ir
from ports.front import arrays, indexing, layouts, scalars
from ports.front.assumptions import Rewind
from ports.front.builder import PROLOGUE, TOP_LEVEL, Builder
from ports.front.inputs import Inputs
from ports.front.values import (
    Array,
    Outer,
    Scalar,
    Unsupported,
    Value,
    Word,
    describe,
    number,
    whole,
)
from ports.ir import paths, sizes
from ports.ir.program import Input

COUNTED = "range"  # an index that is 0, 1, 2 and so on
TEXT, OBJECT = "text", "object"
_TEXT_DTYPES = ("str", "object", "category")
_Label = object  # of a column; None for a series


@dataclass(frozen=True)
class Sheet:
    inputs: Inputs
    source: Outer

    @property
    def b(self) -> Builder:
        return self.inputs.b

    @property
    def name(self) -> str:
        return f"`{self.source.path}`"

    @property
    def labelled_as(self) -> "Sheet":
        """The one whose rows' labels it has."""
        return self

    @property
    def columns(self) -> dict[_Label, str]:
        """Their dtypes in the captured call, by their labels."""
        found = self.source.facts
        if found.kind == "series":
            return {None: found.dtype or ""}
        return {_literal(key): column.dtype or "" for key, column in found.items.items()}

    @property
    def assigned(self) -> dict[_Label, str]:
        """The columns whose cells the code assigns, with the dtype that the port holds each in."""
        return self.inputs.assumed.cells.get(self.source.path, {})

    @property
    def new_labels(self) -> list[_Label]:
        return [label for label in self.assigned if label not in self.columns]

    def _path(self, function: str, *args: object) -> paths.OfFrame:
        return paths.OfFrame(self.source.path, function, args)

    def require(self, what: str, expected: object = None) -> None:
        self._guard(self._path("frame_has", what, *[expected] * (expected is not None)))

    def _guard(self, test: paths.Path) -> None:
        holds = Input(test, facts.Value("scalar", "builtins.bool"))
        self.b.program.inputs += [holds] * (holds not in self.b.program.inputs)

    @property
    def count(self) -> ir.Expr:
        b, path = self.b, self._path("frame_length")
        var = number(self.inputs.resolve(Outer(path, facts.Value("scalar", "builtins.int")))).expr
        assert isinstance(var, ir.Var)
        if var not in b.magnitudes:
            b.magnitudes[var] = sizes.SIZE_LIMIT
            b.program.hints[var] = (self.source.facts.shape or (0,))[0]
            b.emit(ir.Require, sizes.below(ir.ZERO, var), f"{self.name} is empty", depth=PROLOGUE)
        return var

    def _array(self, dtype: str, function: str, *args: object) -> Array:
        count, path = self.count, self._path(function, *args)
        if path not in self.inputs.known:
            found = facts.Value("array", "numpy.ndarray", dtype, (self.b.estimate(count),))
            array = self.inputs.resolve(Outer(path, found))
            assert isinstance(array, Array) and array.base is not None
            self.b.same_size(array.shape[0], count)
            self.b.sharing.frozen.add(array.base)
            self.inputs.known[path] = Array((count,), dtype, array.at, array.base, array.host)
        known = self.inputs.known[path]
        assert isinstance(known, Array)
        return known

    def matrix(self) -> Array:
        """All its columns side by side, if they hold doubles and none is assigned."""
        if self.assigned or {*self.columns.values()} != {ir.FLOAT}:
            raise Unsupported(
                f"{self.name} is used whole, and is assigned or holds more than floats"
            )
        path, shape = self._path("frame_matrix"), self.source.facts.shape
        array = self.inputs.resolve(
            Outer(path, facts.Value("array", "numpy.ndarray", ir.FLOAT, shape))
        )
        assert isinstance(array, Array) and array.base is not None
        self.b.sharing.frozen.add(array.base)
        self.b.same_size(array.shape[0], self.count)
        return array

    def dtype(self, label: _Label) -> str:
        """A NumPy dtype, or TEXT."""
        dtype = self.assigned.get(label) or self.columns.get(label)
        if dtype is None:
            raise Unsupported(f"{self.name} had no column {label!r} when the call was captured")
        if dtype not in (*layouts.DTYPES, *_TEXT_DTYPES, TEXT):
            raise Unsupported(
                f"the column {label!r} is of dtype {dtype}, which kernels cannot hold"
            )
        return TEXT if dtype in _TEXT_DTYPES else dtype

    def _given(self, label: _Label) -> Array:
        b, dtype = self.b, self.dtype(label)
        if dtype != TEXT:
            return self._array(dtype, "frame_column", label, *[True] * (label not in self.columns))
        path = self.source.path if label is None else paths.Item(self.source.path, label)
        if (key := self._path("word_column", label)) not in self.inputs.known:
            given = b.program.variable(f"{label}_text", ir.OBJECT)
            b.program.inputs.append(Input(path, facts.Value("series", "pandas.Series"), given))
            codes = b.buffer(str(label), ir.INT, (self.count,))
            made = ir.Call("runtime", "word_column", (ir.XP, self.inputs.heap.table, given))
            b.emit(ir.Host, (codes,), made, depth=PROLOGUE)
            self.inputs.known[key] = whole(codes)
        return arrays.dense(b, self.inputs.known[key])

    def _own(self, name: str, label: _Label, dtype: str, count: ir.Expr) -> Array:
        """An array of the port's, which starts as zeros, or for "cells" as the column."""
        b, key = self.b, self._path(name, label)
        if key not in self.inputs.known:
            buffer = b.buffer(f"{label}_{name}", dtype, (count,))
            is_copy = name == "cells" and (label in self.columns or dtype == ir.FLOAT)
            given = self._given(label) if is_copy else None
            zero = None if given else scalars.cast(ir.FALSE, dtype)
            b.emit(ir.Alloc, buffer, zero, depth=TOP_LEVEL)
            if given:
                b.scopes[TOP_LEVEL].statements += b.program.filling(buffer, given.at, b.origin)
            self.inputs.known[key] = whole(buffer)
        return arrays.dense(b, self.inputs.known[key])

    def column(self, label: _Label) -> Array:
        """As it is at this point of the code. Text is there as the numbers of words."""
        if label not in self.assigned:
            return self._given(label)
        if label in self.new_labels:
            if self.assigned[label] != ir.FLOAT:
                raise Unsupported(f"the new column {label!r} is read, and holds no numbers")
            is_made = ir.Op("greater", (self._turn(label), ir.ZERO), ir.BOOL)
            self.b.require(is_made, f"the column {label!r} is read before it is made")
        return self._cells(label)

    def _cells(self, label: _Label) -> Array:
        dtype = self.assigned[label]
        return self._own("cells", label, ir.INT if dtype == TEXT else dtype, self.count)

    def _turn(self, label: _Label) -> ir.Load:
        """Zero until a new column is made, and then higher than that of any before it."""
        turn = self._own("turn", label, ir.INT, ir.ONE).at((ir.ZERO,))
        assert isinstance(turn, ir.Load)
        return turn

    def item(self, label: _Label, element: ir.Expr, python: bool = False) -> Value:
        """`element` of that column, as one of NumPy's numbers or else Python's."""
        if self.dtype(label) == TEXT:
            return Word(element)
        if not python or element.dtype == "uint64":
            return Scalar(element)
        own = {"b": ir.BOOL, "f": ir.FLOAT, "c": ir.COMPLEX}.get(np.dtype(element.dtype).kind)
        return Scalar(scalars.cast(element, own or ir.INT), python=True)

    def assign(self, label: _Label, position: ir.Expr, value: Value) -> None:
        b, dtype = self.b, self._dtype_for(label, value)
        if label not in self.assigned:
            self.inputs.assumed.cells[self.source.path] = self.assigned | {label: dtype}
            raise Rewind
        if dtype != self.assigned[label]:
            raise Unsupported(f"the column {label!r} is given values of several kinds")
        if isinstance(value, Word):
            element = value.code
        else:
            element = scalars.convert(number(value), dtype)
            if dtype != number(value).dtype and {dtype, number(value).dtype} != {ir.BOOL}:
                back = scalars.cast(element, number(value).dtype)
                is_exact = ir.Op("equal", (back, number(value).expr), ir.BOOL)
                b.require(is_exact, f"a number does not fit the dtype of the column {label!r}")
        touched = self._own("touched", label, ir.BOOL, self.count)
        b.emit(ir.Store, arrays.writable(b, self._cells(label)), (position,), element)
        b.emit(ir.Store, touched.base, (position,), ir.TRUE)
        if label in self.new_labels:
            self.require("unique labels")
            if dtype != ir.FLOAT:
                self.require("no such column", label)
            own, turn = self._turn(label), ir.Const(1)
            if others := [self._turn(other) for other in self.new_labels if other != label]:
                later = sizes.from_terms(dict.fromkeys([*others, ir.ONE], 1))
                turn = sizes.select(ir.Op("equal", (own, ir.ZERO), ir.BOOL), later, own)  # type: ignore[assignment]
            b.emit(ir.Store, own.buffer, own.index, turn)

    def _dtype_for(self, label: _Label, value: Value) -> str:
        """pandas raises, or changes the column's dtype, for any other kind of value."""
        given = TEXT if isinstance(value, Word) else number(value).dtype
        kind = {ir.INT: ir.FLOAT}.get(given, given)
        if isinstance(value, Scalar) and value.varying is not None:
            self.b.require(sizes.below(ir.ZERO, value.varying), "a column of numbers gets a bool")
        own = self.columns.get(label, kind)
        own = TEXT if own in ("str", "object") else own
        if kind not in (ir.FLOAT, ir.BOOL, TEXT) or kind != {ir.INT: ir.FLOAT}.get(own, own):
            raise Unsupported(f"the column {label!r}, of dtype {own}, is given {describe(value)}")
        return own

    def row_dtype(self, later: bool = False) -> str:
        """That of a row as a series; if `later`, once the code has made its new columns."""
        dtypes = [*self.columns.values()]
        dtypes += [
            self.assigned[label].replace(ir.BOOL, OBJECT) for label in self.new_labels
        ] * later
        if not {*dtypes} <= {*layouts.DTYPES} or (ir.BOOL in dtypes and len({*dtypes}) > 1):
            return OBJECT
        return str(np.result_type(*dtypes))

    @property
    def index_dtype(self) -> str | None:
        """COUNTED or int64, if its labels are numbers that kernels can have."""
        found = self.source.facts.index
        if found == COUNTED:
            self.require("counted rows")
        return found if found in (COUNTED, ir.INT) else None

    def label_at(self, position: ir.Expr) -> ir.Expr:
        if self.index_dtype == COUNTED:
            return position
        return self._array(ir.INT, "frame_labels").at((position,))

    def position_of(self, label: Value) -> ir.Expr:
        """A label that is not there would raise, or add a row, so the port falls back."""
        b, count = self.b, self.count
        if self.index_dtype is None or not isinstance(label, Scalar) or label.dtype == ir.BOOL:
            raise Unsupported(f"a row of {self.name} is looked up by {describe(label)}")
        sought = b.snapshot("label", indexing.integer(label, "a row's label"))
        if self.index_dtype == COUNTED:
            b.require(sizes.at_most(ir.ZERO, sought), "a label is not in the index", insist=False)
            return b.snapshot("row", indexing.position(b, sought, count))
        self.require("unique labels")
        order = self._array(ir.INT, "frame_label_order")
        low, high = b.let("low", ir.ZERO), b.let("high", sizes.subtract(count, ir.ONE))
        with b.nested() as halve:
            middle = b.let("middle", sizes.floor_divide(sizes.add(low, high), ir.Const(2)))
            is_above = ir.Op("less", (self.label_at(order.at((middle,))), sought), ir.BOOL)
            b.emit(ir.Assign, high, sizes.select(is_above, high, middle))
            b.emit(ir.Assign, low, sizes.select(is_above, sizes.add(middle, ir.ONE), low))
        b.emit(ir.While, ir.Op("less", (low, high), ir.BOOL), tuple(halve))
        position = b.let("row", order.at((low,)))
        is_found = ir.Op("equal", (self.label_at(position), sought), ir.BOOL)
        b.require(is_found, "a label is not in the index")
        return position

    def _changes(self) -> ir.Expr:
        b, own = self.b, self.source.path
        others = [
            item.path
            for item in b.program.inputs
            if item.facts.kind in ("array", "series", "frame")
            if own not in paths.parts(item.path)
        ]
        if others:
            apart = self._path(
                "frame_is_apart", paths.Together("others", (*others,)), (*self.assigned,)
            )
            self._guard(apart)
        changes = []
        for label, dtype in self.assigned.items():
            held = self._own("touched", label, ir.BOOL, self.count), self._cells(label)
            turn = b.let("turn", self._turn(label)) if label in self.new_labels else ir.ZERO
            args = ir.Object(label), turn, *(arrays.on_host(b, each) for each in held)
            words = [self.inputs.heap.table] if dtype == TEXT else []
            changes.append(ir.Call("runtime", "changed_cells", (*args, *words)))
        return ir.Pack(tuple(changes))


def changes(inputs: Inputs) -> Iterator[tuple[paths.Path, ir.Expr]]:
    for path in inputs.assumed.cells:
        if isinstance(source := inputs.known.get(path), Outer):
            yield paths.OfFrame(path, "CellsOfFrame"), Sheet(inputs, source)._changes()


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return (text,)  # which no constant in the code stands for
