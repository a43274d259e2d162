"""pandas' frames, series and rows, as loops over rows and the functions given to `apply` use them.

A value here is some rows of one of the caller's frames. None outlives the port.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeGuard

from ports import ir
from ports.front import arrays, indexing, scalars, shaping
from ports.front.builder import Builder
from ports.front.inputs import Inputs
from ports.front.sheets import COUNTED, OBJECT, TEXT, Sheet
from ports.front.values import (
    NONE,
    NUMBER_1,
    Array,
    Items,
    Library,
    Masked,
    Outer,
    Pandas,
    Scalar,
    Slice,
    Static,
    Unsupported,
    Value,
    describe,
    known_int,
    literal,
    number,
)
from ports.front.variables import Variables
from ports.ir import sizes

SUMMARIES = ("mean", "std", "var", "sum", "min", "max", "median", "cov", "corr")


def is_callers(value: Value | None) -> TypeGuard[Outer]:
    return isinstance(value, Outer) and value.facts.kind in ("frame", "series")


def adopted(variables: Variables, value: Value) -> Value:
    """One of the caller's frames or series as a value of this module, or else the value."""
    return of_callers(variables.inputs, value) if is_callers(value) else value


def of_callers(inputs: Inputs, value: Outer) -> Value:
    if not value.facts.type_name.startswith("pandas."):
        raise Unsupported(f"{describe(value)} is of a class of the program's own")
    inputs.resolve(value)
    sheet = Sheet(inputs, value)
    rows = Rows(sheet, Array((sheet.count,), ir.INT, lambda index: index[0]))
    return rows if value.facts.kind == "frame" else replace(rows.column(None), is_given=True)


def column_label(key: Value) -> object:
    match key:
        case Static(str(known)) | Scalar(ir.Const(int(known), ir.INT)):
            return known
    raise Unsupported(f"a column is chosen by {describe(key)}, which is not a constant")


