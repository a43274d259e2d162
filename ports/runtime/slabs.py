"""Run a ported function on one slab of rows, wherever that slab's GPU is."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cupy as cp

from ports.runtime.fallback import Fallback
from ports.runtime.like_numpy import computing_like_numpy, on_device, on_host
from ports.runtime.transfer import to_host, upload_all

_running_slab = threading.local()
_computing = threading.Lock()  # so that only one slab needs room for temporary arrays


@dataclass(frozen=True)
class RowsOf:
    """Stands for an argument that is cut into slabs."""

    index: int  # among those arguments
    changed: bool
    read: bool


@dataclass
class SlabWork:
    """What is the same for every slab of one pass over the data."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    row_results: tuple[int, ...]
    length: int  # of the whole arrays
    number: int = 0  # of the pass
    totals: dict[int, Any] = field(default_factory=dict)  # of earlier passes' reductions

    def run(self, slabs: list[Any], keep: slice, targets: list[Any] | None = None) -> "SlabOutcome":
        """Rows `keep` of the outputs come back, into `targets` if those are given."""
        outcome = SlabOutcome()
        cut = [item for item in self.arguments if isinstance(item, RowsOf)]
        rows = {item: cp.empty(slabs[item.index].shape, slabs[item.index].dtype) for item in cut}
        upload_all([(slabs[item.index], rows[item]) for item in cut if item.read])
        with _computing:
            outputs = self._compute(rows, outcome)
            rows.clear()  # before the next slab needs the room
        outcome.shortfalls = [len(slabs[0]) - len(array) for array in outputs]
        for array, target in zip(outputs, targets or [None] * len(outputs), strict=True):
            outcome.rows.append(to_host(array[keep], target))
        return outcome

    def _compute(self, rows: dict[RowsOf, Any], outcome: "SlabOutcome") -> list[Any]:
        """The device arrays that have to come down. All else is freed on returning."""
        arguments = [rows[item] if isinstance(item, RowsOf) else item for item in self.arguments]
        _running_slab.state = self, outcome
        try:
            with computing_like_numpy():
                result = self.function(*arguments)
        finally:
            _running_slab.state = None
        outcome.is_tuple = type(result) is tuple
        outputs = [array for item, array in rows.items() if item.changed]
        for position, value in enumerate(result if outcome.is_tuple else [result]):
            if position not in self.row_results:
                outcome.items.append(on_host(value))
            elif argument := _argument_behind(value, rows):
                outcome.items.append(argument)
            else:
                outcome.items.append(None)
                outputs.append(value)
        return outputs


@dataclass
class SlabOutcome:
    rows: list[Any] = field(default_factory=list)  # of changed arguments, then of new results
    shortfalls: list[int] = field(default_factory=list)  # how many rows fewer than the input
    items: list[Any] = field(default_factory=list)  # of the result; None for new rows
    is_tuple: bool = False
    reductions: int = 0
    partials: dict[int, tuple[str, Any]] = field(default_factory=dict)


def rows_in_all(in_slab: int) -> int:
    return int(_running_slab.state[0].length)


def over_all_rows(partial: Any, how: str, in_pass: int) -> Any:
    """A reduction, which one pass gathers for the next ones to use."""
    work, outcome = _running_slab.state
    outcome.reductions += 1
    if in_pass < work.number:
        return on_device(work.totals[outcome.reductions])
    if in_pass == work.number:
        outcome.partials[outcome.reductions] = how, on_host(partial)
    return partial


def _argument_behind(result: Any, rows: dict[RowsOf, Any]) -> RowsOf | None:
    for item, array in rows.items():
        if result is array:
            return item
        if cp.may_share_memory(result, array):
            raise Fallback("a result is a view of an argument that is too large for the GPU")
    return None
