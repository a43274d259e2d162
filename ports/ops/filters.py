"""Image filters. Those that are one weighted sum are stencils, which fuse with their neighbours."""

from typing import TYPE_CHECKING, Any

from ports.ops.row import LIBRARY, Access, Inline, Kind, Needs, Row, When

if TYPE_CHECKING:
    import numpy as np
    from numpy.lib.stride_tricks import sliding_window_view

    from ports.ops.intrinsics import share_memory, with_fixed_shape

NEGLIGIBLE_WEIGHT = 2.220446049250313e-16  # `ndimage` does not even read the element for one


def extended(image: Any, widths: Any, mode: str, cval: Any) -> Any:
    """`ndimage` and `np.pad` have different names for the same borders."""
    if mode in ("constant", "grid-constant"):
        return np.pad(image, widths, constant_values=cval)
    if mode in ("wrap", "grid-wrap"):
        return np.pad(image, widths, "wrap")
    if mode == "nearest":
        return np.pad(image, widths, "edge")
    if mode == "mirror":
        return np.pad(image, widths, "reflect")
    assert mode in ("reflect", "grid-mirror")
    return np.pad(image, widths, "symmetric")


def margins(shape: Any, late: int) -> tuple[Any, ...]:
    """Round the middle of a window. One of even length has two, of which it may take the `late`."""
    if not shape:
        return ()
    assert shape[0] > 0
    before = (shape[0] - 1 + late) // 2
    return ((before, shape[0] - 1 - before), *margins(shape[1:], late))


def last_axes(count: int) -> tuple[int, ...]:
    return (-count, *last_axes(count - 1)) if count else ()


def filtered(image: Any, weights: Any, late: int, mode: str, cval: Any, output: Any) -> Any:
    """SciPy adds in double precision. Integers take only whole weights, for which that is exact."""
    assert image.ndim == weights.ndim and weights.dtype.kind in ("b", "i", "u", "f")
    if image.dtype.kind != "f":
        assert image.dtype.kind in ("i", "u") and output is None
        assert np.all(weights == np.floor(weights * 1.0)) and float(cval).is_integer()
    padded = extended(image.astype(float), margins(weights.shape, late), mode, cval)
    windows = sliding_window_view(padded, weights.shape)
    total = np.sum(
        np.where(np.abs(weights * 1.0) > NEGLIGIBLE_WEIGHT, windows * weights, 0.0),
        last_axes(weights.ndim),
    )
    if image.dtype.kind != "f":
        assert np.all((np.iinfo(image.dtype).min * 1.0 <= total) & (np.abs(total) < 2.0**31))
        assert image.itemsize >= 4 or np.all(total <= np.iinfo(image.dtype).max)
    return into(output, total.astype(image.dtype if output is None else float))


def into(output: Any, result: Any) -> Any:
    if output is None:
        return result
    assert isinstance(output, np.ndarray) and output.dtype.kind == "f"
    assert output.shape == result.shape
    output[...] = result
    return output


def correlate(
    input: Any, weights: Any, output: Any = None, mode: str = "reflect", cval: Any = 0.0
) -> Any:
    return filtered(np.asarray(input), with_fixed_shape(weights), 1, mode, cval, output)


def convolve(
    input: Any, weights: Any, output: Any = None, mode: str = "reflect", cval: Any = 0.0
) -> Any:
    return filtered(np.asarray(input), np.flip(with_fixed_shape(weights)), 0, mode, cval, output)


def laplace(input: Any, output: Any = None, mode: str = "reflect", cval: Any = 0.0) -> Any:
    assert input.dtype == np.dtype(float) and input.ndim <= 3
    assert not share_memory(input, output)  # SciPy would read what it had begun to write
    padded = extended(input, 1, mode, cval)
    if input.ndim == 1:
        return into(output, bend(padded[:-2], input, padded[2:]))
    if input.ndim == 2:
        down = bend(padded[:-2, 1:-1], input, padded[2:, 1:-1])
        return into(output, down + bend(padded[1:-1, :-2], input, padded[1:-1, 2:]))
    deep = bend(padded[:-2, 1:-1, 1:-1], input, padded[2:, 1:-1, 1:-1])
    down = bend(padded[1:-1, :-2, 1:-1], input, padded[1:-1, 2:, 1:-1])
    return into(output, deep + down + bend(padded[1:-1, 1:-1, :-2], input, padded[1:-1, 1:-1, 2:]))