@dataclass(frozen=True)
class Rows(Pandas):
    """A frame."""

    sheet: Sheet
    positions: Array
    is_part: bool = False
    mask: Array | None = None  # those of them that a condition has kept
    is_named: bool = False  # pandas' version then decides whether it sees later assignments

    @property
    def b(self) -> Builder:
        return self.sheet.b

    @property
    def count(self) -> ir.Expr:
        if self.mask:
            raise Unsupported("rows that a condition has chosen are gone through one by one")
        return self.positions.shape[0]

    def are(self, other: "Rows") -> bool:
        """If not, pandas would match their labels."""
        alike = self.sheet.labelled_as == other.sheet.labelled_as and self.mask is other.mask
        return alike and arrays.same_elements(self.positions, other.positions)

    def column(self, label: object) -> "Series":
        if self.is_named and label in self.sheet.assigned:
            raise Unsupported(f"part of {self.sheet.name} is kept while {label!r} is assigned")
        latest = self.b.sharing.latest.get(getattr(self.sheet, "mark", None), self.sheet)
        if latest is not self.sheet and not self.is_part:
            raise Unsupported("a frame is given a column while an expression holds on to it")
        array, places = self.sheet.column(label), self.positions
        if self.is_part:
            array = Array(places.shape, array.dtype, _gather(array, places), array.base)
        return Series(self, array, label, is_column=True)

    def matrix(self) -> Array:
        """The frame's own may be a view, so this cannot be written."""
        array, places = self.sheet.matrix(), self.positions
        return Array(
            (self.count, array.shape[1]),
            array.dtype,
            lambda index: array.at((places.at(index[:1]), index[1])),
            array.base,
            None if self.is_part else array.host,
            maybe_view=True,
        )

    def at(self, index: ir.Expr) -> ir.Expr:
        """The position in the whole frame of one of these rows."""
        return self.b.snapshot("row", self.positions.at((index,)))

    def place(self, key: Value, by_label: bool) -> ir.Expr:
        """Among these rows."""
        if by_label and self.is_part:
            raise Unsupported("a row is looked up by its label in part of a frame")
        if by_label and isinstance(key, RowLabel) and key.sheet == self.sheet:
            self.sheet.require("unique labels")
            return key.position
        if by_label:
            return self.sheet.position_of(key)
        index = indexing.integer(key, "a row's position")
        return self.b.snapshot("row", indexing.position(self.b, index, self.count))

    def window(self, span: Slice, by_label: bool) -> Callable[[Array], Array]:
        """What cuts that slice from an array with an element for each row."""
        b = self.b
        if by_label:
            if self.is_part or self.sheet.index_dtype != COUNTED or span.step not in (None, NONE):
                raise Unsupported("a slice goes by labels other than 0, 1, 2 and so on")
            ends = [_clamped(b, end, past) for past, end in enumerate((span.start, span.stop))]
            span = Slice(*ends)
        steady = (end if end in (None, NONE) else number(end) for end in vars(span).values())
        span = Slice(
            *(
                replace(e, expr=b.snapshot("bound", e.expr)) if isinstance(e, Scalar) else e
                for e in steady
            )
        )
        picked = arrays.dense(b, indexing.read(b, Array((self.count,), ir.INT, _own_place), span))
        return lambda array: Array(picked.shape, array.dtype, _gather(array, picked), array.base)

    def where(self, condition: "Series") -> "Rows":
        if not condition.rows.are(self) or condition.values.dtype != ir.BOOL or self.mask:
            raise Unsupported("rows are chosen by a condition on other rows")
        mask = arrays.materialise(self.b, "chosen", condition.values)
        return replace(self, is_part=True, mask=mask)

    def label(self, position: ir.Expr, python: bool = True) -> Value:
        if (dtype := self.sheet.index_dtype) is None:
            return RowLabel(self.sheet, position)
        return Scalar(self.sheet.label_at(position), python or dtype == COUNTED)

    def attribute(self, name: str) -> Value:
        if name in ("loc", "at", "iloc", "iat"):
            return Indexer(self, name)
        if name == "index":
            return Labels(self)
        if name == "shape" and not self.sheet.new_labels:
            return self.length(), literal(len(self._in_order()))
        if name == "shape":
            return self.length(), Pandas()
        if name == "values":
            return self.matrix()
        if name in ("iterrows", "itertuples", "to_numpy", "dot", "copy", *SUMMARIES):
            return Library(name, self)
        if name not in self.sheet.columns:
            return super().attribute(name)
        self.sheet.require("no attribute of that name", name)
        return self.column(name)

    def subscript(self, key: Value) -> Value:
        if isinstance(key, Series):
            return self.where(key)
        if isinstance(key, Slice):
            self.sheet.require("labels that are no floats")
            return Indexer(self, "iloc").subscript(key)
        return self.column(column_label(key))

    def length(self) -> Scalar:
        if self.mask is None:
            return Scalar(self.count, python=True)
        index = (self.b.program.variable("i"),)
        each = scalars.cast(self.mask.at(index), ir.INT)
        return Scalar(
            self.b.let("count", ir.Reduce("wrapping_add", index, self.mask.shape, each, ir.INT)),
            True,
        )

    def kept(self, keep: Callable[[Value], Value]) -> Value:
        return replace(self, is_named=self.is_part)

    def _in_order(self) -> list[object]:
        labels = [*self.sheet.columns]
        self.sheet.require("the same columns", tuple(labels))
        return labels

    def label_at(self, key: Value) -> object:
        """Of the column at a constant position."""
        labels, at = self._in_order(), known_int(key, "a column's position")
        if not (0 if self.sheet.new_labels else -len(labels)) <= at < len(labels):
            raise Unsupported(f"{self.sheet.name} has no column at {at} when the code starts")
        return labels[at]

    def iterrows(self) -> Items:
        """Its rows are as they were when the loop began, whatever it assigns."""
        held = self._copies()
        row = partial(self._series_row, python=True, may_have_grown=self._may_have_grown())

        def item(index: ir.Expr) -> Value:
            before = {label: array.at((index,)) for label, array in held.items()}
            return self.label(self.at(index)), row(self.at(index), before)

        return Items(ir.ZERO, self.count, item)

    def row(self, index: ir.Expr) -> Value:
        now: dict[object, ir.Expr] = {
            label: self.b.let(str(label), self.column(label).values.at((index,)))
            for label in self._changing()
        }
        return self._series_row(self.at(index), now, False, self._may_have_grown())

    def _copies(self) -> dict[object, Array]:
        return {
            label: arrays.materialise(self.b, f"{label}_before", self.column(label).values)
            for label in self._changing()
        }

    def _changing(self) -> list[object]:
        return [label for label in self.sheet.assigned if label in self.sheet.columns]

    def _may_have_grown(self) -> bool:
        return self.b.in_loop or bool(self.b.sharing.writes)

    def _series_row(
        self, position: ir.Expr, held: dict[object, ir.Expr], python: bool, may_have_grown: bool
    ) -> Value:
        dtypes = self.sheet.row_dtype(), self.sheet.row_dtype(later=may_have_grown)
        self.sheet.require("rows of the same dtype", dtypes[0])
        return Row(self, position, held, python, dtypes)

    def itertuples(self, index: Value = NUMBER_1, name: Value = Static("Pandas")) -> Items:  # noqa: B008
        """Whether its rows show an earlier round's assignments depends on pandas' references."""
        b, first = self.b, self._copies()

        def item(at: ir.Expr) -> Value:
            for label, array in first.items():
                old, new = array.at((at,)), self.column(label).values.at((at,))
                is_missing = (ir.Op("not_equal", (each, each), ir.BOOL) for each in (old, new))
                same = sizes.any_of(ir.Op("equal", (old, new), ir.BOOL), sizes.all_of(*is_missing))
                b.require(same, "a row is assigned to before `itertuples` comes to it")
            held = {label: array.at((at,)) for label, array in first.items()}
            return TupleRow(self, self.at(at), held, shaping.flag(index), name != NONE)

        return Items(ir.ZERO, self.count, item)


