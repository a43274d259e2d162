"""Runs `a[indices] = values` in parallel, although NumPy keeps the last value where indices repeat.

    for i in order: a[at[i]] = v[i]

becomes

    for i in parallel: atomic max last_writer[at[i]], i
    for i in parallel: if last_writer[at[i]] == i: a[at[i]] = v[i]
"""

from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import Block, Statement
from ports.ir.program import Program


def in_parallel(program: Program, block: Block) -> Block:
    done: list[Statement] = []
    for statement in block:
        scatter = isinstance(statement, ir.For) and _with_last_writer(program, statement)
        done += scatter or [walk.with_blocks(statement, partial(in_parallel, program))]
    return tuple(done)


def _with_last_writer(program: Program, outermost: ir.For) -> Block | None:
    nest = walk.perfect_nest(outermost)
    if any(loop.parallel or not loop.implicit or loop.start != ir.ZERO for loop in nest):
        return None
    match nest[-1].body:
        case (ir.If(wanted, (ir.Store() as store,), ()),):
            pass
        case (ir.Store() as store,):
            wanted = ir.TRUE
        case _:
            return None
    if store.buffer in walk.read_buffers([outermost]):
        return None
    origin, loops = store.origin, [replace(loop, parallel=True) for loop in nest]
    last = program.buffer("last_writer", ir.INT, store.buffer.shape)
    order = sizes.flatten([loop.var for loop in nest], [loop.stop for loop in nest])
    claim = ir.Atomic("max", last, store.index, order, origin=origin)
    wins = sizes.all_of(wanted, sizes.equal(ir.Load(last, store.index), order))
    return (
        ir.Alloc(last, ir.Const(-1), origin=origin),
        *walk.renest(loops, walk.guarded(wanted, claim)),
        *walk.renest(loops, walk.guarded(wins, store)),
    )
