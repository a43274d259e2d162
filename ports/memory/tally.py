"""Keeps count of the device memory in use, and of the moments when it is highest."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from ports.memory import sizes
from ports.memory.sizes import IMAGINED_CALLS, ZERO, Size
from ports.memory.values import Array, Known, Memory

# What may never be allocated counts only up to this many times the largest allocation so far.
# Too high a prediction would turn away a call that fits, while one too low only wastes an upload.
_BENEFIT_OF_DOUBT = 4


class Tally:
    """Memory is in use while the walk refers to it, just as it is while the port does."""

    def __init__(self) -> None:
        self.in_doubt = False  # whether the code in hand may be skipped
        self._in_use: WeakKeyDictionary[Memory, Size] = (
            WeakKeyDictionary()
        )  # in the order of making
        self._peaks = [ZERO] * len(IMAGINED_CALLS)
        self._largest = [0.0] * len(IMAGINED_CALLS)

    def has_seen(self, size: Size) -> None:
        self._largest = list(map(max, self._largest, size.values))

    def allocate(self, size: Size) -> Memory:
        pairs = zip(size.values, self._largest, strict=True)
        if not (self.in_doubt or size.is_limit):
            self.has_seen(size)
        elif any(value > _BENEFIT_OF_DOUBT * largest for value, largest in pairs):
            return Memory()
        self._in_use[memory := Memory()] = size.at_its_limit()
        total = sum(self._in_use.values(), ZERO)
        self._peaks = [
            total if total.values[call] > peak.values[call] else peak
            for call, peak in enumerate(self._peaks)
        ]
        return memory

    def stored(self, value: Known, workspace: Size = ZERO) -> Known:
        """`value`, with memory for each new array in it."""
        if isinstance(value, tuple):
            value = tuple(map(self.stored, value))
        elif isinstance(value, Array) and value.memory is None:
            value = replace(value, memory=self.allocate(value.bytes))
        if workspace != ZERO:
            self.allocate(workspace)
        return value

    def peak(self, inputs: Size) -> Size:
        """The most bytes that are in use at once, beside those of the inputs."""
        peaks = [peak.simplified(beside=inputs) for peak in self._peaks]
        return sizes.extreme(max, *(peak for peak in peaks if not _is_covered(peak, peaks)))


def _is_covered(size: Size, rivals: list[Size]) -> bool:
    gaps = (size - rival for rival in rivals)
    return any(gap.is_negative for gap in gaps)