def _own_place(index: ir.Index) -> ir.Expr:
    return index[0]


def _gather(array: Array, places: Array) -> Callable[[ir.Index], ir.Expr]:
    return lambda index: array.at((places.at(index),))


def _clamped(b: Builder, end: Value | None, past: int) -> Value | None:
    """A slice by labels takes in its last, and does not count from the end."""
    if end is None or end == NONE:
        return None
    label = Scalar(indexing.integer(end, "a label"), python=True)
    moved = number(arrays.apply(b, "add", label, literal(past), operator=True))
    return scalars.extreme(b, "max", moved, literal(0))


@dataclass(frozen=True)
class RowLabel(Pandas):
    """A label such as a date, which serves only to find its row again."""

    sheet: Sheet
    position: ir.Expr


@dataclass(frozen=True)
class Labels(Pandas):
    """`frame.index`."""

    rows: Rows

    def subscript(self, key: Value) -> Value:
        rows = self.rows
        if isinstance(key, Slice):
            return Labels(replace(rows, positions=rows.window(key, False)(rows.positions)))
        return rows.label(rows.at(rows.place(key, by_label=False)), python=False)

    def length(self) -> Scalar:
        return self.rows.length()

    def items(self) -> Items:
        return Items(ir.ZERO, self.rows.count, lambda at: self.rows.label(self.rows.at(at)))


@dataclass(frozen=True)
class Row(Pandas):
    """One row as a series, whose numbers have their common dtype unless it holds other things."""

    rows: Rows
    position: ir.Expr
    held: dict[object, ir.Expr]  # the cells of the columns that the code assigns
    is_iterated: bool  # among other things, its numbers are then Python's
    dtypes: tuple[str, str]  # before and after the code makes new columns

    def subscript(self, key: Value) -> Value:
        sheet, label = self.rows.sheet, column_label(key)
        if label in self.held:
            sheet.require("rows that are copies")
        element = _cell(sheet, label, self.position, self.held)
        first, later = (
            sheet.item(label, element, self.is_iterated)
            if dtype == OBJECT
            else Scalar(scalars.cast(element, dtype))
            for dtype in self.dtypes
        )
        if first != later:
            raise Unsupported(f"a new column changes the dtype of the rows of {sheet.name}")
        return first

    def attribute(self, name: str) -> Value:
        if name == "name":
            return self.rows.label(self.position, self.is_iterated)
        if name not in self.rows.sheet.columns:
            return self.as_array() if name == "values" else Library(name, self)
        self.rows.sheet.require("no attribute of that name", name)
        return self.subscript(Static(name))

    def as_array(self) -> Array:
        return replace(arrays.row(self.rows.sheet.matrix(), self.position), maybe_view=True)


def _cell(sheet: Sheet, label: object, position: ir.Expr, held: dict[object, ir.Expr]) -> ir.Expr:
    if label in sheet.new_labels:
        raise Unsupported(f"the new column {label!r} is read through a row")
    return held[label] if label in held else sheet.column(label).at((position,))


@dataclass(frozen=True)
class TupleRow(Pandas):
    rows: Rows
    position: ir.Expr
    held: dict[object, ir.Expr]
    has_label: bool
    has_names: bool

    def _field(self, label: object) -> Value:
        sheet = self.rows.sheet
        return sheet.item(label, _cell(sheet, label, self.position, self.held), python=True)

    def attribute(self, name: str) -> Value:
        if self.has_names and self.has_label and name == "Index":
            return self.rows.label(self.position)
        if not self.has_names or name.startswith("_") or name not in self.rows.sheet.columns:
            return super().attribute(name)
        return self._field(name)

    def subscript(self, key: Value) -> Value:
        at = known_int(key, "a position in a row")
        if self.has_label and at == 0:
            return self.rows.label(self.position)
        return self._field(self.rows.label_at(literal(at - (self.has_label and at > 0))))

    def unpacked(self) -> Sequence[Value]:
        if self.rows.sheet.new_labels and self.rows.b.loops > 1:
            return super().unpacked()
        count = len(self.rows.sheet.columns) + self.has_label
        return [self.subscript(literal(at)) for at in range(count)]


