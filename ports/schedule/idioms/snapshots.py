"""Lets `a[:] = f(a, a[k])` run in place on a copy of the row, instead of copying all the result."""

from functools import partial

from ports import ir
from ports.ir import folds, polyhedra, sizes, walk
from ports.ir.nodes import Block, Statement
from ports.ir.program import Program
from ports.schedule.temporaries import definition_of


def copy_less(program: Program, block: Block) -> Block:
    """The array that held the result is left unread, for the removal of dead code."""
    done: list[Statement] = []
    for statement in block:
        statement = walk.with_blocks(statement, partial(copy_less, program))
        done += (done and _in_place(program, done[-1], statement)) or [statement]
    return tuple(done)


def _in_place(program: Program, making: Statement, copying: Statement) -> Block | None:
    nest = walk.perfect_nest(copying)
    if len(nest) < 2 or not all(loop.implicit and loop.parallel for loop in nest):
        return None
    match nest[-1].body:
        case (ir.Store(array, index, ir.Load(result, at)) as store,) if result is not array:
            definition = definition_of(making, result)
        case _:
            return None
    if definition is None or at != tuple(loop.var for loop in nest):
        return None
    if array in program.aliases or result in walk.read_buffers([making]):
        return None
    value, own = definition.at(at), ir.Load(array, index)
    others = [
        load for load in dict.fromkeys(walk.loads(value)) if load.buffer is array and load != own
    ]
    if not others or not all(_is_small(load, nest, value) for load in others):
        return None
    copies: list[Statement] = []
    for load in others:
        loops = [loop for loop in nest if loop.var in walk.variables(load)]
        counters, shape = tuple(loop.var for loop in loops), tuple(loop.stop for loop in loops)
        saved = program.buffer(f"old_{array.name}", array.dtype, shape or (ir.ONE,))
        fresh = program.indices(saved.shape)
        old = sizes.substitute(load, dict(zip(counters, fresh, strict=False)))
        save = ir.Store(saved, fresh, old, origin=store.origin)
        copies += [
            ir.Alloc(saved, origin=store.origin),
            *walk.array_loops(fresh, saved.shape, (save,), store.origin),
        ]
        value = walk.replaced(value, load, ir.Load(saved, counters or (ir.ZERO,)))
    return (*copies, *walk.renest(nest, (ir.Store(array, index, value, origin=store.origin),)))


def _is_small(load: ir.Load, nest: list[ir.For], value: ir.Expr) -> bool:
    """Whether it picks a row, a column or the like, all of which exists."""
    broadcast = not {loop.var for loop in nest} <= walk.variables(load)
    plain = all(map(polyhedra.is_affine, load.index)) and load in walk.always_evaluated(value)
    return broadcast and plain and not folds.has_reduction(value)
