"""NumPy functions that make arrays, or rearrange their elements."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ports import ir
from ports.front import arrays, indexing, lists, numpy_rules, scalars
from ports.front.builder import Builder
from ports.front.values import (
    MINUS_1,
    NONE,
    NUMBER_0,
    NUMBER_1,
    Array,
    Column,
    Items,
    Library,
    Numeric,
    Scalar,
    Slice,
    Static,
    Unsupported,
    Value,
    ZeroDim,
    describe,
    known_int,
    literal,
    number,
    supported,
)
from ports.ir import folds, sizes
from ports.ir.nodes import FLOAT, INT, ONE, ZERO, Const, Expr, Index, Op

_FIFTY = literal(50)


class NotApplicable(Unsupported):
    """This lowering does not take these arguments. The row's next may."""

    def __init__(self) -> None:
        super().__init__("a library's function is not compiled with these arguments")


def dtype_of(value: Value) -> str:
    match value:
        case Library(name, None) if name.startswith(("numpy.", "builtins.")):
            spelled = name.partition(".")[2]
            return dtype_of(Static(spelled if name[0] == "b" else getattr(np, spelled, spelled)))
        case Static(spelling):
            try:
                return supported(np.dtype(spelling))  # type: ignore[call-overload]
            except TypeError:
                pass
    raise Unsupported(f"{describe(value)} is used as a dtype")


def flag(value: Value) -> bool:
    return value != NONE and bool(known_int(value, "an option"))


def axis_number(value: Value, rank: int) -> int:
    axis = known_int(value, "an axis")
    if not -rank <= axis < rank:
        raise Unsupported(f"axis {axis} is out of range")
    return axis % rank


def _length(b: Builder, value: Value) -> Expr:
    size = b.size("length", indexing.integer(value, "a length"))
    return b.checked_size(size, sizes.at_most(ZERO, size), "a length is negative")


def shape_of(b: Builder, value: Value) -> Index:
    if isinstance(value, Array):
        value = lists.as_captured(b, value)
    return tuple(_length(b, item) for item in (value if isinstance(value, tuple) else (value,)))


def _filled(b: Builder, shape: Index, dtype: str, fill: Value) -> Array:
    if fill == NONE:
        return arrays.allocate(b, "array", dtype, shape)
    if isinstance(fill, Scalar) and isinstance(value := scalars.convert(fill, dtype), Const):
        return arrays.allocate(b, "array", dtype, shape, value)
    array = arrays.allocate(b, "array", dtype, shape)
    arrays.assign(b, array, fill)
    return array


def _new(fill: Value, b: Builder, shape: Value, dtype: Value = NONE, order: Value = NONE) -> Array:
    return _filled(b, shape_of(b, shape), dtype_of(dtype), fill)


def _new_like(fill: Value, b: Builder, a: Value, dtype: Value = NONE) -> Array:
    model = arrays.dense(b, a)
    return _filled(b, model.shape, model.dtype if dtype == NONE else dtype_of(dtype), fill)


def _full(b: Builder, shape: Value, fill_value: Value, dtype: Value = NONE) -> Array:
    fill = arrays.numeric(b, fill_value)
    array = _new(fill_value, b, shape, Static(fill.dtype) if dtype == NONE else dtype)
    if dtype == NONE and isinstance(fill, Scalar):
        arrays.note_integral(b, array, fill)
    return array


def arange(b: Builder, first: Value, second: Value = NONE, *, dtype: Value = NONE) -> Numeric:
    ends = (NUMBER_0, first) if second == NONE else (first, second)
    if not all(isinstance(end, Scalar) and end.dtype == INT for end in ends):
        raise NotApplicable
    start, stop = (b.size("bound", indexing.integer(end, "a bound")) for end in ends)
    length = sizes.subtract(stop, start)
    if not b.assume(sizes.at_most(ZERO, length), "a range is empty"):
        length = sizes.larger(length, ZERO)
    numbers = Array((length,), INT, lambda index: sizes.add(start, index[0]))
    return numbers if dtype == NONE else arrays.astype(b, numbers, dtype_of(dtype))


