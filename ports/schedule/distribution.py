"""Loop distribution: cuts a sequential nest in two, so that one part can be parallel."""

from dataclasses import replace

from ports import ir
from ports.ir import dependences, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import ZERO, Block
from ports.ir.program import Program
from ports.schedule.parallel import classify


def _is_plain(loop: ir.For) -> bool:
    return not walk.needs_host(loop.body) and not walk.leaves_loop(loop.body)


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


def distributed(program: Program, loop: ir.For, assumed: Assumptions) -> Block | None:
    """Two nests, one after the other, of which at least one is parallel."""
    nest = walk.perfect_nest(loop)
    if not all(map(_is_plain, nest)) or walk.has_parallel_loop(loop.body):
        return None
    body, test = nest[-1].body, dependences.DependenceTest((loop,), assumed)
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
        if any(test.conflicts(*both, dependences.runs_earlier(nest))):
            continue
        if split := _split_at(program, nest, cut):
            *arrays, first, second = split
            parts = _classified(program, first, assumed), _classified(program, second, assumed)
            if any(isinstance(part, ir.For) and part.parallel for part in parts):
                return (*arrays, *parts)
    return None


def _does_work(block: Block) -> bool:
    """More than to name values or save them, which splitting would only have to do again."""
    return not all(
        isinstance(s, ir.Let) or (isinstance(s, ir.Store) and isinstance(s.value, ir.Var))
        for s in block
    )


def _classified(program: Program, loop: ir.Statement, assumed: Assumptions) -> ir.Statement:
    if not isinstance(loop, ir.For):
        return loop
    inside = [*assumed, *sizes.inside(loop)]
    body = tuple(_classified(program, statement, inside) for statement in loop.body)
    return classify(program, replace(loop, body=body), assumed)


def _split_at(program: Program, nest: list[ir.For], cut: int) -> Block | None:
    """The variables that pass from one part to the other do so in arrays, which come first."""
    head, tail, origin = nest[-1].body[:cut], nest[-1].body[cut:], nest[0].origin
    passed = sorted(walk.read_variables(tail) & walk.varying(head), key=str)
    if walk.used_buffers(tail) & walk.declared(head) or (passed and not walk.is_rectangular(nest)):
        return None
    shape = tuple(sizes.larger(sizes.extent(loop), ZERO) for loop in nest)
    index = tuple(sizes.subtract(loop.var, loop.start) for loop in nest)
    arrays = {v: program.buffer(f"{v.name}_each", v.dtype, shape) for v in passed}
    saves = tuple(ir.Store(array, index, var, origin=origin) for var, array in arrays.items())
    tail = sizes.substitute_in(tail, {var: ir.Load(array, index) for var, array in arrays.items()})
    allocations = (ir.Alloc(array, origin=origin) for array in arrays.values())
    return (*allocations, *walk.renest(nest, head + saves), *walk.renest(nest, tail))