@dataclass(frozen=True)
class Series(Pandas):
    rows: Rows
    values: Array  # with an element for each of the rows, even one that their mask leaves out
    label: object = None
    is_column: bool = False  # as opposed to the result of arithmetic
    is_given: bool = field(default=False, compare=False)  # the caller's own series, and all of it

    @property
    def _changes(self) -> bool:
        return self.is_column and self.label in self.rows.sheet.assigned

    @property
    def numbers(self) -> Array:
        if self.is_column and self.rows.sheet.dtype(self.label) == TEXT:
            raise Unsupported(f"the column {self.label!r} is text, and is used as numbers")
        return self.values

    def as_array(self) -> Array | Masked:
        if self._changes:
            raise Unsupported(f"the column {self.label!r} is assigned, and is used as an array")
        return Masked(self.numbers, self.rows.mask) if self.rows.mask else self.numbers

    def item(self, index: ir.Expr, python: bool = False) -> Value:
        element = self.values.at((index,))
        if self.is_column:
            return self.rows.sheet.item(self.label, element, python)
        return Scalar(element, python)

    def attribute(self, name: str) -> Value:
        if name in ("loc", "at", "iloc", "iat"):
            return Indexer(self, name)
        if name in ("index", "size", "shape"):
            length = self.length()
            return {"index": Labels(self.rows), "size": length, "shape": (length,)}[name]  # type: ignore[return-value]
        if name == "T":
            return self
        return self.as_array() if name == "values" else Library(name, self)

    def subscript(self, key: Value) -> Value:
        if isinstance(key, Series):
            return replace(self, rows=self.rows.where(key), is_given=False)
        if isinstance(key, Slice):
            self.rows.sheet.require("labels that are no floats")
        return Indexer(self, "iloc" if isinstance(key, Slice) else "loc").subscript(key)

    def store(self, key: Value, value: Value) -> None:
        Indexer(self, "loc").store(key, value)

    def length(self) -> Scalar:
        return self.rows.length()

    def items(self) -> Items:
        if self._changes:
            raise Unsupported(f"the column {self.label!r} is assigned while a loop goes through it")
        return Items(ir.ZERO, self.rows.count, partial(self.item, python=True))

    def kept(self, keep: Callable[[Value], Value]) -> Value:
        if self._changes and not self.is_given:
            raise Unsupported(f"the column {self.label!r} is kept under a name, and is assigned")
        return self if self.is_column else replace(self, values=keep(self.values))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Indexer(Pandas):
    """`loc`, `at`, `iloc` or `iat`."""

    owner: Rows | Series
    name: str

    @property
    def _by_label(self) -> bool:
        return not self.name.startswith("i")

    def _column_label(self, rows: Rows, key: Value) -> object:
        return column_label(key) if self._by_label else rows.label_at(key)

    def subscript(self, key: Value) -> Value:
        owner = self.owner
        rows = owner.rows if isinstance(owner, Series) else owner
        takes_many = self.name.endswith("loc")
        match owner, key:
            case Rows(), (Scalar(), Scalar(ir.Var() | ir.Op() | ir.Load())) if not self._by_label:
                return indexing.read(rows.b, rows.matrix(), key)
            case Rows(), (picked, column) if type(key) is tuple:
                series = rows.column(self._column_label(rows, column))
                return replace(self, owner=series).subscript(picked)
            case _, Series() if self.name == "loc":
                return owner.subscript(key)
            case _, Slice() if takes_many:
                cut = rows.window(key, self._by_label)
                part = replace(rows, positions=cut(rows.positions), is_part=True)
                if isinstance(owner, Rows):
                    return part
                return replace(owner, rows=part, values=cut(owner.values), is_given=False)
            case Series(), _:
                return owner.item(rows.place(key, self._by_label))
        return rows.row(rows.place(key, self._by_label)) if takes_many else super().subscript(key)

    def store(self, key: Value, value: Value) -> None:
        match self.owner, key:
            case Rows(is_part=False) as rows, (picked, column) if type(key) is tuple:
                label = self._column_label(rows, column)
            case Series(rows, is_given=True), picked:
                label = None
            case _:  # which pandas 3 does not pass on to the frame
                raise Unsupported("a cell is assigned through a column or a part of its frame")
        rows.sheet.assign(label, rows.place(picked, self._by_label), value)

    def kept(self, keep: Callable[[Value], Value]) -> Value:
        return replace(self, owner=self.owner.kept(keep))  # type: ignore[arg-type]
