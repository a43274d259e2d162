"""Which searches go to cuVS. NumPy stands in for the GPU; test_gpu_runtime.py has the real one."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ports.port import Declined
from ports.registry import generate
from tests.support.porting import facts_for, load_module, scope_of

PRELUDE = """
import numpy as np
from scipy.spatial import cKDTree, distance
def hot(q, c):
"""
MUST_PORT = {
    "batches": """
    out = np.empty((len(q), 3))
    for lo in range(0, len(q), 4):
        sim = q[lo:lo + 4] @ c.T  # cosines
        best = np.argpartition(-sim, 3, axis=1)[:, :3]
        out[lo:lo + 4] = np.sort(np.take_along_axis(sim, best, axis=1))
    return out
""",
    "the far end of an ascending order": "    return np.argsort(np.dot(q, c.T))[:, -4:]",
    "skipping the nearest": """
    d = distance.cdist(q, c, "sqeuclidean")
    return np.argsort(d,
                      axis=1)[:, 1:5]
""",
    "a k-d tree": "    return cKDTree(c, leafsize=8).query(q, k=2)[0]",
}
MUST_DECLINE = {
    "all of `s` is needed": "    s = q @ c.T\n    return np.argsort(-s)[:, :3], s.mean()",
    "no search was found": "    return np.argsort(q @ c.T, axis=0)[:, :3]",
    "only Euclidean": "    return np.argsort(distance.cdist(q, c, 'cityblock'))[:, :3]",
    "no periodic": "    return cKDTree(c % 1, boxsize=1.0).query(q % 1)",
    "changes an input": "    q /= 2\n    return np.argsort(q @ c.T)[:, :3]",
}
ARGUMENTS = tuple(np.random.default_rng(0).normal(size=(count, 5)) for count in (10, 50))


class SearchByNumpy:
    def __init__(self, approximate, timings):
        self.tree = KDTree

    def scores(self, queries, corpus, metric):
        every = queries @ corpus.T if metric == "inner_product" else cdist(queries, corpus, metric)
        return SimpleNamespace(
            largest=lambda k: np.argsort(-every)[:, :k],
            smallest=lambda k: np.argsort(every)[:, :k],
            at=lambda chosen: np.take_along_axis(every, chosen, 1),
        )


@pytest.mark.parametrize("title", MUST_PORT)
def test_the_rewritten_search_asks_the_same_question(define, tmp_path, monkeypatch, title):
    hot = define(PRELUDE + MUST_PORT[title]).hot
    port = generate("cuvs", *facts_for(hot, ARGUMENTS))
    stand_in = SimpleNamespace(NeighbourSearch=SearchByNumpy)
    monkeypatch.setitem(sys.modules, "ports.runtime.neighbours", stand_in)
    entry = getattr(load_module(tmp_path / "search_port.py", port.body), port.entry)
    assert "cuvs_search." in port.body and " @ " not in port.body
    found = entry(*map(scope_of(hot, *ARGUMENTS).get, port.arguments))
    np.testing.assert_allclose(found, hot(*ARGUMENTS))


@pytest.mark.parametrize("reason", MUST_DECLINE)
def test_other_uses_of_the_scores_are_declined(define, reason):
    with pytest.raises(Declined, match=reason):
        generate("cuvs", *facts_for(define(PRELUDE + MUST_DECLINE[reason]).hot, ARGUMENTS))


def test_only_the_approximate_port_is_judged_by_recall(define):
    given = facts_for(define(PRELUDE + MUST_PORT["a k-d tree"]).hot, ARGUMENTS)
    assert "recall" not in generate("cuvs", *given).rules
    assert generate("cuvs-approximate", *given).rules == ("recall",)
