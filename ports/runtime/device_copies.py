"""The table of device copies: which bytes of which arrays are newer on which side.

The program's objects always hold real arrays. A copy mirrors the block of memory that an array
owns, so all its views and aliases share one. The table does not keep an array alive, and one that
dies is never brought back.
"""

import os
import types
import weakref
from collections.abc import Iterator
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.reach import Opaque, arrays_reached
from ports.runtime.transfer import download_all, upload_all

_Span = tuple[int, int]  # the first byte, and the one after the last
_Spans = tuple[_Span, ...]  # apart from one another
_MOST_SPANS = 32  # on one side, beyond which one long copy is quicker than keeping count
_POISON = 0xFF  # NaN as a float, and -1 as an integer


def _spans_within(spans: _Spans, start: int, stop: int) -> list[_Span]:
    return [(max(a, start), min(b, stop)) for a, b in spans if max(a, start) < min(b, stop)]


def _spans_without(spans: _Spans, start: int, stop: int) -> _Spans:
    parts = (part for a, b in spans for part in ((a, min(b, start)), (max(a, stop), b)))
    return tuple((a, b) for a, b in parts if a < b) if start < stop else spans


def _spans_with(spans: _Spans, start: int, stop: int) -> _Spans:
    if start >= stop or spans == ((start, stop),):
        return spans
    joined = [(start, stop), *((a, b) for a, b in spans if a <= stop and start <= b)]
    apart = ((a, b) for a, b in spans if a > stop or b < start)
    return (*apart, (min(a for a, _ in joined), max(b for _, b in joined)))


def _address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _addresses_of(array: Any) -> _Span:
    """The memory between its lowest element and its highest."""
    first = _address_of(array)
    if not array.size:
        return first, first
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    low = first + sum(reach for reach in reaches if reach < 0)
    return low, first + sum(reach for reach in reaches if reach > 0) + array.itemsize


def _owner_of(array: Any) -> Any:
    """The array that all views of this memory lead to, or None if others may have a way to it."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_private = array.flags.owndata or (type(array.base) is bytes and array.flags.forc)
    return array if is_private and not array.dtype.hasobject else None


class Mirror:
    """A block of host memory and its copy on the device. No byte is stale on both sides."""

    def __init__(self, address: int, size: int, poisons: bool, computed: Any = None) -> None:
        """`computed` is a device array that holds the block's values."""
        self.address, self.size, self.poisons = address, size, poisons
        self.owner: Any = None  # a weak reference
        self._latest = cp.empty(size, np.uint8) if computed is None else computed
        self._memory = self._latest
        whole = ((0, size),) if size else ()
        self.stale_on_device: _Spans = whole if computed is None else ()
        self.stale_on_host: _Spans = () if computed is None else whole
        self.poison()

    @property
    def pointer(self) -> int:
        return int(self._memory.data.ptr)

    def span_of(self, array: Any) -> _Span:
        if self.owner and self.owner() is array:
            return 0, self.size
        start, stop = _addresses_of(array)
        return max(start - self.address, 0), min(stop - self.address, self.size)

    def twin_of(self, array: Any) -> Any:
        """The same view of the device's copy."""
        if not (self.owner and self.owner() is array and array.flags.c_contiguous):
            pointer = self._memory.data + (_address_of(array) - self.address)
            strides = None if array.flags.c_contiguous else array.strides
            return cp.ndarray(array.shape, array.dtype, pointer, strides)
        if self._latest.shape != array.shape or self._latest.dtype != array.dtype:
            self._latest = cp.ndarray(array.shape, array.dtype, self._memory.data)
        return self._latest

    def on_device(self, start: int, stop: int) -> Any:
        return cp.ndarray((stop - start,), np.uint8, self._memory.data + start)

    def on_host(self, start: int, stop: int) -> Any:
        """By address, since the owner may be read-only, or have its axes in any order."""
        place = {"data": (self.address + start, False), "shape": (stop - start,), "typestr": "|u1"}
        return np.asarray(types.SimpleNamespace(__array_interface__=place))

    def send(self, start: int, stop: int) -> None:
        if self.stale_on_device and (spans := _spans_within(self.stale_on_device, start, stop)):
            upload_all([(self.on_host(*span), self.on_device(*span)) for span in spans])
            self.stale_on_device = _spans_without(self.stale_on_device, start, stop)

    def bring_back(self, start: int, stop: int) -> None:
        if len(self.stale_on_host) > _MOST_SPANS:
            start, stop = 0, self.size
        if self.stale_on_host and (spans := _spans_within(self.stale_on_host, start, stop)):
            download_all([(self.on_host(*span), self.on_device(*span)) for span in spans])
            self.stale_on_host = _spans_without(self.stale_on_host, start, stop)

    def changed_on_device(self, start: int, stop: int) -> None:
        if self.stale_on_device:
            self.stale_on_device = _spans_without(self.stale_on_device, start, stop)
        self.stale_on_host = _spans_with(self.stale_on_host, start, stop)

    def changed_on_host(self, start: int, stop: int) -> None:
        """Its bytes there are up to date."""
        self.stale_on_device = _spans_with(self.stale_on_device, start, stop)

    def poison(self) -> None:
        """So that a transfer that was missed cannot give the right answer by luck."""
        if self.poisons:
            for span in self.stale_on_host:
                self.on_host(*span).fill(_POISON)
            for span in self.stale_on_device:
                self.on_device(*span).fill(_POISON)


