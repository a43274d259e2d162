"""CUPTI stamps with the time of day, but under WSL with the raw uptime."""

import time

import pytest

from workbench.guest.cupti.library import Cupti
from workbench.guest.messages.trace import ApiCall, Batch
from workbench.guest.trace.recorder import append_batch
from workbench.trace.lanes import lanes_of
from workbench.trace.process import read_process


@pytest.mark.parametrize("clock", [time.CLOCK_REALTIME, time.CLOCK_MONOTONIC_RAW])
def test_the_host_is_stamped_on_cuptis_clock(clock):
    cupti = Cupti("libc.so.6")
    cupti.now_ns = lambda: time.clock_gettime_ns(clock)
    assert cupti.now_ns() <= cupti.host_clock()() <= cupti.now_ns()


def test_records_on_another_clock_fall_at_their_time_in_the_run(tmp_path):
    began, second = 1_700_000_000 * 10**9, 10**9
    call = ApiCall(62 * second, 63 * second, "sync", 1, -1, 7)
    append_batch(tmp_path, Batch(calls=[call], epoch_ns=began - 60 * second))
    (lane,) = lanes_of(read_process(next(tmp_path.iterdir())), began)
    assert [(span.start_s, span.end_s) for span in lane.spans] == [pytest.approx((2, 3))]
