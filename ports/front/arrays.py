"""Whole-array operations: broadcasting, elementwise maps, and storing the result."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ports import ir
from ports.front import layouts, numpy_rules, scalars
from ports.front.builder import Builder
from ports.front.layouts import PYTHON_TYPES
from ports.front.sharing import SHARED
from ports.front.values import (
    NUMPY_TYPE,
    Array,
    Masked,
    MaskedRows,
    Numeric,
    Range,
    Scalar,
    Table,
    Unsupported,
    Value,
    ZeroDim,
    describe,
    literal,
    whole,
)
from ports.ir import dependences, folds, sizes, walk
from ports.ir.nodes import ONE, ZERO, Expr, Index, Op

LONGEST_WINDOW = 512  # elements that one thread goes through sooner than a library call returns
_QUICK = {"add", "subtract", "multiply", "divide", "negative", "cast", "sqrt"}
_PROBE = tuple(ir.Var(f"<axis {axis}>") for axis in range(32))


def numeric(b: Builder, value: Value) -> Numeric:
    """`value` as NumPy would take it, with a sequence made into an array."""
    if isinstance(value, Scalar | Array | Masked):
        return value
    if isinstance(value, MaskedRows):
        return rows_where(b, value.values, value.mask, "selected")
    if isinstance(value, Table):
        b.require(sizes.below(ZERO, value.columns[0].shape[0]), "an empty list becomes an array")
        return _from_columns(b, value.layout, value.columns, 1)
    if isinstance(value, ZeroDim):
        return value.scalar
    if isinstance(value, Range):
        count = sizes.subtract(value.stop, value.start)
        count = b.checked_size(count, sizes.below(ZERO, count), "an empty range becomes an array")
        return Array((count,), ir.INT, lambda index: value.at(sizes.add(value.start, index[0])))
    if isinstance(value, tuple) and value:
        return stack(b, [dense(b, item) for item in value], 0)
    raise Unsupported(f"{describe(value)} is used as a number or an array")


def _from_columns(
    b: Builder, layout: layouts.Layout, columns: Sequence[Array], depth: int
) -> Array:
    """A new array with the items of lists that are nested `depth` deep."""
    match layout:
        case layouts.Number(varies=True):
            _require_own_dtype(b, layout.dtype, columns[1])
        case layouts.Rows(item, ragged=False):
            return _from_columns(b, item, columns, depth + 1)
        case layouts.Group(kind=type()):
            parts = layouts.places_of(layout, columns)
            return stack(b, [_from_columns(b, *part, depth) for part in parts], depth)
        case layouts.Number() | layouts.Block(ragged=False):
            pass
        case _:
            raise Unsupported("a list whose items may differ in length or kind is used as an array")
    return Array(columns[0].shape, columns[0].dtype, columns[0].at)


def _require_own_dtype(b: Builder, dtype: str, codes: Array) -> None:
    """Numbers of mixed types are held in the widest. NumPy picks that only if one is that wide."""
    wide = dtype in PYTHON_TYPES
    index = tuple(b.program.variable("i") for _ in codes.shape)
    code = ir.Reduce("max" if wide else "min", index, codes.shape, codes.at(index), codes.dtype)
    least = ir.Const([*PYTHON_TYPES].index(dtype) if wide else NUMPY_TYPE, codes.dtype)
    found = Op("greater_equal", (b.let("widest", code), least), ir.BOOL)
    b.require(found, "a list's numbers make an array of another dtype")


def dense(b: Builder, value: Value) -> Array:
    value = numeric(b, value)
    if isinstance(value, Masked):
        return compact(b, value)
    if isinstance(value, Scalar):
        expr = steady(b, value).expr
        return Array((), value.dtype, lambda _: expr, is_integral=integral(b, value))
    return value


def integral(b: Builder, value: Scalar | Array) -> Expr:
    """Whether the original has integers where these are floats, as after `x = max(0, y)`."""
    if isinstance(value, Array):
        return b.sharing.integral.get(value.base, value.is_integral)
    is_mixed = value.varying and value.dtype == ir.FLOAT
    return sizes.at_most(value.type_code, literal(0).type_code) if is_mixed else ir.FALSE


def note_integral(b: Builder, new: Array, source: Scalar | Array) -> None:
    if new.dtype == ir.FLOAT and (is_integral := integral(b, source)) != ir.FALSE:
        b.sharing.integral[new.base] = b.let("is_integral", is_integral)


def require_floats(b: Builder, target: Array, value: Value) -> None:
    """Where the original's array has integers, it would cut off the fractions of `value`."""
    if target.base in b.sharing.integral and isinstance(value, Scalar | Array | Masked):
        keeps = _all_integral(b, [target, value.values if isinstance(value, Masked) else value])
        b.require(sizes.any_of(sizes.negate(integral(b, target)), keeps), "a fraction is cut off")


