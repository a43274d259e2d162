"""Fourier transforms, convolutions, filters of signals, and windows."""

from ports.ops.row import LIBRARY, Kind, Needs, Row, Split

_SINGLE_PRECISION = "CuPy computes this window in single precision"
_DISAGREES = "CuPy's does not always agree with it"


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

    Row("numpy.convolve correlate", Kind.TRANSFORM, "vector, vector | vector, vector[:3], 'same'",
        (LIBRARY,), workspace=6, gpu_needs=Needs.FINITE_ELEMENTS),
    _of_signals("convolve correlate", "vector, vector | matrix, matrix, method='direct'", 6),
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
