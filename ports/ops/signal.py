"""Fourier transforms, convolutions, windows and image filters."""

from ports.ops.row import LIBRARY, Kind, Needs, Row, Split

_SINGLE_PRECISION = "CuPy computes this window in single precision"
_DISAGREES = "CuPy's does not always agree with it"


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
    Row("scipy.fft.fft ifft rfft", Kind.TRANSFORM, "matrix", split=Split.LAST_AXIS, workspace=2),
    Row("scipy.fft.irfft", Kind.TRANSFORM, "matrix", split=Split.LAST_AXIS, workspace=3),
    Row("scipy.fft.fft2 ifft2 rfft2 fftn ifftn rfftn dct idct", Kind.TRANSFORM, "matrix",
        workspace=2),
    Row("scipy.fft.irfft2 irfftn", Kind.TRANSFORM, "matrix", workspace=3),
    Row("scipy.fft.fftfreq rfftfreq", Kind.CREATION, "count"),
    Row("scipy.fftpack.fft ifft rfft irfft", Kind.TRANSFORM, "matrix", split=Split.LAST_AXIS,
        workspace=2),

    Row("numpy.convolve correlate", Kind.TRANSFORM, "vector, vector | vector, vector[:3], 'same'",
        (LIBRARY,), workspace=6, gpu_needs=Needs.FINITE_ELEMENTS),
    Row("scipy.signal.convolve correlate fftconvolve", Kind.TRANSFORM, "matrix, matrix",
        workspace=6),
    Row("scipy.signal.hilbert", Kind.TRANSFORM, "vector", workspace=4.5),
    Row("scipy.signal.hilbert2 lfilter_zi lfiltic residue residuez", Kind.TRANSFORM,
        gpu_differs=_DISAGREES),
    Row("numpy.polymul roots", Kind.ARRAY, gpu_differs=_DISAGREES),
    Row("numpy.blackman hamming hanning", Kind.CREATION, "count", (LIBRARY,),
        gpu_differs=_SINGLE_PRECISION),
    Row("numpy.bartlett kaiser", Kind.CREATION, gpu_differs=_SINGLE_PRECISION),
    Row("scipy.ndimage.*", Kind.TRANSFORM, workspace=1),
    Row("scipy.ndimage.iterate_structure", Kind.ARRAY, gpu_differs=_DISAGREES),
)  # fmt: skip