class DeviceCopies:
    def __init__(self) -> None:
        self.mirrors: dict[int, Mirror] = {}  # by the id of the array that owns the memory
        self._poisons = bool(os.environ.get("GPUBENCH_POISON"))

    def mirror_for(self, array: Any) -> Mirror:
        """That of memory which the table cannot keep is good for one island's reading."""
        if (mirror := self.mirrors.get(id(array))) is not None:
            return mirror
        if (owner := _owner_of(array)) is None:
            start, stop = _addresses_of(array)
            return Mirror(start, stop - start, self._poisons)
        if (mirror := self.mirrors.get(id(owner))) is not None:
            return mirror
        return self._kept(owner, Mirror(_address_of(owner), owner.nbytes, self._poisons))

    def can_keep(self, array: Any) -> bool:
        return _owner_of(array) is not None

    def bytes_to_mirror(self, array: Any) -> int:
        if id(array) in self.mirrors:
            return 0
        if (owner := _owner_of(array)) is None:
            start, stop = _addresses_of(array)
            return stop - start
        return 0 if id(owner) in self.mirrors else int(owner.nbytes)

    def adopt(self, computed: Any) -> Any:
        """A new host array, which gets its values only if they are asked for."""
        if computed.flags.f_contiguous and not computed.flags.c_contiguous:
            return self.adopt(computed.T).T
        # By `str`, since CuPy sometimes says `longlong` where NumPy says `int64`.
        array = np.empty(computed.shape, computed.dtype.str)
        self._kept(array, Mirror(_address_of(array), array.nbytes, self._poisons, computed))
        return array

    def is_newer_on_device(self, array: Any) -> bool:
        mirrors = (mirror for _, mirror in self._under(array))
        return any(_spans_within(each.stale_on_host, *each.span_of(array)) for each in mirrors)

    def _kept(self, owner: Any, mirror: Mirror) -> Mirror:
        mirrors, key = self.mirrors, id(owner)
        mirror.owner = weakref.ref(owner, lambda _: mirrors.pop(key, None))
        mirrors[key] = mirror
        return mirror

    def for_host(self, array: Any, changes: bool) -> None:
        """Before host code reads the array, or `changes` it."""
        for owner, mirror in self._under(array):
            start, stop = mirror.span_of(array)
            is_all = stop - start == mirror.size or len(mirror.stale_on_device) > _MOST_SPANS
            if changes and is_all:
                self._drop(owner, mirror)
            elif start < stop:
                mirror.bring_back(start, stop)
                if changes:
                    mirror.changed_on_host(start, stop)
                    mirror.poison()

    def for_value(self, value: Any, changes: bool) -> None:
        """The same for all the arrays that any value leads to."""
        arrays: list[Any] = []
        try:
            arrays_reached(value, arrays)
        except Opaque:
            self.clear()
        for array in arrays:
            self.for_host(array, changes)

    def clear(self) -> None:
        """Before host code that may do anything."""
        for owner, mirror in self._under(None):
            self._drop(owner, mirror)

    def _drop(self, owner: Any, mirror: Mirror) -> None:
        mirror.bring_back(0, mirror.size)
        del self.mirrors[id(owner)]
        mirror.owner = None  # NumPy would not resize an array that has a weak reference

    def _under(self, array: Any) -> Iterator[tuple[Any, Mirror]]:
        """The mirrors that it may share memory with, each with its owner, which is kept alive."""
        if array is not None and (owner := _owner_of(array)) is not None:
            mirrors = [self.mirrors[id(owner)]] if id(owner) in self.mirrors else []
        else:
            mirrors = list(self.mirrors.values())
        return ((owner, each) for each in mirrors if (owner := each.owner()) is not None)
