"""SciPy's pairwise distances. CuPy's own need cuVS, which few environments have."""

import importlib
from typing import Any

import cupy as cp

from ports.runtime.like_numpy import on_device, on_host


def all_distances(XA: Any, XB: Any, metric: str = "euclidean", **options: Any) -> Any:
    """`scipy.spatial.distance.cdist`, summed coordinate by coordinate as SciPy does."""
    usual = metric in ("cityblock", "euclidean", "sqeuclidean") and not options
    if not (usual and XA.ndim == XB.ndim == 2 and XA.shape[1] == XB.shape[1]):
        cdist = importlib.import_module("scipy.spatial.distance").cdist
        return on_device(cdist(on_host(XA), on_host(XB), metric, **on_host(options)))
    total = cp.zeros((len(XA), len(XB)))
    for first, second in zip(XA.T.astype(float), XB.T.astype(float), strict=True):
        difference = first[:, None] - second
        total += abs(difference) if metric == "cityblock" else difference * difference
    return cp.sqrt(total) if metric == "euclidean" else total


def pair_distances(X: Any, metric: str = "euclidean", **options: Any) -> Any:
    """`scipy.spatial.distance.pdist`."""
    if metric in ("mahalanobis", "seuclidean"):  # their defaults depend on all the rows given
        pdist = importlib.import_module("scipy.spatial.distance").pdist
        return on_device(pdist(on_host(X), metric, **on_host(options)))
    position = cp.arange(len(X))
    return all_distances(X, X, metric, **options)[position[:, None] < position]
