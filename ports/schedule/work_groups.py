"""Cuts kernels up for a device whose threads can wait only for those of their own block.

Each kernel that is left is one parallel loop, whose iterations go to threads or to whole blocks,
or else a run of small steps. If those wait for one another, they are launched on a single block.
Teams get their sizes here and not when the kernel runs, since every thread of a block has to
reach each barrier.

    for t in order:                     for t in order:  # on the host
        for i in parallel: ...     ->       kernel: for i in parallel: ...
        u[0] = u[1]                         kernel: on one block: u[0] = u[1]
"""

from dataclasses import replace
from itertools import groupby

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Const, Expr, Statement
from ports.schedule import chunks, loops, partition, teams
from ports.schedule.device import DeviceProgram
from ports.schedule.reduce_loops import contiguity

_LAUNCH_WORK = 2**15  # what one block does in the time of a launch
_MOST_SHARES, _SHORTEST_SHARE = 512, 1024  # of a reduction, which has a block for each
_FEW = 16  # iterations, which are better taken one after another than side by side
_LEAST_FOR_BLOCK, _LONG_ROW = 64, 256  # iterations inside one of an outer loop
_FEW_COLUMNS, _FEW_ROWS = 2**11, 2**14  # too few to fill a device with a thread for each


def without_grid_barriers(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """Host statements that do what the kernel does."""
    return _Cutter(program, kernel).block(kernel.body)


def shared(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """A run of steps keeps the width of its widest."""
    done = teams.shared_in_batches(program, kernel)
    if not kernel.body[1:]:
        return done
    return tuple(replace(s, width=kernel.width) if isinstance(s, ir.Kernel) else s for s in done)


class _Cutter:
    def __init__(self, program: DeviceProgram, kernel: ir.Kernel) -> None:
        self.program, self.kernel = program, kernel
        self.varying = walk.varying(kernel.body)
        self.around = {id(statement): outer for statement, outer in walk.in_loops(kernel.body)}
        self.named = False  # whether a part has the kernel's own name

    def block(self, block: Block) -> Block:
        steps = [new for statement in block for new in self._cut(statement, len(block) == 1)]
        done: list[Statement] = []
        at = 0
        for is_small, group in groupby(steps, lambda step: step[1]):
            run = tuple(statement for statement, _ in group)
            at += len(run)
            later = _mentioned(tuple(statement for statement, _ in steps[at:]))
            done += self._small_steps(run, later) if is_small else run
        return tuple(done)

    def _cut(self, statement: Statement, alone: bool) -> list[tuple[Statement, bool]]:
        """What takes its place, each with whether it is a small step, still to be placed."""
        is_loop = isinstance(statement, ir.For) and statement.parallel
        is_map = is_loop and not walk.outer_assigned((statement,))
        if not (self._is_wide(statement) or walk.leaves_loop((statement,)) or (is_map and alone)):
            return [(statement, True)]
        if isinstance(statement, ir.For) and is_loop:
            count, inner = self._counts(statement)
            if statement.by_blocks or count >= _FEW or inner < _LAUNCH_WORK:
                return [(self._map(statement), False)] if is_map else self._reduction(statement)
            statement = replace(statement, parallel=False, carried=())
        return [(walk.with_blocks(statement, self.block), False)]

    def _iterations(self, statement: Statement, block: Block, parallel_only: bool) -> int:
        around = self.around.get(id(statement), ())
        inside = walk.parallel_box(statement) if isinstance(statement, ir.For) else []
        around = (*around, *inside) if block != (statement,) else around
        return self.program.estimate(
            partition.iterations(block, parallel_only, around, self.varying)
        )

    def _is_wide(self, statement: Statement) -> bool:
        return any(
            loop.by_blocks or self._iterations(loop, (loop,), False) > _LAUNCH_WORK
            for loop in walk.find((statement,), ir.For)
            if loop.parallel
        )

    def _counts(self, loop: ir.For) -> tuple[int, int]:
        """Of its own iterations, and of the parallel ones inside each."""
        inner = self._iterations(loop, walk.parallel_box(loop)[-1].body, True)
        return self._iterations(loop, (loop,), True) // max(inner, 1), inner

    def _needs_blocks(self, loop: ir.For) -> bool:
        """Whether each iteration is better done by a block than by a thread."""
        (count, inner), last = self._counts(loop), walk.parallel_box(loop)[-1]
        if loop.by_blocks or inner < _LEAST_FOR_BLOCK:
            return loop.by_blocks
        shared = [each for each in walk.find(last.body, ir.For) if each.parallel]
        along = max(contiguity(each.var, loops.places(each.body)) for each in shared)
        if along > contiguity(last.var, loops.places(last.body)):
            return inner >= _LONG_ROW or count <= _FEW_ROWS
        return count <= _FEW_COLUMNS

    def _for_block(self, block: Block) -> Block:
        """With one parallel loop in each nest, for the threads of a block to share."""
        done: list[Statement] = []
        for statement in block:
            if isinstance(statement, ir.For) and statement.parallel:
                count, inner = self._counts(statement)
                if count >= _FEW or inner < _LEAST_FOR_BLOCK:
                    nest = walk.parallel_box(statement)
                    done += walk.renest(nest, walk.in_order(nest[-1].body))
                    continue
                statement = replace(statement, parallel=False, carried=())
            done.append(walk.with_blocks(statement, self._for_block))
        return tuple(done)

    def _map(self, loop: ir.For) -> ir.Kernel:
        nest, by_blocks = walk.parallel_box(loop), self._needs_blocks(loop)
        body = (self._for_block if by_blocks else walk.in_order)(nest[-1].body)
        if by_blocks and not loop.by_blocks:
            nest = [replace(each, by_blocks=True, note="a block for each") for each in nest]
        shared = walk.renest(nest, body)
        return self._kernel(shared, sizes.product(map(sizes.extent, nest)))

    def _reduction(self, loop: ir.For) -> list[tuple[Statement, bool]]:
        """Each block reduces one share of the iterations. A small step combines their results."""
        nest, origin, in_turn = walk.parallel_box(loop), loop.origin, self._needs_blocks(loop)
        body = (self._for_block if in_turn else walk.in_order)(nest[-1].body)
        flat = teams.as_one_loop(self.program, [*nest[:-1], replace(nest[-1], body=body)])
        count, share = sizes.larger(sizes.extent(flat), ZERO), self.program.variable("share")
        wanted = count if in_turn else sizes.divide_up(count, Const(_SHORTEST_SHARE))
        shares = sizes.larger(sizes.smaller(wanted, Const(_MOST_SHARES)), ONE)
        start, stop = (
            sizes.add(flat.start, sizes.floor_divide(sizes.multiply(count, at), chunks.CHUNKS))
            for at in (share, sizes.add(share, ONE))
        )
        own = replace(flat, start=start, stop=stop)
        own = replace(own, parallel=False, carried=()) if in_turn else own
        each = replace(flat, var=share, start=ZERO, stop=chunks.CHUNKS, body=(own,))
        whole = self._kernel((each,), ONE)
        done: list[tuple[Statement, bool]] = []
        for step in chunks.for_chunks(self.program, whole):
            if isinstance(step, ir.Kernel):
                work: list[Statement] = []
                for part in step.body:
                    is_share = isinstance(part, ir.For) and part.var == share
                    work += walk.blocks(part)[0] if is_share else [part]
                body = sizes.substitute_in(tuple(work), {chunks.CHUNK: share})
                blocks = replace(
                    each, body=body, carried=(), by_blocks=True, note="each block takes a share"
                )
                done.append((replace(step, body=(blocks,), width=chunks.CHUNKS, chunk=None), False))
            elif isinstance(step, ir.Let) and step.var == chunks.CHUNKS:
                done.append((ir.Let(step.var, shares, origin=origin), False))
            elif isinstance(step, ir.For):
                other = self.program.variable("share")
                body = sizes.substitute_in(step.body, {step.var: other})
                done.append((replace(step, var=other, body=body), True))
            else:
                done.append((step, not isinstance(step, ir.Alloc)))
        return done

    def _small_steps(self, run: Block, later: set[ir.Var]) -> Block:
        """One block takes them, but for declarations that later statements need."""
        for at, statement in reversed([*enumerate(run)]):
            if isinstance(statement, ir.Let) and statement.var in later:
                before = self._small_steps(run[:at], later | _mentioned(run[at:]))
                return *before, statement, *self._small_steps(run[at + 1 :], later)
        if not (walk.written_buffers(run) or walk.contains(run, ir.For, ir.While)):
            return run
        body = self._for_block(run)
        kernel = self._kernel(body, partition.iterations(body, parallel_only=True))
        return (replace(kernel, block_sums=None),)

    def _kernel(self, body: Block, width: Expr) -> ir.Kernel:
        program, origin = self.program, body[0].origin
        name = self.kernel.name
        name = program.names.fresh(f"{program.name}_line{origin.line}") if self.named else name
        self.named = True
        sums = self.kernel.block_sums if walk.contains(body, ir.Atomic) else None
        outputs, work = tuple(walk.outer_assigned(body)), partition.iterations(body, False)
        return ir.Kernel(name, body, outputs, width, work, block_sums=sums, origin=origin)


def _mentioned(block: Block) -> set[ir.Var]:
    return walk.read_variables(block) | walk.assigned(block)
