"""Slightly different ways to run the original, which show how sensitive it is."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from .inputs import Rewriter
from .outcome import Array
from .structure import is_short
from .tolerance import chunks

NUDGE_ULPS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
ROUND_DECIMALS = 3
MAX_OVERLAP_CHECKS = 200
GOLDEN_RATIO_BITS = 0x9E3779B97F4A7C15


def nudge(scope: dict[str, Any], seed: int) -> bool:
    """Move each float by a few ulps. False if there was none to move."""
    return Rewriter(lambda array: _nudged(array, seed)).rewrite_scope(scope, list(scope))


def _nudged(array: Array, seed: int) -> Array | None:
    """Equal values move alike, so ties and symmetry survive.

    Round values stay: they were not rounded on their way here, and they sit on thresholds.
    """
    if array.dtype.kind not in "fc" or np.finfo(array.dtype).bits > 64:
        return None
    new = np.array(array, array.dtype.newbyteorder("="), order="C")
    parts = new.reshape(-1).view(new.real.dtype)
    mixer = np.uint64((GOLDEN_RATIO_BITS * (2 * seed + 1)) % 2**64)
    moved = False
    for part in chunks(parts.size):
        values = parts[part]
        wide = np.abs(values).astype(np.float64)
        movable = np.round(wide, ROUND_DECIMALS).astype(values.dtype) != np.abs(values)
        movable &= np.isfinite(wide) & (wide > np.finfo(values.dtype).tiny) & ~is_short(wide)
        hashed = wide.view(np.uint64) * mixer
        hashed = (hashed ^ (hashed >> np.uint64(32))) * mixer
        steps = NUDGE_ULPS[hashed >> np.uint64(61)] * movable
        values.view(f"i{values.itemsize}")[...] += steps.astype(f"i{values.itemsize}")
        moved = moved or bool(movable.any())
    return new.astype(array.dtype, copy=False) if moved else None


def scatter(scope: dict[str, Any]) -> bool:
    """Move each float by an ulp of its own, which breaks the symmetries that a nudge keeps."""
    random = np.random.default_rng(0)

    def scattered(array: Array) -> Array | None:
        if array.dtype.kind not in "fc":
            return None
        steps = random.integers(-1, 2, array.shape, np.int8)
        return np.asarray(array + array * steps * np.finfo(array.dtype).eps, array.dtype)

    return Rewriter(scattered).rewrite_scope(scope, list(scope))


def is_narrow(dtype: str | None) -> bool:
    return dtype in ("float16", "float32", "complex64")


def widen(scope: dict[str, Any]) -> bool:
    """Raise float32 inputs to float64, or if there are none, float64 to long double."""
    arrays: list[Array] = []
    Rewriter(arrays.append).rewrite_scope(scope, list(scope))
    large = [array for array in arrays if array.ndim][:MAX_OVERLAP_CHECKS]
    if any(np.may_share_memory(*pair) for pair in itertools.combinations(large, 2)):
        return False  # wider copies would overlap no longer
    narrow = any(is_narrow(str(array.dtype)) for array in arrays)

    def widened(array: Array) -> Array | None:
        if array.dtype.kind not in "fc" or is_narrow(str(array.dtype)) != narrow:
            return None
        return array.astype(np.promote_types(array.dtype, np.float64 if narrow else np.longdouble))

    return Rewriter(widened).rewrite_scope(scope, list(scope))
