"""A pandas frame of numbers as a matrix, and the summaries of its columns.

A summary of one of the caller's frames, such as `returns.cov()`, is made by pandas as the port is
entered, and then serves as one more of the caller's frames or series.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ports import facts, ir
from ports.front import arrays, data_frames, reductions, shaping
from ports.front.builder import Builder
from ports.front.data_frames import Row, Rows, Series
from ports.front.sheets import OBJECT, Sheet
from ports.front.values import Array, Library, Outer, Pandas, Scalar, Unsupported, Value, describe
from ports.ir import paths, sizes

_PAIRWISE = ("cov", "corr")


@dataclass(frozen=True)
class Matrix(Pandas):
    """A frame that has been computed, with the labels of `rows` and of its sheet's columns."""

    rows: Rows
    values: Array

    def attribute(self, name: str) -> Value:
        return self.values if name == "values" else Library(name, self)

    def length(self) -> Scalar:
        return self.rows.length()

    def kept(self, keep: Callable[[Value], Value]) -> Value:
        return replace(self, values=keep(self.values))  # type: ignore[arg-type]


def as_numbers(value: Value) -> Value:
    """A frame as a matrix, and a row as a series. Anything else is left as it is."""
    if isinstance(value, Row):
        labels, cells = _columns(value.rows), value.as_array()
        value.rows.b.same_size(labels.count, cells.shape[0])
        return Series(labels, cells)
    return Matrix(value, value.matrix()) if isinstance(value, Rows) else value


def summary(rows: Rows, method: str) -> Value:
    sheet = rows.sheet
    if rows.is_part:
        raise Unsupported(f"`{method}` of part of a frame is not compiled")
    width = sheet.b.estimate(sheet.matrix().shape[1])
    column = facts.Value("series", "pandas.Series", ir.FLOAT, (width,), index=OBJECT)
    if method in _PAIRWISE:
        items = dict.fromkeys(sheet.source.facts.items, column)
        found = facts.Value("frame", "pandas.DataFrame", None, (width, width), index=OBJECT)
        column = replace(found, items=items)
    path = paths.OfFrame(sheet.source.path, "frame_summary", (method,))
    return data_frames.of_callers(sheet.inputs, Outer(path, column))


def _columns(rows: Rows) -> Rows:
    """Rows that are labelled as its columns are."""
    labelled = summary(replace(rows, is_part=False), "first")
    assert isinstance(labelled, Series)
    return labelled.rows


def require_alike(one: Rows, two: Rows) -> None:
    """If not, pandas would match their labels."""
    if one.are(two):
        return
    if one.is_part or two.is_part:
        raise Unsupported("pandas would have to match the labels of two series")
    sheets = one.sheet.labelled_as, two.sheet.labelled_as
    if all(type(each) is Sheet for each in sheets):
        sheets[0].require("the same labels", sheets[1].source.path)
    else:  # one that the code has made
        for each in sheets:
            each.require("counted rows")
    one.b.same_size(one.count, two.count)


def elementwise(b: Builder, name: str, *operands: Value) -> Matrix:
    """A series or a vector goes along each row."""
    first = next(each for each in operands if isinstance(each, Matrix))

    def numbers(operand: Value) -> Value:
        if isinstance(operand, Matrix):
            if not operand.rows.are(first.rows):
                raise Unsupported("pandas would have to match the labels of two frames")
            return operand.values
        if isinstance(operand, Series):
            require_alike(_columns(first.rows), operand.rows)
            operand = operand.as_array()
        if isinstance(operand, Scalar):
            return operand
        array = arrays.dense(b, operand)
        if array.rank > 2:
            raise Unsupported(f"a frame is combined with {describe(array)}")
        for own, other in zip(first.values.shape[::-1], array.shape[::-1], strict=False):
            b.require(sizes.equal(own, other), "a frame meets another shape")
        return array

    return replace(first, values=arrays.dense(b, arrays.apply(b, name, *map(numbers, operands))))


def product(b: Builder, left: Value, right: Value) -> Value:
    """`left @ right`, with at least one vector."""
    left, right = as_numbers(left), as_numbers(right)
    if isinstance(left, Series | Matrix) and isinstance(right, Series | Matrix):
        require_alike(_columns(left.rows) if isinstance(left, Matrix) else left.rows, right.rows)
    result = reductions.matmul(b, values_of(left), values_of(right))
    if isinstance(result, Scalar):
        return result
    if isinstance(result, Array) and result.rank == 1 and isinstance(left, Matrix):
        return Series(left.rows, result)
    if isinstance(result, Array) and result.rank == 1 and isinstance(right, Matrix):
        return Series(_columns(right.rows), result)
    raise Unsupported("this product of pandas' objects is not compiled")


def values_of(value: Value) -> Value:
    value = as_numbers(value)
    if isinstance(value, Matrix):
        return value.values
    if isinstance(value, Series):
        return value.as_array()
    if isinstance(value, Pandas):
        raise Unsupported("NumPy is given a pandas object other than a frame or a series")
    return value


def total(b: Builder, matrix: Matrix, axis: Value) -> Series:
    """Missing values count as nothing."""
    along = shaping.axis_number(axis, 2)
    values = matrix.values
    if values.dtype == ir.FLOAT:
        gaps, zero = arrays.apply(b, "isnan", values), Scalar(ir.Const(0.0, ir.FLOAT))
        values = arrays.dense(b, shaping.where(b, gaps, zero, values))
    sums = arrays.dense(b, reductions.fold(b, "sum", values, axis))
    rows = matrix.rows if along else _columns(matrix.rows)
    return Series(rows, replace(sums, shape=(b.same_size(rows.count, sums.shape[0]),)))
