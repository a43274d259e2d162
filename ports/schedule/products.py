"""Takes matrix products out of loops: the library computes all the sums, and the loops use them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ports import ir
from ports.ir import dependences, folds, polyhedra, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import Block, Expr, Op, Statement, Var
from ports.schedule import contractions, strips, sums
from ports.schedule.contractions import Axes, Contraction
from ports.schedule.device import DeviceProgram
from ports.schedule.sums import Sum


def hoist_products(program: DeviceProgram, block: Block) -> Block:
    return _Hoister(program).block(block, dependences.size_guards(program))


class _Hoister:
    def __init__(self, program: DeviceProgram) -> None:
        self.program, self.device = program, program.device
        self.cut: set[Var] = set()  # the counters of loops that are already in strips

    def block(self, block: Block, assumed: Assumptions) -> Block:
        """Outermost loops first, since one large product is better than many small ones."""
        done: list[Statement] = []
        for statement in block:
            if isinstance(statement, ir.For) and (better := self._nest(statement, assumed)):
                done += self.block(better, assumed)
            else:
                done.append(dependences.with_blocks(statement, assumed, self.block))
        return tuple(done)

    def _nest(self, nest: ir.For, assumed: Assumptions) -> Block | None:
        found = () if walk.needs_host((nest,)) else sums.sums_in((nest,), (), {})
        return next(filter(None, (self._hoisted(one, assumed) for one in found)), None)

    def _hoisted(self, found: Sum, assumed: Assumptions) -> Block | None:
        if len(found.loops) < 3:
            return None
        straight, counters = sums.straightened(found)
        axes = contractions.box(self.program, straight.loops, straight.places, assumed)
        products = self._products(straight, axes) if axes else []
        if not (axes and products and sums.can_move(self.program, found, assumed)):
            return None
        if (conditions := contractions.within_bounds(straight.places, axes, self.device)) is None:
            return None
        arrays = [axes for product in products for axes in contractions.new_arrays(product)]
        fits = max(map(contractions.volume, arrays)) <= self.device.most_stored
        nest = found.loops[0]
        if self._can_cut(found, arrays) and not (
            fits and strips.fills_as_many_axes(nest, arrays[0])
        ):
            self.cut.add(nest.var)
            return strips.in_strips(self.program, nest, arrays)
        if not fits:
            return None
        guards = _guards(conditions, assumed, found.statement.origin)
        return (*guards, *_computed_ahead(self.program, found, straight, counters, products))

    def _can_cut(self, found: Sum, arrays: list[Axes]) -> bool:
        """Whether fewer rounds of the outer loop shrink the table, and leave no array too large."""
        outer = found.loops[0].var
        rests = [tuple(axis for axis in axes if axis.var != outer) for axes in arrays]
        fits = max(map(contractions.volume, rests)) <= self.device.most_stored
        return fits and rests[0] != arrays[0] and outer not in self.cut

    def _products(self, found: Sum, axes: Axes) -> list[Contraction]:
        """One for each addend, or none at all."""
        limits, products = list(_limits(axes, found.summed)), []
        for addend in _addends(found.term):
            product = contractions.read(addend, axes, {*found.summed}, limits, self.device)
            if product is None or contractions.volume(product.axes) < self.device.worth_a_call:
                return []
            # A padded product is checked ahead of the statement, where a `Reduce` has no index.
            if product.padded and any(not a.loop.body and a.var not in found.summed for a in axes):
                return []
            products.append(product)
        return products


def _computed_ahead(
    program: DeviceProgram,
    found: Sum,
    straight: Sum,
    counters: dict[Var, Expr],
    products: list[Contraction],
) -> Block:
    """`straight` and `counters` are what `sums.straightened` makes of `found`."""
    origin = found.statement.origin
    steps = [contractions.tabulate(program, product, origin) for product in products]
    setup = [statement for block, _ in steps for statement in block]
    value = _total([table for _, table in steps], found.term.dtype)
    checks = _finite(value, origin) if any(product.padded for product in products) else ()
    if isinstance(found.target, ir.Reduce):
        return (*setup, *_looked_up(found, counters, value, checks))
    update = _whole_update(program, straight, counters, value, checks)
    summing = found.loops[found.first_summed]
    rest = sums.swapped((summing,), found.statement, ())
    return (*setup, *sums.swapped(found.loops[:1], summing, rest + update))


def _addends(term: Expr) -> list[Expr]:
    match term:
        case Op("add", (left, right)):
            return _addends(left) + _addends(right)
        case Op("subtract", (left, right), dtype):
            return _addends(left) + [Op("negative", (part,), dtype) for part in _addends(right)]
    return [term]


def _limits(axes: Axes, summed: frozenset[Var]) -> Iterator[Expr]:
    """The loops' bounds that leave some terms of the box out of a sum."""
    counters = {axis.var for axis in axes}
    for loop in (axis.loop for axis in axes):
        for end, limit in zip((loop.start, loop.stop), sizes.inside(loop), strict=True):
            if walk.variables(end) & counters and walk.variables(loop.var, end) & summed:
                yield limit


def _guards(
    conditions: Sequence[Expr], assumed: Assumptions, origin: ir.Origin
) -> Iterator[Statement]:
    reason = f"an array is smaller than the ranges of its loops at line {origin.line}"
    for condition in dict.fromkeys(conditions):
        if polyhedra.possible([*assumed, sizes.negate(condition)]):
            yield ir.Require(condition, reason, origin=origin)


def _total(tables: Sequence[ir.Load], dtype: str) -> Expr:
    *earlier, table = tables
    last = table if table.dtype == dtype else Op("cast", (table,), dtype)
    return Op("add", (_total(earlier, dtype), last), dtype) if earlier else last


def _finite(value: Expr, origin: ir.Origin) -> Block:
    """Padding is harmless unless it meets an infinity or a NaN, and then the sum shows it."""
    reason = f"a triangular product is not finite at line {origin.line}"
    return (ir.Require(folds.is_finite(value), reason, origin=origin),)


def _looked_up(found: Sum, counters: dict[Var, Expr], value: Expr, checks: Block) -> Block:
    """The loops, with `value` in place of the `Reduce`."""
    value, checks = sizes.substitute(value, counters), sizes.substitute_in(checks, counters)
    new = walk.replaced_in(found.statement, found.target, value)
    return sums.swapped(found.loops[:1], found.statement, (*checks, new))


def _whole_update(
    program: DeviceProgram, found: Sum, counters: dict[Var, Expr], value: Expr, checks: Block
) -> Block:
    """What the summing loop adds, with each element's terms added at once."""
    at, target, origin = found.first_summed, found.target, found.statement.origin
    update = replace(found.statement, value=folds.fold("add", target, value))
    if isinstance(update, ir.Store) and isinstance(target, ir.Load):
        update = replace(update, index=target.index)
    summing = [loop for loop in found.loops if loop.var in found.summed]
    names = {loop.var: counters[loop.var] for loop in found.loops[:at]}
    headers = []
    for loop in found.loops[at:]:
        if loop.var not in found.summed:
            start = sizes.bound(loop.start, summing, {*found.summed}, upper=False)
            stop = sizes.bound(loop.stop, summing, {*found.summed}, upper=True)
            assert start and stop, "the box around the loops has bounds"
            var = names[loop.var] = program.another(loop.var)
            headers.append(ir.For(var, start, stop, (), implicit=loop.implicit, origin=origin))
    return sizes.substitute_in(walk.renest(headers, (*checks, update)), names)
