"""The pandas side of a row kernel: columns go in as arrays, and its result comes back a Series."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
import pandas

from ports.runtime.fallback import Fallback

EXACT_IN_FLOAT = 2**53


def number_column(frame: Any, label: str | None, dtype: str) -> Any:
    """A column's numbers. The row function sees them as `dtype`: "either" is int or float."""
    column = _labelled(frame, label)
    if not isinstance(column.dtype, numpy.dtype):
        raise Fallback(f"column {label!r} is {column.dtype}, which may hold missing values")
    seen = _row_dtype(frame, column).name
    if seen != dtype and not (dtype == "either" and seen in ("int64", "float64")):
        raise Fallback(f"column {label!r} reaches the function as {seen}")
    return _exactly(column.to_numpy(), "float64" if dtype == "either" else dtype)


def derived_column(
    frame: Any, labels: Sequence[str | None], dtype: str, derive: Callable[[Any], Any]
) -> Any:
    """`derive(row)` for every row, worked out once for each distinct value of those columns."""
    codes = numpy.zeros(len(frame), numpy.int64)
    for label in labels:
        own, distinct = pandas.factorize(_labelled(frame, label), use_na_sentinel=False)
        codes = own if len(labels) == 1 else pandas.factorize(codes * len(distinct) + own)[0]
    examples = numpy.empty(codes.max() + 1, numpy.int64)
    examples[codes] = numpy.arange(len(codes))
    rows = frame.iloc[examples]
    try:
        values = rows.apply(derive, axis=1) if rows.ndim == 2 else rows.astype(object).map(derive)
    except (LookupError, TypeError, AttributeError) as error:
        raise Fallback(f"a lookup fails for some row: {error!r}") from error
    found = values.dtype.name if values.ndim == 1 else "rows"
    if found != dtype and not (dtype == "either" and found in ("int64", "float64")):
        raise Fallback(f"a lookup gives {found} values")
    return _exactly(values.to_numpy(), "float64" if dtype == "either" else dtype)[codes]


def time_column(
    frame: Any, labels: Sequence[str | None], dtype: str, derive: Callable[[Any], Any]
) -> Any:
    """`derive(row)`, which reads fields of dates or of their differences, for all rows at once."""
    times = {label: _Times(pandas.Index(_labelled(frame, label))) for label in labels}
    return numpy.ascontiguousarray(derive(times.get(None) or _TimesRow(times)), dtype)


class _Times:
    """A column that answers as each of its dates or durations would."""

    def __init__(self, index: Any) -> None:
        if index.dtype.kind not in "mM" or index.hasnans:
            raise Fallback("a column of dates holds something else, or has gaps")
        self._index = index

    def __sub__(self, other: "_Times") -> "_Times":
        return _Times(self._index - other._index)

    def __getattr__(self, field: str) -> Any:
        return getattr(self._index, field)

    def weekday(self) -> Any:
        return self._index.day_of_week


class _TimesRow(dict[Any, _Times]):
    __getattr__ = dict.__getitem__


def plain_float(number: Any, python_only: bool = False, takes_ints: bool = True) -> float:
    """A number that the region made, which the kernel takes as a float."""
    types = (int, float) if python_only else (int, float, numpy.int64, numpy.float64)
    is_taken = type(number) in types and (takes_ints or isinstance(number, float))
    if not is_taken or (float(number) != number and number == number):
        raise Fallback(f"the row function uses a {type(number).__name__} that was not captured")
    return float(number)


def require_row_kind(frame: Any, python_numbers: bool) -> None:
    if (frame.ndim == 1 or frame.iloc[0].dtype.kind == "O") != python_numbers:
        raise Fallback("the rows hold another kind of number than the port was made for")


def row_results(
    frame: Any, values: Any, categories: Sequence[str | None] = (), may_be_ints: bool = False
) -> Any:
    if may_be_ints and (values == numpy.floor(values)).all():
        raise Fallback("every result is whole, so the original's dtype cannot be told")
    if categories:
        values = pandas.Series(categories).array.take(values)
    if pandas.isna(values).all():
        raise Fallback("every result is missing, so the original's dtype cannot be told")
    return pandas.Series(values, frame.index, name=frame.name if frame.ndim == 1 else None)


def expanded_results(columns: dict[Any, Any]) -> Any:
    """pandas makes a Series of each row's results, in which ints beside floats become floats."""
    kinds = {column.dtype.kind for column in columns.values()}
    frame = pandas.DataFrame(columns)
    if list(columns) == list(range(len(columns))):
        frame.columns = pandas.RangeIndex(len(columns))
    return frame.astype(float) if kinds == {"i", "f"} else frame


