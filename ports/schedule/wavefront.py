"""Runs a nest in which every loop carries a dependence one slanted front at a time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from ports import ir
from ports.ir import dependences, polyhedra, sizes, walk
from ports.ir.dependences import Assumptions, other
from ports.ir.dump import source_like
from ports.ir.nodes import ONE, Expr
from ports.ir.program import Program

STEEPEST = 4


def as_wavefront(program: Program, loop: ir.For, assumed: Assumptions) -> ir.For | None:
    nest = walk.perfect_nest(_with_one_inner_loop(loop, assumed))[:3]
    while nest and nest[-1].parallel:
        nest.pop()
    for depth in range(len(nest), 1, -1):
        loops, body = nest[:depth], nest[depth - 1].body
        if walk.outer_assigned(body) or walk.needs_host(body) or walk.leaves_loop(body):
            continue
        if not all(
            polyhedra.is_affine(end) for inner in loops for end in (inner.start, inner.stop)
        ):
            continue
        if (front := _front(loops, assumed)) and (skewed := _skewed(program, loops, front)):
            return skewed
    return None


def _with_one_inner_loop(loop: ir.For, assumed: Assumptions) -> ir.For:
    """Inner loops that continue one another, and what follows them, as the branches of one."""
    first, *rest = loop.body
    if not isinstance(first, ir.For) or first.parallel or not rest:
        return loop
    if isinstance(rest[0], ir.For) and len(rest) == 1 and rest[0].start == first.stop:
        stop, tail = rest[0].stop, sizes.substitute_in(rest[0].body, {rest[0].var: first.var})
    else:
        stop, tail = sizes.add(first.stop, ONE), tuple(rest)
    backwards = sizes.any_of(sizes.below(first.stop, first.start), sizes.below(stop, first.stop))
    jumps = walk.leaves_loop(first.body + tail)
    if jumps or polyhedra.possible([*assumed, *sizes.inside(loop), backwards]):
        return loop
    branches = ir.If(sizes.below(first.var, first.stop), first.body, tail, origin=first.origin)
    return replace(loop, body=(replace(first, stop=stop, body=(branches,)),))


def _front(loops: Sequence[ir.For], assumed: Assumptions) -> Expr | None:
    """The flattest sum of the loop variables that grows along every dependence."""
    found = list(dict.fromkeys(dependences.accesses((loops[0],))))
    test = dependences.DependenceTest((loops[0],), assumed)
    earlier = dependences.runs_earlier(loops)
    pairs = list(test.conflicts(found, found, earlier))
    for slopes in sorted(product(range(1, STEEPEST + 1), repeat=len(loops) - 1), key=sum):
        front = sizes.from_terms(
            {n.var: slope for n, slope in zip(loops, (*slopes, 1), strict=True)}
        )
        later = sizes.substitute(front, {inner.var: other(inner.var) for inner in loops})
        wrong = sizes.all_of(earlier, sizes.at_most(later, front))
        if not any(any(test.conflicts([one], [two], wrong)) for one, two in pairs):
            return front
    return None


def _skewed(program: Program, loops: Sequence[ir.For], front: Expr) -> ir.For | None:
    *outer, last = loops
    counters = {inner.var for inner in loops}

    def span(expr: Expr) -> tuple[Expr, Expr] | None:
        low, high = (sizes.bound(expr, loops, counters, upper) for upper in (False, True))
        return (low, sizes.add(high, ONE)) if low and high else None

    spans = [found for expr in (front, *(inner.var for inner in outer)) if (found := span(expr))]
    if len(spans) < len(loops):
        return None
    wave = program.variable("wave")
    solved = sizes.subtract(wave, sizes.subtract(front, last.var))
    note = f"along the fronts of equal {source_like(front, program.names)}"
    boxes = [
        replace(inner, start=start, stop=stop, parallel=True, note=note)
        for inner, (start, stop) in zip(outer, spans[1:], strict=True)
    ]
    needed = [
        n for n, box in zip(outer, boxes, strict=True) if (n.start, n.stop) != (box.start, box.stop)
    ]
    inside = sizes.all_of(*(fact for inner in (*needed, last) for fact in sizes.inside(inner)))
    body = (
        ir.Let(last.var, solved, origin=last.origin),
        ir.If(inside, last.body, origin=last.origin),
    )
    order = f"one front after another, because {last.note}"
    return ir.For(wave, *spans[0], walk.renest(boxes, body), note=order, origin=last.origin)