def linspace(
    b: Builder,
    start: Value,
    stop: Value,
    num: Value = _FIFTY,
    endpoint: Value = NUMBER_1,
    *,
    dtype: Value = NONE,
) -> Array:
    """With NumPy's own order of operations."""
    plain = all(isinstance(end, Scalar) and end.dtype in (INT, FLOAT) for end in (start, stop))
    if not plain or dtype_of(dtype) != FLOAT:
        raise NotApplicable
    first, last = (b.snapshot("end", scalars.cast(number(e).expr, FLOAT)) for e in (start, stop))
    count = _length(b, num)
    gaps = sizes.larger(sizes.subtract(count, Const(int(flag(endpoint)))), ONE)
    span = Op("subtract", (last, first), FLOAT)
    step = b.let("step", Op("divide", (span, scalars.cast(gaps, FLOAT)), FLOAT))

    def at(index: Index) -> Expr:
        offset = Op("multiply", (scalars.cast(index[0], FLOAT), step), FLOAT)
        return sizes.select(sizes.equal(index[0], gaps), last, Op("add", (offset, first), FLOAT))

    return Array((count,), FLOAT, at)


def _eye(b: Builder, N: Value, M: Value = NONE, k: Value = NUMBER_0, dtype: Value = NONE) -> Array:
    shape, kind = shape_of(b, (N, N if M == NONE else M)), dtype_of(dtype)
    offset = b.size("diagonal", indexing.integer(k, "a diagonal"))
    return Array(
        shape, kind, lambda i: scalars.cast(sizes.equal(sizes.add(i[0], offset), i[1]), kind)
    )


def _array(b: Builder, source: Value, dtype: Value = NONE) -> Array:
    array = arrays.dense(b, source)
    if not array.rank:
        raise Unsupported("an array has no dimensions")
    if array.list_of and (array.rank > 1 or (dtype == NONE and array.dtype != FLOAT)):
        b.require(sizes.below(ZERO, array.shape[0]), "an empty list becomes an array")
    made = arrays.dense(
        b, arrays.astype(b, array, array.dtype if dtype == NONE else dtype_of(dtype))
    )
    return replace(made, is_integral=arrays.integral(b, array)) if dtype == NONE else made


def _array_of_any_rank(
    make: Callable[..., Array], b: Builder, a: Value, dtype: Value = NONE
) -> Value:
    if a == ():
        return arrays.allocate(b, "array", dtype_of(dtype), (ZERO,))
    if not isinstance(a, Scalar):
        return make(b, a, dtype)
    if a.varying is not None and dtype == NONE:
        raise Unsupported("a number whose type depends on the path taken becomes an array")
    own = a.dtype if dtype == NONE else dtype_of(dtype)
    return ZeroDim(
        Scalar(
            b.snapshot("held", scalars.convert(a, own) if a.python else scalars.cast(a.expr, own))
        )
    )


def asarray(b: Builder, a: Value, dtype: Value = NONE) -> Array:
    unchanged = (
        isinstance(a, Array) and not a.list_of and (dtype == NONE or dtype_of(dtype) == a.dtype)
    )
    return a if unchanged else _array(b, a, dtype)  # type: ignore[return-value]


def reshape(b: Builder, a: Value, *shape: Value) -> Array:
    array = arrays.dense(b, a)
    items = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    total = sizes.product(array.shape)
    given = [None if item == MINUS_1 else _length(b, item) for item in items]
    rest = sizes.product(size for size in given if size is not None)
    if None in given:
        free = total if rest == ONE else sizes.floor_divide(total, sizes.larger(rest, ONE))
        given[given.index(None)] = b.size("length", free)
    new = [size for size in given if size is not None]
    if (sizes.product(new) != total and len(new) > 1) or (len(new) == 1 and items[0] != MINUS_1):
        new[0] = b.checked_size(
            new[0], sizes.equal(sizes.product(new), total), "a reshape does not fit"
        )
    long = [[axis for axis, size in enumerate(s) if size != ONE] for s in (array.shape, new)]
    same_axes = [array.shape[axis] for axis in long[0]] == [new[axis] for axis in long[1]]

    def at(index: Index) -> Expr:
        if not same_axes:
            return array.at(sizes.unflatten(sizes.flatten(index, new), array.shape))
        moved = {old: index[axis] for old, axis in zip(*long, strict=True)}
        return array.at(tuple(moved.get(axis, ZERO) for axis in range(array.rank)))

    host = array.host and ir.Reshape(array.host, tuple(new))
    surely_view = same_axes or array.rank == 1 or (array.whole and _contiguous(b, array))
    doubt = array.maybe_view or (array.base is not None and not surely_view)
    return Array(tuple(new), array.dtype, at, array.base, host, doubt)


