"""Where random draws run. In either place they give the numbers that the original draws.

A loop whose draws are all alike, and whose place in the stream is known for every iteration, can
have them drawn ahead by one call of the library. Its iterations are then independent:

    for i in range(n):            draws = rng.random(n)
        x = rng.random()     ->   for i in range(n):
        ...                           x = draws[i]

A GPU needs that. It makes only large arrays quickly, so where each round draws a smaller one, it
draws for a strip of rounds at a time. A CPU's kernel can draw for itself, whatever the pattern.
"""

from dataclasses import replace

from ports import ir
from ports.ir import sizes, walk
from ports.ops.random import AT_ONCE, MANY, POSITIONS
from ports.schedule.contractions import Axis
from ports.schedule.device import DeviceProgram
from ports.schedule.partition import iterations
from ports.schedule.strips import in_strips

SMALL_DRAW = 64  # elements
LARGE_DRAW = 2**22  # in one round; a GPU makes as many at its full rate
MOST_DRAWN = 2**30
LONG_IN_KERNEL, LONG_ON_HOST = 24, 2**13  # from here on, a sampler of many numbers is the quicker


def with_draws_ahead(program: DeviceProgram, block: ir.Block) -> ir.Block:
    done: list[ir.Statement] = []
    for statement in block:
        moved = _drawn_ahead(program, statement) if isinstance(statement, ir.For) else None
        done += moved or [walk.with_blocks(statement, lambda b: with_draws_ahead(program, b))]
    return tuple(done)


def _drawn_ahead(program: DeviceProgram, loop: ir.For) -> ir.Block | None:
    kinds = {replace(draw, shape=()) for draw in walk.draws((loop,))}
    called = (part for expr in walk.expressions((loop,)) for part in walk.parts(expr))
    if len(kinds) != 1 or any(isinstance(part, ir.MethodCall) for part in called):
        return None
    draw, varying = kinds.pop(), walk.varying((loop,))
    count = _count((loop,), varying)
    if count is None or draw.is_own or draw.method in POSITIONS or not _is_steady(draw, varying):
        return None
    pays = not walk.needs_python((loop,)) and _pays(program, loop, count)
    if pays and program.estimate(count) <= MOST_DRAWN:
        return _from_pool(program, loop, draw, count)
    each = _count(loop.body, varying) or ir.ZERO
    least = 0 if pays else SMALL_DRAW
    if not (program.device.is_gpu and least < program.estimate(each) < LARGE_DRAW):
        return None
    rounds = Axis(loop, loop.start, sizes.extent(loop), program.estimate(sizes.extent(loop)))
    numbers = Axis(
        replace(loop, var=program.variable("number")), ir.ZERO, each, program.estimate(each)
    )
    length, strips = in_strips(program, loop, [(rounds, numbers)])
    assert isinstance(strips, ir.For)
    strip = strips.body[-1]
    assert isinstance(strip, ir.For)
    pooled = _from_pool(program, strip, draw, sizes.multiply(sizes.extent(strip), each))
    return length, replace(strips, body=(*strips.body[:-1], *pooled))


def _from_pool(program: DeviceProgram, loop: ir.For, draw: ir.Draw, count: ir.Expr) -> ir.Block:
    (first, *_) = (s.targets[0] for s in walk.find((loop,), ir.Host) if walk.draws((s,)))
    total = program.variable("draw_count")
    pool = program.buffer("draws", first.dtype, (total,))
    if program.was_captured(count):
        program.hints[total] = program.estimate(count)
    fits, origin = sizes.at_most(total, ir.Const(MOST_DRAWN)), loop.origin
    return (
        ir.Let(total, count, origin=origin),
        ir.Require(fits, "too many random numbers would have to be held at once", origin=origin),
        ir.Host((pool,), replace(draw, shape=(total,)), f"random.{draw.method}", origin=origin),
        *_reading(program, (loop,), pool, ir.ZERO),
    )


def _is_steady(expr: ir.Expr, varying: set[ir.Var]) -> bool:
    return not (walk.variables(expr) & varying or walk.buffers([expr]) or walk.can_fail(expr))


def _count(block: ir.Block, varying: set[ir.Var]) -> ir.Expr | None:
    """How many numbers the block draws, if that is known before it runs."""
    total: ir.Expr = ir.ZERO
    for statement in (s for s in block if walk.draws((s,))):
        match statement:
            case ir.Host(value=ir.Draw(shape=shape)):
                count = sizes.product(shape)
            case ir.For(body=body) if not walk.leaves_loop(body) and (
                each := _count(body, varying)
            ):
                count = sizes.multiply(sizes.larger(sizes.extent(statement), ir.ZERO), each)
            case _:
                return None
        total = sizes.add(total, count)
    return total if _is_steady(total, varying) else None


