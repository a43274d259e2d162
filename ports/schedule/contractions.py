"""Reads a sum of products inside loops as one (batched) matrix product, and computes that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ports import ir
from ports.ir import folds, polyhedra, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import ZERO, Block, Const, Expr, Op, Var
from ports.schedule.device import Device, DeviceProgram
from ports.schedule.reduce_loops import contiguity

PRECISE_UP_TO = 4096  # terms; in a longer sum, single precision would lose digits
_PRODUCTS = ("multiply", "fused_multiply")


@dataclass(frozen=True)
class Axis:
    """A loop, and the range that holds its counter in every iteration of the loops around it."""

    loop: ir.For
    low: Expr
    extent: Expr
    length: int  # what the extent was in the captured call

    @property
    def var(self) -> Var:
        return self.loop.var

    @property
    def high(self) -> Expr:
        return sizes.add(self.low, self.extent)

    @property
    def position(self) -> Expr:
        return sizes.subtract(self.var, self.low)


Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class Contraction:
    """`left[batch, rows, summed] @ right[batch, summed, columns]`."""

    left: Expr
    right: Expr
    batch: Axes
    rows: Axes
    summed: Axes
    columns: Axes
    padded: bool = False  # with zeros, where the loops would not have gone

    @property
    def axes(self) -> Axes:
        return self.batch + self.rows + self.summed + self.columns

    @property
    def operands(self) -> tuple[tuple[Expr, Axes, Axes], ...]:
        return (self.left, self.rows, self.summed), (self.right, self.summed, self.columns)


def volume(axes: Axes) -> int:
    return math.prod(axis.length for axis in axes)


def box(
    program: DeviceProgram, loops: Sequence[ir.For], places: Sequence[ir.Load], assumed: Assumptions
) -> Axes | None:
    """None if the loops' bounds have no evident limits, or they fill too little of the box."""
    counters, axes = {loop.var for loop in loops}, []
    middles = dict(program.hints)
    filled = 1.0
    for loop in loops:
        low = sizes.bound(loop.start, loops, counters, upper=False)
        high = sizes.bound(loop.stop, loops, counters, upper=True)
        if low is None or high is None:
            return None
        extent = sizes.subtract(high, low)
        if polyhedra.possible([*assumed, sizes.below(extent, ZERO)]):
            extent = sizes.larger(extent, ZERO)
        axes.append(Axis(loop, low, extent, _length(program, loop.var, extent, places)))
        start, stop = (sizes.estimate(end, middles) for end in (loop.start, loop.stop))
        middles[loop.var] = (start + stop) // 2
        filled *= (stop - start) / max(sizes.estimate(extent, middles), 1)
    return tuple(axes) if filled * program.device.most_wasted >= 1 else None


def _length(program: DeviceProgram, var: Var, extent: Expr, places: Sequence[ir.Load]) -> int:
    """Captures show the sizes of arrays, so those stand in for a bound that is a number."""
    indexed = [
        program.estimate(size)
        for place in places
        for at, size in zip(place.index, place.buffer.shape, strict=True)
        if var in walk.variables(at) and program.was_captured(size)
    ]
    if indexed and not program.was_captured(extent):
        limit = sizes.bound(extent, (), walk.variables(extent) - program.hints.keys(), upper=True)
        return min(*indexed, program.estimate(limit)) if limit else min(indexed)
    return program.estimate(extent)


def read(
    term: Expr, axes: Axes, summed: set[Var], limits: Sequence[Expr], device: Device
) -> Contraction | None:
    """The sum of `term` over `summed`, wherever all of `limits` hold, if it suits the library."""
    terms = volume(tuple(axis for axis in axes if axis.var in summed))
    found = [
        padded
        for pair in _factorings(term, widen=terms > PRECISE_UP_TO)
        if (plain := _classified(*pair, axes, summed)) and (padded := _padded(plain, axes, limits))
    ]
    best = max((one for one in found if _suits(one, device)), key=_shortest_side, default=None)
    return best and _symmetric(best)


