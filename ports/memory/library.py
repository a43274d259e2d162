"""What library functions and methods return, and how much room they need meanwhile.

Each rule has the signature of the functions that it stands for, and raises where what is known of
the arguments does not suit it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from ports.memory.shapes import (
    INDEX,
    MISFITS,
    as_dtype,
    common_dtype,
    count_of_range,
    elementwise,
    matmul,
    reshape,
    transpose,
    view,
)
from ports.memory.sizes import ONE, ZERO, Size
from ports.memory.values import (
    UNKNOWN,
    Array,
    Items,
    Known,
    Number,
    arrays_in,
    as_integer,
    as_shape,
    as_size,
    in_doubt,
    items_of,
    iterated,
    whole_number,
)

# Room that CuPy 14 takes beside the result, in arrays as large as the largest argument or result.
_WORKSPACE_BY_NAMES = {
    """average cholesky_factor cross det inv ndimage norm solve solve_together solve_triangular
    tensordot vdot""": 1,
    """all_distances corrcoef cov dct digitize fft fft2 fftn gradient histogram idct ifft
    ifft2 ifftn qr rfft rfft2 rfftn softmax trapezoid""": 2,
    "irfft irfft2 irfftn partition sort": 3,
    "eigh hilbert median nanmedian percentile quantile": 4.5,
    "argpartition argsort eigvalsh lstsq pinv svd unique": 5.5,
    "convolve correlate fftconvolve histogram2d pair_distances": 6,
    "bicgstab cg cgs lsqr minres": 10,
    "eigsh extreme_modes gmres": 80,
}
_LEAST_ITEM_BYTES = 8  # workspaces hold indices, whatever the dtype
_WORKSPACE = {name: n for names, n in _WORKSPACE_BY_NAMES.items() for name in names.split()}


def library_call(dotted: str, args: list[Known], keywords: dict[str, Known]) -> tuple[Known, Size]:
    """The result, and the bytes of workspace. A method's owner is the first of `args`."""
    name = dotted.rpartition(".")[2]
    result = keywords.pop("out", None) or _result(dotted, args, keywords)
    if name in ("dot", "gram_matrix", "matmul", "matrix_product"):
        return result, _product_workspace(arrays_in(tuple(args)))
    if name == "einsum":  # it rearranges its operands
        return result, sum((array.bytes for array in arrays_in(tuple(args))), ZERO)
    largest = _largest((*args, *keywords.values(), result))
    room = largest.size * max(largest.dtype.itemsize, _LEAST_ITEM_BYTES) if largest else ZERO
    return result, room * _WORKSPACE.get("ndimage" if "ndimage." in dotted else name, 0)


def _product_workspace(operands: list[Array]) -> Size:
    """A strided operand is copied, and two vectors are multiplied before they are summed."""
    if [len(array.shape) for array in operands] == [1, 1]:
        return operands[0].bytes
    return sum((array.bytes for array in operands if array.is_strided), ZERO)


def _result(dotted: str, args: list[Known], keywords: dict[str, Known]) -> Known:
    """Without a rule that fits, a function is taken to give at most its largest argument."""
    owner, _, name = dotted.rpartition(".")
    if owner.endswith("p.random"):
        args = [UNKNOWN, *args]  # as if it were a generator's method
    ufunc = getattr(np, name, None)
    with suppress(*MISFITS):
        if name in _RULES:
            return _RULES[name](*args, **keywords)
        if isinstance(ufunc, np.ufunc):
            return args[-1] if len(args) > ufunc.nin else elementwise(ufunc, *args)
    largest = _largest(tuple(args))
    is_kernel = "." not in dotted
    return in_doubt(Array(largest.shape, largest.dtype)) if largest and not is_kernel else UNKNOWN


def _largest(values: Known) -> Array | None:
    return max(arrays_in(values), key=lambda array: array.bytes.values, default=None)


def _moved(function: Callable[..., Any], array: Array, *axes: Known) -> Array:
    """`function` tells where the axes go, when it is given one whose lengths number them."""
    marked = function(np.empty(range(2, len(array.shape) + 2), "V0"), *map(as_integer, axes))
    return view(array, tuple(array.shape[n - 2] if n > 1 else ONE for n in marked.shape))


def _reduction(
    array: Array, axis: Known = None, dtype: Known = None, *, keepdims: Known = None, **_: Known
) -> Array:
    listed = () if axis is None else axis if isinstance(axis, tuple) else (axis,)
    gone = {as_integer(n) % len(array.shape) for n in listed} or range(len(array.shape))
    keeps = keepdims is not None and as_integer(keepdims)
    shape = [
        ONE if at in gone else n for at, n in enumerate(array.shape) if keeps or at not in gone
    ]
    return Array(tuple(shape), as_dtype(dtype, array.dtype if array.dtype.kind in "fc" else INDEX))


def _filled(shape: Known, dtype: Known = None, **_: Known) -> Array:
    return Array(as_shape(shape), as_dtype(dtype))


