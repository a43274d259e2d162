"""Makes one CPU kernel of a loop that needs the host only to give arrays other names.

    while len(left) > 1:                        left = kernel(left, ...)
        shorter = empty(len(left) - 1)    ->
        kernel(shorter, left)
        left = shorter

Numba counts references as Python does. A round of small kernels costs more in calls than in work.
So in a loop that does stay with the host, all that lies between two library calls is one kernel.
"""

from functools import partial
from itertools import combinations

from ports import ir, ops
from ports.ir import folds, walk
from ports.ops.random import STATE
from ports.ops.row import Access
from ports.schedule.device import DeviceProgram

_LONGEST = 700  # statements, since Numba's time to compile grows faster than a kernel's length


def as_kernels(program: DeviceProgram, block: ir.Block) -> ir.Block:
    def merged(block: ir.Block, known: set[ir.Var | ir.Buffer]) -> ir.Block:
        done, known = [], {*known}
        for statement in block:
            if isinstance(statement, ir.For | ir.While) and _fits(program, statement, known):
                statement = _kernel(program, (statement,), known)
            elif not isinstance(statement, ir.Kernel):
                statement = walk.with_blocks(statement, partial(merged, known=known))
            known |= walk.declared([statement]) if not walk.blocks(statement) else set()
            done.append(statement)
        return tuple(done)

    given = {item.holder for item in program.inputs if item.holder}
    return _between_calls(program, merged(block, given | walk.declared(program.prologue)), None)


def _between_calls(program: DeviceProgram, block: ir.Block, loop: ir.Block | None) -> ir.Block:
    """`loop` is the innermost round the block."""
    done: list[ir.Statement] = []
    start = 0
    while start < len(block):
        stop = start
        while loop and stop < len(block) and _may_join(program, block, start, stop, loop):
            stop += 1
        if (run := block[start:stop])[1:] and walk.contains(run, ir.Kernel):
            done += _joined(program, run, block[stop:])
        elif run or isinstance(first := block[start], ir.Kernel):
            done += run or block[start : start + 1]
        else:
            inner = (first,) if isinstance(first, ir.For | ir.While) else loop
            done.append(walk.with_blocks(first, partial(_between_calls, program, loop=inner)))
        start = max(stop, start + 1)
    return tuple(done)


def _may_join(program: DeviceProgram, block: ir.Block, start: int, at: int, loop: ir.Block) -> bool:
    one, run = block[at : at + 1], block[start : at + 1]
    if walk.needs_host(one) or walk.leaves_loop(one):
        return False
    if isinstance(made := block[at], ir.Alloc):  # the host may have to make it first
        is_known = not walk.variables(*made.buffer.shape) & walk.varying(run)
        return is_known and not made.buffer.is_reserve
    taken = walk.used_buffers(run)
    views = (host for host in walk.find(program.body, ir.Host) if {*host.targets} & taken)
    return not (
        any(var.dtype == ir.OBJECT for var in walk.read_variables(one))
        or any((row := ops.find(host.library)) and row.access is Access.VIEWS for host in views)
        or _may_overlap(program, run, taken)
        or any(made.buffer.is_reserve for made in walk.find(one, ir.Alloc))
        or any(_needs_threads(program, kernel, loop) for kernel in walk.find(one, ir.Kernel))
        or sum(1 for _ in walk.statements(run)) > _LONGEST
    )


def _used(block: ir.Block) -> set[ir.Var | ir.Buffer]:
    buffers = walk.used_buffers(block)
    shapes = walk.variables(*(size for buffer in buffers for size in buffer.shape))
    return {*buffers, *shapes, *walk.read_variables(block), *walk.assigned(block)}


def _joined(program: DeviceProgram, run: ir.Block, rest: ir.Block) -> ir.Block:
    """What the run declares for the rest of its block, the host declares beforehand."""
    before, body, later = list[ir.Statement](), list[ir.Statement](), _used(rest)
    for statement in run:
        match statement:
            case ir.Alloc(buffer) if buffer in later:
                before.append(statement)
            case ir.Let(var, value) if var in later:
                before.append(ir.Let(var, folds.number(0, var.dtype), origin=statement.origin))
                body.append(ir.Assign(var, value, origin=statement.origin))
            case _:
                body.append(statement)
    return *before, _kernel(program, (*body,), set())


def _fits(program: DeviceProgram, loop: ir.Statement, known: set[ir.Var | ir.Buffer]) -> bool:
    block = (loop,)
    if not walk.needs_python(block) or walk.calls_python(block):
        return False
    if any(draw.method == STATE or draw.is_own for draw in walk.draws(block)):
        return False
    return not (
        _may_overlap(program, block, {each for each in walk.used_buffers(block) if each in known})
        or any(made.buffer.is_reserve for made in walk.find(block, ir.Alloc))
        or any(_needs_threads(program, kernel) for kernel in walk.find(block, ir.Kernel))
        or sum(1 for _ in walk.statements(block)) > _LONGEST
    )


def _may_overlap(program: DeviceProgram, block: ir.Block, taken: set[ir.Buffer]) -> bool:
    """Numba is told that an array which a kernel takes, and writes, is none of its others."""
    rebound = {target for host in walk.find(block, ir.Host) for target in host.targets}
    written = walk.written_buffers(block)
    written |= program.with_aliases(written & rebound)
    return any(
        two in program.aliases.get(one, ()) and written & {one, two}
        for one, two in combinations(taken, 2)
    )


def _needs_threads(program: DeviceProgram, kernel: ir.Kernel, around: ir.Block = ()) -> bool:
    """An array whose size changes is taken to be as large as any that it may have come from."""
    work = program.estimate(kernel.work)
    if not program.was_captured(kernel.work):
        related = program.with_aliases(walk.used_buffers(around or kernel.body))
        sized = (each for each in related if program.was_captured(*each.shape))
        work = max(map(program.elements, (one for one in sized if not one.is_reserve)), default=0)
    return walk.is_parallel(kernel.body[0]) and work >= program.device.cpu_threads_from


def _kernel(program: DeviceProgram, block: ir.Block, known: set[ir.Var | ir.Buffer]) -> ir.Kernel:
    origin = walk.find(block, ir.Kernel)[0].origin if block[1:] else block[0].origin
    body = walk.map_statements(block, lambda s: s.body if isinstance(s, ir.Kernel) else (s,))
    rebound = {target for host in walk.find(body, ir.Host) for target in host.targets} & known
    arrays = sorted((each for each in rebound if isinstance(each, ir.Buffer)), key=lambda a: a.name)
    name = program.names.fresh(f"{program.name}_line{origin.line}")
    outputs = tuple(walk.outer_assigned(body))
    return ir.Kernel(name, body, outputs, ir.ONE, ir.ONE, rebound=(*arrays,), origin=origin)
