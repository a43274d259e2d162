import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ports.port import Knob, Port
from ports.tuning import setting_of, with_setting
from workbench.check.tuning.search import LEAST_GAIN, descend, wins_beyond_noise

KNOBS = (Knob("BLOCK", (64, 128, 256)), Knob("TILE", (1, 2, 4)))
START = {"BLOCK": 256, "TILE": 1}
GRID = list(itertools.product(*(knob.choices for knob in KNOBS)))


def search(times, has_time=lambda: True):
    asked = []

    def seconds(setting):
        asked.append(tuple(setting.values()))
        return times[asked[-1]]

    best, tried = descend(KNOBS, START, seconds, has_time)
    return tuple(best.values()), tried, asked


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(0.1, 10) | st.just(math.inf), min_size=9, max_size=9))
def test_the_search_ends_where_no_one_knob_gains_and_times_nothing_twice(figures):
    times = dict(zip(GRID, figures, strict=True)) | {(256, 1): 5.0}
    best, tried, asked = search(times)
    assert tried + 1 == len(asked) == len(set(asked))
    neighbours = [other for other in GRID if other[0] == best[0] or other[1] == best[1]]
    assert times[best] <= min(5.0, *(times[other] * LEAST_GAIN for other in neighbours))


def test_a_knob_is_turned_again_after_another_has_moved():
    times = dict.fromkeys(GRID, 9.0) | {(256, 1): 5.0, (256, 4): 4.0, (64, 4): 1.0}
    assert search(times)[0] == (64, 4)


def test_the_search_stops_with_its_time():
    turns = iter([True])
    best, tried, _ = search({key: key[0] / key[1] for key in GRID}, lambda: next(turns, False))
    assert (best, tried) == ((64, 1), 1)


@pytest.mark.parametrize(
    ("tuned", "untuned", "wins"),
    [
        ([1.0, 1.1, 1.0], [1.3, 1.2, 1.4], True),
        ([1.0, 1.25, 1.0], [1.3, 1.2, 1.4], False),
        ([1.0] * 11, [1.02] * 11, False),
        ([1.0] * 10 + [9.0], [1.2] * 11, True),
        ([1.0, 2.0] * 5, [1.2, 2.2] * 5, False),
    ],
)
def test_a_win_must_stand_out_from_noise(tuned, untuned, wins):
    assert wins_beyond_noise(tuned, untuned) is wins


def test_only_the_constants_that_change_are_rewritten():
    body = 'BLOCK = 256  # threads\nTILE = 1\nTEXT = """\nBLOCK = 256\n"""\n'
    port = with_setting(Port("cuda", body, "f", knobs=KNOBS), START | {"BLOCK": 64}, "this GPU")
    assert port.body == body.replace("256  # threads", "64  # threads; tuned on this GPU, from 256")
    assert setting_of(port) == {"BLOCK": 64, "TILE": 1}
