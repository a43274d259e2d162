"""Sums the columns of a large matrix, as `y @ a` does, during another pass over it.

That pass reduces the rows, as `a @ x` does, or stores the matrix. Its threads take bands of rows,
and add a band's part of each column that they meet to that column's sum, atomically.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import ZERO, Block, Buffer, Const, Expr, Statement, Var
from ports.schedule.device import DeviceProgram
from ports.schedule.reduce_loops import contiguity
from ports.schedule.temporaries import disturbs


@dataclass(frozen=True)
class _Reduction:
    """A loop that stores one result of a `Reduce` for each row, or for each column."""

    loop: ir.For
    reduction: ir.Reduce

    @property
    def along_rows(self) -> bool:
        places = walk.loads(self.reduction.body)
        return contiguity(self.reduction.indices[0], places) > contiguity(self.loop.var, places)

    def term(self, result: Expr, index: Expr) -> Expr:
        values = {self.loop.var: result, self.reduction.indices[0]: index}
        return sizes.substitute(self.reduction.body, values)

    def using(self, results: Buffer) -> Statement:
        ready = partial(walk.replaced, old=self.reduction, new=ir.Load(results, (self.loop.var,)))
        return replace(self.loop, body=walk.map_expressions(self.loop.body, ready))


def share_sweeps(program: DeviceProgram, block: Block) -> Block:
    for at, statement in enumerate(block):
        columns = _reduction(statement)
        if columns and _sums_large_columns(program, columns):
            for other in range(len(block)):
                join = _with_rows if _reduction(block[other]) else _with_update
                if joined := join(program, block, at, other):
                    return share_sweeps(program, joined)
    return block


def _reduction(statement: Statement) -> _Reduction | None:
    match statement:
        case ir.For(body=(ir.Store(value=value),), parallel=True, implicit=True):
            found = [part for part in walk.parts(value) if isinstance(part, ir.Reduce)]
            if len(found) == 1 and len(found[0].indices) == 1:
                return _Reduction(statement, found[0])
    return None


def _sums_large_columns(program: DeviceProgram, found: _Reduction) -> bool:
    sides = found.loop.stop, *found.reduction.extents
    large = all(program.estimate(side) >= program.device.band_from for side in sides)
    sums = found.reduction.op == "add" and folds.is_real(found.reduction.dtype)
    return large and sums and not found.along_rows


def _can_precede(program: DeviceProgram, found: _Reduction, block: Block) -> bool:
    """Whether the pass's terms can be computed ahead of these statements."""
    guarded = walk.contains(block, ir.Require, ir.Host, ir.Break, ir.Continue)
    later = walk.variables(found.reduction) & walk.declared(block)
    return not (guarded or later or disturbs(program, block, found.reduction))


def _with_rows(program: DeviceProgram, block: Block, at: int, other: int) -> Block | None:
    columns, rows = _reduction(block[at]), _reduction(block[other])
    assert columns and rows
    i, j = rows.loop.var, rows.reduction.indices[0]
    shape = rows.loop.stop, *rows.reduction.extents
    common = {*walk.loads(rows.reduction.body)} & {*walk.loads(columns.term(j, i))}
    if not rows.along_rows or shape != (*columns.reduction.extents, columns.loop.stop):
        return None
    start, end = sorted((at, other))
    if not any({i, j} <= walk.variables(place) for place in common):
        return None
    if not _can_precede(program, columns if end == at else rows, block[start:end]):
        return None
    totals = program.buffer("row_totals", rows.reduction.dtype, shape[:1])
    sweep, sums = _sweep(program, columns, partial(_reducing_band, program, rows, columns, totals))
    changed = {at: columns.using(sums), other: rows.using(totals)}
    done = [changed.get(position, statement) for position, statement in enumerate(block)]
    return (*done[:start], ir.Alloc(totals, origin=rows.loop.origin), *sweep, *done[start:])


