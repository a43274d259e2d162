"""Which searches go to cuVS. Without a GPU, NumPy stands in for its index."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ports.port import Declined
from ports.registry import generate
from ports.runtime.fallback import Fallback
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
    "a reversed order, and scores by row and column": """
    sims = q.dot(c.T)
    best = sims.argsort(axis=1)[:, ::-1][:, :3]
    return best + sims[np.arange(len(q))[:, None], best]
""",
    "the expanded square": """
    d = np.sum(q**2, 1)[:, None] - 2 * q @ c.T + np.sum(c**2, 1)
    d = np.sqrt(np.maximum(d, 0))
    order = np.argsort(d, axis=1)
    return np.take_along_axis(d, order[:, :3], 1)
""",
    "broadcast differences": """
    return np.argsort(np.linalg.norm(q[:, None, :] - c[None], axis=2), axis=1)[:, :4]
""",
    "one query at a time": """
    found = []
    for point in q:
        d = np.sqrt(((c - point) ** 2).sum(axis=1))
        near = np.argpartition(d, 3)[:3]
        found.append(d[near[np.argsort(d[near])]])
    return found
""",
    "a product for each query": "    return [np.argsort(c @ point)[-1:-4:-1] for point in q]",
    "all but itself": """
    sims = c @ c.T
    np.fill_diagonal(sims, -np.inf)
    return np.argsort(-sims)[:, :3]
""",
    "cosine distances": """
    d = distance.cdist(q, c, metric="cosine")
    return np.take_along_axis(d, np.argsort(d)[:, :3], axis=1)
""",
}
MUST_DECLINE = {
    "all of `s` is needed": "    s = q @ c.T\n    return np.argsort(-s)[:, :3], s.mean()",
    "no search was found": "    return np.argsort(abs(q @ c.T))[:, :3]",
    "all of `np.argsort": "    return np.argsort(q @ c.T)",
    "between the searches": """
    left = c.copy()
    for point in q:
        left[np.argsort(left @ point)[:2]] = 0
""",
    "only Euclidean": "    return np.argsort(distance.cdist(q, c, 'cityblock'))[:, :3]",
    "no periodic": "    return cKDTree(c % 1, boxsize=1.0).query(q % 1)",
    "changes an input": "    q /= 2\n    return np.argsort(q @ c.T)[:, :3]",
}
ARGUMENTS = tuple(np.random.default_rng(count).normal(size=(count, 5)) for count in (10, 50))


class IndexByNumpy:
    def __init__(self, points, metric):
        self.every = {
            "inner_product": lambda queries: queries @ points.T,
            "cosine": lambda queries: 1 - cdist(queries, points, "cosine"),
            "sqeuclidean": lambda queries: cdist(queries, points, "sqeuclidean"),
        }[metric]

    def first(self, queries, k, direction):
        return np.argsort(direction * self.every(queries))[:, :k]

    def scores(self, queries, chosen):
        return np.take_along_axis(self.every(queries), chosen, 1)


@pytest.fixture(params=["numpy", pytest.param("cuvs", marks=pytest.mark.gpu)])
def search(request, define, tmp_path, monkeypatch):
    """What the port of a function's body gives, and what the function does."""
    if request.param == "cuvs":
        pytest.importorskip("cuvs")
    else:
        stand_in = SimpleNamespace(NeighbourIndexes=lambda **_: IndexByNumpy)
        monkeypatch.setitem(sys.modules, "ports.runtime.neighbours", stand_in)

    def run(body):
        hot = define(PRELUDE + body).hot
        port = generate("cuvs", *facts_for(hot, ARGUMENTS))
        entry = getattr(load_module(tmp_path / "search_port.py", port.body), port.entry)
        assert "cuvs_search." in port.body and " @ " not in port.body
        return entry(*map(scope_of(hot, *ARGUMENTS).get, port.arguments)), hot(*ARGUMENTS)

    return run


@pytest.mark.parametrize("title", MUST_PORT)
def test_the_rewritten_search_asks_the_same_question(search, title):
    np.testing.assert_allclose(*search(MUST_PORT[title]), strict=True)


@pytest.mark.parametrize(
    "body",
    [
        "    return np.argsort(q @ c.T, axis=0)[:, :3]",
        "    return np.argsort(q @ c.T)[:3]",
        "    return np.argsort(q[:, :1] + c[:, 0] - 2 * q @ c.T)[:, :3]",
        "    s = c @ c.T\n    np.fill_diagonal(s, 0)\n    return np.argsort(s)[:, :3]",
    ],
    ids=["down the columns", "whole rows", "no sums of squares", "a diagonal that may be chosen"],
)
def test_what_only_looks_like_a_search_goes_back_to_the_original(search, body):
    with pytest.raises(Fallback):
        search(body)


@pytest.mark.parametrize("reason", MUST_DECLINE)
def test_other_uses_of_the_scores_are_declined(define, reason):
    with pytest.raises(Declined, match=reason):
        generate("cuvs", *facts_for(define(PRELUDE + MUST_DECLINE[reason]).hot, ARGUMENTS))


def test_only_the_approximate_port_is_judged_by_recall(define):
    given = facts_for(define(PRELUDE + MUST_PORT["a k-d tree"]).hot, ARGUMENTS)
    assert "recall" not in generate("cuvs", *given).rules
    assert generate("cuvs-approximate", *given).rules == ("recall",)
