"""The worker that replays a port: every case in one process, so that stale state shows."""

from __future__ import annotations

import itertools
import types
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .. import cuda_driver, replay
from ..clocks import stepped_clocks
from ..messages import compare as messages
from ..messages.compare import Replay, Replayed
from ..messages.ports import PortFile
from .cases import load_case
from .edge_cases import bounded_memory
from .original import NOT_APPLICABLE
from .outcome import Array, ArrayStore, digest_of, save
from .output import is_log
from .poison import DeviceTraps
from .recording import RESULT, Recording
from .sharing import INPUT
from .tolerance import count_non_finite

GLANCED_ELEMENTS = 256
MAX_GLANCED_ITEMS = 64


@messages.run_port.handler
def run(request: Replay, port: PortFile) -> Replayed:
    return replayer(port, request).run(request)


def replayer(port: PortFile, request: Replay) -> PortReplayer:
    if not _replayers:
        stepped_clocks(request.project)  # before the port imports one by name
        _replayers.append(PortReplayer(replay.load_port(port, request.project, request.case.path)))
    return _replayers[0]


class PortReplayer:
    def __init__(self, port: replay.LoadedPort) -> None:
        self._port = port
        self._traps = DeviceTraps()
        self._fault: str | None = None
        self._last_inputs: dict[str, Array] = {}
        self._last_results: list[tuple[Array, str]] = []  # with their digests

    def run(self, request: Replay) -> Replayed:
        case, out = request.case, request.out
        if (call := load_case(case, request.project)) is None:
            return NOT_APPLICABLE
        if case.is_perturbed:
            self._reuse_last_arrays(call)
        recording = Recording(call, request, ArrayStore.beside(out))
        self._fault = None
        # A generated port takes for a size only what the original does.
        with bounded_memory(None if case.generated else case.variation):
            recording.run(lambda: self.call(call))
        save(recording.outcome(), out)
        report = recording.report()
        if case.variation == "nan":
            report = replace(report, non_finite=count_non_finite(recording.outcome()))
        if isinstance(recording.error, replay.FellBack):
            report = replace(report, raised=None, fell_back=str(recording.error))
            if not isinstance(recording.error, replay.RanInPython):
                self._check_untouched(recording)
        self._check_earlier_results(recording)
        return replace(report, fault=self._fault)

    def call(self, call: replay.Call) -> Any:
        self._traps.arm()
        result = call.run_port(self._port)
        if cuda_driver.already_loaded(cuda_driver.DRIVER):
            arrays = list(_arrays_in([result, *call.scope.values()], depth=3))
            glance = _glance(arrays)
            cuda_driver.synchronize(cuda_driver.active_contexts())
            if glance != _glance(arrays):
                self._fault = "it returned while the GPU was still writing its result"
        return result

    def _reuse_last_arrays(self, call: replay.Call) -> None:
        """New values in the same objects, which a cache that goes by identity would miss."""
        arrays = list(_arrays_in(list(call.scope.values()), depth=3))
        for name, old in self._last_inputs.items():
            new = call.scope.get(name)
            if type(new) is not np.ndarray or not (new.flags.writeable and old.flags.writeable):
                continue
            alike = (old.shape, old.dtype, old.strides) == (new.shape, new.dtype, new.strides)
            if alike and sum(np.may_share_memory(new, other) for other in arrays) == 1:
                old[...] = new
                call.scope[name] = old

    def _check_untouched(self, recording: Recording) -> None:
        outcome = recording.outcome()
        changed = filter(outcome.changed, outcome.after)
        touched = [path for path in changed if path != "exception" and not is_log(path)]
        touched += [f"the state of {name}" for name in recording.drew]
        if touched:
            self._fault = f"it changed {touched[0]} and then handed the call to the original"

    def _check_earlier_results(self, recording: Recording) -> None:
        """The program may still hold what the last call returned."""
        after, before = recording.after, recording.before
        results = {
            path: array
            for path, array in after.arrays.items()
            if path.startswith(RESULT)
            and not any(other.startswith(INPUT) for other in after.leaves[path].shares)
        }
        for old, digest in self._last_results:
            reused = any(np.may_share_memory(old, new) for new in results.values())
            if reused and digest_of(old) != digest:
                self._fault = "it overwrote the result of its last call, by reusing that memory"
        self._last_results = [(array, after.leaves[path].digest) for path, array in results.items()]
        self._last_inputs = {
            name: array
            for name, array in before.arrays.items()
            if name in recording.call.parameters and not before.leaves[name].shares
        }


_replayers: list[PortReplayer] = []  # the one port of this worker, once loaded


def _arrays_in(value: Any, depth: int) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield np.asarray(value)
    elif depth and not isinstance(value, (type, types.ModuleType)):
        items = value if isinstance(value, (list, tuple, dict)) else getattr(value, "__dict__", ())
        members = items.values() if isinstance(items, dict) else items
        for member in itertools.islice(members, MAX_GLANCED_ITEMS):
            yield from _arrays_in(member, depth - 1)


def _glance(arrays: list[Array]) -> list[bytes]:
    """A few elements of each, the last ones first, read in microseconds."""
    return [array.flat[:: -(array.size // GLANCED_ELEMENTS | 1)].tobytes() for array in arrays]
