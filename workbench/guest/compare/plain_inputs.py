"""Other inputs for a call in which a perturbation finds nothing: records, or only integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..replay.slots import HALO, is_count, length_of, slots
from . import structure
from .perturb import Perturber
from .reading import Reading

FEWEST_RECORDS = 5
SMALLEST_LOWERED = 8  # less is more likely a choice than an amount


def vary_plain(scope: dict[str, Any], names: Sequence[str], reading: Reading) -> bool:
    tables = {id(scope[name]): scope[name] for name in names if _are_records(scope[name])}
    changed = [_vary_columns(records, reading) for records in tables.values()]
    return any(changed) or _lower_integers(scope, names)


def _are_records(value: Any) -> bool:
    if type(value) is not list or len(value) < FEWEST_RECORDS or len({*map(type, value)}) > 1:
        return False
    is_record = type(value[0]) in (dict, list, tuple) or hasattr(value[0], "_make")
    return is_record and all(_keys(record) == _keys(value[0]) for record in value)


def _keys(record: Any) -> list[Any]:
    return list(record if type(record) is dict else range(len(record)))


def _vary_columns(records: list[Any], reading: Reading) -> bool:
    """Columns of numbers change as arrays do. An ordered one may be an index, and stays."""
    columns: dict[Any, Any] = {}
    for key in _keys(records[0]):
        cells = [record[key] for record in records]
        is_numeric = {*map(type, cells)} in ({int}, {float})
        if is_numeric and not structure.ordered_axes(column := np.array(cells)):
            columns[key] = column
    if not Perturber("gentle", reading).rewrite_scope(columns, list(columns)):
        return False
    columns = {key: column.tolist() for key, column in columns.items()}
    for at, record in enumerate(records):
        new = list(record) if isinstance(record, tuple) else record
        for key, column in columns.items():
            new[key] = column[at]
        if new is not record:
            records[at] = getattr(record, "_make", tuple)(new)
    return True


def _lower_integers(scope: dict[str, Any], names: Sequence[str]) -> bool:
    """Lower, so that no call takes longer. One that other inputs repeat or are sized by stays."""
    inputs = slots(scope)
    held = {length for slot in inputs if (length := length_of(slot.value))}
    held |= {
        int(slot.value)
        for slot in inputs
        if is_count(slot.value) and not (slot.holder is scope and slot.key in names)
    }
    free = [
        name
        for name in names
        if is_count(value := scope[name]) and value >= SMALLEST_LOWERED
        if all(abs(int(value) - other) > HALO for other in held)
    ]
    for name in free:
        scope[name] = type(scope[name])(_lowered(int(scope[name])))
    return bool(free)


def _lowered(number: int) -> int:
    """By a tenth, and odd or even as it was. A power of two or a mask of low bits stays one."""
    if not number & (number - 1) or not number & (number + 1):
        return number // 2
    return number - 2 * max(1, number // 20)
