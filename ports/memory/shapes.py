"""The shapes and dtypes that indexing and arithmetic give. An array without `memory` is new."""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from ports.memory import sizes
from ports.memory.sizes import ONE, ZERO, Size
from ports.memory.values import (
    UNKNOWN,
    Array,
    Items,
    Known,
    Library,
    Number,
    Shape,
    Sparse,
    as_integer,
    as_size,
    items_of,
)

MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
INDEX, BOOL = np.dtype(np.int64), np.dtype(bool)


def broadcast(*shapes: Shape) -> Shape:
    axes = zip_longest(*map(reversed, shapes), fillvalue=ONE)
    return tuple(next((n for n in lengths if n != ONE), ONE) for lengths in axes)[::-1]


def common_dtype(*values: Known) -> np.dtype[Any]:
    return np.result_type(*map(_example, values))


def _example(value: Known) -> Any:
    if isinstance(value, Array | Sparse):
        return np.ones(1, value.dtype)
    return value.kind(1) if isinstance(value, Number) else 1.0


def as_dtype(value: Known, default: Any = float) -> np.dtype[Any]:
    name = value.name.rpartition(".")[2] if isinstance(value, Library) else value
    with suppress(TypeError):
        return np.dtype(name if isinstance(name, str | np.dtype) else default)
    return np.dtype(default)


def elementwise(function: Callable[..., Any], *operands: Known) -> Known:
    """`function` is NumPy's own, and tells the dtype."""
    arrays = [operand for operand in operands if isinstance(operand, Array)]
    if not arrays or any(isinstance(operand, Sparse) for operand in operands):
        return UNKNOWN
    dtype = common_dtype(*operands)
    with suppress(*MISFITS), np.errstate(all="ignore"):
        dtype = function(*map(_example, operands)).dtype
    return Array(broadcast(*(array.shape for array in arrays)), dtype)


def subscript(array: Array, key: Known) -> Array:
    parts = list(key if isinstance(key, tuple) else [key])
    parts += [...] * (... not in parts)
    skipped = len(array.shape) - sum(map(_axes_taken, parts))
    parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * skipped
    axes, shape = iter(array.shape), []
    picks: list[tuple[int, Shape]] = []  # where index arrays stand, and their shapes
    for part in parts:
        taken = [next(axes, ONE) for _ in range(_axes_taken(part))]
        if part is None or isinstance(part, slice):
            shape.append(_slice_length(part, *taken) if part else ONE)
        elif isinstance(part, Array) and part.dtype == BOOL:
            picks.append((len(shape), (sizes.product(taken).as_limit(),)))
        elif isinstance(part, Array | Items):
            picks.append((len(shape), part.shape if isinstance(part, Array) else (part.length,)))
    if not any(picked for _, picked in picks):
        cut_inside = any(part not in (None, slice(None)) for part in parts[1:])
        return replace(array, shape=tuple(shape), is_strided=array.is_strided or cut_inside)
    place = picks[0][0]
    shape[place:place] = broadcast(*(picked for _, picked in picks))
    return Array(tuple(shape), array.dtype)


def _axes_taken(part: Known) -> int:
    if isinstance(part, Array) and part.dtype == BOOL:
        return len(part.shape)
    return int(part is not None and part is not ...)


def _slice_length(part: slice, length: Size) -> Size:
    start, stop, step = (
        getattr(bound, "size", None) if isinstance(bound, Number) or bound is None else None
        for bound in (part.start, part.stop, part.step)
    )
    if (part.start and start is None) or (part.stop and stop is None):
        return length.as_limit()
    if step and step.is_negative:
        start, stop, step = stop, start, step * -1
    start, stop = (length + end if end and end.is_negative else end for end in (start, stop))
    count = ((stop or length) - (start or ZERO)).untrimmed()
    if stop and not count.is_of_arrays:
        count = sizes.extreme(min, count, length)
    return divided(count, step) if step else count


def divided(count: Size, parts: Size) -> Size:
    if parts.constant:
        return count * (1 / parts.constant)
    return sizes.computed(f"({count.factor} / {parts.factor})", operator.truediv, count, parts)


def matmul(a: Known, b: Known, **_: Known) -> Known:
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        return UNKNOWN
    outer = a.shape[-2:-1] + (b.shape[-1:] if len(b.shape) > 1 else ())
    return Array(broadcast(a.shape[:-2], b.shape[:-2]) + outer, common_dtype(a, b))


def view(array: Array, shape: Shape) -> Array:
    return replace(array, shape=shape, is_strided=True)


def reshape(array: Array, *shape: Known, **_: Known) -> Array:
    lengths = [as_size(item) for item in (items_of(shape[0]) if _is_sequence(shape) else shape)]
    given = sizes.product(length for length in lengths if not length.is_negative)
    rest = _quotient(array.size, given)
    new = tuple(rest if length.is_negative else length for length in lengths)
    return Array(new, array.dtype) if array.is_strided else replace(array, shape=new)


def _is_sequence(arguments: tuple[Known, ...]) -> bool:
    return isinstance(arguments[0], tuple | Items)


def _quotient(whole: Size, part: Size) -> Size:
    match whole.terms, part.terms:
        case [(symbols, count)], [(known, factor)] if set(known) <= set(symbols):
            left = list(symbols)
            for symbol in known:
                left.remove(symbol)
            return Size(((tuple(left), count / factor),))
    return divided(whole, part)


def transpose(array: Array, *order: Known, axes: Known = None) -> Array:
    given = items_of(axes or (order[0] if order and _is_sequence(order) else order))
    shape = tuple(array.shape[as_integer(n)] for n in given) or array.shape[::-1]
    return replace(array, shape=shape) if len(shape) <= 2 else view(array, shape)


def count_of_range(*bounds: Known) -> Size:
    start, stop, step = (*[ZERO] * (len(bounds) == 1), *map(as_size, bounds), ONE)[:3]
    return divided(stop - start, step).untrimmed()
