"""Fourier transforms, convolutions, filters of signals, and windows."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, Inline, Kind, Needs, Row, Split, When

if TYPE_CHECKING:
    import numpy as np

_SINGLE_PRECISION = "CuPy computes this window in single precision"
_DISAGREES = "CuPy's does not always agree with it"


def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    first, second = np.asarray(a), np.asarray(v)
    dtype, shorter = (first[:1] * second[:1]).dtype, min(len(first), len(second))
    assert first.ndim == 1 and second.ndim == 1 and dtype in (np.dtype(float), np.dtype(int))
    assert shorter > 0 and mode in ("full", "same", "valid")
    left_out = 0 if mode == "full" else (shorter - 1) * (1 if mode == "same" else 2)
    sums = np.zeros(len(first) + len(second) - 1 - left_out, dtype)
    for at in range(len(sums)):
        place = at + left_out // 2
        for tap in range(max(place - len(first) + 1, 0), min(place + 1, len(second))):
            sums[at] += first[place - tap] * second[tap]
    return sums


def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    assert len(a) >= len(v) or mode != "same"
    return convolve(a, np.asarray(v)[::-1], mode)


def _of_signals(names: str, signatures: str, workspace: float) -> Row:
    name, needs = f"scipy.signal.{names}", Needs.FLOATS
    return Row(name, Kind.TRANSFORM, signatures, (LIBRARY,), workspace=workspace, gpu_needs=needs)


ROWS = (
    Row("numpy.fft.fft ifft rfft", Kind.TRANSFORM, "vector | matrix, axis=0", (LIBRARY,),
        split=Split.LAST_AXIS, workspace=2),
    Row("numpy.fft.irfft", Kind.TRANSFORM, "vector | matrix, 6", (LIBRARY,), split=Split.LAST_AXIS,
        workspace=3),
    Row("numpy.fft.fft2 ifft2 rfft2 fftn ifftn rfftn", Kind.TRANSFORM, "matrix", (LIBRARY,),
        workspace=2),
    Row("numpy.fft.irfft2 irfftn", Kind.TRANSFORM, "matrix", (LIBRARY,), workspace=3),
    Row("numpy.fft.fftshift ifftshift", Kind.TRANSFORM, "matrix", (LIBRARY,)),
    Row("numpy.fft.fftfreq rfftfreq", Kind.CREATION, "count | count, 0.1", (LIBRARY,)),
    Row("scipy.fft.fft ifft rfft dct idct dst idst", Kind.TRANSFORM, "matrix | matrix, axis=0",
        (LIBRARY,), split=Split.LAST_AXIS, workspace=2),
    Row("scipy.fft.irfft", Kind.TRANSFORM, "matrix", (LIBRARY,), split=Split.LAST_AXIS,
        workspace=3),
    Row("scipy.fft.fft2 ifft2 rfft2 fftn ifftn rfftn dctn idctn dstn idstn", Kind.TRANSFORM,
        "matrix", (LIBRARY,), workspace=2),
    Row("scipy.fft.irfft2 irfftn", Kind.TRANSFORM, "matrix", (LIBRARY,), workspace=3),
    Row("scipy.fft.fftshift ifftshift", Kind.TRANSFORM, "matrix", (LIBRARY,)),
    Row("scipy.fft.fftfreq rfftfreq", Kind.CREATION, "count", (LIBRARY,)),
    Row("scipy.fftpack.fft ifft rfft irfft dct idct", Kind.TRANSFORM, "matrix", (LIBRARY,),
        split=Split.LAST_AXIS, workspace=2),
    Row("scipy.fftpack.fft2 ifft2 fftn ifftn", Kind.TRANSFORM, "matrix", (LIBRARY,), workspace=2),
    Row("scipy.fftpack.fftshift ifftshift", Kind.TRANSFORM, "matrix", (LIBRARY,)),

    *(Row(f"numpy.{one.__name__}", Kind.TRANSFORM,
        "vector, vector | vector, vector[:3], 'same' | vector[:2], vector, 'valid'",
        (Inline(one, When.WINDOW), LIBRARY), workspace=6, gpu_needs=Needs.FINITE_ELEMENTS)
        for one in (convolve, correlate)),
    _of_signals("fftconvolve oaconvolve", "matrix, matrix | vector, vector[:3], 'same'", 6),
    _of_signals("hilbert detrend", "vector", 4.5),
    _of_signals("medfilt", "vector, 3", 1),
    _of_signals("resample", "vector, 8", 4.5),
    _of_signals("savgol_filter", "large, 5, 2", 2),
    _of_signals("lfilter filtfilt", "[0.5, 0.25], [1.0, -0.25], large", 4.5),
    _of_signals("sosfilt sosfiltfilt", "np.array([[0.5, 0.2, 0.1, 1, -0.2, 0.1]]), large", 4.5),
    _of_signals("welch", "large, nperseg=8", 6),
    _of_signals("periodogram", "vector", 6),
    Row("scipy.signal.hilbert2 lfilter_zi lfiltic residue residuez", Kind.TRANSFORM,
        gpu_differs=_DISAGREES),
    Row("numpy.polymul roots", Kind.ARRAY, gpu_differs=_DISAGREES),
    Row("numpy.blackman hamming hanning", Kind.CREATION, "count", (LIBRARY,),
        gpu_differs=_SINGLE_PRECISION),
    Row("numpy.bartlett kaiser", Kind.CREATION, gpu_differs=_SINGLE_PRECISION),
)  # fmt: skip
