"""Runs fused kernels directly on a CuPy program's own arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.kernel_device import Plan, _slices_of, converted, region_range
from ports.runtime.kernel_guards import require


def is_device_array(value: Any, dtype: str, ndim: int) -> bool:
    return type(value) is cp.ndarray and value.dtype == dtype and value.ndim == ndim


def run_resident(
    function: Callable[..., Any],
    args: Sequence[Any],
    changed: Sequence[Any],
    plan: Callable[..., Plan],
) -> Any:
    """If it fails after it has begun to write, the arrays are put back as they were."""
    arrays = [arg for arg in args if isinstance(arg, (cp.ndarray, np.ndarray))]
    for array in arrays:
        is_plain = isinstance(array, cp.ndarray) and array.flags.c_contiguous
        require(is_plain, "an array is on the host, or is not C-ordered")
    for array in changed:
        sharing = sum(other is array or cp.may_share_memory(array, other) for other in arrays)
        require(sharing == 1, "an array that the code changes shares memory with another")
    written = plan(*args).written
    parts = [array[_slices_of(array, written)] for array in changed]
    saved = [(part, part.copy()) for part in parts]
    try:
        with region_range(function):
            # Where NumPy gives a scalar, CuPy gives an array with no dimensions.
            return converted(function(*args), np.generic, cp.asarray)
    except Exception:
        for array, copy in saved:
            array[...] = copy
        raise
