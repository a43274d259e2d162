"""How near each kernel comes to the device's limits, and what holds it back."""

from collections import defaultdict
from dataclasses import dataclass, replace

from workbench.check.timing.breakdown import Observed
from workbench.check.timing.budget import Budget
from workbench.check.timing.nsight import Counters, read_counters
from workbench.check.timing.nvidia_tools import ToolFailed
from workbench.check.timing.sides import Side
from workbench.record.measurement import KernelStats, Measurement
from workbench.report import units
from workbench.trace.events import KernelShape
from workbench.trace.occupancy import LOW_OCCUPANCY, DeviceLimits, occupancy

MAX_KERNELS = 12
TINY_KERNEL_S = 5e-6
NEAR_PEAK = 0.6
KERNEL_SHARE = 0.1
NSIGHT_S = 25.0
FROM_COUNTERS = "Nsight Compute's counters for its first launch (tensor cores not counted)"
FROM_TRANSFERS = "bytes are a lower bound: those that the call copied up and down"


@dataclass(frozen=True)
class Peaks:
    gb_per_s: float
    gflop_per_s_32: float
    gflop_per_s_64: float


def kernel_table(
    observed: list[Observed], weights: list[int], limits: DeviceLimits
) -> dict[str, KernelStats]:
    """By symbol, slowest first, for the mean call. Resources are those of its costliest shape."""
    seconds: dict[str, dict[KernelShape, float]] = defaultdict(lambda: defaultdict(float))
    launches: dict[str, float] = defaultdict(float)
    for call, weight in zip(observed, weights, strict=True):
        share = weight / sum(weights)
        for launch in call.device.launches:
            shape = call.device.shapes[launch.shape]
            seconds[shape.symbol][shape] += share * launch.seconds
            launches[shape.symbol] += share
    slowest = sorted(seconds, key=lambda symbol: -sum(seconds[symbol].values()))[:MAX_KERNELS]
    return {symbol: _stats(seconds[symbol], launches[symbol], limits) for symbol in slowest}


def rate_kernels(
    table: dict[str, KernelStats],
    measurement: Measurement,
    port: Side,
    peaks: Peaks,
    budget: Budget,
) -> tuple[KernelStats, ...]:
    try:
        counters = _read_counters(list(table), measurement, port, budget)
        why_not = "the heaviest call does not launch it"
    except ToolFailed as failure:
        counters, why_not = {}, str(failure)
    parts = measurement.breakdown
    if not counters and parts and parts.launches == len(table) == 1 and parts.h2d_bytes:
        moved = parts.h2d_bytes + (parts.d2h_bytes or 0)
        return tuple(with_transfer_bytes(stats, moved, peaks) for stats in table.values())
    return tuple(
        with_counters(stats, counters[symbol], peaks)
        if symbol in counters
        else replace(stats, counts_from=f"not counted: {why_not}")
        for symbol, stats in table.items()
    )


def _read_counters(
    symbols: list[str], measurement: Measurement, port: Side, budget: Budget
) -> dict[str, Counters]:
    assert port.candidate is not None
    if (
        sum(stats.time_s for stats in measurement.kernels)
        < KERNEL_SHARE * measurement.port.median_s
    ):
        raise ToolFailed("kernels are too small a part of the call to be worth Nsight Compute")
    if not budget.affords(NSIGHT_S / 2):
        raise ToolFailed("the budget had no room for Nsight Compute")
    heaviest = next(iter(port.samples))
    return read_counters(port.job, port.candidate, heaviest, budget.part(NSIGHT_S).left_s, symbols)


def with_counters(stats: KernelStats, counters: Counters, peaks: Peaks) -> KernelStats:
    is_double = counters.flops_64 >= counters.flops_32
    stats = replace(
        stats,
        gb_per_s=counters.memory_bytes / counters.seconds / 1e9,
        gflop_per_s=(counters.flops_32 + counters.flops_64) / counters.seconds / 1e9,
        peak_gflop_per_s=peaks.gflop_per_s_64 if is_double else peaks.gflop_per_s_32,
        counts_from=FROM_COUNTERS,
    )
    shares = {
        "memory bandwidth": (stats.gb_per_s or 0.0) / peaks.gb_per_s,
        "arithmetic": (stats.gflop_per_s or 0.0) / (stats.peak_gflop_per_s or 1.0),
    }
    if max(shares.values()) < NEAR_PEAK:
        shares = {"cache bandwidth": counters.memory_share, "instructions": counters.compute_share}
    busiest = max(shares, key=shares.__getitem__)
    if shares[busiest] >= NEAR_PEAK:
        return replace(stats, bound=_at_peak(busiest, shares[busiest]))
    return replace(stats, bound=stats.bound or "latency: no unit is near its peak")


def with_transfer_bytes(stats: KernelStats, moved_bytes: int, peaks: Peaks) -> KernelStats:
    """For a call's only kernel, which reads what went up and writes what comes down."""
    rate = moved_bytes / stats.time_s / 1e9
    share = rate / peaks.gb_per_s
    bound = _at_peak("memory bandwidth", share) if share >= NEAR_PEAK else stats.bound
    return replace(stats, gb_per_s=rate, bound=bound, counts_from=FROM_TRANSFERS)


def _stats(seconds: dict[KernelShape, float], launches: float, limits: DeviceLimits) -> KernelStats:
    shape = max(seconds, key=seconds.__getitem__)
    filled, time_s = occupancy(shape, limits), sum(seconds.values())
    bound = None
    if time_s / launches < TINY_KERNEL_S:
        bound = "launch latency"
    elif filled.fraction < LOW_OCCUPANCY:
        bound = f"occupancy, held down by its {filled.limiter}"
    return KernelStats(
        name=shape.name,
        launches=max(1, round(launches)),
        time_s=time_s,
        registers=shape.registers,
        shared_bytes=shape.shared_bytes,
        occupancy=filled.fraction,
        bound=bound,
    )


def _at_peak(unit: str, share: float) -> str:
    return f"{unit} ({units.percent(share)} of peak)"
