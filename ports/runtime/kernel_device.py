"""Takes a call's arrays to the GPU, and brings back what it changed and returned."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cupy as cp
import numpy as np

from ports.runtime.kernel_guards import PartlyRun, require_separate
from ports.runtime.like_numpy import computing_like_numpy
from ports.runtime.room import DeviceRoom, predicted_bytes, require_room
from ports.runtime.transfer import download_all, nvtx_range, to_device, to_host, upload_all

_Part = tuple[Any, ...]  # an array, and then (start, stop) for each of its leading axes


class Plan(NamedTuple):
    """What the sizes alone tell of a call."""

    extra_bytes: Callable[[], float] = int  # of device memory at the peak, beside the arguments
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
    with region_range(function), DeviceRoom() as room, computing_like_numpy():
        outcome = split.run(function, call, needed, room) if split and needed > room else None
        if outcome is None:
            require_room(needed, room)
            outcome = call.run_whole(function)
        result, writes = outcome
        try:
            for write in writes:
                write()
        except Exception as error:
            raise PartlyRun("a copy from the GPU failed, so arrays may be half updated") from error
    return result


def region_range(function: Callable[..., Any]) -> Any:
    """An NVTX range with the name of the port's entry."""
    return nvtx_range(function.__name__.partition("_on_device")[0])


class DeviceArguments:
    """The arguments of one call, of which only what the plan asks for travels."""

    def __init__(self, values: Sequence[Any], changed: Sequence[Any], plan: Plan) -> None:
        self.values, self.plan = values, plan
        self._changed, self._unread = set(map(id, changed)), set(map(id, plan.unread))

    def changes(self, array: Any) -> bool:
        return id(array) in self._changed

    def replaces(self, array: Any) -> bool:
        """Whether none of the array's old values is read, and none is left."""
        return self._is_unread(array) and not _slices_of(array, self.plan.written)

    def peak_bytes(self) -> int:
        """An array in Fortran order is turned on the device, and a written box is packed there."""
        arrays = [value for value in self.values if isinstance(value, np.ndarray)]
        own = sum(array.nbytes * (1 + array.flags.fnc) for array in arrays)
        written = self.plan.written
        packed = [array[_slices_of(array, written)].nbytes for array, _, *box in written if box]
        return predicted_bytes(self.plan.extra_bytes, beside=own + sum(packed))

    def run_whole(self, function: Callable[..., Any]) -> tuple[Any, list[Callable[[], Any]]]:
        """The result, and the writes that would bring the changed arrays up to date."""
        twins = self.twins_of(self.values)
        result = function(*twins)
        hosts = {id(twin): value for twin, value in zip(twins, self.values, strict=True)}
        result = converted(result, cp.ndarray, functools.partial(_on_host, hosts))
        pairs = [
            self._written_part(value, twin)
            for value, twin in zip(self.values, twins, strict=True)
            if self.changes(value)
        ]
        cp.cuda.get_current_stream().synchronize()  # a failed kernel is reported here at the latest
        return result, [functools.partial(download_all, pairs)]

    def twins_of(self, values: Sequence[Any]) -> list[Any]:
        """In place of each array, a C-ordered one on the device with all that the call needs."""
        twins, uploads = {}, []
        for array in values:
            if not isinstance(array, np.ndarray) or id(array) in twins:
                continue
            if array.flags.fnc and not self._is_unread(array):
                twins[id(array)] = cp.ascontiguousarray(to_device(array))
                continue
            twin = twins[id(array)] = cp.empty(array.shape, array.dtype)
            if (rows := _slices_of(array, self.plan.used)) and self._is_passed_once(array):
                uploads.append((array[rows], twin[rows]))
            elif not self._is_unread(array):
                uploads.append((array, twin))
        upload_all(uploads)
        return [twins.get(id(value), value) for value in values]

    def _written_part(self, array: Any, twin: Any) -> tuple[Any, Any]:
        """As a pair for `download_all`."""
        if part := _slices_of(array, self.plan.written):
            array, twin = array[part], twin[part]
        if array.flags.fnc:
            array, twin = array.T, twin.T
        return array, twin if twin.flags.c_contiguous else twin.copy()

    def _is_unread(self, array: Any) -> bool:
        return id(array) in self._unread and self._is_passed_once(array)

    def _is_passed_once(self, array: Any) -> bool:
        """What the plan says of one parameter does not hold for another with the same array."""
        return sum(value is array for value in self.values) == 1


def _slices_of(array: Any, parts: Sequence[_Part]) -> tuple[slice, ...]:
    """Empty for the whole array. The bounds of a loop that never runs may be negative."""
    for owner, *box in parts:
        if owner is array:
            return tuple(slice(max(start, 0), max(stop, 0)) for start, stop in box)
    return ()


def _on_host(known: dict[int, Any], array: Any) -> Any:
    """An array that is an argument, or is returned twice, stays one object."""
    if id(array) not in known:
        known[id(array)] = to_host(array)
    return known[id(array)]


def converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """A list or a dict that holds nothing of that kind may be the caller's, and stays itself."""
    if not isinstance(value, tuple | list | dict):
        return convert(value) if isinstance(value, kind) else value
    old = [*value.values()] if isinstance(value, dict) else value
    new = [converted(item, kind, convert) for item in old]
    if all(map(operator.is_, old, new)):
        return value
    if isinstance(value, dict):
        return type(value)(zip(value, new, strict=True))
    return type(value)(*new) if hasattr(value, "_fields") else type(value)(new)


def element(array: Any, *index: Any) -> Any:
    return array[index].get()[()]


@functools.cache
def multiprocessors(device: int) -> int:
    return cp.cuda.Device(device).attributes["MultiProcessorCount"]
