"""Gets parallel loops out of a sequential one by splitting, scanning or privatising."""

from dataclasses import replace

from ports import ir
from ports.ir import dependences, folds, sizes, walk
from ports.ir.dependences import Facts
from ports.ir.nodes import ONE, ZERO, Block, Buffer
from ports.ir.program import Program
from ports.schedule.parallel import classify


def _is_plain(loop: ir.For) -> bool:
    return not walk.needs_host(loop.body) and not walk.leaves_loop(loop.body, ir.Break, ir.Continue)


def with_lets_inside(loop: ir.For) -> ir.For:
    """A perfect nest, if only declarations that may be repeated lie between its loops."""
    *before, inner = loop.body
    if not isinstance(inner, ir.For) or inner.parallel:
        return loop
    changing = walk.written_buffers([inner]) | walk.assigned([inner])
    needed = walk.read_buffers(before) | walk.read_variables(before) | walk.declared(before)
    bounds = walk.variables(inner.start, inner.stop) & walk.declared(before)
    if bounds or needed & changing or not all(isinstance(s, ir.Let) for s in before):
        return loop
    return replace(loop, body=(with_lets_inside(replace(inner, body=(*before, *inner.body))),))


def distributed(program: Program, loop: ir.For, facts: Facts) -> Block | None:
    """Two nests, one after the other, of which at least one is parallel."""
    nest = walk.perfect_nest(loop)
    if not all(map(_is_plain, nest)) or walk.has_parallel_loop(loop.body):
        return None
    body, comparison = nest[-1].body, dependences.Comparison((loop,), facts)
    for cut in reversed(range(1, len(body))):
        if not walk.written_buffers(body[:cut]) or not _does_work(body[cut:]):
            continue
        head, tail = walk.renest(nest, body[:cut]), walk.renest(nest, body[cut:])
        theirs = walk.read_variables(tail) | walk.assigned(tail)
        if theirs & walk.assigned(head) or walk.assigned(tail) & (
            walk.varying(body[:cut]) | walk.read_variables(head)
        ):
            continue
        both = list(dependences.accesses(tail)), list(dependences.accesses(head))
        if any(comparison.conflicts(*both, dependences.runs_earlier(nest))):
            continue
        if split := _split_at(program, nest, cut):
            *arrays, first, second = split
            parts = _classified(program, first, facts), _classified(program, second, facts)
            if any(isinstance(part, ir.For) and part.parallel for part in parts):
                return (*arrays, *parts)
    return None


def _does_work(block: Block) -> bool:
    """More than to name values or save them, which splitting would only have to do again."""
    return not all(
        isinstance(s, ir.Let) or (isinstance(s, ir.Store) and isinstance(s.value, ir.Var))
        for s in block
    )


def _classified(program: Program, loop: ir.Statement, facts: Facts) -> ir.Statement:
    if not isinstance(loop, ir.For):
        return loop
    inside = [*facts, *sizes.inside(loop)]
    body = tuple(_classified(program, statement, inside) for statement in loop.body)
    return classify(program, replace(loop, body=body), facts)


def _split_at(program: Program, nest: list[ir.For], cut: int) -> Block | None:
    """The variables that pass from one part to the other do so in arrays, which come first."""
    head, tail, origin = nest[-1].body[:cut], nest[-1].body[cut:], nest[0].origin
    passed = sorted(walk.read_variables(tail) & walk.varying(head), key=str)
    if walk.used_buffers(tail) & walk.declared(head) or (passed and not walk.is_rectangular(nest)):
        return None
    shape = tuple(sizes.larger(sizes.extent(loop), ZERO) for loop in nest)
    index = tuple(sizes.subtract(loop.var, loop.start) for loop in nest)
    arrays = {v: Buffer(program.names.fresh(f"{v.name}_each"), v.dtype, shape) for v in passed}
    saves = tuple(ir.Store(array, index, var, origin=origin) for var, array in arrays.items())
    tail = sizes.substitute_in(tail, {var: ir.Load(array, index) for var, array in arrays.items()})
    allocations = (ir.Alloc(array, origin=origin) for array in arrays.values())
    return (*allocations, *walk.renest(nest, head + saves), *walk.renest(nest, tail))


