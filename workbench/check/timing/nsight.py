"""Read the hardware counters of a port's kernels with Nsight Compute."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.check.job import Candidate, Job
from workbench.check.timing.nvidia_tools import ToolFailed, run_under
from workbench.trace.events import NANOSECOND_S
from workbench.trace.occupancy import WARP_THREADS

MAX_KERNELS = 24
DURATION = "gpu__time_duration.sum"
BYTES = ("dram__bytes_read.sum", "dram__bytes_write.sum")
OPERATIONS = "smsp__sass_thread_inst_executed_op_{}{}_pred_on.sum"
FLOPS_OF = {"add": 1, "mul": 1, "fma": 2}
ACTIVE_THREADS = "smsp__thread_inst_executed_per_inst_executed.ratio"
PERCENTAGES = {
    "compute_share": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "memory_share": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "load_efficiency": "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct",
    "store_efficiency": "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct",
}
METRICS = (
    DURATION,
    *BYTES,
    *(OPERATIONS.format(precision, operation) for precision in "fd" for operation in FLOPS_OF),
    ACTIVE_THREADS,
    *PERCENTAGES.values(),
)


@dataclass(frozen=True)
class Counters:
    """Of a kernel's first launch. Shares and efficiencies run from 0 to 1."""

    seconds: float
    memory_bytes: float  # read from and written to device memory, past the caches
    flops_32: float  # without tensor cores
    flops_64: float
    warp_efficiency: float
    compute_share: float  # of the busiest arithmetic unit's peak
    memory_share: float  # of the busiest cache's or memory's peak
    occupancy: float
    load_efficiency: float  # of the bytes fetched, those that were asked for
    store_efficiency: float


def read_counters(
    job: Job, candidate: Candidate, call: int, timeout_s: float, symbols: Sequence[str] = ()
) -> dict[str, Counters]:
    """By symbol for these kernels, or by readable name for all."""
    name_base = "mangled" if symbols else "demangled"
    names = f"regex:^({'|'.join(symbols)})$" if symbols else ""
    command = (
        "ncu", "--clock-control", "none", "--cache-control", "none",
        "--kernel-name-base", name_base, "--print-kernel-base", name_base,
        "--kernel-id", f"::{names}:1", "--launch-count", str(MAX_KERNELS),
        "--metrics", ",".join(METRICS), "--csv", "--page", "raw", "--print-units", "base",
    )  # fmt: skip
    return parse_counters(run_under(command, job, candidate, [call], timeout_s).log)


def parse_counters(log: str) -> dict[str, Counters]:
    rows = csv.DictReader(line for line in log.splitlines() if line.startswith('"'))
    try:
        # The row under the header holds the units.
        counters = {row["Kernel Name"]: _counters(row) for row in rows if row["ID"]}
    except (KeyError, ValueError) as error:
        raise ToolFailed(f"Nsight Compute lacks a counter on this device: {error}.") from error
    if not counters:
        raise ToolFailed(_why_empty(log))
    return counters


def _counters(row: dict[str, str]) -> Counters:
    def value(metric: str) -> float:
        return float(row[metric].replace(",", ""))

    def flops(precision: str) -> float:
        return sum(
            count * value(OPERATIONS.format(precision, operation))
            for operation, count in FLOPS_OF.items()
        )

    return Counters(
        seconds=value(DURATION) * NANOSECOND_S,
        memory_bytes=sum(map(value, BYTES)),
        flops_32=flops("f"),
        flops_64=flops("d"),
        warp_efficiency=value(ACTIVE_THREADS) / WARP_THREADS,
        **{field: value(metric) / 100 for field, metric in PERCENTAGES.items()},
    )


def _why_empty(log: str) -> str:
    if "ERR_NVGPUCTRPERM" in log:
        return (
            "The driver keeps its counters for administrators. "
            "Ask yours to set NVreg_RestrictProfilingToAdminUsers=0."
        )
    errors = [line for line in log.splitlines() if line.startswith("==ERROR==")]
    if errors:
        return f"Nsight Compute failed: {errors[0].removeprefix('==ERROR==').strip()}"
    return "Nsight Compute saw no kernel: the port launched none."