def _contiguous(b: Builder, array: Array) -> bool:
    for item in b.program.inputs:
        if item.holder is array.base and item.facts.shape is not None:
            strides = list(item.facts.strides or ())
            if strides != sorted(strides, reverse=True):
                return False
            b.program.contiguous.add(item.path)
    return True


def ravel(b: Builder, a: Value) -> Array:
    array = arrays.dense(b, a)
    return array if array.rank == 1 else reshape(b, array, MINUS_1)


def has_gaps(a: Value) -> bool:
    """Whether it is a view such as a column, which `ravel` copies unless it is very short."""
    if not (isinstance(a, Array) and a.base and not a.whole):
        return False
    first, second = (a.at(tuple(ZERO if n == ONE else at for n in a.shape)) for at in (ZERO, ONE))
    if not (isinstance(first, ir.Load) and isinstance(second, ir.Load)):
        return True
    *outer, last = map(sizes.subtract, second.index, first.index)
    return any(step != ZERO for step in outer) or last not in (ZERO, ONE)


def transpose(b: Builder, a: Value, axes: Value = NONE, *more: Value) -> Array:
    array = arrays.dense(b, a)
    order = list(reversed(range(array.rank)))
    if axes != NONE:
        listed = axes if isinstance(axes, tuple) else (axes, *more)
        order = [axis_number(item, array.rank) for item in listed]
    if sorted(order) != list(range(array.rank)):
        raise Unsupported("the axes do not match the array")
    return replace(
        array,
        shape=tuple(array.shape[axis] for axis in order),
        at=lambda index: array.at(tuple(index[order.index(axis)] for axis in range(array.rank))),
        host=array.host and ir.Transpose(array.host, tuple(order)),
    )


def _swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> Array:
    array = arrays.dense(b, a)
    one, two = (axis_number(axis, array.rank) for axis in (axis1, axis2))
    order = [{one: two, two: one}.get(axis, axis) for axis in range(array.rank)]
    return transpose(b, array, tuple(map(literal, order)))


def _expand_dims(b: Builder, a: Value, axis: Value) -> Array:
    array = arrays.dense(b, a)
    return _sliced(b, array, axis_number(axis, array.rank + 1), NONE)


def _squeeze_all(b: Builder, a: Value) -> Value:
    """Which axes go is as in the captured call."""
    if isinstance(a, Scalar) and not a.python and a.varying is None:
        return a
    array = arrays.dense(b, a)
    ones = [b.estimate(size) == 1 for size in array.shape]
    if not ones or (all(ones) and array.base and not b.is_fresh(array.base)):
        raise NotApplicable
    for size, is_one in zip(array.shape, ones, strict=True):
        fits = sizes.equal(size, ONE) if is_one else sizes.below(ONE, size)
        b.require(fits, "other axes are squeezed out")
    key = tuple(NUMBER_0 if is_one else Slice() for is_one in ones)
    picked = indexing.read(b, array, key)
    return _array_of_any_rank(asarray, b, picked)


def _broadcast_to(b: Builder, array: Value, shape: Value) -> Array:
    source, lengths = arrays.dense(b, array), shape_of(b, shape)
    if source.rank > len(lengths):
        raise NotApplicable
    return replace(arrays.broadcast_to(b, source, lengths), maybe_view=True)


def _cross(b: Builder, a: Value, c: Value) -> Array:
    pair = [arrays.complete(b, arrays.dense(b, value)) for value in (a, c)]
    if any(array.rank != 1 for array in pair) or not b.in_loop:
        raise NotApplicable
    lengths = [b.same_size(Const(3), array.shape[0]) for array in pair]
    if lengths != [Const(3)] * 2:
        raise NotApplicable

    def term(one: int, two: int) -> Numeric:
        items = (
            Scalar(array.at((Const(at % 3),))) for array, at in zip(pair, (one, two), strict=True)
        )
        return arrays.apply(b, "multiply", *items)

    parts = (arrays.apply(b, "subtract", term(k + 1, k + 2), term(k + 2, k + 1)) for k in range(3))
    return arrays.dense(b, tuple(parts))


def _sliced(b: Builder, array: Array, axis: int, item: Value) -> Array:
    return arrays.dense(b, indexing.read(b, array, (*[Slice()] * axis, item)))


