"""Spreads atomic sums over copies of their array, so that threads seldom wait for one element.

A small array has its copies in each block's shared memory, and a larger one in the device's.
"""

from dataclasses import replace

from ports import ir
from ports.ir import folds, polyhedra, sizes, walk
from ports.ir.nodes import BOOL, INT, ONE, ZERO, Block, Buffer, Const, Op, Statement
from ports.schedule.device import DeviceProgram
from ports.schedule.teams import BLOCK_SIZE

_BLOCK_RANK = Op("block_rank", (), INT)


def _histogram(program: DeviceProgram, kernel: ir.Kernel) -> Buffer | None:
    """The one array that the kernel adds to, at places that its data decide, and never reads."""
    atomics = walk.find(kernel.body, ir.Atomic)
    rest = walk.map_statements(kernel.body, lambda s: [] if isinstance(s, ir.Atomic) else [s])
    targets = {(atomic.buffer, atomic.op) for atomic in atomics}
    if len(targets) != 1 or program.estimate(kernel.work) < program.device.privatise_from:
        return None
    ((buffer, op),) = targets
    counters = {s.var for s in walk.statements(kernel.body) if isinstance(s, ir.For)}
    by_data = any(
        not polyhedra.is_affine(at) or walk.variables(at) - counters
        for atomic in atomics
        for at in atomic.index
    )
    reads = walk.read_buffers(kernel.body) | walk.written_buffers(rest)
    return buffer if op in folds.SUMS and by_data and buffer not in reads else None


def in_shared_memory(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """Each thread adds to its block's copies. An array that outgrows them gets none."""
    buffer, body, device = kernel.block_sums, kernel.body, program.device
    if buffer is None:
        return (kernel,)
    origin, op, size = body[0].origin, folds.sum_of(buffer.dtype), sizes.product(buffer.shape)
    name, room = program.names.fresh(f"{buffer.name}_here"), Const(device.block_copies_elements)
    here = Buffer(name, buffer.dtype, (room,), home="block")
    count, at, copy = map(program.variable, ("copies", "at", "copy"))
    total, zero = program.variable("total", buffer.dtype), folds.number(0, buffer.dtype)
    fits = sizes.below(ZERO, count)

    def redirect(statement: Statement) -> list[Statement]:
        if not isinstance(statement, ir.Atomic):
            return [statement]
        row = sizes.multiply(sizes.flatten(statement.index, buffer.shape), count)
        place = sizes.add(row, Op("modulo", (_BLOCK_RANK, count), INT))
        near = replace(statement, buffer=here, index=(place,))
        return [ir.If(fits, (near,), (statement,), origin=statement.origin)]

    def by_the_block(stop: ir.Expr, *work: Statement) -> Statement:
        return ir.For(at, _BLOCK_RANK, stop, work, step=BLOCK_SIZE, origin=origin)

    fitting = Op("quotient", (room, sizes.larger(size, ONE)), INT)
    wanted = sizes.smaller(fitting, Const(device.warp_size))
    wait = ir.Evaluate(Op("team_sync", (BLOCK_SIZE,), BOOL), origin=origin)
    part = ir.Load(here, (sizes.add(sizes.multiply(at, count), copy),))
    add_up = ir.Assign(total, folds.fold(op, total, part), origin=origin)
    hand_in = ir.Atomic(op, buffer, sizes.unflatten(at, buffer.shape), total, origin=origin)
    body = (
        ir.Alloc(here, origin=origin),
        ir.Let(count, wanted, origin=origin),
        by_the_block(sizes.multiply(size, count), ir.Store(here, (at,), zero, origin=origin)),
        wait,
        *walk.map_statements(body, redirect),
        wait,
        by_the_block(
            sizes.select(fits, size, ZERO),
            ir.Let(total, zero, origin=origin),
            ir.For(copy, ZERO, count, (add_up,), origin=origin),
            ir.If(Op("not_equal", (total, zero), BOOL), (hand_in,), origin=origin),
        ),
    )
    return (replace(kernel, body=body),)


def privatised(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """A small array is only marked here: its copies need the code of one thread."""
    buffer, device = _histogram(program, kernel), program.device
    if buffer is None:
        return (kernel,)
    if program.elements(buffer) <= device.block_copies_elements:
        return (replace(kernel, block_sums=buffer),)
    origin, size = kernel.origin, sizes.product(buffer.shape)
    count = program.variable("copies")
    fitting = sizes.floor_divide(Const(device.copies_elements), sizes.larger(size, ONE))
    wanted = sizes.smaller(fitting, Const(device.most_copies))
    copies = program.buffer(f"{buffer.name}_copies", buffer.dtype, (count, *buffer.shape))
    mine = Op("modulo", (Op("thread_rank", (), INT), count), INT)

    def redirect(statement: Statement) -> list[Statement]:
        if isinstance(statement, ir.Atomic):
            return [replace(statement, buffer=copies, index=(mine, *statement.index))]
        return [statement]

    return (
        ir.Let(count, sizes.larger(wanted, ONE), origin=origin),
        ir.Alloc(copies, folds.number(0, buffer.dtype), origin=origin),
        replace(kernel, body=walk.map_statements(kernel.body, redirect)),
        _gather(program, kernel, copies, buffer),
    )


def _gather(program: DeviceProgram, kernel: ir.Kernel, copies: Buffer, buffer: Buffer) -> ir.Kernel:
    op = folds.sum_of(buffer.dtype)
    origin, index = kernel.origin, program.indices(buffer.shape)
    copy, total = program.variable("copy"), program.variable("total", buffer.dtype)
    step = ir.Assign(total, folds.fold(op, total, ir.Load(copies, (copy, *index))), origin=origin)
    carried = (ir.Carried(total, op),)
    body = (
        ir.Let(total, ir.Load(buffer, index), origin=origin),
        ir.For(copy, ZERO, copies.shape[0], (step,), True, carried, True, origin=origin),
        ir.Store(buffer, index, total, origin=origin),
    )
    name, work = program.names.fresh(f"{kernel.name}_gather"), sizes.product(copies.shape)
    return ir.Kernel(
        name, walk.array_loops(index, buffer.shape, body, origin), (), work, work, origin=origin
    )
