"""Cuts a kernel into several launches: by its steps, or into one for each parallel loop."""

from dataclasses import replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ONE, Block, Const, Statement
from ports.schedule import chunks, partition
from ports.schedule.device import DeviceProgram
from ports.schedule.teams import as_one_loop, with_output_cells

FEW_STEPS = 16  # a loop that never has more is left whole


def bounded(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """A sequential loop of parallel steps, in launches whose lengths the host picks as it goes.

    for t in range(n):    ->    while first < n:
        ...                         last = launches.end_of_next(first, n)
                                    for t in range(first, last): ...  # the kernel
                                    first = last
    """
    loop, origin = kernel.body[0], kernel.origin
    if kernel.body[1:] or walk.is_parallel(loop) or not walk.has_parallel_loop([loop]):
        return (kernel,)
    if isinstance(loop, ir.While):
        leave = ir.If(sizes.negate(loop.condition), (ir.Break(origin=origin),), origin=origin)
        counter, most = program.variable("round"), Const(sizes.SIZE_LIMIT)
        loop = ir.For(counter, ir.ZERO, most, (leave, *loop.body), origin=origin)
    assert isinstance(loop, ir.For)
    if (trips := sizes.constant(sizes.extent(loop))) is not None and trips <= FEW_STEPS:
        return (kernel,)
    first, last, stop = (program.another(loop.var, f"_{end}") for end in ("first", "last", "stop"))
    program.hints |= {first: program.estimate(loop.start), last: program.estimate(loop.stop)}
    launches = program.variable("launches", ir.OBJECT)
    step_work = partition.iterations(loop.body, False, [loop], walk.varying((loop,)))
    before: list[Statement] = [
        ir.Let(first, loop.start, origin=origin),
        ir.Let(stop, loop.stop, origin=origin),
        ir.Host((launches,), ir.Call("runtime", "Launches", (step_work,)), origin=origin),
    ]
    goes_on = sizes.below(first, stop)
    if walk.leaves_loop(loop.body, ir.Break):
        done = program.variable("done", ir.BOOL)
        before.append(ir.Let(done, ir.FALSE, origin=origin))
        loop = replace(loop, body=_noting_breaks(loop.body, done))
        kernel = replace(kernel, outputs=(*kernel.outputs, done))
        goes_on = sizes.all_of(goes_on, sizes.negate(done))
    launch = (
        ir.Host((last,), ir.MethodCall(launches, "end_of_next", (first, stop)), origin=origin),
        replace(kernel, body=(replace(loop, start=first, stop=last),)),
        ir.Assign(first, last, origin=origin),
    )
    return *before, ir.While(goes_on, launch, origin=origin)


def _noting_breaks(block: Block, done: ir.Var) -> Block:
    noted: list[Statement] = []
    for statement in block:
        if isinstance(statement, ir.Break):
            noted.append(ir.Assign(done, ir.TRUE, origin=statement.origin))
        elif isinstance(statement, ir.If):
            statement = walk.with_blocks(statement, lambda inner: _noting_breaks(inner, done))
        noted.append(statement)
    return tuple(noted)


def as_launches(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """Host statements in which every `Kernel` runs on `width` threads that never meet.

    That is for targets whose threads cannot wait for one another. The sequential code around the
    parallel loops stays with the host. Each thread takes one chunk of a loop.
    """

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
