"""The times come from a script, since a test cannot make a machine change speed."""

import pytest

from workbench.apply.outputs import Agreement, Outcome
from workbench.apply.verify import Verified, steady_timing


class ScriptedBaseline:
    def __init__(self, first_s, *later_s):
        self.original = Outcome(0, first_s, {}, ())
        self.latest_s, self.later_s = first_s, list(later_s)

    def time_again(self):
        self.latest_s = self.later_s.pop(0)


@pytest.mark.parametrize(
    ("originals", "patched", "expected"),
    [
        ([8, 9], [4], (8.5, 4)),
        ([8, 8], [2, 1, 0.9], (8, 1)),
        ([8, 12], [4], (10, 4)),
        ([60], [4], (60, 4)),
        ([60], [1, 3, 2], (60, 2)),
        ([0.5], [0.2], (0.5, 0.2)),
    ],
    ids=["steady", "hiccup", "slowed", "long", "long and sped up", "trifle"],
)
def test_a_speed_up_comes_from_runs_before_and_after_the_patch(originals, patched, expected):
    baseline, patched = ScriptedBaseline(*originals), list(patched)
    found = steady_timing(baseline, lambda _: Verified(0, patched.pop(0), None, {}))
    assert (found.original_s, found.patched_s) == expected
    assert baseline.later_s == patched == []
    assert bool(found.conditions) == (originals == [8, 12])


@pytest.mark.parametrize(
    ("profiled_s", "original_s", "is_told"),
    [(4.9, 7.4, True), (7.4, 4.9, True), (7, 7.4, False), (0.3, 0.9, False), (None, 7.4, False)],
)
def test_an_original_that_changed_speed_since_the_profile_is_named(profiled_s, original_s, is_told):
    summary = Verified(original_s, 0.1, Agreement(None), {}, profiled_s).summary()
    assert (f"The original took {profiled_s} s when it was profiled" in summary) == is_told
    assert ("profiled" in summary) == is_told