def _factorings(term: Expr, widen: bool) -> Iterator[tuple[Expr, Expr]]:
    """The ways to write `term` as one thing times another."""
    match term:
        case Op(name, (first, second), dtype) if name in _PRODUCTS:
            yield first, second
            for inner, factor in ((first, second), (second, first)):
                for one, two in _factorings(inner, widen):
                    if one.dtype == dtype:
                        yield Op(name, (one, factor), dtype), two
                        yield one, Op(name, (two, factor), dtype)
        case Op("divide" | "negative" as name, (inner, *divisor), dtype):
            for one, two in _factorings(inner, widen):
                if one.dtype == dtype:
                    yield Op(name, (one, *divisor), dtype), two
                    yield one, Op(name, (two, *divisor), dtype)
        case Op("cast", (inner,), dtype) if not folds.is_integer(inner.dtype):
            for one, two in _factorings(inner, widen):
                wide = Op("cast", (one,), dtype), Op("cast", (two,), dtype)
                yield wide if widen else (one, two)


def _classified(left: Expr, right: Expr, axes: Axes, summed: set[Var]) -> Contraction | None:
    in_left, in_right = walk.variables(left), walk.variables(right)
    own = [axis.var for axis in axes if axis.var in (in_left ^ in_right)]
    if not (own and summed <= in_left & in_right and folds.is_float(left.dtype)):
        return None
    if own[-1] in in_left:  # the innermost loop should run along the rows of the result
        return _classified(right, left, axes, summed)
    groups = (in_left & in_right) - summed, in_left - in_right, summed, in_right - in_left
    batch, rows, inner, columns = (tuple(a for a in axes if a.var in group) for group in groups)
    return Contraction(left, right, batch, rows, inner, columns)


def _padded(product: Contraction, axes: Axes, limits: Sequence[Expr]) -> Contraction | None:
    """Each limit zeroes one of the operands, so it cannot involve both a row and a column."""
    for limit in limits:
        used = {axis for axis in axes if axis.var in walk.variables(limit)}
        nothing = folds.number(0, product.left.dtype)
        if used <= {*product.batch, *product.rows, *product.summed}:
            product = replace(product, left=sizes.select(limit, product.left, nothing))
        elif used <= {*product.batch, *product.summed, *product.columns}:
            product = replace(product, right=sizes.select(limit, product.right, nothing))
        else:
            return None
    return replace(product, padded=bool(limits))


def _shortest_side(product: Contraction) -> int:
    return min(map(volume, (product.rows, product.summed, product.columns)))


def _symmetric(product: Contraction) -> Contraction:
    """Where the operands mirror each other, with one range for both, BLAS does half of the work."""
    if product.batch or product.rows[1:] or product.columns[1:]:
        return product
    (row,), (column,) = product.rows, product.columns
    mirrored = sizes.substitute(product.left, {row.var: column.var}) == product.right
    shifts = (sizes.subtract(column.low, row.low), sizes.subtract(column.high, row.high))
    if not mirrored or any(sizes.constant(shift) not in (-1, 0, 1) for shift in shifts):
        return product
    low = sizes.smaller(row.low, column.low)
    extent = sizes.subtract(sizes.larger(row.high, column.high), low)
    row, column = (replace(axis, low=low, extent=extent) for axis in (row, column))
    return replace(product, rows=(row,), columns=(column,))


def new_arrays(product: Contraction) -> list[Axes]:
    """The axes of the result, and of each operand that has to be stored."""
    stored = [one + two for value, one, two in product.operands if not _is_view(value, product)]
    return [product.batch + axes for axes in (product.rows + product.columns, *stored)]


def _suits(product: Contraction, device: Device) -> bool:
    stores_operand = len(new_arrays(product)) > 1
    least = device.shortest_stored_side if stores_operand else device.shortest_side
    return _shortest_side(product) >= least


