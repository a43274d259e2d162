"""Shares a CPU kernel's outermost loop among threads, each of which takes one chunk of it."""

from dataclasses import replace

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, ONE, ZERO, Block, Expr, Op, Statement, Var
from ports.ir.program import Program
from ports.schedule import arg_reductions

CHUNK, CHUNKS = Var("chunk"), Var("chunks")
NO_FAULT = Op("no_fault", (), BOOL)


def stopping_on_fault(block: Block) -> Block:
    """After a failed check, a `while` loop might never end."""

    def change(loop: Statement) -> list[Statement]:
        if isinstance(loop, ir.While):
            return [replace(loop, condition=sizes.all_of(loop.condition, NO_FAULT))]
        return [loop]

    return walk.map_statements(block, change)


def for_chunks(program: Program, kernel: ir.Kernel) -> Block:
    """Host statements that run the kernel, and combine what its chunks leave in variables."""
    if walk.has_checks(kernel.body):
        kernel = replace(kernel, body=stopping_on_fault(kernel.body))
    loop, origin = kernel.body[0], kernel.origin
    if kernel.body[1:] or not (isinstance(loop, ir.For) and loop.parallel):
        return (kernel,)
    body, tracked = arg_reductions.track(program, loop.carried, loop.body, loop.var)
    folded = [item for item in loop.carried if item.op in folds.FOLDS]
    results = [*kernel.outputs, *(arg.when for arg in tracked)]
    parts = {var: program.buffer(f"{var.name}_parts", var.dtype, (CHUNKS,)) for var in results}
    # The first chunk carries on from the value before the loop, so alone it rounds as Python does.
    first = sizes.equal(CHUNK, ZERO)
    start: list[Statement] = []
    for item in folded:
        nothing = folds.identity(item.op, item.var.dtype)
        start.append(ir.Assign(item.var, sizes.select(first, item.var, nothing), origin=origin))
    start += [ir.Let(arg.when, arg.never, origin=origin) for arg in tracked]
    finish = [ir.Store(parts[var], (CHUNK,), var, origin=origin) for var in results]
    body = (*start, _own_share(replace(loop, body=body)), *finish)
    shared = replace(kernel, body=body, outputs=(), chunk=CHUNK)
    count = ir.Call("runtime", "chunk_count", (sizes.extent(loop), kernel.work))
    return (
        ir.Let(CHUNKS, count, origin=origin),
        *(ir.Alloc(buffer, origin=origin) for buffer in parts.values()),
        shared,
        *(_combine(parts, folded, tracked, origin) if parts else ()),
    )


def _own_share(loop: ir.For) -> ir.For:
    inner = [s for s in walk.statements(loop.body) if isinstance(s, ir.For | ir.While)]
    uneven = any(
        isinstance(s, ir.While)
        or walk.leaves_loop(s.body, ir.Break)
        or loop.var in walk.variables(sizes.extent(s))
        for s in inner
    )
    if uneven:
        return replace(loop, start=sizes.add(loop.start, CHUNK), step=CHUNKS)

    def edge(chunk: Expr) -> Expr:
        return sizes.add(
            loop.start, sizes.floor_divide(sizes.multiply(sizes.extent(loop), chunk), CHUNKS)
        )

    return replace(loop, start=edge(CHUNK), stop=edge(sizes.add(CHUNK, ONE)))


def _combine(
    parts: dict[Var, ir.Buffer],
    folded: list[ir.Carried],
    tracked: list[arg_reductions.ArgReduction],
    origin: ir.Origin,
) -> Block:
    def theirs(var: Var) -> Expr:
        return ir.Load(parts[var], (CHUNK,))

    steps: list[Statement] = [
        ir.Assign(item.var, folds.fold(item.op, item.var, theirs(item.var)), origin=origin)
        for item in folded
    ]
    for arg in tracked:
        wins: Expr = Op("less" if arg.key else "greater", (theirs(arg.when), arg.when), BOOL)
        taken = [*arg.values, arg.when]
        if arg.key is not None:
            pair = theirs(arg.key.var), arg.key.var
            better = Op("less" if arg.key.op == "lowest" else "greater", pair, BOOL)
            wins = sizes.any_of(better, sizes.all_of(Op("equal", pair, BOOL), wins))
            taken.append(arg.key.var)
        steps.append(
            ir.If(wins, tuple(ir.Assign(v, theirs(v), origin=origin) for v in taken), origin=origin)
        )
    new = {arg.when for arg in tracked}
    firsts = [
        (ir.Let if var in new else ir.Assign)(var, ir.Load(buffer, (ZERO,)), origin=origin)
        for var, buffer in parts.items()
    ]
    return *firsts, ir.For(CHUNK, ONE, CHUNKS, tuple(steps), implicit=True, origin=origin)