def by_windows(windows: Any, kernel: Callable[..., Any], raw: bool) -> Any:
    """`windows.apply(...)`, given `kernel(values, starts, stops)`, which has a result for each."""
    kind, data = type(windows).__name__, windows.obj
    is_plain = kind in ("Rolling", "Expanding") and windows.method == "single"
    if not is_plain or windows.on is not None or windows.step is not None or data.empty:
        raise Fallback("the windows are not plain ones, or there is no data")
    if data.ndim == 2:
        data = data if windows._selection is None else data[windows._selection]

    def alike(values: Any, least: int | None) -> Any:
        series = pandas.Series(values, data.index)
        if kind == "Expanding":
            return series.expanding(least)
        return series.rolling(windows.window, least, windows.center, closed=windows.closed)

    places = alike(numpy.arange(len(data), dtype=float), 1)
    starts, stops = places.min().to_numpy(), places.max().to_numpy() + 1

    def applied(column: Any) -> Any:
        if not isinstance(column.dtype, numpy.dtype) or column.dtype.kind not in "biuf":
            raise Fallback("a window holds something other than plain numbers")
        values = column.to_numpy(float, copy=True)
        values[numpy.isinf(values)] = numpy.nan
        is_full = alike(0 * values, windows.min_periods).sum().notna().to_numpy()
        if numpy.isnan(starts[is_full]).any():
            raise Fallback("a window is empty")
        bounds = (ends[is_full].astype(numpy.int64) for ends in (starts, stops))
        results = numpy.full(len(values), numpy.nan)
        results[is_full] = kernel(values if raw else pandas.Series(values), *bounds)
        return pandas.Series(results, data.index, name=column.name)

    return data.apply(applied) if data.ndim == 2 else applied(data)


class _FirstGroup(BaseException):
    pass


def _first_group(group: Any) -> None:
    raise _FirstGroup(group)


def by_groups(groups: Any, kernel: Callable[..., Any], labels: Sequence[str]) -> Any:
    """The same for groups. With `labels`, each has a row of numbers."""
    if type(groups).__name__ not in ("DataFrameGroupBy", "SeriesGroupBy") or not groups.as_index:
        raise Fallback("the groups are not plain ones")
    data, sizes = groups.obj, groups.size()
    numbers = groups.ngroup().fillna(-1).to_numpy(numpy.int64)
    order = numpy.argsort(numbers, kind="stable")[(numbers < 0).sum() :]
    if sizes.empty or not sizes.all() or (labels and data.ndim == 1):
        raise Fallback("a group is empty, or the results would be stacked")
    try:
        groups.apply(_first_group)
    except _FirstGroup as first:  # which shows the columns that the function is given
        data = data[first.args[0].columns] if data.ndim == 2 else data
    stops = sizes.to_numpy(numpy.int64).cumsum()
    results = kernel(data.take(order), stops - sizes.to_numpy(numpy.int64), stops)
    if not all(
        isinstance(each, tuple if labels else (int, float, str, numpy.generic)) for each in results
    ):
        raise Fallback("a group's result is not a single value")
    if labels:
        return pandas.DataFrame(numpy.array(results), sizes.index, list(labels))
    return pandas.Series(results, sizes.index, name=data.name if data.ndim == 1 else None)


def kernel_or_pandas(kernel: Any, by_pandas: Any, rows: Any, *values: Any) -> Any:
    try:
        return kernel(rows, *values)
    except Fallback:
        pass
    return by_pandas(rows)


def _labelled(frame: Any, label: str | None) -> Any:
    is_series = label is None
    if type(frame) is not (pandas.Series if is_series else pandas.DataFrame) or frame.empty:
        raise Fallback("the data is empty, or not of the type that was captured")
    if is_series and isinstance(frame.dtype, pandas.CategoricalDtype):
        raise Fallback("pandas maps a categorical series to a categorical one")
    if not is_series and (label not in frame or frame[label].ndim != 1):
        raise Fallback(f"there is not exactly one column {label!r}")
    return frame if is_series else frame[label]


def _row_dtype(frame: Any, column: Any) -> Any:
    """A row of numbers has their common dtype. Any other row holds Python's own numbers."""
    common = frame.iloc[0].dtype if frame.ndim == 2 else numpy.dtype(object)
    widened = {"i": "int64", "u": "int64", "f": "float64"}.get(column.dtype.kind, column.dtype)
    return numpy.dtype(widened) if common.kind == "O" else common


def _exactly(values: Any, dtype: str) -> Any:
    is_integer = values.dtype.kind in "iu" and values.dtype != dtype
    if is_integer and max(-int(values.min()), int(values.max())) > EXACT_IN_FLOAT:
        raise Fallback("an integer is too large to convert exactly")
    return numpy.ascontiguousarray(values, dtype)
