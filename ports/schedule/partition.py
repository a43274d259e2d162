"""Decides which statements become kernels, and which stay with the host."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ONE, Block, Buffer, Const, Expr, Statement
from ports.ops.random import SEEDED, STATE
from ports.schedule.device import DeviceProgram

SWEEP_NOTE = "for several statements at once"
UNKNOWN_TRIPS = Const(32)  # for a loop whose length depends on the data
TASK_WORK = Const(1000)  # seeding takes about as long as that many iterations


def iterations(
    block: Block,
    parallel_only: bool,
    around: Sequence[ir.For] = (),
    varying: set[ir.Var] | None = None,
) -> Expr:
    """An upper estimate for the largest nest, from values that are known before the block runs."""
    if varying is None:
        varying = walk.varying(block)
    counts: list[Expr] = []
    for statement in block:
        loops = [*around, statement] if isinstance(statement, ir.For) else around
        for inner in walk.blocks(statement):
            count = iterations(inner, parallel_only, loops, varying)
            if isinstance(statement, ir.For) and (statement.parallel or not parallel_only):
                trips = sizes.bound(sizes.extent(statement), around, varying, upper=True)
                count = sizes.multiply(trips or UNKNOWN_TRIPS, count)
            elif isinstance(statement, ir.While) and not parallel_only:
                count = sizes.multiply(UNKNOWN_TRIPS, count)
            counts += [count] if count not in (*counts, ONE) else []
    return reduce(sizes.larger, counts) if counts else ONE


def into_kernels(program: DeviceProgram, block: Block) -> Block:
    return _Partitioner(program).block(block)


class _Partitioner:
    def __init__(self, program: DeviceProgram) -> None:
        self.program, self.on_gpu = program, program.device.is_gpu

    def block(self, block: Block) -> Block:
        return tuple(new for statement in block for new in self._statement(statement))

    def _statement(self, statement: Statement) -> Block:
        if isinstance(statement, ir.For | ir.While) and not self._stays_on_host(statement):
            hoisted: list[Statement] = []
            body = self._without_allocations((statement,), hoisted) if self.on_gpu else (statement,)
            if body is not None:
                return (*hoisted, *self._overlap_guards(body), self._kernel(body))
        if isinstance(statement, ir.For):
            statement = replace(statement, parallel=False, carried=())
        statement = walk.with_blocks(statement, self.block)
        return (
            self._reusing_arrays(statement)
            if isinstance(statement, ir.For | ir.While)
            else (statement,)
        )

    def _reusing_arrays(self, loop: ir.For | ir.While) -> Block:
        """A host loop's temporary arrays are made once: fresh memory is slow to touch."""
        changing = walk.declared([loop]) | walk.assigned([loop])
        reused = [
            statement
            for statement in loop.body
            if isinstance(statement, ir.Alloc)
            and statement.fill is None
            and statement.buffer not in self.program.aliases
            and not walk.variables(*statement.buffer.shape) & changing
        ]
        return (*reused, replace(loop, body=tuple(s for s in loop.body if s not in reused)))

    def _stays_on_host(self, loop: ir.For | ir.While) -> bool:
        if [draw.method for draw in walk.draws((loop,))] == [STATE]:  # of a generator of the host's
            return True
        if self.on_gpu and walk.seeds_its_draws((loop,)):
            return False
        if (walk.needs_host if self.on_gpu else walk.needs_python)((loop,)):
            return True
        if isinstance(loop, ir.For) and (loop.parallel or loop.implicit):
            return False
        if self.on_gpu:  # a large sweep needs more registers than a kernel with barriers has
            sweeps = [s for s in walk.find(loop.body, ir.For) if s.note == SWEEP_NOTE]
            largest = max(map(self.program.elements, walk.written_buffers(sweeps)), default=0)
            return largest >= self.program.device.swap_from
        # On a CPU, only a loop at the top of a kernel is shared among threads.
        steps = [s for s in loop.body if isinstance(s, ir.For) and s.parallel]
        work = [self.program.estimate(iterations((step,), False)) for step in steps]
        return max(work, default=0) >= self.program.device.cpu_threads_from

    def _kernel(self, body: Block) -> ir.Kernel:
        origin, outputs = body[0].origin, tuple(walk.outer_assigned(body))
        name = self.program.names.fresh(f"{self.program.name}_line{origin.line}")
        body = walk.map_statements(body, _task_on_one_thread) if self.on_gpu else body
        width, work = iterations(body, parallel_only=True), iterations(body, parallel_only=False)
        if walk.seeds_its_draws(body):
            work = sizes.multiply(work, TASK_WORK)
        return ir.Kernel(name, body, outputs, width, work, origin=origin)

    def _overlap_guards(self, body: Block) -> Block:
        """The analysis took arrays with different names to be different arrays."""
        written, reason = walk.written_buffers(body), "two names stand for one array"
        used = sorted(walk.used_buffers(body), key=lambda buffer: buffer.name)
        return tuple(
            ir.Require(ir.Distinct(ir.Whole(one), ir.Whole(two)), reason, origin=body[0].origin)
            for at, one in enumerate(used)
            for two in used[:at]
            if two in self.program.aliases.get(one, ()) and written & {one, two}
        )

    def _without_allocations(self, block: Block, hoisted: list[Statement]) -> Block | None:
        """A GPU thread cannot allocate, so each array is made beforehand."""
        moved = widened_arrays(block)
        if moved is None:
            return None
        hoisted += [ir.Alloc(wide, origin=block[0].origin) for wide, _ in moved.values()]

        def relocate(place: ir.Load) -> ir.Load:
            wide, prefix = moved.get(place.buffer, (place.buffer, ()))
            return ir.Load(wide, (*prefix, *place.index))

        block = walk.map_statements(
            block, lambda s: self.program.refilling(s) if isinstance(s, ir.Alloc) else (s,)
        )
        return walk.map_places(block, relocate)


def _task_on_one_thread(statement: Statement) -> Block:
    """A generator that a loop seeds is in one thread's memory, so no team shares a round."""
    hosts = [s for block in walk.blocks(statement) for s in block if isinstance(s, ir.Host)]
    seeds = any(isinstance(s.value, ir.Draw) and s.value.method == SEEDED for s in hosts)
    alone = partial(walk.in_order, note="one thread runs each task, with its generator")
    return (walk.with_blocks(statement, alone) if seeds else statement,)


def widened_arrays(block: Block) -> dict[Buffer, tuple[Buffer, ir.Index]] | None:
    """For each array that is made inside: one of its largest size, with room for every iteration
    of the parallel loops around it, and the index of that room. None if a size has no bound."""
    varying, widened = walk.varying(block), {}
    for allocation, loops in walk.in_loops(block):
        if not isinstance(allocation, ir.Alloc):
            continue
        buffer, own = allocation.buffer, [loop for loop in loops if loop.parallel]
        lengths = [*map(sizes.extent, own), *buffer.shape]
        limits = [sizes.bound(length, loops, varying, upper=True) for length in lengths]
        shape = tuple(sizes.larger(limit, ir.ZERO) for limit in limits if limit)
        if len(shape) < len(limits):
            return None
        room = tuple(sizes.subtract(loop.var, loop.start) for loop in own)
        widened[buffer] = Buffer(buffer.name, buffer.dtype, shape), room
    return widened
