"""Reach the counts and arrays among a call's inputs, to give them other sizes."""

from __future__ import annotations

import contextlib
import inspect
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from ..facts import is_a
from ..messages.stretches import Cut

MAX_ITEMS = 64
MAX_DEPTH = 2
LONGEST_NAME = 255  # a longer string is data, such as a sequence of bases
HALO = 2  # lengths this close belong together: bin edges, staggered grids, borders


class Slot(NamedTuple):
    """A place that holds an input: a name in the scope, an attribute, or an item."""

    holder: Any
    key: Any
    value: Any

    def replace(self, value: object) -> None:
        self.holder[self.key] = value


def slots(scope: MutableMapping[str, Any]) -> list[Slot]:
    found = {(id(slot.holder), slot.key): slot for slot in _slots_in(scope, MAX_DEPTH)}
    return list(found.values())


def is_array(value: Any) -> bool:
    return is_a(value, "numpy", "ndarray") and value.ndim > 0


def is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def is_rows(value: Any) -> bool:
    is_table = is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series")
    is_text = type(value) is str and len(value) > LONGEST_NAME
    is_index = isinstance(value, dict) and len(value) > MAX_ITEMS  # a smaller one is a record
    return is_table or is_text or is_index or type(value) in (list, tuple, range)


def is_range(value: Any) -> bool:
    """Such as `(0, 100.0)`."""
    is_pair = type(value) in (list, tuple) and len(value) == 2
    return is_pair and all(isinstance(end, numbers.Real) for end in value) and value[0] < value[1]


def change_extent(scope: MutableMapping[str, Any], extent: int, new: int) -> None:
    """Cut or repeat each axis of that length. Axes and counts near it follow."""

    def changed(length: int) -> int:
        return max(0, length + new - extent) if abs(length - extent) <= HALO else length

    known: dict[int, tuple[Any, Any]] = {}  # with the old value, so that its id stays its own

    def resized(value: Any, depth: int) -> Any:
        if not (is_array(value) or is_rows(value)):
            return value
        if id(value) in known:
            return known[id(value)][1]
        if is_array(value):
            found = _with_shape(value, tuple(map(changed, value.shape)))
        else:
            length = changed(len(value))
            found = _first_rows(value, length) if length < len(value) else value
        if depth and type(found) is list and found and (is_array(found[0]) or is_rows(found[0])):
            found[:] = [resized(row, depth - 1) for row in found]  # all, or a grid turns ragged
        known[id(value)] = value, found
        known[id(found)] = found, found
        return found

    for slot in reversed(slots(scope)):  # a list's items before the list, which may be replaced
        value = slot.value
        if is_count(value) and changed(int(value)) != value:
            slot.replace(type(value)(changed(int(value))))
        elif (found := resized(value, MAX_DEPTH)) is not value:
            slot.replace(found)


def apply_cuts(scope: MutableMapping[str, Any], cuts: Iterable[Cut]) -> list[Slot]:
    """Returns the numbers that keep the call short, as they then are."""
    pinned: set[str] = set()
    for cut in (cut for cut in cuts if cut.by_value or not cut.file):
        pinned |= {cut.name, *cut.pinned}
        if cut.by_value:
            pinned |= {slot.key for slot in slots(scope) if _follow_value(slot, cut)}
        elif not cut.alone:
            change_extent(scope, int(cut.old), int(cut.new))
        elif not lower_number(scope, cut):
            for slot in (slot for slot in slots(scope) if slot.key == cut.name):
                if length_of(slot.value) == cut.old:
                    slot.replace(_first_rows(slot.value, int(cut.new)))
    named = (slot for slot in slots(scope) if slot.key in pinned) if pinned else ()
    return [slot for slot in named if isinstance(slot.value, numbers.Real)]


def length_of(value: Any) -> int | None:
    return len(value) if is_array(value) or is_rows(value) or type(value) is str else None


