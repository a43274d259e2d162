"""A CPU takes a sweep a row at a time: its inner points, and then those of the rim."""

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ZERO, Block, Const, Var
from ports.ir.program import Program


def row_by_row(
    program: Program,
    counters: ir.Index,
    extents: ir.Index,
    margins: list[list[int]],
    inner: Block,
    rim: Block,
) -> Block:
    origin, (*rows, last) = inner[0].origin, counters
    assert isinstance(last, Var)
    tests = [
        test
        for at, extent, (low, high) in zip(rows, extents, margins, strict=False)
        for test in [sizes.at_most(Const(low), at)] * bool(low)
        + [sizes.below(sizes.add(at, Const(high)), extent)] * bool(high)
    ]
    is_inner, low = sizes.all_of(*tests), Const(margins[-1][0])
    length = sizes.larger(sizes.subtract(extents[-1], Const(sum(margins[-1]))), ZERO)
    step, edge, skipped = program.another(last), *map(program.variable, ("edge", "skipped"))
    inner = sizes.substitute_in(inner, {last: sizes.add(step, low)})
    body = walk.guarded(is_inner, *walk.array_loops([step], (length,), inner, origin))
    if any(map(any, margins)):
        place = sizes.select(sizes.below(edge, low), edge, sizes.add(edge, skipped))
        rim = ir.Let(last, place, origin=origin), *rim
        count = sizes.subtract(extents[-1], skipped)
        body += (
            ir.Let(skipped, sizes.select(is_inner, length, ZERO), origin=origin),
            ir.For(edge, ZERO, count, rim, implicit=True, origin=origin),
        )
    return walk.array_loops(rows, extents[:-1], body, origin)
