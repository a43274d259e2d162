"""Another answer is accepted only under a named rule that the original's own code justifies."""

import pytest

from tests.support.comparing import assert_verdict, captured, each_of, right, wrong


def with_matrix(body, matrix="rng.normal(size=(30, 12))"):
    return f"def work(a):\n    {body}\nwork({matrix})\n"


FLIP = "np.where(np.arange(12) % 3, 1, -1)"
SVD = with_matrix("return tuple(np.linalg.svd(a, full_matrices=False))")
SVD_PORT = f"""
    def work(a):
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        flip = {FLIP}
        return {{}}
"""
QR = with_matrix("return tuple(np.linalg.qr(a))")
ROOT = with_matrix("w, v = np.linalg.eigh(a.T @ a); return v * np.sqrt(w) @ v.T")
SIGNED = with_matrix("v = np.linalg.eigh(a.T @ a)[1]; return v * np.sign(v[0])")
SCORES = with_matrix("return a @ np.linalg.eigh(a.T @ a)[1][:, ::-1][:, :3]")
HERMITIAN = with_matrix(
    "return np.linalg.eigh(a.conj().T @ a)[1]",
    "rng.normal(size=(30, 12)) + 1j * rng.normal(size=(30, 12))",
)
MODES = """
    import scipy.sparse as sp
    from scipy.sparse.linalg import eigsh
    def work(h, start):
        return eigsh(h, k=4, which="SA", v0=start, tol=1e-9)
    hop = sp.diags([-1.0, -1.0], [-1, 1], (400, 400))
    work((hop + sp.diags(rng.uniform(-1, 1, 400))).tocsr(), rng.normal(size=400))
"""
BLOBS = """
    from scipy import ndimage
    def work(image):
        labels, count = ndimage.label(image > 0.7)
        return labels, np.bincount(labels.ravel())[1:]
    work(rng.random((40, 50)))
"""
BLOBS_PORT = """
    from scipy import ndimage
    def work(image):
        labels = ndimage.label(image.T > 0.7, {})[0].T.copy()
        return labels, {}
"""
CLUSTERS = """
    from sklearn.cluster import KMeans
    def work(x):
        model = KMeans(3, n_init=2, random_state=0).fit(x)
        return model.labels_, model.cluster_centers_
    work(rng.normal(size=(300, 2)) + 20 * rng.integers(0, 3, (300, 1)))
"""
CLUSTERS_PORT = """
    from sklearn.cluster import KMeans
    def work(x):
        model = KMeans(3, n_init=2, random_state=0).fit(x)
        return (model.labels_ + 1) % 3, np.roll(model.cluster_centers_, {}, axis=0)
"""
COMPONENTS = """
    from scipy.sparse.csgraph import connected_components
    def work(links):
        return connected_components(links, directed=False)
    work(rng.random((60, 60)) < 0.01)
"""
COMPONENTS_PORT = """
    from scipy.sparse.csgraph import connected_components
    def work(links):
        count, labels = connected_components(links[::-1, ::-1], directed=False)
        return count, labels[::-1].copy()
"""
CLASSES = with_matrix("return a[:, :3].argmax(axis=1)")
TOP = """
    def work(score):
        return np.argsort(-score{})[:10]
    work(rng.integers(0, 50, 1000))
"""
LAST_TIES_FIRST = "np.argsort(score, kind='stable')[::-1][:10].copy()"
NEAREST = """
    def work(queries, corpus):
        similarity = queries @ corpus.T
        ids = np.argsort(-similarity, axis=1)[:, :10].copy()
        return ids, np.take_along_axis(similarity, ids, axis=1)
    work(rng.normal(size=(50, 8)), rng.normal(size=(2000, 8)))
"""
PARTIAL_SEARCH = """
    def work(queries, corpus):
        similarity = queries @ corpus[:{}].T
        ids = np.argsort(-similarity, axis=1)[:, :10].copy()
        return ids, np.take_along_axis(similarity, ids, axis=1)
"""