def _pays(program: DeviceProgram, loop: ir.For, count: ir.Expr) -> bool:
    device = program.device
    if not device.is_gpu:  # only if threads then share much more work than the draws are
        numbers, work = program.estimate(count), program.estimate(iterations((loop,), False))
        return numbers <= device.cache_elements and work >= device.work_for_each_draw * numbers
    # An array's worth is taken along only if it is tiny, or if a loop then goes through it.
    return all(
        program.estimate(sizes.product(statement.value.shape)) <= SMALL_DRAW
        or any(
            isinstance(s, ir.For) and not s.implicit and not walk.draws((s,))
            for s in loops[-1].body
        )
        for statement, loops in walk.in_loops((loop,))
        if isinstance(statement, ir.Host) and isinstance(statement.value, ir.Draw)
    )


def _reading(program: DeviceProgram, block: ir.Block, pool: ir.Buffer, at: ir.Expr) -> ir.Block:
    """With each draw read from the pool, in which the block's own numbers start `at`."""
    done: list[ir.Statement] = []
    for statement in block:
        origin = statement.origin
        match statement:
            case ir.Host((ir.Var() as var,), ir.Draw()):
                done.append(ir.Let(var, ir.Load(pool, (at,)), origin=origin))
            case ir.Host((ir.Buffer(shape=shape) as buffer,), ir.Draw()):

                def number(index: ir.Index, at: ir.Expr = at, shape: ir.Index = shape) -> ir.Expr:
                    return ir.Load(pool, (sizes.add(at, sizes.flatten(index, shape)),))

                done += [ir.Alloc(buffer, origin=origin), *program.filling(buffer, number, origin)]
            case ir.For(var, start, _, body) if walk.draws(body):
                earlier = sizes.multiply(sizes.subtract(var, start), _count(body, set()) or ir.ZERO)
                done.append(
                    replace(statement, body=_reading(program, body, pool, sizes.add(at, earlier)))
                )
            case _:
                done.append(statement)
        at = sizes.add(at, _count((statement,), set()) or ir.ZERO)
    return tuple(done)


def at_once(program: DeviceProgram, block: ir.Block) -> ir.Block:
    """A CPU's long arrays come from a sampler that fills one whole, where there is such."""

    def quicker(statement: ir.Statement, least: int) -> ir.Draw | None:
        match statement:
            case ir.Host(value=ir.Draw(_, kind, method, args, shape) as draw) if (
                (kind, method) in AT_ONCE
                and not walk.host_buffers(args)
                and program.estimate(count := sizes.product(shape)) >= least
            ):
                return replace(draw, method=MANY + method, args=(count, *args))
        return None

    def in_kernel(statement: ir.Statement) -> ir.Block:
        if not (isinstance(statement, ir.Host) and (draw := quicker(statement, LONG_IN_KERNEL))):
            return (statement,)
        (target,), origin, shape = statement.targets, statement.origin, draw.shape
        assert isinstance(target, ir.Buffer)
        flat = program.buffer("drawn", target.dtype, draw.args[:1]) if shape[1:] else target
        drawing = ir.Host((flat,), replace(draw, shape=()), origin=origin)
        if flat is target:
            return (drawing,)
        filling = program.filling(
            target, lambda index: ir.Load(flat, (sizes.flatten(index, shape),)), origin
        )
        return drawing, ir.Alloc(target, origin=origin), *walk.in_order(filling)

    def in_kernels(statement: ir.Statement) -> ir.Block:
        is_kernel = isinstance(statement, ir.Kernel)
        return walk.map_statements((statement,), in_kernel) if is_kernel else (statement,)

    def on_host(statement: ir.Statement) -> ir.Block:
        draw = quicker(statement, LONG_ON_HOST)
        return (replace(statement, value=draw) if draw else statement,)  # type: ignore[call-arg]

    return walk.map_statements(walk.map_statements(block, in_kernels), on_host)


def one_at_a_time(program: DeviceProgram, block: ir.Block, only_own: bool = False) -> ir.Block:
    """A kernel's samplers give one number each, so it fills an array in the stream's order."""

    def in_loops(statement: ir.Statement) -> ir.Block:
        if not (isinstance(statement, ir.Host) and isinstance(draw := statement.value, ir.Draw)):
            return (statement,)
        if only_own and not draw.is_own:
            return (statement,)
        (target,), origin = statement.targets, statement.origin
        if not (draw.shape and isinstance(target, ir.Buffer)):
            return (replace(statement, library=""),)
        index, number = program.indices(draw.shape), program.variable("drawn", target.dtype)
        args = tuple(ir.Load(a.buffer, index) if isinstance(a, ir.Whole) else a for a in draw.args)
        body = (
            ir.Host((number,), replace(draw, args=args, shape=()), origin=origin),
            ir.Store(target, index, number, origin=origin),
        )
        loops = walk.in_order(walk.array_loops(index, draw.shape, body, origin))
        return ir.Alloc(target, origin=origin), *loops

    return walk.map_statements(block, in_loops)
