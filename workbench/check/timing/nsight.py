"""Read the hardware counters of a port's kernels with Nsight Compute."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.check.job import Candidate, Job
from workbench.check.timing.nvidia_tools import ToolFailed, run_under
from workbench.guest.messages.trace import NANOSECOND_S
from workbench.trace.occupancy import WARP_THREADS

MAX_KERNELS = 24
DURATION = "gpu__time_duration.sum"
BYTES = "dram__bytes.sum"  # RTX 50 chips lack its `_read` and `_write` forms
OPERATIONS = "smsp__sass_thread_inst_executed_op_{}{}_pred_on.sum"
FLOPS_OF = {"add": 1, "mul": 1, "fma": 2}
OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
# A breakdown has a column for each unit, whose names vary with the architecture.
RATE_METRICS = (
    DURATION,
    BYTES,
    *(OPERATIONS.format(precision, operation) for precision in "fd" for operation in FLOPS_OF),
    f"breakdown:sm__throughput{OF_PEAK}",
    f"breakdown:gpu__compute_memory_throughput{OF_PEAK}",
)
TENSOR_CORES = "tensor cores"
UNITS = {
    "tensor": TENSOR_CORES,
    "fp64": "float64 arithmetic",
    "pipe_fma": "float32 and integer arithmetic",
    "pipe_alu": "integer arithmetic",
    "pipe_xu": "special functions",
    "pipe_lsu": "loads and stores",
    "issue_active": "instruction issue",
    "dram": "memory bandwidth",
    "lts__": "L2 cache",
    "l1tex__": "L1 cache and shared memory",
}
# Only for an inspection: some take a patched kernel, which runs many times slower.
ACTIVE_THREADS = "smsp__thread_inst_executed_per_inst_executed.ratio"
PERCENTAGES = {
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "loads": "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct",
    "stores": "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct",
}
METRICS = (*RATE_METRICS, ACTIVE_THREADS, *PERCENTAGES.values())


@dataclass(frozen=True)
class Efficiency:
    """From 0 to 1."""

    warps: float
    occupancy: float
    loads: float  # of the bytes fetched, those that were asked for
    stores: float


@dataclass(frozen=True)
class Counters:
    """Of a kernel's first launch."""

    seconds: float
    memory_bytes: float  # read from and written to device memory, past the caches
    flops_32: float  # without tensor cores
    flops_64: float
    unit_shares: dict[str, float]  # of each unit's peak, from 0 to 1
    efficiency: Efficiency | None = None


def read_counters(
    job: Job, candidate: Candidate, call: int, timeout_s: float, symbols: Sequence[str] = ()
) -> dict[str, Counters]:
    """The rates of these kernels, by symbol. Or, by readable name, everything of all kernels."""
    name_base = "mangled" if symbols else "demangled"
    names = f"regex:^({'|'.join(symbols)})$" if symbols else ""
    command = (
        "ncu", "--clock-control", "none", "--cache-control", "none",
        "--kernel-name-base", name_base, "--print-kernel-base", name_base,
        "--kernel-id", f"::{names}:1",
        "--launch-count", str(len(symbols) or MAX_KERNELS), "--kill", "yes",
        "--metrics", ",".join(RATE_METRICS if symbols else METRICS),
        "--csv", "--page", "raw", "--print-units", "base",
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
    def flops(precision: str) -> float:
        return sum(
            count * _number(row[OPERATIONS.format(precision, operation)])
            for operation, count in FLOPS_OF.items()
        )

    return Counters(
        seconds=_number(row[DURATION]) * NANOSECOND_S,
        memory_bytes=_number(row[BYTES]),
        flops_32=flops("f"),
        flops_64=flops("d"),
        unit_shares=_unit_shares(row),
        efficiency=_efficiency(row) if ACTIVE_THREADS in row else None,
    )


def _unit_shares(row: dict[str, str]) -> dict[str, float]:
    shares: dict[str, float] = {}
    for metric, text in row.items():
        unit = next((name for mark, name in UNITS.items() if mark in metric), None)
        if unit and metric.endswith(OF_PEAK) and text[:1].isdigit():
            shares[unit] = max(shares.get(unit, 0.0), _number(text) / 100)
    return shares


def _efficiency(row: dict[str, str]) -> Efficiency:
    shares = {field: _number(row[metric]) / 100 for field, metric in PERCENTAGES.items()}
    return Efficiency(warps=_number(row[ACTIVE_THREADS]) / WARP_THREADS, **shares)


def _number(text: str) -> float:
    return float(text.replace(",", ""))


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
