"""One launch for each parallel loop, for targets whose threads cannot wait for one another.

The sequential code around those loops stays with the host. Each thread takes one chunk of a loop.
"""

from dataclasses import replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ONE, Block, Const, Statement
from ports.schedule import chunks
from ports.schedule.device import DeviceProgram
from ports.schedule.teams import as_one_loop, with_output_cells


def as_launches(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """Host statements in which every `Kernel` runs on `width` threads that never meet."""

    def split(block: Block) -> Block:
        return tuple(new for statement in block for new in split_one(statement))

    def split_one(statement: Statement) -> Block:
        if isinstance(statement, ir.For) and statement.parallel:
            return _across_threads(
                program, _kernel(program, _flattened(program, statement), program.name)
            )
        if walk.has_parallel_loop([statement]) or not isinstance(statement, ir.For | ir.While):
            return (walk.with_blocks(statement, split),)
        return _on_one_thread(program, _kernel(program, statement, program.name))

    return split(kernel.body)


def _kernel(program: DeviceProgram, loop: Statement, prefix: str) -> ir.Kernel:
    name = program.names.fresh(f"{prefix}_loop{loop.origin.line}")
    return ir.Kernel(
        name, (loop,), tuple(walk.outer_assigned((loop,))), ONE, ONE, origin=loop.origin
    )


def _flattened(program: DeviceProgram, loop: ir.For) -> ir.For:
    """A rectangular nest of parallel loops as one loop. Parallel loops further in run in order."""
    flat = as_one_loop(program, walk.parallel_box(loop))
    return replace(flat, body=walk.in_order(flat.body))


def _across_threads(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    (loop,) = kernel.body
    assert isinstance(loop, ir.For)
    device = program.device
    most = Const(device.most_partial_results if kernel.outputs else device.most_threads)
    threads = sizes.larger(sizes.smaller(sizes.extent(loop), most), ONE)
    done: list[Statement] = []
    for statement in chunks.for_chunks(program, kernel):
        match statement:
            case ir.Let(var=chunks.CHUNKS):
                done.append(replace(statement, value=threads))
            case ir.Kernel():
                done.append(replace(statement, width=chunks.CHUNKS))
            case ir.For():
                part = program.variable("part")
                body = sizes.substitute_in(statement.body, {chunks.CHUNK: part})
                combining = replace(statement, var=part, body=body)
                done += _on_one_thread(program, _kernel(program, combining, "combine"))
            case _:
                done.append(statement)
    return tuple(done)


def _on_one_thread(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    (guarded,) = chunks.for_chunks(program, kernel)
    assert isinstance(guarded, ir.Kernel)
    return with_output_cells(program, guarded, lambda stores: guarded.body + stores)
