"""Runs a compiled function on slabs of its arrays' rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ports.runtime.kernel_device import DeviceArguments
from ports.runtime.room import require_room
from ports.runtime.slab_stream import SlabStream, _Outcome
from ports.runtime.slabs import SlabWork


class RowSplit:
    """The arguments at `places` may be cut along their first axis. `split` is for `SlabStream`."""

    def __init__(self, places: Sequence[int], **split: Any) -> None:
        self._places, self._stream = places, SlabStream(**split)

    def run(
        self, function: Callable[..., Any], call: DeviceArguments, needed: int, room: int
    ) -> _Outcome | None:
        """None if these arrays cannot be cut. The whole call would take the `needed` bytes."""
        stream, args = self._stream, list(call.values)
        for place in self._places:
            array = args[place]
            args[place] = stream.cut(array, call.changes(array), not call.replaces(array))
        if not stream.can_cut():
            return None
        uncut = sum(arg.nbytes for arg in args if isinstance(arg, np.ndarray))
        peak = max((needed - uncut) / stream.length, stream.row_bytes)
        in_transit = max(stream.row_bytes, peak - stream.row_bytes)  # arguments up, or results down
        require_room(uncut + stream.least_room(peak, in_transit), room)
        work = SlabWork(function, tuple(call.twins_of(args)), stream.row_results)
        return stream.run_within(room - uncut, work, peak, in_transit)
