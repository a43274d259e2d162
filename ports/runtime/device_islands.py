"""Runs one island on the device's copies of its arrays. All of it happens, or none of it does."""

import signal
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.device_copies import DeviceCopies, Mirror, _spans_within
from ports.runtime.kernel_device import Plan, _slices_of, converted, run_on_device
from ports.runtime.kernel_guards import require, require_separate
from ports.runtime.like_numpy import computing_like_numpy
from ports.runtime.room import DeviceRoom, predicted_bytes

copies_in_use: ContextVar[DeviceCopies] = ContextVar("copies_in_use")
# Threads and signal handlers from these never look at the program's arrays.
_BYSTANDERS = ("tqdm.", "ipykernel.", "IPython.", "debugpy.", "_pydev", "pytest_timeout")
_OWN_THREADS = ("gpu-copy", "gpu-slab", "gpubench-", "warming a port")
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGQUIT", "SIGXCPU")


def run_island(
    function: Callable[..., Any],
    args: Sequence[Any],
    changed: Sequence[Any],
    plan: Callable[..., Plan],
) -> Any:
    """What it changes and returns stays on the device, and nothing waits for its kernels."""
    copies = copies_in_use.get()
    if not copies.mirrors and _is_watched():
        return run_on_device(function, args, changed, plan)
    require_separate(changed, args)
    for value in args:
        if type(value) is not np.ndarray:  # the island's host side reads it, and may write it
            copies.for_value(value, changes=True)
        elif value.base is not None and not copies.can_keep(value):
            copies.for_host(value, changes=False)  # it may yet be a view, as from `as_strided`
    if all(map(copies.can_keep, changed)):
        island = _Island(copies, args, changed, plan(*args))
        with DeviceRoom() as room, computing_like_numpy():
            if island.peak_bytes() <= room:
                return island.run(function)
    copies.clear()
    return run_on_device(function, args, changed, plan)  # which may take the rows in slabs


def bring_all_back() -> None:
    copies_in_use.get().clear()


def brought_back(array: Any) -> Any:
    copies_in_use.get().for_host(array, changes=False)
    return array


def _is_watched() -> bool:
    """Whether the program's code may look at an array at any time. Only host code that has had
    every array brought back can start a thread or set a handler."""
    for thread in threading.enumerate():
        made_by = (type(thread).__module__, _module_of(getattr(thread, "_target", None)))
        is_ours = thread is threading.current_thread() or thread.name.startswith(_OWN_THREADS)
        if not (is_ours or any(module.startswith(_BYSTANDERS) for module in made_by)):
            return True
    handlers = (signal.getsignal(getattr(signal, name)) for name in _SIGNALS)
    own = (each for each in handlers if callable(each) and each is not signal.default_int_handler)
    return any(not _module_of(handler).startswith(_BYSTANDERS) for handler in own)


def _module_of(function: Any) -> str:
    return str(getattr(function, "__module__", ""))


class _Write:
    """The bytes of a mirror that an island may change, and the way to take that back."""

    def __init__(self, mirror: Mirror, span: tuple[int, int], scatter: Any) -> None:
        self.mirror, self.span, self._scatter = mirror, span, scatter
        self._stale = mirror.stale_on_host, mirror.stale_on_device
        is_only_copy = bool(_spans_within(mirror.stale_on_host, *span))
        self._saved = mirror.on_device(*span).copy() if is_only_copy else None

    def commit(self) -> None:
        if self._scatter:
            view, packed = self._scatter
            view[...] = packed
        self.mirror.changed_on_device(*self.span)

    def undo(self) -> None:
        self.mirror.stale_on_host, self.mirror.stale_on_device = self._stale
        if self._saved is not None:
            self.mirror.on_device(*self.span)[...] = self._saved

    def forget_device(self) -> None:
        if self._saved is None:
            self.mirror.changed_on_host(*self.span)


class _Island:
    def __init__(
        self, copies: DeviceCopies, args: Sequence[Any], changed: Sequence[Any], plan: Plan
    ) -> None:
        self._copies, self._args, self._plan = copies, args, plan
        self._arrays = {id(value): value for value in args if type(value) is np.ndarray}
        self._changed = {id(array) for array in changed}

    def peak_bytes(self) -> int:
        """With the new mirrors, the packed copies of views, and what is saved for an undo."""
        beside = 0
        for key, array in self._arrays.items():
            beside += self._copies.bytes_to_mirror(array)
            beside += 0 if array.flags.c_contiguous else array.nbytes
            if key in self._changed:
                beside += self._rows(array, self._plan.written).nbytes
        return predicted_bytes(self._plan.extra_bytes, beside)

    def run(self, function: Callable[..., Any]) -> Any:
        require(all(a.flags.aligned for a in self._arrays.values()), "an array is not aligned")
        mirrors = {key: self._copies.mirror_for(array) for key, array in self._arrays.items()}
        twins, scatters = {}, {}
        for key, array in self._arrays.items():
            if (used := self._used(array)) is not None:
                mirrors[key].send(*mirrors[key].span_of(used))
        for key, array in self._arrays.items():
            twins[key] = view = mirrors[key].twin_of(array)
            if not array.flags.c_contiguous:  # kernels take packed arrays
                twins[key] = view.copy()
                scatters[key] = view, twins[key]
        writes = []
        for key in self._changed:
            span = mirrors[key].span_of(self._rows(self._arrays[key], self._plan.written))
            writes.append(_Write(mirrors[key], span, scatters.get(key)))
        try:
            result = function(*[twins.get(id(value), value) for value in self._args])
            result = converted(
                result,
                cp.ndarray,
                partial(self._adopted, {id(twins[key]): a for key, a in self._arrays.items()}),
            )
            for write in writes:
                write.commit()
        except BaseException:
            for write in writes:
                write.undo()
            for write in writes:
                write.forget_device()
            raise
        for write in writes:
            write.mirror.poison()
        return result

    def _used(self, array: Any) -> Any:
        """The part whose old values are needed, by the kernels or because they come back too."""
        if sum(value is array for value in self._args) > 1 or not array.flags.c_contiguous:
            return array
        if not any(each is array for each in self._plan.unread):
            return self._rows(array, self._plan.used)
        fills_rows = len(_slices_of(array, self._plan.written)) < 2
        return None if fills_rows else self._rows(array, self._plan.written)

    def _rows(self, array: Any, parts: Sequence[Any]) -> Any:
        rows = _slices_of(array, parts)[:1] if parts and array.flags.c_contiguous else ()
        return array[rows] if rows else array

    def _adopted(self, known: dict[int, Any], value: Any) -> Any:
        """An array that is an argument, or is returned twice, stays one object."""
        if id(value) not in known:
            is_own = value.base is None and value.flags.c_contiguous
            known[id(value)] = self._copies.adopt(value if is_own else value.copy())
        return known[id(value)]