def _converted(array: Known, dtype: Known = None, **_: Known) -> Array:
    """A new array with the same values."""
    if isinstance(array, tuple | Items):
        array = _stack(array) if arrays_in(array) else Array((_count(array),))
    return Array(array.shape, as_dtype(dtype, array.dtype))


def _as_array(array: Known, dtype: Known = None) -> Array:
    converted = _converted(array, dtype)
    return array if isinstance(array, Array) and array.dtype == converted.dtype else converted


def _contiguous(array: Array, dtype: Known = None) -> Array:
    return _converted(array, dtype) if array.is_strided else _as_array(array, dtype)


def _arange(*bounds: Known, dtype: Known = None) -> Array:
    return Array((count_of_range(*bounds),), as_dtype(dtype, common_dtype(*bounds)))


def _spaced(start: Known, stop: Known, num: Known = None, **options: Known) -> Array:
    return _filled(num, options.get("dtype"))


def _count(items: Known) -> Size:
    return items.length if isinstance(items, Items) else Size.of(len(items))


def _stack(items: Known, axis: Known = None, **_: Known) -> Array:
    first = arrays_in(items)[0]
    at = as_integer(axis) % (len(first.shape) + 1) if axis else 0
    shape = (*first.shape[:at], _count(items), *first.shape[at:])
    return Array(shape, common_dtype(*arrays_in(items)))


def _joined(items: Known, at: int, least_rank: int = 1) -> Array:
    arrays = arrays_in(items)
    if len(arrays[0].shape) < least_rank:
        return _stack(items, whole_number(at))
    shape = list(arrays[0].shape)
    at = min(at, len(shape) - 1)
    total = sum((array.shape[at] for array in arrays), ZERO)
    all_listed = _count(items).constant == len(items_of(items))
    shape[at] = total if all_listed else shape[at] * _count(items)
    return Array(tuple(shape), common_dtype(*arrays))


def _concatenate(items: Known, axis: Known = None, **_: Known) -> Array:
    return _joined(items, as_integer(axis) if axis else 0)


def _with_length(array: Array, axis: Known, length: Callable[[Size], Size], dtype: Any) -> Array:
    shape, at = list(array.shape), as_integer(axis) if axis else -1
    shape[at] = length(shape[at])
    return Array(tuple(shape), np.dtype(dtype))


def _repeat(array: Array, repeats: Known, axis: Known = None) -> Array:
    source = array if axis else Array((array.size,))
    return _with_length(source, axis, lambda length: length * as_size(repeats), array.dtype)


def _tile(array: Array, reps: Known) -> Array:
    pairs = zip_longest(array.shape[::-1], as_shape(reps)[::-1], fillvalue=ONE)
    return Array(tuple(length * times for length, times in pairs)[::-1], array.dtype)


def _fourier(scale: float, array: Array, n: Known = None, axis: Known = None, **_: Known) -> Array:
    """`scale` is a half from reals, and two back to reals."""
    spectrum = np.result_type(array.dtype, np.complex64)
    dtype = np.finfo(spectrum).dtype if scale > 1 else spectrum
    asked = as_size(n) * min(scale, 1) if isinstance(n, Number) else None
    return _with_length(array, axis, lambda m: asked or m * scale, dtype)


def _grid(*lines: Array, sparse: Known = None, **_: Known) -> Known:
    if sparse and as_integer(sparse):
        return UNKNOWN
    return tuple(Array(tuple(line.size for line in lines), line.dtype) for line in lines)


def _outer(a: Array, b: Array) -> Array:
    return Array(a.shape + b.shape, common_dtype(a, b))


def _einsum(subscripts: str, *operands: Array, **_: Known) -> Array:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    pairs = zip(given.split(","), operands, strict=True)
    lengths = {
        letter: length
        for letters, operand in pairs
        for letter, length in zip(letters, operand.shape, strict=True)
    }
    kept = wanted if arrow else sorted(letter for letter in lengths if given.count(letter) == 1)
    return Array(tuple(lengths[letter] for letter in kept), common_dtype(*operands))


def _gradient(array: Array, *_: Known, axis: Known = None) -> Known:
    along_one = axis or len(array.shape) == 1
    return _converted(array) if along_one else tuple(_converted(array) for _ in array.shape)


def _positions(array: Array) -> tuple[Array, ...]:
    return tuple(Array((array.size.as_limit(),), INDEX) for _ in array.shape)


def _where(condition: Known, *choices: Known) -> Known:
    return elementwise(np.where, condition, *choices) if choices else _positions(condition)


def _histogram(array: Array, bins: Known = None, *_: Known, **__: Known) -> tuple[Array, Array]:
    shape = bins.shape if isinstance(bins, Array) else as_shape(bins)
    return Array(shape), Array(shape)


def _draw(place: int, *args: Known, size: Known = None, **options: Known) -> Array:
    """A generator's method, whose argument at `place` is the size."""
    return _filled(size or args[place], options.get("dtype"))


