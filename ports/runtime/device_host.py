"""Runs the host code of a GPU port, whose arrays stay on the device from one island to the next.

Before each statement that could reach an array, host code says what the statement uses:

    port.uses(reads=lambda: (print, step, u[0, 0]))
    print(step, u[0, 0])

Only that is brought back, here one element. However the region ends, everything is.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cupy as cp

from ports.runtime.batches import Batches
from ports.runtime.device_copies import DeviceCopies
from ports.runtime.device_islands import copies_in_use
from ports.runtime.islands import HostCode
from ports.runtime.reach import (
    _SCALARS,
    Opaque,
    arrays_reached,
    ends_quietly,
    found_by,
    peeked,
    read_in_steps,
)

_Operands = Callable[[], Any] | None


class _Uses(NamedTuple):
    reads: _Operands
    changes: _Operands
    moves: _Operands
    sets: _Operands

    def add_arrays(self, read: list[Any], changed: list[Any]) -> None:
        for operand in peeked(self.reads) if self.reads else ():
            _add(operand, read, read)
        for operand in peeked(self.changes) if self.changes else ():
            _add(operand, changed, read)
        for operand in peeked(self.moves) if self.moves else ():
            _add(operand, None, read)
        for target, *values in peeked(self.sets) if self.sets else ():
            copies_values = found_by(target).is_part
            _add(target, changed if copies_values else None, read)
            for value in values:
                _add(value, read if copies_values else None, read)


def _add(operand: Any, reached: list[Any] | None, read: list[Any]) -> None:
    """To `reached`, the arrays in it, unless it is only moved; to `read`, those on the way."""
    if type(operand) in _SCALARS:
        return
    found = found_by(operand)
    if reached is not None:
        arrays_reached(found.value, reached)
    elif not found.is_safe:
        raise Opaque
    for each in found.read:
        arrays_reached(each, read)


class DeviceHostCode(HostCode):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._copies, self._thread = DeviceCopies(), threading.get_ident()
        # What the running statement uses, if it calls a helper on the way. None for anything.
        self._statement: tuple[_Uses, list[Any], list[Any]] | None = None

    def run(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        cp.cuda.nvtx.RangePush(self._holder.__name__.removeprefix("host_"))
        around = copies_in_use.set(self._copies)
        try:
            return super().run(names, values)
        finally:
            self._thread, self._statement = 0, None
            try:
                self._copies.clear()
            finally:
                self._copies.clear()  # what a Ctrl-C has left
                copies_in_use.reset(around)
                cp.cuda.nvtx.RangePop()

    def island(self, name: str, /, *args: Any, **options: Any) -> Any:
        cp.cuda.nvtx.RangePush(name)
        try:
            return super().island(name, *args, **options)
        finally:
            cp.cuda.nvtx.RangePop()

    def uses(
        self,
        reads: _Operands = None,
        changes: _Operands = None,
        moves: _Operands = None,
        sets: _Operands = None,
        calls_helper: bool = False,
    ) -> bool:
        """`moves` are only passed on. `sets` are targets, each with the values assigned to it."""
        if self._copies.mirrors or calls_helper:
            statement = self._bring_back(_Uses(reads, changes, moves, sets), [], [])
            self._statement = statement if calls_helper else None
        return True

    def uses_anything(self) -> bool:
        self._statement = None
        self._copies.clear()
        return True

    def _bring_back(
        self, uses: _Uses, read: list[Any], changed: list[Any]
    ) -> tuple[_Uses, list[Any], list[Any]] | None:
        try:
            uses.add_arrays(read, changed)
        except Exception:  # the statement will raise it too, or will not get that far
            self._copies.clear()
            return None
        for arrays, changes in (changed, True), (read, False):
            for array in arrays:
                self._copies.for_host(array, changes)
        return uses, read, changed

    def _reach(self, value: Any, changes: bool = False) -> None:
        if self._copies.mirrors:
            self._copies.for_value(value, changes)

    def outlined(self, callee: Any, then: str = "") -> Any:
        """`then` is what the rest of the statement does with the result, as `uses` calls it."""
        if threading.get_ident() != self._thread:  # in a generator that has got away
            return callee
        copy = super().outlined(callee)
        if copy is callee:
            copy = functools.partial(self._call_anything, callee)
        statement = None if then == "anything" else self._statement
        return functools.partial(self._call_helper, copy, then, statement) if then else copy

    def _call_anything(self, function: Any, /, *args: Any, **options: Any) -> Any:
        self._copies.clear()
        return function(*args, **options)

    def _call_helper(self, copy: Any, then: str, statement: Any, /, *args: Any, **kw: Any) -> Any:
        """Its islands may have changed operands that were evaluated before it, or rebound them."""
        try:
            result = copy(*args, **kw)
        except BaseException:
            self.uses_anything()  # a library may stand between it and the host code
            raise
        self._statement = statement and self._bring_back(*statement)
        if self._statement is None:
            self._copies.clear()
        elif then != "moves":
            _, read, changed = self._statement
            try:
                arrays_reached(result, changed if then == "changes" else read)
            except Opaque:
                self.uses_anything()
            self._reach(result, then == "changes")
        return result

    def unpacked(self, value: Any, target: str = "flat") -> Any:
        if target != "flat" or type(value) not in (tuple, list):
            self._reach(value)
        return value

    def each(self, iterable: Any, target: str = "") -> Any:
        """The loop's `target` is a name, or else "flat" or "nested" names, or "anything"."""
        read = list(read_in_steps(iterable._iterable if type(iterable) is Batches else iterable))
        return self._steps(iterable, read, target) if read or target else iterable

    def _steps(self, iterable: Any, read: list[Any], target: str) -> Iterator[Any]:
        self._reach(read)
        for item in iterable:
            if target == "anything":
                self.uses_anything()
            yield self.unpacked(item, target) if target else item
            self._reach(read)

    def managed(self, manager: Any) -> Any:
        is_manager = hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")
        return _Managed(manager, self) if is_manager and not ends_quietly(manager) else manager


class _Managed:
    def __init__(self, manager: Any, host: DeviceHostCode) -> None:
        self._manager, self._host = manager, host

    def __enter__(self) -> Any:
        self._host.uses_anything()
        return self._manager.__enter__()

    def __exit__(self, *error: Any) -> Any:
        self._host.uses_anything()
        return self._manager.__exit__(*error)
