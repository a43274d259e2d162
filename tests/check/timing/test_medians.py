import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.check.timing.medians import median_timing, weighted_timing
from workbench.record.measurement import Timing


@pytest.mark.parametrize(
    ("count", "interval"), [(5, (None, None)), (6, (1, 6)), (9, (2, 8)), (100, (40, 61))]
)
def test_intervals_match_the_sign_tests_table(count, interval):
    timing = median_timing(range(1, count + 1))
    assert (timing.low_s, timing.high_s) == interval


def test_the_interval_covers_a_skewed_median_as_often_as_it_claims():
    rng = random.Random(0)
    timings = [median_timing([rng.lognormvariate(0, 1) for _ in range(20)]) for _ in range(1000)]
    assert 940 <= sum(timing.low_s <= 1 <= timing.high_s for timing in timings) <= 985


@given(st.lists(st.floats(1e-6, 1e3), min_size=6, max_size=600))
def test_the_median_is_inside_its_interval(seconds):
    timing = median_timing(seconds)
    assert min(seconds) <= timing.low_s <= timing.median_s <= timing.high_s <= max(seconds)


def test_calls_are_weighted_and_one_unknown_interval_spoils_the_whole():
    quick, slow = Timing(1, 1, 2, 9), Timing(5, 5, 6, 7)
    assert weighted_timing([quick, slow], [3, 1]) == Timing(2, 2, 3, 7)
    assert weighted_timing([quick, Timing(5, None, None, 1)], [3, 1]) == Timing(2, None, None, 1)
