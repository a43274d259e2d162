"""Time one side of a check, the original or a port, on fresh copies of the captured calls."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import os
import platform
import sys
import threading
import time
import types
from collections.abc import Callable
from typing import Any

from .. import cuda_driver as cuda
from .. import replay, sandbox
from . import inputs

HELD_INPUT_BYTES = 256 << 20
COMPILERS = ("numba", "jax", "torch", "cupy", "tensorflow")
LIBRARIES = (
    *COMPILERS,
    "numpy",
    "scipy",
    "pandas",
    "sklearn",
    "numba_cuda",
    "warp",
    "cudf",
    "cuml",
)


class Side:
    def __init__(self, paths: list[str], project: str) -> None:
        self.paths = paths
        self.project = project
        self.port: Any = None
        self._held: collections.deque[tuple[object, int]] = collections.deque()

    def fresh_call(self, index: int, variant: int | None = None) -> Any:
        """Earlier inputs stay alive, so that no cache can know these by id or address."""
        while sum(size for _, size in self._held) > HELD_INPUT_BYTES:
            self._held.popleft()
        call = replay.load_call(self.paths[index], self.project)
        size = sum(entry.stat().st_size for entry in os.scandir(self.paths[index]))
        self._held.append((list(call.scope.values()), size))
        if variant is not None:
            inputs.make_unseen(call.scope, list(call.parameters), variant)
        return call

    def run(self, call: Any, returned: Callable[[], None] = lambda: None) -> dict[str, Any]:
        """One call, until the device is idle, as a `workbench.check.timing.sides.Sample`."""
        sample: dict[str, Any] = {}
        contexts = cuda.active_contexts()
        cuda.synchronize(contexts)
        with sandbox.contained():
            cpu_start, start = time.process_time(), time.perf_counter()
            try:
                result = _finished(self._answer(call, sample))
            except Exception as error:  # the original may raise too, which takes time as well
                result, sample["raised"] = None, f"{type(error).__name__}: {error}"
            returned_at = time.perf_counter()
            returned()
            cuda.synchronize(contexts)
            end, cpu_end = time.perf_counter(), time.process_time()
        del result  # only now, since freeing it is the caller's cost
        return {
            **sample,
            "seconds": end - start,
            "wait_s": end - returned_at,
            "cpu_s": cpu_end - cpu_start,
        }

    def _answer(self, call: Any, sample: dict[str, Any]) -> object:
        if self.port is not None:
            try:
                return call.run_port(self.port)
            except replay.FellBack as reason:
                sample["fell_back"] = str(reason)
        return call.run_original()


_sides: list[Side] = []


def current_side() -> Side:
    return _sides[-1]


def start(port: dict[str, Any] | None, opens_gpu: bool = False, **where: Any) -> list[float]:
    """Make this worker the original's, or a port's.

    The GPU opens beside the import, as in a patched program. Returns the seconds for both, and for
    making the context alone. An accelerator changes the program's own imports, so for it and the
    original those count too.
    """
    side = Side(**where)
    _sides.append(side)
    is_added = port is not None and port["mode"] != "accelerator"
    if is_added:
        side.fresh_call(0)  # the program's own imports, which it pays with or without the port
    began = time.perf_counter()
    context_s: list[float] = []
    opening = threading.Thread(target=_open_gpu if opens_gpu else None, args=(context_s,))
    opening.start()
    if port is not None:
        side.port = replay.load_port(port, side.project, side.paths[0])
    if not is_added:
        side.fresh_call(0)
    opening.join()
    return [time.perf_counter() - began, sum(context_s)]


def _open_gpu(context_s: list[float]) -> None:
    with contextlib.suppress(OSError, cuda.DriverError):  # the port's first call then says why
        cuda.call("cuInit", 0)
        began = time.perf_counter()
        cuda.fetch("cuDevicePrimaryCtxRetain", ctypes.c_void_p, 0)
        context_s.append(time.perf_counter() - began)


def repeat(index: int, seconds: float, at_most: int) -> list[dict[str, Any]]:
    """Time a captured call at least once, and again while there is time."""
    side, deadline = current_side(), time.perf_counter() + seconds
    samples = [side.run(side.fresh_call(index))]
    while len(samples) < at_most and time.perf_counter() < deadline:
        samples.append(side.run(side.fresh_call(index)))
    return samples


def time_unseen(index: int, variant: int) -> dict[str, Any]:
    side = current_side()
    return side.run(side.fresh_call(index, variant))


def input_size(index: int) -> tuple[int | None, int]:
    """The call's longest extent, and the bytes of its arrays."""
    scope = current_side().fresh_call(index).scope
    return inputs.longest_extent(scope), inputs.input_bytes(scope)


def time_resized(index: int, factor: float) -> dict[str, Any]:
    side = current_side()
    call = side.fresh_call(index)
    inputs.resize(call.scope, factor)
    return {"input_bytes": inputs.input_bytes(call.scope), **side.run(call)}


def describe() -> dict[str, Any]:
    """What the calls so far have loaded, in the shape of `workbench.check.timing.sides.Loaded`."""
    versions = {
        name: str(getattr(sys.modules[name], "__version__", "unknown"))
        for name in LIBRARIES
        if name in sys.modules
    }
    return {
        "versions": {"python": platform.python_version(), **versions},
        "compiles": any(name in sys.modules for name in COMPILERS),
        "has_context": bool(cuda.active_contexts()),
    }


def ask_port(function: str) -> list[str]:
    """What a generated port says of itself, through its `fallbacks()` or `observations()`."""
    return list(vars(current_side().port.module).get(function, list)())


def _finished(result: object) -> object:
    """Do the work that a lazy result has put off."""
    if isinstance(result, types.GeneratorType):
        return list(result)
    jax = sys.modules.get("jax")
    return jax.block_until_ready(result) if jax else result
