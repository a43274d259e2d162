"""Shares a CPU kernel's outermost loop among threads, each of which takes one chunk of it."""

from dataclasses import replace

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, ONE, ZERO, Block, Expr, Op, Statement, Var
from ports.ir.program import Program
from ports.schedule import winners

CHUNK, CHUNKS = Var("chunk"), Var("chunks")


def is_shared(kernel: ir.Kernel) -> bool:
    return isinstance(kernel.body[0], ir.For) and kernel.body[0].parallel


def for_chunks(program: Program, kernel: ir.Kernel) -> Block:
    """Host statements that run the kernel, and combine what its chunks leave in variables."""
    origin, may_fail = kernel.origin, walk.has_checks(kernel.body)

    def stop_on_fault(statement: Statement) -> list[Statement]:
        if isinstance(statement, ir.While) and may_fail:
            return [
                replace(
                    statement, condition=sizes.all_of(statement.condition, Op("no_fault", (), BOOL))
                )
            ]
        return [statement]

    kernel = replace(kernel, body=walk.map_statements(kernel.body, stop_on_fault))
    if not is_shared(kernel):
        return (kernel,)
    (loop,) = kernel.body
    assert isinstance(loop, ir.For)
    body, contests = winners.track(program, loop.carried, loop.body, loop.var)
    folded = [item for item in loop.carried if item.op in folds.FOLDS]
    results = [*kernel.outputs, *(contest.when for contest in contests)]
    parts = {
        var: ir.Buffer(program.names.fresh(f"{var.name}_parts"), var.dtype, (CHUNKS,))
        for var in results
    }
    # The first chunk carries on from the value before the loop, so alone it rounds as Python does.
    first = sizes.equal(CHUNK, ZERO)
    start = [
        *(
            ir.Assign(
                c.var, sizes.select(first, c.var, folds.identity(c.op, c.var.dtype)), origin=origin
            )
            for c in folded
        ),
        *(ir.Let(contest.when, contest.never, origin=origin) for contest in contests),
    ]
    finish = [ir.Store(parts[var], (CHUNK,), var, origin=origin) for var in results]
    body = (*start, _own_share(replace(loop, body=body)), *finish)
    shared = replace(kernel, body=body, outputs=(), chunk=CHUNK)
    setup = [
        ir.Let(
            CHUNKS,
            ir.Call("runtime", "chunk_count", (sizes.extent(loop), kernel.work)),
            origin=origin,
        ),
        *(ir.Alloc(buffer, origin=origin) for buffer in parts.values()),
    ]
    return (*setup, shared, *_combine(parts, folded, contests, origin))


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
    contests: list[winners.Contest],
    origin: ir.Origin,
) -> Block:
    def theirs(var: Var) -> Expr:
        return ir.Load(parts[var], (CHUNK,))

    steps: list[Statement] = [
        ir.Assign(item.var, folds.fold(item.op, item.var, theirs(item.var)), origin=origin)
        for item in folded
    ]
    for contest in contests:
        wins: Expr = Op(
            "less" if contest.key else "greater", (theirs(contest.when), contest.when), BOOL
        )
        taken = [*contest.values, contest.when]
        if contest.key is not None:
            pair = theirs(contest.key.var), contest.key.var
            better = Op("less" if contest.key.op == "lowest" else "greater", pair, BOOL)
            wins = sizes.any_of(better, sizes.all_of(Op("equal", pair, BOOL), wins))
            taken.append(contest.key.var)
        steps.append(
            ir.If(wins, tuple(ir.Assign(v, theirs(v), origin=origin) for v in taken), origin=origin)
        )
    new = {contest.when for contest in contests}
    firsts = [
        (ir.Let if var in new else ir.Assign)(var, ir.Load(buffer, (ZERO,)), origin=origin)
        for var, buffer in parts.items()
    ]
    return (
        (*firsts, ir.For(CHUNK, ONE, CHUNKS, tuple(steps), implicit=True, origin=origin))
        if parts
        else ()
    )
