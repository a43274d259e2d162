"""Nearest-neighbour search by cuVS, behind the few operations that NumPy code asks of it."""

import time
from typing import Any

import cupy
import numpy
from cuvs.neighbors import brute_force, cagra

from ports.runtime.fallback import Fallback
from ports.runtime.transfer import to_device

# cuVS ranks in float32. It is asked for this many more, which are ranked in the caller's precision.
SPARE_NEIGHBOURS = 16
CAGRA_BEAM = 256
GATHERED_ITEMS = 2**27  # at most this many numbers of the corpus are gathered at once


class NeighbourSearch:
    """The searches of one call. An index is built once, however many batches of queries follow."""

    def __init__(self, approximate: bool, timings: dict[str, float]) -> None:
        self._approximate = approximate
        self._indexes: dict[tuple[int, str], _Corpus] = {}
        self._timings = timings
        timings.update({"Building the index": 0.0, "Searching": 0.0})

    def scores(self, queries: Any, corpus: Any, metric: str) -> "_PairScores":
        return _PairScores(self._corpus(corpus, metric), _float_matrix(queries))

    def tree(self, points: Any) -> "_Corpus":
        return self._corpus(points, "euclidean")

    def _corpus(self, points: Any, metric: str) -> "_Corpus":
        if (id(points), metric) not in self._indexes:
            self._indexes[id(points), metric] = _Corpus(
                points, metric, self._approximate, self._timings
            )
        return self._indexes[id(points), metric]


class _Corpus:
    def __init__(
        self, points: Any, metric: str, approximate: bool, timings: dict[str, float]
    ) -> None:
        began = time.perf_counter()
        self._host = points  # held so that its id stays its own
        self.points, self.metric = _float_matrix(points), metric
        self._approximate, self._timings = approximate, timings
        # Distances do not depend on the origin, and float32 is finest near it.
        self._origin = 0 if metric == "inner_product" else self.points.mean(axis=0)
        self._narrowed = self._narrow(self.points)
        ranking = metric if metric == "inner_product" else "sqeuclidean"
        if approximate:
            self._index = cagra.build(cagra.IndexParams(metric=ranking), self._narrowed)
        else:
            self._index = brute_force.build(self._narrowed, metric=ranking)
        timings["Building the index"] += time.perf_counter() - began

    def query(self, x: Any, k: int = 1, workers: int = 1) -> tuple[Any, Any]:
        """`scipy.spatial.KDTree.query`."""
        scores = _PairScores(self, _float_matrix(x))
        nearest = scores.smallest(k)
        distances = scores.at(nearest)
        return (distances[:, 0], nearest[:, 0]) if k == 1 else (distances, nearest)

    def candidates(self, queries: Any, k: int) -> Any:
        if not 0 < k <= len(self.points) or queries.shape[1] != self.points.shape[1]:
            raise Fallback("k or the queries do not fit the corpus")
        began, narrowed = time.perf_counter(), self._narrow(queries)
        count = min(k + SPARE_NEIGHBOURS, len(self.points))
        if self._approximate:
            beam = cagra.SearchParams(itopk_size=max(CAGRA_BEAM, count))
            found = cagra.search(beam, self._index, narrowed, count)[1]
        else:
            found = brute_force.search(self._index, narrowed, count)[1]
        self._timings["Searching"] += time.perf_counter() - began
        return cupy.asarray(found).astype(cupy.int64)

    def _narrow(self, points: Any) -> Any:
        narrowed = cupy.ascontiguousarray(points - self._origin, cupy.float32)
        cupy.cuda.get_current_stream().synchronize()  # cuVS works on a stream of its own
        return narrowed


class _PairScores:
    """Stands for the matrix of every query against the whole corpus, which is never formed."""

    def __init__(self, corpus: _Corpus, queries: Any) -> None:
        self._corpus, self._queries = corpus, queries
        self._is_product = corpus.metric == "inner_product"

    def largest(self, k: int) -> Any:
        if not self._is_product:
            raise Fallback("cuVS does not search for the farthest points")
        return self._best(self._queries, k, sign=-1)

    def smallest(self, k: int) -> Any:
        return self._best(-self._queries if self._is_product else self._queries, k, sign=1)

    def at(self, chosen: Any) -> Any:
        return self._scores(cupy.asarray(chosen)).get()

    def _best(self, queries: Any, k: int, sign: int) -> Any:
        candidates = self._corpus.candidates(queries, k)
        order = cupy.argsort(sign * self._scores(candidates), axis=1)[:, :k]
        return cupy.take_along_axis(candidates, order, axis=1).get()

    def _scores(self, chosen: Any) -> Any:
        batches = -(-chosen.size * self._queries.shape[1] // GATHERED_ITEMS)
        pairs = zip(*(cupy.array_split(a, batches) for a in (self._queries, chosen)), strict=True)
        return cupy.concatenate([self._batch_scores(*pair) for pair in pairs])

    def _batch_scores(self, queries: Any, chosen: Any) -> Any:
        neighbours = self._corpus.points[chosen]
        if self._is_product:
            return (neighbours * queries[:, None]).sum(axis=2)
        squares = cupy.square(neighbours.astype(cupy.float64) - queries[:, None]).sum(axis=2)
        return squares if self._corpus.metric == "sqeuclidean" else cupy.sqrt(squares)


def _float_matrix(array: Any) -> Any:
    is_matrix = type(array) is numpy.ndarray and array.ndim == 2 and array.size
    if not is_matrix or array.dtype not in ("float32", "float64"):
        raise Fallback("cuVS takes matrices of float32 or float64")
    on_device = to_device(array)
    if not cupy.isfinite(on_device.astype(cupy.float32, copy=False)).all():
        raise Fallback("a value is NaN, or too large for float32")
    return on_device