def _flip(b: Builder, m: Value, axis: Value = NONE) -> Array:
    array = arrays.dense(b, m)
    listed = (axis_number(at, array.rank) for at in (axis if isinstance(axis, tuple) else [axis]))
    for position in range(array.rank) if axis == NONE else listed:
        array = _sliced(b, array, position, Slice(step=MINUS_1))
    return array


def _moved(array: Array, axis: int, size: Expr, source: Callable[[Expr], Expr]) -> Array:
    """A copy in which each position along `axis` comes from `source(position)`."""
    shape = (*array.shape[:axis], size, *array.shape[axis + 1 :])
    return Array(
        shape, array.dtype, lambda i: array.at((*i[:axis], source(i[axis]), *i[axis + 1 :]))
    )


def _roll(b: Builder, a: Value, shift: Value, axis: Value = NONE) -> Array:
    array = arrays.dense(b, a)
    if isinstance(shift, tuple) and isinstance(axis, tuple) and len(shift) == len(axis):
        for pair in zip(shift, axis, strict=True):
            array = _roll(b, array, *pair)
        return array
    if (
        not isinstance(shift, Scalar)
        or isinstance(axis, tuple)
        or (axis == NONE and array.rank > 1)
    ):
        raise NotApplicable
    along = 0 if axis == NONE else axis_number(axis, array.rank)
    size = array.shape[along]
    offset = b.let(
        "shift", Op("remainder", (indexing.integer(shift, "a shift"), sizes.larger(size, ONE)), INT)
    )

    def source(position: Expr) -> Expr:
        back = sizes.subtract(position, offset)
        return sizes.select(sizes.below(position, offset), sizes.add(back, size), back)

    return _moved(array, along, size, source)


def _repeat(b: Builder, a: Value, repeats: Value, axis: Value = NONE) -> Array:
    if not isinstance(repeats, Scalar):
        raise NotApplicable
    array = ravel(b, a) if axis == NONE else arrays.dense(b, a)
    along = 0 if axis == NONE else axis_number(axis, array.rank)
    times, old = _length(b, repeats), array.shape[along]
    size = b.size("length", sizes.multiply(old, times))
    return _moved(
        array, along, size, lambda at: ZERO if old == ONE else Op("quotient", (at, times), INT)
    )


def diff(b: Builder, a: Value, n: Value = NUMBER_1, axis: Value = MINUS_1) -> Array:
    array = arrays.dense(b, a)
    along, name = (
        axis_number(axis, array.rank),
        "not_equal" if array.dtype == ir.BOOL else "subtract",
    )
    if not isinstance(n, Scalar) or (sizes.constant(n.expr) or 0) < 1:
        raise NotApplicable
    for _ in range(known_int(n, "an order")):
        sides = (_sliced(b, array, along, side) for side in (Slice(NUMBER_1), Slice(stop=MINUS_1)))
        array = arrays.dense(b, arrays.apply(b, name, *sides))
    return array


def _diagonal(b: Builder, a: Value) -> Array:
    """A view, which NumPy lets no one write."""
    array = arrays.dense(b, a)
    if array.rank != 2:
        raise NotApplicable
    length = b.size("length", sizes.smaller(*array.shape))
    return Array((length,), array.dtype, lambda i: array.at(i * 2), array.base, None, True)


def _contiguous_copy(b: Builder, a: Value, dtype: Value = NONE) -> Array:
    array = arrays.dense(b, a)
    if not array.rank:
        raise NotApplicable
    array = asarray(b, array, dtype)
    return replace(array, maybe_view=True) if array.base else array


def _ndenumerate(b: Builder, arr: Value) -> Items:
    array = arrays.dense(b, arr)

    def item(at: Expr) -> Value:
        index = sizes.unflatten(at, array.shape)
        return tuple(Scalar(each, python=True) for each in index), Scalar(array.at(index))

    return Items(ZERO, b.size("count", sizes.product(array.shape)), item)


