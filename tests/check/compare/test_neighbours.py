import numpy as np
import pytest

from workbench.guest.compare.neighbours import settle_ties
from workbench.guest.compare.outcome import ArrayStore
from workbench.guest.compare.snapshot import Snapshot

ROWS = 1000
IDS = np.tile([10, 11, 12, 13], (ROWS, 1))
SCORES = np.tile(np.float32([0.9, 0.5000001, 0.5, 0.2]), (ROWS, 1))


def leaf(array):
    snapshot = Snapshot(ArrayStore(None).keep)
    snapshot.add("x", array)
    return snapshot.leaves["x"]


@pytest.mark.parametrize(
    ("rows", "ids", "accepted"),
    [
        (ROWS, [10, 12, 11, 13], True),
        (1, [11, 10, 12, 13], False),  # no tie
        (1, [10, 11, 11, 13], False),  # one id twice
        (1, [10, 11, 12, 99], True),  # a tie for the last place
        (100, [10, 11, 12, 99], False),  # too often to be ties
        (1, [99, 11, 12, 13], False),  # an id from outside cannot be the best
    ],
)
def test_ids_may_differ_only_where_scores_tie(rows, ids, accepted):
    theirs = IDS.copy()
    theirs[:rows] = ids
    results = [("ids", leaf(IDS), leaf(theirs)), ("scores", leaf(SCORES), leaf(SCORES))]
    assert ("ids" in settle_ties(results, [])) is accepted
