"""NumPy's reductions and products, as `Reduce` expressions or as calls to BLAS."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ports import ir
from ports.front import arrays, scalars, shaping
from ports.front.builder import Builder
from ports.front.values import (
    NONE,
    NUMBER_0,
    Array,
    Masked,
    Numeric,
    Scalar,
    Static,
    Unsupported,
    Value,
    literal,
    supported,
)
from ports.ir import folds, sizes, walk
from ports.ir.nodes import FLOAT, INT, ONE, ZERO, Expr, Index

_SUBSCRIPTS = re.compile(r"([a-zA-Z,]+)(?:->([a-zA-Z]*))?")
_LONG_ROW = 1024
_WIDER = {"float32": FLOAT, "complex64": ir.COMPLEX}


def _reduce(
    b: Builder, name: str, op: str, array: Array, axes: list[int], keepdims: bool = False
) -> Scalar | Array:
    result = _reduced(b, op, array, axes, keepdims)
    return (
        arrays.materialise(b, name, result) if result.rank else Scalar(b.let(name, result.at(())))
    )


def _reduced(b: Builder, op: str, array: Array, axes: list[int], keepdims: bool = False) -> Array:
    extents = tuple(array.shape[axis] for axis in axes)
    # NumPy adds pairwise. A running sum needs twice the digits to be as accurate.
    dtype = _WIDER.get(array.dtype, array.dtype) if op == "add" else array.dtype
    kept = [axis for axis in range(array.rank) if keepdims or axis not in axes]

    def at(index: Index) -> Expr:
        counters = b.program.indices(tuple(map(b.canonical, extents)))
        given = dict(zip(kept, index, strict=True)) | dict(zip(axes, counters, strict=True))
        body = scalars.cast(array.at(tuple(given[axis] for axis in range(array.rank))), dtype)
        loops = [pair for pair in zip(counters, extents, strict=True) if pair[0] != ZERO]
        if loops:
            body = ir.Reduce(op, *map(tuple, zip(*loops, strict=True)), body, dtype)  # type: ignore[call-arg,arg-type]
        return scalars.cast(body, array.dtype)

    shape = tuple(ONE if axis in axes else array.shape[axis] for axis in kept)
    return Array(shape, array.dtype, at)


def _axes(array: Array, axis: Value) -> list[int]:
    if axis == NONE:
        return list(range(array.rank))
    listed = axis if isinstance(axis, tuple) else (axis,)
    return sorted(shaping.axis_number(item, array.rank) for item in listed)


def fold(
    b: Builder,
    name: str,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = NONE,
) -> Numeric:
    """sum, prod, min, max, any or all."""
    values = arrays.numeric(b, a)
    result = str(getattr(np, name)(np.ones(1, values.dtype)).dtype)
    result = result if dtype == NONE else shaping.dtype_of(dtype)
    times = "wrapping_multiply" if folds.is_integer(result) else "multiply"
    extreme = f"{name}imum" if folds.is_real(result) else name
    op = {"sum": folds.sum_of(result), "prod": times, "any": "or", "all": "and"}.get(name, extreme)
    if name in ("min", "max"):
        if folds.is_complex(result):
            raise Unsupported(f"{name} of complex numbers is not compiled")
        op = {"min": "and", "max": "or"}[name] if result == ir.BOOL else op
    values = arrays.astype(b, values, result)
    if isinstance(values, Masked) and axis == NONE and keepdims == NONE:
        if name in ("min", "max"):
            b.require(sizes.below(ZERO, count(b, values, NONE).expr), f"{name} of nothing")
        values = _filled(values, folds.identity(op, result))
    array = arrays.dense(b, values)
    axes = _axes(array, axis)
    if name in ("min", "max"):
        for position in axes:
            b.require(sizes.below(ZERO, array.shape[position]), f"{name} of nothing")
    return _reduce(b, name, op, array, axes, shaping.flag(keepdims))


def _filled(masked: Masked, filler: Expr) -> Array:
    def at(index: Index) -> Expr:
        return sizes.select(masked.mask.at(index), masked.values.at(index), filler)

    return Array(masked.mask.shape, masked.dtype, at)


def count(b: Builder, values: Numeric, axis: Value) -> Scalar:
    """How many elements go into each result of a reduction."""
    if isinstance(values, Masked):
        total = fold(b, "sum", values.mask)
        assert isinstance(total, Scalar)
        return Scalar(total.expr, python=True)
    array = arrays.dense(b, values)
    return Scalar(sizes.product(array.shape[at] for at in _axes(array, axis)), python=True)


def _averaged(b: Builder, total: Numeric, number: Scalar) -> Numeric:
    dtype = _WIDER.get(total.dtype, total.dtype)
    divisor = Scalar(scalars.cast(number.expr, FLOAT))
    return arrays.astype(
        b, arrays.apply(b, "divide", arrays.astype(b, total, dtype), divisor), total.dtype
    )


def mean(
    b: Builder, a: Value, axis: Value = NONE, dtype: Value = NONE, *, keepdims: Value = NONE
) -> Numeric:
    values = arrays.numeric(b, a)
    result = str(np.mean(np.ones(1, values.dtype)).dtype)
    result = result if dtype == NONE else shaping.dtype_of(dtype)
    total = fold(b, "sum", arrays.astype(b, values, result), axis, keepdims=keepdims)
    average = _averaged(b, total, count(b, values, axis))
    return arrays.materialise(b, "mean", average) if isinstance(average, Array) else average


def variance(
    b: Builder, a: Value, axis: Value = NONE, *, ddof: Value = NUMBER_0, keepdims: Value = NONE
) -> Numeric:
    values = arrays.numeric(b, a)
    centre = mean(b, values, axis, keepdims=NONE if axis == NONE else literal(True))
    squares = _squared_size(b, arrays.apply(b, "subtract", values, centre))
    freedom = arrays.apply(b, "subtract", count(b, values, axis), ddof, operator=True)
    assert isinstance(freedom, Scalar)
    freedom = scalars.extreme(b, "max", freedom, literal(0))
    return _averaged(b, fold(b, "sum", squares, axis, keepdims=keepdims), freedom)


def _squared_size(b: Builder, values: Numeric) -> Numeric:
    if folds.is_complex(values.dtype):
        return arrays.apply(
            b, "add", *(_squared_size(b, shaping.part(b, p, values)) for p in ("real", "imag"))
        )
    return arrays.apply(b, "square", values)


def norm(b: Builder, x: Value, *, axis: Value = NONE, keepdims: Value = NONE) -> Numeric:
    values = arrays.numeric(b, x)
    if folds.is_integer(values.dtype):
        values = arrays.astype(b, values, FLOAT)
    squares = _squared_size(b, values)
    if axis == NONE and isinstance(squares, Array) and folds.is_real(values.dtype):
        squares = _as_terms(squares)  # NumPy takes the dot product with itself
    return arrays.apply(b, "sqrt", fold(b, "sum", squares, axis, keepdims=keepdims))


def _as_terms(products: Array) -> Array:
    """Of a sum that BLAS makes."""

    def at(index: Index) -> Expr:
        term = products.at(index)
        if isinstance(term, ir.Op) and term.name in ("multiply", "square"):
            return replace(term, rounded_by="blas")
        return term

    is_sum = products.dtype == FLOAT and products.shape[-1:] != (ONE,)
    return Array(products.shape, FLOAT, at) if is_sum else products


def position_of(b: Builder, name: str, a: Value, axis: Value = NONE) -> Numeric:
    """argmin or argmax: the first position that holds the extreme, or else a NaN."""
    array = arrays.dense(b, a)
    axes = _axes(array, axis) if array.rank else []
    lengths = [array.shape[at] for at in axes]
    is_plain = folds.is_real(array.dtype) or folds.is_integer(array.dtype)
    # A CPU's vector units take two passes over a long array sooner than one that has a branch.
    is_long = b.on_cpu and array.base and b.estimate(sizes.product(lengths)) > _LONG_ROW
    if is_plain and not is_long and (axis == NONE or axes == [array.rank - 1]):
        return _position_in_rows(b, name, shaping.ravel(b, array) if axis == NONE else array)
    if isinstance(axis, tuple) or not axes:
        raise shaping.NotApplicable
    array = arrays.stored(b, "candidates", array)
    best = fold(b, name, array, axis, keepdims=literal(True) if array.rank > len(axes) else NONE)
    hits = arrays.apply(b, "equal", array, best)
    found = arrays.dense(b, arrays.apply(b, "logical_or", hits, arrays.apply(b, "isnan", array)))
    last = sizes.subtract(sizes.product(lengths), ONE)

    def at(index: Index) -> Expr:
        place = sizes.flatten(tuple(index[each] for each in axes), lengths)
        return sizes.select(found.at(index), place, last)

    return _reduce(b, f"arg{name}", "min", Array(array.shape, INT, at), axes)


def _position_in_rows(b: Builder, name: str, array: Array) -> Numeric:
    """In one pass, so that the candidates need not be stored."""
    *shape, length = array.shape
    b.require(sizes.below(ZERO, length), f"arg{name} of nothing")
    result = arrays.allocate(b, f"arg{name}", INT, tuple(shape)) if shape else None
    index, j = b.program.indices(tuple(map(b.canonical, shape))), b.program.variable("j")
    with b.nested() as row:
        best, where = b.let("best", folds.identity(name, array.dtype)), b.let("where", ZERO)
        first_nan = b.let("first_nan", length)
        with b.nested() as step:
            value = b.let("candidate", array.at((*index, j)))
            better = ir.Op("less" if name == "min" else "greater", (value, best), ir.BOOL)
            record = (ir.Assign(*pair, origin=b.origin) for pair in ((best, value), (where, j)))
            b.emit(ir.If, better, tuple(record))
            if folds.is_real(array.dtype):
                here = sizes.select(ir.Op("isnan", (value,), ir.BOOL), j, length)
                b.emit(ir.Assign, first_nan, folds.fold("min", first_nan, here))
        b.extend((ir.For(j, ZERO, length, tuple(step), implicit=True, origin=b.origin),))
    found = sizes.select(sizes.below(first_nan, length), first_nan, where)
    if result is None:
        b.extend(tuple(row))
        return Scalar(b.let(f"arg{name}", found))
    assert result.base is not None
    store = ir.Store(result.base, index, found, origin=b.origin)
    b.extend(walk.array_loops(index, result.shape, (*row, store), b.origin))
    return result


def matmul(b: Builder, x1: Value, x2: Value) -> Numeric:
    left, right = arrays.dense(b, x1), arrays.dense(b, x2)
    if not (left.rank and right.rank):
        raise Unsupported("`@` is given a scalar")
    dtype = supported(np.result_type(left.dtype, right.dtype))
    inner = b.same_size(left.shape[-1], right.shape[-min(2, right.rank)])
    rows = left.shape[-2:-1]
    columns = right.shape[-1:] if right.rank > 1 else ()
    batch = arrays.broadcast_shape(b, [left.shape[:-2], right.shape[:-2]])
    shape = (*batch, *rows, *columns)
    sides = (*batch, *rows), left.shape[-1:], columns
    height, length, width = (b.estimate(sizes.product(side)) for side in sides)
    matrix = left if height > width else right
    left, right = _reused(b, left, columns), _reused(b, right, rows)
    first = arrays.stretch(b, left, (*batch, *left.shape[-2:]))
    second = arrays.stretch(b, right, (*batch, *right.shape[-2:]))

    def at(index: Index) -> Expr:
        *outer, k = index
        a = first.at((*outer[: len(batch) + len(rows)], k))
        c = second.at((*outer[: len(batch)], k, *outer[len(batch) + len(rows) :]))
        return scalars.ufunc(b, "multiply", Scalar(a), Scalar(c)).expr

    terms = _as_terms(Array((*shape, inner), dtype, at))
    if not (shape and folds.is_float(dtype)):
        return _reduce(b, "dot", folds.sum_of(dtype), terms, [len(shape)])
    result = arrays.allocate(b, "product", dtype, shape)
    loops = arrays.stores(b, result, _reduced(b, "add", terms, [len(shape)]))
    with b.nested() as library:
        b.emit(ir.Host, (result.base,), _blas(b, left, right, shape), "numpy.matmul")
    is_input = any(item.holder is matrix.base for item in b.program.inputs if item.holder)
    product = ir.Product((height, length, width), is_input, is_stored=bool(matrix.host))
    b.emit(ir.Choice, result.base, loops, tuple(library), product)
    return result


def _reused(b: Builder, array: Array, times: Index) -> Array:
    """An operand whose elements are each read many times is computed once."""
    return (
        arrays.stored(b, "operand", array)
        if times and b.canonical(times[0]) != ONE and b.estimate(times[0]) > 1
        else array
    )


def _blas(b: Builder, left: Array, right: Array, shape: Index) -> ir.HostExpr:
    first, second = arrays.on_host(b, left), arrays.on_host(b, right)
    if left.rank > 2 and right.rank == 2:  # one large product, not a batch of small ones
        rows = ir.Reshape(first, (ir.Const(-1), left.shape[-1]))
        call: ir.HostExpr = ir.Reshape(ir.MatMul(rows, second), shape)
    else:
        call = ir.MatMul(first, second)
    return ir.Call("xp", "ascontiguousarray", (call,)) if max(left.rank, right.rank) > 2 else call


def dot(b: Builder, a: Value, other: Value) -> Numeric:
    left, right = arrays.numeric(b, a), arrays.numeric(b, other)
    if isinstance(left, Scalar) or isinstance(right, Scalar):
        for factor, array in ((left, right), (right, left)):
            if (
                isinstance(factor, Scalar)
                and isinstance(array, Array)
                and folds.is_float(array.dtype)
            ):
                b.require(scalars.truth(factor.expr), "BLAS makes zero of infinity times zero")
        return arrays.apply(b, "multiply", left, right)
    if isinstance(right, Array) and right.rank > 2:
        raise Unsupported("np.dot of an array with more than two dimensions is not compiled")
    return matmul(b, left, right)


def _einsum(b: Builder, subscripts: Value, *given: Value) -> Numeric:
    names, kept = _letters(subscripts)
    operands = [value for value in given if isinstance(value, Array)]
    fitting = [len(name) for name in names] == [array.rank for array in operands]
    alike = len(operands) == len(given) and len({array.dtype for array in operands}) == 1
    if not (fitting and alike and _is_one_sum(names, kept)):
        raise shaping.NotApplicable
    order = [*dict.fromkeys(kept + "".join(names))]
    terms, *factors = (_aligned(*pair, order) for pair in zip(operands, names, strict=True))
    for factor in factors:
        terms = arrays.dense(b, arrays.apply(b, "multiply", terms, factor))
    summed = list(range(len(kept), len(order)))
    return _reduce(b, "einsum", folds.sum_of(terms.dtype), terms, summed)


def _letters(subscripts: Value) -> tuple[list[str], str]:
    """Those of each of einsum's operands, and those of its result."""
    text = subscripts.value if isinstance(subscripts, Static) else None
    spelled = isinstance(text, str) and _SUBSCRIPTS.fullmatch(text.replace(" ", ""))
    if not spelled:
        raise shaping.NotApplicable
    given, kept = spelled.groups()
    single = sorted(letter for letter in given if letter != "," and given.count(letter) == 1)
    return given.split(","), "".join(single) if kept is None else kept