def _array_split(b: Builder, ary: Value, indices_or_sections: Value) -> Items:
    if not isinstance(indices_or_sections, Scalar) or isinstance(ary, tuple):
        raise NotApplicable
    array, count = arrays.stored(b, "whole", arrays.dense(b, ary)), _length(b, indices_or_sections)
    b.require(sizes.below(ZERO, count), "an array is split into no parts")
    short = b.let("short", sizes.floor_divide(array.shape[0], sizes.larger(count, ONE)))
    longer = b.let("longer", sizes.subtract(array.shape[0], sizes.multiply(short, count)))

    def start(at: Expr) -> Scalar:
        return Scalar(sizes.add(sizes.multiply(at, short), sizes.smaller(at, longer)), True)

    return Column(
        ZERO, count, lambda at: _sliced(b, array, 0, Slice(start(at), start(sizes.add(at, ONE))))
    )


def _triangle(relation: str, b: Builder, m: Value, k: Value = NUMBER_0) -> Array:
    array = arrays.dense(b, m)
    if array.rank < 2:
        raise NotApplicable
    offset = b.size("diagonal", indexing.integer(k, "a diagonal"))

    def at(index: Index) -> Expr:
        keep = sizes.compare(relation, index[-1], sizes.add(index[-2], offset))
        return sizes.select(keep, array.at(index), folds.number(0, array.dtype))

    return Array(array.shape, array.dtype, at)


def _pieces(b: Builder, sequence: Value, least_rank: int = 0) -> list[Array]:
    pieces = [arrays.dense(b, item) for item in sequence] if isinstance(sequence, tuple) else []
    if not pieces or any(piece.rank < least_rank for piece in pieces):
        raise NotApplicable
    return pieces


def _concatenate(b: Builder, sequence: Value, axis: Value = NUMBER_0) -> Array:
    if isinstance(sequence, Array) and sequence.rank > 1 and axis == NUMBER_0:
        (count, length, *rest), at = sequence.shape, sequence.at
        b.require(sizes.below(ZERO, count), "an empty list is concatenated")
        if not rest:
            return arrays.dense(b, _flatten(b, sequence))
        shape = (b.size("length", sizes.multiply(count, length)), *rest)
        return Array(
            shape, sequence.dtype, lambda i: at((*sizes.unflatten(i[0], (count, length)), *i[1:]))
        )
    pieces = _pieces(b, sequence)
    return arrays.concatenate(b, pieces, axis_number(axis, pieces[0].rank))


def _stack(b: Builder, sequence: Value, axis: Value = NUMBER_0) -> Array:
    if isinstance(sequence, Array) and axis == NUMBER_0:
        return _array(b, sequence)
    pieces = _pieces(b, sequence)
    return arrays.stack(b, pieces, axis_number(axis, pieces[0].rank + 1))


def _hstack(b: Builder, tup: Value) -> Array:
    if isinstance(tup, Array) and tup.rank == 2:
        return _concatenate(b, tup)
    pieces = _pieces(b, tup, least_rank=1)
    return arrays.concatenate(b, pieces, int(pieces[0].rank > 1))


def _as_matrices(axis: int, b: Builder, tup: Value) -> Array:
    """Joined along `axis`, which vectors are given first."""
    if isinstance(tup, Array) and tup.rank == 2:
        b.require(sizes.below(ZERO, tup.shape[0]), "an empty list is stacked")
        return _array(b, transpose(b, tup) if axis else tup)
    pieces = [p if p.rank > 1 else _sliced(b, p, axis, NONE) for p in _pieces(b, tup, least_rank=1)]
    return arrays.concatenate(b, pieces, axis)


def _unravel_index(b: Builder, indices: Value, shape: Value) -> Value:
    lengths = shape_of(b, shape)
    flat = indexing.integer(indices, "a flat index")
    inside = sizes.all_of(sizes.at_most(ZERO, flat), sizes.below(flat, sizes.product(lengths)))
    b.require(inside, "a flat index is out of bounds")
    return tuple(map(Scalar, sizes.unflatten(flat, [sizes.larger(n, ONE) for n in lengths])))


def where(b: Builder, condition: Value, x: Value, y: Value) -> Numeric:
    def choose(test: Scalar, chosen: Scalar, otherwise: Scalar) -> Scalar:
        dtype, _ = scalars.common_type(chosen, otherwise)
        sides = (Scalar(scalars.convert(side, dtype)) for side in (chosen, otherwise))
        return scalars.choose(b, scalars.truth(test.expr), *sides)

    branches = [arrays.complete(b, v) if isinstance(v, Array) else v for v in (x, y)]
    promoted = numpy_rules.operands(b, "where", [arrays.numeric(b, v) for v in branches])
    return arrays.elementwise(b, choose, condition, *promoted)


