"""Answers that a GPU library gives in its own way, beside wrong ones that look like them."""

import pytest

from tests.support.comparing import assert_verdict, captured, each_of, right, untold, wrong

NEAREST = """
    def work(q, c):
        d = ((q[:, None] - c) ** 2).sum(axis=2)
        near = np.argpartition(d, 8, axis=1)[:, :8]
        {}
        return near, np.take_along_axis(d, near, 1)
    work(rng.normal(size=(60, 3)), rng.normal(size=(900, 3)))
"""
AS_PICKED = NEAREST.format("pass")
SORTED = NEAREST.format(
    "near = np.take_along_axis(near, np.take_along_axis(d, near, 1).argsort(), 1)"
)
BY_SORTING = """
    def work(q, c):
        d = ((q[:, None] - c) ** 2).sum(axis=2)
        near = np.argsort(d)[:, {}]
        return near.copy(), np.take_along_axis(d, {}, 1)
"""
SEARCHES = [
    right("picked_in_another_order", AS_PICKED, BY_SORTING.format("7::-1", "near"), "partition"),
    wrong("nearest_left_out", AS_PICKED, BY_SORTING.format("1:9", "near")),
    wrong("scores_not_beside_their_ids", AS_PICKED, BY_SORTING.format(":8", "near[:, ::-1]")),
    wrong("original_sorts_what_it_picked", SORTED, BY_SORTING.format("7::-1", "near")),
]

GRAPH = """
    import networkx as nx
    def work(G):
        return {}
    work(nx.planted_partition_graph(4, 30, 0.5, 0.02, seed=1))
"""
RANKING = GRAPH.format("sorted(nx.degree_centrality(G).items(), key=lambda item: -item[1])")
NARROWLY = """
    import networkx as nx
    def work(G):
        scores = [(n, float(np.float32(d / {}))) for n, d in reversed(list(G.degree))]
        return sorted(scores, key=lambda item: {}item[1])
"""
RANKINGS = [
    right("ranking_in_float32", RANKING, NARROWLY.format(119, "-"), "graph-scores"),
    wrong("ranking_normalised_otherwise", RANKING, NARROWLY.format(120, "-")),
    wrong("ranking_upside_down", RANKING, NARROWLY.format(119, "")),
]
LOUVAIN = GRAPH.format("nx.community.louvain_communities(G, seed=1)").replace("30, 0.5", "60, 0.5")
CUT_AT = "[set(range(*ends)) for ends in __import__('itertools').pairwise({})][::-1]"
COMMUNITIES = [
    right("one_node_elsewhere", LOUVAIN, CUT_AT.format([0, 60, 121, 180, 240]), "communities"),
    wrong("two_communities_merged", LOUVAIN, CUT_AT.format([0, 120, 180, 240]), "score"),
    wrong("a_node_lost", LOUVAIN, CUT_AT.format([1, 60, 120, 180, 240])),
]

FOREST = """
    from sklearn.ensemble import RandomForestClassifier
    def work(X, y):
        forest = RandomForestClassifier({}).fit(X[:400], y[:400])
        return forest.score(X[400:], y[400:]), {}
"""
DATA = "    X = rng.normal(size=(1200, 4))\n    work(X, (X[:, 0] > 0) + 2 * (X[:, 1] > 1))\n"
PREDICTIONS = "forest.predict(X[400:])"
SCORED = FOREST.format("20, random_state=0", PREDICTIONS) + DATA
MODELS = [
    right("other_trees", SCORED, FOREST.format("20, random_state=1", PREDICTIONS), "estimators"),
    wrong("stumps", SCORED, FOREST.format("20, max_depth=1, random_state=0", PREDICTIONS)),
    untold("rows_reversed", SCORED, FOREST.format("20, random_state=1", PREDICTIONS + "[::-1]")),
    untold("classes_renamed", SCORED, FOREST.format("20, random_state=1", "3 - " + PREDICTIONS)),
]

TRAINING = """
    import torch
    def work(model, optimiser, x):
        for _ in range(20):
            optimiser.zero_grad()
            (model(x{}) - x{}[:, :1].sin()).square().mean().backward()
            optimiser.step()
        {}
"""
NETWORK = """
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Tanh(), torch.nn.Linear(512, 1))
    net = net.double()
    work(net, torch.optim.SGD(net.parameters(), 0.01, momentum=0.9), torch.randn(400, 64).double())
"""
DESCENT = TRAINING.format("", "", "") + NETWORK
TRAININGS = [
    right("rows_summed_in_reverse", DESCENT, TRAINING.format(".flip(0)", ".flip(0)", "")),
    wrong("last_row_dropped", DESCENT, TRAINING.format("[:-1]", "[:-1]", "")),
]


@each_of(SEARCHES)
def test_search(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)


@each_of(RANKINGS)
def test_ranking(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory, rules=("unordered", "graph-scores"))


@each_of(COMMUNITIES)
def test_communities(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory, rules=("unordered", "communities"))


@each_of(MODELS)
def test_what_a_model_gave(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory, rules=("estimators",))


@each_of(TRAININGS)
def test_training(pair, tmp_path_factory):
    pytest.importorskip("torch")
    assert_verdict(pair, tmp_path_factory)


CANCELLING = """
    def work(x):
        return "mean", (x - x.mean(axis=0) * 0.999).sum(axis=0)
    work(rng.normal(size=(4000, 50)))
"""


@pytest.mark.slow
def test_rounding_that_was_not_looked_into_is_not_listed_beside_a_real_mismatch(tmp_path_factory):
    port = "{!r}, (x - x.mean(axis=0) * 0.999)[::-1].sum(axis=0)"
    program = captured(CANCELLING, tmp_path_factory)
    assert "inputs moved" in program.compare(port.format("mean")).tolerance
    found = program.compare(port.format("median"))
    assert [mismatch.where for mismatch in found.mismatches] == ["result[0]"]
