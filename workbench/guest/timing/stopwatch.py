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
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from .. import cuda_driver as cuda
from .. import replay, sandbox
from ..messages import timing as messages
from ..messages.timing import Sample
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
    "wgpu",
    "cudf",
    "cuml",
)


class Side:
    def __init__(self, paths: tuple[Path, ...], project: str) -> None:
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

    def run(self, call: Any, returned: Callable[[], None] = lambda: None) -> Sample:
        raised = None
        fell_back: list[str] = []
        contexts = cuda.active_contexts()
        cuda.synchronize(contexts)
        with sandbox.contained():
            cpu_start, start = time.process_time(), time.perf_counter()
            try:
                result = _finished(self._answer(call, fell_back))
            except Exception as error:  # the original may raise too, which takes time as well
                result, raised = None, f"{type(error).__name__}: {error}"
            returned_at = time.perf_counter()
            returned()
            cuda.synchronize(contexts)
            end, cpu_end = time.perf_counter(), time.process_time()
        del result  # only now, since freeing it is the caller's cost
        reason = fell_back[0] if fell_back else None
        return Sample(end - start, end - returned_at, cpu_end - cpu_start, raised, reason)

    def _answer(self, call: Any, fell_back: list[str]) -> object:
        if self.port is not None:
            try:
                return call.run_port(self.port)
            except replay.FellBack as reason:
                fell_back.append(str(reason))
                if isinstance(reason, replay.RanInPython):
                    return None
        return call.run_original()


_sides: list[Side] = []


def current_side() -> Side:
    return _sides[-1]


@messages.start.handler
def start(setup: messages.Setup) -> messages.Started:
    """An accelerator changes the program's own imports, so for it and the original those count."""
    side, port = Side(setup.calls, str(setup.project)), setup.port
    _sides.append(side)
    is_added = port is not None and port.mode != "accelerator"
    if is_added:
        side.fresh_call(0)  # the program's own imports, which it pays with or without the port
    began = time.perf_counter()
    context_s: list[float] = []
    opening = threading.Thread(target=_open_gpu if setup.opens_gpu else None, args=(context_s,))
    opening.start()
    if port is not None:
        side.port = replay.load_port(port, side.project, side.paths[0])
    if not is_added:
        side.fresh_call(0)
    opening.join()
    return messages.Started(time.perf_counter() - began, sum(context_s))


def _open_gpu(context_s: list[float]) -> None:
    with contextlib.suppress(OSError, cuda.DriverError):  # the port's first call then says why
        cuda.call("cuInit", 0)
        began = time.perf_counter()
        cuda.fetch("cuDevicePrimaryCtxRetain", ctypes.c_void_p, 0)
        context_s.append(time.perf_counter() - began)


@messages.repeat.handler
def repeat(index: int, seconds: float, at_most: int) -> list[Sample]:
    side, deadline = current_side(), time.perf_counter() + seconds
    samples = [side.run(side.fresh_call(index))]
    while len(samples) < at_most and time.perf_counter() < deadline:
        samples.append(side.run(side.fresh_call(index)))
    return samples


@messages.time_unseen.handler
def time_unseen(index: int, variant: int) -> Sample:
    side = current_side()
    return side.run(side.fresh_call(index, variant))


@messages.input_size.handler
def input_size(index: int) -> messages.InputSize:
    scope = current_side().fresh_call(index).scope
    return messages.InputSize(inputs.longest_extent(scope), inputs.input_bytes(scope))


@messages.time_resized.handler
def time_resized(index: int, factor: float) -> Sample:
    side = current_side()
    call = side.fresh_call(index)
    inputs.resize(call.scope, factor)
    input_bytes = inputs.input_bytes(call.scope)
    return replace(side.run(call), input_bytes=input_bytes)


def other_device() -> Any:
    """The `ports.runtime.group_device.GroupDevice` that the port has opened, if any."""
    port = current_side().port
    return next(iter(vars(port.module).get("opened_devices", ())), None) if port else None


@messages.loaded.handler
def loaded() -> messages.Loaded:
    versions = {
        name: str(getattr(sys.modules[name], "__version__", "unknown"))
        for name in LIBRARIES
        if name in sys.modules
    }
    return messages.Loaded(
        versions={"python": platform.python_version(), **versions},
        compiles=any(name in sys.modules for name in COMPILERS),
        has_context=bool(cuda.active_contexts()),
        other_device=(device.name, device.is_gpu) if (device := other_device()) else None,
    )


@messages.ask_port.handler
def ask_port(function: Literal["fallbacks", "observations"]) -> list[str]:
    return list(vars(current_side().port.module).get(function, list)())


def _finished(result: object) -> object:
    """Do the work that a lazy result has put off."""
    if isinstance(result, types.GeneratorType):
        return list(result)
    jax = sys.modules.get("jax")
    return jax.block_until_ready(result) if jax else result