def _clip(b: Builder, a: Value, a_min: Value = NONE, a_max: Value = NONE) -> Numeric:
    value = arrays.astype(b, a, arrays.numeric(b, a).dtype)
    for name, limit in (("maximum", a_min), ("minimum", a_max)):
        value = value if limit == NONE else arrays.apply(b, name, value, limit)
    return value


def round_(b: Builder, a: Value, decimals: Value = NUMBER_0) -> Numeric:
    value, digits = arrays.numeric(b, a), known_int(decimals, "a number of decimals")
    if not folds.is_real(value.dtype) or digits < 0:
        raise NotApplicable
    if not digits:
        return arrays.apply(b, "rint", value)
    scale = literal(10.0**digits)
    return arrays.apply(
        b, "divide", arrays.apply(b, "rint", arrays.apply(b, "multiply", value, scale)), scale
    )


def part(b: Builder, name: str, value: Value) -> Numeric:
    """The "real" or "imag" part."""

    def take(item: Scalar) -> Scalar:
        if folds.is_complex(item.dtype):
            dtype = FLOAT if item.dtype == ir.COMPLEX else "float32"
            return Scalar(Op(name, (item.expr,), dtype), item.python)
        item = (
            scalars.operate(b, "positive", item) if item.python and item.dtype == ir.BOOL else item
        )
        return item if name == "real" else Scalar(folds.number(0, item.dtype), item.python)

    result = arrays.elementwise(b, take, value)
    viewed = isinstance(value, Array) and value.base is not None
    return replace(result, maybe_view=True) if viewed and isinstance(result, Array) else result


def _astype(b: Builder, a: Value, dtype: Value, *, copy: Value = NUMBER_1) -> Numeric:
    if isinstance(a, Array) and not flag(copy):
        return asarray(b, a, dtype)
    return arrays.astype(b, a, dtype_of(dtype))


def _flatten(b: Builder, a: Numeric) -> Numeric:
    return arrays.astype(b, ravel(b, a), a.dtype)


def _fill(b: Builder, a: Value, value: Value) -> Value:
    if not (isinstance(a, Array) and isinstance(value, Scalar)):
        raise NotApplicable
    arrays.assign(b, a, value)
    return NONE


PRIMITIVES: dict[str, Callable[..., Value]] = {
    "empty": partial(_new, NONE), "zeros": partial(_new, NUMBER_0), "ones": partial(_new, NUMBER_1),
    "full": _full, "empty_like": partial(_new_like, NONE),
    "zeros_like": partial(_new_like, NUMBER_0), "ones_like": partial(_new_like, NUMBER_1),
    "full_like": lambda b, a, fill_value, dtype=NONE: _new_like(fill_value, b, a, dtype),
    "arange": arange, "linspace": linspace, "eye": _eye,
    "identity": lambda b, n, dtype=NONE: _eye(b, n, dtype=dtype),
    "array": partial(_array_of_any_rank, _array), "asarray": partial(_array_of_any_rank, asarray),
    "astype": _astype, "copy": lambda b, a: _array(b, a),
    "own_copy": lambda b, a: a if isinstance(a, Scalar) else _array(b, a),
    "reshape": reshape, "ravel": ravel, "flatten": _flatten, "transpose": transpose, "flip": _flip,
    "flipud": lambda b, m: _flip(b, m, NUMBER_0), "fliplr": lambda b, m: _flip(b, m, NUMBER_1),
    "squeeze_all": _squeeze_all, "broadcast_to": _broadcast_to,
    "swapaxes": _swapaxes, "expand_dims": _expand_dims, "cross": _cross,
    "roll": _roll, "repeat": _repeat, "diff": diff,
    "triu": partial(_triangle, "greater_equal"), "tril": partial(_triangle, "less_equal"),
    "concatenate": _concatenate, "stack": _stack, "hstack": _hstack,
    "vstack": partial(_as_matrices, 0), "column_stack": partial(_as_matrices, 1),
    "unravel_index": _unravel_index, "diagonal": _diagonal, "ndenumerate": _ndenumerate,
    "contiguous_copy": _contiguous_copy, "array_split": _array_split,
    "where": where, "clip": _clip, "round": round_, "part": part, "fill": _fill,
}  # fmt: skip
