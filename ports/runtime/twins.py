"""The device's copies of a call's inputs, and the way back from them.

The port works on twins alone. The program's own objects change only through the writes that
`bring_back` hands over.
"""

import operator
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.fallback import Fallback
from ports.runtime.like_numpy import _is_sparse, _with_items, as_scalar, on_device
from ports.runtime.rewind import rewinder
from ports.runtime.transfer import to_device, to_host

_OVERLAP_EFFORT: Any = 10_000  # for `np.shares_memory`, which raises if that is not enough


class DeviceTwins:
    def __init__(self) -> None:
        # Ways to store a value in the program, each with the way to get that value at the end.
        self.later_edits: list[tuple[Callable[[Any], Any], Callable[[], Any]]] = []
        # Both sides of a pair are held here, so their ids stay unique.
        self._twins: dict[int, Any] = {}  # by the id of the host's value
        self._hosts: dict[int, Any] = {}  # by the id of the twin
        self.arrays: dict[int, Any] = {}  # host arrays that have a twin
        self._unread: set[int] = set()
        self._changed: dict[int, Any] = {}
        self._as_sent: dict[int, tuple[Any, Any]] = {}  # twin containers, and what was in them
        self._appended: set[int] = set()
        self._rewinds: list[Callable[[], None]] = []
        self._host_memory: dict[int, tuple[Any, Any]] = {}  # device owner and host array
        self._views: Counter[int] = Counter()

    def array(self, host: Any, changed: bool, read: bool) -> Any:
        if changed:
            _refuse_unwritable(host)
            self._changed[id(host)] = host
        others = (self.arrays if changed else self._changed).values()
        _refuse_overlap(host, (other for other in others if other is not host))
        if id(host) not in self.arrays:
            order = "F" if host.flags.fnc else "C"
            twin = to_device(host) if read else cp.empty(host.shape, host.dtype, order)
            self.arrays[id(host)] = host
            self._host_memory[id(_memory_owner(twin))] = twin, host
            self._pair(host, twin)
            if not read:
                self._unread.add(id(host))
        elif read and id(host) in self._unread:
            self._twins[id(host)][...] = to_device(host)
        return self._twins[id(host)]

    def sparse(self, host: Any) -> Any:
        self.arrays[id(host)] = host.data  # so that it is checked for overlap too
        _refuse_overlap(host.data, self._changed.values())
        return (
            self._twins[id(host)] if id(host) in self._twins else self._pair(host, on_device(host))
        )

    def container(self, host: Any, twin: Any) -> Any:
        if id(host) in self._appended:
            raise Fallback("a list was passed twice")
        if id(host) not in self._twins:
            self._pair(host, twin)
            if not isinstance(twin, tuple):
                self._as_sent[id(twin)] = twin, twin.copy()
        return self._twins[id(host)]

    def appended(self, host: list[Any]) -> list[Any]:
        if id(host) in self._twins:
            raise Fallback("a list was passed twice")
        twin = self._pair(host, [])
        self._appended.add(id(host))
        self.later_edits.append((host.extend, twin.copy))
        return twin

    def instance(self, host: Any, methods: type, attributes: dict[str, Any]) -> Any:
        if id(host) not in self._twins:
            twin = self._pair(host, types.SimpleNamespace() if methods is object else methods())
            self._as_sent[id(twin)] = twin, {}
        twin = self._twins[id(host)]
        vars(twin).update(attributes)
        self._as_sent[id(twin)][1].update(attributes)
        return twin

    def random_source(self, source: Any) -> Any:
        self._rewinds.append(rewinder(source))
        return source

    def rewind(self) -> None:
        for restore in self._rewinds:
            restore()

    def bring_back(self, result: Any, order: str) -> tuple[Any, list[Callable[[], Any]]]:
        """The result on the host, and the writes that would bring the inputs up to date."""
        edits = list(self._edits())
        self._count_views([result, *(contents for _, contents in edits)], set(self._hosts))
        for item, layout in zip(result if len(order) > 1 else [result], order, strict=True):
            self._to_host(item, layout)
        writes: list[Callable[[], Any]] = [
            partial(to_host, self._twins[key], host) for key, host in self._changed.items()
        ]
        writes += [partial(write, self._to_host(contents)) for write, contents in edits]
        return self._to_host(result), writes

    def _pair(self, host: Any, twin: Any) -> Any:
        self._twins[id(host)], self._hosts[id(twin)] = twin, host
        return twin

    def _edits(self) -> Iterator[tuple[Callable[[Any], Any], Any]]:
        """What the port put into containers and objects, each with the way to store it."""
        for write, contents in self.later_edits:
            yield write, contents()
        for twin, sent in self._as_sent.values():
            host = self._hosts[id(twin)]
            if isinstance(twin, list):
                if not _same_items(twin, sent):
                    yield partial(operator.setitem, host, slice(None)), list(twin)
            elif isinstance(twin, dict):
                if list(twin) != list(sent) or not _same_items(twin.values(), sent.values()):
                    yield partial(_refill_dict, host), dict(twin)
            else:
                for name, value in vars(twin).items():
                    if name not in sent or value is not sent[name]:
                        yield partial(setattr, host, name), value

    def _count_views(self, value: Any, seen: set[int]) -> None:
        if id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, cp.ndarray) and value.ndim:
                self._views[id(_memory_owner(value))] += 1
            _with_items(value, lambda item: self._count_views(item, seen))

    def _to_host(self, value: Any, order: str = "K") -> Any:
        """The same twin always gives the same host value, so that identity is kept."""
        if id(value) in self._hosts:
            return self._hosts[id(value)]
        if isinstance(value, cp.ndarray):
            host = self._array_to_host(value, order) if value.ndim else as_scalar(value)
        elif _is_sparse(value, "cupyx.scipy"):
            host = value.get()
        elif (host := _with_items(value, self._to_host)) is value:
            if _may_hold_twins(value):
                raise Fallback(f"a {type(value).__name__} cannot be brought back from the device")
            return value
        self._pair(host, value)
        return host

    def _array_to_host(self, array: Any, order: Any) -> Any:
        """A view of an input, or of memory that other results view, is one on the host too."""
        owner = _memory_owner(array)
        if id(owner) not in self._host_memory:
            if self._views[id(owner)] < 2:
                out = None if order == "K" else np.empty(array.shape, array.dtype.str, order)
                return to_host(array, out)
            self._host_memory[id(owner)] = owner, to_host(owner)
        device, host = self._host_memory[id(owner)]
        if array is device:
            return host
        if not host.flags.forc or not (device.flags.c_contiguous or device.flags.f_contiguous):
            raise Fallback("a result is a view of an array that is not contiguous")
        offset = array.data.ptr - device.data.ptr if array.size else 0
        return np.ndarray(array.shape, array.dtype, host.ravel("A"), offset, array.strides)


def _refuse_unwritable(host: Any) -> None:
    if not host.flags.writeable or (0 in host.strides and not host.flags.forc):
        raise Fallback("an array that the port changes is read-only or repeats its memory")


def _refuse_overlap(host: Any, others: Iterable[Any]) -> None:
    if any(np.shares_memory(host, other, max_work=_OVERLAP_EFFORT) for other in others):
        raise Fallback("an array that the port changes overlaps another")


def _memory_owner(array: Any) -> Any:
    return array if array.base is None else array.base


def _may_hold_twins(value: Any) -> bool:
    is_lazy = isinstance(value, Iterator) and not hasattr(value, "closed")  # but not a file
    is_code = isinstance(value, (types.FunctionType, types.MethodType, partial))
    return is_lazy or is_code or type(value).__module__.startswith(("cupy", "cucim"))


def _same_items(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _refill_dict(host: dict[Any, Any], items: dict[Any, Any]) -> None:
    host.clear()
    host.update(items)
