"""Frames and series that the code makes, or copies from the caller's. None is handed back."""

from dataclasses import dataclass, field, replace

from ports import facts, ir
from ports.front import arrays, data_frames, frame_matrices, tables
from ports.front.data_frames import Rows, Series
from ports.front.sheets import COUNTED, Sheet
from ports.front.values import (
    NONE,
    Array,
    Outer,
    Range,
    Record,
    Scalar,
    Table,
    Unsupported,
    Value,
    describe,
    is_list,
    mapped,
)
from ports.front.variables import Variables
from ports.ir import paths, sizes

_DTYPES = (ir.FLOAT, ir.INT, ir.BOOL)


@dataclass(frozen=True)
class OwnSheet(Sheet):
    """Its rows are counted, unless they are those of the `copied` one, whose columns it has too."""

    length: ir.Expr = ir.ZERO
    copied: Sheet | None = None
    own: dict[object, Array] = field(default_factory=dict, compare=False)
    joins: int = field(default=0, compare=False)  # how many loops and branches it was made in
    mark: object = field(default_factory=object, compare=False)  # the same as it gains columns

    @property
    def labelled_as(self) -> Sheet:
        return self.copied or self

    @property
    def columns(self) -> dict[object, str]:
        own = {label: array.dtype for label, array in self.own.items()}
        return (self.copied.columns if self.copied else {}) | own

    def require(self, what: str, expected: object = None) -> None:
        if what == "no attribute of that name" and not self.copied:
            raise Unsupported("a column of a frame that the code makes is used as an attribute")
        if what in ("the same columns", "rows of the same dtype") and self.copied:
            raise Unsupported("a copy of a frame is gone through row by row")
        if self.copied:
            self.copied.require(what, expected)

    @property
    def count(self) -> ir.Expr:
        return self.length

    @property
    def index_dtype(self) -> str | None:
        return self.copied.index_dtype if self.copied else COUNTED

    def column(self, label: object) -> Array:
        if label not in self.own and (not self.copied or label in self.copied.assigned):
            raise Unsupported(f"a frame that the code makes has no column {label!r} here")
        return (
            self.own[label] if label in self.own or not self.copied else self.copied.column(label)
        )

    def _array(self, dtype: str, function: str, *args: object) -> Array:
        assert self.copied is not None
        return self.copied._array(dtype, function, *args)

    def matrix(self) -> Array:
        raise Unsupported("a frame that the code makes is used whole")

    def assign(self, label: object, position: ir.Expr, value: Value) -> None:
        raise Unsupported("a cell is assigned in a frame that the code makes")


def _rows(variables: Variables, length: ir.Expr, copied: Sheet | None = None) -> Rows:
    source = Outer(paths.Name("a new frame"), facts.Value("frame", "pandas.DataFrame"))
    sheet = OwnSheet(variables.inputs, source, length, copied, joins=len(variables.joins))
    return Rows(sheet, Array((length,), ir.INT, lambda index: index[0]))


def _values(variables: Variables, value: Value) -> Array:
    """A copy, of the dtype that pandas would give them."""
    b, value = variables.b, variables.pool.as_rows(value)
    if isinstance(value, Table):  # integers become floats if there is one among them
        if getattr(value.layout, "dtype", "") != ir.FLOAT or len(value.columns) != 2:
            raise Unsupported("a column is made of more than numbers")
        (value, types), at = value.columns, b.program.variable("i")
        for fold, code in ("or", ir.ONE), ("and", ir.ZERO):
            holds = ir.Reduce(fold, (at,), types.shape, sizes.below(code, types.at((at,))), ir.BOOL)
            b.require(b.let("fits", holds), "a column has no floats, or has bools too")
    array = arrays.dense(b, value)
    if array.rank != 1 or array.dtype not in _DTYPES or isinstance(value, tuple):
        raise Unsupported(f"a column is made of {describe(value)}")
    if is_list(value):
        b.require(sizes.below(ir.ZERO, tables.length(value)), "a column is made of an empty list")
    return arrays.materialise(b, "column", Array(array.shape, array.dtype, array.at))


def series(variables: Variables, data: Value) -> Series:
    """Before its third version pandas shares an array, so that may not change."""
    if isinstance(data, Array) and not data.list_of and data.base:
        variables.b.sharing.frozen.add(data.base)
    values = _values(variables, data)
    return Series(_rows(variables, values.shape[0]), values)


def frame(variables: Variables, data: Value, index: Value = NONE) -> Rows:
    if not (isinstance(data, Record) and data.fields):
        raise Unsupported(f"a frame is made of {describe(data)}")
    columns = {label: data_frames.adopted(variables, each) for label, each in data.fields.items()}
    labelled = [each.rows for each in columns.values() if isinstance(each, Series)]
    if (
        isinstance(index, Range)
        and index.at(ir.ZERO) == index.start == ir.ZERO
        and index.at(ir.ONE) == ir.ONE
    ):
        rows = _rows(variables, index.stop)
    elif index != NONE:
        raise Unsupported("a frame is made with labels other than `range(count)`")
    elif labelled:
        rows = _like(variables, labelled[0], None)
    else:
        label, first = next(iter(columns.items()))
        columns[label] = values = _values(variables, first)
        rows = _rows(variables, values.shape[0])
    for label, value in columns.items():
        rows = _with_column(variables, rows, label, value)
    return rows


def _like(variables: Variables, rows: Rows, own: dict[object, Array] | None) -> Rows:
    sheet = rows.sheet.labelled_as
    if rows.is_part or (own is None and not isinstance(sheet, OwnSheet)):
        raise Unsupported("a frame is made of part of another, or of the caller's series")
    made = _rows(variables, rows.count, None if isinstance(sheet, OwnSheet) else sheet)
    return replace(made, sheet=replace(made.sheet, own=own or {}))  # type: ignore[call-arg]


def copy(variables: Variables, rows: Rows) -> Rows:
    return _like(variables, rows, getattr(rows.sheet, "own", {}))


def _with_column(variables: Variables, rows: Rows, label: object, value: Value) -> Rows:
    b, sheet = variables.b, rows.sheet
    assert isinstance(sheet, OwnSheet)
    if isinstance(value, Series):
        frame_matrices.require_alike(rows, value.rows)
        value = value.as_array()
    elif isinstance(value, Scalar) and value.varying is None:
        each = b.snapshot("value", value.expr)
        value = Array((rows.count,), value.dtype, lambda _: each)
    values = _values(variables, value)
    values = replace(values, shape=(b.same_size(rows.count, values.shape[0]),))
    return replace(rows, sheet=replace(sheet, own=sheet.own | {label: values}))


def is_whole(value: Value) -> bool:
    return isinstance(value, Rows) and isinstance(value.sheet, OwnSheet) and not value.is_part


def store(variables: Variables, rows: Rows, label: object, value: Value) -> None:
    """`frame[label] = value`, which every name for that frame comes to see."""
    sheet = rows.sheet
    assert isinstance(sheet, OwnSheet)
    if sheet.joins != len(variables.joins):
        raise Unsupported("a frame gains a column in a loop or a branch that it was not made in")
    wider = _with_column(variables, rows, label, data_frames.adopted(variables, value))
    variables.b.sharing.latest[sheet.mark] = wider.sheet

    def seen(held: Value) -> Value:
        is_same = is_whole(held) and held.sheet.mark is sheet.mark  # type: ignore[union-attr]
        return wider if is_same else mapped(seen, held)

    variables.state.update({key: seen(held) for key, held in variables.state.items()})
