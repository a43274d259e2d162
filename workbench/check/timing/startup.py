"""What a port costs a program once, apart from its calls."""

import tempfile

from workbench.check.job import Candidate, Job
from workbench.check.timing.budget import Budget
from workbench.check.timing.sides import Side
from workbench.record.measurement import Startup
from workbench.worker import WorkerFailed

CACHE_VARIABLES = (
    "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH", "WARP_CACHE_PATH",
    "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "XDG_CACHE_HOME",
)  # fmt: skip
NO_START_UP_S = 0.05  # a port that loads this quickly has nothing compiled to cache
FURTHER_STARTS = 2
QUICK_START_S = 1.5  # a start this short is repeated even when the budget is spent


def warm_startup(original: Side, port: Side, repeats: Budget | None) -> Startup:
    """Ends both workers, to time their exits. The comparison has filled the caches on disk.

    One start varies by tens of percent. With `repeats`, this is the middle one of three.
    """
    port_exit_s, original_exit_s = port.time_exit(), original.time_exit() or 0.0

    def startup_of(side: Side, exit_s: float | None) -> Startup:
        import_s = side.import_s
        if side.candidate and side.candidate.port.mode == "accelerator":
            import_s = max(0.0, import_s - original.import_s)
        return Startup(
            import_s,
            _first_calls_excess(side, port),
            None if exit_s is None else max(0.0, exit_s - original_exit_s),
            context_s=side.context_s,
            program_import_s=original.ready_s,
        )

    starts = [first := startup_of(port, port_exit_s)]
    start_s = original.ready_s + first.total_s + port.round_s()
    is_affordable = repeats and (
        start_s < QUICK_START_S or repeats.affords(FURTHER_STARTS * start_s)
    )
    if is_affordable and first.total_s > NO_START_UP_S:
        port.job.progress.say("Timing its start again")
        for _ in range(FURTHER_STARTS):
            with port.twin() as twin:
                twin.load()
                for call in port.samples:
                    twin.warm_up(call)
                starts.append(startup_of(twin, twin.time_exit()))
    return sorted(starts, key=lambda start: start.total_s)[len(starts) // 2]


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