def within_bounds(places: Sequence[ir.Load], axes: Axes, device: Device) -> list[Expr] | None:
    """Conditions under which those elements exist all over the box, and not only in the loops."""
    loops = [replace(axis.loop, start=axis.low, stop=axis.high) for axis in axes]
    counters, conditions = {axis.var for axis in axes}, []
    for place in places:
        for at, size in zip(place.index, place.buffer.shape, strict=True):
            first, last = (sizes.bound(at, loops, counters, upper) for upper in (False, True))
            if first is None or last is None:
                return None
            conditions += [sizes.at_most(ZERO, first), sizes.below(last, size)]
    ordinary = [sizes.at_most(Const(min(a.length, device.shortest_side)), a.extent) for a in axes]
    return conditions if polyhedra.possible([*conditions, *ordinary]) else None


def tabulate(
    program: DeviceProgram, product: Contraction, origin: ir.Origin
) -> tuple[Block, ir.Load]:
    """Statements that compute every sum, and the element that holds the loops' present one."""
    setup: list[ir.Statement] = []
    matrices = []
    for value, *sides in product.operands:
        if not _is_view(value, product):
            filling, value = _stored(program, value, product.batch, sides, origin)
            setup += filling
        assert isinstance(value, ir.Load)
        matrices.append(_as_matrix(value, [product.batch] * bool(product.batch) + sides))
    axes = product.batch + product.rows + product.columns
    table = program.buffer("products", product.left.dtype, _shape(axes))
    call: ir.HostExpr = ir.MatMul(*matrices)
    if len(axes) > 2:
        call = ir.Reshape(ir.Call("xp", "ascontiguousarray", (call,)), table.shape)
    setup.append(ir.Host((table,), call, "numpy.matmul", origin=origin))
    return tuple(setup), ir.Load(table, tuple(axis.position for axis in axes))


def _shape(axes: Axes) -> ir.Index:
    return tuple(axis.extent for axis in axes)


def _is_view(value: Expr, product: Contraction) -> bool:
    """Whether slices can pick these elements: each counter has an axis of the array to itself."""
    if not isinstance(value, ir.Load):
        return False
    counters = {axis.var for axis in product.axes}
    used = [(var, at) for at in value.index for var in walk.variables(at) & counters]
    alone = not any(walk.variables(sizes.subtract(at, var)) & counters for var, at in used)
    return alone and len(used) == len(dict(used))


def _stored(
    program: DeviceProgram, value: Expr, batch: Axes, sides: list[Axes], origin: ir.Origin
) -> tuple[Block, ir.Load]:
    """An operand in a new array, laid out as its sources are: the library takes either order."""
    along = sorted(sides, key=lambda side: contiguity(side[-1].var, walk.loads(value)))
    axes = batch + along[0] + along[1]
    buffer = program.buffer("operand", value.dtype, _shape(axes))

    def element(index: ir.Index) -> Expr:
        moved = {axis.var: sizes.add(axis.low, at) for axis, at in zip(axes, index, strict=True)}
        return sizes.substitute(value, moved)

    filling = (ir.Alloc(buffer, origin=origin), *program.filling(buffer, element, origin))
    return filling, ir.Load(buffer, tuple(axis.position for axis in axes))


def _as_matrix(place: ir.Load, groups: list[Axes]) -> Expr:
    """A view of the elements of `place`, with one axis for each group."""
    wanted = [axis for group in groups for axis in group]
    picks: list[Expr] = []
    order = []
    for at, size in zip(place.index, place.buffer.shape, strict=True):
        axis = next((axis for axis in wanted if axis.var in walk.variables(at)), None)
        if axis is None:
            picks.append(at)
            continue
        start = sizes.substitute(at, {axis.var: axis.low})
        ends = start, sizes.add(start, axis.extent)
        picks.append(ir.Span() if ends == (ZERO, size) else ir.Span(*ends))
        order.append(axis)
    view: Expr = ir.Whole(place.buffer)
    if any(pick != ir.Span() for pick in picks):
        view = ir.Subscript(view, tuple(picks))
    if order != wanted:
        view = ir.Transpose(view, tuple(map(order.index, wanted)))
    if len(wanted) > len(groups):
        view = ir.Reshape(view, tuple(sizes.product(_shape(group)) for group in groups))
    return view
