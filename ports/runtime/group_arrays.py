"""Arrays on a device that CuPy does not reach. Library calls on them run on the host.

An array is sent when a kernel first uses it, and brought back when host code first reads it.
"""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ports.runtime.group_device import GroupDevice
from ports.runtime.kernel_device import Plan, _slices_of, converted
from ports.runtime.kernel_guards import PartlyRun, require, require_separate


class DeviceBlock:
    """The elements of an array and of its views. The host's copy is replaced, never written."""

    def __init__(self, device: Any, shape: Any, dtype: Any, on_host: Any = None) -> None:
        self.device, self.on_host = device, on_host
        self.layout = np.empty(shape, dtype)  # never touched: its views only tell places
        self._buffer: Any = None

    def buffer(self) -> Any:
        if self._buffer is None:
            self._buffer = self.device.allocate(max(self.layout.nbytes, 16), self.layout.dtype)
            if self.layout.size and self.on_host is not None:
                with self.device.logged("h2d", size=self.layout.nbytes):
                    self.device.send(self.on_host, self._buffer)
            elif self.layout.size and self.device.poisons:
                poison = np.frombuffer(b"\xff" * self.layout.itemsize, self.layout.dtype)[0]
                self.device.fill(self._buffer, 0, self.layout.nbytes, poison)
        return self._buffer

    def buffer_to_write(self) -> Any:
        buffer, self.on_host = self.buffer(), None
        return buffer


class GroupArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, block: DeviceBlock, layout: Any = None) -> None:
        self.block, self.layout = block, block.layout if layout is None else layout
        self.shape, self.dtype, self.ndim = self.layout.shape, self.layout.dtype, self.layout.ndim
        self.is_whole = layout is None or (
            layout.size == block.layout.size and layout.flags.c_contiguous
        )

    @property
    def offset(self) -> int:
        """In bytes."""
        return 0 if self.is_whole else self.layout.ctypes.data - self.block.layout.ctypes.data

    def to_read(self) -> Any:
        """The buffer that a kernel takes."""
        return (self if self.is_whole else self.copy()).block.buffer()

    def to_write(self) -> Any:
        is_start = self.is_whole or (self.layout.flags.c_contiguous and not self.offset)
        require(is_start, "a kernel would write to a view")
        return self.block.buffer_to_write()

    def __len__(self) -> int:
        return len(self.layout)

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.get())

    def __getitem__(self, picks: Any) -> Any:
        picks = picks if isinstance(picks, tuple) else (picks,)
        if any(isinstance(pick, GroupArray) for pick in picks):
            return self.block.device.on_host(np.ndarray.__getitem__)(self, picks)
        return GroupArray(self.block, self.layout[(*picks, ...)])

    def __setitem__(self, picks: Any, value: Any) -> None:
        part, block = self[picks], self.block
        require(part.block is block, "host code assigns through an array of indices")
        if not part.ndim:
            number = np.array(value, self.dtype)[()]
            block.device.fill(block.buffer_to_write(), part.offset, number.nbytes, number)
        elif part.layout.size:
            changed = GroupArray(block).get().copy()
            part._view_of(changed)[...] = value
            block.on_host, block._buffer = changed, None

    def transpose(self, axes: Any) -> Any:
        return GroupArray(self.block, self.layout.transpose(axes))

    def reshape(self, shape: Any) -> Any:
        packed = self if self.layout.flags.c_contiguous else self.copy()
        return GroupArray(packed.block, packed.layout.reshape(shape))

    def copy(self) -> Any:
        device = self.block.device
        if self.block._buffer is None or not self.layout.size:
            return device.asarray(np.array(self.get(), order="C"))
        return device.packed(self)

    def __matmul__(self, other: Any) -> Any:
        return self.block.device.multiply(self, self.block.device.asarray(other))

    def get(self) -> Any:
        """Its values, to be read only."""
        block = self.block
        if block.on_host is None:
            if not (self.is_whole or self.ndim):
                return self.copy_to(np.empty((), self.dtype))
            block.on_host = GroupArray(block).copy_to(np.empty_like(block.layout))
        values = block.on_host = np.asarray(block.on_host, order="C")
        (view := self._view_of(values)).flags.writeable = False
        return view

    def _view_of(self, values: Any) -> Any:
        if not self.layout.size:
            return np.empty_like(self.layout)
        return np.ndarray(self.shape, self.dtype, values, self.offset, self.layout.strides)

    def copy_to(self, target: Any) -> Any:
        block = self.block
        if block.on_host is not None:
            target[...] = self.get()
        elif not self.layout.flags.c_contiguous:
            self.copy().copy_to(target)
        elif target.size:
            with block.device.logged("d2h", size=target.nbytes):
                block.device.fetch(target, block.buffer(), self.offset)
        return target

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.get(), dtype) if copy else np.asarray(self.get(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self.block.device.on_host(getattr(ufunc, method))(*inputs, **options)

    def __getattr__(self, name: str) -> Any:
        """Such as `tolist`, from its values."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.layout if name in ("size", "nbytes") else self.get(), name)


class ArrayDevice(GroupDevice):
    """It also stands for the array library in host code."""

    ndarray, poisons = GroupArray, False

    def allocate(self, size: int, dtype: Any) -> Any:
        raise NotImplementedError

    def send(self, source: Any, buffer: Any) -> None:
        """`source` may have any strides. The device gets it in C order."""
        raise NotImplementedError

    def fetch(self, target: Any, buffer: Any, offset: int) -> None:
        raise NotImplementedError

    def fill(self, buffer: Any, offset: int, size: int, number: Any) -> None:
        raise NotImplementedError

    def packed(self, view: GroupArray) -> Any:
        return self.asarray(np.array(view.get(), order="C"))

    def multiply(self, left: GroupArray, right: GroupArray) -> Any:
        return self.on_host(np.matmul)(left, right)

    def empty(self, shape: Any, dtype: Any) -> GroupArray:
        return GroupArray(DeviceBlock(self, shape, dtype))

    def full(self, shape: Any, value: Any, dtype: Any) -> GroupArray:
        array = self.empty(shape, dtype)
        if size := array.layout.nbytes:
            self.fill(array.block.buffer(), 0, size, np.array(value, dtype)[()])
        return array

    def zeros(self, shape: Any, dtype: Any) -> GroupArray:
        return self.full(shape, 0, dtype)

    def asarray(self, values: Any) -> GroupArray:
        if isinstance(values, GroupArray):
            return values
        values = np.asarray(values)
        return GroupArray(DeviceBlock(self, values.shape, values.dtype, values))

    def ascontiguousarray(self, values: Any, dtype: Any = None) -> GroupArray:
        array = self.asarray(values)
        if dtype and array.dtype != dtype:
            return self.asarray(array.get().astype(dtype))
        return array if array.is_whole else array.copy()

    def concatenate(self, arrays: Sequence[Any]) -> Any:
        return self.on_host(np.concatenate)(arrays)

    def on_host(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of NumPy's or SciPy's, for these arrays."""

        def call(*args: Any, **options: Any) -> Any:
            args, options = converted((args, options), GroupArray, GroupArray.get)
            with self.logged("host", getattr(function, "__name__", "a library")):
                return converted(function(*args, **options), np.ndarray, self.asarray)

        return call

    def arguments(self, args: Sequence[Any], kinds: str) -> Sequence[Any]:
        return [passed(value) for passed, value in zip(_passing(kinds), args, strict=True)]

    def run(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        changed: Sequence[Any],
        plan: Callable[..., Plan],
    ) -> Any:
        """The caller's arrays are written only once the whole function has succeeded."""
        require_separate(changed, args)
        self.open()
        self.poisons, planned = bool(os.environ.get("GPUBENCH_POISON")), plan(*args)
        arrays = [value for value in args if isinstance(value, np.ndarray)]
        twins = {id(array): self.asarray(array) for array in arrays}
        for array in planned.unread:
            if sum(array is other for other in arrays) == 1:
                twins[id(array)] = self.empty(array.shape, array.dtype)
        result = function(*(twins.get(id(value), value) for value in args))
        known = {id(twins[id(array)]): array for array in arrays}
        result = converted(result, GroupArray, functools.partial(_returned, known))
        writes = []
        for array in changed:
            box, twin = _slices_of(array, planned.written), twins[id(array)]
            part = twin[box] if twin[box].layout.flags.c_contiguous else twin[box].copy()
            writes.append((part, array[box] if box else array))
        self.finish()  # a failed kernel is reported here at the latest
        try:
            for part, target in writes:
                part.copy_to(target)
        except Exception as error:
            raise PartlyRun("a copy from the GPU failed, so arrays may be half updated") from error
        return result


@functools.cache
def _passing(kinds: str) -> list[Callable[[Any], Any]]:
    arrays = {"in": GroupArray.to_read, "out": GroupArray.to_write}
    return [arrays.get(kind) or np.dtype(kind).type for kind in kinds.split()]


def _returned(known: dict[int, Any], array: GroupArray) -> Any:
    """An array that is an argument, or is returned twice, stays one object."""
    if id(array) not in known:
        known[id(array)] = array.copy_to(np.empty(array.shape, array.dtype))
    return known[id(array)]
