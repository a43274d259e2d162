"""Merges neighbouring parallel loops, and keeps array elements in variables where it can."""

from dataclasses import replace

from ports import ir
from ports.ir import dependences, folds, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import Block, Expr, Statement
from ports.ir.program import Program
from ports.schedule.temporaries import disturbs

# Statements in a loop that takes in no more. Each newcomer is tested against all that it holds.
LONGEST_FUSED = 128


def fuse(program: Program, block: Block, assumed: Assumptions, always: bool = False) -> Block:
    """With `always`, also loops whose inner loops differ."""
    done: list[Statement] = []
    for statement in block:
        if not isinstance(statement, ir.For | ir.If):
            done.append(statement)
            continue
        at, is_fold = len(done) - 1, isinstance(statement, ir.For) and statement.carried
        passed = (ir.Let, ir.Alloc, ir.Store) if is_fold else (ir.Let, ir.Alloc)
        while at >= 0 and isinstance(done[at], passed):
            at -= 1
        first, between = done[at] if at >= 0 else None, tuple(done[at + 1 :])
        if isinstance(first, ir.For) and isinstance(statement, ir.For):
            has_room = sum(1 for _ in walk.statements(first.body)) < LONGEST_FUSED
            wanted = has_room and (always or _alike(first, statement))
            moved = wanted and _out_of_the_way(program, first, between, statement)
            if moved and (merged := _merged(program, first, statement, assumed, always)):
                done[at:] = [*moved[0], merged, *moved[1]]
                continue
        if isinstance(first, ir.If) and not between and _same_test(program, first, statement):
            done[at] = replace(first, body=first.body + walk.blocks(statement)[0])
            continue
        done.append(statement)
    smaller = _contracted(program, tuple(done))
    # A store that has become a variable no longer keeps the loops round it apart.
    return smaller if smaller == tuple(done) else fuse_inside(program, smaller, assumed, always)


def fuse_inside(
    program: Program, block: Block, assumed: Assumptions, always: bool = False
) -> Block:
    """The loops within the statements, and not the statements themselves."""

    def inside(inner: Block, known: Assumptions) -> Block:
        merges = sum(map(walk.is_parallel, inner)) > 1
        inner = tuple(dependences.with_blocks(s, known, inside) for s in inner)
        return fuse(program, inner, known, always) if merges else inner

    return tuple(dependences.with_blocks(s, assumed, inside) for s in block)


def _same_test(program: Program, first: ir.If, second: Statement) -> bool:
    alike = isinstance(second, ir.If) and second.condition == first.condition and not second.orelse
    return alike and not first.orelse and not disturbs(program, first.body, first.condition)


def _ranges(loop: ir.For) -> list[tuple[Expr, Expr]]:
    nest = walk.perfect_nest(loop)
    return [(inner.start, inner.stop) for inner in nest if inner.parallel]


def _alike(first: ir.For, second: ir.For) -> bool:
    """Loops over the same space, or over the rows of one that the other reduces."""
    short, long = sorted((_ranges(first), _ranges(second)), key=len)
    shorter = first if _ranges(first) == short else second
    reduces = walk.has_parallel_loop(walk.perfect_nest(shorter)[-1].body)
    shared = walk.used_buffers((first,)) & walk.used_buffers((second,))
    return short == long or (reduces and bool(shared) and long[: len(short)] == short)


def _out_of_the_way(
    program: Program, first: ir.For, between: Block, second: ir.For
) -> tuple[Block, Block] | None:
    """The declarations between two loops, as those that go before both and those that go after."""
    ahead: Block = ()
    behind: Block = ()
    for statement in between:
        used = walk.own_expressions(statement)
        waits = walk.variables(*used) & walk.declared(behind)
        if isinstance(statement, ir.Store):  # of one sum, before the next over the same terms
            if not first.carried or not _shares_terms(program, first, statement, second):
                return None
            behind += (statement,)
        elif not waits and not any(disturbs(program, (first, *behind), expr) for expr in used):
            ahead += (statement,)
        elif isinstance(statement, ir.Let) and not disturbs(program, (second,), statement.value):
            behind += (statement,)
        else:
            return None
    lengths = [size for buffer in walk.used_buffers((second,)) for size in buffer.shape]
    needed = walk.read_variables([second]) | walk.assigned([second]) | walk.variables(*lengths)
    return None if walk.needs_host(between) or needed & walk.declared(behind) else (ahead, behind)


def _shares_terms(program: Program, first: ir.For, store: ir.Store, second: ir.For) -> bool:
    """Whether the second loop reads what the first does, and may come before the store."""
    return (
        bool(walk.variables(*store.index))  # in an outer loop, where the sums are made many times
        and bool(walk.read_buffers([first]) & walk.read_buffers([second]))
        and not program.with_aliases({store.buffer}) & walk.used_buffers((second,))
        and not any(disturbs(program, (second,), expr) for expr in walk.own_expressions(store))
    )


