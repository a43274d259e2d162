"""How near each kernel comes to the device's limits, and what holds it back."""

from collections import defaultdict
from dataclasses import replace

from workbench import units
from workbench.check.timing.budget import Budget
from workbench.check.timing.nsight import TENSOR_CORES, Counters, read_counters
from workbench.check.timing.nvidia_tools import ToolFailed
from workbench.check.timing.sides import Side
from workbench.guest.messages.timing import Observed, Peaks
from workbench.guest.messages.trace import DeviceLimits, KernelShape
from workbench.record.measurement import KernelStats, Measurement
from workbench.trace.occupancy import LOW_OCCUPANCY, occupancy

MAX_KERNELS = 12
TINY_KERNEL_S = 5e-6
NEAR_PEAK = 0.6
CACHED_PEAK = 1.2  # a rate further past the peak shows that not all those bytes were touched
ON_TENSOR_CORES = 0.02  # of their peak
NSIGHT_START_S, NSIGHT_LIMIT_S = 8.0, 25.0
NSIGHT_PASSES = 20  # how often it repeats a launch, at most
FROM_COUNTERS = "Nsight Compute's counters for each kernel's first launch"
FROM_TENSOR_COUNTERS = "the work of tensor cores is not counted in FLOP/s"
FROM_TRANSFERS = "estimated from the bytes that the call copied up and down"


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
        counters = _read_counters(table, port, budget)
        why_not = "the heaviest call does not launch it"
    except ToolFailed as failure:
        counters, why_not = {}, str(failure)
    rated = [
        with_counters(stats, counters[symbol], peaks)
        if symbol in counters
        else replace(stats, counts_from=f"not counted: {why_not}")
        for symbol, stats in table.items()
    ]
    parts = measurement.breakdown
    if not counters and parts and parts.launches == len(table) == 1:
        moved = (parts.h2d_bytes or 0) + (parts.d2h_bytes or 0)
        return (with_transfer_bytes(rated[0], moved, peaks),)
    return tuple(rated)


def _read_counters(
    table: dict[str, KernelStats], port: Side, budget: Budget
) -> dict[str, Counters]:
    assert port.candidate is not None
    repeating_s = NSIGHT_PASSES * sum(stats.time_s / stats.launches for stats in table.values())
    if not port.job.options.thorough:
        raise ToolFailed("Nsight Compute runs under --thorough")
    if not budget.affords(NSIGHT_START_S + repeating_s):
        raise ToolFailed("the budget had no room for Nsight Compute")
    port.job.progress.say("Reading the kernels' counters")
    heaviest, limit = next(iter(port.samples)), budget.part(NSIGHT_LIMIT_S + repeating_s)
    return read_counters(port.job, port.candidate, heaviest, limit.left_s, list(table))


def with_counters(stats: KernelStats, counters: Counters, peaks: Peaks) -> KernelStats:
    gb_per_s = counters.memory_bytes / counters.seconds / 1e9
    # Against the measured peak, as the table has it, and not the nominal one.
    shares = counters.unit_shares | {"memory bandwidth": gb_per_s / peaks.gb_per_s}
    stats = replace(stats, gb_per_s=gb_per_s, bound=_bound(stats, shares))
    if shares.get(TENSOR_CORES, 0.0) > ON_TENSOR_CORES:
        return replace(stats, counts_from=f"{FROM_COUNTERS}; {FROM_TENSOR_COUNTERS}")
    is_double = counters.flops_64 >= counters.flops_32
    return replace(
        stats,
        gflop_per_s=(counters.flops_32 + counters.flops_64) / counters.seconds / 1e9,
        peak_gflop_per_s=peaks.gflop_per_s_64 if is_double else peaks.gflop_per_s_32,
        counts_from=FROM_COUNTERS,
    )


def _bound(stats: KernelStats, shares: dict[str, float]) -> str:
    busiest = max(shares, key=shares.__getitem__)
    if shares[busiest] >= NEAR_PEAK:
        return _at_peak(busiest, shares[busiest])
    waiting = "occupancy" if (stats.occupancy or 1.0) < LOW_OCCUPANCY else "latency"
    return stats.bound or f"{waiting}, then {_at_peak(busiest, shares[busiest])}"


def with_transfer_bytes(stats: KernelStats, moved_bytes: int, peaks: Peaks) -> KernelStats:
    """For a call's only kernel, if reading what went up and writing what came down fills its time.

    A lower rate tells nothing, since the kernel may pass over its data many times.
    """
    rate = moved_bytes / stats.time_s / 1e9
    if not NEAR_PEAK <= (share := rate / peaks.gb_per_s) <= CACHED_PEAK:
        return stats
    bound = _at_peak("memory bandwidth", share)
    return replace(stats, gb_per_s=rate, bound=bound, counts_from=FROM_TRANSFERS)


def _stats(seconds: dict[KernelShape, float], launches: float, limits: DeviceLimits) -> KernelStats:
    """Low occupancy alone proves no bound: the best matrix products have little."""
    shape, time_s = max(seconds, key=seconds.__getitem__), sum(seconds.values())
    bound = None
    if time_s / launches < TINY_KERNEL_S:
        bound = "launch latency"
    elif 2 * shape.blocks < limits.multiprocessors:
        bound = f"too few blocks ({shape.blocks} for {limits.multiprocessors} multiprocessors)"
    return KernelStats(
        name=shape.name,
        launches=max(1, round(launches)),
        time_s=time_s,
        registers=shape.registers,
        shared_bytes=shape.shared_bytes,
        occupancy=occupancy(shape, limits).fraction,
        bound=bound,
    )


def _at_peak(unit: str, share: float) -> str:
    return f"{unit} ({units.percent(share)})"
