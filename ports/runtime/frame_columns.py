"""A pandas frame or series as the arrays that kernels take, and the cells that they assign.

A series counts as a frame whose one column has the label None.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require


def _column_of(frame: Any, label: Any) -> Any:
    if label is None:
        return frame
    return frame[label] if label in frame.columns and frame.columns.is_unique else None


def frame_column(frame: Any, label: Any, may_be_new: bool = False) -> Any:
    """None, which no guard accepts, for a column that is missing or has no NumPy dtype."""
    if may_be_new and label not in frame.columns:
        return np.full(len(frame), np.nan)
    column = _column_of(frame, label)
    return column.to_numpy() if isinstance(getattr(column, "dtype", None), np.dtype) else None


def frame_matrix(frame: Any) -> Any:
    return frame.to_numpy() if all(dtype == np.float64 for dtype in frame.dtypes) else None


def frame_summary(frame: Any, method: str) -> Any:
    """Of a frame of doubles. Any other gives None, which no guard accepts."""
    if frame_matrix(frame) is None or frame.empty:
        return None
    return frame.iloc[0] if method == "first" else getattr(frame, method)()


def frame_length(frame: Any) -> int:
    return len(frame)


def frame_labels(frame: Any) -> Any:
    return frame.index.to_numpy()


def frame_label_order(frame: Any) -> Any:
    return np.argsort(frame.index.to_numpy(), kind="stable")


def frame_has(frame: Any, what: str, expected: Any = None) -> bool:
    """Whether something that the port takes for granted holds."""
    pandas, index = sys.modules["pandas"], frame.index
    match what:
        case "counted rows":
            return type(index) is pandas.RangeIndex and (index.start, index.step) == (0, 1)
        case "unique labels":
            return bool(index.is_unique and index.nlevels == 1 and not index.hasnans)
        case "labels that are no floats":  # or `frame[1:3]` would go by label before pandas 3
            return bool(index.dtype.kind != "f")
        case "the same labels":
            return bool(index.is_unique and index.equals(expected.index))
        case "no such column":
            return expected not in frame.columns
        case "the same columns":
            return bool(tuple(frame.columns) == expected)
        case "rows of the same dtype":
            return len(frame) > 0 and frame.iloc[0].dtype == expected == frame[:1].values.dtype
        case "no attribute of that name":
            return not (hasattr(pandas.Series, expected) or hasattr(pandas.DataFrame, expected))
        case "rows that are copies":  # before pandas 3, those of a frame of one dtype are views
            return int(pandas.__version__.split(".")[0]) >= 3 or frame.dtypes.nunique() > 1
    raise ValueError(what)


def frame_is_apart(frame: Any, others: Sequence[Any], labels: Sequence[Any]) -> bool:
    """Whether nothing else that the port reads would see what is assigned to those columns."""
    columns = [_column_of(frame, label) for label in labels]
    own = [column.values for column in columns if column is not None]
    arrays = [getattr(other, "values", other) for other in others if other.ndim == 1]
    arrays += [other for other in others if type(other) is np.ndarray]
    return all(other is not frame for other in others) and not any(
        _overlap(one, two) for one in own for two in arrays
    )


def _overlap(one: Any, two: Any) -> bool:
    both_plain = type(one) is type(two) is np.ndarray
    return np.shares_memory(one, two) if both_plain else one is two


def word_column(xp: Any, objects: Any, column: Any) -> Any:
    """A column of strings as the numbers that `objects` has for them."""
    codes, words = column.factorize()
    is_text = codes.min(initial=0) >= 0 and all(type(word) is str for word in words)
    require(is_text, "a column of text holds something else, or has gaps")
    return xp.asarray(np.array([objects.word(word) for word in words], np.int64)[codes])


def changed_cells(label: Any, made: int, touched: Any, values: Any, objects: Any = None) -> Any:
    """For `CellsOfFrame`. With `objects`, the values stand for words."""
    touched, values = (each.get() if hasattr(each, "get") else each for each in (touched, values))
    values = values[touched]
    if objects is not None:
        codes, places = np.unique(values, return_inverse=True)
        values = np.array([objects.item(("word",), code) for code in codes], object)[places]
    return made, label, touched, values


class CellsOfFrame:
    """`CellsOfFrame(frame)[:] = changes` assigns cells, and makes new columns in their turn."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __setitem__(self, everything: slice, changes: Sequence[Any]) -> None:
        frame = self._frame
        for _, label, touched, values in sorted(changes, key=lambda change: change[0]):
            if not len(values):
                continue
            if label is None:
                frame.iloc[touched] = values
                continue
            if label not in frame.columns:  # pandas picks its dtype from the first cell
                frame.loc[frame.index[touched.argmax()], label] = values[:1].tolist()[0]
            frame.iloc[touched, frame.columns.get_loc(label)] = values
