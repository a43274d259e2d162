"""The support code of the library ports, against NumPy and SciPy, on a GPU."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial

from ports.runtime.fallback import Fallback

pytestmark = pytest.mark.gpu
RNG = np.random.default_rng(5)


def scores(kind, dtype, shape):
    values = RNG.normal(size=shape).astype(dtype)
    if kind == "ties":
        return values.round()
    if kind == "extremes":
        values[..., ::7], values[..., 1::11], values[..., 2::13] = np.nan, -np.inf, -0.0
    return values


@pytest.mark.parametrize("kind", ["plain", "ties", "extremes"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "kth"), [((70, 5001), 10), ((8, 9, 2048), -1), ((64, 9000), 0)])
def test_argpartition_rows_partitions_every_row(kind, dtype, shape, kth):
    import cupy

    from ports.runtime.top_k import argpartition_rows

    values = scores(kind, dtype, shape)
    order = argpartition_rows(cupy.asarray(values), kth).get()
    assert (np.sort(order) == np.arange(shape[-1])).all()
    placed, expected = np.take_along_axis(values, order, -1), np.sort(values)
    np.testing.assert_array_equal(placed[..., kth], expected[..., kth])
    np.testing.assert_array_equal(np.sort(placed[..., :kth]), expected[..., :kth])


@pytest.mark.parametrize("dtype", ["<i2", ">u4", ">f8", "u1", "c8"])
@pytest.mark.parametrize(("count", "offset"), [(-1, 0), (1000, 24), (10**9, 8), (0, 0)])
def test_read_raw_reads_what_fromfile_does(tmp_path, dtype, count, offset):
    pytest.importorskip("kvikio")
    from ports.runtime.direct_read import read_raw

    path = tmp_path / "données.bin"
    RNG.integers(100, size=100_000).astype(dtype).tofile(path)
    expected = np.fromfile(path, dtype, count, offset=offset)
    np.testing.assert_array_equal(read_raw(path, dtype, count, offset=offset).get(), expected)


def test_read_raw_moves_an_open_file_on(tmp_path):
    pytest.importorskip("kvikio")
    from ports.runtime.direct_read import read_raw

    np.arange(10, dtype="i4").tofile(tmp_path / "ten")
    with open(tmp_path / "ten", "rb") as file:
        file.read(4)
        assert read_raw(file, "i4", 3).tolist() == [1, 2, 3]
        assert file.tell() == 16


@pytest.mark.parametrize("order", ["C", "F"])
def test_read_npy_keeps_shape_and_order(tmp_path, order):
    pytest.importorskip("kvikio")
    from ports.runtime.direct_read import describe_storage, read_npy

    values = np.asarray(RNG.normal(size=(30, 17)), order=order)
    np.save(tmp_path / "values.npy", values)
    np.testing.assert_array_equal(read_npy(tmp_path / "values.npy").get(), values)
    assert "GPUDirect Storage" in describe_storage()[0]


@pytest.mark.parametrize("which", ["SA", "LA", "LM"])
@pytest.mark.parametrize("with_vectors", [True, False])
def test_raft_eigsh_orders_its_values_as_scipy_does(which, with_vectors):
    pytest.importorskip("pylibraft")
    import cupyx.scipy.sparse

    from ports.runtime.lanczos import raft_eigsh

    matrix = scipy.sparse.diags([1.0, RNG.normal(size=2000), 1.0], [-1, 0, 1], (2000, 2000)).tocsr()
    options = {"k": 5, "which": which, "tol": 1e-10, "return_eigenvectors": with_vectors}
    expected = scipy.sparse.linalg.eigsh(matrix, **options)
    found = raft_eigsh(cupyx.scipy.sparse.csr_matrix(matrix), **options)
    values, wanted = (found[0], expected[0]) if with_vectors else (found, expected)
    np.testing.assert_allclose(values.get(), wanted, rtol=1e-8)


def test_raft_eigsh_hands_back_what_has_not_converged():
    pytest.importorskip("pylibraft")
    import cupyx.scipy.sparse

    from ports.runtime.lanczos import raft_eigsh

    chain = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (50_000, 50_000)).tocsr()
    with pytest.raises(Fallback, match="did not converge"):
        raft_eigsh(cupyx.scipy.sparse.csr_matrix(chain), which="SA", maxiter=30, tol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact_search_finds_numpys_neighbours(dtype):
    pytest.importorskip("cuvs")
    from ports.runtime.neighbours import NeighbourIndexes
    from ports.runtime.pair_scores import PairSearch

    corpus, queries = (RNG.normal(size=(n, 24)).astype(dtype) for n in (5000, 40))
    search = PairSearch(NeighbourIndexes(approximate=False, timings={}))
    best = np.argsort(-search.product(queries, corpus.T))[:, :5]
    np.testing.assert_array_equal(best, np.argsort(-queries @ corpus.T)[:, :5])
    distances, nearest = search.tree(corpus + 1000).query(queries + 1000, k=3)
    expected = scipy.spatial.KDTree(corpus + 1000).query(queries + 1000, k=3)
    np.testing.assert_array_equal(nearest, expected[1])
    np.testing.assert_allclose(distances, expected[0])
