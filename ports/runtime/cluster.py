"""A call whose slabs of rows are shared among the GPUs of a Dask cluster."""

import atexit
import os
import sys
import threading
import types
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import dask.config
import distributed

from ports.runtime.fallback import Fallback
from ports.runtime.like_numpy import on_device
from ports.runtime.slab_stream import SlabStream, _Slab
from ports.runtime.slabs import SlabOutcome, SlabWork
from ports.runtime.streaming import StreamedCall
from ports.runtime.twins import DeviceTwins

_CLUSTER_SLAB_BYTES = 128 << 20
_SLABS_PER_WORKER = 2  # in flight, so that one travels while another is computed


class ClusterCall(StreamedCall):
    """This process only cuts and joins, so it needs no GPU of its own."""

    def __init__(self, name: str, numpy: str = ">=2.0", **split: Any) -> None:
        super().__init__(name, numpy)
        self._stream, self._twins = _ClusterStream(**split), _ShippedTwins()

    def _claim_device(self) -> None:
        pass

    def run(self, function: Callable[..., Any], *arguments: Any, order: str = "K") -> Any:
        stream = self._stream
        if not stream.can_cut():
            raise Fallback("these arrays cannot be cut into slabs for the cluster")
        self._refuse_shared_rows()
        share = -(-stream.length // stream.slabs_in_flight())
        rows = min(_CLUSTER_SLAB_BYTES // stream.row_bytes, share)
        work = SlabWork(function, arguments, stream.row_results)
        return self._finish_slabs(stream.run(work, rows, order))


class _ClusterStream(SlabStream):
    def slabs_in_flight(self) -> int:
        workers = len(_cluster_client().nthreads())
        if not workers:
            raise Fallback("the Dask cluster has no workers")
        return workers * _SLABS_PER_WORKER

    def _map(self, work: SlabWork, slabs: list[_Slab]) -> Iterator[SlabOutcome]:
        client, limit = _cluster_client(), self.slabs_in_flight()
        task, module = _slab_task(), (__name__, Path(__file__).read_text(encoding="utf-8"))
        # As bytes, since neither the scheduler nor a new worker can import this module.
        (shared,) = client.scatter([(*module, cloudpickle.dumps(work))], hash=False)
        running: deque[tuple[Any, Any]] = deque()
        for inputs, keep, targets in slabs:
            sent = client.scatter(inputs, hash=False)
            running.append((client.submit(task, shared, sent, keep, pure=False), targets))
            if len(running) == limit:
                yield _gathered(*running.popleft())
        while running:
            yield _gathered(*running.popleft())


class _Shipped:
    """A host value that becomes a device value where it is unpickled."""

    def __init__(self, host: Any) -> None:
        self.host = host

    def __reduce__(self) -> tuple[Any, ...]:
        return on_device, (self.host,)


class _ShippedTwins(DeviceTwins):
    def array(self, host: Any, changed: bool, read: bool) -> Any:
        self.arrays[id(host)] = host
        return _Shipped(host)

    def sparse(self, host: Any) -> Any:
        return _Shipped(host)


def _slab_task() -> Callable[..., Any]:
    """A nested function, so that it is pickled whole and can load this module on a worker."""

    def run_slab(
        shared: tuple[str, str, bytes], inputs: list[Any], keep: slice
    ) -> tuple[Any, bytes]:
        name, source, pickled = shared
        with vars(sys).setdefault("_gpu_port_lock", threading.Lock()):
            if getattr(sys.modules.get(name), "_source", None) != source:
                module = sys.modules[name] = types.ModuleType(name)
                exec(compile(source, name, "exec"), vars(module))
                vars(module)["_source"] = source
        outcome = cloudpickle.loads(pickled).run(inputs, keep)
        rows, outcome.rows = outcome.rows, []  # Dask sends bare arrays without copying them
        return rows, cloudpickle.dumps(outcome)

    return run_slab


def _gathered(future: Any, targets: list[Any] | None) -> SlabOutcome:
    rows, pickled = future.result()
    outcome = cloudpickle.loads(pickled)
    outcome.rows = rows
    for target, part in zip(targets or (), rows, strict=False):
        target[...] = part.reshape(target.shape)
    return outcome


@cache
def _cluster_client() -> Any:
    """The scheduler that DASK_SCHEDULER_ADDRESS names, or else a worker for each local GPU."""
    if address := dask.config.get("scheduler-address", None):
        return distributed.Client(address, set_as_default=False)
    from dask_cuda import LocalCUDACluster

    # A new worker process would otherwise run the program's main file again.
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        with mock.patch.dict(os.environ):  # Dask sets its workers' variables in this process
            # With keys of its own, or any user of the machine could send it code to run.
            cluster = LocalCUDACluster(host="127.0.0.1", dashboard_address=None, security=True)
    finally:
        sys.modules["__main__"] = main
    atexit.register(cluster.close)
    return distributed.Client(cluster, set_as_default=False)