PAIRS = [
    right(
        "svd_signs", SVD, SVD_PORT.format("u * flip, s, vt * flip[:, None]"), "vector-signs", True
    ),
    wrong("svd_signs_on_one_side", SVD, SVD_PORT.format("u * flip, s, vt"), quick=True),
    wrong("svd_rows_flipped", SVD, SVD_PORT.format("u, s, vt * flip")),
    right(
        "qr_by_cholesky",
        QR,
        "(a @ np.linalg.inv(r := np.linalg.cholesky(a.T @ a).T), r.copy())",
        "vector-signs",
    ),
    wrong(
        "sign_free_product_negated",
        ROOT,
        "-((e := np.linalg.eigh(a.T @ a))[1] * np.sqrt(e[0]) @ e[1].T)",
    ),
    wrong("original_fixes_the_signs", SIGNED, "np.linalg.eigh(a.T @ a)[1]"),
    wrong("signs_without_a_decomposition", with_matrix("return a * 2"), f"a * 2 * {FLIP}"),
    right("projections", SCORES, "a @ -np.linalg.svd(a)[2][:3].T"),
    right(
        "complex_phases",
        HERMITIAN,
        "np.linalg.eigh(a.conj().T @ a)[1] * np.exp(1j * np.arange(12))",
    ),
    right(
        "sparse_modes_made_dense",
        MODES,
        "((e := np.linalg.eigh(h.toarray()))[0][:4].copy(), e[1][:, :4].copy())",
    ),
    right(
        "blobs_renumbered",
        BLOBS,
        BLOBS_PORT.format(None, "np.bincount(labels.ravel())[1:]"),
        "labels",
    ),
    wrong(
        "blobs_joined",
        BLOBS,
        BLOBS_PORT.format("np.ones((3, 3))", "np.bincount(labels.ravel())[1:]"),
    ),
    right("clusters_renamed", CLUSTERS, CLUSTERS_PORT.format(1), "labels"),
    wrong("centres_not_renamed", CLUSTERS, CLUSTERS_PORT.format(0)),
    right("components_renumbered", COMPONENTS, COMPONENTS_PORT, "labels"),
    wrong("classes_are_not_labels", CLASSES, "(a[:, :3].argmax(axis=1) + 1) % 3"),
    right("top_k_ties", TOP.format(""), LAST_TIES_FIRST, "top-k-ties", quick=True),
    wrong("top_k_stable", TOP.format(", kind='stable'"), LAST_TIES_FIRST),
    wrong("top_k_misses_the_best", TOP.format(""), "np.argsort(-score)[25:35].copy()"),
    wrong("approximate_unannounced", NEAREST, PARTIAL_SEARCH.format(1970)),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)


@pytest.mark.slow
@pytest.mark.parametrize(("searched", "correct"), [(1970, True), (1500, False)])
def test_recall_when_the_port_names_it(searched, correct, tmp_path_factory):
    found = captured(NEAREST, tmp_path_factory).compare(
        PARTIAL_SEARCH.format(searched), rules=("recall",)
    )
    assert found.correct is correct, found.summary


FOREST = """
    from sklearn.ensemble import RandomForestClassifier
    def work(x, y):
        return RandomForestClassifier(20, max_depth=6, random_state=0).fit(x, y)
    x = rng.normal(size=(2000, 4))
    work(x, (x[:, 0] + x[:, 1] > 0).astype(int))
"""
FOREST_PORT = """
    from sklearn.ensemble import RandomForestClassifier
    def work(x, y):
        return RandomForestClassifier(20, max_depth={}, random_state=1).fit(x, y)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("depth", "rules", "correct"),
    [(6, ("estimators",), True), (1, ("estimators",), False), (6, (), False)],
)
def test_estimators_when_the_port_names_them(depth, rules, correct, tmp_path_factory):
    found = captured(FOREST, tmp_path_factory).compare(FOREST_PORT.format(depth), rules=rules)
    assert found.correct is correct, found.summary


@pytest.mark.slow
def test_a_clusterer_is_compared_by_its_groups(tmp_path_factory):
    program = CLUSTERS.replace("model.labels_, model.cluster_centers_", "model")
    port = "__import__('sklearn.cluster').cluster.KMeans(3, n_init=3, random_state=5).fit(x)"
    found = captured(program, tmp_path_factory).compare(port, rules=("estimators", "labels"))
    assert found.correct, found.summary


GROUPS = """
    def work(n):
        return {k: k / 3 for k in range(n)}, [set(range(k, n, 3)) for k in range(3)]
    work(30)
"""
BACKWARDS = "{k: k / 3 for k in range(n)[::-1]}, [set(range(k, n, 3)) for k in (2, 1, 0)]"


@pytest.mark.slow
@pytest.mark.parametrize("rules", [(), ("unordered",)])
def test_order_counts_unless_the_port_says_otherwise(rules, tmp_path_factory):
    assert captured(GROUPS, tmp_path_factory).compare(BACKWARDS, rules=rules).correct is bool(rules)
