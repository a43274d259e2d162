"""Runs a compiled function on slabs of its arrays' rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ports.runtime.kernel_device import DeviceArguments
from ports.runtime.room import require_room
from ports.runtime.slab_stream import SlabStream, _Outcome


class RowSplit:
    """The arguments at `places` may be cut along their first axis. `split` is for `SlabStream`.

    A slab runs `on_slab`, if the work has reductions over all rows.
    """

    def __init__(self, places: Sequence[int], on_slab: Any = None, **split: Any) -> None:
        self._places, self.on_slab, self.split = places, on_slab, split

    def cut(self, call: DeviceArguments, stream: SlabStream) -> list[Any]:
        """The arguments, with a marker in place of each that the stream now holds."""
        args = list(call.values)
        for place in self._places:
            array = args[place]
            args[place] = stream.cut(array, call.changes(array), not call.replaces(array))
        return args

    def run(
        self, function: Callable[..., Any], call: DeviceArguments, needed: int, room: int
    ) -> _Outcome | None:
        """None if these arrays cannot be cut. The whole call would take the `needed` bytes."""
        args = self.cut(call, stream := SlabStream(**self.split))
        if not stream.can_cut():
            return None
        uncut = sum(arg.nbytes for arg in args if isinstance(arg, np.ndarray))
        peak = max((needed - uncut) / stream.length, stream.row_bytes)
        in_transit = max(stream.row_bytes, peak - stream.row_bytes)  # arguments up, or results down
        require_room(uncut + stream.least_room(peak, in_transit), room)
        work = stream.work(self.on_slab or function, call.twins_of(args))
        return stream.run_within(room - uncut, work, peak, in_transit)
