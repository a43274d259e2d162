"""Writes out a block's folds with its shared memory and its barrier, and nothing else.

They assume nothing about how many threads run in lockstep, which is 32 on some devices and 64 on
others.
"""

from dataclasses import replace

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, INT, ONE, ZERO, Block, Const, Expr, Op, Statement
from ports.schedule.device import DeviceProgram
from ports.schedule.teams import BLOCK_SIZE

_LEADERS = Const(16)  # each folds some of the parts, and then every thread folds their results
_RANK = Op("block_rank", (), INT)


def in_shared_memory(program: DeviceProgram, body: Block) -> Block:
    """All shared memory is declared first, where every language allows it."""
    rooms: dict[str, ir.Buffer] = {}

    def expanded(statement: Statement) -> list[Statement]:
        before: list[Statement] = []

        def folded(expr: Expr) -> Expr:
            if not (isinstance(expr, Op) and (op := expr.name.removeprefix("team_")) != expr.name):
                return expr
            if op not in folds.FOLDS:
                return expr
            if expr.dtype not in rooms:
                name = program.names.fresh("parts")
                rooms[expr.dtype] = ir.Buffer(name, expr.dtype, (BLOCK_SIZE,), home="block")
            result = program.variable("folded", expr.dtype)
            before.extend(_fold(program, op, expr.args[1], rooms[expr.dtype], result, statement))
            return result

        changed = walk.with_expressions(statement, lambda expr: walk.rewrite(expr, folded))
        if before and isinstance(changed, ir.While):
            stop = ir.Break(origin=changed.origin)
            test = walk.guarded(sizes.negate(changed.condition), stop)
            return [replace(changed, condition=ir.TRUE, body=(*before, *test, *changed.body))]
        return [*before, changed]

    body = walk.map_statements(walk.map_statements(body, _unconditional), expanded)
    shared = [each for each in walk.find(body, ir.Alloc) if each.buffer.home == "block"]
    body = walk.map_statements(body, lambda each: [] if each in shared else [each])
    return *shared, *(ir.Alloc(room, origin=body[0].origin) for room in rooms.values()), *body


def _fold(
    program: DeviceProgram, op: str, value: Expr, room: ir.Buffer, result: ir.Var, at: Statement
) -> list[Statement]:
    origin = at.origin
    wait = ir.Evaluate(Op("team_sync", (BLOCK_SIZE,), BOOL), origin=origin)

    def gather(first: Expr, stop: Expr, step: Expr) -> Block:
        other = program.variable("other")
        take = ir.Assign(result, folds.fold(op, result, ir.Load(room, (other,))), origin=origin)
        return (ir.For(other, first, stop, (take,), step=step, origin=origin),)

    put = ir.Store(room, (_RANK,), result, origin=origin)
    leaders = (*gather(sizes.add(_RANK, _LEADERS), BLOCK_SIZE, _LEADERS), put)
    return [
        ir.Let(result, value, origin=origin),
        put,
        wait,
        ir.If(sizes.below(_RANK, _LEADERS), leaders, origin=origin),
        wait,
        ir.Assign(result, ir.Load(room, (ZERO,)), origin=origin),
        *gather(ONE, _LEADERS, ONE),
        wait,
    ]


def _unconditional(branch: Statement) -> list[Statement]:
    """Each barrier under a condition doubles the time that some compilers take."""
    if not isinstance(branch, ir.If) or branch.orelse:
        return [branch]
    steps = [step for step in branch.body if isinstance(step, ir.Let | ir.Assign)]
    has_fold = any(name.startswith("team_") for name in walk.operations(branch.body))
    is_safe = not (walk.read_buffers([branch]) or walk.has_checks((branch,)))
    is_steady = not walk.variables(branch.condition) & walk.assigned(branch.body)
    if not (has_fold and is_safe and is_steady and len(steps) == len(branch.body)):
        return [branch]
    return [
        replace(step, value=sizes.select(branch.condition, step.value, step.var))
        if isinstance(step, ir.Assign)
        else step
        for step in steps
    ]
