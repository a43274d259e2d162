"""Solves a loop's systems from one factorisation, for as long as their matrix stays the same."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_MOST_CHANGES = 3  # in a row; after that the matrix is no longer compared


class Factored:
    """The library's own routine solves each new matrix, and raises or warns if it is singular."""

    def __init__(self) -> None:
        self._parts: Sequence[Any] = ()
        self._solve: Callable[[Any], Any] | None = None
        self._changes = 0

    def _has_seen(self, *parts: Any) -> bool:
        if self._changes > _MOST_CHANGES:
            return False
        if self._parts and all(map(np.array_equal, parts, self._parts)):
            self._changes = 0
            return True
        self._parts, self._solve = [np.array(part) for part in parts], None
        self._changes += 1
        return False

    def dense(self, a: Any, b: Any) -> Any:
        dtype = np.result_type(a, b)
        if a.ndim == 2 and b.ndim <= 2 and dtype.char in "dD" and self._has_seen(a):
            with contextlib.suppress(ImportError):
                if self._solve is None:
                    linalg = importlib.import_module("scipy.linalg")
                    factors = linalg.lu_factor(a.astype(dtype), check_finite=False)
                    self._solve = functools.partial(linalg.lu_solve, factors, check_finite=False)
                return self._solve(b)
        return np.linalg.solve(a, b)

    def sparse(self, a: Any, b: Any) -> Any:
        linalg, dtype = importlib.import_module("scipy.sparse.linalg"), np.result_type(a.dtype, b)
        if b.ndim == 1 and dtype.char in "dD" and self._has_seen(a.data, a.indices, a.indptr):
            if self._solve is None:
                self._solve = linalg.splu(a.astype(dtype).tocsc()).solve
            return self._solve(b.astype(dtype))
        return linalg.spsolve(a, b)