def _is_one_sum(names: list[str], kept: str) -> bool:
    """Whether nothing would be gained by summing in several steps, as the library may."""
    letters = {*"".join(names)}
    summed = letters - {*kept}
    plain = {*kept} <= letters and all(len({*name}) == len(name) for name in (*names, kept))
    spanned = any({*name} == letters for name in names)
    shared = len(names) == 2 and all(summed <= {*name} for name in names)
    return plain and bool(summed) and (spanned or shared)


def _aligned(array: Array, letters: str, order: list[str]) -> Array:
    """With one axis for each letter of `order`."""
    shape = tuple(array.shape[letters.index(one)] if one in letters else ONE for one in order)
    return Array(shape, array.dtype, lambda i: array.at(tuple(i[order.index(a)] for a in letters)))


def outer(b: Builder, name: str, first: Value, second: Value) -> Numeric:
    left, right = arrays.dense(b, first), arrays.dense(b, second)
    shape = left.shape + (ONE,) * right.rank
    return arrays.apply(b, name, Array(shape, left.dtype, lambda i: left.at(i[: left.rank])), right)


def _folding(name: str) -> Callable[..., Numeric]:
    def call(
        b: Builder, a: Value, axis: Value = NONE, *, dtype: Value = NONE, keepdims: Value = NONE
    ) -> Numeric:
        return fold(b, name, a, axis, dtype, keepdims=keepdims)

    return call


def _deviation(
    b: Builder, a: Value, axis: Value = NONE, *, ddof: Value = NUMBER_0, keepdims: Value = NONE
) -> Numeric:
    return arrays.apply(b, "sqrt", variance(b, a, axis, ddof=ddof, keepdims=keepdims))


PRIMITIVES: dict[str, Callable[..., Value]] = {
    **{name: _folding(name) for name in ("sum", "prod", "min", "max", "any", "all")},
    "mean": mean,
    "var": variance,
    "std": _deviation,
    "norm": norm,
    "argmin": lambda b, a, axis=NONE: position_of(b, "min", a, axis),
    "argmax": lambda b, a, axis=NONE: position_of(b, "max", a, axis),
    "count_nonzero": lambda b, a, axis=NONE: fold(b, "sum", arrays.astype(b, a, ir.BOOL), axis),
    "matmul": matmul,
    "dot": dot,
    "einsum": _einsum,
    "outer": lambda b, x, y: outer(b, "multiply", shaping.ravel(b, x), shaping.ravel(b, y)),
}
