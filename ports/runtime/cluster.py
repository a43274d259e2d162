"""A call whose slabs of rows are shared among the GPUs of a Dask cluster."""

import atexit
import os
import sys
import threading
import types
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import dask.config
import distributed
import numpy as np

from ports.runtime.fallback import Fallback
from ports.runtime.kernel_device import DeviceArguments, Plan
from ports.runtime.kernel_guards import require, require_separate
from ports.runtime.like_numpy import on_device
from ports.runtime.slab_stream import SlabStream, _Slab
from ports.runtime.slabs import SlabOutcome, SlabWork

_CLUSTER_SLAB_BYTES = 128 << 20
_SLABS_PER_WORKER = 2  # in flight, so that one travels while another is computed


def run_on_cluster(
    function: Callable[..., Any],
    args: Sequence[Any],
    changed: Sequence[Any],
    plan: Callable[..., Plan],
) -> Any:
    """This process only cuts and joins, so it needs no GPU of its own."""
    require_separate(changed, args)
    call = DeviceArguments(args, changed, plan(*args))
    split = call.plan.split
    cut = split.cut(call, stream := _ClusterStream(**split.split))
    require(stream.can_cut(), "these arrays cannot be cut into slabs for the cluster")
    shipped = [_Shipped(arg) if isinstance(arg, np.ndarray) else arg for arg in cut]
    share = -(-stream.length // stream.slabs_in_flight())
    rows = min(_CLUSTER_SLAB_BYTES // stream.row_bytes, share)
    result, writes = stream.run(stream.work(split.on_slab or function, shipped), rows)
    for write in writes:
        write()
    return result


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
        return on_device, (np.ascontiguousarray(self.host),)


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
