"""A call of a CuPy port, whose rows go through the GPU in slabs if they do not fit at once."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import cupy as cp

from ports.runtime.device_call import DeviceCall
from ports.runtime.guards import ArrayOf
from ports.runtime.slab_stream import _SHARE_OF_ROOM, SlabStream, _Outcome
from ports.runtime.slabs import RowsOf, SlabWork
from ports.runtime.twins import _refuse_overlap, _refuse_unwritable

_SURELY_FITS = 1024  # times the arguments' size; with less room than this, the peak is measured
_PROBE_BYTES = 1 << 20


class StreamedCall(DeviceCall):
    """`split` is as for `SlabStream`."""

    def __init__(self, name: str, numpy: str = ">=2.0", **split: Any) -> None:
        super().__init__(name, numpy)
        self._stream = SlabStream(**split)

    def rows(self, array: Any, expected: ArrayOf) -> RowsOf:
        """Check an input that may be cut along its first axis. It is sent by `run`."""
        expected.check(array)
        return self._stream.cut(array, expected.changed, expected.read)

    def run(self, function: Callable[..., Any], *arguments: Any, order: str = "K") -> Any:
        stream = self._stream
        room = self._room - sum(array.nbytes for array in self._twins.arrays.values())
        if stream.row_bytes * stream.length * _SURELY_FITS > room and stream.can_cut():
            work = SlabWork(function, arguments, stream.row_results)
            peak, in_transit = self._bytes_per_row(work)
            if peak * stream.length > room * _SHARE_OF_ROOM:
                self._refuse_shared_rows()
                return self._finish_slabs(stream.run_within(room, work, peak, in_transit, order))
        whole = [
            self._twins.array(stream.rows[item], item.changed, item.read)
            if isinstance(item, RowsOf)
            else item
            for item in arguments
        ]
        return self.finish(function(*whole), order)

    def _bytes_per_row(self, work: SlabWork) -> tuple[float, float]:
        """Device memory at the peak, and while a slab only travels, from a trial on a few rows."""
        stream = self._stream
        count = min(_PROBE_BYTES // stream.row_bytes, stream.length // 64) + stream.fewest_rows
        pool, allocate = cp.get_default_memory_pool(), cp.cuda.get_allocator()
        in_use = [pool.used_bytes()]

        def allocate_and_note(size: int) -> Any:
            memory = allocate(size)
            in_use.append(pool.used_bytes())
            return memory

        with cp.cuda.using_allocator(allocate_and_note):
            outcome = work.run(*stream.first_rows(count))
        in_transit = max(stream.row_bytes, outcome.output_bytes / count)
        return max((max(in_use) - in_use[0]) / count, in_transit), in_transit

    def _refuse_shared_rows(self) -> None:
        rows = self._stream.rows
        for (first, one), (second, other) in combinations(rows.items(), 2):
            if first.changed or second.changed:
                _refuse_overlap(one, [other])
        for array in (array for item, array in rows.items() if item.changed):
            _refuse_unwritable(array)
            _refuse_overlap(array, self._twins.arrays.values())

    def _finish_slabs(self, outcome: _Outcome) -> Any:
        result, writes = outcome
        self._writing = True
        for write in writes:
            write()
        return result
