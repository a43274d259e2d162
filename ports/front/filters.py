"""NumPy functions that stencils and filters are written with, each as a rule for its elements."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from ports import ir
from ports.front import arrays, numpy_rules, reductions, scalars, shaping
from ports.front.builder import Builder
from ports.front.shaping import NotApplicable
from ports.front.values import NONE, NUMBER_0, Array, Scalar, Static, Value, literal, number
from ports.ir import sizes
from ports.ir.nodes import ONE, ZERO, Expr

_CONSTANT = Static("constant")
_Source = Callable[[Expr, Expr], Expr]
# For each way of padding: where a position before the start comes from, where one past the end
# does, and by how much the padding has to be shorter than the axis for that to hold.
_MODES: dict[object, tuple[_Source, _Source, int | None]] = {
    "edge": (lambda at, size: ZERO, lambda past, size: sizes.subtract(size, ONE), None),
    "wrap": (sizes.add, lambda past, size: past, 0),
    "symmetric": (
        lambda at, size: sizes.subtract(ir.Const(-1), at),
        lambda past, size: sizes.subtract(size, sizes.add(past, ONE)),
        0,
    ),
    "reflect": (
        lambda at, size: sizes.subtract(ZERO, at),
        lambda past, size: sizes.subtract(size, sizes.add(past, ir.Const(2))),
        1,
    ),
}


def _pad(
    b: Builder,
    array: Value,
    pad_width: Value,
    mode: Value = _CONSTANT,
    *,
    constant_values: Value = NUMBER_0,
) -> Array:
    known = isinstance(mode, Static) and (mode == _CONSTANT or mode.value in _MODES)
    if not (known and isinstance(array, Array) and isinstance(constant_values, Scalar)):
        raise NotApplicable
    assert isinstance(mode, Static)
    padded = arrays.complete(b, array)
    filler = arrays.steady(b, Scalar(scalars.convert(constant_values, array.dtype))).expr
    for axis, widths in enumerate(_widths(pad_width, array.rank)):
        before, after = shaping.shape_of(b, widths)
        padded = _padded(b, padded, axis, (before, after), mode.value, filler)
    return padded


def _widths(given: Value, rank: int) -> list[tuple[Value, ...]]:
    match given:
        case Scalar():
            return [(given, given)] * rank
        case (Scalar() as before, Scalar() as after):
            return [(before, after)] * rank
        case tuple() if len(given) == rank and all(
            isinstance(p, tuple) and len(p) == 2 for p in given
        ):
            return list(given)  # type: ignore[arg-type]
    raise NotApplicable


def _padded(
    b: Builder, array: Array, axis: int, widths: ir.Index, mode: object, filler: Expr
) -> Array:
    size, (before, after) = array.shape[axis], widths
    if mode in _MODES:
        spare = _MODES[mode][2]
        needed = [ONE] if spare is None else [sizes.add(w, ir.Const(spare)) for w in widths]
        if not b.assume(
            sizes.all_of(*(sizes.at_most(n, size) for n in needed)), "padding is too wide"
        ):
            raise NotApplicable

    def at(index: ir.Index) -> Expr:
        place = sizes.subtract(index[axis], before)
        early, late = sizes.below(place, ZERO), sizes.at_most(size, place)
        if mode in _MODES:
            first, last, _ = _MODES[mode]
            inside = sizes.select(late, last(sizes.subtract(place, size), size), place)
            place = sizes.select(early, first(place, size), inside)
        value = array.at((*index[:axis], place, *index[axis + 1 :]))
        return value if mode in _MODES else sizes.select(sizes.any_of(early, late), filler, value)

    length = sizes.add(size, sizes.add(before, after))
    return Array((*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype, at)


def _windows(b: Builder, x: Value, window_shape: Value, axis: Value = NONE) -> Array:
    array = arrays.stored(b, "windowed", arrays.dense(b, x))
    window = shaping.shape_of(b, window_shape)
    listed = axis if isinstance(axis, tuple) else (axis,)
    axes = (
        range(array.rank) if axis == NONE else [shaping.axis_number(a, array.rank) for a in listed]
    )
    if len(axes) != len(window):
        raise NotApplicable
    shape = list(array.shape)
    for along, width in zip(axes, window, strict=True):
        count = sizes.add(sizes.subtract(shape[along], width), ONE)
        shape[along] = b.checked_size(count, sizes.below(ZERO, count), "a window is too long")

    def at(index: ir.Index) -> Expr:
        place = list(index[: array.rank])
        for along, offset in zip(axes, index[array.rank :], strict=True):
            place[along] = sizes.add(place[along], offset)
        return array.at(tuple(place))

    return Array((*shape, *window), array.dtype, at, array.base, maybe_view=True)


def _fill_diagonal(b: Builder, a: Value, val: Value) -> Value:
    if not (isinstance(a, Array) and a.rank == 2 and isinstance(val, Scalar)):
        raise NotApplicable
    arrays.assign(b, a, val, Array(a.shape, ir.BOOL, lambda index: sizes.equal(*index)))
    return NONE


def _select(b: Builder, condlist: Any, choicelist: Any, default: Value = NUMBER_0) -> Value:
    both = isinstance(condlist, tuple) and isinstance(choicelist, tuple)
    if not both or len(condlist) != len(choicelist):
        raise NotApplicable
    choices = [arrays.numeric(b, choice) for choice in (*choicelist, default)]
    choices = numpy_rules.operands(b, "select", choices)
    samples = [c if isinstance(c, Scalar) else Scalar(ir.Var("", c.dtype)) for c in choices]
    *typed, last = (arrays.astype(b, c, scalars.common_type(*samples)[0]) for c in choices)
    pairs = reversed(list(zip(condlist, typed, strict=True)))
    return reduce(lambda rest, pair: shaping.where(b, pair[0], pair[1], rest), pairs, last)


def _array_equal(b: Builder, a1: Value, a2: Value) -> Value:
    """Arrays of different shapes fall back."""
    one, two = arrays.dense(b, a1), arrays.dense(b, a2)
    if one.rank != two.rank:
        return literal(False)
    for pair in zip(one.shape, two.shape, strict=True):
        b.require(sizes.equal(*pair), "array shapes differ")
    return Scalar(
        number(reductions.fold(b, "all", arrays.apply(b, "equal", one, two))).expr, python=True
    )


PRIMITIVES: dict[str, Callable[..., Value]] = {
    "pad": _pad,
    "sliding_window_view": _windows,
    "fill_diagonal": _fill_diagonal,
    "select": _select,
    "array_equal": _array_equal,
}
