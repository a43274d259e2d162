from dataclasses import replace

import msgspec
import pytest

from tests.trace.test_occupancy import H100
from workbench.check.timing.breakdown import cupti_breakdown, where_it_ran
from workbench.check.timing.kernels import kernel_table, with_counters, with_transfer_bytes
from workbench.check.timing.nsight import Counters
from workbench.guest.messages.timing import Observed, Peaks
from workbench.record.measurement import KernelStats

MS = 1_000_000
PEAKS = Peaks(gb_per_s=3000, gflop_per_s_32=60_000, gflop_per_s_64=30_000)


def observed(kernels=(), copies=()):
    """Kernels are (start, end) and copies (start, end, direction, bytes), in milliseconds."""
    device = {
        "shapes": [["scale(double*)", "_Z5scalePd", 9999, 256, 40, 0]],
        "launches": [[start * MS, end * MS, 7, 0, 0, False] for start, end in kernels],
        "copies": [[start * MS, end * MS, 7, 0, *rest, False] for start, end, *rest in copies],
    }
    call = {"device": device, "syncs": 1, "transient_bytes": 0, "dropped": 0}
    return msgspec.convert(call, Observed)


def test_overlapping_work_is_not_counted_twice_against_the_host():
    call = observed([(1, 5), (3, 6)], [(0, 2, "h2d", 80 * 10**6), (6, 7, "d2h", 10**6)])
    parts = cupti_breakdown([call], [1], call_s=0.010)
    assert (parts.h2d_s, parts.kernel_s, parts.host_s) == pytest.approx((0.002, 0.005, 0.003))
    assert (parts.launches, parts.d2h_bytes, parts.h2d_gb_per_s) == (2, 10**6, pytest.approx(40))


def test_calls_are_weighted_by_how_many_they_stand_for():
    calls, weights = [observed([(0, 1)]), observed([(0, 1)] * 5)], [3, 1]
    assert cupti_breakdown(calls, weights, 0.01).launches == 2
    stats = kernel_table(calls, weights, H100)["_Z5scalePd"]
    assert (stats.launches, stats.time_s, stats.occupancy) == (2, pytest.approx(0.002), 0.75)
    assert stats.gb_per_s is stats.gflop_per_s is stats.bound is None


@pytest.mark.parametrize(
    ("calls", "call_s", "expected"),
    [
        ([observed([(0, 5)])], 0.01, "gpu"),
        ([observed([(0, 1)], [(1, 30, "d2h", 10**9)])], 0.9, "gpu"),
        ([observed(copies=[(0, 1, "h2d", 8)])], 0.9, "cpu"),
        ([observed([(0, 5)]), observed()], 0.01, "mixed"),
        ([observed([(0, 1)], [(1, 2, "h2d", 10**6)])], 0.9, "mixed"),
        ([observed([(0, 1)], [(1, 2, "h2d", 10**6)])], 0.1, "gpu"),
        ([observed([(0, 1)], [(1, 2, "d2h", 8)])], 0.1, "mixed"),
    ],
)
def test_only_real_kernel_work_counts_as_the_gpu(calls, call_s, expected):
    parts = cupti_breakdown(calls, [1] * len(calls), call_s)
    launched = [bool(call.device.launches) for call in calls]
    assert where_it_ran(launched, parts, original_s=1.0) == expected


@pytest.mark.parametrize(
    ("counts", "occupancy", "bound"),
    [
        ({"memory_bytes": 2.7e9}, 1.0, "memory bandwidth (90%)"),
        ({"unit_shares": {"L2 cache": 0.7, "tensor cores": 0.8}}, 0.1, "tensor cores (80%)"),
        ({"unit_shares": {"L2 cache": 0.3}}, 1.0, "latency, then L2 cache (30%)"),
        ({"unit_shares": {"L2 cache": 0.3}}, 0.1, "occupancy, then L2 cache (30%)"),
    ],
)
def test_counters_say_what_bounds_a_kernel(counts, occupancy, bound):
    counters = replace(Counters(1e-3, 0, 0, 0, {}), **counts)
    stats = KernelStats("k", 1, 1e-3, occupancy=occupancy)
    assert with_counters(stats, counters, PEAKS).bound == bound


def test_flops_are_held_against_their_own_peak_and_unknown_on_tensor_cores():
    counters = Counters(1e-3, 1e9, 24e9, 1e6, {})
    stats = with_counters(KernelStats("k", 1, 1e-3), counters, PEAKS)
    assert (stats.gb_per_s, stats.peak_gflop_per_s) == (pytest.approx(1000), 60_000)
    assert stats.gflop_per_s == pytest.approx(24_001)
    on_tensor_cores = replace(counters, unit_shares={"tensor cores": 0.5})
    assert with_counters(KernelStats("k", 1, 1e-3), on_tensor_cores, PEAKS).gflop_per_s is None


def test_transferred_bytes_give_a_rate_only_where_they_explain_the_time():
    unrated = KernelStats("k", 1, 1e-3)
    stats = with_transfer_bytes(unrated, 27 * 10**8, PEAKS)
    assert (stats.gb_per_s, stats.gflop_per_s) == (pytest.approx(2700), None)
    assert (stats.bound, stats.counts_from[:9]) == ("memory bandwidth (90%)", "estimated")
    assert all(with_transfer_bytes(unrated, size, PEAKS) == unrated for size in (10**8, 10**10))