def _follow_value(slot: Slot, cut: Cut) -> bool:
    value = slot.value
    if isinstance(value, numbers.Real) and value == cut.old and isinstance(slot.key, str):
        slot.replace(type(value)(cut.new))  # type: ignore[call-arg]
    elif is_range(value) and value[1] == cut.old:
        slot.replace(type(value)([value[0], type(value[1])(cut.new)]))
    elif _is_axis_of(value, cut):  # such as the times at which a solver reports
        share = (cut.new - cut.start) / (cut.old - cut.start)
        slot.replace((cut.start + (value - cut.start) * share).clip(None, cut.new))
    return slot.holder[slot.key] is not value


def _is_axis_of(value: Any, cut: Cut) -> bool:
    if not (is_array(value) and value.ndim == 1 and value.dtype.kind == "f" and len(value) > 2):
        return False
    reaches = cut.start <= value[0] and 0 <= cut.old - value[-1] <= 2 * (value[-1] - value[-2])
    return bool(reaches and (value[1:] > value[:-1]).all())


def lower_number(scope: MutableMapping[str, Any], cut: Cut) -> bool:
    """False if the scope has no such number."""
    named = (slot for slot in slots(scope) if slot.key == cut.name)
    found = [s for s in named if isinstance(s.value, numbers.Real) and s.value == cut.old]
    for slot in found:
        slot.replace(type(slot.value)(cut.new))
    return bool(found)


def retype_numbers(scope: MutableMapping[str, Any], types: Mapping[str, str]) -> None:
    """`types` has names such as "builtins.int", by variable or attribute."""
    for slot in slots(scope):
        if slot.key in types and isinstance(slot.value, numbers.Number):
            module, _, name = types[slot.key].rpartition(".")
            with contextlib.suppress(ArithmeticError, LookupError, TypeError, ValueError):
                slot.replace(getattr(sys.modules[module], name)(slot.value))


def _first_rows(value: Any, count: int) -> Any:
    if is_array(value):
        return _with_shape(value, (count, *value.shape[1:]))
    if isinstance(value, dict):
        return _cut_entries(value, count)
    return value.iloc[:count].copy() if hasattr(value, "iloc") else value[:count]


def _cut_entries(entries: dict[Any, Any], count: int) -> dict[Any, Any]:
    """In place. Of a graph, the edges to the nodes that are dropped go too."""
    dropped = {*list(entries)[count:]}

    def stays(edge: Any) -> bool:
        ends = [edge, edge[0]] if type(edge) in (tuple, list) and edge else [edge]
        return not any(type(end) in (int, str, tuple) and _is_in(dropped, end) for end in ends)

    for node, edges in list(entries.items()):
        if node in dropped:
            del entries[node]
        elif type(edges) is dict:
            entries[node] = {other: edges[other] for other in filter(stays, edges)}
        elif type(edges) in (list, set):
            entries[node] = type(edges)(filter(stays, edges))
    return entries


def _is_in(keys: set[Any], value: Any) -> bool:
    with contextlib.suppress(TypeError):  # it holds a list
        return value in keys
    return False


def _with_shape(array: Any, shape: tuple[int, ...]) -> Any:
    if shape == array.shape:
        return array
    writeable, array = array.flags.writeable, array[tuple(map(slice, shape))].copy("K")
    for axis, length in enumerate(shape):
        if length > array.shape[axis]:
            array = array.take(sys.modules["numpy"].arange(length), axis=axis, mode="wrap")
    array.flags.writeable = writeable
    return array


def _slots_in(holder: Any, depth: int) -> Iterator[Slot]:
    items = enumerate(holder[:MAX_ITEMS]) if isinstance(holder, list) else list(holder.items())
    for key, value in items:
        yield Slot(holder, key, value)
        if not depth:
            continue
        if isinstance(value, list) or (isinstance(value, dict) and len(value) <= MAX_ITEMS):
            yield from _slots_in(value, depth - 1)
        elif _is_plain_object(value):
            yield from _slots_in(vars(value), depth - 1)


def _is_plain_object(value: object) -> bool:
    """A library's object, such as a sparse matrix, has rules that its arrays must keep."""
    home = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_code = inspect.isroutine(value) or isinstance(value, (type, type(sys)))
    return hasattr(value, "__dict__") and not is_code and "-packages" not in home
