"""Switch on the RAPIDS accelerator modes, with plain device memory and their fallbacks logged."""

import logging
import os
import sys
import time
import traceback
from typing import Any

from ports.runtime.fallback_log import FallbackLog


def accelerate_pandas(log: FallbackLog) -> None:
    # The default is managed memory, and "pool" would reserve most of a shared GPU.
    os.environ["CUDF_PANDAS_RMM_MODE"] = "async"
    import cudf.pandas
    from cudf.pandas import fast_slow_proxy

    def note_fallback() -> None:
        # cuDF calls this while it handles the GPU attempt's exception, with the method in `args`.
        attempt = sys._getframe(1)
        if any(frame.f_code is attempt.f_code for frame, _ in traceback.walk_stack(attempt.f_back)):
            return  # part of an outer pandas call, which reports for itself
        called = next(filter(callable, attempt.f_locals["args"]), attempt.f_locals["func"])
        log.ran_on_cpu(getattr(called, "__qualname__", "a pandas call"), repr(sys.exc_info()[1]))

    # cuDF leaves these two empty for profilers. Its own profiler traces every call, which is slow.
    fast_slow_proxy._fast_function_call = log.ran_on_gpu
    fast_slow_proxy._slow_function_call = note_fallback
    cudf.pandas.install()


def accelerate_polars(log: FallbackLog) -> None:
    os.environ["POLARS_GPU_ENABLE_CUDA_MANAGED_MEMORY"] = "0"
    import cudf_polars
    import polars

    offer = cudf_polars.execute_with_cudf

    def offer_and_note(*plan: Any, config: Any) -> None:
        # Unless it is told to raise, cuDF leaves a query that it cannot run to the CPU in silence.
        strict = polars.GPUEngine(
            device=config.device,
            memory_resource=config.memory_resource,
            **{**config.config, "raise_on_fail": True},
        )
        try:
            offer(*plan, config=strict)
        except NotImplementedError as refusal:
            if config.config.get("raise_on_fail"):
                raise
            log.ran_on_cpu("a query", str(refusal.args[0]).rpartition("\n- ")[2])
        else:
            log.ran_on_gpu()

    cudf_polars.execute_with_cudf = offer_and_note
    polars.Config.set_engine_affinity("gpu")


def accelerate_sklearn(log: FallbackLog) -> None:
    # cuML would set this to 1, which starts it with managed memory in every worker process.
    os.environ["CUML_ACCEL_ENABLED"] = "0"
    import cuml.accel
    from cuml.accel import core, profilers

    if cuml.accel.enabled():
        raise RuntimeError("cuml.accel started with managed memory: unset CUML_ACCEL_ENABLED")

    class Listener(profilers.Callback):
        def _on_gpu_call(self, qualname: str, duration: float) -> None:
            log.ran_on_gpu()

        def _on_cpu_call(self, qualname: str, duration: float, reason: str | None = None) -> None:
            log.ran_on_cpu(qualname, reason or "cuML does not have it")

    profilers._CALLBACKS.append(Listener())

    def pass_on(warning: str) -> None:
        log.remarks[warning] = warning
        print(f"[cuml.accel] {warning}", file=sys.stderr)

    # It would warn on stdout, as of a scikit-learn that it was not tested with.
    core.logger._log = pass_on
    cuml.accel.install(disable_uvm=True, log_level="warn")


class BackendWatcher(logging.Handler):
    """Reads NetworkX's dispatch log, which is the only account of where an algorithm ran."""

    REFUSALS = ("does not implement", "can't run", "shouldn't run", "raised when calling")

    def __init__(self, log: FallbackLog) -> None:
        super().__init__()
        self._log = log
        self._conversion_began: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        message, details = str(record.msg), tuple[Any, ...](record.args or ())
        refusal = next((words for words in self.REFUSALS if words in message), None)
        if message.startswith("Converting input graphs"):
            self._conversion_began = time.perf_counter()
        elif message.startswith("Using backend") and details[0] == "cugraph":
            self._log.ran_on_gpu()
            if self._conversion_began is not None:
                took_s = time.perf_counter() - self._conversion_began
                self._log.remarks["conversion"] = f"Converting the graph took {took_s:.3f} s"
            self._conversion_began = None
        elif refusal:
            self._log.ran_on_cpu(details[1], f"nx-cugraph {refusal} it")
        elif message.startswith("Failed to convert"):
            self._log.ran_on_cpu(details[2], "the graph could not be converted")


def accelerate_networkx(log: FallbackLog) -> None:
    import networkx

    # Algorithms only: the graphs that the program builds stay ordinary NetworkX graphs.
    networkx.config.backend_priority.algos = ["cugraph"]
    networkx.config.fallback_to_nx = True
    # A cached copy would miss `G[u][v]["weight"] += 1`, of which NetworkX is not told.
    networkx.config.cache_converted_graphs = False
    logger = logging.getLogger("networkx.utils.backends")
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.addHandler(BackendWatcher(log))
