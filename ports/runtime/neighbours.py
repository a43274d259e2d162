"""Nearest-neighbour search by cuVS."""

import time
from typing import Any

import cupy
import numpy
from cuvs.neighbors import brute_force, cagra

from ports.runtime.fallback import Fallback
from ports.runtime.subnormals import keeping_subnormals
from ports.runtime.transfer import to_device

# cuVS ranks in float32. It is asked for this many more, which are ranked in the caller's precision.
SPARE_NEIGHBOURS = 16
CAGRA_BEAM = 256
GATHERED_ITEMS = 2**27  # at most this many numbers of the corpus are gathered at once


class NeighbourIndexes:
    """The indexes of one call. Each is built once, however many batches of queries follow."""

    def __init__(self, approximate: bool, timings: dict[str, float]) -> None:
        self._approximate, self._timings = approximate, timings
        self._latest: tuple[Any, _Index] | None = None
        timings.update({"Building the index": 0.0, "Searching": 0.0})

    def __call__(self, points: Any, metric: str) -> "_Index":
        _require_floats(points)
        key = (points.__array_interface__, metric)
        if self._latest is None or self._latest[0] != key:
            self._latest = key, _Index(points, metric, self._approximate, self._timings)
        return self._latest[1]


class _Index:
    """`metric` is "sqeuclidean", "inner_product", or "cosine" for the product of unit vectors."""

    def __init__(
        self, points: Any, metric: str, approximate: bool, timings: dict[str, float]
    ) -> None:
        began = time.perf_counter()
        self._host = points  # held so that its address stays its own
        self._approximate, self._timings, self._metric = approximate, timings, metric
        self._is_product = metric != "sqeuclidean"
        self._points = self._uploaded(points)
        # Distances do not depend on the origin, and float32 is finest near it.
        self._origin = 0 if self._is_product else self._points.mean(axis=0)
        self._narrowed = self._narrow(self._points)
        ranking = "inner_product" if self._is_product else metric
        if approximate:
            self._index = cagra.build(cagra.IndexParams(metric=ranking), self._narrowed)
        else:
            self._index = brute_force.build(self._narrowed, metric=ranking)
        timings["Building the index"] += time.perf_counter() - began

    @keeping_subnormals()
    def first(self, queries: Any, k: int, direction: int) -> Any:
        """The ids of each query's `k` lowest scores, or with a `direction` of -1 of its highest."""
        if direction < 0 and not self._is_product:
            raise Fallback("cuVS does not search for the farthest points")
        if not 0 < k <= len(self._points):
            raise Fallback("k does not fit the corpus")
        queries = self._uploaded(queries)
        candidates = self._candidates(queries * -direction if self._is_product else queries, k)
        order = cupy.argsort(direction * self._scores(queries, candidates), axis=1)[:, :k]
        return cupy.take_along_axis(candidates, order, axis=1).get()

    @keeping_subnormals()
    def scores(self, queries: Any, chosen: Any) -> Any:
        return self._scores(self._uploaded(queries), cupy.asarray(chosen)).get()

    def _candidates(self, queries: Any, k: int) -> Any:
        began, narrowed = time.perf_counter(), self._narrow(queries)
        count = min(k + SPARE_NEIGHBOURS, len(self._points))
        if self._approximate:
            beam = cagra.SearchParams(itopk_size=max(CAGRA_BEAM, count))
            found = cagra.search(beam, self._index, narrowed, count)[1]
        else:
            found = brute_force.search(self._index, narrowed, count)[1]
        self._timings["Searching"] += time.perf_counter() - began
        return cupy.asarray(found).astype(cupy.int64)

    def _uploaded(self, points: Any) -> Any:
        _require_floats(points)
        on_device = to_device(points)
        if self._metric == "cosine":
            on_device = on_device / cupy.linalg.norm(on_device.astype(float), axis=1, keepdims=True)
        if not cupy.isfinite(on_device.astype(cupy.float32, copy=False)).all():
            raise Fallback("a value is NaN, or too large for float32")
        return on_device

    def _narrow(self, points: Any) -> Any:
        narrowed = cupy.ascontiguousarray(points - self._origin, cupy.float32)
        cupy.cuda.get_current_stream().synchronize()  # cuVS works on a stream of its own
        return narrowed

    def _scores(self, queries: Any, chosen: Any) -> Any:
        batches = -(-chosen.size * queries.shape[1] // GATHERED_ITEMS)
        pairs = zip(*(cupy.array_split(a, batches) for a in (queries, chosen)), strict=True)
        return cupy.concatenate([self._batch_scores(*pair) for pair in pairs])

    def _batch_scores(self, queries: Any, chosen: Any) -> Any:
        neighbours = self._points[chosen]
        if self._is_product:
            return (neighbours * queries[:, None]).sum(axis=2)
        return cupy.square(neighbours.astype(cupy.float64) - queries[:, None]).sum(axis=2)


def _require_floats(array: Any) -> None:
    is_matrix = type(array) is numpy.ndarray and array.ndim == 2 and array.size
    if not is_matrix or array.dtype not in ("float32", "float64"):
        raise Fallback("cuVS takes matrices of float32 or float64")
