"""Change a call's inputs for timing: to ones never seen before, or to another size."""

from __future__ import annotations

import sys
from collections.abc import MutableMapping
from typing import Any

from ..replay.slots import MAX_ITEMS, Slot, change_extent, is_array, slots

SMALLEST_COUNT = 32  # an integer below this is more often a choice than a size
LONGEST_NAME = 200  # a longer text or sequence is data, and not a path or a shape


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
    change_extent(scope, extent, round(extent * factor))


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


def _arrays(scope: MutableMapping[str, Any]) -> list[Slot]:
    return [slot for slot in slots(scope) if is_array(slot.value)]
