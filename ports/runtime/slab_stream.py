"""Cuts a call's arrays into slabs of rows, runs the slabs, and joins what they give."""

import dataclasses
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.room import require_room
from ports.runtime.slabs import RowsOf, SlabOutcome, SlabWork
from ports.runtime.transfer import copy_on_host

_SHARE_OF_ROOM = 0.85  # the rest allows for rounding and fragments in the pool

_Slab = tuple[list[Any], slice, Any]  # the arguments of `SlabWork.run`
_Outcome = tuple[Any, list[Callable[[], None]]]  # the result, and the writes to the arguments


class SlabStream:
    """`halo`, `passes` and `row_results` say how the work splits."""

    def __init__(self, halo: int = 0, passes: int = 1, row_results: tuple[int, ...] = ()) -> None:
        self._halo, self._passes, self.row_results = halo, passes, row_results
        self.rows: dict[RowsOf, Any] = {}

    def cut(self, array: Any, changed: bool, read: bool) -> RowsOf:
        marker = RowsOf(len(self.rows), changed, read)
        self.rows[marker] = array
        return marker

    def work(self, function: Callable[..., Any], arguments: list[Any]) -> SlabWork:
        return SlabWork(function, tuple(arguments), self.row_results, self.length)

    @property
    def length(self) -> int:
        return len(next(iter(self.rows.values())))

    @property
    def row_bytes(self) -> int:
        return sum(array[:1].nbytes for array in self.rows.values())

    @property
    def fewest_rows(self) -> int:
        """More than one, which would broadcast."""
        return 2 * self._halo + 2

    def can_cut(self) -> bool:
        lengths = {len(array) for array in self.rows.values()}
        return len(lengths) == 1 and self.length >= 2 * self.fewest_rows and self.row_bytes > 0

    def first_rows(self, count: int) -> _Slab:
        return [array[:count] for array in self.rows.values()], slice(0), None

    def slabs_in_flight(self) -> int:
        """One going up, one being computed, and one coming down if any rows do."""
        return 2 + bool(self.row_results or any(item.changed for item in self.rows))

    def least_room(self, peak: float, in_transit: float) -> float:
        """A row takes `peak` bytes of the device while it is computed, and else `in_transit`."""
        row_bytes = (peak + in_transit * (self.slabs_in_flight() - 1)) / _SHARE_OF_ROOM
        return row_bytes * (self.fewest_rows + 2 * self._halo)

    def run_within(self, room: int, work: SlabWork, peak: float, in_transit: float) -> _Outcome:
        least, margin = self.least_room(peak, in_transit), 2 * self._halo
        require_room(least, room)
        rows = int(room / least * (self.fewest_rows + margin)) - margin
        with suppress(MemoryError):  # the prediction leaves out fragments in the pool
            return self.run(work, rows)
        return self.run(work, rows // 2 - self._halo)

    def run(self, work: SlabWork, slab_rows: int) -> _Outcome:
        changed = [array for item, array in self.rows.items() if item.changed]
        trial = self._trial(work)
        outputs = [
            np.empty((self.length - short, *rows.shape[1:]), rows.dtype)
            for rows, short in zip(trial.rows, trial.shortfalls, strict=True)
        ]
        for number in range(self._passes):
            slabs = list(self._slabs(slab_rows, outputs if number == self._passes - 1 else None))
            totals = work.totals | self._totals(self._map(work, slabs))
            work = dataclasses.replace(work, number=number + 1, totals=totals)
        if work.totals:  # what is made of the reductions is known only now
            trial = self._trial(work)
        writes = [partial(copy_on_host, *pair) for pair in zip(changed, outputs, strict=False)]
        return self._result(trial, iter(outputs[len(changed) :])), [*writes]

    def _trial(self, work: SlabWork) -> SlabOutcome:
        (outcome,) = self._map(work, [self.first_rows(self.fewest_rows)])
        return outcome

    def _slabs(self, slab_rows: int, outputs: list[Any] | None) -> Iterator[_Slab]:
        count = min(-(-self.length // max(slab_rows, 1)), self.length // self.fewest_rows)
        for index in range(count):
            low, high = (self.length * edge // count for edge in (index, index + 1))
            start = max(low - self._halo, 0)
            inputs = [array[start : high + self._halo] for array in self.rows.values()]
            if outputs is None:
                yield inputs, slice(0), None
            else:
                yield inputs, slice(low - start, high - start), [out[low:high] for out in outputs]

    def _totals(self, outcomes: Iterator[SlabOutcome]) -> dict[int, Any]:
        """Combine the slabs' reductions in their order, so that rounding is the same each time."""
        totals: dict[int, Any] = {}
        for outcome in outcomes:
            for key, (how, value) in outcome.partials.items():
                totals[key] = getattr(np, how)(totals[key], value) if key in totals else value
        return totals

    def _result(self, trial: SlabOutcome, new_rows: Iterator[Any]) -> Any:
        items = list(trial.items)
        for position in self.row_results:
            items[position] = (
                next(new_rows) if items[position] is None else self.rows[items[position]]
            )
        return tuple(items) if trial.is_tuple else items[0]

    def _map(self, work: SlabWork, slabs: list[_Slab]) -> Iterator[SlabOutcome]:
        """The threads compute on the caller's stream. Their copies have streams of their own."""
        device, stream, modes = cp.cuda.Device(), cp.cuda.get_current_stream(), np.geterr()

        def run(slab: _Slab) -> SlabOutcome:
            with device, stream, np.errstate(**modes):
                return work.run(*slab)

        jobs = [_slab_threads(self.slabs_in_flight()).submit(run, slab) for slab in slabs]
        try:
            yield from (job.result() for job in jobs)
        finally:  # after a failure, no slab may go on holding the device
            wait([job for job in jobs if not job.cancel()])


@cache
def _slab_threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "gpu-slab")
