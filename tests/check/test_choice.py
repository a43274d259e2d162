import pytest

from workbench.check.choice import how_many


@pytest.mark.parametrize(
    ("shares", "count"),
    [
        ([], 0),
        ([0.01], 1),
        ([0.3, 0.1], 1),
        ([0.8, 0.1, 0.02], 2),
        ([0.94, 0.05], 1),
        ([0.4, 0.2, 0.16, 0.15], 3),
    ],
)
def test_a_small_hotspot_counts_if_it_is_much_of_the_rest(shares, count):
    assert how_many(shares) == count