def as_scan(program: Program, loop: ir.For, facts: Facts) -> Block | None:
    """A loop that carries only a running sum: its terms, their `cumsum`, and then the rest."""
    if not _is_plain(loop):
        return None
    start, loop = _sum_in_variable(program, loop)
    outer = walk.assigned(loop.body) - walk.declared(loop.body)
    for at, step in enumerate(loop.body):
        if isinstance(step, ir.Assign) and step.var in outer:
            update = dependences.as_update(step.var, step.value)
            if (
                update
                and update[0] in folds.SUMS
                and (scan := _scan(program, loop, at, update[1], facts))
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


def _scan(program: Program, loop: ir.For, at: int, term: ir.Expr, facts: Facts) -> Block | None:
    step, origin = loop.body[at], loop.origin
    assert isinstance(step, ir.Assign)
    total, count, offset = step.var, sizes.extent(loop), sizes.subtract(loop.var, loop.start)
    terms, sums = (
        Buffer(program.names.fresh(n), total.dtype, (sizes.add(count, ONE),))
        for n in ("terms", "sums")
    )
    lets = [statement for statement in loop.body[:at] if isinstance(statement, ir.Let)]
    gather = (*lets, ir.Store(terms, (sizes.add(offset, ONE),), term, origin=origin))
    changing = walk.written_buffers(loop.body) | walk.assigned(loop.body)
    if (walk.read_buffers(gather) | walk.read_variables(gather)) & changing:
        return None
    if total in walk.assigned(loop.body[:at] + loop.body[at + 1 :]):
        return None
    mine = program.variable(program.names.wanted[total.name], total.dtype)
    body = (*loop.body[:at], replace(step, var=mine), *loop.body[at + 1 :])
    start = ir.Let(mine, ir.Load(sums, (offset,)), origin=origin)
    rest = classify(
        program, replace(loop, body=(start, *sizes.substitute_in(body, {total: mine}))), facts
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


def with_private_scratch(program: Program, block: Block) -> Block:
    """An array that only one loop uses, and that each iteration first fills, moves into it."""
    kept = walk.host_buffers([*program.outputs, *walk.expressions(block)]) | {*program.aliases}
    for allocation in [s for s in block if isinstance(s, ir.Alloc) and s.buffer not in kept]:
        rest = tuple(statement for statement in block if statement is not allocation)
        moved = _moved_in(rest, replace(allocation, fill=None))
        block = moved or block
    return tuple(
        walk.with_blocks(s, lambda inner: with_private_scratch(program, inner)) for s in block
    )


def _moved_in(block: Block, allocation: ir.Alloc) -> Block | None:
    users = [at for at, s in enumerate(block) if allocation.buffer in walk.used_buffers((s,))]
    loop = block[users[0]] if len(users) == 1 else None
    if not isinstance(loop, ir.For) or loop.implicit:
        return None
    body = _moved_in(loop.body, allocation)
    if body is None and _is_filled_first(loop.body, allocation.buffer):
        body = (allocation, *loop.body)
    return body and (*block[: users[0]], replace(loop, body=body), *block[users[0] + 1 :])


def _is_filled_first(block: Block, buffer: Buffer) -> bool:
    length = sizes.constant(buffer.shape[0]) if len(buffer.shape) == 1 else None
    stored: set[ir.Index] = set()
    for statement in block:
        if buffer in walk.read_buffers([statement]):
            return False
        loops = walk.perfect_nest(statement) if isinstance(statement, ir.For) else []
        body = loops[-1].body if loops else (statement,)
        spans = [(loop.var, loop.stop) for loop in loops if loop.start == ZERO]
        jumps = walk.leaves_loop(body, ir.Break, ir.Continue)
        for store in (
            s for s in body if isinstance(s, ir.Store) and s.buffer is buffer and not jumps
        ):
            if not loops and sizes.constant(store.index[0]) is not None:
                stored.add(store.index)
            whole = len(spans) == len(loops) and spans == list(
                zip(store.index, buffer.shape, strict=True)
            )
            if whole or len(stored) == length:
                return True
    return False
