"""Stands for the matrix of every query against a corpus, and answers what a top-k search asks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy

from ports.runtime.fallback import Fallback

NORMS_SLACK = 1e-4  # between the program's sums of squares and ours


class PairSearch:
    """NumPy's and SciPy's ways to score all pairs. `index(points, metric)` gives what searches."""

    def __init__(self, index: Callable[[Any, str], Any]) -> None:
        self._index = index

    def tree(self, points: Any) -> "_Tree":
        return _Tree(self, points)

    def product(self, left: Any, right: Any) -> "PairScores":
        """`left @ right`."""
        queries, corpus = (right, left) if numpy.ndim(right) == 1 else (left, right.T)
        return self._scores(queries, corpus, "inner_product", numpy.result_type(left, right))

    def cdist(self, queries: Any, corpus: Any, metric: str = "euclidean") -> "PairScores":
        if metric == "cosine":
            return 1 - self._scores(queries, corpus, "cosine", numpy.dtype(float))
        squares = self._scores(queries, corpus, "sqeuclidean", numpy.dtype(float))
        return squares if metric == "sqeuclidean" else squares.root()

    def squared_gaps(self, one: Any, other: Any, axis: int) -> "PairScores":
        """`((one - other) ** 2).sum(axis)`."""
        rank = max(one.ndim, other.ndim)
        for queries, corpus in ((one, other), (other, one)):
            is_single = queries.ndim == 1 and corpus.ndim == 2
            is_batch = queries.shape[1:-1] == (1,) and corpus.shape[:-2] in ((), (1,))
            if axis in (-1, rank - 1) and (is_single or is_batch):
                dtype, points = numpy.result_type(one, other), corpus.reshape(corpus.shape[-2:])
                rows = queries[:, 0] if is_batch else queries
                return self._scores(rows, points, "sqeuclidean", dtype)
        raise Fallback("the differences are not those of queries and a corpus")

    def expanded(self, left: Any, right: Any, one: Any, other: Any) -> "PairScores":
        """`one + other - 2 * left @ right`, if those two are the sums of squares."""
        column, row = (one, other) if numpy.shape(one) == (len(left), 1) else (other, one)
        if not (_holds_norms(column, left) and _holds_norms(numpy.atleast_2d(row).T, right.T)):
            raise Fallback("the sum is not a squared distance")
        dtype = numpy.result_type(left, right, one, other)
        return self._scores(left, right.T, "sqeuclidean", dtype)

    def _scores(self, queries: Any, corpus: Any, metric: str, dtype: Any) -> "PairScores":
        if type(queries) is not numpy.ndarray or queries.shape[-1:] != numpy.shape(corpus)[1:]:
            raise Fallback("the queries do not fit the corpus")
        return PairScores(self._index(corpus, metric), queries, len(corpus), dtype)


def _holds_norms(column: Any, points: Any) -> bool:
    norms = numpy.einsum("ij,ij->i", points, points)[:, None]
    return numpy.shape(column) == norms.shape and numpy.allclose(column, norms, NORMS_SLACK, 0)


@dataclass
class PairScores:
    index: Any
    queries: Any  # a matrix, or one query
    size: int  # of the corpus
    dtype: Any
    sign: int = 1  # -1 if the steps reverse the order
    steps: tuple[Callable[[Any], Any], ...] = ()  # what the program has done to every score
    diagonal: float | None = None

    def then(self, step: Callable[[Any], Any], sign: int = 1) -> "PairScores":
        diagonal = None if self.diagonal is None else step(self.diagonal)
        return replace(self, sign=self.sign * sign, steps=(*self.steps, step), diagonal=diagonal)

    def root(self) -> "PairScores":
        return self.then(numpy.sqrt)

    def __neg__(self) -> "PairScores":
        return self.then(numpy.negative, -1)

    def __rsub__(self, number: float) -> "PairScores":
        return self.then(lambda scores: number - scores, -1)

    def __array_ufunc__(self, ufunc: Any, method: str, _: Any, *floor: float) -> "PairScores":
        """`numpy.sqrt(scores)` and `numpy.maximum(scores, 0)`, which keep the order."""
        return self.then(lambda scores: ufunc(scores, *floor))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return getattr(self, function.__name__)(*args[1:], **kwargs)

    def argsort(self, axis: int = -1) -> "_Order":
        self._require_last(axis)
        return _Order(self)

    def argpartition(self, kth: int, axis: int = -1) -> "_Order":
        return self.argsort(axis)

    def fill_diagonal(self, val: float) -> None:
        self.diagonal = val

    def take_along_axis(self, indices: Any, axis: int = -1) -> Any:
        self._require_last(axis)
        chosen = numpy.atleast_2d(indices) % self.size
        scores = self.index.scores(numpy.atleast_2d(self.queries), chosen).astype(self.dtype)
        for step in self.steps:
            scores = step(scores)
        if self.diagonal is not None:
            scores[chosen == numpy.arange(len(chosen))[:, None]] = self.diagonal
        return scores.reshape(indices.shape)

    def __getitem__(self, key: Any) -> Any:
        """`scores[best]` of one query, or `scores[numpy.arange(n)[:, None], best]`."""
        *rows, columns = key if isinstance(key, tuple) else (key,)
        each_row = [numpy.arange(len(self.queries))[:, None]] * (self.queries.ndim - 1)
        if numpy.ndim(columns) != self.queries.ndim or not numpy.array_equal(rows, each_row):
            raise Fallback("scores are read that are not each query's own few")
        return self.take_along_axis(columns)

    def first(self, count: int, direction: int) -> Any:
        """The ids of each query's lowest scores, or with a `direction` of -1 of its highest."""
        queries, spare = numpy.atleast_2d(self.queries), self.diagonal is not None
        if spare and self.diagonal != direction * numpy.inf:
            raise Fallback("the diagonal is not put out of reach")
        found = self.index.first(queries, count + spare, direction * self.sign)
        if spare:
            is_own = found == numpy.arange(len(found))[:, None]
            found = numpy.take_along_axis(found, is_own.argsort(axis=1, kind="stable"), 1)[:, :-1]
        return found if self.queries.ndim == 2 else found[0]

    def _require_last(self, axis: int) -> None:
        if axis not in (-1, self.queries.ndim - 1):
            raise Fallback("the scores are not ranked for each query")


@dataclass(frozen=True)
class _Order:
    """What `argsort` gives. It is worked out once one end of it is asked for."""

    scores: PairScores
    direction: int = 1

    def __getitem__(self, key: Any) -> Any:
        *rows, columns = key if isinstance(key, tuple) else (key,)
        if rows != [slice(None)] * (self.scores.queries.ndim - 1) or type(columns) is not slice:
            raise Fallback("the order is not cut to its first or last few")
        size, direction = self.scores.size, self.direction
        if columns == slice(None, None, -1):
            return _Order(self.scores, -direction)
        places = numpy.array(range(size)[columns], int)
        if places.size and places.min() > size - 1 - places.max():
            places, direction = size - 1 - places, -direction
        return self.scores.first(int(places.max(initial=0)) + 1, direction)[..., places]


@dataclass(frozen=True)
class _Tree:
    """`scipy.spatial.KDTree`."""

    search: PairSearch
    points: Any

    def query(self, x: Any, k: int = 1, workers: int = 1) -> tuple[Any, Any]:
        scores = self.search.cdist(x, self.points)
        nearest = scores.first(k, 1)
        distances = scores.take_along_axis(nearest)
        return (distances.T[0], nearest.T[0]) if k == 1 else (distances, nearest)
