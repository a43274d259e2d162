"""Spreads atomic sums over copies of their array, so that threads seldom wait for one element."""

from dataclasses import replace

from ports.kernels import folds, ir, polyhedra, sizes, walk
from ports.kernels.ir import INT, ONE, ZERO, Block, Buffer, Const, Op, Statement
from ports.kernels.program import Program

_ROOM = Const(2**19)  # elements in all the copies, which then stay in the L2 cache
_MOST_COPIES = Const(1024)
_WORTH_IT_FROM = 2**18  # iterations


def with_copies(program: Program, kernel: ir.Kernel) -> Block:
    """Host statements that do what the kernel does."""
    atomics = [s for s in walk.statements(kernel.body) if isinstance(s, ir.Atomic)]
    rest = walk.map_statements(kernel.body, lambda s: [] if isinstance(s, ir.Atomic) else [s])
    targets = {(atomic.buffer, atomic.op) for atomic in atomics}
    if len(targets) != 1 or sizes.estimate(kernel.work, program.hints) < _WORTH_IT_FROM:
        return (kernel,)
    ((buffer, op),) = targets
    counters = {s.var for s in walk.statements(kernel.body) if isinstance(s, ir.For)}
    by_data = any(
        not polyhedra.is_affine(at) or walk.variables(at) - counters
        for atomic in atomics
        for at in atomic.index
    )
    reads = walk.read_buffers(kernel.body) | walk.written_buffers(rest)
    if op not in folds.SUMS or not by_data or buffer in reads:
        return (kernel,)
    origin, size = kernel.origin, sizes.product(buffer.shape)
    count = program.variable("copies")
    wanted = sizes.smaller(sizes.floor_divide(_ROOM, sizes.larger(size, ONE)), _MOST_COPIES)
    copies = Buffer(
        program.names.fresh(f"{buffer.name}_copies"), buffer.dtype, (count, *buffer.shape)
    )
    mine = Op("modulo", (Op("thread_rank", (), INT), count), INT)

    def redirect(statement: Statement) -> list[Statement]:
        if isinstance(statement, ir.Atomic):
            return [replace(statement, buffer=copies, index=(mine, *statement.index))]
        return [statement]

    return (
        ir.Let(count, sizes.larger(wanted, ONE), origin=origin),
        ir.Alloc(copies, folds.number(0, buffer.dtype), origin=origin),
        replace(kernel, body=walk.map_statements(kernel.body, redirect)),
        _gather(program, kernel, op, copies, buffer),
    )


def _gather(
    program: Program, kernel: ir.Kernel, op: str, copies: Buffer, buffer: Buffer
) -> ir.Kernel:
    origin, index = kernel.origin, program.indices(buffer.shape)
    copy, total = program.variable("copy"), program.variable("total", buffer.dtype)
    step = ir.Assign(total, folds.fold(op, total, ir.Load(copies, (copy, *index))), origin=origin)
    body = (
        ir.Let(total, ir.Load(buffer, index), origin=origin),
        ir.For(
            copy,
            ZERO,
            copies.shape[0],
            (step,),
            True,
            (ir.Carried(total, op),),
            True,
            origin=origin,
        ),
        ir.Store(buffer, index, total, origin=origin),
    )
    name, work = program.names.fresh(f"{kernel.name}_gather"), sizes.product(copies.shape)
    return ir.Kernel(
        name, walk.array_loops(index, buffer.shape, body, origin), (), work, work, origin=origin
    )
