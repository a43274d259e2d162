"""What a port costs a program once, apart from its calls."""

import tempfile

from workbench.check.job import Candidate, Job
from workbench.check.timing.budget import Budget
from workbench.check.timing.sides import Side
from workbench.check.worker import WorkerFailed
from workbench.record.measurement import Startup

CACHE_VARIABLES = (
    "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH", "WARP_CACHE_PATH",
    "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "XDG_CACHE_HOME",
)  # fmt: skip


def warm_startup(original: Side, port: Side) -> Startup:
    """Ends both workers, to time their exits. The comparison has filled the caches on disk."""
    port_exit_s, original_exit_s = port.time_exit(), original.time_exit()
    exit_s = None
    if port_exit_s is not None and original_exit_s is not None:
        exit_s = max(0.0, port_exit_s - original_exit_s)
    import_s = port.import_s
    if port.candidate and port.candidate.port.mode == "accelerator":
        import_s = max(0.0, import_s - original.import_s)
    return Startup(
        import_s,
        _first_calls_excess(port, port),
        exit_s,
        context_s=port.context_s,
        program_import_s=original.ready_s,
    )


def cold_startup_s(job: Job, candidate: Candidate, warm: Side, budget: Budget) -> float | None:
    """Import and first calls in a new worker with empty caches. None if they outlast the budget."""
    caches = tempfile.mkdtemp(prefix="caches-", dir=job.scratch)
    with Side(job, candidate, dict.fromkeys(CACHE_VARIABLES, caches)) as cold:
        try:
            cold.timeout_s = budget.left_s
            cold.load()
            for call in warm.samples:
                cold.timeout_s = budget.left_s
                cold.warm_up(call)
        except WorkerFailed:
            return None
    return cold.import_s + _first_calls_excess(cold, warm)


def _first_calls_excess(first: Side, warm: Side) -> float:
    excess = sum(first.first_s[call] - warm.call_timing(call).median_s for call in warm.samples)
    return max(0.0, excess)