def _with_update(program: DeviceProgram, block: Block, at: int, other: int) -> Block | None:
    columns = _reduction(block[at])
    assert columns
    shape = *columns.reduction.extents, columns.loop.stop
    match block[other]:
        case ir.For(i, _, height, (ir.For(j, _, width, (ir.Store() as store,), True),), True) if (
            other < at and (height, width) == shape and store.index == (i, j)
        ):
            reads = {load for load in walk.loads(columns.term(j, i)) if load.buffer is store.buffer}
        case _:
            return None
    if reads != {store.place} or store.buffer in program.aliases:
        return None
    if folds.has_reduction(store.value):
        return None
    if not _can_precede(program, columns, block[other + 1 : at]):
        return None
    sweep, sums = _sweep(program, columns, partial(_updating_band, program, store, columns))
    return (*block[:other], *sweep, *block[other + 1 : at], columns.using(sums), *block[at + 1 :])


def _sweep(
    program: DeviceProgram, columns: _Reduction, band_body: Callable[[list[Expr], Buffer], Block]
) -> tuple[Block, Buffer]:
    """Loops over the bands, and the sums that they leave. `band_body` is given a band's rows."""
    origin, height = columns.loop.origin, columns.reduction.extents[0]
    sums = program.buffer("column_sums", columns.reduction.dtype, (columns.loop.stop,))
    done: Block = (ir.Alloc(sums, folds.number(0, sums.dtype), origin=origin),)
    full = program.device.band_rows
    bands = sizes.floor_divide(height, Const(full))
    covered = sizes.multiply(Const(full), bands)
    # The rows after the last whole band are each a band of their own.
    for start, count, size in ((ZERO, bands, full), (covered, sizes.subtract(height, covered), 1)):
        band = program.variable("band")
        top = sizes.add(start, sizes.multiply(Const(size), band))
        rows = [sizes.add(top, Const(offset)) for offset in range(size)]
        done += walk.array_loops((band,), (count,), band_body(rows, sums), origin)
    return done, sums


def _added(sums: Buffer, j: Var, terms: list[Expr], origin: ir.Origin) -> ir.Atomic:
    return ir.Atomic("add", sums, (j,), reduce(partial(folds.fold, "add"), terms), origin=origin)


def _reducing_band(
    program: DeviceProgram,
    rows: _Reduction,
    columns: _Reduction,
    totals: Buffer,
    band: list[Expr],
    sums: Buffer,
) -> Block:
    op, origin, j = rows.reduction.op, rows.loop.origin, program.variable("j")
    running = {program.variable("total", totals.dtype): row for row in band}
    steps = (
        *(
            ir.Assign(v, folds.fold(op, v, rows.term(row, j)), origin=origin)
            for v, row in running.items()
        ),
        _added(sums, j, [columns.term(j, row) for row in band], origin),
    )
    carried = tuple(ir.Carried(total, op) for total in running)
    return (
        *(ir.Let(total, folds.identity(op, total.dtype), origin=origin) for total in running),
        ir.For(j, ZERO, columns.loop.stop, steps, True, carried, True, origin=origin),
        *(ir.Store(totals, (row,), total, origin=origin) for total, row in running.items()),
    )


def _updating_band(
    program: DeviceProgram, store: ir.Store, columns: _Reduction, band: list[Expr], sums: Buffer
) -> Block:
    """All of a band's loads come before its stores, so that they are in flight together."""
    origin, j = store.origin, program.variable("j")
    lets, stores, terms = [], [], []
    for row in band:
        new, place = program.variable("new", store.buffer.dtype), ir.Load(store.buffer, (row, j))
        counters = dict(zip(store.index, place.index, strict=True))
        lets.append(ir.Let(new, sizes.substitute(store.value, counters), origin=origin))  # type: ignore[arg-type]
        stores.append(replace(store, index=place.index, value=new))
        terms.append(walk.replaced(columns.term(j, row), place, new))
    body = (*lets, *stores, _added(sums, j, terms, origin))
    return walk.array_loops((j,), (columns.loop.stop,), body, origin)
