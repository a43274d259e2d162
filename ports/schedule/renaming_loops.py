"""Makes one CPU kernel of a loop that needs the host only to give arrays other names.

    while len(left) > 1:                        left = kernel(left, ...)
        shorter = empty(len(left) - 1)    ->
        kernel(shorter, left)
        left = shorter

Numba counts references as Python does. A round of small kernels costs more in calls than in work.
"""

from functools import partial
from itertools import combinations

from ports import ir
from ports.ir import walk
from ports.ops.random import STATE
from ports.schedule.device import DeviceProgram

_LONGEST = 700  # statements, since Numba's time to compile grows faster than a kernel's length


def as_kernels(program: DeviceProgram, block: ir.Block) -> ir.Block:
    def merged(block: ir.Block, known: set[ir.Var | ir.Buffer]) -> ir.Block:
        done, known = [], {*known}
        for statement in block:
            if isinstance(statement, ir.For | ir.While) and _fits(program, statement, known):
                statement = _kernel(program, statement, known)
            elif not isinstance(statement, ir.Kernel):
                statement = walk.with_blocks(statement, partial(merged, known=known))
            known |= walk.declared([statement]) if not walk.blocks(statement) else set()
            done.append(statement)
        return tuple(done)

    given = {item.holder for item in program.inputs if item.holder}
    return merged(block, given | walk.declared(program.prologue))


def _fits(program: DeviceProgram, loop: ir.Statement, known: set[ir.Var | ir.Buffer]) -> bool:
    block = (loop,)
    if not walk.needs_python(block) or walk.calls_python(block):
        return False
    if any(draw.method == STATE or draw.is_own for draw in walk.draws(block)):
        return False
    # Numba is told that an array which a kernel takes, and writes, is none of its others.
    taken = {each for each in walk.used_buffers(block) if each in known}
    rebound = {target for host in walk.find(block, ir.Host) for target in host.targets}
    written = walk.written_buffers(block)
    written |= program.with_aliases(written & rebound)
    may_overlap = any(
        two in program.aliases.get(one, ()) and written & {one, two}
        for one, two in combinations(taken, 2)
    )
    return (
        not (may_overlap or any(made.buffer.is_reserve for made in walk.find(block, ir.Alloc)))
        and not any(_needs_threads(program, kernel) for kernel in walk.find(block, ir.Kernel))
        and sum(1 for _ in walk.statements(block)) <= _LONGEST
    )


def _needs_threads(program: DeviceProgram, kernel: ir.Kernel) -> bool:
    """An array whose size changes is taken to be as large as any that it may have come from."""
    work = program.estimate(kernel.work)
    if not program.was_captured(kernel.work):
        related = program.with_aliases(walk.used_buffers(kernel.body))
        sized = (each for each in related if program.was_captured(*each.shape))
        work = max(map(program.elements, (one for one in sized if not one.is_reserve)), default=0)
    return walk.is_parallel(kernel.body[0]) and work >= program.device.cpu_threads_from


def _kernel(
    program: DeviceProgram, loop: ir.For | ir.While, known: set[ir.Var | ir.Buffer]
) -> ir.Kernel:
    body = walk.map_statements((loop,), lambda s: s.body if isinstance(s, ir.Kernel) else (s,))
    rebound = {target for host in walk.find(body, ir.Host) for target in host.targets} & known
    arrays = sorted((each for each in rebound if isinstance(each, ir.Buffer)), key=lambda a: a.name)
    name = program.names.fresh(f"{program.name}_line{loop.origin.line}")
    outputs = tuple(walk.outer_assigned(body))
    return ir.Kernel(name, body, outputs, ir.ONE, ir.ONE, rebound=(*arrays,), origin=loop.origin)
