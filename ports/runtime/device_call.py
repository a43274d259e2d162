"""One call of a CuPy port: all of it happens, or none of it does."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cupy as cp
import cupyx
import numpy as np

from ports.runtime.fallback import Fallback
from ports.runtime.guards import _plain_function, admit
from ports.runtime.numpy_version import require_numpy
from ports.runtime.room import DeviceRoom, predicted_bytes, require_room
from ports.runtime.subnormals import keeping_subnormals
from ports.runtime.twins import DeviceTwins


class DeviceCall:
    """Any error inside the `with` block becomes `Fallback`, with the program as it was before.

    The original then takes the call, and raises whatever it really raises.
    """

    def __init__(self, name: str, numpy: str = ">=2.0") -> None:
        require_numpy(numpy)
        self._name = name
        self._twins = DeviceTwins()
        self._printed = io.StringIO()
        self._contexts = ExitStack()
        self._room = 0  # bytes of device memory
        self._writing = False

    def __enter__(self) -> "DeviceCall":
        if {"raise", "call"} & set(np.geterr().values()):
            raise Fallback("NumPy is set to trap floating-point errors, which a GPU cannot do")
        self._claim_device()
        self._contexts.enter_context(_nvtx_range(self._name))
        self._contexts.enter_context(cupyx.errstate(linalg="raise"))  # else it just gives NaN
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        twins, self._twins = self._twins, DeviceTwins()  # the port's closures may outlive the call
        self._contexts.close()
        if isinstance(error, Exception) and not self._writing:
            twins.rewind()
            if not isinstance(error, Fallback):
                raise Fallback(f"{kind.__name__}: {error}") from error

    def _claim_device(self) -> None:
        self._room = self._contexts.enter_context(DeviceRoom())
        self._contexts.enter_context(keeping_subnormals())

    def expect(self, kind: Any, *values: Any) -> None:
        """Check values that stay on the host."""
        for value in values:
            admit(self._twins, value, kind)

    def needs(self, peak_bytes: Callable[[], float]) -> None:
        """Fall back now, before anything is sent, if the call will not fit on the device."""
        require_room(predicted_bytes(peak_bytes), self._room)

    def send(self, value: Any, expected: Any) -> Any:
        """Check an input, and give its twin on the device."""
        with _nvtx_range("send"):
            return admit(self._twins, value, expected)

    def draws_from(self, module: Any) -> None:
        self._twins.random_source(module)

    def assigns_globals(self, function: Any, values: Callable[[], dict[str, Any]]) -> None:
        """On finishing, `values()` are stored in the module of one of the program's functions."""
        self._twins.later_edits.append((_plain_function(function).__globals__.update, values))

    def print(self, *values: Any, flush: bool = False, **options: Any) -> None:
        """The text is held until the call has succeeded."""
        print(*values, file=self._printed, **options)

    def finish(self, result: Any, order: str = "K") -> Any:
        """Update the inputs, and give the result as the original would.

        `order` is NumPy's memory order for the result, or a letter for each item of a tuple.
        """
        cp.cuda.get_current_stream().synchronize()  # a failed kernel is reported here at the latest
        with _nvtx_range("bring back"):
            result, writes = self._twins.bring_back(result, order)
            self._writing = True
            for write in writes:
                write()
        if text := self._printed.getvalue():
            sys.stdout.write(text)
        return result


@contextmanager
def _nvtx_range(name: str) -> Iterator[None]:
    """CuPy has NVTX built in, and its calls do nothing unless a tracer is attached."""
    cp.cuda.nvtx.RangePush(name)
    try:
        yield
    finally:
        cp.cuda.nvtx.RangePop()
