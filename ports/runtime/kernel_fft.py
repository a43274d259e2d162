"""NumPy's Fourier transforms on all the cores, by way of SciPy's, which come from the same code."""

import contextlib
from typing import Any

import numpy as np

from ports.runtime.kernel_cpu import chunk_count

# By name, shape and dtype: whether SciPy gave NumPy's every digit. None after the first call.
_SAME_DIGITS: dict[tuple[Any, ...], bool | None] = {}


def fft_on_threads(name: str, array: Any) -> Any:
    """`np.fft.<name>(array)`. One that is taken only once is not worth importing SciPy for."""
    key, workers = (name, array.shape, array.dtype), chunk_count(len(array), 8 * array.size)
    if workers > 1 and _SAME_DIGITS.get(key):
        return _axis_by_axis(name, array, workers)
    result = getattr(np.fft, name)(array)
    if key not in _SAME_DIGITS:
        _SAME_DIGITS[key] = None
    elif workers > 1 and _SAME_DIGITS[key] is None and result.any():
        _SAME_DIGITS[key] = False
        with contextlib.suppress(ImportError):
            _SAME_DIGITS[key] = np.array_equal(result, _axis_by_axis(name, array, workers))
    return result


def _axis_by_axis(name: str, array: Any, workers: int) -> Any:
    """In NumPy's order."""
    import scipy.fft

    kind, count = name.rstrip("2n"), {"2": 2, "n": array.ndim}.get(name[-1], 1)
    others = [(kind.replace("r", ""), axis) for axis in range(-count, -1)]
    steps = [*others, (kind, -1)] if kind == "irfft" else [(kind, -1), *others[::-1]]
    for at, (step, axis) in enumerate(steps):
        array = getattr(scipy.fft, step)(array, axis=axis, overwrite_x=at > 0, workers=workers)
    return array
