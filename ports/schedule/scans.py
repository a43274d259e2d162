"""Makes a loop that carries only a running sum parallel, by way of a prefix sum."""

from dataclasses import replace

from ports import ir
from ports.ir import dependences, folds, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import ONE, ZERO, Block
from ports.ir.program import Program
from ports.schedule.parallel import classify


def as_scan(program: Program, loop: ir.For, assumed: Assumptions) -> Block | None:
    """The sum's terms, their `cumsum`, and then the rest."""
    if walk.needs_host(loop.body) or walk.leaves_loop(loop.body):
        return None
    start, loop = _sum_in_variable(program, loop)
    outer = walk.outer_assigned(loop.body)
    for at, step in enumerate(loop.body):
        if isinstance(step, ir.Assign) and step.var in outer:
            update = dependences.as_update(step.var, step.value)
            if (
                update
                and update[0] in folds.SUMS
                and (scan := _scan(program, loop, at, update[1], assumed))
            ):
                return (
                    ir.If(sizes.below(loop.start, loop.stop), start + scan, origin=loop.origin),
                )
    return None


def _sum_in_variable(program: Program, loop: ir.For) -> tuple[Block, ir.For]:
    """`a[i] = a[i - 1] + x`, as `total += x` and `a[i] = total`."""
    stores = [s for s in loop.body if isinstance(s, ir.Store) and s.index == (loop.var,)]
    for store in stores:
        before = ir.Load(store.buffer, (sizes.subtract(loop.var, ONE),))
        rest = [statement for statement in loop.body if statement is not store]
        if dependences.as_update(before, store.value) and store.buffer not in walk.written_buffers(
            rest
        ):
            total, origin = program.variable("total", before.dtype), store.origin
            step = ir.Assign(total, walk.replaced(store.value, before, total), origin=origin)
            at = loop.body.index(store)
            body = (*rest[:at], step, replace(store, value=total), *rest[at:])
            first = sizes.substitute(before, {loop.var: loop.start})
            return (ir.Let(total, first, origin=origin),), replace(loop, body=body)
    return (), loop


def _scan(
    program: Program, loop: ir.For, at: int, term: ir.Expr, assumed: Assumptions
) -> Block | None:
    step, origin = loop.body[at], loop.origin
    assert isinstance(step, ir.Assign)
    total, count, offset = step.var, sizes.extent(loop), sizes.subtract(loop.var, loop.start)
    terms, sums = (
        program.buffer(n, total.dtype, (sizes.add(count, ONE),)) for n in ("terms", "sums")
    )
    lets = [statement for statement in loop.body[:at] if isinstance(statement, ir.Let)]
    gather = (*lets, ir.Store(terms, (sizes.add(offset, ONE),), term, origin=origin))
    changing = walk.written_buffers(loop.body) | walk.assigned(loop.body)
    if (walk.read_buffers(gather) | walk.read_variables(gather)) & changing:
        return None
    if total in walk.assigned(loop.body[:at] + loop.body[at + 1 :]):
        return None
    mine = program.another(total)
    body = (*loop.body[:at], replace(step, var=mine), *loop.body[at + 1 :])
    start = ir.Let(mine, ir.Load(sums, (offset,)), origin=origin)
    rest = classify(
        program, replace(loop, body=(start, *sizes.substitute_in(body, {total: mine}))), assumed
    )
    if not rest.parallel:
        return None
    note = f"after a parallel scan of {program.names.wanted[total.name]}"
    dtype = ir.Keyword("dtype", ir.Symbol("np", total.dtype))
    cumsum = ir.Call("xp", "cumsum", (ir.Whole(terms),), (dtype,))
    return (
        ir.Alloc(terms, origin=origin),
        ir.Store(terms, (ZERO,), total, origin=origin),
        replace(loop, body=gather, parallel=True, note=note),
        ir.Host((sums,), cumsum, "numpy.cumsum", origin=origin),
        replace(rest, note=note),
        ir.Assign(total, ir.Load(sums, (count,)), origin=origin),
    )