def bend(before: Any, here: Any, after: Any) -> Any:
    return here * -2.0 + (before + after)


def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    return slid(np.asarray(in1), np.flip(with_fixed_shape(in2)), 1, mode, boundary, fillvalue)


def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    assert np.asarray(in2).dtype.kind != "c"
    return slid(np.asarray(in1), with_fixed_shape(in2), 0, mode, boundary, fillvalue)


def of_planes(is_flipped: bool, in1: Any, in2: Any, mode: str = "full") -> Any:
    """`signal.convolve` or `correlate`, which may go by an FFT and so promise no order of sums."""
    assert in1.dtype == np.dtype(float) and in2.dtype.kind in ("i", "f") and in1.ndim == 2
    assert np.all(np.isfinite(in1)) and np.all(np.isfinite(in2))
    weights = with_fixed_shape(in2)
    return slid(in1, np.flip(weights) if is_flipped else weights, 1, mode, "fill", 0)


def slid(image: Any, weights: Any, late: int, mode: str, boundary: str, fillvalue: Any) -> Any:
    assert image.ndim == 2 and weights.ndim == 2 and image.size > 0 and weights.size > 0
    dtype = (image[0, 0] * weights[0, 0]).dtype
    assert dtype.kind != "b" and (fillvalue == 0 or dtype.kind == "f")
    rows, columns = weights.shape
    if mode == "same":
        widths = margins(weights.shape, late)
    elif mode == "full":
        widths = ((rows - 1, rows - 1), (columns - 1, columns - 1))
    else:
        assert mode == "valid"
        widths = ((0, 0), (0, 0))
    if boundary == "fill":
        padded = np.pad(image.astype(dtype), widths, constant_values=fillvalue)
    elif boundary == "wrap":
        padded = np.pad(image.astype(dtype), widths, "wrap")
    else:
        assert boundary == "symm"
        padded = np.pad(image.astype(dtype), widths, "symmetric")
    return np.sum(sliding_window_view(padded, weights.shape) * weights, (2, 3), dtype=dtype)


def generic_filter(
    input: Any,
    function: Any,
    size: Any = None,
    footprint: Any = None,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    extra_arguments: Any = (),
) -> Any:
    """The function is given a vector of doubles, whatever the image holds."""
    assert input.ndim == 2 and input.dtype.kind in ("i", "u", "f")
    if footprint is not None:
        assert size is None
        chosen = np.asarray(footprint) != 0
        (rows, columns), count = chosen.shape, int(np.count_nonzero(chosen))
    else:
        rows, columns = size if isinstance(size, (tuple, list)) else (size, size)
        count = rows * columns
    assert count > 0
    padded = extended(input.astype(float), margins((rows, columns), 1), mode, cval)
    result = np.empty(input.shape)
    for i in range(input.shape[0]):
        for j in range(input.shape[1]):
            values = np.empty(count)
            if footprint is None:
                values[:] = padded[i : i + rows, j : j + columns].ravel()
            else:
                taken = 0
                for down in range(rows):
                    for across in range(columns):
                        if chosen[down, across]:
                            values[taken] = padded[i + down, j + across]
                            taken += 1
            result[i, j] = function(values, *extra_arguments)
    if input.dtype.kind != "f":
        highest = 2.0**31 if input.itemsize >= 4 else np.iinfo(input.dtype).max + 1.0
        assert np.all((np.iinfo(input.dtype).min * 1.0 <= result) & (result < highest))
    return result.astype(input.dtype)


