"""Guards a port against other rules of NumPy's than those that it was made for."""

import functools
import re
import sys

import numpy as np

from ports.runtime.fallback import Fallback


def require_numpy(wanted: str) -> None:
    """`wanted` is such as "<2.0" or ">=2.3"."""
    if not _has_rules_of(wanted):
        raise Fallback(
            f"the port follows the rules of NumPy {wanted}, and this is NumPy {np.__version__}:"
            " run gpubench on the program again"
        )


def require_cupy_like_numpy() -> None:
    """CuPy has NumPy 2's promotion from version 14. Without it, `int32s * np.int64(n)` wraps."""
    if _has_rules_of(">=2.0") and _release(sys.modules["cupy"].__version__) < (14, 0):
        raise Fallback("this CuPy promotes small integers as NumPy 1 does: install CuPy 14")


@functools.cache
def _has_rules_of(wanted: str) -> bool:
    is_newer = _release(np.__version__) >= _release(wanted)
    if _release(wanted) == (2, 0):  # NPY_PROMOTION_STATE can give either the other's rules
        is_weak = type(np.float32(1) * 1.0) is np.float32
        if is_weak != is_newer:
            return False
    return is_newer == wanted.startswith(">=")


@functools.cache
def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