def _like(place: int, dtype: Any, *args: Known, **_: Known) -> Array:
    return Array(args[place].shape, np.dtype(dtype or args[0].dtype))


def _unchanged(value: Known, *_: Known, **__: Known) -> Known:
    return value


def _solutions(systems: Items) -> Array:
    return _stack(Items([systems.samples[0][-1]], systems.length))


def _square(axis: int, array: Array, *_: Known, rowvar: Known = None) -> Array:
    return Array((array.shape[1 if rowvar and not as_integer(rowvar) else axis],) * 2)


_RULES_BY_NAMES: dict[str, Callable[..., Known]] = {
    """all amax amin any argmax argmin average count_nonzero logsumexp max mean median min nanmax
    nanmean nanmedian nanmin nanstd nansum nanvar prod ptp std sum var""": _reduction,
    "norm percentile quantile": lambda a, _=None, axis=None, **more: _reduction(a, axis, **more),
    "allclose array_equal det trace vdot": lambda *_, **__: Array(()),
    "empty ones zeros": _filled,
    "full": lambda shape, value, dtype=None: _filled(shape, dtype),
    "eye identity": lambda n, *_, dtype=None, **__: _filled((n, n), dtype),
    "array astype cast_like_numpy copy empty_like ones_like zeros_like": _converted,
    "asarray": _as_array,
    "ascontiguousarray": _contiguous,
    "arange": _arange,
    "geomspace linspace logspace": _spaced,
    "blackman fftfreq hamming hanning rfftfreq": lambda n, *_, **__: _filled(n),
    "reshape": reshape,
    "ravel": lambda array, **_: reshape(array, whole_number(array.size)),
    "flatten": lambda array, **_: Array((array.size,), array.dtype),
    "transpose": transpose,
    "swapaxes": partial(_moved, np.swapaxes),
    "moveaxis": partial(_moved, np.moveaxis),
    "expand_dims": lambda array, axis: _moved(np.expand_dims, array, axis),
    "squeeze": lambda array, **_: view(array, tuple(n for n in array.shape if n != ONE)),
    "broadcast_to": lambda array, shape: view(array, as_shape(shape)),
    "diagonal": lambda array, *_, **__: Array(array.shape[:1], array.dtype),
    "diag": lambda a, **_: Array(a.shape * 2 if len(a.shape) == 1 else a.shape[:1], a.dtype),
    "dot matmul matrix_product": matmul,
    "gram_matrix": partial(_square, 1),
    "cholesky_factor": _converted,
    "solve_together": _solutions,
    "pop": lambda items, *_: iterated(items).samples[0],
    "outer": _outer,
    "einsum": _einsum,
    "all_distances cdist": lambda a, b, *_, **__: Array((a.shape[0], b.shape[0])),
    "pair_distances": lambda a, *_, **__: Array((a.shape[0] * a.shape[0] * 0.5,)),
    "corrcoef cov": partial(_square, 0),
    "stack": _stack,
    "concatenate": _concatenate,
    "hstack": lambda items: _joined(items, 1),
    "vstack": lambda items: _joined(items, 0, least_rank=2),
    "column_stack": lambda items: _joined(items, 1, least_rank=2),
    "repeat": _repeat,
    "tile": _tile,
    "meshgrid": _grid,
    "gradient": _gradient,
    "fft fft2 fftn hilbert ifft ifft2 ifftn": partial(_fourier, 1),
    "rfft rfft2 rfftn": partial(_fourier, 0.5),
    "irfft irfft2 irfftn": partial(_fourier, 2),
    "where": _where,
    "nonzero": _positions,
    "flatnonzero": lambda array: _positions(array)[0],
    "argwhere": lambda array: _stack(_positions(array), whole_number(1)),
    "unique": lambda array: Array((array.size.as_limit(),), array.dtype),
    "histogram": _histogram,
    "bincount": lambda array, *_, minlength=None, **__: _filled(minlength),
    "argpartition argsort digitize": partial(_like, 0, INDEX),
    "searchsorted": partial(_like, 1, INDEX),
    "solve solve_triangular take take_along_axis": partial(_like, 1, None),
    "interp": partial(_like, 0, float),
    "eigvalsh": lambda array, **_: Array(array.shape[:-1], array.dtype),
    "eigh": lambda array, **_: (Array(array.shape[:-1], array.dtype), _converted(array)),
    "random standard_normal": partial(_draw, 1),
    "integers normal randint uniform": partial(_draw, 3),
    "rand randn": lambda _, *shape: _filled(shape),
    """along_axis as_scalar checked each_item ensure finite flip for_products in_range on_device
    on_host real view""": _unchanged,
    "at expect fill print": lambda *_, **__: None,
    "finish": lambda call, result, **_: result,
    "library_result": lambda module, result, *_: result,
}  # fmt: skip
_RULES = {name: rule for names, rule in _RULES_BY_NAMES.items() for name in names.split()}
