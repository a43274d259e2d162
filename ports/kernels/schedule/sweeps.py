"""Reduces the rows and the columns of a large matrix, as `a @ x` and `y @ a` do, in one pass.

The threads of a team go along a band of rows. Each keeps a total for every row, and adds the
band's part of each column that it meets to that column's total, atomically.
"""

from dataclasses import dataclass, replace

from ports.kernels import folds, ir, sizes, walk
from ports.kernels.ir import ZERO, Block, Buffer, Const, Expr, Statement
from ports.kernels.program import Program
from ports.kernels.schedule.reduce_loops import contiguity

BAND = 8  # rows; with more, their totals take too many registers
_SHORTEST_SIDE = 4096  # a smaller matrix gives too few bands, and may stay in the cache anyway


@dataclass(frozen=True)
class _Pass:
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

    def using(self, value: Expr) -> Statement:
        changed = walk.map_expressions(
            self.loop.body, lambda expr: walk.replaced(expr, self.reduction, value)
        )
        return replace(self.loop, body=changed)


def share_sweeps(program: Program, block: Block) -> Block:
    passes = [(at, found) for at, statement in enumerate(block) if (found := _pass(statement))]
    for number, (start, first) in enumerate(passes):
        for end, second in passes[number + 1 :]:
            if _cross(program, first, second) and _ready(program, second, block[start:end]):
                setup, one, two = _together(program, first, second)
                rest = (one, *block[start + 1 : end], two, *block[end + 1 :])
                return (*block[:start], *setup, *share_sweeps(program, rest))
    return block


def _pass(statement: Statement) -> _Pass | None:
    match statement:
        case ir.For(body=(ir.Store(value=value),), parallel=True, implicit=True):
            found = [part for part in walk.parts(value) if isinstance(part, ir.Reduce)]
            if len(found) == 1 and len(found[0].indices) == 1:
                return _Pass(statement, found[0])
    return None


def _cross(program: Program, first: _Pass, second: _Pass) -> bool:
    """Whether they go through one large matrix, each in the other's direction."""
    shape = first.loop.stop, first.reduction.extents[0]
    if shape != (second.reduction.extents[0], second.loop.stop):
        return False
    if min(sizes.estimate(side, program.hints) for side in shape) < _SHORTEST_SIDE:
        return False
    down = (second if first.along_rows else first).reduction
    if down.op != "add" or not folds.is_real(down.dtype):
        return False
    i, j = first.loop.var, first.reduction.indices[0]
    common = {*walk.loads(first.term(i, j))} & {*walk.loads(second.term(j, i))}
    return any({i, j} <= walk.variables(place) for place in common)


def _ready(program: Program, second: _Pass, before: Block) -> bool:
    """Whether the second's terms can be computed ahead of these statements."""
    if walk.contains(before, ir.Require, ir.Host, ir.Break, ir.Continue):
        return False
    changed = program.with_aliases(walk.written_buffers(before))
    changed |= {item for item in walk.declared(before) if isinstance(item, Buffer)}
    stale = any(load.buffer in changed for load in walk.loads(second.reduction))
    return not stale and not walk.variables(second.reduction) & walk.varying(before)


def _together(program: Program, first: _Pass, second: _Pass) -> tuple[Block, Statement, Statement]:
    """The sweep, and the two loops as they use its results."""
    rows, columns = (first, second) if first.along_rows else (second, first)
    origin, height = first.loop.origin, rows.loop.stop
    totals, sums = (
        Buffer(program.names.fresh(name), one.reduction.dtype, (one.loop.stop,))
        for name, one in (("row_totals", rows), ("column_sums", columns))
    )
    setup = [
        ir.Alloc(totals, origin=origin),
        ir.Alloc(sums, folds.number(0, sums.dtype), origin=origin),
    ]
    sweeps: list[Statement] = []
    bands = sizes.floor_divide(height, Const(BAND))
    covered = sizes.multiply(Const(BAND), bands)
    # The rows after the last whole band are each a band of their own.
    for start, count, size in ((ZERO, bands, BAND), (covered, sizes.subtract(height, covered), 1)):
        band = program.variable("band")
        top = sizes.add(start, sizes.multiply(Const(size), band))
        members = [sizes.add(top, Const(offset)) for offset in range(size)]
        body = _band(program, rows, columns, members, totals, sums)
        sweeps += walk.array_loops((band,), (count,), body, origin)
    by_row = rows.using(ir.Load(totals, (rows.loop.var,)))
    by_column = columns.using(ir.Load(sums, (columns.loop.var,)))
    one, two = (by_row, by_column) if rows is first else (by_column, by_row)
    return (*setup, *sweeps), one, two


def _band(
    program: Program, rows: _Pass, columns: _Pass, members: list[Expr], totals: Buffer, sums: Buffer
) -> Block:
    across, origin = rows.reduction, rows.loop.origin
    j, part = program.variable("j"), program.variable("part", sums.dtype)
    starts, ends, carried = [], [], []
    steps: list[Statement] = [ir.Let(part, folds.number(0, sums.dtype), origin=origin)]
    for row in members:
        total = program.variable("total", across.dtype)
        starts.append(ir.Let(total, folds.identity(across.op, across.dtype), origin=origin))
        steps += [
            ir.Assign(total, folds.fold(across.op, total, rows.term(row, j)), origin=origin),
            ir.Assign(part, folds.fold("add", part, columns.term(j, row)), origin=origin),
        ]
        carried.append(ir.Carried(total, across.op))
        ends.append(ir.Store(totals, (row,), total, origin=origin))
    steps.append(ir.Atomic("add", sums, (j,), part, origin=origin))
    along = ir.For(j, ZERO, columns.loop.stop, (*steps,), True, (*carried,), True, origin=origin)
    return (*starts, along, *ends)