_WEIGHTED = """matrix, matrix[:, :3] | vector, vector[:2], mode='wrap' | cube, cube, mode='nearest'
    | matrix, [[0, 1], [2, 1]], mode='constant', cval=2.0 | vector, vector[:3], mode='mirror'
    | vector, vector[:3], origin=1"""
_PLANAR = """matrix, matrix[:2] | matrix, matrix[:, :2], 'same', 'wrap' | square, matrix, 'valid'
    | square, matrix[:2, :3], 'same', 'symm' | matrix, matrix, 'same', fillvalue=2"""


def _in_library(names: str, signatures: str, needs: Needs = Needs.FLOATS) -> Row:
    name = f"scipy.ndimage.{names}"
    return Row(name, Kind.TRANSFORM, signatures, (LIBRARY,), workspace=1, gpu_needs=needs)


ROWS = (
    *(Row(f"scipy.ndimage.{one.__name__}", Kind.TRANSFORM, _WEIGHTED, (Inline(one), LIBRARY),
        workspace=1, gpu_needs=Needs.FLOATS) for one in (convolve, correlate)),
    Row("scipy.ndimage.laplace", Kind.TRANSFORM,
        "matrix | vector, mode='wrap' | cube, mode='constant' | matrix.astype(np.float32)",
        (Inline(laplace), LIBRARY), workspace=1, gpu_needs=Needs.FLOATS),
    *(Row(f"scipy.signal.{one.__name__}", Kind.TRANSFORM, _PLANAR, (Inline(one),))
        for one in (convolve2d, correlate2d)),
    *(Row(f"scipy.signal.{name}", Kind.TRANSFORM,
        """vector, vector | matrix, matrix, method='direct' | square, matrix[:2], 'same'
        | square, matrix, 'valid' | matrix, matrix[:, :2]""",
        (Inline(of_planes, When.WINDOW, (name == "convolve",)), LIBRARY), operand=1, workspace=6,
        gpu_needs=Needs.FLOATS) for name in ("convolve", "correlate")),
    Row("scipy.ndimage.generic_filter", Kind.TRANSFORM,
        """matrix, np.mean, 3 | matrix, np.max, (2, 3), mode='constant'
        | matrix, lambda v, k: v[0] - k * v[2], footprint=[[1, 0], [1, 1]], extra_arguments=(2,)""",
        (Inline(generic_filter),), access=Access.CALLS_BACK),

    _in_library("gaussian_filter gaussian_filter1d gaussian_laplace gaussian_gradient_magnitude",
        "square, 1.0"),
    _in_library("uniform_filter uniform_filter1d", "square, 3 | square, 2, mode='wrap'"),
    _in_library("convolve1d correlate1d", "matrix, [1.0, -2.0, 1.5] | matrix, vector[:2], 0"),
    _in_library("sobel prewitt", "matrix | matrix, 0"),
    _in_library("zoom", "square, 2, order=1"),
    _in_library("shift", "square, (0.5, 1.0), order=1, mode='nearest'"),
    _in_library("rotate", "square, 30.0, reshape=False, order=1, mode='nearest'"),
    _in_library("map_coordinates", "vector, [vector], order=1, mode='nearest'"),
    _in_library("affine_transform", "square, matrix[:2, :2], order=1, mode='nearest'"),
    _in_library("""median_filter minimum_filter maximum_filter minimum_filter1d maximum_filter1d
        grey_dilation grey_erosion""", "vector, size=3", Needs.FINITE_ELEMENTS),
    _in_library("""binary_dilation binary_erosion binary_opening binary_closing binary_fill_holes
        distance_transform_edt label""", "matrix > 0.5", Needs.ELEMENTS),
    Row("scipy.ndimage.*", Kind.TRANSFORM, workspace=1),
    Row("scipy.ndimage.iterate_structure", Kind.ARRAY,
        gpu_differs="CuPy's does not always agree with it"),
)  # fmt: skip
