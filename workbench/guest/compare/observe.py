"""Watch the original for library calls whose answer is not unique.

This is what justifies a named rule. It also flips the signs of half the vectors that a
decomposition returns, which shows the results that follow those signs and the ones that do not.
In the same way it turns round what `argpartition` leaves in no promised order.
"""

from __future__ import annotations

import contextlib
import math
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..facts import project_path
from .outcome import Observed, digest_of

# For each result in turn, the axis that counts its vectors.
DECOMPOSITIONS: dict[str, tuple[int | None, ...]] = {
    **dict.fromkeys(("eig", "eigh", "eigs", "eigsh", "lobpcg"), (None, -1)),
    **dict.fromkeys(("eigh_tridiagonal", "eig_banded"), (None, -1)),
    **dict.fromkeys(("svd", "svds"), (-1, None, -2)),
    "qr": (-1, -2),
}
SOLVERS = {"cg", "cgs", "bicg", "bicgstab", "gmres", "lgmres", "minres", "qmr", "tfqmr", "gcrotmk"}
SOLVERS |= {"lsqr", "lsmr", "eigs", "eigsh", "svds", "lobpcg"}
IMAGE_LABELLERS = {"label", "watershed", "slic", "felzenszwalb"}
CLUSTERERS = {"fit", "fit_predict", "predict", "fcluster", "kmeans2"}
CLUSTERERS |= {"k_means", "dbscan"}
CLUSTERING_MODULES = ("sklearn.cluster", "sklearn.mixture", "scipy.cluster")
SELECTORS = {"argpartition", "argsort", "topk", "kneighbors"}
WATCHED = {*DECOMPOSITIONS, *SOLVERS, *IMAGE_LABELLERS, *CLUSTERERS, *SELECTORS}
# Compiled, so their calls cannot be watched. It is enough that the original names one.
UNSEEN_LABELLERS = {"connected_components"}


@contextlib.contextmanager
def observing(observed: Observed, flipped_parity: int, project: str) -> Iterator[None]:
    def on_event(frame: types.FrameType, event: str, value: Any) -> None:
        if event == "c_call":
            if getattr(value, "__name__", None) in SELECTORS:
                observed.selects_top |= _allows_any_order(frame, project)
        elif event == "return" and frame.f_code.co_name in WATCHED:
            _note_return(observed, frame, value, project)
            if frame.f_code.co_name == "argpartition" and isinstance(value, np.ndarray):
                _reorder(value, frame.f_locals)
            if _is_outermost_decomposition(frame) and isinstance(value, tuple):
                observed.decompositions += math.prod(np.shape(value[-1])[:-2])  # of a stack
                _flip(value, DECOMPOSITIONS[frame.f_code.co_name], flipped_parity)

    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(None)


def label_digest(labels: Any) -> str:
    return digest_of(np.asarray(labels, np.int64))


def _note_return(observed: Observed, frame: types.FrameType, value: Any, project: str) -> None:
    name, module, variables = frame.f_code.co_name, _module_of(frame), frame.f_locals
    if name in SELECTORS and frame.f_back and not project_path(frame.f_code.co_filename, project):
        observed.selects_top |= _allows_any_order(frame.f_back, project)
    if name in SOLVERS and module.startswith("scipy.sparse.linalg"):
        stated = variables.get("rtol", variables.get("tol", variables.get("btol")))
        stated = float(stated or np.finfo(float).eps)
        observed.solver_tolerance = max(observed.solver_tolerance, stated)
    is_image = name in IMAGE_LABELLERS and module.startswith(("scipy.ndimage", "skimage"))
    if is_image or (name in CLUSTERERS and module.startswith(CLUSTERING_MODULES)):
        for result in value if isinstance(value, tuple) else [getattr(value, "labels_", value)]:
            if isinstance(result, np.ndarray) and result.dtype.kind in "iu":
                observed.labellings[label_digest(result)] = is_image


def _allows_any_order(caller: types.FrameType, project: str) -> bool:
    code = caller.f_code
    asks_for_stable = any(word in code.co_consts for word in ("stable", "mergesort", ("stable",)))
    return project_path(code.co_filename, project) is not None and not asks_for_stable


def _module_of(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_decomposition(frame: types.FrameType) -> bool:
    in_library = _module_of(frame).startswith(("numpy.", "scipy."))
    return in_library and frame.f_code.co_name in DECOMPOSITIONS


def _is_outermost_decomposition(frame: types.FrameType) -> bool:
    caller = frame.f_back
    while caller and not _is_decomposition(caller):
        caller = caller.f_back
    return _is_decomposition(frame) and caller is None


def _flip(results: tuple[Any, ...], axes: tuple[int | None, ...], parity: int) -> None:
    for result, axis in zip(results, axes, strict=False):
        if axis is not None and isinstance(result, np.ndarray) and result.ndim >= 2:
            # Like a chessboard, so that the matrices of a stack do not all flip alike.
            vectors = np.moveaxis(result, axis, -2)
            vectors[np.indices(vectors.shape[:-1]).sum(axis=0) % 2 == parity] *= -1


def _reorder(partition: Any, arguments: dict[str, Any]) -> None:
    if np.ndim(kth := arguments.get("kth", ())) == 0:
        places = np.moveaxis(partition, arguments["axis"] or 0, 0)
        for side in (places[:kth], places[kth:][1:]):
            side[...] = side[::-1].copy()
