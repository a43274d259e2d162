"""Arithmetic on pandas' series, their methods, and the functions that are given one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ports import ir
from ports.front import (
    arrays,
    data_frames,
    frame_matrices,
    frames,
    numpy_calls,
    own_frames,
    scalars,
)
from ports.front.builder import Builder
from ports.front.context import Keywords
from ports.front.data_frames import Row, Rows, Series
from ports.front.frame_matrices import Matrix
from ports.front.values import (
    NUMBER_0,
    NUMBER_1,
    Array,
    Library,
    Opaque,
    Pandas,
    Record,
    Scalar,
    Static,
    Unsupported,
    Value,
    Word,
    describe,
    literal,
    number,
)
from ports.front.variables import Variables
from ports.front.word_arrays import WordArray
from ports.ir import sizes
from ports.ops import series as plain

Apply = Callable[[Value, list[Value], Keywords], Value]

_NAN = Scalar(ir.Const(float("nan"), ir.FLOAT))
_MISSING_TESTS = {"isna": True, "isnull": True, "notna": False, "notnull": False}
_SKIPPING = ("sum", "mean", "prod", "min", "max", "var", "std", "count")  # they leave out NaN
_AS_NUMPYS = ("median", "quantile", "argmin", "argmax", "any", "all")  # if there is no NaN
# Given a series, these work on its values, and give no series.
_ON_VALUES = frozenset(
    f"numpy.{name}"
    for name in (
        *_AS_NUMPYS, "average", "count_nonzero", "diff", "percentile", "polyfit", "ptp", "sort",
        "where",
    )
)  # fmt: skip
# These do the same with a frame, and with missing values.
_ON_ARRAYS = frozenset(
    f"numpy.{name}"
    for name in (
        "array", "asarray", "corrcoef", "cov", "diag", "dot", "full", "inner", "interp", "outer",
        "linalg.cholesky", "linalg.det", "linalg.inv", "linalg.norm", "linalg.solve",
    )
)  # fmt: skip
_DRAWS = ("choice", "multivariate_normal", "normal", "permutation")
_FRAME = ("pandas.DataFrame", "pandas.core.frame.DataFrame")
_ITERATING = ("sum", "min", "max", "any", "all", "list", "zip", "enumerate")
_UNLIKE_NUMPYS = ("floor_divide", "remainder", "left_shift", "right_shift")


def elementwise(b: Builder, name: str, *operands: Value) -> Value:
    if words := [each for each in operands if isinstance(each, WordArray)]:
        return words[0].compared(name, *operands)
    operands = tuple(map(frame_matrices.as_numbers, operands))
    if name not in _UNLIKE_NUMPYS and any(isinstance(each, Matrix) for each in operands):
        return frame_matrices.elementwise(b, name, *operands)
    series = [each for each in operands if isinstance(each, Series)]
    if not series:
        raise Unsupported(f"pandas' {name} is not compiled for these objects")
    for other in series[1:]:
        frame_matrices.require_alike(series[0].rows, other.rows)
    operands = tuple(arrays.numeric(b, v) if isinstance(v, tuple) else v for v in operands)
    values = [each.numbers if isinstance(each, Series) else each for each in operands]
    dtypes = {each.values.dtype for each in series}
    is_logic = name.startswith(("bitwise", "invert"))
    is_plain = dtypes == {ir.BOOL} if is_logic else dtypes <= {ir.FLOAT, ir.INT, ir.BOOL}
    if name in _UNLIKE_NUMPYS or not is_plain or (name == "negative" and ir.BOOL in dtypes):
        raise Unsupported(f"pandas' {name} is not compiled for these dtypes")
    rows = series[0].rows
    for array in (each for each in operands if not isinstance(each, Series | Scalar)):
        if not isinstance(array, Array) or array.rank != 1:
            raise Unsupported(f"a series is combined with {describe(array)}")
        b.require(sizes.equal(array.shape[0], rows.count), "a series meets another length")
    return Series(rows, arrays.dense(b, arrays.apply(b, name, *values)))


def takes(function: Library, args: list[Value], keywords: Keywords) -> bool:
    given = (function.receiver, *args, *keywords.values())
    return function.name.startswith("pandas.") or any(
        isinstance(each, Pandas) or data_frames.is_callers(each) for each in given
    )


def call(
    variables: Variables, function: Library, args: list[Value], keywords: Keywords, apply: Apply
) -> Value:
    b, name, receiver = variables.b, function.name, function.receiver
    args = [data_frames.adopted(variables, arg) for arg in args]
    if isinstance(receiver, Row):
        receiver = frame_matrices.as_numbers(receiver)
    if name.startswith("numpy."):
        args = [frame_matrices.as_numbers(arg) if isinstance(arg, Row) else arg for arg in args]
    keywords = {key: data_frames.adopted(variables, value) for key, value in keywords.items()}
    module, _, last = name.rpartition(".")
    first, own = args[0] if args else None, _Methods(b, apply)
    if name == "dot" and isinstance(receiver, Pandas) and len(args) == 1 and not keywords:
        return frame_matrices.product(b, receiver, args[0])
    if isinstance(receiver, Rows) and name in ("iterrows", "itertuples"):
        method = receiver.iterrows if name == "iterrows" else receiver.itertuples
        if numpy_calls.accepts(method, *args, **keywords):
            return method(*args, **keywords)
    elif isinstance(receiver, Rows) and name == "copy" and not (args or keywords):
        return own_frames.copy(variables, receiver)
    elif isinstance(receiver, _Window) and not (args or keywords):
        given = [Static(name), *receiver.args]
        return own.by_values(receiver.series, receiver.function, given, receiver.keywords)
    elif isinstance(receiver, Rows | Matrix):
        return _of_frame(b, receiver, name, args, keywords)
    elif isinstance(receiver, Series):
        return own.method(receiver, name, args, keywords)
    elif _takes_values(function):
        keywords = {key: frame_matrices.values_of(value) for key, value in keywords.items()}
        return apply(function, [*map(frame_matrices.values_of, args)], keywords)
    elif receiver is not None:
        pass
    elif name == "numpy.matmul" and len(args) == 2 and not keywords:
        return frame_matrices.product(b, *args)
    elif name in _FRAME and numpy_calls.accepts(own_frames.frame, variables, *args, **keywords):
        return own_frames.frame(variables, *args, **keywords)
    elif module.startswith("pandas") and len(args) == 1 and not keywords:
        if last in _MISSING_TESTS:
            return own.is_missing(args[0], _MISSING_TESTS[last])
        if last == "Series" and isinstance(first, Record):
            return _of_numbers(b, first)
        if last == "Series":
            return own_frames.series(variables, args[0])
    elif name == "builtins.len" and isinstance(first, Pandas):
        return first.length()
    elif module == "builtins" and last in _ITERATING:
        return apply(function, [a.items() if isinstance(a, Pandas) else a for a in args], keywords)
    elif (ufunc := np.absolute if name == "builtins.abs" else numpy_calls.ufunc_of(name)) and (
        len(args) == ufunc.nin and not keywords
    ):
        return elementwise(b, ufunc.__name__, *args)
    elif module == "numpy" and last in _SKIPPING and isinstance(first, Series):
        ddof: Keywords = {"ddof": NUMBER_0} if last in ("var", "std") else {}
        if len(args) == 1 and keywords.keys() <= ddof.keys():
            return own.method(first, last, [], ddof | keywords)
    elif module == "numpy" and last in ("cumsum", "cumprod") and isinstance(first, Series):
        return own.method(first, last, args[1:], keywords)
    elif name in _ON_VALUES:
        keywords = {key: own.complete(value) for key, value in keywords.items()}
        return apply(function, [*map(own.complete, args)], keywords)
    raise Unsupported(f"`{name}` is not compiled for pandas' objects")


def _takes_values(function: Library) -> bool:
    """Whether it makes plain arrays of its arguments before anything else."""
    if isinstance(function.receiver, Array | Opaque):
        return function.name in ("dot", *_DRAWS)
    drawing = (f"numpy.random.{name}" for name in _DRAWS)
    return function.receiver is None and function.name in (*_ON_ARRAYS, *drawing)


def _of_frame(
    b: Builder, frame: Rows | Matrix, name: str, args: list[Value], keywords: Keywords
) -> Value:
    given = [*args, *keywords.values()]
    if name == "to_numpy" and not given:
        return frame_matrices.values_of(frame)
    if name == "sum" and len(given) <= 1 and keywords.keys() <= {"axis"}:
        matrix = frame_matrices.as_numbers(frame)
        assert isinstance(matrix, Matrix)
        return frame_matrices.total(b, matrix, *given or [NUMBER_0])
    if isinstance(frame, Rows) and name in data_frames.SUMMARIES and not given:
        return frame_matrices.summary(frame, name)
    raise Unsupported(f"`{name}` of a frame is not compiled with these arguments")


def _of_numbers(b: Builder, record: Record) -> Value:
    """`pd.Series({...})`, of which only the `values` can be used."""
    numbers = [number(value) for value in record.fields.values()]
    if not all(each.dtype in (ir.INT, ir.FLOAT) and each.varying is None for each in numbers):
        raise Unsupported("a series is made of values whose common dtype is not known")
    dtype, _ = scalars.common_type(*numbers)
    values = tuple(Scalar(b.let("value", scalars.cast(each.expr, dtype))) for each in numbers)
    return _Made(values)


class _Made(Pandas):
    def __init__(self, values: tuple[Value, ...]) -> None:
        self._values = values

    def attribute(self, name: str) -> Value:
        return self._values if name == "values" else super().attribute(name)


@dataclass(frozen=True)
class _Window(Pandas):
    """What `rolling` or `ewm` gives."""

    series: Series
    function: Callable[..., object]
    args: list[Value]
    keywords: Keywords

    def attribute(self, name: str) -> Value:
        return Library(name, self)

    def kept(self, keep: Callable[[Value], Value]) -> Value:
        named = {name: keep(value) for name, value in self.keywords.items()}
        return _Window(keep(self.series), self.function, [*map(keep, self.args)], named)  # type: ignore[arg-type]


class _Methods:
    def __init__(self, b: Builder, apply: Apply) -> None:
        self.b, self._apply = b, apply

    def _numpy(self, name: str, *args: Value) -> Value:
        return self._apply(Library(f"numpy.{name}"), [*args], {})

    def _number(self, name: str, *args: Value) -> Scalar:
        found = number(self._numpy(name, *args))
        return replace(found, expr=self.b.snapshot(name, found.expr))

    def is_missing(self, value: Value, wanted: bool) -> Value:
        relation = "not_equal" if wanted else "equal"
        if isinstance(value, Word):  # a port falls back if a column of text has gaps
            return literal(not wanted)
        if isinstance(value, Series):
            return elementwise(self.b, relation, value, value)
        found = arrays.apply(self.b, relation, number(value), number(value))
        return Scalar(number(found).expr, python=True)

    def complete(self, value: Value) -> Value:
        """A series' values, which NumPy and pandas treat alike if none is missing."""
        if not isinstance(value, Pandas):
            return value
        if not isinstance(value, Series):
            raise Unsupported("NumPy is given a pandas object other than a series")
        values = value.as_array()
        if values.dtype == ir.FLOAT:
            has_gaps = self._number("any", arrays.apply(self.b, "isnan", values))
            self.b.require(sizes.negate(has_gaps.expr), "a series has missing values")
        return values

    def by_values(
        self, series: Series, function: Callable[..., object], args: list[Value], named: Keywords
    ) -> Series:
        b, values = self.b, series.as_array()
        fits = numpy_calls.accepts(function, values, *args, **named)
        if not (fits and isinstance(values, Array) and values.dtype in (ir.FLOAT, ir.INT, ir.BOOL)):
            raise Unsupported(f"`{function.__name__}` of a series is not compiled like this")
        values = arrays.stored(b, "values", values)
        found = arrays.dense(
            b, self._apply(frames.op_value(function, b.origin), [values, *args], named)
        )
        return Series(series.rows, replace(found, shape=series.values.shape))

    def method(self, series: Series, name: str, args: list[Value], keywords: Keywords) -> Value:
        b, given = self.b, [*args, *keywords.values()]
        match name, given:
            case "to_numpy", []:
                return series.as_array()
            case _ if name in plain.METHODS:
                return self.by_values(series, plain.METHODS[name], args, keywords)
            case _ if name in plain.WINDOWS:
                return _Window(series, plain.WINDOWS[name], args, keywords)
            case "dropna", [] if not series.rows.mask:
                return series.subscript(self.is_missing(series, wanted=False))
            case "copy", []:
                return Series(series.rows, arrays.materialise(b, "copy", series.numbers))
            case "abs", []:
                return elementwise(b, "absolute", series)
            case _, [] if name in _MISSING_TESTS:
                return self.is_missing(series, _MISSING_TESTS[name])
            case "items", []:
                items, rows = series.items(), series.rows
                return replace(items, item=lambda at: (rows.label(rows.at(at)), items.item(at)))
            case "var" | "std", [] | [Scalar()] if not args and keywords.keys() <= {"ddof"}:
                variance = self._variance(series, keywords.get("ddof", NUMBER_1))
                return variance if name == "var" else arrays.apply(b, "sqrt", variance)
            case _, [] if name in _SKIPPING:
                return self._skipping(series, name)
            case _, [] | [Scalar()] if name in _AS_NUMPYS and not keywords:
                if bool(args) == (name == "quantile"):
                    return self._numpy(name, self.complete(series), *args)
        raise Unsupported(f"`{name}` of a series is not compiled with these arguments")

    def _present(self, series: Series) -> Array:
        values, mask = series.numbers, series.rows.mask
        if values.dtype not in (ir.FLOAT, ir.INT, ir.BOOL):
            raise Unsupported(f"a series of dtype {values.dtype} is reduced")

        def at(index: ir.Index) -> ir.Expr:
            item = values.at(index)
            is_number = ir.Op("equal", (item, item), ir.BOOL) if item.dtype == ir.FLOAT else ir.TRUE
            return sizes.all_of(mask.at(index) if mask else ir.TRUE, is_number)

        return Array(values.shape, ir.BOOL, at)

    def _over(self, name: str, values: Array, present: Array, neutral: float) -> Scalar:
        other = scalars.cast(literal(neutral).expr, values.dtype)
        filled = Array(
            values.shape, values.dtype, lambda i: sizes.select(present.at(i), values.at(i), other)
        )
        return self._number(name, filled)

    def _skipping(self, series: Series, name: str) -> Scalar:
        b, values, present = self.b, series.numbers, self._present(series)
        if name in ("sum", "prod"):
            return self._over(name, values, present, name == "prod")
        count = self._number("sum", present)
        if name == "count":
            return count
        if name == "mean":
            total = self._over(
                "sum", arrays.dense(b, arrays.astype(b, values, ir.FLOAT)), present, 0
            )
            return number(arrays.apply(b, "divide", total, count))
        is_any = scalars.truth(count.expr)
        if values.dtype != ir.FLOAT:  # of no values, pandas gives NaN
            b.require(is_any, "an extreme is taken of no values")
        farthest = {ir.FLOAT: np.inf, ir.INT: 2**63 - 1, ir.BOOL: 0}[values.dtype]
        neutral = (farthest or 1) if name == "min" else -farthest
        extreme = self._over(name, values, present, neutral)
        return scalars.choose(b, is_any, extreme, _NAN) if values.dtype == ir.FLOAT else extreme

    def _variance(self, series: Series, ddof: Value) -> Scalar:
        b, present = self.b, self._present(series)
        mean = self._skipping(series, "mean")
        mean = Scalar(b.let("mean", mean.expr))
        squares = arrays.apply(b, "square", arrays.apply(b, "subtract", series.numbers, mean))
        total = self._over("sum", arrays.dense(b, squares), present, 0)
        freedom = arrays.apply(b, "subtract", self._number("sum", present), ddof)
        is_enough = number(arrays.apply(b, "greater", freedom, NUMBER_0)).expr
        return scalars.choose(b, is_enough, number(arrays.apply(b, "divide", total, freedom)), _NAN)
