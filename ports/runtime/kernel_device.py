"""Takes a call's arrays to the GPU, and brings back what it changed and returned."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cupy as cp
import cupyx
import numpy as np

from ports.runtime.kernel_guards import PartlyRun, require_separate
from ports.runtime.room import DeviceRoom, predicted_bytes, require_room
from ports.runtime.transfer import copy_to_device, to_device, to_host

_Part = tuple[Any, ...]  # an array, and then (start, stop) for each of its leading axes


class Plan(NamedTuple):
    """What the sizes alone tell of a call."""

    peak_bytes: Callable[[], float]  # of device memory
    unread: Sequence[Any] = ()  # arrays whose old values the call does not need
    used: Sequence[_Part] = ()  # all that it reads or writes of an array
    written: Sequence[_Part] = ()  # all that it writes of an array
    split: Any = None  # a `RowSplit`


def run_on_device(
    function: Callable[..., Any],
    args: Sequence[Any],
    changed: Sequence[Any],
    plan: Callable[..., Plan],
) -> Any:
    """The caller's arrays are written only once the whole function has succeeded."""
    require_separate(changed, args)
    call = DeviceArguments(args, changed, plan(*args))
    needed, split = call.peak_bytes(), call.plan.split
    with DeviceRoom() as room, cupyx.errstate(linalg="raise"):
        if not (split and (outcome := split.run(function, call, needed, room))):
            require_room(needed, room)
            outcome = call.run_whole(function)
        result, writes = outcome
        try:
            for write in writes:
                write()
        except Exception as error:
            raise PartlyRun("a copy from the GPU failed, so arrays may be half updated") from error
    return result


class DeviceArguments:
    """The arguments of one call, of which only what the plan asks for travels."""

    def __init__(self, values: Sequence[Any], changed: Sequence[Any], plan: Plan) -> None:
        self.values, self._changed, self.plan = values, changed, plan
        self._arrays = {id(value): value for value in values if isinstance(value, np.ndarray)}

    def changes(self, array: Any) -> bool:
        return any(array is other for other in self._changed)

    def replaces(self, array: Any) -> bool:
        """Whether none of the array's old values is read, and none is left."""
        return self._is_unread(array) and not _slices_of(array, self.plan.written)

    def peak_bytes(self) -> int:
        """An array in Fortran order is turned on the device, and a written box is packed there."""
        turned = [array.nbytes for array in self._arrays.values() if array.flags.fnc]
        written = self.plan.written
        packed = [array[_slices_of(array, written)].nbytes for array, _, *box in written if box]
        return predicted_bytes(self.plan.peak_bytes) + max(turned, default=0) + sum(packed)

    def run_whole(self, function: Callable[..., Any]) -> tuple[Any, list[Callable[[], Any]]]:
        """The result, and the writes that would bring the changed arrays up to date."""
        twins = {key: self.twin_of(array) for key, array in self._arrays.items()}
        result = function(*(twins.get(id(value), value) for value in self.values))
        result = _on_host(result, {id(twins[key]): array for key, array in self._arrays.items()})
        writes: list[Callable[[], Any]] = []
        for array in self._changed:
            part, twin = _slices_of(array, self.plan.written), twins[id(array)]
            pair = (cp.ascontiguousarray(twin[part]), array[part]) if part else (twin, array)
            writes.append(functools.partial(to_host, *pair))
        cp.cuda.get_current_stream().synchronize()  # a failed kernel is reported here at the latest
        return result, writes

    def twin_of(self, array: Any) -> Any:
        """A C-ordered array on the device, which holds at least the values that the call needs."""
        if self._is_unread(array):
            return cp.empty(array.shape, array.dtype)
        if (rows := _slices_of(array, self.plan.used)) and self._is_passed_once(array):
            twin = cp.empty(array.shape, array.dtype)
            copy_to_device(array[rows], twin[rows])
            return twin
        return cp.ascontiguousarray(to_device(array))

    def _is_unread(self, array: Any) -> bool:
        return any(array is other for other in self.plan.unread) and self._is_passed_once(array)

    def _is_passed_once(self, array: Any) -> bool:
        """What the plan says of one parameter does not hold for another with the same array."""
        return sum(value is array for value in self.values) == 1


def _slices_of(array: Any, parts: Sequence[_Part]) -> tuple[slice, ...]:
    """Empty for the whole array. The bounds of a loop that never runs may be negative."""
    for owner, *box in parts:
        if owner is array:
            return tuple(slice(max(start, 0), max(stop, 0)) for start, stop in box)
    return ()


def _on_host(value: Any, known: dict[int, Any]) -> Any:
    """An array that is an argument, or is returned twice, stays one object."""
    if isinstance(value, tuple | list):
        return type(value)(_on_host(item, known) for item in value)
    if isinstance(value, dict):
        return {key: _on_host(item, known) for key, item in value.items()}
    if not isinstance(value, cp.ndarray):
        return value
    if id(value) not in known:
        known[id(value)] = to_host(value)
    return known[id(value)]


def element(array: Any, *index: Any) -> Any:
    return array[index].get()[()]


@functools.cache
def multiprocessors(device: int) -> int:
    return cp.cuda.Device(device).attributes["MultiProcessorCount"]
