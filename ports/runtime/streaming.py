"""A call whose rows go through the GPU in slabs when they do not fit all at once."""

import dataclasses
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import combinations
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.device_call import DeviceCall
from ports.runtime.fallback import Fallback
from ports.runtime.guards import ArrayOf
from ports.runtime.slabs import RowsOf, SlabOutcome, SlabWork
from ports.runtime.transfer import _copy_pool
from ports.runtime.twins import _refuse_overlap, _refuse_unwritable

_SURELY_FITS = 1024  # times the arguments' size; with less room than this, the peak is measured
_PROBE_BYTES = 1 << 20
_SHARE_OF_ROOM = 0.85  # the rest allows for rounding and fragments in the pool

_Slab = tuple[list[Any], slice, Any]  # the arguments of `SlabWork.run`


class StreamedCall(DeviceCall):
    """`halo`, `passes` and `row_results` say how the work splits."""

    def __init__(
        self, name: str, halo: int = 0, passes: int = 1, row_results: tuple[int, ...] = ()
    ) -> None:
        super().__init__(name)
        self._halo, self._passes, self._row_results = halo, passes, row_results
        self._rows: dict[RowsOf, Any] = {}

    def rows(self, array: Any, expected: ArrayOf) -> RowsOf:
        """Check an input that may be cut along its first axis. It is sent by `run`."""
        expected.check(array)
        marker = RowsOf(len(self._rows), expected.changed, expected.read)
        self._rows[marker] = array
        return marker

    def run(self, function: Callable[..., Any], *arguments: Any, order: str = "K") -> Any:
        work = SlabWork(function, arguments, self._row_results)
        size = sum(array.nbytes for array in self._rows.values())
        if size * _SURELY_FITS > self._room and self._can_cut():
            peak, in_transit = self._bytes_per_row(work)
            if peak * self._length > self._room * _SHARE_OF_ROOM:
                row_bytes = peak + in_transit * (self._slabs_in_flight() - 1)
                rows = int(self._room * _SHARE_OF_ROOM / row_bytes)
                with suppress(MemoryError):  # the prediction leaves out fragments in the pool
                    return self._run_in_slabs(work, rows - 2 * self._halo, order)
                return self._run_in_slabs(work, rows // 2 - 2 * self._halo, order)
        whole = [
            self._twins.array(self._rows[item], item.changed, item.read)
            if isinstance(item, RowsOf)
            else item
            for item in arguments
        ]
        return self.finish(function(*whole), order)

    @property
    def _length(self) -> int:
        return len(next(iter(self._rows.values())))

    @property
    def _fewest_rows(self) -> int:
        """More than one, which would broadcast."""
        return 2 * self._halo + 2

    def _can_cut(self) -> bool:
        lengths = {len(array) for array in self._rows.values()}
        return len(lengths) == 1 and self._length > self._fewest_rows

    def _first_rows(self, count: int) -> _Slab:
        return [array[:count] for array in self._rows.values()], slice(0), None

    def _slabs_in_flight(self) -> int:
        """One going up, one being computed, and one coming down if any rows do."""
        return 2 + bool(self._row_results or any(item.changed for item in self._rows))

    def _bytes_per_row(self, work: SlabWork) -> tuple[float, float]:
        """Device memory at the peak, and while a slab only travels, from a trial on a few rows."""
        row_bytes = sum(array[:1].nbytes for array in self._rows.values())
        count = min(_PROBE_BYTES // row_bytes, self._length // 64) + self._fewest_rows
        pool, allocate = cp.get_default_memory_pool(), cp.cuda.get_allocator()
        in_use = [pool.used_bytes()]

        def allocate_and_note(size: int) -> Any:
            memory = allocate(size)
            in_use.append(pool.used_bytes())
            return memory

        with cp.cuda.using_allocator(allocate_and_note):
            outcome = work.run(*self._first_rows(count))
        in_transit = max(row_bytes, outcome.output_bytes / count)
        return max((max(in_use) - in_use[0]) / count, in_transit), in_transit

    def _run_in_slabs(self, work: SlabWork, slab_rows: int, order: str) -> Any:
        if slab_rows < self._fewest_rows:
            raise Fallback("out of memory: not even a few rows fit on the GPU")
        changed = self._changed_rows()
        (trial,) = self._map(work, [self._first_rows(self._fewest_rows)])
        layouts: list[Any] = ["K"] * len(changed) + [
            order[position % len(order)]
            for position in self._row_results
            if trial.items[position] is None
        ]
        outputs = [
            np.empty((self._length - short, *rows.shape[1:]), rows.dtype, layout.replace("K", "C"))
            for rows, short, layout in zip(trial.rows, trial.shortfalls, layouts, strict=True)
        ]
        for number in range(self._passes):
            slabs = list(self._slabs(slab_rows, outputs if number == self._passes - 1 else None))
            totals = work.totals | self._totals(slabs, self._map(work, slabs))
            work = dataclasses.replace(work, number=number + 1, totals=totals)
        if work.totals:  # what is made of the reductions is known only now
            (trial,) = self._map(work, [self._first_rows(self._fewest_rows)])
        self._writing = True
        for array, updated in zip(changed, outputs, strict=False):
            _copy_in_parallel(array, updated)
        return self._result(trial, iter(outputs[len(changed) :]))

    def _changed_rows(self) -> list[Any]:
        for (first, one), (second, other) in combinations(self._rows.items(), 2):
            if first.changed or second.changed:
                _refuse_overlap(one, [other])
        changed = [array for item, array in self._rows.items() if item.changed]
        for array in changed:
            _refuse_unwritable(array)
            _refuse_overlap(array, self._twins.arrays.values())
        return changed

    def _slabs(self, slab_rows: int, outputs: list[Any] | None) -> Iterator[_Slab]:
        count = min(-(-self._length // slab_rows), self._length // self._fewest_rows)
        for index in range(count):
            low, high = (self._length * edge // count for edge in (index, index + 1))
            start = max(low - self._halo, 0)
            inputs = [array[start : high + self._halo] for array in self._rows.values()]
            if outputs is None:
                yield inputs, slice(0), None
            else:
                yield inputs, slice(low - start, high - start), [out[low:high] for out in outputs]

    def _totals(self, slabs: list[_Slab], outcomes: Iterator[SlabOutcome]) -> dict[int, Any]:
        """Combine the slabs' reductions in their order, so that rounding is the same each time."""
        totals: dict[int, Any] = {}
        for (inputs, _, _), outcome in zip(slabs, outcomes, strict=True):
            for key, (how, value) in outcome.partials.items():
                if how == "mean":
                    how, value = "add", value * (len(inputs[0]) / self._length)
                totals[key] = getattr(np, how)(totals[key], value) if key in totals else value
        return totals

    def _result(self, trial: SlabOutcome, new_rows: Iterator[Any]) -> Any:
        items = list(trial.items)
        for position in self._row_results:
            items[position] = (
                next(new_rows) if items[position] is None else self._rows[items[position]]
            )
        return tuple(items) if trial.is_tuple else items[0]

    def _map(self, work: SlabWork, slabs: list[_Slab]) -> Iterator[SlabOutcome]:
        """The threads compute on the caller's stream. Their copies have streams of their own."""
        device, stream = cp.cuda.Device(), cp.cuda.get_current_stream()

        def run(slab: _Slab) -> SlabOutcome:
            with device, stream:
                return work.run(*slab)

        yield from _slab_threads(self._slabs_in_flight()).map(run, slabs)


@cache
def _slab_threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "gpu-slab")


def _copy_in_parallel(target: Any, source: Any) -> None:
    pieces = (np.array_split(array, 32) for array in (target, source))
    list(_copy_pool.map(np.copyto, *pieces))
