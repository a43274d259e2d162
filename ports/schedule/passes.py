"""The order of the passes."""

from ports import ir
from ports.ir.program import Program
from ports.schedule import (
    cleanup,
    products,
    rebinding,
    reduce_loops,
    repeats,
    routines,
    scalings,
    shrinking,
    snapshots,
    solves,
    splitting,
    sweeps,
    temporaries,
)
from ports.schedule.loops import LoopScheduler
from ports.schedule.partition import Partitioner


def schedule(program: Program, on_gpu: bool, name: str) -> None:
    """Leaves `program.body` as host code with `Kernel` statements, named after `name`."""
    body = cleanup.without_dead_code(program, snapshots.copy_less(program, program.body))
    body = rebinding.copy_small_arrays(program, body)
    body = splitting.with_private_scratch(program, body)
    body = temporaries.inline_temporaries(program, repeats.share_reductions(program, body))
    simpler = scalings.scale_afterwards(program, products.hoist_products(program, body, on_gpu))
    if simpler != body:
        body = temporaries.inline_temporaries(program, cleanup.without_dead_code(program, simpler))
    if on_gpu:
        body = _with_fewer_steps(program, body)
    body = reduce_loops.expand_reductions(program, body, on_gpu)
    body = LoopScheduler(program, on_gpu).run(body)
    body = cleanup.with_repeats_named(program, body)
    program.body = Partitioner(program, on_gpu, name).block(body)
    guards = cleanup.strongest_guards(program.prologue)
    kept = cleanup.without_dead_code(program, guards + program.body)
    program.prologue = tuple(statement for statement in guards if statement in kept)


def _with_fewer_steps(program: Program, body: ir.Block) -> ir.Block:
    """The rewrites that save a GPU some launches, or a pass over its memory."""
    body = cleanup.without_unused_names(program, body)
    body = shrinking.mask_instead_of_shrinking(program, body)
    body = sweeps.share_sweeps(program, body)
    body = solves.solve_in_groups(program, routines.with_quicker_routines(program, body))
    return cleanup.without_dead_code(program, body)