def _all_integral(b: Builder, values: Sequence[Scalar | Array]) -> Expr:
    floats = [integral(b, value) for value in values if folds.is_float(value.dtype)]
    return sizes.all_of(*floats) if floats else ir.FALSE


def steady(b: Builder, value: Scalar) -> Scalar:
    """A scalar that can be used for every element: its loads and checks happen once, now."""
    if walk.loads(value.expr) or walk.can_fail(value.expr):
        return replace(value, expr=b.let("scalar", value.expr))
    return value


def element(array: Array) -> Expr:
    """The expression for any one element, to look at and not to run."""
    return array.at(_PROBE[: array.rank])


def scalar_or_array(b: Builder, array: Array) -> Scalar | Array:
    return array if array.rank else Scalar(array.at(()), array.list_of == "python")


def broadcast_shape(b: Builder, shapes: Sequence[Index]) -> Index:
    rank = max(map(len, shapes))
    columns = zip(*((ONE,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    shape = []
    for column in columns:
        long = [size for size in column if not _stretches(b, size, column)] or [ONE]
        for other in long[1:]:
            long[0] = b.same_size(long[0], other)
        shape.append(long[0])
    return tuple(shape)


def _stretches(b: Builder, size: Expr, column: Sequence[Expr]) -> bool:
    """An axis of length one is stretched. Captures show which those are, and a guard keeps it."""
    if b.canonical(size) == ONE:
        return True
    longer = any(b.estimate(other) != 1 for other in column)
    if longer and size in b.program.hints and b.estimate(size) == 1:
        b.same_size(size, ONE)
        return True
    return False


def stretch(b: Builder, array: Array, shape: Index) -> Array:
    """`array` under a shape that `broadcast_shape` has already found it to fit."""
    extra = len(shape) - array.rank
    fixed = [
        b.canonical(size) == ONE
        or (b.estimate(size) == 1 and b.estimate(wanted) != 1 and size in b.program.hints)
        for size, wanted in zip(array.shape, shape[extra:], strict=True)
    ]

    def at(index: Index) -> Expr:
        return array.at(
            tuple(ZERO if one else i for one, i in zip(fixed, index[extra:], strict=True))
        )

    return Array(shape, array.dtype, at)


def broadcast_to(b: Builder, array: Array, shape: Index) -> Array:
    """As assignment broadcasts. The result's shape is safe to loop over even if the two differ."""
    while array.rank > len(shape):
        b.same_size(array.shape[0], ONE)
        array = row(array, ZERO)
    fitted = list(shape)
    for axis in range(-array.rank, 0):
        if not _stretches(b, array.shape[axis], [shape[axis]]):
            fitted[axis] = b.same_size(shape[axis], array.shape[axis])
    return stretch(b, array, tuple(fitted))


def row(array: Array, position: Expr) -> Array:
    host = array.host and ir.Subscript(array.host, (position,))
    return replace(array, shape=array.shape[1:], at=lambda i: array.at((position, *i)), host=host)


def elementwise(b: Builder, function: Callable[..., Scalar], *values: Value) -> Numeric:
    args = [numeric(b, value) for value in values]
    if all(isinstance(arg, Scalar) for arg in args):
        return function(*args)
    if (mask := shared_mask(args)) is not None:
        inner = [arg.values if isinstance(arg, Masked) else arg for arg in args]
        return Masked(dense(b, elementwise(b, function, *inner)), mask)
    ready = [steady(b, arg) if isinstance(arg, Scalar) else dense(b, arg) for arg in args]
    shape = broadcast_shape(b, [arg.shape for arg in ready if isinstance(arg, Array)])
    spread = [arg if isinstance(arg, Scalar) else stretch(b, arg, shape) for arg in ready]

    def at(index: Index) -> Expr:
        return function(*(a if isinstance(a, Scalar) else Scalar(a.at(index)) for a in spread)).expr

    samples = [a if isinstance(a, Scalar) else Scalar(ir.Var("<element>", a.dtype)) for a in ready]
    if (is_integral := _all_integral(b, ready)) != ir.FALSE:
        as_integers = function(*[Scalar(ir.Var("<element>", ir.INT))] * len(ready))
        is_integral = is_integral if as_integers.dtype == ir.INT else ir.FALSE
    return Array(shape, function(*samples).dtype, at, is_integral=is_integral)


def shared_mask(values: Sequence[Value]) -> Array | None:
    """The one mask that all the arrays among `values` were selected by, if there is one."""
    masks = [value.mask for value in values if isinstance(value, Masked)]
    if not masks or any(isinstance(value, Array | tuple) for value in values):
        return None
    return masks[0] if all(same_elements(mask, masks[0]) for mask in masks) else None


def same_elements(first: Array, second: Array) -> bool:
    return first.shape == second.shape and element(first) == element(second)


def apply(b: Builder, name: str, *values: Value, operator: bool = False) -> Numeric:
    """A ufunc, or with `operator` Python's operator for it."""
    args = numpy_rules.operands(b, name, [numeric(b, value) for value in values])
    are_numbers = operator and all(isinstance(arg, Scalar) for arg in args)

    def function(*items: Scalar) -> Scalar:
        result = (scalars.operate if are_numbers else scalars.ufunc)(b, name, *items)
        if name == "power":
            result = replace(result, expr=numpy_rules.power(b, result.expr, args, operator))
        result = replace(result, expr=numpy_rules.with_rounding(name, result, items, are_numbers))
        match result.expr:
            # NumPy's loops over complex arrays fuse one product into each sum; its scalars do not.
            case Op("multiply" | "square", factors, dtype) if (
                folds.is_complex(dtype) and not are_numbers
            ):
                return Scalar(Op("fused_multiply", (factors[0], factors[-1]), dtype))
        return result

    return elementwise(b, function, *args)


def astype(b: Builder, value: Value, dtype: str) -> Numeric:
    return elementwise(b, lambda item: Scalar(scalars.cast(item.expr, dtype)), value)


def stack(b: Builder, arrays: Sequence[Array], axis: int) -> Array:
    def with_axis(array: Array) -> Array:
        shape = (*array.shape[:axis], ONE, *array.shape[axis:])
        return Array(shape, array.dtype, lambda index: array.at(index[:axis] + index[axis + 1 :]))

    joined = concatenate(b, [with_axis(array) for array in arrays], axis)
    return replace(joined, is_integral=_all_integral(b, arrays))


def concatenate(b: Builder, arrays: Sequence[Array], axis: int) -> Array:
    if len({array.rank for array in arrays}) != 1:
        raise Unsupported("arrays of different ranks are joined")
    dtype = str(np.result_type(*(array.dtype for array in arrays)))
    shape, starts = list(arrays[0].shape), [ZERO]
    for array in arrays[1:]:
        starts.append(shape[axis])  # type: ignore[arg-type]
        for position, size in enumerate(array.shape):
            joined = sizes.add if position == axis else b.same_size
            shape[position] = joined(shape[position], size)

    def at(index: Index) -> Expr:
        value: Expr | None = None
        for start, array in reversed(list(zip(starts, arrays, strict=True))):
            offset = ZERO if array.shape[axis] == ONE else sizes.subtract(index[axis], start)
            item = scalars.cast(array.at((*index[:axis], offset, *index[axis + 1 :])), dtype)
            here = sizes.below(index[axis], sizes.add(start, array.shape[axis]))
            value = item if value is None else sizes.select(here, item, value)
        assert value is not None
        return value

    return Array(tuple(shape), dtype, at, is_integral=_all_integral(b, arrays))


def allocate(
    b: Builder, name: str, dtype: str, shape: Index, fill: ir.Const | None = None, depth: int = -1
) -> Array:
    if not shape:
        raise Unsupported("an array has no dimensions")
    buffer = b.buffer(name, dtype, shape)
    b.emit(ir.Alloc, buffer, fill, depth=depth)
    b.unnamed.add(buffer)
    return whole(buffer)


def materialise(b: Builder, name: str, array: Array) -> Array:
    """A new array that holds the elements as they are now."""
    copy = allocate(b, name, array.dtype, array.shape)
    b.extend(stores(b, copy, array))
    note_integral(b, copy, array)
    return copy


def stored(b: Builder, name: str, array: Array) -> Array:
    return array if array.base is not None else materialise(b, name, array)


def complete(b: Builder, array: Array) -> Array:
    """An array of which only part may be used. NumPy would raise for any element, used or not."""
    return (
        materialise(b, "checked", array)
        if array.base is None and walk.can_fail(element(array))
        else array
    )


def on_host(b: Builder, array: Array) -> ir.HostExpr:
    """The array as an object of the host's. It is stored first if need be."""
    host = array.host or materialise(b, "operand", array).host
    assert host is not None
    return host


def from_host(
    b: Builder, name: str, dtype: str, rank: int, code: ir.HostExpr, label: str
) -> ir.Buffer:
    buffer = b.host_buffer(name, dtype, [None] * rank, b.depth)
    b.emit(ir.Host, (buffer,), code, label)
    b.read_shape(buffer)
    return buffer


def compact(b: Builder, masked: Masked, name: str = "selected") -> Array:
    """A few elements in a loop are picked by the loop's own thread, so that it needs no host."""
    values, mask = masked.values, masked.mask
    size = b.canonical(sizes.product(mask.shape))
    is_few = b.program.was_captured(size) and b.estimate(size) <= LONGEST_WINDOW
    if b.on_cpu or not (b.in_loop and is_few):
        return rows_where(b, values, mask, name)
    b.require(sizes.below(ZERO, size), "a mask is empty")  # a failed check reads element zero
    room = allocate(b, name, values.dtype, (sizes.product(mask.shape),))
    return first_items(b, room, _pick(b, values, mask, room))


def rows_where(b: Builder, array: Array, mask: Array, name: str) -> Array:
    """`array[mask]`, for a mask over its first axes."""
    if b.on_cpu and b.in_loop:
        mask = stored(b, "mask", mask)
        index = tuple(b.program.variable("i") for _ in mask.shape)
        ones = scalars.cast(mask.at(index), ir.INT)
        count = ir.Reduce(folds.sum_of(ir.INT), index, mask.shape, ones, ir.INT)
        length = _data_length(b, name, count, sizes.product(mask.shape))
        rows = allocate(b, name, array.dtype, (length, *array.shape[mask.rank :]))
        _pick(b, array, mask, rows)
        return rows
    call = ir.Compress(on_host(b, array), on_host(b, mask))
    buffer = from_host(b, name, array.dtype, 1, call, "selection by a mask")
    buffer.shape += array.shape[mask.rank :]
    return whole(buffer)


def _pick(b: Builder, array: Array, mask: Array, room: Array) -> Expr:
    """Stores the chosen rows side by side, and gives their number."""
    count, index = b.let("picked", ZERO), b.program.indices(mask.shape)
    chosen = Array(room.shape[1:], array.dtype, lambda inner: array.at((*index, *inner)))
    keep, is_chosen = stores(b, row(room, count), chosen), mask.at(index)
    is_quick = isinstance(element(chosen), ir.Load | ir.Var) or walk.operations(keep) <= _QUICK
    if b.on_cpu and not chosen.rank and is_quick:
        # A store that the next one replaces costs less than a branch that is hard to predict.
        step = ir.Assign(count, sizes.add(count, scalars.cast(is_chosen, ir.INT)), origin=b.origin)
        body: ir.Block = (ir.If(sizes.below(count, room.shape[0]), keep, origin=b.origin), step)
    else:
        step = ir.Assign(count, sizes.add(count, ONE), origin=b.origin)
        body = (ir.If(is_chosen, (*keep, step), origin=b.origin),)
    loops = walk.array_loops(index, mask.shape, body, b.origin)
    b.extend(walk.in_order(loops, "the elements that a mask chooses are picked in turn"))
    return count


def _data_length(b: Builder, name: str, count: Expr, most: Expr) -> Expr:
    return sizes.larger(sizes.smaller(b.data_symbol(f"{name}_len", count), most), ZERO)


def first_items(b: Builder, array: Array, count: Expr) -> Array:
    """`array[:count]`, in a form that shows that it is no longer than `array`."""
    length = _data_length(b, "used", count, array.shape[0])
    host = ir.Subscript(on_host(b, array), (ir.Span(None, length),))
    return replace(array, shape=(length, *array.shape[1:]), host=host)


def writable(b: Builder, target: Array) -> ir.Buffer:
    if target.base is None or target.maybe_view:
        raise Unsupported(SHARED)
    b.sharing.note_write(target.base, b.loops)
    return target.base


def stores(b: Builder, target: Array, source: Array, mask: Array | None = None) -> ir.Block:
    index = b.program.indices(tuple(map(b.canonical, source.shape)))
    place = target.at(index)
    assert isinstance(place, ir.Load)
    value = scalars.cast(source.at(index), target.dtype)
    if mask is not None:
        value = sizes.select(mask.at(index), value, place)
    store = ir.Store(place.buffer, place.index, value, origin=b.origin)
    return walk.array_loops(index, source.shape, (store,), b.origin)


def assign(b: Builder, target: Array, value: Value, mask: Array | None = None) -> None:
    """`target[...] = value`, where `mask` is true. All of `value` is read before any is written."""
    base = writable(b, target)
    if isinstance(value, Scalar):
        value = Scalar(scalars.convert(value, target.dtype))
    source = broadcast_to(b, dense(b, value), target.shape)
    loops = stores(b, target, source, mask)
    reads = [load for part in (source, mask) if part for load in walk.loads(element(part))]
    place = element(target)
    shifted = any(load.buffer is base and load != place for load in reads)
    if shifted and not dependences.all_independent(loops, b.facts()):
        if mask is not None:
            mask = materialise(b, "mask", mask)
        loops = stores(b, target, materialise(b, f"new_{base.name}", source), mask)
    b.extend(loops)


def refuse_narrowing(result: str, target: str) -> None:
    """The rule for what an in-place operator or an `out=` may store."""
    if not np.can_cast(result, target, "same_kind"):
        raise Unsupported(f"NumPy refuses to store {result} in place as {target}")


def sources(array: Array) -> set[ir.Buffer]:
    return {load.buffer for load in walk.loads(element(array))}