def _merged(
    program: Program, first: ir.For, second: ir.For, assumed: Assumptions, always: bool
) -> ir.For | None:
    if not (first.parallel and second.parallel) or (first.start, first.stop) != (
        second.start,
        second.stop,
    ):
        return None
    for one, two in ((first, second), (second, first)):
        if walk.assigned([one]) & (walk.read_variables([two]) | walk.assigned([two])):
            return None
    if walk.leaves_loop(first.body, ir.Continue) or walk.declared(first.body) & {first.var}:
        return None
    shapes = [size for item in walk.declared(second.body) for size in getattr(item, "shape", ())]
    if second.var != first.var and second.var in walk.variables(*shapes):  # they cannot be renamed
        return None
    second = replace(
        second, var=first.var, body=sizes.substitute_in(second.body, {second.var: first.var})
    )
    if first.var in walk.declared(second.body) or dependences.crosses(first, second, assumed):
        return None
    body = fuse(program, first.body + second.body, [*assumed, *sizes.inside(first)], always)
    leader = second if first.implicit and not second.implicit else first
    return replace(leader, body=body, carried=first.carried + second.carried)


def _contracted(program: Program, block: Block) -> Block:
    """An array of which each element is made and used in one place needs only a variable."""
    kept = program.escaping(block)
    for allocation in [s for s in block if isinstance(s, ir.Alloc) and s.buffer not in kept]:
        rest = tuple(statement for statement in block if statement is not allocation)
        found = dependences.accesses(tuple(rest[at] for at in walk.users(rest, allocation.buffer)))
        places = {access.place for access in found if access.place.buffer is allocation.buffer}
        if len(places) == 1 and (changed := _into_variable(program, rest, places.pop())):
            block = changed
    return block


def _into_variable(program: Program, block: Block, place: ir.Load) -> Block | None:
    users = walk.users(block, place.buffer)
    first = block[users[0]]
    if len(users) == 1 and isinstance(first, ir.For):
        body = _into_variable(program, first.body, place)
        return body and (*block[: users[0]], replace(first, body=body), *block[users[0] + 1 :])
    rest = block[users[0] + 1 :]
    steady = not walk.variables(*place.index) & (walk.assigned(rest) | walk.declared(rest))
    plain = not any(walk.loads(index) or walk.can_fail(index) for index in place.index)
    if not (isinstance(first, ir.Store) and steady and plain) or place.buffer in walk.read_buffers(
        [first]
    ):
        return None
    if any(place.buffer in walk.written_buffers([s]) for s in rest if not isinstance(s, ir.Store)):
        return None
    var = program.variable(program.names.wanted[place.buffer.name], place.dtype)
    start = ir.Let(var, first.value, origin=first.origin)
    return (*block[: users[0]], start, *walk.in_variable(rest, place, var))


def hoist_elements(
    program: Program, loop: ir.For, assumed: Assumptions, in_any_order: bool
) -> Block:
    """A loop that keeps updating one element, such as `c[i, j]`, updates a variable instead."""
    if walk.needs_host(loop.body):
        return (loop,)
    found = list(dependences.accesses((loop,)))
    test = dependences.DependenceTest((loop,), assumed)
    before: list[Statement] = []
    after: list[Statement] = []
    guarded = False
    for place in dict.fromkeys(access.place for access in found if access.writes):
        if place.buffer in test.private or not all(map(test.is_invariant, place.index)):
            continue
        own = [access for access in found if access.place == place]
        others = [access for access in found if access.place != place]
        if any(map(walk.can_fail, place.index)) or any(access.atomic for access in own):
            continue
        if place.buffer.is_reserve or _in_parallel_loop(loop.body, place):
            continue
        clashes = [two for _, two in test.conflicts(own, others, ir.TRUE)]
        op = own[0].update
        var = program.variable(program.names.spoken(place.buffer.name), place.dtype, "_here")
        if in_any_order and isinstance(op, str) and all(a.update == op for a in own + clashes):
            nothing = folds.identity(op, place.dtype)
            store = ir.Store(
                place.buffer, place.index, folds.fold(op, place, var), origin=own[0].origin
            )
            before.append(ir.Let(var, nothing, origin=loop.origin))
            after.append(
                ir.If(ir.Op("not_equal", (var, nothing), ir.BOOL), (store,), origin=loop.origin)
            )
        elif not clashes and _surely_reached(loop.body, place):
            before.append(ir.Let(var, place, origin=loop.origin))
            after.append(ir.Store(place.buffer, place.index, var, origin=own[0].origin))
            guarded = True
        else:
            continue
        loop = replace(loop, body=walk.in_variable(loop.body, place, var))
    block = (*before, loop, *after)
    return (
        (ir.If(sizes.below(loop.start, loop.stop), block, origin=loop.origin),)
        if guarded
        else block
    )


def _in_parallel_loop(block: Block, place: ir.Load) -> bool:
    loops = tuple(s for s in walk.statements(block) if isinstance(s, ir.For) and s.parallel)
    return any(access.writes and access.place == place for access in dependences.accesses(loops))


def _surely_reached(block: Block, place: ir.Load) -> bool:
    """Only then is the element known to be within bounds."""
    stores = [s for s in block if isinstance(s, ir.Store) and s.place == place]
    return bool(stores) and not walk.leaves_loop(block)
