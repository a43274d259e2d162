"""Turns each `Reduce` into loops, in an order that reads memory well on the target."""

from collections.abc import Iterable
from dataclasses import replace

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import INT, ONE, ZERO, Block, Const, Var
from ports.schedule.device import DeviceProgram


def contiguity(var: Var, places: Iterable[ir.Load]) -> int:
    """How many of these accesses step through memory with `var`, less those that jump."""
    score = 0
    for place in set(places):
        axes = [at for at, size in zip(place.index, place.buffer.shape, strict=True) if size != ONE]
        moves = [var in walk.variables(index) for index in axes]
        score += -1 if any(moves[:-1]) else any(moves)
    return score


def in_two_stages(program: DeviceProgram, block: Block) -> Block:
    """For a GPU: when the results are too few to fill it, several threads share each one."""
    return tuple(new for statement in block for new in _in_two_stages(program, statement))


def row_by_row(program: DeviceProgram, block: Block) -> Block:
    """For a CPU: add one row after another into a row of totals."""
    return walk.map_statements(block, lambda statement: _row_by_row(program, statement))


def expand_reductions(program: DeviceProgram, block: Block) -> Block:
    return walk.map_statements(block, lambda statement: _expand(program, statement))


def _outermost(statement: ir.Statement) -> ir.Reduce | None:
    parts = (part for expr in walk.own_expressions(statement) for part in walk.parts(expr))
    return next((part for part in parts if isinstance(part, ir.Reduce)), None)


def _expand(program: DeviceProgram, statement: ir.Statement) -> list[ir.Statement]:
    reduce = _outermost(statement)
    if reduce is None:
        return [statement]
    origin = statement.origin
    total = program.variable("total" if reduce.op in folds.SUMS else "best", reduce.dtype)
    step = _expand(
        program, ir.Assign(total, folds.fold(reduce.op, total, reduce.body), origin=origin)
    )
    headers = [
        ir.For(index, ZERO, extent, (), True, (ir.Carried(total, reduce.op),), True, origin=origin)
        for index, extent in zip(reduce.indices, reduce.extents, strict=True)
    ]
    start = ir.Let(total, folds.identity(reduce.op, reduce.dtype), origin=origin)
    return [
        start,
        *walk.renest(headers, tuple(step)),
        *_expand(program, walk.replaced_in(statement, reduce, total)),
    ]


def _across_rows(program: DeviceProgram, reduce: ir.Reduce, output: ir.For) -> bool:
    """Whether neighbours in memory go to neighbouring results, as in `a.sum(axis=0)`."""
    length = program.estimate(output.stop)
    if length <= program.device.short_axis and folds.has_reduction(reduce.body):
        return False  # `short_axes` lets the few results share the inner reduction
    loads = walk.loads(reduce.body)
    counts = [program.elements(load.buffer) for load in loads]
    least = max(counts, default=0) / program.device.minor_ratio
    if not program.device.is_gpu and length >= program.device.shortest_vector // 2:
        least = 0  # a small factor stays in the cache, but only its rows can fill vectors
    places = [load for load, count in zip(loads, counts, strict=True) if count >= least]
    return contiguity(output.var, places) > max(
        contiguity(index, places) for index in reduce.indices
    )


def _row_by_row(program: DeviceProgram, statement: ir.Statement) -> list[ir.Statement]:
    if not (isinstance(statement, ir.For) and statement.implicit and len(statement.body) == 1):
        return [statement]
    reduce, origin = _outermost(statement.body[0]), statement.origin
    if reduce is None or not _across_rows(program, reduce, statement):
        return [statement]
    if statement.var in walk.variables(*reduce.extents):
        return [statement]
    totals = program.buffer("totals", reduce.dtype, (statement.stop,))
    place = ir.Load(totals, (statement.var,))
    add = ir.Store(totals, place.index, folds.fold(reduce.op, place, reduce.body), origin=origin)
    rows = [
        ir.For(index, ZERO, extent, (), implicit=True, origin=origin)
        for index, extent in zip(reduce.indices, reduce.extents, strict=True)
    ]
    finish = replace(statement, body=(walk.replaced_in(statement.body[0], reduce, place),))
    start = ir.Alloc(totals, folds.identity(reduce.op, reduce.dtype), origin=origin)
    return [start, *walk.renest([*rows, statement], (add,)), *_row_by_row(program, finish)]


def _in_two_stages(program: DeviceProgram, statement: ir.Statement) -> list[ir.Statement]:
    nest, inside = walk.unnest(statement)
    if not nest or not all(loop.implicit and loop.parallel for loop in nest) or len(inside) != 1:
        return [statement]
    store, origin = inside[0], statement.origin
    reduce = _outermost(store)
    if reduce is None or not _across_rows(program, reduce, nest[-1]):
        return [statement]
    results, length = sizes.product(loop.stop for loop in nest), reduce.extents[0]
    threads, shortest = program.device.threads_to_fill, program.device.shortest_share
    if program.estimate(results) * 2 > threads or program.estimate(length) < 4 * shortest:
        return [statement]
    shares, share = program.variable("shares"), program.variable("share")
    room = sizes.floor_divide(Const(threads), sizes.larger(results, ONE))
    wanted = sizes.larger(sizes.smaller(room, sizes.floor_divide(length, Const(shortest))), ONE)
    program.hints[shares] = program.estimate(wanted)
    partial = program.buffer("partial", reduce.dtype, (shares, *(n.stop for n in nest)))
    place = ir.Load(partial, (share, *(loop.var for loop in nest)))
    turn = reduce.indices[0]
    turns = ir.Op(
        "quotient", (sizes.subtract(sizes.add(length, shares), sizes.add(share, ONE)), shares), INT
    )
    body = sizes.substitute(reduce.body, {turn: sizes.add(share, sizes.multiply(shares, turn))})
    mine = ir.Store(
        partial,
        place.index,
        replace(reduce, extents=(turns, *reduce.extents[1:]), body=body),
        origin=origin,
    )
    alone = walk.in_order(tuple(_expand(program, mine)), "one thread's share")
    first = walk.array_loops(place.index, partial.shape, alone, origin)
    combined = ir.Reduce(reduce.op, (share,), (shares,), place, reduce.dtype)
    second = walk.renest(nest, (walk.replaced_in(store, reduce, combined),))
    return [
        ir.Let(shares, wanted, origin=origin),
        ir.Alloc(partial, origin=origin),
        *first,
        *second,
    ]
