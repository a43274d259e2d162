"""Change a call's inputs for timing: to ones never seen before, or to another size."""

from __future__ import annotations

import sys
from collections.abc import Iterator, MutableMapping
from typing import Any, NamedTuple

SMALLEST_COUNT = 32  # an integer below this is more often a choice than a size
LONGEST_NAME = 200  # a longer text or sequence is data, and not a path or a shape
MAX_ITEMS = 64


class Slot(NamedTuple):
    """A place that holds an input: a name in the scope, an attribute, or an item."""

    holder: Any
    key: Any
    value: Any

    def replace(self, value: object) -> None:
        self.holder[self.key] = value


def input_bytes(scope: MutableMapping[str, Any]) -> int:
    return sum(slot.value.nbytes for slot in _arrays(scope))


def make_unseen(scope: MutableMapping[str, Any], parameters: list[str], variant: int) -> None:
    """Change inputs so little that the work stays the same, in a new way for each variant."""
    arrays = [slot.value for slot in _arrays(scope) if slot.value.flags.writeable]
    if floats := [array for array in arrays if array.dtype.kind in "fc"]:
        for array in floats:
            array *= 1 - variant * _numpy().finfo(array.dtype).eps
    elif arrays:
        for array in arrays:
            array[...] = _numpy().roll(array, variant, axis=0)
    else:
        # A new integer may be a new size, for which an honest port allocates or compiles.
        names = [name for name in parameters if _holds_floats(scope[name])] or parameters
        scope.update({name: _nudged(scope[name], variant) for name in names})


def longest_extent(scope: MutableMapping[str, Any]) -> int | None:
    """The length that `resize` changes: the longest axis of the largest array."""
    arrays = [slot.value for slot in _arrays(scope)]
    return max(max(arrays, key=lambda array: array.nbytes).shape) if arrays else None


def resize(scope: MutableMapping[str, Any], factor: float) -> None:
    """Cut or repeat each axis of the longest extent. Axes and counts near it follow."""
    extent = longest_extent(scope) or 0
    change = round(extent * factor) - extent

    def follows(length: int) -> bool:
        return abs(length - extent) <= 2  # bin edges, staggered grids, halos

    for slot in list(_slots(scope)):
        if type(slot.value) is int and follows(slot.value):
            slot.replace(slot.value + change)
        elif _is_array(slot.value):
            array = slot.value
            for axis, length in enumerate(array.shape):
                if follows(length):
                    kept = _numpy().arange(length + change)
                    array = array.take(kept, axis=axis, mode="wrap")
            slot.replace(array)


def _nudged(value: Any, variant: int) -> Any:
    if isinstance(value, float):
        return value * (1 - variant * sys.float_info.epsilon)
    if type(value) is int and value >= SMALLEST_COUNT:
        return value - variant
    if type(value) in (list, tuple) and _holds_floats(value):
        return type(value)(
            _nudged(item, variant) if _holds_floats(item) else item for item in value
        )
    if type(value) in (list, tuple, str, bytes) and len(value) > LONGEST_NAME:
        return value[variant:] + value[:variant]
    return value


def _holds_floats(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_holds_floats, value[:MAX_ITEMS]))
    return isinstance(value, float)


def _numpy() -> Any:
    """None in a program that does not use it."""
    return sys.modules.get("numpy")


def _is_array(value: Any) -> bool:
    return _numpy() is not None and isinstance(value, _numpy().ndarray) and value.ndim > 0


def _arrays(scope: MutableMapping[str, Any]) -> list[Slot]:
    return [slot for slot in _slots(scope) if _is_array(slot.value)]


def _slots(scope: MutableMapping[str, Any]) -> Iterator[Slot]:
    for name, value in scope.items():
        yield Slot(scope, name, value)
        if isinstance(value, list):
            yield from (Slot(value, *item) for item in enumerate(value[:MAX_ITEMS]))
        elif isinstance(value, dict) and len(value) <= MAX_ITEMS:
            yield from (Slot(value, *item) for item in value.items())
        elif _is_plain_object(value):
            yield from (Slot(vars(value), *item) for item in vars(value).items())


def _is_plain_object(value: object) -> bool:
    """A library's object, such as a sparse matrix, has rules that its arrays must keep."""
    home = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_code = callable(value) or isinstance(value, type(sys))
    return hasattr(value, "__dict__") and not is_code and "-packages" not in home
